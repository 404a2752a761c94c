"""Takes the user's own measures from a function of the audio, or from a table of numbers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from htkwrap import audio
from htkwrap.core.arrays import Arrays, Floats, Samples
from htkwrap.core.errors import InputError, abridge
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.measure_tables import select_rows_by_id
from htkwrap.features.own import Probes
from htkwrap.measures.base import Measure
from htkwrap.measures.table import Column, Table
from htkwrap.runtime.context import get_runtime

# By function, version and dataset: the function, which keeps its id from being reused, and its fingerprint.
_probed: ContextVar[dict[object, tuple[object, str | None]]] = ContextVar("probed")


@contextmanager
def probe_once() -> Iterator[None]:
    """Try each user's function only once within the block, in which nobody can edit it."""
    token = _probed.set({})
    try:
        yield
    finally:
        _probed.reset(token)


class FunctionMeasure(Measure):
    """Measures each utterance with your own function.

    Args:
        function: Takes mono floats from -1 to 1 and their rate. It gives numbers by name, or a row of them.
        version: Results are cached only under a version, and reused only if a few items still give the same.
            Raise it after an edit that affects few items.

    >>> import htkwrap
    >>> def loudness(samples, rate):
    ...     return {"rms": samples.std(), "peak": abs(samples).max()}
    >>> table = htkwrap.FunctionMeasure(loudness).fit_transform(htkwrap.load("csv", "demo_emotions"))
    >>> table.columns.tolist()
    ['loudness.rms', 'loudness.peak']
    """

    _fingerprint: str | None = None

    def __init__(
        self, function: Callable[[Floats, int], Mapping[str, float] | ArrayLike], version: object = None
    ) -> None:
        self.function, self.version = function, version

    @property
    def fingerprint(self) -> object:
        return self._fingerprint

    def describe(self) -> str:
        return f"The function {getattr(self.function, '__name__', 'of our own')} measured the audio."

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
            rows = [
                self._measure_utterance(audio.load(clips, data.rate), data.rate)
                for clips in data.speech.clips
            ]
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
            get_runtime().cache.arrays("own", data.speech.key, compute, fingerprint)
            if fingerprint
            else compute()
        )
        return Table([Column(f"{name}.{key}", name) for key in arrays["names"]], arrays["values"])

    def __sklearn_clone__(self) -> Any:
        """Clone the measure with the same function, which may hold a large model, and not a copy of it."""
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
                Probes.choose(data.speech).digest_results(self._measure_utterance, self._name, self.version),
            )
        return known[key][1]

    def _measure_utterance(self, samples: Samples, rate: int) -> dict[str, float]:
        result = self.function(samples.astype(np.float32) / audio.FULL_SCALE, rate)
        try:
            pairs = (
                result.items()
                if isinstance(result, Mapping | pd.Series)
                else enumerate(np.atleast_1d(result), 1)
            )
            return {str(key): float(value) for key, value in pairs}
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A measure's function gives numbers by name, or one row of them: {error}"
            ) from error


class UserTable(Measure):
    """Takes numbers that were measured elsewhere.

    Args:
        numbers: A pandas table whose index holds the items' ids.

    >>> import pandas as pd
    >>> import htkwrap
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> numbers = pd.DataFrame({"words": [len(text.split()) for text in data["text"]]}, index=data["id"])
    >>> htkwrap.UserTable(numbers).fit_transform(data[:3])["table.words"].tolist()
    [4.0, 4.0, 4.0]
    """

    def __init__(self, numbers: pd.DataFrame) -> None:
        self.numbers = numbers

    def describe(self) -> str:
        return (
            f"The columns {abridge(list(map(str, self.numbers)))} were taken from the corpus's table (table)."
        )

    def from_audio(self) -> None:
        """Return None, since new audio has no row in the table."""

    def table(self, data: Dataset) -> Table:
        if not isinstance(self.numbers, pd.DataFrame):
            raise InputError("numbers: expected a pandas DataFrame whose index holds the utterances' ids.")
        rows = select_rows_by_id(self.numbers, data, "The table")
        columns = [Column(f"table.{name}", "table") for name in self.numbers]
        try:
            return Table(columns, rows.to_numpy(float, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(f"The table may hold only numbers: {error}") from error
