"""A first recipe for a user, and the schema that lets an editor complete it."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from htkwrap.errors import InputError
from htkwrap.experiments.neutral.settings import NeutralRecipe
from htkwrap.recipe.loading import load_recipe, shipped_names
from htkwrap.recipe.schema import Recipe

SCHEMA_FILE = "htkwrap.schema.json"
_TEXT = """\
# yaml-language-server: $schema={schema}
# Keys given here replace those of the recipe extended; null removes one.
extends: {parent}

# Your recordings: a table with the columns path, emotion and speaker, its paths starting from its folder.
{off}corpus:
{off}  format: csv
{off}  path: {table}
{dropped}#  columns: {{path: file name, speaker: actor}}  # if your headings differ
#  merge: {{anger: [angry, mad]}}                # to rename or join labels
#  exclude: [broken.wav]                       # to leave files out
{published}
{hints}
"""
_NEUTRAL_HINTS = """\
# What to tell apart: all, a list of emotions, or classes of them.
#tasks:
#  binary: {neutral: [neutral], emotional: [rest]}"""
_SEQUENCE_HINTS = """\
# Rows with start and end, in seconds, are the emotions within a recording.
#valence: {anger: -1, neutral: 0, joy: 1}"""


def write_starter(name: str, parent: str, table: Path | None) -> Path:
    path = Path(name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")
    if path.exists():
        raise InputError(f"{path} exists, so it is left alone. Choose another name.")
    recipe, off = load_recipe(parent).recipe, "" if table else "#"
    inherited = sorted(recipe.corpus.model_fields_set - {"format", "path"})

    def from_recipe(other: str | Path) -> str:
        return json.dumps(Path(os.path.relpath(other, path.parent)).as_posix(), ensure_ascii=False)

    text = _TEXT.format(
        schema=SCHEMA_FILE,
        parent=parent if parent in shipped_names() else from_recipe(parent),
        off=off,
        table=from_recipe(table) if table else "labels.csv",
        dropped="".join(f"{off}  {key}: null\n" for key in inherited),
        published=f"{off}published: null  # those figures are for another corpus\n"
        if recipe.published
        else "",
        hints=_NEUTRAL_HINTS if isinstance(recipe, NeutralRecipe) else _SEQUENCE_HINTS,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    (path.parent / SCHEMA_FILE).write_text(json_schema(), "utf-8")
    return path


def json_schema() -> str:
    """Since a recipe may extend another, no key is required and any may be null."""
    schema = TypeAdapter(Recipe).json_schema()
    for name in ("NeutralRecipe", "SequenceRecipe"):
        extends = {"type": "string", "examples": shipped_names(), "description": "The recipe to start from."}
        schema["$defs"][name]["properties"]["extends"] = extends
    return json.dumps(
        {"$schema": "https://json-schema.org/draft/2020-12/schema"} | _lenient(schema), indent=1
    )


def _lenient(node: Any) -> Any:
    if not isinstance(node, dict):
        return list(map(_lenient, node)) if isinstance(node, list) else node

    def described(inner: dict[str, Any]) -> dict[str, Any]:
        return {key: inner[key] for key in ("description", "default") if key in inner}

    def nullable(inner: dict[str, Any]) -> dict[str, Any]:
        return {"anyOf": [inner, {"type": "null"}]} | described(inner)

    lenient = {key: _lenient(value) for key, value in node.items() if key != "required"}
    if lenient.get("type") == "object":
        for key in lenient.keys() & {"properties", "patternProperties"}:
            lenient[key] = {name: nullable(inner) for name, inner in lenient[key].items()}
        if isinstance(lenient.get("additionalProperties"), dict):
            lenient["additionalProperties"] = nullable(lenient["additionalProperties"])
    elif lenient.get("type") == "array":
        return {"anyOf": [lenient, lenient["items"]]} | described(lenient)  # one item needs no brackets
    elif lenient.get("type") == "string" and "enum" not in lenient:
        lenient["type"] = ["string", "number", "boolean"]  # to an editor, the label `1` is a number
    return lenient
