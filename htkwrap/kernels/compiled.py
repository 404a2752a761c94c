"""The one way in which kernels are compiled, and elementary functions that vectorise inside them.

Numba calls the C library's `exp` and `log` one number at a time, which would cost more than the matrix
product that they follow.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401  Numba would load its BLAS only mid-call, too late to limit its threads
from numba.extending import intrinsic

from htkwrap.runtime.digests import digest, file_digest

Function = TypeVar("Function", bound=Callable[..., Any])
f32 = np.float32
# Not the reordering of sums: results would then depend on whether a kernel came from the disk cache.
SHORTCUTS = {"nnan", "ninf", "nsz", "contract"}
_HERE = Path(__file__).parent
_SOURCES = digest([file_digest(path) for path in sorted([*_HERE.glob("*.py"), _HERE.parent / "models.py"])])[
    :12
]


def kernel(function: Function) -> Function:
    """Compiled once per installation; releases the GIL; must meet no NaN or infinity."""
    # Numba notices changes only in a kernel's own file, not in those of the kernels that it calls.
    # Where this folder cannot be written, Numba takes the user's cache folder.
    users_choice = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(users_choice or _HERE / "__pycache__", _SOURCES))
    try:
        return cast(
            Function, numba.njit(cache=True, nogil=True, fastmath=SHORTCUTS, error_model="numpy")(function)
        )
    finally:
        numba.config.CACHE_DIR = users_choice


def _reinterpret(source: Any, target: Any) -> Any:
    def typed(_: Any, value: Any) -> Any:
        return target(source), lambda context, builder, _, args: builder.bitcast(
            args[0], context.get_value_type(target)
        )

    return intrinsic(typed)


_float_from_bits = _reinterpret(numba.int32, numba.float32)
_bits_of_float = _reinterpret(numba.float32, numba.int32)


@kernel
def exp(x: np.float32) -> np.float32:
    """For x <= 0, to single precision. Never under exp(-60), which keeps products clear of denormals."""
    power = max(x, f32(-60.0)) * f32(1.4426950409)
    whole = np.rint(power)
    r = (power - whole) * f32(0.6931471806)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    scale: np.float32 = _float_from_bits(np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)))
    return f32(series * scale)


@kernel
def log(x: np.float32) -> np.float32:
    """For x >= 1, to single precision."""
    bits = _bits_of_float(x)
    # The exponent that brings x between sqrt(1/2) and sqrt(2), where the series converges fast.
    whole = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    rest = _float_from_bits(np.int32(bits - (whole << np.int32(23))))
    r = (rest - f32(1)) / (rest + f32(1))
    series = r * (f32(2) + r * r * (f32(2 / 3) + r * r * (f32(2 / 5) + r * r * f32(2 / 7))))
    return f32(series + f32(whole) * f32(0.6931471806))
