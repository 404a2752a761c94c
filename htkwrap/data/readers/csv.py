"""The format `csv`: a table that lists audio. Tables of rows to predict and of turns are read alike."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.files import relative_path
from htkwrap.data.readers.pattern import NamePattern
from htkwrap.data.sources import COLUMNS, Corpus, Source
from htkwrap.data.tables.columns import by_heading, cell_of, headings_in, is_absent, with_columns
from htkwrap.data.tables.paths import (
    NamedAudio,
    embedded_audio,
    embedded_column,
    likely_folders,
    locate_audio,
)
from htkwrap.data.tables.times import (
    IGNORE,
    NoLength,
    TimeColumn,
    Times,
    clip_times,
    is_list,
    regions_column,
    regions_in,
    time_columns,
)
from htkwrap.data.utterance import Utterance, speaker_name
from htkwrap.formats.files import tidy
from htkwrap.formats.rows import shards_in
from htkwrap.formats.table import (
    MISSING,
    SUFFIXES,
    Row,
    Sheet,
    heading_name,
    parse_number,
    plain_number,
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
    table = _only_table(path, source) if path.is_dir() else path
    expected = [*COLUMNS, *(heading for column in source.columns.values() for heading in headings_in(column))]
    sheet = read_sheet(table, expected, findings, source.encoding, source.sheet)
    embedded = embedded_column(sheet, source.columns.get("path"))
    columns = {"path": "path"} | source.columns | ({"path": embedded} if embedded else {})
    pattern = NamePattern(source.pattern) if source.pattern else None
    _require_headings(sheet, columns, source, pattern)
    if _needs_emotions(sheet, source, pattern) and (listing := regions_column(sheet)):
        findings.notice(table, f"the emotions are the regions in the column {listing}.")
        columns["emotion"] = listing
    times = time_columns(sheet, source.columns, source.units_per_second)
    units = "Times count in seconds, unless `units_per_second` says otherwise."
    findings.advise(table, "past the end", f"{units} {IGNORE}" if times else units)

    utterances = []
    files = files_of(sheet, columns["path"], table, source, findings)
    for row, file in zip(sheet.rows, files, strict=True):
        if not file:
            is_text = "\0" not in cell_of(columns["path"], row.cells)
            findings.fault(
                row.origin, "the path cell is empty." if is_text else "the path holds a NUL character."
            )
            continue
        from_name = pattern.fields_of(file.name or file.path.absolute().as_posix()) if pattern else {}
        if from_name is None:
            if os.path.isfile(file.path):  # noqa: PTH113 (Path's raises on a name too long)
                findings.exclude(file.id, f"does not fit the pattern {source.pattern}")
                continue
            from_name = {}  # that the file is missing is the fault to report
        own = row.cells | {name: text for name, text in from_name.items() if not row.cells.get(name)}
        try:
            for part, span in _parts(row._replace(cells=with_columns(own, columns)), times, source):
                utterances.append(_utterance(part, file, span, _ignored(row, columns)))
        except ValueError as error:
            findings.fault(row.origin, str(error))
    return _with_distinct_ids(utterances)


def _only_table(folder: Path, source: Source) -> Path:
    """A file, or a folder of Parquet shards. The hub keeps those under `data`."""
    sides = {Path(name).resolve() for key in ("speakers", "table") if (name := getattr(source, key, None))}
    files = [
        path for path in sorted(folder.iterdir()) if path.name[0] not in ".~" and path.resolve() not in sides
    ]
    texts = [path for path in files if path.suffix.lower() in (".csv", ".tsv")]
    tables = texts or [
        path for path in files if path.suffix.lower() in SUFFIXES and not _DESCRIPTIONS.search(path.name)
    ]
    if not texts and len(shards := shards_in(folder)) > 1 and set(shards) <= set(tables):
        return folder
    if len(tables) == 1:
        return tables[0]
    if not tables and (folder / "data").is_dir() and shards_in(folder / "data"):
        return folder / "data"
    found = ", ".join(table.name for table in tables) or "none"
    raise InputError(f"{folder}: expected one table, found {found}. Set `path` to {LAYOUT}.")


def _require_headings(
    sheet: Sheet, columns: Mapping[str, str], source: Source, pattern: NamePattern | None
) -> None:
    remedy = "Add the column, or name yours under `columns` in the recipe, as {path: file name}."
    sheet.require(headings_in(columns["path"]), remedy)
    from_names = pattern.fields if pattern else []
    for name, column in columns.items():
        # These may be the headings of the table of speakers alone.
        if not (source.speakers and name in ("speaker", "gender")):
            sheet.require([each for each in headings_in(column) if each.lower() not in from_names], remedy)


def _needs_emotions(sheet: Sheet, source: Source, pattern: NamePattern | None) -> bool:
    given = [*sheet.names, *source.columns, *(pattern.fields if pattern else [])]
    return isinstance(source, Corpus) and not source.timeline and "emotion" not in given


def files_of(
    sheet: Sheet, column: str, table: Path, source: Source, findings: Findings
) -> list[NamedAudio | None]:
    """Each row's audio. A row that embeds none may still name a file."""
    inside: list[NamedAudio | None] = [None] * len(sheet.rows)
    cells = [cell_of(column, row.cells) for row in sheet.rows]
    if column in sheet.embedded:
        inside = embedded_audio(sheet, column)
        cells = [row.cells.get(f"{heading_name(column)}.path", "") for row in sheet.rows]
    names = {cell for cell, file in zip(cells, inside, strict=True) if cell and "\0" not in cell and not file}
    files = _on_disk(names, table, source, findings)
    if sheet.embedded and column not in sheet.embedded:
        findings.advise(
            table,
            "no such file",
            f"For the audio in the table, write `columns: {{path: {sheet.embedded[0]}}}`.",
        )
    return [file or files.get(cell) for cell, file in zip(cells, inside, strict=True)]


