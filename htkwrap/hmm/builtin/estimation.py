"""A model's parameters by HTK's rules: its first ones from examples, and new ones from statistics."""

from dataclasses import dataclass, replace

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.frames import Frames
from htkwrap.hmms import DEAD_WEIGHT, MIN_EXAMPLES, Models
from htkwrap.kernels import alignment
from htkwrap.kernels.gaussians import centre_of, pack

ITERATIONS = 20
TOLERANCE = 1e-4  # in the mean log likelihood of an example


@dataclass(frozen=True, eq=False)
class Accumulators:
    sums: Floats  # (models, states, components, terms), about `centre`
    centre: Floats
    examples: Ints  # of each model

    @property
    def occupancy(self) -> Floats:
        return self.sums[..., -1:]

    @property
    def linear(self) -> Floats:
        return self.sums[..., : len(self.centre)]

    @property
    def square(self) -> Floats:
        return self.sums[..., len(self.centre) : -1]

    @property
    def enough(self) -> Mask:
        return np.asarray(self.examples >= MIN_EXAMPLES)[:, None, None, None]


def maximise(models: Models, statistics: Accumulators) -> Models:
    """Maximum likelihood. A model with too few examples stays as it is, as does a dead Gaussian."""
    occupancy, enough = statistics.occupancy, statistics.enough
    state_occupancy = np.maximum(occupancy.sum(axis=2, keepdims=True), 1e-30)
    weights = occupancy / state_occupancy
    alive = weights > DEAD_WEIGHT
    means = statistics.linear / np.where(alive, occupancy, 1)
    variances = np.maximum(statistics.square / np.where(alive, occupancy, 1) - means**2, models.floor)
    # Without skips, each example leaves each state once.
    exit_probabilities = np.minimum(statistics.examples[:, None] / state_occupancy[..., 0, 0], 1)
    return replace(
        models,
        weights=np.where(enough[..., 0], (weights * alive)[..., 0], models.weights),
        means=np.where(enough & alive, means + statistics.centre, models.means),
        variances=np.where(enough & alive, variances, models.variances),
        exit_probabilities=np.where(enough[..., 0, 0], exit_probabilities, models.exit_probabilities),
    )


def adapt_means(models: Models, statistics: Accumulators, tau: float) -> Models:
    moved = statistics.linear - statistics.occupancy * (models.means - statistics.centre)
    return replace(models, means=models.means + statistics.enough * moved / (tau + statistics.occupancy))


def viterbi_training(model: Models, examples: Frames) -> Models:
    """For one model of single Gaussians. Each example has a frame for each state."""
    rows, count = examples.rows(), len(examples)

    def trained(model: Models, spans: Ints) -> tuple[Models, float]:
        centre = centre_of(model)
        sums, score = alignment.accumulate(rows, spans, pack(model, examples.shift, centre))
        terms: Floats = sums[None, :, None, : 2 * len(centre) + 1]
        return maximise(model, Accumulators(terms, centre, np.array([count]))), score / count

    # First each example is cut evenly, and each state is trained alone on its pieces.
    cuts = examples.spans[:, :1] + _even_cuts(examples.lengths, model.states)
    alone = Models.prototypes([""], model.kind, 1, model.floor)
    alone = replace(alone, means=alone.means + next(iter(examples))[0])
    states = [trained(alone, cuts[:, state : state + 2].copy())[0] for state in range(model.states)]
    model = replace(
        model,
        means=np.hstack([state.means for state in states]),
        variances=np.hstack([state.variances for state in states]),
    )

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
