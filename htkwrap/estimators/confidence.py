"""Probabilities that hold for new speakers, and that fall as the input moves away from the training data."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.estimators.familiarity import Familiarity, Folds, held_out_distances
from htkwrap.stored import stored

# Novelty is 0 at the typical distance and 1 at the limit of the familiar. Trust falls between these points.
DOUBTFUL, HOPELESS = 0.5, 10.0
LEAST_TRUST = 0.01  # so that the order of the classes still shows
MOST_LEFT_OUT = 0.2  # of the data: how far the learning curve is extrapolated
LOG_FACTORS = (-20.0, 20.0)  # the range searched


@stored("confidence", "familiarity skill factor")
@dataclass(frozen=True, eq=False)
class Confidence:
    """A softmax of the scaled scores, mixed with equal probabilities as far as the input is unfamiliar."""

    familiarity: Familiarity
    skill: float  # on held-out speakers: 0 is chance, 1 is no error
    factor: float  # on the scores

    @classmethod
    def fit(cls, values: Floats, truth: Ints, held_out_scores: Floats, folds: Folds) -> Self:
        """So that on held-out speakers the mean probability of the predicted class is the accuracy.

        `values` are (examples, measures), with NaN for missing ones. `held_out_scores` are
        (examples, classes), each row from the one of the `folds` that tested it, or else NaN.
        """
        distances = held_out_distances(values, folds)
        familiarity = Familiarity.of(values, distances)
        tested = ~np.isnan(distances) & ~np.isnan(held_out_scores).any(axis=1)
        if not tested.any():  # too few examples to hold any out: the scores stand as they are
            return cls(familiarity, skill=0.5, factor=1.0)

        distances, scores = distances[tested], held_out_scores[tested]
        chance = 1 / scores.shape[1]
        # One more example, a guess, keeps a small sample without errors from claiming certainty.
        accuracy = float(np.sum(scores.argmax(axis=1) == truth[tested]) + chance) / (len(scores) + 1)
        skill = max(0.0, accuracy - chance) / (1 - chance)
        unscaled = cls(familiarity, skill, factor=1.0)
        # The final model also learns from what each fold left out. That gains most halfway to perfection.
        left_out = 1 - float(np.mean([len(train) for train, _ in folds])) / len(values)
        accuracy += min(left_out, MOST_LEFT_OUT) * skill * (1 - accuracy)

        def mean_probability(log_factor: float) -> float:
            return float(unscaled._mixed(distances, scores * np.exp(log_factor)).max(axis=1).mean())

        lowest, highest = map(mean_probability, LOG_FACTORS)
        if highest - lowest < 1e-6:  # the scores are all equal
            return unscaled
        # Near the upper end only an enormous factor gains anything, and every doubt would be lost.
        margin = 0.02 * (highest - lowest)
        target = np.clip(accuracy, lowest + margin, highest - margin)
        log_factor = brentq(lambda log_factor: mean_probability(log_factor) - target, *LOG_FACTORS)
        return replace(unscaled, factor=float(np.exp(log_factor)))

    def probabilities(self, values: Floats, scores: Floats) -> Floats:
        """(utterances, classes), in the same order of size as the `scores`."""
        return self._mixed(self.familiarity.spread.distances(values), scores * self.factor)

    def familiar(self, values: Floats) -> Mask:
        return self.familiarity.familiar(values)

    def _mixed(self, distances: Floats, scores: Floats) -> Floats:
        beyond = (distances - self.familiarity.typical).clip(min=0)[:, None]
        novelty = beyond / (self.familiarity.limit - self.familiarity.typical)
        # Between EmoDB and RAVDESS, the weaker a classifier was, the less of its skill it kept.
        at_limit = max(LEAST_TRUST, self.skill / 2)
        trust = np.interp(novelty, [DOUBTFUL, 1, HOPELESS], [1, at_limit, LEAST_TRUST])
        # Linear scores grow with the distance from the data, although the evidence does not.
        growth = np.exp(beyond / 2)
        return np.asarray(trust * softmax(scores / growth, axis=1) + (1 - trust) / scores.shape[1])
