"""A recipe with its engine and its data, examined whole. Nothing is trained here."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from htkwrap.corpora.augmentation import noise_files
from htkwrap.corpora.synthetic import SYNTHETIC
from htkwrap.errors import Findings, InputError
from htkwrap.features.encoder import Encoder
from htkwrap.features.filter_banks import FilterBank, Mfcc
from htkwrap.hmm.engines import Engine, current_engine
from htkwrap.htk.files import changed_files
from htkwrap.htk.templates import Templates
from htkwrap.recipes.kinds import Plan, Recipe, plan_of
from htkwrap.recipes.loading import Loaded
from htkwrap.recipes.locations import located, recipe_files
from htkwrap.recipes.spelling import check_names_and_places
from htkwrap.recipes.utterance.saved import read_saved
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.runtime.context import Runtime, current, using
from htkwrap.runtime.progress import Progress
from htkwrap.utterance.measures.names import OPENSMILE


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
        return {name: each for name, each in self.plan.recipe.features.items() if isinstance(each, Encoder)}

    @property
    def key(self) -> object:
        """All that the results depend on. Whatever a recipe names by its path is here by its content."""
        recipe, corpus = self.plan.recipe, self.plan.corpus
        weights = [each.fingerprint for each in self.encoders.values()]
        noises = [each.content for each in noise_files(recipe.augment, corpus.rate)] if recipe.augment else []
        linked = [clip.path for each in corpus.utterances for clip in each.clips]  # from the report
        variants = [(values, variant.key) for values, variant in self.variants]
        inputs = [self.plan.key, weights, noises, linked]
        return [self.name, inputs, self.engine.key, self.templates, self.findings, variants]


def data_folder(given: Path | None) -> Path:
    return Path(given or os.environ.get("HTKWRAP_DATA") or "data").expanduser()


def extras(loaded: Loaded) -> list[str]:
    """Those of the package's that a recipe needs."""
    recipe, streams = loaded.recipe, list(loaded.recipe.features.values())
    measures = set(getattr(recipe, "used_measures", ()))
    if isinstance(recipe, UtteranceRecipe) and any(each.saved for each in recipe.systems.values()):
        with suppress(InputError):  # the run will say what is amiss
            found = cast(UtteranceRecipe, located(loaded, data_folder(None), Progress(), only=()))
            for model in read_saved(found, Findings())[1].values():
                streams += model.system.features.values()
                measures |= {name.partition(".")[0] for name in model.system.columns or ()}
    encoder = any(isinstance(each, Encoder) for each in streams)
    return ["encoder"] * encoder + ["opensmile"] * bool(measures & set(OPENSMILE))


def examine(loaded: Loaded, data: Path | None, show: Callable[[Plan], None] = lambda _: None) -> Study:
    """Raises with every fault at once. `show` sees the plan first, faulty or not."""
    progress, findings = current().progress, Findings()
    progress.say(f"Engine: {current_engine().name}")
    recipe = located(loaded, data_folder(data), progress)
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
    for coding in [each for each in recipe.features.values() if isinstance(each, FilterBank)] or [Mfcc()]:
        with TemporaryDirectory() as scratch:
            try:
                changed.update(changed_files(Path(scratch), templates, coding))
            except InputError as error:
                findings.fault(recipe.templates, str(error))
    return sorted(changed)
