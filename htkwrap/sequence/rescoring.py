"""The second pass, which measures whole stretches and moves their labels and edges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d
from scipy.special import log_softmax

from htkwrap.classifiers.predictors import Predictor
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.stored import stored
from htkwrap.features.voice.contours import Contours
from htkwrap.hmm.decoding import likelihoods
from htkwrap.kernels.lattice import best_path
from htkwrap.measures.settings import VoiceMeasure
from htkwrap.measures.voice import statistics
from htkwrap.sequence.recordings import Observations, Recordings, syllable_rate

COMPARED = (
    *("pitch", "level", "hnr", "cepstral_peak", "h1_h2", "alpha_ratio", "hammarberg"),
    *("cepstrum1", "cepstrum2", "cepstrum3", "band1", "band2", "band3"),
)
REACHES = (0.35, 1.0, 2.0)  # seconds on each side, over which the voice is compared
OFFSETS = (-0.24, -0.16, -0.1, -0.06, -0.03, 0, 0.03, 0.06, 0.1, 0.16, 0.24)  # seconds, for the dip's shape
DEPTH = 12  # dB under the loudest frame within a second
MARGIN = 0.3  # seconds at either end

SAME_PLACE = 0.2  # seconds

MOST_PIECES = 5  # pieces that are judged as one stretch
LEAST_LOG_ODDS = -4.0  # of a dip that is considered as a change
IMPOSSIBLE = -1e12  # the score of a stretch with too few frames; finite, so that some path always remains
BATCH = 64  # items whose stretches are measured at once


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


class StretchGraph(NamedTuple):
    """The possible stretches of one item. None reaches across a pause."""

    edges: Ints  # (stretches, 2): the nodes that each runs between
    log_odds: Floats  # of a change at each node
    unfinished: Mask  # of the stretches after which the same emotion may go on
    stretches: Segments


class Lattice(NamedTuple):
    graph: StretchGraph
    acoustic: Floats  # (stretches, emotions)
    evidence: Floats

    def best(self, network: Network, weight: float) -> Segments:
        edges, log_odds, unfinished, stretches = self.graph
        scores = self.acoustic + weight * self.evidence
        labels = best_path(edges, scores, weight * log_odds, network.costs(), unfinished)
        taken = labels >= 0
        return replace(stretches, label=labels)[taken].merged(np.roll(unfinished[taken], 1))


@stored("rescorer", "measures classifier changes prior_log_odds network weight pause_log_odds per_second")
@dataclass(frozen=True)
class Rescorer:
    measures: list[str]
    classifier: Predictor
    changes: Predictor | None  # whether a dip is a change of emotion, before the prior
    prior_log_odds: float  # of that
    network: Network
    weight: float  # of the evidence, against the HMMs' log likelihood
    pause_log_odds: float = 0.0  # of a change to one given emotion at a pause
    per_second: float | None = None  # how often a stretch's evidence counts; without it, once in all

    def rescore(
        self, models: Models, recordings: Recordings, observations: Observations, first: Segments
    ) -> Segments:
        lattices = self.lattices(models, recordings, observations, first)
        return Segments.join([lattice.best(self.network, self.weight) for lattice in lattices])

    def lattices(
        self, models: Models, recordings: Recordings, observations: Observations, first: Segments
    ) -> list[Lattice]:
        """One for each item of `first`, which is the decoder's hypothesis in original frames."""
        items = np.unique(first.utterance).tolist()
        lattices: list[Lattice] = []
        for batch in range(0, len(items), BATCH):
            graphs = self._graphs(recordings, items[batch : batch + BATCH], first)
            stretches = Segments.join([graph.stretches for graph in graphs])
            observed = observations.from_original(stretches)
            acoustic = likelihoods(models, observations.frames, observed)
            acoustic[observed.lengths < models.states] = IMPOSSIBLE
            scores = self.classifier.scores(stretch_measures(self.measures, recordings, stretches))
            evidence = log_softmax(scores, axis=1)
            if self.per_second:
                evidence *= self.per_second * stretches.lengths[:, None] * recordings.grid.period
            cuts = np.cumsum([len(graph.edges) for graph in graphs])[:-1]
            lattices += map(Lattice, graphs, np.split(acoustic, cuts), np.split(evidence, cuts))
        return lattices

    def _graphs(self, recordings: Recordings, items: Sequence[int], first: Segments) -> list[StretchGraph]:
        turns = [(item, turn) for item in items for turn in recordings.turns_of(item)]
        changes = iter(self._changes(recordings, turns, first))
        return [self._build_graph(item, recordings.turns_of(item), changes) for item in items]

    def _build_graph(
        self, item: int, turns: Sequence[range], changes: Iterator[tuple[Ints, Floats]]
    ) -> StretchGraph:
        """Build the graph of one item's possible stretches. None reaches across a pause.

        The nodes are the ends of turns and the candidate changes of emotion. A stretch joins up to
        `MOST_PIECES` of the pieces between them. One entry is taken from `changes` for each turn.
        """
        nodes, log_odds, pauses = [0], [0.0], [0]
        for turn, (places, odds) in zip(turns, changes, strict=False):
            nodes += [*places.tolist(), turn.stop]
            log_odds += [*odds.tolist(), self.pause_log_odds]
            pauses.append(len(nodes) - 1)
        edges = np.array(
            [
                (start, stop)
                for first, last in pairwise(pauses)
                for start in range(first, last)
                for stop in range(start + 1, min(start + MOST_PIECES, last) + 1)
            ]
        )
        unfinished = (edges[:, 1] - edges[:, 0] == MOST_PIECES) | np.isin(edges[:, 1], pauses)
        rows = np.c_[np.full(len(edges), item), np.array(nodes)[edges], np.zeros(len(edges), int)]
        return StretchGraph(edges, np.array(log_odds), unfinished, Segments.from_rows(rows))

    def _changes(
        self, recordings: Recordings, turns: Sequence[tuple[int, range]], first: Segments
    ) -> list[tuple[Ints, Floats]]:
        """For each turn: the frames within it at which a stretch may start, and the log odds of that."""
        if not self.changes:
            decoded = [within(turn, first.of(item).start) for item, turn in turns]
            return [(places, np.zeros(len(places))) for places in decoded]
        found = [places_in(recordings, item, turn, first.of(item).start) for item, turn in turns]
        measures = np.concatenate([each.measures for each in found])
        scores = self.changes.scores(measures) if len(measures) else np.zeros((0, 2))
        log_odds = scores[:, 1] - scores[:, 0] + self.prior_log_odds
        changes: list[tuple[Ints, Floats]] = []
        for each, odds in zip(
            found, np.split(log_odds, np.cumsum([len(each.frames) for each in found])), strict=False
        ):
            likely = (odds > LEAST_LOG_ODDS) | each.is_change
            changes.append((each.frames[likely], odds[likely]))
        return changes
