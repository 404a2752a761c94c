"""What `predict` found, as tracks for each voice, and the page on which to see and hear them."""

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
from htkwrap.audio import duration
from htkwrap.audio.recordings import file_version
from htkwrap.core.timing import Span
from htkwrap.data.files import common_folder, relative_path
from htkwrap.report.html import fill
from htkwrap.report.palette import looks

DIMENSIONS = ("valence", "arousal")
TEXT = "text"
TOUCHING = 1e-3  # seconds by which rounded neighbours may overlap
Row = dict[str, Any]  # without its empty cells

NO_SPEECH = {"no_speech": "#8a8a8a"}
DOUBTFUL = 0.5  # a lower probability
SIDE_RATE = 16000  # Hz


class Voice(NamedTuple):
    speaker: str = ""
    channel: int | None = None  # from 1

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.speaker, f"channel {self.channel}" * bool(self.channel)]))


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
            self.task + f" #{self.lane}" * (self.lane > 1) + f" ({self.voice.name})" * bool(self.voice.name)
        )

    @property
    def numeric(self) -> bool:
        return any(not isinstance(stretch.value, str) for stretch in self.stretches)

    @property
    def spans(self) -> list[Span]:
        return [Span(stretch.start, stretch.end, stretch.text) for stretch in self.stretches]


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
    found: dict[Voice, dict[tuple[str, bool], list[Bar]]] = {}
    for row in rows:
        own = found.setdefault(Voice(str(row.get("speaker", "")), int(row.get("channel", 0)) or None), {})
        start, end = float(row.get("start", 0)), min(float(row.get("end", seconds)), seconds)
        value = next((row[name] for name in ("value", "predicted", "label") if name in row), "")
        marks = bool(row.get("familiar", True)), bool(row.get("overlap")), bool(row.get("masked"))
        own.setdefault((row.get("task", "emotion"), False), []).append(
            Bar(start, end, value, row.get("probability"), *marks)
        )
        for name in DIMENSIONS:
            if name in row:
                own.setdefault((name, True), []).append(Bar(start, end, float(row[name]), None, *marks))
        if TEXT in row and row.get("task") == rows[0].get("task"):
            own.setdefault((TEXT, True), []).append(Bar(start, end, row[TEXT]))
    return [
        Track(task, voice, lane, derived, number)
        for voice, own in found.items()
        for (task, derived), stretches in sorted(own.items(), key=lambda each: each[0] == (TEXT, True))
        for number, lane in enumerate(_lanes(_of_one_kind(stretches)), 1)
    ]


def _of_one_kind(stretches: Sequence[Bar]) -> Sequence[Bar]:
    """Numbers go without `no_speech`."""
    return [stretch for stretch in stretches if not isinstance(stretch.value, str)] or stretches


def _lanes(stretches: Sequence[Bar]) -> list[list[Bar]]:
    """A table's timed rows may overlap, which a tier cannot hold."""
    lanes: list[list[Bar]] = []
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


class StretchDetails(NamedTuple):
    """All that is known of one voice's stretch."""

    start: float
    end: float
    facts: str
    words: str


def page_files(
    recordings: Sequence[Timeline], system: str, classes: Sequence[str], page: Path, rate_is_arousal: bool
) -> tuple[bytes, dict[Path, bytes]]:
    """The page, and the sides of calls that are not yet beside it.

    A browser lets no page take one channel out of a local file, so each side needs a file of its own.
    """
    tracks = [track for recording in recordings for track in _drawn(recording)]
    labels = {
        stretch.value for track in tracks for stretch in track.stretches if isinstance(stretch.value, str)
    }
    colours = {
        label: look["color"] for label, look in looks(sorted({*classes, *labels} - set(NO_SPEECH))).items()
    }
    tasks = list(dict.fromkeys(track.task for track in tracks if not track.numeric))
    titles = {track.task: track.task for track in tracks} | dict.fromkeys(tasks[:1], "emotion")
    titles |= {task: f"emotion, {task}" for task in tasks[1:]} | (
        {"arousal": "speaking rate"} if rate_is_arousal else {}
    )
    sides = {recording.path: _sides(recording, page) for recording in recordings}
    text = fill(
        "timeline",
        title=recordings[0].path.name if len(recordings) == 1 else f"{len(recordings)} recordings",
        system=system,
        recordings=recordings,
        drawn=_drawn,
        titles=titles,
        colours=colours | NO_SPEECH,
        scales=_scales(tracks, rate_is_arousal),
        addresses=lambda path: [path.resolve().as_uri(), relative_url(path, page.parent)],
        sides=lambda path: {
            channel: relative_url(file, page.parent) for channel, file in sides[path].items()
        },
        readings=lambda recording: _readings(recording, titles),
        doubtful=DOUBTFUL,
        rate_is_arousal=rate_is_arousal,
        shares=_shares,
        clock=clock,
    )
    new = {
        file: _side(path, channel)
        for path, own in sides.items()
        for channel, file in own.items()
        if not file.exists()
    }
    return text.encode(), new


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


