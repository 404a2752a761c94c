"""What an item's labels say, as sequences, as frames and as time."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from htkwrap.arrays import Floats, Mask, Texts
from htkwrap.data.dataset import Dataset
from htkwrap.data.records import Utterance
from htkwrap.models import Segments
from htkwrap.timing import Grid, Span


def emotions_of(item: Utterance) -> list[str]:
    return [label for label, _ in groupby(item.emotions)]


def timelines(corpus: Dataset) -> list[list[Span]]:
    """Within the audio. Time between two spans has no label."""
    return [
        [Span(min(start, seconds), min(end, seconds), label) for start, end, label in item.timeline]
        or [Span(0.0, seconds, item.emotion)]
        for item, seconds in zip(corpus.utterances, (corpus.samples / corpus.rate).tolist(), strict=True)
    ]


def labelled_segments(corpus: Dataset, grid: Grid, labels: Sequence[str]) -> Segments:
    """With equal neighbours as one. An emotion outside `labels` is another system's, and is left out."""
    rows = [
        (index, min(grid.frame_at(start), frames), min(grid.frame_at(end), frames), labels.index(label))
        for index, (timeline, frames) in enumerate(
            zip(timelines(corpus), grid.counts(corpus.samples).tolist(), strict=True)
        )
        for start, end, label in timeline
        if label in labels
    ]
    return Segments.from_rows(rows).merged()


def frame_mask(spans: Sequence[Span], frames: int, grid: Grid) -> Mask:
    mask = np.zeros(frames, bool)
    for start, end, _ in spans:
        mask[grid.frame_at(start) : grid.frame_at(end)] = True
    return mask


def seconds_right(timeline: Sequence[Span], ends: Floats, labels: Texts) -> tuple[float, float]:
    """Of the labelled time: how much the decoded segments, which end at `ends`, have right; and all of it."""
    starts, right = np.append(0, ends[:-1]), 0.0
    for start, end, label in timeline:
        near = slice(np.searchsorted(ends, start), np.searchsorted(starts, end))
        right += (np.minimum(ends[near], end) - np.maximum(starts[near], start))[labels[near] == label].sum()
    return right, sum(end - start for start, end, _ in timeline)
