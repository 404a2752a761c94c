"""scikit-learn's classifiers by name, each with equal priors, and each read out into arrays.

They take standardised values and classes numbered from 0, all present. Each imports only what it needs.
"""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from htkwrap.classifiers.examples import Examples, balancing
from htkwrap.classifiers.predictors import (
    BLOCK,
    Gaussians,
    Linear,
    Neighbours,
    Predictor,
    Radial,
    Standardised,
    Trees,
    squared_distances,
    standardise,
)
from htkwrap.core.arrays import Floats, Ints
from htkwrap.measures.table import moments

MOST_SUPPORT = 4000  # examples that carry a kernel; the others still count in the fit


def standardised(estimator: Callable[..., Predictor]) -> Callable[..., Predictor | None]:
    """For a function of standardised values and their truth. None if nothing varies within the classes."""

    def fit(examples: Examples, seed: int, precision: type = float, **settings: Any) -> Predictor | None:
        given, truth = examples.table.values[examples.rows], examples.truth
        mean, scale = moments(given)
        values = standardise(given, mean, scale, precision)
        if examples.classes and not _varies_within_classes(values, truth):
            return None
        return Standardised(mean, scale, estimator(values, truth, seed, **settings))

    return fit


def _varies_within_classes(values: Floats, truth: Ints) -> bool:
    firsts = values[np.unique(truth, return_index=True)[1]]
    return any((row != firsts[label]).any() for row, label in zip(values, truth, strict=True))


@standardised
def ridge(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    from sklearn.linear_model import RidgeClassifier

    return Linear.of(RidgeClassifier(**settings).fit(values, truth, balancing(truth)))


@standardised
def logistic(values: Floats, truth: Ints, seed: int, C: float = 1.0) -> Predictor:
    from sklearn.linear_model import LogisticRegression

    # C scales the loss, as the weights do. scikit-learn 1.10 deprecates it as an argument.
    return Linear.of(LogisticRegression(max_iter=2000).fit(values, truth, C * balancing(truth)))


@standardised
def linear_svm(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    support, dual = _one_against_rest(values, truth, None, settings)
    return Linear(support.T @ dual.weights, dual.bias)


@standardised
def svm(values: Floats, truth: Ints, seed: int, gamma: float | None = None, **settings: Any) -> Predictor:
    gamma = gamma or 1 / values.shape[1]
    support, dual = _one_against_rest(values, truth, gamma, settings)
    return Radial(support, gamma, dual)


@standardised
def kernel_ridge(
    values: Floats, truth: Ints, seed: int, alpha: float = 0.05, gamma: float | None = None
) -> Predictor:
    """Least squares with a radial kernel, on a target of 1 for each example's own class.

    Exact up to `MOST_SUPPORT` examples. Beyond, by Nyström's approximation, in linear time.
    """
    from scipy.linalg import solve

    width = gamma or 1 / values.shape[1]
    classes, importance = truth.max() + 1, balancing(truth)
    targets = np.eye(classes)[truth] - 1 / classes
    support = values[np.sort(np.random.default_rng(seed).permutation(len(values))[:MOST_SUPPORT])]
    kernel = np.exp(-width * squared_distances(support, support))
    if len(support) == len(values):
        left, right = kernel + np.diag(alpha / importance), targets
    else:
        # Equal examples would make it singular.
        left, right = alpha * kernel + 1e-6 * np.eye(len(support)), np.zeros((len(support), classes))
        for rows in np.array_split(np.arange(len(values)), len(values) // BLOCK + 1):
            block = np.exp(-width * squared_distances(values[rows], support))
            weighted = block.T * importance[rows]
            left, right = left + weighted @ block, right + weighted @ targets[rows]
    return Radial(support, width, Linear(solve(left, right, assume_a="pos"), np.zeros(classes)))


@standardised
def naive_bayes(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    from sklearn.naive_bayes import GaussianNB

    fitted = GaussianNB(priors=_equal_priors(truth), **settings).fit(values, truth)
    return Gaussians(fitted.theta_, np.maximum(fitted.var_, 1e-12))


@standardised
def knn(values: Floats, truth: Ints, seed: int, n_neighbors: int = 5) -> Predictor:
    """There is nothing to fit. A rare class's examples vote with more weight."""
    return Neighbours(values, np.eye(truth.max() + 1)[truth] * balancing(truth)[:, None], n_neighbors)


@standardised
def forest(values: Floats, truth: Ints, seed: int, kind: str, **settings: Any) -> Predictor:
    from sklearn import ensemble

    fitted = getattr(ensemble, kind)(class_weight="balanced", random_state=seed, **settings).fit(
        values, truth
    )
    trees = [each.tree_ for each in fitted.estimators_]
    return Trees.of(trees, [tree.value[:, 0] / tree.value.sum(axis=2) for tree in trees], voting=True)


@standardised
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
    return Trees.of(
        [tree for tree, _ in pairs], [tree.value[:, 0] * target for tree, target in pairs], voting=False
    )


random_forest = partial(forest, kind="RandomForestClassifier")
extra_trees = partial(forest, kind="ExtraTreesClassifier")


def _equal_priors(truth: Ints) -> Floats:
    return np.full(truth.max() + 1, 1 / (truth.max() + 1))


def _one_against_rest(
    values: Floats, truth: Ints, gamma: float | None, settings: dict[str, Any]
) -> tuple[Floats, Linear]:
    """The support vectors and their coefficients. With no `gamma`, the kernel is linear."""
    from sklearn.svm import SVC

    kernel, importance = gram(values, gamma), balancing(truth)
    weights, bias = np.zeros((len(truth), truth.max() + 1)), np.zeros(truth.max() + 1)
    for label in range(len(bias)):
        fitted = SVC(kernel="precomputed", **settings).fit(kernel, truth == label, importance)
        weights[fitted.support_, label], bias[label] = fitted.dual_coef_[0], fitted.intercept_[0]
    return values[weights.any(axis=1)], Linear(weights[weights.any(axis=1)], bias)


def gram(values: Floats, gamma: float | None) -> Floats:
    """The kernel of each pair; linear without `gamma`. It is far faster than libsvm's own.

    Its size is the square of the examples, so it lies in a temporary file, which the system pages.
    The mapping has a handle of its own, so on Windows too the file goes only when the array does.
    """
    with TemporaryFile() as file:
        for block in np.array_split(values, 1 + len(values) // BLOCK):
            file.write(
                (np.exp(-gamma * squared_distances(block, values)) if gamma else block @ values.T).data
            )
        file.flush()
        return np.asarray(np.memmap(file, float, "r+", shape=(len(values), len(values))))
