"""Walks down decision trees."""

import numpy as np

from htkwrap.core.arrays import Floats, Ints
from htkwrap.kernels.compiled import kernel
from htkwrap.kernels.vectors import element

ABREAST = 16  # rows go down a tree together, so that none waits for another's memory or branches


@kernel
def sum_leaves(
    values: Floats, roots: Ints, measure: Ints, threshold: Floats, children: Ints, leaves: Floats
) -> Floats:
    """Sum the leaves that each row of `values` reaches in all trees. Nothing checks the bounds."""
    sums, nodes = np.zeros((len(values), leaves.shape[1])), np.empty(ABREAST, np.int64)
    for root in roots:
        for first in range(0, len(values), ABREAST):
            count, moved = min(ABREAST, len(values) - first), True
            for row in range(count):
                nodes[row] = root
            while moved:
                moved = False
                for row in range(count):
                    node = nodes[row]
                    value = element(values, (first + row) * values.shape[1] + element(measure, node))
                    nodes[row] = element(children, 2 * node + (value > element(threshold, node)))
                    moved |= nodes[row] != node
            for row in range(count):
                for column in range(leaves.shape[1]):
                    sums[first + row, column] += leaves[nodes[row], column]
    return sums
