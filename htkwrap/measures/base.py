"""Defines `Measure`: a scikit-learn transformer from a dataset's utterances to named numbers."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Texts
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.trimming import trim_silence
from htkwrap.features.extractor import Extractor
from htkwrap.measures.table import Table
from htkwrap.measures.transformer import Transformer
from htkwrap.runtime.cache import compute_digest
from htkwrap.runtime.context import get_runtime

KEPT = 32  # measures whose rows a dataset remembers


class Measure(Transformer):
    """The base of all measures: a scikit-learn transformer from a `Dataset` to a row for each item.

    A subclass gives `table`, and also `fit` if it learns anything. For a plain function, use
    `FunctionMeasure`.

    >>> import pandas as pd
    >>> import htkwrap
    >>> from htkwrap.measures.table import Table
    >>> class Duration(htkwrap.Measure):
    ...     def table(self, data):
    ...         return Table.of(pd.DataFrame({"seconds": data.samples / data.rate}))
    >>> Duration().fit_transform(htkwrap.load("csv", "demo_emotions")).shape
    (120, 1)
    """

    # The share of a classifier's lead over chance that holds on another corpus, at a cautious estimate.
    TRANSFER = 0.12

    def table(self, data: Dataset) -> Table:
        """Compute a `Table` with one row for each item, and NaN for what could not be measured.

        Args:
            data: The items.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method table(data).")

    def describe(self) -> str:
        """Say in a sentence or two, for a run's method section, what it measures.

        By default that is the class's name and the first line of its docstring.
        """
        summary = (type(self).__doc__ or "").strip().partition("\n")[0]
        return f"The measure {type(self).__name__} was taken. {summary}".strip()

    @property
    def fingerprint(self) -> object:
        """What decides an item's numbers, besides its audio. If it is None, they are never reused."""
        return None

    @property
    def learns(self) -> bool:
        """Whether it has to be fitted again in each fold."""
        return type(self).fit is not Measure.fit

    @property
    def streams(self) -> list[Extractor]:
        """The extractors of the frames that it is taken from."""
        return []

    def from_audio(self) -> "Measure | None":
        """Return the part of the measure that needs only audio, which a saved model can keep; or None."""
        return self

    def portable(self) -> Self:
        """Return a copy for a saved model, with nothing that names the files that it was fitted on."""
        twin = copy(self)
        twin.__dict__.pop("example_", None)
        return twin

    def fit(self, X: Dataset, y: object = None) -> Self:
        """Note the sample rate, and an item from which to learn the columns' names.

        Args:
            X: The training items.
            y: Ignored.
        """
        check_dataset(X)
        self.example_ = Dataset(X.utterances[:1], X.infos[:1], X.rate)
        return self

    def measured(self, data: Dataset) -> Table:
        """Return the `table` of some items.

        What another fold of the dataset has measured is not measured again.

        Args:
            data: The items.
        """
        check_dataset(data)
        if data.rate != (rate := getattr(self, "example_", data).rate):
            raise InputError(
                f"The measure was fitted at {rate} Hz, and the data is at {data.rate} Hz. Use one rate."
            )
        if (fingerprint := self.fingerprint) is None:
            return self.table(data)
        memo = data.memo.setdefault("measures", {})
        key = compute_digest([type(self).__qualname__, fingerprint, get_runtime().engine])
        columns, rows = memo[key] = memo.pop(key, ([], {}))  # as the latest
        if len(memo) > KEPT:
            del memo[next(iter(memo))]
        items = [(item.id, content) for item, content in zip(data.utterances, data.contents, strict=True)]
        if new := [position for position, item in enumerate(items) if item not in rows]:
            table = self.table(data if len(new) == len(data) else data.take(new))
            if columns and columns != list(table.columns):
                raise InputError(
                    f"{type(self).__name__} must give the same measures, in one order, for every utterance."
                )
            columns[:] = table.columns
            rows.update(zip((items[position] for position in new), table.values, strict=True))
            if len(new) == len(data):
                return table
        return Table(columns, np.array([rows[item] for item in items]))

    def transform(self, X: Dataset) -> pd.DataFrame:
        """Measure some items.

        Args:
            X: The items.

        Returns:
            A pandas table of (items, measures), indexed by id.
        """
        return self.measured(X).to_frame(X.column("id")).astype(float)

    def get_feature_names_out(self, input_features: object = None) -> Texts:
        self._require_fitted("example_")
        return np.array([column.name for column in self.measured(self.example_).columns], object)


class SpeechMeasure(Measure):
    """A measure of the audio. With `trim`, it takes each utterance without the silence at its ends."""

    trim: bool

    def __init__(self, trim: bool = True) -> None:
        self.trim = trim

    @classmethod
    def make_steps(
        cls, names: Sequence[str], streams: Mapping[str, Extractor], trim: bool
    ) -> dict[str, Measure]:
        """Make the measures that a recipe asks for by these `names`, keyed by their names in its pipeline."""
        return {names[0]: cls(trim=trim)}

    def trim_audio(self, data: Dataset) -> Dataset:
        """Cut the silence from the ends of each utterance, if `trim` is set."""
        return trim_silence(data) if self.trim else data


def list_measures(step: Any) -> list[Measure]:
    """List the measures that a pipeline's step puts side by side. There are none if it does anything else."""
    from sklearn.pipeline import FeatureUnion

    if not isinstance(step, FeatureUnion) or step.transformer_weights:
        return [step] if isinstance(step, Measure) else []
    parts = [list_measures(member) for _, member in step.transformer_list if member != "drop"]
    return [measure for part in parts for measure in part] if all(parts) else []
