"""Holds the measures of many utterances, together with what each column means."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Floats, Ints, Mask, Texts

BLOCK = 1 << 16  # numbers; so many stay in the processor's cache

LEAST_ROWS = 256  # in a block that goes into a matrix product

MEANINGS = "htkwrap"  # in a DataFrame's attrs, as text, which pandas copies at no cost and can save


class Column(NamedTuple):
    """The name of one measured number, and where it comes from."""

    name: str
    measure: str = ""  # as the recipe names it; blank for bare numbers
    phone_class: str = ""  # or the group of them that it describes

    @property
    def expert(self) -> str:
        """Its expert in a product of experts.

        Each phone class's scores have their own, and all else shares one.
        """
        return self.phone_class if self.measure == "scores" else ""


@dataclass(frozen=True, eq=False)
class Table:
    """A row of numbers for each utterance, under columns that say what they mean."""

    columns: Sequence[Column]
    values: Floats  # (utterances, columns); NaN where a class was not found

    @classmethod
    def of(cls, given: Any) -> Self:
        """Make a table of what a caller or a transformer gives.

        What is not rows of numbers gets no columns.
        """
        if isinstance(given, pd.DataFrame) and all(map(pd.api.types.is_numeric_dtype, given.dtypes)):
            meanings = json.loads(given.attrs.get(MEANINGS, "{}"))
            columns = [
                Column(name, *meanings.get(name, ())) if isinstance(name, str) else Column("")
                for name in given
            ]
            return cls(columns, given.to_numpy(float, na_value=np.nan))
        if isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype.kind == "f":
            return cls([Column("")] * given.shape[1], given)
        return cls([], given)

    def to_frame(self, ids: Texts | None = None, copy: bool = True) -> pd.DataFrame:
        """Convert to a pandas table, which remembers what its columns mean."""
        index = None if ids is None else pd.Index(ids, name="id")
        frame = pd.DataFrame(self.values, index, [column.name for column in self.columns], copy=copy)
        frame.attrs[MEANINGS] = json.dumps({column.name: column[1:] for column in self.columns})
        return frame

    @cached_property
    def missing(self) -> Ints:
        """How many measures each row lacks."""
        blocks = np.array_split(self.values, 1 + self.values.size // BLOCK)
        return np.concatenate([np.isnan(block).sum(axis=1) for block in blocks])

    @property
    def is_blank(self) -> Mask:
        """Which rows have no measure at all."""
        return (
            np.asarray(self.missing == len(self.columns))
            if self.columns
            else np.zeros(len(self.values), bool)
        )

    def split_rows(self, rows: Ints) -> Iterator[Ints]:
        """Yield the `rows` in blocks, so that no step needs a second copy of a large table."""
        size = max(LEAST_ROWS, BLOCK // len(self.columns)) if self.columns else max(1, len(rows))
        return (rows[first : first + size] for first in range(0, max(1, len(rows)), size))

    def map_rows(self, function: Callable[[Any], Floats], rows: Ints) -> Floats:
        """Apply a function of (utterances, measures), such as a predictor's, to some rows."""
        return np.concatenate([function(self.get_rows(block)) for block in self.split_rows(rows)])

    def get_rows(self, which: Ints | slice) -> Any:
        """Return some rows in the form that a predictor takes."""
        given: Any = self.values
        if self.columns:
            return given[which].astype(float, copy=False)
        if isinstance(given, list | tuple):  # perhaps of frames, which differ in length
            return [given[row] for row in np.arange(len(given))[which]]
        return given.iloc[which] if isinstance(given, pd.DataFrame | pd.Series) else given[which]

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        """Put tables of the same utterances side by side."""
        columns = [column for table in tables for column in table.columns]
        if len({column.name for column in columns}) < len(columns):  # as from one measure with two settings
            columns = [
                column._replace(name=f"{n}.{column.name}")
                for n, table in enumerate(tables, 1)
                for column in table.columns
            ]
        return cls(columns, np.concatenate([table.values for table in tables], axis=1, dtype=np.float32))

    def take(self, rows: Ints | Mask | slice) -> Self:
        """Select some rows."""
        return type(self)(self.columns, self.values[rows])

    def take_columns(self, columns: Ints) -> Self:
        """Select some columns."""
        if np.array_equal(columns, np.arange(len(self.columns))):
            return self
        return type(self)([self.columns[index] for index in columns], self.values[:, columns])

    def group_by_expert(self) -> list[Ints]:
        """Group the columns by expert: each broad class's scores, and all the others together."""
        keys = np.array([column.expert for column in self.columns])
        return [np.flatnonzero(keys == key) for key in dict.fromkeys(keys)]


def compute_moments(values: Floats, rows: Ints | None = None) -> tuple[Floats, Floats]:
    """Compute each column's mean and deviation without its NaNs. A constant column gets a deviation of 1.

    With `rows`, only those count.
    """

    def read_blocks() -> Iterator[Floats]:
        size = 1 + BLOCK // max(1, values.shape[1])
        for first in range(0, max(1, count), size):
            yield values[first : first + size] if rows is None else values[rows[first : first + size]]

    count = len(values if rows is None else rows)
    mean, counts = reduce(np.add, (block.sum(axis=0, dtype=float) for block in read_blocks())), max(count, 1)
    if incomplete := np.isnan(mean).any():
        mean = reduce(np.add, (np.nansum(block, axis=0, dtype=float) for block in read_blocks()))
        counts = np.maximum(count - sum(np.isnan(block).sum(axis=0) for block in read_blocks()), 1)
    mean /= counts
    squares = np.zeros_like(mean)
    for block in read_blocks():
        centred = block - mean
        if incomplete:
            centred[np.isnan(centred)] = 0
        squares += np.einsum("nd,nd->d", centred, centred)
    deviation = np.sqrt(squares / counts)
    return mean, np.where(deviation > 1e-6 * np.abs(mean) + 1e-12, deviation, 1.0)
