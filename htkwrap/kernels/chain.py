"""An utterance against the chain of states that its transcript spells: statistics and alignment.

The forward pass runs in the log domain with no beam, so no path is lost. It records for each frame and state
the probability of having just arrived there. Occupancies then flow backwards through those probabilities
alone, and only where they are not negligible.
"""

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.kernels.compiled import exp, f32, kernel, log
from htkwrap.kernels.gaussians import BLOCK, LANES, Packed, expand, padded, score_block, state_likelihoods
from htkwrap.models import LOG_ZERO

NEGLIGIBLE = 1e-5  # a posterior that adds nothing to the statistics
VANISHED = 1e-9  # an occupancy that is not followed further


@kernel
def accumulate(
    rows: Floats, spans: Ints, labels: Ints, bounds: Ints, packed: Packed, best_path: bool
) -> tuple[Floats, Floats]:
    """Each component's posterior-weighted sum of terms, and each utterance's log likelihood.

    Utterance `i` is `spans[i]` of `rows`, and says `labels[bounds[i]:bounds[i + 1]]`.
    """
    states, components, width = packed.coefficients.shape
    sums = np.zeros((states, components, width))
    scores = np.empty(len(spans))
    longest = cells = largest = 0
    for i in range(len(spans)):
        frames = padded(spans[i, 1] - spans[i, 0])
        links = (bounds[i + 1] - bounds[i]) * packed.states
        longest, cells = max(longest, frames), max(cells, frames * padded(links))
        largest = max(largest, frames * min(links, states) * components)
    terms = np.empty((longest, width), np.float32)
    likelihoods = np.empty((states, longest), np.float32)
    totals = np.empty((states, longest), np.float32)
    shares, arrivals = np.empty(largest, np.float32), np.empty(cells, np.float32)
    coefficients = np.empty((states, components, width), np.float32)
    place = np.empty(states, np.int64)

    for i in range(len(spans)):
        utterance = rows[spans[i, 0] : spans[i, 1]]
        chain = _chain(labels[bounds[i] : bounds[i + 1]], packed.states)
        used = _gather(chain, packed.coefficients, coefficients, place)
        for first in range(0, len(utterance), BLOCK):
            block = utterance[first : first + BLOCK]
            block_terms = terms[first : first + padded(len(block))]
            expand(block, packed.centre, block_terms)
            score_block(
                block_terms,
                coefficients[:used],
                shares[first * used * components :],
                totals,
                likelihoods,
                first,
            )
        scores[i] = _forward(likelihoods, len(utterance), chain, place, packed, best_path, arrivals)
        if scores[i] > LOG_ZERO / 2:
            _backward(terms, len(utterance), chain, place, used, shares, totals, arrivals, sums)
    return sums, scores


@kernel
def align(rows: Floats, labels: Ints, packed: Packed) -> tuple[Ints, Floats]:
    """The first frame and the score of each label on the best path."""
    chain = _chain(labels, packed.states)
    likelihoods = state_likelihoods(rows, packed)
    arrivals = np.empty(len(rows) * padded(len(chain)), np.float32)
    _forward(likelihoods, len(rows), chain, np.arange(len(packed.stay)), packed, len(rows) > 0, arrivals)
    starts, scores = np.zeros(len(labels), np.int64), np.zeros(len(labels))
    link, leaving = len(chain) - 1, True
    for t in range(len(rows) - 1, -1, -1):
        state, label = chain[link], link // packed.states
        scores[label] += likelihoods[state, t] + (packed.leave[state] if leaving else packed.stay[state])
        starts[label] = t
        leaving = link > 0 and arrivals[t * padded(len(chain)) + link] > 0.5
        link -= leaving
    return starts, scores


