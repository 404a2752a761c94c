"""Keeps computed results under a digest of their inputs and of the code that made them.

A step appears whole or not at all, which is all that resuming a run and sharing a cache need.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from typing import NamedTuple, Self

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from pydantic import BaseModel
from xxhash import xxh3_128, xxh3_128_digest

from htkwrap.core.arrays import Arrays
from htkwrap.core.errors import explain_full_disk
from htkwrap.core.frames import unmap_stores
from htkwrap.core.shipped import PACKAGE, TEMPLATES

PACKAGES = (
    "htkwrap",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "soundfile",
    "soxr",
    "av",
    "pandas",
    "matplotlib",
)


def compute_digest(value: object) -> str:
    """Digest plain data, arrays, dataclasses, and our sections and estimators.

    Anything else is a TypeError.
    """
    return xxh3_128(json.dumps(value, default=_to_plain_data).encode()).hexdigest()


def digest_file(path: Path) -> str:
    """Digest a file's bytes."""
    state = xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


@cache
def digest_code() -> str:
    """Digest all code and libraries that compute results, so that no cached result outlives them."""
    sources = [
        path
        for path in sorted(PACKAGE.rglob("*.py"))
        if not {"report", "cli"} & set(path.relative_to(PACKAGE).parts)
    ]
    libraries = {
        name: number for name, number in get_versions().items() if name not in ("pandas", "matplotlib")
    }
    templates = [path for path in sorted(TEMPLATES.glob("*.j2")) if ".html" not in path.suffixes]
    return compute_digest([libraries, list(map(digest_file, sources + templates))])


@cache
def digest_sources(*parts: str) -> str:
    """Digest some of the package's files and folders, as the fingerprint of what they compute."""
    paths = [path for part in parts for path in sorted((PACKAGE / part).rglob("*.py")) or [PACKAGE / part]]
    return compute_digest(list(map(digest_file, paths)))


def digest_report_code() -> str:
    """Digest the code that draws the report, which a whole run depends on beside `digest_code`."""
    sources = [*sorted(PACKAGE.glob("report/**/*.[pj][ys]")), *sorted(TEMPLATES.glob("*.html.j2"))]
    return compute_digest([get_versions(), list(map(digest_file, sources))])


@cache
def get_versions() -> dict[str, str]:
    """Return the installed versions of htkwrap and of the libraries that its results depend on."""
    return {name: version(name) for name in PACKAGES}


def _to_plain_data(value: object) -> object:
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return value.tolist()
        return [value.dtype.str, value.shape, xxh3_128(np.ravel(value).view(np.uint8).data).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "utterances"):  # a dataset
        return value.key  # type: ignore[attr-defined]
    if hasattr(value, "get_params") and type(value).__module__.startswith("htkwrap."):
        return [type(value).__name__, value.get_params(deep=False)]
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    raise TypeError(f"no digest for {type(value).__name__}")


SEAL = ".seal"
CLOCK_TICK = 0.01  # seconds by which a file's time may lag
_ENTRY = re.compile(r"(?P<name>(?P<step>[a-z_]+)-[0-9a-f]{32})(\.partial)?")
_ADVICE = "prune the cache, or move it with HTKWRAP_CACHE"


class Entry(NamedTuple):
    """One cached result, as `htkwrap cache` lists it."""

    step: str
    folder: Path
    size: int  # bytes
    idle_days: float


