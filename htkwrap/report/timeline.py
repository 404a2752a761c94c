"""Arranges predictions as tracks for each voice, as the page, Praat, ELAN and Audacity show them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from htkwrap.audio import measure_duration
from htkwrap.core.timing import Span
from htkwrap.data.files import find_common_folder, make_relative
from htkwrap.formats.tiers import UNCHECKED
from htkwrap.model.predictions import NO_SPEECH

DIMENSIONS = ("valence", "arousal")
TEXT = "text"
TOUCHING = 1e-3  # seconds by which rounded neighbours may overlap
Row = dict[str, Any]  # without its empty cells


class Voice(NamedTuple):
    """One speaker, or one side of a call."""

    speaker: str = ""
    channel: int | None = None  # from 1

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.speaker, (f"channel {self.channel}" if self.channel else "")]))


class Bar(NamedTuple):
    """A stretch of time in the timeline, with the label or number that colours it."""

    start: float
    end: float
    value: str | float  # a label, or a number
    probability: float | None = None
    familiar: bool = True
    overlap: bool = False
    predicted: str | None = None  # the model's label, where `value` is a listener's
    guessed: bool = False  # of words: they were shared out over the stretches of a turn

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else f"{self.value:.2f}"


class Track(NamedTuple):
    """One task or dimension of one voice. Its stretches are in order and do not overlap."""

    task: str
    voice: Voice
    stretches: list[Bar]
    derived: bool  # it says more of another track's stretches: their words, valence or arousal
    lane: int = 1

    @property
    def name(self) -> str:
        return (
            self.task
            + (f" #{self.lane}" if self.lane > 1 else "")
            + (f" ({self.voice.name})" if self.voice.name else "")
        )

    @property
    def numeric(self) -> bool:
        return any(not isinstance(stretch.value, str) for stretch in self.stretches)

    @property
    def spans(self) -> list[Span]:
        """Its stretches for an annotation file. A model's label is marked, so that it never seems true."""
        spans = []
        for bar in self.stretches:
            is_guess = not (self.derived or self.numeric) and bar.predicted is None and bar.value != NO_SPEECH
            spans.append(Span(bar.start, bar.end, bar.text + (UNCHECKED if is_guess else "")))
        return spans


class Timeline(NamedTuple):
    """All tracks of one recording."""

    path: Path
    seconds: float
    tracks: list[Track]


def table_to_timelines(table: pd.DataFrame) -> list[Timeline]:
    """Make a timeline of each recording in a table of predictions, unless it could not be predicted."""
    files: dict[str, list[Row]] = {}
    for record in table.to_dict("records"):
        row = {column: cell for column, cell in record.items() if pd.notna(cell) and cell != ""}
        if "problem" not in row:
            files.setdefault(row["file"], []).append(row)
    lengths = {file: measure_duration(Path(file)) for file in files}
    return [
        Timeline(Path(file), lengths[file], _make_tracks(rows, lengths[file])) for file, rows in files.items()
    ]


def _make_tracks(rows: Sequence[Row], seconds: float) -> list[Track]:
    by_voice: dict[Voice, dict[tuple[str, bool], list[Bar]]] = {}
    for row in rows:
        bars = by_voice.setdefault(Voice(str(row.get("speaker", "")), int(row.get("channel", 0)) or None), {})
        start, end = float(row.get("start", 0)), min(float(row.get("end", seconds)), seconds)
        value = next((row[name] for name in ("value", "predicted", "label") if name in row), "")
        marks = bool(row.get("familiar", True)), bool(row.get("overlap"))
        bar = Bar(start, end, value, row.get("probability"), *marks)
        if "checked" in row:
            bar = bar._replace(value=row["checked"], predicted=value)
        bars.setdefault((row.get("task", "emotion"), False), []).append(bar)
        for name in DIMENSIONS:
            if name in row:
                bars.setdefault((name, True), []).append(Bar(start, end, float(row[name]), None, *marks))
        if TEXT in row and row.get("task") == rows[0].get("task"):
            bars.setdefault((TEXT, True), []).append(
                Bar(start, end, row[TEXT], guessed=bool(row.get("text_guessed")))
            )
    return [
        Track(task, voice, lane, derived, number)
        for voice, bars in by_voice.items()
        for (task, derived), stretches in sorted(bars.items(), key=lambda entry: entry[0] == (TEXT, True))
        for number, lane in enumerate(_split_into_lanes(_drop_labels_among_numbers(stretches)), 1)
    ]


def _drop_labels_among_numbers(stretches: Sequence[Bar]) -> Sequence[Bar]:
    """Drop `no_speech` from a track of numbers."""
    return [stretch for stretch in stretches if not isinstance(stretch.value, str)] or stretches


def _split_into_lanes(stretches: Sequence[Bar]) -> list[list[Bar]]:
    """Spread stretches over lanes. A table's timed rows may overlap, which one tier cannot hold."""
    lanes: list[list[Bar]] = []
    for stretch in sorted(stretches, key=lambda bar: bar[:2]):
        if lane := next((lane for lane in lanes if lane[-1].end <= stretch.start + TOUCHING), None):
            lane.append(stretch._replace(start=max(stretch.start, lane[-1].end)))
        else:
            lanes.append([stretch])
    return lanes


def make_relative_url(audio: Path, folder: Path) -> str:
    """Make a link from a folder to the audio, which holds when both are moved together."""
    audio, folder = audio.resolve(), folder.resolve()
    if not find_common_folder([audio, folder]):
        return audio.as_uri()
    url = quote(os.fsencode(make_relative(audio, folder)))
    return url if url.startswith("../") else f"./{url}"
