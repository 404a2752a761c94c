"""Builds the trellis of an utterance's states, and finds the best path through it.

A node is one model in a transcript, a link is one state of a node, and a hop leads from node to node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.hmms import LOG_ZERO
from htkwrap.kernels.compiled import internal, kernel
from htkwrap.kernels.elementary import round_to_vectors
from htkwrap.kernels.gaussians import PackedModels, make_scorer, round_to_blocks, score_states
from htkwrap.kernels.vectors import LANES, element, load, read_only, store

# The columns of an arc. Within a model it is one transition, and between two, an exit and an entry.
SOURCE, TARGET, LEAVING, ENTERING, HOP = range(5)

BATCH = 256  # frames; examples are short, so several are scored together


class Trellis(NamedTuple):
    """The links of one utterance, and the arcs between them.

    The first link is only left, before any frame, and the last is only entered, after all of them.
    """

    arcs: Ints  # (arcs, 5), by target: two links, two places in the flat transitions, and a hop or -1
    logs: Floats  # each arc's log probability
    firsts: Ints  # (links + 1,): where the arcs into each link begin
    used: Ints  # the distinct states
    starts: Ints  # for each link, padded: where its state's row begins among theirs


@internal
def build_trellis(
    labels: Ints, offset: int, hops: Ints, costs: Floats, packed: PackedModels, stride: int
) -> Trellis:
    """Build the trellis of one utterance's nodes, which the `hops` count from `offset`."""
    side, flat = packed.transitions.shape[1], packed.transitions.ravel()
    models, links = len(packed.sizes) - 1, 0
    nodes = np.empty((len(labels), 3), np.int64)  # each one's first link, size, and place in `flat`
    for node in range(len(labels)):
        model = models if labels[node] < 0 else labels[node]
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = links, packed.sizes[model], model * side * side
        links += packed.sizes[model]
    most = (links + len(hops) * (side - 2)) * (side - 2) + 1
    arcs, logs, firsts = np.empty((most, 5), np.int64), np.empty(most), np.empty(links + 1, np.int64)
    used, starts = np.empty(links, np.int64), np.zeros(round_to_vectors(links), np.int64)
    state_numbers = np.zeros(len(packed.coefficients), np.int64)
    count = distinct = stop = 0
    for node in range(len(labels)):
        first = stop
        while stop < len(hops) and hops[stop, 1] == offset + node:
            stop += 1
        for j in range(nodes[node, 1]):
            link, state = nodes[node, 0] + j, labels[node] * (side - 2) + j
            firsts[link] = count
            if labels[node] >= 0:
                if not state_numbers[state]:  # counted from 1
                    used[distinct], state_numbers[state] = state, distinct + 1
                    distinct += 1
                starts[link] = (state_numbers[state] - 1) * stride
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


@kernel
def align(rows: Floats, labels: Ints, hops: Ints, costs: Floats, packed: PackedModels) -> tuple[Ints, Floats]:
    """Force-align one utterance.

    Return each hop that is taken with its frame, and the score of the node entered.

    Both are empty if no path fits.
    """
    scorer = make_scorer(packed, len(rows), 0, 0)
    trellis = build_trellis(labels, 0, hops, costs, packed, scorer.stride)
    score_states(rows, packed, trellis.used, scorer, False)
    links, path = len(trellis.firsts) - 1, np.empty(len(rows) + 1, np.int64)
    chosen = np.empty((len(rows) + 1) * links, np.uint16)
    best = _find_best_path(scorer.likelihoods, 0, len(rows), trellis, np.empty(2 * links), chosen, path)
    fits = best > LOG_ZERO / 2
    taken, scores, count = np.empty((len(labels), 2), np.int64), np.zeros(len(labels)), 0
    arcs, transitions = trellis.arcs, packed.transitions.ravel()
    for t in range((len(rows) + 1) * fits):
        if count:
            scores[count - 1] += transitions[arcs[path[t], LEAVING]]
        if arcs[path[t], HOP] >= 0:
            taken[count, 0], taken[count, 1] = arcs[path[t], HOP], t
            count += 1
        if t < len(rows):
            emission = scorer.likelihoods[trellis.starts[arcs[path[t], TARGET]] + t]
            scores[count - 1] += transitions[arcs[path[t], ENTERING]] + emission
    return taken[:count], scores[:count]


