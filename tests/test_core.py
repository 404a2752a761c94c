"""A recipe and the library are one thing: one estimator, one cross-validation, one model."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import htkwrap
from htkwrap import (
    Classifier,
    Dataset,
    Fbank,
    HMMSet,
    HtkwrapError,
    Mfcc,
    Model,
    NeutralModel,
    ProductOfExperts,
    VoiceStatistics,
    cross_validate,
)
from htkwrap.runtime.context import get_runtime

pytestmark = pytest.mark.usefixtures("one_core")
PLAIN = {
    "corpus": {"format": "csv", "path": "demo_emotions"},
    "measures": ["prosodic"],
    "tasks": {"all": "all"},
    "protocols": {"speaker_out": {"split": "speaker"}},
}


@pytest.fixture(scope="module")
def data(own_cache):
    return htkwrap.load("csv", "demo_emotions")


@pytest.fixture(scope="module")
def scores(own_cache):
    return NeutralModel(
        htkwrap.load("timit", "demo_reference"), Fbank(channels=13), mixtures=2, missing="nan"
    )


@pytest.fixture(scope="module")
def model(data):
    return Model(make_pipeline(VoiceStatistics(["prosodic"]), Classifier("logistic"))).fit(data)


def assert_agree(run, system, task, protocol, result):
    theirs = pd.read_csv(run / "predictions.csv", dtype={"id": str})
    theirs = theirs.query("system == @system and task == @task and protocol == @protocol")
    columns = ["id", "truth", "predicted", *(f"p_{label}" for label in result.labels)]
    pd.testing.assert_frame_equal(
        result.predictions[columns], theirs[columns].reset_index(drop=True), atol=1e-5, check_dtype=False
    )


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.predictions, second.predictions, atol=1e-4)


@pytest.mark.parametrize("system", ["mfb", "mfcc"])
def test_a_recipes_estimator_gives_its_runs_numbers(demo, data, system, tmp_path):
    with htkwrap.using(cache=tmp_path):  # so that no fold comes from the run's
        result = cross_validate(htkwrap.estimator("demo", system), data)
    assert_agree(demo, system, "four", "speaker_out", result)


def test_on_real_speech_too(shared, tmp_path):
    corpora, few = shared / "corpora", {"protocols.speaker_out.folds": 3}
    htkwrap.run("best_emodb", data=corpora, out=tmp_path / "run", engine="builtin", settings=few)
    estimator = htkwrap.estimator("best_emodb", data=corpora, settings=few)
    result = cross_validate(estimator, htkwrap.load("emodb", corpora / "emodb"))
    system, task = pd.read_csv(tmp_path / "run/results.csv").loc[0, ["system", "task"]]
    assert_agree(tmp_path / "run", system, task, "speaker_out", result)


def test_a_sequence_recipe_has_an_estimator_too():
    assert isinstance(htkwrap.estimator("demo_sequence"), htkwrap.SequenceRecogniser)


def test_a_scaler_does_not_merge_the_experts(data, scores):
    assert_same(
        cross_validate(make_pipeline(scores, StandardScaler(), ProductOfExperts()), data),
        cross_validate(make_pipeline(scores, ProductOfExperts()), data),
    )


def test_experts_refuse_bare_numbers():
    with pytest.raises(HtkwrapError, match="which columns belong together"):
        ProductOfExperts().fit(np.eye(8), np.arange(8) % 2)


def test_a_union_keeps_the_weighting_of_fused(data):
    kinds = ["spectral", "prosodic"]
    union = make_union(*(VoiceStatistics([kind]) for kind in kinds))
    assert_same(
        cross_validate(make_pipeline(union, Classifier("fused")), data),
        cross_validate(make_pipeline(VoiceStatistics(kinds), Classifier("fused")), data),
    )


def test_a_search_in_a_recipe_tunes_on_other_speakers(data, tmp_path):
    overlaps = []

    class Witness(ClassifierMixin, BaseEstimator):
        def __init__(self, C=1):
            self.C = C

        def fit(self, X, y):
            self.classes_, self.heard_ = np.unique(y), set(np.asarray(X)[:, 0])
            return self

        def predict(self, X):
            overlaps.append(self.heard_ & set(np.asarray(X)[:, 0]))
            return np.repeat(self.classes_[0], len(X))

    table = pd.DataFrame({"who": pd.factorize(data["speaker"])[0] + 0.5}, data["id"])
    settings = {"measures": [htkwrap.UserTable(table)], "classifier": GridSearchCV(Witness(), {"C": [1, 2]})}
    htkwrap.run(PLAIN | settings, out=tmp_path, engine="builtin")
    assert len(overlaps) > 20
    assert not any(overlaps)


def test_a_fitted_set_of_hmms_is_a_reference(data):
    features = Mfcc()
    frames = [features(data.waveform(item), data.rate) for item in range(0, len(data), 4)]
    hmms = HMMSet(mixtures=1).fit(frames, [["sil", "speech", "sil"]] * len(frames))
    scores = NeutralModel(hmms, features, classes=htkwrap.PhoneClasses(silence="sil"))
    result = cross_validate(make_pipeline(scores, Classifier()), data, folds=2)
    assert sorted(result.predictions["id"]) == sorted(data["id"])


def test_an_extractors_settings_can_be_searched(data, scores):
    pipeline = make_pipeline(scores, ProductOfExperts())
    key = "neutralmodel__features__channels"
    result = cross_validate(GridSearchCV(pipeline, {key: [2, 13]}, cv=2), data, folds=2)
    assert {trial.choices[key] for trial in result.fold_results} <= {2, 13}
    assert pipeline.get_params()[key] == 13
    assert NeutralModel(None, Fbank()).set_params(features__channels=9).features == Fbank(channels=9)


def test_one_setting_leaves_the_others_alone():
    with htkwrap.using(engine="htk"), htkwrap.using(jobs=1):
        assert get_runtime().engine == "htk"
    with htkwrap.using(jobs=1):
        assert get_runtime().engine is None  # so that `run` still looks for HTK


def test_a_recipe_without_hmms_is_no_neutral_model(tmp_path):
    htkwrap.run(PLAIN, out=tmp_path, engine="builtin")
    assert "neutral_model" not in (tmp_path / "recipe.yaml").read_text()
    assert "neutral model" not in (tmp_path / "report.html").read_text("utf-8").lower()


def test_a_model_is_saved_loaded_and_pickled(model, data, tmp_path):
    waves = [data.waveform(item) for item in (0, 50)] + [np.zeros(16000)]
    expected = model.predict(waves, rate=16000)
    assert expected["predicted"].tolist() == [*data["emotion"][[0, 50]], "no_speech"]
    model.save(tmp_path / "mine")
    for copy in (Model.load(tmp_path / "mine"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.predict(waves, rate=16000), expected)


def test_a_model_scans(model, data):
    wave = np.concatenate([data.waveform(0), np.zeros(32000), data.waveform(1)])
    rows = model.predict(wave, rate=16000, scan=True)
    assert rows["start"].iloc[-1] > len(data.waveform(0)) / 16000 + 1.5 > rows["end"].iloc[0]


def test_a_model_from_python_is_the_runs(demo, data):
    mine = Model(htkwrap.estimator("demo")).fit(data).predict(data[::15])
    runs = Model.load(demo).predict(data[::15]).query("task == 'four'").reset_index(drop=True)
    columns = ["predicted", "probability", "familiar"]
    pd.testing.assert_frame_equal(mine[columns], runs[columns], atol=1e-5)


def test_a_sequence_model_from_python(data, tmp_path):
    sequences = htkwrap.splice(data)
    recogniser = htkwrap.SequenceRecogniser(model={"mixtures": 1}, decoding={"penalty": -200})
    Model(recogniser).fit(sequences).save(tmp_path / "mine")
    rows = Model.load(tmp_path / "mine").predict(sequences.waveform(0), rate=16000)
    assert set(rows["label"]) <= set(data["emotion"])
    assert rows["end"].max() > 0.8 * sequences.samples[0] / 16000


def crest(samples, rate):
    return {"crest": np.abs(samples).max() / samples.std(), "crossings": np.mean(np.diff(samples > 0))}


def test_own_code_is_pickled_without_paths_and_never_saved(data, scores, tmp_path):
    measures = make_union(htkwrap.FunctionMeasure(crest), scores)
    model = Model(make_pipeline(measures, StandardScaler(), LogisticRegression())).fit(data)
    pickled = pickle.dumps(model)
    for path in (get_runtime().cache.folder, data.utterances[0].clips[0].path.parent, Path.cwd()):
        assert str(path).encode() not in pickled
    pd.testing.assert_frame_equal(pickle.loads(pickled).predict(data[:2]), model.predict(data[:2]))
    with pytest.raises(HtkwrapError, match="holds no code"):
        model.save(tmp_path / "mine")
    assert not (tmp_path / "mine").exists()


def test_saving_leaves_other_folders_alone(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(HtkwrapError, match="left alone"):
        model.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_arrays_and_frames_give_what_files_give(data):
    labels = {name: data[name] for name in ("emotion", "speaker")}
    waves = [data.waveform(item) for item in range(len(data))]
    table = pd.DataFrame(labels | {"path": [each.clips[0].path for each in data.utterances]})
    pipeline = make_pipeline(VoiceStatistics(["prosodic"]), Classifier())
    expected = cross_validate(pipeline, data).predictions.drop(columns="id")
    for other in (Dataset.from_arrays(waves, 16000, **labels), Dataset.from_frame(table)):
        found = cross_validate(pipeline, other).predictions.drop(columns="id")
        pd.testing.assert_frame_equal(found, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:12 left out")
def test_enrolment_from_python(data):
    result = cross_validate(make_pipeline(VoiceStatistics(["prosodic"]), Classifier()), data, enrol=2)
    assert len(result.predictions) == len(data) - 2 * len(set(data["speaker"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Fbank(chanels=13), "channels"),
        (lambda _: Mfcc(channels=-1), "channels"),
        (lambda _: Mfcc(13), "by name"),
        (lambda _: Fbank().set_params(chanels=3), "channels"),
        (lambda _: htkwrap.estimator("demo", "mfc"), "mfcc"),
        (lambda _: Model().predict("a.wav"), "not fitted"),
        (lambda _: Dataset.from_arrays([np.ones((2, 99))], 16000), "one channel"),
        (lambda _: Dataset.from_arrays([np.zeros(9000)], 16000, emotion=["a", "b"]), "emotion"),
        (lambda _: Dataset.from_frame(pd.DataFrame({"emotion": ["a"]})), "path"),
        (lambda data: Model("lda").fit(data), "estimator"),
        (lambda data: cross_validate(make_pipeline(VoiceStatistics(), Classifier("lad")), data), "lda"),
        (lambda data: cross_validate(Classifier(), data, values=np.eye(len(data)), fold=2), "folds"),
        (lambda data: cross_validate(Classifier(), data, values=np.eye(len(data)), repeats=5), "repeats"),
    ],
)
def test_bad_arguments(call, message, data):
    with pytest.raises(HtkwrapError, match=message):
        call(data)
