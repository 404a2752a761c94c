"""A pattern from the names of files and of their folders."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from htkwrap.data.readers.pattern import NamePattern
from htkwrap.recipe.guessing.proposal import SPEAKER_WORDS, emotion_share

MOST_CLASSES = 30
_SEPARATOR = re.compile(r"([-_ .]+)")
_SPEAKER = re.compile(rf"({SPEAKER_WORDS}|sp|[pfm]|female|male)[-_ ]?\d+", re.I)
_COUNTER = re.compile(
    r"(take|clip|utt\w*|sent\w*|rec\w*|file|audio|sample|seg\w*|dia\w*|rep|part|item)\d*", re.I
)
_PARTS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}
# Known corpora keep their files' names when people sort them into a folder for each emotion.
_KNOWN_NAMES = {
    r"\d\d[ab]\d\d[WLEAFTN][a-z]": "{speaker:2}*",
    r"(0\d-){6}\d\d": "*-*-*-*-*-*-{speaker}",
}


class _Slot(NamedTuple):
    """One place in every path: a folder, or a word of the file's name."""

    level: int  # 0 is the file's name, 1 its folder, and so on
    word: int
    values: list[str]


def guess_pattern(
    paths: Sequence[str], emotions: Sequence[str] | None, find_speaker: bool = True
) -> tuple[str | None, list[str]]:
    """A pattern for these relative paths, and the doubts about it. `emotions` are theirs, if known."""
    levels = [posixpath.splitext(path)[0].split("/")[::-1] for path in paths]
    depth = Counter(map(len, levels)).most_common(1)[0][0]
    shape = Counter(tuple(_SEPARATOR.findall(parts[0])) for parts in levels)
    separators = _shared_beginning(shape)
    typical = [
        index
        for index, parts in enumerate(levels)
        if len(parts) >= depth and tuple(_SEPARATOR.findall(parts[0]))[: len(separators)] == separators
    ]
    if not typical:
        return None, []
    words = [_SEPARATOR.split(levels[index][0])[::2] for index in typical]
    slots = [_Slot(level, 0, [levels[i][level] for i in typical]) for level in range(1, depth)]
    slots += [_Slot(0, word, [each[word] for each in words]) for word in range(len(separators) + 1)]
    slots = [slot for slot in slots if len(set(slot.values)) > 1]

    fields, doubts = dict[str, _Slot](), list[str]()
    if emotions is not None:
        labels = [emotions[index] for index in typical]
    elif emotion := _emotion_slot(slots, doubts):
        fields["emotion"], labels = emotion, emotion.values
    else:
        labels = [""] * len(typical)
    for slot in slots:
        if {value.lower() for value in slot.values} <= _PARTS:
            fields["set"] = slot
        elif {value.lower() for value in slot.values} <= {"f", "m", "female", "male"}:
            fields["gender"] = slot
    known = [
        name for form, name in _KNOWN_NAMES.items() if all(re.fullmatch(form, levels[i][0]) for i in typical)
    ]
    free = [slot for slot in slots if slot not in fields.values()]
    if find_speaker and not known and (speaker := _speaker_slot(free, labels, doubts)):
        fields["speaker"] = speaker
    name = known[0] if known and find_speaker else _name_pattern(fields, separators)
    folders = {slot.level: f"{{{field}}}" for field, slot in fields.items() if slot.level}
    pattern = "/".join([*(folders.get(level, "*") for level in range(max(folders, default=0), 0, -1)), name])
    fits = NamePattern(pattern).fields_of
    if "{" not in pattern or sum(fits(path) is not None for path in paths) <= len(paths) / 2:
        return None, []
    return pattern, doubts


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
        if slot.level and not any(_SPEAKER.fullmatch(each) or each.lower() in _PARTS for each in values):
            doubts.append(
                f"The folders {', '.join(values[:5])} are taken for emotions. Correct `pattern` if not."
            )
            return slot
    return None


def _speaker_slot(slots: list[_Slot], emotions: list[str], doubts: list[str]) -> _Slot | None:
    for slot in slots:
        if all(map(_SPEAKER.fullmatch, slot.values)):
            return slot
    for slot in slots:
        # A speaker has several emotions. A running number has them too, but only once each.
        pairs, values = set(zip(slot.values, emotions, strict=True)), sorted(set(slot.values))
        repeated = len(slot.values) >= 1.5 * len(pairs) or (
            slot.level and not all(map(str.isdecimal, values))
        )
        crossed = len(pairs) >= 1.5 * len(values) or len(set(emotions)) == 1
        if repeated and crossed and not any(map(_COUNTER.fullmatch, values)) and emotion_share(values) < 0.4:
            doubts.append(
                f"In the files' paths, names such as {', '.join(values[:4])} are taken for "
                "speakers. If they are not, correct `pattern`: a score by speaker would be too high."
            )
            return slot
    return None


def _name_pattern(fields: dict[str, _Slot], separators: tuple[str, ...]) -> str:
    words = {slot.word: f"{{{field}}}" for field, slot in fields.items() if not slot.level}
    if not words:
        return "*"
    last = max(words)
    text = "".join(words.get(word, "*") + separators[word] for word in range(last)) + words[last]
    return text + (f"{separators[last]}*" if last < len(separators) else "")
