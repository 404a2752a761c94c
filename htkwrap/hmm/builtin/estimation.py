"""A model's parameters by HTK's rules: its first ones from examples, and new ones from statistics."""

from dataclasses import dataclass, replace

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.frames import Frames
from htkwrap.hmm.builtin.graph import Graph
from htkwrap.hmms import DEAD_WEIGHT, MIN_EXAMPLES, Models, Segments
from htkwrap.kernels import alignment
from htkwrap.kernels.gaussians import centre_of, pack

ITERATIONS = 20
LEAST_VISITS = 1e-9  # of a state; less is rounding
TOLERANCE = 1e-4  # in the mean log likelihood of an example


@dataclass(frozen=True, eq=False)
class Accumulators:
    sums: Floats  # (models, states, components, terms), about `centre`
    centre: Floats
    examples: Ints  # of each model
    moves: Floats  # how often each of the transitions is taken

    def pooled(self, models: Models) -> "Accumulators":
        """What is shared gets the sums of all who share it."""
        return replace(
            self,
            sums=_pooled(self.sums, models.state_ties),
            moves=_pooled(self.moves, models.transition_ties),
        )

    @property
    def occupancy(self) -> Floats:
        return self.sums[..., -1:]

    @property
    def linear(self) -> Floats:
        return self.sums[..., : len(self.centre)]

    @property
    def square(self) -> Floats:
        return self.sums[..., len(self.centre) : -1]

    def enough(self, ties: Ints) -> Mask:
        """For each of the `ties`: whether any model that has it has enough examples."""
        own = np.broadcast_to((self.examples >= MIN_EXAMPLES).reshape(-1, *[1] * (ties.ndim - 1)), ties.shape)
        return _pooled(own.astype(float), ties) > 0


def _pooled(values: Floats, ties: Ints) -> Floats:
    distinct, places = np.unique(ties, return_inverse=True)
    if len(distinct) == ties.size:
        return values
    sums = np.zeros((len(distinct), *values.shape[ties.ndim :]))
    np.add.at(sums, places.reshape(ties.shape), values)
    return sums[places.reshape(ties.shape)]


def maximise(models: Models, statistics: Accumulators) -> Models:
    """Maximum likelihood. What was not visited stays as it is, as does a model with too few examples."""
    statistics = statistics.pooled(models)
    occupancy = statistics.occupancy
    state_occupancy = occupancy.sum(axis=2, keepdims=True)
    enough = statistics.enough(models.state_ties)[..., None, None] & (state_occupancy > 0)
    weights = occupancy / np.maximum(state_occupancy, 1e-30)
    alive = weights > DEAD_WEIGHT
    means = statistics.linear / np.where(alive, occupancy, 1)
    variances = np.maximum(statistics.square / np.where(alive, occupancy, 1) - means**2, models.floor)
    visits = statistics.moves.sum(axis=2, keepdims=True)
    is_left = statistics.enough(models.transition_ties)[:, None, None] & (visits > LEAST_VISITS)
    return replace(
        models,
        weights=np.where(enough[..., 0], (weights * alive)[..., 0], models.weights),
        means=np.where(enough & alive, means + statistics.centre, models.means),
        variances=np.where(enough & alive, variances, models.variances),
        transitions=np.where(
            is_left, statistics.moves / np.maximum(visits, LEAST_VISITS), models.transitions
        ),
    )


def adapt_means(models: Models, statistics: Accumulators, tau: float) -> Models:
    statistics = statistics.pooled(models)
    moved = statistics.linear - statistics.occupancy * (models.means - statistics.centre)
    enough = statistics.enough(models.state_ties)[..., None, None]
    return replace(models, means=models.means + enough * moved / (tau + statistics.occupancy))


def viterbi_training(model: Models, examples: Frames) -> Models:
    """For one model of single Gaussians. Each example has a frame for each state."""
    rows, count = examples.rows(), len(examples)

    graph = Graph.of_labels(model, Segments.from_rows([(0, 0, 0, 0)]), 1)

    def trained(model: Models, spans: Ints) -> tuple[Models, float]:
        centre = centre_of(model)
        packed = pack(model, examples.shift, centre)
        sums, moves, score = alignment.accumulate(rows, spans, graph.labels, graph.hops, graph.costs, packed)
        terms: Floats = sums[None, :, None, : 2 * len(centre) + 1]
        statistics = Accumulators(
            terms, centre, np.array([count]), moves.reshape(packed.transitions.shape)[:-1]
        )
        return maximise(model, statistics), score / count

    # First each example is cut evenly, and each state is trained alone on its pieces.
    cuts = examples.spans[:, :1] + _even_cuts(examples.lengths, size := int(model.sizes[0]))
    alone = Models.prototypes([""], model.kind, 1, model.floor)
    alone = replace(alone, means=alone.means + next(iter(examples))[0])
    means, variances = model.means.copy(), model.variances.copy()
    for state in range(size):
        own = trained(alone, cuts[:, state : state + 2].copy())[0]
        means[:, state], variances[:, state] = own.means[:, 0], own.variances[:, 0]
    model = replace(model, means=means, variances=variances)

    previous = np.inf
    for _ in range(ITERATIONS):
        better, score = trained(model, examples.spans)
        if abs(score - previous) < TOLERANCE:
            break
        model, previous = better, score
    return model


def _even_cuts(lengths: Ints, states: int) -> Ints:
    """(examples, states + 1). HInit puts frame t of n in state int(t / (n / states)), in single precision."""
    share = lengths.astype(np.float32)[:, None] / np.float32(states)
    cuts = -(-lengths[:, None] * np.arange(states + 1) // states)
    cuts[:, 1:-1] += (cuts.astype(np.float32) / share < np.arange(states + 1))[:, 1:-1]
    return np.asarray(cuts)
