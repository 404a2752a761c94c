"""Filter banks, cepstra and perceptual linear prediction, as HCopy computes them."""

from functools import lru_cache

import numpy as np

from htkwrap.audio import Samples, Signal
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.coding import Coding
from htkwrap.core.timing import HTK_UNITS
from htkwrap.kernels.spectra import Analysis, analyse, subtract_mean, transform_of, with_deltas
from htkwrap.kernels.vectors import LANES

BLOCK = 8192  # frames, whose samples are in memory at a time
LOG_OF_NO_ENERGY = -1e10
ENERGY_RANGE = 5 * np.log(10)  # 50 dB


class Coder:
    def __init__(self, coding: Coding, rate: int) -> None:
        self.coding, self.grid, self.analysis = coding, coding.grid(rate), _analysis(coding, rate)
        self.orders, self.subtracts_mean = coding.orders, coding.has("Z")
        self.has_energy, self.normalise_energy = coding.has("E"), coding.normalise_energy
        self.is_plp, self.drops_energy = coding.base == "PLP", coding.has("N")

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
        frames = with_deltas(statics, self.orders) if self.orders else statics
        return self.coding.as_loaded(frames) if self.drops_energy else frames

    def _analysed(self, samples: Samples) -> tuple[Floats, Floats]:
        count = self.grid.count(len(samples))
        if len(self.analysis.window) < LANES:
            samples = np.pad(samples, (0, LANES))
        if not (samples.flags.c_contiguous and samples.flags.writeable):  # one type, compiled once
            samples = samples.copy()
        statics, energies = analyse(samples, count, self.analysis)
        return _plp(statics, self.coding, self.grid.rate) if self.is_plp else statics, energies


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
        coding.base in ("PLP", "MELSPEC"),
    )


def mel_filters(coding: Coding, rate: int, size: int) -> Floats:
    """(bins, channels) for an FFT of `size`, less the Nyquist bin."""
    resolution, bins = _rounded(rate) / size, np.arange(size // 2)
    low, high = _band(coding, rate)
    used = (bins >= int(low / resolution + 1.5)) & (bins <= int(high / resolution - 0.5))
    edges, step = np.linspace(_mel(low), _mel(high), coding.channels + 2, retstep=True)
    triangles = 1 - np.abs(_mel(bins * resolution)[:, None] - edges[1:-1]) / step
    return np.asarray(triangles.clip(0) * used[:, None], np.float32)


def _rounded(rate: int) -> float:
    """HTK knows the sample period only in whole units, which shifts the filters at 44.1 kHz."""
    return HTK_UNITS / (HTK_UNITS // rate)


def _band(coding: Coding, rate: int) -> tuple[float, float]:
    return coding.low_hz or 0.0, coding.high_hz or _rounded(rate) / 2


def _plp(outputs: Floats, coding: Coding, rate: int) -> Floats:
    """(frames, cepstra and C0), from the filters' linear outputs (Hermansky, 1990)."""
    order, count = coding.lpc_order, coding.channels + 2
    low, high = _band(coding.at_rate(rate), rate)
    mels = np.linspace(_mel(low), _mel(high), count)[1:-1]
    squares = (700 * np.expm1(mels / 1127)) ** 2
    equal_loudness = (squares / (squares + 1.6e5)) ** 2 * (squares + 1.44e6) / (squares + 9.61e6)
    loudness = np.pad(
        (np.maximum(outputs, 1) * equal_loudness) ** coding.compression, [(0, 0), (1, 1)], "edge"
    )
    correlations = np.fft.irfft(loudness)[:, : order + 1].T.copy()

    # Levinson and Durbin's recursion, with the frames side by side.
    error, predictor = correlations[0].copy(), np.zeros((max(order, coding.cepstra) + 1, len(outputs)))
    predictor[0] = 1
    for n in range(1, order + 1):
        reflection = -(predictor[:n] * correlations[n:0:-1]).sum(axis=0) / error
        predictor[: n + 1] = predictor[: n + 1] + reflection * predictor[n::-1]
        error *= 1 - reflection**2
    scaled = np.zeros((coding.cepstra + 1, len(outputs)))  # each cepstrum times its number
    for n in range(1, coding.cepstra + 1):
        scaled[n] = -n * predictor[n] - (scaled[1:n] * predictor[n - 1 : 0 : -1]).sum(axis=0)
    numbers = np.arange(1, coding.cepstra + 1)
    cepstra = scaled[1:].T * _lifter(coding, numbers) / numbers
    return np.column_stack([cepstra, *[np.log(error)] * coding.has("0")]).astype(np.float32, order="C")


def _lifter(coding: Coding, numbers: Ints) -> Floats:
    return np.asarray(1 + coding.lifter / 2 * np.sin(np.pi * numbers / max(coding.lifter, 1)))


def _mel(hertz: float | Floats) -> Floats:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _cosines(coding: Coding) -> Floats:
    """(channels, cepstra): the liftered DCT, with C0 last."""
    orders = np.array([*range(1, coding.cepstra + 1), *[0] * coding.has("0")])
    cosines = np.cos(np.pi / coding.channels * np.outer(np.arange(coding.channels) + 0.5, orders))
    return np.asarray(np.sqrt(2 / coding.channels) * cosines * _lifter(coding, orders), np.float32)


def _log_energy(energies: Floats, normalise: bool) -> Floats:
    logs = np.log(energies, where=energies > 0, out=np.full_like(energies, LOG_OF_NO_ENERGY))
    if normalise:
        logs = 1 + 0.1 * np.maximum(logs - logs.max(), -ENERGY_RANGE)
    return logs.astype(np.float32)
