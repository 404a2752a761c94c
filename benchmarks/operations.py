"""Coding, one Baum-Welch pass and decoding on one core: the built-in engine beside Kaldi and HTK.

Usage: python benchmarks/operations.py [SHAPE]...
"""

import multiprocessing
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import kaldi
import numpy as np
import synthetic
from measuring import best_time, own_peak
from scipy.fft import rfft

from htkwrap.data.audio import Clip
from htkwrap.data.checks import usable
from htkwrap.data.records import Utterance
from htkwrap.data.survey import examine
from htkwrap.data.voice import RATE, save
from htkwrap.errors import Findings
from htkwrap.features.filter_banks import Mfcc
from htkwrap.hmm import decoding, training
from htkwrap.hmm.engines import current_engine
from htkwrap.hmm.topology import Topology
from htkwrap.htk.programs import Programs
from htkwrap.kernels.gaussians import BLOCK
from htkwrap.measures.reference import Reference, labelled_segments
from htkwrap.models import Network
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import using
from htkwrap.runtime.workers import Workers
from htkwrap.timing import Grid

# Files, seconds in each, models, and Gaussians in each of three states.
SHAPES = {
    "standard": (160, 3, 8, 16),
    "1-gaussian": (160, 3, 8, 1),
    "64-gaussians": (160, 3, 8, 64),
    "48-models": (160, 3, 48, 16),
    "half-second": (900, 0.5, 8, 16),
    "ten-minutes": (1, 600, 8, 16),
}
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
    corpus = usable(utterances, [examine(each.clips[0], RATE) for each in utterances], [GRID], 3, Findings())
    phones = labelled_segments(REFERENCE, corpus, GRID)
    # For more models than classes, each class is divided at random.
    labels = phones.label + 8 * (np.random.default_rng(0).integers(count // 8, size=len(phones)))
    phones = replace(phones, label=np.unique(labels, return_inverse=True)[1])
    frames = CODING.extract(corpus.speech)
    names = [f"m{n}" for n in range(phones.label.max() + 1)]
    models = training.train(names, frames, phones, phones, Topology(mixtures=components, passes=2), "").models
    return corpus.speech, frames, phones, models


def operation(name, engine, folder, speech, frames, phones, models):
    """Seconds and peak MB, in a process of its own. Coding and decoding write their results to files."""
    pieces = training.trainable(frames, phones, models.states)
    action = {
        "coding": lambda: CODING.extract(speech),
        "Baum-Welch": lambda: current_engine().working_in(folder / "cache/htk").reestimate(models, *pieces),
        "decoding": lambda: decoding.decode(models, frames, Network.loop(len(models.names))),
    }[name]
    return best_time(lambda: afresh(engine, folder, action), 6 if engine == "builtin" else 1), own_peak()


def library_seconds(frames, models):
    """What the FFT of coding, and the matrix product of decoding, would take by themselves."""
    windows, terms = (
        np.ones((BLOCK, 512), np.float32),
        np.ones((2 * frames.dimensions + 1, BLOCK), np.float32),
    )
    gaussians, scores = (np.ones((models.weights.size, size), np.float32) for size in terms.shape)
    blocks = frames.lengths.sum() / BLOCK
    return {
        "coding": blocks * best_time(lambda: rfft(windows), 200),
        "decoding": blocks * best_time(lambda: np.dot(gaussians, terms, scores), 200),
    }


def main(shapes):
    htk = Programs.find()
    print("Thousands of frames a second on one core (peak MB), on synthetic speech; best of five or more.")
    if not kaldi.PROGRAM:
        print("No Kaldi found: install conda-forge's, and name its bin folder in KALDI_BIN.")
    print(
        f"{'shape':13}{'operation':12}{'built-in':>13}{'Kaldi':>13}{'ratio':>7}"
        + f"{'HTK':>8}{'ratio':>7}" * bool(htk)
    )
    for shape in shapes:
        with (
            TemporaryDirectory() as scratch,
            multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
        ):
            folder = Path(scratch)
            case = speech, frames, _, models = prepare(folder, *SHAPES[shape])
            thousands = frames.lengths.sum() / 1000
            libraries = library_seconds(frames, models)
            if kaldi.PROGRAM:
                likes = kaldi.likelihoods(folder, models, frames)
                peers = {"coding": kaldi.coding(folder, [clip.path for (clip,) in speech.clips])}
            for name in ("coding", "Baum-Welch", "decoding"):
                seconds, peak = pool.apply(operation, (name, "builtin", folder, *case))
                line = f"{shape:13}{name:12}{thousands / seconds:7.0f} ({peak:3.0f})"
                if kaldi.PROGRAM:
                    theirs, peak = peers.get(name, likes)
                    line += f"{thousands / theirs:7.0f} ({peak:3.0f}){theirs / seconds:7.1f}"
                if htk:
                    theirs = pool.apply(operation, (name, "htk", folder, *case))[0]
                    line = f"{line:58}{thousands / theirs:8.0f}{theirs / seconds:7.1f}"
                if name in libraries:
                    library = "FFT" if name == "coding" else "product"
                    line += f"   {libraries[name] / seconds:.0%} in the {library}"
                print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SHAPES)
