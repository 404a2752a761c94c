"""Finds the audio that a table's cells name, or that they hold."""

import json
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from htkwrap.audio import SUFFIXES
from htkwrap.core.errors import Findings
from htkwrap.data.files import common_folder, list_files
from htkwrap.formats.files import tidy
from htkwrap.formats.rows import as_uploaded, embedded_files, uploaded_name
from htkwrap.formats.table import Sheet, heading_name
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import file_digest, source_digest

SEARCHED_FILES = 200_000  # in a search for audio that is not where a table says
_ABSOLUTE = re.compile(r"[A-Za-z]:/|/")

INDEX = "index.json"


class NamedAudio(NamedTuple):
    id: str
    path: Path
    name: str = ""  # what the table calls an embedded file


def locate_audio(
    cells: Collection[str], folder: Path, named: bool, findings: Findings
) -> dict[str, NamedAudio]:
    """The file for each cell; it need not exist. `named` says that the recipe names `folder` as the audio's.

    A name that leads nowhere is never matched on its own, since a namesake may be another recording:
    one rule must serve all the names that it covers, and give each a file that no other has.
    """
    names = {cell: _name(cell, folder) for cell in cells}
    finder = _Finder(folder)
    found = {name: NamedAudio(name, path) for name in set(names.values()) if (path := finder.find(name))}
    lost = sorted(set(names.values()) - found.keys())
    relative = [name for name in lost if not _ABSOLUTE.match(name)]
    if named and relative and not found:
        found = finder.below(relative) or finder.moved(relative, {}, findings)
    # Where the folder exists, the path is of this machine, and the file is simply missing.
    foreign = [name for name in lost if _ABSOLUTE.match(name) and not os.path.isdir(posixpath.dirname(name))]  # noqa: PTH112
    if foreign:
        found |= finder.moved(foreign, found, findings)
    if named and foreign and not found:
        found = finder.below(foreign, by_last_part=True)
    found |= finder.uploaded([name for name in lost if name not in found], named, findings)
    return {cell: found.get(name, NamedAudio(name, folder / name)) for cell, name in names.items()}


def likely_folders(cells: Collection[str], start: Path) -> list[Path]:
    """Folders in or around `start` where most of the cells would find their audio, the likeliest first."""
    stems = {stem_of(name) for cell in cells for name in file_names(cell)}
    for files in audio_around(start):
        hits = [file for file in files if stem_of(file.name) in stems]
        folders = [folder for folder, _ in Counter(file.parent for file in hits).most_common(4)]
        if hits and (shared := common_folder([file.parent for file in hits])):
            folders += [
                above for folder in folders for above in folder.parents if above.is_relative_to(shared)
            ]
        ranks = {}
        for folder in dict.fromkeys(folders):
            paths = [each.path for each in locate_audio(cells, folder, True, Findings()).values()]
            if (count := sum(map(os.path.isfile, paths))) > len(paths) / 2:
                lossless = any(path.suffix.lower() in (".wav", ".flac") for path in paths)
                others = sum(file.is_relative_to(folder) for file in files) - count
                ranks[folder] = (count, lossless, -others, len(folder.parts))
        if ranks:
            return sorted(ranks, key=ranks.__getitem__, reverse=True)
    return []


def file_names(cell: str) -> list[str]:
    """What the file that a cell names may be called; first, before any upload."""
    path = posixpath.normpath(cell.replace("\\", "/"))
    return [name for name in (uploaded_name(path), posixpath.basename(path)) if name is not None]


def audio_around(start: Path) -> Iterator[list[Path]]:
    """The audio files below `start`, then below the folder above it, and so on, for three folders."""
    here = start.resolve()
    for root in [here, *here.parents[:-2][:2]]:
        yield [
            Path(folder, name)
            for folder, name in islice(_walk(root), SEARCHED_FILES)
            if stem_of(name) != _folded(name)
        ]