def _on_disk(cells: set[str], table: Path, source: Source, findings: Findings) -> dict[str, NamedAudio]:
    home = table if table.is_dir() else table.parent
    folder = home / os.path.expanduser((source.audio_folder or "").replace("\\", "/"))  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112 (Path's own methods raise on an unknown user or a long name)
        raise InputError(f"{table}: audio_folder: there is no folder {folder}. {_where_else(cells, home)}")
    files = locate_audio(cells, folder, source.audio_folder is not None, findings)
    if sum(os.path.isfile(file.path) for file in files.values()) < len(files) / 2:  # noqa: PTH113
        findings.advise(table, "no such file", lambda: _where_else(cells, home))
    else:
        findings.advise(table, "no such file", "Restore what is missing, or list it under `exclude`.")
    return files


def _where_else(cells: set[str], home: Path) -> str:
    if folders := likely_folders(cells, home):
        relative = relative_path(folders[0], home.resolve())
        return f"Audio of these names lies in {folders[0]}. If that is it, set `audio_folder: {relative}`."
    return (
        "Paths start from the table's folder. If the audio lies elsewhere, set `audio_folder`; if its names "
        'are made of several columns, write them as `columns: {path: "{speaker}/{take}.wav"}`.'
    )


def _parts(row: Row, times: Mapping[str, TimeColumn], source: Source) -> list[tuple[Row, Times]]:
    """The row with its times, or a row for each region that its emotion's cell lists."""
    cell = row.cells.get("emotion", "")
    if is_list(row.cells.get("speaker", "")):
        raise ValueError("the speaker's cell holds a list. Name a column with one speaker under `columns`.")
    if not (isinstance(source, Corpus) and is_list(cell)):
        return [(row, clip_times(row, times))]
    if clip_times(row, times) != (0, None):
        raise ValueError(
            "it has times, and regions too. To use these, write `columns: {start: none, end: none}`."
        )
    shared = {name: "" if text == cell else text for name, text in row.cells.items()}
    named = {"speaker": row.cells["speaker"]} if "speaker" in source.columns.keys() & row.cells.keys() else {}
    own = {role: TimeColumn(role, source.units_per_second or 1) for role in ("start", "end")}
    return [
        (row._replace(cells=shared | region | named), clip_times(Row(row.line, region), own))
        for region in regions_in(cell)
    ] or [(row._replace(cells=shared), (0, None))]


def _ignored(row: Row, columns: Mapping[str, str]) -> dict[str, str]:
    """A column such as `channel: none` loses its meaning, and is a field like any other."""
    return {
        name: row.cells[name] for name, column in columns.items() if is_absent(column) and name in row.cells
    }


def _utterance(row: Row, file: NamedAudio, times: Times, ignored: dict[str, str]) -> Utterance:
    cells = defaultdict(str, row.cells)
    fields = {name: text for name, text in row.cells.items() if name not in COLUMNS} | ignored
    return Utterance(
        file.id,
        (Clip(file.path, *times, channel_index(cells["channel"])),),
        cells["speaker"],
        row.origin,
        emotion=cells["emotion"],
        gender=cells["gender"],
        text=tidy(cells["text"]),
        agreement=_share(cells["agreement"]),
        fields={
            name: plain_number(tidy(text), decimal_comma=row.decimal_comma) for name, text in fields.items()
        },
    )


def channel_index(text: str) -> int | None:
    """From 0, of a cell that counts from 1 or names a side. A ValueError is for the user."""
    if text.lower() in _CHANNELS:
        return _CHANNELS[text.lower()]
    if (number := text.removesuffix(".0")).isdecimal() and 1 <= float(number) <= 1024:
        return int(number) - 1
    raise ValueError(
        f"channel: '{text}' is not a channel: count from 1, or write left or right. "
        "If the column means something else, write `columns: {channel: none}`."
    )


def _share(text: str) -> float | None:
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


def _with_distinct_ids(utterances: list[Utterance]) -> Iterator[Utterance]:
    """As `call.wav[2]@0.5-3#anna`. The channel and the speaker are there only where they tell rows apart."""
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
        {heading: [row.cells[heading_name(heading)] for row in sheet.rows] for heading in sheet.headings}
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
        *(column.name for column in times.values()),
    }
    others = [
        heading
        for heading in sheet.headings
        if heading_name(heading).partition(".")[0] not in meant and heading_name(heading) not in meant
    ]
    for row in sheet.rows:
        speaker, text = (
            row.cells.get(heading_name(columns.get(name, name)), "") for name in ("speaker", "text")
        )
        fields = {
            tidy(other): plain_number(tidy(row.cells[heading_name(other)]), decimal_comma=row.decimal_comma)
            for other in others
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
