"""Runs the second paper, from top to bottom. The method itself is in the package `sequence`."""

from htkwrap.cross_validation import cross_validate
from htkwrap.evaluation.folds import final_items
from htkwrap.model.model import Model
from htkwrap.preparation import measuring_once, prepare_training
from htkwrap.recipes.outcome import Cell, Outcome
from htkwrap.recipes.sequence import tables
from htkwrap.recipes.sequence.plan import SequencePlan
from htkwrap.recipes.sequence.settings import TASK, SequenceRecipe
from htkwrap.sequence.recogniser import SequenceRecogniser
from htkwrap.sequence.settings import RecogniserSettings


def make_recogniser(recipe: SequenceRecipe) -> SequenceRecogniser:
    """Make the estimator that a recipe describes."""
    settings = {name: getattr(recipe, name) for name in RecogniserSettings.model_fields}
    return SequenceRecogniser(**settings, keep_apart=recipe.apart)


def run(plan: SequencePlan, outcome: Outcome, final: bool = True) -> dict[str, Model]:
    """Test each system, and put the results into `outcome`. With `final`, also return the models to save."""
    # Section 2: the data.
    tables.add_corpus(outcome, plan.recipe, plan.corpus)
    gaps = tables.with_gaps(plan.corpus) if final else set()
    models = {}
    for name in plan.groups:
        with measuring_once():
            if final:
                models[name] = _fit_model(name, plan, outcome, gaps)
            _test_system(name, plan, outcome)
    return models


def _fit_model(name: str, plan: SequencePlan, outcome: Outcome, gaps: set[str]) -> Model:
    """Sections 3 and 4: train the combined, the female or the male models on all of their speakers."""
    recogniser = make_recogniser(plan.recipe)
    corpus, folds = plan.groups[name]
    subset = final_items(plan.recipe.protocols, folds, corpus)
    model = Model(recogniser).fit(corpus, subset=subset, title=f"Training {name} on all of its speakers")
    system, data, history = prepare_training(recogniser, corpus, None, plan.recipe.seed).system(subset)
    tables.add_setup(outcome, name, data, system, history)
    tables.add_fitted(outcome, name, corpus, data.recordings, system, gaps)
    return model


def _test_system(name: str, plan: SequencePlan, outcome: Outcome) -> None:
    """Section 5: the validation, in which each fold learns everything afresh."""
    recipe = plan.recipe
    recogniser = make_recogniser(recipe)
    corpus, folds_by_protocol = plan.groups[name]
    for protocol, folds in folds_by_protocol.items():
        keys = recipe.protocols[protocol].model_dump(exclude_defaults=True)
        result = cross_validate(
            recogniser, corpus, cv=folds, title=f"Testing {name} under {protocol}", **keys
        )
        tables.add_result(outcome, Cell(name, TASK, protocol), result)
        training = prepare_training(recogniser, corpus, None, recipe.seed)
        if (name, protocol) == (next(iter(plan.groups)), recipe.main_protocol):
            tables.add_example(outcome, training.data, result)
        # Beyond the paper: the same models on recordings with pauses and noise.
        for task, conditions in recipe.splicing.tests.items():
            harder = training.with_pauses(result, conditions, f"Testing {name} on {task}")
            tables.add_result(outcome, Cell(name, task, protocol), harder)
