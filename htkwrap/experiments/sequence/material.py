"""What is measured in the audio of a sequence experiment, and which of its frames are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.data.audio import Samples, Speech
from htkwrap.experiments.sequence.settings import Silence
from htkwrap.features.extractor import Extractor
from htkwrap.features.streams import cached_frames, only, per_utterance, side_by_side
from htkwrap.features.voice.contours import COLUMNS, Contours
from htkwrap.features.voice.energy import DIGITAL_SILENCE
from htkwrap.frames import Frames
from htkwrap.models import Segments
from htkwrap.runtime.digests import source_digest
from htkwrap.timing import Grid

SCALE_PERCENTILES = (1, 99.9)  # of the frames' levels: 0 and 1 on the corpus's scale of energy


@dataclass(frozen=True, eq=False)
class Material:
    frames: Frames
    voice: Frames  # the contours, then their three masks
    grid: Grid
    seconds: Floats  # of each item
    eligible: Sequence[Mask]  # time without a label is not

    @classmethod
    def of(cls, speech: Speech, codings: Mapping[str, Extractor]) -> Self:
        streams = [each.extract(speech, f"Coding {name}") for name, each in codings.items()]
        grid = next(iter(codings.values())).grid(speech.rate)
        traced = partial(per_utterance, speech, partial(_voice_frames, grid), "Measuring the voice")
        voice = cached_frames("contours", speech, grid, traced, source_digest("features/voice", "kernels"))
        eligible = [np.ones(length, bool) for length in voice.lengths]
        return cls(side_by_side(streams), voice, grid, speech.samples / speech.rate, eligible)

    def contours(self, items: Ints) -> list[Contours]:
        rows = self.voice.rows()
        return [
            Contours(own[:, :-3], own[:, -3] > 0, own[:, -2] > 0, own[:, -1] > 0, self.grid.period)
            for own in (rows[first:stop] for first, stop in self.voice.spans[items])
        ]

    def threshold(self, silence: Silence, items: Ints) -> float:
        """For fixed silence removal, in dB. Whole ones, so that most folds share their frames."""
        if silence.method != "fixed":
            return 0.0
        levels = np.concatenate([each.values[:, COLUMNS["level"]] for each in self.contours(items)])
        low, high = np.percentile(levels[levels > DIGITAL_SILENCE], SCALE_PERCENTILES)
        return float(round(low + silence.threshold * (high - low)))

    def without_silence(self, method: str, threshold: float, states: int) -> "Kept":
        """An item that would be left with too few frames stays whole."""
        masks = []
        for contours, eligible in zip(self.contours(np.arange(len(self.frames))), self.eligible, strict=True):
            loud = contours.values[:, COLUMNS["level"]] >= threshold if method == "fixed" else contours.speech
            choices = [eligible] if method == "none" else [eligible & loud, eligible]
            masks.append(
                next((mask for mask in choices if np.count_nonzero(mask) >= states), np.ones_like(eligible))
            )
        return Kept(only(self.frames, masks), np.flatnonzero(np.concatenate(masks)), self.frames.spans)


@dataclass(frozen=True, eq=False)
class Kept:
    """The frames that silence removal leaves, and the way between their numbers and the original ones."""

    frames: Frames
    rows: Ints  # of the original store
    original: Ints  # each item's span there

    def take(self, items: Ints) -> Self:
        return type(self)(self.frames.take(items), self.rows, self.original[items])

    def from_original(self, segments: Segments) -> Segments:
        """A segment that was all silence has no frames left."""
        first = self.original[segments.utterance, 0]
        kept_first = self.frames.spans[segments.utterance, 0]
        start, stop = (
            np.searchsorted(self.rows, first + edge) - kept_first for edge in (segments.start, segments.stop)
        )
        return replace(segments, start=start, stop=stop)

    def to_original(self, segments: Segments) -> Segments:
        """Removed silence goes with the nearest kept frame."""
        (first, stop) = self.original[segments.utterance].T
        (kept_first, kept_stop) = self.frames.spans[segments.utterance].T

        def edge(frames: Ints) -> Ints:
            row = kept_first + frames
            between = (self.rows[row - 1] + self.rows[row.clip(max=len(self.rows) - 1)] + 1) // 2
            edges = np.select([row == kept_first, row == kept_stop], [first, stop], between)
            return np.asarray(edges - first)

        return replace(segments, start=edge(segments.start), stop=edge(segments.stop))


def _voice_frames(grid: Grid, samples: Samples) -> Floats:
    contours = Contours.trace(samples, grid)
    return np.column_stack([contours.values, contours.speech, contours.voiced, contours.nucleus])
