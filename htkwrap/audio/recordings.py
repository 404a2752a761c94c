"""A file's audio at one rate, with cheap access to any part of it, and the digest of its bytes.

What needs decoding or resampling is kept in the cache. A short file is read whole, a long one in parts.
"""

import io
import os
import stat
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.metadata import version as library_version
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soxr
from numpy.typing import NDArray
from xxhash import xxh3_128

from htkwrap.audio.decoding import FULL_SCALE, Block, Wave, decode
from htkwrap.audio.headers import UnusableAudio, plain_samples
from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.runtime.cache import load_arrays, save_arrays
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import source_digest
from htkwrap.runtime.progress import Progress

SMALL_BYTES = 1 << 20  # such a file is read at once, and what is decoded is what was digested
CLOCK_NS = 2_000_000_000  # the coarsest that file systems keep
_digests: dict[tuple[int, ...], str] = {}  # of larger files, by their stamps

LEAST_RATE, HIGHEST_RATE = 8000, 768_000
SHORT_SECONDS = 60
WAITING_BYTES = 20 << 20  # a larger file takes long enough to show progress
STORE = "samples.i16"
_HEAD = struct.Struct("<3q")  # before a short recording's samples: channels, own rate and own length


class InMemory(type(Path())):  # type: ignore[misc]
    """Stands where a file's path would, and holds the bytes itself."""

    data = b""  # for the paths that pathlib derives from this one, such as its folder

    @classmethod
    def of(cls, name: str, data: bytes) -> "InMemory":
        path = cls(name)
        path.data = data
        return path

    def __reduce__(self) -> tuple[object, ...]:
        return InMemory.of, (str(self), self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InMemory) and (str(self), self.data) == (str(other), other.data)

    def __hash__(self) -> int:
        return hash(str(self))


def file_version(path: Path) -> str:
    """The digest of the file's bytes."""
    with opened(path) as (_, version):
        return version


@contextmanager
def opened(path: Path, version: str = "") -> Iterator[tuple[BinaryIO, str]]:
    """The file and its version. It must be the `version` given, and stay so until the block ends."""
    if isinstance(path, InMemory):
        yield io.BytesIO(path.data), version or xxh3_128(path.data).hexdigest()
        return
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0))
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise (_changed(path) if version else InputError(f"{path}: {cause}")) from error
    try:
        before = os.fstat(descriptor)
        if not stat.S_ISREG(before.st_mode):
            raise InputError(f"{path}: no such file")
        if before.st_size <= SMALL_BYTES:
            data = os.read(descriptor, before.st_size)
            while more := os.read(descriptor, SMALL_BYTES):
                data += more
            yield io.BytesIO(data), _agreed(path, xxh3_128(data).hexdigest(), version)
            return
        with open(descriptor, "rb", closefd=False) as file:
            try:
                yield file, _agreed(path, _digest(file, before), version)
            finally:
                if _stamp(os.fstat(descriptor)) != _stamp(before):
                    raise _changed(path)
    finally:
        os.close(descriptor)


def _digest(file: BinaryIO, status: os.stat_result) -> str:
    if known := _digests.get(_stamp(status)):
        return known
    # A file that was only just written may change again without a new stamp.
    settled = abs(time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)) > CLOCK_NS
    state = xxh3_128()
    while block := file.read(SMALL_BYTES):
        state.update(block)
    if settled:
        _digests[_stamp(status)] = state.hexdigest()
    return state.hexdigest()


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _agreed(path: Path, found: str, expected: str) -> str:
    if expected and found != expected:
        raise _changed(path)
    return found


def _changed(path: Path) -> InputError:
    return InputError(f"{path}: it changed while it was in use. Run again.")


@dataclass(frozen=True, eq=False)
class Recording:
    source: Wave | Path  # (length, channels), or a file of them as 16-bit integers
    length: int
    polarity: Floats  # -1 for each channel that would cancel the first, 1 for the others
    own_rate: int
    own_length: int

    @property
    def channels(self) -> int:
        return len(self.polarity)

    @property
    def seconds(self) -> float:
        return self.own_length / self.own_rate

    def wave(self, first: int, stop: int) -> Wave:
        """(samples, channels)."""
        if not isinstance(self.source, Path):
            return self.source[first:stop]
        count = max(0, min(stop, self.length) - first) * self.channels
        flat = np.fromfile(self.source, np.int16, count, offset=2 * self.channels * min(first, self.length))
        return flat.reshape(-1, self.channels)

    def mono(self, first: int, stop: int, channel: int | None) -> NDArray[np.int16]:
        """One channel, or else the mean of all."""
        wave = self.wave(first, stop)
        if channel is None and self.channels > 1:
            return quantised(wave @ (self.polarity / self.channels))
        return quantised(wave[:, channel or 0])


# Of the long ones, since the cache checks all of an entry's bytes each time it is asked.
_stored: dict[tuple[str, int], Recording] = {}


def recording(path: Path, rate: int, version: str = "") -> Recording:
    """Of the file's bytes of that `version`, or without one of those that it holds now."""
    version = version or file_version(path)
    known = _stored.get((version, rate))
    if known and isinstance(known.source, Path):
        if known.source.is_relative_to(current().cache.folder) and known.source.exists():
            return known
    elif short := _short_recording(path, rate, version):
        return short
    _stored[version, rate] = _long_recording(path, rate, version)
    return _stored[version, rate]


@lru_cache(4096)
def seconds_in(path: Path, version: str) -> float:
    for (known_version, _), known in list(_stored.items()):
        if known_version == version:
            return known.seconds
    with opened(path, version) as (file, _):
        lengths, rates = zip(*((len(wave), rate) for wave, rate in checked_blocks(file)), strict=True)
    return float(sum(lengths) / rates[0])


