"""Computes spectra with our own FFT, and filter banks and periodograms from them, with a frame in each lane.

Each two samples are taken as one complex number, so a transform of `size` samples has `size / 2` points.

Buffers hold one vector for each sample, bin or channel, so every step is plain arithmetic on vectors.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from htkwrap.audio import Samples
from htkwrap.core.arrays import Floats, Ints
from htkwrap.kernels.compiled import inlined, internal, kernel
from htkwrap.kernels.elementary import allocate, log, round_to_vectors
from htkwrap.kernels.vectors import (
    LANES,
    Vector,
    absolute,
    element,
    load,
    maximum,
    single,
    sqrt,
    store,
    transpose,
)

COMPLEX = 2 * LANES  # a vector of real parts, then one of imaginary parts


class FftPlan(NamedTuple):
    """The tables for an FFT of one size."""

    positions: Ints  # (size,): where in the buffer each sample goes
    roots: Floats  # (size, 2): the cosine and the sine of -2 pi k / size
    radices: Ints  # the prime factors of the number of points


@cache
def plan_fft(size: int) -> FftPlan:
    """Plan the FFT of an even number of samples. It is quick if their prime factors are small."""
    radices, order = [], np.zeros(1, np.int64)
    while (rest := size // 2 // len(order)) > 1:
        radix = next(factor for factor in range(2, rest + 1) if rest % factor == 0)
        radices.append(radix)
        order = np.add.outer(order, len(order) * np.arange(radix)).ravel()  # the digits, reversed
    angles = -2 * np.pi * np.arange(size) / size
    return FftPlan(
        np.add.outer(order * COMPLEX, [0, LANES]).ravel(),
        np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32),
        np.array(radices, np.int64),
    )


@internal
def fft(values: Floats, transform: FftPlan) -> None:
    """Transform in place, by decimation in time. `values` needs room for twice as many vectors as samples."""
    _, roots, radices = transform
    points, span = len(roots) // 2, 1
    for radix in radices:
        stride, step = len(roots) // (radix * span), span * COMPLEX
        for group in range(0, points, radix * span):
            for k in range(span):
                low = (group + k) * COMPLEX
                if radix == 2:
                    turned_x, turned_y = _load_twiddled(values, low + step, roots, k * stride)
                    x, y = load(values, low), load(values, low + LANES)
                    _store_complex(values, low, x + turned_x, y + turned_y)
                    _store_complex(values, low + step, x - turned_x, y - turned_y)
                else:
                    _odd_butterfly(values, low, step, radix, roots, k * stride)
        span *= radix


@inlined
def _odd_butterfly(values: Floats, low: int, step: int, radix: int, roots: Floats, root: int) -> None:
    """Transform an odd number of points by the definition, from a copy that lies behind the others."""
    spare, turn = len(roots) * LANES, len(roots) // radix
    for n in range(radix):
        x, y = _load_twiddled(values, low + n * step, roots, n * root)
        _store_complex(values, spare + n * COMPLEX, x, y)
    for k in range(radix):
        x, y, angle = load(values, spare), load(values, spare + LANES), 0
        for n in range(1, radix):
            angle += k - radix * (angle + k >= radix)
            turned_x, turned_y = _load_twiddled(values, spare + n * COMPLEX, roots, angle * turn)
            x, y = x + turned_x, y + turned_y
        _store_complex(values, low + k * step, x, y)


@internal
def write_magnitudes(spectrum: Floats, roots: Floats, power: bool, out: Floats) -> None:
    """Write the magnitudes or powers of the real signal's bins, up to half its rate, from what `fft` left."""
    points = len(roots) // 2
    for k in range(points // 2 + 1):
        x, y, mirror_x, mirror_y = untangle_bins(spectrum, roots, k)
        square, mirror_square = (x * x + y * y) * 0.25, (mirror_x * mirror_x + mirror_y * mirror_y) * 0.25
        store(out, k * LANES, square if power else sqrt(square))
        store(out, (points - k) * LANES, mirror_square if power else sqrt(mirror_square))


@inlined
def untangle_bins(spectrum: Floats, roots: Floats, k: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Return twice the real signal's bin `k`, and twice the conjugate of its mirror bin.

    That one lies `k` bins below half the rate.
    """
    mirror = len(roots) // 2 - k if k else 0
    x, y = load(spectrum, k * COMPLEX), load(spectrum, k * COMPLEX + LANES)
    mirror_x, mirror_y = load(spectrum, mirror * COMPLEX), load(spectrum, mirror * COMPLEX + LANES)
    even_x, even_y, odd_x, odd_y = x + mirror_x, y - mirror_y, y + mirror_y, mirror_x - x
    cosine, sine = element(roots, 2 * k), element(roots, 2 * k + 1)
    turned_x, turned_y = odd_x * cosine - odd_y * sine, odd_x * sine + odd_y * cosine
    return even_x + turned_x, even_y + turned_y, even_x - turned_x, even_y - turned_y


@inlined
def _load_twiddled(values: Floats, at: int, roots: Floats, root: int) -> tuple[Vector, Vector]:
    x, y = load(values, at), load(values, at + LANES)
    cosine, sine = element(roots, 2 * root), element(roots, 2 * root + 1)
    return x * cosine - y * sine, x * sine + y * cosine


@inlined
def _store_complex(values: Floats, at: int, x: Vector, y: Vector) -> None:
    store(values, at, x)
    store(values, at + LANES, y)


class Analysis(NamedTuple):
    """A coding in the form that the kernels take, for an FFT of `size` samples."""

    hop: int
    window: Floats
    emphasis: float
    zero_mean: bool
    power: bool
    transform: FftPlan
    filters: Floats  # (channels, size / 2)
    bands: Ints  # (channels, 2): each filter's first bin, and the one after its last
    cosines: Floats  # (cepstra, channels); no rows for a filter bank
    linear: bool  # the filters' outputs stay as they are, and get no logarithm


@kernel
def code_statics(samples: Samples, count: int, analysis: Analysis) -> tuple[Floats, Floats]:
    """Compute the static features of `count` frames, and their raw energies.

    `samples` fill at least one vector.
    """
    hop, window, _, _, power, transform, filters, bands, cosines, linear = analysis
    (channels, bins), size = filters.shape, len(cosines) or len(filters)
    statics, energies = np.empty((count, size), np.float32), np.empty(round_to_vectors(count), np.float32)
    frames, spectrum = (
        allocate(max(round_to_vectors(len(window)), bins + 1) * LANES),
        allocate(4 * bins * LANES),
    )
    logs, cepstra, starts = allocate(channels * LANES), allocate(size * LANES), np.empty(LANES, np.int64)
    for first in range(0, count, LANES):
        for lane in range(LANES):  # spare lanes repeat the last frame
            starts[lane] = min(first + lane, count - 1) * hop
        for j in range(0, len(window), LANES):
            at = max(0, min(j, len(window) - LANES))
            transpose(samples, starts, 0, at, frames, at * LANES, LANES)
        _apply_window(frames, analysis, spectrum, energies, first)
        fft(spectrum, transform)
        write_magnitudes(spectrum, transform.roots, power, frames)
        for channel in range(channels):
            total = single(0.0)
            for k in range(bands[channel, 0], bands[channel, 1]):
                total += load(frames, k * LANES) * element(filters, channel * bins + k)
            store(logs, channel * LANES, total if linear else log(maximum(total, 1.0)))
        for n in range(len(cosines)):
            total = single(0.0)
            for channel in range(channels):
                total += load(logs, channel * LANES) * cosines[n, channel]
            store(cepstra, n * LANES, total)
        result = cepstra if len(cosines) else logs
        for lane in range(min(LANES, count - first)):
            for d in range(size):
                statics[first + lane, d] = element(result, d * LANES + lane)
    return statics, energies[:count]


@internal
def _apply_window(frames: Floats, analysis: Analysis, spectrum: Floats, energies: Floats, first: int) -> None:
    """Pre-emphasise and taper a vector of frames, and put them into `spectrum` in the order of the FFT."""
    _, window, emphasis, zero_mean, _, (positions, _, _), _, _, _, _ = analysis
    mean = energy = single(0.0)
    if zero_mean:
        for j in range(len(window)):
            mean += load(frames, j * LANES)
        mean = mean / len(window)
    before = load(frames, 0) - mean
    for j in range(len(window)):
        sample = load(frames, j * LANES) - mean
        energy += sample * sample
        store(spectrum, element(positions, j), (sample - before * emphasis) * window[j])
        before = sample
    for j in range(len(window), len(positions)):
        store(spectrum, element(positions, j), single(0.0))
    store(energies, first, energy)


@kernel
def subtract_mean(statics: Floats) -> None:
    """Subtract each feature's mean over the frames, in place."""
    count, size = statics.shape
    means = np.zeros(size)
    for t in range(count):
        for d in range(size):
            means[d] += statics[t, d] / count
    for t in range(count):
        for d in range(size):
            statics[t, d] -= np.float32(means[d])


@kernel
def append_deltas(statics: Floats, orders: int) -> Floats:
    """Append `orders` blocks of deltas.

    Each is a regression on the block before, over two frames to either side.
    """
    count, size = statics.shape
    width = round_to_vectors(size)
    blocks = np.zeros((1 + orders, count, width), np.float32)
    for t in range(count):
        for d in range(size):
            blocks[0, t, d] = statics[t, d]
    for order in range(orders):
        for t in range(count):
            for d in range(0, width, LANES):
                at = order * count * width + d
                near = load(blocks, at + min(t + 1, count - 1) * width) - load(
                    blocks, at + max(t - 1, 0) * width
                )
                far = load(blocks, at + min(t + 2, count - 1) * width) - load(
                    blocks, at + max(t - 2, 0) * width
                )
                store(blocks, at + (count + t) * width, (near + far * 2.0) * 0.1)
    # Written in order, what a vector spills past a block is overwritten by the next.
    frames = np.empty(count * (1 + orders) * size + LANES, np.float32)
    for t in range(count):
        for order in range(1 + orders):
            for d in range(0, size, LANES):
                store(
                    frames,
                    (t * (1 + orders) + order) * size + d,
                    load(blocks, (order * count + t) * width + d),
                )
    return frames[: len(frames) - LANES].reshape((count, (1 + orders) * size))


@kernel
def compute_periodograms(
    samples: Samples, hop: int, window: Floats, transform: FftPlan, bins: int, lags: int, back: FftPlan
) -> tuple[Floats, Floats]:
    """Compute the periodograms of the frames that fill `samples`, each less its mean and tapered by `window`.

    Return the power in the first `bins` frequencies as (frames, bins), or with `lags` the autocorrelation of
    that band through the FFT `back` as (frames, lags); and the largest sample in the middle third of each
    frame. The window has at least LANES samples.
    """
    width, size, length = len(window), len(transform.positions), len(back.positions)
    count, columns = (len(samples) - width) // hop + 1, lags or bins
    rows, peaks = (
        np.empty((round_to_vectors(count), columns), np.float32),
        np.empty(round_to_vectors(count), np.float32),
    )
    frames, spectrum = allocate(max(size, length) * LANES), allocate(2 * max(size, length) * LANES)
    starts, vectors = np.empty(LANES, np.int64), np.arange(LANES) * LANES
    for first in range(0, count, LANES):
        for lane in range(LANES):  # spare lanes repeat the last frame
            starts[lane] = min(first + lane, count - 1) * hop
        for j in range(0, width, LANES):
            at = min(j, width - LANES)
            transpose(samples, starts, 0, at, frames, at * LANES, LANES)
        _taper(frames, window, transform, spectrum, peaks, first)
        fft(spectrum, transform)
        write_magnitudes(spectrum, transform.roots, True, frames)
        if lags:
            _correlate(frames, bins, lags, back, spectrum)
        for j in range(0, columns, LANES):
            at = min(j, columns - LANES)
            transpose(frames, vectors, 0, at * LANES, rows, first * columns + at, columns)
    return rows[:count], peaks[:count]


@internal
def _taper(
    frames: Floats, window: Floats, transform: FftPlan, spectrum: Floats, peaks: Floats, first: int
) -> None:
    width, positions = len(window), transform.positions
    # Summed as departures from the first sample, a constant leaves exact zeros.
    origin, total, peak = load(frames, 0), single(0.0), single(0.0)
    for j in range(width):
        total += load(frames, j * LANES) - origin
    mean = origin + total / width
    for j in range(width):
        sample = (load(frames, j * LANES) - mean) * element(window, j)
        store(spectrum, element(positions, j), sample)
        if width // 3 <= j < 2 * width // 3:
            peak = maximum(peak, absolute(sample))
    for j in range(width, len(positions)):
        store(spectrum, element(positions, j), single(0.0))
    store(peaks, first, peak)


@internal
def _correlate(power: Floats, bins: int, lags: int, back: FftPlan, spectrum: Floats) -> None:
    """Turn power into autocorrelation, in place. Power is real and even, so its transform is its inverse."""
    positions, roots, _ = back
    for j in range(len(positions)):
        k = min(j, len(positions) - j)
        store(spectrum, element(positions, j), load(power, k * LANES) if k < bins else single(0.0))
    fft(spectrum, back)
    for lag in range(lags):
        store(power, lag * LANES, untangle_bins(spectrum, roots, lag)[0] * 0.5)
