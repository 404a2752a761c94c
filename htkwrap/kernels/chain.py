"""An utterance against the chain of states that its transcript spells: Baum-Welch.

The forward pass runs in the log domain with no beam, so no path is lost. It records for each frame and state
the probability of having just arrived there. Occupancies then flow backwards through those probabilities
alone, and only where they are not negligible.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from htkwrap.arrays import Floats, Ints
from htkwrap.hmms import LOG_ZERO
from htkwrap.kernels.compiled import internal, kernel
from htkwrap.kernels.elementary import buffer, exp, log1p, padded
from htkwrap.kernels.gaussians import BLOCK, Packed, Scorer, new_scorer, score, whole_blocks
from htkwrap.kernels.vectors import (
    LANES,
    absolute,
    bits,
    element,
    load,
    maximum,
    shifted,
    single,
    store,
    transpose,
    where,
)

NEGLIGIBLE = 1e-5  # a posterior that adds nothing to the statistics
VANISHED = 1e-9  # an occupancy that is not followed further


@kernel
def accumulate(
    rows: Floats, spans: Ints, labels: Ints, bounds: Ints, packed: Packed
) -> tuple[Floats, Floats]:
    """Each component's posterior-weighted sum of terms, padded, and each utterance's log likelihood.

    Utterance `i` is `spans[i]` of `rows`, and says `labels[bounds[i]:bounds[i + 1]]`.
    """
    states, components, width = packed.coefficients.shape
    sums, scores = np.zeros((states, components, padded(width))), np.empty(len(spans))
    longest = cells = shares = 0
    for i in range(len(spans)):
        frames = whole_blocks(spans[i, 1] - spans[i, 0])
        links = (bounds[i + 1] - bounds[i]) * packed.states
        longest, cells = max(longest, frames), max(cells, frames * padded(links))
        shares = max(shares, frames * min(links, states) * components)
    scorer = new_scorer(packed, longest, longest, shares)
    arrivals, occupancies = buffer(cells), buffer(states * scorer.stride)

    for i in range(len(spans)):
        utterance = rows[spans[i, 0] : spans[i, 1]]
        chain, used, starts = chain_of(labels[bounds[i] : bounds[i + 1]], packed, scorer.stride)
        score(utterance, packed, used, scorer, True)
        scores[i] = _forward(scorer.likelihoods, starts, len(utterance), chain, packed, arrivals)
        if scores[i] > LOG_ZERO / 2:
            for place in range(len(used)):
                for t in range(0, len(utterance), LANES):
                    store(occupancies, place * scorer.stride + t, single(0.0))
            _backward(arrivals, starts, len(utterance), len(chain), occupancies)
            _add_statistics(scorer, occupancies, used, len(utterance), sums)
    return sums, scores


@internal
def chain_of(labels: Ints, packed: Packed, stride: int) -> tuple[Ints, Ints, Ints]:
    """Each link's state; the distinct ones; and where each link's row begins among theirs, padded."""
    links, count = len(labels) * packed.states, 0
    chain, used = np.empty(links, np.int64), np.empty(links, np.int64)
    starts, places = np.zeros(padded(links), np.int64), np.zeros(len(packed.log_stay), np.int64)
    for link in range(links):
        chain[link] = state = labels[link // packed.states] * packed.states + link % packed.states
        if not places[state]:  # counted from 1
            used[count], places[state] = state, count + 1
            count += 1
        starts[link] = (places[state] - 1) * stride
    return chain, used[:count], starts


@internal
def _forward(
    likelihoods: Floats,
    starts: Ints,
    frames: int,
    chain: Ints,
    packed: Packed,
    arrivals: Floats,
) -> float:
    """Fills `arrivals`, (frames, padded links), with a link in each lane. Returns the log likelihood."""
    links, size = len(chain), len(starts)
    stay, enter, scores = np.empty(size), np.empty(size), np.empty(LANES + size)
    for link in range(LANES + size):
        scores[link] = LOG_ZERO
    for link in range(links, size):
        stay[link] = enter[link] = LOG_ZERO
    for link in range(links):
        stay[link] = packed.log_stay[chain[link]]
        enter[link] = packed.log_exit[chain[link - 1]] if link else 0.0
    scores[LANES - 1] = 0.0  # the entry, which lies just before the first link
    for t in range(frames):
        # Only these links can be reached from the start and still reach the end.
        low, high = max(0, links - frames + t) // LANES * LANES, min(links, t + 1)
        if t % LANES == 0:  # a cell holds its emission until it gets its arrival
            for link in range(low, min(links, t + LANES), LANES):
                transpose(likelihoods, starts, link, t, arrivals, t * size + link, size)
        before = load(scores, low)
        for link in range(low, high, LANES):
            here, cell = load(scores, LANES + link), t * size + link
            stayed, entered = here + load(stay, link), shifted(before, here) + load(enter, link)
            ratio = exp(
                single(maximum(0.0 - absolute(stayed - entered), -60.0))
            )  # of the lesser to the greater
            store(scores, LANES + link, maximum(stayed, entered) + load(arrivals, cell) + log1p(ratio))
            store(arrivals, cell, where(entered > stayed, 1.0, ratio) / (1.0 + ratio))
            before = here
        if t == 0:
            scores[LANES - 1] = LOG_ZERO
    return float(scores[LANES + links - 1] + packed.log_exit[chain[-1]])


@internal
def _backward(arrivals: Floats, starts: Ints, frames: int, links: int, occupancies: Floats) -> None:
    """Adds to `occupancies`, laid out as the likelihoods, the probability of each state at each frame."""
    masses = np.zeros(links)
    low = high = links - 1
    masses[high] = 1.0
    for t in range(frames - 1, -1, -1):
        for link in range(low, high + 1):
            occupancies[starts[link] + t] += masses[link]
            if link:
                moved = masses[link] * arrivals[t * len(starts) + link]
                masses[link - 1] += moved
                masses[link] -= moved
        low, high = max(low - 1, 0), min(high, t - 1)
        while low < high and masses[low] < VANISHED:
            masses[low] = 0.0
            low += 1
        while high > low and masses[high] < VANISHED:
            high -= 1


@internal
def _add_statistics(scorer: Scorer, occupancies: Floats, used: Ints, frames: int, sums: Floats) -> None:
    """Nearly all posteriors are negligible, so those of a whole vector of frames are tested at once."""
    _, components, width = sums.shape
    stride, _, totals, shares, terms, _, _, _ = scorer
    posteriors = buffer(LANES)
    for first in range(0, frames, LANES):
        block = first // BLOCK * BLOCK * len(used) * components + first % BLOCK
        for place in range(len(used)):
            occupancy = load(occupancies, place * stride + first)
            if not bits(occupancy > NEGLIGIBLE):
                continue
            scale = occupancy / load(totals, place * stride + first) if components > 1 else occupancy
            for k in range(components):
                share = block + (place * components + k) * BLOCK
                posterior = scale * load(shares, share) if components > 1 else scale
                lanes, target = bits(posterior > NEGLIGIBLE), (used[place] * components + k) * width
                store(posteriors, 0, posterior)
                while lanes:
                    lane = trailing_zeros(lanes)
                    lanes &= lanes - 1
                    weight, frame = element(posteriors, lane), (first + lane) * width
                    for j in range(0, width, LANES):
                        store(sums, target + j, load(sums, target + j) + load(terms, frame + j) * weight)
