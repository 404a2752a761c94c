"""The decorators with which Numba compiles every kernel, and keeps it on disk."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401  Numba would load its BLAS only mid-call, too late to limit its threads
from filelock import FileLock

from htkwrap.runtime.cache import compute_digest, digest_file

Function = TypeVar("Function", bound=Callable[..., Any])
f32 = np.float32
# Not the reordering of sums: results would then depend on whether a kernel came from the disk cache.
SHORTCUTS = {"nnan", "ninf", "nsz", "contract"}
_HERE = Path(__file__).parent
_SOURCES = compute_digest(
    [digest_file(path) for path in sorted([*_HERE.glob("*.py"), _HERE.parent / "core/hmms.py"])]
)[:12]


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function once for each installation.

    It releases the GIL, and must meet no NaN or infinity.
    """
    # Numba notices changes only in a kernel's own file, not in those of the kernels that it calls.
    # Where this folder cannot be written, Numba takes the user's cache folder.
    users_choice = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(users_choice or _HERE / "__pycache__", _SOURCES))
    try:
        made = numba.njit(
            cache=True, nogil=True, fastmath=SHORTCUTS, error_model="numpy", no_cfunc_wrapper=True, **options
        )(function)
    finally:
        numba.config.CACHE_DIR = users_choice
    save = made._cache.save_overload

    def save_alone(*arguments: object) -> None:
        """Save under a lock.

        Two processes that saved two forms of a kernel at once could give both one file.
        """
        with FileLock(Path(made.stats.cache_path, "lock")):
            save(*arguments)

    made._cache.save_overload = save_alone
    return cast(Function, made)


def is_compiled(function: Any) -> bool:
    """Tell whether a kernel's machine code is already on disk."""
    name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    return any(Path(function.stats.cache_path).glob(f"{name}-*.nbi"))


def inlined(function: Function) -> Function:
    """Compile a kernel that only other kernels call, so that it becomes part of them."""
    return kernel(function, forceinline=True, no_cpython_wrapper=True)


def internal(function: Function) -> Function:
    """Compile a kernel that only other kernels call. Without an entry for Python, that takes less time."""
    return kernel(function, no_cpython_wrapper=True)
