"""Who speaks when in a recording, from the file that a diariser, a meeting program or an annotator wrote."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from htkwrap.corpora.annotations import shared_folders
from htkwrap.corpora.files import list_files
from htkwrap.corpora.labels import speaker_name, usual_spellings
from htkwrap.corpora.speaker_tiers import turns_in
from htkwrap.corpora.tables.paths import stem_of
from htkwrap.corpora.tables.rows import turns_in_table
from htkwrap.errors import InputError, suggestion
from htkwrap.formats import rows
from htkwrap.formats.elan import read_elan
from htkwrap.formats.rttm import read_rttm
from htkwrap.formats.subtitles import read_subtitles
from htkwrap.formats.textgrid import read_textgrid
from htkwrap.formats.tiers import Turn
from htkwrap.formats.whisperx import read_whisperx
from htkwrap.runtime.context import current

# In the order of preference: what a person may have corrected, then what says most.
SUFFIXES = (".eaf", ".textgrid", ".json", ".vtt", ".srt", ".rttm", ".csv", ".tsv", *rows.WORKBOOKS)
KINDS = "RTTM, ELAN, TextGrid, WebVTT, SRT, WhisperX's JSON or a table"
ANY = ""  # in place of a recording's name, in a file that names none


@dataclass
class TurnFiles:
    """One file, or a folder that has one for each of the `recordings`."""

    path: Path
    recordings: Sequence[Path]
    _read: dict[Path, dict[str, list[Turn]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._by_stem, self._namesakes = (
            defaultdict[str, list[Path]](list),
            defaultdict[str, list[Path]](list),
        )
        for recording in self.recordings:
            self._namesakes[stem_of(recording.name)].append(recording)
        if self.path.is_dir():
            for file in (file.path for file in list_files(self.path) if file.suffix in SUFFIXES):
                # Programs add to the name, as in talk.wav.rttm, talk.en.vtt and talk.transcript.vtt.
                stems = (stem_of(file.stem), stem_of(Path(file.stem).stem))
                self._by_stem[next((each for each in stems if each in self._namesakes), ANY)].append(file)
        elif ANY in self._content(self.path) and len(self.recordings) > 1:
            raise InputError(
                f"{self.path} holds one recording's turns, and there are {len(self.recordings)} recordings. "
                "Give --turns a folder with a file of the same name for each."
            )

    def of(self, recording: Path) -> tuple[Path, list[Turn]]:
        """The file, and its turns in the order of time. An InputError concerns only this recording."""
        file = self._file_of(recording) if self.path.is_dir() else self.path
        named, stem = self._content(file), stem_of(recording.name)
        own = [name for name in named if stem_of(Path(name.replace("\\", "/")).name) == stem]
        if not own and len(named) == 1 and (file != self.path or len(self.recordings) == 1):
            own = list(named)  # diarisers write such names as `waveform`
        if not own:
            raise InputError(f"{file} has no turns of it. {suggestion(stem, named)}")
        name = max(own, key=lambda name: shared_folders(name.replace("\\", "/"), recording))
        if file == self.path:
            self._check_namesakes(recording, name, file)
        return file, _in_order(named[name])

    def _file_of(self, recording: Path) -> Path:
        if not (files := self._by_stem[stem_of(recording.name)]):
            raise InputError(f"{self.path} has no turns for it, such as {recording.stem}.rttm")
        files.sort(
            key=lambda file: (
                -shared_folders(file.as_posix(), recording),
                SUFFIXES.index(file.suffix.lower()),
            )
        )
        self._check_namesakes(recording, files[0].as_posix(), files[0])
        if others := [each.name for each in files[1:] if each.parent == files[0].parent]:
            current().progress.say(f"The turns are those of {files[0]}, and not of {', '.join(others)}.")
        return files[0]

    def _check_namesakes(self, recording: Path, name: str, file: Path) -> None:
        for other in self._namesakes[stem_of(recording.name)]:
            if other.parent != recording.parent and shared_folders(name, other) >= shared_folders(
                name, recording
            ):
                raise InputError(f"the turns in {file} could also be those of {other}. Rename one recording.")

    def _content(self, file: Path) -> dict[str, list[Turn]]:
        if file not in self._read:
            found = _read(file, self.recordings[0].name if len(self.recordings) == 1 else "")
            if not any(not turn.problem for turns in found.values() for turn in turns):
                faults = [f" Line {turn.line}: {turn.problem}." for turns in found.values() for turn in turns]
                raise InputError(f"{file}: it holds no turns.{''.join(faults[:1])}")
            self._read[file] = found
        return self._read[file]


def _read(path: Path, audio_name: str) -> dict[str, list[Turn]]:
    """By the recordings' names."""
    match path.suffix.lower():
        case ".eaf":
            return {ANY: turns_in(read_elan(path, audio_name), blank_is_pause=False)}
        case ".textgrid":
            return {ANY: turns_in(read_textgrid(path), blank_is_pause=True)}
        case ".vtt" | ".srt":
            return {ANY: read_subtitles(path)}
        case ".json":
            return {ANY: read_whisperx(path)}
        case ".rttm":
            return _from_rttm(path)
        case suffix if suffix in SUFFIXES:
            return turns_in_table(path)
    raise InputError(
        f"{path}: turns are read from {KINDS}, which go by their suffixes: {' '.join(SUFFIXES[:7])}."
    )


def _from_rttm(path: Path) -> dict[str, list[Turn]]:
    faulty: list[tuple[str, Turn]] = []
    turns = {
        name: [
            Turn(start, end, label, "", line) for own in channels.values() for start, end, label, line in own
        ]
        for name, channels in read_rttm(path, faulty=faulty).items()
    }
    for name, turn in faulty:
        turns.setdefault(name if name in turns else next(iter(turns), name), []).append(turn)
    return turns


def _in_order(turns: Sequence[Turn]) -> list[Turn]:
    """To the millisecond, which every format keeps. Nobody's turns overlap their own, as captions may."""
    usual = usual_spellings(speaker_name(each.speaker) for each in turns)
    reached, ordered = defaultdict[object, float](float), []
    for turn in sorted(turns, key=lambda each: (round(each.start, 3), round(each.end, 3), each.speaker)):
        start, end, speaker = round(turn.start, 3), round(turn.end, 3), usual[speaker_name(turn.speaker)]
        problem, voice = turn.problem, (speaker, turn.channel)
        if not problem and not max(start, 0) < end:
            problem = f"it has no length: it runs from {start:g} to {end:g} s"
        elif not problem and end <= reached[voice]:
            problem = "it lies within another turn of the same speaker"
        elif not problem:
            start, reached[voice] = max(start, reached[voice]), end
        ordered.append(turn._replace(start=start, end=end, speaker=speaker, problem=problem))
    return ordered
