"""Recordings as frames, with their speaking rates, and without the silence that the HMMs do not see."""

from bisect import bisect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np
from scipy.ndimage import maximum_filter1d

from htkwrap.audio import Samples
from htkwrap.audio.mapping import per_utterance
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames, spans_of
from htkwrap.core.hmms import Segments
from htkwrap.core.timing import Grid, Span
from htkwrap.data.turns import Turns, times_of
from htkwrap.data.utterance import Utterance
from htkwrap.features.extractor import Extractor, cached_frames, only, side_by_side
from htkwrap.features.projection import Projection
from htkwrap.features.voice.contours import COLUMNS, DIGITAL_SILENCE, Contours
from htkwrap.htk.dictionary import words_of
from htkwrap.runtime.digests import source_digest
from htkwrap.sequence.settings import Silence

Result = TypeVar("Result")

LOUDER_SHARE = 0.25  # of the frames

USUAL_SYLLABLES_PER_WORD = 1.5  # where no transcript tells

REACH = 6  # frames to either side that a sample sways, through the window, the deltas and the accelerations
LONGEST_DROPOUT = 0.2  # seconds of digital silence in an item that are not yet a pause
SCALE_PERCENTILES = (1, 99.9)  # of the frames' levels: 0 and 1 on the corpus's scale of energy


@dataclass(frozen=True, eq=False)
class Recordings:
    """Each turn is analysed alone. An item's frames are those of its turns, one after the other."""

    frames: Frames
    voice: Frames  # the contours, then their three masks
    grid: Grid
    turns: Segments  # in the frames of their items
    times: Floats  # (turns, 2): in the seconds of their items
    has_gaps: Mask  # of the items

    @classmethod
    def of(cls, turns: Turns, names: Sequence[str], features: Mapping[str, Extractor], states: int) -> Self:
        """`names` has one for each item. An item without a turn that is long enough has no frames."""
        grid = grid_of(features, turns.speech.rate)
        turns = audible(turns, grid, states)
        if not len(turns):
            raise InputError("None of these recordings holds any speech.")
        speech, lengths = turns.speech, grid.counts(turns.speech.samples)
        streams = [feature.extract(speech, f"Coding {name}") for name, feature in features.items()]
        traced = partial(per_utterance, speech, partial(_voice_frames, grid), "Measuring the voice")
        fingerprint = source_digest("sequence/recordings.py", "features/voice", "kernels")
        voice = cached_frames("contours", speech, grid, traced, fingerprint)

        items = spans_of(np.bincount(turns.item, lengths, len(names)).astype(np.int64))
        by_item = partial(replace, spans=items, names=np.array(names))
        within_items = spans_of(lengths) - items[turns.item, :1]
        places = Segments.from_rows(np.c_[turns.item, within_items, np.zeros_like(lengths)])
        has_gaps = np.bincount(turns.item, turns.is_part, len(names)) > 0
        return cls(by_item(side_by_side(streams)), by_item(voice), grid, places, turns.times, has_gaps)

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def contours(self) -> list[Contours]:
        """Of each item."""
        rows = self.voice.rows()
        values, (speech, voiced, nucleus) = rows[:, :-3], np.ascontiguousarray(rows[:, -3:].T) > 0
        whole = Contours(values, speech, voiced, nucleus, self.grid.period)
        return [whole[first:stop] for first, stop in self.voice.spans.tolist()]

    def __getstate__(self) -> dict[str, object]:
        """Another worker maps the frames itself."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def measured(self, measure: Callable[..., Result], *arguments: Hashable) -> Result:
        """`measure(self, *arguments)`, computed only once, since every fold asks for it again."""
        if (key := (measure, arguments)) not in self._measured:
            self._measured[key] = measure(self, *arguments)
        return cast(Result, self._measured[key])

    @cached_property
    def _measured(self) -> dict[Hashable, object]:
        return {}

    def frames_at(self, item: int, seconds: Floats) -> Ints:
        """The item's frames at these times. A time between turns is the end of the one before."""
        own = self._places_of(item)
        starts, turns = self.times[own, 0], self.turns[own]
        if not len(turns):
            return np.zeros(np.shape(seconds), np.int64)
        turn = (np.searchsorted(starts, seconds, "right") - 1).clip(min=0)
        inside = np.rint((seconds - starts[turn]) * self.grid.rate).astype(np.int64) // self.grid.hop
        return np.asarray(turns.start[turn] + inside.clip(0, turns.lengths[turn]))

    def mask(self, item: int, spans: Sequence[Span]) -> Mask:
        """Which of the item's frames lie in any of the spans."""
        mask = np.zeros(self.frames.lengths[item], bool)
        for first, stop in self.frames_at(item, times_of(spans)):
            mask[first:stop] = True
        return mask

    def labelled(self, timelines: Sequence[Sequence[Span]], labels: Sequence[str]) -> Segments:
        """Each turn's emotions, which fill it. One outside `labels` is another system's, and is left out."""
        rows = []
        for item, timeline in enumerate(timelines):
            times, own = times_of(timeline), self._places_of(item)
            changes = self.frames_at(item, (times[:-1, 1] + times[1:, 0]) / 2).tolist()
            for (start, end), first, stop in zip(
                self.times[own], self.turns.start[own], self.turns.stop[own], strict=True
            ):
                inside = range(
                    np.searchsorted(times[:, 1], start, "right"), np.searchsorted(times[:, 0], end)
                )
                edges = [first, *changes[inside.start : inside.stop - 1], stop]
                rows += [
                    (item, edges[n], edges[n + 1], labels.index(timeline[span].label))
                    for n, span in enumerate(inside)
                    if timeline[span].label in labels
                ]
        segments = Segments.from_rows(rows)
        return segments.merged(~self.opens_turn(segments))

    def turns_of(self, item: int) -> list[range]:
        """The frames of each."""
        own = self._places_of(item)
        return list(map(range, self.turns.start[own].tolist(), self.turns.stop[own].tolist()))

    def opens_turn(self, segments: Segments) -> Mask:
        return np.isin(self._rows(segments.utterance, segments.start), self._turn_rows)

    def split_at_turns(self, stretches: Segments) -> Segments:
        """Stretches that fill their items, parted where a turn ends."""
        starts = self._rows(stretches.utterance, stretches.start)
        cuts = np.union1d(starts, self._turn_rows[np.isin(self.turns.utterance, stretches.utterance)])
        parts = stretches[np.searchsorted(starts, cuts, "right") - 1]
        start = cuts - self.frames.spans[parts.utterance, 0]
        stop = np.where(np.roll(start, -1) == 0, parts.stop, np.roll(start, -1))
        return replace(parts, start=start, stop=stop)

    def seconds(self, stretches: Segments) -> Floats:
        """(stretches, 2): when each starts and ends in its item's audio."""
        last_frames = self._rows(stretches.utterance, stretches.stop - 1)
        first = (
            np.searchsorted(self._turn_rows, self._rows(stretches.utterance, stretches.start), "right") - 1
        )
        last = np.searchsorted(self._turn_rows, last_frames, "right") - 1
        start = self.times[first, 0] + (stretches.start - self.turns.start[first]) * self.grid.period
        end = self.times[last, 0] + (stretches.stop - self.turns.start[last]) * self.grid.period
        return np.column_stack(
            [start, np.where(stretches.stop == self.turns.stop[last], self.times[last, 1], end)]
        )

    @cached_property
    def _turn_rows(self) -> Ints:
        return self._rows(self.turns.utterance, self.turns.start)

    def _rows(self, items: Ints, frames: Ints) -> Ints:
        """Of the store, in which all items follow each other."""
        return np.asarray(self.frames.spans[items, 0] + frames)

    def _places_of(self, item: int) -> slice:
        return slice(*np.searchsorted(self.turns.utterance, [item, item + 1]))


