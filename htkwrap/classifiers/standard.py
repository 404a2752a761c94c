"""Fits scikit-learn's classifiers with equal priors, and reads each out into arrays that can be saved.

Each function takes standardised (examples, measures) values and their classes, numbered from 0 and all
present. Each imports only what it needs, because importing all of scikit-learn takes longer than a fit.
"""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from htkwrap.classifiers.examples import Examples, balance_classes
from htkwrap.classifiers.predictors import (
    BLOCK,
    Gaussians,
    Linear,
    Neighbours,
    Predictor,
    Radial,
    Standardised,
    Trees,
    compute_squared_distances,
    standardise,
)
from htkwrap.core.arrays import Floats, Ints
from htkwrap.measures.table import compute_moments

MOST_SUPPORT = 4000  # examples that carry a kernel; the others still count in the fit


def standardised(estimator: Callable[..., Predictor]) -> Callable[..., Predictor | None]:
    """Turn a function of standardised values and their truth into one of `Examples`.

    The new function gives a predictor that standardises its input in the same way. It gives None if nothing
    varies within the classes, since there is then nothing to learn.
    """

    def fit(examples: Examples, seed: int, precision: type = float, **settings: Any) -> Predictor | None:
        given, truth = examples.table.values[examples.rows], examples.truth
        mean, scale = compute_moments(given)
        values = standardise(given, mean, scale, precision)
        if examples.classes and not _varies_within_classes(values, truth):
            return None
        return Standardised(mean, scale, estimator(values, truth, seed, **settings))

    return fit


def _varies_within_classes(values: Floats, truth: Ints) -> bool:
    firsts = values[np.unique(truth, return_index=True)[1]]
    return any((row != firsts[label]).any() for row, label in zip(values, truth, strict=True))


