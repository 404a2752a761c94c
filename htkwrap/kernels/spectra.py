"""Computes spectra with our own FFT, and filter banks and periodograms from them, with a frame in each lane.

Each two samples are taken as one complex number, so a transform of `size` samples has `size / 2` points.

Buffers hold one vector for each sample, bin or channel, so every step is plain arithmetic on vectors.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from htkwrap.core.arrays import Floats, Ints, Samples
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
    where,
)

COMPLEX = 2 * LANES  # a vector of real parts, then one of imaginary parts


class FftPlan(NamedTuple):
    """The tables for an FFT of one size."""

    positions: Ints  # (size,): where in the buffer each sample goes
    roots: Floats  # (size, 2): the cosine and the sine of -2 pi k / size
    radices: Ints  # the factors of the number of points: fours, and then primes


@cache
def plan_fft(size: int) -> FftPlan:
    """Plan the FFT of an even number of samples. It is quick if their prime factors are small."""
    radices, order = [], np.zeros(1, np.int64)
    while (rest := size // 2 // len(order)) > 1:
        radix = next(factor for factor in (4, *range(2, rest + 1)) if rest % factor == 0)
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
    span = 1
    for radix in radices:
        stride, step = len(roots) // (radix * span), span * COMPLEX
        groups = stride // 2
        for k in range(span):
            for group in range(groups):
                low = (group * radix * span + k) * COMPLEX
                if radix == 4:
                    _butterfly_of_four(values, low, step, roots, k * stride)
                elif radix == 2:
                    turned_x, turned_y = _load_twiddled(values, low + step, roots, k * stride)
                    x, y = load(values, low), load(values, low + LANES)
                    _store_complex(values, low, x + turned_x, y + turned_y)
                    _store_complex(values, low + step, x - turned_x, y - turned_y)
                else:
                    _odd_butterfly(values, low, step, radix, roots, k * stride)
        span *= radix


@inlined
def _butterfly_of_four(values: Floats, low: int, step: int, roots: Floats, root: int) -> None:
    """Transform four points. Their own roots of unity are 1, -i, -1 and i, which need no multiplication."""
    x0, y0 = load(values, low), load(values, low + LANES)
    x1, y1 = _load_twiddled(values, low + step, roots, root)
    x2, y2 = _load_twiddled(values, low + 2 * step, roots, 2 * root)
    x3, y3 = _load_twiddled(values, low + 3 * step, roots, 3 * root)
    _store_complex(values, low, (x0 + x2) + (x1 + x3), (y0 + y2) + (y1 + y3))
    _store_complex(values, low + step, (x0 - x2) + (y1 - y3), (y0 - y2) - (x1 - x3))
    _store_complex(values, low + 2 * step, (x0 + x2) - (x1 + x3), (y0 + y2) - (y1 + y3))
    _store_complex(values, low + 3 * step, (x0 - x2) - (y1 - y3), (y0 - y2) + (x1 - x3))


@inlined
def _odd_butterfly(values: Floats, low: int, step: int, radix: int, roots: Floats, root: int) -> None:
    """Transform an odd number of points by the definition.

    Points `n` and `radix - n` have the same cosine and opposite sines. So only their sum and their difference
    are needed, which are put behind the other values.
    """
    spare, turn, half = len(roots) * LANES, len(roots) // radix, radix // 2 + 1
    x0, y0 = total_x, total_y = load(values, low), load(values, low + LANES)
    for n in range(1, half):
        x, y = _load_twiddled(values, low + n * step, roots, n * root)
        mirror_x, mirror_y = _load_twiddled(values, low + (radix - n) * step, roots, (radix - n) * root)
        _store_complex(values, spare + n * COMPLEX, x + mirror_x, y + mirror_y)
        _store_complex(values, spare + (radix - n) * COMPLEX, x - mirror_x, y - mirror_y)
        total_x, total_y = total_x + (x + mirror_x), total_y + (y + mirror_y)
    _store_complex(values, low, total_x, total_y)
    for k in range(1, half):
        even_x, even_y, odd_x, odd_y, angle = x0, y0, single(0.0), single(0.0), 0
        for n in range(1, half):
            angle += k - radix * (angle + k >= radix)
            cosine, sine = element(roots, 2 * angle * turn), element(roots, 2 * angle * turn + 1)
            added, subtracted = spare + n * COMPLEX, spare + (radix - n) * COMPLEX
            even_x += load(values, added) * cosine
            even_y += load(values, added + LANES) * cosine
            odd_x += load(values, subtracted) * sine
            odd_y += load(values, subtracted + LANES) * sine
        _store_complex(values, low + k * step, even_x - odd_y, even_y + odd_x)
        _store_complex(values, low + (radix - k) * step, even_x + odd_y, even_y - odd_x)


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
                total += load(logs, channel * LANES) * element(cosines, n * channels + channel)
            store(cepstra, n * LANES, total)
        result = cepstra if len(cosines) else logs
        for lane in range(min(LANES, count - first)):
            for d in range(size):
                statics[np.uint64(first + lane), np.uint64(d)] = element(result, d * LANES + lane)
    return statics, energies[:count]


@internal
def _apply_window(frames: Floats, analysis: Analysis, spectrum: Floats, energies: Floats, first: int) -> None:
    """Pre-emphasise and taper a vector of frames, and put them into `spectrum` in the order of the FFT."""
    _, window, emphasis, zero_mean, _, (positions, _, _), _, _, _, _ = analysis
    mean = energy = other_energy = single(0.0)  # two sums in turn, so that neither waits for the other
    if zero_mean:
        for j in range(len(window)):
            mean += load(frames, j * LANES)
        mean = mean / len(window)
    before = load(frames, 0) - mean
    for j in range(len(window)):
        sample = load(frames, j * LANES) - mean
        energy, other_energy = other_energy + sample * sample, energy
        store(spectrum, element(positions, j), (sample - before * emphasis) * window[j])
        before = sample
    for j in range(len(window), len(positions)):
        store(spectrum, element(positions, j), single(0.0))
    store(energies, first, energy + other_energy)


@kernel
def subtract_mean(statics: Floats) -> None:
    """Subtract each feature's mean over the frames, in place."""
    count, size = statics.shape
    means = np.zeros(size)
    for t in range(count):
        for d in range(size):
            means[d] += statics[t, d]
    for d in range(size):
        means[d] /= count
    for t in range(count):
        for d in range(size):
            statics[t, d] -= np.float32(means[d])


