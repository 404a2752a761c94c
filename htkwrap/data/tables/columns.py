"""Which of a table's columns is which: as the recipe names them, or as their headings suggest."""

import re
from collections.abc import Collection, Mapping

from htkwrap.data.utterance import gender_name
from htkwrap.formats.table import heading_name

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


def headings_in(column: str) -> list[str]:
    """Those of a template such as `dia{Dialogue}_utt{Utterance:03}.wav`, or the one that it is."""
    if is_absent(column):
        return []
    return [match["heading"] for match in _PLACEHOLDER.finditer(column)] or [column]


def is_absent(column: str) -> bool:
    return heading_name(column) in (NO_COLUMN, "")


def is_served(column: str, names: Collection[str]) -> bool:
    return all(heading_name(heading) in names for heading in headings_in(column))


def cell_of(column: str, cells: Mapping[str, str]) -> str:
    """The text under a heading, or a template filled in. It is empty if one of its parts is."""
    parts = [cells[heading_name(heading)] for heading in headings_in(column)]
    if not parts or not all(parts):
        return ""
    if not _PLACEHOLDER.search(column):
        return parts[0]
    texts = iter(parts)
    return _PLACEHOLDER.sub(lambda match: next(texts).zfill(int(match["width"] or 0)), column)


def with_columns(cells: Mapping[str, str], columns: Mapping[str, str]) -> dict[str, str]:
    """The cells under their own headings, and under our names too where they can be filled."""
    return {**cells} | {
        name: cell_of(column, cells) for name, column in columns.items() if is_served(column, cells)
    }


def by_heading(cells: dict[str, list[str]]) -> dict[str, str]:
    """The heading for each of our columns, from the cells under each."""
    squeezed = {
        heading: re.sub(r"[\W_]", "", heading.lower().removeprefix("data."))
        for heading in cells
        if any(cells[heading])
    }
    columns = {}
    for name, forms in _HEADINGS.items():
        fitting = [
            each for form in forms for each, plain in squeezed.items() if plain and re.fullmatch(form, plain)
        ]
        if name == "gender":
            fitting = [each for each in fitting if {"female", "male"} & set(map(gender_name, cells[each]))]
        if name == "emotion" and fitting and squeezed[fitting[0]] != name:
            fitting.sort(key=lambda heading: emotion_share(cells[heading]) < 0.4)
        if fitting:
            columns[name] = fitting[0]
    return columns


def emotion_share(values: Collection[str]) -> float:
    """Of values that name an emotion, such as `Angry` or `ANG`."""
    return sum(bool(_EMOTION.fullmatch(value.strip().lower())) for value in values) / max(len(values), 1)
