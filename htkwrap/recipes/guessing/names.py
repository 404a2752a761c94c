"""Proposes a corpus's keys, and guesses a pattern from its files' names."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from htkwrap.data.readers.pattern import NamePattern
from htkwrap.data.tables.columns import SPEAKER_WORDS, emotion_share

EXAMPLES = 6

MOST_CLASSES = 30
_SEPARATOR = re.compile(r"([-_ .]+)")
_RUN = re.compile(r"\d+|\D+")
_SPEAKER_WORD = re.compile(rf"({SPEAKER_WORDS})s?", re.I)
_SPEAKER = re.compile(rf"({SPEAKER_WORDS})[-_ ]?\d+", re.I)
_LIKE_A_SPEAKER = re.compile(rf"({SPEAKER_WORDS}|sp|[pfm]|female|male)[-_ ]?\d+", re.I)
_COUNTER = re.compile(r"(take|clip|utt(erance)?|sent(ence)?|seg(ment)?|rep|item)\d+", re.I)
_PARTS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}
# Known corpora keep their files' names when people sort them into a folder for each emotion.
_KNOWN_NAMES = {
    r"\d\d[ab]\d\d[WLEAFTN][a-z]": "{speaker:2}*",
    r"0[1-3]-0[12]-0[1-8]-0[12]-0[12]-0[12]-\d\d": "*-*-*-*-*-*-{speaker}",
}


class Candidate(NamedTuple):
    """One way to read the files' names."""

    pattern: str
    speakers: list[str]  # those that it gives

    @property
    def summary(self) -> str:
        if not self.speakers:
            return "the names do not say who speaks"
        examples = ", ".join(self.speakers[:EXAMPLES]) + ", ..." * (len(self.speakers) > EXAMPLES)
        return f"{len(self.speakers)} speakers: {''.join(filter(str.isprintable, examples))}"


@dataclass
class Proposal:
    format: str
    path: Path
    keys: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # what could not be told, or was guessed on little
    has_audio: bool = True
    has_emotions: bool = False
    candidates: list[Candidate] = field(default_factory=list)  # for `pattern`, where the user must choose

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent


class _Slot(NamedTuple):
    """One place in every path: a folder, a word of the file's name, or the beginning of that name."""

    level: int  # 0 is the file's name, 1 its folder, and so on
    word: int
    values: list[str]
    width: int = 0  # of a beginning


def guess_pattern(proposal: Proposal, paths: Sequence[str], find_emotion: bool, find_speaker: bool) -> None:
    """Gives the proposal a pattern for these relative paths, and any candidates for the user's choice.

    Speakers, sentences and takes are all numbered alike, and a wrong speaker raises the score. So only
    a part that calls itself the speaker, or a known corpus's name, is taken without asking.
    """
    levels = [posixpath.splitext(path)[0].split("/")[::-1] for path in paths]
    depth = Counter(map(len, levels)).most_common(1)[0][0]
    separators = _shared_beginning(Counter(tuple(_SEPARATOR.findall(parts[0])) for parts in levels))
    typical = [
        parts
        for parts in levels
        if len(parts) >= depth and tuple(_SEPARATOR.findall(parts[0]))[: len(separators)] == separators
    ]
    if not typical:
        return
    words = [_SEPARATOR.split(parts[0])[::2] for parts in typical]
    places = [_Slot(level, 0, [parts[level] for parts in typical]) for level in range(1, depth)]
    places += [_Slot(0, word, [each[word] for each in words]) for word in range(len(separators) + 1)]
    slots = [slot for slot in places if len(set(slot.values)) > 1]

    fields = dict[str, _Slot]()
    if find_emotion and (emotion := _emotion_slot(slots, proposal.doubts)):
        fields["emotion"] = emotion
    for slot in slots:
        if {value.lower() for value in slot.values} <= _PARTS:
            fields["set"] = slot
        elif {value.lower() for value in slot.values} <= {"f", "m", "female", "male"}:
            fields["gender"] = slot

    def with_speaker(slot: _Slot) -> str:
        others = {field: each for field, each in fields.items() if each[:2] != slot[:2]}
        return _pattern(others | {"speaker": slot}, separators)

    pattern = _pattern(fields, separators)
    known = [name for form, name in _KNOWN_NAMES.items() if all(re.fullmatch(form, p[0]) for p in typical)]
    if find_speaker and known:
        pattern = _pattern(fields, separators, known[0])
    elif find_speaker:
        named = _distinct([with_speaker(slot) for slot in slots if _is_named(slot, places)], paths)
        taken = [fields[field] for field in ("set", "gender") if field in fields]
        possible = [with_speaker(slot) for slot in _possible_speakers(slots, taken)]
        if len(named) == 1:
            pattern = named[0].pattern
        elif candidates := _distinct(possible, paths):
            proposal.candidates = [*candidates, Candidate(pattern if _fitting(pattern, paths) else "*", [])]
    if "{" in pattern and _fitting(pattern, paths):
        proposal.keys["pattern"] = pattern


