"""Reads tables as people save them: CSV, Excel, JSON, Parquet and Label Studio's exports.

Each kind of file is first read as records of text. `read_sheet` then finds the header among them, and the
`parse_` functions read the numbers and times in the cells.
"""

import csv
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.formats.files import REMEDY, UTF8, read_bytes, read_lines, read_text, tidy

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


def find_uploaded_name(path: str) -> str | None:
    """Return the original name of a file that was uploaded to Label Studio, or None for any other path.

    >>> find_uploaded_name("/data/upload/3/da844010-a.wav")
    'a.wav'
    """
    return match["name"] if (match := _UPLOAD.search(path)) else None


def as_uploaded(name: str) -> str:
    """Spell a file name as Label Studio does: with underscores for blanks, and no other punctuation."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def flatten_task(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Turn a Label Studio task into rows as in its CSV.

    Each annotation gives a row, and each control a column.

    Any other object is returned as one row.
    """
    match task:
        case {"data": dict(), "annotations": list(annotations), **rest} if all(
            isinstance(annotation, dict) and isinstance(annotation.get("result"), list)
            for annotation in annotations
        ):
            row = {"data": task["data"], **rest}
            kept = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
            return [
                row | {"annotator": annotation.get("completed_by")} | _collect_controls(annotation)
                for annotation in kept
            ] or [row]
    return [task]


def _collect_controls(annotation: dict[str, Any]) -> dict[str, list[Any]]:
    controls: dict[str, list[Any]] = defaultdict(list)
    for result in annotation["result"]:
        match result:
            case {"from_name": str(name), "value": {"choices": list(choices)} as value} if "end" not in value:
                controls[name] += choices
            case {"from_name": str(name), "value": value}:
                controls[name].append(value)
    return controls


def list_shards(folder: Path) -> list[Path]:
    """List the Parquet files in a folder."""
    files = sorted(file for file in folder.iterdir() if file.name[0] not in "._~")
    return [file for file in files if file.suffix.lower() in PARQUET and file.is_file()]


def _read_parquet_rows(path: Path) -> tuple[list[dict[str, Any]], list[str]]:
    """Read a Parquet file's rows, with classes by name.

    Also name the columns of embedded files, which stay unread.
    """
    with _open_parquet(path) as file:
        binary = [
            leaf.path
            for leaf in file.schema
            if (leaf.physical_type, leaf.logical_type.type) == ("BYTE_ARRAY", "NONE")
        ]
        others = [leaf.path for leaf in file.schema if leaf.path not in binary]
        rows = file.read(others, use_threads=False).to_pylist()
        classes = _read_class_names(path, file.schema_arrow.metadata or {})
    for number, row in enumerate(rows, 1):
        for column in classes.keys() & row.keys():
            row[column] = _name_classes(row[column], classes[column], f"{path}:{number}: {column}")
    columns = [leaf.removesuffix(".bytes") for leaf in binary]
    return rows, [column for column in columns if "." not in column]


def read_embedded_files(path: Path, column: str) -> Iterator[tuple[str, bytes | None]]:
    """Yield the name, if any, and the bytes of each row's file. Only a few of them are held at a time."""
    with _open_parquet(path) as file:
        for batch in file.iter_batches(FILES_AT_ONCE, columns=[column], use_threads=False):
            for cell in batch.column(0).to_pylist():
                yield (str(cell.get("path") or ""), cell["bytes"]) if isinstance(cell, dict) else ("", cell)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path}: not readable as Parquet ({error})") from error


def _read_class_names(path: Path, metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Read the names of the classes of each column that Hugging Face's metadata marks as a `ClassLabel`."""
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


def _name_classes(value: object, names: list[str], where: str) -> object:
    if isinstance(value, list):
        return [_name_classes(code, names, where) for code in value]
    if not isinstance(value, int):
        return value
    if not -1 <= value < len(names):
        raise InputError(f"{where} is {value}, but the file names only {len(names)} classes.")
    return None if value == -1 else names[value]  # -1 is the hub's mark for no label


def split_delimited(path: Path, lines: list[str], top: int, delimiter: str) -> Iterator[Record]:
    """Split the lines from index `top` on into cells, and yield the rows that are not empty."""
    reader = csv.reader((line + "\n" for line in lines[top:]), delimiter=delimiter, skipinitialspace=True)
    line = top + 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}. Is a quotation mark left open?") from error


