"""Tested folds as counts and tables, with the insertions and deletions that the paper's tables leave out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from htkwrap.data.dataset import Dataset
from htkwrap.evaluation.folds import Fold
from htkwrap.evaluation.tally import Tally
from htkwrap.experiments.outcome import Cell, Outcome, in_file_time
from htkwrap.experiments.sequence.system import SequenceSystem
from htkwrap.experiments.sequence.truth import emotions_of, seconds_right, timelines


class Tested(NamedTuple):
    fold: Fold
    system: SequenceSystem
    timelines: pd.DataFrame


def add_validation(outcome: Outcome, cell: Cell, corpus: Dataset, tested: Sequence[Tested]) -> None:
    rows = pd.concat([each.timelines.assign(fold=each.fold.name) for each in tested], ignore_index=True)
    rows.insert(0, "fold", rows.pop("fold"))
    _add_counts(outcome, cell, corpus, rows, tested[0].system.models.names)

    where = {"system": cell.system, "protocol": cell.protocol}
    rows = in_file_time(rows, corpus.column("id"), corpus.offsets, "id")
    outcome.add("segments", rows.filter(regex="^(?!score_)"), **where)
    outcome.add("scores", rows.drop(columns=["valence", "arousal"]), **where)
    choices = [{"fold": each.fold.name} | each.system.choices for each in tested]
    outcome.add("choices", pd.DataFrame(choices), **where)


def _add_counts(
    outcome: Outcome, cell: Cell, corpus: Dataset, rows: pd.DataFrame, labels: Sequence[str]
) -> None:
    firsts = np.flatnonzero(rows["start"] == 0)
    items, folds = rows["utterance"].to_numpy()[firsts], rows["fold"].to_numpy()[firsts]
    found, ends = (np.split(rows[name].to_numpy(), firsts[1:]) for name in ("label", "end"))
    truth, spans = [emotions_of(corpus.utterances[item]) for item in items], timelines(corpus)
    seconds = np.array(
        [seconds_right(spans[item], *own) for item, *own in zip(items, ends, found, strict=True)]
    )
    outcome.tallies[cell] = Tally.of(corpus.column("speaker")[items], truth, found, labels, True, seconds)
    said, heard = (np.array([" ".join(each) for each in side], object) for side in (truth, found))
    outcome.add_predictions(cell, corpus, folds, items, said, heard)
