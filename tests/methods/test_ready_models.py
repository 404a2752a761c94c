"""A saved model as a system, and what a model for other people's recordings is made with."""

import json
import shutil
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import htkwrap
from htkwrap import Classifier, HtkwrapError, Model, Regressor
from htkwrap.audio import Clip
from htkwrap.cli.commands import app
from htkwrap.core.errors import Findings
from htkwrap.data.reading import draw_sample
from htkwrap.data.utterance import Utterance

pytestmark = pytest.mark.usefixtures("one_core")
GENERAL = Path(__file__).parents[2] / "models/general"


@pytest.fixture(scope="module")
def table(own_cache):
    return htkwrap.load("csv", "demo_emotions").to_frame()[["path", "speaker", "emotion"]]


def recipe_of(rows, folder, **keys):
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / "labels.csv", index=False)
    corpus = {"format": "csv", "path": str(folder / "labels.csv")}
    return {
        "corpus": corpus,
        "measures": ["prosodic"],
        "tasks": {"all": "all"},
        "protocols": {"speaker_out": {"split": "speaker"}},
    } | keys


def run(rows, folder, **keys):
    results = htkwrap.run(recipe_of(rows, folder, **keys), out=folder / "run", engine="builtin")
    return results.set_index(["system", "task", "metric"])["value"]


@pytest.fixture(scope="module")
def ready(table, tmp_path_factory):
    """Of the women."""
    folder = tmp_path_factory.mktemp("ready")
    run(table[table["speaker"] < "g"], folder, targets=["arousal", "valence"])
    return folder / "run"


@pytest.fixture
def men(table):
    return table[table["speaker"] > "g"]


def both(model):
    return {"ready": {"saved": str(model)}, "mine": {"saved": str(model), "adapt": True}}


@pytest.mark.parametrize("named", ["run", "run/model", "link"])
def test_a_run_does_not_replace_the_model_that_it_reads(ready, men, tmp_path, named):
    out = shutil.copytree(ready, tmp_path / "run")
    (tmp_path / "link").symlink_to(out / "model")
    model = (out / "model/arrays.npz").read_bytes()
    recipe = tmp_path / "mine.yaml"
    recipe.write_text(json.dumps(recipe_of(men, tmp_path, systems=both(tmp_path / named))))
    for command in ("check", "run"):
        with pytest.raises(HtkwrapError, match=r"systems\.ready\.saved reads .* another folder with --out"):
            app([command, str(recipe), "--out", str(out), "--engine", "builtin"], standalone_mode=False)
    assert (out / "model/arrays.npz").read_bytes() == model


def test_a_copy_of_a_model_may_lie_in_the_run_folder(ready, men, tmp_path):
    out = shutil.copytree(ready, tmp_path / "run")
    copy = shutil.copytree(out / "model", out / "first_model")
    run(men, tmp_path, systems=both(copy))
    assert (copy / "arrays.npz").read_bytes() == (ready / "model/arrays.npz").read_bytes()


def test_as_it_is_it_gives_what_predict_gives(ready, men, tmp_path):
    spelt = men.replace({"emotion": {"anger": "Angry", "sadness": "sad"}})
    scores = run(spelt, tmp_path, systems=both(ready), targets=["arousal"])
    tested = pd.read_csv(tmp_path / "run/predictions.csv").query("system == 'ready' and task == 'all'")
    rows = htkwrap.predict(ready, men["path"].tolist()).query("task == 'all'")
    assert tested["p_angry"].tolist() == pytest.approx(rows["p_anger"].tolist(), abs=1e-5)
    assert scores["mine", "all", "uar"] > scores["ready", "all", "uar"] + 20
    assert "the saved model run, adapted" in (tmp_path / "run/report.html").read_text("utf-8")


def test_the_adapted_model_is_saved_whole_and_keeps_the_targets(ready, men, tmp_path):
    copy = shutil.copytree(ready, tmp_path / "copy")
    run(men, tmp_path, systems=both(copy))
    shutil.rmtree(copy)
    rows = htkwrap.predict(tmp_path / "run", men["path"].tolist())
    assert set(rows["system"]) == {"mine"} and set(rows["task"]) == {"all", "arousal", "valence"}
    assert np.mean(rows.query("task == 'all'")["predicted"].to_numpy() == men["emotion"]) > 0.7


