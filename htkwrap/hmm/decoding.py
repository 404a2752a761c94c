"""Decodes, aligns and scores frames on either engine. Long recordings go in pieces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from htkwrap.core.arrays import Arrays, Floats, Ints
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments, Word
from htkwrap.hmm.engines import Engine, cache_engine_arrays, make_builtin_engine

LONGEST_TO_DECODE = 30_000  # frames; HVite crashes on an hour in one file
# An alignment cannot be cut, and its memory is the frames times the states of the transcript.
LONGEST_ALIGNED = 180_000  # frames
LARGEST_TRELLIS = 250_000_000


def make_whole_segments(lengths: Ints) -> Segments:
    """Make one segment of each utterance."""
    zeros = np.zeros_like(lengths)
    return Segments.from_rows(np.c_[np.arange(len(lengths)), zeros, lengths, zeros])


def cut_into_pieces(lengths: Ints, longest: int) -> Segments:
    """Cut each utterance into the fewest equal segments of at most `longest` frames."""
    return divide_segments(make_whole_segments(lengths), longest)


def divide_segments(segments: Segments, longest: int) -> Segments:
    """Divide each segment into the fewest equal pieces of at most `longest` frames."""
    counts = -(-segments.lengths // longest)
    parent = np.repeat(np.arange(len(segments)), counts)
    rank = np.arange(len(parent)) - (np.cumsum(counts) - counts)[parent]
    pieces = segments[parent]
    start, stop = (pieces.start + pieces.lengths * edge // counts[parent] for edge in (rank, rank + 1))
    return replace(pieces, start=start, stop=stop)


def cut_labelled_runs(frames: Frames, segments: Segments) -> tuple[Frames, Segments]:
    """Make an utterance of each run of segments without a gap, so that unlabelled frames are left out."""
    opens = (np.diff(segments.utterance, prepend=-1) > 0) | (segments.start != np.roll(segments.stop, 1))
    runs = replace(segments[opens], stop=segments.stop[np.roll(opens, -1)])
    run = np.cumsum(opens) - 1
    offset = runs.start[run]
    cut = frames.cut(runs)
    names = [
        f"{name}, from frame {start}" if start else name
        for name, start in zip(cut.names, runs.start, strict=True)
    ]
    return replace(cut, names=np.array(names)), replace(
        segments, utterance=run, start=segments.start - offset, stop=segments.stop - offset
    )


def decode(models: Models, frames: Frames, network: Network) -> Segments:
    """Find each utterance's best path through the network."""

    def compute(engine: Engine) -> Arrays:
        pieces = cut_into_pieces(frames.lengths, LONGEST_TO_DECODE)
        return _rejoin_pieces(engine.decode(models, frames.cut(pieces), network), pieces).arrays()

    return Segments(**cache_engine_arrays("decode", [models, frames.key, network], compute))


def align(models: Models, frames: Frames, transcripts: Segments) -> Segments:
    """Find the best path through each utterance's labels, whose times are ignored.

    No labels give no segments.
    """
    check_alignable(models, frames, transcripts)
    labelled = np.unique(transcripts.utterance)
    if not len(transcripts):
        return transcripts

    def compute(engine: Engine) -> Arrays:
        aligned = engine.align(models, frames.take(labelled), transcripts.take(labelled))
        return replace(aligned, utterance=labelled[aligned.utterance]).arrays()

    key = [models, frames.key, transcripts.utterance, transcripts.label]
    return Segments(**cache_engine_arrays("align", key, compute))


