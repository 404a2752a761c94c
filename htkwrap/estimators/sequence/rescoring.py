"""A second pass, which judges each possible stretch as a whole: by its speaking rate, or by much more."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.estimators.predictors import Predictor
from htkwrap.estimators.sequence.recordings import Recordings
from htkwrap.estimators.sequence.silence import Observations
from htkwrap.estimators.sequence.stretches import places_in, stretch_measures
from htkwrap.hmm.decoding import likelihoods
from htkwrap.kernels.lattice import best_path
from htkwrap.models import Models, Network, Segments
from htkwrap.stored import stored

MOST_PIECES = 5  # pieces that are judged as one stretch
LEAST_LOG_ODDS = -4.0  # of a dip that is considered as a change
IMPOSSIBLE = -1e12  # the score of a stretch with too few frames; finite, so that some path always remains
BATCH = 64  # items whose stretches are measured at once


class Graph(NamedTuple):
    """The possible stretches of one item. None reaches across a pause."""

    edges: Ints  # (stretches, 2): the nodes that each runs between
    log_odds: Floats  # of a change at each node
    unfinished: Mask  # of the stretches after which the same emotion may go on
    stretches: Segments


class Lattice(NamedTuple):
    graph: Graph
    acoustic: Floats  # (stretches, emotions)
    evidence: Floats

    def best(self, network: Network, weight: float) -> Segments:
        edges, log_odds, unfinished, stretches = self.graph
        scores = self.acoustic + weight * self.evidence
        labels = best_path(edges, scores, weight * log_odds, network.costs(), unfinished)
        taken = labels >= 0
        return replace(stretches, label=labels)[taken].merged(np.roll(unfinished[taken], 1))


@stored("rescorer", "measures classifier changes prior_log_odds network weight pause_log_odds")
@dataclass(frozen=True)
class Rescorer:
    measures: list[str]
    classifier: Predictor
    changes: Predictor | None  # whether a dip is a change of emotion, with equal priors
    prior_log_odds: float  # of that
    network: Network
    weight: float  # of the evidence, against the HMMs' log likelihood
    pause_log_odds: float = 0.0  # of a change at a pause

    def rescore(
        self, models: Models, recordings: Recordings, heard: Observations, first: Segments
    ) -> Segments:
        lattices = self.lattices(models, recordings, heard, first)
        return Segments.join([lattice.best(self.network, self.weight) for lattice in lattices])

    def lattices(
        self, models: Models, recordings: Recordings, heard: Observations, first: Segments
    ) -> list[Lattice]:
        """One for each item of `first`, which is the decoder's hypothesis in original frames."""
        items, lattices = np.unique(first.utterance).tolist(), []
        for batch in range(0, len(items), BATCH):
            graphs = [
                self._graph(recordings, item, first.of(item).start) for item in items[batch : batch + BATCH]
            ]
            stretches = Segments.join([graph.stretches for graph in graphs])
            observed = heard.from_original(stretches)
            acoustic = likelihoods(models, heard.frames, observed)
            acoustic[observed.lengths < models.states] = IMPOSSIBLE
            scores = self.classifier.scores(stretch_measures(self.measures, recordings, stretches))
            cuts = np.cumsum([len(graph.edges) for graph in graphs])[:-1]
            lattices += map(
                Lattice, graphs, np.split(acoustic, cuts), np.split(log_softmax(scores, axis=1), cuts)
            )
        return lattices

    def _graph(self, recordings: Recordings, item: int, decoded: Ints) -> Graph:
        nodes, log_odds, pauses = [0], [0.0], [0]
        for turn in recordings.turns_of(item):
            places, odds = self._changes(recordings, item, turn, decoded)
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
        return Graph(edges, np.array(log_odds), unfinished, Segments.from_rows(rows))

    def _changes(self, recordings: Recordings, item: int, turn: range, decoded: Ints) -> tuple[Ints, Floats]:
        """The frames within a turn at which a stretch may start, and the log odds of a change at each."""
        if not self.changes:
            places = decoded[(decoded > turn.start) & (decoded < turn.stop)]
            return places, np.zeros(len(places))
        places, decoded, measures = places_in(recordings, item, turn, decoded)
        if not len(places):
            return places, np.zeros(0)
        log_odds = np.diff(self.changes.scores(measures))[:, 0] + self.prior_log_odds
        likely = (log_odds > LEAST_LOG_ODDS) | np.isin(places, decoded)
        return places[likely], log_odds[likely]
