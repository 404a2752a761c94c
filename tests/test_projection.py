"""Projections of frames, against scikit-learn."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale

from htkwrap.core.frames import Frames
from htkwrap.features import projection
from htkwrap.features.projection import Projection

RNG = np.random.default_rng(0)
LABELS = np.arange(30) % 3
VALUES = (RNG.normal(size=(3, 8))[LABELS, None] + RNG.normal(size=(30, 50, 8))) @ RNG.normal(size=(8, 8))
FRAMES, ROWS = Frames.from_arrays(list(VALUES), "USER"), VALUES.reshape(-1, 8)


def test_principal_components():
    projected = Projection.fit(FRAMES, 3)(FRAMES)
    expected = PCA(3, whiten=True).fit_transform(scale(ROWS))
    assert projected.kind == "USER"
    np.testing.assert_allclose(np.abs(projected.rows()), np.abs(expected), atol=5e-3)


def test_discriminants_come_first_and_all_are_uncorrelated(monkeypatch):
    monkeypatch.setattr(projection, "SHRINKAGE", 0)
    projected = Projection.fit(FRAMES, 5, LABELS).transform(ROWS)
    expected = LinearDiscriminantAnalysis().fit_transform(ROWS, LABELS.repeat(50))
    np.testing.assert_allclose(np.abs(projected[:, :2]), np.abs(scale(expected)), atol=0.02)
    np.testing.assert_allclose(np.cov(projected.T), np.eye(5), atol=5e-3)


def test_frames_with_a_negative_label_are_ignored():
    labels = np.where(np.arange(30) < 12, LABELS, -1).repeat(50)
    expected = Projection.fit(FRAMES.take(slice(12)), 4, LABELS[:12])
    np.testing.assert_array_equal(Projection.fit(FRAMES, 4, labels).weights, expected.weights)
