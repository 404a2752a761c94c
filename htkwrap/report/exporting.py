"""Predictions as files."""

import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from htkwrap.core.errors import InputError, suggestion
from htkwrap.data.files import short_names
from htkwrap.formats.elan import elan_text
from htkwrap.formats.files import check_replaceable, printable, save_new, save_replaceable
from htkwrap.formats.label_files import audacity_text
from htkwrap.formats.results import any_file_names, write_csv
from htkwrap.formats.textgrid import textgrid_text
from htkwrap.report.timeline import Timeline, classes_in, page_files, relative_url, timelines_of

SUFFIXES = {"textgrid": ".TextGrid", "elan": ".eaf", "audacity": ".txt", "html": ".html"}
FORMATS = ("csv", *SUFFIXES)


def check_target(format: str, out: Path) -> None:
    """What can be known before the work of predicting."""
    if format not in FORMATS:
        raise InputError(f"No format is called '{format}'. {suggestion(format, FORMATS)}")
    if format == "csv" or (format == "html" and _names_a_file(format, out)):
        check_replaceable(out)
    elif out.exists() and not out.is_dir() and not _names_a_file(format, out):
        raise InputError(f"{out} exists and is not a folder, so it is left alone. Name a folder with --out.")


def check_summary(summary: Path, out: Path | None) -> None:
    if out and summary.resolve() == out.resolve():
        raise InputError(f"{summary} is named for both --summary and --out. Give each its own.")
    try:
        check_replaceable(summary)
    except InputError as error:
        raise InputError(str(error).replace("--out", "--summary")) from error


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
    is_one_file = _names_a_file(format, out) and (format == "html" or len(recordings) == 1)
    targets = (
        [out]
        if is_one_file
        else _targets([recording.path for recording in recordings], out, SUFFIXES[format])
    )
    if format != "html":
        save_new(
            {
                target: _labels(recording, format, target.parent).encode()
                for recording, target in zip(recordings, targets, strict=True)
            }
        )
        return
    system, classes, files = str(table["system"].iloc[0]), classes_in(table), {}
    for shown, target in zip(
        [recordings] if is_one_file else [[recording] for recording in recordings], targets, strict=True
    ):
        files[target], sides = page_files(
            shown, system, classes, target, table.attrs.get("arousal") == "speaking_rate"
        )
        files |= sides
    page = files.pop(out) if is_one_file else None
    save_new(files)
    if page:
        save_replaceable(out, page)


def _labels(recording: Timeline, format: str, folder: Path) -> str:
    # Audacity has one track, which could not be trained on if every stretch stood in it several times.
    tiers = {
        track.name: track.spans for track in recording.tracks if not (track.derived and format == "audacity")
    }
    if format == "elan":
        return elan_text(tiers, recording.path.resolve(), relative_url(recording.path, folder))
    return (
        audacity_text(tiers) if format == "audacity" else printable(textgrid_text(tiers, recording.seconds))
    )


def _names_a_file(format: str, out: Path) -> bool:
    return out.suffix.lower() == SUFFIXES[format].lower() and not out.is_dir()


def _targets(files: Sequence[Path], folder: Path, suffix: str) -> list[Path]:
    """Where a name is another file's name or stem too, as `a.wav` beside `a.mp3`, it keeps its extension."""
    paths = [Path(os.path.normpath(file.absolute())) for file in files]
    uses = Counter(str(name).casefold() for path in set(paths) for name in {path, path.with_suffix("")})
    names = [
        path if uses[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths
    ]
    return [folder / f"{name}{suffix}" for name in short_names(names)]
