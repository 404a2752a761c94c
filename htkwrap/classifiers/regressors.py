"""Fits scikit-learn's regressors, and reads each out into arrays. Its one score is the predicted number."""

from typing import Any

from htkwrap.classifiers.predictors import Linear, Predictor, Radial, Trees
from htkwrap.classifiers.standard import compute_kernel, standardised
from htkwrap.core.arrays import Floats


@standardised
def fit_ridge(values: Floats, truth: Floats, seed: int, alpha: float | None = None) -> Predictor:
    """Fit a ridge regression. The penalty is by default the number of measures."""
    from sklearn.linear_model import Ridge

    # On standardised measures this is one penalty for their mean product, however many there are.
    return Linear.from_estimator(Ridge(alpha or values.shape[1]).fit(values, truth), classifies=False)


@standardised
def fit_svm(
    values: Floats, truth: Floats, seed: int, gamma: float | None = None, **settings: Any
) -> Predictor:
    """Fit a support vector regression to the standardised target, so that its unit does not matter."""
    from sklearn.svm import SVR

    gamma, mean, spread = gamma or 1 / values.shape[1], truth.mean(), truth.std() or 1.0
    fitted = SVR(kernel="precomputed", **settings).fit(compute_kernel(values, gamma), (truth - mean) / spread)
    return Radial(
        values[fitted.support_],
        gamma,
        Linear(spread * fitted.dual_coef_.T, mean + spread * fitted.intercept_),
    )


@standardised
def fit_random_forest(values: Floats, truth: Floats, seed: int, **settings: Any) -> Predictor:
    """Fit a random forest, which predicts the mean of its trees."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(max_features="sqrt", random_state=seed, **settings).fit(values, truth)
    trees = [member.tree_ for member in forest.estimators_]
    return Trees.from_trees(trees, [tree.value[:, 0] / len(trees) for tree in trees], voting=False)
