"""BAS Partitur files: a header, then one line for each entry of each tier."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from htkwrap.errors import Findings, InputError
from htkwrap.formats.text import UTF8, read_lines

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


class Line(NamedTuple):
    line: int
    start: float  # in seconds; 0 in a tier without times
    end: float
    words: tuple[int, ...]  # the numbers of the words that it belongs to
    label: str


def read_partitur(path: Path, encoding: str = UTF8) -> dict[str, list[Line]]:
    """The tiers ORT, KAN, USH, USM, TRN and MAU, where present. Others are passed over."""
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
            tiers[tier].append(_entry(number, match.groupdict(""), rate))
        else:
            findings.fault(f"{path}:{number}", f"{tier} takes {expected}, not '{rest.strip()[:60]}'")
    findings.raise_faults()
    return dict(tiers)


def _entry(line: int, fields: dict[str, str], rate: float) -> Line:
    begin = int(fields.get("begin", 0))
    end = begin + int(fields.get("duration", -1)) + 1  # the duration is one less than the sample count
    links = fields.get("links", "")
    # `3;4` is the place between two words, and -1 is no word.
    words = () if ";" in links else tuple(int(link) for link in links.split(",") if link.isdigit())
    return Line(line, begin / rate, end / rate, words, fields["label"])
