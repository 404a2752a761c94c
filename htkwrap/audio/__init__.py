"""Reads audio as the mono 16-bit samples that both engines code.

A `Clip` names part of a file, and `load` gives its samples. Files are recognised by their content.
"""

import io
import wave
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import soxr
from numpy.typing import ArrayLike

from htkwrap import audio
from htkwrap.audio.decoding import FULL_SCALE as FULL_SCALE
from htkwrap.audio.decoding import decode
from htkwrap.audio.headers import TRUNCATED, UnusableAudio
from htkwrap.audio.recordings import (
    DecodedAudio,
    InMemory,
    count_seconds,
    decode_file,
    fingerprint_reader,
    open_audio,
    quantise,
    read_blocks,
    read_version,
)
from htkwrap.core.arrays import Floats, Ints, Samples
from htkwrap.core.errors import InputError
from htkwrap.core.frames import split_into_shards
from htkwrap.core.timing import to_samples
from htkwrap.runtime.context import get_runtime
from htkwrap.runtime.progress import Progress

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
class AudioBatch:
    """The audio of many utterances, by reference. An utterance is one or more clips, played in a row."""

    clips: Sequence[tuple[Clip, ...]]
    names: Sequence[str]  # for messages
    samples: Ints  # in each utterance, at `rate`
    rate: int
    key: str  # stands for the samples in cache keys, which is true only if the clips have versions


class SampleRange(NamedTuple):
    """Where a clip's samples lie in its recording."""

    recording: DecodedAudio
    samples: range
    channel: int | None

    def blocks(self) -> Iterator[Samples]:
        for first in self.samples[::BLOCK]:
            yield self.recording.read_mono(first, min(first + BLOCK, self.samples.stop), self.channel)


@dataclass(frozen=True)
class LazySamples:
    """A long clip's samples, which are read only as they are sliced."""

    part: SampleRange

    def __len__(self) -> int:
        return len(self.part.samples)

    def __getitem__(self, span: slice) -> Samples:
        samples = self.part.samples[span]
        return self.part.recording.read_mono(samples.start, samples.stop, self.part.channel)


Signal = Samples | LazySamples


def open_signal(clips: Sequence[Clip], rate: int) -> Signal:
    """Return the samples that `load` would, for a reader who takes a slice at a time.

    A long clip stays on disk, and a short one may be read-only.
    """
    parts = [_locate_or_refuse(clip, rate) for clip in clips]
    if len(parts) != 1:
        return _concatenate(parts)
    signal = LazySamples(parts[0])
    return signal if len(signal) > BLOCK else signal[:]


def load(clips: Sequence[Clip], rate: int) -> Samples:
    """Read the clips, one after the other, as mono samples at `rate` Hz."""
    return _concatenate([_locate_or_refuse(clip, rate) for clip in clips])


def _concatenate(parts: Sequence[SampleRange]) -> Samples:
    joined, filled = np.empty(sum(len(part.samples) for part in parts), np.int16), 0
    for part in parts:
        for block in part.blocks():
            joined[filled : filled + len(block)] = block
            filled += len(block)
    return joined


def stream(clips: Sequence[Clip], rate: int) -> Iterator[Samples]:
    """Yield the samples that `load` would give in blocks, for audio of any length. They may be read-only."""
    for clip in clips:
        yield from _locate_or_refuse(clip, rate).blocks()


def locate_clip(clip: Clip, rate: int) -> SampleRange:
    """Find which samples and channel of its recording a clip means, at the given rate."""
    whole = decode_file(clip.path, rate, clip.version)
    if clip.channel is not None and not 0 <= clip.channel < whole.channels:
        raise UnusableAudio(f"it has no channel {clip.channel + 1}, only {whole.channels}")
    stop = whole.length if clip.end is None else min(to_samples(clip.end, rate), whole.length)
    return SampleRange(whole, range(max(0, to_samples(clip.start, rate)), stop), clip.channel)


def _locate_or_refuse(clip: Clip, rate: int) -> SampleRange:
    with _name_file_in_errors(clip.path):
        return locate_clip(clip, rate)


def count_samples(clips: Sequence[Clip], rate: int) -> int:
    """Count the samples that `load` would give."""
    return sum(len(_locate_or_refuse(clip, rate).samples) for clip in clips)


