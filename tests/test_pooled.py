"""Pooled encoder frames, and the classifier for them against scikit-learn."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import StandardScaler

from htkwrap.classifiers import linear
from htkwrap.classifiers.examples import Examples
from htkwrap.core.timing import Grid
from htkwrap.measures.pooled import remove_pauses
from htkwrap.measures.table import Column, Table

GRID = Grid(16000, 0.025, 0.020)  # of most encoders


def synthetic(count, width):
    rng, truth = np.random.default_rng(0), np.arange(count) % 3
    values = rng.normal(0, 0.5, (3, width))[truth] + rng.normal(size=(count, width))
    return values * rng.uniform(1, 50, width) + 100, truth


def centred(scores):
    return scores - scores.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(("count", "width", "tolerance"), [(30, 40, 1e-3), (150, 6, 0.05)])
def test_it_is_a_discriminant_of_left_out_ridge_scores(count, width, tolerance, monkeypatch):
    monkeypatch.setattr(linear, "SHRINKAGE", 1e-6)
    values, truth = synthetic(count, width)
    scaled, targets, ridge = StandardScaler().fit_transform(values), np.eye(3)[truth][:, 1:], Ridge(width)
    left_out = cross_val_predict(ridge, scaled, targets, cv=LeaveOneOut())
    discriminant = LinearDiscriminantAnalysis("lsqr").fit(left_out, truth)
    expected = centred(discriminant.decision_function(ridge.fit(scaled, targets).predict(scaled)))
    found = centred(linear.fit_fused(Examples.from_arrays(values, truth, range(3)), 0).compute_scores(values))
    np.testing.assert_allclose(found, expected, atol=tolerance * expected.std())


@pytest.mark.parametrize("outlier", [0, 1e9, np.nan])
def test_a_fold_learns_nothing_from_the_rest_of_its_pool(outlier):
    values, truth = synthetic(150, 6)
    values[-1, 0] += outlier
    in_pool = linear.fit_fused(Examples.from_arrays(values, truth, range(3)).take(np.arange(120)), 0)
    alone = linear.fit_fused(Examples.from_arrays(values[:120], truth[:120], range(3)), 0)
    np.testing.assert_allclose(
        in_pool.compute_scores(values[:-1]), alone.compute_scores(values[:-1]), atol=1e-3
    )


def test_many_other_measures_do_not_drown_the_encoder():
    values, truth = synthetic(120, 20)
    values = np.c_[values, np.random.default_rng(1).normal(size=(120, 1000))]

    def accuracy(first):
        table = Table([Column("", first)] * 20 + [Column("", "spectral")] * 1000, values)
        fitted = linear.fit_fused(Examples.from_arrays(table, truth, range(3)).take(np.arange(60)), 0)
        return np.mean(fitted.compute_scores(values[60:]).argmax(axis=1) == truth[60:])

    assert accuracy("pooled") > accuracy("spectral") + 0.15


def test_pauses_are_cut_whatever_their_length():
    word = np.random.default_rng(0).normal(0, 3000, 8000).astype(np.int16)

    def cut(seconds):
        pause = np.zeros(16000 * seconds, np.int16)
        spans = np.array([[0, 0.5], [seconds + 0.5, seconds + 1]]) + seconds
        return remove_pauses(np.r_[pause, word, pause, word, pause], spans, GRID)

    np.testing.assert_array_equal(cut(1), cut(5))
    assert len(cut(1)) == pytest.approx(1.6 * 16000, rel=0.05)
    assert len(remove_pauses(np.zeros(100, np.int16), np.empty((0, 2)), GRID)) == GRID.window
