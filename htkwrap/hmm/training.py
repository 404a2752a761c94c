"""The shape of a set of HMMs, and its training on either engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from htkwrap.core.arrays import Arrays, Floats
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import MIN_EXAMPLES, Models, Segments
from htkwrap.core.settings import AnyCase, Section
from htkwrap.hmm.decoding import align, check_trellis, divided
from htkwrap.hmm.engines import Engine, engine_step
from htkwrap.runtime.context import current
from htkwrap.runtime.progress import Advance

# Exact Baum-Welch costs frames times labels, so a longer utterance is cut where its label times say.
LONGEST = 3000  # frames
LABELS_IN_A_PIECE = 30
LEAST_VARIANCE = 1e-8
FLAT_START_PASSES = 8


class Topology(Section):
    states: int = Field(
        3,
        ge=1,
        le=10,
        description="States in each HMM. A segment to train on needs a frame for each.",
    )
    topology: Annotated[Literal["left_to_right", "skip", "ergodic"], AnyCase] = Field(
        "left_to_right",
        description="A state leads to the next; with `skip` also to the one after it; with `ergodic` to any.",
    )
    mixtures: int = Field(16, ge=1, le=256, description="Gaussians in each state, reached by doubling.")
    passes: int = Field(4, ge=1, le=50, description="Baum-Welch passes at each number of Gaussians.")
    variance_floor: float = Field(
        0.01,
        gt=0,
        le=1,
        description="The least variance that a Gaussian may have, as a share of the variance of all frames.",
    )

    @property
    def sizes(self) -> list[int]:
        """The Gaussians in a state at each stage of training."""
        return sorted({min(2**n, self.mixtures) for n in range(self.mixtures.bit_length() + 1)})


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
                f"'{name}' has {count} examples of {topology.states} frames or more to train on, and needs "
                f"{MIN_EXAMPLES}. Give it more speech; or, if a recipe removes silence, lower "
                "silence.threshold."
            )

    def initialise(engine: Engine) -> Arrays:
        floor = variance_floor(frames, topology)
        prototypes = Models.prototypes(names, frames.kind, topology.states, floor, topology.topology)
        return engine.initialise(prototypes, frames, examples).arrays()

    key = [names, frames.key, examples, topology.states, topology.topology, topology.variance_floor]
    with current().progress.task(title, len(topology.sizes) * topology.passes) as advance:
        models = Models(tuple(names), frames.kind, **engine_step("initialise", key, initialise))
        return refined(models, frames, transcripts, topology.sizes, topology.passes, advance)


def refined(
    models: Models,
    frames: Frames,
    transcripts: Segments,
    sizes: Sequence[int],
    passes: int,
    advance: Advance = lambda _: None,
) -> Training:
    """After so many `passes` at each of the `sizes`, in Gaussians."""
    pieces, labels = trainable(frames, transcripts, models.states)
    curve = []

    def refine(models: Models, size: int, engine: Engine) -> Arrays:
        if size > models.components:
            models = engine.split(models, size)
        scores = np.empty(passes)
        for n in range(passes):
            models, scores[n] = engine.reestimate(models, pieces, labels)
            advance(1)
        return models.arrays() | {"scores": scores}

    for size in sizes:
        arrays = engine_step(
            "train", [models, pieces.key, labels, size, passes], partial(refine, models, size)
        )
        curve += [(size, score) for score in arrays.pop("scores").tolist()]
        models = Models(models.names, models.kind, **arrays)
    return Training(models, curve)


def flat_start(names: Sequence[str], frames: Frames, transcripts: Segments, topology: Topology) -> Segments:
    """Times for labels that have none, from models whose states all start as the whole data's Gaussian.

    They run from left to right, or nothing would ever tell their states apart.
    """
    flat = Models.prototypes(names, frames.kind, topology.states, variance_floor(frames, topology))
    check_trellis(frames, np.bincount(transcripts.utterance, minlength=len(frames)), topology.states)
    mean, variance = global_moments(frames)
    flat = replace(flat, means=flat.means + mean, variances=flat.variances * np.maximum(variance, flat.floor))

    def compute(engine: Engine) -> Arrays:
        models = flat
        for _ in range(FLAT_START_PASSES):
            models, _ = engine.reestimate(models, frames, transcripts)
        return models.arrays()

    arrays = engine_step("flat_start", [flat, frames.key, transcripts], compute)
    return align(Models(flat.names, flat.kind, **arrays), frames, transcripts)


def adapt(models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
    def compute(engine: Engine) -> Arrays:
        return {"means": engine.adapt(models, *trainable(frames, transcripts, models.states), tau).means}

    return replace(
        models, means=engine_step("adapt", [models, frames.key, transcripts, tau], compute)["means"]
    )


def variance_floor(frames: Frames, topology: Topology) -> Floats:
    mean, variance = global_moments(frames)
    power = mean**2 + variance
    # For a feature that hardly varies; and in proportion for one whose values are all tiny.
    least = LEAST_VARIANCE * np.where(power > 0, power.clip(1e-12, 1), 1)
    floor = np.maximum(topology.variance_floor * variance, least)
    return np.array([float(f"{each:e}") for each in floor])  # the digits that HTK's `macros` file has


def global_moments(frames: Frames) -> tuple[Floats, Floats]:
    """The mean and the variance of all frames, under either engine."""
    from htkwrap.kernels.gaussians import moments

    mean, variance = moments(frames.rows(), frames.spans)
    return mean + frames.shift, variance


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