def keep_well_formed(
    path: Path, header: list[str], body: list[Record], delimiter: str, findings: Findings
) -> Iterator[Record]:
    """Yield the rows that have one cell for each heading, and record a fault for every other row."""
    named = max(place for place, heading in enumerate(header) if heading) + 1
    # An empty cell too many may come of a stray delimiter further left, unless every row has one.
    widest = max(len(header), min((len(cells) for _, cells in body), default=0))
    for line, cells in body:
        if any(_swallows_a_row(cell, delimiter, named) for cell in cells if "\n" in cell):
            findings.add_fault(f"{path}:{line}", "a quotation mark opens here and takes in the next row.")
        elif not named <= len(cells) <= widest or any(cells[named:]):
            findings.add_fault(
                f"{path}:{line}",
                f"{len(cells)} cells under {named} headings. Give each row one cell a column, "
                f"and put double quotes around any cell that holds {delimiter!r}.",
            )
        else:
            yield line, cells


def _swallows_a_row(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) >= width - 1 for line in cell.split("\n")[1:])


class NumberCell(str):
    """The text of a cell that is typed as a number. Its point is decimal, whatever other cells say."""


def read_workbook(path: Path) -> dict[str, list[Record]]:
    """Read the rows that are not empty, of each sheet that is not hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets, merges = {}, path.suffix.lower() != ".ods"  # calamine does not know an ODS file's merged cells
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(read_bytes(path)))
        for name in (
            metadata.name for metadata in book.sheets_metadata if metadata.visible == SheetVisibleEnum.Visible
        ):
            sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
            _check_cell_count(path, math.prod(edge + 1 for edge in sheet.end or (0, 0)))
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            # An error such as #REF! is kept as text, so that it cannot pass for an empty cell.
            rows = [[format_cell(getattr(cell, "value", cell)) for cell in row] for row in cells]
            # A cell that is merged downwards stands for each of its rows.
            for (top, left), (bottom, _) in (sheet.merged_cell_ranges or []) if merges else []:
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            sheets[name] = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
    except CalamineError as error:
        raise InputError(f"{path}: not readable as a workbook ({error}). Save it again.") from error
    return sheets


def read_parquet(path: Path) -> tuple[list[Record], list[str]]:
    """Read a Parquet file. Return its headings and rows, numbered from 1, and the headings of embedded files.

    Such a file's cell holds its place, as `train:7`. The shard of a named split gets the column `set`.
    """
    rows, embedded = _read_parquet_rows(path)
    shard = SHARD.match(path.name)
    for number, row in enumerate(rows, 1):
        row |= dict(_flatten({column: row[column] for column in embedded if column in row}))
        row |= dict.fromkeys(embedded, f"{path.stem}:{number}")
        if shard and "set" not in map(str.lower, row):
            row["set"] = shard["split"]
    return _objects_to_records(path, enumerate(rows, 1)), embedded


def read_json(path: Path, encoding: str) -> list[Record]:
    """Read the headings and a row for each object.

    Objects may be one a line, in one list, or under their ids.
    """
    values = list(_parse_json_values(path, read_text(path, encoding, REMEDY)))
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
    return _objects_to_records(path, [(line, row) for line, task in values for row in flatten_task(task)])


def _parse_json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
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
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _objects_to_records(path: Path, objects: Iterable[tuple[int, Mapping[str, Any]]]) -> list[Record]:
    rows = [(line, dict(_flatten(row))) for line, row in objects]
    headings = list(dict.fromkeys(heading for _, row in rows for heading in row))
    _check_cell_count(path, len(rows) * len(headings))
    body = [(line, [row.get(heading, "") for heading in headings]) for line, row in rows if any(row.values())]
    return [(1, headings), *body]


def _flatten(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield an object's cells by heading. `{"audio": {"path": ...}}` has the heading `audio.path`."""
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < 4:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, format_cell(value)


