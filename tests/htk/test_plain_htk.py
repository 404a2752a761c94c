"""What we leave for plain HTK, run as its user would: on real HTK, and on a stand-in, which is not HTK."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import driving
import numpy as np
import pandas as pd
import pytest
import recording
import stand_in
from recording import FOLDER, TEST, TRAIN, assert_same_models

import htkwrap
from htkwrap import htk
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Segments
from htkwrap.features.filter_banks import Fbank
from htkwrap.hmm import decoding, training
from htkwrap.hmm.replay import TrainingData, write_replay
from htkwrap.hmm.training import Topology
from htkwrap.htk import programs
from htkwrap.htk.files import make_safe_names, write_companions

LABELS = ("1", "3:", "Ärger", "=joy")
NETWORK = recording.network("bigram.slf", 8, -20)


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
            elif words and words[0] in ("mkdir", "cp"):
                subprocess.run(words, cwd=script.parent, check=True)

    if request.param == "real" and programs.list_missing_tools():
        pytest.skip("HTK is not on PATH or in HTK_BIN")
    return on_htk if request.param == "real" else on_the_stand_in


def assert_replayed(folder, models):
    final = htk.read_macros(folder / "final/models", only=make_safe_names(models.names))
    assert np.median(np.abs(final.means - models.means) / np.sqrt(models.variances)) < 0.01
    ours, theirs = (htk.read_mlf(folder / file) for file in ("expected/rec.mlf", "rec.mlf"))
    assert ours.keys() == theirs.keys()
    same = [np.mean(per_frame(ours[name]) == per_frame(theirs[name])) for name in ours]
    assert np.mean(same) > 0.98


def per_frame(labels):
    return np.array(
        [name for start, stop, name in htk.labels_to_segments(labels) for _ in range(start, stop)]
    )


@pytest.mark.parametrize("gain", [0, 6])
def test_training_and_decoding_replay(run_script, tmp_path, gain):
    coding, topology = Fbank(channels=13), Topology(mixtures=2, passes=1)
    speech, test_speech = (driving.speech(*(f"wav/{name}.wav" for name in part)) for part in (TRAIN, TEST))
    frames, test = coding.extract(speech), coding.apply_gain(coding.extract(test_speech), gain)
    data = TrainingData(frames, *[recording.examples(frames)] * 2, topology, speech)
    models = training.train_hmms(LABELS, *data[:4], "").models
    write_replay(tmp_path, models, NETWORK, data, test, test_speech, coding)
    assert len(list(tmp_path.glob("wav/*"))) == len(TRAIN if gain else TRAIN + TEST)
    run_script(tmp_path / "replay.sh")
    assert_replayed(tmp_path, models)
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
    data = TrainingData(long, labels, labels, Topology(states=1, mixtures=1, passes=2))
    models = training.train_hmms(LABELS, *data[:4], "").models
    write_replay(tmp_path, models, NETWORK, data, short)
    assert len((tmp_path / "train.scp").read_text().split()) > 1
    run_script(tmp_path / "replay.sh")
    assert_replayed(tmp_path, models)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("demo", {"features.mfcc": None, "systems": {"mfb": ["mfb"]}}),
        ("demo_sequence", {"systems.female": None, "systems.male": None, "rescoring": None}),
    ],
)
def test_a_run_leaves_a_folder_that_replays(run_script, tmp_path, recipe, settings):
    small = {"model.mixtures": 1, "model.passes": 1, "protocols.paper": None, "replay": True}
    htkwrap.run(recipe, out=tmp_path / "run", engine="builtin", jobs=1, settings=small | settings)
    [script] = tmp_path.glob("run/htk/*/replay.sh")
    run_script(script)
    assert_replayed(script.parent, htk.read_macros(script.parent / "expected/models"))


def test_a_run_replays_when_hcopy_makes_all_features(run_script, tmp_path):
    settings = {"features.mfcc": None, "tasks.binary": None, "protocols.paper": None, "audio.level": "none"}
    small = {"model.mixtures": 1, "model.passes": 1, "replay": True}
    htkwrap.run("demo", out=tmp_path, engine="builtin", jobs=1, settings=settings | small)
    folder = tmp_path / "htk/mfb"
    assert not list(folder.glob("fea/*"))
    run_script(folder / "replay.sh")
    assert_replayed(folder, htk.read_macros(tmp_path / "model/mfb.mmf"))


def test_a_users_own_models_only_decode(run_script, tmp_path):
    models = recording.models("tied/binary")
    write_replay(tmp_path, models, NETWORK, None, recording.frames(TEST))
    run_script(tmp_path / "replay.sh")
    assert_same_models(htk.read_macros(tmp_path / "final/models"), models)
    assert_replayed(tmp_path, models)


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


@pytest.mark.parametrize(
    ("recipe", "settings", "name"),
    [
        ("demo", {"features.mfcc": None, "tasks.binary": None}, "mfb"),
        ("demo_sequence", {"systems": {"combined": "all"}, "rescoring": None}, "combined"),
    ],
)
def test_a_run_leaves_its_replay(run_script, tmp_path, recipe, settings, name):
    small = {
        "model.mixtures": 1,
        "model.passes": 1,
        "protocols": {"halves": {"split": "speaker", "folds": 2}},
    }
    htkwrap.run(recipe, out=tmp_path, engine="builtin", jobs=1, settings=settings | small | {"replay": True})
    run_script(tmp_path / "htk" / name / "replay.sh")
    assert_replayed(tmp_path / "htk" / name, htk.read_macros(tmp_path / f"model/{name}.mmf"))
