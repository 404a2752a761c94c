"""Makes measures relative to their speaker: by all of that speaker's utterances, or by a few neutral ones."""

from typing import Any, Self
from warnings import warn

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Texts
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset
from htkwrap.measures.base import Measure
from htkwrap.measures.table import Table, compute_moments
from htkwrap.measures.transformer import Transformer

LEAST_TO_NORMALISE = 10  # utterances of one speaker


def normalise_by_speaker(table: Table, data: Dataset) -> Table:
    """Standardise each measure within each speaker. No label is used."""
    # A speaker's altered copies are another recording of them.
    voices = pd.DataFrame(
        {"person": data.people, "copy": [utterance.is_copy for utterance in data.utterances]}
    )
    values = table.values.copy()
    for rows in voices.groupby(["person", "copy"]).indices.values():
        mean, scale = compute_moments(values[rows])
        values[rows] = (values[rows] - mean) / scale
    return Table(table.columns, values)


def add_enrolled_differences(table: Table, speakers: Texts, neutral: Table, neutral_speakers: Texts) -> Table:
    """Append each measure's difference from its mean over the speaker's `neutral` rows, if any."""
    values = np.hstack([table.values, table.values])
    differences = values[:, len(table.columns) :]
    differences[:] = np.nan
    rows_of = pd.Series(speakers).groupby(speakers).indices
    for speaker, enrolment_rows in pd.Series(neutral_speakers).groupby(neutral_speakers).indices.items():
        enrolment, rows = neutral.values[enrolment_rows], rows_of.get(speaker, [])
        differences[rows] = table.values[rows] - np.where(
            np.isnan(enrolment).all(axis=0), np.nan, compute_moments(enrolment)[0]
        )
    columns = [column._replace(name=f"enrolled.{column.name}") for column in table.columns]
    return Table([*table.columns, *columns], values)


class PerSpeaker(Transformer):
    """Standardises a measure within each speaker, without labels.

    It needs many utterances in varied emotions from each speaker, also in testing.

    Args:
        measure: The measure to standardise.

    >>> import htkwrap
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> table = htkwrap.PerSpeaker(htkwrap.VoiceStatistics(["prosodic"])).fit_transform(data)
    >>> bool(abs(table[data["speaker"] == "f1"].mean()).max() < 0.001)
    True
    """

    def __init__(self, measure: Measure) -> None:
        self.measure = measure

    def fit(self, X: Dataset, y: object = None) -> Self:
        from sklearn.base import clone

        self.measure_ = clone(self.measure).fit(X, y)
        return self

    def transform(self, X: Dataset) -> pd.DataFrame:
        self._require_fitted("measure_")
        table = Table.of(self.measure_.transform(X))
        check_speakers(X)
        return normalise_by_speaker(table, X).to_frame(X.column("id"))

    def get_feature_names_out(self, input_features: object = None) -> Texts:
        self._require_fitted("measure_")
        return np.asarray(self.measure_.get_feature_names_out())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags


def check_speakers(data: Dataset) -> None:
    """Refuse items without a speaker, and warn of a speaker with too few items to normalise by."""
    if not all(speakers := data.column("speaker")):
        raise InputError("PerSpeaker needs each utterance's speaker.")
    if (counts := pd.Series(speakers).value_counts()).min() < LEAST_TO_NORMALISE:
        warn(
            f"PerSpeaker has only {counts.min()} utterances of {counts.idxmin()} to normalise by.",
            stacklevel=3,
        )
