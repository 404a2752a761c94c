"""Small kernels that the others share. The C library's exp and log would take one number at a time."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from htkwrap.core.arrays import Floats, Ints
from htkwrap.kernels.compiled import inlined, kernel
from htkwrap.kernels.vectors import LANES, Vector, element, exponent, ldexp, load_pair, maximum, rint, store

LN2 = float(np.log(2))
CACHE_LINE = 16  # single-precision numbers
# The columns and the rows of a matrix product that are computed together. Their sums fill twelve registers,
# which even AVX2 has to spare.
BLOCK, TILE = 2 * LANES, 6


def _fit_polynomial(
    function: Callable[[Floats], Floats], degree: int, low: float, high: float
) -> tuple[float, ...]:
    """Return the coefficients of a polynomial that follows `function` from `low` to `high`."""
    polynomial = Chebyshev.interpolate(function, degree, [low, high]).convert(kind=Polynomial)
    return tuple(polynomial.coef.astype(float).tolist())


_EXP2 = _fit_polynomial(np.exp2, 5, -0.5, 0.5)


@inlined
def exp(x: Vector) -> Vector:
    """Compute exp(x) for x <= 0, to single precision.

    It stays above exp(-60), so products have no denormals.
    """
    mantissa, power = split_exp(x, -60.0)
    return ldexp(mantissa, power)


@inlined
def split_exp(x: Vector, least: float) -> tuple[Vector, Vector]:
    """Compute exp(x), or at least exp(`least`), as a number near 1 and the power of two to multiply it by."""
    # The maximum also keeps the product from being fused with the difference, which a huge x would spoil.
    power = maximum(x * (1 / LN2), least / LN2)
    whole = rint(power)
    r, (c0, c1, c2, c3, c4, c5) = power - whole, _EXP2
    return c0 + r * (c1 + r * (c2 + r * (c3 + r * (c4 + r * c5)))), whole


@inlined
def log(x: Vector) -> Vector:
    """Compute log(x) for x > 0, to single precision."""
    # The power of two that brings x between sqrt(1/2) and sqrt(2), where the series converges fast.
    whole = exponent(x * 2**0.5)
    rest = ldexp(x, 0.0 - whole)
    r = (rest - 1.0) / (rest + 1.0)
    square = r * r
    return r * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))) + whole * LN2


@kernel
def round_to_vectors(count: int) -> int:
    """Round a count up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


@kernel
def allocate(size: int) -> Floats:
    """Allocate unset single-precision numbers, aligned so that no vector lies across two cache lines."""
    room = np.empty(size + CACHE_LINE, np.float32)
    first = -(np.int64(room.ctypes.data) // 4) % CACHE_LINE
    return room[first : first + size]


@inlined
def multiply_tile(flat: Floats, starts: Ints, first: int, width: int, columns: Floats, out: Floats) -> None:
    """Multiply TILE rows by (width, BLOCK) `columns`, into the rows of `out` from `first` on.

    The rows lie in `flat`, and begin at `starts[first]` and the following.
    """
    a, b, c = starts[first], starts[first + 1], starts[first + 2]
    d, e, f = starts[first + 3], starts[first + 4], starts[first + 5]
    sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = load_pair(columns, 0) * 0.0
    for j in range(width):
        term = load_pair(columns, j * BLOCK)
        sum_a += term * element(flat, a + j)
        sum_b += term * element(flat, b + j)
        sum_c += term * element(flat, c + j)
        sum_d += term * element(flat, d + j)
        sum_e += term * element(flat, e + j)
        sum_f += term * element(flat, f + j)
    store(out, first * BLOCK, sum_a)
    store(out, (first + 1) * BLOCK, sum_b)
    store(out, (first + 2) * BLOCK, sum_c)
    store(out, (first + 3) * BLOCK, sum_d)
    store(out, (first + 4) * BLOCK, sum_e)
    store(out, (first + 5) * BLOCK, sum_f)
