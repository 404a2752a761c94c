"""What every measure is: a scikit-learn transformer from a dataset's utterances to named numbers."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import FeatureUnion

from htkwrap.core.arrays import Texts
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.trimming import trimmed
from htkwrap.features.extractor import Extractor
from htkwrap.measures.table import Table
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import digest

KEPT = 32  # measures whose rows a dataset remembers


class Measure(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass gives `table`; and `fit`, if it learns anything."""

    # The share of a classifier's lead over chance that holds on another corpus, at a cautious estimate.
    TRANSFER = 0.12

    def table(self, data: Dataset) -> Table:
        """One row for each utterance, with NaN for what could not be measured."""
        raise NotImplementedError(f"{type(self).__name__} needs a method table(data).")

    @property
    def fingerprint(self) -> object:
        """What decides an utterance's numbers, besides its audio. With None they are never reused."""
        return None

    @property
    def learns(self) -> bool:
        """Whether it has to be fitted again in each fold."""
        return type(self).fit is not Measure.fit

    @property
    def streams(self) -> list[Extractor]:
        """The features that it is taken from."""
        return []

    def from_audio(self) -> "Measure | None":
        """The part of it that needs only audio, which is what a saved model can keep."""
        return self

    def portable(self) -> Self:
        """As a model holds it, with nothing that names the files that it was fitted on."""
        twin = copy(self)
        twin.__dict__.pop("example_", None)
        return twin

    def fit(self, X: Dataset, y: object = None) -> Self:
        """Notes only the sample rate, and an utterance from which to learn the columns' names."""
        check_dataset(X)
        self.example_ = Dataset(X.utterances[:1], X.infos[:1], X.rate)
        return self

    def measured(self, data: Dataset) -> Table:
        """The `table`. What another fold of the same dataset has measured is not measured again."""
        check_dataset(data)
        if data.rate != (rate := getattr(self, "example_", data).rate):
            raise InputError(
                f"The measure was fitted at {rate} Hz, and the data is at {data.rate} Hz. Use one rate."
            )
        if (fingerprint := self.fingerprint) is None:
            return self.table(data)
        memo = data.memo.setdefault("measures", {})
        key = digest([type(self).__qualname__, fingerprint, current().engine])
        columns, rows = memo[key] = memo.pop(key, ([], {}))  # as the latest
        if len(memo) > KEPT:
            del memo[next(iter(memo))]
        items = [(item.id, content) for item, content in zip(data.utterances, data.contents, strict=True)]
        if new := [place for place, item in enumerate(items) if item not in rows]:
            table = self.table(data if len(new) == len(data) else data.take(new))
            if columns and columns != list(table.columns):
                raise InputError(
                    f"{type(self).__name__} must give the same measures, in one order, for every utterance."
                )
            columns[:] = table.columns
            rows.update(zip((items[place] for place in new), table.values, strict=True))
            if len(new) == len(data):
                return table
        return Table(columns, np.array([rows[item] for item in items]))

    def transform(self, X: Dataset) -> pd.DataFrame:
        """(utterances, measures), indexed by id."""
        return self.measured(X).frame(X.column("id")).astype(float)

    def get_feature_names_out(self, input_features: object = None) -> Texts:
        if not hasattr(self, "example_"):
            raise NotFittedError(f"{type(self).__name__} has no columns yet. Call fit.")
        return np.array([column.name for column in self.measured(self.example_).columns], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.two_d_array = False, False
        return tags


class SpeechMeasure(Measure):
    """With `trim`, it hears each utterance without the silence at its ends."""

    trim: bool

    def trim_audio(self, data: Dataset) -> Dataset:
        """Cut the silence from the ends of each utterance, if `trim` is set."""
        return trimmed(data) if self.trim else data


def measures_in(step: Any) -> list[Measure]:
    """Those that a pipeline's step puts side by side, if that is all that it does."""
    if not isinstance(step, FeatureUnion) or step.transformer_weights:
        return [step] if isinstance(step, Measure) else []
    parts = [measures_in(each) for _, each in step.transformer_list if each != "drop"]
    return [measure for part in parts for measure in part] if all(parts) else []
