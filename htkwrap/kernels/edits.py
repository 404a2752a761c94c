"""Aligns recognised label sequences with the true ones, as HResults does, and counts the errors."""

import numpy as np

from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.hmms import Segments
from htkwrap.kernels.compiled import kernel

SUBSTITUTION, DELETION, INSERTION = 10, 7, 7


def count_edits(truth: Segments, recognised: Segments, groups: Ints, labels: int) -> Ints:
    """Count the aligned pairs as (groups, true label, recognised label). `groups` has each utterance's group.

    The last label stands for none, so its row has the insertions and its column the deletions.
    """
    counts = np.zeros((groups.max() + 1, labels + 1, labels + 1), np.int64)
    _count(
        truth.label,
        truth.bounds(len(groups)),
        recognised.label,
        recognised.bounds(len(groups)),
        groups,
        counts,
    )
    return counts


def count_net_hits(counts: Ints | Floats) -> Floats:
    """Count for each group the right labels less the inserted ones.

    Over the true labels, that is HResults' Acc.
    """
    return np.asarray(np.trace(counts, axis1=1, axis2=2) - counts[:, -1].sum(axis=1), float)


@kernel
def _count(
    truth: Ints, truth_bounds: Ints, found: Ints, found_bounds: Ints, groups: Ints, counts: Ints
) -> None:
    none = counts.shape[1] - 1
    for i in range(len(groups)):
        said = truth[truth_bounds[i] : truth_bounds[i + 1]]
        hypothesis = found[found_bounds[i] : found_bounds[i + 1]]
        moves = np.empty((len(said) + 1, len(hypothesis) + 1), np.int8)
        costs = np.empty(len(hypothesis) + 1, np.int64)
        for h in range(len(hypothesis) + 1):
            moves[0, h], costs[h] = 2, h * INSERTION
        for s in range(1, len(said) + 1):
            corner = costs[0]
            moves[s, 0], costs[0] = 1, s * DELETION
            for h in range(1, len(hypothesis) + 1):
                paired = corner + (0 if said[s - 1] == hypothesis[h - 1] else SUBSTITUTION)
                deleted, inserted, corner = costs[h] + DELETION, costs[h - 1] + INSERTION, costs[h]
                costs[h] = min(paired, deleted, inserted)
                moves[s, h] = 0 if costs[h] == paired else 1 if costs[h] == deleted else 2
        s, h = len(said), len(hypothesis)
        while s or h:
            move = moves[s, h]
            counts[
                groups[i], none if move == 2 else said[s - 1], none if move == 1 else hypothesis[h - 1]
            ] += 1
            s, h = s - (move != 2), h - (move != 1)
