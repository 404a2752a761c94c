"""Filter banks and cepstra, as HCopy computes them."""

from functools import lru_cache

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.audio import Samples, Signal
from htkwrap.coding import Coding
from htkwrap.kernels.fourier import transform_of
from htkwrap.kernels.spectra import Analysis, analyse, subtract_mean, with_deltas
from htkwrap.kernels.vectors import LANES
from htkwrap.timing import HTK_UNITS

BLOCK = 8192  # frames, whose samples are in memory at a time
LOG_OF_NO_ENERGY = -1e10
ENERGY_RANGE = 5 * np.log(10)  # 50 dB


class Coder:
    def __init__(self, coding: Coding, rate: int) -> None:
        self.grid, self.analysis = coding.grid(rate), _analysis(coding, rate)
        self.orders, self.subtracts_mean = coding.orders, coding.has("Z")
        self.has_energy, self.normalise_energy = coding.has("E"), coding.normalise_energy

    def __call__(self, samples: Signal) -> Floats:
        hop, window = self.grid.hop, self.grid.window
        blocks = [
            self._analysed(samples[first : first + (BLOCK - 1) * hop + window])
            for first in range(0, max(1, len(samples) - window + 1), BLOCK * hop)
        ]
        statics, energies = (
            blocks.pop() if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
        )
        if self.subtracts_mean:
            subtract_mean(statics)
        if self.has_energy:
            statics = np.column_stack([statics, _log_energy(energies, self.normalise_energy)])
        return with_deltas(statics, self.orders) if self.orders else statics

    def _analysed(self, samples: Samples) -> tuple[Floats, Floats]:
        count = self.grid.count(len(samples))
        if len(self.analysis.window) < LANES:
            samples = np.pad(samples, (0, LANES))
        if not (samples.flags.c_contiguous and samples.flags.writeable):  # one type, compiled once
            samples = samples.copy()
        return analyse(samples, count, self.analysis)


@lru_cache(maxsize=32)
def _analysis(coding: Coding, rate: int) -> Analysis:
    grid = coding.grid(rate)
    size = max(4, 1 << (grid.window - 1).bit_length())
    filters = np.ascontiguousarray(mel_filters(coding.at_rate(rate), rate, size).T)
    firsts = (filters > 0).argmax(axis=1)
    cosines = _cosines(coding).T if coding.base == "MFCC" else np.empty((0, coding.channels), np.float32)
    return Analysis(
        grid.hop,
        np.hamming(grid.window).astype(np.float32),
        float(coding.preemphasis),
        coding.zero_mean,
        coding.power,
        transform_of(size),
        filters,
        np.column_stack([firsts, firsts + np.count_nonzero(filters, axis=1)]),
        np.ascontiguousarray(cosines),
    )


def mel_filters(coding: Coding, rate: int, size: int) -> Floats:
    """(bins, channels) for an FFT of `size`, less the Nyquist bin."""
    # HTK knows the sample period only in whole units, which shifts the filters at 44.1 kHz.
    resolution = HTK_UNITS / (HTK_UNITS // rate) / size
    bins = np.arange(size // 2)
    low, high = coding.low_hz or 0.0, coding.high_hz or resolution * size / 2
    used = (bins >= int(low / resolution + 1.5)) & (bins <= int(high / resolution - 0.5))
    edges, step = np.linspace(_mel(low), _mel(high), coding.channels + 2, retstep=True)
    triangles = 1 - np.abs(_mel(bins * resolution)[:, None] - edges[1:-1]) / step
    return np.asarray(triangles.clip(0) * used[:, None], np.float32)


def _mel(hertz: float | Floats) -> Floats:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _cosines(coding: Coding) -> Floats:
    """(channels, cepstra): the liftered DCT, with C0 last."""
    orders = np.array([*range(1, coding.cepstra + 1), *[0] * coding.has("0")])
    cosines = np.cos(np.pi / coding.channels * np.outer(np.arange(coding.channels) + 0.5, orders))
    lifter = 1 + coding.lifter / 2 * np.sin(np.pi * orders / max(coding.lifter, 1))
    return np.asarray(np.sqrt(2 / coding.channels) * cosines * lifter, np.float32)


def _log_energy(energies: Floats, normalise: bool) -> Floats:
    logs = np.log(energies, where=energies > 0, out=np.full_like(energies, LOG_OF_NO_ENERGY))
    if normalise:
        logs = 1 + 0.1 * np.maximum(logs - logs.max(), -ENERGY_RANGE)
    return logs.astype(np.float32)
