"""Finds a corpus's audio files: all of those in a folder, or those that a table's cells name or hold."""

import codecs
import json
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

from xxhash import xxh3_128_hexdigest

from htkwrap.audio import SUFFIXES, VIDEO_SUFFIXES, is_audio
from htkwrap.core.errors import Findings, InputError
from htkwrap.formats.files import tidy
from htkwrap.formats.table import (
    Sheet,
    as_uploaded,
    find_uploaded_name,
    normalise_heading,
    read_embedded_files,
)
from htkwrap.runtime.cache import digest_file, digest_sources
from htkwrap.runtime.context import get_runtime

ALSO_TEXT = (".ts", ".mts", ".mod", ".sf")  # suffixes that audio shares with TypeScript and other text

Kind = TypeVar("Kind", bound=PurePath)


class File(NamedTuple):
    """One file of a corpus.

    It is kept as text, since making 25,000 `Path`s takes longer than listing TIMIT.
    """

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
    """Tell whether a file holds text. One that cannot be read does not, so that it is reported."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(8192)
    except OSError:
        return False
    return b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def list_files(root: Path) -> list[File]:
    """List the files below `root` that are not hidden, in an order that does not depend on the file system.

    Links are followed, to each folder once.
    """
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


def match_audio_names(
    files: Iterable[File], name: re.Pattern[str], findings: Findings
) -> Iterator[tuple[File, re.Match[str]]]:
    """Yield one audio file for each stem that fits `name`, with the match. Other audio is excluded."""
    first: dict[str, File] = {}
    for file in sorted(files, key=_rank_copy):
        if not file.is_audio:
            continue
        if not (match := name.fullmatch(file.stem)):
            findings.exclude(file.relative, "not named like the files of this corpus")
        elif (original := first.setdefault(file.stem.lower(), file)) is not file:
            findings.exclude(file.relative, f"a second copy of {original.relative}")
        else:
            yield file, match


def _rank_copy(file: File) -> tuple[bool, int, bool]:
    """Rank copies of a recording: sound before video, then the shallowest, and of those the WAV file."""
    return file.suffix in VIDEO_SUFFIXES, file.relative.count("/"), file.suffix != ".wav"


@contextmanager
def collect_faults(findings: Findings) -> Iterator[None]:
    """Turn an `InputError` within the block into faults, so that reading goes on with the next file."""
    try:
        yield
    except InputError as error:
        findings.faults.extend(error.args)


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def find_common_folder(folders: Sequence[Kind]) -> Kind | None:
    """Find the deepest folder that is, or holds, each of these."""
    distinct, around = set(folders), [folders[0], *folders[0].parents]
    return next(
        (folder for folder in around if all(other.is_relative_to(folder) for other in distinct)), None
    )


def make_relative(path: PurePath, start: PurePath) -> str:
    """Spell `path` from `start` with forward slashes, or whole if it is on another drive.

    Both must be resolved.
    """
    if (common := find_common_folder([start, path])) is None:
        return path.as_posix()
    return "/".join([".."] * len(start.relative_to(common).parts) + [*path.relative_to(common).parts]) or "."


def shorten_paths(files: Sequence[PurePath]) -> list[str]:
    """Spell each file's path from their common folder. If there is none, each drive counts as a folder."""
    if (common := find_common_folder([file.parent for file in files])) is not None:
        return [file.relative_to(common).as_posix() for file in files]
    return ["/".join([*re.findall(r"[^\\/:?]+", file.drive), *file.parts[1:]]) for file in files]


SEARCHED_FILES = 200_000  # in a search for audio that is not where a table says
_ABSOLUTE = re.compile(r"[A-Za-z]:/|/")

INDEX = "index.json"


class NamedAudio(NamedTuple):
    """The audio file that a cell stands for, with the id that its item gets."""

    id: str
    path: Path
    name: str = ""  # what the table calls an embedded file


