"""The cache, cores, engine and progress display that the work under way uses. `using` changes them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from htkwrap.core.errors import BadArgument, InputError, suggest
from htkwrap.core.frames import unmap_stores
from htkwrap.runtime.cache import Cache, Scratch
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.temporary import make_private_folder
from htkwrap.runtime.workers import CARRIED, Workers, count_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

ENGINES = ("builtin", "htk", "auto")
DEVICE_PATTERN = r"^(auto|cpu|mps|cuda(:\d\d?)?)$"


@dataclass(frozen=True)
class Runtime:
    """Everything that says how work is done, and changes none of its results."""

    cache: Cache = field(default_factory=Cache.default)
    workers: Workers = field(default_factory=lambda: Workers(count_cores()))
    progress: Progress = field(default_factory=Progress)
    engine: str | None = None  # one of ENGINES, once it has been chosen
    device: str = "auto"  # for the encoders that name none
    templates: tuple[tuple[str, str], ...] = ()  # the user's own, as names and sources
    journal: Path | None = None  # collects HTK's logs, from cached steps too


def check_device(device: object) -> str:
    """Return the name of a device for encoders, in lower case, or refuse it."""
    name = str(device).strip().lower()
    if not re.fullmatch(DEVICE_PATTERN, name):
        raise BadArgument(f"there is no device '{device}'. Expected auto, cpu, cuda, cuda:1 or mps.")
    return name


def get_runtime() -> Runtime:
    """Return the runtime that the innermost `using` block set, or else the default one."""
    return CARRIED.get() or Runtime()


@contextmanager
def using(
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    engine: str | None = None,
    device: str | None = None,
    cache: Cache | str | os.PathLike[str] | None = None,
    **others: Any,
) -> Iterator[None]:
    """Set how work is done within a `with` block. Whatever is not named stays as it is.

    Args:
        jobs: The number of cores. By default all are used.
        scheduler: The address of a Dask cluster.
        engine: `builtin` (the default), `htk`, or `auto` for HTK where it is installed.
        device: `cpu`, `cuda`, `cuda:1` or `mps`, for every encoder whose own device is `auto`.
        cache: The folder in which computed results are kept.
        others: Further fields of the runtime, for htkwrap's own use.

    >>> import htkwrap
    >>> with htkwrap.using(jobs=1, engine="builtin"):
    ...     htkwrap.Mfcc()([0.0, 0.1] * 8000, rate=16000).shape
    (98, 39)
    """
    for name in others.keys() - vars(get_runtime()).keys():
        raise InputError(
            f"using has no '{name}'. {suggest(name, ['jobs', 'scheduler', 'engine', 'device', 'cache'])}"
        )
    runtime = replace(get_runtime(), **others)
    if jobs is not None or scheduler:
        workers = runtime.workers
        jobs = workers.jobs if jobs is None else jobs
        runtime = replace(
            runtime, workers=replace(workers, jobs=jobs, scheduler=scheduler or workers.scheduler)
        )
    if engine is not None:
        if engine not in ENGINES:
            raise InputError(f"there is no engine '{engine}'. {suggest(str(engine), ENGINES)}")
        runtime = replace(runtime, engine=engine)
    if device is not None:
        runtime = replace(runtime, device=check_device(device))
    if cache is not None:
        runtime = replace(
            runtime, cache=cache if isinstance(cache, Cache) else Cache(Path(cache).expanduser().absolute())
        )
    token = CARRIED.set(runtime)
    try:
        yield
    finally:
        CARRIED.reset(token)


def map_with_progress(title: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply a function to independent items, such as folds, on all workers, and show `title` meanwhile."""
    results = []
    with get_runtime().progress.task(title, len(items)) as advance:
        for result in get_runtime().workers.map(function, items, holds_gil=True):
            results.append(result)
            advance(1)
    return results


@contextmanager
def use_scratch_cache() -> Iterator[None]:
    """Make the cache an empty folder, which goes with the block however that ends."""
    with make_private_folder() as folder, using(cache=Scratch(Path(folder))):
        try:
            yield
        finally:
            unmap_stores()
