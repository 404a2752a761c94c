"""Frames of speech: those of many utterances as one array, and those that remember their times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from htkwrap.core.arrays import Floats, Ints, Texts
from htkwrap.core.hmms import Segments
from htkwrap.core.timing import Grid


@dataclass(frozen=True, eq=False)
class Frames:
    store: Path | Floats  # float32 rows; a path travels to other workers for free
    spans: Ints  # (utterances, 2): each one's first row and the row after its last
    kind: str
    shift: Floats  # (dimensions,): added to each row as it is read, which is how a gain is applied
    names: Texts  # of the utterances, for messages
    source: str = ""  # stands for the store's content in cache keys

    @classmethod
    def of(cls, utterances: Sequence[Floats], kind: str) -> Self:
        store = np.ascontiguousarray(np.concatenate(utterances, dtype=np.float32))
        spans = spans_of([len(utterance) for utterance in utterances])
        names = np.arange(len(utterances)).astype(str)
        return cls(store, spans, kind, np.zeros(store.shape[1], np.float32), names)

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[Floats]:
        rows = self.rows()
        return (rows[first:stop] + self.shift for first, stop in self.spans)

    @property
    def dimensions(self) -> int:
        return len(self.shift)

    @property
    def lengths(self) -> Ints:
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def key(self) -> object:
        return [self.source or self.store, self.spans, self.kind, self.shift]

    def rows(self) -> Floats:
        """The whole store, without the shift. Always read-only, so that a kernel compiles for one type."""
        store = (
            _mapped(self.store, self.store.stat().st_mtime_ns) if isinstance(self.store, Path) else self.store
        )
        rows = np.ascontiguousarray(store, np.float32).reshape(-1, self.dimensions)
        rows.flags.writeable = False
        return rows

    def take(self, utterances: Ints | slice) -> Self:
        return replace(self, spans=self.spans[utterances], names=self.names[utterances])

    def cut(self, segments: Segments) -> Self:
        """Each segment as an utterance."""
        spans = self.spans[segments.utterance, :1] + np.c_[segments.start, segments.stop]
        return replace(self, spans=spans, names=self.names[segments.utterance])

    def shifted(self, shift: Floats) -> Self:
        return replace(self, shift=(self.shift + shift).astype(np.float32))


@lru_cache(maxsize=8)
def _mapped(path: Path, _modified: int) -> Floats:
    """Kept, since each new mapping would fault all its pages in again."""
    return np.asarray(np.memmap(path, np.float32, "r"))


def spans_of(lengths: Sequence[int] | Ints) -> Ints:
    stops = np.cumsum(lengths, dtype=np.int64)
    return np.column_stack([stops - lengths, stops])


def shards(sizes: Ints, count: int) -> list[slice]:
    """At most `count` runs of neighbouring items, of about equal size."""
    ends = np.cumsum(sizes)
    cuts = np.searchsorted(ends - sizes / 2, np.arange(1, count) * ends[-1] / count)
    return [slice(first, stop) for first, stop in pairwise(sorted({0, *cuts.tolist(), len(sizes)}))]


def unmap() -> None:
    """Lets go of the stores that were read. It frees their pages, and Windows removes no mapped file."""
    _mapped.cache_clear()


class TimedFrames(np.ndarray[Any, np.dtype[np.float32]]):
    """What an extractor returns: an ordinary (frames, dimensions) array, with the `grid` that it was cut on.

    Frames are a whole number of samples apart, so at 22,050 Hz a hop of 10 ms is really 9.977 ms. The grid
    lets an alignment give true times. Slices and arithmetic keep it, and `np.asarray` drops it.
    """

    grid: Grid | None = None

    def __array_finalize__(self, source: Any) -> None:
        self.grid = grid_of_frames(source)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # Without this, a sum or a mean would be an array of no dimensions in place of a number.
        if not array.ndim:
            return np.asarray(array)[()]
        return with_grid(array, self.grid) if array.ndim == self.ndim else np.asarray(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return with_grid, (np.asarray(self), self.grid)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def with_grid(frames: Floats, grid: Grid | None) -> Floats:
    """Return a view of the frames that remembers their grid."""
    timed = frames.view(TimedFrames)
    timed.grid = grid
    return timed


def grid_of_frames(frames: object) -> Grid | None:
    """Return the grid of an extractor's frames, or None for any other array."""
    return frames.grid if isinstance(frames, TimedFrames) else None
