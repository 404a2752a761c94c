"""What `predict` found, as tracks of stretches for each voice in each recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from htkwrap.audio import duration
from htkwrap.timing import Span

DIMENSIONS = ("valence", "arousal")
TEXT = "text"
TOUCHING = 1e-3  # seconds by which rounded neighbours may overlap
Row = dict[str, Any]  # without its empty cells


class Voice(NamedTuple):
    speaker: str = ""
    channel: int | None = None  # from 1

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.speaker, f"channel {self.channel}" * bool(self.channel)]))


class Stretch(NamedTuple):
    start: float
    end: float
    value: str | float  # a label, or a number
    probability: float | None = None
    familiar: bool = True
    overlap: bool = False
    masked: bool = False  # by another voice, for most of its length

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else f"{self.value:.2f}"


class Track(NamedTuple):
    """One task or dimension of one voice. Its stretches are in order and do not overlap."""

    task: str
    voice: Voice
    stretches: list[Stretch]
    derived: bool  # it says more of another track's stretches: their words, valence or arousal
    lane: int = 1

    @property
    def name(self) -> str:
        return (
            self.task + f" #{self.lane}" * (self.lane > 1) + f" ({self.voice.name})" * bool(self.voice.name)
        )

    @property
    def numeric(self) -> bool:
        return any(not isinstance(each.value, str) for each in self.stretches)

    @property
    def spans(self) -> list[Span]:
        return [Span(each.start, each.end, each.text) for each in self.stretches]


class Timeline(NamedTuple):
    path: Path
    seconds: float
    tracks: list[Track]


def timelines_of(table: pd.DataFrame) -> list[Timeline]:
    """Those that could be predicted."""
    files: dict[str, list[Row]] = {}
    for record in table.to_dict("records"):
        row = {column: cell for column, cell in record.items() if pd.notna(cell) and cell != ""}
        if "problem" not in row:
            files.setdefault(row["file"], []).append(row)
    lengths = {file: duration(Path(file)) for file in files}
    return [Timeline(Path(file), lengths[file], _tracks(rows, lengths[file])) for file, rows in files.items()]


def classes_in(table: pd.DataFrame) -> list[str]:
    """All that the model knows, whether or not it found them."""
    return sorted({name.partition("_")[2] for name in table if name.startswith(("p_", "score_"))})


def _tracks(rows: Sequence[Row], seconds: float) -> list[Track]:
    found: dict[Voice, dict[tuple[str, bool], list[Stretch]]] = {}
    for row in rows:
        own = found.setdefault(Voice(str(row.get("speaker", "")), int(row.get("channel", 0)) or None), {})
        start, end = float(row.get("start", 0)), min(float(row.get("end", seconds)), seconds)
        value = next((row[name] for name in ("value", "predicted", "label") if name in row), "")
        marks = bool(row.get("familiar", True)), bool(row.get("overlap")), bool(row.get("masked"))
        own.setdefault((row.get("task", "emotion"), False), []).append(
            Stretch(start, end, value, row.get("probability"), *marks)
        )
        for name in DIMENSIONS:
            if name in row:
                own.setdefault((name, True), []).append(Stretch(start, end, float(row[name]), None, *marks))
        if TEXT in row and row.get("task") == rows[0].get("task"):
            own.setdefault((TEXT, True), []).append(Stretch(start, end, row[TEXT]))
    return [
        Track(task, voice, lane, derived, number)
        for voice, own in found.items()
        for (task, derived), stretches in sorted(own.items(), key=lambda each: each[0] == (TEXT, True))
        for number, lane in enumerate(_lanes(_of_one_kind(stretches)), 1)
    ]


def _of_one_kind(stretches: Sequence[Stretch]) -> Sequence[Stretch]:
    """Numbers go without `no_speech`."""
    return [each for each in stretches if not isinstance(each.value, str)] or stretches


def _lanes(stretches: Sequence[Stretch]) -> list[list[Stretch]]:
    """A table's timed rows may overlap, which a tier cannot hold."""
    lanes: list[list[Stretch]] = []
    for stretch in sorted(stretches, key=lambda each: each[:2]):
        if lane := next((lane for lane in lanes if lane[-1].end <= stretch.start + TOUCHING), None):
            lane.append(stretch._replace(start=max(stretch.start, lane[-1].end)))
        else:
            lanes.append([stretch])
    return lanes
