"""Which items share audio: equal samples, overlapping stretches of one recording, or altered copies.

Audio is divided into numbered pieces, and two items are related if they hold a piece in common.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Ints, Mask
from htkwrap.data.records import Utterance
from htkwrap.data.survey import AudioInfo

OVERLAP_TOLERANCE = 0.02  # seconds: the rounding of label times


class Sharing(NamedTuple):
    """Item `items[n]` holds piece `pieces[n]`. A piece that only one item holds is listed too."""

    items: Ints  # ascending
    pieces: Ints
    count: int  # of items

    def touching(self, which: Mask) -> Mask:
        """The items that share audio with any of `which`, and those themselves.

        In a chain of overlapping rows, that is the neighbours and not the whole chain.
        """
        touched = np.zeros(self.count, bool)
        touched[self.items[np.isin(self.pieces, self.pieces[which[self.items]])]] = True
        return touched

    def groups(self) -> Ints:
        """For each item, the first one with which it shares audio, directly or through others."""
        _, firsts, piece = np.unique(self.pieces, return_index=True, return_inverse=True)
        return connected(
            self.count, zip(self.items.tolist(), self.items[firsts][piece].tolist(), strict=True)
        )

    def take(self, rows: Ints) -> "Sharing":
        edges = np.searchsorted(self.items, np.arange(self.count + 1))
        sizes = np.diff(edges)[rows]
        places = np.arange(sizes.sum()) + np.repeat(edges[rows] - (np.cumsum(sizes) - sizes), sizes)
        return Sharing(np.repeat(np.arange(len(rows)), sizes), self.pieces[places], len(rows))


class _Stretch(NamedTuple):
    start: float  # seconds into the file
    end: float
    channel: int | None
    item: int


def find_sharing(
    utterances: Sequence[Utterance], infos: Sequence[tuple[AudioInfo, ...]], rate: int
) -> Sharing:
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for item, own in enumerate(infos):
        for info in own:
            holders[info.content].append(item)
    pieces = [*holders.values(), *_overlaps(utterances, infos)]
    pairs = sorted({(item, piece) for piece, items in enumerate(pieces) for item in items})
    items, numbers = np.array(pairs, np.int64).reshape(-1, 2).T
    return Sharing(items, numbers, len(utterances))


def connected(count: int, pairs: Iterable[tuple[int, int]]) -> Ints:
    """For each of `count` things, the lowest that the pairs link it to."""
    parent = list(range(count))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for pair in pairs:
        low, high = sorted(map(root, pair))
        parent[high] = low
    return np.array([root(index) for index in range(count)], np.int64)


def _overlaps(utterances: Sequence[Utterance], infos: Sequence[tuple[AudioInfo, ...]]) -> Iterator[list[int]]:
    """Sets of items that hold the same moment of a recording."""
    stretches: dict[Hashable, list[_Stretch]] = defaultdict(list)  # by the bytes of the file
    for item, (utterance, own) in enumerate(zip(utterances, infos, strict=True)):
        for clip, info in zip(utterance.clips, own, strict=True):
            # Of a dialogue, an item uses only its own speaker's turns.
            turns = utterance.timeline if len(own) == 1 else ()
            channel = clip.channel
            for start, end in [(turn.start, turn.end) for turn in turns] or [(0, info.seconds)]:
                stretches[info.version or clip.path].append(
                    _Stretch(clip.start + start, clip.start + end, channel, item)
                )
    for rows in stretches.values():
        if len(rows) > 1:
            named = {row.channel for row in rows} - {None}
            for channel in sorted(named, key=str) or [None]:
                yield from _simultaneous([row for row in rows if row.channel in (channel, None)])


def _simultaneous(stretches: list[_Stretch]) -> Iterator[list[int]]:
    """The largest sets that are under way at once."""
    under_way: list[_Stretch] = []
    for stretch in sorted(stretches, key=lambda each: each.start):
        going_on = [each for each in under_way if each.end > stretch.start + OVERLAP_TOLERANCE]
        if len(going_on) < len(under_way):
            yield [each.item for each in under_way]
        under_way = [*going_on, stretch]
    yield [each.item for each in under_way]
