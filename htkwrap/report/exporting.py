"""Predictions as files."""

import io
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from htkwrap.corpora.files import short_names
from htkwrap.errors import InputError, suggestion
from htkwrap.formats.audacity import audacity_text
from htkwrap.formats.elan import elan_text
from htkwrap.formats.files import check_replaceable, save_new, save_replaceable
from htkwrap.formats.results import any_file_names, write_csv
from htkwrap.formats.text import printable
from htkwrap.formats.textgrid import textgrid_text
from htkwrap.formats.tiers import Tiers
from htkwrap.report.timeline import Timeline, Track, relative_url, timeline_page, timelines_of


class Writer(NamedTuple):
    suffix: str
    text: Callable[[Timeline, str, Path], str]  # from a recording, the system's name and the file's folder


def _tiers(tracks: Sequence[Track]) -> Tiers:
    return {track.name: track.spans for track in tracks}


def _textgrid(recording: Timeline, system: str, folder: Path) -> str:
    return printable(textgrid_text(_tiers(recording.tracks), recording.seconds))


def _elan(recording: Timeline, system: str, folder: Path) -> str:
    return elan_text(_tiers(recording.tracks), recording.path.resolve(), relative_url(recording.path, folder))


def _audacity(recording: Timeline, system: str, folder: Path) -> str:
    """Without the valence and arousal that repeat each stretch, so that the labels can be trained on."""
    return audacity_text(_tiers([track for track in recording.tracks if not track.derived]))


def _html(recording: Timeline, system: str, folder: Path) -> str:
    return timeline_page([recording], system, folder)


WRITERS = {
    "textgrid": Writer(".TextGrid", _textgrid),
    "elan": Writer(".eaf", _elan),
    "audacity": Writer(".txt", _audacity),
    "html": Writer(".html", _html),
}
FORMATS = ("csv", *WRITERS)


def check_target(format: str, out: Path) -> None:
    """What can be known before the work of predicting."""
    if format not in FORMATS:
        raise InputError(f"No format is called '{format}'. {suggestion(format, FORMATS)}")
    if format == "csv" or (format == "html" and _names_a_file(format, out)):
        check_replaceable(out)
    elif out.exists() and not out.is_dir() and not _names_a_file(format, out):
        raise InputError(f"{out} exists and is not a folder, so it is left alone. Name a folder with --out.")


@any_file_names()
def export(table: pd.DataFrame, format: str, out: Path) -> None:
    """`out` is the CSV file, or a folder that gets a file for each recording, laid out as those are.

    An `out` with the format's own suffix is one file: a page of all recordings, or the only one's labels.
    """
    check_target(format, out)
    if format == "csv":
        text = io.StringIO()
        write_csv(text, table)
        save_replaceable(out, text.getvalue().encode())
        return
    if not (recordings := timelines_of(table)):
        return
    writer, system = WRITERS[format], str(table["system"].iloc[0])
    if _names_a_file(format, out) and format == "html":
        save_replaceable(out, timeline_page(recordings, system, out.parent).encode())
        return
    alone = _names_a_file(format, out) and len(recordings) == 1
    targets = [out] if alone else _targets([each.path for each in recordings], out, writer.suffix)
    save_new(
        {
            target: writer.text(recording, system, target.parent).encode()
            for recording, target in zip(recordings, targets, strict=True)
        }
    )


def _names_a_file(format: str, out: Path) -> bool:
    return out.suffix.lower() == WRITERS[format].suffix.lower() and not out.is_dir()


def _targets(files: Sequence[Path], folder: Path, suffix: str) -> list[Path]:
    """Where a name is another file's name or stem too, as `a.wav` beside `a.mp3`, it keeps its extension."""
    paths = [Path(os.path.normpath(file.absolute())) for file in files]
    uses = Counter(str(name).casefold() for path in set(paths) for name in {path, path.with_suffix("")})
    names = [
        path if uses[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths
    ]
    return [folder / f"{name}{suffix}" for name in short_names(names)]
