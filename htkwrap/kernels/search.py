"""The Viterbi search through a network of models."""

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.kernels.compiled import kernel
from htkwrap.kernels.gaussians import Packed, state_likelihoods
from htkwrap.models import LOG_ZERO


@kernel
def decode(rows: Floats, spans: Ints, packed: Packed, networks: Floats) -> tuple[Ints, Floats]:
    """Rows of network, utterance, start, stop and label, and the acoustic score of each.

    `networks` is (networks, 1 + models, models), so that trying many costs the likelihoods only once.
    Each utterance's rows run backwards in time, and one that no path fits has none.
    """
    most = 0
    for i in range(len(spans)):
        most += len(networks) * ((spans[i, 1] - spans[i, 0]) // packed.states)
    found, scores = np.empty((most, 5), np.int64), np.empty(most)
    count = 0
    for i in range(len(spans)):
        frames = spans[i, 1] - spans[i, 0]
        likelihoods = state_likelihoods(rows[spans[i, 0] : spans[i, 1]], packed)
        for n in range(len(networks)):
            costs = networks[n]
            exits, entered = _search(likelihoods, frames, packed, costs)
            stop, label = frames, _best(exits[frames - 1])
            while stop > 0 and exits[stop - 1, label] > LOG_ZERO / 2:
                start = entered[stop - 1, label]
                entry, previous = (costs[0, label], 0) if start == 0 else (LOG_ZERO, 0)
                for model in range(len(exits[0]) if start else 0):
                    if exits[start - 1, model] + costs[1 + model, label] > entry:
                        entry, previous = exits[start - 1, model] + costs[1 + model, label], model
                row = found[count]
                row[0], row[1], row[2], row[3], row[4] = n, i, start, stop, label
                scores[count] = exits[stop - 1, label] - entry
                count += 1
                stop, label = start, previous
    return found[:count], scores[:count]


@kernel
def _best(values: Floats) -> int:
    best = 0
    for i in range(1, len(values)):
        if values[i] > values[best]:
            best = i
    return best


@kernel
def _search(likelihoods: Floats, frames: int, packed: Packed, costs: Floats) -> tuple[Floats, Ints]:
    """For each frame and model: the best score of leaving it then, and the frame at which it was entered."""
    models, states = costs.shape[1], packed.states
    exits, entered = np.empty((frames, models)), np.empty((frames, models), np.int64)
    scores, since = np.full(models * states, LOG_ZERO), np.zeros(models * states, np.int64)
    entries = costs[0].copy()
    highest, lowest = costs[1, 0], costs[1, 0]
    for cost in costs[1:].ravel():
        highest, lowest = max(highest, cost), min(lowest, cost)
    for t in range(frames):
        best = LOG_ZERO
        for model in range(models):
            arriving, arriving_since = entries[model], t
            for state in range(model * states, (model + 1) * states):
                old, old_since = scores[state], since[state]
                stayed = old + packed.stay[state]
                since[state] = arriving_since if arriving > stayed else old_since
                scores[state] = max(arriving, stayed) + likelihoods[state, t]
                arriving, arriving_since = old + packed.leave[state], old_since
            last = (model + 1) * states - 1
            exits[t, model], entered[t, model] = scores[last] + packed.leave[last], since[last]
            best = max(best, exits[t, model])
            entries[model] = LOG_ZERO
        for model in range(models):
            # A model further behind the best than the arcs differ cannot win any entry.
            if best - exits[t, model] <= highest - lowest:
                for following in range(models):
                    entries[following] = max(
                        entries[following], exits[t, model] + costs[1 + model, following]
                    )
    return exits, entered
