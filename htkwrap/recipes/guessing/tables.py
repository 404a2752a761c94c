"""A table's columns: which names the audio, which hold times, and which labels."""

import os
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from htkwrap import audio
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.files import relative_path, short_names
from htkwrap.data.readers.csv import channel_index
from htkwrap.data.tables.columns import NO_COLUMN, by_heading, cell_of, emotion_share
from htkwrap.data.tables.paths import (
    audio_around,
    embedded_audio,
    file_names,
    likely_folders,
    locate_audio,
    stem_of,
)
from htkwrap.data.tables.times import is_list, regions_column, time_headings, units_per_second
from htkwrap.formats.files import UTF8, EncodingError
from htkwrap.formats.table import SeveralSheetsError, Sheet, heading_name, parse_seconds, read_sheet
from htkwrap.recipes.guessing.names import Proposal, guess_pattern

SAMPLED_ROWS = 12
SLACK = 0.25  # seconds

_LIKELY = ["path", "file", "filename", "file name", "emotion", "label", "speaker", "gender"]


def guess_path_column(cells: dict[str, list[str]], favourite: str | None, proposal: Proposal) -> str | None:
    """The column, or the template, that gives the names of most audio files nearby."""
    names = {heading: list(map(file_names, column)) for heading, column in cells.items()}
    for files in audio_around(proposal.folder):
        stems = {stem_of(file.name) for file in files}
        meant = {
            heading: [max(map(stem_of, each), key=stems.__contains__) for each in column]
            for heading, column in names.items()
        } | {template: list(map(stem_of, each)) for template, each in _templates(cells, files).items()}
        hits = {column: sum(stem in stems for stem in each) for column, each in meant.items()}
        fitting = [column for column in meant if hits[column] > len(meant[column]) / 2]
        if favourite in fitting:
            return _told_apart(favourite, cells, files)
        if fitting:
            best = max(fitting, key=lambda column: (hits[column], len(set(meant[column]))))
            if rivals := [
                each for each in fitting if hits[each] == hits[best] and meant[each] != meant[best]
            ]:
                proposal.doubts.append(f"{rivals[0]} names audio files too. Check `columns.path`.")
            return _told_apart(best, cells, files)
    return None


def _told_apart(column: str, cells: dict[str, list[str]], files: list[Path]) -> str:
    """Where several folders hold the same names, another column may name the folder."""
    names = cells.get(column, [])
    if len(set(names)) == len(names):
        return column
    present = {(file.parent.name, stem_of(file.name)) for file in files}
    if len(present) > len({stem for _, stem in present}):
        for heading, folders in cells.items():
            if (
                sum((folder, stem_of(name)) in present for folder, name in zip(folders, names, strict=True))
                > len(names) / 2
            ):
                return f"{{{heading}}}/{{{column}}}"
    return column


def _templates(cells: dict[str, list[str]], files: list[Path]) -> dict[str, list[str]]:
    """Names such as dia3_utt7.mp4, with columns of whole numbers in the place of their numbers."""
    numeric = [heading for heading, column in cells.items() if all(map(str.isdecimal, column))][:8]
    templates = {}
    for (texts, suffix), _ in Counter((tuple(re.split(r"\d+", f.stem)), f.suffix) for f in files).most_common(
        2
    ):
        if not 2 <= len(texts) <= 4 or texts == ("", ""):
            continue
        for headings in sorted(permutations(numeric, len(texts) - 1), key=partial(_unlikeness, texts)):
            rows = zip(*(cells[heading] for heading in headings), strict=True)
            names = [_woven(texts, [*numbers, suffix]) for numbers in rows]
            if len(set(names)) == len(names):
                templates[_woven(texts, [*(f"{{{heading}}}" for heading in headings), suffix])] = names
    return templates


def _woven(texts: tuple[str, ...], parts: list[str]) -> str:
    return "".join(text + part for text, part in zip(texts, parts, strict=True))


