"""Runs a recipe for utterances from top to bottom, and gathers its tables for the report."""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from htkwrap.classifiers.estimators import RecipePipeline
from htkwrap.classifiers.fitting import compute_mean_recall
from htkwrap.core.arrays import Arrays
from htkwrap.core.hmms import Segments
from htkwrap.evaluation.metrics import DECIMALS, Classification, Regression
from htkwrap.evaluation.results import CrossValidation
from htkwrap.hmm.decoding import decode
from htkwrap.measures.neutral import NeutralModel
from htkwrap.model.cross_validation import cross_validate
from htkwrap.model.model import ONLY_SYSTEM, Model
from htkwrap.model.preparation import get_augment, is_savable
from htkwrap.model.threshold import set_threshold
from htkwrap.recipes.outcome import Outcome, ResultKey, SystemMeasures, to_file_time
from htkwrap.recipes.utterance.building import build_pipelines
from htkwrap.recipes.utterance.plan import UtterancePlan, average_ratings, read_ratings
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.utterance.system import UtteranceSystem, predict_tasks
from htkwrap.utterance.training import UtteranceTraining, group_families

MOST_TRAINING_ITEMS = 200  # of the reference, whose scores the figures show


def run_utterances(plan: UtterancePlan, outcome: Outcome, final: bool = True) -> dict[str, Model]:
    """Test each system, and put the results into `outcome`. With `final`, also return the models to save."""
    recipe, corpus, models = plan.recipe, plan.corpus, {}
    for name, pipeline in build_pipelines(recipe, plan.reference, plan.side_inputs, plan.saved).items():
        # Sections 2 and 3: train HMMs of neutral speech, and measure how the emotional speech fits them.
        # Tasks only group the emotions, so one measuring serves them all.
        emotions = corpus.column("emotion")
        augment = get_augment(pipeline, None)
        training = UtteranceTraining.prepare(
            pipeline, corpus, emotions, recipe.seed, augment, final=plan.final
        )
        if final:
            add_hmms(outcome, name, plan, training)
            add_measures(outcome, name, training)
        # The final model comes before the folds, so that their workers inherit its imports.
        if final and _is_worth_saving(recipe, name) and (savable := training.keep_audio_measures(is_savable)):
            title = f"Training {name} on all speakers"
            models[name] = Model(pipeline).fit(
                corpus, plan.tasks, subset=plan.final, title=title, prepared=savable
            )
            system = cast(UtteranceSystem, models[name].systems[ONLY_SYSTEM])
            if recipe.threshold:
                talk, share = Path(recipe.threshold.audio), recipe.threshold.neutral
                system = set_threshold(system, talk, share, corpus.rate, models[name].telephone)
                models[name].systems[ONLY_SYSTEM] = system
            add_fitted(outcome, name, system, savable, is_whole=savable is training)
        _test_system(name, pipeline, training, plan, outcome, explain=final)
    add_targets(outcome, plan)
    return models


def _test_system(
    name: str,
    pipeline: RecipePipeline,
    training: UtteranceTraining,
    plan: UtterancePlan,
    outcome: Outcome,
    explain: bool,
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
                prepared=training,
                **recipe.protocols[protocol].model_dump(exclude_defaults=True),
            )
            add_result(outcome, ResultKey(name, task_name, protocol), result, training)


def _is_worth_saving(recipe: UtteranceRecipe, name: str) -> bool:
    """Tell whether the run saves this system.

    A model that is scored as it is has been saved already, and the user's own estimator cannot be.
    """
    system = recipe.full_systems[name]
    return (
        system.adapt if system.saved else all(keys.estimator is None for keys in recipe.list_learners(name))
    )


def add_hmms(outcome: Outcome, system: str, plan: UtterancePlan, training: UtteranceTraining) -> None:
    """Add to the outcome each stream's neutral HMMs, and the phone classes that they find in the corpus."""
    recipe = plan.recipe
    streams = [name for name in recipe.full_systems[system].features if name in recipe.modelled_streams]
    # A user's own come after the recipe's.
    models = (measure for measure in training.measures if isinstance(measure, NeutralModel))
    for stream, model in zip(streams, models, strict=False):
        if stream not in outcome.histories:
            outcome.histories[stream] = model.record_steps(plan.corpus)
            _add_reference_scores(outcome, stream, plan, model)
        _add_segments(outcome, system, stream, training, model)


def add_measures(outcome: Outcome, system: str, training: UtteranceTraining) -> None:
    """Add to the outcome what a system measures, and each utterance's values for scores.csv."""
    corpus, descriptions = training.corpus, [measure.describe() for measure in training.measures]
    outcome.measures[system] = SystemMeasures(descriptions, len(training.table.columns))
    labels = {name: corpus.column(name) for name in ("id", "speaker", "emotion")}
    outcome.add_rows(
        "scores", training.table.take(slice(len(corpus))).to_frame(copy=False), system=system, **labels
    )


