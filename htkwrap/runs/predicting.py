"""A saved model on new audio, through the same code as in its run, and always on the built-in engine."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from htkwrap.data import audio
from htkwrap.data.audio import Clip, Speech
from htkwrap.data.files import list_files
from htkwrap.data.survey import LEAST_RATE, Look, survey
from htkwrap.errors import InputError, suggestion
from htkwrap.experiments.neutral.system import NeutralSystem
from htkwrap.experiments.outcome import in_file_time
from htkwrap.features.voice.energy import frame_levels, speech_mask
from htkwrap.hmm.pieces import divided
from htkwrap.models import Segments
from htkwrap.runs.model import System, load_model
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import current, using
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers
from htkwrap.timing import Grid

# A scan cuts a recording into stretches like the utterances that models are trained on. In frames of 10 ms:
PAUSE, MARGIN, LONGEST_STRETCH = 40, 15, 500


def predict(
    run: Path, paths: Sequence[Path], name: str | None, scan: bool, workers: Workers, progress: Progress
) -> pd.DataFrame:
    model = load_model(run)
    name = name or next(iter(model.systems))
    if name not in model.systems:
        raise InputError(f"{run} has no system '{name}'. {suggestion(name, model.systems)}")
    if model.own_coding:
        raise InputError(f"{run} was coded through a template's own settings, which predict cannot repeat.")
    if model.synthetic:
        progress.say("This model was trained on synthetic speech.")
    system, files = model.systems[name], _audio_files(paths)

    with (
        TemporaryDirectory() as scratch,
        using(cache=Cache(Path(scratch)), workers=workers, progress=progress, engine="builtin"),
    ):
        looks = survey([Clip(file) for file in files], model.rate, current().cache, workers)
        problems = [_problem(look, system, model.rate) for look in looks]
        sound = [
            (file, look) for file, look, problem in zip(files, looks, problems, strict=True) if not problem
        ]
        tables = [_apply(system, sound, model.rate, scan)] if sound else []
    if any(problems):
        tables.append(
            pd.DataFrame(
                [(str(file), why) for file, why in zip(files, problems, strict=True) if why],
                columns=["file", "problem"],
            )
        )
    table, order = pd.concat(tables), {str(file): place for place, file in enumerate(files)}
    table.insert(1, "system", name)
    return table.sort_values("file", key=lambda names: names.map(order), kind="stable", ignore_index=True)


def _audio_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        found = [file.path for file in list_files(path) if file.is_audio] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: no audio files here")
        files += found
    if not files:
        raise InputError("Name at least one audio file or folder.")
    return list(dict.fromkeys(files))


def _problem(look: Look, system: System, rate: int) -> str:
    if look.problem:
        return look.problem
    if (own := LEAST_RATE if look.telephone else look.rate) < rate:
        return (
            f"less bandwidth than the model: it holds nothing above {own // 2} Hz. "
            f"Train one with audio.sample_rate: {own}"
        )
    grids = [Grid(rate), *(coding.grid(rate) for coding in system.codings.values())]
    return "too short" if min(grid.count(look.samples) for grid in grids) < system.states else ""


def _apply(system: System, sound: Sequence[tuple[Path, Look]], rate: int, scan: bool) -> pd.DataFrame:
    """A sequence recogniser scans by nature."""
    clips, looks = [Clip(file) for file, _ in sound], [look for _, look in sound]
    scanning = scan and isinstance(system, NeutralSystem)
    if scanning:
        clips = [
            stretch
            for each in current().workers.map(lambda clip: _stretches(clip, rate), clips)
            for stretch in each
        ]
        samples = np.array([len(audio.load([clip], rate)) for clip in clips])
    else:
        samples = np.array([look.samples for look in looks])
    names = [str(clip.path) for clip in clips]
    rows = system.apply(Speech([(clip,) for clip in clips], names, samples, rate, "new audio"))
    if scanning and isinstance(system, NeutralSystem):
        rows.insert(1, "start", 0.0)
        rows.insert(2, "end", samples[rows["utterance"]] / rate)
        neutral = rows["task"].map(system.neutral)
        rows.insert(5, "emotional", (rows["predicted"] != neutral).astype("boolean").mask(neutral.isna()))
    return in_file_time(rows, np.array(names, object), np.array([clip.start for clip in clips]), "file")


def _stretches(clip: Clip, rate: int) -> list[Clip]:
    """The speech between longer pauses; all of the recording if none stands out."""
    grid = Grid(rate)
    speech = speech_mask(frame_levels(audio.load([clip], rate), grid))
    if len(speech) < LONGEST_STRETCH // 2:
        return [clip]
    spoken = np.flatnonzero(speech) if speech.any() else np.arange(len(speech))
    runs = np.split(spoken, np.flatnonzero(np.diff(spoken) > PAUSE) + 1)
    rows = [(0, max(run[0] - MARGIN, 0), min(run[-1] + 1 + MARGIN, len(speech)), 0) for run in runs]
    pieces = divided(Segments.from_rows(rows), LONGEST_STRETCH)
    return [
        Clip(clip.path, start * grid.period, stop * grid.period)
        for start, stop in zip(pieces.start, pieces.stop, strict=True)
    ]
