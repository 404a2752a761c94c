"""Finds the items that share audio: equal samples, overlapping parts of a recording, or altered copies.

Triples of spectral peaks that two clips have in common propose a pair and its shift in time, which takes one
sort of all triples. The waveforms then decide, since no two takes of a sentence agree in phase.

Audio is divided into numbered pieces, and two items are related if they hold a piece in common.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.audio.survey import HOP, RATE, AudioInfo
from htkwrap.core.arrays import Arrays, Floats, Ints, Mask
from htkwrap.data.utterance import Utterance
from htkwrap.runtime.cache import digest_sources
from htkwrap.runtime.context import get_runtime

FOLLOWERS = 4  # a peak forms triples with so many of those after it
NEIGHBOURS = 4  # of the triples equal to it that each is paired with, so that common ones cost no more
LEAST_VOTES = 2
MOST_CANDIDATES = 6  # for each clip
LEAST_SECONDS = 0.3  # of audio in common
AMPLE_SECONDS = 1.6  # less than this must be more alike
MOST_SECONDS = 10.0  # that are compared
LEAST_AGREEMENT = 0.4  # of the peaks, for the waveforms to be read
# Where there is no waveform to decide. Different takes of a sentence hardly ever pass both of these.
SURE_AGREEMENT, SURE_PEAKS = 0.55, 10
LEAST_LIKENESS = 0.55  # different takes of EmoDB and RAVDESS reach 0.34
MARGIN = 0.15  # seconds of sound around a peak
BATCH = 32
TRIPLES_AT_ONCE = 4_000_000
FRAME_SECONDS = HOP / RATE

OVERLAP_TOLERANCE = 0.02  # seconds: the rounding of label times
SHIFT_TOLERANCE = 0.05  # seconds: the shift between copies is known to within a frame or two


class Match(NamedTuple):
    """Two clips with the same sound in them."""

    first: int  # positions among the clips
    second: int
    shift: float  # seconds by which the same sound comes later in the second


class _Candidate(NamedTuple):
    first: int
    second: int
    shift: float
    at: float  # seconds into the first, where they seem to agree


def find_copies(clips: Sequence[Clip], infos: Sequence[AudioInfo], rate: int, sides: Ints) -> list[Match]:
    """Find pairs of clips with the same sound in them, though not every pair of a sound's many copies.

    `sides` has a number for each clip, and clips with the same number are not compared.
    """
    if len(set(sides.tolist())) < 2:
        return []

    def confirm(batch: Sequence[_Candidate]) -> list[_Candidate]:
        return [candidate for candidate in batch if _is_copy(candidate, clips, infos, rate)]

    def compute() -> Arrays:
        proposed = _propose_candidates([info.fingerprint for info in infos], sides)
        batches = [proposed[first : first + BATCH] for first in range(0, len(proposed), BATCH)]
        confirmed = get_runtime().workers.map(confirm, batches, holds_gil=True)
        found = [candidate[:3] for batch in confirmed for candidate in batch]
        return {"matches": np.array(found, float).reshape(-1, 3)}

    key = [[info.content for info in infos], sides]
    code = digest_sources("data/duplicates.py", "audio/survey.py")
    matches = get_runtime().cache.arrays("copies", key, compute, code)["matches"]
    return [Match(int(first), int(second), shift) for first, second, shift in matches.tolist()]


def find_known_clips(known: Sequence[NDArray[np.void]], new: Sequence[NDArray[np.void]]) -> Mask:
    """Mark the `new` clips that share sound with a `known` one, given only the peaks of each."""
    clips = [*known, *new]
    is_new = np.arange(len(clips)) >= len(known)
    is_copy = np.zeros(len(clips), bool)
    for first, second, shift, _ in _propose_candidates(clips, is_new.astype(np.int64)):
        share, count = _compare_peaks(clips[first], clips[second], round(shift / FRAME_SECONDS))
        is_copy[second] |= share >= SURE_AGREEMENT and count >= SURE_PEAKS
    return is_copy[is_new]


def _is_copy(candidate: _Candidate, clips: Sequence[Clip], infos: Sequence[AudioInfo], rate: int) -> bool:
    """Compare the waveforms over all that two clips would share.

    The part that agrees may be only a jingle.
    """
    first, second, shift, at = candidate
    (one_start, one_end), (other_start, other_end) = (
        _find_sounding_span(infos[first]),
        _find_sounding_span(infos[second]),
    )
    start = max(one_start, other_start - shift, at - MOST_SECONDS / 2)
    end = min(one_end, other_end - shift, at + MOST_SECONDS / 2)
    if end - start < LEAST_SECONDS:
        return False
    waves = []
    for clip, delay in ((clips[first], 0.0), (clips[second], shift)):
        part = clip._replace(start=clip.start + start + delay, end=clip.start + end + delay)
        # At the survey's rate, at which a long file has been decoded already.
        waves.append(audio.resample(audio.load([part], rate), rate, RATE).astype(np.float32))
    # The shorter two sounds are, the more alike they can be by chance.
    return correlate_waveforms(*waves) >= LEAST_LIKENESS * max(
        1.0, math.pow(AMPLE_SECONDS / (end - start), 0.25)
    )


def _find_sounding_span(info: AudioInfo) -> tuple[float, float]:
    """Find where a clip's sound starts and ends. Padding may stand where the original has speech."""
    first, last = (info.fingerprint["frame"][[0, -1]] * FRAME_SECONDS).tolist()
    return max(0, first - MARGIN), min(info.seconds, last + MARGIN)


