"""How speech departs from the neutral models: how far, as in the first paper, and in which direction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal, cast

import numpy as np

from htkwrap.arrays import Arrays, Floats, Ints
from htkwrap.frames import Frames, shards
from htkwrap.hmms import Models, Segments
from htkwrap.kernels.edits import edit_counts, net_hits
from htkwrap.kernels.gaussians import Packed, pack
from htkwrap.runtime.context import current
from htkwrap.utterance.table import Column, Table

Direction = Literal["residuals", "occupancy", "durations"]
Groups = Mapping[str, Collection[str]]  # the classes in each; a class in none, such as silence, is ignored

# Imagined neutral speech, which steadies the values of a class that was hardly heard.
PRIOR_FRAMES = 8
PRIOR_LENGTH = 5  # frames, of one segment
LEAST_LOG_POSTERIOR = -40  # keeps products clear of denormals
BLOCK, SHARD_FRAMES = 1024, 40_000  # frames


def score_table(found: Segments, utterances: int, names: Sequence[str], silence: str) -> Table:
    speech = [name != silence for name in names]
    columns = [
        Column(f"scores.{name}.{moment}", "scores", name)
        for name in names
        if name != silence
        for moment in ("mean", "deviation")
    ]
    return Table(columns, score_moments(found, utterances, len(names))[:, speech].reshape(utterances, -1))


def accuracy_table(
    spoken: Sequence[Sequence[int]], found: Segments, names: Sequence[str], silence: str
) -> Table:
    said = Segments.from_rows(
        [(index, 0, 0, label) for index, labels in enumerate(spoken) for label in labels]
    )
    accuracy = phone_accuracy(said, found, len(spoken), names, silence)
    return Table([Column("phone_accuracy", "phone_accuracy")], accuracy[:, None])


def score_moments(segments: Segments, utterances: int, classes: int) -> Floats:
    """(utterances, classes, 2): the mean and deviation of the segments' scores per frame; NaN for none."""
    cell = segments.utterance * classes + segments.label
    scores = segments.score / segments.lengths
    counts = np.bincount(cell, minlength=utterances * classes).astype(float)
    counts[counts == 0] = np.nan
    mean = np.bincount(cell, scores, len(counts)) / counts
    deviation = np.sqrt(np.bincount(cell, (scores - mean[cell]) ** 2, len(counts)) / counts)
    return np.column_stack([mean, deviation]).reshape(utterances, classes, 2)


def phone_accuracy(
    spoken: Segments, found: Segments, utterances: int, names: Sequence[str], silence: str
) -> Floats:
    """HResults' accuracy of each utterance's broad classes, up to 1. Silence is left out on both sides."""
    spoken, found = (side[side.label != names.index(silence)] for side in (spoken, found))
    counts = edit_counts(spoken, found, np.arange(utterances), len(names))
    return np.asarray(net_hits(counts) / np.maximum(counts[:, :-1].sum(axis=(1, 2)), 1))


def direction_table(measure: str, models: Models, groups: Groups, frames: Frames, found: Segments) -> Table:
    direction = cast(Direction, measure)

    def of_shard(shard: slice) -> Floats:
        own = found[slice(*np.searchsorted(found.utterance, [shard.start, shard.stop]))]
        renumbered = replace(own, utterance=own.utterance - shard.start)
        return directions(direction, models, groups, frames.take(shard), renumbered)

    def compute() -> Arrays:
        parts = shards(frames.lengths, 1 + int(frames.lengths.sum()) // SHARD_FRAMES)
        return {"values": np.concatenate(list(current().workers.map(of_shard, parts)))}

    values = current().cache.arrays(measure, [models, groups, frames.key, found], compute)["values"]
    return Table(direction_columns(direction, models, groups), values)


def directions(
    measure: Direction, models: Models, groups: Groups, frames: Frames, segments: Segments
) -> Floats:
    """(utterances, `direction_columns`), finite and float32.

    - `residuals`: for each group and dimension, the mean and the log mean square of the residuals, which
      are frames less their components' means, in standard deviations, averaged by posterior.
    - `occupancy`: for each class, the square root of its share of the frames.
    - `durations`: for each class, the logarithm of its segments' mean length in frames.
    """
    members = np.array([[name in group for name in models.names] for group in groups.values()])
    classes, shape = np.flatnonzero(members.any(axis=0)), (len(frames), len(models.names))
    cells = np.ravel_multi_index((segments.utterance, segments.label), shape)
    heard, visits = (
        np.bincount(cells, each, np.prod(shape)).reshape(shape)[:, classes]
        for each in (segments.lengths, None)
    )
    if measure == "occupancy":
        values = np.sqrt(heard / np.maximum(heard.sum(axis=1, keepdims=True), 1))
    elif measure == "durations":
        values = np.log((heard + PRIOR_LENGTH) / (visits + 1))
    else:
        totals, squares = members[:, classes] @ _residual_sums(models, classes, frames, segments)
        counts = members[:, classes] @ heard[..., None] + PRIOR_FRAMES
        values = np.concatenate([totals / counts, np.log((squares + PRIOR_FRAMES) / counts)], axis=-1)
    return np.asarray(values, np.float32).reshape(len(frames), -1)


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


def _residual_sums(models: Models, classes: Ints, frames: Frames, segments: Segments) -> Floats:
    """(2, utterances, classes, dimensions): of the residuals, and of their squares."""
    lengths, store = segments.lengths, frames.rows()
    firsts = frames.spans[segments.utterance, 0] + segments.start
    rows = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    labels, utterances = np.repeat(segments.label, lengths), np.repeat(segments.utterance, lengths)
    packed = pack(models, np.zeros_like(models.floor))
    sums = np.zeros((2, len(frames), len(classes), len(models.floor)))
    for place, label in enumerate(classes.tolist()):
        own = np.flatnonzero(labels == label)
        for first in range(0, len(own), BLOCK):
            block = own[first : first + BLOCK]
            residuals = _residuals(models, packed, label, store[rows[block]] + frames.shift).astype(float)
            present, starts = np.unique(utterances[block], return_index=True)
            sums[0, present, place] += np.add.reduceat(residuals, starts)
            sums[1, present, place] += np.add.reduceat(residuals**2, starts)
    return sums


def _residuals(models: Models, packed: Packed, label: int, frames: Floats) -> Floats:
    """Segments do not say which state a frame was in, so the model's states count as one mixture."""
    centred = frames - packed.centre
    terms = np.column_stack([centred, centred**2, np.ones(len(frames), np.float32)])
    # With a frame in each column, the sums over components run along whole rows.
    scores = packed.coefficients.reshape(len(models.names), -1, terms.shape[1])[label] @ terms.T
    posteriors = np.exp((scores - scores.max(axis=0)).clip(min=LEAST_LOG_POSTERIOR))
    posteriors /= posteriors.sum(axis=0)
    scales = np.concatenate(models.variances[label]) ** -0.5
    means = np.concatenate(models.means[label]) - packed.centre
    return np.asarray(centred * (posteriors.T @ scales) - posteriors.T @ (means * scales))
