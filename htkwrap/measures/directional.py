"""In which direction speech departs from the neutral models, where a likelihood says only how far."""

from collections.abc import Collection, Mapping
from typing import Literal, cast

import numpy as np

from htkwrap.arrays import Arrays, Floats, Ints
from htkwrap.frames import Frames, shards
from htkwrap.kernels.gaussians import Packed, pack
from htkwrap.measures.table import Column, Table
from htkwrap.models import Models, Segments
from htkwrap.runtime.context import current

Direction = Literal["residuals", "occupancy", "durations"]
Groups = Mapping[str, Collection[str]]  # the classes in each; a class in none, such as silence, is ignored

# Imagined neutral speech, which steadies the values of a class that was hardly heard.
PRIOR_FRAMES = 8
PRIOR_LENGTH = 5  # frames, of one segment
LEAST_LOG_POSTERIOR = -40  # keeps products clear of denormals
BLOCK = 4096  # frames


def direction_table(measure: str, models: Models, groups: Groups, frames: Frames, found: Segments) -> Table:
    direction = cast(Direction, measure)

    def of_shard(shard: slice) -> list[Floats]:
        numbered = enumerate(frames.take(shard), shard.start)
        return [directions(direction, models, groups, rows, found.of(index)) for index, rows in numbered]

    def compute() -> Arrays:
        parts = current().workers.map(
            of_shard, shards(frames.lengths, 1 + len(frames) // 200), holds_gil=True
        )
        return {"values": np.concatenate(list(parts))}

    values = current().cache.arrays(measure, [models, groups, frames.key, found], compute)["values"]
    return Table(direction_columns(direction, models, groups), values)


def directions(
    measure: Direction, models: Models, groups: Groups, frames: Floats, segments: Segments
) -> Floats:
    """A finite float32 vector in the order of `direction_columns`, from one utterance's frames and segments.

    - `residuals`: for each group and dimension, the mean and the log mean square of the residuals, which
      are frames less their components' means, in standard deviations, averaged by posterior.
    - `occupancy`: for each class, the square root of its share of the frames.
    - `durations`: for each class, the logarithm of its segments' mean length in frames.
    """
    members = np.array([[name in group for name in models.names] for group in groups.values()])
    classes = np.flatnonzero(members.any(axis=0))
    heard = np.bincount(segments.label, segments.lengths, len(models.names))[classes]
    if measure == "occupancy":
        values = np.sqrt(heard / max(heard.sum(), 1))
    elif measure == "durations":
        visits = np.bincount(segments.label, minlength=len(models.names))[classes]
        values = np.log((heard + PRIOR_LENGTH) / (visits + 1))
    else:
        totals, squares = members[:, classes] @ _residual_sums(models, classes, frames, segments)
        counts = members[:, classes] @ heard[:, None] + PRIOR_FRAMES
        values = np.hstack([totals / counts, np.log((squares + PRIOR_FRAMES) / counts)])
    return np.asarray(values, np.float32).ravel()


def direction_columns(measure: Direction, models: Models, groups: Groups) -> list[Column]:
    """Such as `residuals.vowel.mean.3`, whose dimension counts from 1, and `durations.N`."""
    if measure != "residuals":
        pooled = [name for name in models.names if any(name in each for each in groups.values())]
        return [Column(f"{measure}.{name}", measure, name) for name in pooled]
    return [
        Column(f"residuals.{group}.{moment}.{dimension + 1}", measure, group)
        for group in groups
        for moment in ("mean", "spread")
        for dimension in range(len(models.floor))
    ]


def _residual_sums(models: Models, classes: Ints, frames: Floats, segments: Segments) -> Floats:
    """(2, classes, dimensions): of the residuals, and of their squares."""
    labels = np.full(len(frames), -1)
    for start, stop, label in zip(segments.start, segments.stop, segments.label, strict=True):
        labels[start:stop] = label
    packed = pack(models, np.zeros_like(models.floor))
    sums = np.zeros((2, len(classes), len(models.floor)))
    for row, label in enumerate(classes):
        own = np.flatnonzero(labels == label)
        for first in range(0, len(own), BLOCK):
            residuals = _residuals(models, packed, label, frames[own[first : first + BLOCK]])
            sums[:, row] += residuals.sum(axis=0), (residuals**2).sum(axis=0)
    return sums


def _residuals(models: Models, packed: Packed, label: int, frames: Floats) -> Floats:
    """Segments do not say which state a frame was in, so the model's states count as one mixture."""
    centred = frames - packed.centre
    terms = np.column_stack([centred, centred**2, np.ones(len(frames), np.float32)])
    scores = terms @ packed.coefficients.reshape(len(models.names), -1, terms.shape[1])[label].T
    posteriors = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(min=LEAST_LOG_POSTERIOR))
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    scales = np.concatenate(models.variances[label]) ** -0.5
    means = np.concatenate(models.means[label]) - packed.centre
    return np.asarray(centred * (posteriors @ scales) - posteriors @ (means * scales))
