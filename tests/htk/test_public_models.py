"""Other people's model sets, against what HVite made of the TIMIT sample with them."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import driving
import numpy as np
import pytest
import soundfile
from running import outcome_of, scores_of, study_of

import htkwrap
from htkwrap import HMMSet, HtkwrapError, htk

QUICK = ("audio.level=none", "protocols={speaker_out: {split: speaker, folds: 2}}")


@pytest.fixture(scope="module")
def aligners(shared):
    return shared / "htk-reference/aligners"


@pytest.fixture(scope="module")
def fave(shared, tmp_path_factory):
    """From its own package, which is under the GPL."""
    folder = tmp_path_factory.mktemp("fave")
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "-q",
        "--no-deps",
        "--ignore-requires-python",
        "fave==2.0.2",
    ]
    if subprocess.run(command, cwd=folder, check=False).returncode:
        pytest.skip("needs the package fave from PyPI")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if "model/16000" in name])
    return folder / "fave/align/model/16000"


@pytest.mark.parametrize("name", ["prosodylab", "fave"])
def test_hvites_alignments_from_the_audio(request, shared, aligners, name):
    folder = request.getfixturevalue("fave") if name == "fave" else aligners / name
    hmms, features = HMMSet.load(folder / "macros", folder / "hmmdefs"), htk.read_config(folder / "config")
    words, theirs = (htk.read_mlf(aligners / name / file) for file in ("words.mlf", "aligned.mlf"))
    files = [shared / "corpora/timit_sample" / f"{key.replace('_', '/')}.wav" for key in words]
    X = [features(*soundfile.read(file)) for file in files]
    aligned = hmms.align(X, list(words.values()), dictionary=aligners / name / "dict")
    same = [
        (each.start // 100_000, each.end // 100_000, each.name) in {phone[:3] for phone in own}
        for key, own in zip(words, aligned, strict=True)
        for each in theirs[key]
    ]
    assert np.mean(same) >= 0.995


def test_the_tutorials_silence_and_pause_load(shared):
    assert {"sil", "sp"} < set(HMMSet.load(shared / "cases/macros_sil_sp/hmmdefs").classes_)


def test_the_sampa_phone_s_is_not_taken_for_silence(shared):
    models = shared / "cases/model_S_as_silence/models"
    with pytest.raises(HtkwrapError, match="set `silence` to the model of silence, one of sil, a, E, S, @"):
        study_of("demo", *QUICK, "systems=null", f"reference={{models: {models}}}")
    plan = study_of("demo", *QUICK, "systems=null", f"reference={{models: {models}, silence: sil}}").plan
    [hmms] = plan.reference.hmms.values()
    assert (hmms.silence, list(hmms.groups)) == ("sil", ["a", "E", "S", "@"])


def test_a_phone_set_is_a_reference_in_the_papers_classes(aligners, tmp_path):
    own = (
        f"reference={{models: {aligners / 'prosodylab'}}}",
        "systems=null",
        "measures=[scores, residuals, durations]",
    )
    htkwrap.run("demo", settings=[*QUICK, *own], out=tmp_path / "run")
    study = study_of("demo", *QUICK, *own)
    assert {name: each.channels for name, each in study.plan.recipe.features.items()} == {"mfcc": 20}
    outcome = outcome_of("demo", *QUICK, *own)
    assert set(outcome.get_table("segments")["label"]) <= set("FBDLNTCS")
    assert min(scores_of(outcome, "uar").values()) > 40
    data = htkwrap.load("csv", "demo_emotions")[:3]
    assert htkwrap.predict(tmp_path / "run", data)["probability"].notna().all()


@pytest.mark.parametrize("which", driving.REAL_AND_STAND_IN)
def test_a_phone_set_is_adapted_and_decoded_by_htk(which, aligners, monkeypatch, tmp_path):
    settings = [
        *QUICK,
        f"reference={{models: {aligners / 'prosodylab'}}}",
        "systems=null",
        "adaptation={tau: 10}",
        "replay=true",
    ]
    ours = htkwrap.run("demo", settings=settings, out=tmp_path / "ours", engine="builtin")
    driving.use(which, monkeypatch, tmp_path)
    theirs = htkwrap.run("demo", settings=settings, out=tmp_path / "theirs", engine="htk")
    np.testing.assert_allclose(ours["value"], theirs["value"], atol=3)


def test_models_without_their_coding_are_refused(aligners, tmp_path):
    for name in ("macros", "hmmdefs"):
        (tmp_path / name).write_bytes((aligners / "prosodylab" / name).read_bytes())
    with pytest.raises(HtkwrapError, match="does not say how its audio was coded"):
        study_of("demo", *QUICK, f"reference={{models: [{tmp_path / 'hmmdefs'}, {tmp_path / 'macros'}]}}")


@pytest.mark.parametrize("with_aligner", [False, True])
def test_words_label_a_reference(shared, aligners, with_aligner):
    from htkwrap.recipes.utterance.building import _time_reference

    ids = htk.read_mlf(aligners / "prosodylab/words.mlf")
    timed = htkwrap.load("timit", shared / "corpora/timit_sample")
    folder, dictionary = shared / "corpora/timit_sample", aligners / "prosodylab/dict"
    others = [
        f"{each.parent.name}/{each.stem}*"
        for each in folder.glob("*/*.wav")
        if f"{each.parent.name}_{each.stem}" not in ids
    ]
    reference = f"path: {folder}, dictionary: {dictionary}, exclude: {others}"
    reference += f", aligner: {aligners / 'prosodylab'}" * with_aligner
    plan = study_of("demo", f"reference={{format: timit, {reference}}}").plan
    numbers, truth = plan.recipe.reference.numbers, {each.id: each for each in timed.utterances}

    def classes(utterance, times):
        spans = utterance.phones
        return np.array([numbers[each.label] for each in spans])[
            np.searchsorted([each.start for each in spans], times, "right") - 1
        ]

    same = [
        classes(each, times := np.arange(0.01, each.phones[-1].end, 0.01)) == classes(truth[each.id], times)
        for each in _time_reference(plan.recipe, plan.reference).utterances
    ]
    assert np.concatenate(same).mean() > (0.7 if with_aligner else 0.55)


def test_the_example_aligns_a_sentence(shared, aligners, tmp_path):
    audio = shutil.copyfile(shared / "corpora/timit_sample/dr1-fvmh0/sx116.wav", tmp_path / "a.wav")
    models, words = aligners / "prosodylab", "Clasp the screw in your left hand."
    command = [
        sys.executable,
        Path(__file__).parents[2] / "examples/align_words.py",
        models,
        models / "dict",
        audio,
        words,
    ]
    assert subprocess.check_output(command, text=True).split()[2::3] == words.lower()[:-1].split()
    assert "screw" in audio.with_suffix(".TextGrid").read_text()
