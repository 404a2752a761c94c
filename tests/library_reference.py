"""Writes docs/reference.md from the library's own signatures and docstrings."""

import inspect
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

PAGE = Path(__file__).parents[1] / "docs/reference.md"
HEAD = """# Library reference

This page is generated from the code. [The library](library.md) shows these parts at work.
"""


def call(name, thing):
    def shown(each):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        is_plain = isinstance(each.default, str | int | float | tuple | None)
        return (
            stars
            + each.name
            + ("" if each.default is each.empty else f"={each.default!r}" if is_plain else "=...")
        )

    if inspect.isclass(thing) and issubclass(thing, Exception):
        return name
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        return f"{name}({', '.join(f'{key}=...' for key in thing.model_fields)})"
    given = [
        each for each in inspect.signature(thing).parameters.values() if each.name not in ("self", "cls")
    ]
    keywords = [place for place, each in enumerate(given) if each.kind == each.KEYWORD_ONLY]
    words = list(map(shown, given))
    if keywords and not any(each.kind == each.VAR_POSITIONAL for each in given):
        words.insert(keywords[0], "*")
    return f"{name}({', '.join(words)})"


def described(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{thing.__name__}(") else text  # as dataclasses make one up


def entry(name, thing):
    yield f"### {name}\n\n`{call(name, thing)}`\n"
    if text := described(thing):
        yield text + "\n"
    for key, member in list(vars(thing).items()) if inspect.isclass(thing) else ():
        function = getattr(member, "fget", getattr(member, "func", getattr(member, "__func__", member)))
        if (
            not key.startswith("_")
            and inspect.isfunction(function)
            and function.__module__.startswith("htkwrap")
            and function.__doc__
        ):
            is_value = hasattr(member, "fget") or hasattr(member, "func")
            yield f"- `.{key if is_value else call(key, function)}`: {' '.join(described(function).split())}"
    yield ""


def page():
    lines = [HEAD]
    for name in ("htkwrap", "htkwrap.htk"):
        module = import_module(name)
        lines.append(f"## `{name}`\n")
        for each in sorted(module.__all__, key=str.lower):
            if callable(thing := getattr(module, each)):
                lines += entry(each, thing)
    return "\n".join(lines).replace("\n\n\n", "\n\n")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
