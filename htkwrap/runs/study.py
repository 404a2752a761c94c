"""Checks a recipe together with its engine and its data. Nothing is trained here."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar, cast

from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.core.settings import Key
from htkwrap.data.augmentation import read_noise_files
from htkwrap.data.emotions import DIMENSIONS, USUAL_COORDINATES, list_spellings
from htkwrap.data.pooling import name_corpora
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.evaluation.results import UNKNOWN
from htkwrap.features.encoder import Encoder
from htkwrap.features.filter_banks import FilterBank, Mfcc
from htkwrap.formats.files import read_text
from htkwrap.hmm.engines import Engine, make_current_engine
from htkwrap.htk.files import Templates, try_templates
from htkwrap.measures.settings import OPENSMILE
from htkwrap.recipes.document import Document
from htkwrap.recipes.htk_files import OwnFile, list_htk_files, read_htk_files
from htkwrap.recipes.loading import LoadedRecipe, Plan, Recipe, Variant, plan_recipe
from htkwrap.recipes.locations import list_recipe_files, resolve_paths
from htkwrap.recipes.sequence.plan import TASK, SequencePlan
from htkwrap.recipes.utterance.plan import read_saved_models
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.recipes.variants import find_changed_test
from htkwrap.runtime.context import Runtime, get_runtime, using
from htkwrap.runtime.progress import Progress

Value = TypeVar("Value")


def check_names_and_places(plan: Plan, document: Document, findings: Findings) -> Plan:
    """Report each key under `names` and `places` that stands for nothing in the plan.

    A key that was written for another corpus or other systems, and then inherited, is no fault. It is left
    out of the plan that is returned, so that the run's own `recipe.yaml` can be run again.
    """

    def keep_known_entries(
        section: Key, entries: Mapping[str, Value], known: Collection[str], complaint: str
    ) -> dict[str, Value]:
        """Keep the entries whose names are `known`. Any other is a fault, unless it was only inherited."""
        for name in entries:
            key = (*section, name)
            if name not in known and not document.was_written_for_another_study(key):
                message = f"{'.'.join(key)}: {complaint}. {suggest(name, known)}"
                findings.add_fault(document.find_origin(key).text, message)
        return {name: value for name, value in entries.items() if name in known}

    recipe = plan.recipe
    if not recipe.names and not recipe.places:
        return plan
    names = keep_known_entries(
        ("names",),
        recipe.names,
        _collect_nameable(plan),
        "no system, task, protocol, variant, corpus or group has this name",
    )
    dimensions = {*DIMENSIONS, *getattr(recipe, "targets", ())}
    places = keep_known_entries(("places",), recipe.places, dimensions, "this is no target")
    emotions = _collect_placeable(plan)
    for dimension, given in places.items():
        places[dimension] = keep_known_entries(
            ("places", dimension), given, emotions, "the corpus has no such emotion"
        )
    return replace(plan, recipe=recipe.model_copy(update={"names": names, "places": places}))  # type: ignore[arg-type]


def _collect_nameable(plan: Plan) -> set[str]:
    """Collect all that the report looks up in `names`."""
    recipe = plan.recipe
    names = {UNKNOWN, *recipe.protocols, *recipe.variants, *name_corpora(list(recipe.keyed_corpora.values()))}
    if isinstance(plan, SequencePlan):
        names |= {*plan.recipe.systems, TASK, *plan.recipe.splicing.tests}
    else:
        names |= {*plan.recipe.full_systems, *plan.tasks}
    for column in ("gender", "corpus", *recipe.report_by):
        with suppress(InputError):  # the plan has reported a column that `report_by` misspells
            names.update(map(str, plan.corpus.column(column)))
    return names - {""}


def _collect_placeable(plan: Plan) -> set[str]:
    """Collect the corpus's emotions, and those with a customary place, in all of their spellings."""
    emotions = {emotion for utterance in plan.corpus.utterances for emotion in utterance.emotions}
    return {
        spelling
        for emotion in emotions | USUAL_COORDINATES.keys()
        for spelling in (emotion, *list_spellings(emotion))
    }


@dataclass(frozen=True, eq=False)
class Study:
    """A recipe that has passed every check, with all that is needed to run it."""

    name: str
    plan: Plan
    runtime: Runtime
    engine: Engine
    templates: Templates
    own_coding: bool  # a template codes otherwise than the recipe says, so only HTK can repeat it
    from_python: bool  # the recipe holds objects of the caller's
    findings: Findings
    variants: list[tuple[Variant, "Study"]]
    htk_files: dict[str, OwnFile]  # the user's configs, prototype and script, by their keys
    recipe_files: set[Path]

    @property
    def synthetic(self) -> bool:
        """Whether any of its speech is synthetic."""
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
        noises = (
            [noise.content for noise in read_noise_files(recipe.augment, corpus.rate)]
            if recipe.augment
            else []
        )
        linked = [clip.path for utterance in corpus.utterances for clip in utterance.clips]  # from the report
        variants = [(variant.name, study.key) for variant, study in self.variants]
        inputs = [self.plan.key, weights, noises, linked, self.htk_files, recipe.model.fingerprint]
        return [self.name, inputs, self.engine.key, self.templates, self.findings, variants]


