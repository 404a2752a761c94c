"""Loads a recipe from a name or a file, with `extends`, `--set` and variants, and gives its JSON Schema."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import yaml
from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.core.settings import Key, Section, lower_case
from htkwrap.core.shipped import RECIPES
from htkwrap.features.kinds import find_extractor_class
from htkwrap.formats.files import read_text
from htkwrap.recipes.document import DECIDING, MAX_BYTES, Document, Origin, parse_yaml, walk_keys
from htkwrap.recipes.sequence import plan as sequence_plan
from htkwrap.recipes.sequence.plan import SequenceRecipe
from htkwrap.recipes.settings import BaseRecipe
from htkwrap.recipes.utterance import plan as utterance_plan
from htkwrap.recipes.utterance.settings import UtteranceRecipe

Recipe = UtteranceRecipe | SequenceRecipe
Plan = utterance_plan.UtterancePlan | sequence_plan.SequencePlan
SEQUENCES = "emotion_sequence"


def choose_schema(experiment: object) -> type[Recipe]:
    """Return the class of recipe that the key `experiment` stands for."""
    return SequenceRecipe if lower_case(experiment) == SEQUENCES else UtteranceRecipe


def plan_recipe(recipe: Recipe, findings: Findings) -> Plan:
    """Read a recipe's data and make its folds, and check both before anything is trained."""
    if isinstance(recipe, SequenceRecipe):
        return sequence_plan.plan_sequences(recipe, findings)
    return utterance_plan.plan_utterances(recipe, findings)


MAX_EXTENDS = 10
MAX_VARIANTS = 256
NOT_VARIED = ("extends", "experiment", "variants", "sweep")


class Variant(NamedTuple):
    """A named change to a recipe, or one point of its sweep."""

    name: str
    changes: dict[str, str]  # each key's new value, in words
    loaded: "LoadedRecipe"
    is_swept: bool


@dataclass(frozen=True)
class LoadedRecipe:
    """A checked recipe, with its name and the document that it was read from."""

    name: str
    recipe: Recipe
    document: Document

    @property
    def from_python(self) -> bool:
        """Whether it holds objects of the caller's, which no key of the cache can stand for."""
        return not _is_plain(self.document.values)

    def list_variants(self) -> Iterator[Variant]:
        """Yield each of the recipe's variants, and then each point of its sweep."""
        variants, sweep, find_origin = self.recipe.variants, self.recipe.sweep, self.document.find_origin
        if len(variants) + prod(map(len, sweep.values())) - (not sweep) > MAX_VARIANTS:
            where = find_origin(("sweep" if sweep else "variants",)).text
            raise InputError(f"{where}: a recipe has at most {MAX_VARIANTS} variants and points of a sweep")
        for name, changes in variants.items():
            origins = {
                key: find_origin(("variants", name, first))
                for first in changes
                for key, _ in _flatten(first, changes[first])
            }
            yield self._vary(
                name, dict(pair for key in changes for pair in _flatten(key, changes[key])), origins
            )
        for values in product(*sweep.values()) if sweep else ():
            origins = {key: find_origin(("sweep", key)) for key in sweep}
            yield self._vary("", dict(zip(sweep, values, strict=True)), origins)

    def _vary(self, name: str, changes: Mapping[str, Any], origins: Mapping[str, Origin]) -> Variant:
        """Make the variant with these values at these dotted keys. A point of a sweep has no `name`."""
        document = self.document
        for section in ("variants", "sweep"):
            document = document.with_value((section,), None, Origin(self.name))
        for key, value in _put_deciding_first(changes.items()):
            if key.partition(".")[0] in NOT_VARIED:
                raise InputError(
                    f"{origins[key].text}: a variant cannot change {key}. Make it a recipe of its own."
                )
            document = document.with_value(tuple(key.split(".")), value, origins[key])
        words = {key: _format_value(value) for key, value in changes.items()}
        loaded = LoadedRecipe(self.name, _validate(document, Findings()), document)
        return Variant(
            name or ", ".join(f"{key}={value}" for key, value in words.items()), words, loaded, not name
        )


