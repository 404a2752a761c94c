"""Implements the `Engine` protocol by sending shards of utterances through the kernels."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from htkwrap import audio
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.coding import Coding
from htkwrap.core.errors import EngineError
from htkwrap.core.frames import Frames, split_into_shards
from htkwrap.core.hmms import LOG_ZERO, Models, Network, Segments, Word
from htkwrap.hmm.builtin import estimation
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.editing import apply_edit
from htkwrap.hmm.builtin.estimation import END, Accumulators, TranscriptGraph, train_by_viterbi
from htkwrap.htk.scripts import Script
from htkwrap.kernels import alignment, baum_welch, search
from htkwrap.kernels.compiled import is_compiled
from htkwrap.kernels.gaussians import PackedModels, compute_centre, pack_models, score_all_states
from htkwrap.runtime.workers import Workers

SHARD_FRAMES = 6000
MOST_SHARDS = 64


@dataclass(frozen=True)
class BuiltinEngine:
    """Computes what HTK's tools would, without them.

    It also gives what none of them prints, such as posteriors.
    """

    workers: Workers
    name = "built-in"
    key = "builtin"
    reads_templates = False

    def __post_init__(self) -> None:
        if self.workers.may_fork and self.workers.local.width > 1:  # our own process, with a spare core
            _warm_up()

    def working_in(self, folder: Path) -> Self:
        return self

    def code(self, speech: audio.AudioBatch, coding: Coding) -> Iterator[Floats]:
        def code_shard(utterances: Sequence[tuple[audio.Clip, ...]]) -> list[Floats]:
            coder = Coder(coding, rate)
            return [coder(audio.open_signal(clips, rate)) for clips in utterances]

        rate = speech.rate
        count = 1 + int(speech.samples.sum()) // (SHARD_FRAMES * coding.grid(rate).hop)
        for coded in self.workers.map(
            code_shard, [speech.clips[shard] for shard in split_into_shards(speech.samples, count)]
        ):
            yield from coded

    def initialise(self, prototypes: Models, frames: Frames, examples: Segments) -> Models:
        def train(label: int) -> Models:
            usable = examples[(examples.label == label) & (examples.lengths >= prototypes.sizes[label])]
            return train_by_viterbi(prototypes.take([label]), frames.cut(usable))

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

    def edit(self, models: Models, script: Script) -> Models:
        return reduce(apply_edit, script.edits, models)

    def adapt(self, models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
        return estimation.adapt_means(models, _accumulate(self.workers, models, frames, transcripts)[0], tau)

    def decode(self, models: Models, frames: Frames, network: Network) -> Segments:
        return self.decode_each(models, frames, [network])[0]

    def decode_each(self, models: Models, frames: Frames, networks: Sequence[Network]) -> list[Segments]:
        """Decode through several networks, for the price of one set of likelihoods."""
        packed, lanes = _prepare_search(models, frames, networks)

        def decode_shard(shard: slice) -> tuple[Ints, Floats]:
            rows, scores, _ = search.decode(frames.rows(), frames.spans[shard], packed, lanes)
            rows[:, 1] += shard.start
            return rows.copy(), scores.copy()

        rows, scores = map(
            np.concatenate, zip(*self.workers.map(decode_shard, _split_by_length(frames)), strict=True)
        )
        order = np.lexsort((rows[:, 2], rows[:, 1], rows[:, 0]))
        parts = np.split(order, np.searchsorted(rows[order, 0], np.arange(1, len(networks))))
        return [Segments.from_rows(rows[part, 1:], scores[part]) for part in parts]

    def align(self, models: Models, frames: Frames, transcripts: Segments) -> Segments:
        return self._align_graph(
            models, frames, TranscriptGraph.from_labels(models, transcripts, len(frames))
        )[0]

    def align_words(
        self, models: Models, frames: Frames, said: Sequence[Sequence[Word]]
    ) -> tuple[Segments, Ints]:
        graph, word_numbers = TranscriptGraph.from_words(models, said)
        segments, nodes = self._align_graph(models, frames, graph)
        return segments, word_numbers[nodes]

    def _align_graph(self, models: Models, frames: Frames, graph: TranscriptGraph) -> tuple[Segments, Ints]:
        packed, rows = pack_models(models, frames.shift), frames.rows()
        bounds, hop_bounds = graph.bounds, graph.hop_bounds

        def align_utterance(index: int) -> tuple[Ints, Floats]:
            labels = graph.labels[bounds[index] : bounds[index + 1]]
            own_hops = slice(*hop_bounds[index : index + 2])
            hops = graph.hops[own_hops] - bounds[index]
            utterance = rows[slice(*frames.spans[index])]
            taken, scores = alignment.align(utterance, labels, hops, graph.costs[own_hops], packed)
            if not len(taken):
                raise EngineError(f"{frames.names[index]} has no path through the states of its labels.")
            return np.add(taken, (own_hops.start, 0)), scores

        taken, scores = map(
            np.concatenate, zip(*self.workers.map(align_utterance, range(len(frames))), strict=True)
        )
        return _hops_to_segments(graph, packed, taken[:, 0], taken[:, 1], scores)

    def score_models(self, models: Models, frames: Frames) -> Floats:
        """Score the best path through each model alone, as (utterances, models)."""
        count = len(models.names)
        no_arcs = Network(np.vstack([np.zeros(count), np.full((count, count), LOG_ZERO)]))
        packed, lanes = _prepare_search(models, frames, [no_arcs])

        def score_shard(shard: slice) -> Floats:
            return search.decode(frames.rows(), frames.spans[shard], packed, lanes)[2]

        return np.concatenate(list(self.workers.map(score_shard, _split_by_length(frames))))

    def forward(self, models: Models, frames: Frames, transcripts: Segments) -> Floats:
        """Compute each utterance's log likelihood, summed over all paths through its labels."""
        passes = _ForwardBackward.prepare(models, frames, transcripts)
        return np.concatenate(
            [result[3] for result in self.workers.map(passes.run, _split_by_length(frames))]
        )

    def compute_posteriors(self, models: Models, frames: Frames, transcripts: Segments) -> list[Floats]:
        """Compute each utterance's state posteriors, as (frames, models, states).

        They are zeros if no path fits.
        """
        passes = _ForwardBackward.prepare(models, frames, transcripts)

        def compute(index: int) -> Floats:
            *_, [score], occupancies, used = passes.run(slice(index, index + 1))
            posteriors = np.zeros((frames.lengths[index], models.weights[..., 0].size))
            if score > LOG_ZERO / 2:
                posteriors[:, used] = occupancies.reshape(posteriors.shape[1], -1)[
                    : len(used), : len(posteriors)
                ].T
            return posteriors.reshape(len(posteriors), len(models.names), models.states)

        return list(self.workers.map(compute, range(len(frames))))

    def score_frames(self, models: Models, frames: Frames) -> list[Floats]:
        """Compute each utterance's log densities, as (frames, models, states)."""
        packed = pack_models(models, frames.shift)

        def score(span: Ints) -> Floats:
            rows = frames.rows()[span[0] : span[1]]
            by_state = score_all_states(rows, packed)[:, : len(rows)]
            return by_state.T.reshape(len(rows), len(models.names), models.states).copy()

        return list(self.workers.map(score, list(frames.spans)))


