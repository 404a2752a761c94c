"""The audio that `predict` is given: which files, arrays and rows there are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from htkwrap.arrays import Floats
from htkwrap.audio import Clip
from htkwrap.audio.survey import AudioInfo, survey
from htkwrap.audio.waveforms import as_file
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.files import list_files
from htkwrap.corpora.labels import usual_spellings
from htkwrap.corpora.loading import FRAME, as_table
from htkwrap.corpora.tables.rows import is_table, rows_to_predict
from htkwrap.errors import InputError
from htkwrap.formats.files import Location, as_path
from htkwrap.formats.tiers import Turn
from htkwrap.runtime.context import current

Source: TypeAlias = Location | NDArray[Any] | pd.DataFrame | Dataset
Audio: TypeAlias = Source | Iterable[Source]

ONLY_TURNS = (".eaf", ".textgrid", ".vtt", ".srt", ".rttm")


@dataclass(frozen=True, eq=False)
class Input:
    """Something to predict: a file, or one channel, turn or timed row of it."""

    clip: Clip
    speaker: str = ""
    place: int = 0  # among all of them
    info: AudioInfo = field(default_factory=AudioInfo)
    problem: str = ""
    is_one_side: bool = False  # of a file whose channels were found to hold different speech
    speech: Floats = field(default_factory=lambda: np.zeros((0, 2)))  # seconds from the clip's start
    is_marked: bool = False  # the user says that it is speech, as of a turn
    text: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)  # the other cells of its table's row

    @classmethod
    def from_turn(cls, path: Path, turn: Turn, origin: object) -> Self:
        """Make the input for a turn or a table's row, which was read from `origin`."""
        where = f"{origin}:{turn.line}" if turn.line else origin
        problem = turn.problem and f"{where}: {turn.problem}"
        clip = Clip(path, turn.start, turn.end or None, turn.channel)
        return cls(clip, turn.speaker, problem=problem, text=turn.text, fields=turn.fields)

    @property
    def file(self) -> str:
        return str(self.clip.path)

    @property
    def channel(self) -> int | None:
        """From 1, as users count."""
        return None if self.clip.channel is None else self.clip.channel + 1

    @property
    def is_timed(self) -> bool:
        return bool(self.clip.start or self.clip.end)

    @property
    def times(self) -> dict[str, float]:
        return {
            "start": self.clip.start,
            "end": round(self.clip.end or self.clip.start + self.info.seconds, 4),
        }

    @property
    def has_speech(self) -> bool:
        return len(self.speech) > 0


def list_inputs(audio: Audio, rate: int | None) -> list[Input]:
    """List each file once, each array, and every row of a table or a dataset."""
    inputs, seen, arrays = [], set[Path](), count(1)
    for source in _several(audio):
        if isinstance(source, Dataset):
            if any(len(each.clips) > 1 for each in source.utterances):
                raise InputError("A dataset of spliced recordings has no files to predict.")
            inputs += [Input(each.clips[0], each.speaker) for each in source.utterances]
        elif isinstance(source, pd.DataFrame):
            inputs += _rows_of(source)
        elif not isinstance(source, str | PathLike):
            if not np.ndim(source):
                raise InputError(f"{source!r} is no audio: expected a path, a table, or samples with rate=.")
            if rate is None:
                raise InputError("Samples need their rate, as in predict(run, samples, rate=16000).")
            inputs.append(Input(Clip(as_file(source, rate, f"array {next(arrays)}"))))
        elif is_table(path := as_path(source)):
            inputs += [Input.from_turn(*each, path.name) for each in rows_to_predict(path)]
        elif path.suffix.lower() in ONLY_TURNS:
            raise InputError(f"{path} is no audio. If it says who speaks when, give it with --turns.")
        else:
            found = [file.path for file in list_files(path) if file.is_audio] if path.is_dir() else [path]
            if not found:
                raise InputError(f"{path}: no audio files here")
            inputs += [Input(Clip(file)) for file in found if file not in seen]
            seen.update(found)
    if not inputs:
        raise InputError("Name at least one audio file or folder, or a table with rows.")
    usual = usual_spellings(each.speaker for each in inputs)
    return [replace(each, speaker=usual[each.speaker]) for each in inputs]


def _several(audio: Any) -> list[Any]:
    if isinstance(audio, str | bytes | pd.DataFrame | Dataset) or not isinstance(audio, Iterable):
        return [audio]
    if hasattr(audio, "__array__") and np.asarray(audio).dtype.kind not in "OU":
        return [audio]
    sources = list(audio)
    return [sources] if sources and all(isinstance(each, Real) for each in sources) else sources


def _rows_of(table: pd.DataFrame) -> list[Input]:
    """With paths as the caller wrote them, from the working folder."""
    with as_table(table) as file:
        rows = rows_to_predict(file, Path.cwd())
    written = {
        as_path(cell).absolute(): Path(cell)
        for cell in table.to_numpy().ravel()
        if isinstance(cell, str | Path)
    }
    return [
        Input.from_turn(written.get(path, Path(FRAME) if path == file else path), turn, FRAME)
        for path, turn in rows
    ]


def check_audio(inputs: Sequence[Input], rate: int) -> list[Input]:
    """Read each input's audio at `rate` Hz, and fill in its `info`."""
    clips = [part.clip for part in inputs if not part.problem]
    infos = iter(survey(clips, rate, current().cache, current().workers) if clips else [])
    return [part if part.problem else replace(part, info=next(infos)) for part in inputs]


def make_dataset(inputs: Sequence[Input], rate: int, speakers: Sequence[str] = ()) -> Dataset:
    """Make a dataset with an item for each input, whose audio has been checked."""
    return Dataset.of_clips([part.clip for part in inputs], [part.info for part in inputs], rate, speakers)
