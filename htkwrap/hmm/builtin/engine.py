"""The built-in engine: shards of utterances through the kernels."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from htkwrap import audio
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.coding import Coding
from htkwrap.core.errors import EngineError
from htkwrap.core.frames import Frames, shards
from htkwrap.core.hmms import LOG_ZERO, Models, Network, Segments, Word
from htkwrap.hmm.builtin import estimation
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.estimation import END, Accumulators, Graph, viterbi_training
from htkwrap.kernels import alignment, chain, search
from htkwrap.kernels.compiled import is_compiled
from htkwrap.kernels.gaussians import Packed, centre_of, pack, state_likelihoods
from htkwrap.runtime.workers import Workers

SHARD_FRAMES = 6000
MOST_SHARDS = 64


@dataclass(frozen=True)
class BuiltinEngine:
    workers: Workers
    name = "built-in"
    key = "builtin"
    reads_templates = False

    def __post_init__(self) -> None:
        if self.workers.may_fork and self.workers.local.width > 1:  # our own process, with a spare core
            _warm_up()

    def working_in(self, folder: Path) -> Self:
        return self

    def code(self, speech: audio.Speech, coding: Coding) -> Iterator[Floats]:
        def code_shard(utterances: Sequence[tuple[audio.Clip, ...]]) -> list[Floats]:
            coder = Coder(coding, rate)
            return [coder(audio.signal(clips, rate)) for clips in utterances]

        rate = speech.rate
        count = 1 + int(speech.samples.sum()) // (SHARD_FRAMES * coding.grid(rate).hop)
        for coded in self.workers.map(
            code_shard, [speech.clips[shard] for shard in shards(speech.samples, count)]
        ):
            yield from coded

    def initialise(self, prototypes: Models, frames: Frames, examples: Segments) -> Models:
        def train(label: int) -> Models:
            own = examples[(examples.label == label) & (examples.lengths >= prototypes.sizes[label])]
            return viterbi_training(prototypes.take([label]), frames.cut(own))

        trained = list(self.workers.map(train, range(len(prototypes.names))))
        return replace(
            prototypes,
            means=np.concatenate([model.means for model in trained]),
            variances=np.concatenate([model.variances for model in trained]),
            transitions=np.concatenate([model.transitions for model in trained]),
        )

    def reestimate(self, models: Models, frames: Frames, transcripts: Segments) -> tuple[Models, float]:
        statistics, score = _accumulate(self.workers, models, frames, transcripts)
        return estimation.maximise(models, statistics), score / int(frames.lengths.sum())

    def split(self, models: Models, components: int) -> Models:
        return models.split(components)

    def adapt(self, models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
        return estimation.adapt_means(models, _accumulate(self.workers, models, frames, transcripts)[0], tau)

    def decode(self, models: Models, frames: Frames, network: Network) -> Segments:
        return self.decode_each(models, frames, [network])[0]

    def decode_each(self, models: Models, frames: Frames, networks: Sequence[Network]) -> list[Segments]:
        """Several networks for the price of one set of likelihoods."""
        packed, lanes = _searchable(models, frames, networks)

        def decode_shard(shard: slice) -> tuple[Ints, Floats]:
            rows, scores, _ = search.decode(frames.rows(), frames.spans[shard], packed, lanes)
            rows[:, 1] += shard.start
            return rows.copy(), scores.copy()

        rows, scores = map(np.concatenate, zip(*self.workers.map(decode_shard, _shards(frames)), strict=True))
        order = np.lexsort((rows[:, 2], rows[:, 1], rows[:, 0]))
        parts = np.split(order, np.searchsorted(rows[order, 0], np.arange(1, len(networks))))
        return [Segments.from_rows(rows[part, 1:], scores[part]) for part in parts]

    def align(self, models: Models, frames: Frames, transcripts: Segments) -> Segments:
        return self._best_paths(models, frames, Graph.of_labels(models, transcripts, len(frames)))[0]

    def align_words(
        self, models: Models, frames: Frames, said: Sequence[Sequence[Word]]
    ) -> tuple[Segments, Ints]:
        graph, places = Graph.of_words(models, said)
        found, nodes = self._best_paths(models, frames, graph)
        return found, places[nodes]

    def _best_paths(self, models: Models, frames: Frames, graph: Graph) -> tuple[Segments, Ints]:
        packed, rows, bounds, hop_bounds = (
            pack(models, frames.shift),
            frames.rows(),
            graph.bounds,
            graph.hop_bounds,
        )

        def of_utterance(index: int) -> tuple[Ints, Floats]:
            labels, own = (
                graph.labels[bounds[index] : bounds[index + 1]],
                slice(*hop_bounds[index : index + 2]),
            )
            hops = graph.hops[own] - bounds[index]
            taken, scores = alignment.align(
                rows[slice(*frames.spans[index])], labels, hops, graph.costs[own], packed
            )
            if not len(taken):
                raise EngineError(f"{frames.names[index]} has no path through the states of its labels.")
            return np.add(taken, (own.start, 0)), scores

        taken, scores = map(
            np.concatenate, zip(*self.workers.map(of_utterance, range(len(frames))), strict=True)
        )
        return _visits(graph, packed, taken[:, 0], taken[:, 1], scores)

    def likelihoods(self, models: Models, frames: Frames) -> Floats:
        """(utterances, models): the best path through each model alone."""
        count = len(models.names)
        no_arcs = Network(np.vstack([np.zeros(count), np.full((count, count), LOG_ZERO)]))
        packed, lanes = _searchable(models, frames, [no_arcs])

        def score_shard(shard: slice) -> Floats:
            return search.decode(frames.rows(), frames.spans[shard], packed, lanes)[2]

        return np.concatenate(list(self.workers.map(score_shard, _shards(frames))))

    def forward(self, models: Models, frames: Frames, transcripts: Segments) -> Floats:
        """Each utterance's log likelihood, summed over all paths through its labels."""
        passes = _Passes.of(models, frames, transcripts)
        return np.concatenate([each[3] for each in self.workers.map(passes.over, _shards(frames))])

    def posteriors(self, models: Models, frames: Frames, transcripts: Segments) -> list[Floats]:
        """For each utterance, (frames, models, states); zeros if no path fits."""
        passes = _Passes.of(models, frames, transcripts)

        def of_utterance(index: int) -> Floats:
            *_, [score], occupancies, used = passes.over(slice(index, index + 1))
            found = np.zeros((frames.lengths[index], models.weights[..., 0].size))
            if score > LOG_ZERO / 2:
                found[:, used] = occupancies.reshape(found.shape[1], -1)[: len(used), : len(found)].T
            return found.reshape(len(found), len(models.names), models.states)

        return list(self.workers.map(of_utterance, range(len(frames))))

    def frame_likelihoods(self, models: Models, frames: Frames) -> list[Floats]:
        packed = pack(models, frames.shift)

        def score(span: Ints) -> Floats:
            rows = frames.rows()[span[0] : span[1]]
            by_state = state_likelihoods(rows, packed)[:, : len(rows)]
            return by_state.T.reshape(len(rows), len(models.names), models.states).copy()

        return list(self.workers.map(score, list(frames.spans)))


