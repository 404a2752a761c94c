"""Rows of text, from tables as people save them: delimited text, workbooks, JSON and Parquet."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from typing import Any

from htkwrap.errors import Findings, InputError
from htkwrap.formats import label_studio, parquet
from htkwrap.formats.files import read_bytes
from htkwrap.formats.text import REMEDY, read_text

DELIMITERS = ",;\t|"
Record = tuple[int, list[str]]  # the line where a row starts, and its cells

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
MAX_CELLS = 20_000_000  # in a sheet, or in JSON, where empty cells take no room on disk
_BETWEEN_VALUES = re.compile(r"[\s\ufeff,]*")


def delimited(path: Path, lines: list[str], top: int, delimiter: str) -> Iterator[Record]:
    """The rows from index `top` on that are not empty."""
    reader = csv.reader((line + "\n" for line in lines[top:]), delimiter=delimiter, skipinitialspace=True)
    line = top + 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}. Is a quotation mark left open?") from error


def well_formed(
    path: Path, header: list[str], body: list[Record], delimiter: str, findings: Findings
) -> Iterator[Record]:
    """The rows that have one cell for each heading. Each other becomes a fault."""
    named = max(place for place, heading in enumerate(header) if heading) + 1
    # An empty cell too many may come of a stray delimiter further left, unless every row has one.
    widest = max(len(header), min((len(cells) for _, cells in body), default=0))
    for line, cells in body:
        if any(_swallows_a_row(cell, delimiter, named) for cell in cells if "\n" in cell):
            findings.fault(f"{path}:{line}", "a quotation mark opens here and takes in the next row.")
        elif not named <= len(cells) <= widest or any(cells[named:]):
            findings.fault(
                f"{path}:{line}",
                f"{len(cells)} cells under {named} headings. Give each row one cell a column, "
                f"and put double quotes around any cell that holds {delimiter!r}.",
            )
        else:
            yield line, cells


def _swallows_a_row(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) >= width - 1 for line in cell.split("\n")[1:])


class Number(str):
    """The text of a cell that is typed as a number. Its point is decimal, whatever other cells say."""


def read_workbook(path: Path) -> dict[str, list[Record]]:
    """The rows that are not empty, of each sheet that is not hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets, merges = {}, path.suffix.lower() != ".ods"  # calamine does not know an ODS file's merged cells
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(read_bytes(path)))
        for name in (each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible):
            sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
            _within_limit(path, math.prod(edge + 1 for edge in sheet.end or (0, 0)))
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            # An error such as #REF! is kept as text, so that it cannot pass for an empty cell.
            rows = [[cell_text(getattr(cell, "value", cell)) for cell in row] for row in cells]
            # A cell that is merged downwards stands for each of its rows.
            for (top, left), (bottom, _) in (sheet.merged_cell_ranges or []) if merges else []:
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            sheets[name] = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
    except CalamineError as error:
        raise InputError(f"{path}: not readable as a workbook ({error}). Save it again.") from error
    return sheets


def read_parquet(path: Path) -> tuple[list[Record], list[str]]:
    """The headings, then the rows, numbered from 1; and the headings of embedded files.

    Such a file's cell holds its place, as `train:7`. The shard of a named split gets the column `set`.
    """
    rows, embedded = parquet.read_rows(path)
    shard = parquet.SHARD.match(path.name)
    for number, row in enumerate(rows, 1):
        row |= dict(_flattened({column: row[column] for column in embedded if column in row}))
        row |= dict.fromkeys(embedded, f"{path.stem}:{number}")
        if shard and "set" not in map(str.lower, row):
            row["set"] = shard["split"]
    return _under_headings(path, enumerate(rows, 1)), embedded


def read_json(path: Path, encoding: str) -> list[Record]:
    """The headings, then a row for each object: one a line, or all in one list, or all under their ids."""
    values = list(_json_values(path, read_text(path, encoding, REMEDY)))
    if len(values) == 1:
        whole = values[0][1]
        if isinstance(whole, dict) and len(lists := [v for v in whole.values() if _holds_objects(v)]) == 1:
            whole = lists[0]
        if isinstance(whole, dict) and _holds_objects(list(whole.values())):
            whole = [{"id": key} | row for key, row in whole.items()]
        if isinstance(whole, list):
            values = list(enumerate(whole, 1))
    for line, value in values:
        if not isinstance(value, dict):
            raise InputError(f'{path}:{line}: expected an object for each row, as {{"path": "a.wav"}}.')
    return _under_headings(
        path, [(line, row) for line, each in values for row in label_studio.task_rows(each)]
    )


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where = f"{path}:{getattr(error, 'lineno', line)}"
            raise InputError(f"{where}: not valid JSON: {getattr(error, 'msg', error)}.") from error
        yield line, value


def _holds_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _under_headings(path: Path, objects: Iterable[tuple[int, Mapping[str, Any]]]) -> list[Record]:
    rows = [(line, dict(_flattened(row))) for line, row in objects]
    headings = list(dict.fromkeys(heading for _, row in rows for heading in row))
    _within_limit(path, len(rows) * len(headings))
    body = [(line, [row.get(heading, "") for heading in headings]) for line, row in rows if any(row.values())]
    return [(1, headings), *body]


def _flattened(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """`{"audio": {"path": ...}}` has the heading `audio.path`."""
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < 4:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, cell_text(value)


def cell_text(value: object) -> str:
    match value:
        case None | bytes():
            return ""
        case float():
            return "" if math.isnan(value) else Number(repr(value).removesuffix(".0"))
        case timedelta():
            return f"{value.days} days {timedelta(0, value.seconds, value.microseconds)}"
        case [dict(), *_]:
            return json.dumps(value, default=str)
        case [only] if not isinstance(only, list):
            return cell_text(only)
    # JSON can spell half a character, which no file could be written with.
    return str(value).strip().encode(errors="replace").decode()


def _within_limit(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{path}: {cells:,} cells, empty ones included; the limit is {MAX_CELLS:,}. Use CSV."
        )
