"""Applies a saved model to new audio, and makes the table, which has a row for every input."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htkwrap.audio.survey import MAX_SECONDS
from htkwrap.core.arrays import Ints
from htkwrap.core.errors import InputError, suggest
from htkwrap.data.stretches import LONGEST_STRETCH
from htkwrap.recordings.checks import ONLY_FOR_AGREEMENT
from htkwrap.recordings.enrolment import EVERYONE, Enrolment, find_local_names_in
from htkwrap.recordings.inputs import (
    Input,
    cut_into_stretches,
    find_speaking_times,
    find_speech,
    make_dataset,
)
from htkwrap.recordings.overlap import Overlap
from htkwrap.recordings.turns import share_out_words, split_into_turns
from htkwrap.runtime.context import get_runtime, using
from htkwrap.utterance.system import UtteranceSystem

LONGEST_ENROLMENT = 10.0  # seconds that are still one utterance

NO_SPEECH = "no_speech"
FIRST_COLUMNS = ["file", "system", "channel", "speaker", "start", "end", "task", "predicted", "emotional"]
# What readers of the table take for ours, whether or not this model gives it.
OURS = {
    *FIRST_COLUMNS,
    *("label", "value", "probability", "familiar", "arousal", "valence"),
    *("problem", "text", "text_guessed", "overlap", "masked", "normalised", "enrolled"),
}


class Options(NamedTuple):
    """The arguments of `Model.predict`, and what audio the model takes."""

    scan: bool
    turns: Path | int | None  # their file, or the number of people whose turns are to be found
    tiers: Sequence[str]
    normalise: bool
    one_speaker: bool
    enrolment: list[Input]
    by: Sequence[str] | None  # None without a summary
    rate: int
    telephone: bool

    @property
    def summary(self) -> bool:
        """Whether a summary is asked for."""
        return self.by is not None


class ModelOutput(NamedTuple):
    """What a model made of its inputs."""

    recordings: list[Input]  # every input, whatever became of it
    rows: pd.DataFrame  # for those with speech, each with its recording's `position`
    enrolment: Enrolment | None
    is_timeline: bool


def apply_system(inputs: Sequence[Input], system: Any, options: Options) -> ModelOutput:
    """Find the speech in the inputs, and apply the system to it."""
    if options.tiers and not isinstance(options.turns, Path):
        raise InputError("--tier names the tiers that hold turns: give their file with --turns.")
    if options.turns:
        inputs = split_into_turns(inputs, options.turns, options.tiers, options.rate)
    if getattr(system, "per_speaker", False) and not options.enrolment:
        if not options.one_speaker and not any(part.speaker for part in inputs):
            raise InputError(
                "This model standardises each speaker's measures, as its PerSpeaker step did. Give it a "
                "table or turns that name the speakers; or, for one person, use --one-speaker."
            )
        options = options._replace(normalise=True)
    _check_options(system, inputs, options)
    is_timeline = options.scan or bool(options.turns) or not isinstance(system, UtteranceSystem)
    if options.turns or not is_timeline:  # to a scan, a timed row only says where to look
        inputs = _mark_timed(inputs)
    needs_all_speech = is_timeline or options.summary
    recordings = find_speech(inputs, options.rate, options.telephone, system, first_only=not needs_all_speech)
    spoken = [recording for recording in recordings if recording.has_speech]
    enrolment = None
    if options.enrolment:
        neutral = find_speech(_mark_timed(options.enrolment), options.rate, options.telephone, system)
        enrolment = Enrolment(neutral, spoken)
    if not spoken:
        return ModelOutput(recordings, pd.DataFrame({"position": np.zeros(0, int)}), enrolment, is_timeline)
    return ModelOutput(recordings, predict_inputs(system, spoken, options, enrolment), enrolment, is_timeline)


def _mark_timed(inputs: Sequence[Input]) -> list[Input]:
    return [replace(part, is_marked=part.is_timed) for part in inputs]


def _check_options(system: Any, inputs: Sequence[Input], options: Options) -> None:
    normalise = options.normalise or options.one_speaker
    enrol = options.enrolment and not options.summary  # which has a use for it with any model
    if (normalise or enrol) and not isinstance(system, UtteranceSystem):
        raise InputError(
            "A sequence model treats all speakers alike. Leave out --normalise, --one-speaker and --enrol."
        )
    if options.normalise and options.enrolment:
        raise InputError("--normalise and --enrol are two ways to know a speaker. Choose one.")
    if options.normalise and not options.one_speaker and not any(part.speaker for part in inputs):
        raise InputError(
            "--normalise needs --turns, --speakers, or a table with the column speaker. "
            "For one person, use --one-speaker."
        )
    known = {name.lower(): name for part in inputs for name in part.fields}
    for name in options.by or ():
        if name.strip().lower() not in {*known, "file", "speaker", "channel"}:
            raise InputError(
                f"--by {name}: no table or turns have this column. {suggest(name, known.values())}"
            )
    if options.one_speaker and len({part.speaker for part in inputs if not part.problem}) > 1:
        raise InputError("--one-speaker: the input names several speakers. Use --normalise.")
    if normalise and not options.enrolment and not system.normalised:
        raise InputError("There is no normalised model: its corpus has no speakers, or it is an old run.")
    if enrol and not system.enrolled:
        raise InputError(
            "There is no model for enrolment: that needs training speakers with three or more neutral "
            "utterances. If it has those, it is an old run: run it again."
        )


def predict_inputs(
    system: Any, spoken: list[Input], options: Options, enrolment: Enrolment | None
) -> pd.DataFrame:
    """Apply a system to the inputs that hold speech, and return its rows.

    A sequence recogniser always scans. Times count from the start of the file.
    """
    if isinstance(system, UtteranceSystem):
        if options.turns or options.scan:
            spoken = cut_into_stretches(
                spoken, options.rate, LONGEST_STRETCH if options.turns else LONGEST_STRETCH / 2
            )
        rows = _predict_utterances(system, spoken, options, enrolment)
    else:
        marked = (
            [find_speaking_times(turn) for turn in spoken] if all(part.is_marked for part in spoken) else None
        )
        rows = system.predict(make_dataset(spoken, options.rate).speech, marked)
    items = rows.pop("utterance").to_numpy(int)
    offsets = np.array([part.clip.start for part in spoken])[items]
    times = {edge: (rows[edge] + offsets).round(4) for edge in ("start", "end") if edge in rows}
    return rows.assign(position=np.array([part.position for part in spoken])[items], **times)


def _predict_utterances(
    system: UtteranceSystem, spoken: list[Input], options: Options, enrolment: Enrolment | None
) -> pd.DataFrame:
    """Apply a system for whole utterances, standardising within each speaker where that is asked for."""
    rate, neutral = options.rate, None
    local_names = {part.speaker for part in spoken} if options.turns else find_local_names_in(spoken)
    speakers = [_identify_speaker(part, options.one_speaker, local_names - {""}) for part in spoken]
    if enrolment and system.enrolled:
        pieces = cut_into_stretches(enrolment.recordings, rate, LONGEST_ENROLMENT)
        numbers = {name: str(number) for number, name in enumerate(enrolment.people)}
        neutral = make_dataset(pieces, rate, [numbers[enrolment.people[piece.position]] for piece in pieces])
        speakers = [numbers.get(enrolment.find_person(part), "") for part in spoken]
    # An utterance is measured whole, so only as many cores work as keep that much audio in memory.
    fitting = max(1, int(MAX_SECONDS / max(part.info.seconds for part in spoken)))
    with using(jobs=min(get_runtime().workers.jobs, fitting)):
        rows = system.predict(
            make_dataset(spoken, rate, speakers), neutral, options.normalise or options.one_speaker
        )
    if not (options.scan or options.turns):
        return rows
    calm = rows["task"].map({task: predictor.neutral for task, predictor in system.plain.items()})
    emotional = (rows["predicted"].astype(object) != calm.astype(object)).astype("boolean").mask(calm.isna())
    seconds = np.array([part.info.seconds if options.turns else part.info.samples / rate for part in spoken])
    return rows.assign(start=0.0, end=seconds[rows["utterance"]], emotional=emotional)


def _identify_speaker(speech: Input, one_speaker: bool, local_names: set[str]) -> str:
    """Name the person within whom to standardise. Each side of a call is one."""
    if one_speaker:
        return f"channel {speech.channel} of {speech.file}" if speech.is_one_side else EVERYONE
    return f"{speech.speaker} in {speech.file}" if speech.speaker in local_names else speech.speaker


def tabulate_predictions(output: ModelOutput, system: Any, name: str, has_turns: bool) -> pd.DataFrame:
    """Make the table of predictions in the inputs' order, with a row even for an unanswered input."""
    recordings = output.recordings
    others = _list_unanswered(output, system)
    answered = output.rows.drop(columns=ONLY_FOR_AGREEMENT, errors="ignore")
    parts = [rows for rows in (answered, pd.DataFrame(others)) if len(rows)]
    table = pd.concat(parts).sort_values("position", kind="stable", ignore_index=True)
    positions = table.pop("position").to_numpy(int)

    about = pd.DataFrame({"file": [recording.file for recording in recordings], "system": name})
    if any(recording.channel for recording in recordings):
        about["channel"] = pd.array([recording.channel for recording in recordings], "Int64")
    if has_turns or any(recording.speaker for recording in recordings):
        about["speaker"] = [recording.speaker for recording in recordings]
    if not output.is_timeline and any(recording.is_timed for recording in recordings):
        about[["start", "end"]] = pd.DataFrame([recording.times for recording in recordings])
    table = pd.concat([about.iloc[positions].reset_index(drop=True), table], axis=1)
    table = table.astype(
        {flag: "boolean" for flag in ("familiar", "normalised", "enrolled") if flag in table and others}
    )
    if "start" in table and (
        has_turns or (output.is_timeline and any(part.is_one_side for part in recordings))
    ):
        overlap = Overlap(recordings)
        rows = list(
            zip((recordings[position] for position in positions), table["start"], table["end"], strict=True)
        )
        table["overlap"] = [overlap.is_overlapped(*row) for row in rows]
        table["masked"] = [overlap.is_masked(*row) for row in rows]
    if any(recording.text for recording in recordings):
        table = table.assign(**_assign_texts(table, positions, recordings))
    table = table[
        [
            *(name for name in FIRST_COLUMNS if name in table),
            *table.columns.difference(FIRST_COLUMNS, sort=False),
        ]
    ]
    return table.join(
        tabulate_own_columns(recordings, {*OURS, *table}).iloc[positions].reset_index(drop=True)
    )


