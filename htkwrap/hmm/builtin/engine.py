"""The built-in engine: shards of utterances through the kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from htkwrap import audio
from htkwrap.arrays import Floats, Ints
from htkwrap.coding import Coding
from htkwrap.errors import EngineError
from htkwrap.frames import Frames, shards
from htkwrap.hmm.builtin import estimation
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.builtin.estimation import Accumulators, viterbi_training
from htkwrap.hmms import LOG_ZERO, Models, Network, Segments
from htkwrap.kernels import alignment, chain, search
from htkwrap.kernels.gaussians import centre_of, pack, state_likelihoods
from htkwrap.runtime.workers import Workers

SHARD_FRAMES = 6000
MOST_SHARDS = 64


@dataclass(frozen=True)
class BuiltinEngine:
    workers: Workers
    name = "built-in"
    key = "builtin"
    reads_templates = False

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
            own = examples[(examples.label == label) & (examples.lengths >= prototypes.states)]
            return viterbi_training(prototypes.take([label]), frames.cut(own))

        trained = list(self.workers.map(train, range(len(prototypes.names))))
        return replace(
            prototypes,
            means=np.concatenate([model.means for model in trained]),
            variances=np.concatenate([model.variances for model in trained]),
            exit_probabilities=np.concatenate([model.exit_probabilities for model in trained]),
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
        packed = pack(models, frames.shift)
        lanes = search.in_lanes(networks, packed)

        def decode_shard(shard: slice) -> tuple[Ints, Floats]:
            rows, scores, _ = search.decode(frames.rows(), frames.spans[shard], packed, lanes)
            rows[:, 1] += shard.start
            return rows.copy(), scores.copy()

        rows, scores = map(np.concatenate, zip(*self.workers.map(decode_shard, _shards(frames)), strict=True))
        order = np.lexsort((rows[:, 2], rows[:, 1], rows[:, 0]))
        parts = np.split(order, np.searchsorted(rows[order, 0], np.arange(1, len(networks))))
        return [Segments.from_rows(rows[part, 1:], scores[part]) for part in parts]

    def align(self, models: Models, frames: Frames, transcripts: Segments) -> Segments:
        packed = pack(models, frames.shift)

        def align_utterance(index: int) -> Segments:
            labels, rows = transcripts.of(index), frames.rows()[slice(*frames.spans[index])]
            starts, scores = alignment.align(rows, labels.label, packed)
            return replace(labels, start=starts, stop=np.append(starts[1:], len(rows)), score=scores)

        return Segments.join(list(self.workers.map(align_utterance, range(len(frames)))))

    def likelihoods(self, models: Models, frames: Frames) -> Floats:
        """(utterances, models): the best path through each model alone."""
        packed, count = pack(models, frames.shift), len(models.names)
        no_arcs = Network(np.vstack([np.zeros(count), np.full((count, count), LOG_ZERO)]))
        lanes = search.in_lanes([no_arcs], packed)

        def score_shard(shard: slice) -> Floats:
            return search.decode(frames.rows(), frames.spans[shard], packed, lanes)[2]

        return np.concatenate(list(self.workers.map(score_shard, _shards(frames))))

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


def _accumulate(
    workers: Workers, models: Models, frames: Frames, transcripts: Segments
) -> tuple[Accumulators, float]:
    centre = centre_of(models)
    bounds = transcripts.bounds(len(frames))
    labels = transcripts.label
    packed = pack(models, frames.shift, centre)

    def accumulate_shard(shard: slice) -> tuple[Floats, Floats]:
        own = bounds[shard.start : shard.stop + 1]
        return chain.accumulate(frames.rows(), frames.spans[shard], labels, own, packed)

    sums, score = np.zeros(packed.coefficients.shape), 0.0
    for shard_sums, scores in workers.map(accumulate_shard, _shards(frames)):
        sums += shard_sums[:, :, : packed.coefficients.shape[2]]
        score += scores.sum()
    if not score > LOG_ZERO / 2:
        raise EngineError("An utterance has no path through the states of its labels.")
    examples = np.bincount(labels, minlength=len(models.names))
    return Accumulators(sums.reshape(*models.weights.shape, -1), centre, examples), score