def format_cell(value: object) -> str:
    """Turn any typed cell into the text that a CSV file would have."""
    match value:
        case None | bytes():
            return ""
        case float():
            return "" if math.isnan(value) else NumberCell(repr(value).removesuffix(".0"))
        case timedelta():
            return f"{value.days} days {timedelta(0, value.seconds, value.microseconds)}"
        case [dict(), *_]:
            return json.dumps(value, default=str)
        case [only] if not isinstance(only, list):
            return format_cell(only)
    # JSON can spell half a character, which no file could be written with.
    return str(value).strip().encode(errors="replace").decode()


def _check_cell_count(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{path}: {cells:,} cells, empty ones included; the limit is {MAX_CELLS:,}. Use CSV."
        )


SUFFIXES = (".csv", ".tsv", *WORKBOOKS, *JSON, *PARQUET)
HEADER_WITHIN = 100  # lines and columns
MISSING = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "--undefined--"}  # for a number
_FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789+-.,"}
_AS_ASCII = _FULL_WIDTH | {0x2212: ord("-"), 0x2019: ord("'")}
_BARE = re.compile(r"-?\d{1,20}(\.\d+)?(e[-+]?\d\d?)?", re.ASCII)
_PLAIN = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,.' ])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")

_CLOCK = re.compile(
    r"(?:(?P<days>\d{1,4}) days?,? )?(?:(?P<hours>\d{1,4}):(?=[0-5]?\d:))?(?P<minutes>\d{1,5}):"
    r"(?P<seconds>[0-5]?\d(?:[.,]\d+)?)",
    re.ASCII,
)
_WITH_UNIT = re.compile(r"(?P<number>.*\d)\s*(?P<unit>ms|s|sec)", re.IGNORECASE)


class SeveralSheetsError(InputError):
    """A workbook has several sheets with the expected columns, so the user must choose."""

    def __init__(self, path: Path, names: list[str]) -> None:
        super().__init__(f"{path}: several sheets have these columns: {', '.join(names)}. Set `sheet`.")
        self.names = names


class Row(NamedTuple):
    """One row of a table, with the file and line that it came from."""

    line: int
    cells: dict[str, str]  # by heading, in lower case
    decimal_comma: bool = False  # whether the table has numbers such as 0,5
    file: Path = Path()

    @property
    def origin(self) -> str:
        return f"{self.file}:{self.line}"

    def number(self, heading: str) -> float:
        """Parse a cell as a number, with the rest of the table to settle what 1,234 means."""
        return parse_number(self.cells[heading], decimal_comma=self.decimal_comma)


class Sheet(NamedTuple):
    """A whole table, as read from any kind of file."""

    origin: str  # the file and the line of its headings
    headings: list[str]  # as written
    rows: list[Row]
    embedded: Sequence[str] = ()  # the headings of columns that hold whole files

    @property
    def names(self) -> list[str]:
        """The headings as they key a row's cells."""
        return list(map(normalise_heading, self.headings))

    def require(self, headings: Iterable[str], remedy: str = "") -> None:
        """Raise an `InputError` unless the table has all of these headings."""
        names = set(self.names)
        if missing := [heading for heading in headings if normalise_heading(heading) not in names]:
            raise InputError(
                f"{self.origin}: no column headed {' or '.join(map(repr, missing))}. "
                f"The headings are: {', '.join(self.headings)[:300]}. {remedy}".strip()
            )


def parse_number(text: str, *, decimal_comma: bool = False) -> float:
    """Parse a finite number with a decimal point or comma. The ValueError's message is written for the user.

    >>> parse_number("0,5"), parse_number("1,234.5")
    (0.5, 1234.5)
    """
    if _BARE.fullmatch(text) and not decimal_comma:
        return float(text)
    digits = " ".join(text.translate(_AS_ASCII).split())
    if grouped := _GROUPED.fullmatch(digits):
        if not _PLAIN.fullmatch(digits):
            digits = digits.replace(grouped["mark"], "")
        elif (grouped["mark"] == ",") != decimal_comma:
            raise ValueError(
                f"'{text}' is ambiguous: write {digits}0 for a fraction, "
                f"or {digits.replace(grouped['mark'], '')} for thousands"
            )
    if not _PLAIN.fullmatch(digits) or not math.isfinite(value := float(digits.replace(",", "."))):
        raise ValueError(f"'{text[:40]}' is not a finite number")
    return value