@kernel
def _chain(labels: Ints, states: int) -> Ints:
    chain = np.empty(len(labels) * states, np.int64)
    for link in range(len(chain)):
        chain[link] = labels[link // states] * states + link % states
    return chain


@kernel
def _gather(chain: Ints, every: Floats, gathered: Floats, place: Ints) -> int:
    """Copies the coefficients of the chain's distinct states, notes the place of each, and counts them."""
    used = 0
    for state in chain:
        place[state] = -1
    for state in chain:
        if place[state] < 0:
            source, target = every[state].ravel(), gathered[used].ravel()
            for j in range(len(source)):
                target[j] = source[j]
            place[state] = used
            used += 1
    return used


@kernel
def _forward(
    likelihoods: Floats,
    frames: int,
    chain: Ints,
    place: Ints,
    packed: Packed,
    best_path: bool,
    arrivals: Floats,
) -> float:
    links = len(chain)
    size = padded(links)
    work = np.full((5, size + 1), LOG_ZERO)
    before, now, stay, enter, emit = work[0], work[1], work[2], work[3], work[4]
    for link in range(links):
        stay[link] = packed.stay[chain[link]]
        enter[link] = packed.leave[chain[link - 1]] if link else 0.0
    before[0] = 0.0  # link `s` is at index `s + 1`, after the entry
    for t in range(frames):
        # Only these links can be reached from the start and still reach the end.
        low, high = max(0, links - frames + t) // LANES * LANES, min(links, t + 1)
        for link in range(low, high):
            emit[link] = likelihoods[place[chain[link]], t]
        arrived = arrivals[t * size + low : t * size + padded(high)]
        step = (before[low + 1 :], before[low:], stay[low:], enter[low:], emit[low:], now[low + 1 :], arrived)
        if best_path:
            _take_better(*step)
        else:
            _take_both(*step)
        before[0] = LOG_ZERO
        before, now = now, before
    return float(before[links] + packed.leave[chain[-1]])


@kernel
def _take_both(
    here: Floats, behind: Floats, stay: Floats, enter: Floats, emit: Floats, now: Floats, arrived: Floats
) -> None:
    for s in range(len(arrived)):
        stayed, entered = here[s] + stay[s], behind[s] + enter[s]
        ratio = exp(f32(max(-abs(stayed - entered), -60.0)))
        now[s] = max(stayed, entered) + log(f32(1) + ratio) + emit[s]
        arrived[s] = (f32(1) if entered > stayed else ratio) / (f32(1) + ratio)


@kernel
def _take_better(
    here: Floats, behind: Floats, stay: Floats, enter: Floats, emit: Floats, now: Floats, arrived: Floats
) -> None:
    for s in range(len(arrived)):
        stayed, entered = here[s] + stay[s], behind[s] + enter[s]
        now[s] = max(stayed, entered) + emit[s]
        arrived[s] = entered > stayed


@kernel
def _backward(
    terms: Floats,
    frames: int,
    chain: Ints,
    place: Ints,
    used: int,
    shares: Floats,
    totals: Floats,
    arrivals: Floats,
    sums: Floats,
) -> None:
    components, size = sums.shape[1], padded(len(chain))
    occupancy = np.zeros(len(chain))
    low = high = len(chain) - 1
    occupancy[high] = 1.0
    for t in range(frames - 1, -1, -1):
        first = t // BLOCK * BLOCK
        stride, frame = padded(min(BLOCK, frames - first)), terms[t]
        for link in range(low, high + 1):
            state, mass = chain[link], occupancy[link]
            if mass > NEGLIGIBLE:
                share = first * used * components + place[state] * components * stride + t - first
                for k in range(components):
                    posterior = (
                        mass
                        if components == 1
                        else mass * shares[share + k * stride] / totals[place[state], t]
                    )
                    if posterior > NEGLIGIBLE:
                        for j in range(len(frame)):
                            sums[state, k, j] += posterior * frame[j]
            if link:
                moved = mass * arrivals[t * size + link]
                occupancy[link - 1] += moved
                occupancy[link] -= moved
        low, high = max(low - 1, 0), min(high, t - 1)
        while low < high and occupancy[low] < VANISHED:
            occupancy[low] = 0.0
            low += 1
        while high > low and occupancy[high] < VANISHED:
            high -= 1
