"""Reads a user's script for HHEd, HTK's editor of models, and writes it again under our names for the models.

HHEd never sees the user's own text, so a script cannot make it open a file.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from htkwrap.core.errors import InputError, suggest
from htkwrap.formats.files import read_text
from htkwrap.htk.files import make_safe_names

MAX_BYTES = 100_000
# What follows each command: i is a whole number, n any number, w a name, k a kind of features, and l a list
# of items. A star repeats the letter before it.
ARGUMENTS = {
    "AT": "iinl",
    "RT": "iil",
    "TI": "wl",
    "MU": "il",
    "DP": "wiw*",
    "FA": "n",
    "FC": "",
    "JO": "in",
    "MD": "il",
    "MM": "wl",
    "NC": "iwl",
    "PS": "ini*",
    "QS": "wl",
    "RN": "w",
    "SH": "",
    "SK": "k",
    "SS": "i",
    "SU": "ii*",
    "SW": "ii",
    "TB": "nwl",
    "TC": "nwl",
    "TR": "i",
    "UT": "l",
}
WITH_FILES = ("AU", "CL", "CO", "FV", "LS", "LT", "MT", "RC", "RM", "RO", "ST", "UF", "XF")

_NAME = r"""(?: "[^"\n]*" | [^\s.,(){}"]+ )"""
_PATTERNS = {
    "i": r"\+?\d{1,6}(?![\w.])",
    "n": r"[-+]?(?:\d{1,9}\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?(?![\w.])",
    "w": r""" "[^"\n]*" | [^\s{}"]+ """,
    "k": r"[A-Z]+(?:_[A-Z0])*(?!\S)",
    "l": r"\{[^{}]*\}",
}
_MEANINGS = {
    "i": "a whole number",
    "n": "a number",
    "w": "a name",
    "k": "a kind, such as MFCC_0",
    "l": "items in braces, such as {*.transP}",
}
_INDEX = r"\[ \d{1,3}(?:-\d{1,3})? (?:,\d{1,3}(?:-\d{1,3})?)* \]"
_ITEM = re.compile(
    rf"""(?P<models> {_NAME} | \( {_NAME} (?:,{_NAME})* \) )
    (?P<path> \.transP | \.state(?P<states>{_INDEX})
        (?P<within> \.dur | \.weights
            | (?:\.stream{_INDEX})? (?:\.mix (?:{_INDEX} (?:\.mean|\.cov)? )? )? ) )?
    (?: , | $ )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_COMMENT = re.compile(r"(?:^|(?<=\s))(?:#|//).*")


class Item(NamedTuple):
    """One entry of a list such as `{(a,b).state[2-4].mix}`: some models, and a part of each."""

    patterns: tuple[str, ...]  # of the models' names, with * and ?
    path: str  # to the part, as it was written
    part: str  # `transitions`, `states`, `mixtures` or `other`
    states: tuple[int, ...]  # as HTK counts, from 2


class Edit(NamedTuple):
    """One command of a script."""

    command: str
    arguments: tuple[str, ...]  # all but the items
    items: tuple[Item, ...]
    origin: str  # the file and the line, for messages

    @property
    def part(self) -> str:
        """What all of its items are, as `Item.part`."""
        parts = {item.part for item in self.items}
        return parts.pop() if len(parts) == 1 else "other"

    @property
    def needs_hhed(self) -> bool:
        """Whether the built-in engine cannot do it."""
        return (self.command, self.part) not in {
            ("AT", "transitions"),
            ("RT", "transitions"),
            ("TI", "transitions"),
            ("TI", "states"),
            ("MU", "mixtures"),
        }

    def select_models(self, labels: Sequence[str]) -> Iterator[tuple[int, Item]]:
        """Yield the number of each model that it names, with the item that names it, in their order."""
        for item in self.items:
            for pattern in item.patterns:
                if not (models := _match_models(pattern, labels)):
                    raise InputError(
                        f"{self.origin}: no model is called '{pattern}'. {suggest(pattern, labels)}"
                    )
                yield from ((model, item) for model in models)


@dataclass(frozen=True)
class Script:
    """The commands of a script, in their order."""

    edits: tuple[Edit, ...] = ()

    @classmethod
    def for_splitting(cls, gaussians: Sequence[int]) -> "Script":
        """Make the script that gives every model so many Gaussians in each of its states."""
        edits = [
            Edit(
                "MU",
                (str(count),),
                (Item(("*",), f".state[{state}].mix", "mixtures", (state,)),),
                "prototype",
            )
            for state, count in enumerate(gaussians, 2)
            if count > 1
        ]
        return cls(tuple(edits))

    def format_lines(self, labels: Sequence[str]) -> list[str]:
        """Write the commands for models of these labels, under the names that HTK's files have for them."""
        names, lines = make_safe_names(labels), []
        for edit in self.edits:
            # The order of a tie decides whose values it starts from, and HHEd has its own order for a star.
            if edit.command != "TI" and all(item.patterns == ("*",) for item in edit.items):
                items = [f"*{item.path}" for item in edit.items]
            else:
                items = [f"{names[model]}{item.path}" for model, item in edit.select_models(labels)]
            braced = ["{" + ",".join(items) + "}"] if items else []
            lines.append(" ".join([edit.command, *edit.arguments, *braced]))
        return lines


