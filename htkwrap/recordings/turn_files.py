"""Finds and reads the file that says who speaks when in a recording."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath

from htkwrap.audio import SUFFIXES as AUDIO_SUFFIXES
from htkwrap.audio import measure_duration
from htkwrap.core.errors import InputError, abridge, suggest
from htkwrap.data.annotations import count_shared_folders
from htkwrap.data.files import fold_stem, list_files
from htkwrap.data.readers.csv import read_turn_table
from htkwrap.data.readers.timelines import read_tiers
from htkwrap.formats import table
from htkwrap.formats.elan import is_elan, list_linked_media
from htkwrap.formats.files import tidy
from htkwrap.formats.label_files import read_rttm
from htkwrap.formats.tiers import Turn
from htkwrap.formats.transcripts import read_subtitles, read_whisperx
from htkwrap.recordings.cues import TurnsWithNotes, list_possible_names, read_turns_from_cues
from htkwrap.recordings.tiers import read_turns_from_tiers

TIERS, SUBTITLES = (".eaf", ".textgrid"), (".vtt", ".srt")
TABLES = (".csv", ".tsv", *table.WORKBOOKS)
# In the order of preference: what a person may have corrected, then what says most.
SUFFIXES = (*TIERS, ".json", *SUBTITLES, ".rttm", *TABLES)
# What to do with the transcripts that we do not read.
ADVICE = {
    ".cha": "Import this CHAT file into ELAN, and save it as .eaf.",
    **dict.fromkeys([".exb", ".trs"], "Export it as a TextGrid or an ELAN file."),
    **dict.fromkeys(
        [".txt", ".rtf", ".docx"], "Export the transcript as SRT or WebVTT, with speakers' names."
    ),
}
# What a file calls a recording whose name it does not know. pyannote writes `waveform` for audio in memory.
NAMELESS = ("", "<na>", "waveform", "stream")
NOBODY = "none"  # as --tier, for subtitles in which no prefix is a name
SAME_LENGTH = 0.5  # seconds by which a converted copy may differ

_ZOOM_VIDEO = re.compile(r"(_(gallery|as|avo|gvo))?_\d+x\d+$")  # Zoom adds the view and the picture's size


class TurnFiles:
    """The turns of some recordings, from one file or from a folder of files that are named like them.

    `tiers` are the user's names of the tiers that hold turns, or of the people in subtitles.
    """

    def __init__(self, path: Path, recordings: Sequence[Path], tiers: Sequence[str] = ()) -> None:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        self._path = path
        self._is_for_one = len(recordings) == 1
        self._tiers = [tidy(name) for name in tiers]
        self._namesakes: dict[str, list[Path]] = defaultdict(list)
        for recording in recordings:
            self._namesakes[fold_stem(recording.name)].append(recording)
        self._listings: dict[Path, dict[str, list[Turn]]] = {}
        if not path.is_dir():
            self._check_single_file(len(recordings))

    def read(self, recording: Path) -> tuple[Path, TurnsWithNotes]:
        """Return the recording's file of turns, and what it holds. An InputError concerns only that one."""
        if self._path.is_dir():
            return self._read_from_folder(recording)
        return self._path, self._read_file(self._path, recording)

    def _check_single_file(self, recordings: int) -> None:
        suffix = self._path.suffix.lower()
        if suffix not in SUFFIXES:
            raise InputError(
                f"{self._path}: turns are read from ELAN, TextGrid, WhisperX's JSON, WebVTT, SRT, RTTM or a "
                f"table, which go by their suffixes: {' '.join(SUFFIXES[:7])}. "
                + ADVICE.get(suffix, "Export it as one of these.")
            )
        if self._tiers and suffix not in (*TIERS, *SUBTITLES):
            raise InputError(
                f"{self._path} has no tiers. --tier is for TextGrid, ELAN, WebVTT and SRT files."
            )
        lists_recordings = suffix in (".rttm", *TABLES) and "" not in self._list_turns(self._path)
        if recordings > 1 and not lists_recordings:
            raise InputError(
                f"{self._path} holds one recording's turns, and there are {recordings} recordings. "
                "Give --turns a folder with a file of the same name for each."
            )

    @cached_property
    def _files(self) -> list[Path]:
        return [file.path for file in list_files(self._path) if file.suffix in (*SUFFIXES, *ADVICE)]

    @cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in self._files:
            name = fold_stem(file.stem)
            files[name if name in self._namesakes else _strip_addition(file)].append(file)
        return files

    @cached_property
    def _files_by_content(self) -> dict[str, list[Path]]:
        """The RTTM files, ELAN files and tables, by each recording that they name within."""
        files = defaultdict(list)
        for file in self._files:
            with suppress(InputError):  # a damaged file may be about any recording
                if file.suffix.lower() in (".rttm", ".eaf", *TABLES):
                    for name in {_get_stem(name) for name in self._list_recordings_in(file)}:
                        files[name].append(file)
        return files

    def _read_from_folder(self, recording: Path) -> tuple[Path, TurnsWithNotes]:
        name = fold_stem(recording.name)
        named_alike = self._files_by_name[name] or self._files_by_name[_ZOOM_VIDEO.sub("", name)]
        files = [file for file in named_alike if file.suffix.lower() in SUFFIXES] or self._files_by_content[
            name
        ]
        if not files:
            advice = "".join(
                f". {file.name} is not read. {ADVICE[file.suffix.lower()]}" for file in named_alike[:1]
            )
            raise InputError(f"{self._path} has no turns for it, such as {recording.stem}.rttm{advice}")
        nearest = max(files, key=lambda file: count_shared_folders(file.as_posix(), recording))
        self._check_namesakes(recording, nearest.as_posix(), nearest)
        rivals = [file for file in files if file.parent == nearest.parent]
        rivals = [file for file in rivals if not file.name.endswith(".info.json")] or rivals  # yt-dlp's
        file, reading = self._choose_among(rivals, recording)
        if others := [rival.name for rival in rivals if rival != file]:
            reading.notes.append(f"Not used: {', '.join(others)}.")
        return file, reading

    def _choose_among(self, files: Sequence[Path], recording: Path) -> tuple[Path, TurnsWithNotes]:
        """Take the preferred format that names its speakers. Zoom also saves captions that do not."""
        nameless = []
        for suffix in SUFFIXES:
            readings = [
                (file, self._read_file(file, recording)) for file in files if file.suffix.lower() == suffix
            ]
            named = [pair for pair in readings if any(turn.speaker for turn in pair[1].turns)]
            if len(named) > 1 and any(reading.turns != named[0][1].turns for _, reading in named):
                raise InputError(
                    f"its turns could be those of {named[0][0]} or of {named[1][0]}. "
                    "Give --turns one of them, or move the other away."
                )
            if named:
                return named[0]
            nameless += readings
        return nameless[0]

    def _read_file(self, file: Path, recording: Path) -> TurnsWithNotes:
        name = self._find_name_within(file, recording)
        suffix = file.suffix.lower()
        if suffix in TIERS:
            tiers = read_tiers(file, recording.name)
            self._check_chosen(file, {tidy(tier.name) for tier in tiers})
            with _name_file_in_errors(file):
                reading = read_turns_from_tiers(tiers, self._tiers, blank_is_pause=not is_elan(file))
        elif suffix in SUBTITLES:
            reading = self._read_subtitles(file)
        else:
            reading = TurnsWithNotes(
                read_whisperx(file) if suffix == ".json" else self._list_turns(file)[name], []
            )
        if suffix in TABLES and not name:
            _check_columns(file, reading, recording)
        if all(turn.problem for turn in reading.turns):
            example = "".join(f" Line {turn.line}: {turn.problem}." for turn in reading.turns[:1])
            raise InputError(f"{file}: it holds no turns.{example}")
        return reading

    def _read_subtitles(self, file: Path) -> TurnsWithNotes:
        cues = read_subtitles(file)
        chosen = self._tiers
        if chosen and self._is_for_one:
            self._check_chosen(file, {NOBODY, *list_possible_names(cues)})
        elif chosen and len(list_possible_names(cues).intersection(chosen)) < 2:
            # The answer is about other files, though the interviewer may be in this one too.
            chosen = []
        with _name_file_in_errors(file):
            return read_turns_from_cues(cues, chosen)

    def _check_chosen(self, file: Path, present: set[str]) -> None:
        """Refuse a misspelt --tier. In a folder each file needs only some of the tiers."""
        missing = [name for name in self._tiers if name not in present]
        if missing and (self._is_for_one or len(missing) == len(self._tiers)):
            raise InputError(f"{file} has no '{missing[0]}' for --tier. {suggest(missing[0], present)}")

    def _find_name_within(self, file: Path, recording: Path) -> str:
        """Return what the file calls the recording, and refuse a file that is about another one."""
        names = self._list_recordings_in(file)
        stem = fold_stem(recording.name)
        if matching := [name for name in names if _get_stem(name) == stem]:
            name = max(matching, key=lambda name: count_shared_folders(name.replace("\\", "/"), recording))
            if file == self._path:
                self._check_namesakes(recording, name.replace("\\", "/"), file)
            return name
        if len(names) > 1 and not is_elan(file):
            raise InputError(f"{file} has no turns of it. {suggest(stem, names)}")
        others = [name for name in names if name.lower() not in NAMELESS]
        is_renamed = _is_named_after(file, recording) and self._namesakes.keys().isdisjoint(
            map(_get_stem, others)
        )
        if not is_renamed and (others := others or _list_recordings_named_like(file, recording)):
            raise InputError(
                f"{file} holds the turns of {abridge([PureWindowsPath(name).name for name in others])}. "
                f"If that is this recording under another name, call the file {recording.stem}{file.suffix}."
            )
        if twin := _find_namesake_beside(file, recording):
            raise InputError(
                f"{file} seems to hold the turns of {twin}, which lies beside it and has another length."
            )
        if not self._is_for_one and file == self._path:
            raise InputError(f"{file} does not say which recording its turns are of.")
        return next(iter(names), "")

    def _list_recordings_in(self, file: Path) -> list[str]:
        if is_elan(file):
            return list(dict.fromkeys(media.name for media in list_linked_media(file)))
        return list(self._list_turns(file)) if file.suffix.lower() in (".rttm", *TABLES) else []

    def _list_turns(self, file: Path) -> dict[str, list[Turn]]:
        """Read an RTTM file or a table once, into turns by the names of their recordings."""
        if file not in self._listings:
            turns = _read_rttm(file) if file.suffix.lower() == ".rttm" else read_turn_table(file)
            self._listings[file] = dict(turns) or {"": []}
        return self._listings[file]

    def _check_namesakes(self, recording: Path, name: str, file: Path) -> None:
        for other in self._namesakes[fold_stem(recording.name)]:
            is_as_near = count_shared_folders(name, other) >= count_shared_folders(name, recording)
            if other.parent != recording.parent and is_as_near:
                raise InputError(f"the turns in {file} could also be those of {other}. Rename one recording.")


