"""Worker processes, which end with their parent and leave Ctrl-C to it."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from htkwrap.frames import unmap
from htkwrap.runtime.temporary import private_folder

Task = Callable[[int], Any]
Submit = Callable[[int], Future[Any]]

_inherited: list[Task] = []


def can_fork() -> bool:
    """A fork copies the locks that other threads hold, but not those threads. PyTorch has its own."""
    return sys.platform == "linux" and "torch" not in sys.modules and threading.active_count() == 1


@contextmanager
def forked(task: Task, count: int) -> Iterator[Submit]:
    """Copies of this process, which have its imports and data, and so start at once."""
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
    """New interpreters, which do not import the caller's script. They are slow to start, and so are kept."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.pool: Any = None

    @contextmanager
    def running(self, pickled_task: bytes) -> Iterator[Submit]:
        from loky import ProcessPoolExecutor as Pool

        if not self.pool:
            lifeline, self.parents_end = multiprocessing.Pipe(duplex=False)
            self.pool = Pool(self.count, initializer=_watch, initargs=(lifeline,))
        # In a file, so that each worker reads the task once, and not with every item.
        with private_folder() as folder:
            file = Path(folder, "task")
            file.write_bytes(pickled_task)
            try:
                yield partial(self.pool.submit, _run_from, file, Path.cwd())
            except BaseException:
                self.pool.shutdown(kill_workers=True)
                self.pool = None
                raise

    def __del__(self) -> None:
        if self.pool:
            self.pool.shutdown()


def _watch(lifeline: Connection) -> None:
    """The lifeline closes when the parent wants no more, or when it dies, even by `kill -9`."""

    def end_with_lifeline() -> None:
        with suppress(OSError):
            lifeline.poll(None)
        os._exit(1)

    # A handler and not SIG_IGN, which the programs that a worker starts would inherit.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=end_with_lifeline, daemon=True).start()


def _inherit(task: Task, lifeline: Connection, parents_end: Connection) -> None:
    parents_end.close()
    _watch(lifeline)
    _inherited.append(task)


def _run_inherited(index: int) -> Any:
    return _inherited[0](index)


def _run_from(file: Path, folder: Path, index: int) -> Any:
    os.chdir(folder)
    try:
        return _unpickled(file)(index)
    finally:
        unmap()  # this process outlives the task, whose cache may then be removed


@lru_cache(maxsize=1)
def _unpickled(file: Path) -> Any:
    return pickle.loads(file.read_bytes())
