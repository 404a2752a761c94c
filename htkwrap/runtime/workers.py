"""One ordered map, on threads, on forked processes or on a Dask cluster.

These are executors and not joblib's pools, whose processes would each spend a second on imports.
"""

import ctypes
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from htkwrap.errors import EngineError, InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

LINUX = sys.platform == "linux"
_prctl = ctypes.CDLL(None).prctl if LINUX else None
_PR_SET_PDEATHSIG = 1
_worker = threading.local()
# The runtime of whoever starts a map, which goes with the work to its threads and cluster.
CARRIED: ContextVar[Any] = ContextVar("runtime", default=None)


@dataclass(frozen=True)
class Workers:
    """Inside a worker, every map is a plain loop: the outermost map has the cores."""

    jobs: int = 1
    scheduler: str | None = None

    @property
    def width(self) -> int:
        """How many items can be under way at once."""
        if getattr(_worker, "busy", False):
            return 1
        return (
            max(self.jobs, sum(_client(self.scheduler).nthreads().values())) if self.scheduler else self.jobs
        )

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """For work that releases the GIL: kernels and other programs."""
        if self.scheduler and len(items) > 1 and not getattr(_worker, "busy", False):
            client = _client(self.scheduler)
            # A task of its own, so that its data travels once, and again only if a worker is lost.
            sent = client.submit(
                pickle.loads, _serialised(partial(_carrying, CARRIED.get(), function)), pure=False
            )
            cluster = client.get_executor(pure=False)
            yield from _in_order(lambda item: cluster.submit(_as_worker, sent, item), items, 2 * self.width)
        elif min(self.width, len(items)) > 1:
            _single_threaded_blas()
            with ThreadPoolExecutor(self.jobs) as pool:
                yield from _in_order(
                    lambda item: pool.submit(_as_worker, partial(_carrying, CARRIED.get(), function), item),
                    items,
                    4 * self.jobs,
                )
        else:
            _single_threaded_blas()
            yield from map(function, items)

    def map_python(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """For work that holds the GIL."""
        return (
            self.map(function, items) if self.scheduler or not LINUX else self.map_processes(function, items)
        )

    def map_processes(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Never on threads or a cluster. A fork inherits imports, kernels and data, so it starts at once."""
        if self.scheduler or not LINUX or min(self.width, len(items)) < 2:
            yield from Workers().map(function, items)
            return
        _single_threaded_blas()
        fork, count = multiprocessing.get_context("fork"), min(self.jobs, len(items))
        try:
            with ProcessPoolExecutor(count, fork, _adopt, (lambda index: function(items[index]),)) as pool:
                try:
                    yield from _in_order(partial(_submit_uninterrupted, pool), range(len(items)), 4 * count)
                except BaseException:
                    # Nobody wants the items under way, and one may take minutes.
                    for process in pool._processes.values():
                        process.kill()
                    raise
        except BrokenProcessPool as error:
            raise EngineError("A worker was killed, perhaps for want of memory. Try fewer --jobs.") from error


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def die_with_parent() -> None:
    """For a child on Linux: even `kill -9` of its parent then leaves nothing running."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _in_order(submit: Callable[[Any], Future[Result]], items: Sequence[Any], ahead: int) -> Iterator[Result]:
    """Only `ahead` results wait at any time, which bounds the memory."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _carrying(runtime: object, function: Callable[[Item], Result], item: Item) -> Result:
    CARRIED.set(runtime)
    return function(item)


def _as_worker(function: Callable[[Item], Result], item: Item) -> Result:
    _worker.busy = True
    _single_threaded_blas()
    return function(item)


def _submit_uninterrupted(pool: ProcessPoolExecutor, index: int) -> Future[Any]:
    """The first call forks the workers. They keep Ctrl-C blocked, so that only the parent answers it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return pool.submit(_run_adopted, index)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _adopt(function: Callable[[int], Any]) -> None:
    die_with_parent()
    _worker.busy, _worker.function = True, function


def _run_adopted(index: int) -> Any:
    return _worker.function(index)


def _single_threaded_blas() -> None:
    """The shards have the cores; and with one thread, sums do not depend on `jobs`."""
    _limit_blas("scipy.linalg" in sys.modules, "sklearn" in sys.modules)


@cache
def _limit_blas(*_loaded: bool) -> None:
    """Once for each set of loaded libraries, since finding them takes milliseconds."""
    ThreadpoolController().limit(limits=1)


def _serialised(function: object) -> bytes:
    from distributed.protocol.pickle import dumps

    return bytes(dumps(function))


@cache
def _client(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask: pip install ".[cluster]" in the htkwrap folder.') from error
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
