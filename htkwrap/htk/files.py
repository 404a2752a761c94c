"""Writes HTK's input files from Jinja templates, under names that HTK cannot misread.

A user's own templates are sandboxed, and what they render is vetted.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from jinja2 import DictLoader, StrictUndefined
from jinja2.exceptions import SecurityError, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from htkwrap.core.arrays import Floats
from htkwrap.core.coding import Coding
from htkwrap.core.errors import InputError, suggest
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.shipped import TEMPLATES
from htkwrap.formats.files import read_text
from htkwrap.formats.results import write_csv
from htkwrap.htk.macros import write_macros
from htkwrap.htk.parameters import TEN_MILLISECONDS
from htkwrap.htk.strings import LONGEST_NAME
from htkwrap.runtime.context import get_runtime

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
    """The Jinja templates for HTK's files: the shipped ones, and any that the user has replaced."""

    overrides: tuple[tuple[str, str], ...] = ()  # names and sources

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        """Read the user's templates from a folder."""
        overrides = {path.name.removesuffix(".j2"): path for path in sorted(folder.glob("[!.]*.j2"))}
        # A copy of the shipped folder has the pages too, which cannot be replaced.
        overrides = {name: path for name, path in overrides.items() if not name.endswith(".html")}
        if not overrides:
            raise InputError(
                f"{folder}: no templates here. Their names are {', '.join(f'{n}.j2' for n in NAMES)}."
            )
        for name, path in overrides.items():
            if name not in NAMES:
                raise InputError(f"{path}: no template has this name. {suggest(name, NAMES)}")
        return cls(tuple((name, read_text(path)) for name, path in overrides.items()))

    @property
    def changed(self) -> list[str]:
        """The names of the templates that differ from the shipped ones by more than comments and spacing."""
        return [
            name
            for name, source in self.overrides
            if _strip_comments(source) != _strip_comments(_read_shipped(name))
        ]

    def render(self, name: str, **values: object) -> str:
        """Fill in a template. What one of the user's gives is vetted."""
        if name not in dict(self.overrides):
            text = _make_environment(()).get_template(name).render(values)
        else:
            try:
                text = _vet(name, _make_environment(self.overrides).get_template(name).render(values))
            except Exception as error:  # a template can raise anything
                line = f" (line {error.lineno})" if isinstance(error, TemplateSyntaxError) else ""
                raise InputError(f"The template {name}.j2 cannot be used: {error}{line}") from error
        return _NUMBER_SETTING.sub(_respell_number, text) if name.endswith(".cfg") else text


def _respell_number(setting: re.Match[str]) -> str:
    """Respell a numeric setting so that every build of HTK reads it as it is meant."""
    name, number = setting.groups()
    if name.upper().endswith(("TARGETRATE", "WINDOWSIZE")):
        # A 32-bit build divides these by the sample period in x87 precision, and can come out a sample short.
        number = f"{float(number) + 0.01:.2f}"
    elif "e" in number.lower():  # without a decimal point it is an integer: 1e-05 would be 1
        number = np.format_float_positional(float(number), trim="0")
    return f"{name} = {number}"


def _strip_comments(source: str) -> list[list[str]]:
    """Return the words of each line, without comments.

    One of HTK's comments that holds Jinja's code is kept.
    """
    bare = _COMMENT.sub(lambda found: found[0] if "{" in found[0] else "", _JINJA_COMMENT.sub("", source))
    return [line.split() for line in bare.splitlines() if line.strip()]


def _vet(name: str, text: str) -> str:
    """Refuse rendered text that could make HTK run a command or open another file."""
    if found := _FORBIDDEN.search(text):
        raise SecurityError(f"'{found[0]}' would let HTK run a command or open another file")
    if not name.endswith(".cfg"):  # most of HTK's other files have no comments
        text = _COMMENT.sub("", text)
    elif any(len(line) > LONGEST_NAME for line in text.encode().splitlines()):
        raise SecurityError(f"a line may have at most {LONGEST_NAME} bytes")
    for line in filter(None, (" ".join(line.split()) for line in text.splitlines())):
        if name.endswith(".cfg") and not line.startswith("#") and not _SETTING.fullmatch(line):
            raise SecurityError(
                f"'{line}' could name a command or a file. Set only numbers, T or F, and kinds"
            )
        if name.endswith(".hed") and not _MIXTURE_EDIT.fullmatch(line):
            raise SecurityError(f"'{line}' is not an MU or MD command; others can open files")
    return text


@cache
def _read_shipped(name: str) -> str:
    return read_text(TEMPLATES / f"{name}.j2")


@cache
def _make_environment(overrides: tuple[tuple[str, str], ...]) -> ImmutableSandboxedEnvironment:
    sources = {name: _read_shipped(name) for name in NAMES} | dict(overrides)
    return ImmutableSandboxedEnvironment(
        loader=DictLoader(sources), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )


# Staged features always claim this period, so that times in label files are frame numbers in disguise.
PERIOD = TEN_MILLISECONDS
# Not a file of ours, not an utterance, and nothing that C reads as a number.
_PLAIN = re.compile(r"(?!(?:proto|macros|u\d+|nan|inf|infinity)$)[a-z][a-z0-9_]{0,30}")


def make_safe_names(labels: Sequence[str]) -> tuple[str, ...]:
    """Name models as HTK can read them: the labels in lower case if it can take them all, or else numbers."""
    names = tuple(label.lower() for label in labels)
    if all(map(_PLAIN.fullmatch, names)) and len(set(names)) == len(names):
        return names
    return tuple(f"m{index:03}" for index in range(len(labels)))


