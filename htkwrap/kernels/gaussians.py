"""Computes the log likelihoods of mixtures as a matrix product and a log-sum-exp, with a frame in each lane.

A Gaussian's log density is linear in [x, x squared, 1], the frame's *terms*. Frames are centred first, or
single precision would lose the result in the difference of large numbers.
"""

from typing import NamedTuple

import numpy as np

from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.hmms import Models, take_log
from htkwrap.kernels.compiled import internal, kernel
from htkwrap.kernels.elementary import BLOCK, TILE, allocate, exp, log, multiply_tile, round_to_vectors
from htkwrap.kernels.vectors import LANES, element, load, load_pair, maximum, single, store, transpose


class PackedModels(NamedTuple):
    """Models in the form that the kernels take."""

    coefficients: Floats  # (models * states, components, terms)
    centre: Floats  # (dimensions,): subtracted from each stored row
    # After the models comes one for the ends of an utterance: one state, entered and left at no cost.
    transitions: Floats  # (models + 1, states + 2, states + 2), as logarithms
    sizes: Ints  # (models + 1,)


def pack_models(models: Models, shift: Floats, centre: Floats | None = None) -> PackedModels:
    """Pack models for frames that are stored without their `shift`.

    The centre is by default the models' own.
    """
    if centre is None:
        centre = compute_centre(models)
    means = models.means - centre.astype(float)
    precisions = 1 / models.variances.astype(float)
    linear = means * precisions
    constant = take_log(models.weights) - 0.5 * (models.compute_gconsts() + (means * linear).sum(axis=-1))
    coefficients = np.concatenate([linear, -0.5 * precisions, constant[..., None]], axis=-1, dtype=np.float32)
    flat = coefficients.reshape(-1, *coefficients.shape[2:])
    ends = np.zeros_like(models.transitions[:1])
    ends[0, 0, 1] = ends[0, 1, -1] = 1
    transitions = take_log(np.concatenate([models.transitions, ends]))
    return PackedModels(flat, (centre - shift).astype(np.float32), transitions, np.append(models.sizes, 1))


def compute_centre(models: Models) -> Floats:
    """Compute the mean of all components' means, each weighted by its weight over its standard deviation.

    It is the narrow components that lose digits far from the centre.
    """
    pull = models.weights[..., None] / np.sqrt(models.variances)
    return np.asarray((pull * models.means).sum(axis=(0, 1, 2)) / pull.sum(axis=(0, 1, 2)))


@kernel
def compute_moments(rows: Floats, spans: Ints) -> tuple[Floats, Floats]:
    """Compute the frames' mean and variance in double precision.

    HCompV's sums drift on millions of frames.
    """
    size, count, origin = rows.shape[1], 0, rows[spans[0, 0]]
    linear, square = np.zeros(size), np.zeros(size)
    for i in range(len(spans)):
        count += spans[i, 1] - spans[i, 0]
        for t in range(spans[i, 0], spans[i, 1]):
            for d in range(size):
                centred = np.float64(element(rows, t * size + d)) - origin[d]
                linear[d] += centred
                square[d] += centred * centred
    for d in range(size):
        mean = linear[d] / count
        linear[d], square[d] = origin[d] + mean, square[d] / count - mean * mean
    return linear, square


@internal
def round_to_blocks(frames: int) -> int:
    return (frames + BLOCK - 1) // BLOCK * BLOCK


@internal
def write_terms(rows: Floats, centre: Floats, terms: Floats) -> None:
    """Write the terms of `rows`, with each frame's padded with zeros to whole vectors."""
    size = len(centre)
    width = round_to_vectors(2 * size + 1)
    for t in range(len(rows)):
        at = t * width
        store(terms, at + width - LANES, single(0.0))
        if size < LANES:
            for d in range(size):
                centred = rows[t, d] - centre[d]
                terms[at + d], terms[at + size + d] = centred, centred * centred
        else:
            for first in range(0, size, LANES):
                d = min(first, size - LANES)  # the last vector overlaps the one before
                vector = load(rows, t * size + d) - load(centre, d)
                store(terms, at + d, vector)
                store(terms, at + size + d, vector * vector)
        terms[at + 2 * size] = 1