def _shared_beginning(shapes: Counter[tuple[str, ...]]) -> tuple[str, ...]:
    """The longest run of separators that nine names in ten begin with."""
    usual = shapes.most_common(1)[0][0]
    for length in range(len(usual), 0, -1):
        if (
            sum(count for shape, count in shapes.items() if shape[:length] == usual[:length])
            >= 0.9 * shapes.total()
        ):
            return usual[:length]
    return ()


def _emotion_slot(slots: list[_Slot], doubts: list[str]) -> _Slot | None:
    """A folder comes first, since sorting files is how people correct their labels."""
    few = [slot for slot in slots if len({value.lower() for value in slot.values}) <= MOST_CLASSES]
    if named := [slot for slot in few if emotion_share(slot.values) >= 0.4]:
        return named[0]
    for slot in few:
        values = sorted(set(slot.values))
        if slot.level and not any(
            _LIKE_A_SPEAKER.fullmatch(value) or value.lower() in _PARTS for value in values
        ):
            doubts.append(
                f"The folders {', '.join(values[:5])} are taken for emotions. Correct `pattern` if not."
            )
            return slot
    return None


def _is_named(slot: _Slot, places: list[_Slot]) -> bool:
    """As `Actor_01/`, `spk1` or the `03` of `speaker_03`."""
    before = [place for place in places if place[:2] == (0, slot.word - 1)]
    is_numbered = all(map(str.isdecimal, slot.values))
    return all(map(_SPEAKER.fullmatch, slot.values)) or any(
        is_numbered and all(map(_SPEAKER_WORD.fullmatch, each.values)) for each in before
    )


def _possible_speakers(slots: list[_Slot], taken: list[_Slot]) -> Iterator[_Slot]:
    """All but emotions by name and takes by name. The user judges, so the right one must be among them."""
    for slot in slots:
        if slot in taken or emotion_share(slot.values) >= 0.4 or all(map(_COUNTER.fullmatch, slot.values)):
            continue
        for each in [slot, *(_beginnings(slot) if slot[:2] == (0, 0) else [])]:
            if 1 < len(set(each.values)) < len(each.values):
                yield each


def _beginnings(slot: _Slot) -> list[_Slot]:
    """Up to where letters meet digits in every name, as the `F01` of `F01A07`."""
    edges = [set(accumulate(map(len, _RUN.findall(value)[:-1]))) for value in set(slot.values)]
    return [
        slot._replace(values=[value[:width] for value in slot.values], width=width)
        for width in sorted(set.intersection(*edges))[:3]
    ]


def _distinct(patterns: list[str], paths: Sequence[str]) -> list[Candidate]:
    """One pattern for each way to group the files."""
    candidates: dict[tuple[int, ...], Candidate] = {}
    for pattern in patterns:
        speakers, numbers = [fields["speaker"] for fields in _fitting(pattern, paths)], dict[str, int]()
        if groups := tuple(numbers.setdefault(speaker, len(numbers)) for speaker in speakers):
            candidates.setdefault(groups, Candidate(pattern, sorted(numbers)))
    return list(candidates.values())


def _fitting(pattern: str, paths: Sequence[str]) -> list[dict[str, str]]:
    """The fields of the paths that fit, unless those are too few."""
    found = [fields for fields in map(NamePattern(pattern).fields_of, paths) if fields is not None]
    return found if len(found) > len(paths) / 2 else []


def _pattern(fields: dict[str, _Slot], separators: tuple[str, ...], name: str = "") -> str:
    folders = {slot.level: f"{{{field}}}" for field, slot in fields.items() if slot.level}
    above = [folders.get(level, "*") for level in range(max(folders, default=0), 0, -1)]
    return "/".join([*above, name or _name_pattern(fields, separators)])


def _name_pattern(fields: dict[str, _Slot], separators: tuple[str, ...]) -> str:
    words = {
        slot.word: f"{{{field}:{slot.width}}}*" if slot.width else f"{{{field}}}"
        for field, slot in fields.items()
        if not slot.level
    }
    if not words:
        return "*"
    last = max(words)
    text = "".join(words.get(word, "*") + separators[word] for word in range(last)) + words[last]
    return text + (f"{separators[last]}*" if last < len(separators) and not text.endswith("*") else "")
