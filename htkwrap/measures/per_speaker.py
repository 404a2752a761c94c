"""A measure, standardised within each speaker."""

from typing import Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone

from htkwrap.data.dataset import Dataset
from htkwrap.errors import InputError
from htkwrap.measures.base import Measure
from htkwrap.measures.table import Table


class PerSpeaker(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Uses no label, and so needs many utterances in varied emotions from each speaker whom it transforms."""

    def __init__(self, measure: Measure) -> None:
        self.measure = measure

    def fit(self, X: Dataset, y: object = None) -> Self:
        self.measure_ = clone(self.measure).fit(X, y)
        return self

    def transform(self, X: Dataset) -> pd.DataFrame:
        values = self.measure_.transform(X)
        if not all(speakers := X.column("speaker")):
            raise InputError("PerSpeaker needs each utterance's speaker.")
        return pd.DataFrame(
            Table([], values.to_numpy()).by_speaker(speakers).values, values.index, values.columns
        )
