"""Audio files, recognised by content, as the mono 16-bit samples that both engines code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from htkwrap.arrays import Floats, Ints
from htkwrap.data.decoding import FULL_SCALE as FULL_SCALE
from htkwrap.data.decoding import decode
from htkwrap.data.headers import UnusableAudio
from htkwrap.data.recordings import Recording, checked_blocks, quantised, recording
from htkwrap.data.versions import opened
from htkwrap.errors import InputError
from htkwrap.timing import to_samples

Samples = NDArray[np.int16]
BLOCK = 1 << 20  # samples
# What a search of a folder takes for audio: sound files, then video.
SUFFIXES = frozenset(
    ".wav .wave .bwf .w64 .rf64 .caf .sph .nist .wv1 .wv2 .flac .aif .aiff .aifc .au .snd .nsp .shn .wv .ape "  # noqa: SIM905
    ".mp2 .mp3 .mpga .ogg .oga .opus .spx .m4a .m4b .aac .ac3 .wma .amr .awb .3ga .dss .mka .weba "
    ".webm .mp4 .m4v .mov .avi .mkv .3gp .3gpp .3g2 .flv .wmv .asf .mpg .mpeg .mts .m2ts .ogv .mxf".split()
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


def load(clips: Sequence[Clip], rate: int) -> Samples:
    """The clips one after the other."""
    pieces = list(stream(clips, rate))
    if len(pieces) == 1 and pieces[0].flags.writeable:
        return pieces[0]
    return np.concatenate(pieces) if pieces else np.zeros(0, np.int16)


def stream(clips: Sequence[Clip], rate: int) -> Iterator[Samples]:
    """The samples of `load` in blocks, for audio of any length."""
    for clip in clips:
        with _naming(clip.path):
            whole, samples = located(clip, rate)
        for first in samples[::BLOCK]:
            yield whole.mono(first, min(first + BLOCK, samples.stop), clip.channel)


def located(clip: Clip, rate: int) -> tuple[Recording, range]:
    """The clip's recording, and which of its samples the clip has."""
    whole = recording(clip.path, rate, clip.version)
    if clip.channel is not None and not 0 <= clip.channel < whole.channels:
        raise UnusableAudio(f"it has no channel {clip.channel + 1}, only {whole.channels}")
    stop = whole.length if clip.end is None else min(to_samples(clip.end, rate), whole.length)
    return whole, range(max(0, to_samples(clip.start, rate)), stop)


def read(clip: Clip) -> tuple[Samples, int]:
    """The samples at the file's own rate, and that rate."""
    with _naming(clip.path), opened(clip.path, clip.version) as (file, _):
        rate = next(checked_blocks(file)).rate
    return load([clip], rate), rate


def duration(path: Path) -> float:
    """The seconds that the file really holds, whatever its header says."""
    with _naming(path), opened(path) as (file, _):
        return sum(len(block.wave) / block.rate for block in checked_blocks(file))


def is_readable(path: Path) -> bool:
    with suppress(InputError, OSError):
        if path.is_file():
            with path.open("rb") as file:
                return next(decode(file), None) is not None
    return False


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
