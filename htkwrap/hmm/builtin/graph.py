"""What may be said in each utterance, as a graph of models: labels, or words with pronunciations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.hmms import Models, Segments, Word

END = -1  # the label of each utterance's first and last node


@dataclass(frozen=True, eq=False)
class Graph:
    """A hop leads from one node to a later one: along an edge, and then perhaps over tees."""

    labels: Ints  # of the nodes
    bounds: Ints  # utterance `i` has the nodes from `bounds[i]` up to `bounds[i + 1]`
    hops: Ints  # (hops, 2), in the order of their second nodes
    costs: Floats  # the log probability of passing over a hop's tees
    before: Ints  # the hop that ends at the last of those; -1 if there is none

    @classmethod
    def of_labels(cls, models: Models, transcripts: Segments, utterances: int) -> Self:
        bounds = transcripts.bounds(utterances) + 2 * np.arange(utterances + 1)
        labels = np.full(bounds[-1], END)
        labels[np.arange(len(transcripts)) + 2 * transcripts.utterance + 1] = transcripts.label
        sources = np.delete(np.arange(len(labels)), bounds[1:] - 1)
        return cls._with_tees(models, labels, bounds, np.column_stack([sources, sources + 1]))

    @classmethod
    def of_words(cls, models: Models, said: Sequence[Sequence[Word]]) -> tuple[Self, Ints]:
        """And for each node, its word's place in its utterance."""
        labels, places, bounds, edges = list[int](), list[int](), [0], list[tuple[int, int]]()
        for words in said:
            ends: list[int] = []
            for place, word in enumerate([[[END]], *words, [[END]]], -1):
                earlier, ends = ends, []
                for phones in word:
                    nodes = range(len(labels), len(labels) + len(phones))
                    edges += [*((end, nodes[0]) for end in earlier), *pairwise(nodes)]
                    labels += phones
                    places += [place] * len(phones)
                    ends.append(nodes[-1])
            bounds.append(len(labels))
        return cls._with_tees(models, np.array(labels), np.array(bounds), np.array(sorted(edges))), np.array(
            places
        )

    @classmethod
    def _with_tees(cls, models: Models, labels: Ints, bounds: Ints, edges: Ints) -> Self:
        """`edges` are in the order of their first nodes."""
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
        """As `bounds`, of the hops."""
        return np.searchsorted(self.hops[:, 1], self.bounds)

    def passed_over(self, hops: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Which of the `hops` pass over a tee, and its node; then likewise for each tee before that."""
        which = np.arange(len(hops))
        while (further := self.before[hops] >= 0).any():
            which, hops = which[further], self.before[hops[further]]
            yield which, self.hops[hops, 1]
