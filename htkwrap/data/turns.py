"""Cuts out the parts of a recording that a recogniser gets to hear, so that nothing else can reach it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Self

import numpy as np

from htkwrap import audio
from htkwrap.audio import AudioBatch, Clip
from htkwrap.audio.speech import find_speech_in_batch
from htkwrap.audio.survey import AudioInfo, survey_audio
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.timing import Span
from htkwrap.data.dataset import Dataset
from htkwrap.data.utterance import Utterance
from htkwrap.runtime.cache import compute_digest
from htkwrap.runtime.context import get_runtime

ROUNDING = 0.02  # seconds by which label times may miss each other, and still mean the same moment
# The field of an item whose time without a label is known to hold no speech. Otherwise it may hold anything.
PAUSES = {"unlabelled": "pause"}

MARGINS = (-0.1, 0.05)  # seconds before and after detected speech, for the weak sounds at its edges
SHORTEST_GAP = 0.55  # seconds between two margins; anything shorter is a breath within a turn
SHORTEST_END_GAP = 0.55  # seconds from a margin to the end of the audio; a trimmed file keeps that much
UTTERANCE_SECONDS, UTTERANCE_GAP = 20.0, 2.0  # the longest file that is one utterance, and its longest gap


def list_emotions(item: Utterance) -> list[str]:
    """List an item's emotions in order. Equal neighbours are one, with or without a pause between them."""
    return [label for label, _ in groupby(item.emotions)]


def has_pauses(item: Utterance) -> bool:
    """Tell whether an item's time without a label is known to hold no speech."""
    return PAUSES.items() <= item.fields.items()


def make_timelines(dataset: Dataset) -> list[list[Span]]:
    """Return each item's timed emotions, cut to its audio. Time between two spans has no label."""
    durations = (dataset.samples / dataset.rate).tolist()
    return [
        [Span(min(start, seconds), min(end, seconds), label) for start, end, label in item.timeline]
        or [Span(0.0, seconds, item.emotion)]
        for item, seconds in zip(dataset.utterances, durations, strict=True)
    ]


def spans_to_times(timeline: Sequence[Span]) -> Floats:
    """Return the start and end of each span, as (spans, 2)."""
    return np.array([span[:2] for span in timeline], float).reshape(-1, 2)


def close_gaps(times: Floats, seconds: float, gap: float, end_gap: float) -> Floats:
    """Close the gaps of up to `gap` seconds between (spans, 2) times.

    At the audio's two ends the limit is `end_gap`.
    """
    if not len(times):
        return times
    closed = np.flatnonzero(times[1:, 0] - times[:-1, 1] <= gap)
    starts, ends = np.delete(times[:, 0], closed + 1), np.delete(times[:, 1], closed)
    return np.column_stack(
        [np.where(starts <= end_gap, 0, starts), np.where(ends >= seconds - end_gap, seconds, ends)]
    )


