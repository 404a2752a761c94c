"""Examines a recipe with its engine and its data, whole. Nothing is trained here."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar, cast

from htkwrap.core.errors import Findings, InputError, suggestion
from htkwrap.core.settings import Key
from htkwrap.data.augmentation import noise_files
from htkwrap.data.places import DIMENSIONS, USUAL
from htkwrap.data.pooling import corpus_names, spellings
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.evaluation.results import UNKNOWN
from htkwrap.features.encoder import Encoder
from htkwrap.features.filter_banks import FilterBank, Mfcc
from htkwrap.hmm.engines import Engine, current_engine
from htkwrap.htk.files import changed_files
from htkwrap.htk.templates import Templates
from htkwrap.measures.settings import OPENSMILE
from htkwrap.recipes.document import Document
from htkwrap.recipes.kinds import Plan, Recipe, plan_of
from htkwrap.recipes.loading import Loaded
from htkwrap.recipes.locations import recipe_files, resolve_paths
from htkwrap.recipes.sequence.plan import TASK, SequencePlan
from htkwrap.recipes.utterance.plan import read_saved
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.runtime.context import Runtime, current, using
from htkwrap.runtime.progress import Progress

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


@dataclass(frozen=True, eq=False)
class Study:
    name: str
    plan: Plan
    runtime: Runtime
    engine: Engine
    templates: Templates
    own_coding: bool  # a template codes otherwise than the recipe says, so only HTK can repeat it
    from_python: bool  # the recipe holds objects of the caller's
    findings: Findings
    variants: list[tuple[dict[str, str], "Study"]]  # the points of a sweep
    recipe_files: set[Path]

    @property
    def synthetic(self) -> bool:
        return any(source.path in SYNTHETIC for source in self.plan.recipe.sources.values())

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {
            name: feature
            for name, feature in self.plan.recipe.features.items()
            if isinstance(feature, Encoder)
        }

    @property
    def key(self) -> object:
        """All that the results depend on. Whatever a recipe names by its path is here by its content."""
        recipe, corpus = self.plan.recipe, self.plan.corpus
        weights = [encoder.fingerprint for encoder in self.encoders.values()]
        noises = [each.content for each in noise_files(recipe.augment, corpus.rate)] if recipe.augment else []
        linked = [clip.path for utterance in corpus.utterances for clip in utterance.clips]  # from the report
        variants = [(values, variant.key) for values, variant in self.variants]
        inputs = [self.plan.key, weights, noises, linked]
        return [self.name, inputs, self.engine.key, self.templates, self.findings, variants]


def data_folder(given: Path | None) -> Path:
    return Path(given or os.environ.get("HTKWRAP_DATA") or "data").expanduser()


def extras(loaded: Loaded) -> list[str]:
    """Those of the package's that a recipe needs."""
    recipe, streams = loaded.recipe, list(loaded.recipe.features.values())
    measures = set(getattr(recipe, "used_measures", ()))
    if isinstance(recipe, UtteranceRecipe) and any(system.saved for system in recipe.systems.values()):
        with suppress(InputError):  # the run will say what is amiss
            found = cast(UtteranceRecipe, resolve_paths(loaded, data_folder(None), Progress(), only=()))
            for model in read_saved(found, Findings())[1].values():
                streams += model.system.features.values()
                measures |= {name.partition(".")[0] for name in model.system.columns or ()}
    encoder = any(isinstance(stream, Encoder) for stream in streams)
    return ["encoder"] * encoder + ["opensmile"] * bool(measures & set(OPENSMILE))


def examine(loaded: Loaded, data: Path | None, show: Callable[[Plan], None] = lambda _: None) -> Study:
    """Raises with every fault at once. `show` sees the plan first, faulty or not."""
    progress, findings = current().progress, Findings()
    progress.say(f"Engine: {current_engine().name}")
    recipe = resolve_paths(loaded, data_folder(data), progress)
    templates = Templates.from_folder(Path(recipe.templates)) if recipe.templates else Templates()
    changed = _changed_files(recipe, templates, findings) if recipe.templates else []
    with using(templates=templates.overrides):
        runtime, engine = current(), current_engine()
        if changed and not engine.reads_templates:
            findings.fault(
                recipe.templates,
                f"the templates change {', '.join(changed)}, which only HTK reads. "
                "Run on HTK, or make the change with the recipe's own keys.",
            )
        try:
            plan = check_names_and_places(plan_of(recipe, findings), loaded.document, findings)
            show(plan)
        finally:
            for notice in dict.fromkeys(findings.notices):
                progress.say(f"Notice: {notice}")
    findings.stop_on_faults()
    with using(progress=Progress()):
        variants = [(values, examine(each, data)) for values, each in loaded.variants()]
    own_coding = "hcopy.cfg" in changed
    return Study(
        loaded.name,
        plan,
        runtime,
        engine,
        templates,
        own_coding,
        loaded.from_python,
        findings,
        variants,
        recipe_files(loaded),
    )


def _changed_files(recipe: Recipe, templates: Templates, findings: Findings) -> list[str]:
    changed: set[str] = set()
    for coding in [feature for feature in recipe.features.values() if isinstance(feature, FilterBank)] or [
        Mfcc()
    ]:
        with TemporaryDirectory() as scratch:
            try:
                changed.update(changed_files(Path(scratch), templates, coding))
            except InputError as error:
                findings.fault(recipe.templates, str(error))
    return sorted(changed)
