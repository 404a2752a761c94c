"""The metrics of each kind of answer: a class, a number, or a sequence of labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.arrays import Floats, Ints
from htkwrap.evaluation.statistics import Statistics, column_sums
from htkwrap.hmms import Segments

ROUNDING = 1e-12  # a variance below this share of the mean square is that of a constant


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
        said, heard = list(truth), list(predicted)
        numbers = {
            label: number for number, label in enumerate(dict.fromkeys([*first, *sorted({*said, *heard})]))
        }
        indices = [np.array([numbers[label] for label in side], np.int64) for side in (said, heard)]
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
        said, heard = (
            Segments.from_rows(
                [(row, 0, 0, numbers[label]) for row, each in enumerate(side) for label in each]
            )
            for side in (truth, found)
        )
        names = np.asarray(speakers, object)
        return cls(names, edit_counts(said, heard, np.arange(len(names)), len(labels)), labels, seconds)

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
