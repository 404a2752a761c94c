"""Audio cut into the chunks that an encoder hears at once, and brought to its rate and to one level."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import soxr

from htkwrap.arrays import Floats
from htkwrap.audio import Samples
from htkwrap.audio.loudness import loud_power
from htkwrap.timing import Grid

GRID = Grid(16000, 0.025, 0.020)  # of most encoders
CONTEXT = 0.1  # the share of a chunk, at either end, that is heard only as context for the rest
LEVEL = 0.1  # RMS, of full scale


class Chunk(NamedTuple):
    samples: Samples
    rate: int
    kept: slice  # of its frames
    last: bool  # of its utterance

    def prepared(self, grid: Grid) -> Floats:
        """At the encoder's rate and the standard level, and long enough for as many frames as at its own."""
        samples = self.samples.astype(np.float32)
        if self.rate != grid.rate:
            samples = soxr.resample(samples, self.rate, grid.rate)
        frames = replace(grid, rate=self.rate).count(len(self.samples))
        needed = (frames - 1) * grid.hop + grid.window
        return levelled(np.pad(samples - samples.mean(), (0, max(0, needed - len(samples)))), grid.hop)


def chunks(samples: Samples, grid: Grid, seconds: float) -> Iterator[Chunk]:
    """Overlapping chunks of at most `seconds`, whose kept frames are together those of `grid`."""
    count, longest = grid.count(len(samples)), max(1, int(seconds / grid.hop_seconds) - 1)
    if count <= longest:
        yield Chunk(samples, grid.rate, slice(0, count), True)
        return
    context = round(CONTEXT * longest)
    pieces = -(-count // (longest - 2 * context))
    for first, stop in pairwise(count * index // pieces for index in range(pieces + 1)):
        start, end = max(0, first - context), min(count, stop + context)
        heard = samples[start * grid.hop : (end - 1) * grid.hop + grid.window]
        yield Chunk(heard, grid.rate, slice(first - start, stop - start), stop == count)


def levelled(samples: Floats, hop: int) -> Floats:
    whole = len(samples) // hop * hop
    powers = np.asarray(np.mean(samples[:whole].reshape(-1, hop) ** 2, axis=1, dtype=np.float64))
    gain = LEVEL / np.sqrt(max(loud_power(powers), 1.0))  # never from below one bit
    return np.asarray(samples * float(gain))
