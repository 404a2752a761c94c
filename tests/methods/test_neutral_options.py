"""The first experiment's options, on synthetic speech."""

import numpy as np
import pandas as pd
import pytest
import recording
from running import outcome_of, scores_of, study_of

import htkwrap
from htkwrap import audio
from htkwrap.classifiers.settings import CLASSIFIERS
from htkwrap.core.coding import Coding
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Segments
from htkwrap.data.synthetic import write_demo_emotions
from htkwrap.features.kinds import KINDS
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.measures.neutral import compute_phone_accuracy
from htkwrap.model.model import Model
from htkwrap.runs.contents import run_experiment

QUICK = ("features.mfcc=null", "protocols.paper=null", "tasks.binary=null")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emotions")
    write_demo_emotions(folder)
    return folder


@pytest.mark.parametrize("kind", ["FBANK_D_A", "FBANK_E_Z", "MFCC_0_D", "MFCC_0_D_A_Z", "MFCC_E_D"])
@pytest.mark.parametrize("settings", [{}, {"power": True, "normalise_energy": False}])
def test_a_gain_on_frames_is_a_gain_on_samples(kind, settings):
    coding = Coding.model_validate({"kind": kind, **settings})
    coder = Coder(coding, 16000)
    quiet = audio.load([audio.Clip(recording.FOLDER / "wav/u01.wav")], 16000) // 4
    (ours,) = (
        KINDS[coding.base]
        .model_validate(coding.model_dump())
        .apply_gain(Frames.from_arrays([coder(quiet)], kind), 20 * np.log10(3))
    )
    np.testing.assert_allclose(ours, coder(3 * quiet), atol=2e-3)


def test_the_measures_are_the_moments_of_the_segments_scores(demo):
    segments, scores = (
        pd.read_csv(demo / name).query("system == 'mfb'") for name in ("segments.csv", "scores.csv")
    )
    vowels, scores = segments.query("label == 'F'").groupby("id")["score"], scores.set_index("id")
    np.testing.assert_allclose(scores["scores.F.mean"].dropna(), vowels.mean(), atol=1e-3)
    np.testing.assert_allclose(scores["scores.F.deviation"].dropna(), vowels.std(ddof=0), atol=1e-3)
    assert "scores.S.mean" not in scores


def test_adaptation_brings_neutral_speech_closer():
    plain, adapted = (
        outcome_of("demo", *QUICK, *more).get_table("segments").query("emotion == 'neutral'")["score"].mean()
        for more in ([], ["adaptation.tau=10"])
    )
    assert adapted > plain + 0.5


def test_phone_accuracy_by_hand():
    spoken = Segments.from_rows([(0, 0, 0, label) for label in (2, 0, 1, 0, 1, 2)])
    found = Segments.from_rows([(0, 0, 0, label) for label in (0, 2, 1, 1)])
    assert compute_phone_accuracy(spoken, found, 1, ["a", "b", "S"], "S") == [0.75]


def test_a_table_of_the_users_is_joined_by_id_and_found_to_matter(corpus, tmp_path):
    labels = pd.read_csv(corpus / "labels.csv")
    cue = labels["emotion"].factorize()[0] + np.random.default_rng(0).normal(0, 0.05, len(labels))
    labels[["path"]].assign(cue=cue.round(4))[::-1].to_csv(tmp_path / "own.csv", index=False)
    outcome = outcome_of(
        "demo",
        *QUICK,
        f"corpus.path={corpus}",
        f"corpus.table={tmp_path / 'own.csv'}",
        "measures=[scores, table]",
    )
    assert scores_of(outcome, "uar") == {("mfb", "four", "speaker_out"): 100}
    importance = outcome.get_table("importance").set_index("name")["drop"]
    assert importance["table"] > 50 > importance["scores"]


def test_normalising_is_a_protocol_of_its_own():
    both = outcome_of("demo", *QUICK, "protocols.speaker_out_normalised={split: speaker, normalise: true}")
    plain, normalised = (
        rows["predicted"].tolist() for _, rows in both.get_table("predictions").groupby("protocol")
    )
    assert plain == outcome_of("demo", *QUICK).get_table("predictions")["predicted"].tolist()
    assert plain != normalised


def test_testing_on_another_corpus_is_a_speaker_fold_by_another_name(corpus):
    source = f"{{format: csv, path: '{corpus}', exclude: "
    split = [
        f"corpus={source}'f1/*'}}",
        f"test_corpus={source}['f2/*', 'f3/*', 'm*']}}",
        "protocols={cross: {split: corpus}}",
    ]
    cross = outcome_of("demo", *QUICK, *split).get_table("predictions")
    fold = outcome_of("demo", *QUICK).get_table("predictions").query("fold == 'f1'")
    assert cross["predicted"].tolist() == fold["predicted"].tolist()


def test_a_sweep_gives_each_points_own_result_and_compare_pairs_them(demo, tmp_path):
    settings = {"features.mfcc": None, "protocols.paper": None, "model.mixtures": 1}
    swept = settings | {"sweep": {"model.mixtures": [1, 4], "classifier.stages": [1, 2]}}
    own = htkwrap.run("demo", out=tmp_path, engine="builtin", jobs=1, settings=swept)
    sweep = (
        pd.read_csv(tmp_path / "sweep.csv").set_index(["model.mixtures", "classifier.stages"]).sort_index()
    )
    larger = pd.read_csv(demo / "results.csv").query("system == 'mfb' and protocol == 'speaker_out'")
    assert len(sweep) == 4 * len(own)
    assert sweep.loc[1, 1]["value"].tolist() == own["value"].tolist()
    assert sweep.loc[4, 1]["value"].tolist() == larger["value"].tolist()
    assert (tmp_path / "figures/sweep.pdf").stat().st_size

    compared = htkwrap.compare(tmp_path, demo)
    assert compared["first"].tolist() == own.query("metric == 'uar'")["value"].tolist()
    assert compared["second"].tolist() == larger.query("metric == 'uar'")["value"].tolist()
    assert (htkwrap.compare(demo, demo)["p"] == 1).all()


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_classifier_learns_and_is_saved_exactly(name, corpus, tmp_path):
    settings = ", settings: {n_estimators: 10}" * ("n_estimators" in CLASSIFIERS[name].settings)
    classifier = f"classifier={{name: {name}, combine: joint{settings}}}"
    outcome, models = run_experiment(study_of("demo", *QUICK, classifier, "protocols.speaker_out.folds=2"))
    assert min(scores_of(outcome, "uar").values()) > 45
    Model.join(models).save(tmp_path / "model")
    assert Model.load(tmp_path).systems.keys() == {"mfb"}
    predicted = htkwrap.predict(tmp_path, corpus / "f1", jobs=1)
    assert predicted["probability"].tolist() == outcome.get_table("fitted")["probability"][:20].tolist()


def test_what_each_fold_tuned_is_shown(tmp_path):
    settings = dict.fromkeys(["features.mfcc", "protocols.paper", "tasks.binary"])
    settings["classifier"] = {"combine": "weighted", "grid": {"shrinkage": ["auto", 0.5]}}
    htkwrap.run("demo", out=tmp_path, engine="builtin", jobs=1, settings=settings)
    choices = pd.read_csv(tmp_path / "choices.csv", dtype={"shrinkage": str})
    assert len(choices) == 6
    assert set(choices["shrinkage"]) <= {"auto", "0.5"}
    assert (choices["weight.F"] >= 0).all()
    assert "weight.F" in (tmp_path / "report.html").read_text("utf-8")