def normalise_number(text: str, *, decimal_comma: bool = False) -> str:
    """Respell a number with a decimal point and an ASCII minus. Other text, `03` too, stays as it is."""
    if "," not in text and "\N{MINUS SIGN}" not in text:
        return text
    try:
        return repr(parse_number(text, decimal_comma=decimal_comma)).removesuffix(".0")
    except ValueError:
        return text


def normalise_heading(heading: str) -> str:
    return tidy(heading).lower()


def read_table(path: Path, required: Sequence[str], encoding: str = UTF8) -> list[Row]:
    """Read the rows below the first line that has the `required` columns. A malformed row is an error."""
    findings = Findings()
    rows = read_sound_rows(path, required, findings, encoding)
    findings.raise_faults()
    return rows


def read_sound_rows(
    path: Path, required: Sequence[str], findings: Findings, encoding: str = UTF8
) -> list[Row]:
    """Read a table as `read_table` does, but leave out a malformed row and record it in `findings`."""
    sheet = read_sheet(path, required, findings, encoding)
    sheet.require(required)
    return sheet.rows


def read_sheet(
    path: Path, expected: Collection[str], findings: Findings, encoding: str = UTF8, name: str | None = None
) -> Sheet:
    """Read the table under the line with the most `expected` headings. `name` chooses a workbook's sheet.

    A folder of Parquet files is one table.
    """
    if path.is_dir() and (shards := list_shards(path)):
        return _read_shards(shards, findings)
    embedded: list[str] = []
    wanted, suffix, delimiter = set(map(normalise_heading, expected)), path.suffix.lower(), None
    if suffix in WORKBOOKS:
        records = _choose_sheet(path, wanted, name)
    elif suffix in JSON:
        records = read_json(path, encoding)
    elif suffix in PARQUET:
        records, embedded = read_parquet(path)
    else:
        records, delimiter = _read_delimited(path, wanted, encoding)
    if not records or not any(records[0][1]):
        raise InputError(f"{path}: the table is empty.")
    (top, header), *body = records
    columns = {normalise_heading(heading): place for place, heading in enumerate(header) if heading}
    if twice := [
        heading for heading, count in Counter(map(normalise_heading, header)).items() if heading and count > 1
    ]:
        raise InputError(f"{path}:{top}: two columns are headed '{twice[0]}'. Rename one.")

    # Tables that were joined end to end repeat their header.
    body = [(line, cells) for line, cells in body if cells != header]
    if delimiter:
        body = list(keep_well_formed(path, header, body, delimiter, findings))
    decimal_comma = any(_has_decimal_comma(cell) for _, cells in body for cell in cells if "," in cell)
    if decimal_comma and not delimiter:
        body = [(line, list(map(_use_decimal_comma, cells))) for line, cells in body]
    rows = [
        Row(line, {heading: cells[place] for heading, place in columns.items()}, decimal_comma, path)
        for line, cells in body
    ]
    return Sheet(f"{path}:{top}", list(filter(None, header)), rows, embedded)


def _read_shards(shards: list[Path], findings: Findings) -> Sheet:
    sheets = [read_sheet(shard, (), findings) for shard in shards]
    # A nested value that no row of a shard has gives that shard no heading.
    outer = [{name.partition(".")[0] for name in sheet.names} for sheet in sheets]
    for shard, sheet, names in zip(shards, sheets, outer, strict=True):
        if (names, sheet.embedded) != (outer[0], sheets[0].embedded):
            raise InputError(
                f"{shard}: its columns are not those of {shards[0].name}. Set `path` to one table."
            )
    named = filter(None, (SHARD.match(shard.name) for shard in shards))
    for (split, count), present in Counter((match["split"], int(match["count"])) for match in named).items():
        if present != count:
            findings.add_notice(shards[0].parent, f"holds {present} shards of {split}, which has {count}.")
    headings = {normalise_heading(heading): heading for sheet in sheets for heading in sheet.headings}
    blank = dict.fromkeys(headings, "")
    rows = [row._replace(cells=blank | row.cells) for sheet in sheets for row in sheet.rows]
    return sheets[0]._replace(headings=list(headings.values()), rows=rows)


