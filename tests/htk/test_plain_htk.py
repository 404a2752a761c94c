"""What we leave for plain HTK, run as its user would: on real HTK, and on a stand-in, which is not HTK."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import driving
import numpy as np
import pandas as pd
import pytest
import recording
import soundfile
import stand_in
from recording import FOLDER, TEST, TRAIN, assert_same_models
from typer.testing import CliRunner

import htkwrap
from htkwrap import HtkwrapError, htk
from htkwrap.cli.commands import app
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Segments
from htkwrap.features.filter_banks import Fbank
from htkwrap.hmm import decoding, training
from htkwrap.hmm.replay import write_steps
from htkwrap.hmm.steps import Coded, Decoded, Given, HmmHistory
from htkwrap.hmm.topology import Topology
from htkwrap.htk import programs
from htkwrap.htk.files import make_safe_names, write_companions

LABELS = ("1", "3:", "Ärger", "=joy")
NETWORK = recording.network("bigram.slf", 8, -20)
SMALL = {"model.mixtures": 1, "model.passes": 1, "protocols": {"halves": {"split": "speaker", "folds": 2}}}
FILTER_BANKS = SMALL | {"features.mfcc": None, "tasks.binary": None}
ONE_SYSTEM = SMALL | {"systems": {"combined": "all"}, "rescoring": None}


@pytest.fixture(params=driving.REAL_AND_STAND_IN)
def run_script(request):
    def on_htk(script):
        folder = Path(programs.Programs.find().paths["HVite"]).parent
        subprocess.run(["sh", script], check=True, cwd=script.parent, env={"PATH": f"{folder}:{os.defpath}"})

    def on_the_stand_in(script):
        subprocess.run(["sh", "-n", script], check=True)
        for words in (shlex.split(line, comments=True) for line in script.read_text().splitlines()):
            if words and words[0] in programs.TOOLS:
                status, output = stand_in.start(words, script.parent)
                assert status == 0, output
            elif words and words[0] in ("mkdir", "cp", "rm"):
                subprocess.run(words, cwd=script.parent, check=True)
            elif words and words[0] == "sh":
                on_the_stand_in(script.parent / words[1])

    if request.param == "real" and programs.list_missing_tools():
        pytest.skip("HTK is not on PATH or in HTK_BIN")
    return on_htk if request.param == "real" else on_the_stand_in


def cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--jobs", "1"], catch_exceptions=False)


def remove_results(folder):
    """So that nothing but the steps themselves can bring them back."""
    for step in folder.glob("[0-9]*"):
        if "given" not in step.name:
            (step / "models").unlink(missing_ok=True)
    for audio in folder.glob("wav/*"):
        (folder / "fea" / f"{audio.stem}.fea").unlink()


def assert_close(ours, theirs):
    theirs = theirs.take([theirs.names.index(name) for name in make_safe_names(ours.names)])
    assert np.median(np.abs(theirs.means - ours.means) / np.sqrt(ours.variances)) < 0.01


def assert_replayed(folder, models):
    assert_close(models, htk.read_macros(folder / "final/models"))
    ours, theirs = (htk.read_mlf(folder / file) for file in ("expected/rec.mlf", "rec.mlf"))
    assert ours.keys() == theirs.keys()
    same = [np.mean(per_frame(ours[name]) == per_frame(theirs[name])) for name in ours]
    assert np.mean(same) > 0.98
    assert mean_score(theirs) == pytest.approx(mean_score(ours), abs=0.3)


def per_frame(labels):
    return np.array(
        [name for start, stop, name in htk.labels_to_segments(labels) for _ in range(start, stop)]
    )


def mean_score(entries):
    return np.mean([label.score for labels in entries.values() for label in labels])


def list_steps(folder):
    return [step.name for step in sorted(folder.glob("[0-9]*"))]


@pytest.mark.parametrize("gain", [0, 6])
def test_training_and_decoding_replay(run_script, tmp_path, gain):
    coding, topology = Fbank(channels=13), Topology(mixtures=2, passes=1)
    speech, test_speech = (driving.speech(*(f"wav/{name}.wav" for name in part)) for part in (TRAIN, TEST))
    frames, test = coding.extract(speech), coding.extract(test_speech)
    steps = training.train_hmms(LABELS, frames, *[recording.examples(frames)] * 2, topology, "")
    decoded = Decoded(steps[-1].models, NETWORK, [coding.apply_gain(test, gain)])
    history = HmmHistory(coding, [Coded(speech, frames), *steps, Coded(test_speech, test), decoded])
    write_steps(tmp_path, history, 16000, with_inputs=True)
    assert len(list(tmp_path.glob("wav/*"))) == len(TRAIN if gain else TRAIN + TEST)
    remove_results(tmp_path)
    run_script(tmp_path / "replay.sh")
    assert_replayed(tmp_path, decoded.models)
    legend = pd.read_csv(tmp_path / "names.csv", index_col="name")["yours"]
    assert legend[["m002", "m003", "u13"]].tolist() == ["Ärger", "'=joy", "my u13.wav"]


def test_user_features_and_a_long_recording_replay(run_script, tmp_path):
    short = recording.frames(TRAIN, "user")
    phones = recording.segments("timed.mlf", TRAIN)
    offset, length = short.spans[phones.utterance, 0], short.lengths.sum()
    starts = np.r_[phones.start + offset, phones.start + offset + length]
    labels = Segments.from_rows(
        np.c_[0 * starts, starts, np.r_[starts[1:], 2 * length], np.tile(phones.label, 2)]
    )
    long = Frames.from_arrays([np.tile(short.rows(), (2, 1))], "USER")
    steps = training.train_hmms(LABELS, long, labels, labels, Topology(states=1, mixtures=1, passes=2), "")
    models = steps[-1].models
    write_steps(tmp_path, HmmHistory(None, [*steps, Decoded(models, NETWORK, [short])]), 16000, True)
    assert len((tmp_path / "train.scp").read_text().split()) > 1
    remove_results(tmp_path)
    run_script(tmp_path / "replay.sh")
    assert_replayed(tmp_path, models)


@pytest.mark.parametrize(
    ("recipe", "settings", "name"), [("demo", FILTER_BANKS, "mfb"), ("demo_sequence", ONE_SYSTEM, "combined")]
)
def test_a_run_replays_its_saved_models(run_script, tmp_path, recipe, settings, name):
    htkwrap.run(recipe, out=tmp_path, engine="builtin", jobs=1, settings=settings | {"replay": True})
    remove_results(folder := tmp_path / "htk" / name)
    run_script(folder / "replay.sh")
    assert_replayed(folder, htk.read_macros(tmp_path / f"model/{name}.mmf"))


def test_a_run_replays_when_hcopy_makes_all_features(run_script, tmp_path):
    settings = FILTER_BANKS | {"audio.level": "none", "replay": True}
    htkwrap.run("demo", out=tmp_path, engine="builtin", jobs=1, settings=settings)
    remove_results(folder := tmp_path / "htk/mfb")
    assert not list(folder.glob("fea/*"))
    run_script(folder / "replay.sh")
    assert_replayed(folder, htk.read_macros(tmp_path / "model/mfb.mmf"))


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """A run with every kind of step: a script, a model that can be passed over, splitting and adaptation."""
    folder = tmp_path_factory.mktemp("everything")
    (folder / "tie.hed").write_text("AT 2 4 0.2 {S.transP}\nAT 1 5 0.1 {D.transP}\nTI t {(F,B).transP}\n")
    more = {"model.mixtures": 2, "model.edit": folder / "tie.hed", "adaptation.tau": 2, "replay": True}
    htkwrap.run("demo", out=folder / "run", engine="builtin", jobs=1, settings=FILTER_BANKS | more)
    return folder / "run"


def test_the_replay_gives_the_runs_own_scores(run_script, everything, tmp_path):
    folder = shutil.copytree(everything / "htk/mfb", tmp_path / "mfb")
    assert list_steps(folder) == [
        *("01_code", "02_initialise", "03_edit", "04_train_1_gaussian", "05_train_2_gaussians"),
        *("06_adapt", "07_decode"),
    ]
    saved, unadapted = map(
        htk.read_macros, [everything / "model/mfb.mmf", folder / "05_train_2_gaussians/models"]
    )
    assert np.median(np.abs(saved.means - unadapted.means) / np.sqrt(saved.variances)) > 0.02
    remove_results(folder)
    run_script(folder / "replay.sh")
    assert_replayed(folder, saved)
    of_the_run = pd.read_csv(everything / "segments.csv")["score"].mean()
    assert mean_score(htk.read_mlf(folder / "rec.mlf")) == pytest.approx(of_the_run, abs=0.3)


def test_each_step_runs_by_itself(run_script, everything, tmp_path):
    for name in reversed(list_steps(everything / "htk/mfb")[1:-1]):
        folder = shutil.copytree(everything / "htk/mfb", tmp_path / name)
        run_script(folder / name / "run.sh")
        assert_close(*(htk.read_macros(top / name / "models") for top in (everything / "htk/mfb", folder)))


def test_without_replay_the_steps_hold_no_speech_and_say_so(demo):
    assert list_steps(demo / "htk/mfb")[-1] == "06_decode"
    assert not [path for path in (demo / "htk").rglob("*") if path.suffix in (".wav", ".fea")]
    done = subprocess.run(["sh", demo / "htk/mfb/replay.sh"], capture_output=True, text=True)
    assert (done.returncode, "replay: true" in done.stderr) == (1, True)


def test_a_users_own_models_only_decode(run_script, tmp_path):
    models = recording.models("tied/binary")
    steps = [Given(models), Decoded(models, NETWORK, [recording.frames(TEST)])]
    write_steps(tmp_path, HmmHistory(None, steps), 16000, with_inputs=True)
    run_script(tmp_path / "replay.sh")
    assert_same_models(htk.read_macros(tmp_path / "final/models"), models)
    assert_replayed(tmp_path, models)


def test_new_audio_gets_the_runs_scores_with_its_gain_and_trimming(run_script, demo, tmp_path):
    item = htkwrap.load("csv", "demo_emotions").to_frame().iloc[3]
    samples, rate = soundfile.read(item["path"])
    soundfile.write(tmp_path / "my call.flac", np.pad(samples, rate), rate)
    assert (
        "mfb/replay.sh" in cli("replay", demo, tmp_path / "my call.flac", "--out", tmp_path / "plain").stdout
    )
    remove_results(folder := tmp_path / "plain/mfb")
    assert list_steps(folder) == ["01_code", "02_given_models", "03_decode"]
    run_script(folder / "replay.sh")
    segments = pd.read_csv(demo / "segments.csv").query("system == 'mfb' and id == @item['id']")
    assert mean_score(htk.read_mlf(folder / "rec.mlf")) == pytest.approx(segments["score"].mean(), abs=0.05)

    # The manual's two commands, on that trimmed audio.
    model = shutil.copytree(demo / "model", tmp_path / "model")
    shutil.copy(folder / "wav/u01.wav", model / "call.wav")
    (model / "code.scp").write_text("call.wav call.fea\n")
    (model / "test.scp").write_text("call.fea\n")
    manual = (Path(__file__).parents[2] / "docs/engines.md").read_text("utf-8")
    (model / "use.sh").write_text(re.search(r"```sh\n(HCopy.*?)```", manual, re.S)[1])
    run_script(model / "use.sh")
    assert mean_score(htk.read_mlf(model / "rec.mlf")) == pytest.approx(segments["score"].mean(), abs=0.05)


def test_new_audio_replays_under_a_sequence_model(run_script, demo_sequence, tmp_path):
    cli("replay", demo_sequence, FOLDER / "wav/u01.wav", "--out", tmp_path)
    run_script(tmp_path / "combined/replay.sh")
    assert_replayed(tmp_path / "combined", htk.read_macros(demo_sequence / "model/combined.mmf"))


def test_replay_leaves_a_folder_with_files_alone(demo, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(HtkwrapError, match="left alone"):
        cli("replay", demo, FOLDER / "wav/u01.wav", "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_two_commands_use_a_saved_model(run_script, tmp_path):
    models = replace(recording.models("hmm5"), names=LABELS)
    htk.write_macros(tmp_path / "best.mfb.mmf", replace(models, names=make_safe_names(LABELS)))
    write_companions(tmp_path / "best.mfb.mmf", models, NETWORK, Fbank(channels=13), 16000)
    (tmp_path / "call.wav").write_bytes((FOLDER / "wav/u13.wav").read_bytes())
    (tmp_path / "code.scp").write_text("call.wav call.fea\n")
    (tmp_path / "test.scp").write_text("call.fea\n")
    (tmp_path / "use.sh").write_text(
        "HCopy -C best.mfb.cfg -S code.scp\n"
        "HVite -H best.mfb.mmf -S test.scp -l '*' -o N -i rec.mlf "
        "-w best.mfb.slf best.mfb.dict best.mfb.list\n"
    )
    run_script(tmp_path / "use.sh")
    ours = decoding.decode(models, recording.frames(["u13"]), NETWORK)
    names = pd.read_csv(tmp_path / "best.mfb.csv")["name"].to_numpy()
    theirs = per_frame(htk.read_mlf(tmp_path / "rec.mlf")["call"])
    assert np.mean(np.repeat(names[ours.label], ours.lengths) == theirs) > 0.99
