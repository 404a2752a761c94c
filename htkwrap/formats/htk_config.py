"""The syntax of HTK's configuration files: `[MODULE:] NAME = VALUE`, with comments after `#`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from htkwrap.errors import InputError
from htkwrap.formats.text import read_text

_SETTING = re.compile(
    r"""(?: (?P<module>\w+) \s*:\s* )? (?P<name>\w+) \s*=\s* (?P<value> "[^"]*" | '[^']*' | [^\s#]+ ) \s*""",
    re.VERBOSE,
)
# In other letter cases the word is taken for a directive only before a file name in quotes.
_INCLUDE = re.compile(r"""#\s*(?:include(?![^\s"'])|(?i:include)\s*["'])""")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,8}")
# The part of a number without a decimal point that HTK reads. As in C, a leading zero makes it octal.
_INTEGER = re.compile(r"[-+]?(?:(?P<octal>0[0-7]*)|\d+)", re.ASCII)
_TRUTHS = {"T": True, "TRUE": True, "F": False, "FALSE": False}
_LONGEST_NUMBER = 100  # characters; far longer ones overflow a float


class Setting(NamedTuple):
    """One `NAME = VALUE` of a config."""

    module: str  # in upper case, or blank for a setting that every module reads
    name: str  # in upper case
    text: str  # the value as it is written, without its quotes
    origin: str  # the file and the line, for messages

    def as_truth(self) -> bool:
        """Read the value as T or F."""
        if self.text.upper() not in _TRUTHS:
            raise InputError(f"{self.origin}: {self.name} must be T or F, not '{self.text}'.")
        return _TRUTHS[self.text.upper()]

    def as_number(self) -> float:
        """Read the value as a number. Refuse one that HTK reads otherwise than a person does."""
        if _HEXADECIMAL.fullmatch(self.text):
            return int(self.text, 16)
        if len(self.text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(self.text):
            raise InputError(f"{self.origin}: {self.name} must be a number, not '{self.text}'.")
        meant = float(self.text)
        integer = _INTEGER.match(self.text)
        if "." in self.text or not integer:
            return meant
        read_by_htk = int(integer[0], 8 if integer["octal"] else 10)
        if float(read_by_htk) != meant:
            meant_plainly = f"{meant:.0f}" if meant.is_integer() else f"{meant:.12f}".rstrip("0")
            raise InputError(
                f"{self.origin}: HTK reads {self.name} = {self.text} as {read_by_htk}, and not as "
                f"{meant_plainly}. Write {read_by_htk} if HTK coded the models' audio with this file, "
                f"or else {meant_plainly}."
            )
        return meant


def read_settings(path: Path) -> list[Setting]:
    """Read all the settings of a config, in their order. A line may hold several."""
    lines = read_text(path, errors="replace").split("\n")
    return [
        setting for number, line in enumerate(lines, 1) for setting in _parse_line(line, f"{path}:{number}")
    ]


def _parse_line(line: str, origin: str) -> Iterator[Setting]:
    rest = line.strip()
    while found := _SETTING.match(rest):
        module = found["module"] or ""
        yield Setting(module.upper(), found["name"].upper(), found["value"].strip("\"'"), origin)
        rest = rest[found.end() :]
    if _INCLUDE.match(rest):
        raise InputError(
            f"{origin}: HTK reads this as #include, which is not followed here. "
            "Copy that file's lines in its place, or reword it if it is a comment."
        )
    if rest and not rest.startswith("#"):
        raise InputError(f"{origin}: expected a setting, such as NUMCHANS = 20, and found '{rest[:40]}'.")
