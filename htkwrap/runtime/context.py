"""The cache, the cores and the engine that work in progress uses. None of them changes a result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from htkwrap.runtime.cache import Cache
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import CARRIED, Workers, available_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Runtime:
    cache: Cache = field(default_factory=Cache.default)
    workers: Workers = field(default_factory=lambda: Workers(available_cores()))
    progress: Progress = field(default_factory=Progress)
    engine: str = "builtin"  # or htk, or auto
    templates: tuple[tuple[str, str], ...] = ()  # the user's own, as names and sources
    journal: Path | None = None  # collects HTK's files and logs, from cached steps too


def current() -> Runtime:
    return CARRIED.get() or Runtime()


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Changes fields of the `Runtime` within a block, and for the workers that the block starts."""
    token = CARRIED.set(replace(current(), **changes))
    try:
        yield
    finally:
        CARRIED.reset(token)


def each_of(title: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Independent pieces of work, such as folds."""
    results = []
    with current().progress.task(title, len(items)) as advance:
        for result in current().workers.map_python(function, items):
            results.append(result)
            advance(1)
    return results
