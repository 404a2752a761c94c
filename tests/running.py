"""Experiments without their reports, which take most of a small run's time."""

from htkwrap.recipes.loading import load_recipe
from htkwrap.runs.contents import run_experiment
from htkwrap.runs.study import examine_recipe
from htkwrap.runtime.context import using
from htkwrap.runtime.workers import Workers


def study_of(recipe, *settings, data=None, workers=None):
    with using(workers=workers or Workers(), engine="builtin"):
        return examine_recipe(load_recipe(recipe, settings), data)


def outcome_of(recipe, *settings, data=None, workers=None):
    return run_experiment(study_of(recipe, *settings, data=data, workers=workers))[0]


def scores_of(outcome, metric):
    """By system, task and protocol."""
    results = outcome.get_table("results").query("metric == @metric")
    return results.set_index(["system", "task", "protocol"])["value"].to_dict()
