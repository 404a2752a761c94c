"""The audio that `predict` is given: which files and channels there are, and where they hold speech."""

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
from htkwrap.audio.speech import speech_spans
from htkwrap.audio.survey import LEAST_RATE, SILENT, AudioInfo, survey
from htkwrap.audio.waveforms import as_file
from htkwrap.corpora import speaker_turns
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.files import list_files
from htkwrap.corpora.labels import usual_spellings
from htkwrap.corpora.loading import FRAME, as_table
from htkwrap.corpora.stretches import LONGEST, stretch_times
from htkwrap.corpora.tables.rows import is_table, rows_to_predict
from htkwrap.errors import InputError
from htkwrap.formats.files import Location, as_path
from htkwrap.formats.tiers import Turn
from htkwrap.runtime.context import current
from htkwrap.timing import Grid

Source: TypeAlias = Location | NDArray[Any] | pd.DataFrame | Dataset
Audio: TypeAlias = Source | Iterable[Source]


@dataclass(frozen=True, eq=False)
class Input:
    """A file, or one channel or timed row of it."""

    clip: Clip
    speaker: str = ""
    place: int = 0  # among all of them
    info: AudioInfo = field(default_factory=AudioInfo)
    problem: str = ""
    is_one_side: bool = False  # of a file whose channels were found to hold different speech
    speech: Floats = field(default_factory=lambda: np.zeros((0, 2)))  # seconds from the clip's start
    text: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)  # the other cells of its table's row

    @classmethod
    def of(cls, path: Path, turn: Turn, origin: object) -> Self:
        problem = turn.problem and f"{origin}{f':{turn.line}' * bool(turn.line)}: {turn.problem}"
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


def listed(audio: Audio, rate: int | None) -> list[Input]:
    """Each file once, each array, and every row of a table or a dataset."""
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
            inputs += [Input.of(*each, path.name) for each in rows_to_predict(path)]
        elif path.suffix.lower() in speaker_turns.SUFFIXES:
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
        Input.of(written.get(path, Path(FRAME) if path == file else path), turn, FRAME) for path, turn in rows
    ]


def heard(
    recordings: Sequence[Input], rate: int, telephone: bool, system: Any, first_only: bool = False
) -> list[Input]:
    """With their speech, or `first_only` its beginning; or with their problem.

    Channels that hold different speech become recordings of their own.
    """
    whole = surveyed(recordings, rate)
    sides = [
        replace(each, clip=each.clip._replace(channel=channel), place=place, is_one_side=True)
        for place, each in enumerate(whole)
        for channel in each.info.channels
    ]
    single = [replace(each, place=place) for place, each in enumerate(whole) if not each.info.channels]
    ordered = sorted(single + surveyed(sides, rate), key=lambda each: each.place)
    found = [
        replace(each, place=place, problem=each.problem or _problem(each.info, rate, system))
        for place, each in enumerate(ordered)
    ]
    if sound := [each for each in found if not each.problem and not each.info.problem]:
        for each, spans in zip(sound, speech_spans(dataset_of(sound, rate).speech, first_only), strict=True):
            narrow = (
                _narrowness(each.info, rate) if len(spans) and not telephone else ""
            )  # a hum has little bandwidth too
            found[each.place] = replace(each, problem=narrow) if narrow else replace(each, speech=spans)
    return found


def stretches(recordings: Sequence[Input], rate: int, whole_up_to: float = LONGEST / 2) -> list[Input]:
    """The speech between longer pauses, in pieces. A short recording stays whole."""
    pieces = []
    for each in recordings:
        if each.info.seconds < whole_up_to:
            pieces.append(each)
            continue
        for start, end in stretch_times(each.speech, each.info.seconds):
            clip = each.clip._replace(start=each.clip.start + start, end=each.clip.start + end)
            pieces.append(replace(each, clip=clip))
    return surveyed(pieces, rate)


def surveyed(recordings: Sequence[Input], rate: int) -> list[Input]:
    clips = [each.clip for each in recordings if not each.problem]
    infos = iter(survey(clips, rate, current().cache, current().workers) if clips else [])
    return [each if each.problem else replace(each, info=next(infos)) for each in recordings]


def dataset_of(recordings: Sequence[Input], rate: int, speakers: Sequence[str] = ()) -> Dataset:
    return Dataset.of_clips(
        [each.clip for each in recordings], [each.info for each in recordings], rate, speakers
    )


def _problem(info: AudioInfo, rate: int, system: Any) -> str:
    if info.problem:
        return "" if info.problem == SILENT else info.problem
    grids = [Grid(rate), *(stream.grid(rate) for stream in system.features.values())]
    return "too short" if min(grid.count(info.samples) for grid in grids) < system.states else ""


def _narrowness(info: AudioInfo, rate: int) -> str:
    if (own := LEAST_RATE if info.telephone else info.rate) >= rate:
        return ""
    return (
        f"less bandwidth than the model: it holds nothing above {own // 2} Hz. "
        f"Use models/general, or train a model with audio.sample_rate: {own}"
    )
