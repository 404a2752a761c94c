"""An array of frames that remembers how far apart in time they lie."""

from typing import Any

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.timing import Grid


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
