"""Measures of many utterances."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Floats, Ints, Mask, Texts

BLOCK = 1 << 16  # numbers; so many stay in the processor's cache

MEANINGS = "htkwrap"  # in a DataFrame's attrs, as text, which pandas copies at no cost and can save


class Column(NamedTuple):
    name: str
    measure: str = ""  # as the recipe names it; blank for bare numbers
    phone_class: str = ""  # or the group of them that it describes

    @property
    def expert(self) -> str:
        """In a product of experts each phone class has its own, and all other measures share one."""
        return self.phone_class if self.measure == "scores" else ""


@dataclass(frozen=True, eq=False)
class Table:
    columns: Sequence[Column]
    values: Floats  # (utterances, columns); NaN where a class was not found

    @classmethod
    def of(cls, given: Any) -> Self:
        """From what a caller or a transformer gives. What is not rows of numbers has no columns."""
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

    def frame(self, ids: Texts | None = None) -> pd.DataFrame:
        """It remembers what its columns mean."""
        index = None if ids is None else pd.Index(ids, name="id")
        frame = pd.DataFrame(self.values, index, [column.name for column in self.columns])
        frame.attrs[MEANINGS] = json.dumps({column.name: column[1:] for column in self.columns})
        return frame

    def rows(self, which: Ints | slice) -> Any:
        """As a predictor takes them."""
        given: Any = self.values
        if self.columns:
            return given[which].astype(float, copy=False)
        if isinstance(given, list | tuple):  # perhaps of frames, which differ in length
            return [given[row] for row in np.arange(len(given))[which]]
        return given.iloc[which] if isinstance(given, pd.DataFrame | pd.Series) else given[which]

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        columns = [column for table in tables for column in table.columns]
        if len({column.name for column in columns}) < len(columns):  # as from one measure with two settings
            columns = [
                column._replace(name=f"{n}.{column.name}")
                for n, table in enumerate(tables, 1)
                for column in table.columns
            ]
        return cls(columns, np.concatenate([table.values for table in tables], axis=1, dtype=np.float32))

    def take(self, rows: Ints | Mask) -> Self:
        return type(self)(self.columns, self.values[rows])

    def only(self, columns: Ints) -> Self:
        return type(self)([self.columns[place] for place in columns], self.values[:, columns])

    def blocks(self) -> list[Ints]:
        """The columns of each broad class's scores, and all the others together."""
        keys = np.array([column.expert for column in self.columns])
        return [np.flatnonzero(keys == key) for key in dict.fromkeys(keys)]


def moments(values: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and deviation, without its NaNs; a deviation of 1 for a constant column."""
    blocks = np.array_split(values, 1 + values.size // BLOCK)
    mean, counts = values.sum(axis=0, dtype=float), max(len(values), 1)
    if incomplete := np.isnan(mean).any():
        mean = np.sum([np.nansum(block, axis=0, dtype=float) for block in blocks], axis=0)
        counts = np.maximum(len(values) - np.isnan(values).sum(axis=0), 1)
    mean /= counts
    squares = np.zeros_like(mean)
    for block in blocks:
        centred = block - mean
        if incomplete:
            centred[np.isnan(centred)] = 0
        squares += np.einsum("nd,nd->d", centred, centred)
    deviation = np.sqrt(squares / counts)
    return mean, np.where(deviation > 1e-6 * np.abs(mean) + 1e-12, deviation, 1.0)
