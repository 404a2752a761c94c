"""Analysis windows of any width and their spectra, centred on the frames of a grid."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import fft

from htkwrap.arrays import Floats
from htkwrap.data.audio import Samples
from htkwrap.kernels.compiled import f32, kernel
from htkwrap.timing import Grid, to_samples

BLOCK = 192  # frames: few enough that their spectra stay in the processor's cache
TOP_HZ = 8000  # a higher sampling rate adds nothing to the spectra
ROUNDING_NOISE = 1 / 12  # the power that rounding to whole samples adds


def windows(samples: Samples, grid: Grid, width: int, size: int) -> Iterator[tuple[slice, Floats]]:
    """Blocks of frames: which ones, and their (frames, size) samples, valid until the next block.

    Each row is `width` samples less their mean and tapered, then zeros.
    """
    count = grid.count(len(samples))
    rows = np.empty((min(count, BLOCK), size), np.float32)
    for first in range(0, count, BLOCK):
        last = min(first + BLOCK, count)
        start = first * grid.hop + (grid.window - width) // 2
        piece = _piece(samples, start, start + (last - first - 1) * grid.hop + width)
        _cut_windows(piece, grid.hop, taper(width), rows[: last - first])
        yield slice(first, last), rows[: last - first]


def power_spectra(samples: Samples, grid: Grid, seconds: float) -> Iterator[tuple[slice, Floats]]:
    """Blocks of frames: which ones, and their power at `frequencies`, which is never zero."""
    window = taper(to_samples(seconds, grid.rate))
    bins, floor = len(frequencies(grid.rate, seconds)), ROUNDING_NOISE * float(window @ window)
    for block, rows in windows(samples, grid, len(window), _fft_size(grid.rate, seconds)):
        yield block, power_of(rows, bins, bins, floor)


def power_of(rows: Floats, bins: int, size: int, floor: float = 0.0) -> Floats:
    """(rows, size): the power of each row in its first `bins` frequencies, plus `floor`, then zeros."""
    power = np.empty((len(rows), size), np.float32)
    _square(fft.rfft(rows).view(np.float32), bins, np.float32(floor), power)
    return power


def _piece(samples: Samples, start: int, stop: int) -> Samples:
    """A copy in which the first and last sample are repeated where it reaches past the signal."""
    piece, inside = np.empty(stop - start, np.int16), samples[max(start, 0) : stop]
    before = max(-start, 0)
    piece[:before], piece[before + len(inside) :] = samples[0], samples[-1]
    piece[before : before + len(inside)] = inside
    return piece


@kernel
def _cut_windows(piece: Samples, hop: int, window: Floats, rows: Floats) -> None:
    width = len(window)
    for frame in range(len(rows)):
        source, row, total = piece[frame * hop : frame * hop + width], rows[frame], 0
        for n in range(width):
            total += source[n]
        mean, padding = f32(total / width), row[width:]
        for n in range(width):
            row[n] = (f32(source[n]) - mean) * window[n]
        for n in range(len(padding)):
            padding[n] = 0


@kernel
def _square(spectra: Floats, bins: int, floor: np.float32, power: Floats) -> None:
    """`spectra` has each bin's real and imaginary part side by side."""
    for frame in range(len(spectra)):
        parts, row, padding = spectra[frame], power[frame], power[frame, bins:]
        for n in range(bins):
            row[n] = parts[2 * n] * parts[2 * n] + parts[2 * n + 1] * parts[2 * n + 1] + floor
        for n in range(len(padding)):
            padding[n] = 0


@cache
def frequencies(rate: int, seconds: float) -> Floats:
    hz = np.fft.rfftfreq(_fft_size(rate, seconds), 1 / rate).astype(np.float32)
    return hz[hz < TOP_HZ]


def band(hz: Floats, low: float, high: float) -> Floats:
    """1 for the frequencies from `low` up to but without `high`, 0 for the others."""
    return ((hz >= low) & (hz < high)).astype(np.float32)


def _fft_size(rate: int, seconds: float) -> int:
    return 1 << (to_samples(seconds, rate) - 1).bit_length()


def centres(frames: int, grid: Grid) -> Floats:
    """The middle of each frame, in seconds."""
    return np.arange(frames) * grid.period + grid.window / (2 * grid.rate)


@cache
def taper(width: int) -> Floats:
    """A Hann window without its two zeros."""
    return np.hanning(width + 2)[1:-1].astype(np.float32)
