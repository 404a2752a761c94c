"""The metrics of classes, numbers and sequences, with intervals from resampling the speakers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from math import isnan
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.core.hmms import Segments

# Tables keep scores whole, so that each is rounded only where it is shown. Past so many decimals lies the
# noise of floating point, which would round one 61.25 up and another down.
DECIMALS = 10

LEAST_SPEAKERS = 5  # for an interval
MOST_UNITS = 1000  # more speakers than this are resampled in as many random blocks
RESAMPLES = 2000

CONFOUNDED = 0.3  # of either measure; both run from 0 to 1

ROUNDING = 1e-12  # a variance below this share of the mean square is that of a constant


class Metric(NamedTuple):
    title: str
    percent: bool = True

    @property
    def digits(self) -> int:
        """The number of decimals with which the score is shown."""
        return 1 if self.percent else 3

    @property
    def axis(self) -> str:
        return f"{self.title} (%)" if self.percent else self.title


METRICS = {
    "uar": Metric("UAR"),
    "accuracy": Metric("accuracy"),
    "f1": Metric("macro F1"),
    "chance": Metric("chance"),
    "correct": Metric("correct"),
    "time_accuracy": Metric("time accuracy"),
    "missed": Metric("missed"),
    "invented": Metric("invented"),
    "confusion": Metric("confusion"),
    "eder": Metric("EDER"),
    "pause_error": Metric("pause error"),
    "ccc": Metric("CCC", percent=False),
    "pearson": Metric("Pearson's r", percent=False),
    "mae": Metric("MAE", percent=False),
}
HEADLINES = ("uar", "ccc", "accuracy")  # of classes, of numbers and of sequences


def headline(names: Collection[str]) -> str:
    """The one that stands for a result with these metrics."""
    return min(set(HEADLINES) & set(names), key=HEADLINES.index)


def p_text(p: float, equals: str = "") -> str:
    return "undefined" if isnan(p) else "< 0.001" if p < 0.001 else f"{equals}{p:.3f}"


class Score(NamedTuple):
    """With its 95 % interval. Without enough speakers the bounds are NaN."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Statistics(ABC):
    """The results of tested items. Every array has one row for each item."""

    people: Texts  # who spoke each
    headline: ClassVar[str]

    @abstractmethod
    def sums(self, groups: Ints, count: int) -> Floats:
        """(count, statistics): added up over the items of each group."""

    @abstractmethod
    def _metrics(self, sums: Floats) -> dict[str, Floats]: ...

    def metrics(self, sums: Floats) -> dict[str, Floats]:
        """For each row of sums; NaN where a metric is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._metrics(sums)

    def take(self, which: Ints | Mask) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self, **{name: rows[which] for name, rows in values.items() if isinstance(rows, np.ndarray)}
        )

    @cached_property
    def _numbered(self) -> tuple[list[str], Ints]:
        speakers = self.people.tolist()
        numbers = {name: number for number, name in enumerate(sorted(set(speakers)))}
        return list(numbers), np.array([numbers[name] for name in speakers], np.int64)

    @property
    def speakers(self) -> list[str]:
        """Sorted, each once."""
        return self._numbered[0]

    def unit_sums(self, seed: int) -> Floats:
        """(units, statistics). A unit is a speaker or, where there are very many, a block of them."""
        names, units = self._numbered
        if len(names) > MOST_UNITS:
            units = np.random.default_rng(seed).permutation(len(names))[units] % MOST_UNITS
        return self.sums(units, min(len(names), MOST_UNITS))

    def scores(self, seed: int = 0) -> dict[str, Score]:
        """Pooled over all items, with percentile intervals from resampling the speakers."""
        sums = self.unit_sums(seed)
        pooled = self.metrics(sums.sum(axis=0, keepdims=True))
        if len(sums) < LEAST_SPEAKERS:
            return {name: Score(float(values[0]), np.nan, np.nan) for name, values in pooled.items()}
        resampled = self.metrics(resampling(len(sums), seed) @ sums)
        return {name: Score(float(values[0]), *interval(resampled[name])) for name, values in pooled.items()}

    def by_speaker(self) -> dict[str, Floats]:
        """Each metric, in the order of `speakers`."""
        names, numbers = self._numbered
        return self.metrics(self.sums(numbers, len(names)))


def column_sums(rows: Floats, groups: Ints, count: int) -> Floats:
    """(count, columns): the rows of each group, added up."""
    return np.column_stack([np.bincount(groups, column, count) for column in rows.T]).astype(float)


@lru_cache(maxsize=4)
def resampling(units: int, seed: int) -> Floats:
    """(RESAMPLES, units): how often each unit is drawn."""
    return np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), RESAMPLES).astype(float)


def interval(resampled: Floats) -> tuple[float, float]:
    defined = resampled[np.isfinite(resampled)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)


def cramers_v(counts: Ints) -> float:
    """Of (speakers, classes), none of them empty, with Bergsma's correction of its bias."""
    (speakers, classes), total = counts.shape, int(counts.sum())
    if min(speakers, classes) < 2 or total <= max(speakers, classes):
        return 0.0
    phi_squared = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    excess = max(phi_squared - (speakers - 1) * (classes - 1) / (total - 1), 0)
    freedom = min(size - 1 - (size - 1) ** 2 / (total - 1) for size in counts.shape)
    return float(np.sqrt(excess / freedom))


