"""A file's audio at one rate, with cheap access to any part of it.

What needs decoding or resampling is kept in the cache. A short file is read whole, a long one in parts.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.metadata import version as library_version
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soxr
from numpy.typing import NDArray

from htkwrap.arrays import Floats
from htkwrap.audio.decoding import FULL_SCALE, Block, Wave, decode
from htkwrap.audio.headers import UnusableAudio, plain_samples
from htkwrap.audio.versions import file_version, opened
from htkwrap.runtime.cache import load_arrays, save_arrays
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import source_digest
from htkwrap.runtime.progress import Progress

LEAST_RATE, HIGHEST_RATE = 8000, 768_000
SHORT_SECONDS = 60
WAITING_BYTES = 20 << 20  # a larger file takes long enough to show progress
STORE = "samples.i16"
_HEAD = struct.Struct("<3q")  # before a short recording's samples: channels, own rate and own length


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
    sources = (f"audio/{name}.py" for name in ("__init__", "clock", "decoding", "headers", "recordings"))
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
