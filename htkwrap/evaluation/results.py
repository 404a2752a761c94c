"""The result of a cross-validation, and the paired test between two of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Floats, Ints, Texts
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset
from htkwrap.evaluation.folds import ARROW
from htkwrap.evaluation.metrics import (
    LEAST_SPEAKERS,
    Classification,
    Regression,
    Sequences,
    Statistics,
    interval,
    resampling,
)

EXACT_UP_TO = 14  # speakers; with more, 2 ** 14 swaps are drawn at random

UNKNOWN = "(unknown)"


class Difference(NamedTuple):
    metric: str
    first: float
    second: float
    difference: float  # the second less the first
    low: float
    high: float
    p: float
    speakers: int


def statistics_of(
    metric: str, rows: pd.DataFrame, labels: Sequence[Any] = (), seconds: Floats | None = None
) -> Statistics:
    """From predictions with `id`, `speaker`, `truth` and `predicted`. The `metric` says their kind.

    The `labels` come first, and then any others that occur.
    """
    people = rows["speaker"].mask(rows["speaker"] == "", "unknown (" + rows["id"] + ")").to_numpy(object)
    truth, predicted = rows["truth"].tolist(), rows["predicted"].tolist()
    if metric == Regression.headline:
        return Regression.of(people, truth, predicted)
    if metric == Classification.headline:
        return Classification.of(people, truth, predicted, labels)
    said, found = ([text.split() for text in side] for side in (truth, predicted))
    return Sequences.of(people, said, found, sorted({*labels, *chain(*said, *found)}), seconds)


def split_matrix(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split a matrix's predictions into those `within` corpora and those `across` them.

    One system may win the first and lose the second, so they are never tested together. The predictions of
    any other protocol stay whole, under a blank name.
    """
    corpora = [str(fold).split(ARROW) for fold in rows["fold"]]
    if not corpora or any(len(pair) != 2 for pair in corpora):
        return {"": rows}
    is_within = np.array([trained == tested for trained, tested in corpora])
    parts = {"within": rows[is_within], "across": rows[~is_within]}
    return {name: part for name, part in parts.items() if len(part)}


def difference(metric: str, first: pd.DataFrame, second: pd.DataFrame, seed: int = 0) -> Difference:
    """The paired test of two tables of predictions."""
    one, other = (
        set(zip(rows["id"], rows["speaker"], rows["truth"], strict=True)) for rows in (first, second)
    )
    if one != other:
        first_id = min(str(name) for name, _, _ in one ^ other)
        raise InputError(f"The two did not test the same items and labels, such as {first_id}.")
    both = statistics_of(metric, pd.concat([first, second]))  # either may predict a class that is never true
    is_first = np.arange(len(both.people)) < len(first)
    return paired_test(both.take(is_first), both.take(~is_first), seed)


def paired_test(first: Statistics, second: Statistics, seed: int = 0) -> Difference:
    """A two-sided permutation test of the headline metric, which swaps the results speaker by speaker.

    Both must be of the same items, and classes must be numbered alike.
    """
    if first.speakers != second.speakers:
        raise ValueError("a paired test needs the same speakers on both sides")

    def score(sums: Floats) -> Floats:
        return first.metrics(sums)[first.headline]

    ones, others = first.unit_sums(seed), second.unit_sums(seed)
    moved = np.concatenate([swaps @ (others - ones) for swaps in np.array_split(_swaps(len(ones), seed), 16)])
    as_first, as_second = score(ones.sum(axis=0) + moved), score(others.sum(axis=0) - moved)
    differences = as_second - as_first
    observed = differences[0]
    p = np.mean(np.abs(differences) >= abs(observed) - 1e-9) if np.isfinite(observed) else np.nan

    draws = resampling(len(ones), seed)
    bounds = interval(score(draws @ others) - score(draws @ ones))
    low, high = bounds if len(ones) >= LEAST_SPEAKERS else (np.nan, np.nan)
    return Difference(
        first.headline,
        float(as_first[0]),
        float(as_second[0]),
        float(observed),
        low,
        high,
        float(p),
        len(first.speakers),
    )


def holm(p: Floats) -> Floats:
    """Holm's correction for making several tests at once."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)


@lru_cache(maxsize=1)
def _swaps(units: int, seed: int) -> Floats:
    """(swaps, units): 1 where a unit's results change sides. The first row swaps nobody."""
    if units <= EXACT_UP_TO:
        return np.asarray(np.arange(2**units)[:, None] >> np.arange(units) & 1, np.uint8)
    swaps = np.random.default_rng(seed).integers(0, 2, (2**EXACT_UP_TO, units), np.uint8)
    swaps[0] = 0
    return np.asarray(swaps)


