"""Two runs side by side."""

import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from htkwrap.core.errors import InputError
from htkwrap.evaluation.metrics import DECIMALS, headline
from htkwrap.evaluation.results import difference, split_matrix
from htkwrap.formats.results import read_csv
from htkwrap.recipes.outcome import Cell

CELL = list(Cell._fields)


class Predictions(NamedTuple):
    """Those of one system, task and protocol."""

    metric: str  # the headline, which says what kind they are
    rows: pd.DataFrame


def compare(first: Path, second: Path) -> pd.DataFrame:
    """Systems are paired by name, or each with each where the runs share no name."""
    (ones, synthetic), (others, also_synthetic) = _read(first), _read(second)
    names = {cell.system for cell in ones} & {cell.system for cell in others}
    rows, obstacle = [], "they have no task and protocol in common. --set can give one the other's"
    for (a, one), (b, other) in product(ones.items(), others.items()):
        if a[1:] != b[1:] or one.metric != other.metric or (names and a.system != b.system):
            continue
        try:
            theirs = split_matrix(other.rows)
            differences = {
                part: difference(one.metric, own, theirs.get(part, other.rows))
                for part, own in split_matrix(one.rows).items()
            }
        except InputError as error:
            obstacle = f"under {a.task}, {a.protocol}: {str(error).removesuffix('.')}"
            continue
        except ValueError as error:
            raise InputError(f"predictions.csv is damaged in {first} or {second} ({error}).") from error
        where = {"task": a.task, "protocol": a.protocol, "first_system": a.system, "second_system": b.system}
        runs = {"first_run": str(first), "second_run": str(second)}
        rows += [where | found._asdict() | runs | {"corpora": part} for part, found in differences.items()]
    if not rows:
        raise InputError(f"{first} and {second} cannot be paired: {obstacle}.")
    table = pd.DataFrame(rows).round(DECIMALS)
    if not table["corpora"].any():
        del table["corpora"]
    table.attrs["synthetic"] = synthetic or also_synthetic
    return table


def _read(run: Path) -> tuple[dict[Cell, Predictions], bool]:
    """Also whether the speech is synthetic."""
    try:
        provenance = json.loads((run / "provenance.json").read_text("utf-8"))
        metrics = read_csv(run / "results.csv").groupby(CELL)["metric"].agg(lambda own: headline(set(own)))
        rows = read_csv(run / "predictions.csv", [*CELL, "fold", "id", "speaker", "truth", "predicted"])
        cells = {Cell(*key): Predictions(metrics[key], own) for key, own in rows.groupby(CELL, sort=False)}
        return cells, provenance["synthetic"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{run} is not a whole run folder ({error}).") from error
