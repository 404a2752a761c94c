"""Defines `Extractor`, the base class of all that turns audio into frames, and keeps frames in the cache."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.audio import AudioBatch, as_samples, map_utterances
from htkwrap.core.arrays import Floats, Ints, Mask, Samples, Texts
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames, attach_grid, lengths_to_spans
from htkwrap.core.settings import Section
from htkwrap.core.timing import Grid
from htkwrap.runtime.context import get_runtime

STORE = "frames.f32"


def cache_frames(
    name: str, speech: AudioBatch, grid: Grid, utterances: Callable[[], Iterable[Floats]], fingerprint: object
) -> Frames:
    """Cache frames that no engine codes, for as long as the audio and the `fingerprint` stay the same."""
    folder = get_runtime().cache.step(
        name, [speech.key, grid], lambda folder: write_frames(folder, utterances()), fingerprint
    )
    return read_frames(folder, grid.count_frames_of_all(speech.samples), "USER", np.array(speech.names))


def join_streams(streams: Sequence[Frames]) -> Frames:
    """Put several streams of the same utterances side by side, as one wider frame."""
    if len(streams) == 1:
        return streams[0]
    joined = map(np.hstack, zip(*streams, strict=True))
    folder = get_runtime().cache.step(
        "join", [stream.key for stream in streams], lambda folder: write_frames(folder, joined)
    )
    return read_frames(folder, streams[0].lengths, "USER", streams[0].names)


def select_frames(frames: Frames, kept: Sequence[Mask]) -> Frames:
    """Keep the frames that each utterance's mask marks."""
    flat = np.concatenate(kept)
    if flat.all():
        return frames
    chosen = (rows[mask] for rows, mask in zip(frames, kept, strict=True))
    folder = get_runtime().cache.step(
        "select", [frames.key, flat], lambda folder: write_frames(folder, chosen)
    )
    return read_frames(folder, np.array([np.count_nonzero(mask) for mask in kept]), frames.kind, frames.names)


def write_frames(folder: Path, utterances: Iterable[Floats]) -> None:
    """Write the utterances' frames one after the other into a folder's store."""
    with (folder / STORE).open("wb", buffering=1 << 20) as file:
        for frames in utterances:
            file.write(np.ascontiguousarray(frames, np.float32).data)


def read_frames(folder: Path, lengths: Ints, kind: str, names: Texts) -> Frames:
    """Open a folder's store as `Frames`, without reading it."""
    dimensions = (folder / STORE).stat().st_size // (4 * int(lengths.sum()))
    return Frames(
        folder / STORE, lengths_to_spans(lengths), kind, np.zeros(dimensions, np.float32), names, folder.name
    )


class Extractor(Section):
    """Turns samples into frames. A subclass gives `width`, `fingerprint`, `grid` and `compute_frames`."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features in a frame."""

    @property
    @abstractmethod
    def fingerprint(self) -> object:
        """What stands for it in cache keys: its settings and the version of its code."""

    @property
    def htk_kind(self) -> str:
        """HTK's name for its features."""
        return "USER"

    @property
    def hears_level(self) -> bool:
        """Whether its frames change with the recording's gain."""
        return False

    @abstractmethod
    def grid(self, rate: int) -> Grid:
        """Return where its frames lie in audio of this rate."""

    @abstractmethod
    def compute_frames(self, samples: Samples, rate: int) -> Floats:
        """Compute (frames, width) from 16-bit samples that fill at least one window."""

    def describe(self) -> str:
        """Say for a run's method section what its frames are, in words that follow "The features were".

        By default that is the class's name and all of its settings.
        """
        settings = "".join(f", {key} {value}" for key, value in self.model_dump(exclude_none=True).items())
        return f"{self.width} features of {type(self).__name__}{settings}"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings for scikit-learn, whose searches then reach them as `features__channels`."""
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
        return attach_grid(np.asarray(self.compute_frames(checked, int(rate)), np.float32), grid)

    def extract(self, speech: AudioBatch, title: str = "Coding") -> Frames:
        """Compute the frames of many utterances on all cores, and keep them in the cache."""
        name, grid = type(self).__name__.lower(), self.grid(speech.rate)
        return cache_frames(name, speech, grid, lambda: self.compute_batch(speech, title), self.fingerprint)

    def compute_batch(self, speech: AudioBatch, title: str) -> Iterator[Floats]:
        """Yield the frames of each utterance, without the cache.

        `title` names the work in the progress display.
        """
        rate = speech.rate
        return map_utterances(speech, lambda samples: self.compute_frames(samples, rate), title)

    def apply_gain(self, frames: Frames, decibels: float) -> Frames:
        """Change frames as if the samples had been scaled. Most features do not depend on the level."""
        return frames
