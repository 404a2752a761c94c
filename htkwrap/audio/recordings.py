"""Gives cheap access to any part of a file's audio at one rate, and notices if the file changes meanwhile.

Whatever needs decoding is kept in the cache. A short file is read whole, a long one in parts.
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
from typing import BinaryIO, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray
from xxhash import xxh3_128

from htkwrap.audio.decoding import BLOCK, FULL_SCALE, Block, Wave, decode
from htkwrap.audio.headers import Layout, UnusableAudio, locate_plain_samples
from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.runtime.cache import digest_sources, load_arrays, save_arrays
from htkwrap.runtime.context import get_runtime
from htkwrap.runtime.progress import Progress

SMALL_BYTES = 1 << 20  # such a file is read at once, and what is decoded is what was digested
CLOCK_NS = 2_000_000_000  # the coarsest that file systems keep
_digests: dict[tuple[int, ...], str] = {}  # of larger files, by their stamps

LEAST_RATE, HIGHEST_RATE = 8000, 768_000
SHORT_SECONDS = 60
WAITING_BYTES = 20 << 20  # a larger file takes long enough to show progress
STORE = "samples.i16"
_MONO = np.ones(1, np.float32)  # the polarity of a single channel
_HEAD = struct.Struct("<3q")  # before a short recording's samples: channels, own rate and own length


class InMemory(type(Path())):  # type: ignore[misc]
    """A path that holds its file's bytes itself, so that a caller's array can stand wherever a file does."""

    data = b""  # for the paths that pathlib derives from this one, such as its folder

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "InMemory":
        path = cls(name)
        path.data = data
        return path

    def __reduce__(self) -> tuple[object, ...]:
        return InMemory.from_bytes, (str(self), self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InMemory) and (str(self), self.data) == (str(other), other.data)

    def __hash__(self) -> int:
        return hash(str(self))


def read_version(path: Path) -> str:
    """Return a file's version, which is the digest of its bytes."""
    with open_audio(path) as (_, version):
        return version


@contextmanager
def open_audio(path: Path, version: str = "") -> Iterator[tuple[BinaryIO, str]]:
    """Yield the open file and its version.

    It must be the `version` given, and stay so until the block ends.
    """
    if isinstance(path, InMemory):
        yield io.BytesIO(path.data), version or xxh3_128(path.data).hexdigest()
        return
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0))
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise (_make_changed_error(path) if version else InputError(f"{path}: {cause}")) from error
    try:
        before = os.fstat(descriptor)
        if not stat.S_ISREG(before.st_mode):
            raise InputError(f"{path}: no such file")
        if before.st_size <= SMALL_BYTES:
            data = os.read(descriptor, before.st_size)
            while len(data) < before.st_size and (more := os.read(descriptor, SMALL_BYTES)):
                data += more
            yield io.BytesIO(data), _require_version(path, xxh3_128(data).hexdigest(), version)
            return
        with open(descriptor, "rb", closefd=False) as file:
            try:
                yield file, _require_version(path, _digest_large_file(file, before), version)
            finally:
                if _get_stamp(os.fstat(descriptor)) != _get_stamp(before):
                    raise _make_changed_error(path)
    finally:
        os.close(descriptor)


def _digest_large_file(file: BinaryIO, status: os.stat_result) -> str:
    if known := _digests.get(_get_stamp(status)):
        return known
    # A file that was only just written may change again without a new stamp.
    settled = abs(time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)) > CLOCK_NS
    state = xxh3_128()
    while block := file.read(SMALL_BYTES):
        state.update(block)
    if settled:
        _digests[_get_stamp(status)] = state.hexdigest()
    return state.hexdigest()


def _has_settled(file: BinaryIO) -> bool:
    """Tell whether a large file's stamp now vouches for its bytes, so that opening it again is cheap."""
    return _get_stamp(os.fstat(file.fileno())) in _digests


