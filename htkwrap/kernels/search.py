"""Decodes utterances by a Viterbi search through networks of models.

Each lane holds one model in one network: lane `model * networks + network`. One network of many models and
many networks of a few thus fill the vectors alike.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.hmms import LOG_ZERO, Network
from htkwrap.kernels.compiled import internal, kernel
from htkwrap.kernels.elementary import allocate
from htkwrap.kernels.gaussians import PackedModels, Scorer, make_scorer, score_states
from htkwrap.kernels.vectors import LANES, element, load, maximum, single, store, transpose, where

SCORED_AT_ONCE = 512  # frames, whose likelihoods then stay in the processor's cache
GROUP_LANES = 64  # networks are searched in groups of about this size, which bounds the memory


class Lanes(NamedTuple):
    """Networks in the form that the search takes."""

    costs: Floats  # (networks, 1 + models, models), as `Network.costs`
    networks: int  # in a group
    states: Ints  # (states, lanes): as numbered in `PackedModels`
    # The entry is state 0, and the exit the last. Each may be stayed in, stepped into, or jumped into.
    stays: Floats  # (states + 2, lanes), as logarithms
    steps: Floats
    jumps: Floats  # (those that any model has, lanes), by target
    sources: Ints  # of the jumps
    firsts: Ints  # (states + 3,): where the jumps into each state begin
    shortest: int  # frames, of any model
    arcs: Floats  # (groups, 1 + models, lanes): from the start, then from the model so many places further on


def arrange_lanes(networks: Sequence[Network], packed: PackedModels, shortest: int) -> Lanes:
    """Lay networks out in lanes. No model may be a tee."""
    costs = np.array([network.costs() for network in networks])
    models = costs.shape[2]
    groups = ceil(len(networks) / max(1, GROUP_LANES // models))
    size = ceil(len(networks) / groups)
    lanes = np.arange(ceil(models * size / LANES) * LANES)
    # Spare lanes, and the spare networks of the last group, repeat others.
    model, member = np.divmod(lanes % (models * size), size)
    network = np.minimum(np.arange(0, len(networks), size)[:, None] + member, len(networks) - 1)
    source = np.vstack([np.zeros_like(model), 1 + (model + np.arange(models)[:, None]) % models])
    side, arcs = packed.transitions.shape[1], np.ascontiguousarray(costs[network[:, None], source, model])
    states = model * (side - 2) + np.arange(side - 2)[:, None]
    into = packed.transitions[model].transpose(2, 1, 0)  # (targets, sources, lanes)
    every, is_jump = np.arange(side), into.max(axis=2) > LOG_ZERO / 2
    is_jump[every, every] = is_jump[every, every - 1] = False
    targets, sources = np.nonzero(is_jump)
    stays, steps, jumps = (
        np.ascontiguousarray(logs) for logs in (into[every, every], into[every, every - 1], into[is_jump])
    )
    firsts = np.searchsorted(targets, np.arange(side + 1))
    return Lanes(costs, size, states, stays, steps, jumps, sources.copy(), firsts, shortest, arcs)


@kernel
def decode(rows: Floats, spans: Ints, packed: PackedModels, lanes: Lanes) -> tuple[Ints, Floats, Floats]:
    """Decode utterances through every network.

    Returns:
        Rows of network, utterance, start, stop and label; the acoustic score of each; and (utterances,
            models), the score of the best path through the first network that ends in each model. An
            utterance's rows run backwards in time, and one that no path fits has none.
    """
    networks, _, models = lanes.costs.shape
    most = longest = count = 0
    for i in range(len(spans)):
        most += networks * ((spans[i, 1] - spans[i, 0]) // lanes.shortest)
        longest = max(longest, spans[i, 1] - spans[i, 0])
    segments, scores, ends = np.empty((most, 5), np.int64), np.empty(most), np.empty((len(spans), models))
    width, step = lanes.states.shape[1], lanes.networks
    # Later groups of networks use the likelihoods again, and so need all of them.
    scorer = make_scorer(packed, longest if networks > step else min(longest, SCORED_AT_ONCE), 0, 0)
    exits, entered = np.empty((longest, width)), np.empty((longest, width), np.float32)
    for i in range(len(spans)):
        frames = spans[i, 1] - spans[i, 0]
        for n in range(networks):
            costs, member = lanes.costs[n], n % step
            if member == 0:
                _search(rows[spans[i, 0] : spans[i, 1]], packed, scorer, lanes, n // step, exits, entered)
            stop, label = frames, 0
            for model in range(models):
                if n == 0:
                    ends[i, model] = exits[frames - 1, model * step]
                if exits[frames - 1, model * step + member] > exits[frames - 1, label * step + member]:
                    label = model
            while stop > 0 and exits[stop - 1, label * step + member] > LOG_ZERO / 2:
                start = int(entered[stop - 1, label * step + member])
                entry, previous = (costs[0, label], 0) if start == 0 else (LOG_ZERO, 0)
                for model in range(models if start else 0):
                    arriving = exits[start - 1, model * step + member] + costs[1 + model, label]
                    if arriving > entry:
                        entry, previous = arriving, model
                segments[count, 0], segments[count, 1], segments[count, 4] = n, i, label
                segments[count, 2], segments[count, 3] = start, stop
                scores[count] = exits[stop - 1, label * step + member] - entry
                count += 1
                stop, label = start, previous
    return segments[:count], scores[:count], ends


@internal
def _search(
    rows: Floats,
    packed: PackedModels,
    scorer: Scorer,
    lanes: Lanes,
    group: int,
    exits: Floats,
    entered: Floats,
) -> None:
    """Find for each frame and lane the best score of leaving its model then, and the frame of entering it.

    The first group scores the frames, as many at a time as the `scorer` holds.
    """
    stride, held, every = scorer.stride, scorer.stride - LANES, np.arange(len(packed.coefficients))
    _, step, numbers, stays, steps, jumps, sources, firsts, _, arcs = lanes
    (states, width), models = numbers.shape, arcs.shape[1] - 1
    size, first_arc = states * width, group * (1 + models) * width
    # The entry and the states, at the last frame and at this one.
    scores, since, old, new = np.empty(2 * (width + size)), allocate(2 * (width + size)), 0, width + size
    for cell in range(len(scores)):
        scores[cell], since[cell] = LOG_ZERO, 0
    starts = np.empty(size, np.int64)
    for cell in range(size):
        starts[cell] = numbers[cell // width, cell % width] * stride
    # The last frame's exits twice over, so that those of the models further on are one load away.
    emissions, ring = allocate(LANES * size), np.empty(2 * width)
    for t in range(len(rows)):
        if t % LANES == 0:
            if group == 0 and t % held == 0:
                score_states(rows[t : t + held], packed, every, scorer, False)
            for cell in range(0, size, LANES):
                transpose(scorer.likelihoods, starts, cell, t % held, emissions, cell, size)
        for lane in range(0, width, LANES):
            arriving = load(arcs, first_arc + lane)
            if t:
                arriving = load(ring, lane) + load(arcs, first_arc + width + lane)
                for ahead in range(1, models):
                    arc = load(arcs, first_arc + (1 + ahead) * width + lane)
                    arriving = maximum(arriving, load(ring, ahead * step + lane) + arc)
            arriving_since = single(t)
            store(scores, old + lane, arriving)
            store(since, old + lane, arriving_since)
            for state in range(1, states + 2):
                cell, is_exit = state * width + lane, state > states
                before = new if is_exit else old  # leaving takes no frame
                if is_exit:
                    best = load(scores, new + cell - width) + load(steps, cell)
                    began = load(since, new + cell - width)
                else:
                    here, here_since = load(scores, old + cell), load(since, old + cell)
                    stepped = arriving + load(steps, cell)
                    stayed = here + load(stays, cell)
                    best = maximum(stepped, stayed)
                    began = where(stepped > stayed, arriving_since, here_since)
                    arriving, arriving_since = here, here_since
                for jump in range(element(firsts, state), element(firsts, state + 1)):
                    source = before + element(sources, jump) * width + lane
                    jumped = load(scores, source) + load(jumps, jump * width + lane)
                    best, began = maximum(jumped, best), where(jumped > best, load(since, source), began)
                if is_exit:
                    store(exits, t * width + lane, best)
                    store(entered, t * width + lane, began)
                else:
                    store(scores, new + cell, best + load(emissions, t % LANES * size + cell - width))
                    store(since, new + cell, began)
        old, new = new, old
        for turn in range(2):
            for lane in range(0, width, LANES):
                store(ring, turn * models * step + lane, load(exits, t * width + lane))


@kernel
def search_lattice(edges: Ints, scores: Floats, entry: Floats, costs: Floats, unfinished: Mask) -> Ints:
    """Return each edge's label on the best path, or -1 for an edge that is not on it.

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
