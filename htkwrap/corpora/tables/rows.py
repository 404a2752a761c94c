"""Tables that come without a recipe: rows to predict, and turns. A faulty row stops no other."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from htkwrap.corpora.labels import speaker_name
from htkwrap.corpora.readers.manifest import channel_index, files_of
from htkwrap.corpora.sources import COLUMNS, Source
from htkwrap.corpora.tables.embedded import embedded_column
from htkwrap.corpora.tables.headings import by_heading
from htkwrap.corpora.tables.times import NoLength, clip_times, time_columns
from htkwrap.errors import Findings, InputError
from htkwrap.formats.table import SUFFIXES, Sheet, heading_name, plain_number, read_sheet
from htkwrap.formats.text import tidy
from htkwrap.formats.tiers import Turn

LIKELY = (*COLUMNS, "file", "filename", "file name", "audio", "recording", "participant")
TO_PREDICT = "Its first line names the column path, and perhaps speaker, start, end and channel."
TURNS = "Its first line names the columns start, end and speaker, and perhaps path and text."


class Listed(NamedTuple):
    path: Path
    turn: Turn  # with an end of 0 for that of the file


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, ".txt") and not path.is_dir()


def rows_to_predict(table: Path, audio_folder: Path | None = None) -> list[Listed]:
    """In their order. Only the path is required."""
    sheet, columns = _read(table)
    if "path" not in columns:
        hint = " If it holds turns, give it with --turns." * bool({"start", "segments"} & set(sheet.names))
        sheet.require(["path"], TO_PREDICT + hint)
    findings, source = (
        Findings(),
        Source(format="csv", path=str(table), audio_folder=audio_folder and str(audio_folder)),
    )
    try:
        files = files_of(sheet, columns["path"], table, source, findings)
        findings.stop_on_faults()
        turns = list(_turns(sheet, columns))
    except InputError as error:
        raise InputError(
            f"{error}\nNo recipe speaks for this table, so mend the table itself. {TO_PREDICT}"
        ) from error
    return [
        Listed(file.path, turn) if file else Listed(table, turn._replace(problem="the path cell is empty"))
        for file, turn in zip(files, turns, strict=True)
    ]


def turns_in_table(table: Path) -> dict[str, list[Turn]]:
    """By the recording that each row names, or else by a blank."""
    sheet, columns = _read(table)
    if len(time_columns(sheet, {}, None)) < 2:
        sheet.require(["start", "end"], TURNS)
    # A column such as `id` or `name` is no path unless it says so.
    path = columns.get("path", "")
    if not any(word in heading_name(path) for word in ("path", "file", "audio", "recording", "wav", "datei")):
        columns.pop("path", None)
    turns = defaultdict(list)
    for row, turn in zip(sheet.rows, _turns(sheet, columns), strict=True):
        turns[row.cells[heading_name(columns["path"])] if "path" in columns else ""].append(turn)
    return turns


def _read(table: Path) -> tuple[Sheet, dict[str, str]]:
    """With its heading for each of path, speaker and text that it has."""
    findings = Findings()
    sheet = read_sheet(table, LIKELY, findings)
    findings.stop_on_faults()
    guessed = by_heading(
        {each: [row.cells[heading_name(each)] for row in sheet.rows] for each in sheet.headings}
    )
    exact = {name: name for name in ("path", "speaker", "text") if name in sheet.names}
    usual = [
        each
        for each in (embedded_column(sheet, None), "path", "file", "filename")
        if each and heading_name(each) in sheet.names
    ]
    columns = {name: guessed[name] for name in ("path", "speaker", "text") if name in guessed} | exact
    return sheet, columns | ({"path": usual[0]} if usual else {})


def _turns(sheet: Sheet, columns: dict[str, str]) -> Iterator[Turn]:
    times = time_columns(sheet, {}, None)
    meant = {
        *map(heading_name, [*columns.values(), *sheet.embedded]),
        "channel",
        *(each.name for each in times.values()),
    }
    others = [
        each
        for each in sheet.headings
        if heading_name(each).partition(".")[0] not in meant and heading_name(each) not in meant
    ]
    for row in sheet.rows:
        speaker, text = (
            row.cells.get(heading_name(columns.get(name, name)), "") for name in ("speaker", "text")
        )
        fields = {
            tidy(each): plain_number(tidy(row.cells[heading_name(each)]), decimal_comma=row.decimal_comma)
            for each in others
        }
        turn = Turn(0.0, 0.0, speaker_name(speaker), tidy(text), row.line, fields=fields)
        try:
            turn = turn._replace(channel=channel_index(row.cells.get("channel", "")))
            start, end = clip_times(row, times)
            yield turn._replace(start=start, end=end or 0.0)
        except NoLength as error:
            yield turn._replace(start=error.times[0], end=error.times[1], problem=str(error).rstrip("."))
        except ValueError as error:
            yield turn._replace(problem=str(error).partition(" If the column")[0].rstrip("."))
