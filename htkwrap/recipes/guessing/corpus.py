"""Guesses what `htkwrap new` proposes for a corpus: its format, columns and pattern of file names.

No run guesses. It reads only what its recipe says.
"""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, islice, permutations
from pathlib import Path
from typing import Any, NamedTuple

from htkwrap import audio
from htkwrap.core.errors import Findings, InputError
from htkwrap.data.columns import (
    NO_COLUMN,
    SPEAKER_WORDS,
    fill_cell,
    find_regions_column,
    guess_columns,
    is_list,
    measure_emotion_share,
    parse_unit,
    sort_time_headings,
)
from htkwrap.data.files import (
    File,
    extract_embedded_audio,
    find_common_folder,
    find_likely_folders,
    fold_stem,
    list_file_names,
    list_files,
    locate_audio,
    make_relative,
    search_for_audio,
    shorten_paths,
)
from htkwrap.data.readers import import_reader, timelines
from htkwrap.data.readers.csv import parse_channel
from htkwrap.data.readers.pattern import NamePattern
from htkwrap.data.sources import Corpus, Format
from htkwrap.formats.elan import is_elan, list_linked_media
from htkwrap.formats.files import UTF8, EncodingError
from htkwrap.formats.table import (
    PARQUET,
    SUFFIXES,
    SeveralSheetsError,
    Sheet,
    normalise_heading,
    parse_seconds,
    read_sheet,
)
from htkwrap.formats.tiers import TierName

EXAMPLES = 6

MOST_CLASSES = 30
_SEPARATOR = re.compile(r"([-_ .]+)")
_RUN = re.compile(r"\d+|\D+")
_SPEAKER_WORD = re.compile(rf"({SPEAKER_WORDS})s?", re.I)
_SPEAKER = re.compile(rf"({SPEAKER_WORDS})[-_ ]?\d+", re.I)
_LIKE_A_SPEAKER = re.compile(rf"({SPEAKER_WORDS}|sp|[pfm]|female|male)[-_ ]?\d+", re.I)
_COUNTER = re.compile(r"(take|clip|utt(erance)?|sent(ence)?|seg(ment)?|rep|item)\d+", re.I)
_PARTS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}
# Known corpora keep their files' names when people sort them into a folder for each emotion.
_KNOWN_NAMES = {
    r"\d\d[ab]\d\d[WLEAFTN][a-z]": "{speaker:2}*",
    r"0[1-3]-0[12]-0[1-8]-0[12]-0[12]-0[12]-\d\d": "*-*-*-*-*-*-{speaker}",
}


class Candidate(NamedTuple):
    """One way to read the files' names."""

    pattern: str
    speakers: list[str]  # those that it gives

    @property
    def summary(self) -> str:
        """What the pattern gives, in words for the user."""
        if not self.speakers:
            return "the names do not say who speaks"
        examples = ", ".join(self.speakers[:EXAMPLES]) + (", ..." if len(self.speakers) > EXAMPLES else "")
        return f"{len(self.speakers)} speakers: {''.join(filter(str.isprintable, examples))}"


@dataclass
class Proposal:
    """The keys that `htkwrap new` proposes for a corpus, and its doubts about them."""

    format: str
    path: Path
    keys: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # what could not be told, or was guessed on little
    has_audio: bool = True
    has_emotions: bool = False
    candidates: list[Candidate] = field(default_factory=list)  # for `pattern`, where the user must choose

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent


class _Slot(NamedTuple):
    """One part that every path has: a folder, a word of the file's name, or the beginning of that name."""

    level: int  # 0 is the file's name, 1 its folder, and so on
    word: int
    values: list[str]
    width: int = 0  # of a beginning


