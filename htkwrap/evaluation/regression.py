"""One number for each item."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.arrays import Floats, Ints
from htkwrap.evaluation.statistics import Statistics, column_sums

ROUNDING = 1e-12  # a variance below this share of the mean square is that of a constant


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
