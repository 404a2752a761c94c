"""Filter banks and cepstra, as HCopy computes them."""

import numpy as np
from scipy.fft import rfft

from htkwrap.arrays import Floats
from htkwrap.coding import Coding
from htkwrap.data.audio import Samples
from htkwrap.kernels.spectra import log_filter_bank, window_frames, with_deltas
from htkwrap.timing import HTK_UNITS

BLOCK = 192  # frames; their spectra stay in the second-level cache
LOG_OF_NO_ENERGY = -1e10
ENERGY_RANGE = 5 * np.log(10)  # 50 dB


class Coder:
    """Keeps its buffers from file to file, so each thread needs its own."""

    def __init__(self, coding: Coding, rate: int) -> None:
        self.coding, self.grid = coding, coding.grid(rate)
        size = 1 << (self.grid.window - 1).bit_length()
        self.window = np.hamming(self.grid.window).astype(np.float32)
        self.filters = mel_filters(coding.at_rate(rate), rate, size)
        self.cosines = _cosines(coding)
        self.frames = np.zeros((BLOCK, size), np.float32)

    def __call__(self, samples: Samples) -> Floats:
        coding, hop, count = self.coding, self.grid.hop, self.grid.count(len(samples))
        statics: Floats = np.empty((count, coding.channels), np.float32)
        energies = np.empty(count if coding.has("E") else 0, np.float32)
        for first in range(0, count, BLOCK):
            frames, block = self.frames[: count - first], slice(first, first + BLOCK)
            window_frames(
                samples[first * hop :],
                hop,
                self.window,
                coding.preemphasis,
                coding.zero_mean,
                frames,
                energies[block],
            )
            log_filter_bank(rfft(frames).view(np.float32), self.filters, coding.power, statics[block])
        if coding.base == "MFCC":
            statics = statics @ self.cosines
        if coding.has("Z"):
            statics -= statics.mean(axis=0, dtype=float).astype(np.float32)
        if coding.has("E"):
            statics = np.column_stack([statics, _log_energy(energies, coding.normalise_energy)])
        return with_deltas(statics, coding.orders)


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
