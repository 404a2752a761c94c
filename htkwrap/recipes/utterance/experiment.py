"""A recipe for utterances, from top to bottom. The sections are those of the first paper."""

from dataclasses import replace

from htkwrap.cross_validation import augment_of, tested
from htkwrap.evaluation.planning import USUAL_COUNT
from htkwrap.model.storage import is_storable
from htkwrap.recipes.outcome import Cell, Outcome
from htkwrap.recipes.utterance import tables
from htkwrap.recipes.utterance.building import pipelines, regressor
from htkwrap.recipes.utterance.plan import UtterancePlan
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.utterance.system import UtteranceSystem
from htkwrap.utterance.training import UtteranceTraining


def run(plan: UtterancePlan, outcome: Outcome, final: bool = True) -> dict[str, UtteranceSystem]:
    """Fills `outcome`. With `final`, returns the systems that can be saved."""
    recipe, corpus, systems = plan.recipe, plan.corpus, {}
    enrol = min((each.enrol for each in recipe.protocols.values() if each.enrol), default=USUAL_COUNT)
    for name, pipeline in pipelines(recipe, plan.reference, plan.side_inputs, plan.saved).items():
        keys = recipe.full_systems[name]
        # Sections 2 and 3: HMMs of neutral speech, and how the emotional speech fits them.
        training = UtteranceTraining.of(
            pipeline,
            corpus,
            corpus.column("emotion"),
            recipe.seed,
            augment_of(pipeline, None),
            final=plan.final,
        )
        training = replace(training, regressor=regressor(recipe, keys, plan.saved.get(name)))
        # The final system comes first, so that the folds' workers inherit its imports.
        if final:
            tables.add_hmms(outcome, name, plan, training)
            tables.add_measures(outcome, name, training)
            if storable := _storable(recipe, name, training):
                systems[name] = storable.system(
                    plan.tasks, f"Training {name} on all speakers", recipe.neutral, enrol
                )
                tables.add_fitted(outcome, name, systems[name], storable, is_whole=storable is training)
        # Section 4: the discriminant analysis.
        for protocol, folds in plan.folds.items():
            explain = final and protocol == recipe.main_protocol
            for task_name, task in plan.tasks.items():
                title = f"Testing {name} on {task_name} under {protocol}"
                result = tested(training, task, recipe.protocols[protocol], folds, title, explain)
                tables.add_result(outcome, Cell(name, task_name, protocol), result, training)
    tables.add_targets(outcome, plan)
    return systems


def _storable(recipe: UtteranceRecipe, name: str, training: UtteranceTraining) -> UtteranceTraining | None:
    """As much of it as a model can hold. One that is scored as it is has been saved already."""
    if (keys := recipe.full_systems[name]).saved:
        return training if keys.adapt else None
    is_ours = all(each.estimator is None for each in recipe.learners_of(name))
    return training.from_audio(is_storable) if is_ours else None
