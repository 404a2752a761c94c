"""Measures the room, the microphone and the codec, as far as an utterance shows them.

No classifier sees these numbers. They tell a model that it is hearing another corpus, which its own measures
often do not: those vary so much from one sentence to the next that a change of studio is lost in them.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from htkwrap import audio
from htkwrap.audio import Clip, map_shards
from htkwrap.audio.speech import WAITING_SECONDS
from htkwrap.core.arrays import Floats
from htkwrap.core.timing import to_samples
from htkwrap.data.dataset import Dataset
from htkwrap.data.trimming import trim_silence
from htkwrap.kernels.spectra import compute_powers
from htkwrap.runtime.cache import digest_sources
from htkwrap.runtime.context import get_runtime

# Hz. Nothing near half the rate, where a resampler has more say than the studio.
FLOOR_EDGES = (
    *(0, 25, 50, 75, 110, 200, 300, 450, 600, 800, 1000, 1300),
    *(*range(1600, 4000, 400), *range(4000, 7001, 500)),
)
SLOPE_EDGES = (250, 750, 1500, 2500, 4000, 5500, 7000)
LONGEST = 30.0  # seconds
RANGE = 25  # dB below the loudest frame: what counts as speech


def measure_conditions(data: Dataset) -> Floats:
    """Measure the conditions of each item, as (items, measures).

    Gain, length and silent ends have no effect.
    """

    def measure_shard(shard: slice) -> list[Floats]:
        return [_measure_utterance(clips, speech.rate) for clips in speech.clips[shard]]

    def compute() -> dict[str, Floats]:
        return {
            "values": np.array(
                [*map_shards(speech, measure_shard, "Measuring the recording", WAITING_SECONDS)]
            )
        }

    speech, code = trim_silence(data).speech, digest_sources("measures/conditions.py", "kernels")
    return get_runtime().cache.arrays("conditions", speech.key, compute, code)["values"]


def _measure_utterance(clips: Sequence[Clip], rate: int) -> Floats:
    wave = audio.open_signal(clips, rate)[: to_samples(LONGEST, rate)].astype(np.float32)
    wave = np.pad(wave, (0, max(0, rate // 4 - len(wave))))
    skews = np.array([_measure_skew(wave), _measure_skew(np.diff(wave))])
    return np.hstack([_measure_floors(wave, rate), _measure_slopes(wave, rate), skews], dtype=np.float32)


def _measure_floors(wave: Floats, rate: int) -> Floats:
    """Measure how far the level sinks between sounds, in dB below the speech, in up to eight regions."""
    bands = _compute_band_powers(wave, rate, np.blackman, 0.064, FLOOR_EDGES)
    total = _to_decibels(bands[FLOOR_EDGES.index(110) :].sum(axis=0))
    [speech] = _compute_quantiles(total[total > total.max() - RANGE], [0.75])
    [floors] = _compute_quantiles(_to_decibels(bands), [0.05])
    return np.asarray(floors.reshape(-1, 3).mean(axis=1) - speech)


def _measure_slopes(wave: Floats, rate: int) -> Floats:
    """Measure the steepest falls in 20 ms, in the lower and upper bands, and the steepest rises.

    Echo slows falls.
    """
    levels = _to_decibels(_compute_band_powers(wave, rate, np.hanning, 0.008, SLOPE_EDGES))
    changes = levels[:, 10:] - levels[:, :-10]
    smooth = np.add.reduce([changes[:, first : changes.shape[1] - 4 + first] for first in range(5)]) / 5
    falls, rises = np.abs(_compute_quantiles(smooth, [0.02, 0.98])) + 1
    return np.log([*map(np.mean, np.array_split(falls, 2)), rises.mean()])


def _compute_band_powers(
    wave: Floats, rate: int, taper: Callable[[int], Floats], seconds: float, edges: tuple[int, ...]
) -> Floats:
    """Compute power as (bands, frames), in windows of so many seconds."""
    window, bands = _prepare_bands(rate, taper, seconds, edges)
    return np.asarray(bands @ compute_powers(wave, len(window) // 4, window, bands.shape[1]).T)


@cache
def _prepare_bands(
    rate: int, taper: Callable[[int], Floats], seconds: float, edges: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """Return the window, and a 1 for each bin of each band. Audio under 14 kHz has only those up to 4 kHz."""
    size, highest = to_samples(seconds, rate), 7000 if rate >= 14000 else 4000
    bins = np.array([[round(edge * size / rate)] for edge in edges if edge <= highest])
    index = np.arange(bins.max())
    return taper(size).astype(np.float32), ((bins[:-1] <= index) & (index < bins[1:])).astype(np.float32)


def _compute_quantiles(values: Floats, shares: Sequence[float]) -> list[Floats]:
    """Compute what `np.quantile` does along the last axis. On short rows, sorting is many times faster."""
    ranked, last = np.sort(values).T, values.shape[-1] - 1
    places = (divmod(share * last, 1) for share in shares)
    return [(1 - part) * ranked[int(rank)] + part * ranked[min(int(rank) + 1, last)] for rank, part in places]


def _to_decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(power + 1))


def _measure_skew(wave: Floats) -> float:
    """Measure how lopsided a waveform is. A voice's is, and equipment keeps, inverts or smears that."""
    centred = wave - wave.mean()
    squares = centred * centred
    return float(squares @ centred / len(wave) / (np.sqrt(squares.mean()) + 1e-3) ** 3)
