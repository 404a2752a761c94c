"""Holds the result of a cross-validation, and tests whether two of them differ."""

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
    draw_resamples,
    find_interval,
)

EXACT_UP_TO = 14  # speakers; with more, 2 ** 14 swaps are drawn at random

UNKNOWN = "(unknown)"


class Difference(NamedTuple):
    """The outcome of a paired test between two results, with the difference's 95 % interval."""

    metric: str
    first: float
    second: float
    difference: float  # the second less the first
    low: float
    high: float
    p: float
    speakers: int


def gather_statistics(
    metric: str, rows: pd.DataFrame, labels: Sequence[Any] = (), seconds: Floats | None = None
) -> Statistics:
    """Gather the statistics of predictions with `id`, `speaker`, `truth` and `predicted`.

    The headline `metric` says what kind they are. The `labels` are numbered first, and then any others.
    """
    people = rows["speaker"].mask(rows["speaker"] == "", "unknown (" + rows["id"] + ")").to_numpy(object)
    truth, predicted = rows["truth"].tolist(), rows["predicted"].tolist()
    if metric == Regression.headline:
        return Regression.from_values(people, truth, predicted)
    if metric == Classification.headline:
        return Classification.from_labels(people, truth, predicted, labels)
    said, recognised = ([text.split() for text in side] for side in (truth, predicted))
    return Sequences.from_labels(
        people, said, recognised, sorted({*labels, *chain(*said, *recognised)}), seconds
    )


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


def compare_predictions(metric: str, first: pd.DataFrame, second: pd.DataFrame, seed: int = 0) -> Difference:
    """Run the paired test on two tables of predictions of the same items."""
    one, other = (
        set(zip(rows["id"], rows["speaker"], rows["truth"], strict=True)) for rows in (first, second)
    )
    if one != other:
        first_id = min(str(name) for name, _, _ in one ^ other)
        raise InputError(f"The two did not test the same items and labels, such as {first_id}.")
    both = gather_statistics(
        metric, pd.concat([first, second])
    )  # either may predict a class that is never true
    is_first = np.arange(len(both.people)) < len(first)
    return run_paired_test(both.take(is_first), both.take(~is_first), seed)


def run_paired_test(first: Statistics, second: Statistics, seed: int = 0) -> Difference:
    """Run a two-sided permutation test of the headline metric, which swaps the results speaker by speaker.

    Both must be of the same items, and classes must be numbered alike.
    """
    if first.speakers != second.speakers:
        raise ValueError("a paired test needs the same speakers on both sides")

    def score(sums: Floats) -> Floats:
        return first.compute_metrics(sums)[first.headline]

    ones, others = first.sum_by_unit(seed), second.sum_by_unit(seed)
    moved = np.concatenate(
        [swaps @ (others - ones) for swaps in np.array_split(_list_swaps(len(ones), seed), 16)]
    )
    as_first, as_second = score(ones.sum(axis=0) + moved), score(others.sum(axis=0) - moved)
    differences = as_second - as_first
    observed = differences[0]
    p = np.mean(np.abs(differences) >= abs(observed) - 1e-9) if np.isfinite(observed) else np.nan

    draws = draw_resamples(len(ones), seed)
    bounds = find_interval(score(draws @ others) - score(draws @ ones))
    low, high = bounds if len(ones) >= LEAST_SPEAKERS else (np.nan, np.nan)
    return Difference(
        metric=first.headline,
        first=float(as_first[0]),
        second=float(as_second[0]),
        difference=float(observed),
        low=low,
        high=high,
        p=float(p),
        speakers=len(first.speakers),
    )


def correct_by_holm(p: Floats) -> Floats:
    """Correct p-values for making several tests at once, by Holm's method.

    >>> correct_by_holm(np.array([0.01, 0.04])).tolist()
    [0.02, 0.04]
    """
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)


