"""Trains a set of HMMs on either engine, and defines the settings for their shape."""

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
from htkwrap.hmm.decoding import align, check_trellis, divide_segments
from htkwrap.hmm.engines import Engine, cache_engine_arrays
from htkwrap.runtime.context import get_runtime
from htkwrap.runtime.progress import Advance

# Exact Baum-Welch costs frames times labels, so a longer utterance is cut where its label times say.
LONGEST_TO_TRAIN = 3000  # frames
LABELS_IN_A_PIECE = 30
LEAST_VARIANCE = 1e-8
FLAT_START_PASSES = 8


class Topology(Section):
    """The shape of a set of HMMs, and how long they are trained."""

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
        """The number of Gaussians in a state at each stage of training."""
        return sorted({min(2**n, self.mixtures) for n in range(self.mixtures.bit_length() + 1)})


class TrainedModels(NamedTuple):
    """Trained models, with the learning curve."""

    models: Models
    curve: list[tuple[int, float]]  # for each pass: the Gaussians, and the log likelihood per frame


def train_hmms(
    names: Sequence[str],
    frames: Frames,
    examples: Segments,
    transcripts: Segments,
    topology: Topology,
    title: str,
) -> TrainedModels:
    """Train a model for each of the `names`: by Viterbi, then by Baum-Welch with ever more Gaussians.

    The timed `examples` start the models. Baum-Welch uses only the order of the `transcripts`.
    """
    examples = examples[examples.lengths >= topology.states]
    for name, count in zip(names, np.bincount(examples.label, minlength=len(names)), strict=True):
        if count < MIN_EXAMPLES:
            raise InputError(
                f"'{name}' has {count} examples of {topology.states} frames or more to train on, and needs "
                f"{MIN_EXAMPLES}. Give it more speech; or, if a recipe removes silence, lower "
                "silence.threshold."
            )

    def initialise(engine: Engine) -> Arrays:
        floor = compute_variance_floor(frames, topology)
        prototypes = Models.make_prototypes(names, frames.kind, topology.states, floor, topology.topology)
        return engine.initialise(prototypes, frames, examples).arrays()

    key = [names, frames.key, examples, topology.states, topology.topology, topology.variance_floor]
    with get_runtime().progress.task(title, len(topology.sizes) * topology.passes) as advance:
        models = Models(tuple(names), frames.kind, **cache_engine_arrays("initialise", key, initialise))
        return refine_hmms(models, frames, transcripts, topology.sizes, topology.passes, advance)


def refine_hmms(
    models: Models,
    frames: Frames,
    transcripts: Segments,
    mixture_counts: Sequence[int],
    passes: int,
    advance: Advance = lambda _: None,
) -> TrainedModels:
    """Run so many `passes` of Baum-Welch with each of the `mixture_counts` of Gaussians in a state."""
    pieces, labels = cut_for_training(frames, transcripts, models.states)
    curve = []

    def refine(models: Models, mixtures: int, engine: Engine) -> Arrays:
        if mixtures > models.components:
            models = engine.split(models, mixtures)
        scores = np.empty(passes)
        for n in range(passes):
            models, scores[n] = engine.reestimate(models, pieces, labels)
            advance(1)
        return models.arrays() | {"scores": scores}

    for mixtures in mixture_counts:
        arrays = cache_engine_arrays(
            "train", [models, pieces.key, labels, mixtures, passes], partial(refine, models, mixtures)
        )
        curve += [(mixtures, score) for score in arrays.pop("scores").tolist()]
        models = Models(models.names, models.kind, **arrays)
    return TrainedModels(models, curve)


def time_by_flat_start(
    names: Sequence[str], frames: Frames, transcripts: Segments, topology: Topology
) -> Segments:
    """Find times for labels that have none, with models whose states all start as the whole data's Gaussian.

    They run from left to right, or nothing would ever tell their states apart.
    """
    flat = Models.make_prototypes(
        names, frames.kind, topology.states, compute_variance_floor(frames, topology)
    )
    check_trellis(frames, np.bincount(transcripts.utterance, minlength=len(frames)), topology.states)
    mean, variance = compute_global_moments(frames)
    flat = replace(flat, means=flat.means + mean, variances=flat.variances * np.maximum(variance, flat.floor))

    def compute(engine: Engine) -> Arrays:
        models = flat
        for _ in range(FLAT_START_PASSES):
            models, _ = engine.reestimate(models, frames, transcripts)
        return models.arrays()

    arrays = cache_engine_arrays("flat_start", [flat, frames.key, transcripts], compute)
    return align(Models(flat.names, flat.kind, **arrays), frames, transcripts)


def adapt_hmms(models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
    """Adapt the models' means to the frames by MAP. An old mean weighs as much as `tau` frames."""

    def compute(engine: Engine) -> Arrays:
        return {
            "means": engine.adapt(models, *cut_for_training(frames, transcripts, models.states), tau).means
        }

    return replace(
        models, means=cache_engine_arrays("adapt", [models, frames.key, transcripts, tau], compute)["means"]
    )


def compute_variance_floor(frames: Frames, topology: Topology) -> Floats:
    """Compute the least variance that a Gaussian may have in each dimension."""
    mean, variance = compute_global_moments(frames)
    power = mean**2 + variance
    # For a feature that hardly varies; and in proportion for one whose values are all tiny.
    least = LEAST_VARIANCE * np.where(power > 0, power.clip(1e-12, 1), 1)
    floor = np.maximum(topology.variance_floor * variance, least)
    return np.array([float(f"{value:e}") for value in floor])  # the digits that HTK's `macros` file has


def compute_global_moments(frames: Frames) -> tuple[Floats, Floats]:
    """Compute the mean and the variance of all frames, under either engine."""
    from htkwrap.kernels.gaussians import compute_moments

    mean, variance = compute_moments(frames.rows(), frames.spans)
    return mean + frames.shift, variance


def cut_for_training(frames: Frames, transcripts: Segments, states: int) -> tuple[Frames, Segments]:
    """Return the labelled utterances with their labels, and a long one cut into several."""
    long = frames.lengths[transcripts.utterance] > LONGEST_TO_TRAIN
    labels = Segments.join([transcripts[~long], divide_segments(transcripts[long], LONGEST_TO_TRAIN)])
    long = np.arange(len(labels)) >= np.count_nonzero(~long)
    turns = np.c_[
        labels.utterance, long * labels.start // LONGEST_TO_TRAIN, np.cumsum(long) // LABELS_IN_A_PIECE
    ]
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
