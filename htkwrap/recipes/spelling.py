"""The keys under `names` and `places`, which can be checked only once the corpus has been read."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from htkwrap.corpora.places import DIMENSIONS, USUAL
from htkwrap.corpora.pooling import corpus_names, spellings
from htkwrap.errors import Findings, InputError, suggestion
from htkwrap.evaluation.results import UNKNOWN
from htkwrap.recipes.document import Document
from htkwrap.recipes.kinds import Plan
from htkwrap.recipes.sequence.plan import SequencePlan
from htkwrap.recipes.sequence.settings import TASK
from htkwrap.settings import Key

Value = TypeVar("Value")


def check_names_and_places(plan: Plan, document: Document, findings: Findings) -> Plan:
    """Report each key under `names` and `places` that stands for nothing in the plan.

    A key that was written for another corpus or other systems, and then inherited, is no fault. It is left
    out of the plan that is returned, so that the run's own `recipe.yaml` can be run again.
    """

    def known_entries(
        section: Key, entries: Mapping[str, Value], known: Collection[str], complaint: str
    ) -> dict[str, Value]:
        for name in entries:
            key = (*section, name)
            if name not in known and not document.was_written_for_another_study(key):
                message = f"{'.'.join(key)}: {complaint}. {suggestion(name, known)}"
                findings.fault(document.place(key).text, message)
        return {name: value for name, value in entries.items() if name in known}

    recipe = plan.recipe
    if not recipe.names and not recipe.places:
        return plan
    names = known_entries(
        ("names",), recipe.names, _nameable(plan), "no system, task, protocol, corpus or group has this name"
    )
    dimensions = {*DIMENSIONS, *getattr(recipe, "targets", ())}
    places = known_entries(("places",), recipe.places, dimensions, "this is no target")
    emotions = _placeable(plan)
    for dimension, given in places.items():
        places[dimension] = known_entries(
            ("places", dimension), given, emotions, "the corpus has no such emotion"
        )
    return replace(plan, recipe=recipe.model_copy(update={"names": names, "places": places}))  # type: ignore[arg-type]


def _nameable(plan: Plan) -> set[str]:
    """Collect all that the report looks up in `names`."""
    recipe = plan.recipe
    names = {UNKNOWN, *recipe.protocols, *corpus_names(list(recipe.keyed_corpora.values()))}
    if isinstance(plan, SequencePlan):
        names |= {*plan.recipe.systems, TASK, *plan.recipe.splicing.tests}
    else:
        names |= {*plan.recipe.full_systems, *plan.tasks}
    for column in ("gender", "corpus", *recipe.report_by):
        with suppress(InputError):  # the plan has reported a column that `report_by` misspells
            names.update(map(str, plan.corpus.column(column)))
    return names - {""}


def _placeable(plan: Plan) -> set[str]:
    """Collect the corpus's emotions, and those with a customary place, in all of their spellings."""
    emotions = {emotion for utterance in plan.corpus.utterances for emotion in utterance.emotions}
    return {spelling for emotion in emotions | USUAL.keys() for spelling in (emotion, *spellings(emotion))}