def quantised(wave: Wave | Floats) -> NDArray[np.int16]:
    if wave.dtype != np.int16:
        wave = np.rint(wave).clip(-FULL_SCALE, FULL_SCALE - 1)
    return np.ascontiguousarray(wave, np.int16)


@cache
def reader_fingerprint() -> object:
    """Stands for the code that turns a file's bytes into samples."""
    sources = (f"audio/{name}.py" for name in ("__init__", "decoding", "headers", "recordings"))
    return [source_digest(*sources), library_version("av"), library_version("soxr")]


@lru_cache(4)  # timed rows of one file follow each other
def _short_recording(path: Path, rate: int, version: str) -> Recording | None:
    with opened(path, version) as (file, _):
        plain = _plain_block(file)
        if plain and plain.rate == rate:
            [(wave, own_rate)] = _checked([plain])
            own_length = len(wave)
        elif data := current().cache.data(
            "recording_short", [version, rate], partial(_decoded_if_short, file, rate), reader_fingerprint()
        ):
            channels, own_rate, own_length = _HEAD.unpack_from(data)
            wave = np.frombuffer(data, np.int16, offset=_HEAD.size).reshape(-1, channels)
        else:
            return None
    polarity = _polarity(_agreement(wave)) if wave.shape[1] > 1 else np.ones(1, np.float32)
    return Recording(wave, len(wave), polarity, own_rate, own_length)


def _decoded_if_short(file: BinaryIO, rate: int) -> bytes:
    waves, own_length = [], 0
    for wave, own_rate in checked_blocks(file):
        waves.append(wave)
        own_length += len(wave)
        if own_length > SHORT_SECONDS * own_rate:
            return b""
    whole: Floats = np.concatenate(waves)
    if own_rate != rate:
        whole = soxr.resample(whole.astype(np.float32, copy=False), own_rate, rate)
    return _HEAD.pack(whole.shape[1], own_rate, own_length) + quantised(whole).tobytes()


def _long_recording(path: Path, rate: int, version: str) -> Recording:
    def build(folder: Path) -> None:
        with opened(path, version) as (file, _):
            _store(_with_progress(file, f"Decoding {path.name}"), rate, folder)

    folder = current().cache.step("recording", [version, rate], build, reader_fingerprint())
    facts = load_arrays(folder)
    length = (folder / STORE).stat().st_size // (2 * len(facts["polarity"]))
    return Recording(folder / STORE, length, facts["polarity"], *facts["own"].tolist())


def _with_progress(file: BinaryIO, title: str) -> Iterator[Block]:
    size, done = file.seek(0, 2), 0
    with (current().progress if size > WAITING_BYTES else Progress()).task(title, size >> 20) as advance:
        for block in checked_blocks(file):
            yield block
            megabytes = max(done, file.tell() >> 20)
            advance(megabytes - done)
            done = megabytes


def _store(blocks: Iterable[Block], rate: int, folder: Path) -> None:
    resampler, own_length, agreement = None, 0, np.zeros(1)
    with (folder / STORE).open("wb") as store:
        for wave, own_rate in blocks:
            own_length, agreement = own_length + len(wave), agreement + _agreement(wave)
            if own_rate != rate:
                resampler = resampler or soxr.ResampleStream(own_rate, rate, wave.shape[1])
                wave = resampler.resample_chunk(np.ascontiguousarray(wave, np.float32))
            store.write(quantised(wave).data)
        if resampler:
            store.write(quantised(resampler.resample_chunk(np.zeros_like(wave[:0]), last=True)).data)
    save_arrays(folder, {"polarity": _polarity(agreement), "own": np.array([own_rate, own_length])})


def checked_blocks(file: BinaryIO) -> Iterator[Block]:
    """All of the file's audio, at its own rate, as far as it is fit for use."""
    plain = _plain_block(file)
    return _checked([plain] if plain else decode(file))


def _plain_block(file: BinaryIO) -> Block | None:
    plain = plain_samples(file.getvalue()) if isinstance(file, io.BytesIO) else None
    return Block(*plain) if plain else None


def _checked(blocks: Iterable[Block]) -> Iterator[Block]:
    length = overshoots = 0
    for block in blocks:
        wave, rate = block
        if rate < LEAST_RATE:
            raise UnusableAudio(f"its rate of {rate} Hz is under the least, {LEAST_RATE} Hz")
        if rate > HIGHEST_RATE:
            raise UnusableAudio(f"damaged: its header gives a rate of {rate} Hz")
        if wave.dtype != np.int16:
            if not np.isfinite(wave).all():
                place = length + np.isfinite(wave).all(axis=1).argmin()
                raise UnusableAudio(f"a sample is not finite at {place / rate:.2f} s")
            # Lossy codecs overshoot on clipped audio; more than that is audio on another scale.
            overshoots += int(np.count_nonzero(np.abs(wave) > 1.5 * FULL_SCALE)) // wave.shape[1]
        length += len(wave)
        yield block
    if not length:
        raise UnusableAudio("no samples")
    if overshoots > length / 1000:
        raise UnusableAudio("its samples go far past full scale. Scale them to lie within -1 and 1")


def _agreement(wave: Wave) -> Floats:
    """The product of the first channel with each."""
    floats = wave.astype(np.float32, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(floats[:, 0] @ floats)


def _polarity(agreement: Floats) -> Floats:
    return np.where(agreement < -agreement[0] / 2, -1, 1).astype(np.float32)
