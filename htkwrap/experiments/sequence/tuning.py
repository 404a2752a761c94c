"""What a recipe leaves open is chosen on speakers who are held out from the training fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Arrays, Ints
from htkwrap.estimators.fitting import evidence_weights
from htkwrap.evaluation.folds import inner_folds
from htkwrap.experiments.sequence.evidence import Evidence
from htkwrap.experiments.sequence.rescoring import Rescorer
from htkwrap.experiments.sequence.settings import Rescoring
from htkwrap.experiments.sequence.training import TrainingSet
from htkwrap.hmm.decoding import likelihoods, try_networks
from htkwrap.kernels.edits import edit_counts, net_hits
from htkwrap.models import MIN_EXAMPLES, Models, Segments
from htkwrap.runtime.context import current

INNER_FOLDS = 3
EVIDENCE_WEIGHTS = (200, 100, 400, 30, 0)  # a tie goes to the earlier


class Rehearsal(NamedTuple):
    """Models of some training items, to be tried on others."""

    models: Models
    train: Ints
    test: Ints


def rehearse(data: TrainingSet, models: Models) -> list[Rehearsal]:
    """With nothing to tune, or too little to hold any out, `models` are tried on their own training data."""
    rehearsals = []
    if len(data.networks(data.items)) > 1 or data.recipe.rescoring:
        for fold in inner_folds(data.speakers[data.items], data.twins[data.items], INNER_FOLDS):
            train, test = data.items[fold.train], data.items[fold.test]
            if np.bincount(data.kept_truth(train).label, minlength=len(data.labels)).min() >= MIN_EXAMPLES:
                rehearsals.append(Rehearsal(data.train(train).models, train, test))
    return rehearsals or [Rehearsal(models, data.items, data.items)]


def best_network(data: TrainingSet, rehearsals: Sequence[Rehearsal]) -> int:
    """The place, among `data.networks`, of the one with the highest accuracy."""

    def hits(models: Models, train: Ints, test: Ints) -> Ints:
        frames, truth, networks = data.kept.take(test).frames, data.truth.take(test), data.networks(train)

        def compute() -> Arrays:
            decodings = try_networks(models, frames, networks)
            return {"hits": np.array([_hits(truth, found, len(test), data) for found in decodings])}

        return current().cache.arrays("tune", [models, frames.key, networks, truth], compute)["hits"]

    if len(data.networks(data.items)) == 1:
        return 0
    return int(np.argmax(sum(hits(*rehearsal) for rehearsal in rehearsals)))


def best_rescorer(
    data: TrainingSet, settings: Rescoring, rehearsals: Sequence[Rehearsal], choice: int
) -> Rescorer:
    """`choice` is the first pass's network."""
    evidence, hits = Evidence(data, settings), np.zeros(len(EVIDENCE_WEIGHTS))
    for models, train, test in rehearsals:
        kept, truth, network = data.kept.take(test), data.truth.take(test), data.networks(train)[choice]
        first = kept.to_original(try_networks(models, kept.frames, [network])[0])
        rescorer = evidence.rescorer(train, network, 0)
        lattices = rescorer.lattices(models, kept, data.material.contours(test), first)
        for index, weight in enumerate(EVIDENCE_WEIGHTS):
            found = Segments.join([lattice.best(rescorer.network, weight) for lattice in lattices])
            hits[index] += _hits(truth, found, len(test), data)
    return evidence.rescorer(data.items, data.networks(data.items)[choice], EVIDENCE_WEIGHTS[hits.argmax()])


def sharpness(data: TrainingSet, rehearsals: Sequence[Rehearsal]) -> float:
    """The factor that makes log probabilities of the log likelihoods per frame."""
    evidence, truth = [], []
    for models, _, test in rehearsals:
        segments = data.kept_truth(test)
        scores = likelihoods(models, data.kept.take(test).frames, segments)
        evidence.append(scores / segments.lengths[:, None])
        truth.append(segments.label)
    return float(evidence_weights(np.concatenate(evidence)[..., None], np.concatenate(truth))[0])


def _hits(truth: Segments, found: Segments, items: int, data: TrainingSet) -> int:
    return int(net_hits(edit_counts(truth, found, np.zeros(items, int), len(data.labels)))[0])
