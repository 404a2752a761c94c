"""Audio files, recognised by content, as the mono 16-bit samples that both engines code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from htkwrap.audio.decoding import FULL_SCALE as FULL_SCALE
from htkwrap.audio.decoding import decode
from htkwrap.audio.headers import TRUNCATED, UnusableAudio
from htkwrap.audio.recordings import (
    Recording,
    checked_blocks,
    file_version,
    opened,
    quantised,
    reader_fingerprint,
    recording,
    seconds_in,
)
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.errors import InputError
from htkwrap.core.timing import to_samples

Samples = NDArray[np.int16]
BLOCK = 1 << 20  # samples
# What a search of a folder takes for audio.
VIDEO_SUFFIXES = frozenset(
    ".webm .mkv .mk3d .mp4 .m4v .mov .qt .f4v .ismv .3gp .3gpp .3g2 .3gp2 .3gpp2 .avi .divx .flv .wmv .asf "  # noqa: SIM905
    ".mpg .mpeg .mpe .m2p .vob .vro .mod .ts .mts .m2t .m2ts .tod .trp .ogv .ogm .ogx .mxf".split()
)
SUFFIXES = VIDEO_SUFFIXES | frozenset(
    ".wav .wave .bwf .w64 .rf64 .caf .sph .nist .wv1 .wv2 .flac .aif .aiff .aifc .au .snd .nsp .shn .wv .ape "  # noqa: SIM905
    ".tta .voc .sox .sf .ircam .mp1 .mp2 .mp3 .mpa .m2a .mpga .ogg .oga .opus .spx .m4a .m4b .m4r .qta .f4a "
    ".f4b .isma .aac .adts .ac3 .eac3 .ec3 .wma .amr .awb .3ga .dss .mka .weba".split()
)


class Clip(NamedTuple):
    """Part of an audio file, in seconds. No `end` means the end of the file."""

    path: Path
    start: float = 0.0
    end: float | None = None
    channel: int | None = None  # from 0; without one, the mean of all
    version: str = ""  # the digest of the file's bytes when they were surveyed; no others are then read


@dataclass(frozen=True, eq=False)
class Speech:
    """The audio of many utterances."""

    clips: Sequence[tuple[Clip, ...]]
    names: Sequence[str]  # for messages
    samples: Ints  # in each utterance, at `rate`
    rate: int
    key: str  # stands for the samples in cache keys, which is true only if the clips have versions


class Part(NamedTuple):
    """Where a clip's samples lie."""

    recording: Recording
    samples: range
    channel: int | None

    def blocks(self) -> Iterator[Samples]:
        for first in self.samples[::BLOCK]:
            yield self.recording.mono(first, min(first + BLOCK, self.samples.stop), self.channel)


@dataclass(frozen=True)
class Unloaded:
    """A long clip's samples, which are read as they are sliced."""

    part: Part

    def __len__(self) -> int:
        return len(self.part.samples)

    def __getitem__(self, span: slice) -> Samples:
        recording, samples, channel = self.part
        return recording.mono(samples[span].start, samples[span].stop, channel)


Signal = Samples | Unloaded


def signal(clips: Sequence[Clip], rate: int) -> Signal:
    """The samples of `load`, for a reader who takes a slice at a time."""
    parts = [_part(clip, rate) for clip in clips]
    return Unloaded(parts[0]) if len(parts) == 1 and len(parts[0].samples) > BLOCK else _joined(parts)


def load(clips: Sequence[Clip], rate: int) -> Samples:
    """The clips one after the other."""
    return _joined([_part(clip, rate) for clip in clips])


def _joined(parts: Sequence[Part]) -> Samples:
    joined, filled = np.empty(sum(len(part.samples) for part in parts), np.int16), 0
    for part in parts:
        for block in part.blocks():
            joined[filled : filled + len(block)] = block
            filled += len(block)
    return joined


def stream(clips: Sequence[Clip], rate: int) -> Iterator[Samples]:
    """The samples of `load` in blocks, for audio of any length. They may be read-only."""
    for clip in clips:
        yield from _part(clip, rate).blocks()


def locate_clip(clip: Clip, rate: int) -> Part:
    """Find which samples and channel of its recording a clip means, at the given rate."""
    whole = recording(clip.path, rate, clip.version)
    if clip.channel is not None and not 0 <= clip.channel < whole.channels:
        raise UnusableAudio(f"it has no channel {clip.channel + 1}, only {whole.channels}")
    stop = whole.length if clip.end is None else min(to_samples(clip.end, rate), whole.length)
    return Part(whole, range(max(0, to_samples(clip.start, rate)), stop), clip.channel)


def _part(clip: Clip, rate: int) -> Part:
    with _naming(clip.path):
        return locate_clip(clip, rate)


def length(clips: Sequence[Clip], rate: int) -> int:
    """How many samples `load` gives."""
    return sum(len(_part(clip, rate).samples) for clip in clips)


def key_of(clips: Sequence[Clip], rate: int) -> object:
    """Stands for the samples of `load` in cache keys."""
    return [
        rate,
        [(clip.version or file_version(clip.path), *clip[1:4]) for clip in clips],
        reader_fingerprint(),
    ]


def own_rate(path: Path) -> int:
    with _naming(path), opened(path) as (file, _):
        return next(checked_blocks(file)).rate


def duration(path: Path) -> float:
    """The seconds that the file really holds, whatever its header says."""
    with _naming(path):
        return seconds_in(path, file_version(path))


def is_audio(path: Path) -> bool:
    """By its content. A file that was cut short or damaged is, so that it is reported."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return next(decode(file), None) is not None
    except (UnusableAudio, OSError) as error:
        return str(error).startswith((TRUNCATED, "damaged"))


def convert(samples: Samples | Floats, source_rate: int, rate: int) -> Samples:
    if source_rate != rate:
        samples = soxr.resample(samples.astype(np.float32, copy=False), source_rate, rate)
    return quantised(samples)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnusableAudio as error:
        raise InputError(f"{path}: {error}") from error
