"""Writes predictions to files: CSV, TextGrid, ELAN, Audacity or a page."""

import io
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from htkwrap.core.errors import InputError, suggest
from htkwrap.data.files import shorten_paths
from htkwrap.formats.elan import format_elan
from htkwrap.formats.files import check_replaceable, escape_unprintable, save_new, save_replaceable
from htkwrap.formats.label_files import format_audacity
from htkwrap.formats.results import allow_any_file_names, write_csv
from htkwrap.formats.textgrid import format_textgrid
from htkwrap.report.timeline import Timeline, make_relative_url, table_to_timelines
from htkwrap.report.timeline_page import NO_CONTEXT, PageContext, TableFacts, render_page

SUFFIXES = {"textgrid": ".TextGrid", "elan": ".eaf", "audacity": ".txt", "html": ".html"}
FORMATS = ("csv", *SUFFIXES)


def check_target(format: str, out: Path) -> None:
    """Refuse an unknown format, or a place where writing would destroy something, before predicting."""
    if format not in FORMATS:
        raise InputError(f"No format is called '{format}'. {suggest(format, FORMATS)}")
    if format == "csv" or (format == "html" and _names_a_file(format, out)):
        check_replaceable(out)
    elif out.exists() and not out.is_dir() and not _names_a_file(format, out):
        raise InputError(f"{out} exists and is not a folder, so it is left alone. Name a folder with --out.")


def check_tables(tables: Mapping[str, Path | None], out: Path | None, checks: Sequence[Path]) -> None:
    """Refuse paths for further `tables`, by their options, where writing would destroy something."""
    taken = {file.resolve(): "--checked" for file in checks}
    for option, file in {"--out": out, **tables}.items():
        if file and (other := taken.setdefault(file.resolve(), option)) != option:
            raise InputError(f"{file} is named for both {option} and {other}. Give each its own.")
        try:
            if file and option in tables:
                check_replaceable(file)
        except InputError as error:
            raise InputError(str(error).replace("--out", option)) from error


@allow_any_file_names()
def export(table: pd.DataFrame, format: str, out: Path, context: PageContext = NO_CONTEXT) -> None:
    """Write predictions to `out`: the CSV file, or a folder that gets a file for each recording.

    An `out` with the format's own suffix is one file: a page of all recordings, or the only one's labels.
    Only pages show the `context`.
    """
    check_target(format, out)
    if format == "csv":
        text = io.StringIO()
        write_csv(text, table)
        save_replaceable(out, text.getvalue().encode())
        return
    if not (recordings := table_to_timelines(table)):
        return
    is_one_file = _names_a_file(format, out) and (format == "html" or len(recordings) == 1)
    targets = (
        [out]
        if is_one_file
        else _name_targets([recording.path for recording in recordings], out, SUFFIXES[format])
    )
    if format != "html":
        save_new(
            {
                target: _format_labels(recording, format, target.parent).encode()
                for recording, target in zip(recordings, targets, strict=True)
            }
        )
        return
    facts, files = TableFacts.gather(table, context.summary), {}
    for shown, target in zip(
        [recordings] if is_one_file else [[recording] for recording in recordings], targets, strict=True
    ):
        files[target], sides = render_page(shown, facts, context, target)
        files |= sides
    page = files.pop(out) if is_one_file else None
    save_new(files)
    if page:
        save_replaceable(out, page)


def _format_labels(recording: Timeline, format: str, folder: Path) -> str:
    # Audacity has one track, which could not be trained on if every stretch stood in it several times.
    tiers = {
        track.name: track.spans for track in recording.tracks if not (track.derived and format == "audacity")
    }
    if format == "elan":
        return format_elan(tiers, recording.path.resolve(), make_relative_url(recording.path, folder))
    return (
        format_audacity(tiers)
        if format == "audacity"
        else escape_unprintable(format_textgrid(tiers, recording.seconds))
    )


def _names_a_file(format: str, out: Path) -> bool:
    return out.suffix.lower() == SUFFIXES[format].lower() and not out.is_dir()


def _name_targets(files: Sequence[Path], folder: Path, suffix: str) -> list[Path]:
    """Name each recording's file.

    Where two would clash, as for `a.wav` and `a.mp3`, they keep their extensions.
    """
    paths = [Path(os.path.normpath(file.absolute())) for file in files]
    uses = Counter(str(name).casefold() for path in set(paths) for name in {path, path.with_suffix("")})
    names = [
        path if uses[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths
    ]
    return [folder / f"{name}{suffix}" for name in shorten_paths(names)]
