"""Reads and checks the HTK files that a recipe names: HCopy's configs, a prototype and a script for HHEd."""

from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from htkwrap.core.errors import Findings, InputError
from htkwrap.core.hmms import Models
from htkwrap.data.files import collect_faults
from htkwrap.features.filter_banks import FIXED, SETTINGS, read_coding, read_settings
from htkwrap.features.kinds import ConfigFile, read_configs
from htkwrap.hmm.builtin.editing import apply_edit
from htkwrap.hmm.engines import make_current_engine
from htkwrap.htk.macros import MAX_NUMBERS
from htkwrap.recipes.settings import BaseRecipe

Kind = TypeVar("Kind", bound=BaseRecipe)

KNOWN_SETTINGS = (*SETTINGS, *FIXED, "TARGETKIND", "TARGETRATE", "WINDOWSIZE", "SOURCERATE", "SOURCEKIND")


class OwnFile(NamedTuple):
    """One of the user's HTK files, as the report quotes it."""

    name: str
    text: str


def list_htk_files(recipe: BaseRecipe) -> dict[str, Path]:
    """List a recipe's own HTK files by their keys, before `read_htk_files` has replaced the configs."""
    streams: dict[str, object] = dict(recipe.features)
    files = {
        f"features.{name}.config": stream.config
        for name, stream in streams.items()
        if isinstance(stream, ConfigFile)
    }
    of_model = {"model.prototype": recipe.model.prototype, "model.edit": recipe.model.edit}
    return {key: Path(file) for key, file in (files | of_model).items() if file}


def read_htk_files(recipe: Kind, findings: Findings) -> Kind:
    """Return the recipe with the features that its configs give, and with its prototype's states."""
    if not list_htk_files(recipe):
        return recipe
    model, prototype = recipe.model, None
    with collect_faults(findings):
        model, prototype = model.adopt_prototype(), model.read_prototype()
    with collect_faults(findings):
        model.read_script()
    features = dict(recipe.features)
    for name, stream in recipe.features.items():
        if isinstance(config := cast(object, stream), ConfigFile):
            with collect_faults(findings):
                features |= read_configs({name: _take_kind_from(prototype, config)})
                _notice_misspelt_settings(Path(config.config), findings)
    findings.stop_on_faults()
    recipe = recipe.model_copy(update={"features": features, "model": model})
    return _adopt_sample_rate(recipe, findings)


def _take_kind_from(prototype: Models | None, config: ConfigFile) -> Any:
    """Give a config the prototype's kind if HTK can make that of the coded files, as it does on loading."""
    if prototype and not config.kind:
        with suppress(InputError):
            return config.model_copy(update={"kind": read_coding(Path(config.config), prototype.kind).kind})
    return config


def _notice_misspelt_settings(config: Path, findings: Findings) -> None:
    for setting in read_settings(config):
        if setting.name not in KNOWN_SETTINGS and (
            near := get_close_matches(setting.name, KNOWN_SETTINGS, 1, 0.85)
        ):
            findings.add_notice(
                setting.origin, f"HTK ignores {setting.name}, and so do we. Did you mean {near[0]}?"
            )


def _adopt_sample_rate(recipe: Kind, findings: Findings) -> Kind:
    """Bring the recipe to the rate that its configs state as SOURCERATE."""
    rates = {rate for stream in recipe.features.values() if (rate := getattr(stream, "rate", None))}
    if not recipe.can_take_rates(rates):
        stated = " and ".join(map(str, sorted(rates)))
        findings.add_fault(
            "features",
            f"the configs are for {stated} Hz, and audio.sample_rate is {recipe.audio.sample_rate}.",
        )
    elif rates - {recipe.audio.sample_rate}:
        recipe = recipe.with_rate(*rates)
        findings.add_notice(
            "features", f"the config is for {recipe.audio.sample_rate} Hz, so all audio is brought to that."
        )
    for key, message in recipe.find_conflicts():
        findings.add_fault(".".join(key), message)
    findings.stop_on_faults()
    return recipe


def check_training_files(
    recipe: BaseRecipe, labels: Sequence[str], frames: Sequence[tuple[str, int]], findings: Findings
) -> None:
    """Try the prototype and the script on untrained models with these `labels`.

    `frames` has the kind and the width of each stream that they will be trained on.
    """
    topology = recipe.model
    if not frames or not (topology.prototype or topology.edit):
        return
    if prototype := topology.read_prototype():
        _check_prototype(prototype, str(topology.prototype), frames, findings)
    has_hhed = make_current_engine().reads_templates
    models = topology.make_prototypes(labels, "USER", np.ones(1))
    for edit in topology.read_script().edits:
        with collect_faults(findings):
            list(edit.select_models(labels))
            models = models if edit.needs_hhed and has_hhed else apply_edit(models, edit)
    if (means := models.weights.size * max(width for _, width in frames)) > MAX_NUMBERS:
        findings.add_fault(
            "model", f"these models would have {means:,} means, and the limit is {MAX_NUMBERS:,}"
        )
    if 1 < models.components < topology.mixtures:
        findings.add_notice(
            "model.mixtures",
            f"your files give a state up to {models.components} Gaussians, and every state is then raised to "
            f"{topology.mixtures}. To keep their numbers, set this to 1.",
        )


def _check_prototype(
    prototype: Models, file: str, frames: Sequence[tuple[str, int]], findings: Findings
) -> None:
    kind, width = prototype.kind, len(prototype.floor)
    others = [f"{theirs[1]} of kind {theirs[0]}" for theirs in frames if theirs != (kind, width)]
    contrast = f"it is for {width} features of kind {kind}, and the recipe gives {' and '.join(others)}."
    if all(theirs != width for _, theirs in frames):
        findings.add_fault(file, f"{contrast} Name the config that it goes with as features.NAME.config.")
    elif others:
        findings.add_notice(file, f"{contrast} Only its states and transitions are used for those.")
    if prototype.components > 1:
        findings.add_notice(
            file, "its Gaussians are reached by splitting one, where HInit would cluster the frames."
        )