@dataclass(frozen=True, eq=False)
class TurnBatch:
    """The turns of many items, each cut out as audio.

    A turn is an unbroken stretch of one speaker's speech.
    """

    speech: AudioBatch  # each turn as an utterance
    item: Ints  # that each lies in
    times: Floats  # (turns, 2): the start and end within that item, in seconds
    is_part: Mask  # and not the whole item

    @classmethod
    def cut(cls, speech: AudioBatch, times: Sequence[Floats]) -> Self:
        """Cut out turns, given their (turns, 2) times within each utterance of `speech`."""
        item = np.repeat(np.arange(len(times)), list(map(len, times)))
        spans, samples = np.concatenate(times), speech.samples[item]
        is_part = (spans[:, 0] > 0) | (spans[:, 1] < samples / speech.rate)
        parts = np.flatnonzero(is_part)
        clips = [speech.clips[index] for index in item.tolist()]
        for turn in parts:
            clips[turn] = slice_clips(clips[turn], *spans[turn].tolist())
        for turn, infos in zip(
            parts, survey_clips([clips[turn] for turn in parts], speech.rate), strict=True
        ):
            # Digital silence has a problem, and nothing to be heard.
            samples[turn] = 0 if any(info.problem for info in infos) else sum(info.samples for info in infos)
        names = [speech.names[index] for index in item.tolist()]
        batch = AudioBatch(clips, names, samples, speech.rate, compute_digest([speech.key, item, spans]))
        return cls(batch, item, spans, is_part)

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Cut out the time that is labelled.

        Where there are no labels, or the gaps are known to be pauses, it is the detected speech.
        """
        times = find_labelled_times(dataset)
        open_items = np.flatnonzero([has_pauses(item) or not item.emotion for item in dataset.utterances])
        if len(open_items):
            for index, found in zip(
                open_items, detect_turn_times(dataset.take(open_items).speech), strict=True
            ):
                times[index] = found
        return cls.cut(dataset.speech, times)

    def __len__(self) -> int:
        return len(self.item)

    def take(self, which: Ints | Mask) -> Self:
        """Select some of the turns."""
        chosen, speech = np.arange(len(self))[which], self.speech
        clips, names = [speech.clips[turn] for turn in chosen], [speech.names[turn] for turn in chosen]
        batch = AudioBatch(
            clips, names, speech.samples[chosen], speech.rate, compute_digest([speech.key, chosen])
        )
        return type(self)(batch, self.item[chosen], self.times[chosen], self.is_part[chosen])


def detect_turn_times(speech: AudioBatch) -> list[Floats]:
    """Detect the speech in each utterance, as (turns, 2) times with margins and without short gaps."""
    return [
        close_gaps(spans + np.array(MARGINS), samples / speech.rate, SHORTEST_GAP, SHORTEST_END_GAP)
        for spans, samples in zip(find_speech_in_batch(speech), speech.samples.tolist(), strict=True)
    ]


def extend_if_one_utterance(times: Floats, seconds: float) -> Floats:
    """Extend `times` to the whole recording if that is as short and as unbroken as one utterance."""
    closed = close_gaps(times, seconds, UTTERANCE_GAP, UTTERANCE_GAP)
    return closed if seconds <= UTTERANCE_SECONDS and closed.tolist() == [[0, seconds]] else times


def find_labelled_times(dataset: Dataset) -> list[Floats]:
    """Return the times that have a label, as (turns, 2) for each item."""
    return [
        close_gaps(spans_to_times(timeline), samples / dataset.rate, ROUNDING, ROUNDING)
        for timeline, samples in zip(make_timelines(dataset), dataset.samples.tolist(), strict=True)
    ]


def drop_unlabelled_time(dataset: Dataset) -> Dataset:
    """Cut the unlabelled time out of each item, and move its labels up accordingly.

    So the two sides of a dialogue share no audio, and a noisy copy of one has no echo of the other.
    """
    turns, items, infos = find_labelled_times(dataset), list(dataset.utterances), list(dataset.infos)
    durations = dataset.samples / dataset.rate
    cut = [index for index, times in enumerate(turns) if times.tolist() != [[0, durations[index]]]]
    for index in cut:
        item, times = items[index], turns[index]
        gaps_before = np.cumsum(times[:, 0] - np.r_[0, times[:-1, 1]])
        shifts = gaps_before[
            np.searchsorted(times[:, 0], spans_to_times(item.timeline)[:, 0], "right") - 1
        ].tolist()
        items[index] = replace(
            item,
            clips=tuple(clip for span in times.tolist() for clip in slice_clips(item.clips, *span)),
            timeline=tuple(
                Span(start - shift, end - shift, label)
                for (start, end, label), shift in zip(item.timeline, shifts, strict=True)
            ),
            fields={name: value for name, value in item.fields.items() if name != "unlabelled"},
            speech=(),
            phrases=(),
        )
    for index, clip_infos in zip(
        cut, survey_clips([items[index].clips for index in cut], dataset.rate), strict=True
    ):
        infos[index] = clip_infos
    return Dataset(items, infos, dataset.rate)


def slice_clips(clips: Sequence[Clip], start: float, end: float) -> tuple[Clip, ...]:
    """Return what lies between two times of the clips, when they are played one after the other."""
    parts, elapsed = [], 0.0
    for clip in clips:
        seconds = (audio.measure_duration(clip.path) if clip.end is None else clip.end) - clip.start
        first, last = max(start - elapsed, 0), min(end - elapsed, seconds)
        if last - first > ROUNDING / 10:
            parts.append(clip._replace(start=clip.start + first, end=clip.start + last))
        elapsed += seconds
    return tuple(parts)


def survey_clips(utterances: Sequence[Sequence[Clip]], rate: int) -> list[tuple[AudioInfo, ...]]:
    """Find what the audio of each clip holds, grouped by utterance as the clips are."""
    clips = [clip for utterance in utterances for clip in utterance]
    infos = iter(survey_audio(clips, rate, get_runtime().cache, get_runtime().workers) if clips else [])
    return [tuple(islice(infos, len(utterance))) for utterance in utterances]
