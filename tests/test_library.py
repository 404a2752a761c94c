"""The public library, as a notebook uses it. The speech is synthetic, but for the examples'."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

import htkwrap
from htkwrap import Fbank, FunctionFeatures, FunctionMeasure, HtkwrapError, Mfcc, NeutralModel, Prosody

EXAMPLES = Path(__file__).parents[1] / "examples"
QUICK = {
    "extends": "demo",
    "features": {"mfcc": None},
    "protocols": {"paper": None},
    "tasks": {"binary": None},
}
pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture(scope="module")
def data(own_cache):
    return htkwrap.load("csv", "demo_emotions")


@pytest.fixture(scope="module")
def neutral(own_cache):
    return NeutralModel(htkwrap.load("timit", "demo_reference"), Fbank(channels=13), mixtures=4, passes=2)


def loudness(samples, rate):
    return {"level": np.log(samples.std()), "seconds": len(samples) / rate}


def test_every_public_name_is_there():
    assert all(getattr(htkwrap, name) for name in htkwrap.__all__)


def test_a_pipeline_gives_the_recipes_predictions(demo, data, neutral):
    scores = clone(neutral).set_params(level="neutral_rms", missing="nan")
    result = htkwrap.cross_validate(make_pipeline(scores, htkwrap.ProductOfExperts()), data)
    run = pd.read_csv(demo / "predictions.csv").query(
        "system == 'mfb' and task == 'four' and protocol == 'speaker_out'"
    )
    assert (
        result.predictions.set_index("id")["predicted"].to_dict()
        == run.set_index("id")["predicted"].to_dict()
    )


def test_cross_validate_is_scikit_learns_with_intervals(data, neutral):
    model = make_pipeline(neutral, StandardScaler(), SVC())
    result = htkwrap.cross_validate(model, data, split="speaker")
    theirs = cross_val_predict(model, data, data["emotion"], groups=data["speaker"], cv=LeaveOneGroupOut())
    value, low, high = result.scores.loc["uar"]
    assert value == pytest.approx(100 * balanced_accuracy_score(data["emotion"], theirs))
    assert 50 < low < value < high
    assert len(result.by_speaker) == 6
    assert result.compare(result).p == 1


def test_a_grid_search_over_a_measure_keeps_speakers_apart(data, neutral):
    splits = htkwrap.Splits("speaker", folds=2)
    model = make_pipeline(neutral, StandardScaler(), LogisticRegression())
    search = GridSearchCV(model, {"neutralmodel__measures": [["durations"], ["residuals"]]}, cv=splits)
    assert search.fit(data, data["emotion"]).best_params_ == {"neutralmodel__measures": ["residuals"]}
    assert not any(set(data["speaker"][a]) & set(data["speaker"][b]) for a, b in splits.split(data))


def test_regression_on_values_of_ones_own(data):
    values = FunctionMeasure(loudness).fit_transform(data)
    result = htkwrap.cross_validate(Ridge(1e-6), data, 2 * values["loudness.level"] + 1, values=values)
    assert result.scores.loc["ccc", "value"] == pytest.approx(1)


def test_normalising_by_speaker(data):
    values = htkwrap.PerSpeaker(FunctionMeasure(loudness)).fit_transform(data)
    np.testing.assert_allclose(values.groupby(data["speaker"]).std(ddof=0), 1, atol=1e-6)


@pytest.mark.parametrize(
    "measure",
    [
        NeutralModel(),
        htkwrap.VoiceStatistics(),
        htkwrap.OpenSmile(),
        FunctionMeasure(loudness),
        htkwrap.PooledFrames(),
    ],
    ids=lambda measure: type(measure).__name__,
)
def test_the_estimator_checks_that_need_no_array(measure):
    for check in [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_set_params",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_valid_tag_types",
    ]:
        getattr(estimator_checks, check)(type(measure).__name__, measure)


@pytest.mark.parametrize("version", [None, 1])
def test_a_changed_function_is_never_served_from_the_cache(data, version):
    def scaled(factor):
        return lambda samples, rate: [factor]

    functions = [scaled(1), scaled(2), lambda samples, rate: [3], lambda samples, rate: [4]]
    assert [FunctionMeasure(each, version).transform(data[:2]).iloc[0, 0] for each in functions] == [
        1,
        2,
        3,
        4,
    ]
    for value in (5.0, 6.0):
        extractor = FunctionFeatures(
            function=lambda samples, rate, value=value: np.full((len(samples) // 160, 1), value),
            size=1,
            version=version,
        )
        assert set(extractor.extract(data[:2].speech).rows().ravel()) == {value}


@pytest.mark.parametrize("extractor", [Mfcc(), Fbank(), Prosody()], ids=lambda each: each.kind)
def test_features_of_an_array_are_those_of_its_file(data, extractor):
    frames = extractor(data.waveform(0), rate=16000)
    assert frames.shape == (1 + (data.samples[0] - 400) // 160, extractor.width)
    np.testing.assert_allclose(frames, next(iter(extractor.extract(data[:1].speech))), atol=1e-5)
    for bad, cause in [
        (np.zeros((2, 900)), "one channel"),
        (np.zeros(10), "no frame"),
        (np.full(900, np.nan), "finite"),
    ]:
        with pytest.raises(HtkwrapError, match=cause):
            extractor(bad)


def test_a_recipe_takes_ones_own_parts_and_saves_no_code(tmp_path):
    def bands(samples, rate):
        return Fbank(kind="FBANK", channels=4)(samples, rate)

    recipe = QUICK | {
        "features": {"mfcc": None, "own": FunctionFeatures(function=bands, size=4)},
        "systems": {
            "frames": ["own"],
            "measure": {"features": "mfb", "measures": ["scores", FunctionMeasure(loudness)]},
            "estimator": {"features": "mfb", "classifier": make_pipeline(StandardScaler(), SVC())},
        },
    }
    results = htkwrap.run(recipe, out=tmp_path).query("metric == 'uar'").set_index("system")["value"]
    assert list(results.index) == ["frames", "measure", "estimator"]
    assert results.min() > 50
    assert "loudness" not in (tmp_path / "model/model.json").read_text()
    with pytest.raises(HtkwrapError, match="Known: measure"):
        htkwrap.predict(tmp_path, "any.wav", system="frames")


@pytest.mark.parametrize(
    ("script", "corpora", "expected"),
    [
        ("first_paper", ["timit_sample", "emodb"], ["55.5", "70.9"]),
        ("own_measure", ["emodb"], ["uar", "p=0.00"]),
    ],
)
@pytest.mark.filterwarnings("ignore:196 left out")
def test_the_examples(script, corpora, expected, shared, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, *(str(shared / "corpora" / name) for name in corpora)])
    runpy.run_path(str(EXAMPLES / f"{script}.py"))
    printed = capsys.readouterr().out
    assert all(text in printed for text in expected), printed


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda data, _: Mfcc(high_hz=6000)(data.waveform(0), 8000), "reaches 6000 Hz"),
        (lambda data, _: htkwrap.detect_speech(np.full(9000, np.nan), 16000), "finite"),
        (lambda data, _: htkwrap.aligned_phones(data[:1], [["AA1", "xx"]]), "phones xx are in no class"),
        (lambda data, _: htkwrap.decoded_phones(data, data), "needs phone times"),
        (lambda data, model: model.set_params(features="mfcc").fit(data), "is an extractor"),
        (lambda data, model: model.set_params(classes=htkwrap.PhoneClasses(silence="X")).fit(data), "name X"),
        (lambda data, _: htkwrap.UserTable(data.to_frame().set_index("id")).transform(data), "only numbers"),
        (lambda data, _: htkwrap.pool([data, data]), "by name"),
    ],
)
def test_bad_arguments_are_named(data, neutral, call, cause):
    with pytest.raises(HtkwrapError, match=cause):
        call(data, clone(neutral))
