"""Least squares with a radial kernel, on a target of 1 for each example's own class."""

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.estimators.classifiers import standardised
from htkwrap.estimators.examples import balancing
from htkwrap.estimators.predictors import Linear, Predictor, Radial, squared_distances

MOST_SUPPORT = 4000  # examples that carry a kernel; the others still count in the fit
BLOCK = 2048


@standardised
def kernel_ridge(
    values: Floats, truth: Ints, seed: int, alpha: float = 0.05, gamma: float | None = None
) -> Predictor:
    """Exact up to `MOST_SUPPORT` examples. Beyond, by Nyström's approximation, in linear time."""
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