def locate_audio(
    cells: Collection[str], folder: Path, named: bool, findings: Findings
) -> dict[str, NamedAudio]:
    """Find the file that each cell names. It need not exist. `named` says that the recipe named the `folder`.

    A name that leads nowhere is never matched on its own, since a namesake may be another recording:
    one rule must serve all the names that it covers, and give each a file that no other has.
    """
    names = {cell: _normalise_path(cell, folder) for cell in cells}
    finder = _Finder(folder)
    found = {name: NamedAudio(name, path) for name in set(names.values()) if (path := finder.find(name))}
    lost = sorted(set(names.values()) - found.keys())
    relative = [name for name in lost if not _ABSOLUTE.match(name)]
    if named and relative and not found:
        found = finder.find_below(relative) or finder.find_moved(relative, {}, findings)
    # Where the folder exists, the path is of this machine, and the file is simply missing.
    foreign = [name for name in lost if _ABSOLUTE.match(name) and not os.path.isdir(posixpath.dirname(name))]  # noqa: PTH112
    if foreign:
        found |= finder.find_moved(foreign, found, findings)
    if named and foreign and not found:
        found = finder.find_below(foreign, by_last_part=True)
    found |= finder.find_uploads([name for name in lost if name not in found], named, findings)
    return {cell: found.get(name, NamedAudio(name, folder / name)) for cell, name in names.items()}


def find_likely_folders(cells: Collection[str], start: Path) -> list[Path]:
    """Find folders in or around `start` where most cells would find their audio, the likeliest first."""
    stems = {fold_stem(name) for cell in cells for name in list_file_names(cell)}
    for files in search_for_audio(start):
        hits = [file for file in files if fold_stem(file.name) in stems]
        folders = [folder for folder, _ in Counter(file.parent for file in hits).most_common(4)]
        if hits and (shared := find_common_folder([file.parent for file in hits])):
            folders += [
                above for folder in folders for above in folder.parents if above.is_relative_to(shared)
            ]
        ranks = {}
        for folder in dict.fromkeys(folders):
            paths = [file.path for file in locate_audio(cells, folder, True, Findings()).values()]
            if (count := sum(map(os.path.isfile, paths))) > len(paths) / 2:
                lossless = any(path.suffix.lower() in (".wav", ".flac") for path in paths)
                others = sum(file.is_relative_to(folder) for file in files) - count
                ranks[folder] = (count, lossless, -others, len(folder.parts))
        if ranks:
            return sorted(ranks, key=ranks.__getitem__, reverse=True)
    return []


def list_file_names(cell: str) -> list[str]:
    """List what the file that a cell names may be called. Its name before any upload comes first."""
    path = posixpath.normpath(cell.replace("\\", "/"))
    return [name for name in (find_uploaded_name(path), posixpath.basename(path)) if name is not None]


def search_for_audio(start: Path) -> Iterator[list[Path]]:
    """Yield the audio files below `start`, and then those below each of the two folders above it."""
    here = start.resolve()
    for root in [here, *here.parents[:-2][:2]]:
        yield [
            Path(folder, name)
            for folder, name in islice(_walk(root), SEARCHED_FILES)
            if fold_stem(name) != _fold_name(name)
        ]


