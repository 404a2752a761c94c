"""The frames of many utterances in the cache, and what is done to them there."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask, Texts
from htkwrap.audio import Speech
from htkwrap.frames import Frames, spans_of
from htkwrap.runtime.context import current
from htkwrap.timing import Grid

STORE = "frames.f32"


def cached_frames(
    name: str, speech: Speech, grid: Grid, utterances: Callable[[], Iterable[Floats]], fingerprint: object
) -> Frames:
    """Frames that neither engine codes. They stay valid for as long as the audio and the `fingerprint` do."""
    folder = current().cache.step(
        name, [speech.key, grid], lambda folder: write_frames(folder, utterances()), fingerprint
    )
    return read_frames(folder, grid.counts(speech.samples), "USER", np.array(speech.names))


def side_by_side(streams: Sequence[Frames]) -> Frames:
    if len(streams) == 1:
        return streams[0]
    joined = map(np.hstack, zip(*streams, strict=True))
    folder = current().cache.step(
        "join", [each.key for each in streams], lambda folder: write_frames(folder, joined)
    )
    return read_frames(folder, streams[0].lengths, "USER", streams[0].names)


def only(frames: Frames, kept: Sequence[Mask]) -> Frames:
    """The frames that each utterance's mask keeps."""
    flat = np.concatenate(kept)
    if flat.all():
        return frames
    chosen = (rows[mask] for rows, mask in zip(frames, kept, strict=True))
    folder = current().cache.step("select", [frames.key, flat], lambda folder: write_frames(folder, chosen))
    return read_frames(folder, np.array([np.count_nonzero(mask) for mask in kept]), frames.kind, frames.names)


def write_frames(folder: Path, utterances: Iterable[Floats]) -> None:
    with (folder / STORE).open("wb", buffering=1 << 20) as file:
        for frames in utterances:
            file.write(np.ascontiguousarray(frames, np.float32).data)


def read_frames(folder: Path, lengths: Ints, kind: str, names: Texts) -> Frames:
    dimensions = (folder / STORE).stat().st_size // (4 * int(lengths.sum()))
    return Frames(
        folder / STORE, spans_of(lengths), kind, np.zeros(dimensions, np.float32), names, folder.name
    )