def _get_stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _require_version(path: Path, found: str, expected: str) -> str:
    if expected and found != expected:
        raise _make_changed_error(path)
    return found


def _make_changed_error(path: Path) -> InputError:
    return InputError(f"{path}: it changed while it was in use. Run again.")


class PlainFile(NamedTuple):
    """A long file whose samples need no decoding, and so are read where they lie."""

    path: Path
    version: str
    layout: Layout


@dataclass(frozen=True, eq=False)
class DecodedAudio:
    """All of a file's samples at one rate: in memory if they are few, and otherwise on disk."""

    source: Wave | PlainFile | Path  # (length, channels); a path is the cache's file of 16-bit integers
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

    def read_channels(self, first: int, stop: int) -> Wave:
        """Read the samples from `first` up to `stop`, as (samples, channels)."""
        if isinstance(self.source, np.ndarray):
            return self.source[first:stop]
        if isinstance(self.source, PlainFile):
            with open_audio(self.source.path, self.source.version) as (file, _):
                return self.source.layout.read(file, first, stop)
        count = max(0, min(stop, self.length) - first) * self.channels
        flat = np.fromfile(self.source, np.int16, count, offset=2 * self.channels * min(first, self.length))
        return flat.reshape(-1, self.channels)

    def read_mono(self, first: int, stop: int, channel: int | None) -> NDArray[np.int16]:
        """Read one channel's samples from `first` up to `stop`, or with no channel the mean of all."""
        wave = self.read_channels(first, stop)
        if channel is None and self.channels > 1:
            return quantise(wave @ (self.polarity / self.channels))
        return quantise(wave[:, channel or 0])


# Of the long ones, since the cache checks all of an entry's bytes each time it is asked.
_stored: dict[tuple[str, int], DecodedAudio] = {}


def decode_file(path: Path, rate: int, version: str = "") -> DecodedAudio:
    """Return the audio of a file's bytes of that `version`, or without one of those that it holds now."""
    version = version or read_version(path)
    known = _stored.get((version, rate))
    if known and isinstance(known.source, Path):
        if known.source.is_relative_to(get_runtime().cache.folder) and known.source.exists():
            return known
    elif quick := _decode_if_quick(path, rate, version):
        return quick
    _stored[version, rate] = _decode_long_file(path, rate, version)
    return _stored[version, rate]


@lru_cache(4096)
def count_seconds(path: Path, version: str) -> float:
    """Count the seconds of audio in a file, by decoding it unless that has been done."""
    for (known_version, _), known in list(_stored.items()):
        if known_version == version:
            return known.seconds
    with open_audio(path, version) as (file, _):
        lengths, rates = zip(*((len(wave), rate) for wave, rate in read_blocks(file)), strict=True)
    return float(sum(lengths) / rates[0])


def quantise(wave: Wave | Floats) -> NDArray[np.int16]:
    """Round and clip samples on the 16-bit scale to 16-bit integers."""
    if wave.dtype != np.int16:
        wave = np.rint(wave).clip(-FULL_SCALE, FULL_SCALE - 1)
    return np.ascontiguousarray(wave, np.int16)


@cache
def fingerprint_reader() -> object:
    """Make what stands in cache keys for the code that turns a file's bytes into samples."""
    sources = (f"audio/{name}.py" for name in ("__init__", "decoding", "headers", "recordings"))
    return [digest_sources(*sources), library_version("av"), library_version("soxr")]


