"""Log likelihoods of mixtures as one matrix product per block of frames.

A Gaussian's log density is linear in [x, x squared, 1], the frame's *terms*. Frames are centred first, or
single precision would lose the result in the difference of large numbers.
"""

from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.kernels.compiled import exp, f32, kernel, log
from htkwrap.models import Models, log_or_zero

BLOCK = 192  # frames; a block's component scores stay in the second-level cache
LANES = 8  # loops over a multiple of this have no scalar remainder


class Packed(NamedTuple):
    """Models as the kernels take them."""

    coefficients: Floats  # (models * states, components, terms)
    centre: Floats  # (dimensions,): subtracted from each stored row
    stay: Floats  # (models * states,): log probabilities
    leave: Floats
    states: int


def pack(models: Models, shift: Floats, centre: Floats | None = None) -> Packed:
    """For frames that are stored without `shift`. The centre is by default that of the models."""
    if centre is None:
        centre = centre_of(models)
    means = models.means - centre.astype(float)
    precisions = 1 / models.variances.astype(float)
    constant = log_or_zero(models.weights) - 0.5 * (models.constants() + (means**2 * precisions).sum(axis=-1))
    coefficients = np.concatenate([means * precisions, -0.5 * precisions, constant[..., None]], axis=-1)
    flat = coefficients.reshape(-1, *coefficients.shape[2:]).astype(np.float32)
    return Packed(flat, (centre - shift).astype(np.float32), *models.log_transitions(), models.states)


def centre_of(models: Models) -> Floats:
    """Weighted by precision, since it is the narrow components that lose digits far from the centre."""
    pull = models.weights[..., None] / np.sqrt(models.variances)
    return np.asarray((pull * models.means).sum(axis=(0, 1, 2)) / pull.sum(axis=(0, 1, 2)))


@kernel
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@kernel
def expand(rows: Floats, centre: Floats, terms: Floats) -> None:
    """Writes the terms of `rows`, and repeats the last row to fill the padding."""
    size = len(centre)
    for t in range(padded(len(rows))):
        row, linear, square = rows[min(t, len(rows) - 1)], terms[t, :size], terms[t, size:]
        for d in range(size):
            linear[d] = row[d] - centre[d]
        for d in range(size):
            square[d] = linear[d] * linear[d]
        square[size] = 1


@kernel
def score_block(
    terms: Floats, coefficients: Floats, shares: Floats, totals: Floats, likelihoods: Floats, first: int
) -> None:
    """Writes each state's log likelihood of the block into `likelihoods`, from column `first`.

    Leaves, for the posteriors, each component's share of its state's total in `shares`, as
    (states, components, frames), and those totals in `totals`, laid out as `likelihoods`.
    """
    states, components, width = coefficients.shape
    count = len(terms)
    scores = shares[: states * components * count].reshape((states * components, count))
    np.dot(coefficients.reshape((states * components, width)), terms.T, scores)
    for state in range(states):
        best = likelihoods[state, first : first + count]
        total = totals[state, first : first + count]
        row = scores[state * components]
        for t in range(count):
            best[t] = row[t]
        if components == 1:
            continue
        for k in range(1, components):
            row = scores[state * components + k]
            for t in range(count):
                best[t] = max(best[t], row[t])
        for t in range(count):
            total[t] = 0
        for k in range(components):
            row = scores[state * components + k]
            for t in range(count):
                row[t] = exp(f32(row[t] - best[t]))
                total[t] += row[t]
        for t in range(count):
            best[t] += log(total[t])


@kernel
def state_likelihoods(rows: Floats, packed: Packed) -> Floats:
    """Every state's log likelihood of every row: (models * states, frames), with padding after the frames."""
    states, components, width = packed.coefficients.shape
    likelihoods = np.empty((states, padded(len(rows))), np.float32)
    totals = np.empty((states, padded(len(rows))), np.float32)
    terms = np.empty((BLOCK, width), np.float32)
    shares = np.empty(states * components * BLOCK, np.float32)
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        expand(block, packed.centre, terms)
        score_block(terms[: padded(len(block))], packed.coefficients, shares, totals, likelihoods, first)
    return likelihoods
