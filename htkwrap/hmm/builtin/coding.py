"""Computes filter banks, cepstra and perceptual linear prediction as HCopy does."""

from functools import lru_cache

import numpy as np

from htkwrap.audio import Signal
from htkwrap.core.arrays import Floats, Ints, Samples
from htkwrap.core.coding import Coding
from htkwrap.core.timing import HTK_UNITS
from htkwrap.kernels.spectra import Analysis, append_deltas, code_statics, plan_fft, subtract_mean
from htkwrap.kernels.vectors import LANES

BLOCK = 8192  # frames, whose samples are in memory at a time
LOG_OF_NO_ENERGY = -1e10
ENERGY_RANGE = 5 * np.log(10)  # 50 dB


class Coder:
    """Codes utterances with one set of settings, at one sample rate."""

    def __init__(self, coding: Coding, rate: int) -> None:
        self.coding, self.grid, self.analysis = coding, coding.grid(rate), _prepare_analysis(coding, rate)
        self.orders, self.subtracts_mean = coding.orders, coding.has("Z")
        self.has_energy, self.normalise_energy = coding.has("E"), coding.normalise_energy
        self.is_plp, self.drops_energy = coding.base == "PLP", coding.has("N")

    def __call__(self, samples: Signal) -> Floats:
        """Return an utterance's features, as (frames, dimensions)."""
        hop, window = self.grid.hop, self.grid.window
        blocks = [
            self._code_block(samples[first : first + (BLOCK - 1) * hop + window])
            for first in range(0, max(1, len(samples) - window + 1), BLOCK * hop)
        ]
        statics, energies = (
            blocks.pop() if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
        )
        if self.subtracts_mean:
            subtract_mean(statics)
        if self.has_energy:
            statics = np.column_stack([statics, _compute_log_energy(energies, self.normalise_energy)])
        frames = append_deltas(statics, self.orders) if self.orders else statics
        return self.coding.as_loaded(frames) if self.drops_energy else frames

    def _code_block(self, samples: Samples) -> tuple[Floats, Floats]:
        count = self.grid.count_frames(len(samples))
        if len(self.analysis.window) < LANES:
            samples = np.pad(samples, (0, LANES))
        samples = np.ascontiguousarray(samples).view()
        samples.flags.writeable = False  # one type, compiled once
        statics, energies = code_statics(samples, count, self.analysis)
        return _compute_plp(statics, self.coding, self.grid.rate) if self.is_plp else statics, energies


@lru_cache(maxsize=32)
def _prepare_analysis(coding: Coding, rate: int) -> Analysis:
    """Compute the window, the FFT's plan, the mel filters and the DCT, which all utterances share."""
    grid = coding.grid(rate)
    size = max(4, 1 << (grid.window - 1).bit_length())
    filters = np.ascontiguousarray(make_mel_filters(coding.adjust_band_edges(rate), rate, size).T)
    firsts = (filters > 0).argmax(axis=1)
    cosines = _make_dct(coding).T if coding.base == "MFCC" else np.empty((0, coding.channels), np.float32)
    return Analysis(
        hop=grid.hop,
        window=np.hamming(grid.window).astype(np.float32),
        emphasis=float(coding.preemphasis),
        zero_mean=coding.zero_mean,
        power=coding.power,
        transform=plan_fft(size),
        filters=filters,
        bands=np.column_stack([firsts, firsts + np.count_nonzero(filters, axis=1)]),
        cosines=np.ascontiguousarray(cosines),
        linear=coding.base in ("PLP", "MELSPEC"),
    )


def make_mel_filters(coding: Coding, rate: int, size: int) -> Floats:
    """Make HTK's triangular filters as (bins, channels), for an FFT of `size` without its Nyquist bin."""
    resolution, bins = _round_rate(rate) / size, np.arange(size // 2)
    low, high = _get_band(coding, rate)
    used = (bins >= int(low / resolution + 1.5)) & (bins <= int(high / resolution - 0.5))
    edges, step = np.linspace(_hz_to_mel(low), _hz_to_mel(high), coding.channels + 2, retstep=True)
    triangles = 1 - np.abs(_hz_to_mel(bins * resolution)[:, None] - edges[1:-1]) / step
    return np.asarray(triangles.clip(0) * used[:, None], np.float32)


def _round_rate(rate: int) -> float:
    """Round a rate as HTK does.

    It knows the sample period only in whole units, which shifts filters at 44.1 kHz.
    """
    return HTK_UNITS / (HTK_UNITS // rate)


def _get_band(coding: Coding, rate: int) -> tuple[float, float]:
    return coding.low_hz or 0.0, coding.high_hz or _round_rate(rate) / 2


def _compute_plp(outputs: Floats, coding: Coding, rate: int) -> Floats:
    """Compute (frames, cepstra and C0) from the filters' linear outputs (Hermansky, 1990)."""
    order, count = coding.lpc_order, coding.channels + 2
    low, high = _get_band(coding.adjust_band_edges(rate), rate)
    mels = np.linspace(_hz_to_mel(low), _hz_to_mel(high), count)[1:-1]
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
    cepstra = scaled[1:].T * _make_lifter(coding, numbers) / numbers
    return np.column_stack([cepstra, *[np.log(error)] * coding.has("0")]).astype(np.float32, order="C")


def _make_lifter(coding: Coding, numbers: Ints) -> Floats:
    return np.asarray(1 + coding.lifter / 2 * np.sin(np.pi * numbers / max(coding.lifter, 1)))


def _hz_to_mel(hertz: float | Floats) -> Floats:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _make_dct(coding: Coding) -> Floats:
    """Make the liftered DCT as (channels, cepstra), with C0 last."""
    orders = np.array([*range(1, coding.cepstra + 1), *[0] * coding.has("0")])
    cosines = np.cos(np.pi / coding.channels * np.outer(np.arange(coding.channels) + 0.5, orders))
    return np.asarray(np.sqrt(2 / coding.channels) * cosines * _make_lifter(coding, orders), np.float32)


def _compute_log_energy(energies: Floats, normalise: bool) -> Floats:
    logs = np.log(energies, where=energies > 0, out=np.full_like(energies, LOG_OF_NO_ENERGY))
    if normalise:
        logs = 1 + 0.1 * np.maximum(logs - logs.max(), -ENERGY_RANGE)
    return logs.astype(np.float32)