class _Finder:
    """Looks for a table's audio in one folder, by each of the ways in which a path can go astray."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._listing = folder, cache(_index_folder)

    def find(self, name: str) -> Path | None:
        """Find a file as Windows and macOS would, whatever its case and accents.

        The extension may be missing.
        """
        if os.path.isfile(path := self._folder / name):  # noqa: PTH113 (Path's raises on a name too long)
            return path
        *folders, last = name.split("/")
        path = Path("/") if name.startswith("/") else self._folder
        for part in filter(None, folders):
            spellings = self._listing(path).get(_fold_name(part), [])
            path /= spellings[0] if spellings and not os.path.isdir(path / part) else part  # noqa: PTH112
        files = [path / spelling for spelling in self._listing(path).get(_fold_name(last), [])]
        return _choose_only_recording([file for file in files if file.is_file()], last)

    def find_below(self, names: list[str], by_last_part: bool = False) -> dict[str, NamedAudio]:
        """Find the names that end the path of just one recording anywhere below the folder."""
        files = defaultdict(list)
        for file in list_files(self._folder):
            if file.suffix in SUFFIXES:
                parts = _fold_name(file.relative).split("/")
                for first in range(len(parts)):
                    for ending in ("/".join(parts[first:]), fold_stem("/".join(parts[first:]))):
                        files[ending].append(file.path)
        endings = {name: name.rpartition("/")[2] if by_last_part else name for name in names}
        if len(set(endings.values())) < len(endings):
            return {}
        return {
            name: NamedAudio(ending, path)
            for name, ending in endings.items()
            if (path := _choose_only_recording(files[_fold_name(ending)], ending.rpartition("/")[2]))
        }

    def find_uploads(self, names: list[str], below: bool, findings: Findings) -> dict[str, NamedAudio]:
        """Match Label Studio's uploads with the folder's recordings, where a name belongs to one of each."""
        originals = {name: original for name in names if (original := find_uploaded_name(name))}
        if not originals:
            return {}
        files, uses = defaultdict(list), Counter(map(_fold_name, originals.values()))
        for file in list_files(self._folder):
            if below or "/" not in file.relative:
                files[_fold_name(as_uploaded(posixpath.basename(file.relative)))].append(file)
        found = {
            name: NamedAudio(fitting[0].relative, fitting[0].path)
            for name, original in originals.items()
            if len(fitting := files[_fold_name(original)]) == 1 == uses[_fold_name(original)]
        }
        if found:
            findings.add_notice(
                self._folder,
                f"{len(found)} of Label Studio's uploads are matched by their original names, "
                f"as {min(found)} with {found[min(found)].id}.",
            )
        return found

    def find_moved(
        self, names: list[str], others: dict[str, NamedAudio], findings: Findings
    ) -> dict[str, NamedAudio]:
        """Match paths from another machine, by putting the folder in place of their common beginning."""
        levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
        shared = [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, levels)]
        taken = {other.path for other in others.values()}
        for cut in range(1, len(shared) + 1):
            prefix = "/".join(shared[:cut]) + "/"
            tails = {name: name.removeprefix(prefix) for name in names}
            found = {
                name: NamedAudio(tail, path) for name, tail in tails.items() if (path := self.find(tail))
            }
            # Where no folder's name agrees, the files' names are the only evidence, so all must agree.
            bare = any("/" not in file.id for file in found.values())
            same_folder = _fold_name(shared[cut - 1]) == _fold_name(self._folder.resolve().name)
            if bare and not same_folder and (others or len(found) < max(2, 0.9 * len(names))):
                break
            if found and taken.isdisjoint(file.path for file in found.values()):
                findings.add_notice(self._folder, f"stands for {prefix}")
                return found
            if cut < len(shared) and self._listing(self._folder / shared[cut]):
                return {}
        return self._find_moved_by_group(names, len(shared), others, findings)

    def _find_moved_by_group(
        self, names: list[str], depth: int, others: dict[str, NamedAudio], findings: Findings
    ) -> dict[str, NamedAudio]:
        """Match each group of paths with one beginning by itself.

        This serves a table that was joined from several machines.
        """
        groups = defaultdict(list)
        for name in names:
            groups["/".join(name.split("/")[:-1][: depth + 1])].append(name)
        if len(groups) == 1 or depth > 2:
            return {}
        found: dict[str, NamedAudio] = {}
        for group in groups.values():
            # The other groups count as other rows, even before they are found.
            found |= self.find_moved(group, others | {"": NamedAudio("", self._folder)}, findings)
        return found if len({file.path for file in found.values()}) == len(found) else {}


def _normalise_path(cell: str, folder: Path) -> str:
    name = posixpath.normpath(unicodedata.normalize("NFC", cell).replace("\\", "/"))
    return name.removeprefix(unicodedata.normalize("NFC", folder.absolute().as_posix()) + "/")


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def fold_stem(name: str) -> str:
    """Fold a name's case and accents, and drop any audio extension."""
    stem, suffix = posixpath.splitext(_fold_name(name))
    return stem if suffix in SUFFIXES else stem + suffix


