"""Works out who speaks in each subtitle.

Only `<v Anna>` is standard. Most programs write `Anna:`, `[Anna]` or `(Anna)` before the words, which is also
how "Also:" and "[laughs]" look. A prefix is taken for a name only where the whole file bears that out, and
the user is asked about any other that might be one.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from htkwrap.core.errors import InputError, abridge
from htkwrap.data.speakers import is_generic_name, is_numbered_name
from htkwrap.formats.files import tidy
from htkwrap.formats.tiers import Turn
from htkwrap.formats.transcripts import Cue, CueLine

LONGEST_SOUND = 5.0  # seconds: a laugh belongs to its speaker's turn, and half a minute of [music] does not
MOST_CUES = 0.75  # with a prefix: then a program has written the names
MOST_WORDS = 4  # in a name

_BRACKETED = r"[\[\u3010]([^\]\u3011]{1,80})[\]\u3011]|[(\uff08]((?:[^()\uff09]|\([^()]*\)){1,80})[)\uff09]"
_IN_BRACKETS = re.compile(_BRACKETED)
_BEFORE_COLON = re.compile(r"([^:\uff1a]{1,80})(?:(?<!\d):(?!/)|:(?![\d/])|\uff1a)")  # not 10:30, nor a link
_CHANGE_OF_SPEAKER = re.compile(r"(?:>>|//|[-\N{EN DASH}\N{EM DASH}])\s*")
_SOUNDS = re.compile(rf"{_BRACKETED}|[\s\u266a\u266b]+")
_TITLE = re.compile(r"(Dr|Prof|Mr|Mrs|Ms)\.? \w")
_WEBEX_IDENTIFIER = re.compile(r'\d+\s+"(?P<name>[^"]+)"')


class Prefix(NamedTuple):
    """What stands where a speaker's name would: before a colon, or else in brackets."""

    name: str
    has_colon: bool


class TurnsWithNotes(NamedTuple):
    """A file's turns, and sentences that tell the user what was left out or estimated."""

    turns: list[Turn]
    notes: list[str]


def read_turns_from_cues(cues: Sequence[Cue], chosen: Collection[str] = ()) -> TurnsWithNotes:
    """Give each cue to its speaker. One without a name goes on with the speaker before it.

    `chosen` are the names that the user says are people. Without them, a doubtful name is an InputError.
    """
    cues = _drop_repeated_lines(_tag_voices_from_identifiers(cues))
    prefixes = _count_prefixes(cues)
    names = set(chosen) or _find_names(cues, prefixes)
    turns: list[Turn] = []
    sounds = []
    shared = 0  # cues with several speakers
    speaker = ""
    for cue in cues:
        if _is_only_sound(cue) and (not turns or cue.times.end - cue.times.start > LONGEST_SOUND):
            sounds.append(f"{cue.lines[0].text} in line {cue.times.line}")
            continue
        said: list[CueLine] = []
        for line in [_take_name(line, names) for line in cue.lines] or [CueLine("", "")]:
            speaker = line.voice or speaker
            if said and said[-1].voice == speaker:
                said[-1] = CueLine(speaker, tidy(f"{said[-1].text} {line.text}"))
            else:
                said.append(CueLine(speaker, line.text))
        turns += _share_time(cue.times, said)
        shared += len(said) > 1

    notes = []
    people = {turn.speaker for turn in turns}
    if words := [repr(name) for name, _ in prefixes if not _match_name(name, people)]:
        notes.append(f"Read as words, and not as people: {abridge(words)}.")
    if sounds:
        notes.append(f"Not used, since they hold only a sound: {abridge(sounds)}.")
    if shared:
        notes.append(
            f"In {shared} of its {len(cues)} cues several people speak. They share the cue's time by the "
            "length of their words, so those times are rough."
        )
    return TurnsWithNotes(turns, notes)


def list_possible_names(cues: Sequence[Cue]) -> set[str]:
    """List the tagged voices, and all that could be a name before the words."""
    voices = {line.voice for cue in _tag_voices_from_identifiers(cues) for line in cue.lines if line.voice}
    return voices | {prefix.name for prefix in _count_prefixes(cues)}


