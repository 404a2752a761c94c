"""A second pass, which judges each possible stretch as a whole: by its speaking rate, or by much more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.estimators.predictors import Predictor, log_softmax
from htkwrap.experiments.sequence.material import Kept
from htkwrap.experiments.sequence.rates import syllable_rate
from htkwrap.features.voice.contours import Contours
from htkwrap.hmm.decoding import likelihoods
from htkwrap.kernels.lattice import best_path
from htkwrap.measures.changes import change_measures, dips
from htkwrap.measures.names import VoiceMeasure
from htkwrap.measures.statistics import statistics
from htkwrap.models import Models, Network, Segments

MOST_PIECES = 5  # pieces that are judged as one stretch
LEAST_LOG_ODDS = -4.0  # of a dip that is considered as a change
SAME_PLACE = 0.2  # seconds
IMPOSSIBLE = -1e12  # the score of a stretch with too few frames; finite, so that some path always remains


class Lattice(NamedTuple):
    """Of one item."""

    edges: Ints  # (stretches, 2): the nodes that each runs between
    log_odds: Floats  # of a change at each node
    stretches: Segments
    acoustic: Floats  # (stretches, emotions)
    evidence: Floats

    def best(self, network: Network, weight: float) -> Segments:
        scores = self.acoustic + weight * self.evidence
        labels = best_path(self.edges, scores, weight * self.log_odds, network.costs(), MOST_PIECES)
        scores = self.acoustic[np.arange(len(labels)), labels]
        chosen = replace(self.stretches, label=labels, score=scores)[labels >= 0]
        full = np.diff(self.edges[labels >= 0])[:, 0] == MOST_PIECES
        return chosen.merged(np.roll(full, 1))  # what follows a full edge may be its continuation


@dataclass(frozen=True)
class Rescorer:
    measures: list[str]
    classifier: Predictor
    changes: Predictor | None  # whether a dip is a change of emotion, with equal priors
    prior_log_odds: float  # of that
    network: Network
    weight: float  # of the evidence, against the HMMs' log likelihood

    def rescore(self, models: Models, kept: Kept, voices: Sequence[Contours], first: Segments) -> Segments:
        lattices = self.lattices(models, kept, voices, first)
        return Segments.join([lattice.best(self.network, self.weight) for lattice in lattices])

    def lattices(
        self, models: Models, kept: Kept, voices: Sequence[Contours], first: Segments
    ) -> list[Lattice]:
        """`first` is the decoder's hypothesis, in original frames."""
        lattices = []
        for index, voice in enumerate(voices):
            nodes, log_odds = self._nodes(voice, first.of(index).start[1:])
            edges = np.array(
                [
                    (a, b)
                    for a in range(len(nodes))
                    for b in range(a + 1, min(a + MOST_PIECES + 1, len(nodes)))
                ]
            )
            stretches = Segments.from_rows(
                np.c_[np.full(len(edges), index), nodes[edges], np.zeros(len(edges), int)]
            )
            acoustic = likelihoods(models, kept.frames, heard := kept.from_original(stretches))
            acoustic[heard.lengths < models.states] = IMPOSSIBLE
            evidence = log_softmax(self.classifier.scores(stretch_measures(self.measures, voices, stretches)))
            lattices.append(Lattice(edges, log_odds, stretches, acoustic, evidence))
        return lattices

    def _nodes(self, voice: Contours, decoded: Ints) -> tuple[Ints, Floats]:
        """The frames at which a stretch may start or end, and the log odds of a change at each."""
        places = decoded
        log_odds: Floats = np.zeros(len(decoded))
        if self.changes:
            candidates = dips(voice)
            decoded = snapped(decoded, candidates, voice.period)
            places = np.union1d(candidates, decoded)
            log_odds = (
                np.diff(self.changes.scores(change_measures(voice, places)))[:, 0] + self.prior_log_odds
            )
            likely = (log_odds > LEAST_LOG_ODDS) | np.isin(places, decoded)
            places, log_odds = places[likely], log_odds[likely]
        return np.r_[0, places, len(voice)], np.r_[0.0, log_odds, 0.0]


def snapped(frames: Ints, candidates: Ints, period: float) -> Ints:
    """Each frame, or the nearest candidate if that is as good as the same place."""
    if not len(candidates):
        return frames
    nearest = candidates[np.searchsorted((candidates[1:] + candidates[:-1]) / 2, frames)]
    return np.where(np.abs(nearest - frames) * period <= SAME_PLACE, nearest, frames)


def stretch_measures(measures: Sequence[str], voices: Sequence[Contours], stretches: Segments) -> Floats:
    def measure(name: str, voice: Contours) -> Floats:
        return (
            np.array([syllable_rate(voice)])
            if name == "speaking_rate"
            else statistics(cast(VoiceMeasure, name), voice)
        )

    spans = zip(stretches.utterance, stretches.start, stretches.stop, strict=True)
    return np.array(
        [np.concatenate([measure(name, voices[item][a:b]) for name in measures]) for item, a, b in spans],
        float,
    )
