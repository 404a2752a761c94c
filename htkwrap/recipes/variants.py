"""Checks that a recipe's variants test the same items as it does, and tests how far their scores differ."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from htkwrap.evaluation.metrics import DECIMALS
from htkwrap.evaluation.results import (
    CrossValidation,
    compare_predictions,
    correct_by_holm,
    gather_statistics,
    split_matrix,
)
from htkwrap.recipes.loading import Plan, Variant
from htkwrap.recipes.outcome import ResultKey

COLUMNS = (
    *("variant", *ResultKey._fields, "corpora", "metric", "value", "low", "high", "against", "recipe_value"),
    *("difference", "difference_low", "difference_high", "p", "p_uncorrected"),
)


class TestedVariant(NamedTuple):
    """A variant with its plan, and the results of running that."""

    variant: Variant
    plan: Plan
    results: Mapping[ResultKey, CrossValidation]


def find_changed_test(recipe: Plan, variant: Plan) -> str:
    """Name a test of the variant that is not the recipe's, with the same items, labels and folds; if any."""
    ours = recipe.digest_tests()
    return next((test for test, digest in variant.digest_tests().items() if ours.get(test) != digest), "")


def compare_variants(
    plan: Plan, results: Mapping[ResultKey, CrossValidation], variants: list[TestedVariant]
) -> pd.DataFrame:
    """Make a row for each result of each variant, with its difference from the recipe's and a paired test.

    A system that the recipe lacks is compared with the recipe's first. `p` has Holm's correction over all
    that is compared with one result of the recipe. A point of a sweep that tests other items has no test.
    """
    rows, first_system = [], next(iter(results)).system
    for variant, changed, theirs in variants:
        is_paired = not find_changed_test(plan, changed)
        for key, result in theirs.items():
            against = key if key in results else key._replace(system=first_system)
            ours = split_matrix(results[against].predictions) if is_paired and against in results else {}
            for part, predictions in split_matrix(result.predictions).items():
                score = gather_statistics(result.metric, predictions).compute_scores(result.seed)[
                    result.metric
                ]
                row = {"variant": variant.name, **key._asdict(), "corpora": part, "metric": result.metric}
                test = _test_difference(result, ours[part], predictions) if part in ours else {}
                rows.append(row | score._asdict() | {"against": against.system} | test)
    table = pd.DataFrame(rows).reindex(columns=COLUMNS)
    families = table.dropna(subset="p_uncorrected").groupby(["against", "task", "protocol", "corpora"])
    table["p"] = families["p_uncorrected"].transform(lambda p: correct_by_holm(p.to_numpy()))
    return table.drop(columns=[] if table["corpora"].any() else "corpora").round(DECIMALS)


def _test_difference(result: CrossValidation, ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, float]:
    test = compare_predictions(result.metric, ours, theirs, result.seed)
    return {
        "recipe_value": test.first,
        "difference": test.difference,
        "difference_low": test.low,
        "difference_high": test.high,
        "p_uncorrected": test.p,
    }