def grid_of(features: Mapping[str, Extractor], rate: int) -> Grid:
    grids = {feature.grid(rate) for feature in features.values()}
    if len(grids) > 1:
        raise InputError("features: streams are joined frame by frame, so they need one window and one hop")
    return grids.pop()


def audible(turns: Turns, grid: Grid, states: int) -> Turns:
    """Those that have a frame for each state of a model."""
    return turns.take(grid.counts(turns.speech.samples) >= states)


def _voice_frames(grid: Grid, samples: Samples) -> Floats:
    contours = Contours.trace(samples, grid)
    return np.column_stack([contours.values, contours.speech, contours.voiced, contours.nucleus])


def loudness(recordings: Recordings, stretches: Segments) -> Floats:
    """(stretches, 2): the level of the louder frames, and their brightness, which tells the voice's effort.

    A stretch is judged with its whole turn, since a short one may hold no vowel.
    """
    rows = []
    for item, start in zip(stretches.utterance.tolist(), stretches.start.tolist(), strict=True):
        turn = next(each for each in recordings.turns_of(item) if start < each.stop)
        rows.append(recordings.measured(_of_turn, item, turn.start, turn.stop))
    return np.array(rows).reshape(-1, 2)


def _of_turn(recordings: Recordings, item: int, start: int, stop: int) -> Floats:
    contours = recordings.contours[item][start:stop].named(["level", "alpha_ratio"])
    return np.asarray(contours[:, contours[0] >= np.quantile(contours[0], 1 - LOUDER_SHARE)].mean(axis=1))


