"""Writes our CSV files and reads them back. A spreadsheet must show users' text, and not run it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from htkwrap.formats.files import escape_unprintable
from htkwrap.runtime.context import get_runtime

_FORMULA = re.compile(r"'*\s*[=+@\t\r-]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
CELLS_AT_ONCE = 1 << 21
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


def write_large_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table of millions of numbers as `write_csv` would. Arrow is ten times as fast."""
    import pyarrow as pa
    from pyarrow import csv

    columns, needs_quotes = [], False
    for _, column in table.items():
        if pd.api.types.is_any_real_numeric_dtype(column):
            columns.append(column.to_numpy())
            continue
        numbers, cells = pd.factorize(column)
        texts = [str(_guard_cell(cell)) for cell in cells]
        needs_quotes |= any(map(_NEEDS_QUOTES.search, texts))
        columns.append(np.array([*texts, None], object)[numbers])  # a missing cell has the number -1
    # Arrow quotes either all text or none.
    options = csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")

    def format_rows(first: int) -> Any:
        arrays = [pa.array(column[first : first + size], from_pandas=True) for column in columns]
        csv.write_csv(pa.table(arrays, list(map(str, table))), text := pa.BufferOutputStream(), options)
        return text.getvalue()

    size = 1 + CELLS_AT_ONCE // len(columns)
    write_csv(path, table[:0])
    with path.open("ab") as file:
        file.writelines(get_runtime().workers.local.map(format_rows, range(0, len(table), size)))


def read_csv(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Read one of our CSV files with every cell as text, so that `03` and `NA` stay labels."""
    table = pd.read_csv(path, usecols=columns, dtype=str, keep_default_na=False)
    return table.map(lambda text: text[1:] if text.startswith("'") and _FORMULA.match(text) else text)


def _guard_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = escape_unprintable(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
