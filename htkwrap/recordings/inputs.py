"""Lists the audio that `predict` is given, finds its speech, and cuts it into stretches.

In a whole file the detector decides. A turn is speech because the user says so, unless it is silent. There
the detector, which hears the whole recording once, only shows the pauses.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from htkwrap import audio
from htkwrap.audio import AudioBatch, Clip, as_file
from htkwrap.audio.loudness import Loudness
from htkwrap.audio.speech import find_speech_in_batch
from htkwrap.audio.survey import LEAST_RATE, SILENT, AudioInfo, survey_audio
from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.core.timing import Grid
from htkwrap.data.dataset import FRAME, Dataset, as_table
from htkwrap.data.files import list_files
from htkwrap.data.readers.csv import is_table, read_rows_to_predict
from htkwrap.data.stretches import LONGEST_STRETCH, MARGIN, PAUSE, cut_at_pauses, cut_evenly
from htkwrap.data.utterance import find_usual_spellings
from htkwrap.formats.files import Location, as_path
from htkwrap.formats.tiers import Turn
from htkwrap.recordings.sides import drop_overheard_speech
from htkwrap.runtime.context import get_runtime

Source: TypeAlias = Location | NDArray[Any] | pd.DataFrame | Dataset
Audio: TypeAlias = Source | Iterable[Source]

ONLY_TURNS = (".eaf", ".textgrid", ".vtt", ".srt", ".rttm")

LONGEST_PAUSE = 2.0  # seconds: a longer silence within a turn is no speaking time


@dataclass(frozen=True, eq=False)
class Input:
    """Something to predict: a file, or one channel, turn or timed row of it."""

    clip: Clip
    speaker: str = ""
    position: int = 0  # among all of them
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
        problem = turn.problem and f"{turn.locate_in(origin)}: {turn.problem}"
        clip = Clip(path, turn.start, turn.end or None, turn.channel)
        return cls(clip, turn.speaker, problem=problem, text=turn.text, fields=turn.fields)

    @property
    def file(self) -> str:
        return str(self.clip.path)

    @property
    def channel(self) -> int | None:
        """The channel as users count, from 1."""
        return None if self.clip.channel is None else self.clip.channel + 1

    @property
    def is_timed(self) -> bool:
        """Whether it is only part of its file."""
        return bool(self.clip.start or self.clip.end)

    @property
    def times(self) -> dict[str, float]:
        """Its `start` and `end` in the file, in seconds."""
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
    for source in _list_sources(audio):
        if isinstance(source, Dataset):
            if any(len(utterance.clips) > 1 for utterance in source.utterances):
                raise InputError("A dataset of spliced recordings has no files to predict.")
            inputs += [Input(utterance.clips[0], utterance.speaker) for utterance in source.utterances]
        elif isinstance(source, pd.DataFrame):
            inputs += _read_frame(source)
        elif not isinstance(source, str | PathLike):
            if not np.ndim(source):
                raise InputError(f"{source!r} is no audio: expected a path, a table, or samples with rate=.")
            if rate is None:
                raise InputError("Samples need their rate, as in predict(run, samples, rate=16000).")
            inputs.append(Input(Clip(as_file(source, rate, f"array {next(arrays)}"))))
        elif is_table(path := as_path(source)):
            inputs += [Input.from_turn(*row, path.name) for row in read_rows_to_predict(path)]
        elif path.suffix.lower() in ONLY_TURNS:
            raise InputError(f"{path} is no audio. If it says who speaks when, give it with --turns.")
        else:
            files = [file.path for file in list_files(path) if file.is_audio] if path.is_dir() else [path]
            if not files:
                raise InputError(f"{path}: no audio files here")
            inputs += [Input(Clip(file)) for file in files if file not in seen]
            seen.update(files)
    if not inputs:
        raise InputError("Name at least one audio file or folder, or a table with rows.")
    usual = find_usual_spellings(part.speaker for part in inputs)
    return [replace(part, speaker=usual[part.speaker]) for part in inputs]


def _list_sources(audio: Any) -> list[Any]:
    if isinstance(audio, str | bytes | pd.DataFrame | Dataset) or not isinstance(audio, Iterable):
        return [audio]
    if hasattr(audio, "__array__") and np.asarray(audio).dtype.kind not in "OU":
        return [audio]
    sources = list(audio)
    return [sources] if sources and all(isinstance(sample, Real) for sample in sources) else sources


def _read_frame(table: pd.DataFrame) -> list[Input]:
    """Read a DataFrame's rows, with paths as the caller wrote them, from the working folder."""
    with as_table(table) as file:
        rows = read_rows_to_predict(file, Path.cwd())
    written = {
        as_path(cell).absolute(): Path(cell)
        for cell in table.to_numpy().ravel()
        if isinstance(cell, str | Path)
    }
    return [
        Input.from_turn(written.get(path, Path(FRAME) if path == file else path), turn, FRAME)
        for path, turn in rows
    ]


