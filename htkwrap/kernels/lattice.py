"""The best labelling of a recording whose possible stretches have each been scored whole."""

import numpy as np

from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.hmms import LOG_ZERO
from htkwrap.kernels.compiled import kernel


@kernel
def best_path(edges: Ints, scores: Floats, entry: Floats, costs: Floats, unfinished: Mask) -> Ints:
    """For each edge, its label on the best path, or -1.

    `edges` has the nodes that each runs between, in order of the first; `scores` is (edges, labels).
    A new label costs its arc of the network and its node's `entry`. The label of an `unfinished` edge may
    go on for nothing, so that a stretch can have any length.
    """
    labels, nodes = scores.shape[1], len(entry)
    best = np.full((nodes, 2, labels), LOG_ZERO)
    last = np.zeros((nodes, 2, labels, 3), np.int64)
    for edge in range(len(edges)):
        start, stop = edges[edge, 0], edges[edge, 1]
        full = int(unfinished[edge])
        for label in range(labels):
            score, was_full, previous = costs[0, label] if start == 0 else LOG_ZERO, 0, 0
            for f in range(2 if start else 0):
                for other in range(labels):
                    step = 0.0 if f and other == label else costs[1 + other, label] + entry[start]
                    if best[start, f, other] + step > score:
                        score, was_full, previous = best[start, f, other] + step, f, other
            if score + scores[edge, label] > best[stop, full, label]:
                best[stop, full, label] = score + scores[edge, label]
                link = last[stop, full, label]
                link[0], link[1], link[2] = edge, was_full, previous
    chosen, node = np.full(len(edges), -1), nodes - 1
    full, label = divmod(int(best[node].argmax()), labels)
    while node:
        link = last[node, full, label]
        chosen[link[0]] = label
        node, full, label = edges[link[0], 0], link[1], link[2]
    return chosen
