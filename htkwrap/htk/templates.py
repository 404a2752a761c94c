"""Jinja templates for HTK's files. A user's own are sandboxed, and what they render is vetted."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from jinja2 import DictLoader, StrictUndefined
from jinja2.exceptions import SecurityError, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from htkwrap.core.errors import InputError, suggestion
from htkwrap.core.shipped import TEMPLATES
from htkwrap.formats.files import read_text
from htkwrap.htk.strings import LONGEST

NAMES = ("hcopy.cfg", "map.cfg", "proto", "macros", "labels.mlf", "split.hed", "network.slf", "dict")

# Only a setting with text for its value can name a command or a file. These few name neither.
_SETTING = re.compile(
    r"""(?:\w+\ ?:\ ?)? (?: (?i:(?!\w*FILTER))\w+ \ ?=\ ? (?:[-+]?\d[\d.]*(?:[eE][-+]?\d+)?|T|F|TRUE|FALSE)
    | (?i:(?:SOURCE|TARGET)(?:KIND|FORMAT)|BYTEORDER) \ ?=\ ? \w+ ) (?:\ ?\#.*)?""",
    re.ASCII | re.VERBOSE,
)
_MIXTURE_EDIT = re.compile(r"M[UD] \+?\d+ \{[\w*.,()\[\] -]+\}", re.ASCII)
# A name that ends in a bar is a command, a backslash can spell one, and the rest make HTK open other files.
_FORBIDDEN = re.compile(r"[|\\]|#\s*include|[-=]>|~[^ohv]", re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*#(?!!MLF!#).*\n?|[ \t]+#.*", re.MULTILINE)
_JINJA_COMMENT = re.compile(r"\{#.*?#\}\n?", re.DOTALL)
_NUMBER_SETTING = re.compile(
    r"^([ \t\w:]+?)[ \t]*=[ \t]*([-+]?\d+\.?\d*(?:[eE][-+]?\d+)?)(?!\S)", re.MULTILINE
)


@dataclass(frozen=True)
class Templates:
    overrides: tuple[tuple[str, str], ...] = ()  # names and sources

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        overrides = {path.name.removesuffix(".j2"): path for path in sorted(folder.glob("[!.]*.j2"))}
        # A copy of the shipped folder has the pages too, which cannot be replaced.
        overrides = {name: path for name, path in overrides.items() if not name.endswith(".html")}
        if not overrides:
            raise InputError(
                f"{folder}: no templates here. Their names are {', '.join(f'{n}.j2' for n in NAMES)}."
            )
        for name, path in overrides.items():
            if name not in NAMES:
                raise InputError(f"{path}: no template has this name. {suggestion(name, NAMES)}")
        return cls(tuple((name, read_text(path)) for name, path in overrides.items()))

    @property
    def changed(self) -> list[str]:
        """The templates that differ from the shipped ones by more than comments and spacing."""
        return [name for name, source in self.overrides if _meaning(source) != _meaning(_shipped(name))]

    def render(self, name: str, **values: object) -> str:
        if name not in dict(self.overrides):
            text = _environment(()).get_template(name).render(values)
        else:
            try:
                text = _vetted(name, _environment(self.overrides).get_template(name).render(values))
            except Exception as error:  # a template can raise anything
                line = f" (line {error.lineno})" if isinstance(error, TemplateSyntaxError) else ""
                raise InputError(f"The template {name}.j2 cannot be used: {error}{line}") from error
        return _NUMBER_SETTING.sub(_unmistakable, text) if name.endswith(".cfg") else text


def _unmistakable(setting: re.Match[str]) -> str:
    """A numeric setting in a form that every build of HTK reads as it is meant."""
    name, number = setting.groups()
    if name.upper().endswith(("TARGETRATE", "WINDOWSIZE")):
        # A 32-bit build divides these by the sample period in x87 precision, and can come out a sample short.
        number = f"{float(number) + 0.01:.2f}"
    elif "e" in number.lower():  # without a decimal point it is an integer: 1e-05 would be 1
        number = np.format_float_positional(float(number), trim="0")
    return f"{name} = {number}"


def _meaning(source: str) -> list[list[str]]:
    """The words of each line. A comment of HTK's that holds Jinja's code is more than a comment."""
    bare = _COMMENT.sub(lambda found: found[0] if "{" in found[0] else "", _JINJA_COMMENT.sub("", source))
    return [line.split() for line in bare.splitlines() if line.strip()]


def _vetted(name: str, text: str) -> str:
    if found := _FORBIDDEN.search(text):
        raise SecurityError(f"'{found[0]}' would let HTK run a command or open another file")
    if not name.endswith(".cfg"):  # most of HTK's other files have no comments
        text = _COMMENT.sub("", text)
    elif any(len(line) > LONGEST for line in text.encode().splitlines()):
        raise SecurityError(f"a line may have at most {LONGEST} bytes")
    for line in filter(None, (" ".join(line.split()) for line in text.splitlines())):
        if name.endswith(".cfg") and not line.startswith("#") and not _SETTING.fullmatch(line):
            raise SecurityError(
                f"'{line}' could name a command or a file. Set only numbers, T or F, and kinds"
            )
        if name.endswith(".hed") and not _MIXTURE_EDIT.fullmatch(line):
            raise SecurityError(f"'{line}' is not an MU or MD command; others can open files")
    return text


@cache
def _shipped(name: str) -> str:
    return read_text(TEMPLATES / f"{name}.j2")


@cache
def _environment(overrides: tuple[tuple[str, str], ...]) -> ImmutableSandboxedEnvironment:
    sources = {name: _shipped(name) for name in NAMES} | dict(overrides)
    return ImmutableSandboxedEnvironment(
        loader=DictLoader(sources), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
