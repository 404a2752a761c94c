"""The saved models that a recipe's systems name, and whether they suit its corpus."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from htkwrap.corpora.dataset import Dataset
from htkwrap.errors import Findings, InputError, suggestion
from htkwrap.evaluation.folds import Fold
from htkwrap.evaluation.tasks import Task
from htkwrap.recipes.utterance.settings import System, UtteranceRecipe
from htkwrap.runtime.digests import file_digest

if TYPE_CHECKING:
    from htkwrap.utterance.system import UtteranceSystem


class SavedModel(NamedTuple):
    system: "UtteranceSystem"
    rate: int
    telephone: bool
    synthetic: bool
    key: str


def read_saved(recipe: UtteranceRecipe, findings: Findings) -> tuple[UtteranceRecipe, dict[str, SavedModel]]:
    """The recipe at their rate, and the models by system."""
    saved = {}
    for name, keys in recipe.systems.items():
        if keys.saved:
            try:
                saved[name] = opened(Path(keys.saved), keys)
            except InputError as error:
                findings.fault(f"systems.{name}", str(error))
    rates = {each.rate for each in saved.values()}
    if len(rates | {getattr(recipe.audio, key) for key in recipe.audio.changed("sample_rate")}) > 1:
        findings.fault(
            "systems",
            f"a recipe has one rate, {recipe.audio.sample_rate} Hz, "
            f"and its saved models were trained at {' and '.join(map(str, sorted(rates)))} Hz",
        )
    findings.stop_on_faults()
    return (recipe.at_rate(*rates) if rates else recipe), saved


def opened(folder: Path, keys: System) -> SavedModel:
    # Other recipes are planned without scikit-learn, whose import takes a second.
    from htkwrap.model.model import Model
    from htkwrap.model.storage import INDEX, folder_of
    from htkwrap.utterance.system import UtteranceSystem

    model = Model.load(folder)
    if (name := keys.system or next(iter(model.systems))) not in model.systems:
        raise InputError(f"{folder} has no system '{name}'. {suggestion(name, model.systems)}")
    if not isinstance(system := model.systems[name], UtteranceSystem):
        raise InputError(f"{folder} holds a sequence model, and this recipe is for whole utterances.")
    if model.own_coding:
        raise InputError(f"{folder} was coded through a template's own settings, which cannot be repeated.")
    return SavedModel(
        system, model.rate, model.telephone, model.synthetic, file_digest(folder_of(folder) / INDEX)
    )


def check_saved(
    name: str,
    model: SavedModel,
    recipe: UtteranceRecipe,
    corpus: Dataset,
    tasks: Mapping[str, Task],
    folds: Mapping[str, list[Fold]],
    findings: Findings,
) -> None:
    from htkwrap.utterance.saved import check_unheard, members_of, ready_for

    where, adapts = f"systems.{name}", recipe.systems[name].adapt
    if corpus.rate != model.rate:
        findings.fault(
            where, f"the model needs audio at {model.rate} Hz, and the corpus fills {corpus.rate} Hz."
        )
    if model.synthetic:
        findings.notice(where, "this model was trained on synthetic speech.")
    if model.system.heard is None:
        findings.notice(where, "this model does not record its training data. Test it only on other speech.")
    tested = [fold.test for each in folds.values() for fold in each]
    try:
        check_unheard(model.system, corpus.take(np.unique(np.concatenate(tested)) if tested else []))
        for way in dict.fromkeys(each.way for each in recipe.protocols.values()):
            for task in tasks.values():
                ready = ready_for(model.system, task, way)
                members = members_of(ready.labels, task.labels, task.class_of)
                unknown = [label for place, label in enumerate(task.labels) if not members[:, place].any()]
                if unknown and not adapts:
                    (findings.notice if members.any() else findings.fault)(
                        where,
                        f"the model never answers {', '.join(unknown)}: it knows {', '.join(ready.labels)}. "
                        "corpus.merge renames labels.",
                    )
    except InputError as error:
        findings.fault(where, str(error))