@lru_cache(maxsize=1)
def _list_swaps(units: int, seed: int) -> Floats:
    """List the swaps as (swaps, units), with 1 where a unit's results change sides.

    The first swaps nobody.
    """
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
    """The result of `cross_validate`. An item counts once for each fold that tests it.

    >>> import htkwrap
    >>> from sklearn.pipeline import make_pipeline
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> pipeline = make_pipeline(htkwrap.VoiceStatistics(), htkwrap.Classifier("logistic"))
    >>> result: htkwrap.CrossValidation = htkwrap.cross_validate(pipeline, data)
    >>> result.scores.index.tolist(), result.scores.columns.tolist()
    (['uar', 'accuracy', 'f1', 'chance'], ['value', 'low', 'high'])
    >>> len(result.predictions), result.by("gender").index[0]
    (120, ('female', 'uar'))
    """

    data: Dataset
    metric: str  # the headline, which says whether it is of classes, numbers or sequences
    labels: Sequence[Any]
    fold_results: Sequence[FoldResult]
    seed: int = 0

    def __repr__(self) -> str:
        return str(self.scores.round(2))

    @cached_property
    def items(self) -> Ints:
        return np.concatenate([result.items for result in self.fold_results])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A table with a row for each tested item: its `fold`, `id`, `speaker`, `truth` and `predicted`."""
        results, names = (
            self.fold_results,
            next(result.answers for result in self.fold_results if len(result.items)),
        )
        folds = np.repeat([result.fold for result in results], [len(result.items) for result in results])
        answers = {
            name: [cell for result in results for cell in result.answers.get(name, ())] for name in names
        }
        return pd.DataFrame(
            {"fold": folds, "id": self.column("id"), "speaker": self.column("speaker")} | answers
        )

    @cached_property
    def statistics(self) -> Statistics:
        seconds = [result.seconds for result in self.fold_results if result.seconds is not None]
        return gather_statistics(
            self.metric, self.predictions, self.labels, np.vstack(seconds) if seconds else None
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A table of each metric's `value`, and the `low` and `high` ends of its 95 % interval by speaker."""
        return self._tabulate_scores(self.statistics)

    @property
    def by_speaker(self) -> pd.DataFrame:
        """A table of each metric for each speaker who is known."""
        known = self.statistics.take(self.column("speaker") != "")
        return pd.DataFrame(known.score_speakers(), pd.Index(known.speakers, object, name="speaker"))

    @property
    def by_class(self) -> pd.DataFrame:
        """A table of each class's precision, recall and F1, in percent."""
        if not isinstance(self.statistics, Classification):
            raise InputError("Only a classifier has scores by class.")
        return pd.DataFrame(self.statistics.score_classes(), pd.Index(self.statistics.labels, name="class"))

    @property
    def timelines(self) -> pd.DataFrame:
        """For sequences, a table with a row for each stretch of one emotion that a fold found."""
        if self.metric != "accuracy":
            raise InputError("Only a sequence recogniser has timelines.")
        parts = [result.details.rows for result in self.fold_results]
        rows = pd.concat(parts, keys=[result.fold for result in self.fold_results], names=["fold"])
        rows.insert(0, "id", self.data.column("id")[rows["utterance"]])
        return rows.reset_index("fold").reset_index(drop=True)

    def by(self, column: str) -> pd.DataFrame:
        """Score each group of items by itself.

        Args:
            column: A column of the data, such as `gender`; or `fold`. A matrix's folds are its cells, as `a
                -> b`.

        Returns:
            A table like `scores`, with the column's values as the outer index.
        """
        groups = self.group_statistics(column)
        return pd.concat(
            {name: self._tabulate_scores(group) for name, group in groups.items()}, names=[column]
        )

    def group_statistics(self, column: str) -> dict[str, Statistics]:
        values = self.predictions["fold"] if column == "fold" else self.column(column)
        names = pd.Series([UNKNOWN if value in ("", None) else str(value) for value in values], dtype=object)
        return {
            name: self.statistics.take(rows) for name, rows in sorted(names.groupby(names).indices.items())
        }

    def column(self, name: str) -> Texts:
        """Return a column of the data, with a value for each row of `predictions`.

        Args:
            name: The column, such as `gender`.
        """
        return self.data.column(name)[self.items]

    def compare(self, other: "CrossValidation", corpora: str = "across") -> Difference:
        """Test, speaker by speaker, by how much another result's headline score exceeds this one's.

        Args:
            other: A result on the same items.
            corpora: Which tests of a matrix are compared: those `across` corpora, or those `within` them.

        Returns:
            Both scores as `first` and `second`, their `difference` with `low` and `high`, and the test's `p`.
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
        return compare_predictions(self.metric, sides[0], sides[1], self.seed)

    def _tabulate_scores(self, statistics: Statistics) -> pd.DataFrame:
        scores = statistics.compute_scores(self.seed)
        return pd.DataFrame(scores.values(), pd.Index(scores, name="metric"))