def guess_pattern(proposal: Proposal, paths: Sequence[str], find_emotion: bool, find_speaker: bool) -> None:
    """Give the proposal a pattern for these relative paths, and any candidates for the user's choice.

    Speakers, sentences and takes are all numbered alike, and a wrong speaker raises the score. So only
    a part that calls itself the speaker, or a known corpus's name, is taken without asking.
    """
    levels = [posixpath.splitext(path)[0].split("/")[::-1] for path in paths]
    depth = Counter(map(len, levels)).most_common(1)[0][0]
    separators = _find_common_separators(Counter(tuple(_SEPARATOR.findall(parts[0])) for parts in levels))
    typical = [
        parts
        for parts in levels
        if len(parts) >= depth and tuple(_SEPARATOR.findall(parts[0]))[: len(separators)] == separators
    ]
    if not typical:
        return
    words = [_SEPARATOR.split(parts[0])[::2] for parts in typical]
    all_slots = [_Slot(level, 0, [parts[level] for parts in typical]) for level in range(1, depth)]
    all_slots += [_Slot(0, word, [parts[word] for parts in words]) for word in range(len(separators) + 1)]
    slots = [slot for slot in all_slots if len(set(slot.values)) > 1]

    fields = dict[str, _Slot]()
    if find_emotion and (emotion := _find_emotion_slot(slots, proposal.doubts)):
        fields["emotion"] = emotion
    for slot in slots:
        if {value.lower() for value in slot.values} <= _PARTS:
            fields["set"] = slot
        elif {value.lower() for value in slot.values} <= {"f", "m", "female", "male"}:
            fields["gender"] = slot

    def with_speaker(slot: _Slot) -> str:
        others = {field: other for field, other in fields.items() if other[:2] != slot[:2]}
        return _write_pattern(others | {"speaker": slot}, separators)

    pattern = _write_pattern(fields, separators)
    known = [name for form, name in _KNOWN_NAMES.items() if all(re.fullmatch(form, p[0]) for p in typical)]
    if find_speaker and known:
        pattern = _write_pattern(fields, separators, known[0])
    elif find_speaker:
        named = _keep_distinct(
            [with_speaker(slot) for slot in slots if _is_called_speaker(slot, all_slots)], paths
        )
        taken = [fields[field] for field in ("set", "gender") if field in fields]
        possible = [with_speaker(slot) for slot in _list_possible_speakers(slots, taken)]
        if len(named) == 1:
            pattern = named[0].pattern
        elif candidates := _keep_distinct(possible, paths):
            proposal.candidates = [
                *candidates,
                Candidate(pattern if _match_most(pattern, paths) else "*", []),
            ]
    if "{" in pattern and _match_most(pattern, paths):
        proposal.keys["pattern"] = pattern


def _find_common_separators(shapes: Counter[tuple[str, ...]]) -> tuple[str, ...]:
    """Find the longest run of separators that nine names in ten begin with."""
    usual = shapes.most_common(1)[0][0]
    for length in range(len(usual), 0, -1):
        if (
            sum(count for shape, count in shapes.items() if shape[:length] == usual[:length])
            >= 0.9 * shapes.total()
        ):
            return usual[:length]
    return ()


def _find_emotion_slot(slots: list[_Slot], doubts: list[str]) -> _Slot | None:
    """Find the slot that holds the emotion.

    A folder comes first, since sorting files is how people correct labels.
    """
    few = [slot for slot in slots if len({value.lower() for value in slot.values}) <= MOST_CLASSES]
    if named := [slot for slot in few if measure_emotion_share(slot.values) >= 0.4]:
        return named[0]
    for slot in few:
        values = sorted(set(slot.values))
        if slot.level and not any(
            _LIKE_A_SPEAKER.fullmatch(value) or value.lower() in _PARTS for value in values
        ):
            doubts.append(
                f"The folders {', '.join(values[:5])} are taken for emotions. Correct `pattern` if not."
            )
            return slot
    return None


def _is_called_speaker(slot: _Slot, all_slots: list[_Slot]) -> bool:
    """Tell whether a slot calls itself the speaker, as in `Actor_01/`, `spk1` or the `03` of `speaker_03`."""
    before = [other for other in all_slots if other[:2] == (0, slot.word - 1)]
    is_numbered = all(map(str.isdecimal, slot.values))
    return all(map(_SPEAKER.fullmatch, slot.values)) or any(
        is_numbered and all(map(_SPEAKER_WORD.fullmatch, word.values)) for word in before
    )


