"""The best path through a given chain of states: forced alignment, and the statistics of Viterbi training."""

import numpy as np
from numpy.typing import NDArray

from htkwrap.arrays import Floats, Ints
from htkwrap.hmms import LOG_ZERO
from htkwrap.kernels.chain import chain_of
from htkwrap.kernels.compiled import inlined, kernel
from htkwrap.kernels.elementary import padded
from htkwrap.kernels.gaussians import Packed, new_scorer, score, whole_blocks
from htkwrap.kernels.vectors import LANES, element, load, read_only, store

BATCH = 256  # frames; examples are short, so several are scored together


@kernel
def align(rows: Floats, labels: Ints, packed: Packed) -> tuple[Ints, Floats]:
    """The first frame and the score of each label on the best path."""
    scorer = new_scorer(packed, len(rows), 0, 0)
    chain, used, starts = chain_of(labels, packed, scorer.stride)
    score(rows, packed, used, scorer, False)
    path, arrived = np.empty(len(rows), np.int64), np.empty(len(rows) * len(chain), np.bool_)
    _best_path(scorer.likelihoods, starts, 0, len(rows), chain, packed, np.empty(len(chain)), arrived, path)
    firsts, scores = np.zeros(len(labels), np.int64), np.zeros(len(labels))
    for t in range(len(rows) - 1, -1, -1):
        link = path[t]
        stays = t + 1 < len(rows) and path[t + 1] == link
        transition = packed.log_stay[chain[link]] if stays else packed.log_exit[chain[link]]
        scores[link // packed.states] += scorer.likelihoods[starts[link] + t] + transition
        firsts[link // packed.states] = t
    return firsts, scores


@kernel
def accumulate(rows: Floats, spans: Ints, packed: Packed) -> tuple[Floats, float]:
    """For one model of single Gaussians: each state's sum of terms, padded, and the total log likelihood.

    Each of the `spans` of `rows` is an example of the model.
    """
    states, size, room = packed.states, rows.shape[1], BATCH
    for i in range(len(spans)):
        room = max(room, whole_blocks(spans[i, 1] - spans[i, 0]))
    scorer, batch = new_scorer(packed, room, room, room * states), np.empty((room, size), np.float32)
    chain, used, starts = chain_of(np.zeros(1, np.int64), packed, scorer.stride)
    width, likelihoods, terms = padded(2 * size + 1), scorer.likelihoods, scorer.terms
    path, arrived, scores = np.empty(room, np.int64), np.empty(room * states, np.bool_), np.empty(states)
    sums, total, done = np.zeros((states, width)), 0.0, 0
    while done < len(spans):
        filled, stop = 0, done
        while stop < len(spans) and filled + spans[stop, 1] - spans[stop, 0] <= room:
            source, target = rows[spans[stop, 0] : spans[stop, 1]].ravel(), batch[filled:].ravel()
            for j in range(len(source)):
                target[j] = source[j]
            filled, stop = filled + spans[stop, 1] - spans[stop, 0], stop + 1
        score(read_only(batch[:filled]), packed, used, scorer, True)
        first = 0
        for i in range(done, stop):
            frames = spans[i, 1] - spans[i, 0]
            total += _best_path(likelihoods, starts, first, frames, chain, packed, scores, arrived, path)
            for t in range(frames):
                state, frame = path[t] * width, (first + t) * width
                for j in range(0, width, LANES):
                    store(sums, state + j, load(sums, state + j) + load(terms, frame + j))
            first += frames
        done = stop
    return sums, total


@inlined
def _best_path(
    likelihoods: Floats,
    starts: Ints,
    first: int,
    frames: int,
    chain: Ints,
    packed: Packed,
    scores: Floats,
    arrived: NDArray[np.bool_],
    path: Ints,
) -> float:
    """Writes each frame's link into `path`, and returns its log likelihood. The frames begin at `first`."""
    links, log_stay, log_exit = len(chain), packed.log_stay, packed.log_exit
    for link in range(links):
        scores[link] = LOG_ZERO
    for t in range(frames):
        entered = LOG_ZERO if t else 0.0
        for link in range(links):
            old, state = scores[link], element(chain, link)
            stayed = old + element(log_stay, state)
            arrived[t * links + link] = entered > stayed
            scores[link] = max(entered, stayed) + element(likelihoods, starts[link] + first + t)
            entered = old + element(log_exit, state)
    link = links - 1
    for t in range(frames - 1, -1, -1):
        path[t] = link
        link -= link > 0 and (link >= t or arrived[t * links + link])
    return float(scores[links - 1] + log_exit[chain[links - 1]])
