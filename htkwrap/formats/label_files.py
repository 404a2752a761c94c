"""Reads files with one timed label on each line: Audacity's, xlabel, RTTM and BAS Partitur files."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from htkwrap.core.errors import Findings, InputError
from htkwrap.formats.files import UTF8, escape_unprintable, read_fields, read_lines
from htkwrap.formats.table import parse_number, parse_seconds
from htkwrap.formats.tiers import Interval, Tiers, Turn

# A spreadsheet or an editor may have put something else in the place of the tabs.
_SEPARATORS = (r" *\t *", r" *; *", r" +", r" *, *")

_OTHER_TYPES = "A/P CB EDIT FILLER IP LEXEME NO_RT_METADATA NON-LEX NON-SPEECH NOSCORE SEGMENT SPKR-INFO SU"
_SHAPE = "SPEAKER recording channel start duration <NA> <NA> label <NA> <NA>"
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)

_TIMES = r"(?P<begin>\d{1,15})\s+(?P<duration>\d{1,15})"
_LINKS = r"(?P<links>-?\d{1,9}(?:[,;]-?\d{1,9})*)"
_LABEL = r"(?:\s+(?P<label>.*))?"
_SHAPES = {
    tier: (re.compile(shape + _LABEL), fields)
    for tiers, shape, fields in [
        ("ORT KAN", _LINKS, "a word number and a text"),
        ("USH USM", _TIMES, "begin, duration and a label"),
        ("TRN MAU", rf"{_TIMES}\s+{_LINKS}", "begin, duration, word numbers and a label"),
    ]
    for tier in tiers.split()
}


def read_audacity(path: Path, encoding: str = UTF8) -> list[Interval]:
    """Read an Audacity label track, in the order of time. A point label ends where it starts."""
    intervals = []
    for line, text in enumerate(read_lines(path, encoding), 1):
        # A line after a backslash holds the frequencies of the label above.
        if not text.strip(' \t\xa0,;"') or text.lstrip('"').startswith("\\"):
            continue
        readings = (
            _parse_interval(re.split(separator, text.strip(), maxsplit=2), line) for separator in _SEPARATORS
        )
        if not (interval := next(filter(None, readings), None)):
            raise InputError(
                f"{path}:{line}: expected a start and an end in seconds, and a label: {text[:60]!r}"
            )
        intervals.append(interval)
    return sorted(intervals)


def format_audacity(tiers: Tiers) -> str:
    """Return the tiers as an Audacity label track.

    With several tiers, each label starts with its tier's name.
    """
    labels = [
        (start, end, f"{name}: {label}" if len(tiers) > 1 else label)
        for name, spans in tiers.items()
        for start, end, label in spans
    ]
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{' '.join(escape_unprintable(label).split())}\n"
        for start, end, label in sorted(labels)
    )


def _parse_interval(cells: list[str], line: int) -> Interval | None:
    start, end, label = (_unquote(cell.strip().rstrip(",;\t")) for cell in [*cells, "", ""][:3])
    try:
        first, last = (parse_seconds(time, decimal_comma="," in time) for time in (start, end))
    except ValueError:
        return None
    return Interval(first, last, label, line)


def _unquote(cell: str) -> str:
    """Remove the quotation marks that a spreadsheet puts around some cells."""
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def is_xlabel(path: Path, encoding: str = UTF8) -> bool:
    """Tell an xlabel file by its header. HTK's label files have the same extension, but no header."""
    return any(fields == ["#"] for _, fields in read_fields(path, encoding))


def read_xlabel(path: Path, encoding: str = UTF8) -> list[Interval]:
    """Read an xlabel file. A label is the first of the fields that the header's `separator` divides."""
    lines, separator = iter(read_fields(path, encoding, limit=2)), ";"
    for _, fields in lines:
        if fields == ["#"]:
            break
        if fields[0] == "separator" and fields[1:]:
            separator = fields[1]
    else:
        raise InputError(f"{path}: not an xlabel file, whose header ends with a line #")
    intervals, start = [], 0.0
    for number, fields in lines:
        try:
            end = parse_number(fields[0])
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}. Expected an end time, a number, a label.") from error
        intervals.append(Interval(start, end, "".join(fields[2:]).partition(separator)[0].strip(), number))
        start = end
    return intervals


def read_rttm(
    path: Path, encoding: str = UTF8, faulty: list[tuple[str, Turn]] | None = None
) -> dict[str, dict[str, list[Interval]]]:
    """Read an RTTM file's speaker turns, by recording and then by channel, in the order of time.

    A line that cannot be read is an InputError, or is added to `faulty` with its recording.
    """
    recordings: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for line, (kind, *fields) in read_fields(path, encoding):
        if kind.startswith((";", "#")) or kind.upper() in _OTHER_TYPES.split():
            continue
        try:
            fields = _rejoin_recording_name(fields)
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


def _rejoin_recording_name(fields: list[str]) -> list[str]:
    """Rejoin a recording's name that has blanks.

    It ends before the channel, two times and a field of text.
    """
    for words in range(max(1, len(fields) - 8), len(fields) - 5):
        start, duration, spelling = map(_NUMBER.fullmatch, fields[words + 1 : words + 4])
        if start and duration and not spelling:
            return [" ".join(fields[:words]), *fields[words:]]
    return fields


class PartiturLine(NamedTuple):
    """One entry of a tier in a BAS Partitur file."""

    line: int
    start: float  # in seconds; 0 in a tier without times
    end: float
    words: tuple[int, ...]  # the numbers of the words that it belongs to
    label: str


def read_partitur(path: Path, encoding: str = UTF8) -> dict[str, list[PartiturLine]]:
    """Read the tiers ORT, KAN, USH, USM, TRN and MAU of a BAS Partitur file. Other tiers are passed over."""
    lines = [line.strip().partition(":") for line in read_lines(path, encoding)]
    keys = [key for key, _, _ in lines]
    if "LBD" not in keys:
        raise InputError(f"{path}: not a BAS Partitur file, whose header ends with a line LBD:")
    body = keys.index("LBD")
    stated = next((value.strip() for key, _, value in lines[:body] if key == "SAM"), "")
    if not re.fullmatch(r"[1-9]\d{0,8}(\.0*)?", stated):
        raise InputError(f"{path}: the header needs a sample rate, such as SAM: 16000")
    rate = float(stated)

    findings = Findings()
    tiers = defaultdict(list)
    for number, (tier, _, rest) in enumerate(lines[body:], body + 1):
        if tier not in _SHAPES:
            continue
        shape, expected = _SHAPES[tier]
        if match := shape.fullmatch(rest.strip()):
            tiers[tier].append(_parse_partitur_line(number, match.groupdict(""), rate))
        else:
            findings.add_fault(f"{path}:{number}", f"{tier} takes {expected}, not '{rest.strip()[:60]}'")
    findings.raise_faults()
    return dict(tiers)


def _parse_partitur_line(line: int, fields: dict[str, str], rate: float) -> PartiturLine:
    begin = int(fields.get("begin", 0))
    end = begin + int(fields.get("duration", -1)) + 1  # the duration is one less than the sample count
    links = fields.get("links", "")
    # `3;4` is the place between two words, and -1 is no word.
    words = () if ";" in links else tuple(int(link) for link in links.split(",") if link.isdigit())
    return PartiturLine(line, begin / rate, end / rate, words, fields["label"])
