"""Converts between seconds, samples and frames. Every rounding between them is made here."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from htkwrap.core.arrays import Floats, Ints

HTK_UNITS = 10_000_000  # in a second
MOST_SAMPLES = 2**53  # up to which a float counts exactly


class Span(NamedTuple):
    """A labelled stretch of time, in seconds."""

    start: float
    end: float
    label: str


def to_samples(seconds: float, rate: int) -> int:
    """Round a time to whole samples. One that is too large to count still lies outside of any audio."""
    return round(min(max(seconds * rate, -MOST_SAMPLES), MOST_SAMPLES))


@dataclass(frozen=True)
class Grid:
    """Where analysis frames lie in a signal, by HTK's rules: whole samples and no padding.

    >>> grid = Grid(rate=16000)
    >>> grid.window, grid.hop, grid.count_frames(16000)
    (400, 160, 98)
    """

    rate: int
    window_seconds: float = 0.025
    hop_seconds: float = 0.010

    @cached_property
    def window(self) -> int:
        """The samples in a frame."""
        return round(self.window_seconds * HTK_UNITS) * self.rate // HTK_UNITS

    @cached_property
    def hop(self) -> int:
        """The samples from one frame to the next."""
        return round(self.hop_seconds * HTK_UNITS) * self.rate // HTK_UNITS

    @property
    def period(self) -> float:
        """The seconds from one frame to the next, after the hop was cut to whole samples."""
        return self.hop / self.rate

    def count_frames(self, samples: int) -> int:
        """Count the frames in a signal of so many samples."""
        return max(0, (samples - self.window) // self.hop + 1)

    def count_frames_of_all(self, samples: Ints) -> Ints:
        """Count the frames in each of several signals."""
        return np.fromiter(map(self.count_frames, samples.tolist()), np.int64)

    def seconds_to_frame(self, seconds: float) -> int:
        """Return the index of the last frame that starts at or before a time."""
        return to_samples(seconds, self.rate) // self.hop

    def find_frames(self, seconds: Floats) -> Ints:
        """Return the frame of each of many times, as `seconds_to_frame` does."""
        return np.rint(seconds * self.rate).clip(-MOST_SAMPLES, MOST_SAMPLES).astype(np.int64) // self.hop
