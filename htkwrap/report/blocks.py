"""What a report is made of. All text is plain; the page and the LaTeX files escape it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings
from htkwrap.evaluation.folds import shares_speakers
from htkwrap.evaluation.metrics import METRICS, Score, Sequences
from htkwrap.recipes.kinds import Plan
from htkwrap.recipes.outcome import Cell, Outcome
from htkwrap.report.canvas import Canvas
from htkwrap.report.naming import protocol_title

CELL = list(Cell._fields)


@dataclass(frozen=True)
class Context:
    """A run, with its outcome analysed."""

    name: str
    plan: Plan
    outcome: Outcome
    findings: Findings
    engine: str
    synthetic: bool

    @cached_property
    def scores(self) -> dict[Cell, dict[str, Score]]:
        """As results.csv has them, so that the two never differ in a last digit."""
        scores: dict[Cell, dict[str, Score]] = {}
        for row in self.rows("results").itertuples():
            own = scores.setdefault(Cell(row.system, row.task, row.protocol), {})
            own[row.metric] = Score(row.value, row.low, row.high)
        return scores

    @cached_property
    def shared_speakers(self) -> dict[str, bool | None]:
        """By protocol: whether a tested speaker is heard in training. None if speakers are unknown."""
        return {name: shares_speakers(self.plan.corpus, folds) for name, folds in self.plan.folds.items()}

    def has_heard_speakers(self, cell: Cell) -> bool | None:
        """Tell whether a system was trained on its test's speakers, in its folds or before it was saved."""
        answers = [self.shared_speakers[cell.protocol]]
        if saved := getattr(self.plan, "saved", {}).get(cell.system):
            answers.append(saved.shares_speakers)
        return True if True in answers else None if None in answers else False

    @cached_property
    def leading(self) -> list[Cell]:
        """For each task, the recipe's first system under the main protocol. The highest would flatter."""
        cells = sorted(
            self.scores,
            key=lambda cell: (self.is_matrix(cell), cell.protocol != self.plan.recipe.main_protocol),
        )
        tasks = dict.fromkeys(cell.task for cell in self.scores)
        return [next(cell for cell in cells if cell.task == task) for task in tasks]

    def metric(self, cell: Cell) -> str:
        return self.outcome.results[cell].statistics.headline

    def headline(self, cell: Cell) -> Score:
        return self.scores[cell][self.metric(cell)]

    def rows(self, table: str, **values: str) -> pd.DataFrame:
        """Those of an outcome's table that have these values."""
        rows = self.outcome.table(table)
        for column, value in values.items():
            rows = rows[rows[column] == value] if len(rows) else rows
        return rows

    def protocol(self, name: str) -> str:
        return protocol_title(self.shown(name), self.plan.recipe.protocols[name])

    def shown(self, name: str) -> str:
        return self.plan.recipe.names.get(name, name)

    def quoted(self, system: str) -> str:
        """For a sentence, in which a name such as `best` would be read as a word."""
        return f"\u201c{self.shown(system)}\u201d"

    def task(self, name: str) -> str:
        return self.plan.recipe.names.get(name, {"all": "all emotions"}.get(name, name))

    def labels(self, cell: Cell) -> dict[str, str]:
        return {
            "system": self.shown(cell.system),
            "task": self.task(cell.task),
            "protocol": self.protocol(cell.protocol),
        }

    def is_matrix(self, cell: Cell) -> bool:
        """Its score mixes tests within corpora and across them, and so is not one to quote."""
        return self.plan.recipe.protocols[cell.protocol].split == "matrix"

    @cached_property
    def quotable(self) -> list[Cell]:
        """The results with one score. A matrix has one for each pair of corpora, in a section of its own."""
        return [cell for cell in self.scores if not self.is_matrix(cell)]

    def chance(self, cell: Cell) -> float:
        """For sequences, the accuracy of giving every recording the commonest emotion."""
        if isinstance(statistics := self.outcome.results[cell].statistics, Sequences):
            true = statistics.counts[:, :-1].sum(axis=2)
            return float(100 * np.count_nonzero(true[:, true.sum(axis=0).argmax()]) / max(true.sum(), 1))
        return self.scores[cell]["chance"].value if "chance" in self.scores[cell] else 0.0

    def at_chance(self, cell: Cell) -> bool:
        """Its interval reaches down to chance; or without one, its score."""
        return not np.fmin(self.headline(cell).low, self.headline(cell).value) > self.chance(cell)

    def title(self, cell: Cell) -> str:
        return "{} (task: {task}; protocol: {protocol})".format(self.quoted(cell.system), **self.labels(cell))

    def published(self, cell: Cell) -> dict[str, float]:
        published = self.plan.recipe.published
        return published.scores.get("/".join(cell), {}) if published else {}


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
    def of(
        cls,
        name: str,
        caption: str,
        table: pd.DataFrame,
        labels: int = 1,
        digits: int = 1,
        folded: bool = False,
    ) -> "ReportTable":
        rows = [
            [
                number(cell, digits)
                if isinstance(cell, float)
                else cell
                if isinstance(cell, Best)
                else str(cell)
                for cell in row
            ]
            for row in table.astype(object).to_numpy()
        ]
        return cls(name, caption, list(map(str, table.columns)), rows, labels, folded)

    def without_constant(self, *headings: str) -> "ReportTable":
        """Those of these columns that are the same in every row go into the caption."""
        gone = [
            n
            for n, each in enumerate(self.header)
            if each in headings and len({row[n] for row in self.rows} - {""}) == 1
        ]
        facts = "; ".join(f"{self.header[n]}: {self.rows[0][n]}" for n in gone)
        header, *rows = (
            [cell for n, cell in enumerate(row) if n not in gone] for row in [self.header, *self.rows]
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
    name: str  # of its files
    caption: str
    draw: Callable[[Canvas], None]
    folded: bool = False


class Caution(NamedTuple):
    """A paragraph that changes how the scores are to be read."""

    text: str


class Points(NamedTuple):
    heading: str
    sentences: Sequence[str]


Block = str | Caution | Points | ReportTable | Plot


class ReportSection(NamedTuple):
    """A titled part of the report. One without blocks does not bear on the run, and is left out."""

    title: str
    blocks: Sequence[Block]


def number(value: float | None, digits: int = 1) -> str:
    return "" if value is None or pd.isna(value) else f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def score_text(metric: str, value: float, low: float | None = None, high: float | None = None) -> str:
    """As in a table's cell."""
    digits = METRICS[metric].digits
    bounds = "" if pd.isna(low) else f" [{number(low, digits)}, {number(high, digits)}]"
    return (number(value, digits) or "undefined") + bounds


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun, in the singular or the plural.

    >>> format_count(1, "fold"), format_count(1200, "corpus", "corpora")
    ('1 fold', '1,200 corpora')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Sequence[Any]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last