class Phrase(NamedTuple):
    """A transcribed stretch of an item."""

    frames: slice
    words: int
    speaking: Floats  # for each of its frames: the seconds of it in which the speaker talks
    syllables: int  # as heard in the audio
    emotion: str  # none if it has several

    @property
    def rate(self) -> float:
        return self.words / float(self.speaking.sum())


def syllable_rate(voice: Contours) -> float:
    """Per second of speech, from the audio alone."""
    speaking = np.count_nonzero(voice.speech) or len(voice)
    return np.count_nonzero(voice.nucleus) / (max(speaking, 1) * voice.period)


def phrases_of(item: Utterance, timeline: Sequence[Span], recordings: Recordings, index: int) -> list[Phrase]:
    """Speaking time comes from the corpus's own word or syllable times, or else from the audio."""
    voice, grid, phrases = recordings.contours[index], recordings.grid, []
    timed = recordings.mask(index, item.speech)
    texts = item.phrases or [Span(timeline[0].start, timeline[-1].end, item.text)]
    for (start, end, text), edges in zip(texts, recordings.frames_at(index, times_of(texts)), strict=True):
        frames, words = slice(*edges), len(words_of(text))
        speaking = timed[frames] if timed[frames].any() else voice.speech[frames]
        if words and speaking.any():
            first = bisect(timeline, start + grid.period, key=lambda span: span.end)
            near = timeline[first : bisect(timeline, end - grid.period, key=lambda span: span.start)]
            emotion = near[0].label if len({span.label for span in near}) == 1 else ""
            phrases.append(
                Phrase(frames, words, speaking * grid.period, int(voice.nucleus[frames].sum()), emotion)
            )
    return phrases


def syllables_per_word(phrases: Sequence[Phrase]) -> float:
    heard = sum(phrase.syllables for phrase in phrases)
    return heard / sum(phrase.words for phrase in phrases) if heard else USUAL_SYLLABLES_PER_WORD


def word_track(voice: Contours, phrases: Sequence[Phrase], syllables: float) -> Floats:
    """(frames + 1, 2): the words said and the seconds spoken before each frame.

    A phrase's words are spread evenly over its speaking time; elsewhere they are estimated from syllables.
    """
    track = np.c_[voice.nucleus / syllables, voice.speech * voice.period]
    for phrase in phrases:
        track[phrase.frames] = phrase.speaking[:, None] * [phrase.rate, 1]
    return np.pad(np.cumsum(track, axis=0), [(1, 0), (0, 0)])


def silence_threshold(recordings: Recordings, silence: Silence, items: Ints) -> float:
    """For the method `fixed`, in dB. Whole ones, so that most folds share their frames."""
    if silence.method != "fixed":
        return 0.0
    levels = np.concatenate([recordings.contours[item].values[:, COLUMNS["level"]] for item in items])
    low, high = np.percentile(levels[levels > DIGITAL_SILENCE], SCALE_PERCENTILES)
    return float(round(low + silence.threshold * (high - low)))


@dataclass(frozen=True, eq=False)
class Observations:
    """The frames that the HMMs hear, and the way between their numbers and the original ones."""

    frames: Frames
    rows: Ints  # of the original store
    original: Ints  # each item's span there

    @classmethod
    def of(
        cls,
        recordings: Recordings,
        method: str,
        threshold: float,
        states: int,
        projection: Projection | None,
        dropout: float = LONGEST_DROPOUT,
    ) -> Self:
        frames, rows = recordings.measured(_without_silence, method, threshold, states, dropout)
        return cls(projection(frames) if projection else frames, rows, recordings.frames.spans)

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


def _without_silence(
    recordings: Recordings, method: str, threshold: float, states: int, dropout: float
) -> tuple[Frames, Ints]:
    """The frames that are left, and their rows. An item that would have fewer than `states` stays whole."""
    masks = []
    for voice, has_gaps in zip(recordings.contours, recordings.has_gaps, strict=True):
        level = voice.values[:, COLUMNS["level"]]
        if method == "none":
            # No model has heard an editor's pause, or the leap from it, so it would outweigh all the speech.
            zeros = level <= DIGITAL_SILENCE
            has_pauses = has_gaps or np.count_nonzero(zeros) * voice.period > dropout
            kept = ~maximum_filter1d(zeros & has_pauses, 2 * REACH + 1)
        else:
            kept = level >= threshold if method == "fixed" else voice.speech
        masks.append(kept if np.count_nonzero(kept) >= states else np.ones_like(kept))
    return only(recordings.frames, masks), np.flatnonzero(np.concatenate(masks))