def _tag_voices_from_identifiers(cues: Sequence[Cue]) -> list[Cue]:
    """Take the names from the line above the times, where Webex and some converters write them.

    WebVTT wants each identifier to be unique, so words that come again there are names.
    """
    if any(line.voice for cue in cues for line in cue.lines):
        return list(cues)
    uses = Counter(cue.identifier for cue in cues if any(map(str.isalpha, cue.identifier)))
    come_again = len(uses) < uses.total() or all(map(is_generic_name, uses))
    names = uses if come_again and uses.total() > MOST_CUES * len(cues) else ()
    tagged = []
    for cue in cues:
        if webex := _WEBEX_IDENTIFIER.match(cue.identifier):
            cue = cue._replace(lines=[CueLine(tidy(webex["name"]), ""), *cue.lines])
        elif cue.identifier in names:
            cue = cue._replace(lines=[CueLine(tidy(cue.identifier), ""), *cue.lines])
        tagged.append(cue)
    return tagged


def _drop_repeated_lines(cues: Sequence[Cue]) -> list[Cue]:
    """Read rolling captions, such as YouTube's, where a cue starts with the last line of the one before."""
    kept = list(cues[:1])
    for before, cue in pairwise(cues):
        is_two_lined = len(before.lines) > 1 or len(cue.lines) > 1
        rolls_on = cue.times.start == before.times.end and cue.lines and cue.lines[:1] == before.lines[-1:]
        kept.append(cue._replace(lines=cue.lines[1:]) if rolls_on and is_two_lined else cue)
    return kept


def _find_names(cues: Sequence[Cue], prefixes: Counter[Prefix]) -> set[str]:
    """Return the prefixes that are surely names, or ask if any other might be one."""
    spoken = [cue for cue in cues if cue.lines and not _is_only_sound(cue)]
    voices = {line.voice for cue in spoken for line in cue.lines if line.voice}
    openings = [_split_prefix(cue.lines[0].text)[0] for cue in spoken]
    opening_counts = Counter(openings)
    names = voices | _find_sure_names(openings, has_colon=True)
    # A file that has its names before a colon or in tags has only sounds in brackets.
    candidates = [prefix for prefix in prefixes if prefix.has_colon or not names]
    names = names or _find_sure_names(openings, has_colon=False)
    # "the thing is:" goes on with a sentence, whereas a name in lower case comes after one.
    after_sentence = {
        opening
        for before, opening in zip(spoken, openings[1:], strict=False)
        if before.lines[-1].text.endswith((".", "?", "!"))
    }

    def might_be_name(prefix: Prefix) -> bool:
        if len(prefix.name.split()) > MOST_WORDS or (voices and prefixes[prefix] == 1):
            return False
        follows_sentence = bool(names) and prefix.has_colon and prefix in after_sentence
        return _looks_like_name(prefix.name) or opening_counts[prefix] > 1 or follows_sentence

    doubtful = [
        prefix for prefix in candidates if not _match_name(prefix.name, names) and might_be_name(prefix)
    ]
    # A lone "Also:" or "[Music]" in a file without any names raises no doubt.
    is_pattern = any(sum(prefix.has_colon == colon for prefix in doubtful) > 1 for colon in (True, False))
    if doubtful and (names or is_pattern or openings[0] in doubtful):
        raise InputError(_ask_about(sorted(prefix.name for prefix in doubtful), sorted(names)))
    return names


def _find_sure_names(openings: Sequence[Prefix | None], has_colon: bool) -> set[str]:
    """Return the names among one kind of prefix. `openings` has the one that starts each cue, if any."""
    counts = Counter(prefix.name for prefix in openings if prefix and prefix.has_colon == has_colon)
    is_from_a_program = counts.total() > MOST_CUES * len(openings)
    # "Anna (laughing)" is Anna.
    counts = Counter(_match_name(_strip_sounds(name), counts) or name for name in counts.elements())
    names = {
        name
        for name, count in counts.items()
        if count > 1 and (_looks_like_name(name) or (is_from_a_program and (has_colon or " " in name)))
    }
    if not names and counts and all(map(_looks_like_name, counts)):  # a file so short that none comes again
        opens_file = openings[0] is not None and openings[0].name in counts
        return set(counts) if opens_file and (len(counts) > 1 or is_from_a_program) else set()
    for name in counts.keys() - names:
        # Someone who speaks only once is named in the manner of the others.
        is_full_like_others = is_from_a_program and _is_full_name(name) and any(map(_is_full_name, names))
        is_numbered_like_others = is_numbered_name(name) and any(map(is_numbered_name, names))
        if is_full_like_others or is_numbered_like_others or _TITLE.match(name):
            names.add(name)
    opens_file = bool(names) and openings[0] is not None and openings[0].name in names
    return names if len(names) > 1 or is_from_a_program or opens_file else set()


