"""The training schedule: Viterbi initialisation, then Baum-Welch passes and splits by turns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Arrays, Floats
from htkwrap.errors import InputError
from htkwrap.frames import Frames
from htkwrap.hmm.engines import engine_step
from htkwrap.hmm.pieces import divided
from htkwrap.hmm.protocol import Engine
from htkwrap.hmm.topology import Topology
from htkwrap.models import MIN_EXAMPLES, Models, Segments
from htkwrap.runtime.context import current
from htkwrap.runtime.progress import Advance

# Exact Baum-Welch costs frames times labels, so a longer utterance is cut where its label times say.
LONGEST = 3000  # frames
LABELS_IN_A_PIECE = 30
LEAST_VARIANCE = 1e-8


class Training(NamedTuple):
    models: Models
    curve: list[tuple[int, float]]  # for each pass: the Gaussians, and the log likelihood per frame


def train(
    names: Sequence[str],
    frames: Frames,
    examples: Segments,
    transcripts: Segments,
    topology: Topology,
    title: str,
) -> Training:
    """`examples` start the models; the passes use only the order of `transcripts`."""
    examples = examples[examples.lengths >= topology.states]
    for name, count in zip(names, np.bincount(examples.label, minlength=len(names)), strict=True):
        if count < MIN_EXAMPLES:
            raise InputError(
                f"'{name}' has {count} examples of {topology.states} frames or more in some fold, and needs "
                f"{MIN_EXAMPLES}. If silence removal took the others, lower silence.threshold."
            )
    pieces, labels = trainable(frames, transcripts, topology.states)
    sizes = sorted({min(2**n, topology.mixtures) for n in range(topology.mixtures.bit_length() + 1)})
    data, curve = [pieces.key, labels], []

    def initialise(engine: Engine) -> Arrays:
        floor = np.maximum(topology.variance_floor * global_variance(frames), LEAST_VARIANCE)
        floor = np.array([float(f"{each:e}") for each in floor])  # the digits that HTK's `macros` file has
        return engine.initialise(
            Models.prototypes(names, frames.kind, topology.states, floor), frames, examples
        ).arrays()

    def refine(models: Models, size: int, advance: Advance, engine: Engine) -> Arrays:
        if size > models.components:
            models = engine.split(models, size)
        scores = np.empty(topology.passes)
        for n in range(topology.passes):
            models, scores[n] = engine.reestimate(models, pieces, labels)
            advance(1)
        return models.arrays() | {"scores": scores}

    with current().progress.task(title, len(sizes) * topology.passes) as advance:
        key = [names, frames.key, examples, topology.states, topology.variance_floor]
        models = Models(tuple(names), frames.kind, **engine_step("initialise", key, initialise))
        for size in sizes:
            key = [models, data, size, topology.passes]
            arrays = engine_step("train", key, partial(refine, models, size, advance))
            curve += [(size, score) for score in arrays.pop("scores").tolist()]
            models = Models(models.names, models.kind, **arrays)
    return Training(models, curve)


def adapt(models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
    def compute(engine: Engine) -> Arrays:
        return {"means": engine.adapt(models, *trainable(frames, transcripts, models.states), tau).means}

    return replace(
        models, means=engine_step("adapt", [models, frames.key, transcripts, tau], compute)["means"]
    )


def global_variance(frames: Frames) -> Floats:
    """In double precision, where HCompV's sums drift on millions of frames."""
    sums, origin = np.zeros((2, frames.dimensions)), next(iter(frames))[0].astype(float)
    for rows in frames:
        centred = rows - origin
        sums += np.einsum("td->d", centred), np.einsum("td,td->d", centred, centred)
    mean, square = sums / frames.lengths.sum()
    return np.asarray(square - mean**2)


def trainable(frames: Frames, transcripts: Segments, states: int) -> tuple[Frames, Segments]:
    """The labelled utterances, a long one as several, with their labels."""
    long = frames.lengths[transcripts.utterance] > LONGEST
    labels = Segments.join([transcripts[~long], divided(transcripts[long], LONGEST)])
    long = np.arange(len(labels)) >= np.count_nonzero(~long)
    turns = np.c_[labels.utterance, long * labels.start // LONGEST, np.cumsum(long) // LABELS_IN_A_PIECE]
    opens = np.diff(turns, axis=0, prepend=-1).any(axis=1)
    pieces, piece = labels[opens], np.cumsum(opens) - 1
    start = np.where(long[opens], pieces.start, 0)
    stop = np.where(long[opens], labels.stop[np.roll(opens, -1)], frames.lengths[pieces.utterance])
    labels = replace(
        labels, utterance=piece, start=labels.start - start[piece], stop=labels.stop - start[piece]
    )
    # A cut can leave a scrap with fewer frames than states.
    roomy = np.flatnonzero(~long[opens] | (stop - start >= states * np.bincount(piece)))
    return frames.cut(replace(pieces, start=start, stop=stop)).take(roomy), labels.take(roomy)
