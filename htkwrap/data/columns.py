"""Says which of a table's columns is which, as the recipe names them or as their headings suggest.

A row's times may be in columns of some unit, or in one cell that lists a file's timed labels.
"""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from htkwrap.core.errors import InputError
from htkwrap.data.utterance import normalise_gender
from htkwrap.formats.table import MISSING, Row, Sheet, format_cell, normalise_heading, parse_seconds

NO_COLUMN = "none"  # `start: none` says that no column holds the start, whatever the headings suggest
_PLACEHOLDER = re.compile(r"\{(?P<heading>[^{}]+?)(?::0(?P<width>\d)d?)?\}")

SPEAKER_WORDS = "speaker|spkr?|spker|actor|subject|subj|participant|talker|person|proband|sprecher|locuteur"
_EMOTION = re.compile(
    r"ang(er|ry|riness)?|hap(py|piness)?|joy(ful)?|sad(ness)?|neu(t|tral|tralness)?|fea(r|rful)?|afraid|scared"
    r"|dis(gust(ed)?)?|sur(pri[sz]e[d]?)?|calm|bor(ed|edom)|exc(ited|itement)?|fru(strat(ed|ion))?|contempt"
    r"|anxi(ous|ety)|amused|sleep(y|iness)|positive|negative|stress(ed)?|ärger|wut|angst|ekel|freude|trauer"
)
# Headings, without their blanks and underscores, from the surest to the least sure.
_HEADINGS = {
    "path": ["path", "(audio|wav|sound)?(file)?(path|name|id)?", "datei(name)?|clip(name)?|recording"],
    "emotion": [
        "emotion",
        "(gt|gold|true)?emo(tion)?(class|label|category|name)?s?",
        "label|class|category|mood|gefühl",
        ".*vote",
    ],
    "speaker": ["speaker", f"({SPEAKER_WORDS}|user|client)(id|name|no|number|code|label)?", "who|hablante"],
    "gender": ["gender", "(speaker)?(sex|gender)|geschlecht"],
    "text": ["text", "(raw)?text|transcript(ion)?|utterance"],
    "set": ["set", "split(set)?|partition|subset"],
    "arousal": ["arousal", "emoact|activation"],
    "valence": ["valence", "emoval"],
    "dominance": ["dominance", "emodom"],
}


def list_headings(column: str) -> list[str]:
    """List the headings in a template such as `dia{Dialogue}_utt{Utterance:03}.wav`.

    Text without braces is one plain heading.
    """
    if is_absent(column):
        return []
    return [match["heading"] for match in _PLACEHOLDER.finditer(column)] or [column]


def is_absent(column: str) -> bool:
    """Tell whether a recipe says that no column holds this."""
    return normalise_heading(column) in (NO_COLUMN, "")


def can_fill(column: str, names: Collection[str]) -> bool:
    """Tell whether a table with these headings has all that a column or template needs."""
    return all(normalise_heading(heading) in names for heading in list_headings(column))


def fill_cell(column: str, cells: Mapping[str, str]) -> str:
    """Return the text under a heading, or fill in a template. The result is empty if one of its parts is."""
    parts = [cells[normalise_heading(heading)] for heading in list_headings(column)]
    if not parts or not all(parts):
        return ""
    if not _PLACEHOLDER.search(column):
        return parts[0]
    texts = iter(parts)
    return _PLACEHOLDER.sub(lambda match: next(texts).zfill(int(match["width"] or 0)), column)


def map_columns(cells: Mapping[str, str], columns: Mapping[str, str]) -> dict[str, str]:
    """Return the cells under their own headings, and under our names for those columns as well."""
    return {**cells} | {
        name: fill_cell(column, cells) for name, column in columns.items() if can_fill(column, cells)
    }


def guess_columns(cells: dict[str, list[str]]) -> dict[str, str]:
    """Guess the heading for each of our columns, given the cells under every heading."""
    squeezed = {
        heading: re.sub(r"[\W_]", "", heading.lower().removeprefix("data."))
        for heading in cells
        if any(cells[heading])
    }
    columns = {}
    for name, forms in _HEADINGS.items():
        fitting = [
            heading
            for form in forms
            for heading, plain in squeezed.items()
            if plain and re.fullmatch(form, plain)
        ]
        if name == "gender":
            fitting = [
                heading
                for heading in fitting
                if {"female", "male"} & set(map(normalise_gender, cells[heading]))
            ]
        if name == "emotion" and fitting and squeezed[fitting[0]] != name:
            fitting.sort(key=lambda heading: measure_emotion_share(cells[heading]) < 0.4)
        if fitting:
            columns[name] = fitting[0]
    return columns


def measure_emotion_share(values: Collection[str]) -> float:
    """Measure the share of the values that name an emotion, such as `Angry` or `ANG`."""
    return sum(bool(_EMOTION.fullmatch(value.strip().lower())) for value in values) / max(len(values), 1)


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
    """A column of times, with the number of its units in a second."""

    name: str  # of its cell in a row
    per_second: float

    def read_seconds(self, row: Row) -> float | None:
        """Read this column's cell of a row in seconds, or None if it is empty."""
        text = row.cells[self.name]
        if text.lower() in MISSING:
            return None
        try:
            return parse_seconds(text, per_second=self.per_second, decimal_comma=row.decimal_comma)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}.") from error


