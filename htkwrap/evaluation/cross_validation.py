"""Any scikit-learn estimator on a dataset, with our splits and intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from htkwrap.arrays import Ints
from htkwrap.data.augment import Augment
from htkwrap.data.augmentation import augmented
from htkwrap.data.dataset import Dataset
from htkwrap.errors import InputError
from htkwrap.evaluation.classification import Classification
from htkwrap.evaluation.folds import Fold, make_folds
from htkwrap.evaluation.paired import Difference, paired_test
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.regression import Regression
from htkwrap.evaluation.statistics import Statistics
from htkwrap.settings import checked

IN_THE_ESTIMATOR = {
    "normalise": "wrap the measure in PerSpeaker",
    "enrol": "use a recipe",
    "level_from": "use a recipe",
}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    scores: (
        pd.DataFrame
    )  # `value`, `low` and `high` for each metric; the bounds are a 95 % interval by speaker
    predictions: pd.DataFrame  # a row for each tested item
    statistics: Statistics

    def __repr__(self) -> str:
        return str(self.scores.round(2))

    @property
    def by_speaker(self) -> pd.DataFrame:
        return pd.DataFrame(self.statistics.by_speaker(), pd.Index(self.statistics.speakers, name="speaker"))

    def compare(self, other: "CrossValidation") -> Difference:
        """A paired test by speaker, of the other's headline score less this one's."""
        if not self.predictions["id"].drop_duplicates().equals(other.predictions["id"].drop_duplicates()):
            raise InputError("The two did not test the same items, so they cannot be paired.")
        return paired_test(self.statistics, other.statistics)


class Splits:
    """Our splits of a Dataset as scikit-learn's `cv`, as in `GridSearchCV(..., cv=Splits("speaker",
    folds=5))`.

    `keys` are those of a recipe's protocol.
    """

    def __init__(self, split: str = "speaker", seed: int = 0, **keys: Any) -> None:
        for key in keys.keys() & IN_THE_ESTIMATOR.keys():
            raise InputError(f"{key} is no part of a split: {IN_THE_ESTIMATOR[key]}.")
        self.protocol, self.seed = checked(Protocol, split=split, **keys), seed

    def folds(self, data: Dataset, strata: ArrayLike | None = None) -> list[Fold]:
        if not isinstance(data, Dataset):
            raise InputError(f"Splits need a Dataset, as htkwrap.load gives; not a {type(data).__name__}.")
        strata = np.asarray(data.column("emotion") if strata is None else strata)
        folds = make_folds(
            self.protocol, data, np.zeros(len(data)) if strata.dtype.kind == "f" else strata, self.seed
        )
        if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
            raise InputError(f"The dataset is too small for a split by {self.protocol.split}.")
        return folds

    def split(
        self, X: Dataset, y: ArrayLike | None = None, groups: object = None
    ) -> Iterator[tuple[Ints, Ints]]:
        return ((fold.train, fold.test) for fold in self.folds(X, y))

    def get_n_splits(self, X: Dataset, y: ArrayLike | None = None, groups: object = None) -> int:
        return len(self.folds(X, y))


def cross_validate(
    estimator: Any,
    data: Dataset,
    y: str | ArrayLike = "emotion",
    *,
    split: str = "speaker",
    values: ArrayLike | None = None,
    augment: dict[str, Any] | None = None,
    seed: int = 0,
    **keys: Any,
) -> CrossValidation:
    """Fits a fresh copy of `estimator` on each fold's training part, and scores its predictions on the rest.

    The estimator is given the items of `data`, as a pipeline that starts with a measure wants them; or else
    their rows of `values`, (items, measures). `y` is a column's name or has a value for each item; for a
    regressor these are numbers. `split` and `keys` are as in a recipe's protocol, and `augment` as in a
    recipe.
    """
    splits = Splits(split, seed, **keys)
    if hasattr(estimator, "cross_validate"):  # a sequence recogniser
        statistics, rows = estimator.cross_validate(data, estimator.folds(splits.protocol, data, seed))
        return _result(statistics, rows, seed)
    numeric = is_regressor(estimator)
    truth = _truth(data, y, numeric)
    if values is not None and (augment or len(values) != len(data)):  # type: ignore[arg-type]
        raise InputError(f"values need a row for each of the {len(data)} items, and rule out augment.")
    items, originals = (
        augmented(data, checked(Augment, **augment), seed) if augment else (data, np.arange(len(data)))
    )

    def given(rows: Ints) -> Any:
        if values is None:
            return items.take(rows)
        return values.iloc[rows] if isinstance(values, pd.DataFrame) else np.asarray(values)[rows]

    tables = []
    for fold in splits.folds(data, truth):
        train = fold.with_copies(originals).train
        fitted = clone(estimator).fit(
            given(train), truth[originals[train]], **_speakers(estimator, data, originals[train])
        )
        test = given(fold.test)
        table = {"fold": fold.name, "id": data.column("id")[fold.test], "speaker": data.people[fold.test]}
        table |= {"truth": truth[fold.test], "predicted": np.ravel(fitted.predict(test))}
        if hasattr(fitted, "predict_proba"):
            table |= {
                f"p_{label}": p
                for label, p in zip(fitted.classes_, fitted.predict_proba(test).T, strict=True)
            }
        tables.append(pd.DataFrame(table))
    rows = pd.concat(tables, ignore_index=True)
    columns = (rows[name].to_numpy() for name in ("speaker", "truth", "predicted"))
    return _result(Regression.of(*columns) if numeric else Classification.of(*columns), rows, seed)


def _truth(data: Dataset, y: str | ArrayLike, numeric: bool) -> NDArray[Any]:
    if not isinstance(data, Dataset):
        raise InputError(f"data must be a Dataset, as htkwrap.load gives; not a {type(data).__name__}.")
    truth = (data.numbers(y) if numeric else data.column(y)) if isinstance(y, str) else np.asarray(y)
    if truth.shape != (len(data),):
        raise InputError(
            f"y has the shape {truth.shape}: expected a value for each of the {len(data)} items."
        )
    if (blank := pd.isna(truth) | (truth.astype(str) == "")).any():
        raise InputError(
            f"{blank.sum()} items have no y, such as {data.column('id')[blank][0]}. Leave them out of data."
        )
    return truth.astype(float) if numeric else truth


def _speakers(estimator: Any, data: Dataset, rows: Ints) -> dict[str, object]:
    """For a last step that makes inner folds."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return {f"{name}__{key}": value for key, value in _speakers(last, data, rows).items()}
    known = {"speakers": data.people[rows], "related": data.related[rows]}
    return {key: value for key, value in known.items() if has_fit_parameter(estimator, key)}


def _result(statistics: Statistics, rows: pd.DataFrame, seed: int) -> CrossValidation:
    scores = statistics.scores(seed)
    return CrossValidation(pd.DataFrame(scores.values(), pd.Index(scores, name="metric")), rows, statistics)
