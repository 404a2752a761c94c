"""The base class of all that turns audio into frames, and the frames' files in the cache."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.audio import Samples, Speech
from htkwrap.audio.mapping import per_utterance
from htkwrap.audio.waveforms import as_samples
from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames, spans_of, with_grid
from htkwrap.core.settings import Section
from htkwrap.core.timing import Grid
from htkwrap.runtime.context import current

STORE = "frames.f32"


def cached_frames(
    name: str, speech: Speech, grid: Grid, utterances: Callable[[], Iterable[Floats]], fingerprint: object
) -> Frames:
    """Frames that neither engine codes. They stay valid for as long as the audio and the `fingerprint` do."""
    folder = current().cache.step(
        name, [speech.key, grid], lambda folder: write_frames(folder, utterances()), fingerprint
    )
    return read_frames(folder, grid.counts(speech.samples), "USER", np.array(speech.names))


def side_by_side(streams: Sequence[Frames]) -> Frames:
    if len(streams) == 1:
        return streams[0]
    joined = map(np.hstack, zip(*streams, strict=True))
    folder = current().cache.step(
        "join", [stream.key for stream in streams], lambda folder: write_frames(folder, joined)
    )
    return read_frames(folder, streams[0].lengths, "USER", streams[0].names)


def only(frames: Frames, kept: Sequence[Mask]) -> Frames:
    """The frames that each utterance's mask keeps."""
    flat = np.concatenate(kept)
    if flat.all():
        return frames
    chosen = (rows[mask] for rows, mask in zip(frames, kept, strict=True))
    folder = current().cache.step("select", [frames.key, flat], lambda folder: write_frames(folder, chosen))
    return read_frames(folder, np.array([np.count_nonzero(mask) for mask in kept]), frames.kind, frames.names)


def write_frames(folder: Path, utterances: Iterable[Floats]) -> None:
    with (folder / STORE).open("wb", buffering=1 << 20) as file:
        for frames in utterances:
            file.write(np.ascontiguousarray(frames, np.float32).data)


def read_frames(folder: Path, lengths: Ints, kind: str, names: Texts) -> Frames:
    dimensions = (folder / STORE).stat().st_size // (4 * int(lengths.sum()))
    return Frames(
        folder / STORE, spans_of(lengths), kind, np.zeros(dimensions, np.float32), names, folder.name
    )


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
