"""Defines what a report is made of. All text is plain, and the page and the LaTeX files escape it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings
from htkwrap.evaluation.folds import shares_speakers
from htkwrap.evaluation.metrics import METRICS, Score, Sequences
from htkwrap.formats.files import escape_unprintable
from htkwrap.recipes.htk_files import OwnFile
from htkwrap.recipes.loading import Plan, Variant
from htkwrap.recipes.outcome import Outcome, ResultKey
from htkwrap.report.canvas import Canvas
from htkwrap.report.naming import label_protocol

CELL = list(ResultKey._fields)


@dataclass(frozen=True)
class ReportContext:
    """A finished run, with the answers that the report's sections ask of it.

    A `key` names one of its results.
    """

    name: str
    plan: Plan
    outcome: Outcome
    findings: Findings
    engine: str
    synthetic: bool
    variants: Sequence[Variant] = ()
    htk_files: Mapping[str, OwnFile] = field(default_factory=dict)  # the user's own, by their keys

    @cached_property
    def scores(self) -> dict[ResultKey, dict[str, Score]]:
        """Each result's scores as results.csv has them, so that the two never differ in a last digit."""
        scores: dict[ResultKey, dict[str, Score]] = {}
        for row in self.select_rows("results").itertuples():
            by_metric = scores.setdefault(ResultKey(row.system, row.task, row.protocol), {})
            by_metric[row.metric] = Score(row.value, row.low, row.high)
        return scores

    @cached_property
    def shared_speakers(self) -> dict[str, bool | None]:
        """For each protocol, whether a tested speaker is also trained on.

        It is None if speakers are unknown.
        """
        return {name: shares_speakers(self.plan.corpus, folds) for name, folds in self.plan.folds.items()}

    def was_trained_on_speakers(self, key: ResultKey) -> bool | None:
        """Tell whether a system was trained on its test's speakers, in its folds or before it was saved."""
        answers = [self.shared_speakers[key.protocol]]
        if saved := getattr(self.plan, "saved", {}).get(key.system):
            answers.append(saved.shares_speakers)
        return True if True in answers else None if None in answers else False

    @cached_property
    def leading(self) -> list[ResultKey]:
        """The result that leads each task: the first system's, under the main protocol.

        The highest would flatter.
        """
        keys = sorted(
            self.scores,
            key=lambda key: (self.is_matrix(key), key.protocol != self.plan.recipe.main_protocol),
        )
        tasks = dict.fromkeys(key.task for key in self.scores)
        return [next(key for key in keys if key.task == task) for task in tasks]

    @property
    def has_gain(self) -> bool:
        """Whether any system's speech is brought to the level of a reference."""
        return self.plan.recipe.audio.level != "none" and bool(self.outcome.histories)

    def get_metric(self, key: ResultKey) -> str:
        """Return the name of a result's headline metric."""
        return self.outcome.results[key].statistics.headline

    def get_headline(self, key: ResultKey) -> Score:
        """Return a result's headline score."""
        return self.scores[key][self.get_metric(key)]

    def select_rows(self, table: str, **values: str) -> pd.DataFrame:
        """Select the rows of one of the outcome's tables that have these values."""
        rows = self.outcome.get_table(table)
        for column, value in values.items():
            rows = rows[rows[column] == value] if len(rows) else rows
        return rows

    def name_protocol(self, name: str) -> str:
        """Return what the report calls a protocol."""
        return label_protocol(self.display_name(name), self.plan.recipe.protocols[name])

    def display_name(self, name: str) -> str:
        """Return what the report calls a system, corpus or group, as the recipe's `names` says."""
        return self.plan.recipe.names.get(name, name)

    def quote_system(self, system: str) -> str:
        """Put a system's name in quotation marks, or a name such as `best` would be read as a word."""
        return f"\u201c{self.display_name(system)}\u201d"

    def name_task(self, name: str) -> str:
        """Return what the report calls a task."""
        return self.plan.recipe.names.get(name, {"all": "all emotions"}.get(name, name))

    def name_parts(self, key: ResultKey) -> dict[str, str]:
        """Return what the report calls a result's system, task and protocol."""
        return {
            "system": self.display_name(key.system),
            "task": self.name_task(key.task),
            "protocol": self.name_protocol(key.protocol),
        }

    def is_matrix(self, key: ResultKey) -> bool:
        """Tell whether a result is a matrix.

        Its score mixes tests within corpora and across them, so is not quoted.
        """
        return self.plan.recipe.protocols[key.protocol].split == "matrix"

    @cached_property
    def quotable(self) -> list[ResultKey]:
        """The results with one score. A matrix has one for each pair of corpora, in a section of its own."""
        return [key for key in self.scores if not self.is_matrix(key)]

    def compute_chance(self, key: ResultKey) -> float:
        """Return what guessing scores.

        For sequences, that is giving every recording the commonest emotion.
        """
        if isinstance(statistics := self.outcome.results[key].statistics, Sequences):
            true = statistics.counts[:, :-1].sum(axis=2)
            return float(100 * np.count_nonzero(true[:, true.sum(axis=0).argmax()]) / max(true.sum(), 1))
        return self.scores[key]["chance"].value if "chance" in self.scores[key] else 0.0

    def is_at_chance(self, key: ResultKey) -> bool:
        """Tell whether a result's interval reaches down to chance; or without an interval, its score."""
        return not np.fmin(self.get_headline(key).low, self.get_headline(key).value) > self.compute_chance(
            key
        )

    def name_result(self, key: ResultKey) -> str:
        """Name a result in a caption."""
        return "{} (task: {task}; protocol: {protocol})".format(
            self.quote_system(key.system), **self.name_parts(key)
        )

    def get_published(self, key: ResultKey) -> dict[str, float]:
        """Return the published figures that the recipe gives for a result."""
        published = self.plan.recipe.published
        return published.scores.get("/".join(key), {}) if published else {}