def align_words(models: Models, frames: Frames, said: Sequence[Sequence[Word]]) -> tuple[Segments, Ints]:
    """Find the best path through any pronunciations of each utterance's words.

    Also return each segment's word.
    """
    shortest = models.count_fewest_frames().tolist()
    for name, length, words in zip(frames.names, frames.lengths, said, strict=True):
        needed = sum(min(sum(shortest[phone] for phone in phones) for phones in word) for word in words)
        if length < needed:
            raise InputError(
                f"{name}: {length} frames are too few for its {len(words)} words, which need {needed}."
            )
    check_trellis(
        frames,
        np.array([sum(len(phones) for word in words for phones in word) for words in said]),
        models.states,
    )

    def compute(engine: Engine) -> Arrays:
        aligned, word_numbers = engine.align_words(models, frames, said)
        return aligned.arrays() | {"words": word_numbers}

    arrays = cache_engine_arrays("align", [models, frames.key, said], compute)
    word_numbers = arrays.pop("words")
    return Segments(**arrays), word_numbers


def check_alignable(models: Models, frames: Frames, transcripts: Segments) -> None:
    """Refuse transcripts that cannot be aligned, or that are too large to be."""
    check_transcripts(models.count_fewest_frames(), frames, transcripts)
    check_trellis(frames, np.bincount(transcripts.utterance, minlength=len(frames)), models.states)


def check_transcripts(shortest: Ints, frames: Frames, transcripts: Segments) -> None:
    """Refuse a label without a model, and an utterance with too few frames for its models."""
    unknown = (transcripts.label < 0) | (transcripts.label >= len(shortest))
    if unknown.any():
        first = int(unknown.argmax())
        raise InputError(
            f"{frames.names[transcripts.utterance[first]]}: label {transcripts.label[first]} is none of the "
            f"{len(shortest)} models."
        )
    needed = np.bincount(transcripts.utterance, shortest[transcripts.label], len(frames))
    if (short := frames.lengths < needed).any():
        first = int(short.argmax())
        raise InputError(
            f"{frames.names[first]}: {frames.lengths[first]} frames are too few for "
            f"{len(transcripts.select_utterance(first))} labels, which need {needed[first]:.0f}."
        )


def check_trellis(frames: Frames, counts: Ints, states: int) -> None:
    """Refuse an utterance whose alignment would take too much memory.

    `counts` has each one's number of labels.
    """
    for name, length, count in zip(frames.names, frames.lengths, counts, strict=True):
        if count and (length > LONGEST_ALIGNED or length * count * states > LARGEST_TRELLIS):
            raise InputError(
                f"{name}: {length} frames with {count} labels are too many to align. Cut it at pauses "
                f"to {LONGEST_ALIGNED:,} frames, and to {LARGEST_TRELLIS:,} frames times states."
            )


def score_frames(models: Models, frames: Frames) -> list[Floats]:
    """Compute the log density of each frame in each state, as (frames, models, states) for each utterance."""
    return make_builtin_engine().score_frames(models, frames)


def try_networks(models: Models, frames: Frames, networks: Sequence[Network]) -> list[Segments]:
    """Decode through several networks, for tuning.

    Under either engine, the likelihoods are computed only once.
    """
    pieces = cut_into_pieces(frames.lengths, LONGEST_TO_DECODE)
    decodings = make_builtin_engine().decode_each(models, frames.cut(pieces), networks)
    return [_rejoin_pieces(segments, pieces) for segments in decodings]


def score_segments(models: Models, frames: Frames, segments: Segments) -> Floats:
    """Score the best path through each model alone, as (segments, models). Too short a segment gets 0."""
    fits = np.flatnonzero(segments.lengths >= max(1, models.count_fewest_frames().min()))
    scores = np.zeros((len(segments), len(models.names)))
    if len(fits):
        pieces = cut_into_pieces(segments.lengths[fits], LONGEST_TO_DECODE)
        piece_scores = make_builtin_engine().score_models(models, frames.cut(segments[fits]).cut(pieces))
        np.add.at(scores, fits[pieces.utterance], piece_scores)
    return scores


def _rejoin_pieces(segments: Segments, pieces: Segments) -> Segments:
    """Move segments back into their utterances' frames. One that a cut had parted becomes one again."""
    offset = pieces.start[segments.utterance]
    moved = replace(
        segments,
        utterance=pieces.utterance[segments.utterance],
        start=segments.start + offset,
        stop=segments.stop + offset,
    )
    return moved.merge_repeats(segments.start == 0)
