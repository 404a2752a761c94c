"""How well speech is detected: `python benchmarks/speech.py CORPORA`, a folder of corpora."""

import sys
import time
from pathlib import Path

import numpy as np

from htkwrap.audio import Clip, load, resample
from htkwrap.audio.speech import detect_speech, dilate, find_speech_in_batch
from htkwrap.audio.survey import survey_audio
from htkwrap.data.dataset import Dataset
from htkwrap.data.effects import coloured_noise
from htkwrap.data.files import list_files
from htkwrap.runtime.context import get_runtime

RATE, HOP = 16000, 160
COLLAR = 25  # hops
NOISES = [
    (30, "pink", RATE),
    (10, "white", RATE),
    (10, "pink", RATE),
    (10, "brown", RATE),
    (10, "pink", 8000),
]


def trimmed(samples):
    """From the first to the last hop within 30 dB of the loudest, at one level."""
    levels = samples[: len(samples) // HOP * HOP].reshape(-1, HOP).std(axis=1)
    first, last = np.flatnonzero(levels > levels.max() / 30)[[0, -1]]
    spoken = samples[first * HOP : (last + 1) * HOP]
    return spoken * (1500 / spoken.std())


def timeline_errors(utterances, snr, colour, rate, random):
    """The shares of speech time missed, and of pause time outside the collar that is taken for speech."""
    pieces, truth = [], []
    for spoken in map(trimmed, utterances):
        pause = int(RATE / HOP * np.exp(random.uniform(np.log(0.2), np.log(15))))
        pieces += [np.zeros(pause * HOP), spoken]
        truth += [False] * pause + [True] * (len(spoken) // HOP)
    wave, truth = np.concatenate(pieces), np.array(truth)
    noise = coloured_noise(len(wave), RATE, colour, random)
    wave += noise * (1500 * 10 ** (-snr / 20) / noise.std())
    edges = detect_speech(resample(wave, RATE, rate), rate).ravel()
    found = edges.searchsorted(np.arange(len(truth)) * HOP / RATE, "right") % 2 == 1
    return np.mean(~found[truth]), np.mean(found[~dilate(truth, COLLAR)])


def share_with_speech(folder):
    clips = [Clip(file.path) for file in list_files(folder) if file.is_audio]
    data = Dataset.of_clips(
        clips, survey_audio(clips, RATE, get_runtime().cache, get_runtime().workers), RATE
    )
    found = sum(len(each) > 0 for each in find_speech_in_batch(data.speech, first_only=True))
    print(f"{folder.name}: speech in {found} of {len(clips)} files", flush=True)


def main(corpora):
    for folder in sorted(filter(Path.is_dir, corpora.iterdir())):
        share_with_speech(folder)
    for name in ("emodb", "ravdess"):
        paths = sorted(path for path in (corpora / name).rglob("*") if path.suffix in (".wav", ".flac"))
        utterances = [load([Clip(path)], RATE) for path in paths]
        for title, gain, rate in (
            ("30 dB quieter", 0.0316, RATE),
            ("at 8 kHz", 1, 8000),
        ):
            started = time.process_time()
            found = sum(
                len(detect_speech(resample(gain * each, RATE, rate), rate)) > 0 for each in utterances
            )
            speed = sum(map(len, utterances)) / RATE / (time.process_time() - started)
            print(f"{name} {title}: speech in {found} of {len(paths)} files, at {speed:.0f} times real time")
        random = np.random.default_rng(0)
        for snr, colour, rate in NOISES:
            chosen = [utterances[index] for index in random.choice(len(paths), 60, replace=False)]
            missed, invented = timeline_errors(chosen, snr, colour, rate, random)
            print(
                f"{name} with pauses, {colour} noise {snr} dB down, {rate} Hz: "
                f"{missed:.1%} of speech missed, {invented:.1%} of pause taken for speech"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