@lru_cache(4)  # timed rows of one file follow each other
def _decode_if_quick(path: Path, rate: int, version: str) -> DecodedAudio | None:
    """Return the audio of a file that is short or plain, or None if it needs a file in the cache."""
    with open_audio(path, version) as (file, _):
        plain = locate_plain_samples(file)
        if plain and plain.rate == rate and plain.size and isinstance(file, io.BytesIO):
            wave, own_rate, own_length = plain.read(file, 0, plain.length), rate, plain.length
        elif plain and plain.rate == rate and plain.size and plain.channels == 1 and _has_settled(file):
            return DecodedAudio(PlainFile(path, version, plain), plain.length, _MONO, rate, plain.length)
        elif data := get_runtime().cache.data(
            "recording_short",
            [version, rate],
            partial(_decode_to_bytes_if_short, file, rate),
            fingerprint_reader(),
        ):
            channels, own_rate, own_length = _HEAD.unpack_from(data)
            wave = np.frombuffer(data, np.int16, offset=_HEAD.size).reshape(-1, channels)
        else:
            return None
    polarity = _find_polarity(_correlate_with_first(wave)) if wave.shape[1] > 1 else _MONO
    return DecodedAudio(wave, len(wave), polarity, own_rate, own_length)


def _decode_to_bytes_if_short(file: BinaryIO, rate: int) -> bytes:
    waves, own_length = [], 0
    for wave, own_rate in read_blocks(file):
        waves.append(wave)
        own_length += len(wave)
        if own_length > SHORT_SECONDS * own_rate:
            return b""
    whole: Floats = np.concatenate(waves)
    if own_rate != rate:
        whole = soxr.resample(whole.astype(np.float32, copy=False), own_rate, rate)
    return _HEAD.pack(whole.shape[1], own_rate, own_length) + quantise(whole).tobytes()


def _decode_long_file(path: Path, rate: int, version: str) -> DecodedAudio:
    def build(folder: Path) -> None:
        with open_audio(path, version) as (file, _):
            _write_store(_read_with_progress(file, f"Decoding {path.name}"), rate, folder)

    folder = get_runtime().cache.step("recording", [version, rate], build, fingerprint_reader())
    facts = load_arrays(folder)
    length = (folder / STORE).stat().st_size // (2 * len(facts["polarity"]))
    return DecodedAudio(folder / STORE, length, facts["polarity"], *facts["own"].tolist())


def _read_with_progress(file: BinaryIO, title: str) -> Iterator[Block]:
    size, done = file.seek(0, 2), 0
    with (get_runtime().progress if size > WAITING_BYTES else Progress()).task(title, size >> 20) as advance:
        for block in read_blocks(file):
            yield block
            megabytes = max(done, file.tell() >> 20)
            advance(megabytes - done)
            done = megabytes


def _write_store(blocks: Iterable[Block], rate: int, folder: Path) -> None:
    resampler, own_length, agreement = None, 0, np.zeros(1)
    with (folder / STORE).open("wb") as store:
        for wave, own_rate in blocks:
            own_length, agreement = own_length + len(wave), agreement + _correlate_with_first(wave)
            if own_rate != rate:
                resampler = resampler or soxr.ResampleStream(own_rate, rate, wave.shape[1])
                wave = resampler.resample_chunk(np.ascontiguousarray(wave, np.float32))
            store.write(quantise(wave).data)
        if resampler:
            store.write(quantise(resampler.resample_chunk(np.zeros_like(wave[:0]), last=True)).data)
    save_arrays(folder, {"polarity": _find_polarity(agreement), "own": np.array([own_rate, own_length])})


def read_blocks(file: BinaryIO) -> Iterator[Block]:
    """Yield all of a file's audio at its own rate, and raise `UnusableAudio` where it is unfit for use."""
    if plain := locate_plain_samples(file):
        starts = range(0, plain.length, BLOCK)
        return _check_blocks(Block(plain.read(file, first, first + BLOCK), plain.rate) for first in starts)
    return _check_blocks(decode(file))


def _check_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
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


def _correlate_with_first(wave: Wave) -> Floats:
    """Return the dot product of the first channel with each channel."""
    floats = wave.astype(np.float32, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(floats[:, 0] @ floats)


def _find_polarity(agreement: Floats) -> Floats:
    return np.where(agreement < -agreement[0] / 2, -1, 1).astype(np.float32)
