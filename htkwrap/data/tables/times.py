"""A row's times: in columns of some unit, or in a cell that lists a file's timed labels."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from htkwrap.core.errors import InputError
from htkwrap.data.tables.columns import is_absent
from htkwrap.formats.rows import cell_text
from htkwrap.formats.table import MISSING, Row, Sheet, parse_seconds

_ROLES = {
    "start": "start begin beginning onset tmin xmin beginn anfang startzeit début debut inicio",
    "end": "end ending stop offset tmax xmax ende endzeit fin",
    "duration": "duration dur",
}
_PER_SECOND = (
    dict.fromkeys(["s", "sec", "secs", "second", "seconds", "sek", "sekunden"], 1.0)
    | dict.fromkeys(["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"], 1e3)
    | dict.fromkeys(["us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "microseconds"], 1e6)
    | dict.fromkeys(["min", "mins", "minutes"], 1 / 60)
)
_COUNTS = {"sample", "samples", "frame", "frames", "index", "idx", "cs", "ns"}
_FILLERS = {"time", "times", "timestamp", "t", "in", "at", "of", "segment", "seg", "utterance", "utt", "turn"}
_CLOCK_FORMS = re.compile(r"(?:h+:)?m+:s+(?:[.,]\w+)?|ss\.\w+")
_WORDS = re.compile(r"[^\W\d_]+")
_RUN_TOGETHER = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?i:(?<=start)|(?<=begin)|(?<=\bend)|(?<=\bstop))(?=time|sec|ms)"
)
IGNORE = "If they are not times within the audio files, write `columns: {start: none, end: none}`."
Times = tuple[float, float | None]

LABEL_KEYS = ("emotion", "emo", "labels", "label", "choices")
_LIST = re.compile(r"\[\s*(\{|\]$)")
_EXPECTED = 'expected regions in JSON, as [{"start": 0.5, "end": 2, "label": "anger"}].'


class TimeColumn(NamedTuple):
    name: str  # of its cell in a row
    per_second: float

    def seconds(self, row: Row) -> float | None:
        text = row.cells[self.name]
        if text.lower() in MISSING:
            return None
        try:
            return parse_seconds(text, per_second=self.per_second, decimal_comma=row.decimal_comma)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}.") from error


def time_columns(sheet: Sheet, columns: Mapping[str, str], per_second: float | None) -> dict[str, TimeColumn]:
    """Of `start`, `end` and `duration`. Headings that might be times are used or refused, never ignored."""
    if any(is_absent(columns[role]) for role in ("start", "end") if role in columns):
        return {}
    taken = {heading.lower() for heading in columns.values()}
    clear, doubtful = time_headings([heading for heading in sheet.headings if heading.lower() not in taken])
    chosen = {}
    for role in _ROLES:
        exact = [heading for heading in clear[role] if heading.lower() == role]
        fitting = [columns[role]] if role in columns else exact or clear[role]
        if role == "duration" and ("end" in chosen or "start" not in chosen):
            break
        if len(fitting) > 1:
            raise InputError(
                f"{sheet.origin}: the {role} could be {' or '.join(map(repr, fitting))}. "
                f"Name one under `columns`, as {{{role}: '{fitting[0]}'}}. {IGNORE}"
            )
        if fitting and not is_absent(fitting[0]):
            chosen[role] = fitting[0]
    if not chosen and doubtful["start"] and doubtful["end"]:
        start, end = doubtful["start"][0], doubtful["end"][0]
        raise InputError(
            f"{sheet.origin}: '{start}' and '{end}' look like times. If each row is that part of its file, "
            f"write `columns: {{start: '{start}', end: '{end}'}}`. {IGNORE}"
        )
    names = dict(zip(sheet.headings, sheet.names, strict=True))
    return {
        role: TimeColumn(role if role in columns else names[heading], per_second or _unit(heading, sheet))
        for role, heading in chosen.items()
    }


def time_headings(headings: list[str]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """By role: the headings that say nothing but the role and a unit, and those that say more."""
    clear: dict[str, list[str]] = {role: [] for role in _ROLES}
    doubtful: dict[str, list[str]] = {role: [] for role in _ROLES}
    for heading in headings:
        words = _words(heading) - _FILLERS - _PER_SECOND.keys() - _COUNTS
        for role, spellings in _ROLES.items():
            if words.intersection(spellings.split()) and "date" not in words:
                (clear if len(words) == 1 else doubtful)[role].append(heading)
        if words in ({"from"}, {"von"}, {"to"}, {"bis"}):
            doubtful["start" if words & {"from", "von"} else "end"].append(heading)
    # Beside a duration and no onset, as in NeMo's manifests, the offset is where the part starts.
    if clear["duration"] and not clear["start"] and all("offset" in _words(each) for each in clear["end"]):
        clear["start"], clear["end"] = clear["end"], []
    return clear, doubtful


def units_per_second(heading: str) -> float | None:
    """As the heading says, and 1 if it says nothing. None for samples, frames and the like."""
    words = _words(heading)
    units = {_PER_SECOND[word] for word in words & _PER_SECOND.keys()}
    return None if words & _COUNTS or len(units) > 1 else max(units, default=1.0)


class NoLength(ValueError):
    def __init__(self, start: float, end: float) -> None:
        super().__init__(f"expected 0 <= start < end in seconds, found {start:g} and {end:g}.")
        self.times = start, end


def clip_times(row: Row, times: Mapping[str, TimeColumn]) -> Times:
    """The start and end in seconds; no end means that of the file. A ValueError is for the user."""
    start, end, duration = (times[role].seconds(row) if role in times else None for role in _ROLES)
    if start is not None and duration is not None:
        end = round(start + duration, 9)
    # audformat leaves the end empty for the end of the file.
    open_ended = start == 0 or (start is not None and "day" in row.cells[times["start"].name])
    if (start is None) != (end is None) and not open_ended:
        raise ValueError("give both start and end, or neither for the whole file.")
    if start is not None and end is not None and not 0 <= start < end:
        raise NoLength(start, end)
    return start or 0.0, end


def _words(heading: str) -> set[str]:
    return set(_WORDS.findall(_CLOCK_FORMS.sub(" ", _RUN_TOGETHER.sub(" ", heading).lower())))


def _unit(heading: str, sheet: Sheet) -> float:
    if not (per_second := units_per_second(heading)):
        raise InputError(
            f"{sheet.origin}: '{heading}' does not count in seconds. Say how many of its units make a "
            f"second, as `units_per_second: 16000`. {IGNORE}"
        )
    return per_second


def is_list(cell: str) -> bool:
    return bool(_LIST.match(cell))


def regions_column(sheet: Sheet) -> str | None:
    """The one whose cells list labelled regions, for a table that names no column of emotions."""
    firsts = (
        (name, next((cell for row in sheet.rows if (cell := row.cells[name]) not in ("", "[]")), ""))
        for name in sheet.names
    )
    fitting = [name for name, cell in firsts if is_list(cell) and _has_labels(cell)]
    if len(fitting) > 1:
        raise InputError(
            f"{sheet.origin}: {' and '.join(fitting)} each list regions. "
            f"Name that of the emotions under `columns`, as {{emotion: {fitting[0]}}}."
        )
    return fitting[0] if fitting else None


def regions_in(cell: str) -> list[dict[str, str]]:
    """Each one's `start`, `end`, `emotion` and `text`, and any `speaker`. A ValueError is for the user."""
    try:
        regions = json.loads(cell)
    except (ValueError, RecursionError) as error:
        raise ValueError(_EXPECTED) from error
    if not all(isinstance(region, dict) and region.keys() >= {"start", "end"} for region in regions):
        raise ValueError(_EXPECTED)
    return list(map(_cells, regions))


def _cells(region: Mapping[str, Any]) -> dict[str, str]:
    label = next((region[key] for key in LABEL_KEYS if key in region), None)
    if isinstance(label, list):
        if len(label) > 1:
            raise ValueError(f"the region at {region['start']} has {len(label)} labels. Keep one.")
        label = label[0] if label else None
    cells = {key: cell_text(region[key]) for key in ("start", "end", "speaker", "text") if key in region}
    return {"emotion": cell_text(label), "text": ""} | cells


def _has_labels(cell: str) -> bool:
    try:
        return any(region["emotion"] for region in regions_in(cell))
    except ValueError:
        return False