def _looks_like_name(name: str) -> bool:
    """Rule out phrases and sounds, such as "I said" and "laughs", whose last word is in lower case."""
    words = _strip_sounds(name).split() or [name]
    return is_generic_name(name) or not words[-1].islower()


def _is_full_name(name: str) -> bool:
    """Tell whether it is written like "Max van Dam" or "Eva Lund (she/her)"."""
    words = _strip_sounds(name).split()
    return len(words) > 1 and words[0][0].isupper() and words[-1][0].isupper()


def _match_name(prefix: str, names: Collection[str]) -> str:
    """Return the name that a prefix stands for, as it is or without a sound beside it; or nothing."""
    return next((name for name in (prefix, _strip_sounds(prefix)) if name in names), "")


def _strip_sounds(text: str) -> str:
    return tidy(_SOUNDS.sub(" ", text))


def _ask_about(doubtful: Sequence[str], names: Sequence[str]) -> str:
    def as_options(people: Sequence[str]) -> str:
        return " ".join(f'--tier "{name}"' for name in people or ["none"])

    return (
        f"{abridge([repr(name) for name in doubtful])} could be a speaker's name, or part of the words. "
        f"Name the people with --tier. If it is words: {as_options(names)}. "
        f"If it is a person: {as_options([*names, *doubtful])}"
    )


def _count_prefixes(cues: Sequence[Cue]) -> Counter[Prefix]:
    lines = (line for cue in cues if not _is_only_sound(cue) for line in cue.lines)
    return Counter(prefix for line in lines if (prefix := _split_prefix(line.text)[0]))


def _split_prefix(text: str) -> tuple[Prefix | None, str]:
    """Split a line into its likeliest prefix, if it has any, and its words."""
    return next(_read_prefixes(text), (None, text))


def _read_prefixes(text: str) -> Iterator[tuple[Prefix, str]]:
    """Yield each way to split a line into a prefix and words. `[IBM] Sam Roe: yes` has two."""
    marker = _CHANGE_OF_SPEAKER.match(text)
    text = text[marker.end() :] if marker else text
    if colon := _BEFORE_COLON.match(text):
        name = tidy(colon[1])
        if whole := _IN_BRACKETS.fullmatch(name):
            name = tidy(whole[1] or whole[2])
        if name and (_looks_like_name(name) or not _IN_BRACKETS.match(text)):
            yield Prefix(name, has_colon=True), text[colon.end() :].strip()
    if (brackets := _IN_BRACKETS.match(text)) and (name := tidy(brackets[1] or brackets[2])):
        yield Prefix(name, has_colon=False), text[brackets.end() :].removeprefix(":").strip()


def _take_name(line: CueLine, names: Collection[str]) -> CueLine:
    """Move a name from the line's text to its voice. Some programs write it in both."""
    for prefix, words in _read_prefixes(line.text):
        if name := _match_name(prefix.name, [line.voice] if line.voice else names):
            return CueLine(name, words)
    return line


def _is_only_sound(cue: Cue) -> bool:
    return bool(cue.lines) and not any(line.voice or _strip_sounds(line.text) for line in cue.lines)


def _share_time(times: Turn, said: Sequence[CueLine]) -> list[Turn]:
    """Divide a cue's time among its speakers, by the length of their words."""
    per_letter = (times.end - times.start) / sum(len(line.text) + 1 for line in said)
    turns = []
    start = times.start
    for line in said:
        end = times.end if line is said[-1] else start + per_letter * (len(line.text) + 1)
        turns.append(times._replace(start=start, end=end, speaker=line.voice, text=line.text))
        start = end
    return turns
