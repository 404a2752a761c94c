"""Builds a recipe's estimator for use from Python. Its corpora are read only if a measure needs them."""

from pathlib import Path
from typing import Any

from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.recipes.htk_files import read_htk_files
from htkwrap.recipes.inputs import read_datasets
from htkwrap.recipes.loading import LoadedRecipe
from htkwrap.recipes.locations import resolve_paths
from htkwrap.recipes.sequence.experiment import make_recogniser
from htkwrap.recipes.sequence.plan import SequenceRecipe
from htkwrap.recipes.utterance.building import build_pipelines
from htkwrap.recipes.utterance.plan import plan_utterances, read_saved_models
from htkwrap.recipes.utterance.reference import SideInputs, read_own_models, read_reference
from htkwrap.runtime.context import get_runtime


def build_estimator(loaded: LoadedRecipe, system: str | None, numeric: bool | None, data: Path) -> Any:
    """Build the estimator of one of a recipe's systems, by default the first.

    `data` is the folder of corpora.
    """
    recipe, findings = loaded.recipe, Findings()
    names = list(recipe.systems if isinstance(recipe, SequenceRecipe) else recipe.full_systems)
    if (system := system or names[0]) not in names:
        raise InputError(f"{loaded.name} has no system '{system}'. {suggest(system, names)}")
    if recipe.templates:
        raise InputError(f"{loaded.name} has templates, which only a run can use.")
    needs_corpus = not isinstance(recipe, SequenceRecipe) and recipe.used_measures & {
        "table",
        "phone_accuracy",
    }
    keys = [key for key in recipe.sources if needs_corpus or key not in recipe.keyed_corpora]
    recipe = read_htk_files(resolve_paths(loaded, data, get_runtime().progress, keys), findings)
    if isinstance(recipe, SequenceRecipe):
        if numeric or recipe.systems[system] != "all":
            raise InputError(
                "A sequence recogniser has no regressor, and learns from whatever it is given. "
                'For one gender, fit it to those items, as data[data["gender"] == "female"].'
            )
        return make_recogniser(recipe)
    if needs_corpus:
        planned = plan_utterances(recipe, findings)
        recipe, reference, side, saved = planned.recipe, planned.reference, planned.side_inputs, planned.saved
    else:
        recipe, saved = read_saved_models(recipe, findings)
        recipe, own_models = read_own_models(recipe, findings)
        datasets = read_datasets(recipe, lambda utterances, _: utterances, findings, keys)[1] if keys else {}
        findings.stop_on_faults()
        reference, side = read_reference(recipe, datasets, own_models, findings), SideInputs(None, None)
    findings.stop_or_warn(stacklevel=3)
    return build_pipelines(recipe, reference, side, saved, not recipe.tasks if numeric is None else numeric)[
        system
    ]
