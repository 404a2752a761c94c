"""Small kernels that the others share. The C library's exp and log would take one number at a time."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from htkwrap.arrays import Floats
from htkwrap.kernels.compiled import inlined, kernel
from htkwrap.kernels.vector_type import LANES, Vector, maximum
from htkwrap.kernels.vectors import exponent, ldexp, rint

LN2 = float(np.log(2))
CACHE_LINE = 16  # single-precision numbers
# Of two to the power of x, between -1/2 and 1/2.
_SERIES = tuple(Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=Polynomial).coef.tolist())


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0, to single precision. Never under exp(-60), which keeps products clear of denormals."""
    power = maximum(x, -60.0) * (1 / LN2)
    whole = rint(power)
    r, (c0, c1, c2, c3, c4, c5) = power - whole, _SERIES
    return ldexp(c0 + r * (c1 + r * (c2 + r * (c3 + r * (c4 + r * c5)))), whole)


@inlined
def log(x: Vector) -> Vector:
    """For x > 0, to single precision."""
    # The power of two that brings x between sqrt(1/2) and sqrt(2), where the series converges fast.
    whole = exponent(x * 2**0.5)
    rest = ldexp(x, 0.0 - whole)
    r = (rest - 1.0) / (rest + 1.0)
    square = r * r
    return r * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))) + whole * LN2


@kernel
def padded(count: int) -> int:
    """Up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


@kernel
def buffer(size: int) -> Floats:
    """Single precision and unset. It starts at a cache line, so that no vector lies across two."""
    room = np.empty(size + CACHE_LINE, np.float32)
    first = -(np.int64(room.ctypes.data) // 4) % CACHE_LINE
    return room[first : first + size]
