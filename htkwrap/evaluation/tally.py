"""Counts by speaker, from which every score and its interval follow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from htkwrap.arrays import Floats, Texts
from htkwrap.kernels.edits import edit_counts, net_hits
from htkwrap.models import Segments

LEAST_SPEAKERS = 5  # for an interval
RESAMPLES = 2000


class Score(NamedTuple):
    """In percent. Without enough speakers the bounds are NaN."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Tally:
    labels: Sequence[str]
    speakers: Sequence[str]
    counts: Floats  # (speakers, true, found); the last row has insertions, the last column deletions
    sequences: bool = False
    seconds: Floats | None = None  # (speakers, 2): with the right label, and in all

    @classmethod
    def of(
        cls,
        speakers: Texts,
        truth: Iterable[Iterable[str]],
        found: Iterable[Iterable[str]],
        labels: Sequence[str],
        sequences: bool = False,
        seconds: Floats | None = None,
    ) -> Self:
        """From one row for each tested utterance. A plain class is a sequence of one label."""
        names, groups = np.unique(speakers, return_inverse=True)
        numbers = {label: number for number, label in enumerate(labels)}
        said, heard = (
            Segments.from_rows(
                [(row, 0, 0, numbers[label]) for row, each in enumerate(side) for label in each]
            )
            for side in (truth, found)
        )
        if seconds is not None:
            seconds = np.column_stack([np.bincount(groups, column) for column in seconds.T])
        return cls(
            labels,
            names.tolist(),
            edit_counts(said, heard, groups, len(labels)).astype(float),
            sequences,
            seconds,
        )

    @property
    def confusions(self) -> Floats:
        return np.asarray(self.counts.sum(axis=0))

    def metrics(self, weights: Floats) -> dict[str, Floats]:
        """In percent, for each row of weights on the speakers. The first metric is the headline."""
        right = np.diagonal(self.counts, axis1=1, axis2=2)[:, :-1]
        right, true = weights @ right, weights @ self.counts[:, :-1].sum(axis=2)
        hits, total = right.sum(axis=1), true.sum(axis=1)
        if self.sequences:
            shares = {
                "accuracy": weights @ net_hits(self.counts) / total,
                "correct": hits / total,
            }
        else:
            recalls = right / np.maximum(true, 1)
            shares = {"uar": recalls.sum(axis=1) / np.count_nonzero(true, axis=1), "accuracy": hits / total}
        if self.seconds is not None:
            shares["time_accuracy"] = np.divide(*(weights @ self.seconds).T)
        return {name: 100 * share for name, share in shares.items()}

    def scores(self, seed: int) -> dict[str, Score]:
        """Pooled over folds, with 95 % percentile intervals from resampling the speakers."""
        pooled = self.metrics(np.ones((1, len(self.speakers))))
        resampled = self.metrics(resampling(len(self.speakers), seed))
        return {
            name: Score(float(pooled[name][0]), *interval(resampled[name], len(self.speakers)))
            for name in pooled
        }

    def by_speaker(self) -> dict[str, list[float]]:
        rows = [self._only(index).metrics(np.ones((1, 1))) for index in range(len(self.speakers))]
        return {name: [float(row[name][0]) for row in rows] for name in rows[0]}

    def _only(self, index: int) -> Self:
        seconds = None if self.seconds is None else self.seconds[[index]]
        return type(self)(self.labels, [self.speakers[index]], self.counts[[index]], self.sequences, seconds)


def resampling(speakers: int, seed: int) -> Floats:
    """(RESAMPLES, speakers): how often each speaker is drawn."""
    return (
        np.random.default_rng(seed)
        .multinomial(speakers, np.full(speakers, 1 / speakers), RESAMPLES)
        .astype(float)
    )


def interval(values: Floats, speakers: int) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5]) if speakers >= LEAST_SPEAKERS else (np.nan, np.nan)
    return float(low), float(high)
