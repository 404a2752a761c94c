"""The parts of a recording that are listened to. Each is cut out as audio, so nothing else can be heard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Self

import numpy as np

from htkwrap import audio
from htkwrap.audio import Clip, Speech
from htkwrap.audio.speech import speech_spans
from htkwrap.audio.survey import AudioInfo, survey
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.timing import Span
from htkwrap.data.dataset import Dataset
from htkwrap.data.utterance import Utterance
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import digest

ROUNDING = 0.02  # seconds by which label times may miss each other, and still mean the same moment
# The field of an item whose time without a label is known to hold no speech. Otherwise it may hold anything.
PAUSES = {"unlabelled": "pause"}

MARGINS = (-0.1, 0.05)  # seconds before and after detected speech, for the weak sounds at its edges
SHORTEST_GAP = 0.55  # seconds between two margins; anything shorter is a breath within a turn
SHORTEST_END_GAP = 0.55  # seconds from a margin to the end of the audio; a trimmed file keeps that much
UTTERANCE_SECONDS, UTTERANCE_GAP = 20.0, 2.0  # the longest file that is one utterance, and its longest gap


def emotions_of(item: Utterance) -> list[str]:
    """In order. Equal neighbours are one, with or without a pause between them."""
    return [label for label, _ in groupby(item.emotions)]


def has_pauses(item: Utterance) -> bool:
    return PAUSES.items() <= item.fields.items()


def timelines(dataset: Dataset) -> list[list[Span]]:
    """Each item's emotions, within its audio. Time between two spans has no label."""
    durations = (dataset.samples / dataset.rate).tolist()
    return [
        [Span(min(start, seconds), min(end, seconds), label) for start, end, label in item.timeline]
        or [Span(0.0, seconds, item.emotion)]
        for item, seconds in zip(dataset.utterances, durations, strict=True)
    ]


def times_of(timeline: Sequence[Span]) -> Floats:
    """(spans, 2): the start and end of each."""
    return np.array([span[:2] for span in timeline], float).reshape(-1, 2)


def bridged(times: Floats, seconds: float, gap: float, end_gap: float) -> Floats:
    """(spans, 2) times with no `gap` or less between them, nor `end_gap` to an end of `seconds` of audio."""
    if not len(times):
        return times
    closed = np.flatnonzero(times[1:, 0] - times[:-1, 1] <= gap)
    starts, ends = np.delete(times[:, 0], closed + 1), np.delete(times[:, 1], closed)
    return np.column_stack(
        [np.where(starts <= end_gap, 0, starts), np.where(ends >= seconds - end_gap, seconds, ends)]
    )


@dataclass(frozen=True, eq=False)
class Turns:
    """Unbroken stretches of one speaker's speech, by item and then by time."""

    speech: Speech  # each turn as an utterance
    item: Ints  # that each lies in
    times: Floats  # (turns, 2): the start and end within that item, in seconds
    is_part: Mask  # and not the whole item

    @classmethod
    def cut(cls, speech: Speech, times: Sequence[Floats]) -> Self:
        """From (turns, 2) times for each utterance of `speech`."""
        item = np.repeat(np.arange(len(times)), list(map(len, times)))
        spans, samples = np.concatenate(times), speech.samples[item]
        is_part = (spans[:, 0] > 0) | (spans[:, 1] < samples / speech.rate)
        parts = np.flatnonzero(is_part)
        clips = [speech.clips[index] for index in item.tolist()]
        for turn in parts:
            clips[turn] = clips_within(clips[turn], *spans[turn].tolist())
        for turn, infos in zip(
            parts, survey_clips([clips[turn] for turn in parts], speech.rate), strict=True
        ):
            # Digital silence has a problem, and nothing to be heard.
            samples[turn] = 0 if any(info.problem for info in infos) else sum(info.samples for info in infos)
        names = [speech.names[index] for index in item.tolist()]
        own = Speech(clips, names, samples, speech.rate, digest([speech.key, item, spans]))
        return cls(own, item, spans, is_part)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """The labelled time.

        Where there are no labels, or the gaps are known to be pauses, the speech found.
        """
        times = labelled_times(dataset)
        open_items = np.flatnonzero([has_pauses(item) or not item.emotion for item in dataset.utterances])
        if len(open_items):
            for index, found in zip(open_items, speech_times(dataset.take(open_items).speech), strict=True):
                times[index] = found
        return cls.cut(dataset.speech, times)

    def __len__(self) -> int:
        return len(self.item)

    def take(self, which: Ints | Mask) -> Self:
        chosen, speech = np.arange(len(self))[which], self.speech
        clips, names = [speech.clips[turn] for turn in chosen], [speech.names[turn] for turn in chosen]
        own = Speech(clips, names, speech.samples[chosen], speech.rate, digest([speech.key, chosen]))
        return type(self)(own, self.item[chosen], self.times[chosen], self.is_part[chosen])