def _flatten(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Turn nested keys into dotted ones, so that a variant changes only those that it names."""
    if not (isinstance(value, dict) and value):
        yield key, value
        return
    for name, inner in value.items():
        yield from _flatten(f"{key}.{name}", inner)


def list_shipped_recipes() -> list[str]:
    """List the names of the recipes that come with htkwrap."""
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(
    recipe: str | os.PathLike[str] | Mapping[str, Any], settings: Sequence[str] | Mapping[str, Any] = ()
) -> LoadedRecipe:
    """Load and check a recipe from a name, a file or a mapping.

    `settings` change its keys, as texts of KEY=VALUE or as values by their keys.
    """
    findings, settings = Findings(), [settings] if isinstance(settings, str) else settings or ()
    if not isinstance(recipe, str | os.PathLike | Mapping):
        raise InputError(f"A recipe is a name, a file or a mapping; not {recipe!r}.")
    if isinstance(recipe, Mapping):
        name, values = "recipe", _as_values(recipe)
        given = Document(values, dict.fromkeys(walk_keys(values), Origin(name)))
        document = _apply_extends(given, Path(), findings, MAX_EXTENDS)
    else:
        path = _find_recipe(os.fspath(recipe), Path())
        name, document = path.stem, _read_document(path, findings, MAX_EXTENDS)
    pairs = (
        _as_values(settings).items()
        if isinstance(settings, Mapping)
        else [_parse_setting(setting, findings) for setting in settings]
    )
    for key, value in _put_deciding_first(pairs):
        if key == "extends":
            raise InputError("--set extends: name that recipe itself, or change `extends` in the file")
        parts = key.split(".", 1) if key.startswith("sweep.") else key.split(".")
        document = document.with_value(tuple(parts), value, Origin(f"--set {key}"))
    loaded = LoadedRecipe(name, _validate(document, findings), document)
    list(loaded.list_variants())
    return loaded


def as_yaml(recipe: BaseRecipe) -> str:
    """Write a recipe as YAML, with every key and its value, defaults included."""
    values = recipe.model_dump(mode="json", exclude_none=True)
    if recipe.model.prototype:  # a variant without it must not inherit its number of states
        del values["model"]["states"], values["model"]["topology"]
    values = {key: values[key] for key in values.keys() & {"experiment"}} | values
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)


def _parse_setting(setting: str, findings: Findings) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not key or not equals:
        raise InputError(f"--set {setting}: expected KEY=VALUE, as in model.mixtures=8")
    # A path may hold what YAML would take for a comment or a mapping.
    plain = not text.startswith(("[", "{", '"', "'")) and text not in ("", "null", "~")
    return key, text if plain else parse_yaml(text, f"--set {key}", None, findings)[0]


def _put_deciding_first(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Order the settings so that a classifier's name comes first.

    A new name then drops the old classifier's settings, but not those that are set along with it.
    """
    ordered: list[tuple[str, Any]] = []
    for key, value in pairs:
        section, _, last = key.rpartition(".")
        siblings = [index for index, (other, _) in enumerate(ordered) if other.startswith(f"{section}.")]
        whole = [
            index for index, (other, _) in enumerate(ordered) if key == other or key.startswith(f"{other}.")
        ]
        later = [index for index in siblings if index > max(whole, default=-1)]
        ordered.insert(later[0] if later and last in DECIDING else len(ordered), (key, value))
    return ordered


def _as_values(value: Any) -> Any:
    """Convert a caller's values to what YAML would give. Objects such as an estimator stay as they are."""
    if isinstance(value, Mapping):
        return {str(key): _as_values(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | range | np.ndarray):
        return list(map(_as_values, value))
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value) if isinstance(value, os.PathLike | int | float | np.generic) else value


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | None)


def _find_recipe(name: str, folder: Path) -> Path:
    if name in list_shipped_recipes():
        return RECIPES / f"{name}.yaml"
    base = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)
    for path in (base, Path(f"{base}.yaml"), Path(f"{base}.yml")):
        if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name too long)
            return path
    raise InputError(
        f"There is no recipe '{name}', shipped or as a file. {suggest(name, list_shipped_recipes())}"
    )


def _read_document(path: Path, findings: Findings, depth: int) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a recipe has at most {MAX_BYTES:,} bytes")
    name, folder = (path.name, None) if path.parent == RECIPES else (str(path), path.absolute().parent)
    values, origins = parse_yaml(read_text(path), name, folder, findings)
    if not isinstance(values, dict):
        raise InputError(f"{name}: a recipe is a list of keys and values, such as `extends: busso_emodb`")
    return _apply_extends(Document(values, origins), path.parent, findings, depth)


def _apply_extends(document: Document, folder: Path, findings: Findings, depth: int) -> Document:
    if "extends" not in document.values:
        return document
    where = document.find_origin(("extends",)).text
    if not depth:
        raise InputError(f"{where}: recipes extend each other in a circle, or more than {MAX_EXTENDS} deep")
    try:
        parent = _find_recipe(_format_value(document.values.pop("extends")), folder)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    return _read_document(parent, findings, depth - 1).overlay(document)