def find_time_columns(
    sheet: Sheet, columns: Mapping[str, str], per_second: float | None
) -> dict[str, TimeColumn]:
    """Find the columns `start`, `end` and `duration`.

    Headings that might be times are used or refused, never ignored.
    """
    if any(is_absent(columns[role]) for role in ("start", "end") if role in columns):
        return {}
    taken = {heading.lower() for heading in columns.values()}
    clear, doubtful = sort_time_headings(
        [heading for heading in sheet.headings if heading.lower() not in taken]
    )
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
        role: TimeColumn(
            role if role in columns else names[heading], per_second or _require_unit(heading, sheet)
        )
        for role, heading in chosen.items()
    }


def sort_time_headings(headings: list[str]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Sort headings by role, into those that say nothing but the role and a unit, and those that say more."""
    clear: dict[str, list[str]] = {role: [] for role in _ROLES}
    doubtful: dict[str, list[str]] = {role: [] for role in _ROLES}
    for heading in headings:
        words = _split_heading(heading) - _FILLERS - _PER_SECOND.keys() - _COUNTS
        for role, spellings in _ROLES.items():
            if words.intersection(spellings.split()) and "date" not in words:
                (clear if len(words) == 1 else doubtful)[role].append(heading)
        if words in ({"from"}, {"von"}, {"to"}, {"bis"}):
            doubtful["start" if words & {"from", "von"} else "end"].append(heading)
    # Beside a duration and no onset, as in NeMo's manifests, the offset is where the part starts.
    if (
        clear["duration"]
        and not clear["start"]
        and all("offset" in _split_heading(end) for end in clear["end"])
    ):
        clear["start"], clear["end"] = clear["end"], []
    return clear, doubtful


def parse_unit(heading: str) -> float | None:
    """Return how many of a heading's units make a second.

    That is 1 if it names no unit, and None for samples or frames.
    """
    words = _split_heading(heading)
    units = {_PER_SECOND[word] for word in words & _PER_SECOND.keys()}
    return None if words & _COUNTS or len(units) > 1 else max(units, default=1.0)


class NoLength(ValueError):
    """A row ends before it starts."""

    def __init__(self, start: float, end: float) -> None:
        super().__init__(f"expected 0 <= start < end in seconds, found {start:g} and {end:g}.")
        self.times = start, end


def read_clip_times(row: Row, times: Mapping[str, TimeColumn]) -> Times:
    """Read a row's start and end in seconds. No end means that of the file. A ValueError is for the user."""
    start, end, duration = (times[role].read_seconds(row) if role in times else None for role in _ROLES)
    if start is not None and duration is not None:
        end = round(start + duration, 9)
    # audformat leaves the end empty for the end of the file.
    open_ended = start == 0 or (start is not None and "day" in row.cells[times["start"].name])
    if (start is None) != (end is None) and not open_ended:
        raise ValueError("give both start and end, or neither for the whole file.")
    if start is not None and end is not None and not 0 <= start < end:
        raise NoLength(start, end)
    return start or 0.0, end


def _split_heading(heading: str) -> set[str]:
    return set(_WORDS.findall(_CLOCK_FORMS.sub(" ", _RUN_TOGETHER.sub(" ", heading).lower())))


def _require_unit(heading: str, sheet: Sheet) -> float:
    if not (per_second := parse_unit(heading)):
        raise InputError(
            f"{sheet.origin}: '{heading}' does not count in seconds. Say how many of its units make a "
            f"second, as `units_per_second: 16000`. {IGNORE}"
        )
    return per_second


def is_list(cell: str) -> bool:
    """Tell whether a cell holds a list of objects in JSON."""
    return bool(_LIST.match(cell))


def find_regions_column(sheet: Sheet) -> str | None:
    """Find the column whose cells list labelled regions, for a table that names no column of emotions."""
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


def parse_regions(cell: str) -> list[dict[str, str]]:
    """Parse a cell's regions into `start`, `end`, `emotion`, `text` and any `speaker`.

    A ValueError is for the user.
    """
    try:
        regions = json.loads(cell)
    except (ValueError, RecursionError) as error:
        raise ValueError(_EXPECTED) from error
    if not all(isinstance(region, dict) and region.keys() >= {"start", "end"} for region in regions):
        raise ValueError(_EXPECTED)
    return list(map(_region_to_cells, regions))


def _region_to_cells(region: Mapping[str, Any]) -> dict[str, str]:
    label = next((region[key] for key in LABEL_KEYS if key in region), None)
    if isinstance(label, list):
        if len(label) > 1:
            raise ValueError(f"the region at {region['start']} has {len(label)} labels. Keep one.")
        label = label[0] if label else None
    cells = {key: format_cell(region[key]) for key in ("start", "end", "speaker", "text") if key in region}
    return {"emotion": format_cell(label), "text": ""} | cells


def _has_labels(cell: str) -> bool:
    try:
        return any(region["emotion"] for region in parse_regions(cell))
    except ValueError:
        return False
