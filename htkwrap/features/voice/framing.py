"""Analysis windows of any width and their spectra, centred on the frames of a grid."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from htkwrap.arrays import Floats
from htkwrap.data.audio import Samples
from htkwrap.timing import Grid, to_samples

BLOCK = 128  # frames: few enough that their spectra stay in the processor's cache
TOP_HZ = 8000  # a higher sampling rate adds nothing to the spectra
ROUNDING_NOISE = 1 / 12  # the power that rounding to whole samples adds


def windows(samples: Samples, grid: Grid, width: int) -> Iterator[tuple[slice, Floats]]:
    """Blocks of frames: which ones, and their (frames, width) samples, each row less its mean.

    The first and last sample are repeated where a window reaches past the signal.
    """
    count = grid.count(len(samples))
    for first in range(0, count, BLOCK):
        last = min(first + BLOCK, count)
        start = first * grid.hop + (grid.window - width) // 2
        stop = start + (last - first - 1) * grid.hop + width
        piece = samples.take(np.arange(start, stop), mode="clip").astype(np.float32)
        rows = sliding_window_view(piece, width)[:: grid.hop]
        yield slice(first, last), rows - rows.mean(axis=1, keepdims=True)


def power_spectra(samples: Samples, grid: Grid, seconds: float) -> Iterator[tuple[slice, Floats]]:
    """Blocks of frames: which ones, and their power at `frequencies`, which is never zero."""
    window = taper(to_samples(seconds, grid.rate))
    size, bins = _fft_size(grid.rate, seconds), len(frequencies(grid.rate, seconds))
    for block, rows in windows(samples, grid, len(window)):
        yield block, np.abs(fft.rfft(rows * window, size)[:, :bins]) ** 2 + ROUNDING_NOISE * (window @ window)


def frequencies(rate: int, seconds: float) -> Floats:
    hz = np.fft.rfftfreq(_fft_size(rate, seconds), 1 / rate).astype(np.float32)
    return hz[hz < TOP_HZ]


def _fft_size(rate: int, seconds: float) -> int:
    return 1 << (to_samples(seconds, rate) - 1).bit_length()


def centres(frames: int, grid: Grid) -> Floats:
    """The middle of each frame, in seconds."""
    return np.arange(frames) * grid.period + grid.window / (2 * grid.rate)


def taper(width: int) -> Floats:
    """A Hann window without its two zeros."""
    return np.hanning(width + 2)[1:-1].astype(np.float32)
