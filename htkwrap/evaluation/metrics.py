"""Computes the metrics of classes, numbers and sequences, with intervals from resampling the speakers."""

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
    """How a metric is shown."""

    title: str
    percent: bool = True

    @property
    def digits(self) -> int:
        """The number of decimals with which the score is shown."""
        return 1 if self.percent else 3

    @property
    def axis(self) -> str:
        """Its label on a figure's axis."""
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


def choose_headline(names: Collection[str]) -> str:
    """Choose the metric that stands for a result with these metrics."""
    return min(set(HEADLINES) & set(names), key=HEADLINES.index)


def format_p(p: float, equals: str = "") -> str:
    """Print a p-value with three decimals, after `equals` if it is not too small to show."""
    return "undefined" if isnan(p) else "< 0.001" if p < 0.001 else f"{equals}{p:.3f}"


class Score(NamedTuple):
    """A score with its 95 % interval. Without enough speakers the bounds are NaN."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Statistics(ABC):
    """The results of tested items, from which metrics follow. Every array has one row for each item.

    Each metric is a function of sums over items, so that speakers can be resampled by adding their sums.
    """

    people: Texts  # who spoke each
    headline: ClassVar[str]

    @abstractmethod
    def sum_by_group(self, groups: Ints, count: int) -> Floats:
        """Add up the statistics over the items of each of `count` groups, as (count, statistics)."""

    @abstractmethod
    def _compute_metrics(self, sums: Floats) -> dict[str, Floats]: ...

    def compute_metrics(self, sums: Floats) -> dict[str, Floats]:
        """Compute every metric for each row of sums. One that is undefined is NaN."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._compute_metrics(sums)

    def take(self, which: Ints | Mask) -> Self:
        """Select some of the items."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self, **{name: rows[which] for name, rows in values.items() if isinstance(rows, np.ndarray)}
        )

    @cached_property
    def _speaker_numbers(self) -> tuple[list[str], Ints]:
        speakers = self.people.tolist()
        numbers = {name: number for number, name in enumerate(sorted(set(speakers)))}
        return list(numbers), np.array([numbers[name] for name in speakers], np.int64)

    @property
    def speakers(self) -> list[str]:
        """The speakers' names, sorted, each once."""
        return self._speaker_numbers[0]

    def sum_by_unit(self, seed: int) -> Floats:
        """Add up the statistics of each unit of resampling.

        A unit is a speaker or, where there are very many, a block of them.
        """
        names, units = self._speaker_numbers
        if len(names) > MOST_UNITS:
            units = np.random.default_rng(seed).permutation(len(names))[units] % MOST_UNITS
        return self.sum_by_group(units, min(len(names), MOST_UNITS))

    def compute_scores(self, seed: int = 0) -> dict[str, Score]:
        """Compute each metric over all items, with a percentile interval from resampling the speakers."""
        sums = self.sum_by_unit(seed)
        pooled = self.compute_metrics(sums.sum(axis=0, keepdims=True))
        if len(sums) < LEAST_SPEAKERS:
            return {name: Score(float(values[0]), np.nan, np.nan) for name, values in pooled.items()}
        resampled = self.compute_metrics(draw_resamples(len(sums), seed) @ sums)
        return {
            name: Score(float(values[0]), *find_interval(resampled[name])) for name, values in pooled.items()
        }

    def score_speakers(self) -> dict[str, Floats]:
        """Compute each metric for each speaker, in the order of `speakers`."""
        names, numbers = self._speaker_numbers
        return self.compute_metrics(self.sum_by_group(numbers, len(names)))


def sum_columns(rows: Floats, groups: Ints, count: int) -> Floats:
    """Add up the rows of each of `count` groups, as (count, columns)."""
    return np.column_stack([np.bincount(groups, column, count) for column in rows.T]).astype(float)


@lru_cache(maxsize=4)
def draw_resamples(units: int, seed: int) -> Floats:
    """Draw the bootstrap's samples, as (RESAMPLES, units) of how often each unit is drawn."""
    return np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), RESAMPLES).astype(float)


def find_interval(resampled: Floats) -> tuple[float, float]:
    """Return the 95 % percentile interval of the resampled values that are defined."""
    defined = resampled[np.isfinite(resampled)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)


def compute_cramers_v(counts: Ints) -> float:
    """Compute Cramér's V, with Bergsma's correction.

    The table is (speakers, classes), with no empty row or column.
    """
    (speakers, classes), total = counts.shape, int(counts.sum())
    if min(speakers, classes) < 2 or total <= max(speakers, classes):
        return 0.0
    phi_squared = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    excess = max(phi_squared - (speakers - 1) * (classes - 1) / (total - 1), 0)
    freedom = min(size - 1 - (size - 1) ** 2 / (total - 1) for size in counts.shape)
    return float(np.sqrt(excess / freedom))


