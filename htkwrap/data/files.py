"""The files of a corpus folder, in an order that does not depend on the file system."""

import codecs
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

from htkwrap.audio import SUFFIXES, VIDEO_SUFFIXES, is_audio
from htkwrap.core.errors import Findings, InputError

ALSO_TEXT = (".ts", ".mts", ".mod", ".sf")  # suffixes that audio shares with TypeScript and other text

Kind = TypeVar("Kind", bound=PurePath)


class File(NamedTuple):
    """Kept as text, since making a Path of each of TIMIT's 25,000 files takes longer than listing them."""

    location: str
    relative: str  # to the corpus folder, with forward slashes
    folder: str  # the name of the one that holds it
    stem: str
    suffix: str  # in lower case

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def is_audio(self) -> bool:
        if self.suffix in ALSO_TEXT:
            return not _is_text(self.path)
        return self.suffix in SUFFIXES if self.suffix else is_audio(self.path)


def _is_text(path: Path) -> bool:
    """A file that cannot be read is not, so that it is reported and not passed over."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(8192)
    except OSError:
        return False
    return b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def list_files(root: Path) -> list[File]:
    """Everything below `root` that is not hidden. Links are followed, to each folder once."""
    if not root.is_dir():
        raise InputError(f"{root}: expected a folder.")
    files, visited = [], set()
    for folder, folders, names in os.walk(root, onerror=_refuse, followlinks=True):
        here = Path(folder)
        if (real := here.resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        for name in names:
            stem, dot, suffix = name.rpartition(".") if "." in name else (name, "", "")
            if not name.startswith("."):
                # It becomes an id, so it must be text even if the name is not UTF-8.
                relative = unicodedata.normalize(
                    "NFC", os.fsencode(prefix + name).decode(errors="backslashreplace")
                )
                files.append(File(folder + os.sep + name, relative, here.name, stem, dot + suffix.lower()))
    return sorted(files, key=lambda file: file.relative)


def named_audio(
    files: Iterable[File], name: re.Pattern[str], findings: Findings
) -> Iterator[tuple[File, re.Match[str]]]:
    """One audio file for each stem that fits `name`. Other audio is excluded."""
    first: dict[str, File] = {}
    for file in sorted(files, key=_preference):
        if not file.is_audio:
            continue
        if not (match := name.fullmatch(file.stem)):
            findings.exclude(file.relative, "not named like the files of this corpus")
        elif (original := first.setdefault(file.stem.lower(), file)) is not file:
            findings.exclude(file.relative, f"a second copy of {original.relative}")
        else:
            yield file, match


def _preference(file: File) -> tuple[bool, int, bool]:
    """Among copies: a sound file before a video, then the shallowest, and of those the WAV file."""
    return file.suffix in VIDEO_SUFFIXES, file.relative.count("/"), file.suffix != ".wav"


@contextmanager
def noting(findings: Findings) -> Iterator[None]:
    """Turns an unusable file into faults, so that reading goes on with the next."""
    try:
        yield
    except InputError as error:
        findings.faults.extend(error.args)


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def common_folder(folders: Sequence[Kind]) -> Kind | None:
    """The deepest one that is, or holds, each of these."""
    distinct, around = set(folders), [folders[0], *folders[0].parents]
    return next((each for each in around if all(other.is_relative_to(each) for other in distinct)), None)


def relative_path(path: PurePath, start: PurePath) -> str:
    """With forward slashes, or the whole path if it is on another drive. Both must be resolved."""
    if (common := common_folder([start, path])) is None:
        return path.as_posix()
    return "/".join([".."] * len(start.relative_to(common).parts) + [*path.relative_to(common).parts]) or "."


def short_names(files: Sequence[PurePath]) -> list[str]:
    """Each file's path from their common folder. If there is none, each drive counts as a folder."""
    if (common := common_folder([file.parent for file in files])) is not None:
        return [file.relative_to(common).as_posix() for file in files]
    return ["/".join([*re.findall(r"[^\\/:?]+", file.drive), *file.parts[1:]]) for file in files]
