"""The first experiment's scores and decisions as the outcome's tables."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd

from htkwrap.arrays import Arrays
from htkwrap.data.dataset import Dataset
from htkwrap.estimators.fitting import mean_recall
from htkwrap.evaluation.tally import Tally
from htkwrap.experiments.neutral.front import Front
from htkwrap.experiments.neutral.given import NOT_FROM_AUDIO
from htkwrap.experiments.neutral.settings import NeutralRecipe
from htkwrap.experiments.neutral.trial import Trial
from htkwrap.experiments.outcome import Cell, Outcome, in_file_time
from htkwrap.measures.importance import families
from htkwrap.measures.table import Table
from htkwrap.models import Segments


def add_segments(
    outcome: Outcome, system: str, stream: str, trial: Trial, found: Segments, held_out: Segments | None
) -> None:
    corpus, names = trial.plan.corpus, np.array(trial.front.models[stream].names, object)

    def scored(segments: Segments) -> Arrays:
        return {"label": names[segments.label], "score": (segments.score / segments.lengths).round(5)}

    period = trial.front.codings[stream].grid(corpus.rate).period
    rows = {"utterance": found.utterance, "emotion": corpus.column("emotion")[found.utterance]}
    rows |= {"start": found.start * period, "end": found.stop * period}
    table = in_file_time(pd.DataFrame(rows | scored(found)), corpus.column("id"), corpus.offsets, "id")
    outcome.add("segments", table, system=system, stream=stream)
    if held_out:
        outcome.add("reference_segments", pd.DataFrame(scored(held_out)), stream=stream)


def add_measures(outcome: Outcome, system: str, corpus: Dataset, table: Table) -> None:
    measures = pd.DataFrame(table.values, columns=[column.name for column in table.columns])
    labels = {name: corpus.column(name) for name in ("id", "speaker", "emotion")}
    outcome.add("scores", measures, system=system, **labels)


def add_notes(outcome: Outcome, recipe: NeutralRecipe, front: Front) -> None:
    if recipe.audio.level != "none":
        outcome.notes.append(
            f"The figures and scores.csv use the gain of the whole corpus, {front.decibels:+.1f} dB."
        )
    if recipe.adaptation:
        outcome.notes.append("The figures and scores.csv use models adapted to all of the neutral speech.")
    if dropped := [measure for measure in front.measures if measure in NOT_FROM_AUDIO]:
        outcome.notes.append(f"The saved model takes only audio, so it does without {' and '.join(dropped)}.")


def add_decisions(outcome: Outcome, cell: Cell, trial: Trial, results: Sequence[Arrays]) -> None:
    """`results` has each fold's."""
    plan = trial.plan
    task, folds = plan.tasks[cell.task], [fold.name for fold in plan.folds[cell.protocol]]
    tested, found, blank = (
        np.concatenate([each[key] for each in results]) for key in ("tested", "found", "blank")
    )
    labels, truth = np.array(task.labels, object), task.truth[tested]
    names = np.repeat(folds, [len(each["tested"]) for each in results])
    outcome.add_predictions(cell, plan.corpus, names, tested, labels[truth], labels[found])
    speakers = plan.corpus.column("speaker")[tested]
    outcome.tallies[cell] = Tally.of(speakers, labels[truth, None], labels[found, None], task.labels)
    if count := len(set(tested[blank])):
        outcome.notes.append(
            f"In {count} utterances {cell.system} found only silence; "
            f"task {cell.task} calls them {labels[0]}."
        )
    if any(choices := [json.loads(each["choices"].item()) for each in results]):
        outcome.add("choices", pd.DataFrame(choices), **cell._asdict(), fold=folds)
    if cell.protocol == plan.recipe.main_protocol:
        without = np.concatenate([each["without"] for each in results], axis=-1)
        recalls = np.array([np.mean([mean_recall(truth, draw) for draw in draws]) for draws in without])
        importance = pd.DataFrame(list(families(trial.table)), columns=["kind", "name"])
        outcome.add(
            "importance",
            importance.assign(drop=100 * (mean_recall(truth, found) - recalls)),
            **cell._asdict(),
        )
