"""The user's own measures: a function of the audio, or a table of numbers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from htkwrap import audio
from htkwrap.core.arrays import Arrays, Floats
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.tables.measures import rows_by_id
from htkwrap.features.own import Probes
from htkwrap.measures.base import Measure
from htkwrap.measures.table import Column, Table
from htkwrap.runtime.context import current

# By function, version and dataset: the function, which keeps its id from being reused, and its fingerprint.
_probed: ContextVar[dict[object, tuple[object, str | None]]] = ContextVar("probed")


@contextmanager
def probing_once() -> Iterator[None]:
    """For a block in which nobody can edit a function."""
    token = _probed.set({})
    try:
        yield
    finally:
        _probed.reset(token)


class FunctionMeasure(Measure):
    """`function(samples, rate)` takes mono floats from -1 to 1, and gives numbers by name, or a row of them.

    Its results are kept only under a `version`, and reused only if a few items still give the same. Raise the
    version after an edit that affects few items.
    """

    _fingerprint: str | None = None

    def __init__(
        self, function: Callable[[Floats, int], Mapping[str, float] | ArrayLike], version: object = None
    ) -> None:
        self.function, self.version = function, version

    @property
    def fingerprint(self) -> object:
        return self._fingerprint

    def measured(self, data: Dataset) -> Table:
        check_dataset(data)
        whole = data
        while whole.parent:  # so that all folds have one fingerprint, and share their rows
            whole = whole.parent[0]
        self._fingerprint = self._fingerprint_on(whole)
        return super().measured(data)

    def table(self, data: Dataset) -> Table:
        if not callable(self.function):
            raise InputError(f"function is {self.function!r}: expected one that takes samples and a rate.")
        name = self._name

        def compute() -> Arrays:
            rows = [self._row(audio.load(clips, data.rate), data.rate) for clips in data.speech.clips]
            for origin, row in zip(data.speech.names, rows, strict=True):
                if not row or row.keys() != rows[0].keys():
                    raise InputError(f"{origin}: {name} must give the same measures for every utterance.")
                if np.isinf(list(row.values())).any():
                    raise InputError(
                        f"{origin}: {name} gives an infinite number. Give NaN for what is unknown."
                    )
            return {"names": np.array(list(rows[0])), "values": pd.DataFrame(rows).to_numpy(float)}

        fingerprint = self._fingerprint_on(data)
        arrays = (
            current().cache.arrays("own", data.speech.key, compute, fingerprint) if fingerprint else compute()
        )
        return Table([Column(f"{name}.{each}", name) for each in arrays["names"]], arrays["values"])

    def __sklearn_clone__(self) -> Any:
        """With the same function, which may hold a large model, and not a copy of it."""
        twin = super().__sklearn_clone__()
        twin.function = self.function
        return twin

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", "own").strip("<>")

    def _fingerprint_on(self, data: Dataset) -> str | None:
        known, key = _probed.get({}), (id(self.function), str(self.version), data.speech.key)
        if key not in known:
            known[key] = (
                self.function,
                Probes.of(data.speech).fingerprint(self._row, self._name, self.version),
            )
        return known[key][1]

    def _row(self, samples: audio.Samples, rate: int) -> dict[str, float]:
        found = self.function(samples.astype(np.float32) / audio.FULL_SCALE, rate)
        try:
            pairs = (
                found.items()
                if isinstance(found, Mapping | pd.Series)
                else enumerate(np.atleast_1d(found), 1)
            )
            return {str(key): float(value) for key, value in pairs}
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A measure's function gives numbers by name, or one row of them: {error}"
            ) from error


class UserTable(Measure):
    """Numbers that were measured elsewhere: a pandas table whose index holds the utterances' ids."""

    def __init__(self, numbers: pd.DataFrame) -> None:
        self.numbers = numbers

    def from_audio(self) -> None:
        """New audio has no row."""

    def table(self, data: Dataset) -> Table:
        if not isinstance(self.numbers, pd.DataFrame):
            raise InputError("numbers: expected a pandas DataFrame whose index holds the utterances' ids.")
        rows = rows_by_id(self.numbers, data, "The table")
        columns = [Column(f"table.{name}", "table") for name in self.numbers]
        try:
            return Table(columns, rows.to_numpy(float, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(f"The table may hold only numbers: {error}") from error