def _list_possible_speakers(slots: list[_Slot], taken: list[_Slot]) -> Iterator[_Slot]:
    """Yield every slot but those of emotions and takes.

    The user judges, so the right one must be among them.
    """
    for slot in slots:
        if (
            slot in taken
            or measure_emotion_share(slot.values) >= 0.4
            or all(map(_COUNTER.fullmatch, slot.values))
        ):
            continue
        for option in [slot, *(_list_beginnings(slot) if slot[:2] == (0, 0) else [])]:
            if 1 < len(set(option.values)) < len(option.values):
                yield option


def _list_beginnings(slot: _Slot) -> list[_Slot]:
    """List a slot's beginnings, up to where letters meet digits in every name, as the `F01` of `F01A07`."""
    edges = [set(accumulate(map(len, _RUN.findall(value)[:-1]))) for value in set(slot.values)]
    return [
        slot._replace(values=[value[:width] for value in slot.values], width=width)
        for width in sorted(set.intersection(*edges))[:3]
    ]


def _keep_distinct(patterns: list[str], paths: Sequence[str]) -> list[Candidate]:
    """Keep one pattern for each way to group the files."""
    candidates: dict[tuple[int, ...], Candidate] = {}
    for pattern in patterns:
        speakers, numbers = [fields["speaker"] for fields in _match_most(pattern, paths)], dict[str, int]()
        if groups := tuple(numbers.setdefault(speaker, len(numbers)) for speaker in speakers):
            candidates.setdefault(groups, Candidate(pattern, sorted(numbers)))
    return list(candidates.values())


def _match_most(pattern: str, paths: Sequence[str]) -> list[dict[str, str]]:
    """Return the fields of the paths that fit a pattern, or nothing if most do not."""
    matches = [fields for fields in map(NamePattern(pattern).match, paths) if fields is not None]
    return matches if len(matches) > len(paths) / 2 else []


def _write_pattern(fields: dict[str, _Slot], separators: tuple[str, ...], name: str = "") -> str:
    folders = {slot.level: f"{{{field}}}" for field, slot in fields.items() if slot.level}
    above = [folders.get(level, "*") for level in range(max(folders, default=0), 0, -1)]
    return "/".join([*above, name or _write_name_pattern(fields, separators)])


def _write_name_pattern(fields: dict[str, _Slot], separators: tuple[str, ...]) -> str:
    words = {
        slot.word: f"{{{field}:{slot.width}}}*" if slot.width else f"{{{field}}}"
        for field, slot in fields.items()
        if not slot.level
    }
    if not words:
        return "*"
    last = max(words)
    text = "".join(words.get(word, "*") + separators[word] for word in range(last)) + words[last]
    return text + (f"{separators[last]}*" if last < len(separators) and not text.endswith("*") else "")


SAMPLED_ROWS = 12
SLACK = 0.25  # seconds

_LIKELY = ["path", "file", "filename", "file name", "emotion", "label", "speaker", "gender"]


def guess_path_column(cells: dict[str, list[str]], favourite: str | None, proposal: Proposal) -> str | None:
    """Guess the column, or the template, that gives the names of most audio files nearby."""
    names = {heading: list(map(list_file_names, column)) for heading, column in cells.items()}
    for files in search_for_audio(proposal.folder):
        stems = {fold_stem(file.name) for file in files}
        meant = {
            heading: [max(map(fold_stem, cell_names), key=stems.__contains__) for cell_names in column]
            for heading, column in names.items()
        } | {
            template: list(map(fold_stem, cell_names))
            for template, cell_names in _propose_templates(cells, files).items()
        }
        hits = {column: sum(stem in stems for stem in stems_meant) for column, stems_meant in meant.items()}
        fitting = [column for column in meant if hits[column] > len(meant[column]) / 2]
        if favourite in fitting:
            return _add_folder_column(favourite, cells, files)
        if fitting:
            best = max(fitting, key=lambda column: (hits[column], len(set(meant[column]))))
            if rivals := [
                rival for rival in fitting if hits[rival] == hits[best] and meant[rival] != meant[best]
            ]:
                proposal.doubts.append(f"{rivals[0]} names audio files too. Check `columns.path`.")
            return _add_folder_column(best, cells, files)
    return None


