"""Arranges predictions as tracks for each voice, and writes the page on which to see and hear them."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd
import soundfile

from htkwrap import audio
from htkwrap.audio import measure_duration
from htkwrap.audio.recordings import read_version
from htkwrap.core.timing import Span
from htkwrap.data.files import find_common_folder, make_relative
from htkwrap.report.html import fill_template
from htkwrap.report.palette import choose_looks

DIMENSIONS = ("valence", "arousal")
TEXT = "text"
TOUCHING = 1e-3  # seconds by which rounded neighbours may overlap
Row = dict[str, Any]  # without its empty cells

NO_SPEECH = {"no_speech": "#8a8a8a"}
DOUBTFUL = 0.5  # a lower probability
SIDE_RATE = 16000  # Hz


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
    masked: bool = False  # by another voice, for most of its length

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
        return [Span(stretch.start, stretch.end, stretch.text) for stretch in self.stretches]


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


def list_classes(table: pd.DataFrame) -> list[str]:
    """List all classes that the model knows, whether or not it found them."""
    return sorted({name.partition("_")[2] for name in table if name.startswith(("p_", "score_"))})


def _make_tracks(rows: Sequence[Row], seconds: float) -> list[Track]:
    by_voice: dict[Voice, dict[tuple[str, bool], list[Bar]]] = {}
    for row in rows:
        bars = by_voice.setdefault(Voice(str(row.get("speaker", "")), int(row.get("channel", 0)) or None), {})
        start, end = float(row.get("start", 0)), min(float(row.get("end", seconds)), seconds)
        value = next((row[name] for name in ("value", "predicted", "label") if name in row), "")
        marks = bool(row.get("familiar", True)), bool(row.get("overlap")), bool(row.get("masked"))
        bars.setdefault((row.get("task", "emotion"), False), []).append(
            Bar(start, end, value, row.get("probability"), *marks)
        )
        for name in DIMENSIONS:
            if name in row:
                bars.setdefault((name, True), []).append(Bar(start, end, float(row[name]), None, *marks))
        if TEXT in row and row.get("task") == rows[0].get("task"):
            bars.setdefault((TEXT, True), []).append(Bar(start, end, row[TEXT]))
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


class Scale(NamedTuple):
    """The range of a numeric track."""

    low: float
    high: float

    def height(self, value: float) -> float:
        """Place a value in its track, in percent of the height and clear of the edges."""
        return 10 + 80 * (value - self.low) / (self.high - self.low) if self.high > self.low else 50


class StretchDetails(NamedTuple):
    """All that is known of one voice's stretch."""

    start: float
    end: float
    facts: str
    words: str


def render_page(
    recordings: Sequence[Timeline], system: str, classes: Sequence[str], page: Path, rate_is_arousal: bool
) -> tuple[bytes, dict[Path, bytes]]:
    """Render the page, and the sides of calls that are not yet beside it.

    A browser lets no page take one channel out of a local file, so each side needs a file of its own.
    """
    tracks = [track for recording in recordings for track in _list_drawn_tracks(recording)]
    labels = {
        stretch.value for track in tracks for stretch in track.stretches if isinstance(stretch.value, str)
    }
    colours = {
        label: look["color"]
        for label, look in choose_looks(sorted({*classes, *labels} - set(NO_SPEECH))).items()
    }
    tasks = list(dict.fromkeys(track.task for track in tracks if not track.numeric))
    titles = {track.task: track.task for track in tracks} | dict.fromkeys(tasks[:1], "emotion")
    titles |= {task: f"emotion, {task}" for task in tasks[1:]} | (
        {"arousal": "speaking rate"} if rate_is_arousal else {}
    )
    sides = {recording.path: _name_side_files(recording, page) for recording in recordings}
    text = fill_template(
        "timeline",
        title=recordings[0].path.name if len(recordings) == 1 else f"{len(recordings)} recordings",
        system=system,
        recordings=recordings,
        drawn=_list_drawn_tracks,
        titles=titles,
        colours=colours | NO_SPEECH,
        scales=_choose_scales(tracks, rate_is_arousal),
        addresses=lambda path: [path.resolve().as_uri(), make_relative_url(path, page.parent)],
        sides=lambda path: {
            channel: make_relative_url(file, page.parent) for channel, file in sides[path].items()
        },
        readings=lambda recording: _describe_stretches(recording, titles),
        doubtful=DOUBTFUL,
        rate_is_arousal=rate_is_arousal,
        shares=_compute_shares,
        clock=format_clock,
    )
    new = {
        file: _encode_side(path, channel)
        for path, files in sides.items()
        for channel, file in files.items()
        if not file.exists()
    }
    return text.encode(), new


