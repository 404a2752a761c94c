"""Runs a recipe for utterances, from top to bottom. The sections are those of the first paper."""

from typing import cast

from htkwrap.cross_validation import cross_validate
from htkwrap.model.model import ONLY_SYSTEM, Model, is_savable
from htkwrap.preparation import measuring_once, prepare_training
from htkwrap.recipes.outcome import Cell, Outcome
from htkwrap.recipes.utterance import tables
from htkwrap.recipes.utterance.building import pipelines
from htkwrap.recipes.utterance.plan import UtterancePlan
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.utterance.estimators import RecipePipeline
from htkwrap.utterance.system import UtteranceSystem


def run(plan: UtterancePlan, outcome: Outcome, final: bool = True) -> dict[str, Model]:
    """Test each system, and put the results into `outcome`. With `final`, also return the models to save."""
    models = {}
    for name, pipeline in pipelines(plan.recipe, plan.reference, plan.side_inputs, plan.saved).items():
        with measuring_once():
            # The final model comes first, so that the folds' workers inherit its imports.
            if final and (model := _fit_model(name, pipeline, plan, outcome)):
                models[name] = model
            _test_system(name, pipeline, plan, outcome, explain=final)
    tables.add_targets(outcome, plan)
    return models


def _fit_model(name: str, pipeline: RecipePipeline, plan: UtterancePlan, outcome: Outcome) -> Model | None:
    """Sections 2 and 3: train HMMs of neutral speech, and measure how the emotional speech fits them."""
    any_task = next(iter(plan.tasks.values()))
    training = prepare_training(pipeline, plan.corpus, any_task, plan.recipe.seed, subset=plan.final)
    tables.add_hmms(outcome, name, plan, training)
    tables.add_measures(outcome, name, training)
    if not _is_worth_saving(plan.recipe, name) or not (savable := training.from_audio(is_savable)):
        return None
    title = f"Training {name} on all speakers"
    model = Model(pipeline).fit(plan.corpus, plan.tasks, subset=plan.final, savable=True, title=title)
    system = cast(UtteranceSystem, model.systems[ONLY_SYSTEM])
    tables.add_fitted(outcome, name, system, savable, is_whole=savable is training)
    return model


def _test_system(
    name: str, pipeline: RecipePipeline, plan: UtterancePlan, outcome: Outcome, explain: bool
) -> None:
    """Section 4: the discriminant analysis, for each task under each protocol."""
    recipe = plan.recipe
    for protocol, folds in plan.folds.items():
        for task_name, task in plan.tasks.items():
            result = cross_validate(
                pipeline,
                plan.corpus,
                task,
                cv=folds,
                explain=explain and protocol == recipe.main_protocol,
                title=f"Testing {name} on {task_name} under {protocol}",
                **recipe.protocols[protocol].model_dump(exclude_defaults=True),
            )
            training = prepare_training(pipeline, plan.corpus, task, recipe.seed)
            tables.add_result(outcome, Cell(name, task_name, protocol), result, training)


def _is_worth_saving(recipe: UtteranceRecipe, name: str) -> bool:
    """A model that is scored as it is has been saved already, and the user's own estimator cannot be."""
    system = recipe.full_systems[name]
    return system.adapt if system.saved else all(keys.estimator is None for keys in recipe.learners_of(name))
