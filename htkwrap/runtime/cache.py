"""Results by content. A step appears whole or not at all, which is all that resuming and sharing need."""

import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from typing import NamedTuple, Self

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from xxhash import xxh3_128_digest

from htkwrap.core.arrays import Arrays
from htkwrap.core.errors import writing
from htkwrap.core.frames import unmap
from htkwrap.runtime.digests import code_digest, digest, file_digest

SEAL = ".seal"
CLOCK_TICK = 0.01  # seconds by which a file's time may lag
_ENTRY = re.compile(r"(?P<name>(?P<step>[a-z_]+)-[0-9a-f]{32})(\.partial)?")
_ADVICE = "prune the cache, or move it with HTKWRAP_CACHE"


class Entry(NamedTuple):
    step: str
    folder: Path
    size: int  # bytes
    idle_days: float


@dataclass(frozen=True)
class Cache:
    folder: Path
    opened: float = field(default_factory=time.time, compare=False)
    reused: set[str] = field(default_factory=set, compare=False)  # the steps found from before it was opened

    @classmethod
    def default(cls) -> Self:
        return cls(
            Path(os.environ.get("HTKWRAP_CACHE") or user_cache_path("htkwrap")).expanduser().absolute()
        )

    def step(
        self, name: str, key: object, build: Callable[[Path], object], fingerprint: object = None
    ) -> Path:
        """The folder that `build` fills, built only if it is absent or damaged.

        The `fingerprint` stands for the code that builds it. Without one, all of our code does.
        """
        entry = self._entry(name, key, fingerprint)
        with writing(self.folder, _ADVICE), self._lock(entry.name).acquire(poll_interval=0.01):
            if self._use(name, entry):
                return entry
            # After a failure the partial folder stays, with its logs, until the next attempt.
            partial = entry.with_suffix(".partial")
            for stale in (entry, partial):
                _remove(stale)
            partial.mkdir(parents=True)
            build(partial)
            (partial / SEAL).write_text(_seal(partial))
            partial.rename(entry)
        return entry

    def arrays(
        self, name: str, key: object, compute: Callable[[], Arrays], fingerprint: object = None
    ) -> Arrays:
        return load_arrays(self.step(name, key, lambda folder: save_arrays(folder, compute()), fingerprint))

    def data(self, name: str, key: object, compute: Callable[[], bytes], fingerprint: object = None) -> bytes:
        """A step that takes less time than a folder and a lock would: one file, with its seal in front.

        Two runs that write it at once write the same bytes, and a reader who comes too early computes them.
        """
        entry = self._entry(name, key, fingerprint)
        with suppress(OSError):
            sealed = entry.read_bytes()
            if sealed[:16] == xxh3_128_digest(data := sealed[16:]):
                if entry.stat().st_mtime < self.opened - CLOCK_TICK:
                    self.reused.add(name)
                os.utime(entry)
                return data
        data = compute()
        with writing(self.folder, _ADVICE):
            self._make_folder_for(entry)
            entry.write_bytes(xxh3_128_digest(data) + data)
        return data

    def find(self, name: str, key: object, fingerprint: object = None) -> Path | None:
        """The step's folder, if it has been built."""
        entry = self._entry(name, key, fingerprint)
        return entry if self._use(name, entry) else None

    def entries(self) -> list[Entry]:
        entries = []
        for folder in sorted(self.folder.glob("steps/*")):
            if match := _ENTRY.fullmatch(folder.name):
                with suppress(FileNotFoundError):  # a run has just finished it
                    size = sum(path.lstat().st_size for path in [*folder.rglob("*")] or [folder])
                    idle_days = (time.time() - folder.stat().st_mtime) / 86400
                    entries.append(Entry(match["step"], folder, size, idle_days))
        return entries

    def prune(self, idle_days: float) -> list[Entry]:
        """Removes, and returns, the entries unused for so long that no run is building."""
        removed = []
        for entry in self.entries():
            if entry.idle_days >= idle_days:
                # Windows refuses to remove a file that another run is reading.
                with (
                    suppress(Timeout, PermissionError),
                    self._lock(entry.folder.stem).acquire(blocking=False),
                ):
                    _remove(entry.folder)
                    removed.append(entry)
        return removed

    def _entry(self, name: str, key: object, fingerprint: object) -> Path:
        return self.folder / "steps" / f"{name}-{digest([fingerprint or code_digest(), key])}"

    def _make_folder_for(self, entry: Path) -> None:
        entry.parent.mkdir(parents=True, exist_ok=True)

    def _use(self, name: str, entry: Path) -> bool:
        if not _intact(entry):
            return False
        os.utime(entry)
        if (entry / SEAL).stat().st_mtime < self.opened - CLOCK_TICK:
            self.reused.add(name)
        return True

    def _lock(self, name: str) -> FileLock:
        return FileLock(self.folder / "locks" / name)


class Scratch(Cache):
    """For one call, in a folder of its own. It needs no locks or seals, and keeps only what needs a file."""

    def step(
        self, name: str, key: object, build: Callable[[Path], object], fingerprint: object = None
    ) -> Path:
        if not (entry := self._entry(name, key, fingerprint)).exists():
            with writing(self.folder, "make room for temporary files, or move them with TMPDIR"):
                build(partial := Path(mkdtemp(dir=self.folder)))
            with suppress(OSError):  # another worker was first
                partial.rename(entry)
        return entry

    def arrays(
        self, name: str, key: object, compute: Callable[[], Arrays], fingerprint: object = None
    ) -> Arrays:
        return compute()

    def _entry(self, name: str, key: object, fingerprint: object) -> Path:
        return self.folder / f"{name}-{digest([fingerprint, key])}"

    def _make_folder_for(self, entry: Path) -> None:
        """Make none, so that a worker that outlives a killed call cannot bring the folder back."""


def save_arrays(folder: Path, arrays: Arrays) -> None:
    for name, array in arrays.items():
        # Given a real file, NumPy loses the error of its last write, and a full disk would go unnoticed.
        with (folder / f"{name}.npy").open("wb") as file:
            np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)


def load_arrays(folder: Path) -> Arrays:
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        unmap()
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _seal(folder: Path) -> str:
    files = sorted(Path(root, name) for root, _, names in os.walk(folder) for name in names if name != SEAL)
    return digest([(str(path)[len(str(folder)) :], file_digest(path)) for path in files])


def _intact(entry: Path) -> bool:
    try:
        return (entry / SEAL).read_bytes() == _seal(entry).encode()
    except OSError:
        return False
