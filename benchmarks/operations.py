"""Coding, one Baum-Welch pass and decoding on one core: the built-in engine beside a release, Kaldi and HTK.

Usage: python benchmarks/operations.py [--release FOLDER] [SHAPE]...
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import kaldi
import numpy as np
import synthetic
from measuring import best_time, own_peak

from htkwrap.audio import Clip
from htkwrap.audio.survey import examine_clip
from htkwrap.core.errors import Findings
from htkwrap.core.hmms import Network
from htkwrap.core.timing import Grid
from htkwrap.data.dataset import keep_usable
from htkwrap.data.synthetic import RATE, save
from htkwrap.data.utterance import Utterance
from htkwrap.features.filter_banks import Mfcc
from htkwrap.hmm import decoding, training
from htkwrap.hmm.engines import make_current_engine
from htkwrap.hmm.topology import Topology
from htkwrap.htk.programs import Programs
from htkwrap.measures.settings import Reference, phones_to_segments
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import using
from htkwrap.runtime.workers import Workers

# Files, seconds in each, models, and Gaussians in each of three states.
SHAPES = {
    "standard": (160, 3, 8, 16),
    "1-gaussian": (160, 3, 8, 1),
    "64-gaussians": (160, 3, 8, 64),
    "48-models": (160, 3, 48, 16),
    "half-second": (900, 0.5, 8, 16),
    "ten-minutes": (1, 600, 8, 16),
}
OPERATIONS = ("coding", "Baum-Welch", "decoding")
ROUNDS = 3  # in which a release and our own code take turns, since a machine's speed drifts
# As for our own code, one process prepares the case, and a fresh one measures each operation.
IN_THE_RELEASE = """
import multiprocessing, pathlib, sys, tempfile, operations
pool = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
with tempfile.TemporaryDirectory() as scratch, pool:
    folder = pathlib.Path(scratch)
    case = operations.prepare(folder, *operations.SHAPES[sys.argv[1]])
    print(*(pool.apply(operations.operation, (name, "builtin", folder, *case))[0] for name in sys.argv[2:]))
"""
CODING, GRID, REFERENCE = Mfcc(kind="MFCC_0_D_A_Z"), Grid(RATE), Reference(format="timit", path="synthetic")


def afresh(engine, folder, action):
    """With an empty cache. Like Kaldi, each repeat replaces the output of the one before."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    with using(engine=engine, cache=Cache(folder / "cache"), workers=Workers()):
        action()


def prepare(folder, files, seconds, count, components):
    utterances = []
    for n, speech in enumerate(synthetic.sentences(files, seconds, 0)):
        save(folder / f"{n}.wav", speech.samples)
        utterances.append(
            Utterance(str(n), (Clip(folder / f"{n}.wav"),), "", str(n), phones=tuple(speech.phones))
        )
    corpus = keep_usable(
        utterances, [examine_clip(each.clips[0], RATE) for each in utterances], [GRID], 3, Findings()
    )
    phones = phones_to_segments(REFERENCE, corpus, GRID)
    # For more models than classes, each class is divided at random.
    labels = phones.label + 8 * (np.random.default_rng(0).integers(count // 8, size=len(phones)))
    phones = replace(phones, label=np.unique(labels, return_inverse=True)[1])
    frames = CODING.extract(corpus.speech)
    names = [f"m{n}" for n in range(phones.label.max() + 1)]
    models = training.train_hmms(names, frames, phones, phones, Topology(mixtures=components, passes=2), "")[
        -1
    ].models
    return corpus.speech, frames, phones, models


def operation(name, engine, folder, speech, frames, phones, models):
    """Seconds and peak MB, in a process of its own. Coding and decoding write their results to files."""
    pieces = training.cut_for_training(frames, phones, models.states)
    action = {
        "coding": lambda: CODING.extract(speech),
        "Baum-Welch": lambda: (
            make_current_engine().working_in(folder / "cache/htk").reestimate(models, *pieces)
        ),
        "decoding": lambda: decoding.decode(models, frames, Network.loop(len(models.names))),
    }[name]
    return best_time(lambda: afresh(engine, folder, action), 6), own_peak()


def time_release(release, shape):
    """Time each operation by the release's own benchmark, which synthesises the same speech."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [release, release / "benchmarks"]))}
    command = [sys.executable, "-c", IN_THE_RELEASE, shape, *OPERATIONS]
    output = subprocess.check_output(command, cwd=release, env=environment, text=True)
    return dict(zip(OPERATIONS, map(float, output.split()), strict=True))


def main(shapes, release):
    htk = Programs.find()
    print("Thousands of frames a second on one core (peak MB), on synthetic speech; best of six.")
    if not kaldi.PROGRAM:
        print("No Kaldi found: install conda-forge's, and name its bin folder in KALDI_BIN.")
    peers = [name for name, there in (("release", release), ("Kaldi", kaldi.PROGRAM), ("HTK", htk)) if there]
    print(
        f"{'shape':13}{'operation':12}{'built-in':>13}" + "".join(f"{peer:>9}{'ratio':>7}" for peer in peers)
    )
    for shape in shapes:
        with (
            TemporaryDirectory() as scratch,
            multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
        ):
            folder, theirs = Path(scratch), []
            case = speech, frames, _, models = prepare(folder, *SHAPES[shape])
            thousands = frames.lengths.sum() / 1000
            ours, released = [], []
            for _ in range(ROUNDS if release else 1):
                ours.append(
                    {name: pool.apply(operation, (name, "builtin", folder, *case)) for name in OPERATIONS}
                )
                if release:
                    released.append(time_release(release.resolve(), shape))
            if release:
                theirs.append({name: min(times[name] for times in released) for name in OPERATIONS})
            if kaldi.PROGRAM:
                coding, _ = kaldi.coding(folder, [clip.path for (clip,) in speech.clips])
                likelihoods, _ = kaldi.likelihoods(folder, models, frames)
                theirs.append(dict.fromkeys(OPERATIONS, likelihoods) | {"coding": coding})
            if htk:
                theirs.append(
                    {name: pool.apply(operation, (name, "htk", folder, *case))[0] for name in OPERATIONS}
                )
            for name in OPERATIONS:
                seconds, peak = min(costs[name] for costs in ours)
                beside = "".join(
                    f"{thousands / peer[name]:9.0f}{peer[name] / seconds:7.1f}" for peer in theirs
                )
                print(f"{shape:13}{name:12}{thousands / seconds:7.0f} ({peak:3.0f}){beside}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="a checkout of an earlier release")
    main(**vars(parser.parse_args()))
