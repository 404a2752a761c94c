"""A graph of models, spelt out as links and the arcs between them. Each link is one state of one node."""

from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.hmms import LOG_ZERO
from htkwrap.kernels.compiled import internal
from htkwrap.kernels.elementary import padded
from htkwrap.kernels.gaussians import Packed
from htkwrap.kernels.vectors import element

# The columns of an arc. Within a model it is one transition, and between two, an exit and an entry.
SOURCE, TARGET, LEAVING, ENTERING, HOP = range(5)


class Trellis(NamedTuple):
    """The first link is only left, before any frame, and the last is only entered, after all of them."""

    arcs: Ints  # (arcs, 5), by target: two links, two places in the flat transitions, and a hop or -1
    logs: Floats  # each arc's log probability
    firsts: Ints  # (links + 1,): where the arcs into each link begin
    used: Ints  # the distinct states
    starts: Ints  # for each link, padded: where its state's row begins among theirs


@internal
def trellis_of(labels: Ints, offset: int, hops: Ints, costs: Floats, packed: Packed, stride: int) -> Trellis:
    """Of one utterance's nodes, which the `hops` count from `offset`."""
    side, flat = packed.transitions.shape[1], packed.transitions.ravel()
    models, links = len(packed.sizes) - 1, 0
    nodes = np.empty((len(labels), 3), np.int64)  # each one's first link, size, and place in `flat`
    for node in range(len(labels)):
        model = models if labels[node] < 0 else labels[node]
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = links, packed.sizes[model], model * side * side
        links += packed.sizes[model]
    most = (links + len(hops) * (side - 2)) * (side - 2) + 1
    arcs, logs, firsts = np.empty((most, 5), np.int64), np.empty(most), np.empty(links + 1, np.int64)
    used, starts, places = (
        np.empty(links, np.int64),
        np.zeros(padded(links), np.int64),
        np.zeros(len(packed.coefficients), np.int64),
    )
    count = distinct = stop = 0
    for node in range(len(labels)):
        first = stop
        while stop < len(hops) and hops[stop, 1] == offset + node:
            stop += 1
        for j in range(nodes[node, 1]):
            link, state = nodes[node, 0] + j, labels[node] * (side - 2) + j
            firsts[link] = count
            if labels[node] >= 0:
                if not places[state]:  # counted from 1
                    used[distinct], places[state] = state, distinct + 1
                    distinct += 1
                starts[link] = (places[state] - 1) * stride
            # First from the model's own states, beginning with this one, so that of equal paths one stays.
            for hop in range(first - 1, stop):
                within = hop < first
                source = node if within else hops[hop, 0] - offset
                for turn in range(nodes[source, 1]):
                    i = j + turn if within else turn
                    i -= nodes[source, 1] * (i >= nodes[source, 1])
                    leaving = nodes[source, 2] + (1 + i) * side + (1 + j if within else side - 1)
                    entering = models * side * side + 1 if within else nodes[node, 2] + 1 + j
                    own = element(flat, leaving) + element(flat, entering)
                    if own < LOG_ZERO / 2:
                        continue
                    logs[count] = own + (0.0 if within else costs[hop])
                    arcs[count, SOURCE], arcs[count, TARGET] = nodes[source, 0] + i, link
                    arcs[count, LEAVING], arcs[count, ENTERING] = leaving, entering
                    arcs[count, HOP] = -1 if within else hop
                    count += 1
    firsts[links] = count
    return Trellis(arcs[:count], logs[:count], firsts, used[:distinct], starts)