class Best(str):
    """A cell that is set in bold."""

    is_best = True


@dataclass(frozen=True)
class ReportTable:
    """A table of the report, which is written as HTML and as LaTeX."""

    name: str  # of its LaTeX file
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # the leading columns that hold words
    folded: bool = False
    audio: Sequence[Sequence[Clip]] = ()  # for each row

    @classmethod
    def from_frame(
        cls,
        name: str,
        caption: str,
        table: pd.DataFrame,
        labels: int = 1,
        digits: int = 1,
        folded: bool = False,
    ) -> "ReportTable":
        """Make a table of a DataFrame, with so many `digits` after the point."""

        def format_cell(cell: object) -> str:
            if isinstance(cell, float):
                return format_number(cell, digits)
            return cell if isinstance(cell, Best) else str(cell)

        rows = [list(map(format_cell, row)) for row in table.astype(object).to_numpy()]
        return cls(name, caption, list(map(str, table.columns)), rows, labels, folded)

    def move_constants_to_caption(self, *headings: str) -> "ReportTable":
        """Move those of these columns that are the same in every row into the caption."""
        gone = [
            n
            for n, heading in enumerate(self.header)
            if heading in headings and len({row[n] for row in self.rows} - {""}) == 1
        ]
        facts = "; ".join(f"{self.header[n]}: {self.rows[0][n]}" for n in gone)
        header, *rows = (
            [key for n, key in enumerate(row) if n not in gone] for row in [self.header, *self.rows]
        )
        caption = f"{self.caption} {facts[0].upper()}{facts[1:]}." if gone else self.caption
        if any(isinstance(cell, Best) for row in rows for cell in row):
            caption += " The best score is in bold."
        return replace(
            self,
            caption=caption,
            header=header,
            rows=rows,
            labels=self.labels - sum(n < self.labels for n in gone),
        )


@dataclass(frozen=True)
class Plot:
    """A figure of the report, with the function that draws it."""

    name: str  # of its files
    caption: str
    draw: Callable[[Canvas], None]
    folded: bool = False


class Caution(NamedTuple):
    """A paragraph that changes how the scores are to be read."""

    text: str


class Points(NamedTuple):
    """A heading with a list of sentences."""

    heading: str
    sentences: Sequence[str]


class Passage(NamedTuple):
    """A heading with paragraphs."""

    heading: str
    paragraphs: Sequence[str]


class Listing(NamedTuple):
    """A heading with the content of a file."""

    heading: str
    content: str

    @property
    def lines(self) -> list[str]:
        return escape_unprintable(self.content).expandtabs().strip("\n").split("\n")


Block = str | Caution | Points | Passage | Listing | ReportTable | Plot


class ReportSection(NamedTuple):
    """A titled part of the report. One without blocks does not bear on the run, and is left out."""

    title: str
    blocks: Sequence[Block]


def format_number(value: float | None, digits: int = 1) -> str:
    """Print a number with a true minus sign. A missing one is blank."""
    return "" if value is None or pd.isna(value) else f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def format_score(metric: str, value: float, low: float | None = None, high: float | None = None) -> str:
    """Print a score for a table's cell, with its interval in brackets if it has one."""
    digits = METRICS[metric].digits
    bounds = "" if pd.isna(low) else f" [{format_number(low, digits)}, {format_number(high, digits)}]"
    return (format_number(value, digits) or "undefined") + bounds