def choose_staged_kind(kind: str) -> str:
    """Choose the kind for files that we give HTK.

    Under _N it would drop the energy, which ours lack already.
    """
    return "USER" if "N" in kind.split("_") else kind


def name_utterance(index: int) -> str:
    return f"u{index + 1:02}"


@dataclass(frozen=True)
class FileWriter:
    """Writes HTK's input files into one folder, from templates."""

    folder: Path
    templates: Templates

    def write_lines(self, file: str, lines: Iterable[str]) -> None:
        (self.folder / file).write_text("".join(f"{line}\n" for line in lines), "ascii", newline="\n")

    def render(self, file: str, template: str, **values: object) -> None:
        (self.folder / file).write_text(self.templates.render(template, **values), "utf-8", newline="\n")

    def write_config(self, coding: Coding, file: str = "hcopy.cfg") -> None:
        """Write HCopy's config."""
        self.render(file, "hcopy.cfg", **coding.as_stored().model_dump())
        if coding.base == "PLP":  # beside the template, so that users' copies of it serve too
            with (self.folder / file).open("a", newline="\n") as config:
                config.write(f"LPCORDER = {coding.lpc_order}\nCOMPRESSFACT = {coding.compression:f}\n")

    def write_prototype(self, models: Models, model: int = 0, file: str = "proto") -> None:
        """Write one model's shape as a prototype for HInit, and the variance floor as `macros`."""
        shape = {
            "kind": choose_staged_kind(models.kind),
            "size": len(models.floor),
            "states": int(models.sizes[model]),
        }
        (self.folder / file).parent.mkdir(exist_ok=True)
        self.render(file, "proto", transitions=models.get_transitions(model).tolist(), **shape)
        self.render("macros", "macros", floor=models.floor.tolist(), **shape)

    def write_labels(
        self, segments: Segments, names: Sequence[str], timed: bool, period: int = PERIOD
    ) -> None:
        """Write segments as a master label file, with their times or without."""
        # HInit includes the frame in which a label ends, so a label ends in the middle of its last frame.
        starts = (segments.start * period).tolist()
        ends = (segments.stop * period - period // 2).tolist()
        rows = list(zip(starts, ends, np.array(names, object)[segments.label], strict=True))
        utterances, firsts, counts = np.unique(segments.utterance, return_index=True, return_counts=True)
        files = [
            (name_utterance(u), rows[a : a + n]) for u, a, n in zip(utterances, firsts, counts, strict=True)
        ]
        self.render("timed.mlf" if timed else "untimed.mlf", "labels.mlf", files=files, timed=timed)

    def write_split_script(self, components: int, states: int, file: str = "split.hed") -> None:
        """Write the HHEd script that splits every state into so many Gaussians."""
        self.render(file, "split.hed", components=components, states=states)

    def write_map_config(self, tau: float) -> None:
        """Write the config that makes HERest adapt by MAP, with the prior weight `tau`."""
        self.render("map.cfg", "map.cfg", tau=tau)

    def write_dictionary(self, names: Sequence[str], file: str = "dict") -> None:
        """Write the dictionary in which each model is a word."""
        self.render(file, "dict", names=list(names))

    def write_network(self, network: Network, names: Sequence[str], file: str = "network.slf") -> None:
        """Write the network as a lattice for HVite."""
        arcs = [
            (a, b + 1, float(network.log_probabilities[a, b]))
            for a, b in np.argwhere(network.allowed).tolist()
        ]
        arcs += [(model, len(names) + 1, 0.0) for model in range(1, len(names) + 1)]
        self.render(file, "network.slf", names=list(names), arcs=arcs)


def try_templates(folder: Path, templates: Templates, coding: Coding) -> list[str]:
    """Render a user's templates in an empty folder, and list those that change more than comments."""
    models = Models.make_prototypes(["a", "b"], coding.kind, 3, np.ones(2))
    examples = Segments.from_rows([(0, 0, 3, 0), (0, 3, 6, 1)])
    files = FileWriter(folder, templates)
    files.write_config(coding)
    files.write_prototype(models)
    for timed in (True, False):
        files.write_labels(examples, models.names, timed)
    files.write_split_script(2, models.states)
    files.write_map_config(10.0)
    files.write_dictionary(models.names)
    files.write_network(Network.loop(2), models.names)
    return templates.changed


def write_companions(
    macro_file: Path,
    models: Models,
    network: Network,
    extractor: object,
    rate: int,
    shift: Floats | None = None,
) -> list[Path]:
    """Write what else HCopy and HVite need to use a macro file, beside it, and return the paths.

    The macro file must have the safe names of `models`. The new files differ from it in their extension.
    There is no `.cfg` for features that HCopy does not compute. `.hmmdefs` has the models for frames as HCopy
    makes them: the `shift` that a gain adds to the frames is taken from its means.
    """
    files, names = (
        FileWriter(macro_file.parent, Templates(get_runtime().templates)),
        make_safe_names(models.names),
    )
    paths = {
        end: macro_file.with_suffix(f".{end}") for end in ("cfg", "hmmdefs", "dict", "slf", "list", "csv")
    }
    if isinstance(extractor, Coding) and extractor.kind == models.kind:
        files.write_config(extractor.adjust_band_edges(rate), paths["cfg"].name)
    else:
        del paths["cfg"]
    for_hvite = (models if shift is None else models.absorb_shift(shift)).without_tees()
    write_macros(paths["hmmdefs"], replace(for_hvite, names=names))
    files.write_dictionary(names, paths["dict"].name)
    files.write_network(network.fold_into_arcs(), names, paths["slf"].name)
    files.write_lines(paths["list"].name, names)
    write_csv(paths["csv"], pd.DataFrame({"name": names, "yours": models.names}))
    return list(paths.values())
