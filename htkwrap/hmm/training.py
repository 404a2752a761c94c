"""Trains a set of HMMs on either engine, and records each step."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from htkwrap.core.arrays import Arrays, Floats
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import MIN_EXAMPLES, Models, Segments
from htkwrap.hmm.decoding import align, check_trellis, divide_segments
from htkwrap.hmm.engines import Engine, cache_engine_arrays
from htkwrap.hmm.steps import Adapted, Edited, Initialised, Trained
from htkwrap.hmm.topology import Topology
from htkwrap.runtime.context import get_runtime
from htkwrap.runtime.progress import Advance

# Exact Baum-Welch costs frames times labels, so a longer utterance is cut where its label times say.
LONGEST_TO_TRAIN = 3000  # frames
LABELS_IN_A_PIECE = 30
LEAST_VARIANCE = 1e-8
FLAT_START_PASSES = 8


def train_hmms(
    names: Sequence[str],
    frames: Frames,
    examples: Segments,
    transcripts: Segments,
    topology: Topology,
    title: str,
) -> list[Initialised | Edited | Trained]:
    """Train a model for each of the `names`: by Viterbi, then by Baum-Welch with ever more Gaussians.

    The timed `examples` start the models. Baum-Welch uses only the order of the `transcripts`. The last of
    the steps that are returned has the trained models.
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
        prototypes = topology.make_prototypes(names, frames.kind, compute_variance_floor(frames, topology))
        return engine.initialise(prototypes, frames, examples).arrays()

    def compute_models(step: str, key: object, compute: Callable[[Engine], Arrays]) -> Models:
        return Models(tuple(names), frames.kind, **cache_engine_arrays(step, key, compute))

    with get_runtime().progress.task(title, len(topology.sizes) * topology.passes) as advance:
        shapes = topology.make_prototypes(names, frames.kind, np.ones(frames.dimensions))
        first = compute_models(
            "initialise", [shapes, frames.key, examples, topology.variance_floor], initialise
        )
        steps: list[Initialised | Edited | Trained] = [
            Initialised(first, replace(shapes, floor=first.floor), frames, examples)
        ]
        if (script := topology.read_script()).edits:
            key = [first, script.format_lines(names)]
            steps.append(
                Edited(
                    compute_models("edit", key, lambda engine: engine.edit(first, script).arrays()), script
                )
            )
        pieces, labels = cut_for_training(frames, transcripts, topology.states)
        for mixtures in topology.sizes:
            steps.append(
                refine_hmms(
                    steps[-1].models, pieces, labels, mixtures, mixtures > 1, topology.passes, advance
                )
            )
    return steps


def refine_hmms(
    models: Models,
    frames: Frames,
    transcripts: Segments,
    mixtures: int,
    splits: bool,
    passes: int,
    advance: Advance = lambda _: None,
) -> Trained:
    """Run so many `passes` of Baum-Welch, on utterances as `cut_for_training` gives them.

    With `splits`, each state is first raised to so many `mixtures` of Gaussians.
    """

    def refine(engine: Engine) -> Arrays:
        refined, scores = engine.split(models, mixtures) if splits else models, np.empty(passes)
        for n in range(passes):
            refined, scores[n] = engine.reestimate(refined, frames, transcripts)
            advance(1)
        return refined.arrays() | {"scores": scores}

    arrays = cache_engine_arrays("train", [models, frames.key, transcripts, mixtures, splits, passes], refine)
    scores = arrays.pop("scores").tolist()
    return Trained(Models(models.names, models.kind, **arrays), frames, transcripts, mixtures, splits, scores)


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


def adapt_hmms(models: Models, frames: Frames, transcripts: Segments, tau: float) -> Adapted:
    """Adapt the models' means to the frames by MAP. An old mean weighs as much as `tau` frames."""
    pieces, labels = cut_for_training(frames, transcripts, models.states)

    def compute(engine: Engine) -> Arrays:
        return {"means": engine.adapt(models, pieces, labels, tau).means}

    means = cache_engine_arrays("adapt", [models, pieces.key, labels, tau], compute)["means"]
    return Adapted(replace(models, means=means), pieces, labels, tau)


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
