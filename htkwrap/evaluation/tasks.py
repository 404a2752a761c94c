"""Says what is to be predicted of each item: a class or a number."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from htkwrap.core.arrays import Mask
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset
from htkwrap.data.emotions import DIMENSIONS, look_up_coordinates


class Task(NamedTuple):
    """The right answer for each item of a dataset, as the number of a class or as a value."""

    labels: list[Any]  # the neutral class, if there is one, comes first; none for a regression
    truth: NDArray[Any]  # for each item; -1, or in a regression NaN, if the task does not take it
    neutral: str | None = None
    name: str = ""
    class_of: Mapping[str, str] = {}  # each emotion's label, where they differ; `rest` stands for any other
    from_coordinates: bool = False  # the numbers are no ratings, but each emotion's coordinate

    @classmethod
    def from_target(cls, data: Dataset, y: str | ArrayLike, numeric: bool, neutral: str = "neutral") -> Self:
        """Make a task of a column's name, or of a value for each item. The `neutral` class comes first."""
        import pandas as pd

        from htkwrap.data.measure_tables import align_with_items

        name = y.strip().lower() if isinstance(y, str) else ""
        if from_coordinates := numeric and name in DIMENSIONS and name not in data.column_names:
            warn(f"There is no column {name}, so each item gets its emotion's place.", stacklevel=4)
            truth = look_up_coordinates(data.column("emotion"), name, {})
        elif name:
            truth = data.numbers(name) if numeric else data.column(name)
        else:
            truth = np.asarray(align_with_items(y, data, "y"))
        if truth.shape != (len(data),):
            raise InputError(
                f"y has the shape {truth.shape}: expected a value for each of the {len(data)} items."
            )
        if (blank := pd.isna(truth) | (truth.astype(str) == "")).any():
            raise InputError(
                f"{blank.sum()} items have no y, such as {data.column('id')[blank][0]}. Leave them out."
            )
        numbers = np.asarray(pd.to_numeric(truth, errors="coerce"), float)
        if numeric and not (finite := np.isfinite(numbers)).all():
            raise InputError(f"y holds '{truth[finite.argmin()]}', and a regressor needs finite numbers.")
        if not numeric and np.isfinite(numbers).all() and (numbers % 1).any():
            raise InputError(
                "y holds fractions, and the estimator is a classifier. Use a regressor, such as Ridge."
            )
        if numeric:
            return cls([], numbers, name=name, from_coordinates=from_coordinates)
        labels = sorted(pd.Series(truth).sort_values().unique().tolist(), key=lambda label: label != neutral)
        return cls(labels, pd.Index(labels).get_indexer(truth), neutral if neutral in labels else None, name)

    @property
    def taken(self) -> Mask:
        """Which items take part in the task: those that have one of its labels, or a number."""
        return np.asarray(self.truth >= 0 if self.labels else ~np.isnan(self.truth))

    @property
    def answers(self) -> NDArray[Any]:
        """Each item's label or number. It means nothing for an item that is not taken."""
        return name_classes(self.labels, self.truth)


def name_classes(labels: Sequence[Any], truth: NDArray[Any]) -> NDArray[Any]:
    """Turn class numbers into their labels. Without labels, the numbers are themselves the answers."""
    return np.array(labels, object if isinstance(labels[0], str) else None)[truth] if len(labels) else truth