def speaker_share(speakers: Texts, values: Floats) -> float:
    """The share of the values' variance that lies between speakers, as an adjusted R²."""
    _, numbers, sizes = np.unique(speakers, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(values) or not np.ptp(values):
        return 0.0
    residuals = values - (np.bincount(numbers, values) / sizes)[numbers]
    within = (residuals**2).sum() / (len(values) - len(sizes))
    return max(float(1 - within / values.var(ddof=1)), 0.0)


@dataclass(frozen=True, eq=False)
class Classification(Statistics):
    """Metrics in percent. `truth` and `predicted` are indices into `labels`."""

    truth: Ints
    predicted: Ints
    labels: Sequence[str]
    headline = "uar"

    @classmethod
    def of(
        cls, speakers: ArrayLike, truth: Iterable[str], predicted: Iterable[str], first: Sequence[str] = ()
    ) -> Self:
        """From the classes' names, of which some may come `first`."""
        said, hypothesis = list(truth), list(predicted)
        numbers = {
            label: number
            for number, label in enumerate(dict.fromkeys([*first, *sorted({*said, *hypothesis})]))
        }
        indices = [np.array([numbers[label] for label in side], np.int64) for side in (said, hypothesis)]
        return cls(np.asarray(speakers, object), indices[0], indices[1], list(numbers))

    @property
    def confusions(self) -> Ints:
        """(true, predicted)"""
        return self._crossed(self.truth, len(self.labels), self.predicted)

    def sums(self, groups: Ints, count: int) -> Floats:
        """For each class its hits, then for each its true items, then for each its predictions."""
        right = self.truth == self.predicted
        hits = self._crossed(groups[right], count, self.truth[right])
        totals = [self._crossed(groups, count, side) for side in (self.truth, self.predicted)]
        return np.hstack([hits, *totals], dtype=float)

    def _metrics(self, sums: Floats) -> dict[str, Floats]:
        hits, true, predicted = np.hsplit(sums, 3)
        tested, seen = np.count_nonzero(true, axis=1), np.count_nonzero(true + predicted, axis=1)
        return {
            "uar": 100 * (hits / np.maximum(true, 1)).sum(axis=1) / tested,
            "accuracy": 100 * hits.sum(axis=1) / true.sum(axis=1),
            "f1": 100 * (2 * hits / np.maximum(true + predicted, 1)).sum(axis=1) / seen,
            "chance": 100 / tested,
        }

    def by_class(self) -> dict[str, Floats | Ints]:
        """In the order of `labels`. A class that was never predicted has no precision."""
        counts = self.confusions
        hits, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return {
                "items": true,
                "precision": 100 * hits / predicted,
                "recall": 100 * hits / true,
                "f1": 200 * hits / (true + predicted),
            }

    def _crossed(self, rows: Ints, count: int, classes: Ints) -> Ints:
        width = len(self.labels)
        return np.bincount(rows * width + classes, minlength=count * width).reshape(count, width)


@dataclass(frozen=True, eq=False)
class Regression(Statistics):
    truth: Floats
    predicted: Floats
    headline = "ccc"

    @classmethod
    def of(cls, speakers: ArrayLike, truth: ArrayLike, predicted: ArrayLike) -> Self:
        return cls(np.asarray(speakers, object), np.asarray(truth, float), np.asarray(predicted, float))

    def sums(self, groups: Ints, count: int) -> Floats:
        # No metric depends on the origin, and squares far from it would lose their digits.
        origin = np.median(self.truth)
        x, y = self.truth - origin, self.predicted - origin
        moments = np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y, np.abs(x - y)])
        return column_sums(moments, groups, count)

    def _metrics(self, sums: Floats) -> dict[str, Floats]:
        x, y, xx, yy, xy, error = (sums[:, 1:] / sums[:, :1]).T
        true_variance, predicted_variance = xx - x * x, yy - y * y
        both_vary = (true_variance > ROUNDING * xx) & (predicted_variance > ROUNDING * yy)
        covariance = np.where(both_vary, xy - x * y, 0)
        return {
            "ccc": 2 * covariance / (true_variance + predicted_variance + (x - y) ** 2),
            "pearson": np.where(both_vary, covariance / np.sqrt(true_variance * predicted_variance), np.nan),
            "mae": error,
        }


