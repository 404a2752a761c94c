"""Turns recordings into frames, measures their speaking rates, and removes their silence."""

from bisect import bisect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np
from scipy.ndimage import maximum_filter1d

from htkwrap.audio import map_utterances
from htkwrap.core.arrays import Floats, Ints, Mask, Samples
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames, lengths_to_spans
from htkwrap.core.hmms import Segments
from htkwrap.core.timing import Grid, Span
from htkwrap.data.turns import TurnBatch, spans_to_times
from htkwrap.data.utterance import Utterance
from htkwrap.features.extractor import Extractor, cache_frames, join_streams, select_frames
from htkwrap.features.projection import Projection
from htkwrap.features.voice.contours import COLUMNS, DIGITAL_SILENCE, Contours
from htkwrap.htk.dictionary import split_words
from htkwrap.runtime.cache import digest_sources
from htkwrap.sequence.settings import Silence

Result = TypeVar("Result")

LOUDER_SHARE = 0.25  # of the frames

USUAL_SYLLABLES_PER_WORD = 1.5  # where no transcript tells

REACH = 6  # frames to either side that a sample sways, through the window, the deltas and the accelerations
LONGEST_DROPOUT = 0.2  # seconds of digital silence in an item that are not yet a pause
SCALE_PERCENTILES = (1, 99.9)  # of the frames' levels: 0 and 1 on the corpus's scale of energy