def _unlikeness(texts: tuple[str, ...], headings: tuple[str, ...]) -> int:
    """`_utt` is likelier to be followed by Utterance_ID than by the row's number."""
    pairs = zip(texts, headings, strict=False)
    return sum(not heading.lower().startswith(text.strip("_-. ").lower()) for text, heading in pairs)


class _Row(NamedTuple):
    start: float  # in the table's unit, as is the end
    end: float
    seconds: float  # of the whole file


def guess_times(proposal: Proposal, sheet: Sheet, files: list[Path | None]) -> dict[str, str]:
    """The entries for `columns`, after a look at the lengths of a few files."""
    clear, doubtful = time_headings(sheet.headings)
    columns = {role: found[0] for role in ("start", "end") if (found := clear[role] or doubtful[role])}
    if len(columns) < 2:
        return {}
    parts, both = _sample(sheet, columns, files), " and ".join(columns.values())
    if not parts:
        return columns if clear["start"] else dict.fromkeys(columns, NO_COLUMN)
    stated = units_per_second(columns["end"])

    def mostly(answers: list[bool]) -> bool:
        return sum(answers) > len(answers) / 2

    if stated and mostly([part.end / stated <= part.seconds + SLACK for part in parts]):
        return columns
    for unit in {stated or 1, 1000}:
        if mostly(
            [
                abs((part.end - part.start) / unit - part.seconds) <= SLACK < part.start / unit
                for part in parts
            ]
        ):
            proposal.doubts.append(f"The files are already cut to {both}, so these are not used.")
            return dict.fromkeys(columns, NO_COLUMN)
    clocks = any(":" in row.cells[heading_name(columns["end"])] for row in sheet.rows)
    if clocks:
        proposal.doubts.append(f"{both} lie beyond the files' ends, so whole files are used.")
        return dict.fromkeys(columns, NO_COLUMN)
    if stated and all(part.end / 1000 <= part.seconds + SLACK and part.end.is_integer() for part in parts):
        proposal.keys["units_per_second"] = 1000
        proposal.doubts.append(f"{both} are taken for milliseconds. Correct `units_per_second` if not.")
    else:
        proposal.doubts.append(f"The unit of {both} is not known. Set `units_per_second`.")
    return columns