def test_adapting_learns_a_class_and_a_scale_that_the_model_lacks(ready, men, tmp_path):
    rated = men.assign(arousal=men["emotion"].map({"anger": 5, "happiness": 4, "neutral": 2, "sadness": 1}))
    renamed = rated.replace({"emotion": {"anger": "pride"}})
    scores = run(renamed, tmp_path, systems=both(ready), targets=["arousal"])
    recalls = pd.read_csv(tmp_path / "run/classes.csv").set_index(["system", "class"])["recall"]
    assert recalls["ready", "pride"] == 0 and recalls["mine", "pride"] > 50
    assert scores["ready", "arousal", "ccc"] < 0.3 and scores["mine", "arousal", "ccc"] > 0.7


def test_a_class_of_one_item_and_a_task_of_groups(ready, men, tmp_path):
    few = men.drop(men.index[men["emotion"] == "anger"][1:])
    tasks = {"all": "all", "binary": {"neutral": "neutral", "emotional": "rest"}}
    run(few, tmp_path, systems=both(ready), tasks=tasks)
    rows = pd.read_csv(tmp_path / "run/predictions.csv").query("system == 'ready'")
    is_neutral = rows.pivot(index="id", columns="task", values="predicted") == "neutral"
    assert len(is_neutral) == len(few) and is_neutral["all"].equals(is_neutral["binary"])


def test_no_model_is_tested_on_what_it_has_heard(ready, table, men, tmp_path):
    women = table[table["speaker"] < "g"]
    converted = [tmp_path / Path(path).parent.name / f"{Path(path).stem}.flac" for path in women["path"]]
    for source, target in zip(women["path"], converted, strict=True):
        target.parent.mkdir(exist_ok=True)
        soundfile.write(target, 0.5 * soundfile.read(source)[0], 16000)
    for rows in (pd.concat([men, women[:1]]), women.assign(path=converted)):
        with pytest.raises(HtkwrapError, match="was trained on"):
            htkwrap.check(recipe_of(rows, tmp_path, systems=both(ready)))
    estimator = htkwrap.estimator(recipe_of(men, tmp_path, systems=both(ready)), "mine")
    with pytest.raises(HtkwrapError, match="was trained on"):
        htkwrap.cross_validate(estimator, htkwrap.Dataset.from_frame(women))


def test_the_library_adapts_as_a_run_does(ready, men, tmp_path):
    scores = run(men, tmp_path, systems=both(ready))
    estimator = htkwrap.estimator(recipe_of(men, tmp_path, systems=both(ready)), "mine")
    data = htkwrap.Dataset.from_frame(men)
    assert htkwrap.cross_validate(estimator, data).scores.loc["uar", "value"] == pytest.approx(
        scores["mine", "all", "uar"]
    )
    Model(estimator).fit(data).save(tmp_path / "mine")
    assert len(Model.load(tmp_path / "mine").predict(data[:1])) == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"adapt": True}, "needs `saved`"),
        ({"saved": "nowhere"}, "there is no"),
        ({"saved": ..., "measures": ["prosodic"]}, "brings its own"),
        ({"saved": ..., "system": "other"}, "no system 'other'"),
    ],
)
def test_faults_of_a_saved_system(ready, men, tmp_path, keys, message):
    keys = {key: str(ready) if each is ... else each for key, each in keys.items()}
    with pytest.raises(HtkwrapError, match=message):
        htkwrap.check(recipe_of(men, tmp_path, systems={"one": keys}))


def test_places_stand_in_for_ratings_and_the_report_says_so(ready):
    rows = (
        pd.read_csv(ready / "predictions.csv")
        .query("task == 'arousal'")
        .astype({"truth": float, "predicted": float})
    )
    assert set(rows["truth"]) == {0.8, 0.6, -0.2, -0.5} and rows["predicted"].abs().max() <= 1
    assert "no ratings of arousal or valence" in (ready / "report.html").read_text("utf-8")