class _Finder:
    def __init__(self, folder: Path) -> None:
        self._folder, self._listing = folder, cache(_listing)

    def find(self, name: str) -> Path | None:
        """As Windows and macOS would: whatever the case and the form of accents. The extension may lack."""
        if os.path.isfile(path := self._folder / name):  # noqa: PTH113 (Path's raises on a name too long)
            return path
        *folders, last = name.split("/")
        path = Path("/") if name.startswith("/") else self._folder
        for part in filter(None, folders):
            spellings = self._listing(path).get(_folded(part), [])
            path /= spellings[0] if spellings and not os.path.isdir(path / part) else part  # noqa: PTH112
        files = [path / each for each in self._listing(path).get(_folded(last), [])]
        return _only_recording([file for file in files if file.is_file()], last)

    def below(self, names: list[str], by_last_part: bool = False) -> dict[str, NamedAudio]:
        """The names that end the path of just one recording anywhere below the folder."""
        files = defaultdict(list)
        for file in list_files(self._folder):
            if file.suffix in SUFFIXES:
                parts = _folded(file.relative).split("/")
                for first in range(len(parts)):
                    for ending in ("/".join(parts[first:]), stem_of("/".join(parts[first:]))):
                        files[ending].append(file.path)
        endings = {name: name.rpartition("/")[2] if by_last_part else name for name in names}
        if len(set(endings.values())) < len(endings):
            return {}
        return {
            name: NamedAudio(ending, path)
            for name, ending in endings.items()
            if (path := _only_recording(files[_folded(ending)], ending.rpartition("/")[2]))
        }

    def uploaded(self, names: list[str], below: bool, findings: Findings) -> dict[str, NamedAudio]:
        """Label Studio's uploads, where one upload and one recording in the folder have the same name."""
        originals = {name: original for name in names if (original := uploaded_name(name))}
        if not originals:
            return {}
        files, uses = defaultdict(list), Counter(map(_folded, originals.values()))
        for file in list_files(self._folder):
            if below or "/" not in file.relative:
                files[_folded(as_uploaded(posixpath.basename(file.relative)))].append(file)
        found = {
            name: NamedAudio(fitting[0].relative, fitting[0].path)
            for name, original in originals.items()
            if len(fitting := files[_folded(original)]) == 1 == uses[_folded(original)]
        }
        if found:
            findings.notice(
                self._folder,
                f"{len(found)} of Label Studio's uploads are matched by their original names, "
                f"as {min(found)} with {found[min(found)].id}.",
            )
        return found

    def moved(
        self, names: list[str], others: dict[str, NamedAudio], findings: Findings
    ) -> dict[str, NamedAudio]:
        """Paths from another machine: the folder stands for a beginning that they all share."""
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
            bare = any("/" not in each.id for each in found.values())
            same_folder = _folded(shared[cut - 1]) == _folded(self._folder.resolve().name)
            if bare and not same_folder and (others or len(found) < max(2, 0.9 * len(names))):
                break
            if found and taken.isdisjoint(each.path for each in found.values()):
                findings.notice(self._folder, f"stands for {prefix}")
                return found
            if cut < len(shared) and self._listing(self._folder / shared[cut]):
                return {}
        return self._moved_by_group(names, len(shared), others, findings)

    def _moved_by_group(
        self, names: list[str], depth: int, others: dict[str, NamedAudio], findings: Findings
    ) -> dict[str, NamedAudio]:
        """Tables that were joined from several machines have several beginnings."""
        groups = defaultdict(list)
        for name in names:
            groups["/".join(name.split("/")[:-1][: depth + 1])].append(name)
        if len(groups) == 1 or depth > 2:
            return {}
        found: dict[str, NamedAudio] = {}
        for group in groups.values():
            # The other groups count as other rows, even before they are found.
            found |= self.moved(group, others | {"": NamedAudio("", self._folder)}, findings)
        return found if len({each.path for each in found.values()}) == len(found) else {}


def _name(cell: str, folder: Path) -> str:
    name = posixpath.normpath(unicodedata.normalize("NFC", cell).replace("\\", "/"))
    return name.removeprefix(unicodedata.normalize("NFC", folder.absolute().as_posix()) + "/")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def stem_of(name: str) -> str:
    """Folded, and without an audio extension."""
    stem, suffix = posixpath.splitext(_folded(name))
    return stem if suffix in SUFFIXES else stem + suffix


def _listing(folder: Path) -> dict[str, list[str]]:
    """The folder's entries by their folded names, and audio by its stem too."""
    entries = defaultdict(list)
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (a Path for each entry is slow)
    except (OSError, ValueError):
        return {}
    for name in names:
        for key in {_folded(name), stem_of(name)}:
            entries[key].append(name)
    return entries


def _only_recording(files: list[Path], name: str) -> Path | None:
    """One recording may be there in several formats, and then the lossless one is taken."""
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


def embedded_column(sheet: Sheet, path_column: str | None) -> str | None:
    """The one that `path_column` names, as `audio` or `audio.path`; or the only one, if nothing has paths."""
    if path_column is None and "path" not in sheet.names and len(sheet.embedded) == 1:
        return sheet.embedded[0]
    meant = heading_name(path_column or "path").removesuffix(".bytes").removesuffix(".path")
    return next((each for each in sheet.embedded if heading_name(each) == meant), None)


def embedded_audio(sheet: Sheet, column: str) -> list[NamedAudio | None]:
    """Each row's file, if it holds one. Its id is its name, unless it has none or other audio has it too."""
    tables = {table: _unpacked(table, column) for table in dict.fromkeys(row.file for row in sheet.rows)}
    files = [tables[row.file][row.line - 1] for row in sheet.rows]
    namesakes = defaultdict(set)
    for file in filter(None, files):
        namesakes[file.name].add(file.path.name)
    return [
        file._replace(id=row.cells[heading_name(column)])
        if file and (not file.name or len(namesakes[file.name]) > 1)
        else file
        for row, file in zip(sheet.rows, files, strict=True)
    ]


def _unpacked(table: Path, column: str) -> list[NamedAudio | None]:
    code = source_digest("data/tables/paths.py", "formats/rows.py")
    key = [file_digest(table), column]
    folder = current().cache.step("embedded_audio", key, partial(_unpack, table, column), code)
    entries = json.loads((folder / INDEX).read_text("utf-8"))
    return [NamedAudio(name, folder / file, name) if file else None for name, file in entries]


def _unpack(table: Path, column: str, folder: Path) -> None:
    """Files are named by their content, so that no name in the table says where anything is written."""
    entries = []
    for name, content in embedded_files(table, column):
        suffix, file = posixpath.splitext(name)[1].lower(), ""
        if content is not None:
            file = xxh3_128_hexdigest(content) + (suffix if suffix in SUFFIXES else "")
            (folder / file).write_bytes(content)
        entries.append([tidy(name).replace("\\", "/"), file])
    (folder / INDEX).write_text(json.dumps(entries), "utf-8")
