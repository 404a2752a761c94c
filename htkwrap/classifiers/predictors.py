"""Fitted classifiers and regressors as plain arrays, with the few lines that apply them.

`compute_scores` turns (utterances, measures) into (utterances, classes): log probabilities, up to a constant.
A regressor gives one column, its prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import log_softmax

from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.stored import stored
from htkwrap.measures.table import Table

BLOCK = 1000  # utterances; some predictors compare each with every training example
ABSENT_CLASS_PENALTY = 100.0  # in log probability

LARGEST = float(np.finfo(np.float32).max)


class Predictor(Protocol):
    """Anything fitted that turns (utterances, measures) into (utterances, classes) of scores."""

    def compute_scores(self, values: Floats) -> Floats: ...


def compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Compute the squared Euclidean distance from each row of `first` to each row of `second`."""
    return np.asarray((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T)


@stored("linear", "weights bias")
@dataclass(frozen=True)
class Linear:
    """Scores by a weighted sum of the measures, plus a bias.

    >>> Linear(weights=np.array([[1.0, -1.0]]), bias=np.zeros(2)).compute_scores(np.array([[2.0]])).tolist()
    [[2.0, -2.0]]
    """

    weights: Floats  # (measures, classes)
    bias: Floats

    @classmethod
    def from_estimator(cls, fitted: Any, classifies: bool = True) -> Self:
        """Read out a fitted scikit-learn estimator. For two classes it has one column, and we have two."""
        weights, bias = np.atleast_2d(fitted.coef_).T, np.atleast_1d(fitted.intercept_)
        halves = [-0.5, 0.5] if classifies and weights.shape[1] == 1 else [1.0] * weights.shape[1]
        return cls(weights * halves, bias * halves)

    def compute_scores(self, values: Floats) -> Floats:
        return values @ self.weights + self.bias


@stored("radial", "support gamma output")
@dataclass(frozen=True)
class Radial:
    """Scores by a linear function of the radial kernel between a row and each support vector."""

    support: Floats  # (vectors, measures)
    gamma: float
    output: Linear

    def compute_scores(self, values: Floats) -> Floats:
        return self.output.compute_scores(
            np.exp(-self.gamma * compute_squared_distances(values, self.support))
        )


@stored("gaussians", "means variances")
@dataclass(frozen=True)
class Gaussians:
    """Scores by each class's log density, under a Gaussian with a diagonal covariance."""

    means: Floats  # (classes, measures)
    variances: Floats

    def compute_scores(self, values: Floats) -> Floats:
        constants = (self.means**2 / self.variances + np.log(self.variances)).sum(axis=1)
        return np.asarray(
            values @ (self.means / self.variances).T - (values**2 @ (1 / self.variances).T + constants) / 2
        )


@stored("neighbours", "points votes count")
@dataclass(frozen=True)
class Neighbours:
    """Scores by the log of the votes of the `count` nearest training examples."""

    points: Floats
    votes: Floats  # (points, classes)
    count: int

    def compute_scores(self, values: Floats) -> Floats:
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=min(self.count, len(self.points))).fit(self.points)
        nearest = search.kneighbors(values, return_distance=False)
        return np.asarray(np.log(self.votes[nearest].mean(axis=1) + 1e-3))


