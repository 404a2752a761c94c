"""Audio that lies inside a Parquet table, unpacked into the cache."""

import json
import posixpath
from collections import defaultdict
from functools import partial
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from htkwrap.audio import SUFFIXES
from htkwrap.corpora.tables.paths import NamedAudio
from htkwrap.formats.parquet import embedded_files
from htkwrap.formats.table import Sheet, heading_name
from htkwrap.formats.text import tidy
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import file_digest, source_digest

INDEX = "index.json"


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
    code = source_digest("corpora/tables/embedded.py", "formats/parquet.py")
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