def choose_data_folder(given: Path | None) -> Path:
    """Return the folder of corpora: the given one, or that of HTKWRAP_DATA, or else `data`."""
    return Path(given or os.environ.get("HTKWRAP_DATA") or "data").expanduser()


def list_extras(loaded: LoadedRecipe) -> list[str]:
    """List the package's optional extras that a recipe needs."""
    recipe, streams = loaded.recipe, list(loaded.recipe.features.values())
    measures = set(getattr(recipe, "used_measures", ()))
    if isinstance(recipe, UtteranceRecipe) and any(system.saved for system in recipe.systems.values()):
        with suppress(InputError):  # the run will say what is amiss
            resolved = cast(
                UtteranceRecipe, resolve_paths(loaded, choose_data_folder(None), Progress(), only=())
            )
            for model in read_saved_models(resolved, Findings())[1].values():
                streams += model.system.features.values()
                measures |= {name.partition(".")[0] for name in model.system.columns or ()}
    encoder = any(isinstance(stream, Encoder) for stream in streams)
    return (["encoder"] if encoder else []) + (["opensmile"] if measures & set(OPENSMILE) else [])


def examine_recipe(
    loaded: LoadedRecipe, data: Path | None, show: Callable[[Plan], None] = lambda _: None
) -> Study:
    """Check a recipe and its data, and raise an `InputError` with every fault at once.

    `show` gets the plan first, whether or not it is faulty.
    """
    progress, findings = get_runtime().progress, Findings()
    progress.say(f"Engine: {make_current_engine().name}")
    recipe = resolve_paths(loaded, choose_data_folder(data), progress)
    paths = list_htk_files(recipe)
    recipe = read_htk_files(recipe, findings)
    templates = Templates.from_folder(Path(recipe.templates)) if recipe.templates else Templates()
    changed = _list_changed_templates(recipe, templates, findings) if recipe.templates else []
    with using(templates=templates.overrides):
        runtime, engine = get_runtime(), make_current_engine()
        if changed and not engine.reads_templates:
            findings.add_fault(
                recipe.templates,
                f"the templates change {', '.join(changed)}, which only HTK reads. "
                "Run on HTK, or make the change with the recipe's own keys.",
            )
        try:
            plan = check_names_and_places(plan_recipe(recipe, findings), loaded.document, findings)
            show(plan)
        finally:
            for notice in dict.fromkeys(findings.notices):
                progress.say(f"Notice: {notice}")
    findings.stop_on_faults()
    variants = [
        (variant, _examine_variant(variant, plan, data, findings)) for variant in loaded.list_variants()
    ]
    findings.stop_on_faults()
    own_coding = "hcopy.cfg" in changed
    return Study(
        name=loaded.name,
        plan=plan,
        runtime=runtime,
        engine=engine,
        templates=templates,
        own_coding=own_coding,
        from_python=loaded.from_python,
        findings=findings,
        variants=variants,
        htk_files={key: OwnFile(path.name, read_text(path, errors="replace")) for key, path in paths.items()},
        recipe_files=list_recipe_files(loaded) | set(paths.values()),
    )


def _examine_variant(variant: Variant, plan: Plan, data: Path | None, findings: Findings) -> Study:
    """Check a variant as a recipe of its own, and check that it can be compared with the `plan`."""
    try:
        with using(progress=Progress()):
            study = examine_recipe(variant.loaded, data)
    except InputError as error:
        raise InputError(f"In the variant {variant.name}: {error}") from error
    notices = [notice for notice in study.findings.notices if notice not in findings.notices]
    # A sweep may try anything. Its points that test other items get no paired test.
    if not variant.is_swept and (test := find_changed_test(plan, study.plan)):
        findings.add_fault(
            f"variants.{variant.name}",
            f"it changes the items, labels or folds that are tested ({test}), so it cannot be compared with "
            "the recipe. Make it a recipe of its own.",
        )
    elif not variant.is_swept and study.plan.recipe == plan.recipe.model_copy(
        update={"variants": {}, "sweep": {}}
    ):
        notices.append("it changes nothing, since the recipe already has these values.")
    for notice in notices:
        get_runtime().progress.say(f"Notice: in the variant {variant.name}: {notice}")
        findings.add_notice(f"variant {variant.name}", notice)
    return study


def _list_changed_templates(recipe: Recipe, templates: Templates, findings: Findings) -> list[str]:
    changed: set[str] = set()
    for coding in [feature for feature in recipe.features.values() if isinstance(feature, FilterBank)] or [
        Mfcc()
    ]:
        with TemporaryDirectory() as scratch:
            try:
                changed.update(try_templates(Path(scratch), templates, coding))
            except InputError as error:
                findings.add_fault(recipe.templates, str(error))
    return sorted(changed)
