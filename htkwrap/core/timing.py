"""Seconds, samples and frames. Every rounding between them is made here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from htkwrap.core.arrays import Ints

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
    """Where analysis frames lie in a signal, by HTK's rules: whole samples and no padding."""

    rate: int
    window_seconds: float = 0.025
    hop_seconds: float = 0.010

    @property
    def window(self) -> int:
        return round(self.window_seconds * HTK_UNITS) * self.rate // HTK_UNITS

    @property
    def hop(self) -> int:
        return round(self.hop_seconds * HTK_UNITS) * self.rate // HTK_UNITS

    @property
    def period(self) -> float:
        """Seconds from one frame to the next, after the hop was cut to whole samples."""
        return self.hop / self.rate

    def count(self, samples: int) -> int:
        return max(0, (samples - self.window) // self.hop + 1)

    def counts(self, samples: Ints) -> Ints:
        return np.array([self.count(each) for each in samples.tolist()], np.int64)

    def frame_at(self, seconds: float) -> int:
        return to_samples(seconds, self.rate) // self.hop
