"""Runs a function on many items: on threads, in processes or on a Dask cluster."""

import multiprocessing
import operator
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from htkwrap.core.errors import EngineError, InputError
from htkwrap.core.frames import unmap_stores
from htkwrap.runtime.temporary import make_private_folder

_BRINGING_THEIR_OWN = ("numpy", "scipy.linalg", "sklearn", "torch")

Task = Callable[[Any], Any]  # of an item's index; in a stream, of the item itself
Submit = Callable[[Any], Future[Any]]

_inherited: list[Task] = []

Item = TypeVar("Item")
Result = TypeVar("Result")
Pool = AbstractContextManager[Submit]

WORTH_NEW_PROCESSES = 4.0  # seconds of work; each process spends one or two on its imports
# The runtime of whoever starts a map, which goes with the work to its threads, processes and cluster.
CARRIED: ContextVar[Any] = ContextVar("runtime", default=None)
_in_worker = ContextVar("in_worker", default=False)


class _BlasLimit:
    """Holds BLAS to one thread.

    It has one setting for the whole process, so the last thread to leave restores it.
    """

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
    """Hold BLAS and OpenMP to one thread within the block.

    The workers already use all cores. And with one thread, sums do not depend on how many cores there are.
    """
    blas, openmp = _find_thread_pools(*(name in sys.modules for name in _BRINGING_THEIR_OWN))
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
def _find_thread_pools(*_loaded: bool) -> tuple[list[Any], list[Any]]:
    """Find the BLAS and the OpenMP libraries.

    This takes milliseconds, so it is done once for each set of imports.
    """
    found = ThreadpoolController()
    return found.select(user_api="blas").lib_controllers, found.select(user_api="openmp").lib_controllers


def can_fork() -> bool:
    """Tell whether forking is safe.

    A fork copies the locks that other threads hold, but not those threads.
    """
    return sys.platform == "linux" and "torch" not in sys.modules and threading.active_count() == 1


@contextmanager
def fork_workers(task: Task, count: int) -> Iterator[Submit]:
    """Start a pool of copies of this process. They have its imports and data, and so start at once."""
    lifeline, parents_end = multiprocessing.Pipe(duplex=False)
    fork = multiprocessing.get_context("fork")
    with (
        lifeline,
        parents_end,
        ProcessPoolExecutor(count, fork, _inherit, (task, lifeline, parents_end)) as pool,
    ):
        try:
            yield lambda index: pool.submit(_run_inherited, index)
        except BaseException:
            # Nobody wants the items under way, and one may take minutes.
            parents_end.close()
            raise


