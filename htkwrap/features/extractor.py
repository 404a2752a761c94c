"""What every kind of feature is: a function from samples to frames, with a width, a hop and a fingerprint."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.arrays import Floats
from htkwrap.audio import Samples, Speech
from htkwrap.audio.mapping import per_utterance
from htkwrap.audio.waveforms import as_samples
from htkwrap.errors import InputError
from htkwrap.features.streams import cached_frames
from htkwrap.frames import Frames
from htkwrap.hmm.timed_frames import with_grid
from htkwrap.settings import Section
from htkwrap.timing import Grid


class Extractor(Section):
    @property
    @abstractmethod
    def width(self) -> int:
        """How many numbers a frame has."""

    @property
    @abstractmethod
    def fingerprint(self) -> object:
        """Its settings and the version of its code: what stands for it in the cache."""

    @property
    def htk_kind(self) -> str:
        return "USER"

    @property
    def hears_level(self) -> bool:
        """Whether its frames change with the recording's gain."""
        return False

    @abstractmethod
    def grid(self, rate: int) -> Grid:
        """Where its frames lie in audio of this rate."""

    @abstractmethod
    def frames(self, samples: Samples, rate: int) -> Floats:
        """(grid.count(samples), width), of 16-bit samples that fill at least one window."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """For scikit-learn, whose searches then reach the settings, as `features__channels`."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    def set_params(self, **settings: Any) -> Self:
        vars(self).update(vars(type(self)(**self.get_params() | settings)))
        return self

    def __sklearn_clone__(self) -> Self:
        return self.model_copy()

    def __call__(self, samples: ArrayLike, rate: int = 16000) -> Floats:
        """Compute float32 (frames, width) from mono `samples` at `rate` Hz.

        The samples are floats from -1 to 1, or 16-bit integers.
        """
        checked = as_samples(samples, rate)
        grid = self.grid(int(rate))
        if len(checked) < grid.window:
            raise InputError(f"{len(checked)} samples give no frame: a window has {grid.window}.")
        return with_grid(np.asarray(self.frames(checked, int(rate)), np.float32), grid)

    def extract(self, speech: Speech, title: str = "Coding") -> Frames:
        """The frames of many utterances, computed on all cores and kept in the cache."""
        name, grid = type(self).__name__.lower(), self.grid(speech.rate)
        return cached_frames(name, speech, grid, lambda: self.each(speech, title), self.fingerprint)

    def each(self, speech: Speech, title: str) -> Iterator[Floats]:
        rate = speech.rate
        return per_utterance(speech, lambda samples: self.frames(samples, rate), title)

    def amplified(self, frames: Frames, decibels: float) -> Frames:
        """As if the samples had been scaled. Most features do not depend on the level."""
        return frames
