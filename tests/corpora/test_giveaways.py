"""A table of measures must not hand the classifier its answers."""

import numpy as np
import pandas as pd
import pytest
from running import outcome_of, scores_of, study_of

from htkwrap.core.errors import Findings, InputError
from htkwrap.data.measure_tables import find_leaking_columns, is_counter
from htkwrap.data.reading import read_source
from htkwrap.data.sources import Corpus

NAMES = np.array(["anger", "fear", "joy", "neutral"])
QUICK = ["measures=[table]", "protocols.paper=null", "tasks.binary=null", "features.mfcc=null"]


def judged(columns, labels, **targets):
    columns = {name: np.asarray(values, float) for name, values in columns.items()}
    return find_leaking_columns(columns, NAMES[labels].tolist(), targets)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [60, 1000])
def test_any_coding_of_the_label_is_found(seed, size):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(size) % 4)
    columns = {
        "code": random.normal(size=4)[labels],
        "hot": labels == 2,
        "grouped": labels % 2,
        "blank": np.where(labels == 1, np.nan, 1),
        "finer": 10 * labels + random.integers(3, size=size),
        "file": 1000 * labels + random.integers(1000, size=size),
        "row": np.argsort(np.argsort(labels)),
        "corrected": np.where(np.arange(size) % 20, labels, 3 - labels),
        "votes_anger": random.binomial(5, np.where(labels == 0, 0.6, 0.2)),
    }
    assert judged(columns, labels) == (dict.fromkeys(columns, "the emotion"), {})


@pytest.mark.parametrize("seed", range(5))
def test_any_coding_of_a_target_is_found(seed):
    random = np.random.default_rng(seed)
    arousal = random.normal(size=200)
    columns = {"scaled": 5 - 2 * arousal, "bent": np.exp(arousal), "rounded": arousal.round(1)}
    columns |= {"high": arousal > 0, "level": arousal.round(), "extreme": abs(arousal) > 1}
    others = {"rater": arousal + random.normal(0, 0.3, 200), "loudness": arousal + random.normal(0, 1, 200)}
    found = judged(columns | others, np.zeros(200, int), arousal=arousal)
    assert found == (dict.fromkeys(columns, "arousal"), {"rater": "arousal"})


@pytest.mark.parametrize("size", [24, 60, 1000])
@pytest.mark.parametrize("classes", [2, 4])
def test_real_measures_stay_even_if_ids_are_in_the_order_of_labels(size, classes):
    random, labels = np.random.default_rng(size), np.sort(np.arange(size) % classes)
    columns = {f"pitch{n}": random.normal(labels, 1) for n in range(20)}
    columns |= {f"pauses{n}": random.poisson(1 + labels / 2) for n in range(20)}
    columns |= {"flat": np.ones(size), "rare": np.arange(size) == 3, "sharp": random.normal(labels, 0.01)}
    restating, doubtful = judged(columns, labels)
    assert (restating, doubtful["sharp"]) == ({}, "the emotion")


def test_counters():
    random, rows = np.random.default_rng(0), np.arange(60.0)
    assert all(map(is_counter, [rows + 1, -rows / 60, rows % 20, random.permutation(rows)]))
    assert not any(map(is_counter, [np.sort(random.normal(size=60)), random.poisson(3, 60) / 1, rows * 0]))


def test_shuffled_labels_score_at_chance(tmp_path):
    utterances = read_source(Corpus(format="csv", path="demo_emotions"), Findings())
    random = np.random.default_rng(0)
    rows = pd.DataFrame([(u.clips[0].path, u.speaker, u.emotion) for u in utterances])
    rows = rows.set_axis(["path", "speaker", "emotion"], axis=1)
    rows = rows.assign(emotion=random.permutation(rows["emotion"])).sort_values("emotion")
    rows = rows.assign(emotion_id=rows["emotion"].factorize()[0], nr=range(len(rows)))
    rows = rows.join(pd.get_dummies(rows["emotion_id"], prefix="x", dtype=int))
    rows.assign(noise=random.normal(size=len(rows))).to_csv(path := tmp_path / "t.csv", index=False)
    settings = [*QUICK, f"corpus.path={path}", f"corpus.table={path}"]

    study = study_of("demo", *settings)
    assert list(study.plan.side_inputs.table) == ["noise"]
    assert all(name in " ".join(study.findings.notices) for name in ("emotion_id", "x_3", ": nr."))
    assert max(scores_of(outcome_of("demo", *settings), "uar").values()) < 45
    rows.to_csv(path, index=False)
    with pytest.raises(InputError, match="no measure is left"):
        study_of("demo", *settings)