def test_ratings_under_other_headings_are_not_passed_over(men, tmp_path):
    with pytest.raises(HtkwrapError, match=r"targets: \{arousal: \[a1_a, a2_a\]\}"):
        htkwrap.check(recipe_of(men.assign(a1_A=1, a2_A=2), tmp_path, targets=["arousal"]))


def test_raters_give_their_mean_and_their_agreement(men, tmp_path):
    random = np.random.default_rng(0)
    ratings = pd.DataFrame(
        random.normal(size=(len(men), 1)) + random.normal(size=(len(men), 3)), men.index, ["A", "B", "C"]
    )
    ratings.iloc[0, 0] = np.nan
    run(men.join(ratings), tmp_path, tasks={}, targets={"arousal": ["A", "B", "C"]})
    assert pd.read_csv(tmp_path / "run/predictions.csv")["truth"].tolist() == pytest.approx(
        ratings.mean(axis=1).tolist(), abs=1e-5
    )
    found = pd.read_csv(tmp_path / "run/raters.csv").set_index(["rater", "metric"])["value"]
    assert found["b", "pearson"] == pytest.approx(ratings["B"].corr(ratings[["A", "C"]].mean(axis=1)))
    assert "rater b" in (tmp_path / "run/report.html").read_text("utf-8")


@given(
    st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("xyz")), min_size=1, max_size=60),
    st.integers(1, 60),
)
def test_a_sample_is_even_and_counts_what_it_leaves(labels, size):
    items = [
        Utterance(str(n), (Clip(Path()),), speaker, "", emotion)
        for n, (speaker, emotion) in enumerate(labels)
    ]
    chosen = draw_sample(items, size, 0, findings := Findings())
    assert len(chosen) == min(size, len(items)) == len(items) - len(findings.excluded)
    assert {each.id for each in chosen} <= {each.id for each in draw_sample(items, size + 1, 0, Findings())}
    for key, within in (
        (lambda each: each.emotion, lambda _: 0),
        (lambda each: (each.emotion, each.speaker), lambda cell: cell[0]),
    ):
        taken, given = Counter(map(key, chosen)), Counter(map(key, items))
        for cell in given:
            most = max(taken[other] for other in given if within(other) == within(cell))
            assert taken[cell] >= min(given[cell], most - 1)


def test_a_small_sample_has_every_speaker():
    with pytest.warns(UserWarning, match="not in the sample"):
        data = htkwrap.load("csv", "demo_emotions", sample=8)
    assert len(set(data["speaker"])) == 6 and set(Counter(data["emotion"]).values()) == {2}


def test_ordinary_talk_is_cut_at_its_pauses_and_is_neutral(table, tmp_path):
    waves = [soundfile.read(path)[0] for path in table["path"][:6]]
    soundfile.write(
        tmp_path / "ann_1.wav",
        np.concatenate([part for wave in waves for part in (wave, np.zeros(16000))]),
        16000,
    )
    data = htkwrap.load("pattern", tmp_path, pattern="{speaker}_*", ordinary=True)
    assert len(data) == 6 and set(data["emotion"]) == {"neutral"}
    with pytest.raises(HtkwrapError, match="would call all its speech neutral"):
        htkwrap.load("csv", "demo_emotions", ordinary=True)


def pooled(random, count=600):
    """Two classes that differ in the first measure. A corpus of class 0 alone differs in the second."""
    corpora = np.repeat(["acted", "also acted", "ordinary"], count)
    truth = random.integers(2, size=len(corpora)) * (corpora != "ordinary")
    values = random.normal(size=(len(corpora), 2)) + np.c_[2 * truth, 3 * (corpora == "ordinary")]
    return values, truth, corpora


def test_across_corpora_the_room_counts_for_less():
    values, truth, corpora = pooled(np.random.default_rng(0))
    elsewhere = values[corpora != "ordinary"] + [0, 3], truth[corpora != "ordinary"]
    ours = Classifier("cross_corpus").fit(values, truth, corpora=corpora).score(*elsewhere)
    assert ours > LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(values, truth).score(*elsewhere) + 0.01
    fitted = Regressor("cross_corpus").fit(values, truth, corpora=corpora)
    assert abs(np.diff(fitted.predict([[1, 0], [1, 3]]))) < 0.1 < np.diff(fitted.predict([[0, 0], [2, 0]]))


