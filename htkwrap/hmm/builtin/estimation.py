"""Turns transcripts into graphs of states, and their statistics into new parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import DEAD_WEIGHT, MIN_EXAMPLES, Models, Segments, Word
from htkwrap.kernels import alignment
from htkwrap.kernels.gaussians import compute_centre, pack_models

END = -1  # the label of each utterance's first and last node

ITERATIONS = 20
LEAST_VISITS = 1e-9  # of a state; less is rounding
TOLERANCE = 1e-4  # in the mean log likelihood of an example


@dataclass(frozen=True, eq=False)
class TranscriptGraph:
    """The models that utterances may pass through, as nodes, and the hops between them.

    A hop leads from one node to a later one: along an edge, and then perhaps over tee models.
    """

    labels: Ints  # of the nodes
    bounds: Ints  # utterance `i` has the nodes from `bounds[i]` up to `bounds[i + 1]`
    hops: Ints  # (hops, 2), in the order of their second nodes
    costs: Floats  # the log probability of passing over a hop's tees
    before: Ints  # the hop that ends at the last of those; -1 if there is none

    @classmethod
    def from_labels(cls, models: Models, transcripts: Segments, utterances: int) -> Self:
        """Make a plain chain of each utterance's labels."""
        bounds = transcripts.bounds(utterances) + 2 * np.arange(utterances + 1)
        labels = np.full(bounds[-1], END)
        labels[np.arange(len(transcripts)) + 2 * transcripts.utterance + 1] = transcripts.label
        sources = np.delete(np.arange(len(labels)), bounds[1:] - 1)
        return cls._from_edges(models, labels, bounds, np.column_stack([sources, sources + 1]))

    @classmethod
    def from_words(cls, models: Models, said: Sequence[Sequence[Word]]) -> tuple[Self, Ints]:
        """Make a graph with a branch for each pronunciation. Also return each node's word, by its number."""
        labels, word_numbers, bounds, edges = list[int](), list[int](), [0], list[tuple[int, int]]()
        for words in said:
            ends: list[int] = []
            for number, word in enumerate([[[END]], *words, [[END]]], -1):
                earlier, ends = ends, []
                for phones in word:
                    nodes = range(len(labels), len(labels) + len(phones))
                    edges += [*((end, nodes[0]) for end in earlier), *pairwise(nodes)]
                    labels += phones
                    word_numbers += [number] * len(phones)
                    ends.append(nodes[-1])
            bounds.append(len(labels))
        graph = cls._from_edges(models, np.array(labels), np.array(bounds), np.array(sorted(edges)))
        return graph, np.array(word_numbers)

    @classmethod
    def _from_edges(cls, models: Models, labels: Ints, bounds: Ints, edges: Ints) -> Self:
        """Add the hops that pass over tee models. `edges` are in the order of their first nodes."""
        tees = np.append(models.tees, 0)[labels].astype(float)
        hops, costs, before = edges, np.zeros(len(edges)), np.full(len(edges), -1)
        done = 0
        while len(open_ := done + np.flatnonzero(tees[hops[done:, 1]])):
            firsts, stops = np.searchsorted(edges[:, 0], [hops[open_, 1], hops[open_, 1] + 1])
            counts, done = stops - firsts, len(hops)
            parents = np.repeat(open_, counts)
            onward = np.arange(len(parents)) + np.repeat(firsts - counts.cumsum() + counts, counts)
            costs = np.r_[costs, costs[parents] + np.log(tees[hops[parents, 1]])]
            hops, before = np.r_[hops, np.c_[hops[parents, 0], edges[onward, 1]]], np.r_[before, parents]
        order = np.argsort(hops[:, 1], kind="stable")
        renumbered = np.append(np.argsort(order), -1)
        return cls(labels, bounds, hops[order], costs[order], renumbered[before[order]])

    @property
    def hop_bounds(self) -> Ints:
        """Where each utterance's hops begin, as `bounds` says of its nodes."""
        return np.searchsorted(self.hops[:, 1], self.bounds)

    def find_skipped_tees(self, hops: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield which of the `hops` pass over a tee model, and its node; then the same for earlier tees."""
        which = np.arange(len(hops))
        while (further := self.before[hops] >= 0).any():
            which, hops = which[further], self.before[hops[further]]
            yield which, self.hops[hops, 1]


@dataclass(frozen=True, eq=False)
class Accumulators:
    """The sufficient statistics of one pass over the data, from which new parameters follow."""

    sums: Floats  # (models, states, components, terms), about `centre`
    centre: Floats
    examples: Ints  # of each model
    moves: Floats  # how often each of the transitions is taken

    def pool_tied(self, models: Models) -> "Accumulators":
        """Give each tied state and transition matrix the sums of all that share it."""
        return replace(
            self,
            sums=_sum_over_ties(self.sums, models.state_ties),
            moves=_sum_over_ties(self.moves, models.transition_ties),
        )

    @property
    def occupancy(self) -> Floats:
        return self.sums[..., -1:]

    @property
    def linear(self) -> Floats:
        return self.sums[..., : len(self.centre)]

    @property
    def square(self) -> Floats:
        return self.sums[..., len(self.centre) : -1]

    def has_enough_examples(self, ties: Ints) -> Mask:
        """Mark the `ties` that belong to any model with enough examples."""
        per_model = np.broadcast_to(
            (self.examples >= MIN_EXAMPLES).reshape(-1, *[1] * (ties.ndim - 1)), ties.shape
        )
        return _sum_over_ties(per_model.astype(float), ties) > 0


def _sum_over_ties(values: Floats, ties: Ints) -> Floats:
    distinct, groups = np.unique(ties, return_inverse=True)
    if len(distinct) == ties.size:
        return values
    sums = np.zeros((len(distinct), *values.shape[ties.ndim :]))
    np.add.at(sums, groups.reshape(ties.shape), values)
    return sums[groups.reshape(ties.shape)]


def maximise(models: Models, statistics: Accumulators) -> Models:
    """Estimate new parameters by maximum likelihood.

    What was not visited stays as it is, as does a model with too few examples.
    """
    statistics = statistics.pool_tied(models)
    occupancy = statistics.occupancy
    state_occupancy = occupancy.sum(axis=2, keepdims=True)
    enough = statistics.has_enough_examples(models.state_ties)[..., None, None] & (state_occupancy > 0)
    weights = occupancy / np.maximum(state_occupancy, 1e-30)
    alive = weights > DEAD_WEIGHT
    means = statistics.linear / np.where(alive, occupancy, 1)
    variances = np.maximum(statistics.square / np.where(alive, occupancy, 1) - means**2, models.floor)
    visits = statistics.moves.sum(axis=2, keepdims=True)
    is_left = statistics.has_enough_examples(models.transition_ties)[:, None, None] & (visits > LEAST_VISITS)
    return replace(
        models,
        weights=np.where(enough[..., 0], (weights * alive)[..., 0], models.weights),
        means=np.where(enough & alive, means + statistics.centre, models.means),
        variances=np.where(enough & alive, variances, models.variances),
        transitions=np.where(
            is_left, statistics.moves / np.maximum(visits, LEAST_VISITS), models.transitions
        ),
    )


def adapt_means(models: Models, statistics: Accumulators, tau: float) -> Models:
    """Move the means towards the data by MAP. An old mean weighs as much as `tau` frames."""
    statistics = statistics.pool_tied(models)
    moved = statistics.linear - statistics.occupancy * (models.means - statistics.centre)
    enough = statistics.has_enough_examples(models.state_ties)[..., None, None]
    return replace(models, means=models.means + enough * moved / (tau + statistics.occupancy))


def train_by_viterbi(model: Models, examples: Frames) -> Models:
    """Train one model of single Gaussians as HInit does. Each example has a frame for each state."""
    rows, count = examples.rows(), len(examples)

    graph = TranscriptGraph.from_labels(model, Segments.from_rows([(0, 0, 0, 0)]), 1)

    def train_once(model: Models, spans: Ints) -> tuple[Models, float]:
        centre = compute_centre(model)
        packed = pack_models(model, examples.shift, centre)
        sums, moves, score = alignment.accumulate_viterbi(
            rows, spans, graph.labels, graph.hops, graph.costs, packed
        )
        terms: Floats = sums[None, :, None, : 2 * len(centre) + 1]
        statistics = Accumulators(
            terms, centre, np.array([count]), moves.reshape(packed.transitions.shape)[:-1]
        )
        return maximise(model, statistics), score / count

    # First each example is cut evenly, and each state is trained alone on its pieces.
    cuts = examples.spans[:, :1] + _cut_evenly(examples.lengths, size := int(model.sizes[0]))
    alone = Models.make_prototypes([""], model.kind, 1, model.floor)
    alone = replace(alone, means=alone.means + next(iter(examples))[0])
    means, variances = model.means.copy(), model.variances.copy()
    for state in range(size):
        piece_model = train_once(alone, cuts[:, state : state + 2].copy())[0]
        means[:, state], variances[:, state] = piece_model.means[:, 0], piece_model.variances[:, 0]
    model = replace(model, means=means, variances=variances)

    previous = np.inf
    for _ in range(ITERATIONS):
        better, score = train_once(model, examples.spans)
        if abs(score - previous) < TOLERANCE:
            break
        model, previous = better, score
    return model


def _cut_evenly(lengths: Ints, states: int) -> Ints:
    """Cut each example into its states, as (examples, states + 1) of frames.

    HInit puts frame t of n in state int(t / (n / states)), in single precision.
    """
    share = lengths.astype(np.float32)[:, None] / np.float32(states)
    cuts = -(-lengths[:, None] * np.arange(states + 1) // states)
    cuts[:, 1:-1] += (cuts.astype(np.float32) / share < np.arange(states + 1))[:, 1:-1]
    return np.asarray(cuts)