def add_fitted(
    outcome: Outcome, name: str, system: UtteranceSystem, training: UtteranceTraining, is_whole: bool
) -> None:
    """Add to the outcome what the saved system predicts for the corpus.

    `is_whole` is False if the system had to be saved without some of its measures.
    """
    rows = predict_tasks(system.plain, training.table, training.conditions)
    outcome.add_fitted(name, training.corpus, rows[rows["utterance"] < len(training.corpus)])
    if not is_whole:
        outcome.notes.append(
            f"A saved model takes only audio and holds no code, so that of {name} does without tables, "
            "phone accuracy and measures from Python."
        )


def add_result(
    outcome: Outcome, cell: ResultKey, result: CrossValidation, training: UtteranceTraining
) -> None:
    """Add to the outcome one test's scores, what its folds tuned, and each family of measures' importance."""
    outcome.add_result(cell, result)
    folds = [fold for fold in result.fold_results if len(fold.items)]
    if count := len({item for fold in folds for item in fold.items[fold.details["blank"]].tolist()}):
        outcome.notes.append(
            f"In {count} utterances {cell.system} could measure nothing. They are scored all the same."
        )
    if any(fold.choices for fold in folds):
        choices = pd.DataFrame([fold.choices for fold in folds])
        outcome.add_rows("choices", choices, **cell._asdict(), fold=[fold.fold for fold in folds])
    if "without" in folds[0].details and isinstance(classes := result.statistics, Classification):
        importance = pd.DataFrame(list(group_families(training.table)), columns=["kind", "name"])
        predictions = np.array([row for fold in folds for row in fold.details["without"]], int)
        recalls = [
            np.mean([compute_mean_recall(classes.truth, draw) for draw in predictions[:, family].T])
            for family in range(len(importance))
        ]
        drops = 100 * (compute_mean_recall(classes.truth, classes.predicted) - np.array(recalls))
        outcome.add_rows("importance", importance.assign(drop=drops), **cell._asdict())


def add_targets(outcome: Outcome, plan: UtterancePlan) -> None:
    """Add to the outcome where each target's numbers come from, and how well its raters agree."""
    if placed := [name for name, task in plan.tasks.items() if task.from_coordinates]:
        outcome.notes.append(
            f"The corpus has no ratings of {' or '.join(placed)}. Each item's value is its emotion's fixed "
            "place, from -1 to 1, so these scores say nothing about agreement with listeners."
        )
    for name, raters in plan.recipe.targets.items():
        if len(raters) < 2:
            continue
        tested = np.unique(
            np.concatenate([result.items for cell, result in outcome.results.items() if cell.task == name])
        )
        given, people = read_ratings(name, plan.recipe, plan.corpus)[tested], plan.corpus.people[tested]
        for column, rater in enumerate(raters):
            by_rater, others = given[:, column], average_ratings(np.delete(given, column, axis=1))
            if (both := ~np.isnan(by_rater + others)).sum() > 1:
                scores = Regression.from_values(people[both], others[both], by_rater[both]).compute_scores(
                    plan.recipe.seed
                )
                rows = pd.DataFrame(scores.values()).assign(metric=list(scores))[
                    ["metric", "value", "low", "high"]
                ]
                outcome.add_rows(
                    "raters", rows.round(DECIMALS), task=name, rater=rater, items=int(both.sum())
                )


def _add_reference_scores(outcome: Outcome, stream: str, plan: UtterancePlan, model: NeutralModel) -> None:
    """Add the scores of the reference's test part, or if it has none, of some of its training speech."""
    if not (reference := plan.reference.speech) or model.own_neutral:
        return
    is_held_out = bool(reference.held_out.any())
    items = np.flatnonzero(reference.held_out == is_held_out)
    items = items if is_held_out else items[:: 1 + len(items) // MOST_TRAINING_ITEMS]
    hmms = model.hmms_
    decoded = decode(hmms.models, hmms.code(reference.speech).take(items), hmms.decoding_network)
    scores = pd.DataFrame(_tabulate_scores(hmms.relabel_by_class(decoded), model))
    outcome.add_rows("reference_segments", scores, stream=stream, held_out=is_held_out)


def _add_segments(
    outcome: Outcome, system: str, stream: str, training: UtteranceTraining, model: NeutralModel
) -> None:
    corpus = training.corpus
    segments, period = model.segments(training.data), model.hmms_.features.grid(corpus.rate).period
    segments = segments[segments.utterance < len(corpus)]
    rows = {"utterance": segments.utterance, "emotion": corpus.column("emotion")[segments.utterance]}
    rows |= {"start": segments.start * period, "end": segments.stop * period} | _tabulate_scores(
        segments, model
    )
    outcome.add_rows(
        "segments", to_file_time(pd.DataFrame(rows), model.trim_audio(corpus)), system=system, stream=stream
    )
    if model.level != "none":
        gains = ", ".join(
            f"{name} {gain:+.1f} dB" for name, gain in (model.gains_ or {"": model.decibels_}).items()
        )
        outcome.notes.append(f"The figures and scores.csv use the gain of the whole corpus: {gains.strip()}.")
    if model.tau or model.own_neutral:
        outcome.notes.append("The figures and scores.csv use models fitted to all of the neutral speech.")


def _tabulate_scores(segments: Segments, model: NeutralModel) -> Arrays:
    names = np.array(model.hmms_.classes, object)
    return {"label": names[segments.label], "score": (segments.score / segments.lengths).round(5)}
