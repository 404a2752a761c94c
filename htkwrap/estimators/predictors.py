"""Fitted classifiers as arrays, so that a saved model runs no code and outlives any version of scikit-learn.

`scores` takes (utterances, measures) and gives (utterances, classes): log probabilities, up to a constant.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from htkwrap.arrays import Floats, Ints

BLOCK = 1000  # utterances; some predictors compare each with every training example


class Predictor(Protocol):
    def scores(self, values: Floats) -> Floats: ...


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def squared_distances(first: Floats, second: Floats) -> Floats:
    return np.asarray((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T)


@dataclass(frozen=True)
class Linear:
    weights: Floats  # (measures, classes)
    bias: Floats

    def scores(self, values: Floats) -> Floats:
        return values @ self.weights + self.bias


@dataclass(frozen=True)
class Radial:
    support: Floats  # (vectors, measures)
    gamma: float
    output: Linear

    def scores(self, values: Floats) -> Floats:
        return self.output.scores(np.exp(-self.gamma * squared_distances(values, self.support)))


@dataclass(frozen=True)
class Gaussians:
    means: Floats  # (classes, measures)
    variances: Floats

    def scores(self, values: Floats) -> Floats:
        constants = (self.means**2 / self.variances + np.log(self.variances)).sum(axis=1)
        return np.asarray(
            values @ (self.means / self.variances).T - (values**2 @ (1 / self.variances).T + constants) / 2
        )


@dataclass(frozen=True)
class Neighbours:
    points: Floats
    votes: Floats  # (points, classes)
    count: int

    def scores(self, values: Floats) -> Floats:
        nearest = np.argsort(squared_distances(values, self.points), axis=1, kind="stable")[:, : self.count]
        return np.asarray(np.log(self.votes[nearest].mean(axis=1) + 1e-3))


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees in one table. A leaf is its own child."""

    roots: Ints
    measure: Ints
    threshold: Floats
    children: Ints  # (nodes, 2)
    leaves: Floats  # (nodes, classes)
    depth: int
    voting: bool  # the leaves hold probabilities to average, not scores to add

    def scores(self, values: Floats) -> Floats:
        rows, nodes = np.arange(len(values))[:, None], np.tile(self.roots, (len(values), 1))
        single = values.astype(np.float32)  # as scikit-learn compares them
        for _ in range(min(self.depth, len(self.measure))):
            nodes = self.children[
                nodes, (single[rows, self.measure[nodes]] > self.threshold[nodes]).astype(int)
            ]
        total = self.leaves[nodes].sum(axis=1)
        return np.asarray(np.log(total / len(self.roots) + 1e-3) if self.voting else total)


@dataclass(frozen=True)
class Standardised:
    """A missing measure counts as the training mean."""

    mean: Floats
    scale: Floats
    inner: Predictor

    def scores(self, values: Floats) -> Floats:
        blocks = np.array_split(values, 1 + len(values) // BLOCK)
        return np.concatenate(
            [self.inner.scores(standardise(each, self.mean, self.scale)) for each in blocks]
        )


def standardise(values: Floats, mean: Floats, scale: Floats) -> Floats:
    scaled = (values - mean) / scale
    return np.where(np.isnan(scaled), 0, scaled)


@dataclass(frozen=True)
class Product:
    """Equation 3: the posteriors of several classifiers, multiplied over those whose measures were found.

    An utterance with none has equal scores, and so gets the first class.
    """

    columns: list[Ints]
    parts: list[Predictor]
    weights: Floats
    classes: int

    def evidence(self, values: Floats) -> Floats:
        """(utterances, classes, parts)."""
        evidence = np.zeros((len(values), self.classes, len(self.parts)))
        for index, (columns, part) in enumerate(zip(self.columns, self.parts, strict=True)):
            own = values[:, columns]
            evidence[..., index] = log_softmax(part.scores(own)) * ~np.isnan(own).all(axis=1, keepdims=True)
        return evidence

    def scores(self, values: Floats) -> Floats:
        return self.evidence(values) @ self.weights


@dataclass(frozen=True)
class TwoStages:
    """The first class, which is neutral, against the rest; then which of the rest."""

    emotional: Predictor
    emotion: Predictor

    def scores(self, values: Floats) -> Floats:
        gate, which = self.emotional.scores(values), self.emotion.scores(values)
        # The best emotion stands level with the gate, so that the first stage alone decides on neutral.
        return np.column_stack([gate[:, 0], gate[:, 1:] + which - which.max(axis=1, keepdims=True)])


FORMS = (Linear, Radial, Gaussians, Neighbours, Trees, Standardised, Product, TwoStages)
