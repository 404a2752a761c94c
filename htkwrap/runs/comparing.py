"""Two runs side by side."""

import json
from itertools import product
from pathlib import Path

import pandas as pd

from htkwrap.errors import InputError
from htkwrap.evaluation.paired import paired_test
from htkwrap.evaluation.statistics import Statistics
from htkwrap.evaluation.tally import Tally
from htkwrap.formats.results import read_csv

COLUMNS = ["system", "task", "protocol", "fold", "id", "speaker", "truth", "predicted"]


def compare(first: Path, second: Path) -> pd.DataFrame:
    """Systems are paired by name, or each with each where the runs share no name."""
    (ones, sequences, synthetic), (others, _, also_synthetic) = _read(first), _read(second)
    names = {system for system, _, _ in ones} & {system for system, _, _ in others}
    rows, obstacle = [], "they have no task and protocol in common. --set can give one the other's"
    for (a, one), (b, other) in product(ones.items(), others.items()):
        if a[1:] != b[1:] or (names and a[0] != b[0]):
            continue
        if unpaired := _tested(one) ^ _tested(other):
            obstacle = f"under {a[1]}, {a[2]}, they tested different utterances or labels: {min(unpaired)[0]}"
            continue
        labels = sorted(set(" ".join(pd.concat([one, other])[COLUMNS[-2:]].to_numpy().ravel()).split()))
        difference = paired_test(_tally(one, labels, sequences), _tally(other, labels, sequences))
        cell = {"task": a[1], "protocol": a[2], "first_system": a[0], "second_system": b[0]}
        rows.append(cell | difference._asdict())
    if not rows:
        raise InputError(f"{first} and {second} cannot be paired: {obstacle}.")
    table = pd.DataFrame(rows).round({"first": 2, "second": 2, "difference": 2, "low": 2, "high": 2, "p": 5})
    table.attrs["synthetic"] = synthetic or also_synthetic
    return table


def _read(run: Path) -> tuple[dict[tuple[str, str, str], pd.DataFrame], bool, bool]:
    """The predictions by system, task and protocol; whether of sequences; whether synthetic."""
    try:
        provenance = json.loads((run / "provenance.json").read_text("utf-8"))
        cells = dict(iter(read_csv(run / "predictions.csv")[COLUMNS].groupby(COLUMNS[:3], sort=False)))
        return cells, provenance["experiment"] == "emotion_sequence", provenance["synthetic"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{run} is not a whole run folder ({error}).") from error


def _tested(rows: pd.DataFrame) -> set[tuple[str, str, str]]:
    return set(zip(rows["id"], rows["speaker"], rows["truth"], strict=True))


def _tally(rows: pd.DataFrame, labels: list[str], sequences: bool) -> Statistics:
    truth, found = ([text.split() for text in rows[side]] for side in COLUMNS[-2:])
    return Tally.of(rows["speaker"].to_numpy(object), truth, found, labels, sequences)