@kernel
def append_deltas(statics: Floats, orders: int) -> Floats:
    """Append `orders` blocks of deltas.

    Each is a regression on the block before, over two frames to either side.
    """
    count, size = statics.shape
    width = (1 + orders) * size
    frames = np.zeros(count * width + LANES, np.float32)  # the last vector may reach past the last frame
    for t in range(count):
        for d in range(size):
            frames[np.uint64(t * width + d)] = element(statics, t * size + d)
    numbers = np.arange(LANES).astype(np.float32)
    for order in range(orders):
        for d in range(0, size, LANES):
            at, is_inside = order * size + d, size - d > load(numbers, 0)
            for t in range(count):
                here, last = at + t * width, at + (count - 1) * width
                near = load(frames, min(here + width, last)) - load(frames, max(here - width, at))
                far = load(frames, min(here + 2 * width, last)) - load(frames, max(here - 2 * width, at))
                delta = (near + far * 2.0) * 0.1
                store(frames, here + size, where(is_inside, delta, load(frames, here + size)))
    return frames[: count * width].reshape((count, width))


def compute_powers(wave: Floats, hop: int, window: Floats, bins: int) -> Floats:
    """Compute the power in the first `bins` frequencies of each tapered frame, as (frames, bins).

    The transform is as long as the `window`. Both that and `bins` are at least LANES.
    """
    # Our FFT takes an even size, and every other bin of twice the size is the same.
    step = 1 + len(window) % 2
    plan, wave = plan_fft(step * len(window)), np.require(wave, np.float32, ["C", "W"])
    return compute_periodograms(wave, hop, window, False, plan, step * (bins - 1) + 1, 0, plan)[0][:, ::step]


@kernel
def compute_periodograms(
    samples: Floats,
    hop: int,
    window: Floats,
    centred: bool,
    transform: FftPlan,
    bins: int,
    lags: int,
    back: FftPlan,
) -> tuple[Floats, Floats]:
    """Compute the periodograms of the frames that fill `samples`, perhaps `centred`, and tapered by `window`.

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
        store(peaks, first, _taper(frames, window, centred, transform.positions, spectrum))
        fft(spectrum, transform)
        write_magnitudes(spectrum, transform.roots, True, frames)
        if lags:
            _correlate(frames, bins, lags, back, spectrum)
        for j in range(0, columns, LANES):
            at = min(j, columns - LANES)
            transpose(frames, vectors, 0, at * LANES, rows, first * columns + at, columns)
    return rows[:count], peaks[:count]


@inlined
def _taper(frames: Floats, window: Floats, centred: bool, positions: Ints, spectrum: Floats) -> Vector:
    """Taper a vector of frames into `spectrum`, and return the largest sample in their middle third."""
    width, mean, peak = len(window), single(0.0), single(0.0)
    if centred:
        # Summed as departures from the first sample, a constant leaves exact zeros.
        origin = load(frames, 0)
        for j in range(width):
            mean += load(frames, j * LANES) - origin
        mean = origin + mean / width
    for j in range(width):
        sample = (load(frames, j * LANES) - mean) * element(window, j)
        store(spectrum, element(positions, j), sample)
        if width // 3 <= j < 2 * width // 3:
            peak = maximum(peak, absolute(sample))
    for j in range(width, len(positions)):
        store(spectrum, element(positions, j), single(0.0))
    return peak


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