class FoldResult(NamedTuple):
    """The predictions for one fold's test items."""

    fold: str
    items: Ints  # that it tested
    answers: Mapping[str, Any]  # columns with a row for each of them: `truth`, `predicted` and any others
    choices: Mapping[str, object] = {}  # what was tuned
    details: Any = None  # for the report
    seconds: Floats | None = None  # for sequences, as `Sequences` takes them


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """An item counts once for each fold that tests it."""

    data: Dataset
    metric: str  # the headline, which says whether it is of classes, numbers or sequences
    labels: Sequence[Any]
    trials: Sequence[FoldResult]
    seed: int = 0

    def __repr__(self) -> str:
        return str(self.scores.round(2))

    @cached_property
    def items(self) -> Ints:
        return np.concatenate([trial.items for trial in self.trials])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each tested item."""
        trials, names = self.trials, next(trial.answers for trial in self.trials if len(trial.items))
        folds = np.repeat([trial.fold for trial in trials], [len(trial.items) for trial in trials])
        answers = {name: [cell for trial in trials for cell in trial.answers.get(name, ())] for name in names}
        return pd.DataFrame(
            {"fold": folds, "id": self.column("id"), "speaker": self.column("speaker")} | answers
        )

    @cached_property
    def statistics(self) -> Statistics:
        seconds = [trial.seconds for trial in self.trials if trial.seconds is not None]
        return statistics_of(
            self.metric, self.predictions, self.labels, np.vstack(seconds) if seconds else None
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """`value`, `low` and `high` for each metric. The bounds are a 95 % interval by speaker."""
        return self._scores(self.statistics)

    @property
    def by_speaker(self) -> pd.DataFrame:
        """Those who are known."""
        known = self.statistics.take(self.column("speaker") != "")
        return pd.DataFrame(known.by_speaker(), pd.Index(known.speakers, object, name="speaker"))

    @property
    def by_class(self) -> pd.DataFrame:
        """Precision, recall and F1, in percent."""
        if not isinstance(self.statistics, Classification):
            raise InputError("Only a classifier has scores by class.")
        return pd.DataFrame(self.statistics.by_class(), pd.Index(self.statistics.labels, name="class"))

    @property
    def timelines(self) -> pd.DataFrame:
        """For sequences: a row for each stretch of one emotion that a fold found."""
        if self.metric != "accuracy":
            raise InputError("Only a sequence recogniser has timelines.")
        parts = [trial.details.rows for trial in self.trials]
        rows = pd.concat(parts, keys=[trial.fold for trial in self.trials], names=["fold"])
        rows.insert(0, "id", self.data.column("id")[rows["utterance"]])
        return rows.reset_index("fold").reset_index(drop=True)

    def by(self, column: str) -> pd.DataFrame:
        """The scores for each value of a column of the data, such as `gender`; or for each `fold`.

        The folds of a matrix are its cells, as `a -> b`.
        """
        groups = self.groups(column)
        return pd.concat({name: self._scores(group) for name, group in groups.items()}, names=[column])

    def groups(self, column: str) -> dict[str, Statistics]:
        values = self.predictions["fold"] if column == "fold" else self.column(column)
        names = pd.Series([UNKNOWN if value in ("", None) else str(value) for value in values], dtype=object)
        return {
            name: self.statistics.take(rows) for name, rows in sorted(names.groupby(names).indices.items())
        }

    def column(self, name: str) -> Texts:
        """Of the data, with a row for each prediction."""
        return self.data.column(name)[self.items]

    def compare(self, other: "CrossValidation", corpora: str = "across") -> Difference:
        """Test, speaker by speaker, by how much the other's headline score exceeds this one's.

        Of a matrix, only the tests `across` corpora are compared, or with `corpora="within"` the others.
        """
        if not isinstance(other, CrossValidation) or other.metric != self.metric:
            raise InputError("Only two results of cross_validate, of one kind of task, can be paired.")
        sides = []
        for result in (self, other):
            parts = split_matrix(result.predictions)
            if "" not in parts and corpora not in parts:
                raise InputError(
                    f"corpora is {corpora!r}, and this matrix has tests {' and '.join(parts)} them."
                )
            sides.append(parts[""] if "" in parts else parts[corpora])
        return difference(self.metric, sides[0], sides[1], self.seed)

    def _scores(self, statistics: Statistics) -> pd.DataFrame:
        scores = statistics.scores(self.seed)
        return pd.DataFrame(scores.values(), pd.Index(scores, name="metric"))
