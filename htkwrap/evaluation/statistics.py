"""Scores with intervals. Every metric is a function of sums, so resampling speakers is one matrix product."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple, Self

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask, Texts

LEAST_SPEAKERS = 5  # for an interval
MOST_UNITS = 1000  # more speakers than this are resampled in as many random blocks
RESAMPLES = 2000

CONFOUNDED = 0.3  # of either measure; both run from 0 to 1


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
