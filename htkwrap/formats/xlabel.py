"""ESPS xlabel files, as in CMU ARCTIC: a header up to `#`, then each segment's end in seconds."""

from pathlib import Path

from htkwrap.errors import InputError
from htkwrap.formats.table import parse_number
from htkwrap.formats.text import UTF8, read_fields
from htkwrap.formats.tiers import Interval


def is_xlabel(path: Path, encoding: str = UTF8) -> bool:
    """HTK's label files have the same extension, but no header."""
    return any(fields == ["#"] for _, fields in read_fields(path, encoding))


def read_xlabel(path: Path, encoding: str = UTF8) -> list[Interval]:
    """The label is the first of the fields that the header's `separator` divides."""
    lines, separator = iter(read_fields(path, encoding, limit=2)), ";"
    for _, fields in lines:
        if fields == ["#"]:
            break
        if fields[0] == "separator" and fields[1:]:
            separator = fields[1]
    else:
        raise InputError(f"{path}: not an xlabel file, whose header ends with a line #")
    intervals, start = [], 0.0
    for number, fields in lines:
        try:
            end = parse_number(fields[0])
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}. Expected an end time, a number, a label.") from error
        intervals.append(Interval(start, end, "".join(fields[2:]).partition(separator)[0].strip(), number))
        start = end
    return intervals
