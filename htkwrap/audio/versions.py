"""Which bytes a file holds, so that nothing is computed from other bytes than those its key names."""

import io
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128

from htkwrap.errors import InputError

SMALL_BYTES = 1 << 20  # such a file is read at once, and what is decoded is what was digested
CLOCK_NS = 2_000_000_000  # the coarsest that file systems keep
_digests: dict[tuple[int, ...], str] = {}  # of larger files, by their stamps


class InMemory(type(Path())):  # type: ignore[misc]
    """Stands where a file's path would, and holds the bytes itself."""

    data = b""  # as its parent has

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