def _add_folder_column(column: str, cells: dict[str, list[str]], files: list[Path]) -> str:
    """Put a column of folders before that of the names, where several folders hold the same names."""
    names = cells.get(column, [])
    if len(set(names)) == len(names):
        return column
    present = {(file.parent.name, fold_stem(file.name)) for file in files}
    if len(present) > len({stem for _, stem in present}):
        for heading, folders in cells.items():
            if (
                sum((folder, fold_stem(name)) in present for folder, name in zip(folders, names, strict=True))
                > len(names) / 2
            ):
                return f"{{{heading}}}/{{{column}}}"
    return column


def _propose_templates(cells: dict[str, list[str]], files: list[Path]) -> dict[str, list[str]]:
    """Propose templates for names such as dia3_utt7.mp4, with columns of whole numbers for their numbers."""
    numeric = [heading for heading, column in cells.items() if all(map(str.isdecimal, column))][:8]
    templates = {}
    for (texts, suffix), _ in Counter((tuple(re.split(r"\d+", f.stem)), f.suffix) for f in files).most_common(
        2
    ):
        if not 2 <= len(texts) <= 4 or texts == ("", ""):
            continue
        for headings in sorted(permutations(numeric, len(texts) - 1), key=partial(_count_mismatches, texts)):
            rows = zip(*(cells[heading] for heading in headings), strict=True)
            names = [_interleave(texts, [*numbers, suffix]) for numbers in rows]
            if len(set(names)) == len(names):
                templates[_interleave(texts, [*(f"{{{heading}}}" for heading in headings), suffix])] = names
    return templates


def _interleave(texts: tuple[str, ...], parts: list[str]) -> str:
    return "".join(text + part for text, part in zip(texts, parts, strict=True))


def _count_mismatches(texts: tuple[str, ...], headings: tuple[str, ...]) -> int:
    """Count the headings that are unlike the text before them.

    For example, `_utt` suits Utterance_ID, and does not suit a row's number.
    """
    pairs = zip(texts, headings, strict=False)
    return sum(not heading.lower().startswith(text.strip("_-. ").lower()) for text, heading in pairs)


class _SampledRow(NamedTuple):
    start: float  # in the table's unit, as is the end
    end: float
    seconds: float  # of the whole file


def guess_times(proposal: Proposal, sheet: Sheet, files: list[Path | None]) -> dict[str, str]:
    """Guess the columns of times and their unit, after a look at the lengths of a few files."""
    clear, doubtful = sort_time_headings(sheet.headings)
    columns = {role: headings[0] for role in ("start", "end") if (headings := clear[role] or doubtful[role])}
    if len(columns) < 2:
        return {}
    parts, both = _sample_rows(sheet, columns, files), " and ".join(columns.values())
    if not parts:
        return columns if clear["start"] else dict.fromkeys(columns, NO_COLUMN)
    stated = parse_unit(columns["end"])

    def is_mostly(answers: list[bool]) -> bool:
        return sum(answers) > len(answers) / 2

    if stated and is_mostly([part.end / stated <= part.seconds + SLACK for part in parts]):
        return columns
    for unit in {stated or 1, 1000}:
        if is_mostly(
            [
                abs((part.end - part.start) / unit - part.seconds) <= SLACK < part.start / unit
                for part in parts
            ]
        ):
            proposal.doubts.append(f"The files are already cut to {both}, so these are not used.")
            return dict.fromkeys(columns, NO_COLUMN)
    clocks = any(":" in row.cells[normalise_heading(columns["end"])] for row in sheet.rows)
    if clocks:
        proposal.doubts.append(f"{both} lie beyond the files' ends, so whole files are used.")
        return dict.fromkeys(columns, NO_COLUMN)
    if stated and all(part.end / 1000 <= part.seconds + SLACK and part.end.is_integer() for part in parts):
        proposal.keys["units_per_second"] = 1000
        proposal.doubts.append(f"{both} are taken for milliseconds. Correct `units_per_second` if not.")
    else:
        proposal.doubts.append(f"The unit of {both} is not known. Set `units_per_second`.")
    return columns


