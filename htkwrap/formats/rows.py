"""Reads the rows of CSV, Excel, JSON and Parquet files, and of Label Studio's exports."""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from typing import Any

from htkwrap.core.errors import Findings, InputError
from htkwrap.formats.files import REMEDY, read_bytes, read_text

_UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-(?P<name>[^/]+)$")

PARQUET = (".parquet", ".pq")
SHARD = re.compile(r"(?P<split>.+?)-\d{5}-of-(?P<count>\d{5})")
FILES_AT_ONCE = 4
BUFFER_BYTES = 1 << 20

DELIMITERS = ",;\t|"
Record = tuple[int, list[str]]  # the line where a row starts, and its cells

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
MAX_CELLS = 20_000_000  # in a sheet, or in JSON, where empty cells take no room on disk
_BETWEEN_VALUES = re.compile(r"[\s\ufeff,]*")


def uploaded_name(path: str) -> str | None:
    """`a.wav`, of `/data/upload/3/da844010-a.wav`."""
    return match["name"] if (match := _UPLOAD.search(path)) else None


def as_uploaded(name: str) -> str:
    """An upload's name has underscores for blanks, and loses other punctuation."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def task_rows(task: dict[str, Any]) -> list[dict[str, Any]]:
    """As in its CSV: a row for each annotation, and a column for each control. Other objects stay whole."""
    match task:
        case {"data": dict(), "annotations": list(annotations), **rest} if all(
            isinstance(annotation, dict) and isinstance(annotation.get("result"), list)
            for annotation in annotations
        ):
            row = {"data": task["data"], **rest}
            kept = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
            return [row | {"annotator": each.get("completed_by")} | _controls(each) for each in kept] or [row]
    return [task]


def _controls(annotation: dict[str, Any]) -> dict[str, list[Any]]:
    controls: dict[str, list[Any]] = defaultdict(list)
    for result in annotation["result"]:
        match result:
            case {"from_name": str(name), "value": {"choices": list(choices)} as value} if "end" not in value:
                controls[name] += choices
            case {"from_name": str(name), "value": value}:
                controls[name].append(value)
    return controls


def shards_in(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.iterdir() if file.name[0] not in "._~")
    return [file for file in files if file.suffix.lower() in PARQUET and file.is_file()]


def read_rows(path: Path) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows, with classes by name; and the columns that hold files, whose bytes are not read."""
    with _opened(path) as file:
        binary = [
            leaf.path
            for leaf in file.schema
            if (leaf.physical_type, leaf.logical_type.type) == ("BYTE_ARRAY", "NONE")
        ]
        others = [leaf.path for leaf in file.schema if leaf.path not in binary]
        rows = file.read(others, use_threads=False).to_pylist()
        classes = _class_names(path, file.schema_arrow.metadata or {})
    for number, row in enumerate(rows, 1):
        for column in classes.keys() & row.keys():
            row[column] = _named(row[column], classes[column], f"{path}:{number}: {column}")
    columns = [leaf.removesuffix(".bytes") for leaf in binary]
    return rows, [column for column in columns if "." not in column]


def embedded_files(path: Path, column: str) -> Iterator[tuple[str, bytes | None]]:
    """Each row's file: its name, if it has one, and its bytes. Only a page of them is held at a time."""
    with _opened(path) as file:
        for batch in file.iter_batches(FILES_AT_ONCE, columns=[column], use_threads=False):
            for cell in batch.column(0).to_pylist():
                yield (str(cell.get("path") or ""), cell["bytes"]) if isinstance(cell, dict) else ("", cell)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path}: not readable as Parquet ({error})") from error


def _class_names(path: Path, metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Of each `ClassLabel`, and each list of them."""
    try:
        features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features") or {}
        inner = {
            column: feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            for column, feature in features.items()
        }
        return {
            column: list(feature["names"])
            for column, feature in inner.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (ValueError, AttributeError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: its metadata `huggingface` is damaged. Save it again.") from error


def _named(value: object, names: list[str], where: str) -> object:
    if isinstance(value, list):
        return [_named(each, names, where) for each in value]
    if not isinstance(value, int):
        return value
    if not -1 <= value < len(names):
        raise InputError(f"{where} is {value}, but the file names only {len(names)} classes.")
    return None if value == -1 else names[value]  # -1 is the hub's mark for no label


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
    rows, embedded = read_rows(path)
    shard = SHARD.match(path.name)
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
    return _under_headings(path, [(line, row) for line, each in values for row in task_rows(each)])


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