def speech_times(speech: Speech) -> list[Floats]:
    """For each utterance, the (turns, 2) times of the speech that the detector finds."""
    return [
        bridged(spans + np.array(MARGINS), samples / speech.rate, SHORTEST_GAP, SHORTEST_END_GAP)
        for spans, samples in zip(speech_spans(speech), speech.samples.tolist(), strict=True)
    ]


def whole_if_utterance(times: Floats, seconds: float) -> Floats:
    """All of a recording that is as short and as unbroken as one utterance; of any other, its `times`."""
    closed = bridged(times, seconds, UTTERANCE_GAP, UTTERANCE_GAP)
    return closed if seconds <= UTTERANCE_SECONDS and closed.tolist() == [[0, seconds]] else times


def labelled_times(dataset: Dataset) -> list[Floats]:
    """For each item, the (turns, 2) times that have a label."""
    return [
        bridged(times_of(timeline), samples / dataset.rate, ROUNDING, ROUNDING)
        for timeline, samples in zip(timelines(dataset), dataset.samples.tolist(), strict=True)
    ]


def labelled_only(dataset: Dataset) -> Dataset:
    """The same items with their unlabelled time cut out, and their labels moved up accordingly.

    So the two sides of a dialogue share no audio, and a noisy copy of one has no echo of the other.
    """
    turns, items, infos = labelled_times(dataset), list(dataset.utterances), list(dataset.infos)
    durations = dataset.samples / dataset.rate
    cut = [index for index, times in enumerate(turns) if times.tolist() != [[0, durations[index]]]]
    for index in cut:
        item, times = items[index], turns[index]
        gaps_before = np.cumsum(times[:, 0] - np.r_[0, times[:-1, 1]])
        shifts = gaps_before[
            np.searchsorted(times[:, 0], times_of(item.timeline)[:, 0], "right") - 1
        ].tolist()
        items[index] = replace(
            item,
            clips=tuple(clip for span in times.tolist() for clip in clips_within(item.clips, *span)),
            timeline=tuple(
                Span(start - shift, end - shift, label)
                for (start, end, label), shift in zip(item.timeline, shifts, strict=True)
            ),
            fields={name: value for name, value in item.fields.items() if name != "unlabelled"},
            speech=(),
            phrases=(),
        )
    for index, own in zip(
        cut, survey_clips([items[index].clips for index in cut], dataset.rate), strict=True
    ):
        infos[index] = own
    return Dataset(items, infos, dataset.rate)


def clips_within(clips: Sequence[Clip], start: float, end: float) -> tuple[Clip, ...]:
    """What lies between two times of the clips played one after the other."""
    parts, elapsed = [], 0.0
    for clip in clips:
        seconds = (audio.duration(clip.path) if clip.end is None else clip.end) - clip.start
        first, last = max(start - elapsed, 0), min(end - elapsed, seconds)
        if last - first > ROUNDING / 10:
            parts.append(clip._replace(start=clip.start + first, end=clip.start + last))
        elapsed += seconds
    return tuple(parts)


def survey_clips(utterances: Sequence[Sequence[Clip]], rate: int) -> list[tuple[AudioInfo, ...]]:
    """Find what the audio of each clip holds, grouped by utterance as the clips are."""
    clips = [clip for utterance in utterances for clip in utterance]
    infos = iter(survey(clips, rate, current().cache, current().workers) if clips else [])
    return [tuple(islice(infos, len(utterance))) for utterance in utterances]