@stored("standardised", "mean scale inner")
@dataclass(frozen=True)
class Standardised:
    """Standardises the measures for another predictor. A missing measure counts as the training mean."""

    mean: Floats
    scale: Floats
    inner: Predictor

    def compute_scores(self, values: Floats) -> Floats:
        blocks = np.array_split(values, 1 + len(values) // BLOCK)
        return np.concatenate(
            [self.inner.compute_scores(standardise(block, self.mean, self.scale)) for block in blocks]
        )


def standardise(values: Floats, mean: Floats, scale: Floats, precision: type = float) -> Floats:
    """Subtract each column's mean and divide by its scale. NaN becomes 0."""
    scaled: Floats = np.subtract(values, mean, out=np.empty(values.shape, precision))
    scaled /= scale.astype(precision)
    np.copyto(scaled, 0, where=np.isnan(scaled))
    return scaled


@stored("transformed", "step inner")
@dataclass(frozen=True)
class Transformed:
    """Applies one fitted step of a pipeline, and then the predictor that follows it."""

    step: Any  # from values to values
    inner: Predictor

    def compute_scores(self, values: Floats) -> Floats:
        return self.inner.compute_scores(self.step(values).get_rows(slice(None)))


@stored("scaler", "mean scale")
@dataclass(frozen=True)
class Scaler:
    """Standardises values, as a fitted `StandardScaler` does."""

    mean: Floats
    scale: Floats

    def __call__(self, values: Floats) -> Table:
        return Table.of((values - self.mean) / self.scale)


@stored("product", "columns parts weights classes")
@dataclass(frozen=True)
class Product:
    """Multiplies the posteriors of several classifiers, its experts, as in equation 3 of Busso et al.

    An expert whose measures an utterance lacks is left out. An utterance that lacks all has equal scores,
    and so gets the first class.
    """

    columns: list[Ints]
    parts: list[Predictor]  # the experts
    weights: Floats
    classes: int

    def compute_evidence(self, values: Floats) -> Floats:
        """Return each expert's log posteriors, as (utterances, classes, experts)."""
        evidence = np.zeros((len(values), self.classes, len(self.parts)))
        for index, (columns, expert) in enumerate(zip(self.columns, self.parts, strict=True)):
            block = values if len(columns) == values.shape[1] else values[:, columns]
            is_measured = ~np.isnan(block).all(axis=1, keepdims=True)
            evidence[..., index] = log_softmax(expert.compute_scores(block), axis=1) * is_measured
        return evidence

    def compute_scores(self, values: Floats) -> Floats:
        return self.compute_evidence(values) @ self.weights


@stored("two_stages", "emotional emotion")
@dataclass(frozen=True)
class TwoStages:
    """Decides between the first class, which is neutral, and the rest; and then among the rest."""

    emotional: Predictor
    emotion: Predictor

    def compute_scores(self, values: Floats) -> Floats:
        gate, which = self.emotional.compute_scores(values), self.emotion.compute_scores(values)
        # The best emotion stands level with the gate, so that the first stage alone decides on neutral.
        return np.column_stack([gate[:, 0], gate[:, 1:] + which - which.max(axis=1, keepdims=True)])


@stored("rescaled", "inner factor offsets")
@dataclass(frozen=True)
class Rescaled:
    """Multiplies another predictor's scores by a factor, and adds the log priors."""

    inner: Predictor
    factor: float
    offsets: Floats

    def compute_scores(self, values: Floats) -> Floats:
        return self.factor * self.inner.compute_scores(values) + self.offsets


@stored("reordered", "inner order")
@dataclass(frozen=True)
class Reordered:
    """Puts another predictor's classes in a new order."""

    inner: Predictor
    order: Ints  # each class's column of the inner scores

    def compute_scores(self, values: Floats) -> Floats:
        return self.inner.compute_scores(values)[:, self.order]


@stored("bounded", "inner limit")
@dataclass(frozen=True)
class Bounded:
    """Clips another predictor's scores to a limit on either side of 0."""

    inner: Predictor
    limit: float

    def compute_scores(self, values: Floats) -> Floats:
        return self.inner.compute_scores(values).clip(-self.limit, self.limit)


@stored("regrouped", "inner members")
@dataclass(frozen=True)
class Regrouped:
    """Scores each class as the best of its members. A class without members scores well below all."""

    inner: Predictor
    members: Mask  # (inner classes, classes)

    def compute_scores(self, values: Floats) -> Floats:
        inner = self.inner.compute_scores(values)[..., None]
        return np.asarray(
            np.where(self.members, inner, inner.min(axis=1, keepdims=True) - ABSENT_CLASS_PENALTY).max(axis=1)
        )


@stored("corrected", "inner mixing correction")
@dataclass(frozen=True)
class Corrected:
    """Adds to another predictor's scores what was learnt from their errors."""

    inner: Predictor
    mixing: Floats  # (scores, scores)
    correction: Predictor

    def compute_scores(self, values: Floats) -> Floats:
        return self.inner.compute_scores(values) @ self.mixing + self.correction.compute_scores(values)


@stored("trees", "roots measure threshold children leaves voting")
@dataclass(frozen=True)
class Trees:
    """Scores by a forest or by boosted trees, whose nodes all lie in one table.

    A leaf is its own child. Other children come after their parent.
    """

    roots: Ints
    measure: Ints
    threshold: Floats
    children: Ints  # (nodes, 2)
    leaves: Floats  # (nodes, classes)
    voting: bool  # the leaves hold probabilities to average, not scores to add

    def __post_init__(self) -> None:
        """Check the arrays, since they may come from a file and the kernel checks no bounds."""
        count = len(self.measure)
        shapes = self.measure.shape, self.threshold.shape, self.children.shape, self.leaves.shape[:-1]
        if shapes != ((count,), (count,), (count, 2), (count,)) or self.roots.ndim != 1:
            raise ValueError("the arrays of the trees do not fit together")
        if any(each.dtype != np.int64 for each in (self.roots, self.measure, self.children)):
            raise ValueError("the trees' nodes and measures are not numbered")
        stops, nodes = np.r_[self.roots[1:], count], np.arange(count)[:, None]
        if self.roots[:1].tolist() != [0] or (stops <= self.roots).any():
            raise ValueError("the trees' roots are out of order")
        onward = (nodes < self.children) & (self.children < np.repeat(stops, stops - self.roots)[:, None])
        if not (onward | (self.children == nodes)).all():
            raise ValueError("a tree leads outside itself")

    @classmethod
    def from_trees(cls, trees: Sequence[Any], leaves: Sequence[Floats], voting: bool) -> Self:
        """Join scikit-learn's trees. `leaves` has (nodes, classes) of values for each."""
        sizes = np.array([tree.node_count for tree in trees])
        roots = np.cumsum(sizes) - sizes
        local = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
        children = np.where(
            local < 0, np.arange(len(local))[:, None], local + np.repeat(roots, sizes)[:, None]
        )
        measure = np.concatenate([tree.feature for tree in trees]).clip(min=0)
        threshold = np.concatenate([tree.threshold for tree in trees])
        return cls(roots, measure, threshold, children, np.concatenate(leaves), voting)

    def compute_scores(self, values: Floats) -> Floats:
        from htkwrap.kernels.trees import sum_leaves

        if not 0 <= self.measure.min() <= self.measure.max() < values.shape[1]:
            raise ValueError("a tree asks for a measure that there is not")
        # scikit-learn compares in single precision. A kernel must meet no NaN, which takes the second branch.
        single = np.nan_to_num(np.ascontiguousarray(values, np.float32), nan=LARGEST)
        measure, children = np.ascontiguousarray(self.measure), np.ascontiguousarray(self.children)
        threshold, leaves = np.nan_to_num(self.threshold.astype(float)), np.asarray(self.leaves, float)
        total = sum_leaves(single, self.roots, measure, threshold, children, leaves)
        return np.log(total / len(self.roots) + 1e-3) if self.voting else total