def _sample(sheet: Sheet, columns: dict[str, str], files: list[Path | None]) -> list[_Row]:
    rows = [(row, file) for row, file in zip(sheet.rows, files, strict=False) if file]
    parts, lengths = [], dict[Path, float]()
    for row, file in rows[:: 1 + len(rows) // SAMPLED_ROWS]:
        with suppress(ValueError, InputError):
            cells = (row.cells[heading_name(heading)] for heading in columns.values())
            start, end = (parse_seconds(cell, decimal_comma="," in cell) for cell in cells)
            lengths[file] = lengths.get(file) or audio.duration(file)
            parts.append(_Row(start, end, lengths[file]))
    return parts


def from_table(path: Path) -> Proposal:
    proposal = Proposal("csv", path)
    sheet = _sheet(proposal)
    if not sheet.rows:
        raise InputError(f"{path}: the table has no rows.")
    cells = {heading: [row.cells[heading_name(heading)] for row in sheet.rows] for heading in sheet.headings}
    columns = by_heading(cells)
    names, files = _row_audio(proposal, sheet, cells, columns)
    if "path" not in columns:
        proposal.doubts.append(
            "No column names the audio files. Name it under `columns`, as {path: file name}."
        )
    if "emotion" not in columns and (listing := regions_column(sheet)):
        columns["emotion"] = sheet.headings[sheet.names.index(listing)]
    if (
        "emotion" not in columns
        and emotion_share(cells[likeliest := max(cells, key=lambda h: emotion_share(cells[h]))]) >= 0.4
    ):
        columns["emotion"] = likeliest
    # The name of a long recording says nothing of its parts.
    if names and len(set(files) - {None}) > len(names) / 2 and not {"emotion", "speaker"} <= columns.keys():
        guess_pattern(proposal, names, "emotion" not in columns, "speaker" not in columns)
    columns |= guess_times(proposal, sheet, files) | _misfits(proposal, cells)
    if own := {name: column for name, column in columns.items() if heading_name(column) != name}:
        proposal.keys["columns"] = own
    labels = cells.get(columns.get("emotion", ""), [])
    proposal.has_audio, proposal.has_emotions = any(files), any(labels)
    if any(map(is_list, labels)):
        return proposal
    if any(labels) and not all(labels):
        proposal.keys["emotions"] = sorted({label.lower() for label in labels if label})
        proposal.doubts.append(f"{labels.count('')} rows have no emotion, and `emotions` leaves them out.")
    return proposal


def _sheet(proposal: Proposal) -> Sheet:
    try:
        return read_sheet(proposal.path, _LIKELY, Findings(), UTF8)
    except EncodingError:
        proposal.keys["encoding"] = "cp1252"
        proposal.doubts.append("The table is not UTF-8. If accents look wrong, correct `encoding`.")
        return read_sheet(proposal.path, _LIKELY, Findings(), "cp1252")
    except SeveralSheetsError as error:
        proposal.keys["sheet"] = error.names[0]
        proposal.doubts.append(f"Of the sheets {', '.join(error.names)}, only the first is read.")
        return read_sheet(proposal.path, _LIKELY, Findings(), UTF8, error.names[0])


def _row_audio(
    proposal: Proposal, sheet: Sheet, cells: dict[str, list[str]], columns: dict[str, str]
) -> tuple[list[str], list[Path | None]]:
    """The names of the files that are there, and each row's file. It settles `columns["path"]`."""
    for column in sorted(sheet.embedded, key=lambda heading: "audio" not in heading.lower())[:1]:
        if any(inside := embedded_audio(sheet, column)):
            columns["path"] = column
            return [each.name for each in inside if each and each.name], [
                each.path if each else None for each in inside
            ]
    if guess := guess_path_column(cells, columns.get("path"), proposal):
        columns["path"] = guess
    if "path" not in columns:
        return [], []
    files = _audio(proposal, [cell_of(columns["path"], row.cells) for row in sheet.rows])
    return short_names(list(filter(None, files))) if any(files) else [], files


def _audio(proposal: Proposal, cells: list[str]) -> list[Path | None]:
    """Each row's file."""
    home, names = proposal.folder.resolve(), {cell for cell in cells if cell and "\0" not in cell}
    files = locate_audio(names, home, False, Findings())
    if sum(os.path.isfile(file.path) for file in files.values()) <= len(files) / 2:  # noqa: PTH113
        folders = likely_folders(names, home)
        if not folders:
            proposal.doubts.append("The audio was not found near the table. Set `audio_folder`.")
            return []
        first, *rivals = (relative_path(folder, home) for folder in folders)
        proposal.keys["audio_folder"] = first
        files = locate_audio(names, folders[0], True, Findings())
        if apart := [
            name
            for name, folder in zip(rivals, folders[1:], strict=True)
            if not folders[0].is_relative_to(folder)
        ]:
            proposal.doubts.append(
                f"Files of these names also lie in {', '.join(apart)}. Check `audio_folder`."
            )
    found = {cell: file.path for cell, file in files.items() if os.path.isfile(file.path)}  # noqa: PTH113
    if lost := sorted(names - found.keys()):
        proposal.doubts.append(
            f"{len(lost)} files are missing, such as {lost[0]}. Restore or `exclude` them."
        )
    return [found.get(cell) for cell in cells]


def _misfits(proposal: Proposal, cells: dict[str, list[str]]) -> dict[str, str]:
    """A heading of ours may mean something else in this table."""
    for heading in (cell for cell in cells if heading_name(cell) == "channel"):
        try:
            list(map(channel_index, set(cells[heading])))
        except ValueError:
            proposal.doubts.append(f"The column {heading} does not count channels from 1, so it is not used.")
            return {"channel": NO_COLUMN}
    return {}