def _sample_rows(sheet: Sheet, columns: dict[str, str], files: list[Path | None]) -> list[_SampledRow]:
    rows = [(row, file) for row, file in zip(sheet.rows, files, strict=False) if file]
    parts, lengths = [], dict[Path, float]()
    for row, file in rows[:: 1 + len(rows) // SAMPLED_ROWS]:
        with suppress(ValueError, InputError):
            cells = (row.cells[normalise_heading(heading)] for heading in columns.values())
            start, end = (parse_seconds(cell, decimal_comma="," in cell) for cell in cells)
            lengths[file] = lengths.get(file) or audio.measure_duration(file)
            parts.append(_SampledRow(start, end, lengths[file]))
    return parts


def propose_for_table(path: Path) -> Proposal:
    """Propose the keys for a table: which column names the audio, which hold times, and which labels."""
    proposal = Proposal("csv", path)
    sheet = _read_any_sheet(proposal)
    if not sheet.rows:
        raise InputError(f"{path}: the table has no rows.")
    cells = {
        heading: [row.cells[normalise_heading(heading)] for row in sheet.rows] for heading in sheet.headings
    }
    columns = guess_columns(cells)
    names, files = _find_audio_column(proposal, sheet, cells, columns)
    if "path" not in columns:
        proposal.doubts.append(
            "No column names the audio files. Name it under `columns`, as {path: file name}."
        )
    if "emotion" not in columns and (listing := find_regions_column(sheet)):
        columns["emotion"] = sheet.headings[sheet.names.index(listing)]
    likeliest = max(cells, key=lambda heading: measure_emotion_share(cells[heading]))
    if "emotion" not in columns and measure_emotion_share(cells[likeliest]) >= 0.4:
        columns["emotion"] = likeliest
    # The name of a long recording says nothing of its parts.
    if names and len(set(files) - {None}) > len(names) / 2 and not {"emotion", "speaker"} <= columns.keys():
        guess_pattern(proposal, names, "emotion" not in columns, "speaker" not in columns)
    columns |= guess_times(proposal, sheet, files) | _switch_off_misfits(proposal, cells)
    if renamed := {name: column for name, column in columns.items() if normalise_heading(column) != name}:
        proposal.keys["columns"] = renamed
    labels = cells.get(columns.get("emotion", ""), [])
    proposal.has_audio, proposal.has_emotions = any(files), any(labels)
    if any(map(is_list, labels)):
        return proposal
    if any(labels) and not all(labels):
        proposal.keys["emotions"] = sorted({label.lower() for label in labels if label})
        proposal.doubts.append(f"{labels.count('')} rows have no emotion, and `emotions` leaves them out.")
    return proposal


def _read_any_sheet(proposal: Proposal) -> Sheet:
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


def _find_audio_column(
    proposal: Proposal, sheet: Sheet, cells: dict[str, list[str]], columns: dict[str, str]
) -> tuple[list[str], list[Path | None]]:
    """Settle `columns["path"]`. Return the names of the files that are there, and each row's file."""
    for column in sorted(sheet.embedded, key=lambda heading: "audio" not in heading.lower())[:1]:
        if any(inside := extract_embedded_audio(sheet, column)):
            columns["path"] = column
            return [file.name for file in inside if file and file.name], [
                file.path if file else None for file in inside
            ]
    if guess := guess_path_column(cells, columns.get("path"), proposal):
        columns["path"] = guess
    if "path" not in columns:
        return [], []
    files = _find_row_files(proposal, [fill_cell(columns["path"], row.cells) for row in sheet.rows])
    return shorten_paths(list(filter(None, files))) if any(files) else [], files


def _find_row_files(proposal: Proposal, cells: list[str]) -> list[Path | None]:
    """Find each row's file, and propose `audio_folder` if they lie elsewhere than the table."""
    home, names = proposal.folder.resolve(), {cell for cell in cells if cell and "\0" not in cell}
    files = locate_audio(names, home, False, Findings())
    if sum(os.path.isfile(file.path) for file in files.values()) <= len(files) / 2:  # noqa: PTH113
        folders = find_likely_folders(names, home)
        if not folders:
            proposal.doubts.append("The audio was not found near the table. Set `audio_folder`.")
            return []
        first, *rivals = (make_relative(folder, home) for folder in folders)
        proposal.keys["audio_folder"] = first
        files = locate_audio(names, folders[0], True, Findings())
        if elsewhere := [
            name
            for name, folder in zip(rivals, folders[1:], strict=True)
            if not folders[0].is_relative_to(folder)
        ]:
            proposal.doubts.append(
                f"Files of these names also lie in {', '.join(elsewhere)}. Check `audio_folder`."
            )
    present = {cell: file.path for cell, file in files.items() if os.path.isfile(file.path)}  # noqa: PTH113
    if lost := sorted(names - present.keys()):
        proposal.doubts.append(
            f"{len(lost)} files are missing, such as {lost[0]}. Restore or `exclude` them."
        )
    return [present.get(cell) for cell in cells]


def _switch_off_misfits(proposal: Proposal, cells: dict[str, list[str]]) -> dict[str, str]:
    """Switch off a column whose heading is one of ours, but that means something else in this table."""
    for heading in (cell for cell in cells if normalise_heading(cell) == "channel"):
        try:
            list(map(parse_channel, set(cells[heading])))
        except ValueError:
            proposal.doubts.append(f"The column {heading} does not count channels from 1, so it is not used.")
            return {"channel": NO_COLUMN}
    return {}


KNOWN: tuple[Format, ...] = ("iemocap", "ema", "smartkom", "emodb", "ravdess")
TIMELINES = (".textgrid", ".eaf", ".rttm", ".lab")
MOST_TABLES = 12


def propose_corpus(path: Path, for_sequences: bool = False) -> Proposal:
    """Propose a corpus's format and keys, from what lies at its path."""
    if not path.exists():
        return Proposal("csv", path, doubts=[f"There is no {path} yet, so nothing could be told of it."])
    if not path.is_dir() and path.suffix.lower() in timelines.SUFFIXES:
        return _propose_for_timelines(path)
    if not path.is_dir():
        return (
            Proposal("kaldi", path.parent)
            if path.name == "wav.scp"
            else _add_timeline(propose_for_table(path))
        )
    files = list_files(path)
    if folders := [file.path.parent for file in files if file.relative.rpartition("/")[2] == "wav.scp"]:
        return _choose_first([Proposal("kaldi", folder) for folder in folders])
    recordings = [file for file in files if file.is_audio]
    # Files that someone has sorted by emotion have the labels of their folders.
    is_sorted = measure_emotion_share([file.folder for file in recordings if "/" in file.relative]) >= 0.4
    # An export of ours, which may lie beside the table of the same predictions.
    if is_export(path):
        return _propose_for_timelines(path)
    tables = _propose_for_tables(files)
    if not is_sorted and (known := _find_known_format(path, len(recordings))):
        doubts = [
            f"The labels are {known}'s own, and not those of {table.path}. "
            "To use that, name it with --corpus."
            for table in tables[:1]
        ]
        return Proposal(known, path, doubts=doubts)
    if tables:
        return _choose_first(tables)
    if not recordings and timelines.list_label_files(path):
        return _propose_for_timelines(path)
    if not recordings:
        raise InputError(f"{path}: no audio files, and no table that names any.")
    proposal = Proposal("pattern", path, {"pattern": "*"})
    guess_pattern(proposal, [file.relative for file in recordings], find_emotion=True, find_speaker=True)
    timeline = _add_timeline(proposal).keys.get("timeline", {}).get("files", "")
    if not for_sequences and timeline.lower().endswith(timelines.SUFFIXES):
        proposal.format = "timelines"
        del proposal.keys["timeline"]
    return proposal


def is_export(path: Path) -> bool:
    """Tell whether a path holds timelines whose tiers are named as `predict` names them."""
    files = [
        labels for labels in timelines.list_label_files(path) if labels.suffix.lower() in timelines.SUFFIXES
    ]
    with suppress(InputError):
        for file in files[:MOST_TABLES]:
            tiers = timelines.read_tiers(file)
            names = [TierName.parse(tier.name) for tier in tiers]
            is_ours = any(
                name.task in ("five", "all", "arousal") or name.speaker or name.channel is not None
                for name in names
            )
            if is_ours and any(map(timelines.holds_emotions, tiers)):
                return True
    return False


def _propose_for_timelines(path: Path) -> Proposal:
    proposal = Proposal("timelines", path, has_emotions=True)
    home, names = proposal.folder.resolve(), {file.stem for file in timelines.list_label_files(path)}
    links = [
        media.parent.resolve()
        for file in timelines.list_label_files(path)
        if is_elan(file)
        for media in list_linked_media(file)
        if media.is_file()
    ]
    stems = set(map(fold_stem, names))
    for files in chain(search_for_audio(home), islice(search_for_audio(Path.cwd()), 1)):
        hits = links or [file.parent for file in files if fold_stem(file.name) in stems]
        if hits and (folder := find_common_folder(hits)):
            if not folder.is_relative_to(home):
                proposal.keys["audio_folder"] = make_relative(folder, home)
            break
    return proposal


def _find_known_format(path: Path, recordings: int) -> Format | None:
    for format in KNOWN:
        findings = Findings()
        with suppress(InputError):
            utterances = list(
                import_reader(format).read(Corpus(format=format, path=str(path)), path, findings)
            )
            if (
                utterances
                and sum("not named like" in reason for _, reason in findings.excluded) < recordings / 2
            ):
                return format
    return None


def _propose_for_tables(files: list[File]) -> list[Proposal]:
    """Propose the tables that name audio which is there, and that give emotions. The largest comes first."""
    tables = [file.path for file in files if file.suffix in SUFFIXES and file.relative.count("/") < 3]
    tables = [table for table in tables if not table.name.startswith("~")]
    tables.sort(key=lambda table: -table.stat().st_size)
    shards = [table for table in tables if table.suffix.lower() in PARQUET]
    proposals: list[Proposal] = []
    folders = [folder for folder, count in Counter(shard.parent for shard in shards).items() if count > 1]
    for table in [*folders, *tables][:MOST_TABLES]:
        if table in shards and any(proposal.path == table.parent for proposal in proposals):
            continue
        with suppress(InputError):
            proposal = _add_timeline(propose_for_table(table))
            if proposal.has_audio and proposal.has_emotions:
                proposals.append(proposal)
    return proposals


def _choose_first(proposals: list[Proposal]) -> Proposal:
    first, *others = proposals
    if others:
        names = ", ".join(str(other.path) for other in others[:5])
        first.doubts.append(f"Only {first.path} is used, and not {names}. Name another with --corpus.")
    return first


def _add_timeline(proposal: Proposal) -> Proposal:
    """Propose the label files beside the audio as timelines, where nothing else gives emotions."""
    if "{emotion}" in proposal.keys.get("pattern", ""):
        proposal.has_emotions = True
    if not proposal.has_emotions and proposal.has_audio:
        files = list_files(proposal.folder / proposal.keys.get("audio_folder", ""))
        stems = {file.location.rpartition(".")[0] for file in files if file.is_audio}
        beside = Counter(
            file.path.suffix
            for file in files
            if file.suffix in TIMELINES and file.location.rpartition(".")[0] in stems
        )
        for suffix, count in beside.most_common(1):
            if count > len(stems) / 2:
                proposal.keys["timeline"], proposal.has_emotions = {"files": "{stem}" + suffix}, True
                proposal.doubts.append(f"The {suffix} files beside the audio are taken for emotions in time.")
    return proposal
