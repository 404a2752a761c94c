"""Adapts a fitted predictor to a user's own labels, as far as that helps on labels that it has not seen."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge

from htkwrap.classifiers.examples import Examples, balance_classes
from htkwrap.classifiers.predictors import Corrected, Linear, Predictor, Rescaled, Standardised, standardise
from htkwrap.core.arrays import Floats
from htkwrap.measures.table import compute_moments

# From least squares to about log probabilities, for a corpus that is too small to calibrate on.
SHARPNESS = 6.0
STEPS = (1.0, 0.75, 0.5, 0.25)  # of the way from the ready predictor to the adapted one


def adapt_predictor(ready: Predictor, mixing: Floats, examples: Examples) -> Predictor:
    """Adapt a predictor by a ridge regression on to its errors.

    `mixing` turns its scores into log probabilities that are 0 on average, and 0 for a class that it lacks.
    The result goes the longest of the `STEPS` that does no worse than `ready` on inner folds, or else none.
    """
    folds = [(_fit_correction(ready, mixing, train), test) for train, test in examples.split_inner_folds()]
    weights = np.zeros(len(examples.pool.truth))
    weights[examples.with_dev.rows] = _weigh_examples(examples.with_dev)

    def measure_loss(step: float) -> float:
        losses = [
            _compute_losses(_take_step(mixing, adapted, step), test) @ weights[test.rows]
            for adapted, test in folds
        ]
        return round(float(np.sum(losses)), 9)

    as_it_is = measure_loss(0.0)
    step = next((step for step in STEPS if measure_loss(step) <= as_it_is), 0.0)
    return _take_step(mixing, _fit_correction(ready, mixing, examples), step)


def _weigh_examples(examples: Examples) -> Floats:
    """Make each class count as often as a random sample holds it, or without such a sample, equally."""
    if not examples.classes:
        return np.ones(len(examples))
    weights = balance_classes(examples.truth)
    if (priors := examples.priors) is not None:
        weights *= priors[examples.truth]
    return np.asarray(weights / weights.mean())


def _fit_correction(ready: Predictor, mixing: Floats, examples: Examples) -> Corrected:
    """Bring the ready scores to the targets' scale, and fit a ridge regression to what is left."""
    values, truth, weights = examples.values, examples.truth, _weigh_examples(examples)
    targets = SHARPNESS * np.eye(examples.classes)[truth] if examples.classes else truth[:, None]
    scores = ready.compute_scores(values) @ mixing
    centred = scores - np.average(scores, axis=0, weights=weights)
    slope = max(0.0, weights @ np.vecdot(centred, targets)) / (weights @ np.vecdot(centred, centred) + 1e-12)

    mean, scale = compute_moments(values)
    ridge = Ridge(values.shape[1]).fit(standardise(values, mean, scale), targets - slope * scores, weights)
    return Corrected(
        ready, slope * mixing, Standardised(mean, scale, Linear.from_estimator(ridge, classifies=False))
    )


def _take_step(mixing: Floats, adapted: Corrected, step: float) -> Corrected:
    """Blend the ready scores, at a `step` of 0, with the adapted ones, at 1."""
    correction = Rescaled(adapted.correction, step, np.zeros(len(mixing)))
    return replace(adapted, mixing=(1 - step) * mixing + step * adapted.mixing, correction=correction)


def _compute_losses(predictor: Predictor, test: Examples) -> Floats:
    """Compute each example's loss: 1 for a wrong class, or a number's squared error."""
    scores = test.compute_scores(predictor)
    return np.asarray(
        scores.argmax(axis=1) != test.truth if test.classes else (scores[:, 0] - test.truth) ** 2, float
    )
