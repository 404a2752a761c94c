"""WhisperX's JSON: segments of text, whose words each have a speaker."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from htkwrap.errors import InputError
from htkwrap.formats.clock import parse_seconds
from htkwrap.formats.text import read_text, tidy
from htkwrap.formats.tiers import Turn


def read_whisperx(path: Path) -> list[Turn]:
    """A turn's `line` is its segment's number. A segment is parted where its words change their speaker."""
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
            turns += [turn._replace(line=number) for turn in _turns(segment)]
        except (KeyError, TypeError, AttributeError, ValueError):
            turns.append(Turn(line=number, problem="this segment has no start and end in seconds"))
    return turns


def _turns(segment: dict[str, Any]) -> Iterator[Turn]:
    whole = Turn(
        _time(segment["start"]), _time(segment["end"]), _name(segment), tidy(segment.get("text") or "")
    )
    words, speaker = [], whole.speaker
    for word in segment.get("words") or []:
        # A numeral has no time, and so no speaker.
        speaker = (_name(word) if word.get("start") is not None else "") or speaker
        words.append((speaker, word))
    runs = [(name, [word for _, word in run]) for name, run in groupby(words, key=lambda pair: pair[0])]
    if len(runs) < 2:
        yield whole._replace(speaker=speaker)
        return
    blank = " " * (" " in whole.text)  # Chinese and Japanese have none
    for place, (name, run) in enumerate(runs):
        timed = [word for word in run if word.get("start") is not None] or [segment]
        start = _time(timed[0]["start"]) if place else whole.start
        end = _time(timed[-1]["end"]) if place < len(runs) - 1 else whole.end
        yield Turn(start, end, name, tidy(blank.join(word.get("word", "") for word in run)))


def _name(part: dict[str, Any]) -> str:
    names = (part[key] for key in ("speaker", "speaker_id", "speaker_label") if part.get(key) is not None)
    return tidy(str(next(names, "")))


def _time(value: object) -> float:
    return parse_seconds(str(value))
