"""scikit-learn's classifiers by name, each with equal priors, and each read out into arrays.

They take standardised values and classes numbered from 0, all present. Each imports only what it needs.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.estimators.predictors import (
    Gaussians,
    Linear,
    Neighbours,
    Predictor,
    Radial,
    Trees,
    squared_distances,
)

# One matrix product is far faster than libsvm's own kernel, but its memory is the square of the examples.
MAX_GRAM = 5000

# A rare phone class may be heard once in some emotion; the pooled covariance is sound all the same.
warnings.filterwarnings("ignore", "Only one sample available", UserWarning)


def balancing(truth: Ints) -> Floats:
    """A weight for each example that makes the classes count equally; 1 on average."""
    counts = np.bincount(truth)
    return np.asarray(len(truth) / (np.count_nonzero(counts) * counts[truth]))


def lda(values: Floats, truth: Ints, seed: int, shrinkage: float | str | None = None) -> Predictor:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    solver = "svd" if shrinkage is None else "lsqr"
    return _linear(LinearDiscriminantAnalysis(solver, shrinkage, _equal_priors(truth)).fit(values, truth))


def ridge(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    from sklearn.linear_model import RidgeClassifier

    return _linear(RidgeClassifier(**settings).fit(values, truth, balancing(truth)))


def logistic(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    from sklearn.linear_model import LogisticRegression

    return _linear(LogisticRegression(max_iter=2000, **settings).fit(values, truth, balancing(truth)))


def linear_svm(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    support, dual = _one_against_rest(values, truth, None, settings)
    return Linear(support.T @ dual.weights, dual.bias)


def svm(values: Floats, truth: Ints, seed: int, gamma: float | None = None, **settings: Any) -> Predictor:
    gamma = gamma or 1 / values.shape[1]
    support, dual = _one_against_rest(values, truth, gamma, settings)
    return Radial(support, gamma, dual)


def naive_bayes(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    from sklearn.naive_bayes import GaussianNB

    fitted = GaussianNB(priors=_equal_priors(truth), **settings).fit(values, truth)
    return Gaussians(fitted.theta_, np.maximum(fitted.var_, 1e-12))


def knn(values: Floats, truth: Ints, seed: int, n_neighbors: int = 5) -> Predictor:
    """There is nothing to fit. A rare class's examples vote with more weight."""
    return Neighbours(values, np.eye(truth.max() + 1)[truth] * balancing(truth)[:, None], n_neighbors)


def forest(kind: str, values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    from sklearn import ensemble

    fitted = getattr(ensemble, kind)(class_weight="balanced", random_state=seed, **settings).fit(
        values, truth
    )
    trees = [each.tree_ for each in fitted.estimators_]
    return _trees(trees, [tree.value[:, 0] / tree.value.sum(axis=2) for tree in trees], voting=True)


def gradient_boosting(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    from sklearn.ensemble import GradientBoostingClassifier

    fitted = GradientBoostingClassifier(init="zero", random_state=seed, **settings).fit(
        values, truth, balancing(truth)
    )
    # Each round has a tree for each class; with two classes, only for the second.
    targets = np.eye(truth.max() + 1)[-fitted.estimators_.shape[1] :] * fitted.learning_rate
    pairs = [
        (each.tree_, target) for row in fitted.estimators_ for each, target in zip(row, targets, strict=True)
    ]
    return _trees(
        [tree for tree, _ in pairs], [tree.value[:, 0] * target for tree, target in pairs], voting=False
    )


ESTIMATORS: dict[str, Callable[..., Predictor]] = {
    "lda": lda,
    "ridge": ridge,
    "logistic": logistic,
    "linear_svm": linear_svm,
    "svm": svm,
    "naive_bayes": naive_bayes,
    "knn": knn,
    "random_forest": partial(forest, "RandomForestClassifier"),
    "extra_trees": partial(forest, "ExtraTreesClassifier"),
    "gradient_boosting": gradient_boosting,
}


def _equal_priors(truth: Ints) -> Floats:
    return np.full(truth.max() + 1, 1 / (truth.max() + 1))


def _linear(fitted: Any) -> Linear:
    weights, bias = np.atleast_2d(fitted.coef_).T, np.atleast_1d(fitted.intercept_)
    return Linear(weights * [-0.5, 0.5], bias * [-0.5, 0.5]) if len(bias) == 1 else Linear(weights, bias)


def _one_against_rest(
    values: Floats, truth: Ints, gamma: float | None, settings: dict[str, Any]
) -> tuple[Floats, Linear]:
    """The support vectors and their coefficients. With no `gamma`, the kernel is linear."""
    from sklearn.svm import SVC

    data, kernel = values, {"kernel": "rbf", "gamma": gamma} if gamma else {"kernel": "linear"}
    if len(values) <= MAX_GRAM:
        data = np.exp(-gamma * squared_distances(values, values)) if gamma else values @ values.T
        kernel = {"kernel": "precomputed"}
    weights, bias = np.zeros((len(truth), truth.max() + 1)), np.zeros(truth.max() + 1)
    for label in range(len(bias)):
        fitted = SVC(**kernel, **settings).fit(data, truth == label, balancing(truth))
        weights[fitted.support_, label], bias[label] = fitted.dual_coef_[0], fitted.intercept_[0]
    return values[weights.any(axis=1)], Linear(weights[weights.any(axis=1)], bias)


def _trees(trees: Sequence[Any], leaves: Sequence[Floats], voting: bool) -> Trees:
    sizes = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(sizes) - sizes
    local = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    children = np.where(local < 0, np.arange(len(local))[:, None], local + np.repeat(roots, sizes)[:, None])
    measure = np.concatenate([tree.feature for tree in trees]).clip(min=0)
    threshold = np.concatenate([tree.threshold for tree in trees])
    depth = max(tree.max_depth for tree in trees)
    return Trees(roots, measure, threshold, children, np.concatenate(leaves), int(depth), voting)
