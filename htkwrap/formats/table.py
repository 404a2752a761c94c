"""Tables as people save them, with the numbers and times in their cells."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from htkwrap.core.errors import Findings, InputError, suggestion
from htkwrap.formats.files import UTF8, read_lines, tidy
from htkwrap.formats.rows import (
    DELIMITERS,
    JSON,
    PARQUET,
    SHARD,
    WORKBOOKS,
    Number,
    Record,
    delimited,
    read_json,
    read_parquet,
    read_workbook,
    shards_in,
    well_formed,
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
    def __init__(self, path: Path, names: list[str]) -> None:
        super().__init__(f"{path}: several sheets have these columns: {', '.join(names)}. Set `sheet`.")
        self.names = names


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by heading, in lower case
    decimal_comma: bool = False  # whether the table has numbers such as 0,5
    file: Path = Path()

    @property
    def origin(self) -> str:
        return f"{self.file}:{self.line}"

    def number(self, heading: str) -> float:
        """Like `parse_number`, with the rest of the table to settle what 1,234 means."""
        return parse_number(self.cells[heading], decimal_comma=self.decimal_comma)


class Sheet(NamedTuple):
    origin: str  # the file and the line of its headings
    headings: list[str]  # as written
    rows: list[Row]
    embedded: Sequence[str] = ()  # the headings of columns that hold whole files

    @property
    def names(self) -> list[str]:
        """The headings as they key a row's cells."""
        return list(map(heading_name, self.headings))

    def require(self, headings: Iterable[str], remedy: str = "") -> None:
        names = set(self.names)
        if missing := [heading for heading in headings if heading_name(heading) not in names]:
            raise InputError(
                f"{self.origin}: no column headed {' or '.join(map(repr, missing))}. "
                f"The headings are: {', '.join(self.headings)[:300]}. {remedy}".strip()
            )


def parse_number(text: str, *, decimal_comma: bool = False) -> float:
    """A finite number with a decimal point or comma. The ValueError's message is for the user."""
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


def plain_number(text: str, *, decimal_comma: bool = False) -> str:
    """A number with a decimal point and an ASCII minus. Other text, `03` too, stays as it is."""
    if "," not in text and "\N{MINUS SIGN}" not in text:
        return text
    try:
        return repr(parse_number(text, decimal_comma=decimal_comma)).removesuffix(".0")
    except ValueError:
        return text


def heading_name(heading: str) -> str:
    return tidy(heading).lower()


def read_table(path: Path, required: Sequence[str], encoding: str = UTF8) -> list[Row]:
    """The rows below the first line that has the `required` columns."""
    findings = Findings()
    rows = sound_rows(path, required, findings, encoding)
    findings.raise_faults()
    return rows


def sound_rows(path: Path, required: Sequence[str], findings: Findings, encoding: str = UTF8) -> list[Row]:
    """Like `read_table`, but a malformed row is left out and becomes one of the `findings`."""
    sheet = read_sheet(path, required, findings, encoding)
    sheet.require(required)
    return sheet.rows


def read_sheet(
    path: Path, expected: Collection[str], findings: Findings, encoding: str = UTF8, name: str | None = None
) -> Sheet:
    """The table under the line with the most `expected` headings. `name` chooses a workbook's sheet.

    A folder of Parquet files is one table.
    """
    if path.is_dir() and (shards := shards_in(path)):
        return _from_shards(shards, findings)
    embedded: list[str] = []
    wanted, suffix, delimiter = set(map(heading_name, expected)), path.suffix.lower(), None
    if suffix in WORKBOOKS:
        records = _from_workbook(path, wanted, name)
    elif suffix in JSON:
        records = read_json(path, encoding)
    elif suffix in PARQUET:
        records, embedded = read_parquet(path)
    else:
        records, delimiter = _from_text(path, wanted, encoding)
    if not records or not any(records[0][1]):
        raise InputError(f"{path}: the table is empty.")
    (top, header), *body = records
    places = {heading_name(heading): place for place, heading in enumerate(header) if heading}
    if twice := [each for each, count in Counter(map(heading_name, header)).items() if each and count > 1]:
        raise InputError(f"{path}:{top}: two columns are headed '{twice[0]}'. Rename one.")

    # Tables that were joined end to end repeat their header.
    body = [(line, cells) for line, cells in body if cells != header]
    if delimiter:
        body = list(well_formed(path, header, body, delimiter, findings))
    decimal_comma = any(_has_decimal_comma(cell) for _, cells in body for cell in cells if "," in cell)
    if decimal_comma and not delimiter:
        body = [(line, list(map(_beside_decimal_commas, cells))) for line, cells in body]
    rows = [
        Row(line, {heading: cells[place] for heading, place in places.items()}, decimal_comma, path)
        for line, cells in body
    ]
    return Sheet(f"{path}:{top}", list(filter(None, header)), rows, embedded)


