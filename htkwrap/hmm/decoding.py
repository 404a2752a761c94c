"""Decoding of any length, and scores that no HTK tool prints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from htkwrap.arrays import Arrays, Floats
from htkwrap.frames import Frames
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.hmm.engines import engine_step
from htkwrap.hmm.pieces import in_pieces
from htkwrap.hmm.protocol import Engine
from htkwrap.models import LOG_ZERO, Models, Network, Segments
from htkwrap.runtime.context import current

LONGEST = 30_000  # frames; HVite crashes on an hour in one file


def decode(models: Models, frames: Frames, network: Network) -> Segments:
    def compute(engine: Engine) -> Arrays:
        pieces = in_pieces(frames.lengths, LONGEST)
        return _sewn(engine.decode(models, frames.cut(pieces), network), pieces).arrays()

    return Segments(**engine_step("decode", [models, frames.key, network], compute))


def try_networks(models: Models, frames: Frames, networks: Sequence[Network]) -> list[Segments]:
    """For tuning, under either engine: the likelihoods are computed once, from the models."""
    pieces = in_pieces(frames.lengths, LONGEST)
    found = BuiltinEngine(current().workers).decode_each(models, frames.cut(pieces), networks)
    return [_sewn(segments, pieces) for segments in found]


def likelihoods(models: Models, frames: Frames, segments: Segments) -> Floats:
    """(segments, models): the best path through each model alone; 0 for a segment with too few frames."""
    count, fits = len(models.names), segments.lengths >= models.states
    arcs = np.full((count, 1 + count, count), LOG_ZERO)
    arcs[:, 0][np.eye(count, dtype=bool)] = 0
    scores = np.zeros((len(segments), count))
    if fits.any():
        found = try_networks(models, frames.cut(segments[fits]), [Network(each) for each in arcs])
        for model, paths in enumerate(found):
            scores[fits, model] = np.bincount(paths.utterance, paths.score, np.count_nonzero(fits))
    return scores


def _sewn(found: Segments, pieces: Segments) -> Segments:
    """Back in the utterances' own frames. A segment that a cut had parted becomes one again."""
    offset = pieces.start[found.utterance]
    moved = replace(
        found,
        utterance=pieces.utterance[found.utterance],
        start=found.start + offset,
        stop=found.stop + offset,
    )
    return moved.merged(found.start == 0)
