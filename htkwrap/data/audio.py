"""Audio files, recognised by content, as the mono 16-bit samples that both engines code."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from htkwrap.arrays import Floats, Ints
from htkwrap.errors import InputError
from htkwrap.timing import to_samples

Samples = NDArray[np.int16]
FULL_SCALE = 32768
# What a search of a folder takes for audio. The second row cannot be read, but must not be passed over.
SUFFIXES = frozenset(
    ".wav .wave .w64 .rf64 .caf .sph .nist .flac .aif .aiff .aifc .au .mp3 .ogg .oga .opus "  # noqa: SIM905
    ".m4a .aac .wma .amr".split()
)


class Clip(NamedTuple):
    """Part of an audio file, in seconds. No `end` means the end of the file."""

    path: Path
    start: float = 0.0
    end: float | None = None
    channel: int | None = None  # from 0; without one, the mean of all
    version: str = ""  # the digest that the file's bytes must have, once they were surveyed


@dataclass(frozen=True, eq=False)
class Speech:
    """The audio of many utterances."""

    clips: Sequence[tuple[Clip, ...]]
    names: Sequence[str]  # for messages
    samples: Ints  # in each utterance, at `rate`
    rate: int
    key: str  # stands for the samples in cache keys


def load(clips: Sequence[Clip], rate: int) -> Samples:
    """The clips one after the other."""
    pieces = [convert(*read(clip), rate) for clip in clips]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def read(clip: Clip) -> tuple[Samples | Floats, int]:
    """Mono samples on the 16-bit scale, and the file's own rate."""
    with opened(clip.path) as file:
        rate = file.samplerate
        first = min(to_samples(clip.start, rate), file.frames)
        count = file.frames - first if clip.end is None else max(0, to_samples(clip.end, rate) - first)
        # An MP3 frame draws on those before it, and some telephone codecs cannot seek at all.
        run_up = min(first, 2 * rate if file.format == "MP3" else 0) if file.seekable() else first
        if first > run_up:
            file.seek(first - run_up)
        if file.subtype == "PCM_16" and file.channels == 1:
            return file.read(run_up + count, dtype="int16")[run_up:], rate
        channels = file.read(run_up + count, dtype="float32", always_2d=True)[run_up:] * FULL_SCALE
        return _mono(channels) if clip.channel is None else channels[:, clip.channel], rate


def duration(path: Path) -> float:
    with opened(path) as file:
        return float(file.frames / file.samplerate)


@contextmanager
def opened(path: Path) -> Iterator[soundfile.SoundFile]:
    """By descriptor, so that libsndfile cannot go by the extension."""
    try:
        with soundfile.SoundFile(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))) as file:
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"{path}: not readable as audio ({cause}). Save it again as WAV or FLAC") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def is_readable(path: Path) -> bool:
    if path.is_file():
        with suppress(InputError), opened(path):
            return True
    return False


def convert(samples: Samples | Floats, source_rate: int, rate: int) -> Samples:
    if source_rate != rate:
        samples = soxr.resample(samples.astype(np.float32, copy=False), source_rate, rate)
    if samples.dtype != np.int16:
        samples = np.rint(samples).clip(-FULL_SCALE, FULL_SCALE - 1)
    return samples.astype(np.int16, copy=False)


def _mono(channels: Floats) -> Floats:
    """The mean of (samples, channels). One of opposite polarity is turned, or it would cancel."""
    if channels.shape[1] == 1:
        return channels[:, 0]
    with np.errstate(invalid="ignore", over="ignore"):
        agreement = channels[:, 0] @ channels
        signs = np.where(agreement < -agreement[0] / 2, -1, 1).astype(np.float32)
        return np.asarray((channels * signs).mean(axis=1))
