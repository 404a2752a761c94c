"""Writes our CSV files and reads them back. A spreadsheet must show users' text, and not run it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pandas as pd

from htkwrap.formats.files import escape_unprintable

_FORMULA = re.compile(r"'*\s*[=+@\t\r-]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


@contextmanager
def allow_any_file_names() -> Iterator[None]:
    """Make pandas keep text as Python strings within the block.

    Arrow's cannot hold a name that is not UTF-8.
    """
    with pd.option_context("mode.string_storage", "python"):
        yield


def write_csv(target: Path | TextIO, table: pd.DataFrame) -> None:
    """Write a table as CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    _guard_table(table).to_csv(target, index=False, lineterminator="\n")


def _guard_table(table: pd.DataFrame) -> pd.DataFrame:
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude="number"):
        cells = table[name].tolist()
        guarded = {cell: _guard_cell(cell) for cell in set(cells) if isinstance(cell, str)}
        safe[name] = pd.Series([guarded.get(cell, cell) for cell in cells], table.index, object)
    return safe.rename(columns=_guard_cell)


def write_measures(path: Path, table: pd.DataFrame) -> None:
    """Write a table of millions of numbers as `write_csv` would.

    Arrow is ten times as fast, and quotes all text.
    """
    import pyarrow as pa
    from pyarrow import csv

    safe = _guard_table(table)
    columns = [pa.array(column.to_numpy(), from_pandas=True) for _, column in safe.items()]
    with path.open("wb") as file:
        csv.write_csv(pa.table(columns, list(safe)), file)


def read_csv(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Read one of our CSV files with every cell as text, so that `03` and `NA` stay labels."""
    table = pd.read_csv(path, usecols=columns, dtype=str, keep_default_na=False)
    return table.map(lambda text: text[1:] if text.startswith("'") and _FORMULA.match(text) else text)


def _guard_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = escape_unprintable(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
