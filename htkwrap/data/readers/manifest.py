"""The format `csv`: a table with one row for each utterance."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from typing import get_args

from htkwrap.data.audio import Clip
from htkwrap.data.labels import gender_name
from htkwrap.data.needs import needed_labels
from htkwrap.data.records import Utterance
from htkwrap.data.sources import Column, Source
from htkwrap.errors import Findings, InputError
from htkwrap.formats.table import MissingColumnError, Row, parse_number, sound_rows

LAYOUT = "a table with the columns path, emotion and speaker, and one row for each utterance"


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    table = _only_table(path, source) if path.is_dir() else path
    required = ["path", *needed_labels(source)]
    headings = {str(ours): theirs for ours, theirs in source.columns.items()}
    try:
        rows = sound_rows(table, required, findings, source.encoding, headings)
    except MissingColumnError as error:
        raise InputError(
            f"{error} Add the column, or name yours under `columns` in the recipe, as {{path: file name}}."
        ) from error

    locate = cache(partial(_locate, table.parent, findings))
    utterances = []
    for row in rows:
        where = f"{table}:{row.line}"
        values, faults = _values(row, required)
        for fault in faults:
            findings.fault(where, fault)
        if not faults:
            cells = dict.fromkeys(get_args(Column), "") | row.cells
            name, file = locate(cells["path"])
            clip = Clip(file, values.get("start", 0.0), values.get("end"))
            if clip.end is not None:
                name += f"@{clip.start:.10g}-{clip.end:.10g}"
            utterances.append(
                Utterance(
                    name,
                    (clip,),
                    " ".join(unicodedata.normalize("NFC", cells["speaker"]).split()),
                    where,
                    emotion=cells["emotion"],
                    gender=gender_name(cells["gender"]),
                    text=" ".join(unicodedata.normalize("NFC", cells["text"]).split()),
                    agreement=values.get("agreement"),
                    fields={k: v for k, v in row.cells.items() if k not in get_args(Column)},
                )
            )

    speakers = defaultdict(set)
    for utterance in utterances:
        speakers[utterance.id].add(utterance.speaker)
    return (replace(u, id=f"{u.id}#{u.speaker}") if len(speakers[u.id]) > 1 else u for u in utterances)


def read_clips(table: Path) -> list[Utterance]:
    """The rows of a table of audio to predict, in their order. Only `path` is required."""
    findings = Findings()
    utterances = list(read(Source(format="csv", path=str(table)), table, findings))
    findings.stop_on_faults()
    return utterances


def _only_table(folder: Path, source: Source) -> Path:
    tables = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in {".csv", ".tsv"}
        and not path.name.startswith((".", "~"))
        and not (source.speakers and path.resolve() == Path(source.speakers).resolve())
    ]
    if len(tables) != 1:
        found = ", ".join(table.name for table in tables) or "none"
        raise InputError(f"{folder}: expected one .csv or .tsv table, found {found}. Set `path` to {LAYOUT}.")
    return tables[0]


def _values(row: Row, required: list[str]) -> tuple[dict[str, float], list[str]]:
    """The row's numbers, and everything that is wrong with it."""
    faults = [f"the {name} cell is empty." for name in required if not row.cells[name]]
    if "\0" in row.cells["path"]:
        faults.append("the path holds a NUL character.")
    if bool(row.cells.get("start")) != bool(row.cells.get("end")):
        faults.append("give both start and end, or neither for the whole file.")
    values = {}
    for name in ("start", "end", "agreement", "gender"):
        try:
            if name == "gender":
                gender_name(row.cells.get(name, ""))
            elif row.cells.get(name):
                values[name] = _share(row) if name == "agreement" else row.number(name)
        except ValueError as error:
            faults.append(f"{name}: {error}.")
    start, end = values.get("start", 0), values.get("end", float("inf"))
    if not 0 <= start < end:
        faults.append(f"expected 0 <= start < end in seconds, found {start:g} and {end:g}.")
    return values, faults


def _share(row: Row) -> float:
    text = row.cells["agreement"]
    share = parse_number(text[:-1].replace(",", ".")) / 100 if text.endswith("%") else row.number("agreement")
    if not 0 <= share <= 1:
        raise ValueError(f"'{text}' is not a share: write it as 0.8 or as 80 %")
    return share


def _locate(folder: Path, findings: Findings, cell: str) -> tuple[str, Path]:
    """The id and the file for a path in the table. The file need not exist."""
    name = posixpath.normpath(cell.replace("\\", "/"))
    if Path(name).is_absolute() and Path(name).is_relative_to(folder.absolute()):
        name = Path(name).relative_to(folder.absolute()).as_posix()
    names = [name]
    if PureWindowsPath(name).drive:
        # The table was written on another machine: the end of its paths may still hold.
        names += [name.split("/", cut)[-1] for cut in range(1, name.count("/") + 1)]
    for tail in names:
        # macOS writes the ä of a file name as two characters, and a spreadsheet as one.
        for spelling in (tail, unicodedata.normalize("NFC", tail), unicodedata.normalize("NFD", tail)):
            if os.path.exists(folder / spelling):  # noqa: PTH110 (Path.exists raises on a name too long)
                if (
                    tail != name
                    and (notice := f"{folder}: stands for {name[: -len(tail)]}") not in findings.notices
                ):
                    findings.notices.append(notice)
                return unicodedata.normalize("NFC", tail), folder / spelling
    return unicodedata.normalize("NFC", name), folder / name
