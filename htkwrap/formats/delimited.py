"""Text tables as people and spreadsheets save them: comma, semicolon, tab or bar, perhaps under a title."""

import csv
from collections.abc import Iterator
from pathlib import Path

from htkwrap.errors import Findings, InputError

DELIMITERS = ",;\t|"
Record = tuple[int, list[str]]  # the line where a row starts, and its cells


def records(path: Path, lines: list[str], top: int, delimiter: str) -> Iterator[Record]:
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