def test_on_one_corpus_it_is_a_discriminant_and_least_squares():
    values, truth, _ = pooled(np.random.default_rng(1))
    ours = Classifier("cross_corpus", {"shrinkage": 0}).fit(values, truth).predict(values)
    assert (
        np.mean(ours == LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(values, truth).predict(values))
        > 0.98
    )
    design = np.c_[values, np.ones(len(values))]
    expected = design @ np.linalg.lstsq(design, truth)[0]
    assert Regressor("cross_corpus", {"shrinkage": 0}).fit(values, truth).predict(values) == pytest.approx(
        expected, abs=1e-3
    )


def test_holding_out_corpora_gives_the_probability_for_a_new_one(table, tmp_path):
    """The third corpus swaps two labels, so no model of the others can be sure of it."""
    corpora = []
    for name, speakers in (("a", ["f1", "m1"]), ("b", ["f2", "m2"]), ("c", ["f3", "m3"])):
        rows = table[table["speaker"].isin(speakers)]
        swapped = rows.replace({"emotion": {"anger": "sadness", "sadness": "anger"} if name == "c" else {}})
        corpora.append(recipe_of(swapped, tmp_path / name)["corpus"] | {"name": name})
    protocols = {"corpus_out": {"split": "group", "by": "corpus"}}
    scores = run(table, tmp_path, corpus=corpora, protocols=protocols, hold_out="corpus")
    skill = Model.load(tmp_path / "run").systems["system"].plain["all"].confidence.skill
    assert 25 + 75 * skill == pytest.approx(scores["system", "all", "accuracy"], abs=1)


def test_a_sequence_models_arousal_follows_the_emotion(table, tmp_path):
    small = {"arousal": "places", "systems": {"combined": "all"}, "protocols.paper": None}
    htkwrap.run("demo_sequence", out=tmp_path, settings=small, engine="builtin")
    arousal = htkwrap.predict(tmp_path, table["path"][:40].tolist()).groupby("label")["arousal"].mean()
    assert arousal["anger"] > 0.3 > -0.1 > arousal["sadness"]


def test_the_shipped_model_is_small_and_has_its_licence():
    assert sum(file.stat().st_size for file in GENERAL.iterdir()) < 5e6
    assert "CC BY-NC-SA 4.0" in (GENERAL / "LICENSE").read_text("utf-8")
    decisions = Model.load(GENERAL).systems["best"].plain
    assert set(decisions) == {"five", "arousal", "valence"}


def test_the_shipped_model_on_speech_that_it_has_not_heard(shared):
    if not find_spec("torch"):
        pytest.skip("needs the extra `encoder`")
    model, corpora = Model.load(GENERAL), shared / "corpora"
    read = model.predict(sorted((corpora / "timit_sample").glob("*/sa1.wav"))).query("task == 'five'")
    assert (read["predicted"] == "neutral").mean() >= 0.75
    angry, sad = (
        model.predict(sorted((corpora / "emotale").rglob(f"EN_*_{letter}_1.*"))).query("task == 'arousal'")[
            "value"
        ]
        for letter in "AS"
    )
    assert angry.mean() > sad.mean() + 0.3


def test_ordinary_talk_sets_the_threshold_and_nothing_else(table, tmp_path):
    talk = tmp_path / "talk"
    talk.mkdir()
    for number, path in enumerate(table["path"][::4]):
        shutil.copyfile(path, talk / f"{number}.wav")
    keys = {"classifier": {"name": "corpus_ridge", "settings": {"alpha": 0.5}}}
    scores = run(table, tmp_path / "plain", **keys)
    assert run(table, tmp_path / "set", threshold={"audio": str(talk), "neutral": 0.6}, **keys).equals(scores)
    plain, shifted = (htkwrap.predict(tmp_path / name / "run", talk, scan=True) for name in ("plain", "set"))
    assert (plain["predicted"] == "neutral").mean() < 0.45
    assert (shifted["predicted"] == "neutral").mean() == pytest.approx(0.6, abs=0.05)
    assert plain["predicted"][shifted["emotional"]].equals(shifted["predicted"][shifted["emotional"]])
    assert "60 % of the stretches" in (tmp_path / "set/run/method.md").read_text("utf-8")