def make_relative_url(audio: Path, folder: Path) -> str:
    """Make a link from a folder to the audio, which holds when both are moved together."""
    audio, folder = audio.resolve(), folder.resolve()
    if not find_common_folder([audio, folder]):
        return audio.as_uri()
    url = quote(os.fsencode(make_relative(audio, folder)))
    return url if url.startswith("../") else f"./{url}"


def format_clock(seconds: float) -> str:
    """Print seconds as minutes, seconds and tenths."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _list_drawn_tracks(recording: Timeline) -> list[Track]:
    return [track for track in recording.tracks if (track.task, track.derived) != (TEXT, True)]


def _name_side_files(recording: Timeline, page: Path) -> dict[int, Path]:
    """Name each side's file by its content.

    A file that is there already then need not be written, and nothing is replaced.
    """
    channels = sorted({track.voice.channel for track in recording.tracks if track.voice.channel})
    name = f"{recording.path.stem[:60]}.{read_version(recording.path)[:12]}" if channels else ""
    return {channel: page.with_name(f"{page.stem}_sides") / f"{name}.{channel}.flac" for channel in channels}


def _encode_side(path: Path, channel: int) -> bytes:
    with soundfile.SoundFile(content := BytesIO(), "w", SIDE_RATE, 1, format="FLAC") as file:
        for block in audio.stream([audio.Clip(path, channel=channel - 1)], SIDE_RATE):
            file.write(block)
    return content.getvalue()


def _describe_stretches(recording: Timeline, titles: dict[str, str]) -> list[StretchDetails]:
    voices: dict[tuple[Voice, int], list[Track]] = {}
    for track in recording.tracks:
        voices.setdefault((track.voice, track.lane), []).append(track)
    readings = []
    for (voice, _), (first, *others) in voices.items():
        for stretch in first.stretches:
            simultaneous = [
                (track, bar)
                for track in others
                if (bar := _find_bar_at(track, (stretch.start + stretch.end) / 2))
            ]
            facts = [
                _describe_bar(bar, titles[track.task])
                for track, bar in [(first, stretch), *simultaneous]
                if track.task != TEXT
            ]
            marks = (["unfamiliar"] if not stretch.familiar else []) + (
                ["overlapped"] if stretch.overlap else []
            )
            words = next((bar.text for track, bar in simultaneous if track.task == TEXT), "")
            line = (f"{voice.name}: " if voice.name else "") + " \N{MIDDLE DOT} ".join([*facts, *marks])
            readings.append(StretchDetails(stretch.start, stretch.end, line, words))
    return sorted(readings)


def _find_bar_at(track: Track, time: float) -> Bar | None:
    index = bisect_right(track.stretches, time, key=lambda bar: bar.start) - 1
    return track.stretches[index] if index >= 0 and time <= track.stretches[index].end else None


def _describe_bar(stretch: Bar, title: str) -> str:
    if not isinstance(stretch.value, str):
        return f"{title} {stretch.text}"
    return stretch.text + ("" if stretch.probability is None else f", probability {stretch.probability:.2f}")


def _choose_scales(tracks: Sequence[Track], rate_is_arousal: bool) -> dict[str, Scale]:
    """Choose a scale for each numeric task, the same for all voices."""
    values: dict[str, list[float]] = {}
    for track in filter(lambda track: track.numeric, tracks):
        values.setdefault(track.task, []).extend(float(stretch.value) for stretch in track.stretches)
    scales = {}
    for task, of_task in values.items():
        # A rating of that name may be on a scale of its own, such as 1 to 5.
        if task in DIMENSIONS and min(of_task) <= 1:
            of_task = [*of_task, 0.0 if task == "arousal" and rate_is_arousal else -1.0, 1.0]
        scales[task] = Scale(min(of_task), max(of_task))
    return scales


def _compute_shares(track: Track) -> list[tuple[str, float]]:
    """Give each label's percentage of the time that no other voice masks, the largest first."""
    seconds: Counter[str] = Counter()
    for stretch in track.stretches:
        if not stretch.masked:
            seconds[stretch.text] += round(1000 * (stretch.end - stretch.start))
    return [(label, 100 * time / max(seconds.total(), 1)) for label, time in seconds.most_common()]
