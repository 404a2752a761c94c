"""Reads transcripts with times: WebVTT and SubRip subtitles, and WhisperX's JSON."""

import html
import json
import re
from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from htkwrap.core.errors import InputError
from htkwrap.formats.files import read_text, tidy
from htkwrap.formats.table import parse_seconds
from htkwrap.formats.tiers import Turn

_ARROW = re.compile(r"[-\N{EN DASH}\N{EM DASH}]{1,2}>|\N{RIGHTWARDS ARROW}")
_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>", re.IGNORECASE)
# Tags, SubRip's position codes, and the time stamps that transcription programs put into the text.
_MARKUP = re.compile(
    r"</?(?:[a-z]+(?:[.\s][^<>]*)?|[\d:.]+)>|\{\\[^{}]*\}|\[\d+(?::\d\d){2}\]", re.IGNORECASE
)


class CueLine(NamedTuple):
    """A line of a cue without its markup, or the part of it that one `<v Name>` tag opens."""

    voice: str  # the name in that tag, if there is one
    text: str


class Cue(NamedTuple):
    """One subtitle."""

    times: Turn  # with its line in the file, and a problem if the times cannot be read
    identifier: str
    lines: list[CueLine]


def read_subtitles(path: Path) -> list[Cue]:
    """Read the cues of a WebVTT or SubRip file. Empty lines may be missing, or follow every line."""
    lines = [line.strip() for line in read_text(path).split("\n")]
    timings = [number for number, line in enumerate(lines) if _is_timing(line)]
    identifier = next(filter(None, reversed(lines[: min(timings, default=0)])), "")
    are_identified = bool(identifier) and not _NO_CUE.match(identifier)
    identifier = identifier if are_identified else ""
    cues = []
    for timing, next_timing in pairwise([*timings, len(lines)]):
        filled = [number for number in range(timing + 1, next_timing) if lines[number]]
        next_identifier = ""
        if filled and next_timing < len(lines):
            last = filled[-1]
            stands_apart = not lines[last - 1] and (are_identified or last == next_timing - 1)
            if stands_apart or (are_identified and lines[last].isdecimal()):
                next_identifier = lines[filled.pop()]
        spoken = takewhile(lambda number: lines[number - 1] or not _NO_CUE.match(lines[number]), filled)
        parts = [part for number in spoken for part in _split_at_voices(lines[number])]
        cues.append(Cue(_parse_timing(lines[timing], timing + 1), identifier, parts))
        identifier = next_identifier
    return cues


def _is_timing(line: str) -> bool:
    # A word processor makes other dashes of the arrow's.
    return bool(_ARROW.search(line) and re.match(r"[\d:.,-]*\d:\d|\S* ?-->", line))


def _parse_timing(line: str, number: int) -> Turn:
    start, end = (next(iter(side.split()), "") for side in _ARROW.split(line, maxsplit=1))
    try:
        return Turn(parse_seconds(start), parse_seconds(end), line=number)
    except ValueError as error:
        return Turn(line=number, problem=str(error))


def _split_at_voices(line: str) -> Iterator[CueLine]:
    untagged, *tagged = _VOICE.split(line)
    # Google Meet parts two speakers by a line with only a dash.
    if (text := _strip_markup(untagged)) not in ("", "-"):
        yield CueLine("", text)
    for name, words in zip(tagged[::2], tagged[1::2], strict=True):
        yield CueLine(tidy(html.unescape(name)), _strip_markup(words))


def _strip_markup(text: str) -> str:
    return tidy(html.unescape(_MARKUP.sub("", text)))


def read_whisperx(path: Path) -> list[Turn]:
    """Read WhisperX's segments as turns. A turn's `line` is the number of its segment."""
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not readable as JSON: {error}.") from error
    segments = document.get("segments") if isinstance(document, dict) else document
    if not isinstance(segments, list):
        raise InputError(
            f'{path}: of JSON files only WhisperX\'s is read, which has "segments" with "start", "end" and '
            '"speaker". From another service, export SRT or WebVTT with the speakers\' names.'
        )
    turns: list[Turn] = []
    for number, segment in enumerate(segments, 1):
        try:
            turns += [turn._replace(line=number) for turn in _split_by_speaker(segment)]
        except (KeyError, TypeError, AttributeError, ValueError):
            turns.append(Turn(line=number, problem="this segment has no start and end in seconds"))
    return turns


def _split_by_speaker(segment: dict[str, Any]) -> Iterator[Turn]:
    """Yield a segment as one turn, or as several where its words change their speaker."""
    whole = Turn(
        _parse_time(segment["start"]),
        _parse_time(segment["end"]),
        _get_speaker(segment),
        tidy(segment.get("text") or ""),
    )
    words, speaker = [], whole.speaker
    for word in segment.get("words") or []:
        # A numeral has no time, and so no speaker.
        speaker = (_get_speaker(word) if word.get("start") is not None else "") or speaker
        words.append((speaker, word))
    runs = [(name, [word for _, word in run]) for name, run in groupby(words, key=lambda pair: pair[0])]
    if len(runs) < 2:
        yield whole._replace(speaker=speaker)
        return
    blank = " " if " " in whole.text else ""  # Chinese and Japanese have none
    for place, (name, run) in enumerate(runs):
        timed = [word for word in run if word.get("start") is not None] or [segment]
        start = _parse_time(timed[0]["start"]) if place else whole.start
        end = _parse_time(timed[-1]["end"]) if place < len(runs) - 1 else whole.end
        yield Turn(start, end, name, tidy(blank.join(word.get("word", "") for word in run)))


def _get_speaker(part: dict[str, Any]) -> str:
    names = (part[key] for key in ("speaker", "speaker_id", "speaker_label") if part.get(key) is not None)
    return tidy(str(next(names, "")))


def _parse_time(value: object) -> float:
    return parse_seconds(str(value))
