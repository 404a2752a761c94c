"""The user's own frames, from a function of the audio."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from htkwrap import audio
from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.timing import Grid
from htkwrap.features.extractor import Extractor, cached_frames
from htkwrap.runtime.digests import digest

COUNT = 4


class Probes(NamedTuple):
    """Real items, since a function may fail on made-up audio or find nothing in it."""

    clips: list[tuple[audio.Clip, ...]]
    rate: int

    @classmethod
    def of(cls, speech: audio.Speech) -> Self:
        """From the shortest to the longest, so that a change to padding or trimming shows."""
        by_length = np.argsort(speech.samples, kind="stable")
        places = np.unique(np.linspace(0, len(by_length) - 1, COUNT).astype(int))
        return cls([speech.clips[item] for item in by_length[places]], speech.rate)

    def fingerprint(
        self, compute: Callable[[audio.Samples, int], object], name: str, version: object
    ) -> str | None:
        """None if the function's results may not be kept."""
        if version is None:
            return None
        try:
            results = [compute(audio.load(clips, self.rate), self.rate) for clips in self.clips]
        except Exception:  # it is raised again if that item is among those asked for
            return None
        return digest([name, str(version), results])


class FunctionFeatures(Extractor):
    """`function(samples, rate)` takes mono floats from -1 to 1, and gives (frames, `size`) every `hop`
    seconds.

    Frames that padding adds at either end are dropped. They are kept in the cache only under a `version`,
    and reused only if a few items still give the same. Raise it after an edit that affects few items.
    """

    function: Callable[[Any, int], Any] = Field(exclude=True)
    size: int = Field(ge=1)
    window: float = Field(0.025, gt=0)
    hop: float = Field(0.01, gt=0)
    version: str | None = None
    _probes: Probes | None = None  # of the first speech that it was given, which folds have in common

    @property
    def width(self) -> int:
        return self.size

    @property
    def fingerprint(self) -> object:
        return self._probes and self._fingerprint_on(self._probes)

    def grid(self, rate: int) -> Grid:
        return Grid(rate, self.window, self.hop)

    def frames(self, samples: audio.Samples, rate: int) -> Floats:
        found = self.function(samples.astype(np.float32) / audio.FULL_SCALE, rate)
        try:
            frames = np.asarray(found, np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"The function must give an array of (frames, {self.size}): {error}") from error
        count = self.grid(rate).count(len(samples))
        extra = len(np.atleast_1d(frames)) - count
        if frames.shape[1:] != (self.size,) or not 0 <= extra <= self.window / self.hop + 1:
            raise InputError(
                f"The function gives frames of shape {frames.shape}: expected ({count}, {self.size})."
            )
        if not np.isfinite(frames).all():
            raise InputError("The function gives frames that are not finite.")
        return frames[extra // 2 :][:count]

    def extract(self, speech: audio.Speech, title: str = "Coding") -> Frames:
        probes = Probes.of(speech)
        self._probes = self._probes or probes
        if fingerprint := self._fingerprint_on(probes):
            return cached_frames(
                "own_frames", speech, self.grid(speech.rate), lambda: self.each(speech, title), fingerprint
            )
        return Frames.of(list(self.each(speech, title)), self.htk_kind)

    def _fingerprint_on(self, probes: Probes) -> object:
        found = probes.fingerprint(self.frames, getattr(self.function, "__name__", ""), self.version)
        return found and [found, self]
