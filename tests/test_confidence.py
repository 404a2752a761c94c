"""Probabilities and familiarity, on synthetic speakers whose classes overlap."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

import htkwrap
from htkwrap.classifiers.calibration import Confidence, Familiarity
from htkwrap.measures.table import Table


def calibrated(values, truth, scores, folds):
    familiarity, distances = Familiarity.fit(Table.of(values), np.arange(len(values)), folds)
    tested = np.concatenate([test for _, test in folds] or [np.arange(len(values))])
    confidence = Confidence(familiarity, 0.5, 1.0, 0.2)
    return confidence.calibrate(scores[tested], truth[tested], distances, np.zeros(len(tested)), 0.1)


@pytest.mark.parametrize("width", [14, 300])
def test_probability_is_accuracy_at_home_and_falls_away_from_it(width):
    rng = np.random.default_rng(0)
    truth, speakers = np.arange(3000) % 4, np.arange(3000) // 40
    classes, voices = rng.normal(0, 1.6 / width**0.5, (4, width)), rng.normal(0, 0.3, (75, width))
    values = classes[truth] + voices[speakers] + rng.normal(size=(3000, width))
    (train, test), (known, new) = np.split(values, [1200]), np.split(truth, [1200])
    folds = list(GroupKFold(10).split(train, groups=speakers[:1200]))
    held_out = cross_val_predict(RidgeClassifier(), train, known, cv=folds, method="decision_function")
    confidence = calibrated(train, known, held_out, folds)
    scores = RidgeClassifier().fit(train, known).decision_function

    def mean_probability(rows):
        distances = confidence.familiarity.spread.compute_distances(rows)
        return (
            confidence.compute_probabilities(scores(rows), distances, np.zeros(len(rows))).max(axis=1).mean()
        )

    assert mean_probability(test) == pytest.approx(np.mean(scores(test).argmax(axis=1) == new), abs=0.05)
    assert confidence.familiarity.judge(Table.of(test), np.arange(len(test)))[1].mean() > 0.9
    shift = rng.normal(size=width)
    falling = [mean_probability(test + size * shift) for size in (0, 1, 1000)]
    assert falling == sorted(falling, reverse=True) and falling[-1] < 0.27
    assert confidence.familiarity.judge(Table.of(test + 3 * shift), np.arange(len(test)))[1].mean() < 0.05


@settings(max_examples=25)
@given(st.integers(2, 30), st.integers(1, 9), st.sampled_from([0, 1e-3, 1e4]), st.booleans())
def test_any_data_give_probabilities_that_keep_the_decision(count, width, size, with_folds):
    rng, rows = np.random.default_rng(count), np.arange(count)
    values, scores = size * rng.normal(size=(count, width)), size * rng.normal(size=(count, 3))
    values[rng.random(values.shape) < 0.3] = np.nan
    folds = [(rows[::2], rows[1::2])] if with_folds else []
    confidence = calibrated(values, rows % 3, scores, folds)
    distances = confidence.familiarity.spread.compute_distances(50 * values)
    probabilities = confidence.compute_probabilities(scores, distances, rows / 9)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), scores.argmax(axis=1))


@pytest.mark.parametrize("alter", [np.negative, lambda wave: np.convolve(wave, [0.5, 0, 0, 0.4], "same")])
def test_other_equipment_is_unfamiliar_at_any_length(demo, alter):
    data = htkwrap.load("csv", "demo_emotions")
    waves = [data.waveform(item) for item in range(0, len(data), 11)]
    at_home = htkwrap.predict(demo, waves, rate=16000, jobs=1).query("task == 'four'")
    assert at_home["familiar"].mean() > 0.8 and at_home["probability"].mean() > 0.7
    for times in (1, 3):
        rows = htkwrap.predict(demo, [np.tile(alter(each), times) for each in waves], rate=16000, jobs=1)
        assert rows["familiar"].mean() < 0.2 and rows.query("task == 'four'")["probability"].mean() < 0.45


def test_a_model_of_emodb_is_not_too_sure_of_polish(shared, tmp_path):
    quick = {"protocols": {"halves": {"split": "speaker", "folds": 2}}}
    htkwrap.run("best_emodb", data=shared / "corpora", out=tmp_path, engine="builtin", settings=quick)
    for count in (1, 3):
        emotions = np.repeat(
            ["anger", "fear", "happiness", "neutral", "sadness"], 30
        )  # from all nine speakers
        waves = [
            np.concatenate([soundfile.read(path)[0] for path in paths[len(paths) * (n % 30) // 30 :][:count]])
            for n, name in enumerate(emotions)
            for paths in [sorted((shared / "corpora/nemo/samples").glob(f"*_{name}_*"))]
        ]
        rows = htkwrap.predict(tmp_path, waves, rate=16000)
        assert rows["probability"].mean() - np.mean(rows["predicted"] == emotions) < 0.15
        assert rows["familiar"].mean() < 0.3