class FreshProcesses:
    """A pool of new interpreters, which do not import the caller's script.

    They start slowly, and so are kept.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.pool: Any = None

    @contextmanager
    def open_pool(self, pickled_task: bytes) -> Iterator[Submit]:
        """Give the workers a task, and yield the function that submits one of its items."""
        from loky import ProcessPoolExecutor as Pool

        if not self.pool:
            lifeline, self.parents_end = multiprocessing.Pipe(duplex=False)
            self.pool = Pool(self.count, initializer=_exit_with_parent, initargs=(lifeline,))
        # In a file, so that each worker reads the task once, and not with every item.
        with make_private_folder() as folder:
            file = Path(folder, "task")
            file.write_bytes(pickled_task)
            try:
                yield partial(self.pool.submit, _run_pickled, file, Path.cwd())
            except BaseException:
                self.pool.shutdown(kill_workers=True)
                self.pool = None
                raise

    def __del__(self) -> None:
        if self.pool:
            self.pool.shutdown()


def _exit_with_parent(lifeline: Connection) -> None:
    """End this worker when the lifeline closes: when the parent wants no more, or dies, even by `kill -9`."""

    def end_with_lifeline() -> None:
        with suppress(OSError):
            lifeline.poll(None)
        os._exit(1)

    # A handler and not SIG_IGN, which the programs that a worker starts would inherit.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=end_with_lifeline, daemon=True).start()


def _inherit(task: Task, lifeline: Connection, parents_end: Connection) -> None:
    parents_end.close()
    _exit_with_parent(lifeline)
    _inherited.append(task)


def _run_inherited(index: int) -> Any:
    return _inherited[0](index)


def _run_pickled(file: Path, folder: Path, index: int) -> Any:
    os.chdir(folder)
    try:
        return _load_task(file)(index)
    finally:
        unmap_stores()  # this process outlives the task, whose cache may then be removed


@lru_cache(maxsize=1)
def _load_task(file: Path) -> Any:
    return pickle.loads(file.read_bytes())


@dataclass(frozen=True)
class Workers:
    """Runs a function on many items, on so many local cores or on a Dask cluster.

    Inside a worker every map is a plain loop, since the outermost map already uses the cores.
    """

    jobs: int = 1
    scheduler: str | None = None
    may_fork: bool = False  # only for a process of our own: what a caller has loaded may not survive a fork

    def __post_init__(self) -> None:
        if not isinstance(self.jobs, int) or self.jobs < 1:
            raise InputError(f"jobs is {self.jobs!r}: expected a whole number from 1.")

    def __reduce__(self) -> tuple[object, ...]:
        return Workers, (self.jobs, self.scheduler)

    @property
    def width(self) -> int:
        """The number of items that can be under way at once."""
        if _in_worker.get():
            return 1
        return (
            max(self.jobs, sum(_connect_to_dask(self.scheduler).nthreads().values()))
            if self.scheduler
            else self.jobs
        )

    @property
    def is_remote(self) -> bool:
        """Whether work that starts here goes to a cluster."""
        return bool(self.scheduler) and not _in_worker.get()

    @property
    def local(self) -> "Workers":
        """The same workers without the cluster."""
        return replace(self, scheduler=None) if self.scheduler else self

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], holds_gil: bool = False
    ) -> Iterator[Result]:
        """Yield the function's result for each item, in order.

        Kernels and other programs run on threads. Python code, which `holds_gil`, runs in processes.
        """
        task = partial(_run_item, CARRIED.get(), lambda index: function(items[index]))
        pool = self._find_instant_pool(task, len(items), holds_gil)

        # Without one the caller begins by itself, until what is left is seen to be worth new processes.
        may_start = not pool and self.width > 1
        done, spent = 0, 0.0
        while not pool and done < len(items):
            left = len(items) - done
            if may_start and left > 1 and (self._fresh.pool or spent * left > WORTH_NEW_PROCESSES * done):
                pool, may_start = self._start_fresh_processes(task), False
                continue
            started = time.perf_counter()
            with single_threaded():
                result = function(items[done])
            done, spent = done + 1, spent + time.perf_counter() - started
            yield result
        if pool:
            yield from _collect_in_order(pool, range(done, len(items)), 4 * self.width)

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield the function's result for each of a stream of large items, in order.

        On a cluster each item travels to one worker, as it is needed. Without one this is a plain loop, and
        the function may use the cores itself.
        """
        if not self.is_remote:
            return map(function, items)
        pool = _send_to_cluster(str(self.scheduler), partial(_run_item, CARRIED.get(), function))
        return _collect_in_order(pool, items, 2 * self.width)

    def _find_instant_pool(self, task: Task, count: int, holds_gil: bool) -> Pool | None:
        """Return a pool that costs nothing to start, if there is one."""
        if count < 2 or _in_worker.get():
            return None
        if self.scheduler:
            return _send_to_cluster(self.scheduler, task)
        if self.jobs > 1 and not holds_gil:
            return _start_threads(task, self.jobs)
        if self.jobs > 1 and self.may_fork and can_fork():
            return fork_workers(task, min(self.jobs, count))
        return None

    @cached_property
    def _fresh(self) -> FreshProcesses:
        return FreshProcesses(self.jobs)

    def _start_fresh_processes(self, task: Task) -> Pool | None:
        """Return a pool of new interpreters, or None if the task cannot be pickled, as with an open file."""
        try:
            return self._fresh.open_pool(_pickle_task(task))
        except (pickle.PicklingError, AttributeError, RuntimeError, TypeError, ValueError):
            return None


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _collect_in_order(pool: Pool, items: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Submit the items and yield their results in order.

    At most `ahead` results wait, which bounds the memory.
    """
    pending: deque[Future[Any]] = deque()
    try:
        with single_threaded(), pool as submit:
            for item in items:
                pending.append(submit(item))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    except BrokenExecutor as error:
        raise EngineError("A worker was killed, perhaps for want of memory. Try fewer --jobs.") from error
    finally:
        for future in pending:
            future.cancel()


def _run_item(runtime: object, function: Callable[[Item], Result], item: Item) -> Result:
    CARRIED.set(runtime)
    _in_worker.set(True)
    with single_threaded():
        return function(item)


@contextmanager
def _start_threads(task: Task, count: int) -> Iterator[Submit]:
    pool = ThreadPoolExecutor(count)
    try:
        yield lambda index: pool.submit(task, index)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _send_to_cluster(scheduler: str, task: Task) -> Iterator[Submit]:
    client = _connect_to_dask(scheduler)
    # A task of its own, so that its data travels once, and again only if a worker is lost.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = client.submit(pickle.loads, _pickle_task(task), pure=False)
    yield partial(client.get_executor(pure=False).submit, operator.call, sent)


def _pickle_task(task: Task) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(task))


@cache
def _connect_to_dask(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask: pip install ".[cluster]" in the htkwrap folder.') from error
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