def _drawn(recording: Timeline) -> list[Track]:
    return [track for track in recording.tracks if (track.task, track.derived) != (TEXT, True)]


def _sides(recording: Timeline, page: Path) -> dict[int, Path]:
    """Named by their content, so that one which is there need not be written, and replaces nothing."""
    channels = sorted({track.voice.channel for track in recording.tracks if track.voice.channel})
    name = f"{recording.path.stem[:60]}.{file_version(recording.path)[:12]}" if channels else ""
    return {channel: page.with_name(f"{page.stem}_sides") / f"{name}.{channel}.flac" for channel in channels}


def _side(path: Path, channel: int) -> bytes:
    with soundfile.SoundFile(content := BytesIO(), "w", SIDE_RATE, 1, format="FLAC") as file:
        for block in audio.stream([audio.Clip(path, channel=channel - 1)], SIDE_RATE):
            file.write(block)
    return content.getvalue()


def _readings(recording: Timeline, titles: dict[str, str]) -> list[StretchDetails]:
    voices: dict[tuple[Voice, int], list[Track]] = {}
    for track in recording.tracks:
        voices.setdefault((track.voice, track.lane), []).append(track)
    readings = []
    for (voice, _), (first, *others) in voices.items():
        for stretch in first.stretches:
            found = [
                (track, each) for track in others if (each := _at(track, (stretch.start + stretch.end) / 2))
            ]
            facts = [
                _fact(each, titles[track.task])
                for track, each in [(first, stretch), *found]
                if track.task != TEXT
            ]
            marks = ["unfamiliar"] * (not stretch.familiar) + ["overlapped"] * stretch.overlap
            words = next((each.text for track, each in found if track.task == TEXT), "")
            line = f"{voice.name}: " * bool(voice.name) + " \N{MIDDLE DOT} ".join([*facts, *marks])
            readings.append(StretchDetails(stretch.start, stretch.end, line, words))
    return sorted(readings)


def _at(track: Track, time: float) -> Bar | None:
    place = bisect_right(track.stretches, time, key=lambda each: each.start) - 1
    return track.stretches[place] if place >= 0 and time <= track.stretches[place].end else None


def _fact(stretch: Bar, title: str) -> str:
    if not isinstance(stretch.value, str):
        return f"{title} {stretch.text}"
    return stretch.text + ("" if stretch.probability is None else f", probability {stretch.probability:.2f}")


def _scales(tracks: Sequence[Track], rate_is_arousal: bool) -> dict[str, Scale]:
    """One for each numeric task, the same for all voices."""
    values: dict[str, list[float]] = {}
    for track in filter(lambda track: track.numeric, tracks):
        values.setdefault(track.task, []).extend(float(stretch.value) for stretch in track.stretches)
    scales = {}
    for task, own in values.items():
        # A rating of that name may be on a scale of its own, such as 1 to 5.
        if task in DIMENSIONS and min(own) <= 1:
            own = [*own, 0.0 if task == "arousal" and rate_is_arousal else -1.0, 1.0]
        scales[task] = Scale(min(own), max(own))
    return scales


def _shares(track: Track) -> list[tuple[str, float]]:
    """Give each label's percentage of the time that no other voice masks, the largest first."""
    seconds: Counter[str] = Counter()
    for stretch in track.stretches:
        if not stretch.masked:
            seconds[stretch.text] += round(1000 * (stretch.end - stretch.start))
    return [(label, 100 * own / max(seconds.total(), 1)) for label, own in seconds.most_common()]