def examine_inputs(inputs: Sequence[Input], rate: int) -> list[Input]:
    """Read each input's audio at `rate` Hz, and fill in its `info`."""
    clips = [part.clip for part in inputs if not part.problem]
    infos = iter(survey_audio(clips, rate, get_runtime().cache, get_runtime().workers) if clips else [])
    return [part if part.problem else replace(part, info=next(infos)) for part in inputs]


def make_dataset(inputs: Sequence[Input], rate: int, speakers: Sequence[str] = ()) -> Dataset:
    """Make a dataset with an item for each input, whose audio has been checked."""
    return Dataset.of_clips([part.clip for part in inputs], [part.info for part in inputs], rate, speakers)


def find_speech(
    inputs: Sequence[Input], rate: int, telephone: bool, system: Any, first_only: bool = False
) -> list[Input]:
    """Give each input its `place`, and its `speech` or its `problem`.

    Channels that hold different speech become inputs of their own. `rate` is the model's, and `telephone`
    says whether it takes narrow-band audio. With `first_only`, a long file is searched only until it speaks.
    """
    inputs = [
        replace(part, position=position, problem=part.problem or _find_problem(part.info, rate, system))
        for position, part in enumerate(_split_sides(examine_inputs(inputs, rate), rate))
    ]
    sound = [part for part in inputs if not part.problem and not part.info.problem]
    speech = _find_marked_speech([part for part in sound if part.is_marked], rate)
    if unmarked := [part for part in sound if not part.is_marked]:
        detected = find_speech_in_batch(make_dataset(unmarked, rate).speech, first_only)
        speech |= zip((part.position for part in unmarked), detected, strict=True)
    if not first_only:
        speech |= _keep_own_speech([part for part in unmarked if part.is_one_side], speech, rate)
    for position, spans in speech.items():
        # Only speech can lack bandwidth: a hum has little too.
        problem = _check_bandwidth(inputs[position].info, rate) if len(spans) and not telephone else ""
        inputs[position] = (
            replace(inputs[position], problem=problem) if problem else replace(inputs[position], speech=spans)
        )
    return inputs


def cut_into_stretches(
    inputs: Sequence[Input], rate: int, whole_up_to: float = LONGEST_STRETCH / 2
) -> list[Input]:
    """Cut each input at its pauses, into stretches of a few seconds. A short one stays whole."""
    stretches = []
    for part in inputs:
        if part.info.seconds <= whole_up_to:
            stretches.append(part)
            continue
        for start, end in (_tile_turn if part.is_marked else cut_at_pauses)(part.speech, part.info.seconds):
            clip = part.clip._replace(start=part.clip.start + start, end=part.clip.start + end)
            stretches.append(replace(part, clip=clip))
    return examine_inputs(stretches, rate)


def find_speaking_times(turn: Input) -> Floats:
    """Return the (parts, 2) starts and ends of a marked turn without its long silences, from its start."""
    seconds = turn.info.seconds
    return (
        _split_at(turn.speech, seconds, LONGEST_PAUSE)
        if seconds > LONGEST_STRETCH
        else np.array([[0, seconds]])
    )


def _split_sides(inputs: Sequence[Input], rate: int) -> list[Input]:
    """Replace each input that is a call by its sides. Nobody has said which of them holds the speech."""
    sides = [
        replace(part, clip=part.clip._replace(channel=channel), is_one_side=True, is_marked=False)
        for part in inputs
        for channel in part.info.channels
    ]
    checked = iter(examine_inputs(sides, rate))
    return [side for part in inputs for side in [next(checked) for _ in part.info.channels] or [part]]


