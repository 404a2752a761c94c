"""What the tests of the HTK driver share: ways to install programs, and inputs under a user's own names."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
import recording
import soundfile
import stand_in

from htkwrap.audio import AudioBatch, Clip
from htkwrap.core.hmms import Models
from htkwrap.hmm.engines import choose_engine
from htkwrap.htk import programs
from htkwrap.htk.files import Templates
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.workers import Workers

REAL_AND_STAND_IN = [pytest.param("real", marks=pytest.mark.htk), "stand-in"]


def install(folder, script="", tools=programs.TOOLS):
    """Little shell scripts under the programs' names."""
    folder.mkdir(exist_ok=True)
    for tool in tools:
        (folder / tool).write_text(
            f'#!/bin/sh\n[ "$1" = -V ] && echo "HVite  0.1  test" && exit\ntrue\n{script}\n'
        )
        (folder / tool).chmod(0o755)
    return str(folder)


def use(which, monkeypatch, tmp_path):
    """Real HTK, the stand-in, or any function in place of the one that starts a process."""
    if which != "real":
        monkeypatch.setenv("HTK_BIN", install(tmp_path / "bin"))
        monkeypatch.setattr(programs, "_start", stand_in.start if which == "stand-in" else which)
        # New processes would not have the replacement.
        monkeypatch.setattr("htkwrap.runtime.workers.WORTH_NEW_PROCESSES", np.inf)
    elif programs.list_missing_tools():
        pytest.skip("HTK is not on PATH or in HTK_BIN")


def driver(folder, jobs=1, **overrides):
    templates = Templates(tuple(overrides.items()))
    return choose_engine("htk", templates, Workers(jobs), Cache(folder / "cache")).working_in(folder / "htk")


def commands(folder):
    """From a run's htk.log, or from the driver's own logs."""
    lines = (line for log in sorted(folder.rglob("*.log")) for line in log.read_text().splitlines())
    return [shlex.split(line)[1:] for line in lines if line.startswith("$ ")]


def speech(*files):
    paths = [recording.FOLDER / file for file in files]
    headers = [soundfile.info(path) for path in paths]
    samples, names = np.array([each.frames for each in headers]), [f"my {path.name}" for path in paths]
    return AudioBatch([(Clip(path),) for path in paths], names, samples, headers[0].samplerate, str(files))


def frames(utterances, folder="mfb"):
    return replace(recording.frames(utterances, folder), names=np.array([f"my {u}.wav" for u in utterances]))


def transcripts(utterances):
    return recording.segments("untimed.mlf", utterances)


def prototypes(like):
    return Models.make_prototypes(like.names, like.kind, like.states, like.floor)


def acoustic(file, utterances, network=None):
    """Recorded segments, with the network's part taken out of the scores."""
    found = recording.segments(file, utterances)
    previous = np.where(found.start == 0, 0, np.roll(found.label, 1) + 1)
    costs = network.costs()[previous, found.label] if network else 0
    return replace(found, score=found.score * found.lengths - costs)
