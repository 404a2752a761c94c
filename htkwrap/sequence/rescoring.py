"""Rescores the decoder's result in a second pass.

That pass measures whole stretches, and moves their labels and edges.

The emotion may change at dips in level. The stretches between such candidates form a lattice, in which a
classifier's evidence is added to the HMMs' likelihoods.
"""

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
from htkwrap.hmm.decoding import score_segments
from htkwrap.kernels.search import search_lattice
from htkwrap.measures.settings import VoiceMeasure
from htkwrap.measures.voice import compute_statistics
from htkwrap.sequence.frames import CodedRecordings, Observations, measure_syllable_rate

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


def find_dips(contours: Contours) -> Ints:
    """Find the frames at which the level is clearly down, and lower than for 0.15 s around."""
    second = round(1 / contours.period)
    level = gaussian_filter1d(contours.select(["level"])[0], 0.025 * second)
    lowest = level == minimum_filter1d(level, round(0.3 * second) + 1)
    frames = np.flatnonzero(lowest & (level < maximum_filter1d(level, 2 * second + 1) - DEPTH))
    frames = frames[np.diff(frames, prepend=-second) > 0.15 * second]  # digital silence is lowest all along
    return frames[(frames >= MARGIN * second) & (frames < len(level) - MARGIN * second)]


def measure_changes(contours: Contours, frames: Ints) -> Floats:
    """Measure how the voice after each frame differs from that before, and the shape of any dip.

    The result is (frames, measures).
    """
    second, count = round(1 / contours.period), len(contours)
    sums = np.pad(
        np.cumsum(contours.select(COMPARED) * contours.voiced, axis=1, dtype=float), [(0, 0), (1, 0)]
    )
    voiced = np.pad(np.cumsum(contours.voiced), (1, 0))

    def average(start: float, end: float) -> Floats:
        """Average the voiced frames between two offsets, with the recording's mean as one frame more."""
        first, stop = ((frames + round(edge * second)).clip(0, count) for edge in (start, end))
        total = sums[:, stop] - sums[:, first] + sums[:, -1:] / max(voiced[-1], 1)
        return np.asarray(total / (voiced[stop] - voiced[first] + 1)).T

    steps = [average(0, reach) - average(-reach, 0) for reach in REACHES]
    cadence = average(-REACHES[0], 0) - average(-1.2, -REACHES[0])
    level, centroid, hum = contours.select(["level", "centroid", "band1"])
    outline = np.array([level - maximum_filter1d(level, 3 * second + 1), contours.voiced, centroid, hum])
    outline = gaussian_filter1d(outline, 0.015 * second, axis=1)
    shape = [outline[:, (frames + round(offset * second)).clip(0, count - 1)].T for offset in OFFSETS]
    room = np.log(np.c_[frames, count - frames].clip(1, 2 * second))
    return np.hstack([*map(np.abs, steps), steps[0], cadence, *shape, room])


def measure_stretches(names: Sequence[str], recordings: CodedRecordings, stretches: Segments) -> Floats:
    """Take the named measures of each stretch, as (stretches, measures)."""
    spans = np.c_[stretches.utterance, stretches.start, stretches.stop].tolist()
    return np.array(
        [recordings.measure_once(_measure_stretch, item, a, b, *names) for item, a, b in spans], float
    )


class ChangeCandidates(NamedTuple):
    """The frames of one turn at which the emotion may change."""

    frames: Ints  # of the item
    is_change: Mask
    measures: Floats  # (places, measures)


def find_change_candidates(
    recordings: CodedRecordings, item: int, turn: range, changes: Ints
) -> ChangeCandidates:
    """Find where the emotion may change within a turn: at its dips in level, and at any other `changes`."""
    candidates = recordings.measure_once(_find_turn_dips, item, turn.start, turn.stop)
    moved = snap(select_inside(turn, changes) - turn.start, candidates, recordings.grid.period)
    frames = np.union1d(candidates, moved)
    measures = recordings.measure_once(_measure_candidates, item, turn.start, turn.stop, *frames.tolist())
    return ChangeCandidates(frames + turn.start, np.isin(frames, moved), measures)


def select_inside(turn: range, frames: Ints) -> Ints:
    """Keep the frames that lie strictly inside a turn."""
    return frames[(frames > turn.start) & (frames < turn.stop)]


def snap(frames: Ints, candidates: Ints, period: float, reach: float = SAME_PLACE) -> Ints:
    """Move each frame to the nearest candidate, if that is within `reach` seconds."""
    if not len(candidates):
        return frames
    nearest = candidates[np.searchsorted((candidates[1:] + candidates[:-1]) / 2, frames)]
    return np.where(np.abs(nearest - frames) * period <= reach, nearest, frames)


def _measure_stretch(recordings: CodedRecordings, item: int, start: int, stop: int, *names: str) -> Floats:
    def measure(name: str) -> Floats:
        if name == "speaking_rate":
            return np.array([measure_syllable_rate(voice)])
        if name == "frames":
            first = recordings.frames.spans[item, 0]
            return np.asarray(recordings.frames.rows()[first + start : first + stop].mean(axis=0))
        return compute_statistics(cast(VoiceMeasure, name), voice)

    voice = recordings.contours[item][start:stop]
    return np.concatenate([measure(name) for name in names])


def _find_turn_dips(recordings: CodedRecordings, item: int, start: int, stop: int) -> Ints:
    return find_dips(recordings.contours[item][start:stop])