def make_cache_key(clips: Sequence[Clip], rate: int) -> object:
    """Make what stands for the clips' samples in a cache key."""
    return [
        rate,
        [(clip.version or read_version(clip.path), *clip[1:4]) for clip in clips],
        fingerprint_reader(),
    ]


def read_sample_rate(path: Path) -> int:
    """Read a file's own sample rate, in Hz."""
    with _name_file_in_errors(path), open_audio(path) as (file, _):
        return next(read_blocks(file)).rate


def measure_duration(path: Path) -> float:
    """Measure the seconds that a file really holds, whatever its header says."""
    with _name_file_in_errors(path):
        return count_seconds(path, read_version(path))


def is_audio(path: Path) -> bool:
    """Tell by its content whether a file is audio.

    A truncated or damaged one counts, so that it is reported.
    """
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return next(decode(file), None) is not None
    except (UnusableAudio, OSError) as error:
        return str(error).startswith((TRUNCATED, "damaged"))


def resample(samples: Samples | Floats, source_rate: int, rate: int) -> Samples:
    """Bring samples on the 16-bit scale from `source_rate` to `rate`, as 16-bit integers."""
    if source_rate != rate:
        samples = soxr.resample(samples.astype(np.float32, copy=False), source_rate, rate)
    return quantise(samples)


@contextmanager
def _name_file_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnusableAudio as error:
        raise InputError(f"{path}: {error}") from error


RATES = range(8000, 384_001)


def as_samples(samples: ArrayLike, rate: int) -> Samples:
    """Check a caller's mono floats from -1 to 1, or 16-bit integers, and return them as 16-bit samples."""
    array = np.asarray(samples)
    if rate not in RATES:
        raise InputError(f"rate is {rate!r}: expected whole Hz, from {RATES[0]} to {RATES[-1]}.")
    if array.ndim != 1 or not array.size:
        raise InputError(f"samples have the shape {array.shape}: expected one channel, as (samples,).")
    if array.dtype == np.int16:
        return np.ascontiguousarray(array)
    if array.dtype.kind != "f":
        raise InputError(f"samples are of type {array.dtype}: expected floats from -1 to 1, or int16.")
    if not np.isfinite(array).all():
        raise InputError(f"sample {np.isfinite(array).argmin()} is not finite.")
    if np.mean(np.abs(array) > 1.2) > 0.001:
        raise InputError(f"samples reach {np.abs(array).max():g}: scale them to lie within -1 and 1.")
    return resample(array.astype(np.float32) * FULL_SCALE, rate, rate)


def as_file(samples: ArrayLike, rate: int, name: str) -> InMemory:
    """Wrap a caller's samples as a WAV file in memory, so that they are read as any recording is."""
    try:
        checked = as_samples(samples, rate)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, int(rate), len(checked), "NONE", ""))
        file.writeframes(checked.data)
    return InMemory.from_bytes(name, content.getvalue())


SHARD_SECONDS = 60

Result = TypeVar("Result")


def map_utterances(speech: AudioBatch, function: Callable[[Samples], Result], title: str) -> Iterator[Result]:
    """Apply a function to the samples of each utterance, on all cores, and yield the results in order."""

    def run(shard: slice) -> list[Result]:
        return [function(audio.load(clips, speech.rate)) for clips in speech.clips[shard]]

    return map_shards(speech, run, title)


def map_shards(
    speech: AudioBatch, function: Callable[[slice], Sequence[Result]], title: str, quiet_up_to: float = 0
) -> Iterator[Result]:
    """Apply a function to shards of neighbouring utterances, on all cores.

    It yields one result for each utterance.

    The function gets a slice of the batch. Up to `quiet_up_to` seconds of speech show no progress.
    """
    seconds = int(speech.samples.sum()) // speech.rate
    parts = split_into_shards(speech.samples, 1 + seconds // SHARD_SECONDS) if len(speech.clips) else []
    is_quiet = quiet_up_to and (seconds <= quiet_up_to or len(parts) == 1)
    with (Progress() if is_quiet else get_runtime().progress).task(title, len(speech.clips)) as advance:
        for results in get_runtime().workers.map(function, parts, holds_gil=True):
            advance(len(results))
            yield from results
