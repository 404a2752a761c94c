"""What each kind of repeated audio would give on EmoDB with shuffled labels, where chance is 14.3 UAR.

python benchmarks/leaks.py data/emodb
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import soundfile
import soxr
from scipy.signal import welch
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, StratifiedShuffleSplit
from sklearn.neighbors import KNeighborsClassifier

from htkwrap.data.dataset import load
from htkwrap.data.effects import add_noise, coloured_noise
from htkwrap.evaluation.folds import Protocol, make_folds
from htkwrap.runtime.context import using

RATE, REPEATS = 16000, 20
RANDOM = np.random.default_rng(0)
COPIES = {
    "MP3": (np.array, "mp3", RATE),
    "8 kHz": (lambda wave: soxr.resample(wave, RATE, 8000), "wav", 8000),
    "twice as loud, clipped": (lambda wave: np.clip(2 * wave, -1, 1), "wav", RATE),
    "white noise at 10 dB": (
        lambda wave: add_noise(wave, coloured_noise(len(wave), RATE, "white", RANDOM), 10) / 2,
        "wav",
        RATE,
    ),
    "trimmed and padded": (lambda wave: np.pad(wave[len(wave) // 7 :], (3333, 8000)), "wav", RATE),
}


def tables(emodb, folder):
    """Each holds every utterance twice."""
    frame = emodb.to_frame()
    rows, seconds = (
        frame[["path", "speaker"]].assign(emotion=RANDOM.permutation(frame["emotion"])),
        frame["seconds"],
    )
    early, late = rows.assign(start=0, end=0.9 * seconds), rows.assign(start=0.1 * seconds, end=seconds)
    yield "overlapping rows", "random", [early, late]
    yield "overlapping rows of two speakers", "speaker", [early, late.assign(speaker="x" + rows["speaker"])]
    for number, (name, (alter, suffix, rate)) in enumerate(COPIES.items()):
        paths = [folder / f"{number}_{item}.{suffix}" for item in range(len(emodb))]
        for item, path in enumerate(paths):
            soundfile.write(path, alter(emodb.waveform(item)), rate)
        yield name, "random", [rows, rows.assign(path=paths)]


def uar(spectra, truth, folds):
    """Of the nearest neighbour, which gains most from a leak."""
    found = [
        KNeighborsClassifier(1).fit(spectra[train], truth[train]).predict(spectra[test])
        for train, test in folds
    ]
    return 100 * balanced_accuracy_score(
        np.concatenate([truth[test] for _, test in folds]), np.concatenate(found)
    )


def main(emodb):
    print("Repeated as | Groups (535 is right) | CPU seconds to find them | UAR, plain folds | UAR, ours")
    with TemporaryDirectory() as scratch, using(jobs=1, cache=scratch):
        for name, split, parts in tables(load("emodb", emodb.absolute()), Path(scratch)):
            pd.concat(parts).to_csv(Path(scratch, "labels.csv"), index=False)
            data = load("csv", Path(scratch, "labels.csv"))
            started = time.process_time()
            groups, seconds = len(set(data.related)), time.process_time() - started

            spectra = np.log(
                [welch(data.waveform(item), nperseg=1024)[1][20:200] for item in range(len(data))]
            )
            spectra, truth = spectra - spectra.mean(axis=1, keepdims=True), data["emotion"]
            if split == "random":
                plain = StratifiedShuffleSplit(REPEATS, test_size=0.2, random_state=0).split(spectra, truth)
            else:
                plain = LeaveOneGroupOut().split(spectra, truth, data.people)
            ours = make_folds(Protocol(split=split, repeats=REPEATS), data, truth, 0)
            scores = (
                uar(spectra, truth, list(plain)),
                uar(spectra, truth, [(each.train, each.test) for each in ours]),
            )
            print(f"{name} | {groups} | {seconds:.1f} | {scores[0]:.1f} | {scores[1]:.1f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
