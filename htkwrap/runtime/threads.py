"""The threads of BLAS and OpenMP: one while our work runs, and the caller's own number afterwards."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_BRINGING_THEIR_OWN = ("numpy", "scipy.linalg", "sklearn", "torch")


class _BlasLimit:
    """BLAS has one setting for the whole process, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.before: dict[str, tuple[Any, int]] = {}

    def enter(self, libraries: list[Any]) -> None:
        with self.lock:
            self.holders += 1
            for library in libraries:
                if library.filepath not in self.before:
                    self.before[library.filepath] = library, library.num_threads
                    library.set_num_threads(1)

    def leave(self) -> None:
        with self.lock:
            self.holders -= 1
            while self.before and not self.holders:
                library, count = self.before.popitem()[1]
                library.set_num_threads(count)


_blas_limit = _BlasLimit()


@contextmanager
def single_threaded() -> Iterator[None]:
    """The workers have the cores; and with one thread each, sums do not depend on how many there are."""
    blas, openmp = _libraries(*(name in sys.modules for name in _BRINGING_THEIR_OWN))
    # OpenMP has a setting for each thread.
    counts = [library.num_threads for library in openmp]
    _blas_limit.enter(blas)
    try:
        for library in openmp:
            library.set_num_threads(1)
        yield
    finally:
        _blas_limit.leave()
        for library, count in zip(openmp, counts, strict=True):
            library.set_num_threads(count)


@cache
def _libraries(*_loaded: bool) -> tuple[list[Any], list[Any]]:
    """Once for each set of loaded packages, since finding their libraries takes milliseconds."""
    found = ThreadpoolController()
    return found.select(user_api="blas").lib_controllers, found.select(user_api="openmp").lib_controllers
