"""Writes the page on which to see, hear and check predictions."""

from bisect import bisect_right
from collections.abc import Sequence
from hashlib import sha256
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
import soundfile

from htkwrap import audio
from htkwrap.audio.recordings import read_version
from htkwrap.core.words import join_with_and
from htkwrap.data.emotions import list_spellings
from htkwrap.data.files import shorten_paths
from htkwrap.model.predictions import NO_SPEECH
from htkwrap.model.summary import ALL_VOICES
from htkwrap.recordings.checks import OTHER
from htkwrap.report.html import fill_template
from htkwrap.report.palette import choose_looks
from htkwrap.report.timeline import DIMENSIONS, TEXT, Bar, Row, Timeline, Track, Voice, make_relative_url

SILENT_GREY = "#8a8a8a"
DOUBTFUL = 0.5  # a lower probability
SIDE_RATE = 16000  # Hz


class PageContext(NamedTuple):
    """What a page shows beside the predictions."""

    summary: pd.DataFrame | None = None
    agreement: pd.DataFrame | None = None
    model: Path | None = None  # its folder, which a file of checks names for `htkwrap new`


NO_CONTEXT = PageContext()


class TableFacts(NamedTuple):
    """What every page takes from the whole table of predictions. It is gathered once for all pages."""

    system: str
    classes: list[str]
    classes_by_task: dict[str, list[str]]
    calm_classes: set[str]  # which count as neutral
    rate_is_arousal: bool
    has_guessed_words: bool
    summary_rows: dict[Path, list[Row]]  # by recording

    @classmethod
    def gather(cls, table: pd.DataFrame, summary: pd.DataFrame | None) -> Self:
        summary_rows: dict[Path, list[Row]] = {}
        for row in [] if summary is None else summary.to_dict("records"):
            summary_rows.setdefault(Path(row["file"]), []).append(row)
        by_task = table.groupby("task") if "task" in table else [("emotion", table)]
        return cls(
            system=str(table["system"].iloc[0]),
            classes=_list_classes(table),
            classes_by_task={task: _list_classes(rows) for task, rows in by_task},
            calm_classes={NO_SPEECH, *list_spellings("neutral"), *_list_calm_classes(table)},
            rate_is_arousal=table.attrs.get("arousal") == "speaking_rate",
            has_guessed_words="text_guessed" in table,
            summary_rows=summary_rows,
        )


class Scale(NamedTuple):
    """The range of a numeric track."""

    low: float
    high: float

    def height(self, value: float) -> float:
        """Place a value in its track, in percent of the height and clear of the edges."""
        return 10 + 80 * (value - self.low) / (self.high - self.low) if self.high > self.low else 50


class ListedStretch(NamedTuple):
    """All that is known of one voice's stretch, for its row in the list."""

    bar: Bar  # of the first task
    voice: Voice
    facts: str
    words: Bar | None
    lot: str  # the sample takes the stretches in the order of their lots. Empty if there is nothing to check.


class Person(NamedTuple):
    """One row of the summary, as the page shows it."""

    name: str
    seconds: float
    shares: dict[str, float]  # the largest first
    means: dict[str, float]


def render_page(
    recordings: Sequence[Timeline], facts: TableFacts, context: PageContext, page: Path
) -> tuple[bytes, dict[Path, bytes]]:
    """Render the page of some of a table's recordings, and the sides of calls that are not yet beside it.

    A browser lets no page take one channel out of a local file, so each side needs a file of its own.
    """
    tracks = [track for recording in recordings for track in _list_shown_tracks(recording)]
    labels = {bar.value for track in tracks for bar in track.stretches if isinstance(bar.value, str)}
    looks = choose_looks(sorted({*facts.classes, *labels} - {NO_SPEECH}))
    tasks = list(dict.fromkeys(track.task for track in tracks if not track.numeric))
    titles = {track.task: track.task for track in tracks} | dict.fromkeys(tasks[:1], "emotion")
    titles |= {task: f"emotion, {task}" for task in tasks[1:]}
    titles |= {"arousal": "speaking rate"} if facts.rate_is_arousal else {}
    scales = _choose_scales(tracks, facts.rate_is_arousal)

    paths = [recording.path for recording in recordings]
    names = dict(zip(paths, shorten_paths([path.resolve() for path in paths]), strict=True))
    listed = {
        recording.path: _list_stretches(recording, names[recording.path], titles) for recording in recordings
    }
    lots = sorted(stretch.lot for stretches in listed.values() for stretch in stretches if stretch.lot)
    choices = [name for task in tasks[:1] for name in facts.classes_by_task[task] if name != OTHER]
    sides = {recording.path: _name_side_files(recording, page) for recording in recordings}
    text = fill_template(
        "timeline",
        title=recordings[0].path.name if len(recordings) == 1 else f"{len(recordings)} recordings",
        system=facts.system,
        model=context.model or "",
        recordings=recordings,
        people=[
            _describe_person(row, name if len(names) > 1 else "", list(scales))
            for path, name in names.items()
            for row in facts.summary_rows.get(path, ())
            if row["seconds"]
        ],
        all_voices=ALL_VOICES,
        agreement=None if context.agreement is None else describe_agreement(context.agreement),
        shown_tracks=_list_shown_tracks,
        listed=listed,
        digest=read_version,
        identity=lots and _draw_lot(*lots),
        choices=[*choices, OTHER],
        calm=facts.calm_classes,
        titles=titles,
        colours={label: look["color"] for label, look in looks.items()} | {NO_SPEECH: SILENT_GREY},
        scales=scales,
        addresses=lambda path: [path.resolve().as_uri(), make_relative_url(path, page.parent)],
        sides=lambda path: {
            channel: make_relative_url(file, page.parent) for channel, file in sides[path].items()
        },
        doubtful=DOUBTFUL,
        has_guessed_words=facts.has_guessed_words,
        rate_is_arousal=facts.rate_is_arousal,
        clock=format_clock,
    )
    new = {
        file: _encode_side(path, channel)
        for path, files in sides.items()
        for channel, file in files.items()
        if not file.exists()
    }
    return text.encode(), new