class Scorer(NamedTuple):
    """The buffers in which utterances are scored. Matrices are flat, with `stride` frames to a row."""

    stride: int
    likelihoods: Floats  # (states, stride)
    totals: Floats  # (blocks, states, BLOCK): of each state's shares
    shares: Floats  # (blocks, Gaussians, BLOCK): each density over the greatest of its state
    terms: Floats  # (frames, padded terms)
    columns: Floats  # (padded terms, BLOCK): one block's terms
    starts: Ints  # of that block's frames in `terms`
    gaussians: Ints  # where the coefficients of each begin


@internal
def make_scorer(packed: PackedModels, frames: int, kept_frames: int, kept_shares: int) -> Scorer:
    """Make buffers for utterances of up to `frames`.

    Terms, totals and shares are kept for one block, or as many as given.
    """
    states, components, width = packed.coefficients.shape
    stride = round_to_blocks(frames) + LANES  # rows a power of two apart would share their place in the cache
    return Scorer(
        stride,
        allocate(states * stride),
        allocate(states * max(kept_frames, BLOCK)),
        allocate(max(kept_shares, states * components * BLOCK) + TILE * BLOCK),
        allocate(max(kept_frames, BLOCK) * round_to_vectors(width)),
        allocate(round_to_vectors(width) * BLOCK),
        np.empty(BLOCK, np.int64),
        np.empty(states * components + TILE, np.int64),
    )


@internal
def score_states(rows: Floats, packed: PackedModels, states: Ints, scorer: Scorer, keep: bool) -> None:
    """Write the log likelihoods of `states[i]` into row `i` of the scorer's.

    With `keep`, posteriors can follow.
    """
    _, components, width = packed.coefficients.shape
    count, row_size = len(states) * components, round_to_vectors(width)
    _, _, totals, shares, terms, columns, starts, gaussians = scorer
    for slot in range(len(states)):
        for k in range(components):
            gaussians[slot * components + k] = (states[slot] * components + k) * width
    for spare in range(count, count + TILE):
        gaussians[spare] = 0
    for first in range(0, len(rows), BLOCK):
        block, kept = rows[first : first + BLOCK], first * keep
        write_terms(block, packed.centre, terms[kept * row_size :])
        for lane in range(BLOCK):  # spare lanes repeat the last frame
            starts[lane] = (kept + min(lane, len(block) - 1)) * row_size
        for term in range(0, row_size, LANES):
            for lane in range(0, BLOCK, LANES):
                transpose(terms, starts, lane, term, columns, term * BLOCK + lane, BLOCK)
        own_shares, own_totals = shares[kept * count :], totals[kept * len(states) :]
        _score_block(packed.coefficients, len(states), scorer, own_shares, own_totals, first)


@internal
def _score_block(
    coefficients: Floats, states: int, scorer: Scorer, shares: Floats, totals: Floats, first: int
) -> None:
    _, components, width = coefficients.shape
    stride, likelihoods, _, _, _, columns, _, gaussians = scorer
    flat, scored = coefficients.ravel(), 0
    for state in range(states):
        # A state's densities are summed as soon as they are there, while they are in the nearest cache.
        while scored < (state + 1) * components:
            multiply_tile(flat, gaussians, scored, width, columns, shares)
            scored += TILE
        begin, end = state * components * BLOCK, (state + 1) * components * BLOCK
        best = load_pair(shares, begin)
        if components > 1:
            for at in range(begin + BLOCK, end, BLOCK):
                best = maximum(best, load_pair(shares, at))
            total = best * 0.0
            for at in range(begin, end, BLOCK):
                share = exp(load_pair(shares, at) - best)
                store(shares, at, share)
                total += share
            store(totals, state * BLOCK, total)
            best += log(total)
        store(likelihoods, state * stride + first, best)


@kernel
def score_all_states(rows: Floats, packed: PackedModels) -> Floats:
    """Compute every state's log likelihood of every row, as (models * states, frames and padding)."""
    states, scorer = len(packed.coefficients), make_scorer(packed, len(rows), 0, 0)
    score_states(rows, packed, np.arange(states), scorer, False)
    return scorer.likelihoods.reshape((states, scorer.stride))
