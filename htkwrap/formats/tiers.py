"""Intervals, tiers and turns: what all formats of timed labels have in common."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from htkwrap.core.errors import InputError, suggest
from htkwrap.core.timing import Span
from htkwrap.formats.files import tidy

Tiers = Mapping[str, Sequence[Span]]  # to be written: within a tier, spans are in order and do not overlap

UNCHECKED = "?"  # ends a label that a model gave. A listener who agrees with it takes the mark away.

_EXPORTED_NAME = re.compile(
    r"(?P<task>[\w-]+)(?: #\d+)?(?: \((?P<speaker>.*?)(?:(?:, |(?<=\())channel (?P<channel>\d+))?\))?"
)


class Interval(NamedTuple):
    """A timed label as its file has it. Times are in seconds."""

    start: float
    end: float
    label: str
    line: int = 0  # 0 where the format has no lines

    @property
    def span(self) -> Span:
        return Span(self.start, self.end, self.label)


class Tier(NamedTuple):
    """One named row of labels in an annotation file."""

    name: str
    intervals: list[Interval] | None  # None for a tier of points
    participant: str = ""  # in ELAN, as are the next two
    parent: str = ""  # the tier on which it depends
    linguistic_type: str = ""


class TierName(NamedTuple):
    """The parts of a tier's name as `predict` writes it: `task (speaker, channel 2)`."""

    task: str
    speaker: str = ""
    channel: int | None = None  # from 0

    @classmethod
    def parse(cls, name: str) -> "TierName":
        """Split a tier's name. Any other kind of name is all `task`."""
        if not (parts := _EXPORTED_NAME.fullmatch(tidy(name))):
            return cls(tidy(name))
        channel = int(parts["channel"]) - 1 if parts["channel"] else None
        return cls(parts["task"].lower(), parts["speaker"] or "", channel)


class Turn(NamedTuple):
    """A time in which one person speaks, in seconds."""

    start: float = 0.0
    end: float = 0.0
    speaker: str = ""
    text: str = ""
    line: int = 0  # 0 where the format has no lines
    problem: str = ""
    channel: int | None = None  # from 0
    fields: Mapping[str, str] = {}  # a table's other cells
    has_emotion: bool = False  # its edges then matter, so it is joined to no other

    def locate_in(self, file: object) -> str:
        """Say for a message where the turn stands: in this file, and on which line if it has one."""
        return f"{file}:{self.line}" if self.line else str(file)


def choose_tier(tiers: Sequence[Tier], name: str | None, path: Path) -> list[Interval]:
    """Return the intervals of the tier with this name or number (from 1), or of the only labelled one."""
    timed = {number: tier for number, tier in enumerate(tiers, 1) if tier.intervals is not None}
    fitting = timed
    if name is not None:
        fitting = (
            {number: tier for number, tier in timed.items() if tier.name == name}
            or {number: tier for number, tier in timed.items() if _fold_case(tier.name) == _fold_case(name)}
            or {number: tier for number, tier in timed.items() if str(number) == name}
        )
    if not fitting:
        known = suggest(name or "", (tier.name for tier in timed.values()))
        raise InputError(
            f"{path}: no interval tier '{name}'. {known}" if name else f"{path}: no interval tier."
        )
    labelled = {number: tier for number, tier in fitting.items() if _has_labels(tier)}
    if len(labelled) > 1:
        choices = ", ".join(f"'{tier.name}' ({number})" for number, tier in labelled.items())
        raise InputError(f"{path}: set `tier` to the name or the number of one of these: {choices}.")
    return next(iter((labelled or fitting).values())).intervals or []


def _fold_case(name: str) -> str:
    return name.strip().casefold()


def _has_labels(tier: Tier) -> bool:
    return any(interval.label.strip() for interval in tier.intervals or [])


def is_unchecked(label: str) -> bool:
    """Tell whether a label is still marked as a model's."""
    return label.rstrip().endswith(UNCHECKED)


def join_words_within(interval: Interval, words: Sequence[Interval]) -> str:
    """Join the labels of those `words`, in the order of time, whose middle lies in the interval."""
    first = bisect_left(words, interval.start, key=_find_middle)
    stop = bisect_left(words, interval.end, key=_find_middle)
    return tidy(" ".join(word.label for word in words[first:stop]))


def _find_middle(interval: Interval) -> float:
    return (interval.start + interval.end) / 2
