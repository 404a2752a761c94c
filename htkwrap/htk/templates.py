"""Jinja templates for HTK's files. A user's own are sandboxed, and what they render is vetted."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from jinja2 import DictLoader, StrictUndefined
from jinja2.exceptions import SecurityError, TemplateSyntaxError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from htkwrap.errors import InputError, suggestion
from htkwrap.formats.text import read_text
from htkwrap.shipped import TEMPLATES

NAMES = ("hcopy.cfg", "map.cfg", "proto", "macros", "labels.mlf", "split.hed", "network.slf", "dict")
MAX_REPEAT = 100_000
MAX_GROWTH = 10  # times the shipped template's text
MAX_LINE = 250  # bytes, in a configuration; HTK's strings overflow at 256

# HTK runs shell commands named in its filter settings, and ignores a misspelt setting in silence.
_SETTINGS = """SOURCEFORMAT TARGETKIND TARGETRATE WINDOWSIZE USEHAMMING PREEMCOEF NUMCHANS NUMCEPS CEPLIFTER
SAVEWITHCRC SAVECOMPRESSED LOFREQ HIFREQ USEPOWER ZMEANSOURCE ENORMALISE RAWENERGY ESCALE SILFLOOR DELTAWINDOW
ACCWINDOW SIMPLEDIFFS ADDDITHER WARPFREQ WARPLCUTOFF WARPUCUTOFF MAPTAU MINEGS TRACE""".split()  # noqa: SIM905
_SETTING = re.compile(r"(?:\w+ *: *)?(\w+) *= *[\w.+-]+ *(?:#.*)?", re.ASCII)
_SPLIT = re.compile(r"MU +\+?\d+ +\{[\w*.,()\[\] -]+\}", re.ASCII)
# A name that ends in a bar is a command, a backslash can spell one, and the rest make HTK open other files.
_FORBIDDEN = re.compile(r"[|\\]|#\s*include|[-=]>|~[^ohv]", re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*#(?!!MLF!#).*\n?|[ \t]+#.*", re.MULTILINE)


@dataclass(frozen=True)
class Templates:
    overrides: tuple[tuple[str, str], ...] = ()  # names and sources

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        overrides = {path.name.removesuffix(".j2"): path for path in sorted(folder.glob("[!.]*.j2"))}
        overrides.pop("report.html", None)  # a copy of the shipped folder has it
        if not overrides:
            raise InputError(
                f"{folder}: no templates here. Their names are {', '.join(f'{n}.j2' for n in NAMES)}."
            )
        for name, path in overrides.items():
            if name not in NAMES:
                raise InputError(f"{path}: no template has this name. {suggestion(name, NAMES)}")
        return cls(tuple((name, read_text(path)) for name, path in overrides.items()))

    def render(self, name: str, **values: object) -> str:
        shipped = _environment(()).get_template(name).render(values)
        if name not in dict(self.overrides):
            return shipped
        try:
            pieces, room = [], MAX_GROWTH * len(shipped) + MAX_REPEAT
            for piece in _environment(self.overrides).get_template(name).generate(values):
                pieces.append(piece)
                room -= len(piece)
                if room < 0:
                    raise SecurityError("it renders too much text")
            return _vetted(name, "".join(pieces))
        except Exception as error:  # a template can raise anything
            line = f" (line {error.lineno})" if isinstance(error, TemplateSyntaxError) else ""
            raise InputError(f"The template {name}.j2 cannot be used: {error}{line}") from error


def meaning(text: str) -> list[str]:
    """A rendered file without its comments and spacing."""
    return _COMMENT.sub("", text).split()


def _vetted(name: str, text: str) -> str:
    if found := _FORBIDDEN.search(text):
        raise SecurityError(f"'{found[0]}' would let HTK run a command or open another file")
    if not name.endswith(".cfg"):  # most of HTK's other files have no comments
        text = _COMMENT.sub("", text)
    elif any(len(line) > MAX_LINE for line in text.encode().splitlines()):
        raise SecurityError(f"a line may have at most {MAX_LINE} bytes")
    for line in filter(None, (" ".join(line.split()) for line in text.splitlines())):
        if name.endswith(".cfg") and not line.startswith("#"):
            setting = _SETTING.fullmatch(line)
            if not setting or setting[1].upper() not in _SETTINGS:
                advice = suggestion(line.partition("=")[0].strip(), map(str.lower, _SETTINGS))
                raise SecurityError(f"'{line}' is not a setting that may be given. {advice}")
        if name.endswith(".hed") and not _SPLIT.fullmatch(line):
            raise SecurityError(f"'{line}' is not an MU command")
    return text


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        numbers = [abs(side) for side in (left, right) if isinstance(side, int | float)]
        lengths = [len(side) for side in (left, right) if isinstance(side, str | list | tuple)]
        if max(numbers, default=0) > (
            100 if operator == "**" else MAX_REPEAT / max([1, *lengths]) if lengths else 1e18
        ):
            raise SecurityError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


@cache
def _environment(overrides: tuple[tuple[str, str], ...]) -> _Sandbox:
    sources = {name: read_text(TEMPLATES / f"{name}.j2") for name in NAMES} | dict(overrides)
    return _Sandbox(
        loader=DictLoader(sources), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