def _get_stem(name: str) -> str:
    return fold_stem(PureWindowsPath(name).name)


def _strip_addition(file: Path) -> str:
    """Return the stem without what programs add, as in talk.en.vtt. In P1.2.vtt, the 2 is no addition."""
    stem = Path(file.stem)
    return fold_stem(stem.stem if stem.suffix[1:2].isalpha() else stem.name)


def _is_named_after(file: Path, recording: Path) -> bool:
    names = {fold_stem(recording.name), _ZOOM_VIDEO.sub("", fold_stem(recording.name))}
    return not names.isdisjoint([fold_stem(file.stem), _strip_addition(file)])


def _list_recordings_named_like(file: Path, recording: Path) -> list[str]:
    """List the other audio, beside the recording or the file, that the file is named after."""
    folders = {file.parent, recording.parent}
    neighbours = (path for folder in folders if folder.is_dir() for path in folder.iterdir())
    return sorted(
        path.name
        for path in neighbours
        if path.suffix.lower() in AUDIO_SUFFIXES and _is_named_after(file, path)
    )


def _find_namesake_beside(file: Path, recording: Path) -> Path | None:
    """Find another recording of the same name in the file's folder. A converted copy has the same length."""
    if file.parent.resolve() != recording.parent.resolve():
        for suffix in AUDIO_SUFFIXES:
            twin = file.with_name(recording.stem + suffix)
            if twin.is_file() and abs(measure_duration(twin) - measure_duration(recording)) > SAME_LENGTH:
                return twin
    return None