def describe_agreement(agreement: pd.DataFrame) -> str:
    """Put the table of agreement into sentences for a paper."""
    figures = {str(row.measure): row for row in agreement.itertuples()}
    counts = agreement.attrs

    def state_share(row: Any) -> str:
        return f"{100 * row.value:.0f} % [{100 * row.low:.0f}, {100 * row.high:.0f}]"

    def state_kappa(row: Any) -> str:
        if pd.isna(row.value):
            return "undefined, since only one label was used"
        return f"{row.value:.2f} [{row.low:.2f}, {row.high:.2f}]"

    shares = [
        f"{name.removeprefix('share_')} {state_share(row)}"
        for name, row in figures.items()
        if name.startswith("share_")
    ]
    second = (
        f" A second listener labelled {counts['drawn_twice']} of them, and kappa between the two listeners "
        f"was {state_kappa(figures['kappa_between_coders'])}."
        if counts["drawn_twice"]
        else ""
    )
    who = "A listener" if counts["coders"] == 1 else f"Between them, {counts['coders']} listeners"
    return (
        f"{who} labelled a random sample of {counts['drawn']} of the {counts['stretches']} stretches "
        f"of speech. The model agreed with the listener in {state_share(figures['agreement'])} of them, and "
        f"Cohen's kappa was {state_kappa(figures['kappa'])}.{second} Corrected by this sample, the shares "
        f"of the speaking time were {join_with_and(shares)}. Brackets hold 95 % intervals."
    )


def _list_classes(rows: pd.DataFrame) -> list[str]:
    """List the classes of these rows' tasks, whether or not the model found them."""
    scored = {
        name.partition("_")[2] for name in rows.dropna(axis=1, how="all") if name.startswith(("p_", "score_"))
    }
    return sorted(scored.union(rows["label"].dropna() if "label" in rows else ()) - {NO_SPEECH})


def _list_calm_classes(table: pd.DataFrame) -> set[str]:
    if "emotional" not in table:
        return set()
    return set(table.loc[~table["emotional"].astype("boolean").fillna(True), "predicted"])


def _describe_person(row: Row, recording: str, targets: Sequence[str]) -> Person:
    """Describe one row of the summary. Its columns before `seconds` say whose it is."""
    keys = [key for key in takewhile(lambda key: key != "seconds", row) if key != "file"]
    given = [key for key in keys if pd.notna(row[key]) and row[key] != ""]
    parts = [row[key] if key == "speaker" else f"{key} {row[key]}" for key in given]
    shares = {name.removeprefix("share_"): row[name] for name in row if name.startswith("share_")}
    largest_first = sorted((label for label in shares if shares[label] > 0), key=lambda label: -shares[label])
    return Person(
        ", ".join(filter(None, [recording, *parts])),
        row["seconds"],
        {label: shares[label] for label in largest_first},
        {target: row[target] for target in targets if pd.notna(row.get(target))},
    )


def format_clock(seconds: float) -> str:
    """Print seconds as minutes, seconds and tenths."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _list_shown_tracks(recording: Timeline) -> list[Track]:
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


def _list_stretches(recording: Timeline, name: str, titles: dict[str, str]) -> list[ListedStretch]:
    voices: dict[tuple[Voice, int], list[Track]] = {}
    for track in recording.tracks:
        voices.setdefault((track.voice, track.lane), []).append(track)
    listed = []
    for (voice, lane), (first, *others) in voices.items():
        for stretch in first.stretches:
            middle = (stretch.start + stretch.end) / 2
            simultaneous = {track.task: bar for track in others if (bar := _find_bar_at(track, middle))}
            words = simultaneous.pop(TEXT, None)
            facts = [
                _describe_bar(bar, titles[task])
                for task, bar in ({first.task: stretch} | simultaneous).items()
            ]
            facts += ["unfamiliar"] * (not stretch.familiar) + ["overlapped"] * stretch.overlap
            can_be_checked = isinstance(stretch.value, str) and stretch.value != NO_SPEECH
            lot = _draw_lot(name, voice.name, lane, stretch.start, stretch.end) if can_be_checked else ""
            listed.append(ListedStretch(stretch, voice, " \N{MIDDLE DOT} ".join(facts), words, lot))
    return sorted(listed, key=lambda stretch: stretch.bar[:2])


def _draw_lot(*facts: object) -> str:
    """Digest some facts. That is as good as random, and the same for a second coder on another machine."""
    return sha256(ascii(facts).encode()).hexdigest()[:12]


def _find_bar_at(track: Track, time: float) -> Bar | None:
    index = bisect_right(track.stretches, time, key=lambda bar: bar.start) - 1
    return track.stretches[index] if index >= 0 and time <= track.stretches[index].end else None


def _describe_bar(stretch: Bar, title: str) -> str:
    if not isinstance(stretch.value, str):
        return f"{title} {stretch.text}"
    probability = "" if stretch.probability is None else f", probability {stretch.probability:.2f}"
    if stretch.predicted is None:
        return stretch.text + probability
    return f"{stretch.text}, checked (the model: {stretch.predicted}{probability})"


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
