"""Power spectra and autocorrelations of a signal's frames, as rows."""

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.audio import Samples
from htkwrap.kernels.compiled import internal, kernel
from htkwrap.kernels.elementary import buffer, padded
from htkwrap.kernels.fourier import Transform, doubled_bins, fft, magnitudes
from htkwrap.kernels.vectors import LANES, absolute, element, load, maximum, single, store, transpose


@kernel
def periodograms(
    samples: Samples, hop: int, window: Floats, transform: Transform, bins: int, lags: int, back: Transform
) -> tuple[Floats, Floats]:
    """Of the frames that fill `samples`, each less its mean and tapered by a `window` of at least LANES.

    Gives the power in the first `bins` frequencies, (frames, bins), or with `lags` the autocorrelation of
    that band through the transform `back`, (frames, lags); and the largest sample of each middle third.
    """
    width, size, length = len(window), len(transform.places), len(back.places)
    count, columns = (len(samples) - width) // hop + 1, lags or bins
    rows, peaks = np.empty((padded(count), columns), np.float32), np.empty(padded(count), np.float32)
    frames, spectrum = buffer(max(size, length) * LANES), buffer(2 * max(size, length) * LANES)
    starts, vectors = np.empty(LANES, np.int64), np.arange(LANES) * LANES
    for first in range(0, count, LANES):
        for lane in range(LANES):  # spare lanes repeat the last frame
            starts[lane] = min(first + lane, count - 1) * hop
        for j in range(0, width, LANES):
            at = min(j, width - LANES)
            transpose(samples, starts, 0, at, frames, at * LANES, LANES)
        _taper(frames, window, transform, spectrum, peaks, first)
        fft(spectrum, transform)
        magnitudes(spectrum, transform.roots, True, frames)
        if lags:
            _correlate(frames, bins, lags, back, spectrum)
        for j in range(0, columns, LANES):
            at = min(j, columns - LANES)
            transpose(frames, vectors, 0, at * LANES, rows, first * columns + at, columns)
    return rows[:count], peaks[:count]


@internal
def _taper(
    frames: Floats, window: Floats, transform: Transform, spectrum: Floats, peaks: Floats, first: int
) -> None:
    width, places = len(window), transform.places
    # Summed as departures from the first sample, a constant leaves exact zeros.
    origin, total, peak = load(frames, 0), single(0.0), single(0.0)
    for j in range(width):
        total += load(frames, j * LANES) - origin
    mean = origin + total / width
    for j in range(width):
        sample = (load(frames, j * LANES) - mean) * element(window, j)
        store(spectrum, element(places, j), sample)
        if width // 3 <= j < 2 * width // 3:
            peak = maximum(peak, absolute(sample))
    for j in range(width, len(places)):
        store(spectrum, element(places, j), single(0.0))
    store(peaks, first, peak)


@internal
def _correlate(power: Floats, bins: int, lags: int, back: Transform, spectrum: Floats) -> None:
    """In place. Power is real and even, so its transform is its inverse."""
    places, roots, _ = back
    for j in range(len(places)):
        k = min(j, len(places) - j)
        store(spectrum, element(places, j), load(power, k * LANES) if k < bins else single(0.0))
    fft(spectrum, back)
    for lag in range(lags):
        store(power, lag * LANES, doubled_bins(spectrum, roots, lag)[0] * 0.5)
