"""Who speaks in each subtitle.

Only `<v Anna>` is standard. Most programs write `Anna:`, `[Anna]` or `(Anna)` before the words, which is also
how "Also:" and "[laughs]" look. A prefix is taken for a name only where the whole file bears that out, and
the user is asked about any other that might be one.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from htkwrap.corpora.people import is_generic_name
from htkwrap.errors import InputError, some_of
from htkwrap.formats.subtitles import Cue, Line
from htkwrap.formats.text import tidy
from htkwrap.formats.tiers import Turn

LONGEST_SOUND = 2.0  # seconds: a laugh belongs to its speaker's turn, and half a minute of [music] does not
MOST_CUES = 0.75  # with a prefix: then a program has written the names
REGULAR = 0.25  # of the prefixes of one style: more than any word is likely to have

_STYLES = {
    "Name:": re.compile(r"(?P<name>[^:\uff1a!?\[(][^:\uff1a!?]{0,79})(?::(?=\s|$)|\uff1a)"),
    "[Name]:": re.compile(r"\[(?P<name>[^\]]{1,80})\]:"),
    "[Name]": re.compile(r"\[(?P<name>[^\]]{1,80})\]"),
    "(Name)": re.compile(r"\((?P<name>(?:[^()]|\([^()]*\)){1,80})\):?"),
}
_CHANGE_OF_SPEAKER = re.compile(r"(?:>>|-)\s*")
_SOUND = re.compile(r"\[[^\]]*\]|\([^()]*\)|[\s\u266a\u266b]+")
_WEBEX_IDENTIFIER = re.compile(r'\d+\s+"(?P<name>[^"]+)"')


class Prefix(NamedTuple):
    """What stands where a speaker's name would."""

    style: str
    name: str


class Reading(NamedTuple):
    """A file's turns, and sentences that tell the user what was left out or estimated."""

    turns: list[Turn]
    notes: list[str]


def turns_from_cues(cues: Sequence[Cue], chosen: Collection[str] = ()) -> Reading:
    """Give each cue to its speaker. One without a name goes on with the speaker before it.

    `chosen` are the names that the user says are people. Without them, a doubtful name is an InputError.
    """
    cues = _tag_voices_from_identifiers(cues)
    has_voices = any(line.voice for cue in cues for line in cue.lines)
    names = set() if has_voices else _find_names(cues, chosen)
    turns: list[Turn] = []
    sounds = []
    shared = 0  # cues with several speakers
    speaker = ""
    for cue in cues:
        lines = [_take_name(line, names) for line in cue.lines]
        if _is_only_sound(lines) and (not turns or cue.times.end - cue.times.start > LONGEST_SOUND):
            sounds.append(f"{lines[0].text} in line {cue.times.line}")
            continue
        said: list[Line] = []
        for line in lines or [Line("", "")]:
            speaker = line.voice or speaker
            if said and said[-1].voice == speaker:
                said[-1] = Line(speaker, tidy(f"{said[-1].text} {line.text}"))
            else:
                said.append(Line(speaker, line.text))
        turns += _share_time(cue.times, said)
        shared += len(said) > 1
    notes = []
    if sounds:
        notes.append(f"Not used, since they hold only a sound: {some_of(sounds)}.")
    if shared:
        notes.append(
            f"In {shared} of its {len(cues)} cues several people speak. They share the cue's time by the "
            "length of their words, so those times are rough."
        )
    return Reading(turns, notes)


def list_prefixes(cues: Sequence[Cue]) -> set[str]:
    """List all that could be a name before the words."""
    return {prefix.name for prefix in _count_prefixes(cues)}


def _tag_voices_from_identifiers(cues: Sequence[Cue]) -> list[Cue]:
    """Take the names from the line above the times, where Webex and some converters write them.

    WebVTT wants each identifier to be unique, so words that come again there are names.
    """
    if any(line.voice for cue in cues for line in cue.lines):
        return list(cues)
    uses = Counter(cue.identifier for cue in cues if any(map(str.isalpha, cue.identifier)))
    are_names = uses.total() > MOST_CUES * len(cues) and (
        len(uses) < uses.total() or all(map(is_generic_name, uses))
    )
    tagged = []
    for cue in cues:
        webex = _WEBEX_IDENTIFIER.match(cue.identifier)
        name = webex["name"] if webex else cue.identifier if are_names and cue.identifier in uses else ""
        tagged.append(cue._replace(lines=[Line(tidy(name), ""), *cue.lines]) if name else cue)
    return tagged