@dataclass(frozen=True)
class Cache:
    """A folder of computed results, which several runs may use at once."""

    folder: Path
    opened: float = field(default_factory=time.time, compare=False)
    reused: set[str] = field(default_factory=set, compare=False)  # the steps found from before it was opened

    @classmethod
    def default(cls) -> Self:
        """Open the cache that HTKWRAP_CACHE names, or else the one in the user's cache folder."""
        return cls(
            Path(os.environ.get("HTKWRAP_CACHE") or user_cache_path("htkwrap")).expanduser().absolute()
        )

    def step(
        self, name: str, key: object, build: Callable[[Path], object], fingerprint: object = None
    ) -> Path:
        """Return the folder that `build` fills. It is built only if it is absent or damaged.

        `key` holds everything that the result depends on, and `fingerprint` stands for the code that builds
        it. Without a fingerprint, all of our code does.
        """
        entry = self._locate_entry(name, key, fingerprint)
        with explain_full_disk(self.folder, _ADVICE), self._lock(entry.name).acquire(poll_interval=0.01):
            if self._use(name, entry):
                return entry
            # After a failure the partial folder stays, with its logs, until the next attempt.
            partial = entry.with_suffix(".partial")
            for stale in (entry, partial):
                _remove(stale)
            partial.mkdir(parents=True)
            build(partial)
            (partial / SEAL).write_text(_compute_seal(partial))
            partial.rename(entry)
        return entry

    def arrays(
        self, name: str, key: object, compute: Callable[[], Arrays], fingerprint: object = None
    ) -> Arrays:
        """Return the named arrays that `compute` gives, kept as a `step`."""
        return load_arrays(self.step(name, key, lambda folder: save_arrays(folder, compute()), fingerprint))

    def data(self, name: str, key: object, compute: Callable[[], bytes], fingerprint: object = None) -> bytes:
        """Return the bytes that `compute` gives, for a step too quick to be worth a folder and a lock.

        They are kept as one file, with a seal in front. Two runs that write it at once write the same bytes,
        and a reader who comes too early computes them.
        """
        entry = self._locate_entry(name, key, fingerprint)
        with suppress(OSError):
            sealed = entry.read_bytes()
            if sealed[:16] == xxh3_128_digest(data := sealed[16:]):
                if entry.stat().st_mtime < self.opened - CLOCK_TICK:
                    self.reused.add(name)
                os.utime(entry)
                return data
        data = compute()
        with explain_full_disk(self.folder, _ADVICE):
            self._make_folder_for(entry)
            entry.write_bytes(xxh3_128_digest(data) + data)
        return data

    def find(self, name: str, key: object, fingerprint: object = None) -> Path | None:
        """Return a step's folder if it has been built, or else None."""
        entry = self._locate_entry(name, key, fingerprint)
        return entry if self._use(name, entry) else None

    def list_entries(self) -> list[Entry]:
        """List every result in the cache."""
        entries = []
        for folder in sorted(self.folder.glob("steps/*")):
            if match := _ENTRY.fullmatch(folder.name):
                with suppress(FileNotFoundError):  # a run has just finished it
                    size = sum(path.lstat().st_size for path in [*folder.rglob("*")] or [folder])
                    idle_days = (time.time() - folder.stat().st_mtime) / 86400
                    entries.append(Entry(match["step"], folder, size, idle_days))
        return entries

    def prune(self, idle_days: float) -> list[Entry]:
        """Remove and return the entries that have been idle for so many days and that no run is building."""
        removed = []
        for entry in self.list_entries():
            if entry.idle_days >= idle_days:
                # Windows refuses to remove a file that another run is reading.
                with (
                    suppress(Timeout, PermissionError),
                    self._lock(entry.folder.stem).acquire(blocking=False),
                ):
                    _remove(entry.folder)
                    removed.append(entry)
        return removed

    def _locate_entry(self, name: str, key: object, fingerprint: object) -> Path:
        return self.folder / "steps" / f"{name}-{compute_digest([fingerprint or digest_code(), key])}"

    def _make_folder_for(self, entry: Path) -> None:
        entry.parent.mkdir(parents=True, exist_ok=True)

    def _use(self, name: str, entry: Path) -> bool:
        """Tell whether an entry is intact, and if so mark it as used."""
        if not _is_intact(entry):
            return False
        os.utime(entry)
        if (entry / SEAL).stat().st_mtime < self.opened - CLOCK_TICK:
            self.reused.add(name)
        return True

    def _lock(self, name: str) -> FileLock:
        return FileLock(self.folder / "locks" / name)


class Scratch(Cache):
    """A cache for one call, in a folder of its own.

    It needs no locks or seals, and keeps only what needs a file.
    """

    def step(
        self, name: str, key: object, build: Callable[[Path], object], fingerprint: object = None
    ) -> Path:
        if not (entry := self._locate_entry(name, key, fingerprint)).exists():
            with explain_full_disk(self.folder, "make room for temporary files, or move them with TMPDIR"):
                build(partial := Path(mkdtemp(dir=self.folder)))
            with suppress(OSError):  # another worker was first
                partial.rename(entry)
        return entry

    def arrays(
        self, name: str, key: object, compute: Callable[[], Arrays], fingerprint: object = None
    ) -> Arrays:
        return compute()

    def _locate_entry(self, name: str, key: object, fingerprint: object) -> Path:
        return self.folder / f"{name}-{compute_digest([fingerprint, key])}"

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
        unmap_stores()
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _compute_seal(folder: Path) -> str:
    """Digest the names and contents of a folder's files, so that damage shows."""
    files = sorted(Path(root, name) for root, _, names in os.walk(folder) for name in names if name != SEAL)
    return compute_digest([(str(path)[len(str(folder)) :], digest_file(path)) for path in files])


def _is_intact(entry: Path) -> bool:
    try:
        return (entry / SEAL).read_bytes() == _compute_seal(entry).encode()
    except OSError:
        return False