def _propose_candidates(peaks: Sequence[NDArray[np.void]], sides: Ints) -> list[_Candidate]:
    """Propose each clip's likeliest partners on other sides, by the votes of their equal triples of peaks."""
    owners = np.repeat(np.arange(len(peaks)), list(map(len, peaks)))
    joined = np.concatenate(peaks)
    frames, bins = joined["frame"].astype(np.int64), joined["bin"].astype(np.int64)
    # Equal triples start in the same bin, so the bins can be taken a few at a time.
    rounds = 1 + len(frames) * FOLLOWERS * (FOLLOWERS - 1) // 2 // TRIPLES_AT_ONCE
    pairs = [
        _pair_equal_triples(np.flatnonzero(bins % rounds == number), owners, frames, bins)
        for number in range(rounds)
    ]
    early, late = np.concatenate(pairs, axis=1)
    on_different_sides = sides[owners[early]] != sides[owners[late]]
    early, late = early[on_different_sides], late[on_different_sides]
    if not len(early):
        return []

    couples, shifts = owners[early] * len(peaks) + owners[late], frames[late] - frames[early]
    order = np.lexsort((shifts, couples))
    early, late, couples, shifts = early[order], late[order], couples[order], shifts[order]
    # A shift that is no whole number of frames divides its votes between two.
    starts = np.flatnonzero(np.r_[True, (np.diff(couples) != 0) | (np.diff(shifts) > 1)])
    votes = np.diff(np.r_[starts, len(order)])
    middles = (starts + votes // 2)[votes >= LEAST_VOTES]
    chosen, offers = [], np.zeros(len(peaks), int)
    for index in middles[np.argsort(-votes[votes >= LEAST_VOTES], kind="stable")]:
        first, second = int(owners[early[index]]), int(owners[late[index]])
        if min(offers[first], offers[second]) < MOST_CANDIDATES:
            offers[[first, second]] += 1
            shift, at = int(shifts[index]), int(frames[early[index]])
            if _compare_peaks(peaks[first], peaks[second], shift)[0] >= LEAST_AGREEMENT:
                chosen.append(_Candidate(first, second, shift * FRAME_SECONDS, at * FRAME_SECONDS))
    return chosen


def _pair_equal_triples(anchors: Ints, owners: Ints, frames: Ints, bins: Ints) -> Ints:
    """Pair the peaks that begin triples of equal bins and nearly equal intervals.

    The result is (2, pairs), with the earlier peak first.
    """
    codes, firsts = [], []
    for near, far in combinations(range(1, FOLLOWERS + 1), 2):
        first = anchors[anchors + far < len(owners)]
        first = first[owners[first] == owners[first + far]]
        code = bins[first]
        for other in (first + near, first + far):
            code = code << 14 | bins[other] << 7 | np.minimum((frames[other] - frames[first]) // 2, 127)
        codes.append(code)
        firsts.append(first)
    code, first = np.concatenate(codes), np.concatenate(firsts)
    order = np.lexsort((first, code))
    code, first = code[order], first[order]
    repeats = [(np.flatnonzero(code[step:] == code[:-step]), step) for step in range(1, NEIGHBOURS + 1)]
    return np.concatenate([np.stack([first[index], first[index + step]]) for index, step in repeats], axis=1)


def _compare_peaks(first: NDArray[np.void], second: NDArray[np.void], shift: int) -> tuple[float, int]:
    """Return the share and the number of peaks that agree to within a frame, where both clips have any."""
    one, other = (first["frame"] + shift) * 256 + first["bin"], second["frame"] * 256 + second["bin"]
    start, end = max(one[0], other[0]) - 512, min(one[-1], other[-1]) + 512
    one, other = (set(codes[(codes >= start) & (codes <= end)].tolist()) for codes in (one, other))
    common = sum(not other.isdisjoint((peak - 256, peak, peak + 256)) for peak in one)
    return float(common / np.sqrt(len(one) * len(other))), common


def correlate_waveforms(first: Floats, second: Floats) -> float:
    """Return the highest correlation, from 0 to 1, of two waveforms at `RATE`.

    One may be shifted against the other by a few frames.

    Their spectra are flattened first, so that neither a filter nor one loud harmonic decides.
    """
    from scipy.fft import ifft, next_fast_len, rfft
    from scipy.ndimage import uniform_filter1d

    count, reach = min(len(first), len(second)), 3 * HOP
    # Where one is digitally silent, it was padded or muted.
    sounds = [uniform_filter1d((wave[:count] != 0).astype(float), HOP) > 0.01 for wave in (first, second)]
    first, second = (wave[:count] * (sounds[0] & sounds[1]) for wave in (first, second))
    size = next_fast_len(count + reach, real=True)
    band = slice(200 * size // RATE, 1800 * size // RATE)
    one, other = (rfft(wave, size)[band] for wave in (first, second))
    powers = [np.abs(spectrum).astype(float) ** 2 for spectrum in (one, other)]
    envelope = uniform_filter1d(np.sqrt(powers[0] * powers[1]), 100 * size // RATE)
    if not envelope.any():
        return 0.0
    weights = 1 / (envelope + envelope.mean() / 100)
    correlation = np.abs(ifft(weights * one * other.conj(), size)) * size
    highest = max(correlation[:reach].max(), correlation[-reach:].max())
    return float(highest / np.sqrt((weights @ powers[0]) * (weights @ powers[1])))


class Sharing(NamedTuple):
    """Says which items hold which pieces of audio: item `items[n]` holds piece `pieces[n]`.

    A piece that only one item holds is listed too.
    """

    items: Ints  # ascending
    pieces: Ints
    size: int  # how many items there are

    def find_touching(self, which: Mask) -> Mask:
        """Mark the items that share audio with any of `which`, and those themselves.

        In a chain of overlapping rows, that is the neighbours and not the whole chain.
        """
        touched = np.zeros(self.size, bool)
        touched[self.items[np.isin(self.pieces, self.pieces[which[self.items]])]] = True
        return touched

    def find_groups(self) -> Ints:
        """Give each item the number of the first that shares its audio, directly or through others."""
        _, firsts, piece = np.unique(self.pieces, return_index=True, return_inverse=True)
        return label_components(
            self.size, zip(self.items.tolist(), self.items[firsts][piece].tolist(), strict=True)
        )

    def take(self, rows: Ints) -> "Sharing":
        """Select some items, and number them afresh."""
        edges = np.searchsorted(self.items, np.arange(self.size + 1))
        sizes = np.diff(edges)[rows]
        entries = np.arange(sizes.sum()) + np.repeat(edges[rows] - (np.cumsum(sizes) - sizes), sizes)
        return Sharing(np.repeat(np.arange(len(rows)), sizes), self.pieces[entries], len(rows))


class _UsedSpan(NamedTuple):
    start: float  # seconds into the file
    end: float
    channel: int | None
    item: int


class _ItemClip(NamedTuple):
    """One clip of an item."""

    item: int
    clip: Clip
    info: AudioInfo
    spans: list[tuple[float, float]]  # that the item uses, in seconds into the clip

    @property
    def recording(self) -> str:
        """A name that is the same for files with the same bytes."""
        return self.info.version or str(self.clip.path)


def find_sharing(
    utterances: Sequence[Utterance],
    infos: Sequence[tuple[AudioInfo, ...]],
    rate: int,
    sides: Mask | None = None,
) -> Sharing:
    """Find which utterances share audio.

    With `sides`, a mask of the utterances, altered copies are sought only between the two sides.
    """
    parts = []
    for item, (utterance, clip_infos) in enumerate(zip(utterances, infos, strict=True)):
        # Of a dialogue, an item uses only its own speaker's turns.
        turns = [(turn.start, turn.end) for turn in utterance.timeline] if len(clip_infos) == 1 else []
        for clip, info in zip(utterance.clips, clip_infos, strict=True):
            parts.append(_ItemClip(item, info.pin(clip), info, turns or [(0, info.seconds)]))

    equal: dict[str, list[int]] = defaultdict(list)
    for index, part in enumerate(parts):
        equal[part.info.content].append(index)
    matches = [Match(indices[0], other, 0.0) for indices in equal.values() for other in indices[1:]]
    pieces = [[parts[index].item for index in indices] for indices in equal.values()]

    distinct = [parts[indices[0]] for indices in equal.values()]
    # Within one channel of a recording, the times say what overlaps.
    names = [
        f"{part.recording} {part.clip.channel}" if sides is None else sides[part.item] for part in distinct
    ]
    tracks = np.unique(names, return_inverse=True)[1]
    firsts = [indices[0] for indices in equal.values()]
    for one, other, shift in find_copies(
        [part.clip for part in distinct], [part.info for part in distinct], rate, tracks
    ):
        matches.append(Match(firsts[one], firsts[other], shift))
        pieces.append(pieces[one] + pieces[other])
    pieces += _find_overlaps(parts, _align_recordings(parts, matches))

    pairs = sorted({(item, piece) for piece, items in enumerate(pieces) for item in items})
    items, numbers = np.array(pairs, np.int64).reshape(-1, 2).T
    return Sharing(items, numbers, len(utterances))


def label_components(count: int, pairs: Iterable[tuple[int, int]]) -> Ints:
    """Give each of `count` things the lowest number among those that the pairs link it to.

    >>> label_components(4, [(1, 3)]).tolist()
    [0, 1, 2, 1]
    """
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


def _align_recordings(parts: Sequence[_ItemClip], matches: Sequence[Match]) -> dict[str, tuple[str, float]]:
    """Find for each recording the one that it is a copy of, and the time in that one at which it starts.

    One row that two recordings share may be an advertisement. Two at the same shift make them copies.
    """
    links: dict[str, list[tuple[str, float]]] = {part.recording: [] for part in parts}
    earlier: dict[tuple[str, str], float] = {}
    for first, second, shift in matches:
        one, other = parts[first], parts[second]
        lead = one.clip.start - other.clip.start - shift
        pair = one.recording, other.recording
        if None in (one.clip.end, other.clip.end) or abs(earlier.get(pair, np.inf) - lead) < SHIFT_TOLERANCE:
            links[one.recording].append((other.recording, lead))
            links[other.recording].append((one.recording, -lead))
        earlier[pair], earlier[pair[::-1]] = lead, -lead

    axes: dict[str, tuple[str, float]] = {}
    for root in links:
        waiting = [(root, 0.0)]
        while waiting:
            recording, start = waiting.pop()
            if recording not in axes:
                axes[recording] = root, start
                waiting += [(linked, start + lead) for linked, lead in links[recording]]
    return axes


def _find_overlaps(parts: Sequence[_ItemClip], axes: Mapping[str, tuple[str, float]]) -> Iterator[list[int]]:
    """Yield the sets of items that hold the same moment of a recording, on the same channel."""
    stretches: dict[str, list[_UsedSpan]] = defaultdict(list)
    for part in parts:
        axis, origin = axes[part.recording]
        offset = origin + part.clip.start
        stretches[axis] += [
            _UsedSpan(offset + start, offset + end, part.clip.channel, part.item) for start, end in part.spans
        ]
    for rows in stretches.values():
        if len(rows) > 1:
            named = sorted({row.channel for row in rows if row.channel is not None})
            for channel in named or [0]:
                yield from _group_simultaneous([row for row in rows if row.channel in (channel, None)])


def _group_simultaneous(stretches: list[_UsedSpan]) -> Iterator[list[int]]:
    """Yield the largest sets of items that are under way at once."""
    under_way: list[_UsedSpan] = []
    for stretch in sorted(stretches, key=lambda other: other.start):
        going_on = [other for other in under_way if other.end > stretch.start + OVERLAP_TOLERANCE]
        if len(going_on) < len(under_way):
            yield [other.item for other in under_way]
        under_way = [*going_on, stretch]
    yield [other.item for other in under_way]
