"""Containers for frames of features: many utterances in one array, and one with its frames' times."""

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
    """The frames of many utterances, as spans of rows in one array or file.

    Selecting, cutting and shifting copy no frames. Iterating gives each utterance as (frames, dimensions).
    """

    store: Path | Floats  # float32 rows; a path travels to other workers for free
    spans: Ints  # (utterances, 2): each one's first row and the row after its last
    kind: str
    shift: Floats  # (dimensions,): added to each row as it is read, which is how a gain is applied
    names: Texts  # of the utterances, for messages
    source: str = ""  # stands for the store's content in cache keys

    @classmethod
    def from_arrays(cls, utterances: Sequence[Floats], kind: str) -> Self:
        """Gather utterances, each given as (frames, dimensions), into one store."""
        store = np.ascontiguousarray(np.concatenate(utterances, dtype=np.float32))
        spans = lengths_to_spans([len(utterance) for utterance in utterances])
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
        """The number of frames in each utterance."""
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def key(self) -> object:
        """What stands for these frames in a cache key."""
        return [self.source or self.store, self.spans, self.kind, self.shift]

    def rows(self) -> Floats:
        """Return the whole store, without the shift.

        It is always read-only, so a kernel compiles for one type.
        """
        store = (
            _map_store(self.store, self.store.stat().st_mtime_ns)
            if isinstance(self.store, Path)
            else self.store
        )
        rows = np.ascontiguousarray(store, np.float32).reshape(-1, self.dimensions)
        rows.flags.writeable = False
        return rows

    def take(self, utterances: Ints | slice) -> Self:
        """Select utterances by their indices."""
        return replace(self, spans=self.spans[utterances], names=self.names[utterances])

    def cut(self, segments: Segments) -> Self:
        """Make an utterance of each segment."""
        spans = self.spans[segments.utterance, :1] + np.c_[segments.start, segments.stop]
        return replace(self, spans=spans, names=self.names[segments.utterance])

    def add_shift(self, shift: Floats) -> Self:
        """Return the same frames with `shift`, one number for each dimension, added to every row."""
        return replace(self, shift=(self.shift + shift).astype(np.float32))


@lru_cache(maxsize=8)
def _map_store(path: Path, _modified: int) -> Floats:
    """Map a file of frames into memory.

    It is kept, since each new mapping would fault all its pages in again.
    """
    return np.asarray(np.memmap(path, np.float32, "r"))


def lengths_to_spans(lengths: Sequence[int] | Ints) -> Ints:
    """Lay items of these lengths end to end, and return each one's start and stop.

    >>> lengths_to_spans([2, 3]).tolist()
    [[0, 2], [2, 5]]
    """
    stops = np.cumsum(lengths, dtype=np.int64)
    return np.column_stack([stops - lengths, stops])


def split_into_shards(sizes: Ints, count: int) -> list[slice]:
    """Divide items into at most `count` runs of neighbours, whose total sizes are about equal."""
    ends = np.cumsum(sizes)
    cuts = np.searchsorted(ends - sizes / 2, np.arange(1, count) * ends[-1] / count)
    return [slice(first, stop) for first, stop in pairwise(sorted({0, *cuts.tolist(), len(sizes)}))]


def unmap_stores() -> None:
    """Let go of the stores that were read. This frees their pages, and Windows removes no mapped file."""
    _map_store.cache_clear()


class TimedFrames(np.ndarray[Any, np.dtype[np.float32]]):
    """An ordinary (frames, dimensions) array that also has the `grid` on which it was cut.

    Extractors return it.

    Frames are a whole number of samples apart, so at 22,050 Hz a hop of 10 ms is really 9.977 ms. The grid
    lets an alignment give true times. Slices and arithmetic keep it, and `np.asarray` drops it.
    """

    grid: Grid | None = None

    def __array_finalize__(self, source: Any) -> None:
        self.grid = get_grid(source)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # Without this, a sum or a mean would be an array of no dimensions in place of a number.
        if not array.ndim:
            return np.asarray(array)[()]
        return attach_grid(array, self.grid) if array.ndim == self.ndim else np.asarray(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return attach_grid, (np.asarray(self), self.grid)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def attach_grid(frames: Floats, grid: Grid | None) -> Floats:
    """Return a view of the frames that remembers their grid."""
    timed = frames.view(TimedFrames)
    timed.grid = grid
    return timed


def get_grid(frames: object) -> Grid | None:
    """Return the grid of an extractor's frames, or None for any other array."""
    return frames.grid if isinstance(frames, TimedFrames) else None
