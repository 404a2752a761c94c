"""Collects an experiment's results for the report, and derives the tables of a paper from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from htkwrap.data.dataset import Dataset
from htkwrap.evaluation.folds import ARROW
from htkwrap.evaluation.metrics import DECIMALS
from htkwrap.evaluation.results import (
    CrossValidation,
    Difference,
    compare_predictions,
    correct_by_holm,
    split_matrix,
)
from htkwrap.hmm.steps import HmmHistory
from htkwrap.recipes.settings import BaseRecipe

ANALYSES = ("results", "speakers", "classes", "groups", "matrix", "paired")


class ResultKey(NamedTuple):
    """Names one result: a system, tested on a task under a protocol."""

    system: str
    task: str
    protocol: str


class SystemMeasures(NamedTuple):
    """What a system measures: each measure's own words for it, and how many numbers they give."""

    descriptions: list[str]
    size: int


@dataclass
class Outcome:
    """Everything that an experiment found: its results, its HMMs, notes for the reader, and named tables."""

    results: dict[ResultKey, CrossValidation] = field(default_factory=dict)
    histories: dict[str, HmmHistory] = field(default_factory=dict)  # of the final HMMs, by stream or system
    measures: dict[str, SystemMeasures] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    parts: dict[str, list[pd.DataFrame]] = field(default_factory=dict)

    def add_rows(self, table: str, rows: pd.DataFrame, **constants: object) -> None:
        """Add rows to a table, behind columns that are the same for all of them."""
        front = pd.DataFrame(constants, index=rows.index)
        self.parts.setdefault(table, []).append(pd.concat([front, rows], axis=1))

    def get_table(self, name: str) -> pd.DataFrame:
        """Return a whole table, which is empty if nothing was added to it."""
        if len(parts := self.parts.get(name, [])) != 1:
            parts[:] = [pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()]
        return parts[0].reset_index(drop=True)

    def add_result(self, key: ResultKey, result: CrossValidation) -> None:
        """Record one cross-validation and its predictions."""
        self.results[key] = result
        self.add_rows("predictions", result.predictions, **key._asdict())

    def add_fitted(self, system: str, corpus: Dataset, rows: pd.DataFrame) -> None:
        """Record the final model's outputs on its own corpus, as `predict` gives them."""
        self.add_rows("fitted", to_file_time(rows, corpus), system=system)


def to_file_time(rows: pd.DataFrame, corpus: Dataset) -> pd.DataFrame:
    """Replace utterance numbers by ids, and let times count from the start of the file."""
    numbers = rows["utterance"].to_numpy()
    times = {
        edge: (rows[edge] + corpus.offsets[numbers]).round(4) for edge in ("start", "end") if edge in rows
    }
    return rows.assign(utterance=corpus.column("id")[numbers], **times).rename(columns={"utterance": "id"})


def add_analyses(outcome: Outcome, recipe: BaseRecipe) -> None:
    """Add the tables in `ANALYSES` that apply: scores by speaker, class and group, and paired tests."""

    def add(table: str, rows: pd.DataFrame, **constants: object) -> None:
        outcome.add_rows(table, rows.round(DECIMALS), **constants)

    for key, result in outcome.results.items():
        where = key._asdict()
        add("results", result.scores.reset_index(), **where)
        if recipe.protocols[key.protocol].split == "matrix":
            # Scores by speaker, class or group would pool its tests within corpora and across them.
            matrix = _score_groups(result, "fold")
            corpora = (
                matrix.pop("group").str.split(ARROW, n=1, expand=True).set_axis(["train", "test"], axis=1)
            )
            add("matrix", corpora.join(matrix), **where)
            continue
        add("speakers", result.by_speaker.reset_index(), **where)
        if result.metric == "uar":
            add("classes", result.by_class.reset_index(), **where)
        for column in _list_groupings(result, recipe.report_by):
            add("groups", _score_groups(result, column), **where, by=column)
    has_matrix = any(protocol.split == "matrix" for protocol in recipe.protocols.values())
    for task, protocol in dict.fromkeys(key[1:] for key in outcome.results):
        rivals = {key: result for key, result in outcome.results.items() if key[1:] == (task, protocol)}
        for part in split_matrix(next(iter(rivals.values())).predictions):
            if len(table := _test_pairs(rivals, part)):
                add(
                    "paired",
                    table.assign(corpora=part) if has_matrix else table,
                    task=task,
                    protocol=protocol,
                )


def _list_groupings(result: CrossValidation, asked: Sequence[str]) -> Iterator[str]:
    """Yield the columns that were asked for; and gender and corpus too, where they tell items apart."""
    for column in dict.fromkeys(["gender", "corpus", *asked]):
        if column in asked or (
            column in result.data.column_names and len(set(result.column(column)) - {""}) > 1
        ):
            yield column


def _score_groups(result: CrossValidation, column: str) -> pd.DataFrame:
    rows = [
        [group, len(statistics.people), len(statistics.speakers), metric, *score]
        for group, statistics in result.group_statistics(column).items()
        for metric, score in statistics.compute_scores(result.seed).items()
    ]
    return pd.DataFrame(rows, columns=["group", "items", "speakers", "metric", "value", "low", "high"])


def _test_pairs(rivals: Mapping[ResultKey, CrossValidation], part: str) -> pd.DataFrame:
    """Test each pair of systems on a `part` that `split_matrix` names. Holm's correction is over these."""
    table = pd.DataFrame(
        {"first_system": first.system, "second_system": second.system} | difference._asdict()
        for first, second in combinations(rivals, 2)
        if (difference := _test_common_speakers(rivals[first], rivals[second], part))
    )
    if len(table):
        table.insert(table.columns.get_loc("p") + 1, "p_holm", correct_by_holm(table["p"].to_numpy()))
    return table


def _test_common_speakers(first: CrossValidation, second: CrossValidation, part: str) -> Difference | None:
    """Test two results on the speakers that both have, if on the same audio: spliced items may differ."""
    common = set(first.statistics.speakers) & set(second.statistics.speakers)
    rows, audio = [], []
    for result in (first, second):
        shared = result.predictions[[speaker in common for speaker in result.statistics.people]]
        rows.append(split_matrix(shared).get(part, shared[:0]))
        audio.append(sorted(result.data.contents[item] for item in result.items[rows[-1].index].tolist()))
    if not audio[0] or audio[0] != audio[1]:
        return None
    return compare_predictions(first.metric, rows[0], rows[1], first.seed)