@dataclass(frozen=True, eq=False)
class Sequences(Statistics):
    """Metrics in percent.

    The first two columns of `seconds` are the labelled time that got the right label, and all labelled time.
    Where pauses are known five follow, which leave out a collar around each edge: speech, speech that got no
    label, speech that got a wrong one, pause that got one, and all pause.
    """

    counts: Ints  # (items, true, found); the last row has insertions, the last column deletions
    labels: Sequence[str]
    seconds: Floats | None = None  # (items, 2 or 7)
    headline = "accuracy"

    @classmethod
    def of(
        cls,
        speakers: ArrayLike,
        truth: Iterable[Iterable[str]],
        found: Iterable[Iterable[str]],
        labels: Sequence[str],
        seconds: Floats | None = None,
    ) -> Self:
        from htkwrap.kernels.edits import edit_counts

        numbers = {label: number for number, label in enumerate(labels)}
        said, hypothesis = (
            Segments.from_rows(
                [(row, 0, 0, numbers[label]) for row, each in enumerate(side) for label in each]
            )
            for side in (truth, found)
        )
        names = np.asarray(speakers, object)
        return cls(names, edit_counts(said, hypothesis, np.arange(len(names)), len(labels)), labels, seconds)

    @property
    def confusions(self) -> Ints:
        return np.asarray(self.counts.sum(axis=0))

    def sums(self, groups: Ints, count: int) -> Floats:
        from htkwrap.kernels.edits import net_hits

        hits, true = np.trace(self.counts, axis1=1, axis2=2), self.counts[:, :-1].sum(axis=(1, 2))
        times = [] if self.seconds is None else [self.seconds]
        return column_sums(np.column_stack([net_hits(self.counts), hits, true, *times]), groups, count)

    def _metrics(self, sums: Floats) -> dict[str, Floats]:
        net, hits, true = sums[:, :3].T
        shares = {"accuracy": net / true, "correct": hits / true}
        if self.seconds is not None:
            right, labelled = sums[:, 3:5].T
            shares["time_accuracy"] = right / labelled
        if self.seconds is not None and self.seconds.shape[1] > 2:
            speech, missed, confused, invented, pause = sums[:, 5:].T
            errors = {
                "missed": missed / speech,
                "invented": invented / speech,
                "confusion": confused / speech,
            }
            shares |= errors | {
                "eder": np.sum(list(errors.values()), axis=0),
                "pause_error": invented / pause,
            }
        return {name: 100 * share for name, share in shares.items()}
