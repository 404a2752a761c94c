"""The recorded run of HTK 3.4.1 on synthetic speech, as our own values."""

import re
from pathlib import Path

import numpy as np

from htkwrap.core.coding import Coding
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import LOG_ZERO, Network, Segments
from htkwrap.htk.macros import read_macros
from htkwrap.htk.mlf import read_mlf
from htkwrap.htk.parameters import read_parameters

FOLDER = Path(__file__).parent / "data" / "recording"
NAMES = ("nas", "obs", "sil", "vow")
TRAIN = [f"u{n:02}" for n in range(1, 13)]
TEST = [f"u{n:02}" for n in range(13, 19)]
SETTINGS = {
    "TARGETKIND": "kind",
    "NUMCHANS": "channels",
    "NUMCEPS": "cepstra",
    "CEPLIFTER": "lifter",
    "PREEMCOEF": "preemphasis",
    "LOFREQ": "low_hz",
    "HIFREQ": "high_hz",
    "USEPOWER": "power",
    "ZMEANSOURCE": "zero_mean",
    "ENORMALISE": "normalise_energy",
    "LPCORDER": "lpc_order",
    "COMPRESSFACT": "compression",
}


def coding(path):
    settings = dict(re.findall(r"(\w+) = (\S+)", (FOLDER / path).read_text()))
    return Coding(**{key: settings[name] for name, key in SETTINGS.items() if name in settings})


def models(folder):
    return read_macros(FOLDER / folder / "models")


def frames(utterances, folder="mfb"):
    files = [read_parameters(FOLDER / folder / f"{name}.fea") for name in utterances]
    return Frames.from_arrays([file.frames for file in files], files[0].kind)


def segments(path, utterances, names=NAMES, inclusive=False):
    """With `inclusive`, a segment has the frame in which it ends, as HInit takes it."""
    entries = read_mlf(FOLDER / path)
    labels = [(index, label) for index, name in enumerate(utterances) for label in entries[name]]
    rows = [
        (
            index,
            (label.start or 0) // 100_000,
            (label.end or 0) // 100_000 + inclusive,
            names.index(label.name),
        )
        for index, label in labels
    ]
    return Segments.from_rows(rows, np.array([label.score or 0.0 for _, label in labels]))


def examples(features):
    timed = segments("timed.mlf", TRAIN, inclusive=True)
    return Segments(
        timed.utterance,
        timed.start,
        np.minimum(timed.stop, features.lengths[timed.utterance]),
        timed.label,
        timed.score,
    )


def network(path, weight=1.0, penalty=0.0):
    text = (FOLDER / path).read_text()
    count = int(re.search(r"\bN=(\d+)", text)[1]) - 2
    arcs = np.full((count + 1, count + 1), LOG_ZERO)
    for start, end, score in re.findall(r"S=(\d+) E=(\d+) l=(\S+)", text):
        arcs[int(start), int(end) - 1] = float(score)
    return Network(arcs[:, :-1], weight, penalty)


def assert_same_models(ours, theirs):
    assert ours.names == theirs.names
    alive = theirs.weights > 0
    assert np.abs((ours.means - theirs.means) / np.sqrt(theirs.variances))[alive].max() < 1e-3
    assert np.abs(ours.variances / theirs.variances - 1)[alive].max() < 0.01
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=2e-4)
    np.testing.assert_allclose(ours.transitions, theirs.transitions, atol=2e-4)


def assert_same_segments(ours, theirs):
    for column in ("utterance", "start", "stop", "label"):
        np.testing.assert_array_equal(getattr(ours, column), getattr(theirs, column))
    np.testing.assert_allclose(ours.score / ours.lengths, theirs.score / theirs.lengths, atol=1e-3)


def left_to_right(exits):
    """Transitions from (models, states) of the probabilities of stepping on."""
    exits = np.asarray(exits)
    moves, states = (
        np.zeros((len(exits), exits.shape[1] + 2, exits.shape[1] + 2)),
        np.arange(exits.shape[1]) + 1,
    )
    moves[:, 0, 1], moves[:, states, states], moves[:, states, states + 1] = 1, 1 - exits, exits
    return moves
