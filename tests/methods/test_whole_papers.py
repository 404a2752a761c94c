"""Baselines, targets, enrolment, augmentation and one's own reference, on synthetic speech."""

import numpy as np
import pandas as pd
import pytest
from running import outcome_of, scores_of, study_of

import htkwrap
from htkwrap.data.synthetic import LEXICON
from htkwrap.htk.macros import write_macros
from htkwrap.runs.contents import run_experiment

QUICK = ("features.mfcc=null", "protocols.paper=null", "tasks.binary=null")


@pytest.fixture(scope="module")
def table(own_cache):
    return htkwrap.load("csv", "demo_emotions").to_frame()[["path", "emotion", "speaker", "text"]]


def written(table, folder):
    table.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def uar(*settings):
    (score,) = scores_of(outcome_of("demo", *QUICK, *settings), "uar").values()
    return score


def test_a_baseline_needs_no_reference_and_is_opensmiles_own(table, tmp_path):
    opensmile = pytest.importorskip("opensmile")
    few = table[table["speaker"] < "f3"][::2]
    baseline = "systems={baseline: {measures: [egemaps], classifier: {name: linear_svm}}}"
    outcome = outcome_of(
        "demo",
        *QUICK,
        baseline,
        "reference.path=absent",
        "audio.trim=false",
        f"corpus.path={written(few, tmp_path)}",
    )
    assert not outcome.histories
    first = outcome.get_table("scores").filter(like="egemaps.").iloc[0]
    theirs = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02).process_file(few["path"].iloc[0])
    np.testing.assert_allclose(first, theirs.iloc[0], rtol=1e-4)


def test_targets_are_learnt_counted_and_predicted(table, tmp_path):
    arousal = table["emotion"].map({"anger": 5, "happiness": 4, "neutral": 2, "sadness": 1})
    rated = table.drop(columns="emotion").assign(Arousal=arousal.where(table.index > 0))
    recipe = {
        "extends": "demo",
        "corpus": {"path": written(rated, tmp_path)},
        "tasks": None,
        "targets": ["arousal"],
    }
    recipe |= {"audio": {"level": "none"}, "features": {"mfcc": None}, "protocols": {"paper": None}}
    results = htkwrap.run(recipe, out=tmp_path / "out", engine="builtin", jobs=1).set_index("metric")["value"]
    assert results["ccc"] > 0.6
    assert (
        len(pd.read_csv(tmp_path / "out/predictions.csv")) + len(pd.read_csv(tmp_path / "out/excluded.csv"))
        == 120
    )
    predicted = htkwrap.predict(tmp_path / "out", table["path"][:20], jobs=1)["predicted"]
    assert np.abs(predicted - arousal[:20]).mean() < 0.7


def test_enrolment_recordings_are_counted_and_never_scored():
    study = study_of("demo", *QUICK, "protocols={enrolled: {split: speaker, enrol: 2}}")
    enrolled = {name for name, _ in study.findings.excluded}
    tested = run_experiment(study, final=False)[0].get_table("predictions")
    assert len(enrolled) == 12
    assert all("neutral" in name for name in enrolled)
    assert len(tested) == 108
    assert not enrolled & set(tested["id"])
    assert np.mean(tested["truth"] == tested["predicted"]) > 0.7


def test_copies_are_trained_on_and_never_tested():
    plain, augmented = (
        outcome_of("demo", *QUICK, *more).get_table("predictions")
        for more in ([], ["augment={noise: {snr: [5, 25]}}"])
    )
    assert plain["id"].tolist() == augmented["id"].tolist()
    assert not np.allclose(plain["p_anger"], augmented["p_anger"])


def test_pooled_corpora_have_a_gain_each(table, tmp_path):
    import soundfile

    quiet = table[table["speaker"] > "m"].copy()
    for row, path in quiet["path"].items():
        quiet.loc[row, "path"] = str(tmp_path / f"{row}.wav")
        soundfile.write(quiet.loc[row, "path"], soundfile.read(path)[0] / 4, 16000)
    women = htkwrap.load("csv", "demo_emotions", exclude="m*")
    men = htkwrap.load("csv", written(quiet, tmp_path))
    model = htkwrap.NeutralModel(
        htkwrap.load("timit", "demo_reference"), mixtures=1, passes=1, level="neutral_rms"
    )
    gains = model.fit(htkwrap.pool({"women": women, "men": men})).gains_
    assert gains == {"women": model.fit(women).decibels_, "men": model.fit(men).decibels_}
    assert gains["men"] > gains["women"] + 8


@pytest.mark.parametrize("labelling", ["dictionary", "start_from"])
def test_a_reference_without_phone_times(labelling, tmp_path):
    reference = htkwrap.load("timit", "demo_reference").to_frame()[["path", "text"]]
    (tmp_path / "words.dict").write_text("".join(f"{word} {phones}\n" for word, phones in LEXICON.items()))
    how = {"dictionary": tmp_path / "words.dict", "start_from": "{format: timit, path: demo_reference}"}[
        labelling
    ]
    assert (
        uar(f"reference={{format: csv, path: {written(reference, tmp_path)}, {labelling}: {how}}}")
        > uar() - 8
    )


def test_aligned_phones_lie_where_they_were_spoken():
    timed, classes = htkwrap.load("timit", "demo_reference"), htkwrap.PhoneClasses()
    aligned = htkwrap.aligned_phones(
        timed, [[span.label for span in each.phones[1:-1]] for each in timed.utterances], classes
    )
    truth, found = (
        [span.start for each in data.utterances for span in each.phones] for data in (timed, aligned)
    )
    assert np.median(np.abs(np.subtract(truth, found))) < 0.025


def test_the_folds_own_neutral_speech_as_the_reference():
    assert uar("reference.own_neutral=true", "protocols.speaker_out.folds=2", "model.mixtures=1") > 60


def test_ones_own_macro_file_takes_the_references_place(tmp_path):
    trained = outcome_of("demo", *QUICK, "audio.level=none")
    write_macros(tmp_path / "mine.mmf", trained.histories["mfb"].models)
    own = ("audio.level=none", f"reference={{models: {tmp_path / 'mine.mmf'}, config: features}}")
    pd.testing.assert_frame_equal(
        outcome_of("demo", *QUICK, *own).get_table("predictions"), trained.get_table("predictions")
    )
    with pytest.raises(htkwrap.HtkwrapError, match="the models are for 39 features of kind FBANK_D_A"):
        study_of("demo", *QUICK, *own, "features.mfb.channels=12")


def test_each_setting_reaches_the_cache_of_folds():
    changes = [
        [],
        ["classifier.name=ridge"],
        ["classifier.priors=corpus"],
        ["seed=1", "protocols.speaker_out.folds=2"],
    ]
    tables = [
        outcome_of("demo", *QUICK[:2], "tasks.four=null", *each).get_table("predictions") for each in changes
    ]
    assert len({tuple(table["p_neutral"]) for table in tables}) == len(changes)


def test_a_scan_with_classes_and_numbers(table, tmp_path):
    settings = {"corpus.path": written(table.assign(take=table.index % 5), tmp_path), "targets": "take"}
    settings |= dict.fromkeys(["features.mfcc", "protocols.paper", "tasks.binary"])
    htkwrap.run("demo", settings=settings, out=tmp_path / "out", engine="builtin", jobs=1)
    rows = htkwrap.predict(tmp_path / "out", table["path"][0], scan=True, jobs=1).set_index("task")
    assert rows.loc["four", ["predicted", "emotional"]].tolist() == ["anger", True]
    assert rows.loc["take", "predicted"] == pytest.approx(rows.loc["take", "value"])
