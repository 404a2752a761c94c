"""Estimates, from a random sample that a listener labelled, how often the model is right and what is true.

The intervals of kappa and of the shares come from the Bayesian bootstrap (Rubin 1981). Each bound supposes
one more stretch that speaks against it, as Clopper and Pearson's does. So an emotion that the sample happens
to lack still gets room in its interval.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Floats, Mask
from htkwrap.evaluation.metrics import Score

RESAMPLES = 4000
LOW, HIGH, NORMAL = 0.025, 0.975, 1.959964  # for 95 %
LEEWAY = 0.05  # of the stretches or of the sample: so many may differ from the page's, as on another machine


def measure_agreement(stretches: pd.DataFrame, classes: Sequence[object]) -> pd.DataFrame:
    """Make the table of `measure`, `value`, `low` and `high`, with the sample's sizes in its `attrs`.

    `stretches` has a row for each that was predicted: `predicted`, its seconds as `weight`, and the columns
    of `match_checks`.
    """
    sample = stretches[stretches["drawn"]]
    random = np.random.default_rng(0)
    estimates = {
        "agreement": estimate_proportion(int((sample["checked"] == sample["predicted"]).sum()), len(sample)),
        "kappa": estimate_kappa(sample["checked"], sample["predicted"], random),
    }
    if len(twice := sample[sample["second"].notna()]):
        estimates["kappa_between_coders"] = estimate_kappa(twice["checked"], twice["second"], random)
    labels = list(dict.fromkeys([*classes, *stretches["checked"].dropna()]))
    shares = estimate_shares(stretches[stretches["weight"] > 0], labels, random)
    estimates |= {f"share_{label}": share for label, share in zip(labels, shares, strict=True)}
    table = pd.DataFrame(estimates.values(), list(estimates)).round(4).reset_index(names="measure")
    table.attrs = {
        "stretches": len(stretches),
        "drawn": len(sample),
        "drawn_twice": len(twice),
        "coders": sample["coder"].nunique(),
    }
    return table


def find_fault_in_sample(stretches: pd.DataFrame) -> str:
    """Say why the checks hold no random sample of these stretches, or return nothing."""
    sample, count = stretches[stretches["drawn"]], len(stretches)
    if not (sample["weight"] > 0).any():
        return 'No check is of a random sample. Draw one with "Check a sample" in the page.'
    for pool in pd.to_numeric(sample["drawn_from"], errors="coerce").dropna().unique():
        if abs(pool - count) > LEEWAY * count:
            return (
                f"The sample was drawn from {pool:g} stretches, and here are {count}, so it does not stand "
                "for them. Draw it in one page of just these recordings, as with --format html --out "
                "all.html."
            )
    draws = pd.to_numeric(sample["draw"], errors="coerce")
    if len(sample) < (1 - LEEWAY) * draws.max():
        return (
            f"The sample had {draws.max():g} stretches, and only {len(sample)} are here with a label, so it "
            "is no longer random. Use the whole file of checks, with the page's recordings and turns."
        )
    return ""


def find_leak_in_sample(is_drawn: Mask, was_trained_on: Mask) -> str:
    """Say that the model was trained on the sample more than on the other stretches, or return nothing.

    A model that was trained on all of the stretches alike is still measured fairly on them.
    """
    drawn, trained_on = int(is_drawn.sum()), int(was_trained_on[is_drawn].sum())
    share_of_others = was_trained_on[~is_drawn].sum() / max(len(is_drawn) - drawn, 1)
    if estimate_proportion(trained_on, drawn).low > share_of_others + LEEWAY:
        return (
            f"The model was trained on {trained_on} of the sample's {drawn} stretches, so it would seem "
            "better than it is. Use the model from before adapting, or check other recordings."
        )
    return ""


def estimate_proportion(hits: int, count: int) -> Score:
    """Estimate a proportion, with Wilson's interval.

    >>> np.round(estimate_proportion(45, 60), 2).tolist()
    [0.75, 0.63, 0.84]
    """
    middle = (hits + NORMAL**2 / 2) / (count + NORMAL**2)
    reach = NORMAL * np.sqrt(hits * (count - hits) / count + NORMAL**2 / 4) / (count + NORMAL**2)
    return Score(hits / count, max(0.0, middle - reach), middle + reach)


def estimate_kappa(first: pd.Series, second: pd.Series, random: np.random.Generator) -> Score:
    """Estimate Cohen's kappa between two series of labels. It is NaN if both have only one and the same."""
    numbers, labels = pd.factorize(np.concatenate([first.to_numpy(object), second.to_numpy(object)]))
    if (size := len(labels)) < 2:
        return Score(np.nan, np.nan, np.nan)
    counts, agreeing = np.zeros((size, size)), np.eye(size)
    np.add.at(counts, tuple(numbers.reshape(2, -1)), 1)
    low, high = (
        np.nanquantile(
            _compute_kappa(random.gamma(counts + cells / cells.sum(), size=(RESAMPLES, size, size))), bound
        )
        for cells, bound in ((1 - agreeing, LOW), (agreeing, HIGH))
    )
    return Score(float(_compute_kappa(counts)), float(low), float(high))


def _compute_kappa(counts: Floats) -> Floats:
    """Compute kappa from (..., classes, classes) of counts."""
    shares = counts / counts.sum(axis=(-2, -1), keepdims=True)
    by_chance = np.vecdot(shares.sum(axis=-1), shares.sum(axis=-2))
    return np.asarray((np.trace(shares, axis1=-2, axis2=-1) - by_chance) / (1 - by_chance))


def estimate_shares(
    stretches: pd.DataFrame, labels: Sequence[object], random: np.random.Generator
) -> list[Score]:
    """Estimate each label's share of the time, had the listener labelled every stretch.

    The time that the model gave to each class is divided as the listener divided that class's drawn
    stretches. If none of them was drawn, it is divided as the whole sample was.
    """
    seconds, is_drawn = stretches["weight"].to_numpy(float), stretches["drawn"].to_numpy(bool)
    has_label = np.column_stack([stretches["checked"] == label for label in labels])
    overall = np.average(has_label[is_drawn], axis=0, weights=seconds[is_drawn])
    values, resampled = np.zeros(len(labels)), np.zeros((2, RESAMPLES, len(labels)))
    for members in stretches.groupby("predicted").indices.values():
        drawn = members[is_drawn[members]]
        share_of_class = seconds[members].sum() / seconds.sum()
        shares = np.average(has_label[drawn], axis=0, weights=seconds[drawn]) if len(drawn) else overall
        values += share_of_class * shares

        weights = random.exponential(size=(RESAMPLES, len(drawn))) * seconds[drawn]
        # The one supposed stretch is spread over the classes. It lacks a label for the low bound only.
        supposed = random.gamma(share_of_class, size=(RESAMPLES, 1)).clip(min=1e-12) * seconds[members].mean()
        hits, totals = weights @ has_label[drawn], weights.sum(axis=1, keepdims=True) + supposed
        deviations = np.stack([hits, hits + supposed]) / totals - shares
        # The finite population correction: a class that was drawn whole is known exactly.
        correction = np.sqrt(1 - len(drawn) / len(members))
        resampled += share_of_class * (shares + correction * deviations)
    lows, highs = np.quantile(resampled[0], LOW, axis=0), np.quantile(resampled[1], HIGH, axis=0)
    return list(map(Score, values, np.minimum(lows, values), np.maximum(highs, values)))
