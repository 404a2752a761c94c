"""A page on which to see and hear what `predict` found. The audio is linked, never embedded."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from htkwrap.audio import duration
from htkwrap.corpora.files import common_folder, relative_path
from htkwrap.report.html import fill
from htkwrap.report.palette import looks
from htkwrap.timing import Span

DIMENSIONS = ("valence", "arousal")
TOUCHING = 1e-3  # seconds by which rounded neighbours may overlap
Row = dict[str, Any]  # without its empty cells

NO_SPEECH = {"no_speech": "#8a8a8a"}
USUAL_RANGES = {"valence": [-1.0, 1.0], "arousal": [0.0, 1.0]}


class Stretch(NamedTuple):
    start: float
    end: float
    value: str | float  # a label, or a number
    probability: float | None = None

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else f"{self.value:.2f}"


class Track(NamedTuple):
    """One task or dimension of one voice. Its stretches are in order and do not overlap."""

    task: str
    voice: str  # the speaker and the channel, where they are known
    stretches: list[Stretch]
    derived: bool  # it places another track's stretches in the valence-arousal space

    @property
    def name(self) -> str:
        return f"{self.task} ({self.voice})" if self.voice else self.task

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


def _tracks(rows: Sequence[Row], seconds: float) -> list[Track]:
    found: dict[tuple[str, str, bool], list[Stretch]] = {}
    for row in rows:
        channel = f"channel {int(row['channel'])}" if "channel" in row else ""
        voice = ", ".join(filter(None, [str(row.get("speaker", "")), channel]))
        start, end = float(row.get("start", 0)), min(float(row.get("end", seconds)), seconds)
        own = next((row[name] for name in ("value", "predicted", "label") if name in row), "")
        found.setdefault((row.get("task", "emotion"), voice, False), []).append(
            Stretch(start, end, own, row.get("probability"))
        )
        for name in DIMENSIONS:
            if name in row:
                found.setdefault((name, voice, True), []).append(Stretch(start, end, float(row[name])))
    return [
        Track(f"{task} #{number}" if number > 1 else task, voice, lane, derived)
        for (task, voice, derived), stretches in found.items()
        for number, lane in enumerate(_lanes(stretches), 1)
    ]


def _lanes(stretches: Sequence[Stretch]) -> list[list[Stretch]]:
    """A table's timed rows may overlap, which a tier cannot hold."""
    lanes: list[list[Stretch]] = []
    for stretch in sorted(stretches, key=lambda each: each[:2]):
        if lane := next((lane for lane in lanes if lane[-1].end <= stretch.start + TOUCHING), None):
            lane.append(stretch._replace(start=max(stretch.start, lane[-1].end)))
        else:
            lanes.append([stretch])
    return lanes


class Scale(NamedTuple):
    low: float
    high: float

    def height(self, value: float) -> float:
        """In percent of a track, clear of its edges."""
        return 10 + 80 * (value - self.low) / (self.high - self.low) if self.high > self.low else 50


def timeline_page(recordings: Sequence[Timeline], system: str, folder: Path) -> str:
    """`folder` is where the page will lie."""
    tracks = [track for recording in recordings for track in recording.tracks]
    labels = {each.value for track in tracks for each in track.stretches if isinstance(each.value, str)}
    colours = {label: look["color"] for label, look in looks(sorted(labels - set(NO_SPEECH))).items()}
    return fill(
        "timeline",
        title=recordings[0].path.name if len(recordings) == 1 else f"{len(recordings)} recordings",
        system=system,
        recordings=recordings,
        colours=colours | NO_SPEECH,
        scales=_scales(tracks),
        addresses=lambda path: [path.resolve().as_uri(), relative_url(path, folder)],
        shares=_shares,
        clock=clock,
    )


def relative_url(audio: Path, folder: Path) -> str:
    """It holds when the audio and the folder are moved together."""
    audio, folder = audio.resolve(), folder.resolve()
    if not common_folder([audio, folder]):
        return audio.as_uri()
    url = quote(os.fsencode(relative_path(audio, folder)))
    return url if url.startswith("../") else f"./{url}"


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _scales(tracks: Sequence[Track]) -> dict[str, Scale]:
    """One for each numeric task, the same for all voices."""
    values: dict[str, list[float]] = {}
    for track in tracks:
        values.setdefault(track.task, []).extend(
            each.value for each in track.stretches if not isinstance(each.value, str)
        )
    scales = {}
    for task, own in values.items():
        usual = USUAL_RANGES.get(task, [])
        if own:
            # A rating of that name may be on a scale of its own, such as 1 to 5.
            shown = own + usual if usual and min(own) <= usual[-1] else own
            scales[task] = Scale(min(shown), max(shown))
    return scales


def _shares(track: Track) -> list[tuple[str, float]]:
    """Of the track's labelled time, in percent, the largest first."""
    seconds: Counter[str] = Counter()
    for stretch in track.stretches:
        seconds[stretch.text] += round(1000 * (stretch.end - stretch.start))
    return [(label, 100 * own / max(seconds.total(), 1)) for label, own in seconds.most_common()]
