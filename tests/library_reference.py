"""Writes docs/reference.md from the library's own signatures and docstrings."""

import inspect
import re
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

from htkwrap import Dataset

PAGE = Path(__file__).parents[1] / "docs/reference.md"
PACKAGES = ("htkwrap", "htkwrap.htk")
HEAD = """# Library reference

This page is generated from the code, and the tests run its examples. They use the demo's synthetic speech.
[The library](library.md) shows the parts at work together.
"""


def list_public(package):
    module = import_module(package)
    return [(name, getattr(module, name)) for name in sorted(module.__all__, key=str.lower)]


def list_members(thing):
    """Yield the name and function of each documented member of a class, and whether it is a property."""
    for key, member in list(vars(thing).items()) if inspect.isclass(thing) else ():
        function = getattr(member, "fget", getattr(member, "func", getattr(member, "__func__", member)))
        is_ours = inspect.isfunction(function) and function.__module__.startswith("htkwrap")
        if is_ours and function.__doc__ and not key.startswith("_"):
            yield key, function, hasattr(member, "fget") or hasattr(member, "func")


def list_parameters(thing):
    """There are none for classes that users never construct, and for settings, which have fields."""
    if inspect.isclass(thing) and (
        issubclass(thing, Exception | BaseModel | Dataset) or thing.__name__ == "CrossValidation"
    ):
        return []
    return [
        parameter
        for name, parameter in inspect.signature(thing).parameters.items()
        if name not in ("self", "cls")
    ]


def list_arguments(thing):
    return [parameter.name for parameter in list_parameters(thing)]


def format_call(name, thing):
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        return f"{name}({', '.join(f'{key}=...' for key in thing.model_fields)})"
    words, has_star = [], False
    for parameter in list_parameters(thing):
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        if parameter.kind == parameter.KEYWORD_ONLY and not has_star:
            words.append("*")
        has_star |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        is_plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = repr(parameter.default) if is_plain else "..."
        words.append(stars + parameter.name + ("" if parameter.default is parameter.empty else f"={default}"))
    return name if inspect.isclass(thing) and not words else f"{name}({', '.join(words)})"


def format_docstring(thing):
    """Yield its paragraphs as Markdown. For a class of settings, the fields are listed as its arguments."""
    fields = thing.model_fields if inspect.isclass(thing) and issubclass(thing, BaseModel) else {}
    for paragraph in inspect.getdoc(thing).split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if heading in ("Args:", "Attributes:"):
            entries = re.split(r"^    (?=\S)", body, flags=re.MULTILINE)[1:]
            lead = "." if heading == "Attributes:" else ""
            yield "\n".join(re.sub(r"^(\w+)", rf"- `{lead}\1`", " ".join(entry.split())) for entry in entries)
        elif heading == "Returns:":
            yield f"**Returns:** {' '.join(body.split())}"
        elif heading.startswith(">>>"):
            if fields:
                yield "\n".join(f"- `{key}`: {field.description}" for key, field in fields.items())
            yield f"```pycon\n{paragraph}\n```"
        else:
            yield paragraph


def format_entry(name, thing):
    yield f"### {name}\n\n`{format_call(name, thing)}`"
    yield from format_docstring(thing)
    for key, function, is_property in list_members(thing):
        yield f"#### `{name}.{key if is_property else format_call(key, function)}`"
        yield from format_docstring(function)


def page():
    paragraphs = [HEAD.strip()]
    for package in PACKAGES:
        paragraphs.append(f"## `{package}`")
        for name, thing in list_public(package):
            paragraphs += format_entry(name, thing)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
