"""Audacity's label tracks: start and end in seconds, then the label, separated by tabs."""

from pathlib import Path

from htkwrap.errors import InputError
from htkwrap.formats.clock import parse_seconds
from htkwrap.formats.lines import read_fields
from htkwrap.formats.text import UTF8
from htkwrap.formats.tiers import Interval


def read_audacity(path: Path, encoding: str = UTF8) -> list[Interval]:
    """In the order of time. A point label ends where it starts."""
    intervals = []
    for line, fields in read_fields(path, encoding, limit=2):
        # A line after a backslash holds the frequencies of the label above.
        if fields[0] == "\\":
            continue
        start, end, label = map(_unquoted, [*fields, "", ""][:3])
        try:
            first, last = (parse_seconds(time, decimal_comma="," in time) for time in (start, end))
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}. Expected a start, an end and a label.") from error
        intervals.append(Interval(first, last, label, line))
    return sorted(intervals)


def _unquoted(cell: str) -> str:
    """A spreadsheet puts quotation marks around some cells."""
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