def read_script(path: Path) -> Script:
    """Read a script, and refuse any command that names a file or that training could not honour."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a script for HHEd has at most {MAX_BYTES:,} bytes")
    text, position, edits = _COMMENT.sub("", read_text(path, errors="replace")), 0, []
    while command := re.compile(r"\s*([^\s{]+|\{)").match(text, position):
        line = 1 + text.count("\n", 0, command.start(1))
        edit, position = _parse_edit(command[1].upper(), text, command.end(), f"{path}:{line}")
        edits.append(edit)
    return Script(tuple(edits))


def _parse_edit(command: str, text: str, position: int, origin: str) -> tuple[Edit, int]:
    """Parse the arguments that follow a command in the text. Also return the position after them."""
    if command in WITH_FILES:
        raise InputError(f"{origin}: {command} names a file, and a recipe's script may open none.")
    if command not in ARGUMENTS:
        raise InputError(f"{origin}: HHEd has no command '{command[:20]}'. {suggest(command, ARGUMENTS)}")
    arguments, items = [], tuple[Item, ...]()
    for letter, repeats in re.findall(r"(\w)(\*?)", ARGUMENTS[command]):
        # What may be repeated ends with its line.
        blank = r"[ \t]" if repeats else r"\s"
        pattern = re.compile(f"{blank}*({_PATTERNS[letter]})", re.VERBOSE | re.ASCII)
        while found := pattern.match(text, position):
            position = found.end()
            if letter == "l":
                items = tuple(_parse_items(found[1], origin))
            else:
                arguments.append(_make_safe_macro_name(found[1]) if letter == "w" else found[1])
            if not repeats:
                break
        if not found and not repeats:
            wanted = "; ".join(_MEANINGS[letter] for letter in ARGUMENTS[command].replace("*", ""))
            raise InputError(f"{origin}: {command} takes, in this order: {wanted}.")
    edit = Edit(command, tuple(arguments), items, origin)
    if command in ("AT", "RT") and edit.part != "transitions":
        raise InputError(f"{origin}: {command} changes transitions, so its items must end in .transP.")
    if command == "TI" and edit.needs_hhed:
        raise InputError(
            f"{origin}: TI can tie either states, as {{a.state[2],b.state[2]}}, or transitions, as "
            "{*.transP}. Other parts would come apart again in training, on either engine."
        )
    return edit, position


def _parse_items(braced: str, origin: str) -> Iterator[Item]:
    text, position = "".join(braced[1:-1].split()), 0
    while position < max(len(text), 1):
        if not (found := _ITEM.match(text, position)):
            raise InputError(
                f"{origin}: cannot read the items {' '.join(braced.split())[:60]}. They are written like "
                "{a.transP}, {(a,b).state[2-4]} or {*.state[2-4].mix}."
            )
        position, path, within = found.end(), found["path"] or "", (found["within"] or "").lower()
        if not found["states"]:
            part = "transitions" if path else "other"
        else:
            part = {"": "states", ".mix": "mixtures", ".stream[1].mix": "mixtures"}.get(within, "other")
        ranges = [list(map(int, span.split("-"))) for span in re.findall(r"[\d-]+", found["states"] or "")]
        states = sorted({state for span in ranges for state in range(span[0], span[-1] + 1)})
        patterns = (name.strip('"') for name in re.findall(_NAME, found["models"], re.VERBOSE))
        yield Item(tuple(patterns), path, part, tuple(states))


def _make_safe_macro_name(name: str) -> str:
    """Respell a name so that HHEd can take it neither for a command nor for one of our own macros."""
    return "my_" + re.sub(r"[^A-Za-z0-9_]", lambda odd: f"x{ord(odd[0]):x}", name.strip('"'))[:100]


def _match_models(pattern: str, labels: Sequence[str]) -> list[int]:
    """Find the models that a pattern names: by their labels, or else by their names in our HTK files."""
    literal = pattern.replace("[", "[[]")
    for names, wanted in ((labels, literal), (make_safe_names(labels), literal.lower())):
        if found := [model for model, name in enumerate(names) if fnmatchcase(name, wanted)]:
            return found
    return []