def _from_shards(shards: list[Path], findings: Findings) -> Sheet:
    sheets = [read_sheet(shard, (), findings) for shard in shards]
    # A nested value that no row of a shard has gives that shard no heading.
    outer = [{name.partition(".")[0] for name in sheet.names} for sheet in sheets]
    for shard, sheet, names in zip(shards, sheets, outer, strict=True):
        if (names, sheet.embedded) != (outer[0], sheets[0].embedded):
            raise InputError(
                f"{shard}: its columns are not those of {shards[0].name}. Set `path` to one table."
            )
    named = filter(None, (SHARD.match(shard.name) for shard in shards))
    for (split, count), present in Counter((each["split"], int(each["count"])) for each in named).items():
        if present != count:
            findings.notice(shards[0].parent, f"holds {present} shards of {split}, which has {count}.")
    headings = {heading_name(heading): heading for sheet in sheets for heading in sheet.headings}
    blank = dict.fromkeys(headings, "")
    rows = [row._replace(cells=blank | row.cells) for sheet in sheets for row in sheet.rows]
    return sheets[0]._replace(headings=list(headings.values()), rows=rows)


def _from_text(path: Path, wanted: set[str], encoding: str) -> tuple[list[Record], str]:
    lines = read_lines(path, encoding)
    if "\0" in lines[0]:
        raise InputError(
            f"{path}: not plain text. Save it as CSV UTF-8, or give a workbook its own extension."
        )
    candidates = [
        (_header_rank((index, cells), wanted), index, delimiter)
        for index, line in enumerate(lines[:HEADER_WITHIN])
        if not line.lower().lstrip('"').startswith("sep=")
        for delimiter in [delimiter for delimiter in DELIMITERS if delimiter in line] or [","]
        for _, cells in delimited(path, [line], 0, delimiter)
    ]
    _, top, delimiter = max(candidates, key=lambda candidate: candidate[0], default=((), len(lines), ","))
    return list(delimited(path, lines, top, delimiter)), delimiter


def _from_workbook(path: Path, wanted: set[str], name: str | None) -> list[Record]:
    sheets = read_workbook(path)
    if name is not None and name not in sheets:
        raise InputError(f"{path}: no sheet '{name}'. {suggestion(name, sheets)}")
    headers = {
        title: max(records[:HEADER_WITHIN], key=lambda record: _header_rank(record, wanted))
        for title, records in sheets.items()
        if records and name in (None, title)
    }
    if not headers:
        return []
    hits = {title: _header_rank(header, wanted)[0] for title, header in headers.items()}
    first, *rivals = [title for title in hits if hits[title] == max(hits.values())]
    if rivals and hits[first]:
        raise SeveralSheetsError(path, [first, *rivals])
    return [record for record in sheets[first] if record[0] >= headers[first][0]]


def _header_rank(record: Record, wanted: set[str]) -> tuple[int, bool, int, int]:
    """Rank a row as a candidate for the header. The highest is taken."""
    line, cells = record
    filled = list(filter(None, cells))
    known_headings = len(wanted.intersection(map(heading_name, filled[:HEADER_WITHIN])))
    is_more_than_a_title, earliness = len(filled) > 1, -line
    return known_headings, is_more_than_a_title, earliness, len(filled)


def _has_decimal_comma(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell)) and not _GROUPED.fullmatch(cell)


def _beside_decimal_commas(cell: str) -> str:
    """The number 1.234 must not pass for thousands."""
    return cell.replace(".", ",") if isinstance(cell, Number) and _GROUPED.fullmatch(cell) else cell


def parse_seconds(text: str, *, per_second: float = 1, decimal_comma: bool = False) -> float:
    """Of `83.5`, `1:23.5`, `00:01:23,500`, `0 days 00:01:23.500000` or `83500 ms`.

    A bare number counts `per_second` units to the second. The ValueError's message is for the user.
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
