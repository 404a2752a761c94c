"""Reads the format `csv`: any table that lists audio.

Tables of rows to predict and of turns are read alike.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.columns import (
    IGNORE,
    NoLength,
    TimeColumn,
    Times,
    fill_cell,
    find_regions_column,
    find_time_columns,
    guess_columns,
    is_absent,
    is_list,
    list_headings,
    map_columns,
    parse_regions,
    read_clip_times,
)
from htkwrap.data.files import (
    NamedAudio,
    extract_embedded_audio,
    find_embedded_column,
    find_likely_folders,
    locate_audio,
    make_relative,
)
from htkwrap.data.readers.pattern import NamePattern
from htkwrap.data.sources import COLUMNS, Corpus, Source
from htkwrap.data.utterance import Utterance, normalise_speaker
from htkwrap.formats.files import tidy
from htkwrap.formats.table import (
    MISSING,
    SUFFIXES,
    Row,
    Sheet,
    list_shards,
    normalise_heading,
    normalise_number,
    parse_number,
    read_sheet,
)
from htkwrap.formats.tiers import Turn

LAYOUT = "a table with the columns path, emotion and speaker, and one row for each utterance"
_DESCRIPTIONS = re.compile(r"\.schema|^dataset_infos?\.json$")  # JSON files that are no tables
_CHANNELS = {"left": 0, "l": 0, "a": 0, "right": 1, "r": 1, "b": 1, "": None, "mono": None, "stereo": None}

LIKELY = (*COLUMNS, "file", "filename", "file name", "audio", "recording", "participant")
TO_PREDICT = "Its first line names the column path, and perhaps speaker, start, end and channel."
TURNS = "Its first line names the columns start, end and speaker, and perhaps path and text."


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield an utterance for each row of the table, or for each region that a row lists."""
    table = _find_only_table(path, source) if path.is_dir() else path
    expected = [
        *COLUMNS,
        *(heading for column in source.columns.values() for heading in list_headings(column)),
    ]
    sheet = read_sheet(table, expected, findings, source.encoding, source.sheet)
    embedded = find_embedded_column(sheet, source.columns.get("path"))
    columns = {"path": "path"} | source.columns | ({"path": embedded} if embedded else {})
    pattern = NamePattern(source.pattern) if source.pattern else None
    _require_headings(sheet, columns, source, pattern)
    if _needs_emotions(sheet, source, pattern) and (listing := find_regions_column(sheet)):
        findings.add_notice(table, f"the emotions are the regions in the column {listing}.")
        columns["emotion"] = listing
    times = find_time_columns(sheet, source.columns, source.units_per_second)
    units = "Times count in seconds, unless `units_per_second` says otherwise."
    findings.advise(table, "past the end", f"{units} {IGNORE}" if times else units)

    utterances = []
    files = find_row_files(sheet, columns["path"], table, source, findings)
    for row, file in zip(sheet.rows, files, strict=True):
        if not file:
            is_text = "\0" not in fill_cell(columns["path"], row.cells)
            findings.add_fault(
                row.origin, "the path cell is empty." if is_text else "the path holds a NUL character."
            )
            continue
        from_name = pattern.match(file.name or file.path.absolute().as_posix()) if pattern else {}
        if from_name is None:
            if os.path.isfile(file.path):  # noqa: PTH113 (Path's raises on a name too long)
                findings.exclude(file.id, f"does not fit the pattern {source.pattern}")
                continue
            from_name = {}  # that the file is missing is the fault to report
        cells = row.cells | {name: text for name, text in from_name.items() if not row.cells.get(name)}
        try:
            for part, span in _split_row(row._replace(cells=map_columns(cells, columns)), times, source):
                utterances.append(_make_utterance(part, file, span, _collect_ignored_cells(row, columns)))
        except ValueError as error:
            findings.add_fault(row.origin, str(error))
    return _make_ids_distinct(utterances)


