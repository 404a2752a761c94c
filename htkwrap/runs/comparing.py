"""Tests whether two runs differ, from their folders."""

import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from htkwrap.core.errors import InputError
from htkwrap.evaluation.metrics import DECIMALS, choose_headline
from htkwrap.evaluation.results import compare_predictions, split_matrix
from htkwrap.formats.results import read_csv
from htkwrap.recipes.outcome import ResultKey

CELL = list(ResultKey._fields)


class Predictions(NamedTuple):
    """The predictions of one system, task and protocol."""

    metric: str  # the headline, which says what kind they are
    rows: pd.DataFrame


def compare_runs(first: Path, second: Path) -> pd.DataFrame:
    """Run a paired test for each task and protocol that two runs share.

    Systems are paired by name, or each with each where the runs share no name.
    """
    (ones, synthetic), (others, also_synthetic) = _read_predictions(first), _read_predictions(second)
    names = {cell.system for cell in ones} & {cell.system for cell in others}
    rows, obstacle = [], "they have no task and protocol in common. --set can give one the other's"
    for (a, one), (b, other) in product(ones.items(), others.items()):
        if a[1:] != b[1:] or one.metric != other.metric or (names and a.system != b.system):
            continue
        try:
            theirs = split_matrix(other.rows)
            differences = {
                part: compare_predictions(one.metric, ours, theirs.get(part, other.rows))
                for part, ours in split_matrix(one.rows).items()
            }
        except InputError as error:
            obstacle = f"under {a.task}, {a.protocol}: {str(error).removesuffix('.')}"
            continue
        except ValueError as error:
            raise InputError(f"predictions.csv is damaged in {first} or {second} ({error}).") from error
        where = {"task": a.task, "protocol": a.protocol, "first_system": a.system, "second_system": b.system}
        runs = {"first_run": str(first), "second_run": str(second)}
        rows += [
            where | difference._asdict() | runs | {"corpora": part}
            for part, difference in differences.items()
        ]
    if not rows:
        raise InputError(f"{first} and {second} cannot be paired: {obstacle}.")
    table = pd.DataFrame(rows).round(DECIMALS)
    if not table["corpora"].any():
        del table["corpora"]
    table.attrs["synthetic"] = synthetic or also_synthetic
    return table


def _read_predictions(run: Path) -> tuple[dict[ResultKey, Predictions], bool]:
    """Read a run's predictions, and whether its speech is synthetic."""
    try:
        provenance = json.loads((run / "provenance.json").read_text("utf-8"))
        metrics = (
            read_csv(run / "results.csv")
            .groupby(CELL)["metric"]
            .agg(lambda metrics_of_cell: choose_headline(set(metrics_of_cell)))
        )
        rows = read_csv(run / "predictions.csv", [*CELL, "fold", "id", "speaker", "truth", "predicted"])
        cells = {
            ResultKey(*key): Predictions(metrics[key], of_cell)
            for key, of_cell in rows.groupby(CELL, sort=False)
        }
        return cells, provenance["synthetic"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{run} is not a whole run folder ({error}).") from error