@kernel
def accumulate_viterbi(
    rows: Floats, spans: Ints, labels: Ints, hops: Ints, costs: Floats, packed: PackedModels
) -> tuple[Floats, Floats, float]:
    """Gather the statistics of Viterbi training, for one model of single Gaussians.

    Each of the `spans` of `rows` is an example. Return each state's sum of terms, padded; the count of each
    flat transition; and the log likelihood.
    """
    states, size, room = len(packed.coefficients), rows.shape[1], BATCH
    for i in range(len(spans)):
        room = max(room, round_to_blocks(spans[i, 1] - spans[i, 0]))
    scorer, batch = make_scorer(packed, room, room, room * states), np.empty((room, size), np.float32)
    trellis = build_trellis(labels, 0, hops, costs, packed, scorer.stride)
    width, terms, arcs, links = (
        round_to_vectors(2 * size + 1),
        scorer.terms,
        trellis.arcs,
        len(trellis.firsts) - 1,
    )
    path, chosen = np.empty(room + 1, np.int64), np.empty((room + 1) * links, np.uint16)
    scores = np.empty(2 * links)
    sums, taken, total, done = np.zeros((states, width)), np.zeros(len(arcs)), 0.0, 0
    while done < len(spans):
        filled, stop = 0, done
        while stop < len(spans) and filled + spans[stop, 1] - spans[stop, 0] <= room:
            source, target = rows[spans[stop, 0] : spans[stop, 1]].ravel(), batch[filled:].ravel()
            for j in range(len(source)):
                target[j] = source[j]
            filled, stop = filled + spans[stop, 1] - spans[stop, 0], stop + 1
        score_states(read_only(batch[:filled]), packed, trellis.used, scorer, True)
        first = 0
        for i in range(done, stop):
            frames = spans[i, 1] - spans[i, 0]
            best = _find_best_path(scorer.likelihoods, first, frames, trellis, scores, chosen, path)
            if best > LOG_ZERO / 2:
                total += best
                taken[path[frames]] += 1
                for t in range(frames):
                    taken[path[t]] += 1
                    state, frame = (arcs[path[t], TARGET] - 1) * width, (first + t) * width
                    for j in range(0, width, LANES):
                        store(sums, state + j, load(sums, state + j) + load(terms, frame + j))
            first += frames
        done = stop
    moves = np.zeros(packed.transitions.size)
    for arc in range(len(arcs)):
        moves[arcs[arc, LEAVING]] += taken[arc]
        moves[arcs[arc, ENTERING]] += taken[arc]
    return sums, moves, total


@internal
def _find_best_path(
    likelihoods: Floats,
    first: int,
    frames: int,
    trellis: Trellis,
    scores: Floats,
    chosen: NDArray[np.uint16],
    path: Ints,
) -> float:
    """Write the arcs of the best path into `path`, and return its log likelihood.

    The frames begin at `first`.
    """
    arcs, logs, firsts, _, starts = trellis
    links = len(firsts) - 1
    old, new = 0, links
    for link in range(2 * links):
        scores[link] = LOG_ZERO if link else 0.0
    for t in range(frames + 1):
        scores[new] = LOG_ZERO
        for link in range(1, links - 1) if t < frames else range(links - 1, links):
            best, which, begin = LOG_ZERO, 0, element(firsts, link)
            for arc in range(begin, element(firsts, link + 1)):
                arriving = element(scores, old + element(arcs, 5 * arc + SOURCE)) + element(logs, arc)
                best, which = max(best, arriving), arc - begin if arriving > best else which
            chosen[t * links + link] = which
            scores[new + link] = best + (
                element(likelihoods, element(starts, link) + first + t) if t < frames else 0.0
            )
        old, new = new, old
    link, total = links - 1, scores[old + links - 1]
    for t in range(frames if total > LOG_ZERO / 2 else -1, -1, -1):
        path[t] = firsts[link] + chosen[t * links + link]
        link = arcs[path[t], SOURCE]
    return float(total)
