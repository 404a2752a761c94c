"""Reduces wide frames to the few uncorrelated dimensions that diagonal Gaussians can model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.stored import stored
from htkwrap.features.extractor import read_frames, write_frames
from htkwrap.runtime.context import get_runtime

MAX_FRAMES = 50_000  # to fit on, evenly spaced
BLOCK = 4096  # frames in memory at once
SHRINKAGE = 0.1  # of the covariance within classes, towards its diagonal


@stored("projection", "mean weights")
@dataclass(frozen=True, eq=False)
class Projection:
    """A linear map from wide frames, such as an encoder's, to a few dimensions."""

    mean: Floats  # (width,)
    weights: Floats  # (width, dimensions)

    @classmethod
    def fit(cls, frames: Frames, dimensions: int, labels: Ints | Sequence[Ints] | None = None) -> Self:
        """Fit the principal components of the standardised frames, scaled to unit variance.

        With `labels` the linear discriminants come first, one fewer than there are classes, and components
        of what they leave fill the rest. There is a label for each frame, utterance after utterance,
        or one for each utterance. Frames with a negative label are ignored.
        """
        if not 1 <= dimensions <= frames.dimensions:
            raise InputError(f"Frames of {frames.dimensions} numbers cannot be projected to {dimensions}.")
        values, classes = _sample_frames(frames, labels)
        mean, scale = values.mean(axis=0), values.std(axis=0)
        scale[scale < 1e-6] = 1
        values -= mean
        values /= scale
        total = (values.T @ values).astype(float) / len(values)
        discriminants = _fit_discriminants(values, classes, total)[:, :dimensions]
        # Each discriminant has unit variance, so this takes away all that is correlated with it.
        explained = total @ discriminants
        variances, axes = np.linalg.eigh(total - explained @ explained.T)
        largest = np.argsort(-variances)[: dimensions - discriminants.shape[1]]
        components = axes[:, largest] - discriminants @ (explained.T @ axes[:, largest])
        weights = np.c_[discriminants, components / np.sqrt(np.maximum(variances[largest], 1e-6))]
        # An axis's sign is arbitrary, and must not depend on the linear algebra library.
        weights *= np.sign(weights[np.abs(weights).argmax(axis=0), np.arange(dimensions)])
        return cls(mean, (weights / scale[:, None]).astype(np.float32))

    @property
    def dimensions(self) -> int:
        return int(self.weights.shape[1])

    def transform(self, rows: Floats) -> Floats:
        """Project (frames, width) to (frames, dimensions)."""
        return (rows - self.mean) @ self.weights

    def __call__(self, frames: Frames) -> Frames:
        """Project many utterances, and keep the result in the cache. Its kind is USER."""

        def project_blocks() -> Iterator[Floats]:
            rows = frames.rows()
            for first, stop in frames.spans:
                for start in range(first, stop, BLOCK):
                    yield self.transform(rows[start : min(stop, start + BLOCK)] + frames.shift)

        folder = get_runtime().cache.step(
            "projection", [frames.key, self], lambda folder: write_frames(folder, project_blocks())
        )
        return read_frames(folder, frames.lengths, "USER", frames.names)


def _sample_frames(frames: Frames, labels: Ints | Sequence[Ints] | None) -> tuple[Floats, Ints]:
    rows = np.concatenate([np.arange(first, stop) for first, stop in frames.spans])
    if labels is None:
        classes = np.zeros(len(rows), int)
    else:
        classes = np.asarray(labels) if np.ndim(labels[0]) == 0 else np.concatenate(list(labels))
    if len(classes) == len(frames):
        classes = np.repeat(classes, frames.lengths)
    if len(classes) != len(rows) or classes.max() < 0:
        raise InputError(f"Expected labels for {len(rows)} frames or for {len(frames)} utterances.")
    labelled = np.flatnonzero(classes >= 0)
    chosen = labelled[:: -(-len(labelled) // MAX_FRAMES)]
    return frames.rows()[rows[chosen]] + frames.shift, classes[chosen]


def _fit_discriminants(values: Floats, classes: Ints, total: Floats) -> Floats:
    """Fit (width, classes - 1) linear discriminants: uncorrelated, of unit variance, and the best first."""
    members = (classes == np.unique(classes)[:, None]).astype(np.float32)
    counts = members.sum(axis=1, keepdims=True)
    means = (members @ values / counts).astype(float)
    between = means.T @ (means * counts) / len(values)
    within = total - between
    within = (1 - SHRINKAGE) * within + np.diag(SHRINKAGE * within.diagonal() + 1e-6)
    directions = np.linalg.solve(within, means.T)
    variances, axes = np.linalg.eigh(directions.T @ total @ directions)
    real = variances > 1e-9 * variances.max()
    real[0] = False  # the means of centred values span one dimension fewer than their number
    whitened = directions @ axes[:, real] / np.sqrt(variances[real])
    _, rotation = np.linalg.eigh(whitened.T @ between @ whitened)
    return np.asarray(whitened @ rotation[:, ::-1])
