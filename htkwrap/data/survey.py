"""One look at every utterance's audio: whether it is sound, how long and loud it is, and what it holds."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Arrays, Floats
from htkwrap.data import audio
from htkwrap.data.audio import Clip
from htkwrap.errors import InputError
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.digests import digest, file_digest
from htkwrap.runtime.workers import Workers

MAX_SECONDS = 2 * 3600
LEAST_RATE = 8000
END_TOLERANCE = 0.25  # seconds by which a labelled end may miss the end of its audio
UNKNOWN_SIZE = 0x7FFF0000  # from here up, a header's size only says that the file was written to a pipe
TELEPHONE_CLIFF = 35  # dB from the top of the telephone band to the band above it
BATCH = 64


class AudioInfo(NamedTuple):
    problem: str = ""
    rate: int = 0  # the file's own
    seconds: float = 0.0
    samples: int = 0  # at the rate asked for, as are the rest
    rms: float = 0.0
    telephone: bool = False  # nothing above 4 kHz, whatever the rate
    content: str = ""
    version: str = ""
    channels: tuple[int, ...] = ()


Look = AudioInfo


def survey(clips: Sequence[Clip], rate: int, cache: Cache, workers: Workers) -> list[AudioInfo]:
    """The key holds every file's bytes, so changed audio under an unchanged name is noticed."""

    def compute() -> Arrays:
        batches = [clips[first : first + BATCH] for first in range(0, len(clips), BATCH)]
        looks = workers.map_python(lambda batch: [look(clip, rate) for clip in batch], batches)
        columns = zip(*(each[:7] for batch in looks for each in batch), strict=True)
        return dict(zip(AudioInfo._fields[:7], map(np.array, columns), strict=True))

    files = {path: _file_key(path) for path in {clip.path for clip in clips}}
    columns = cache.arrays(
        "survey", [rate, [(files[clip.path], *clip[1:4]) for clip in clips]], compute
    )
    return [AudioInfo(*row) for row in zip(*(columns[name].tolist() for name in AudioInfo._fields[:7]), strict=True)]


def look(clip: Clip, rate: int) -> AudioInfo:
    try:
        samples, own_rate = checked_read(clip)
    except InputError as error:
        return AudioInfo(str(error).removeprefix(f"{clip.path}: "))
    converted = audio.convert(samples, own_rate, rate)
    if not converted.any():
        return AudioInfo("digital silence throughout")
    wave = converted.astype(np.float32)
    rms = float(np.sqrt(np.mean(np.square(wave), dtype=float)))
    return AudioInfo(
        "", own_rate, len(samples) / own_rate, len(wave), rms, _is_telephone(wave, rate), digest(converted)
    )


examine = look


def checked_read(clip: Clip) -> tuple[audio.Samples | Floats, int]:
    """Like `audio.read`, but whatever is wrong with the file is an InputError."""
    expected = _examine_header(clip)
    samples, rate = audio.read(clip)
    if len(samples) < expected:
        raise InputError(f"{clip.path}: truncated: {len(samples)} of {expected} samples")
    if not len(samples):
        raise InputError(f"{clip.path}: no samples")
    if not np.isfinite(samples).all():
        raise InputError(
            f"{clip.path}: a sample is not finite at {np.isfinite(samples).argmin() / rate:.2f} s"
        )
    # Decoders and resamplers overshoot a little; more than that is audio on another scale.
    if samples.dtype != np.int16 and np.mean(np.abs(samples) > 1.2 * audio.FULL_SCALE) > 0.001:
        raise InputError(
            f"{clip.path}: its samples go far past full scale. Scale them to lie within -1 and 1"
        )
    return samples, rate


def _examine_header(clip: Clip) -> int:
    """How many samples the clip must at least have."""
    path = clip.path
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        with path.open("rb") as file:
            head = file.read(1024)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not head:
        raise InputError(f"{path}: an empty file")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: a Git LFS stub, not audio. Run git lfs pull")
    with audio.opened(path) as info:
        log, duration = info.extra_info, info.frames / info.samplerate

    # libsndfile reads a file that was cut short without complaint, and only its log tells.
    sizes = re.search(r"(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", log)
    count = re.search(rb"sample_count -i (\d+)", head) if info.format == "NIST" else None
    short = (sizes and int(sizes[2]) + 1 < int(sizes[1]) < UNKNOWN_SIZE) or (
        count and int(count[1]) > info.frames
    )
    if short or (
        info.format == "OGG" and (info.frames > 2**60 or re.search("lacks an end-of-stream|Junk after", log))
    ):
        raise InputError(f"{path}: truncated: it is shorter than its header says")
    if info.samplerate < LEAST_RATE:
        raise InputError(f"{path}: its rate of {info.samplerate} Hz is under the least, {LEAST_RATE} Hz")
    end = duration if clip.end is None else clip.end
    if end > duration + END_TOLERANCE or (clip.start and clip.start >= duration):
        raise InputError(
            f"{path}: {clip.start:g} to {end:g} s goes past the end of the audio, {duration:.2f} s"
        )
    if end - clip.start > MAX_SECONDS:
        raise InputError(
            f"{path}: longer than the limit of {MAX_SECONDS // 3600} hours. Cut it, or give start and end"
        )
    # Without such a tag, an MP3's length is an estimate.
    exact = info.format != "MP3" or b"Xing" in head or b"Info" in head
    return int(info.frames) if exact and (clip.start, clip.end) == (0, None) else 0


def _is_telephone(wave: Floats, rate: int) -> bool:
    size = 256
    blocks = wave[: len(wave) // size * size].reshape(-1, size)
    if rate < 11000 or not len(blocks):
        return False
    power = np.square(np.abs(np.fft.rfft(blocks[:: 1 + len(blocks) // 32] * np.blackman(size)))).mean(axis=0)
    hertz = np.fft.rfftfreq(size, 1 / rate)
    inside = power[(hertz > 2000) & (hertz < 3400)].mean()
    above = power[(hertz > 4400) & (hertz < 5400)].mean()
    return bool(above * 10 ** (TELEPHONE_CLIFF / 10) < inside)


def _file_key(path: Path) -> str:
    try:
        return file_digest(path) if path.is_file() else "no file"
    except OSError as error:
        return f"unreadable: {error.strerror}"
