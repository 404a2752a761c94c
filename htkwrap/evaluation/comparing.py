"""Whether two systems differ, with the speaker as the unit."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htkwrap.arrays import Floats
from htkwrap.errors import InputError
from htkwrap.evaluation.folds import ARROW
from htkwrap.evaluation.scoring import Classification, Regression, Sequences
from htkwrap.evaluation.statistics import LEAST_SPEAKERS, Statistics, interval, resampling

EXACT_UP_TO = 14  # speakers; with more, 2 ** 14 swaps are drawn at random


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