@standardised
def fit_ridge(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    """Fit a ridge classifier."""
    from sklearn.linear_model import RidgeClassifier

    return Linear.from_estimator(RidgeClassifier(**settings).fit(values, truth, balance_classes(truth)))


@standardised
def fit_logistic(values: Floats, truth: Ints, seed: int, C: float) -> Predictor:
    """Fit a multinomial logistic regression."""
    from sklearn.linear_model import LogisticRegression

    # C scales the loss, as the weights do. scikit-learn 1.10 deprecates it as an argument.
    return Linear.from_estimator(
        LogisticRegression(max_iter=2000).fit(values, truth, C * balance_classes(truth))
    )


@standardised
def fit_linear_svm(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    """Fit a linear support vector machine for each class against the rest."""
    support, dual = _fit_one_against_rest(values, truth, None, settings)
    return Linear(support.T @ dual.weights, dual.bias)


@standardised
def fit_svm(values: Floats, truth: Ints, seed: int, gamma: float | None = None, **settings: Any) -> Predictor:
    """Fit a support vector machine with a radial kernel for each class against the rest."""
    gamma = gamma or 1 / values.shape[1]
    support, dual = _fit_one_against_rest(values, truth, gamma, settings)
    return Radial(support, gamma, dual)


@standardised
def fit_kernel_ridge(
    values: Floats, truth: Ints, seed: int, alpha: float, gamma: float | None = None
) -> Predictor:
    """Fit least squares with a radial kernel, to a target of 1 for each example's own class.

    The fit is exact up to `MOST_SUPPORT` examples. Beyond that it is Nyström's approximation, in linear time.
    """
    from scipy.linalg import solve

    width = gamma or 1 / values.shape[1]
    classes, importance = truth.max() + 1, balance_classes(truth)
    targets = np.eye(classes)[truth] - 1 / classes
    support = values[np.sort(np.random.default_rng(seed).permutation(len(values))[:MOST_SUPPORT])]
    kernel = np.exp(-width * compute_squared_distances(support, support))
    if len(support) == len(values):
        left, right = kernel + np.diag(alpha / importance), targets
    else:
        # Equal examples would make it singular.
        left, right = alpha * kernel + 1e-6 * np.eye(len(support)), np.zeros((len(support), classes))
        for rows in np.array_split(np.arange(len(values)), len(values) // BLOCK + 1):
            block = np.exp(-width * compute_squared_distances(values[rows], support))
            weighted = block.T * importance[rows]
            left, right = left + weighted @ block, right + weighted @ targets[rows]
    return Radial(support, width, Linear(solve(left, right, assume_a="pos"), np.zeros(classes)))


@standardised
def fit_naive_bayes(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    """Fit a Gaussian with a diagonal covariance to each class."""
    from sklearn.naive_bayes import GaussianNB

    fitted = GaussianNB(priors=_make_equal_priors(truth), **settings).fit(values, truth)
    return Gaussians(fitted.theta_, np.maximum(fitted.var_, 1e-12))


@standardised
def fit_knn(values: Floats, truth: Ints, seed: int, n_neighbors: int) -> Predictor:
    """Keep the examples, so that the nearest can vote. A rare class's examples vote with more weight."""
    return Neighbours(values, np.eye(truth.max() + 1)[truth] * balance_classes(truth)[:, None], n_neighbors)


@standardised
def fit_forest(values: Floats, truth: Ints, seed: int, kind: str, **settings: Any) -> Predictor:
    """Fit a forest of trees. `kind` names its class in `sklearn.ensemble`."""
    from sklearn import ensemble

    fitted = getattr(ensemble, kind)(class_weight="balanced", random_state=seed, **settings).fit(
        values, truth
    )
    trees = [member.tree_ for member in fitted.estimators_]
    return Trees.from_trees(trees, [tree.value[:, 0] / tree.value.sum(axis=2) for tree in trees], voting=True)


@standardised
def fit_gradient_boosting(values: Floats, truth: Ints, seed: int, **settings: Any) -> Predictor:
    """Fit gradient-boosted trees."""
    from sklearn.ensemble import GradientBoostingClassifier

    fitted = GradientBoostingClassifier(init="zero", random_state=seed, **settings).fit(
        values, truth, balance_classes(truth)
    )
    # Each round has a tree for each class; with two classes, only for the second.
    targets = np.eye(truth.max() + 1)[-fitted.estimators_.shape[1] :] * fitted.learning_rate
    pairs = [
        (member.tree_, target)
        for row in fitted.estimators_
        for member, target in zip(row, targets, strict=True)
    ]
    return Trees.from_trees(
        [tree for tree, _ in pairs], [tree.value[:, 0] * target for tree, target in pairs], voting=False
    )


fit_random_forest = partial(fit_forest, kind="RandomForestClassifier")
fit_extra_trees = partial(fit_forest, kind="ExtraTreesClassifier")


def _make_equal_priors(truth: Ints) -> Floats:
    return np.full(truth.max() + 1, 1 / (truth.max() + 1))


def _fit_one_against_rest(
    values: Floats, truth: Ints, gamma: float | None, settings: dict[str, Any]
) -> tuple[Floats, Linear]:
    """Return the support vectors and their coefficients. With no `gamma`, the kernel is linear."""
    from sklearn.svm import SVC

    kernel, importance = compute_kernel(values, gamma), balance_classes(truth)
    weights, bias = np.zeros((len(truth), truth.max() + 1)), np.zeros(truth.max() + 1)
    for label in range(len(bias)):
        fitted = SVC(kernel="precomputed", **settings).fit(kernel, truth == label, importance)
        weights[fitted.support_, label], bias[label] = fitted.dual_coef_[0], fitted.intercept_[0]
    return values[weights.any(axis=1)], Linear(weights[weights.any(axis=1)], bias)


def compute_kernel(values: Floats, gamma: float | None) -> Floats:
    """Compute the radial kernel of each pair of rows, or the linear one without `gamma`.

    This is far faster than libsvm's own. The result's size is the square of the examples, so it lies in a
    temporary file, which the system pages. The mapping has a handle of its own, so on Windows too the file
    goes only when the array does.
    """
    with TemporaryFile() as file:
        for block in np.array_split(values, 1 + len(values) // BLOCK):
            file.write(
                (
                    np.exp(-gamma * compute_squared_distances(block, values)) if gamma else block @ values.T
                ).data
            )
        file.flush()
        return np.asarray(np.memmap(file, float, "r+", shape=(len(values), len(values))))
