"""A linear classifier or regressor for recordings from elsewhere, from several corpora.

A corpus of nothing but neutral talk differs from acted ones in its style, which is evidence of the class,
and in its voices and rooms, which are not. So what a class does to the measures is taken half from
differences within each corpus, and half from all differences; what a number does, only from the former.
What is left between corpora counts as noise.
"""

import numpy as np
from scipy.linalg import solve

from htkwrap.arrays import Floats, Ints
from htkwrap.utterance.classifiers.predictors import Linear, Predictor, Standardised, standardise
from htkwrap.utterance.examples import Examples
from htkwrap.utterance.table import moments

ORDINARY_SHARE = 2 / 3  # of the weight, for the corpora that have a single class or value
RANK = 1e-6  # of the largest variance of the targets: less is none


def cross_corpus(examples: Examples, seed: int, shrinkage: float = 0.5) -> Predictor:
    """Each example is taken for a base, plus its target's effect, plus Gaussian noise."""
    given, truth = examples.table.values[examples.rows], examples.truth
    mean, scale = moments(given)
    values = standardise(given, mean, scale, np.float32)
    targets = np.eye(examples.classes)[truth] if examples.classes else truth[:, None]
    corpora = np.unique(examples.corpora, return_inverse=True)[1]
    weights = _weights(corpora, truth if examples.classes else None, targets)
    within, overall = (_within(targets, groups, weights) for groups in (corpora, 0 * corpora))
    if np.linalg.matrix_rank(within, rtol=RANK) < np.linalg.matrix_rank(overall, rtol=RANK):
        within = overall  # only the corpora tell some classes apart

    contrasts = (within, overall) if examples.classes else (within,)
    solvers = [np.linalg.pinv((each.T * weights) @ each, RANK) @ (each.T * weights) for each in contrasts]
    effects = np.mean(solvers, axis=0, dtype=np.float32) @ values
    values -= targets.astype(np.float32) @ effects
    base = weights.astype(np.float32) @ values
    values -= base
    values *= np.sqrt(weights, dtype=np.float32)[:, None]
    share = max(shrinkage, 1e-4)
    noise = (1 - share) * (values.T @ values) + share * np.eye(len(base), dtype=np.float32)
    directions = solve(noise, effects.T, assume_a="pos").astype(float)
    if examples.classes:
        return Standardised(mean, scale, Linear(directions, -np.vecdot(base + effects / 2, directions.T)))
    # The expected value, given the measures. Shrinking the noise changes its size, so that is measured again.
    centre, precision = weights @ truth, float(effects[0] @ directions[:, 0])
    spread, variance = np.sum((values @ directions) ** 2), weights @ (truth - centre) ** 2
    directions *= variance * precision / (variance * precision**2 + spread + 1e-12)
    return Standardised(mean, scale, Linear(directions, centre - (base + centre * effects[0]) @ directions))


def _weights(corpora: Ints, classes: Ints | None, targets: Floats) -> Floats:
    """They add up to 1. Corpora of a kind count equally, and within each the classes do."""
    cells = np.unique(
        np.c_[corpora, 0 * corpora if classes is None else classes], axis=0, return_inverse=True
    )[1].ravel()
    weights = 1 / np.bincount(cells)[cells]
    is_ordinary = np.array(
        [not np.ptp(targets[corpora == each], axis=0).any() for each in range(corpora.max() + 1)]
    )
    shares = (
        np.where(is_ordinary, ORDINARY_SHARE, 1 - ORDINARY_SHARE)
        / np.bincount(is_ordinary)[is_ordinary.astype(int)]
    )
    return np.asarray(weights * (shares / shares.sum() / np.bincount(corpora, weights))[corpora])


def _within(targets: Floats, groups: Ints, weights: Floats) -> Floats:
    """Each less the mean of its group."""
    members = np.eye(groups.max() + 1)[groups] * weights[:, None]
    return np.asarray(targets - (members.T @ targets / members.sum(axis=0)[:, None])[groups])