def _shards(frames: Frames) -> list[slice]:
    """They depend on the data alone, so the sums are the same for any number of workers."""
    return shards(frames.lengths, min(MOST_SHARDS, 2 + 2 * (int(frames.lengths.sum()) // (2 * SHARD_FRAMES))))


@cache
def _warm_up() -> subprocess.Popen[bytes] | None:
    if is_compiled(chain.accumulate):
        return None
    command = [sys.executable, "-P", "-m", f"{__package__}.warming"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _searchable(models: Models, frames: Frames, networks: Sequence[Network]) -> tuple[Packed, search.Lanes]:
    models = models.without_tees() if models.tees.any() else models
    packed = pack(models, frames.shift)
    return packed, search.in_lanes(networks, packed, int(models.shortest().min()))


def _visits(graph: Graph, packed: Packed, hops: Ints, starts: Ints, scores: Floats) -> tuple[Segments, Ints]:
    """The segments and nodes along the `hops`. A tee that is passed over has no frame."""
    parts = [(graph.hops[hops, 1], starts, np.roll(starts, -1), scores)]
    for which, tees in graph.passed_over(hops):
        parts.append((tees, starts[which], starts[which], packed.transitions[graph.labels[tees], 0, -1]))
    nodes, starts, stops, scores = map(np.concatenate, zip(*parts, strict=True))
    found = Segments(
        np.searchsorted(graph.bounds, nodes, "right") - 1, starts, stops, graph.labels[nodes], scores
    )
    order = np.argsort(nodes)
    order = order[found.label[order] != END]
    return found[order], nodes[order]


class _Passes(NamedTuple):
    """Forward and backward."""

    frames: Frames
    graph: Graph
    hop_bounds: Ints
    packed: Packed
    centre: Floats

    @classmethod
    def of(cls, models: Models, frames: Frames, transcripts: Segments) -> "_Passes":
        graph, centre = Graph.of_labels(models, transcripts, len(frames)), centre_of(models)
        return cls(
            frames,
            graph,
            graph.hop_bounds,
            pack(models, frames.shift, centre),
            centre,
        )

    def over(self, shard: slice) -> tuple[Floats, Floats, Floats, Floats, Floats, Ints]:
        frames, graph, own = self.frames, self.graph, slice(shard.start, shard.stop + 1)
        rows, spans, bounds, hop_bounds = (
            frames.rows(),
            frames.spans[shard],
            graph.bounds[own],
            self.hop_bounds[own],
        )
        return chain.accumulate(
            rows, spans, graph.labels, bounds, graph.hops, hop_bounds, graph.costs, self.packed
        )


def _accumulate(
    workers: Workers, models: Models, frames: Frames, transcripts: Segments
) -> tuple[Accumulators, float]:
    passes = _Passes.of(models, frames, transcripts)
    packed, graph = passes.packed, passes.graph
    sums, moves, hopped, score = (
        np.zeros(packed.coefficients.shape),
        np.zeros(packed.transitions.shape),
        [],
        0.0,
    )
    for own_sums, own_moves, own_hops, scores in workers.map(
        lambda shard: passes.over(shard)[:4], _shards(frames)
    ):
        sums += own_sums[:, :, : packed.coefficients.shape[2]]
        moves += own_moves.reshape(moves.shape)
        hopped.append(own_hops)
        score += scores.sum()
    if not score > LOG_ZERO / 2:
        raise EngineError("An utterance has no path through the states of its labels.")
    for which, tees in graph.passed_over(np.arange(len(graph.hops))):
        np.add.at(moves[:, 0, -1], graph.labels[tees], np.concatenate(hopped)[which])
    examples = np.bincount(transcripts.label, minlength=len(models.names))
    return Accumulators(sums.reshape(*models.weights.shape, -1), passes.centre, examples, moves[:-1]), score
