"""What the second pass measures: in a stretch of one emotion, and around a place where it may change."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.features.voice.contours import Contours
from htkwrap.hmms import Segments
from htkwrap.sequence.rates import syllable_rate
from htkwrap.sequence.recordings import Recordings
from htkwrap.utterance.measures.names import VoiceMeasure
from htkwrap.utterance.measures.statistics import statistics

COMPARED = (
    *("pitch", "level", "hnr", "cepstral_peak", "h1_h2", "alpha_ratio", "hammarberg"),
    *("cepstrum1", "cepstrum2", "cepstrum3", "band1", "band2", "band3"),
)
REACHES = (0.35, 1.0, 2.0)  # seconds on each side, over which the voice is compared
OFFSETS = (-0.24, -0.16, -0.1, -0.06, -0.03, 0, 0.03, 0.06, 0.1, 0.16, 0.24)  # seconds, for the dip's shape
DEPTH = 12  # dB under the loudest frame within a second
MARGIN = 0.3  # seconds at either end

SAME_PLACE = 0.2  # seconds


def dips(contours: Contours) -> Ints:
    """The frames at which the level is clearly down, and lower than for 0.15 s around."""
    second = round(1 / contours.period)
    level = gaussian_filter1d(contours.named(["level"])[0], 0.025 * second)
    lowest = level == minimum_filter1d(level, round(0.3 * second) + 1)
    found = np.flatnonzero(lowest & (level < maximum_filter1d(level, 2 * second + 1) - DEPTH))
    found = found[np.diff(found, prepend=-second) > 0.15 * second]  # digital silence is lowest all along
    return found[(found >= MARGIN * second) & (found < len(level) - MARGIN * second)]


def change_measures(contours: Contours, frames: Ints) -> Floats:
    """(frames, measures): how the voice after each frame differs from that before, and the dip's shape."""
    second, count = round(1 / contours.period), len(contours)
    sums = np.pad(
        np.cumsum(contours.named(COMPARED) * contours.voiced, axis=1, dtype=float), [(0, 0), (1, 0)]
    )
    voiced = np.pad(np.cumsum(contours.voiced), (1, 0))

    def mean(start: float, end: float) -> Floats:
        """Over the voiced frames, with the recording's mean as one frame more."""
        first, stop = ((frames + round(edge * second)).clip(0, count) for edge in (start, end))
        total = sums[:, stop] - sums[:, first] + sums[:, -1:] / max(voiced[-1], 1)
        return np.asarray(total / (voiced[stop] - voiced[first] + 1)).T

    steps = [mean(0, reach) - mean(-reach, 0) for reach in REACHES]
    cadence = mean(-REACHES[0], 0) - mean(-1.2, -REACHES[0])
    level, centroid, hum = contours.named(["level", "centroid", "band1"])
    outline = np.array([level - maximum_filter1d(level, 3 * second + 1), contours.voiced, centroid, hum])
    outline = gaussian_filter1d(outline, 0.015 * second, axis=1)
    shape = [outline[:, (frames + round(offset * second)).clip(0, count - 1)].T for offset in OFFSETS]
    room = np.log(np.c_[frames, count - frames].clip(1, 2 * second))
    return np.hstack([*map(np.abs, steps), steps[0], cadence, *shape, room])


def stretch_measures(names: Sequence[str], recordings: Recordings, stretches: Segments) -> Floats:
    """(stretches, measures)."""
    spans = np.c_[stretches.utterance, stretches.start, stretches.stop].tolist()
    return np.array([recordings.measured(_of_stretch, item, a, b, *names) for item, a, b in spans], float)


class Places(NamedTuple):
    frames: Ints  # of the item
    is_change: Mask
    measures: Floats  # (places, measures)


def places_in(recordings: Recordings, item: int, turn: range, changes: Ints) -> Places:
    """Where the emotion may change within a turn: at its dips in level, and at any other `changes`."""
    candidates = recordings.measured(_dips, item, turn.start, turn.stop)
    moved = snapped(within(turn, changes) - turn.start, candidates, recordings.grid.period)
    places = np.union1d(candidates, moved)
    measures = recordings.measured(_of_places, item, turn.start, turn.stop, *places.tolist())
    return Places(places + turn.start, np.isin(places, moved), measures)


def within(turn: range, frames: Ints) -> Ints:
    return frames[(frames > turn.start) & (frames < turn.stop)]


def snapped(frames: Ints, candidates: Ints, period: float, reach: float = SAME_PLACE) -> Ints:
    """Each frame, or the nearest candidate if that is within `reach` seconds."""
    if not len(candidates):
        return frames
    nearest = candidates[np.searchsorted((candidates[1:] + candidates[:-1]) / 2, frames)]
    return np.where(np.abs(nearest - frames) * period <= reach, nearest, frames)


def _of_stretch(recordings: Recordings, item: int, start: int, stop: int, *names: str) -> Floats:
    def measure(name: str) -> Floats:
        if name == "speaking_rate":
            return np.array([syllable_rate(voice)])
        if name == "frames":
            first = recordings.frames.spans[item, 0]
            return np.asarray(recordings.frames.rows()[first + start : first + stop].mean(axis=0))
        return statistics(cast(VoiceMeasure, name), voice)

    voice = recordings.contours[item][start:stop]
    return np.concatenate([measure(name) for name in names])


def _dips(recordings: Recordings, item: int, start: int, stop: int) -> Ints:
    return dips(recordings.contours[item][start:stop])


def _of_places(recordings: Recordings, item: int, start: int, stop: int, *places: int) -> Floats:
    return change_measures(recordings.contours[item][start:stop], np.array(places, np.int64))