def _find_names(cues: Sequence[Cue], chosen: Collection[str]) -> set[Prefix]:
    counts = _count_prefixes(cues)
    if chosen:
        return {prefix for prefix in counts if prefix.name in chosen}
    openings = [
        _split_prefix(cue.lines[0].text)[0] for cue in cues if not _is_only_sound(cue.lines) and cue.lines
    ]
    names: set[Prefix] = set()
    doubtful: set[Prefix] = set()
    for style in _STYLES:
        own = Counter({prefix: count for prefix, count in counts.items() if prefix.style == style})
        sure, unsure = _judge_style(
            own, [prefix is not None and prefix.style == style for prefix in openings]
        )
        names |= sure
        doubtful |= unsure
    if names:  # a file writes its names in one way
        doubtful = {prefix for prefix in doubtful if prefix.style in {name.style for name in names}}
    if doubtful:
        raise InputError(_ask_about(sorted(name for _, name in doubtful), sorted(name for _, name in names)))
    return names


def _judge_style(counts: Counter[Prefix], opens_cue: Sequence[bool]) -> tuple[set[Prefix], set[Prefix]]:
    """Sort the prefixes of one style into names and doubtful ones. The rest are words.

    `opens_cue` says of each cue with words whether it starts with a prefix of this style.
    """
    is_from_a_program = sum(opens_cue) > MOST_CUES * len(opens_cue)
    # A person who types subtitles names each speaker only at a change, and so in the very first cue.
    is_typed = any(opens_cue[:1])
    names, doubtful = set(), set()
    for prefix, count in counts.items():
        has_colon = prefix.style.endswith(":")  # sounds stand in brackets, and never have one
        looks_like_name = _might_be_name(prefix.name, is_from_a_program)
        is_regular = count >= REGULAR * counts.total()
        if is_from_a_program:
            is_name = _is_full_name(prefix.name) or (count > 1 and has_colon)
            is_name |= is_regular and (looks_like_name or count > 1)
        else:
            is_name = _is_full_name(prefix.name) and (is_regular or count > 1)
            is_name |= is_regular and count > 1 and (looks_like_name or has_colon)
            is_name &= is_typed
        if is_name or is_generic_name(prefix.name):
            names.add(prefix)
        elif looks_like_name and (is_from_a_program or is_typed or (has_colon and count > 1)):
            doubtful.add(prefix)
    return names, doubtful


def _is_full_name(name: str) -> bool:
    """Tell whether it is written like "Max van Dam" or "Dr. Eva Lund (she/her)"."""
    words = name.partition("(")[0].split()
    return len(words) > 1 and words[0][0].isupper() and words[-1][0].isupper()


def _might_be_name(name: str, is_from_a_program: bool) -> bool:
    """Rule out phrases such as "the thing is". A meeting program also shows names in lower case."""
    words = name.partition("(")[0].split() or [name]
    return not words[-1].islower() or (is_from_a_program and len(words) <= 2)


def _ask_about(doubtful: Sequence[str], names: Sequence[str]) -> str:
    def as_options(people: Sequence[str]) -> str:
        return " ".join(f'--tier "{name}"' for name in people or ["none"])

    return (
        f"{some_of([repr(name) for name in doubtful])} could be a speaker's name, or part of the words. "
        f"Name the people with --tier. If it is words: {as_options(names)}. "
        f"If it is a person: {as_options([*names, *doubtful])}"
    )


def _count_prefixes(cues: Sequence[Cue]) -> Counter[Prefix]:
    lines = (line for cue in cues if not _is_only_sound(cue.lines) for line in cue.lines)
    return Counter(prefix for line in lines if (prefix := _split_prefix(line.text)[0]))


def _split_prefix(text: str) -> tuple[Prefix | None, str]:
    marker = _CHANGE_OF_SPEAKER.match(text)
    for style, pattern in _STYLES.items():
        found = pattern.match(text, marker.end() if marker else 0)
        if found and tidy(found["name"]):
            return Prefix(style, tidy(found["name"])), text[found.end() :].strip()
    return None, text


def _take_name(line: Line, names: Collection[Prefix]) -> Line:
    """Move a name from the line's text to its voice. Some programs write it in both."""
    prefix, words = _split_prefix(line.text)
    if prefix and (prefix in names or prefix.name == line.voice):
        return Line(prefix.name, words)
    return line


def _is_only_sound(lines: Sequence[Line]) -> bool:
    return bool(lines) and not any(line.voice or _SOUND.sub("", line.text) for line in lines)


def _share_time(times: Turn, said: Sequence[Line]) -> list[Turn]:
    """Divide a cue's time among its speakers, by the length of their words."""
    per_letter = (times.end - times.start) / sum(len(line.text) + 1 for line in said)
    turns, start = [], times.start
    for line in said:
        end = times.end if line is said[-1] else start + per_letter * (len(line.text) + 1)
        turns.append(times._replace(start=start, end=end, speaker=line.voice, text=line.text))
        start = end
    return turns