@dataclass(frozen=True, eq=False)
class CodedRecordings:
    """The features and voice contours of many items, and the way between their frames and their seconds.

    Each turn is analysed alone. An item's frames are those of its turns, one after the other.
    """

    frames: Frames
    voice: Frames  # the contours, then their three masks
    grid: Grid
    turns: Segments  # in the frames of their items
    times: Floats  # (turns, 2): in the seconds of their items
    has_gaps: Mask  # of the items

    @classmethod
    def from_turns(
        cls, turns: TurnBatch, names: Sequence[str], features: Mapping[str, Extractor], states: int
    ) -> Self:
        """Code the turns.

        `names` has one for each item, and an item without a long enough turn has no frames.
        """
        grid = get_common_grid(features, turns.speech.rate)
        turns = drop_short_turns(turns, grid, states)
        if not len(turns):
            raise InputError("None of these recordings holds any speech.")
        speech, lengths = turns.speech, grid.count_frames_of_all(turns.speech.samples)
        streams = [feature.extract(speech, f"Coding {name}") for name, feature in features.items()]
        traced = partial(map_utterances, speech, partial(_trace_voice, grid), "Measuring the voice")
        fingerprint = digest_sources("sequence/frames.py", "features/voice", "kernels")
        voice = cache_frames("contours", speech, grid, traced, fingerprint)

        items = lengths_to_spans(np.bincount(turns.item, lengths, len(names)).astype(np.int64))
        by_item = partial(replace, spans=items, names=np.array(names))
        within_items = lengths_to_spans(lengths) - items[turns.item, :1]
        turn_frames = Segments.from_rows(np.c_[turns.item, within_items, np.zeros_like(lengths)])
        has_gaps = np.bincount(turns.item, turns.is_part, len(names)) > 0
        return cls(by_item(join_streams(streams)), by_item(voice), grid, turn_frames, turns.times, has_gaps)

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def contours(self) -> list[Contours]:
        """Each item's voice contours."""
        rows = self.voice.rows()
        values, (speech, voiced, nucleus) = rows[:, :-3], np.ascontiguousarray(rows[:, -3:].T) > 0
        whole = Contours(values, speech, voiced, nucleus, self.grid.period)
        return [whole[first:stop] for first, stop in self.voice.spans.tolist()]

    def __getstate__(self) -> dict[str, object]:
        """Travel without what was computed, since another worker maps the frames itself."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def measure_once(self, measure: Callable[..., Result], *arguments: Hashable) -> Result:
        """Call `measure(self, *arguments)`, and keep the result, since every fold asks for it again."""
        if (key := (measure, arguments)) not in self._measured:
            self._measured[key] = measure(self, *arguments)
        return cast(Result, self._measured[key])

    @cached_property
    def _measured(self) -> dict[Hashable, object]:
        return {}

    def seconds_to_frames(self, item: int, seconds: Floats) -> Ints:
        """Convert times in an item to its frames. A time between turns is the end of the one before."""
        of_item = self._find_turns(item)
        starts, turns = self.times[of_item, 0], self.turns[of_item]
        if not len(turns):
            return np.zeros(np.shape(seconds), np.int64)
        turn = (np.searchsorted(starts, seconds, "right") - 1).clip(min=0)
        inside = np.rint((seconds - starts[turn]) * self.grid.rate).astype(np.int64) // self.grid.hop
        return np.asarray(turns.start[turn] + inside.clip(0, turns.lengths[turn]))

    def mark_frames(self, item: int, spans: Sequence[Span]) -> Mask:
        """Mark the item's frames that lie in any of the spans."""
        mask = np.zeros(self.frames.lengths[item], bool)
        for first, stop in self.seconds_to_frames(item, spans_to_times(spans)):
            mask[first:stop] = True
        return mask

    def timelines_to_segments(self, timelines: Sequence[Sequence[Span]], labels: Sequence[str]) -> Segments:
        """Convert timelines to segments that fill each turn. An emotion outside `labels` is left out."""
        rows = []
        for item, timeline in enumerate(timelines):
            times, of_item = spans_to_times(timeline), self._find_turns(item)
            changes = self.seconds_to_frames(item, (times[:-1, 1] + times[1:, 0]) / 2).tolist()
            for (start, end), first, stop in zip(
                self.times[of_item], self.turns.start[of_item], self.turns.stop[of_item], strict=True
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
        return segments.merge_repeats(~self.opens_turn(segments))

    def list_turns(self, item: int) -> list[range]:
        """List the frames of each of an item's turns."""
        of_item = self._find_turns(item)
        return list(map(range, self.turns.start[of_item].tolist(), self.turns.stop[of_item].tolist()))

    def opens_turn(self, segments: Segments) -> Mask:
        """Mark the segments that start where a turn does."""
        return np.isin(self._to_store_rows(segments.utterance, segments.start), self._turn_rows)

    def split_at_turns(self, stretches: Segments) -> Segments:
        """Split stretches, which fill their items, wherever a turn ends."""
        starts = self._to_store_rows(stretches.utterance, stretches.start)
        cuts = np.union1d(starts, self._turn_rows[np.isin(self.turns.utterance, stretches.utterance)])
        parts = stretches[np.searchsorted(starts, cuts, "right") - 1]
        start = cuts - self.frames.spans[parts.utterance, 0]
        stop = np.where(np.roll(start, -1) == 0, parts.stop, np.roll(start, -1))
        return replace(parts, start=start, stop=stop)

    def segments_to_seconds(self, stretches: Segments) -> Floats:
        """Return when each stretch starts and ends in its item's audio, as (stretches, 2)."""
        last_frames = self._to_store_rows(stretches.utterance, stretches.stop - 1)
        first = (
            np.searchsorted(
                self._turn_rows, self._to_store_rows(stretches.utterance, stretches.start), "right"
            )
            - 1
        )
        last = np.searchsorted(self._turn_rows, last_frames, "right") - 1
        start = self.times[first, 0] + (stretches.start - self.turns.start[first]) * self.grid.period
        end = self.times[last, 0] + (stretches.stop - self.turns.start[last]) * self.grid.period
        return np.column_stack(
            [start, np.where(stretches.stop == self.turns.stop[last], self.times[last, 1], end)]
        )

    @cached_property
    def _turn_rows(self) -> Ints:
        return self._to_store_rows(self.turns.utterance, self.turns.start)

    def _to_store_rows(self, items: Ints, frames: Ints) -> Ints:
        """Convert items' frames to rows of the store, in which all items follow each other."""
        return np.asarray(self.frames.spans[items, 0] + frames)

    def _find_turns(self, item: int) -> slice:
        return slice(*np.searchsorted(self.turns.utterance, [item, item + 1]))


def get_common_grid(features: Mapping[str, Extractor], rate: int) -> Grid:
    """Return the grid that all streams share, or refuse streams whose frames do not line up."""
    grids = {feature.grid(rate) for feature in features.values()}
    if len(grids) > 1:
        raise InputError("features: streams are joined frame by frame, so they need one window and one hop")
    return grids.pop()


def drop_short_turns(turns: TurnBatch, grid: Grid, states: int) -> TurnBatch:
    """Keep the turns that have a frame for each state of a model."""
    return turns.take(grid.count_frames_of_all(turns.speech.samples) >= states)


def _trace_voice(grid: Grid, samples: Samples) -> Floats:
    contours = Contours.trace(samples, grid)
    return np.column_stack([contours.values, contours.speech, contours.voiced, contours.nucleus])


def measure_loudness(recordings: CodedRecordings, stretches: Segments) -> Floats:
    """Measure the level and the brightness of the louder frames, as (stretches, 2).

    Brightness tells the voice's effort.

    A stretch is judged with its whole turn, since a short one may hold no vowel.
    """
    rows = []
    for item, start in zip(stretches.utterance.tolist(), stretches.start.tolist(), strict=True):
        turn = next(frames for frames in recordings.list_turns(item) if start < frames.stop)
        rows.append(recordings.measure_once(_measure_turn_loudness, item, turn.start, turn.stop))
    return np.array(rows).reshape(-1, 2)


def _measure_turn_loudness(recordings: CodedRecordings, item: int, start: int, stop: int) -> Floats:
    contours = recordings.contours[item][start:stop].select(["level", "alpha_ratio"])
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
        """The words in a second of speaking."""
        return self.words / float(self.speaking.sum())


def measure_syllable_rate(voice: Contours) -> float:
    """Measure the syllables in a second of speech, from the audio alone."""
    speaking = np.count_nonzero(voice.speech) or len(voice)
    return np.count_nonzero(voice.nucleus) / (max(speaking, 1) * voice.period)


def find_phrases(
    item: Utterance, timeline: Sequence[Span], recordings: CodedRecordings, index: int
) -> list[Phrase]:
    """Find an item's transcribed phrases.

    Speaking time comes from the corpus's word times, or else from the audio.
    """
    voice, grid, phrases = recordings.contours[index], recordings.grid, []
    timed = recordings.mark_frames(index, item.speech)
    texts = item.phrases or [Span(timeline[0].start, timeline[-1].end, item.text)]
    for (start, end, text), edges in zip(
        texts, recordings.seconds_to_frames(index, spans_to_times(texts)), strict=True
    ):
        frames, words = slice(*edges), len(split_words(text))
        speaking = timed[frames] if timed[frames].any() else voice.speech[frames]
        if words and speaking.any():
            first = bisect(timeline, start + grid.period, key=lambda span: span.end)
            near = timeline[first : bisect(timeline, end - grid.period, key=lambda span: span.start)]
            emotion = near[0].label if len({span.label for span in near}) == 1 else ""
            phrases.append(
                Phrase(frames, words, speaking * grid.period, int(voice.nucleus[frames].sum()), emotion)
            )
    return phrases


def estimate_syllables_per_word(phrases: Sequence[Phrase]) -> float:
    """Estimate how many of the syllables that we detect make a word."""
    syllables = sum(phrase.syllables for phrase in phrases)
    return syllables / sum(phrase.words for phrase in phrases) if syllables else USUAL_SYLLABLES_PER_WORD


def accumulate_words(voice: Contours, phrases: Sequence[Phrase], syllables: float) -> Floats:
    """Count the words said and the seconds spoken before each frame, as (frames + 1, 2).

    A phrase's words are spread evenly over its speaking time; elsewhere they are estimated from syllables.
    """
    track = np.c_[voice.nucleus / syllables, voice.speech * voice.period]
    for phrase in phrases:
        track[phrase.frames] = phrase.speaking[:, None] * [phrase.rate, 1]
    return np.pad(np.cumsum(track, axis=0), [(1, 0), (0, 0)])


def fit_silence_threshold(recordings: CodedRecordings, silence: Silence, items: Ints) -> float:
    """Fit the threshold of the method `fixed`, in dB.

    It is a whole number, so that most folds share their frames.
    """
    if silence.method != "fixed":
        return 0.0
    levels = np.concatenate([recordings.contours[item].values[:, COLUMNS["level"]] for item in items])
    low, high = np.percentile(levels[levels > DIGITAL_SILENCE], SCALE_PERCENTILES)
    return float(round(low + silence.threshold * (high - low)))


@dataclass(frozen=True, eq=False)
class Observations:
    """The frames that the HMMs are given, and the way between their numbers and the original ones."""

    frames: Frames
    rows: Ints  # of the original store
    original: Ints  # each item's span there

    @classmethod
    def from_recordings(
        cls,
        recordings: CodedRecordings,
        method: str,
        threshold: float,
        states: int,
        projection: Projection | None,
        dropout: float = LONGEST_DROPOUT,
    ) -> Self:
        """Remove the silence from recordings by the given method, and project what is left."""
        frames, rows = recordings.measure_once(_remove_silence, method, threshold, states, dropout)
        return cls(projection(frames) if projection else frames, rows, recordings.frames.spans)

    def take(self, items: Ints) -> Self:
        """Select some of the items."""
        return type(self)(self.frames.take(items), self.rows, self.original[items])

    def from_original(self, segments: Segments) -> Segments:
        """Renumber segments from original frames to observed ones.

        One that was all silence has no frames left.
        """
        first = self.original[segments.utterance, 0]
        kept_first = self.frames.spans[segments.utterance, 0]
        start, stop = (
            np.searchsorted(self.rows, first + edge) - kept_first for edge in (segments.start, segments.stop)
        )
        return replace(segments, start=start, stop=stop)

    def to_original(self, segments: Segments) -> Segments:
        """Renumber segments from observed frames to original ones.

        Removed silence goes with the nearest kept frame.
        """
        (first, stop) = self.original[segments.utterance].T
        (kept_first, kept_stop) = self.frames.spans[segments.utterance].T

        def restore(frames: Ints) -> Ints:
            row = kept_first + frames
            between = (self.rows[row - 1] + self.rows[row.clip(max=len(self.rows) - 1)] + 1) // 2
            edges = np.select([row == kept_first, row == kept_stop], [first, stop], between)
            return np.asarray(edges - first)

        return replace(segments, start=restore(segments.start), stop=restore(segments.stop))


def _remove_silence(
    recordings: CodedRecordings, method: str, threshold: float, states: int, dropout: float
) -> tuple[Frames, Ints]:
    """Return the frames that are left, and their rows.

    An item that would have fewer than `states` stays whole.
    """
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
    return select_frames(recordings.frames, masks), np.flatnonzero(np.concatenate(masks))