def _measure_candidates(
    recordings: CodedRecordings, item: int, start: int, stop: int, *frames: int
) -> Floats:
    return measure_changes(recordings.contours[item][start:stop], np.array(frames, np.int64))


class StretchGraph(NamedTuple):
    """The possible stretches of one item. None reaches across a pause."""

    edges: Ints  # (stretches, 2): the nodes that each runs between
    log_odds: Floats  # of a change at each node
    unfinished: Mask  # of the stretches after which the same emotion may go on
    stretches: Segments


class Lattice(NamedTuple):
    """An item's possible stretches, each with the HMMs' and the classifier's score for every emotion."""

    graph: StretchGraph
    acoustic: Floats  # (stretches, emotions)
    evidence: Floats

    def find_best_path(self, network: Network, weight: float) -> Segments:
        """Find the best labelling, when the evidence counts by `weight`."""
        edges, log_odds, unfinished, stretches = self.graph
        scores = self.acoustic + weight * self.evidence
        labels = search_lattice(edges, scores, weight * log_odds, network.costs(), unfinished)
        taken = labels >= 0
        return replace(stretches, label=labels)[taken].merge_repeats(np.roll(unfinished[taken], 1))


@stored("rescorer", "measures classifier changes prior_log_odds network weight pause_log_odds per_second")
@dataclass(frozen=True)
class Rescorer:
    """The fitted second pass."""

    measures: list[str]
    classifier: Predictor
    changes: Predictor | None  # whether a dip is a change of emotion, before the prior
    prior_log_odds: float  # of that
    network: Network
    weight: float  # of the evidence, against the HMMs' log likelihood
    pause_log_odds: float = 0.0  # of a change to one given emotion at a pause
    per_second: float | None = None  # how often a stretch's evidence counts; without it, once in all

    def rescore(
        self, models: Models, recordings: CodedRecordings, observations: Observations, first: Segments
    ) -> Segments:
        """Find better labels and edges than those of the `first` pass."""
        lattices = self.build_lattices(models, recordings, observations, first)
        return Segments.join([lattice.find_best_path(self.network, self.weight) for lattice in lattices])

    def build_lattices(
        self, models: Models, recordings: CodedRecordings, observations: Observations, first: Segments
    ) -> list[Lattice]:
        """Build a lattice for each item of `first`, which is the decoder's hypothesis in original frames."""
        items = np.unique(first.utterance).tolist()
        lattices: list[Lattice] = []
        for batch in range(0, len(items), BATCH):
            graphs = self._build_graphs(recordings, items[batch : batch + BATCH], first)
            stretches = Segments.join([graph.stretches for graph in graphs])
            observed = observations.from_original(stretches)
            acoustic = score_segments(models, observations.frames, observed)
            acoustic[observed.lengths < models.states] = IMPOSSIBLE
            scores = self.classifier.compute_scores(measure_stretches(self.measures, recordings, stretches))
            evidence = log_softmax(scores, axis=1)
            if self.per_second:
                evidence *= self.per_second * stretches.lengths[:, None] * recordings.grid.period
            cuts = np.cumsum([len(graph.edges) for graph in graphs])[:-1]
            lattices += map(Lattice, graphs, np.split(acoustic, cuts), np.split(evidence, cuts))
        return lattices

    def _build_graphs(
        self, recordings: CodedRecordings, items: Sequence[int], first: Segments
    ) -> list[StretchGraph]:
        turns = [(item, turn) for item in items for turn in recordings.list_turns(item)]
        changes = iter(self._score_changes(recordings, turns, first))
        return [self._build_graph(item, recordings.list_turns(item), changes) for item in items]

    def _build_graph(
        self, item: int, turns: Sequence[range], changes: Iterator[tuple[Ints, Floats]]
    ) -> StretchGraph:
        """Build the graph of one item's possible stretches. None reaches across a pause.

        The nodes are the ends of turns and the candidate changes of emotion. A stretch joins up to
        `MOST_PIECES` of the pieces between them. One entry is taken from `changes` for each turn.
        """
        nodes, log_odds, pauses = [0], [0.0], [0]
        for turn, (frames, odds) in zip(turns, changes, strict=False):
            nodes += [*frames.tolist(), turn.stop]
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

    def _score_changes(
        self, recordings: CodedRecordings, turns: Sequence[tuple[int, range]], first: Segments
    ) -> list[tuple[Ints, Floats]]:
        """Return for each turn the frames at which a stretch may start, and the log odds that one does."""
        if not self.changes:
            decoded = [select_inside(turn, first.select_utterance(item).start) for item, turn in turns]
            return [(frames, np.zeros(len(frames))) for frames in decoded]
        candidates = [
            find_change_candidates(recordings, item, turn, first.select_utterance(item).start)
            for item, turn in turns
        ]
        measures = np.concatenate([of_turn.measures for of_turn in candidates])
        scores = self.changes.compute_scores(measures) if len(measures) else np.zeros((0, 2))
        log_odds = scores[:, 1] - scores[:, 0] + self.prior_log_odds
        changes: list[tuple[Ints, Floats]] = []
        for of_turn, odds in zip(
            candidates,
            np.split(log_odds, np.cumsum([len(of_turn.frames) for of_turn in candidates])),
            strict=False,
        ):
            likely = (odds > LEAST_LOG_ODDS) | of_turn.is_change
            changes.append((of_turn.frames[likely], odds[likely]))
        return changes
