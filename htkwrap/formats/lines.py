"""A corpus's own text files, in the encoding that the recipe names."""

from pathlib import Path

from htkwrap.formats.text import UTF8, read_text

REMEDY = "Save it as UTF-8 (in a spreadsheet, as CSV UTF-8), or set corpus.encoding, such as to cp1252."


def read_lines(path: Path, encoding: str = UTF8) -> list[str]:
    """Every line, without its ending."""
    return read_text(path, encoding, REMEDY).split("\n")


def read_fields(path: Path, encoding: str = UTF8, limit: int = -1) -> list[tuple[int, list[str]]]:
    """Each line that is not empty, with its number, split at its first `limit` runs of blanks."""
    lines = enumerate(read_lines(path, encoding), 1)
    return [(number, fields) for number, line in lines if (fields := line.strip().split(None, limit))]
