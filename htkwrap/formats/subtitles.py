"""WebVTT and SubRip, with speakers' names as meeting and transcription programs write them."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, takewhile
from pathlib import Path

from htkwrap.formats.clock import parse_seconds
from htkwrap.formats.text import read_text, tidy
from htkwrap.formats.tiers import Turn

_ARROW = re.compile(r"[-\N{EN DASH}\N{EM DASH}]{1,2}>|\N{RIGHTWARDS ARROW}")
_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>", re.IGNORECASE)  # the standard's, which Teams writes
_MARKUP = re.compile(r"</?(?:[a-z]+(?:[.\s][^<>]*)?|[\d:.]+)>|\{\\[^{}]*\}", re.IGNORECASE)
_IN_IDENTIFIER = re.compile(r'\d+\s+"(?P<name>[^"]+)"')  # Webex
# As in `Anna: ` of Zoom, `[SPEAKER_00]: ` of WhisperX, and `(Anna)` on a line of its own of Google Meet.
_PREFIX = re.compile(
    r"(?:>>|-)?\s*(?:\[(?P<square>[^\]]{1,60})\]:?|\((?P<round>.{1,60})\):?$"
    r"|(?P<bare>[^:\uff1a!?]{1,60})(?::(?=\s|$)|\uff1a))\s*"
)
_SOUND = re.compile(
    r".*\b(music|laugh\w*|applause|cough\w*|sigh\w*|noise|silence|pause|inaudible|crosstalk|blank_audio)\b.*",
    re.IGNORECASE,
)


def read_subtitles(path: Path) -> list[Turn]:
    """A cue without a name goes on with the speaker before it."""
    cues = list(_cues(read_text(path)))
    has_names = any(
        _IN_IDENTIFIER.match(identifier) or any(map(_VOICE.search, lines)) for _, identifier, lines in cues
    )
    names = set() if has_names else _names([lines for _, _, lines in cues])
    turns, speaker = [], ""
    for turn, identifier, lines in cues:
        if named := _IN_IDENTIFIER.match(identifier):
            speaker = named["name"]
        said: dict[str, list[str]] = {}
        for line in lines:
            for name, words in _voices(line, names):
                speaker = name or speaker
                said.setdefault(speaker, []).append(words)
        turns += [
            turn._replace(speaker=name, text=tidy(" ".join(words)))
            for name, words in (said or {speaker: []}).items()
        ]
    return turns


def named_line(line: str) -> tuple[str, str]:
    """What may be a speaker's name at its beginning, and the rest."""
    prefix = _PREFIX.match(line)
    name = tidy(prefix["square"] or prefix["round"] or prefix["bare"]) if prefix else ""
    return (name, line[prefix.end() :]) if prefix and name and not _SOUND.fullmatch(name) else ("", line)


def _cues(text: str) -> Iterator[tuple[Turn, str, list[str]]]:
    """Each one's times, identifier and lines. Empty lines may be missing, or follow every line."""
    lines = [line.strip() for line in text.split("\n")]
    starts = [place for place, line in enumerate(lines) if _is_timing(line)]
    identifier = next(filter(None, reversed(lines[: min(starts, default=0)])), "")
    are_identified = bool(identifier) and not _NO_CUE.match(identifier)
    for start, stop in pairwise([*starts, len(lines)]):
        places = [place for place in range(start + 1, stop) if lines[place]]
        last = places[-1] if places and stop < len(lines) else None
        is_apart = last is not None and not lines[last - 1] and (are_identified or last == stop - 1)
        is_next = is_apart or (last is not None and are_identified and lines[last].isdecimal())
        following = lines[places.pop()] if is_next else ""
        said = takewhile(lambda place: lines[place - 1] or not _NO_CUE.match(lines[place]), places)
        yield _timed(lines[start], start + 1), identifier, [lines[place] for place in said]
        identifier = following


def _is_timing(line: str) -> bool:
    """A word processor makes other dashes of the arrow's."""
    return bool(_ARROW.search(line) and re.match(r"[\d:.,-]*\d:\d|\S* ?-->", line))


def _timed(line: str, number: int) -> Turn:
    start, end = (next(iter(side.split()), "") for side in _ARROW.split(line, maxsplit=1))
    try:
        return Turn(parse_seconds(start), parse_seconds(end), line=number)
    except ValueError as error:
        return Turn(line=number, problem=str(error))


def _plain(line: str) -> str:
    return html.unescape(_MARKUP.sub("", line)).strip()


def _names(cues: list[list[str]]) -> set[str]:
    """Of what stands before a colon, the names. "I said: no" has none."""
    firsts = [named_line(_plain(lines[0]))[0] for lines in cues if lines]
    counts = Counter(named_line(_plain(line))[0] for lines in cues for line in lines)
    if all(firsts):
        return set(firsts)
    return {
        name
        for name, count in counts.items()
        if name and len(name.split()) <= 4 and (count > 1 or not any(word.islower() for word in name.split()))
    }


def _voices(line: str, names: set[str]) -> Iterator[tuple[str, str]]:
    before, *tagged = _VOICE.split(line)
    name, words = named_line(_plain(before))
    if name in names:
        yield name, words
    elif _plain(before):
        yield "", _plain(before)
    for name, words in zip(tagged[::2], tagged[1::2], strict=True):
        yield tidy(html.unescape(name)), _plain(words)
