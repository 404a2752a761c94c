"""The cache, the cores, the engine and the display of progress that work under way uses."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from htkwrap.core.errors import BadArgument, InputError, suggestion
from htkwrap.core.frames import unmap
from htkwrap.runtime.cache import Cache, Scratch
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.temporary import private_folder
from htkwrap.runtime.workers import CARRIED, Workers, available_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

ENGINES = ("builtin", "htk", "auto")
DEVICE_PATTERN = r"^(auto|cpu|mps|cuda(:\d\d?)?)$"


@dataclass(frozen=True)
class Runtime:
    cache: Cache = field(default_factory=Cache.default)
    workers: Workers = field(default_factory=lambda: Workers(available_cores()))
    progress: Progress = field(default_factory=Progress)
    engine: str | None = None  # one of ENGINES, once it has been chosen
    device: str = "auto"  # for the encoders that name none
    templates: tuple[tuple[str, str], ...] = ()  # the user's own, as names and sources
    journal: Path | None = None  # collects HTK's files and logs, from cached steps too


def check_device(device: object) -> str:
    """Return the name of a device for encoders, in lower case, or refuse it."""
    name = str(device).strip().lower()
    if not re.fullmatch(DEVICE_PATTERN, name):
        raise BadArgument(f"there is no device '{device}'. Expected auto, cpu, cuda, cuda:1 or mps.")
    return name


def current() -> Runtime:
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
    """Says how work is done within a block, as `with using(jobs=4, cache="scratch"):`.

    `jobs` is the number of cores, all by default; `scheduler` the address of a Dask cluster; `engine` is
    `builtin` (the default), `htk` or `auto`; `cache` the folder for what is computed. `device` is `cpu`,
    `cuda`, `cuda:1` or `mps`, for every encoder whose own is `auto`. Whatever is not named stays as it is.
    `others` are further fields of the `Runtime`.
    """
    for name in others.keys() - vars(current()).keys():
        raise InputError(
            f"using has no '{name}'. {suggestion(name, ['jobs', 'scheduler', 'engine', 'device', 'cache'])}"
        )
    runtime = replace(current(), **others)
    if jobs is not None or scheduler:
        workers = runtime.workers
        jobs = workers.jobs if jobs is None else jobs
        runtime = replace(
            runtime, workers=replace(workers, jobs=jobs, scheduler=scheduler or workers.scheduler)
        )
    if engine is not None:
        if engine not in ENGINES:
            raise InputError(f"there is no engine '{engine}'. {suggestion(str(engine), ENGINES)}")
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


def each_of(title: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Independent pieces of work, such as folds."""
    results = []
    with current().progress.task(title, len(items)) as advance:
        for result in current().workers.map(function, items, holds_gil=True):
            results.append(result)
            advance(1)
    return results


@contextmanager
def scratch_cache() -> Iterator[None]:
    """Make the cache an empty folder, which goes with the block however that ends."""
    with private_folder() as folder, using(cache=Scratch(Path(folder))):
        try:
            yield
        finally:
            unmap()
