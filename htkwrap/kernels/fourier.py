"""Fourier transforms of real signals, with a frame in each lane.

Each two samples are taken as one complex number, so a transform of `size` samples has `size / 2` points.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.kernels.compiled import inlined, internal
from htkwrap.kernels.vectors import LANES, Vector, element, load, sqrt, store

COMPLEX = 2 * LANES  # a vector of real parts, then one of imaginary parts


class Transform(NamedTuple):
    places: Ints  # (size,): where in the buffer each sample goes
    roots: Floats  # (size, 2): the cosine and the sine of -2 pi k / size
    radices: Ints  # the prime factors of the number of points


@cache
def transform_of(size: int) -> Transform:
    """For an even number of samples. It is quick if their prime factors are small."""
    radices, order = [], np.zeros(1, np.int64)
    while (rest := size // 2 // len(order)) > 1:
        radix = next(factor for factor in range(2, rest + 1) if rest % factor == 0)
        radices.append(radix)
        order = np.add.outer(order, len(order) * np.arange(radix)).ravel()  # the digits, reversed
    angles = -2 * np.pi * np.arange(size) / size
    return Transform(
        np.add.outer(order * COMPLEX, [0, LANES]).ravel(),
        np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32),
        np.array(radices, np.int64),
    )


@internal
def fft(values: Floats, transform: Transform) -> None:
    """In place, by decimation in time. `values` needs room for twice as many vectors as samples."""
    _, roots, radices = transform
    points, span = len(roots) // 2, 1
    for radix in radices:
        stride, step = len(roots) // (radix * span), span * COMPLEX
        for group in range(0, points, radix * span):
            for k in range(span):
                low = (group + k) * COMPLEX
                if radix == 2:
                    turned_x, turned_y = _turned(values, low + step, roots, k * stride)
                    x, y = load(values, low), load(values, low + LANES)
                    _put(values, low, x + turned_x, y + turned_y)
                    _put(values, low + step, x - turned_x, y - turned_y)
                else:
                    _odd_butterfly(values, low, step, radix, roots, k * stride)
        span *= radix


@inlined
def _odd_butterfly(values: Floats, low: int, step: int, radix: int, roots: Floats, root: int) -> None:
    """A transform by its definition, from a copy of its inputs that lies behind the points."""
    spare, turn = len(roots) * LANES, len(roots) // radix
    for n in range(radix):
        x, y = _turned(values, low + n * step, roots, n * root)
        _put(values, spare + n * COMPLEX, x, y)
    for k in range(radix):
        x, y, angle = load(values, spare), load(values, spare + LANES), 0
        for n in range(1, radix):
            angle += k - radix * (angle + k >= radix)
            turned_x, turned_y = _turned(values, spare + n * COMPLEX, roots, angle * turn)
            x, y = x + turned_x, y + turned_y
        _put(values, low + k * step, x, y)


@internal
def magnitudes(spectrum: Floats, roots: Floats, power: bool, out: Floats) -> None:
    """Of the real signal's bins up to half its rate, out of what `fft` left."""
    points = len(roots) // 2
    for k in range(points // 2 + 1):
        x, y, mirror_x, mirror_y = doubled_bins(spectrum, roots, k)
        square, mirror_square = (x * x + y * y) * 0.25, (mirror_x * mirror_x + mirror_y * mirror_y) * 0.25
        store(out, k * LANES, square if power else sqrt(square))
        store(out, (points - k) * LANES, mirror_square if power else sqrt(mirror_square))


@inlined
def doubled_bins(spectrum: Floats, roots: Floats, k: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Twice the real signal's bin `k`, and twice the conjugate of the bin as far below half its rate."""
    mirror = len(roots) // 2 - k if k else 0
    x, y = load(spectrum, k * COMPLEX), load(spectrum, k * COMPLEX + LANES)
    mirror_x, mirror_y = load(spectrum, mirror * COMPLEX), load(spectrum, mirror * COMPLEX + LANES)
    even_x, even_y, odd_x, odd_y = x + mirror_x, y - mirror_y, y + mirror_y, mirror_x - x
    cosine, sine = element(roots, 2 * k), element(roots, 2 * k + 1)
    turned_x, turned_y = odd_x * cosine - odd_y * sine, odd_x * sine + odd_y * cosine
    return even_x + turned_x, even_y + turned_y, even_x - turned_x, even_y - turned_y


@inlined
def _turned(values: Floats, at: int, roots: Floats, root: int) -> tuple[Vector, Vector]:
    x, y = load(values, at), load(values, at + LANES)
    cosine, sine = element(roots, 2 * root), element(roots, 2 * root + 1)
    return x * cosine - y * sine, x * sine + y * cosine


@inlined
def _put(values: Floats, at: int, x: Vector, y: Vector) -> None:
    store(values, at, x)
    store(values, at + LANES, y)
