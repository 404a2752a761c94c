"""Audacity's label tracks: start and end in seconds, then the label, separated by tabs."""

import re
from pathlib import Path

from htkwrap.errors import InputError
from htkwrap.formats.clock import parse_seconds
from htkwrap.formats.text import UTF8, printable, read_lines
from htkwrap.formats.tiers import Interval, Tiers

# A spreadsheet or an editor may have put something else in the place of the tabs.
_SEPARATORS = (r" *\t *", r" *; *", r" +", r" *, *")


def read_audacity(path: Path, encoding: str = UTF8) -> list[Interval]:
    """In the order of time. A point label ends where it starts."""
    intervals = []
    for line, text in enumerate(read_lines(path, encoding), 1):
        # A line after a backslash holds the frequencies of the label above.
        if not text.strip(' \t\xa0,;"') or text.lstrip('"').startswith("\\"):
            continue
        readings = (
            _interval(re.split(separator, text.strip(), maxsplit=2), line) for separator in _SEPARATORS
        )
        if not (interval := next(filter(None, readings), None)):
            raise InputError(
                f"{path}:{line}: expected a start and an end in seconds, and a label: {text[:60]!r}"
            )
        intervals.append(interval)
    return sorted(intervals)


def audacity_text(tiers: Tiers) -> str:
    """A label file is one track, so with several tiers each label has its tier's name in front."""
    labels = [
        (start, end, f"{name}: {label}" if len(tiers) > 1 else label)
        for name, spans in tiers.items()
        for start, end, label in spans
    ]
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{' '.join(printable(label).split())}\n"
        for start, end, label in sorted(labels)
    )


def _interval(cells: list[str], line: int) -> Interval | None:
    start, end, label = (_unquoted(cell.strip().rstrip(",;\t")) for cell in [*cells, "", ""][:3])
    try:
        first, last = (parse_seconds(time, decimal_comma="," in time) for time in (start, end))
    except ValueError:
        return None
    return Interval(first, last, label, line)


def _unquoted(cell: str) -> str:
    """A spreadsheet puts quotation marks around some cells."""
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
