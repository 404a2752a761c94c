"""The commands that were recorded from HTK 3.4.1, with what each printed."""

import re
import shlex
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from recording import FOLDER


class Call(NamedTuple):
    title: str
    command: list[str]
    status: int
    output: str


def calls(file):
    found = []
    for section in re.split(r"^## ", (FOLDER / file).read_text(), flags=re.M):
        for command, output, status in re.findall(r"^\$ (.*)\n((?:.*\n)*?)exit (\S+)", section, re.M):
            plain = re.sub(r"^(out|err)\| ?", "", output, flags=re.M)
            found.append(Call(section.partition("\n")[0], shlex.split(command), int(status), plain))
    return found


def shape(command):
    """The tool and its flags in order, with each file reduced to its type and each amount to a sign."""

    def reduced(before, word):
        if before in ("-T", "-u") or (before, word) in [("-l", "*"), ("-o", "N"), ("-p", "0")]:
            return word
        if re.fullmatch(r"-?\d[\d.e+-]*", word):
            return "#"
        if word.startswith("-"):
            return word
        # HTK gives these extensions no meaning.
        return "name" if Path(word).suffix in ("", ".mmf", ".hmmdefs", ".dict") else Path(word).suffix

    words = groupby(map(reduced, command, command[1:]))
    return (Path(command[0]).name, *(word for word, _ in words))


def recorded(*words):
    """The first call with these words."""
    return next(call for call in TRANSCRIPT if set(words) <= set(call.command))


TRANSCRIPT = calls("transcript.txt")
FAILURES = {call.title: call for call in calls("failures.txt")}
SHAPES = {shape(call.command) for call in TRANSCRIPT + calls("shapes/transcript.txt")}
