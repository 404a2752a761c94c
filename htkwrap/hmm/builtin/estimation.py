"""New parameters from old ones and from statistics, by HTK's rules."""

from dataclasses import dataclass, replace

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.models import DEAD_WEIGHT, MIN_EXAMPLES, Models

SPLIT_STEP = 0.2  # standard deviations


@dataclass(frozen=True, eq=False)
class Statistics:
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


def maximise(models: Models, statistics: Statistics) -> Models:
    """Maximum likelihood. A model with too few examples stays as it is, as does a dead Gaussian."""
    occupancy, enough = statistics.occupancy, statistics.enough
    state_occupancy = np.maximum(occupancy.sum(axis=2, keepdims=True), 1e-30)
    weights = occupancy / state_occupancy
    alive = weights > DEAD_WEIGHT
    means = statistics.linear / np.where(alive, occupancy, 1)
    variances = np.maximum(statistics.square / np.where(alive, occupancy, 1) - means**2, models.floor)
    # Without skips, each example leaves each state once.
    leave = np.minimum(statistics.examples[:, None] / state_occupancy[..., 0, 0], 1)
    return replace(
        models,
        weights=np.where(enough[..., 0], (weights * alive)[..., 0], models.weights),
        means=np.where(enough & alive, means + statistics.centre, models.means),
        variances=np.where(enough & alive, variances, models.variances),
        leave=np.where(enough[..., 0, 0], leave, models.leave),
    )


def adapt_means(models: Models, statistics: Statistics, tau: float) -> Models:
    moved = statistics.linear - statistics.occupancy * (models.means - statistics.centre)
    return replace(models, means=models.means + statistics.enough * moved / (tau + statistics.occupancy))


def split(models: Models, components: int) -> Models:
    """Splits the heaviest Gaussians, first to refill the dead ones and then to add new ones."""
    added = [(0, 0), (0, 0), (0, components - models.components)]
    weights, means = np.pad(models.weights, added), np.pad(models.means, [*added, (0, 0)])
    variances = np.pad(models.variances, [*added, (0, 0)], constant_values=1)
    constants = models.constants()
    live = constants[models.weights > 0]
    narrow = np.pad(constants < live.mean() - 4 * live.std(), added)
    for state in np.ndindex(weights.shape[:2]):
        weight, mean, variance = weights[state], means[state], variances[state]
        # A Gaussian that is already very narrow is the last resort.
        handicap = np.where(narrow[state], float(components), 0.0)
        for twin in np.flatnonzero(weight == 0):
            heaviest = np.argmax(np.where(weight > 0, weight - handicap, -np.inf))
            step = SPLIT_STEP * np.sqrt(variance[heaviest])
            mean[twin], variance[twin] = mean[heaviest] - step, variance[heaviest]
            mean[heaviest] += step
            weight[[heaviest, twin]] = weight[heaviest] / 2
            handicap[[heaviest, twin]] = handicap[heaviest] + 1
    return replace(models, weights=weights, means=means, variances=variances)