def _split_by_length(frames: Frames) -> list[slice]:
    """Divide the utterances by length alone, so that the sums do not depend on the number of workers."""
    return split_into_shards(
        frames.lengths, min(MOST_SHARDS, 2 + 2 * (int(frames.lengths.sum()) // (2 * SHARD_FRAMES)))
    )


@cache
def _warm_up() -> subprocess.Popen[bytes] | None:
    """Compile Baum-Welch and the search on another core, while a first run compiles the earlier steps."""
    if is_compiled(baum_welch.accumulate_baum_welch):
        return None
    command = [sys.executable, "-P", "-m", __name__]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _prepare_search(
    models: Models, frames: Frames, networks: Sequence[Network]
) -> tuple[PackedModels, search.Lanes]:
    models = models.without_tees() if models.tees.any() else models
    packed = pack_models(models, frames.shift)
    return packed, search.arrange_lanes(networks, packed, int(models.count_fewest_frames().min()))


def _hops_to_segments(
    graph: TranscriptGraph, packed: PackedModels, hops: Ints, starts: Ints, scores: Floats
) -> tuple[Segments, Ints]:
    """Turn the `hops` that were taken into segments, with their nodes.

    A tee that is passed over has no frame.
    """
    parts = [(graph.hops[hops, 1], starts, np.roll(starts, -1), scores)]
    for which, tees in graph.find_skipped_tees(hops):
        parts.append((tees, starts[which], starts[which], packed.transitions[graph.labels[tees], 0, -1]))
    nodes, starts, stops, scores = map(np.concatenate, zip(*parts, strict=True))
    segments = Segments(
        np.searchsorted(graph.bounds, nodes, "right") - 1, starts, stops, graph.labels[nodes], scores
    )
    order = np.argsort(nodes)
    order = order[segments.label[order] != END]
    return segments[order], nodes[order]


class _ForwardBackward(NamedTuple):
    """What the forward and backward passes need, prepared once for all shards."""

    frames: Frames
    graph: TranscriptGraph
    hop_bounds: Ints
    packed: PackedModels
    centre: Floats

    @classmethod
    def prepare(cls, models: Models, frames: Frames, transcripts: Segments) -> "_ForwardBackward":
        graph, centre = TranscriptGraph.from_labels(models, transcripts, len(frames)), compute_centre(models)
        return cls(frames, graph, graph.hop_bounds, pack_models(models, frames.shift, centre), centre)

    def run(self, shard: slice) -> tuple[Floats, Floats, Floats, Floats, Floats, Ints]:
        frames, graph, edges = self.frames, self.graph, slice(shard.start, shard.stop + 1)
        rows, spans = frames.rows(), frames.spans[shard]
        bounds, hop_bounds = graph.bounds[edges], self.hop_bounds[edges]
        return baum_welch.accumulate_baum_welch(
            rows, spans, graph.labels, bounds, graph.hops, hop_bounds, graph.costs, self.packed
        )


def _accumulate(
    workers: Workers, models: Models, frames: Frames, transcripts: Segments
) -> tuple[Accumulators, float]:
    """Sum the statistics of Baum-Welch over all utterances, and return them with the log likelihood."""
    passes = _ForwardBackward.prepare(models, frames, transcripts)
    packed, graph = passes.packed, passes.graph
    sums, moves = np.zeros(packed.coefficients.shape), np.zeros(packed.transitions.shape)
    hopped, score = [], 0.0
    for shard_sums, shard_moves, shard_hops, scores in workers.map(
        lambda shard: passes.run(shard)[:4], _split_by_length(frames)
    ):
        sums += shard_sums[:, :, : packed.coefficients.shape[2]]
        moves += shard_moves.reshape(moves.shape)
        hopped.append(shard_hops)
        score += scores.sum()
    if not score > LOG_ZERO / 2:
        raise EngineError("An utterance has no path through the states of its labels.")
    for which, tees in graph.find_skipped_tees(np.arange(len(graph.hops))):
        np.add.at(moves[:, 0, -1], graph.labels[tees], np.concatenate(hopped)[which])
    examples = np.bincount(transcripts.label, minlength=len(models.names))
    return Accumulators(sums.reshape(*models.weights.shape, -1), passes.centre, examples, moves[:-1]), score


if __name__ == "__main__":
    # Run by `_warm_up`.
    models = Models.make_prototypes(["a"], "USER", 1, np.ones(1))
    frames = Frames.from_arrays([np.zeros((2, 1))], "USER")
    BuiltinEngine(Workers()).reestimate(models, frames, Segments.from_rows([(0, 0, 2, 0)]))
    BuiltinEngine(Workers()).decode(models, frames, Network.loop(1))
