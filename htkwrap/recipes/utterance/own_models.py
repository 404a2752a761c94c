"""The user's own HTK models, each set with the coding that it was trained on."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from htkwrap.errors import Findings, InputError
from htkwrap.features.config import read_coding
from htkwrap.features.extractor import Extractor
from htkwrap.formats.files import read_bytes
from htkwrap.formats.macros import MAX_BYTES, read_macros
from htkwrap.hmms import Models
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.utterance.measures.reference import BY_FEATURES

if TYPE_CHECKING:
    from htkwrap.utterance.measures.neutral_hmms import NeutralHmms


class ModelSet(NamedTuple):
    file: Path
    models: Models
    coding: Extractor | None  # none if the recipe's `features` state it


class OwnModels(NamedTuple):
    hmms: dict[str, "NeutralHmms"]  # by stream
    aligner: "NeutralHmms | None" = None


def read_own_models(recipe: UtteranceRecipe, findings: Findings) -> tuple[UtteranceRecipe, OwnModels]:
    """The recipe takes on the models' codings."""
    reference = recipe.reference
    if not recipe.modelled_streams or not (reference.models or reference.aligner):
        return recipe, OwnModels({})
    key = "reference.models" if reference.models else "reference.aligner"
    sets = _sets(reference.models or reference.aligner, reference.config)
    if reference.config == [BY_FEATURES]:
        hmms = _by_features(recipe, sets, key, findings)
    else:
        if rate := next(filter(None, (getattr(each.coding, "rate", None) for each in sets)), None):
            if rate != recipe.audio.sample_rate:
                findings.notice(
                    key, f"the models are for audio at {rate} Hz, so all audio is brought to that."
                )
            recipe = recipe.at_rate(rate)
        hmms = _by_configs(recipe, sets)
    findings.stop_on_faults()
    for each, own in zip(sets, hmms.values(), strict=False):
        kept = {name.lower() for name in own.models.names}
        models = zip(each.models.names, each.models.tees, strict=True)
        if len(sets) == 1 and (
            left := [name for name, tee in models if name.lower() not in kept and not tee]
        ):
            findings.notice(key, f"{', '.join(left)}: in none of reference.classes, and so left out.")
    if not reference.models:
        return recipe, OwnModels({}, next(iter(hmms.values())))
    return _with_codings(recipe, hmms, findings), OwnModels(hmms)


def _sets(names: Sequence[str], configs: Sequence[str]) -> list[ModelSet]:
    """A file without models, such as `macros`, belongs to those in its folder, or else to all."""
    files = [file for name in map(Path, names) for file in _files_in(name)]
    shared = [
        each
        for each in files
        if each.stat().st_size <= MAX_BYTES and not re.search(rb"~h\b", read_bytes(each))
    ]
    mains = [each for each in files if each not in shared] or [shared.pop()]
    if configs not in ([], [BY_FEATURES]) and len(configs) != len(mains):
        raise InputError(f"reference.config: there are {len(mains)} sets of models, and each needs a file.")
    sets = []
    for number, file in enumerate(mains):
        models = read_macros(*([each for each in shared if each.parent == file.parent] or shared), file)
        if configs == [BY_FEATURES]:
            sets.append(ModelSet(file, models, None))
        else:
            config = Path(configs[number]) if configs else _config_beside(file)
            sets.append(ModelSet(file, models, read_coding(config, models.kind)))
    return sets


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (path / "hmmdefs").is_file():
        raise InputError(f"{path}: this folder has no hmmdefs. Name the macro files themselves.")
    return [each for each in (path / "macros", path / "hmmdefs") if each.is_file()]


def _config_beside(file: Path) -> Path:
    for config in (file.with_suffix(".cfg"), file.with_name("config"), file.with_name("hcopy.cfg")):
        if config.is_file():
            return config
    raise InputError(
        f"{file}: a macro file does not say how its audio was coded. Name the HCopy config in "
        f"reference.config; or, if the recipe's features are that coding, write `config: {BY_FEATURES}`."
    )


def _hmms(recipe: UtteranceRecipe, own: ModelSet, coding: Extractor) -> "NeutralHmms":
    from htkwrap.utterance.measures.neutral_hmms import NeutralHmms

    try:
        return NeutralHmms.given(own.models, coding, recipe.reference)
    except InputError as error:
        raise InputError(f"{own.file}: {error}") from error


def _by_configs(recipe: UtteranceRecipe, sets: Sequence[ModelSet]) -> dict[str, "NeutralHmms"]:
    """Each set takes the first free stream of its base kind, or else has one of that name."""
    hmms: dict[str, NeutralHmms] = {}
    for own in sets:
        assert own.coding
        base = own.models.kind.partition("_")[0]
        alike = [name for name in recipe.modelled_streams if recipe.features[name].htk_kind.startswith(base)]
        free = [
            name for name in (base.lower(), f"{base.lower()}{len(hmms) + 1}") if name not in recipe.features
        ]
        hmms[next(name for name in alike + free if name not in hmms)] = _hmms(recipe, own, own.coding)
    return hmms


def _by_features(
    recipe: UtteranceRecipe, sets: Sequence[ModelSet], key: str, findings: Findings
) -> dict[str, "NeutralHmms"]:
    """Each set takes the first free stream whose kind and width it has."""
    hmms: dict[str, NeutralHmms] = {}
    for own in sets:
        causes = []
        for stream in (name for name in recipe.modelled_streams if name not in hmms):
            try:
                hmms[stream] = _hmms(recipe, own, recipe.features[stream])
                break
            except InputError as error:
                causes.append(f"{stream}: {error}")
        else:
            tell = findings.notice if len(sets) > 1 else findings.fault
            tell(key, f"{own.file} serves no stream. {'; '.join(causes)}")
    return hmms


def _with_codings(
    recipe: UtteranceRecipe, hmms: dict[str, "NeutralHmms"], findings: Findings
) -> UtteranceRecipe:
    unserved = [name for name in recipe.modelled_streams if name not in hmms]
    for name in unserved:
        if recipe.systems:
            advice = f"Add a file for it, or use only {', '.join(hmms)} in `systems`."
            findings.fault("reference.models", f"none serves the stream {name}. {advice}")
        else:
            findings.notice("reference.models", f"none serves the stream {name}, so it is left out.")
    findings.stop_on_faults()
    for name, own in hmms.items():
        if name in recipe.features and own.features != recipe.features[name]:
            findings.notice(
                f"features.{name}", "it is coded as its models' config says, in place of these keys."
            )
    kept = {name: each for name, each in recipe.features.items() if name not in unserved}
    return recipe.model_copy(update={"features": kept | {name: own.features for name, own in hmms.items()}})