def _index_folder(folder: Path) -> dict[str, list[str]]:
    """Index a folder's entries by their folded names, and audio by its stem too."""
    entries = defaultdict(list)
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (a Path for each entry is slow)
    except (OSError, ValueError):
        return {}
    for name in names:
        for key in {_fold_name(name), fold_stem(name)}:
            entries[key].append(name)
    return entries


def _choose_only_recording(files: list[Path], name: str) -> Path | None:
    """Return the one recording among the files, or None.

    If it is there in several formats, a lossless one is taken.
    """
    files = [file for file in files if name in (file.name, file.stem)] or files
    if len({(file.parent, file.stem) for file in files}) != 1:
        return None
    return min(files, key=lambda file: (file.suffix.lower() not in (".wav", ".flac"), file.name))


def _walk(root: Path) -> Iterator[tuple[str, str]]:
    for folder, folders, names in os.walk(root, followlinks=True):
        here = Path(folder).resolve()
        # A link that leads upwards would never end.
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not here.is_relative_to((here / name).resolve())
        )
        yield from ((folder, name) for name in ["", *sorted(names)] if not name.startswith("."))


def find_embedded_column(sheet: Sheet, path_column: str | None) -> str | None:
    """Find the column of embedded audio.

    It is the one that `path_column` names, or the only one if no column has paths.
    """
    if path_column is None and "path" not in sheet.names and len(sheet.embedded) == 1:
        return sheet.embedded[0]
    meant = normalise_heading(path_column or "path").removesuffix(".bytes").removesuffix(".path")
    return next((heading for heading in sheet.embedded if normalise_heading(heading) == meant), None)


def extract_embedded_audio(sheet: Sheet, column: str) -> list[NamedAudio | None]:
    """Extract each row's file, if it holds one.

    Its id is its name, unless it has none or shares it with another.
    """
    tables = {
        table: _unpack_into_cache(table, column) for table in dict.fromkeys(row.file for row in sheet.rows)
    }
    files = [tables[row.file][row.line - 1] for row in sheet.rows]
    namesakes = defaultdict(set)
    for file in filter(None, files):
        namesakes[file.name].add(file.path.name)
    return [
        file._replace(id=row.cells[normalise_heading(column)])
        if file and (not file.name or len(namesakes[file.name]) > 1)
        else file
        for row, file in zip(sheet.rows, files, strict=True)
    ]


def _unpack_into_cache(table: Path, column: str) -> list[NamedAudio | None]:
    code = digest_sources("data/files.py", "formats/table.py")
    key = [digest_file(table), column]
    folder = get_runtime().cache.step("embedded_audio", key, partial(_unpack, table, column), code)
    entries = json.loads((folder / INDEX).read_text("utf-8"))
    return [NamedAudio(name, folder / file, name) if file else None for name, file in entries]


def _unpack(table: Path, column: str, folder: Path) -> None:
    """Write out the files that a column holds.

    Each is named by a digest of its content, so that the table cannot say where anything goes.
    """
    entries = []
    for name, content in read_embedded_files(table, column):
        suffix, file = posixpath.splitext(name)[1].lower(), ""
        if content is not None:
            file = xxh3_128_hexdigest(content) + (suffix if suffix in SUFFIXES else "")
            (folder / file).write_bytes(content)
        entries.append([tidy(name).replace("\\", "/"), file])
    (folder / INDEX).write_text(json.dumps(entries), "utf-8")