def _check_columns(file: Path, reading: TurnsWithNotes, recording: Path) -> None:
    """Refuse a table that lists several recordings under a heading of its own, and note missing names."""
    for heading in reading.turns[0].fields if reading.turns else ():
        cells = {fold_stem(turn.fields[heading]) for turn in reading.turns}
        if fold_stem(recording.name) in cells and len(cells) > 1 and not recording.stem.isdigit():
            raise InputError(f"{file}: its column '{heading}' seems to name recordings. Call it path.")
    if reading.turns and reading.turns[0].fields and not any(turn.speaker for turn in reading.turns):
        others = ", ".join(reading.turns[0].fields)
        reading.notes.append(f"If one of its columns names the speakers, call it speaker: {others}.")


def _read_rttm(path: Path) -> dict[str, list[Turn]]:
    faulty: list[tuple[str, Turn]] = []
    turns: dict[str, list[Turn]] = {}
    for name, channels in read_rttm(path, faulty=faulty).items():
        # Most writers put 1 for any audio, so only several numbers say anything. They start from 0 or 1.
        are_sides = len(channels) > 1 and all(map(str.isdecimal, channels))
        first = 0 if "0" in channels else 1
        turns[name] = [
            Turn(start, end, label, line=line, channel=int(channel) - first if are_sides else None)
            for channel, intervals in channels.items()
            for start, end, label, line in intervals
        ]
    for name, turn in faulty:
        turns.setdefault(name if name in turns else next(iter(turns), name), []).append(turn)
    return turns


@contextmanager
def _name_file_in_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(str(file)) else f"{file}: {error}") from error