def _read_delimited(path: Path, wanted: set[str], encoding: str) -> tuple[list[Record], str]:
    lines = read_lines(path, encoding)
    if "\0" in lines[0]:
        raise InputError(
            f"{path}: not plain text. Save it as CSV UTF-8, or give a workbook its own extension."
        )
    candidates = [
        (_rank_as_header((index, cells), wanted), index, delimiter)
        for index, line in enumerate(lines[:HEADER_WITHIN])
        if not line.lower().lstrip('"').startswith("sep=")
        for delimiter in [delimiter for delimiter in DELIMITERS if delimiter in line] or [","]
        for _, cells in split_delimited(path, [line], 0, delimiter)
    ]
    _, top, delimiter = max(candidates, key=lambda candidate: candidate[0], default=((), len(lines), ","))
    return list(split_delimited(path, lines, top, delimiter)), delimiter


def _choose_sheet(path: Path, wanted: set[str], name: str | None) -> list[Record]:
    sheets = read_workbook(path)
    if name is not None and name not in sheets:
        raise InputError(f"{path}: no sheet '{name}'. {suggest(name, sheets)}")
    headers = {
        title: max(records[:HEADER_WITHIN], key=lambda record: _rank_as_header(record, wanted))
        for title, records in sheets.items()
        if records and name in (None, title)
    }
    if not headers:
        return []
    hits = {title: _rank_as_header(header, wanted)[0] for title, header in headers.items()}
    first, *rivals = [title for title in hits if hits[title] == max(hits.values())]
    if rivals and hits[first]:
        raise SeveralSheetsError(path, [first, *rivals])
    return [record for record in sheets[first] if record[0] >= headers[first][0]]


def _rank_as_header(record: Record, wanted: set[str]) -> tuple[int, bool, int, int]:
    """Rank a row as a candidate for the header. The highest is taken."""
    line, cells = record
    filled = list(filter(None, cells))
    known_headings = len(wanted.intersection(map(normalise_heading, filled[:HEADER_WITHIN])))
    is_more_than_a_title, earliness = len(filled) > 1, -line
    return known_headings, is_more_than_a_title, earliness, len(filled)


def _has_decimal_comma(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell)) and not _GROUPED.fullmatch(cell)


def _use_decimal_comma(cell: str) -> str:
    """Respell a typed number such as 1.234 with a comma, so that it does not pass for thousands."""
    return cell.replace(".", ",") if isinstance(cell, NumberCell) and _GROUPED.fullmatch(cell) else cell


def parse_seconds(text: str, *, per_second: float = 1, decimal_comma: bool = False) -> float:
    """Parse a time such as `83.5`, `1:23.5`, `00:01:23,500`, `0 days 00:01:23.500000` or `83500 ms`.

    A bare number counts `per_second` units to the second. The ValueError's message is written for the user.

    >>> parse_seconds("1:23.5"), parse_seconds("83500 ms")
    (83.5, 83.5)
    """
    if text == "0 days":
        return 0.0
    if clock := _CLOCK.fullmatch(text):
        hours = 24 * int(clock["days"] or 0) + int(clock["hours"] or 0)
        return round(60 * (60 * hours + int(clock["minutes"])) + float(clock["seconds"].replace(",", ".")), 9)
    if ":" in text:
        raise ValueError(f"'{text[:40]}' is not a time: write seconds, or a clock time such as 1:23.5")
    if measured := _WITH_UNIT.fullmatch(text):
        text, per_second = measured["number"], 1000 if measured["unit"].lower() == "ms" else 1
    return parse_number(text, decimal_comma=decimal_comma) / per_second