def _find_only_table(folder: Path, source: Source) -> Path:
    """Find the one table in a folder: a file, or a folder of Parquet shards.

    The hub keeps those under `data`.
    """
    sides = {Path(name).resolve() for key in ("speakers", "table") if (name := getattr(source, key, None))}
    files = [
        path for path in sorted(folder.iterdir()) if path.name[0] not in ".~" and path.resolve() not in sides
    ]
    texts = [path for path in files if path.suffix.lower() in (".csv", ".tsv")]
    tables = texts or [
        path for path in files if path.suffix.lower() in SUFFIXES and not _DESCRIPTIONS.search(path.name)
    ]
    if not texts and len(shards := list_shards(folder)) > 1 and set(shards) <= set(tables):
        return folder
    if len(tables) == 1:
        return tables[0]
    if not tables and (folder / "data").is_dir() and list_shards(folder / "data"):
        return folder / "data"
    found = ", ".join(table.name for table in tables) or "none"
    raise InputError(f"{folder}: expected one table, found {found}. Set `path` to {LAYOUT}.")


def _require_headings(
    sheet: Sheet, columns: Mapping[str, str], source: Source, pattern: NamePattern | None
) -> None:
    remedy = "Add the column, or name yours under `columns` in the recipe, as {path: file name}."
    sheet.require(list_headings(columns["path"]), remedy)
    from_names = pattern.fields if pattern else []
    for name, column in columns.items():
        # These may be the headings of the table of speakers alone.
        if not (source.speakers and name in ("speaker", "gender")):
            sheet.require(
                [heading for heading in list_headings(column) if heading.lower() not in from_names], remedy
            )


def _needs_emotions(sheet: Sheet, source: Source, pattern: NamePattern | None) -> bool:
    given = [*sheet.names, *source.columns, *(pattern.fields if pattern else [])]
    return isinstance(source, Corpus) and not source.timeline and "emotion" not in given


def find_row_files(
    sheet: Sheet, column: str, table: Path, source: Source, findings: Findings
) -> list[NamedAudio | None]:
    """Find each row's audio. A row that embeds none may still name a file."""
    inside: list[NamedAudio | None] = [None] * len(sheet.rows)
    cells = [fill_cell(column, row.cells) for row in sheet.rows]
    if column in sheet.embedded:
        inside = extract_embedded_audio(sheet, column)
        cells = [row.cells.get(f"{normalise_heading(column)}.path", "") for row in sheet.rows]
    names = {cell for cell, file in zip(cells, inside, strict=True) if cell and "\0" not in cell and not file}
    files = _find_on_disk(names, table, source, findings)
    if sheet.embedded and column not in sheet.embedded:
        findings.advise(
            table,
            "no such file",
            f"For the audio in the table, write `columns: {{path: {sheet.embedded[0]}}}`.",
        )
    return [file or files.get(cell) for cell, file in zip(cells, inside, strict=True)]