def compute_speaker_share(speakers: Texts, values: Floats) -> float:
    """Compute the share of the values' variance that lies between speakers, as an adjusted R²."""
    _, numbers, sizes = np.unique(speakers, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(values) or not np.ptp(values):
        return 0.0
    residuals = values - (np.bincount(numbers, values) / sizes)[numbers]
    within = (residuals**2).sum() / (len(values) - len(sizes))
    return max(float(1 - within / values.var(ddof=1)), 0.0)


@dataclass(frozen=True, eq=False)
class Classification(Statistics):
    """The results of a classifier.

    `truth` and `predicted` are indices into `labels`. Metrics are in percent.
    """

    truth: Ints
    predicted: Ints
    labels: Sequence[str]
    headline = "uar"

    @classmethod
    def from_labels(
        cls, speakers: ArrayLike, truth: Iterable[str], predicted: Iterable[str], first: Sequence[str] = ()
    ) -> Self:
        """Make results from the classes' names. Those in `first` are numbered first."""
        said, hypothesis = list(truth), list(predicted)
        numbers = {
            label: number
            for number, label in enumerate(dict.fromkeys([*first, *sorted({*said, *hypothesis})]))
        }
        indices = [np.array([numbers[label] for label in side], np.int64) for side in (said, hypothesis)]
        return cls(np.asarray(speakers, object), indices[0], indices[1], list(numbers))

    @property
    def confusions(self) -> Ints:
        """The confusion matrix, as (true, predicted) counts."""
        return self._cross_tabulate(self.truth, len(self.labels), self.predicted)

    def sum_by_group(self, groups: Ints, count: int) -> Floats:
        """Count each group's hits, then its true items, then its predictions, each for every class."""
        right = self.truth == self.predicted
        hits = self._cross_tabulate(groups[right], count, self.truth[right])
        totals = [self._cross_tabulate(groups, count, side) for side in (self.truth, self.predicted)]
        return np.hstack([hits, *totals], dtype=float)

    def _compute_metrics(self, sums: Floats) -> dict[str, Floats]:
        hits, true, predicted = np.hsplit(sums, 3)
        tested, seen = np.count_nonzero(true, axis=1), np.count_nonzero(true + predicted, axis=1)
        return {
            "uar": 100 * (hits / np.maximum(true, 1)).sum(axis=1) / tested,
            "accuracy": 100 * hits.sum(axis=1) / true.sum(axis=1),
            "f1": 100 * (2 * hits / np.maximum(true + predicted, 1)).sum(axis=1) / seen,
            "chance": 100 / tested,
        }

    def score_classes(self) -> dict[str, Floats | Ints]:
        """Compute each class's precision, recall and F1.

        A class that was never predicted has no precision.
        """
        counts = self.confusions
        hits, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return {
                "items": true,
                "precision": 100 * hits / predicted,
                "recall": 100 * hits / true,
                "f1": 200 * hits / (true + predicted),
            }

    def _cross_tabulate(self, rows: Ints, count: int, classes: Ints) -> Ints:
        width = len(self.labels)
        return np.bincount(rows * width + classes, minlength=count * width).reshape(count, width)


@dataclass(frozen=True, eq=False)
class Regression(Statistics):
    """The results of a regressor."""

    truth: Floats
    predicted: Floats
    headline = "ccc"

    @classmethod
    def from_values(cls, speakers: ArrayLike, truth: ArrayLike, predicted: ArrayLike) -> Self:
        return cls(np.asarray(speakers, object), np.asarray(truth, float), np.asarray(predicted, float))

    def sum_by_group(self, groups: Ints, count: int) -> Floats:
        # No metric depends on the origin, and squares far from it would lose their digits.
        origin = np.median(self.truth)
        x, y = self.truth - origin, self.predicted - origin
        moments = np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y, np.abs(x - y)])
        return sum_columns(moments, groups, count)

    def _compute_metrics(self, sums: Floats) -> dict[str, Floats]:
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
    """The results of a sequence recogniser. Metrics are in percent.

    The first two columns of `seconds` are the labelled time that got the right label, and all labelled time.
    Where pauses are known five follow, which leave out a collar around each edge: speech, speech that got no
    label, speech that got a wrong one, pause that got one, and all pause.
    """

    counts: Ints  # (items, true, found); the last row has insertions, the last column deletions
    labels: Sequence[str]
    seconds: Floats | None = None  # (items, 2 or 7)
    headline = "accuracy"

    @classmethod
    def from_labels(
        cls,
        speakers: ArrayLike,
        truth: Iterable[Iterable[str]],
        recognised: Iterable[Iterable[str]],
        labels: Sequence[str],
        seconds: Floats | None = None,
    ) -> Self:
        """Align each item's recognised labels with its true ones, and count the edits."""
        from htkwrap.kernels.edits import count_edits

        numbers = {label: number for number, label in enumerate(labels)}
        said, hypothesis = (
            Segments.from_rows(
                [(row, 0, 0, numbers[label]) for row, sequence in enumerate(side) for label in sequence]
            )
            for side in (truth, recognised)
        )
        names = np.asarray(speakers, object)
        return cls(names, count_edits(said, hypothesis, np.arange(len(names)), len(labels)), labels, seconds)

    @property
    def confusions(self) -> Ints:
        return np.asarray(self.counts.sum(axis=0))

    def sum_by_group(self, groups: Ints, count: int) -> Floats:
        from htkwrap.kernels.edits import count_net_hits

        hits, true = np.trace(self.counts, axis1=1, axis2=2), self.counts[:, :-1].sum(axis=(1, 2))
        times = [] if self.seconds is None else [self.seconds]
        return sum_columns(np.column_stack([count_net_hits(self.counts), hits, true, *times]), groups, count)

    def _compute_metrics(self, sums: Floats) -> dict[str, Floats]:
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
