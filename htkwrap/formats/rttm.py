"""NIST's Rich Transcription Time Marked files. The name on a SPEAKER line is the label."""

import re
from collections import defaultdict
from pathlib import Path

from htkwrap.errors import InputError
from htkwrap.formats.table import parse_number
from htkwrap.formats.text import UTF8, read_fields
from htkwrap.formats.tiers import Interval, Turn

_OTHER_TYPES = "A/P CB EDIT FILLER IP LEXEME NO_RT_METADATA NON-LEX NON-SPEECH NOSCORE SEGMENT SPKR-INFO SU"
_SHAPE = "SPEAKER recording channel start duration <NA> <NA> label <NA> <NA>"
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def read_rttm(
    path: Path, encoding: str = UTF8, faulty: list[tuple[str, Turn]] | None = None
) -> dict[str, dict[str, list[Interval]]]:
    """By recording and then by channel, in the order of time.

    A line that cannot be read is an InputError, or is added to `faulty` with its recording.
    """
    recordings: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for line, (kind, *fields) in read_fields(path, encoding):
        if kind.startswith((";", "#")) or kind.upper() in _OTHER_TYPES.split():
            continue
        try:
            fields = _with_whole_name(fields)
            if kind.upper() != "SPEAKER" or not 7 <= len(fields) <= 9:
                raise ValueError(f"expected {_SHAPE}")
            recording, channel, onset, length, _, _, label, *rest = fields
            if label == "<NA>" or any(field[0].isalpha() and field != "NA" for field in rest):
                raise ValueError(f"expected a label of one word, as in {_SHAPE}")
            start, duration = (parse_number(time, decimal_comma="," in time) for time in (onset, length))
        except ValueError as error:
            if faulty is None:
                raise InputError(f"{path}:{line}: {error}.") from error
            faulty.append(("".join(fields[:1]), Turn(line=line, problem=str(error))))
            continue
        recordings[recording][channel].append(Interval(start, round(start + duration, 9), label, line))
    return {
        recording: {channel: sorted(intervals) for channel, intervals in channels.items()}
        for recording, channels in recordings.items()
    }


def _with_whole_name(fields: list[str]) -> list[str]:
    """A recording's name may have blanks. It ends before the channel, two times and a field of text."""
    for words in range(max(1, len(fields) - 8), len(fields) - 5):
        start, duration, spelling = map(_NUMBER.fullmatch, fields[words + 1 : words + 4])
        if start and duration and not spelling:
            return [" ".join(fields[:words]), *fields[words:]]
    return fields