def tabulate_own_columns(recordings: Sequence[Input], taken: Collection[str]) -> pd.DataFrame:
    """Tabulate the other columns of the user's tables. One whose name is `taken` becomes `own_NAME`."""
    spellings = {name.lower(): name for recording in reversed(recordings) for name in recording.fields}
    cells = [
        {spellings[name.lower()]: cell for name, cell in recording.fields.items()} for recording in recordings
    ]
    table = pd.DataFrame(cells, index=range(len(cells)), dtype=object).fillna("")
    for name in [
        name for name in table if name.lower() in taken or name.lower().startswith(("p_", "score_", "share_"))
    ]:
        free = next(
            candidate
            for count in range(1, len(table.columns) + 2)
            if (candidate := "own_" * count + name) not in table
        )
        table = table.rename(columns={name: free})
    return table


def _list_unanswered(output: ModelOutput, system: Any) -> list[dict[str, object]]:
    silence = (
        [{"task": task, "predicted": NO_SPEECH} for task in system.plain]
        if isinstance(system, UtteranceSystem)
        else [{"label": NO_SPEECH}]
    )
    answered, rows = set(output.rows["position"]), list[dict[str, object]]()
    for part in output.recordings:
        if part.problem:
            times = part.times if output.is_timeline and part.is_timed else {}
            rows.append({"position": part.position, "problem": part.problem, **times})
        elif part.position not in answered:
            rows += [
                {"position": part.position, **row, **(part.times if output.is_timeline else {})}
                for row in silence
            ]
    return rows


def _assign_texts(table: pd.DataFrame, positions: Ints, recordings: Sequence[Input]) -> dict[str, Any]:
    """Make the column `text`. A turn that was divided shares out its words, which `text_guessed` marks."""
    texts = np.array([recording.text for recording in recordings], object)[positions]
    is_guessed = np.zeros(len(table), bool)
    if "start" in table:
        seconds = (table["end"] - table["start"]).to_numpy(float)
        for rows in table.groupby([positions, table.get("task", positions)]).indices.values():
            if len(rows) > 1 and texts[rows[0]]:
                texts[rows], is_guessed[rows] = share_out_words(texts[rows[0]], seconds[rows]), True
    return {"text": list(texts)} | ({"text_guessed": is_guessed} if is_guessed.any() else {})
