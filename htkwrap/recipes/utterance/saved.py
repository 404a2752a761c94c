"""The saved models that a recipe's systems name, and whether they suit its corpus."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.pooling import corpus_names
from htkwrap.errors import Findings, InputError, some_of, suggestion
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
    shares_speakers: bool | None = None  # with the tested items; None if that cannot be known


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
) -> SavedModel:
    """Report what keeps a model from being tested on the corpus, and return it with `shares_speakers`."""
    from htkwrap.utterance.saved import find_training_audio, members_of, ready_for, refuse_training_audio

    where, adapts = f"systems.{name}", recipe.systems[name].adapt
    if corpus.rate != model.rate:
        findings.fault(
            where, f"the model needs audio at {model.rate} Hz, and the corpus fills {corpus.rate} Hz."
        )
    if model.synthetic:
        findings.notice(where, "this model was trained on synthetic speech.")
    if not model.system.record:
        findings.notice(
            where,
            "this model is too old to record all that it was trained on. "
            "Test it only on other people's speech.",
        )
    tests = [fold.test for protocol_folds in folds.values() for fold in protocol_folds]
    tested = np.unique(np.concatenate([np.zeros(0, np.int64), *tests]))
    try:
        refuse_training_audio(corpus, find_training_audio(model.system, corpus), tested)
        model = model._replace(shares_speakers=_shares_speakers(model, recipe, corpus.take(tested)))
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
    return model


def _shares_speakers(model: SavedModel, recipe: UtteranceRecipe, tested: Dataset) -> bool | None:
    """Tell whether the model was trained on a tested speaker. Of equal names, only the user can say so."""
    if not (record := model.system.record):
        return None
    speakers = {utterance.speaker: utterance for utterance in tested.utterances}
    namesakes = [utterance for utterance in speakers.values() if record.has_name_of(utterance)]
    corpora = recipe.keyed_corpora
    for (key, source), name in zip(corpora.items(), corpus_names(list(corpora.values())), strict=True):
        names = [item.speaker for item in namesakes if len(corpora) == 1 or item.fields["corpus"] == name]
        if names and source.same_speakers is None:
            raise InputError(
                f"the saved model was trained on speakers with the names of some in {key}: {some_of(names)}. "
                f"Say whether they are the same people: give {key} the key same_speakers: true, or "
                "same_speakers: false. If they are, its score does not hold for new speakers."
            )
        if names and source.same_speakers:
            return True
    return False if record.knows_all_speakers and not tested.has_unknown_speaker.any() else None