def _find_on_disk(cells: set[str], table: Path, source: Source, findings: Findings) -> dict[str, NamedAudio]:
    home = table if table.is_dir() else table.parent
    folder = home / os.path.expanduser((source.audio_folder or "").replace("\\", "/"))  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112 (Path's own methods raise on an unknown user or a long name)
        raise InputError(
            f"{table}: audio_folder: there is no folder {folder}. {_advise_on_folder(cells, home)}"
        )
    files = locate_audio(cells, folder, source.audio_folder is not None, findings)
    if sum(os.path.isfile(file.path) for file in files.values()) < len(files) / 2:  # noqa: PTH113
        findings.advise(table, "no such file", lambda: _advise_on_folder(cells, home))
    else:
        findings.advise(table, "no such file", "Restore what is missing, or list it under `exclude`.")
    return files


def _advise_on_folder(cells: set[str], home: Path) -> str:
    if folders := find_likely_folders(cells, home):
        relative = make_relative(folders[0], home.resolve())
        return f"Audio of these names lies in {folders[0]}. If that is it, set `audio_folder: {relative}`."
    return (
        "Paths start from the table's folder. If the audio lies elsewhere, set `audio_folder`; if its names "
        'are made of several columns, write them as `columns: {path: "{speaker}/{take}.wav"}`.'
    )


def _split_row(row: Row, times: Mapping[str, TimeColumn], source: Source) -> list[tuple[Row, Times]]:
    """Return the row with its times, or a row for each region that its emotion's cell lists."""
    cell = row.cells.get("emotion", "")
    if is_list(row.cells.get("speaker", "")):
        raise ValueError("the speaker's cell holds a list. Name a column with one speaker under `columns`.")
    if not (isinstance(source, Corpus) and is_list(cell)):
        return [(row, read_clip_times(row, times))]
    if read_clip_times(row, times) != (0, None):
        raise ValueError(
            "it has times, and regions too. To use these, write `columns: {start: none, end: none}`."
        )
    shared = {name: "" if text == cell else text for name, text in row.cells.items()}
    named = {"speaker": row.cells["speaker"]} if "speaker" in source.columns.keys() & row.cells.keys() else {}
    region_times = {role: TimeColumn(role, source.units_per_second or 1) for role in ("start", "end")}
    return [
        (row._replace(cells=shared | region | named), read_clip_times(Row(row.line, region), region_times))
        for region in parse_regions(cell)
    ] or [(row._replace(cells=shared), (0, None))]


def _collect_ignored_cells(row: Row, columns: Mapping[str, str]) -> dict[str, str]:
    """Collect the cells of columns that were switched off, as by `channel: none`.

    They become plain fields.
    """
    return {
        name: row.cells[name] for name, column in columns.items() if is_absent(column) and name in row.cells
    }


def _make_utterance(row: Row, file: NamedAudio, times: Times, ignored: dict[str, str]) -> Utterance:
    cells = defaultdict(str, row.cells)
    fields = {name: text for name, text in row.cells.items() if name not in COLUMNS} | ignored
    return Utterance(
        file.id,
        (Clip(file.path, *times, parse_channel(cells["channel"])),),
        cells["speaker"],
        row.origin,
        emotion=cells["emotion"],
        gender=cells["gender"],
        text=tidy(cells["text"]),
        agreement=_parse_agreement(cells["agreement"]),
        fields={
            name: normalise_number(tidy(text), decimal_comma=row.decimal_comma)
            for name, text in fields.items()
        },
    )


def parse_channel(text: str) -> int | None:
    """Parse a cell that counts channels from 1, or names a side, into an index from 0.

    A ValueError is for the user.
    """
    if text.lower() in _CHANNELS:
        return _CHANNELS[text.lower()]
    if (number := text.removesuffix(".0")).isdecimal() and 1 <= float(number) <= 1024:
        return int(number) - 1
    raise ValueError(
        f"channel: '{text}' is not a channel: count from 1, or write left or right. "
        "If the column means something else, write `columns: {channel: none}`."
    )


def _parse_agreement(text: str) -> float | None:
    if text.lower() in MISSING:
        return None
    try:
        # A share has no thousands, so a comma is decimal.
        share = parse_number(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError as error:
        raise ValueError(f"agreement: {error}.") from error
    if not 0 <= share <= 1:
        raise ValueError(f"agreement: '{text}' is not a share: write it as 0.8 or as 80 %.")
    return share


def _make_ids_distinct(utterances: list[Utterance]) -> Iterator[Utterance]:
    """Extend the ids as in `call.wav[2]@0.5-3#anna`.

    The channel and speaker are added only to tell rows apart.
    """
    channels, speakers = defaultdict(set), defaultdict(set)
    for utterance in utterances:
        channels[utterance.id].add(utterance.clips[0].channel)
        speakers[utterance.clips[0]].add(tidy(utterance.speaker))
    for utterance in utterances:
        name, clip = utterance.id, utterance.clips[0]
        if len(channels[name]) > 1 and clip.channel is not None:
            name += f"[{clip.channel + 1}]"
        if clip.start or clip.end is not None:
            name += f"@{clip.start:.10g}-" + ("" if clip.end is None else f"{clip.end:.10g}")
        if len(speakers[clip]) > 1:
            name += f"#{tidy(utterance.speaker)}"
        yield replace(utterance, id=name)


class ListedAudio(NamedTuple):
    """One row of a table of audio to predict."""

    path: Path
    turn: Turn  # with an end of 0 for that of the file


def is_table(path: Path) -> bool:
    """Tell by its extension whether a path is a table."""
    return path.suffix.lower() in (*SUFFIXES, ".txt") and not path.is_dir()


def read_rows_to_predict(table: Path, audio_folder: Path | None = None) -> list[ListedAudio]:
    """Read a table of audio to predict, in its own order. Only the column of paths is required."""
    sheet, columns = _read_without_recipe(table)
    if "path" not in columns:
        holds_turns = {"start", "segments"} & set(sheet.names)
        sheet.require(
            ["path"], TO_PREDICT + (" If it holds turns, give it with --turns." if holds_turns else "")
        )
    findings = Findings()
    source = Source(format="csv", path=str(table), audio_folder=audio_folder and str(audio_folder))
    try:
        files = find_row_files(sheet, columns["path"], table, source, findings)
        findings.stop_on_faults()
        turns = list(_rows_to_turns(sheet, columns))
    except InputError as error:
        raise InputError(
            f"{error}\nNo recipe speaks for this table, so mend the table itself. {TO_PREDICT}"
        ) from error
    return [
        ListedAudio(file.path, turn)
        if file
        else ListedAudio(table, turn._replace(problem="the path cell is empty"))
        for file, turn in zip(files, turns, strict=True)
    ]


def read_turn_table(table: Path) -> dict[str, list[Turn]]:
    """Read a table of turns, grouped by the recording that each row names, or else under ""."""
    sheet, columns = _read_without_recipe(table)
    if len(find_time_columns(sheet, {}, None)) < 2:
        sheet.require(["start", "end"], TURNS)
    # A column such as `id` or `name` is no path unless it says so.
    path = columns.get("path", "")
    if not any(
        word in normalise_heading(path) for word in ("path", "file", "audio", "recording", "wav", "datei")
    ):
        columns.pop("path", None)
    turns = defaultdict(list)
    for row, turn in zip(sheet.rows, _rows_to_turns(sheet, columns), strict=True):
        turns[row.cells[normalise_heading(columns["path"])] if "path" in columns else ""].append(turn)
    return turns


def _read_without_recipe(table: Path) -> tuple[Sheet, dict[str, str]]:
    """Read a table that no recipe describes, and find its headings for the path, the speaker and the text."""
    findings = Findings()
    sheet = read_sheet(table, LIKELY, findings)
    findings.stop_on_faults()
    guessed = guess_columns(
        {heading: [row.cells[normalise_heading(heading)] for row in sheet.rows] for heading in sheet.headings}
    )
    exact = {name: name for name in ("path", "speaker", "text") if name in sheet.names}
    usual = [
        heading
        for heading in (find_embedded_column(sheet, None), "path", "file", "filename")
        if heading and normalise_heading(heading) in sheet.names
    ]
    columns = {name: guessed[name] for name in ("path", "speaker", "text") if name in guessed} | exact
    return sheet, columns | ({"path": usual[0]} if usual else {})


def _rows_to_turns(sheet: Sheet, columns: dict[str, str]) -> Iterator[Turn]:
    times = find_time_columns(sheet, {}, None)
    meant = {
        *map(normalise_heading, [*columns.values(), *sheet.embedded]),
        "channel",
        *(column.name for column in times.values()),
    }
    others = [
        heading
        for heading in sheet.headings
        if normalise_heading(heading).partition(".")[0] not in meant
        and normalise_heading(heading) not in meant
    ]
    for row in sheet.rows:
        speaker, text = (
            row.cells.get(normalise_heading(columns.get(name, name)), "") for name in ("speaker", "text")
        )
        fields = {
            tidy(other): normalise_number(
                tidy(row.cells[normalise_heading(other)]), decimal_comma=row.decimal_comma
            )
            for other in others
        }
        turn = Turn(0.0, 0.0, normalise_speaker(speaker), tidy(text), row.line, fields=fields)
        try:
            turn = turn._replace(channel=parse_channel(row.cells.get("channel", "")))
            start, end = read_clip_times(row, times)
            yield turn._replace(start=start, end=end or 0.0)
        except NoLength as error:
            yield turn._replace(start=error.times[0], end=error.times[1], problem=str(error).rstrip("."))
        except ValueError as error:
            yield turn._replace(problem=str(error).partition(" If the column")[0].rstrip("."))
