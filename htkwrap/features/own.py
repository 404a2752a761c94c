"""Takes the user's own frames from a function of the audio."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from htkwrap import audio
from htkwrap.core.arrays import Floats, Samples
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.timing import Grid
from htkwrap.features.extractor import Extractor, cache_frames
from htkwrap.runtime.cache import compute_digest

COUNT = 4


class Probes(NamedTuple):
    """A few real items on which a user's function is tried, to notice that it was edited.

    Made-up audio would not do, since a function may fail on it or find nothing in it.
    """

    clips: list[tuple[audio.Clip, ...]]
    rate: int

    @classmethod
    def choose(cls, speech: audio.AudioBatch) -> Self:
        """Choose items from the shortest to the longest, so that a change to padding or trimming shows."""
        by_length = np.argsort(speech.samples, kind="stable")
        ranks = np.unique(np.linspace(0, len(by_length) - 1, COUNT).astype(int))
        return cls([speech.clips[item] for item in by_length[ranks]], speech.rate)

    def digest_results(
        self, compute: Callable[[Samples, int], object], name: str, version: object
    ) -> str | None:
        """Digest what a function gives for these items. Return None if its results may not be kept."""
        if version is None:
            return None
        try:
            results = [compute(audio.load(clips, self.rate), self.rate) for clips in self.clips]
        except Exception:  # it is raised again if that item is among those asked for
            return None
        return compute_digest([name, str(version), results])


class FunctionFeatures(Extractor):
    """Frames from your own function of the audio.

    Call it with mono samples and their rate to get (frames, size). Frames that the function's padding adds at
    either end are dropped.

    >>> import numpy as np
    >>> import htkwrap
    >>> def power(samples, rate):
    ...     return np.lib.stride_tricks.sliding_window_view(samples, 400)[::160].var(axis=1, keepdims=True)
    >>> htkwrap.FunctionFeatures(function=power, size=1)(np.zeros(16000), rate=16000).shape
    (98, 1)
    """

    function: Callable[[Any, int], Any] = Field(
        exclude=True, description="Takes mono floats from -1 to 1 and their rate, and gives (frames, size)."
    )
    size: int = Field(ge=1, description="The numbers in a frame.")
    window: float = Field(0.025, gt=0, description="Frame length in seconds.")
    hop: float = Field(0.01, gt=0, description="Seconds between frames.")
    version: str | None = Field(
        None,
        description="Frames are cached only under a version, and reused only if a few items still give the "
        "same. Raise it after an edit that affects few items.",
    )
    _probes: Probes | None = None  # of the first speech that it was given, which folds have in common

    @property
    def width(self) -> int:
        return self.size

    @property
    def fingerprint(self) -> object:
        return self._probes and self._fingerprint_on(self._probes)

    def grid(self, rate: int) -> Grid:
        return Grid(rate, self.window, self.hop)

    def compute_frames(self, samples: Samples, rate: int) -> Floats:
        result = self.function(samples.astype(np.float32) / audio.FULL_SCALE, rate)
        try:
            frames = np.asarray(result, np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"The function must give an array of (frames, {self.size}): {error}") from error
        count = self.grid(rate).count_frames(len(samples))
        extra = len(np.atleast_1d(frames)) - count
        if frames.shape[1:] != (self.size,) or not 0 <= extra <= self.window / self.hop + 1:
            raise InputError(
                f"The function gives frames of shape {frames.shape}: expected ({count}, {self.size})."
            )
        if not np.isfinite(frames).all():
            raise InputError("The function gives frames that are not finite.")
        return frames[extra // 2 :][:count]

    def extract(self, speech: audio.AudioBatch, title: str = "Coding") -> Frames:
        probes = Probes.choose(speech)
        self._probes = self._probes or probes
        if fingerprint := self._fingerprint_on(probes):
            return cache_frames(
                "own_frames",
                speech,
                self.grid(speech.rate),
                lambda: self.compute_batch(speech, title),
                fingerprint,
            )
        return Frames.from_arrays(list(self.compute_batch(speech, title)), self.htk_kind)

    def _fingerprint_on(self, probes: Probes) -> object:
        digest = probes.digest_results(
            self.compute_frames, getattr(self.function, "__name__", ""), self.version
        )
        return digest and [digest, self]