def _validate(document: Document, findings: Findings) -> Recipe:
    experiment = lower_case(document.values.get("experiment"))
    is_misspelt = experiment not in (None, "neutral_model", SEQUENCES)
    if is_misspelt:
        findings.add_fault(
            document.find_origin(("experiment",)).text,
            f"experiment must be neutral_model or {SEQUENCES}, or be left out for whole utterances",
        )
    # With a misspelt experiment, the other keys are still checked, against the likelier schema.
    schema = choose_schema(SEQUENCES if is_misspelt and "tasks" not in document.values else experiment)
    try:
        recipe = schema.model_validate(document.values)
        problems = list(recipe.find_conflicts())
    except ValidationError as error:
        errors = [fault for fault in error.errors() if fault["loc"] != ("experiment",)]
        problems = [_explain_error(schema, detail, document) for detail in errors]
        # Unknown keys need not hide what is amiss between the known ones.
        known = document
        for (key, _), fault in zip(problems, errors, strict=True):
            if fault["type"] == "extra_forbidden":
                known = known.with_value(key, None, document.find_origin(key))
        with suppress(ValidationError):
            problems += schema.model_validate(known.values).find_conflicts()
    for key, message in problems:
        findings.add_fault(document.find_origin(key).text, f"{'.'.join(key)}: {message}")
    findings.stop_on_faults()
    return recipe


def _explain_error(schema: type[Section], error: ErrorDetails, document: Document) -> tuple[Key, str]:
    """Return the key that one of pydantic's errors is about, and the error in words for the user."""
    key = tuple(str(part) for part in error["loc"] if not str(part).endswith(("]", "constrained-float")))
    match error["type"]:
        case kind if error["input"] is None and kind != "extra_forbidden":
            return key, "null removes a key, and there is none of this name to remove"
        case "extra_forbidden":
            if len(key) == 1 and schema is not SequenceRecipe and key[0] in SequenceRecipe.model_fields:
                return key, f"unknown key. It is for sequences, which need `experiment: {SEQUENCES}`"
            if len(key) == 1:
                known = [*schema.model_fields, "extends"]
            elif key[0] == "features":  # a stream's keys depend on its kind, which the schema does not show
                known = _list_keys_at(find_extractor_class(document.values["features"][key[1]]), key[2:-1])
            else:
                known = _list_keys_at(schema, key[:-1])
                if "settings" in known and key[-1] in _list_keys_at(schema, (*key[:-1], "settings")):
                    return key, f"unknown key. Did you mean '{'.'.join(key[:-1])}.settings.{key[-1]}'?"
            return key, f"unknown key. {suggest(key[-1], known)}"
        case "too_short" | "string_too_short" if not error["input"]:
            return key, "this may not be empty"
        case "missing":
            return key, "this key is required"
        case "string_pattern_mismatch":
            return key, "a name has up to 40 letters, digits, _ and -"
        case "value_error":
            return key, error["msg"].removeprefix("Value error, ")
    message = (
        "Input should be keys and values" if error["type"] in ("model_type", "dict_type") else error["msg"]
    )
    return key, f"{message.removeprefix('Input ')}, not {_format_value(error['input'])[:60]}"


def _list_keys_at(annotation: Any, key: Key) -> list[str]:
    if not (isinstance(annotation, type) and issubclass(annotation, Section)):
        return [name for inner in get_args(annotation) for name in _list_keys_at(inner, key)]
    for depth, part in enumerate(key):
        # The first part that is not a field is one of the user's own names.
        if part in annotation.model_fields and (
            keys := _list_keys_at(annotation.model_fields[part].annotation, key[depth + 1 :])
        ):
            return keys
    return [name for name, field in annotation.model_fields.items() if not field.exclude]


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_format_value(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_value, value)) + "]"
    return "null" if value is None else str(value)


def make_json_schema() -> str:
    """Make the JSON Schema of recipes.

    Since one may extend another, no key is required and any may be null.
    """
    schema = TypeAdapter(Recipe).json_schema()
    for name in ("UtteranceRecipe", "SequenceRecipe"):
        extends = {
            "type": "string",
            "examples": list_shipped_recipes(),
            "description": "The recipe to start from.",
        }
        schema["$defs"][name]["properties"]["extends"] = extends
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | _relax(schema), indent=1)


def _relax(node: Any) -> Any:
    if not isinstance(node, dict):
        return list(map(_relax, node)) if isinstance(node, list) else node

    def describe(inner: dict[str, Any]) -> dict[str, Any]:
        return {key: inner[key] for key in ("description", "default") if key in inner}

    def allow_null(inner: dict[str, Any]) -> dict[str, Any]:
        return {"anyOf": [inner, {"type": "null"}]} | describe(inner)

    lenient = {key: _relax(value) for key, value in node.items() if key != "required"}
    if lenient.get("type") == "object":
        for key in lenient.keys() & {"properties", "patternProperties"}:
            lenient[key] = {name: allow_null(inner) for name, inner in lenient[key].items()}
        if isinstance(lenient.get("additionalProperties"), dict):
            lenient["additionalProperties"] = allow_null(lenient["additionalProperties"])
    elif lenient.get("type") == "array" and "items" in lenient:
        return {"anyOf": [lenient, lenient["items"]]} | describe(lenient)  # one item needs no brackets
    elif lenient.get("type") == "string" and "enum" not in lenient:
        lenient["type"] = ["string", "number", "boolean"]  # to an editor, the label `1` is a number
    return lenient
