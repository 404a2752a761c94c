"""Decodes, aligns and scores frames on either engine. Long recordings go in pieces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from htkwrap.core.arrays import Arrays, Floats, Ints
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments, Word
from htkwrap.hmm.engines import Engine, builtin_engine, engine_step

LONGEST = 30_000  # frames; HVite crashes on an hour in one file
# An alignment cannot be cut, and its memory is the frames times the states of the transcript.
LONGEST_ALIGNED = 180_000  # frames
LARGEST_TRELLIS = 250_000_000


def whole(lengths: Ints) -> Segments:
    """Each utterance as one segment."""
    zeros = np.zeros_like(lengths)
    return Segments.from_rows(np.c_[np.arange(len(lengths)), zeros, lengths, zeros])


def in_pieces(lengths: Ints, longest: int) -> Segments:
    return divided(whole(lengths), longest)


def divided(segments: Segments, longest: int) -> Segments:
    """Each segment in the fewest equal pieces of at most `longest` frames."""
    counts = -(-segments.lengths // longest)
    parent = np.repeat(np.arange(len(segments)), counts)
    place = np.arange(len(parent)) - (np.cumsum(counts) - counts)[parent]
    pieces = segments[parent]
    start, stop = (pieces.start + pieces.lengths * edge // counts[parent] for edge in (place, place + 1))
    return replace(pieces, start=start, stop=stop)


def labelled_runs(frames: Frames, segments: Segments) -> tuple[Frames, Segments]:
    """Each run of segments without a gap as an utterance, so that unlabelled frames are left out."""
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
    def compute(engine: Engine) -> Arrays:
        pieces = in_pieces(frames.lengths, LONGEST)
        return _sewn(engine.decode(models, frames.cut(pieces), network), pieces).arrays()

    return Segments(**engine_step("decode", [models, frames.key, network], compute))


def align(models: Models, frames: Frames, transcripts: Segments) -> Segments:
    """The best path through each utterance's labels, whose times are ignored. No labels give no segments."""
    check_alignable(models, frames, transcripts)
    labelled = np.unique(transcripts.utterance)
    if not len(transcripts):
        return transcripts

    def compute(engine: Engine) -> Arrays:
        found = engine.align(models, frames.take(labelled), transcripts.take(labelled))
        return replace(found, utterance=labelled[found.utterance]).arrays()

    key = [models, frames.key, transcripts.utterance, transcripts.label]
    return Segments(**engine_step("align", key, compute))


def align_words(models: Models, frames: Frames, said: Sequence[Sequence[Word]]) -> tuple[Segments, Ints]:
    """The best path through any pronunciations of each utterance's words, and each segment's word's place."""
    shortest = models.shortest().tolist()
    for name, length, words in zip(frames.names, frames.lengths, said, strict=True):
        needed = sum(min(sum(shortest[phone] for phone in phones) for phones in word) for word in words)
        if length < needed:
            raise InputError(
                f"{name}: {length} frames are too few for its {len(words)} words, which need {needed}."
            )
    check_trellis(
        frames, np.array([sum(len(each) for word in words for each in word) for words in said]), models.states
    )

    def compute(engine: Engine) -> Arrays:
        found, places = engine.align_words(models, frames, said)
        return found.arrays() | {"places": places}

    arrays = engine_step("align", [models, frames.key, said], compute)
    places = arrays.pop("places")
    return Segments(**arrays), places


def check_alignable(models: Models, frames: Frames, transcripts: Segments) -> None:
    check_transcripts(models.shortest(), frames, transcripts)
    check_trellis(frames, np.bincount(transcripts.utterance, minlength=len(frames)), models.states)


def check_transcripts(shortest: Ints, frames: Frames, transcripts: Segments) -> None:
    """Each label needs a model, and as many frames as that model takes at its `shortest`."""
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
            f"{len(transcripts.of(first))} labels, which need {needed[first]:.0f}."
        )


def check_trellis(frames: Frames, counts: Ints, states: int) -> None:
    """`counts` has each utterance's number of labels."""
    for name, length, count in zip(frames.names, frames.lengths, counts, strict=True):
        if count and (length > LONGEST_ALIGNED or length * count * states > LARGEST_TRELLIS):
            raise InputError(
                f"{name}: {length} frames with {count} labels are too many to align. Cut it at pauses "
                f"to {LONGEST_ALIGNED:,} frames, and to {LARGEST_TRELLIS:,} frames times states."
            )


def frame_likelihoods(models: Models, frames: Frames) -> list[Floats]:
    """For each utterance, (frames, models, states): the log density of each frame in each state."""
    return builtin_engine().frame_likelihoods(models, frames)


def try_networks(models: Models, frames: Frames, networks: Sequence[Network]) -> list[Segments]:
    """For tuning, under either engine: the likelihoods are computed once, from the models."""
    pieces = in_pieces(frames.lengths, LONGEST)
    found = builtin_engine().decode_each(models, frames.cut(pieces), networks)
    return [_sewn(segments, pieces) for segments in found]


def likelihoods(models: Models, frames: Frames, segments: Segments) -> Floats:
    """(segments, models): the best path through each model alone; 0 for a segment with too few frames."""
    fits = np.flatnonzero(segments.lengths >= max(1, models.shortest().min()))
    scores = np.zeros((len(segments), len(models.names)))
    if len(fits):
        pieces = in_pieces(segments.lengths[fits], LONGEST)
        found = builtin_engine().likelihoods(models, frames.cut(segments[fits]).cut(pieces))
        np.add.at(scores, fits[pieces.utterance], found)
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
