"""A run is `cross_validate` and `Model.fit`, so the library agrees with it. The speech is synthetic."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from running import outcome_of, study_of
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import htkwrap
from htkwrap import Classifier, HtkwrapError, Model, PerSpeaker, SequenceRecogniser, VoiceStatistics
from htkwrap.recipes.loading import load_recipe
from htkwrap.recipes.sequence import experiment as sequences
from htkwrap.recipes.utterance import experiment as utterances
from htkwrap.runs.contents import run_experiment
from htkwrap.utterance.training import UtteranceTraining

pytestmark = pytest.mark.usefixtures("one_core")
SMALL = ("model.mixtures=1", "model.passes=1", "protocols.paper.repeats=2")


@pytest.fixture(scope="module")
def data(own_cache):
    return htkwrap.load("csv", "demo_emotions")


def recipe_of(**keys):
    corpus = {"format": "csv", "path": "demo_emotions"}
    protocols = {"speaker_out": {"split": "speaker"}}
    return {
        "corpus": corpus,
        "measures": ["prosodic"],
        "tasks": {"all": "all"},
        "protocols": protocols,
    } | keys


def record_calls(monkeypatch, owner, name):
    results, original = [], getattr(owner, name)

    def recording(*arguments, **keys):
        results.append(original(*arguments, **keys))
        return results[-1]

    monkeypatch.setattr(owner, name, recording)
    return results


@pytest.mark.parametrize(("recipe", "experiment"), [("demo", utterances), ("demo_sequence", sequences)])
def test_a_run_reports_what_cross_validate_and_fit_return(monkeypatch, recipe, experiment):
    assert experiment.cross_validate is htkwrap.cross_validate
    results = record_calls(monkeypatch, experiment, "cross_validate")
    fitted = record_calls(monkeypatch, Model, "fit")
    prepared = record_calls(monkeypatch, UtteranceTraining, "prepare")
    outcome, models = run_experiment(study_of(recipe, *SMALL))
    assert results and list(outcome.results.values()) == results
    assert fitted and list(models.values()) == fitted
    assert len(prepared) == (len(models) if recipe == "demo" else 0)  # each system is measured once


def test_a_random_split_tests_the_same_items_in_both(data):
    recipe = recipe_of(
        tasks={"binary": {"neutral": ["neutral"], "emotional": ["rest"]}},
        protocols={"paper": {"split": "random", "repeats": 3}},
    )
    (run,) = outcome_of(recipe).results.values()
    y = np.where(data["emotion"] == "neutral", "neutral", "emotional")
    library = htkwrap.cross_validate(htkwrap.estimator(recipe), data, y)
    pd.testing.assert_frame_equal(library.predictions, run.predictions)


def test_a_corpus_keeps_its_word_for_neutral(data):
    calm = htkwrap.load("csv", "demo_emotions", merge={"calm": "neutral"}, neutral="calm")
    pipeline = make_pipeline(VoiceStatistics(["prosodic"]), Classifier())
    results = [htkwrap.cross_validate(pipeline, items[:], enrol=2) for items in (data, calm)]
    assert results[1].labels[0] == "calm"
    pd.testing.assert_frame_equal(results[0].scores, results[1].scores)
    model = Model(pipeline).fit(calm)
    rows = model.predict(
        data.waveform(0), rate=16000, scan=True, enrol=data[data["emotion"] == "neutral"][:2]
    )
    assert (rows["emotional"] == (rows["predicted"] != "calm")).all()


def test_an_adapted_model_still_takes_telephone_audio(data, tmp_path):
    pipeline = make_pipeline(VoiceStatistics(["prosodic"]), Classifier())
    Model(pipeline).fit(data[data["speaker"] < "g"], augment={"telephone": {}}).save(tmp_path)
    adapting = htkwrap.estimator(recipe_of(systems={"mine": {"saved": str(tmp_path), "adapt": True}}))
    adapted = Model(adapting).fit(data[data["speaker"] > "g"])
    assert "problem" not in adapted.predict(data.waveform(0)[::2], rate=8000)


def test_a_model_standardises_by_speaker_if_its_pipeline_does(data, tmp_path):
    pipeline = make_pipeline(PerSpeaker(VoiceStatistics(["prosodic"])), Classifier())
    is_new = data["speaker"] == "f1"
    Model(pipeline).fit(data[~is_new]).save(tmp_path)
    tested = htkwrap.cross_validate(pipeline, data).predictions.query("speaker == 'f1'")
    assert Model.load(tmp_path).predict(data[is_new])["predicted"].tolist() == tested["predicted"].tolist()
    with pytest.raises(HtkwrapError, match="standardises each speaker"):
        Model.load(tmp_path).predict(data.waveform(0), rate=16000)


@pytest.mark.parametrize("format", ["csv", "pattern", "kaldi", "timelines"])
def test_ones_own_corpus_inherits_no_known_corpus_labels(format):
    corpus = load_recipe(
        {"extends": "huebner_emodb", "corpus": {"format": format, "path": "x"}}
    ).recipe.corpus
    assert (corpus.emotions, corpus.merge) == ([], {})


def test_a_misspelt_neutral_class_is_refused(data):
    pipeline = make_pipeline(VoiceStatistics(["prosodic"]), Classifier(stages=2, neutral="nuetral"))
    with pytest.raises(HtkwrapError, match="neutral is 'nuetral'"):
        htkwrap.cross_validate(pipeline, data)


def test_a_frames_text_may_hold_anything(data):
    table = data[:2].to_frame()[["path", "speaker", "emotion"]].assign(text=['a,b\nc, d, "e", f', "x"])
    assert sorted(htkwrap.Dataset.from_frame(table)["text"]) == ['a,b c, d, "e", f', "x"]


def test_a_tuned_threshold_decides(data):
    y = np.where(data["emotion"] == "neutral", "neutral", "other")
    values = VoiceStatistics(["prosodic"]).fit_transform(data)
    pipeline = make_pipeline(
        StandardScaler(), TunedThresholdClassifierCV(LogisticRegression(), thresholds=20)
    )
    ours = htkwrap.cross_validate(pipeline, data, y, values=values).predictions.query("speaker == 'f1'")
    is_new = data["speaker"] == "f1"
    assert (
        ours["predicted"].tolist()
        == pipeline.fit(values[~is_new], y[~is_new]).predict(values[is_new]).tolist()
    )


def test_a_search_over_a_sequence_recogniser(data):
    spliced = htkwrap.splice(data)
    recogniser = SequenceRecogniser(model={"mixtures": 1, "passes": 1})
    candidates = [{"penalty": penalty, "bigram_weight": 0} for penalty in (0, -100)]
    search = GridSearchCV(recogniser, {"decoding": candidates}, cv=2)
    searched = htkwrap.cross_validate(search, spliced, folds=2)
    # Without a penalty the recogniser inserts many emotions.
    best = htkwrap.cross_validate(recogniser.set_params(decoding=candidates[1]), spliced, folds=2)
    pd.testing.assert_frame_equal(searched.predictions, best.predictions)
    assert Model(search).fit(spliced).systems["model"].network.penalty == -100


def test_the_public_packages_need_no_import_of_their_own():
    program = "import htkwrap; print(htkwrap.htk.read_mlf.__name__, htkwrap.data.effects.add_noise.__name__)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        "read_mlf",
        "add_noise",
    ]
