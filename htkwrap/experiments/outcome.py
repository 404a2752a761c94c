"""What an experiment hands to the report."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from htkwrap.arrays import Floats, Ints, Texts
from htkwrap.data.dataset import Dataset
from htkwrap.evaluation.tally import Tally
from htkwrap.features.extractor import Extractor
from htkwrap.models import Models, Network, Segments


class Cell(NamedTuple):
    system: str
    task: str
    protocol: str


class Setup(NamedTuple):
    """One set of models, with what it was trained from and how it decodes."""

    coding: Extractor
    models: Models
    examples: Segments
    network: Network
    curve: list[tuple[int, float]]
    tau: float | None = None  # of their adaptation


@dataclass
class Outcome:
    tallies: dict[Cell, Tally] = field(default_factory=dict)
    setups: dict[str, Setup] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    parts: dict[str, list[pd.DataFrame]] = field(default_factory=dict)

    def add(self, table: str, rows: pd.DataFrame, **constants: object) -> None:
        """More rows for a table, behind columns that are the same for all of them."""
        front = pd.DataFrame(constants, index=rows.index)
        self.parts.setdefault(table, []).append(pd.concat([front, rows], axis=1))

    def table(self, name: str) -> pd.DataFrame:
        return pd.concat(self.parts[name], ignore_index=True) if name in self.parts else pd.DataFrame()

    def add_predictions(
        self, cell: Cell, corpus: Dataset, folds: Texts, tested: Ints, truth: Texts, found: Texts
    ) -> None:
        rows = {"fold": folds, "id": corpus.column("id")[tested], "speaker": corpus.column("speaker")[tested]}
        self.add("predictions", pd.DataFrame(rows | {"truth": truth, "predicted": found}), **cell._asdict())

    def add_fitted(self, system: str, corpus: Dataset, rows: pd.DataFrame) -> None:
        """The final model's outputs on its own corpus, as `predict` gives them."""
        self.add("fitted", in_file_time(rows, corpus.column("id"), corpus.offsets, "id"), system=system)


def in_file_time(rows: pd.DataFrame, names: Texts, offsets: Floats, heading: str) -> pd.DataFrame:
    """Utterance numbers become names, and times count from the start of the file."""
    numbers = rows["utterance"].to_numpy()
    times = {edge: (rows[edge] + offsets[numbers]).round(4) for edge in ("start", "end") if edge in rows}
    return rows.assign(utterance=names[numbers], **times).rename(columns={"utterance": heading})
