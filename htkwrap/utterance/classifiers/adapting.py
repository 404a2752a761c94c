"""A ready model, moved towards a few labels by a ridge regression on its errors."""

import numpy as np

from htkwrap.arrays import Mask
from htkwrap.utterance.classifiers.predictors import Corrected, Linear, Predictor, Standardised, standardise
from htkwrap.utterance.examples import Examples, balancing
from htkwrap.utterance.table import moments

# From least squares to about log probabilities, for a corpus that is too small to calibrate on.
SHARPNESS = 6.0


def adapted(ready: Predictor, known: Mask, examples: Examples) -> Predictor:
    """`known` says which of its scores mean anything. They are first brought to the targets' scale."""
    from sklearn.linear_model import Ridge

    values, truth, classes = examples.values, examples.truth, examples.classes
    targets = SHARPNESS * np.eye(classes)[truth] if classes else truth[:, None]
    weights = balancing(truth) if classes else np.ones(len(truth))
    # Only the differences between classes count.
    mixing = np.diag(known) - np.outer(known, known) / max(known.sum(), 1) if classes else np.ones((1, 1))
    scores = ready.scores(values) @ mixing
    centred = scores - np.average(scores, axis=0, weights=weights)
    slope = max(0.0, weights @ np.vecdot(centred, targets)) / (weights @ np.vecdot(centred, centred) + 1e-12)

    mean, scale = moments(values)
    ridge = Ridge(values.shape[1]).fit(standardise(values, mean, scale), targets - slope * scores, weights)
    return Corrected(ready, slope * mixing, Standardised(mean, scale, Linear.of(ridge, classifies=False)))
