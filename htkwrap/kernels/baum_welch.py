"""Gathers the statistics of Baum-Welch, for an utterance against its transcript's chain of models.

A *link* of that chain is one state of one model. The forward pass has no beam, so no path is lost. It
records for each frame and link how probable each way of arriving there is. Occupancies then flow backwards
through those probabilities alone, and only where they are not negligible.

The forward probabilities of two links can be too far apart for any one scale, and logarithms are slow to add.
So each is kept as a mantissa times a power of two, with a number of its own for the power.

Arcs are kept as diagonals: those that come from equally many links back. Models from left to right have
only the first two, for staying and for stepping on.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.hmms import LOG_ZERO
from htkwrap.kernels.alignment import ENTERING, HOP, LEAVING, SOURCE, TARGET, build_trellis
from htkwrap.kernels.compiled import inlined, internal, kernel
from htkwrap.kernels.elementary import BLOCK, LN2, allocate, round_to_vectors, split_exp
from htkwrap.kernels.gaussians import PackedModels, Scorer, make_scorer, round_to_blocks, score_states
from htkwrap.kernels.vectors import (
    LANES,
    Vector,
    add,
    bits,
    element,
    exponent,
    ldexp,
    load,
    maximum,
    single,
    store,
    transpose,
    where,
)

NEGLIGIBLE = 1e-5  # a posterior that adds nothing to the statistics
WORD = 64  # bits
LEAST_POWER = -80.0  # of two: a term that is smaller still, beside another, counts as this small
VANISHED = 1e-9  # an occupancy that is not followed further


@kernel
def accumulate_baum_welch(
    rows: Floats,
    spans: Ints,
    labels: Ints,
    bounds: Ints,
    hops: Ints,
    hop_bounds: Ints,
    costs: Floats,
    packed: PackedModels,
) -> tuple[Floats, Floats, Floats, Floats, Floats, Ints]:
    """Run the forward and backward passes over some utterances, and sum their statistics.

    Utterance `i` is `spans[i]` of `rows`, and has the nodes and hops of a transcript graph from `bounds[i]`
    on.

    Returns:
        Each component's posterior-weighted sum of terms, padded; how often each flat transition is taken; how
            often each of these utterances' hops is; each utterance's log likelihood; and for the last
            utterance, the occupancies as (states, padded frames) and the states that they belong to.
    """
    states, components, width = packed.coefficients.shape
    shape, scores = (states, components, round_to_vectors(width)), np.empty(len(spans))
    sums = allocate(2 * shape[0] * shape[1] * shape[2]).view(np.float64).reshape(shape)
    sums.fill(0)
    moves, hopped = np.zeros(packed.transitions.size), np.zeros(hop_bounds[-1] - hop_bounds[0])
    longest = shares = 0
    for i in range(len(spans)):
        frames = round_to_blocks(spans[i, 1] - spans[i, 0])
        links = (bounds[i + 1] - bounds[i]) * (packed.transitions.shape[1] - 2)
        longest, shares = max(longest, frames), max(shares, frames * min(links, states) * components)
    scorer = make_scorer(packed, longest, longest, shares)
    arrivals, occupancies, used = allocate(longest), allocate(states * scorer.stride), bounds[:0]

    for i in range(len(spans)):
        utterance, first, stop = rows[spans[i, 0] : spans[i, 1]], hop_bounds[i], hop_bounds[i + 1]
        arcs, logs, firsts, used, starts = build_trellis(
            labels[bounds[i] : bounds[i + 1]],
            bounds[i],
            hops[first:stop],
            costs[first:stop],
            packed,
            scorer.stride,
        )
        links, size = len(firsts) - 1, len(starts)
        steps, planes, diagonals = _arrange_diagonals(arcs, logs, size)
        cells = (len(steps) - 1) * longest * size
        if len(arrivals) < cells:
            arrivals = allocate(2 * cells)
        score_states(utterance, packed, used, scorer, True)
        masses = _forward(
            scorer.likelihoods, starts, len(utterance), links, steps, diagonals, arrivals, longest * size
        )
        scores[i] = _finish_forward(masses, arcs[firsts[links - 1] :], logs[firsts[links - 1] :])
        if scores[i] < LOG_ZERO / 2:
            continue
        for slot in range(len(used)):
            for t in range(0, len(utterance), LANES):
                store(occupancies, slot * scorer.stride + t, single(0.0))
        counts = np.zeros(len(diagonals))
        for arc in range(firsts[links - 1], len(arcs)):
            counts[planes[arc] * size + links - 1] = masses[arcs[arc, SOURCE]]
        _backward(arrivals, longest * size, starts, len(utterance), links, steps, masses, occupancies, counts)
        _add_statistics(scorer, occupancies, used, len(utterance), sums)
        for arc in range(len(arcs)):
            count = counts[planes[arc] * size + arcs[arc, TARGET]]
            moves[arcs[arc, LEAVING]] += count
            moves[arcs[arc, ENTERING]] += count
            if arcs[arc, HOP] >= 0:
                hopped[first - hop_bounds[0] + arcs[arc, HOP]] += count
    return sums, moves, hopped, scores, occupancies, used


@internal
def _arrange_diagonals(arcs: Ints, logs: Floats, size: int) -> tuple[Ints, Ints, Floats]:
    """Arrange the arcs by the diagonals of their transition matrix.

    It returns how many links back each diagonal reaches, each arc's diagonal, and the logs as (diagonals,
    size).
    """
    steps, planes, count = np.zeros(len(arcs) + 3, np.int64), np.zeros(len(arcs), np.int64), 2
    steps[1] = 1
    for arc in range(len(arcs)):
        steps[count] = arcs[arc, TARGET] - arcs[arc, SOURCE]
        while steps[planes[arc]] != steps[count]:
            planes[arc] += 1
        count += planes[arc] == count
    diagonals = allocate(count * size)
    for cell in range(count * size):
        diagonals[cell] = LOG_ZERO
    for arc in range(len(arcs)):
        diagonals[planes[arc] * size + arcs[arc, TARGET]] = logs[arc]
    return steps[:count], planes, diagonals


@inlined
def _find_reach(steps: Ints) -> tuple[int, int]:
    """Find the longest jump forward along the chain that one frame can make, and the longest backward."""
    forward = backward = 0
    for step in steps:
        forward, backward = max(forward, step), max(backward, -step)
    return forward, backward


@internal
def _forward(
    likelihoods: Floats,
    starts: Ints,
    frames: int,
    links: int,
    steps: Ints,
    diagonals: Floats,
    arrivals: Floats,
    plane: int,
) -> Floats:
    """Run the forward pass, and return each link's score after the last frame.

    `arrivals` gets (frames, padded links) for each diagonal but the first, `plane` apart, with a link in each
    lane: the probability of having come that way, if not by a later diagonal.
    """
    size, (forward, backward) = len(starts), _find_reach(steps)
    margin = round_to_vectors(max(forward, backward))
    room, old, new = 3 * margin + 2 * size, margin, 2 * margin + size  # for the last frame and for this one
    mantissas, powers, emissions = allocate(room), allocate(2 * room).view(np.float64), allocate(LANES * size)
    for cell in range(room):
        mantissas[cell], powers[cell] = 1.0, 0.0 if cell == old else LOG_ZERO / LN2
    arc_mantissas, arc_powers = allocate(len(diagonals)), allocate(2 * len(diagonals)).view(np.float64)
    for cell in range(0, len(diagonals), LANES):
        mantissa, power = split_exp(load(diagonals, cell), LOG_ZERO)
        store(arc_mantissas, cell, mantissa)
        store(arc_powers, cell, power)

    for t in range(frames):
        # Only these links can be reached from the start and still reach the end.
        low = max(0, links - 1 - (frames - t) * forward) // LANES * LANES
        high = min(links, (t + 1) * forward + 1)
        if t % LANES == 0:
            for link in range(low, min(links, (t + LANES) * forward + 1), LANES):
                transpose(likelihoods, starts, link, t, emissions, link, size)
        for k in range(1, len(steps)):
            for link in range(low, high, LANES):
                if k == 1:  # staying
                    others = load(mantissas, old + link) * load(arc_mantissas, link)
                    others_power = load(powers, old + link) + load(arc_powers, link)
                else:
                    others, others_power = load(mantissas, new + link), load(powers, new + link)
                source, arc = old + link - element(steps, k), k * size + link
                one = load(mantissas, source) * load(arc_mantissas, arc)
                one_power = load(powers, source) + load(arc_powers, arc)
                lead = single(one_power - others_power)
                one = _scale_down(one, lead)
                total = one + _scale_down(others, 0.0 - lead)
                store(mantissas, new + link, total)
                store(powers, new + link, maximum(one_power, others_power))
                store(arrivals, (k - 1) * plane + t * size + link, one / total)
        # In a loop of its own, since the processor overlaps short loops, and not one long chain.
        for link in range(low, high, LANES):
            mantissa, power = split_exp(load(emissions, t % LANES * size + link), LOG_ZERO)
            mantissa = mantissa * load(mantissas, new + link)
            excess = exponent(mantissa)
            store(mantissas, new + link, ldexp(mantissa, 0.0 - excess))
            store(powers, new + link, load(powers, new + link) + (power + excess))
        old, new = new, old
    scores = np.empty(size)
    for link in range(size):
        scores[link] = powers[old + link] * LN2 + np.log(mantissas[old + link])
    return scores


@inlined
def _scale_down(mantissa: Vector, power: Vector) -> Vector:
    """Multiply by two to the `power`, where that is negative."""
    return ldexp(mantissa, maximum(where(power > 0.0, 0.0, power), LEAST_POWER))


@internal
def _finish_forward(scores: Floats, arcs: Ints, logs: Floats) -> float:
    """Return the log likelihood, and turn `scores` into the links' shares.

    The `arcs` are those into the last link.
    """
    totals, best, total = np.empty(len(arcs)), LOG_ZERO, 0.0
    for arc in range(len(arcs)):
        totals[arc] = scores[arcs[arc, SOURCE]] + logs[arc]
        best = max(best, totals[arc])
    for arc in range(len(arcs)):
        totals[arc] = np.exp(totals[arc] - best)
        total += totals[arc]
    for link in range(len(scores)):
        scores[link] = 0.0
    for arc in range(len(arcs)):
        scores[arcs[arc, SOURCE]] = totals[arc] / total
    return float(best + np.log(max(total, 1.0)))


@internal
def _backward(
    arrivals: Floats,
    plane: int,
    starts: Ints,
    frames: int,
    links: int,
    steps: Ints,
    last: Floats,
    occupancies: Floats,
    counts: Floats,
) -> None:
    """Run the backward pass, from each link's probability at the `last` frame.

    Adds to `occupancies`, laid out as the likelihoods, the probability of each state at each frame, and to
    `counts`, laid out as the diagonals, how often each arc is taken.
    """
    size, (forward, backward) = len(starts), _find_reach(steps)
    masses, now, earlier = np.zeros(2 * (forward + size + backward)), forward, 2 * forward + size + backward
    low, high = max(1, links - 1 - forward), links - 2
    for link in range(low, high + 1):
        masses[now + link] = last[link]
    for t in range(frames - 1, -1, -1):
        high = min(high, (t + 1) * forward)
        while low < high and masses[now + low] < VANISHED:
            masses[now + low] = 0.0
            low += 1
        while high > low and masses[now + high] < VANISHED:
            masses[now + high] = 0.0
            high -= 1
        stayed = 0.0  # in the link before
        for link in range(low, high + 1):
            mass = element(masses, now + link)
            add(occupancies, element(starts, link) + t, mass)
            masses[np.uint64(now + link)] = 0.0
            for k in range(len(steps) - 1, 1, -1):
                jumped = mass * element(arrivals, (k - 1) * plane + t * size + link)
                add(masses, earlier + link - element(steps, k), jumped)
                add(counts, k * size + link, jumped)
                mass -= jumped
            stepped = mass * element(arrivals, t * size + link)
            add(masses, earlier + link - 1, stayed + stepped)
            stayed = mass - stepped
            add(counts, size + link, stepped)
            add(counts, link, stayed)
        add(masses, earlier + high, stayed)
        low, high, now, earlier = max(low - forward, 1), min(high + backward, links - 2), earlier, now


@internal
def _add_statistics(scorer: Scorer, occupancies: Floats, used: Ints, frames: int, sums: Floats) -> None:
    """Add each frame's terms to `sums`, weighted by their posteriors.

    Nearly all posteriors are negligible. The others are marked as the bits of a word, for a vector of frames
    and several components at once, since a test of each would be a branch that no processor can foresee.
    """
    _, components, width = sums.shape
    stride, _, totals, shares, terms, _, _, _ = scorer
    posteriors = allocate(WORD)
    for first in range(0, frames, LANES):
        block, lane = first // BLOCK * len(used), first % BLOCK
        for slot in range(len(used)):
            occupancy = load(occupancies, slot * stride + first)
            if not bits(occupancy > NEGLIGIBLE):
                continue
            scale = occupancy / load(totals, (block + slot) * BLOCK + lane) if components > 1 else occupancy
            for lowest in range(0, components, WORD // LANES):
                marked = 0
                for k in range(min(WORD // LANES, components - lowest)):
                    share = ((block + slot) * components + lowest + k) * BLOCK + lane
                    posterior = scale * load(shares, share) if components > 1 else scale
                    store(posteriors, k * LANES, posterior)
                    marked |= bits(posterior > NEGLIGIBLE) << (k * LANES)
                target = (used[slot] * components + lowest) * width
                while marked:
                    place = trailing_zeros(marked)
                    marked &= marked - 1
                    weight, frame = element(posteriors, place), (first + place % LANES) * width
                    row = target + place // LANES * width
                    for j in range(0, width, LANES):
                        store(sums, row + j, load(sums, row + j) + load(terms, frame + j) * weight)