def _keep_own_speech(sides: Sequence[Input], speech: Mapping[int, Floats], rate: int) -> dict[int, Floats]:
    """Return each side's `speech`, by its position, without what it overhears of its call's other sides."""
    calls: dict[Clip, list[Input]] = defaultdict(list)
    for side in sides:
        calls[side.clip._replace(channel=None)].append(side)
    own: dict[int, Floats] = {}
    for call in calls.values():
        positions = [side.position for side in call]
        kept = drop_overheard_speech([side.clip for side in call], [speech[at] for at in positions], rate)
        own |= zip(positions, kept, strict=True)
    return own


def _find_marked_speech(turns: Sequence[Input], rate: int) -> dict[int, Floats]:
    """Return the (spans, 2) times of speech within each turn, by its position."""
    by_recording: dict[Clip, list[Input]] = defaultdict(list)
    for turn in turns:
        by_recording[turn.info.pin(turn.clip)._replace(start=0.0, end=None)].append(turn)
    clips = [(clip,) for clip in by_recording]
    lengths = np.array([audio.count_samples(clip, rate) for clip in clips], np.int64)
    recordings = AudioBatch(clips, [str(clip.path) for clip in by_recording], lengths, rate, key="")
    speech = {}
    for recording, detected in zip(by_recording, find_speech_in_batch(recordings), strict=True):
        loudness = Loudness(recording, rate)
        for turn in by_recording[recording]:
            speech[turn.position] = _select_speech_within(turn, detected, loudness) - turn.clip.start
    return speech


def _select_speech_within(turn: Input, detected: Floats, loudness: Loudness) -> Floats:
    """Return the detected speech within a turn, and any long gap in it that is not silent."""
    start, end = turn.clip.start, turn.clip.start + turn.info.seconds
    spans = detected[np.searchsorted(detected[:, 1], start, "right") : np.searchsorted(detected[:, 0], end)]
    spans = spans.clip(start, end)
    gaps = np.r_[start, spans.ravel(), end].reshape(-1, 2).tolist()
    overlooked = [
        gap
        for gap in gaps
        if (not len(spans) or gap[1] - gap[0] > LONGEST_PAUSE) and not loudness.is_silent(*gap)
    ]
    return np.array(sorted(spans.tolist() + overlooked)).reshape(-1, 2)


def _tile_turn(speech: Floats, seconds: float) -> Iterator[tuple[float, float]]:
    """Cut a turn in the middle of its pauses, so that its stretches cover all of it but long silences."""
    for start, end in _split_at(speech, seconds, PAUSE).tolist():
        yield from cut_evenly(start, end)


def _split_at(speech: Floats, seconds: float, shortest_pause: float) -> Floats:
    """Split so many `seconds` at the pauses in their `speech`. Only a long silence is left between parts."""
    starts = [0.0 if speech[0, 0] <= LONGEST_PAUSE else speech[0, 0] - MARGIN]
    ends = []
    for pause_start, pause_end in zip(speech[:-1, 1], speech[1:, 0], strict=True):
        pause = pause_end - pause_start
        if pause > shortest_pause:
            margin = MARGIN if pause > LONGEST_PAUSE else pause / 2
            ends.append(pause_start + margin)
            starts.append(pause_end - margin)
    ends.append(seconds if seconds - speech[-1, 1] <= LONGEST_PAUSE else speech[-1, 1] + MARGIN)
    return np.column_stack([starts, ends])


def _find_problem(info: AudioInfo, rate: int, system: Any) -> str:
    if info.problem:
        return "" if info.problem == SILENT else info.problem
    grids = [Grid(rate), *(stream.grid(rate) for stream in system.features.values())]
    return "too short" if min(grid.count_frames(info.samples) for grid in grids) < system.states else ""


def _check_bandwidth(info: AudioInfo, rate: int) -> str:
    """Return a problem if the audio has less bandwidth than a model of this `rate` was trained on."""
    own_rate = LEAST_RATE if info.telephone else info.rate
    if own_rate >= rate:
        return ""
    return (
        f"less bandwidth than the model: it holds nothing above {own_rate // 2} Hz. "
        f"Use models/general, or train a model with audio.sample_rate: {own_rate}"
    )
