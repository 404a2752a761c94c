"""The room, the microphone and the codec, as far as an utterance shows them.

No classifier sees these numbers. They tell a model that it is hearing another corpus, which its own measures
often do not: those vary so much from one sentence to the next that a change of studio is lost in them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.audio.mapping import per_shard
from htkwrap.audio.speech import WAITING_SECONDS
from htkwrap.core.arrays import Floats
from htkwrap.core.timing import to_samples
from htkwrap.data.dataset import Dataset
from htkwrap.data.trimming import trimmed
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import source_digest

# Hz. Nothing near half the rate, where a resampler has more say than the studio.
FLOOR_EDGES = (
    *(0, 25, 50, 75, 110, 200, 300, 450, 600, 800, 1000, 1300),
    *(*range(1600, 4000, 400), *range(4000, 7001, 500)),
)
SLOPE_EDGES = (250, 750, 1500, 2500, 4000, 5500, 7000)
LONGEST = 30.0  # seconds
RANGE = 25  # dB below the loudest frame: what counts as speech


def recording_conditions(data: Dataset) -> Floats:
    """(utterances, measures). Neither the gain, the length nor silence at the ends has a say."""

    def of_shard(shard: slice) -> list[Floats]:
        return [_conditions(clips, speech.rate) for clips in speech.clips[shard]]

    def compute() -> dict[str, Floats]:
        return {
            "values": np.array([*per_shard(speech, of_shard, "Measuring the recording", WAITING_SECONDS)])
        }

    speech, code = trimmed(data).speech, source_digest("measures/conditions.py")
    return current().cache.arrays("conditions", speech.key, compute, code)["values"]


def _conditions(clips: Sequence[Clip], rate: int) -> Floats:
    wave = audio.signal(clips, rate)[: to_samples(LONGEST, rate)].astype(np.float32)
    wave = np.pad(wave, (0, max(0, rate // 4 - len(wave))))
    skews = np.array([_skew(wave), _skew(np.diff(wave))])
    return np.hstack([_floors(wave, rate), _slopes(wave, rate), skews], dtype=np.float32)


def _floors(wave: Floats, rate: int) -> Floats:
    """How far the level sinks between sounds, in dB below the speech, in up to eight regions."""
    bands = _bands(wave, rate, np.blackman(to_samples(0.064, rate)), FLOOR_EDGES)
    total = _decibels(bands[:, FLOOR_EDGES.index(110) :].sum(axis=1))
    speech = np.quantile(total[total > total.max() - RANGE], 0.75)
    return np.asarray(np.quantile(_decibels(bands), 0.05, axis=0).reshape(-1, 3).mean(axis=1) - speech)


def _slopes(wave: Floats, rate: int) -> Floats:
    """The steepest falls in 20 ms, in the lower and upper bands, and the steepest rises. Echo slows falls."""
    levels = _decibels(_bands(wave, rate, np.hanning(to_samples(0.008, rate)), SLOPE_EDGES))
    changes = levels[10:] - levels[:-10]
    smooth = sum(changes[first : len(changes) - 4 + first] for first in range(5)) / 5
    falls, rises = np.abs(np.quantile(smooth, [0.02, 0.98], axis=0)) + 1
    return np.log([*map(np.mean, np.array_split(falls, 2)), rises.mean()])


def _bands(wave: Floats, rate: int, window: Floats, edges: Sequence[int]) -> Floats:
    """(frames, bands) of power. Audio under 14 kHz has only the bands up to 4 kHz."""
    size, highest = len(window), 7000 if rate >= 14000 else 4000
    power = np.abs(rfft(sliding_window_view(wave, size)[:: size // 4] * window.astype(np.float32))) ** 2
    bins = np.array([round(edge * size / rate) for edge in edges if edge <= highest])
    each = np.arange(power.shape[1])[:, None]
    return np.asarray(power @ ((bins[:-1] <= each) & (each < bins[1:])).astype(np.float32))


def _decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(power + 1))


def _skew(wave: Floats) -> float:
    """A voice's waveform is lopsided, and equipment keeps, inverts or smears that."""
    centred = wave - wave.mean()
    squares = centred * centred
    return float(squares @ centred / len(wave) / (np.sqrt(squares.mean()) + 1e-3) ** 3)
