"""The numbers that a recipe's `targets` stand for: a column, the mean of raters, or the emotions' places."""

import re

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.places import DIMENSIONS, placed
from htkwrap.errors import Findings, InputError
from htkwrap.evaluation.tasks import Task
from htkwrap.recipes.utterance.settings import UtteranceRecipe

# Headings that probably hold ratings, as `arousal_mean`, `EmoAct` or `a1_V`.
RATINGS = {
    "arousal": re.compile(r"arous|activation|emoact|(^|[\W_])(aro|act)($|[\W_])|\d[\W_]?a$"),
    "valence": re.compile(r"valen|emoval|(^|[\W_])val($|[\W_])|\d[\W_]?v$"),
}


def target_task(name: str, recipe: UtteranceRecipe, corpus: Dataset, findings: Findings) -> Task:
    has_places = name in DIMENSIONS or name in recipe.places
    if has_places and not recipe.targets[name] and name not in corpus.column_names:
        task = Task([], _places(name, recipe, corpus, findings), name=name, from_places=True)
    else:
        try:
            task = Task([], mean_of(ratings(name, recipe, corpus)), name=name)
        except InputError as error:
            findings.fault("targets", str(error))
            findings.stop_on_faults()
    for item in np.flatnonzero(~task.taken).tolist():
        findings.exclude(corpus.utterances[item].id, f"from the target {name}: it has no value")
    if len(set(task.truth[task.taken & ~corpus.held_out])) < 2:
        findings.fault("targets", f"{name} needs at least two different values")
    return task


def ratings(name: str, recipe: UtteranceRecipe, corpus: Dataset) -> Floats:
    """(items, raters), with NaN where one gave none."""
    return np.column_stack([corpus.numbers(column) for column in recipe.targets[name] or [name]])


def mean_of(ratings: Floats) -> Floats:
    """Over the raters that each item has."""
    return np.asarray(np.ma.masked_invalid(ratings).mean(axis=1).filled(np.nan))


def _places(name: str, recipe: UtteranceRecipe, corpus: Dataset, findings: Findings) -> Floats:
    emotions = corpus.column("emotion")
    alike = [column for column in corpus.column_names if name in RATINGS and RATINGS[name].search(column)]
    if alike and name not in recipe.places:
        findings.fault(
            "targets",
            f"the corpus has no column {name}, but it has {', '.join(alike)}. Name those that hold "
            f"ratings, as targets: {{{name}: [{', '.join(alike)}]}}. "
            f"To use the emotions' places, add places: {{{name}: {{}}}}.",
        )
    elif not any(emotions):
        findings.fault(
            "targets", f"the corpus has no column '{name}', nor emotions whose places could stand in."
        )
    findings.stop_on_faults()
    usual = dict(zip([recipe.neutral], placed(["neutral"], name, recipe.places).tolist(), strict=True))
    values = placed(emotions, name, {name: usual | recipe.places.get(name, {})})
    unplaced = sorted(set(emotions[np.isnan(values)]) - {""})
    findings.notice(
        "targets",
        f"the corpus has no ratings of {name}, so it is learned from each emotion's place, from -1 to 1."
        + f" There is no place for {', '.join(unplaced)}: see `places`." * bool(unplaced),
    )
    return values
