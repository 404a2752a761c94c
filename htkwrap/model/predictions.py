"""A saved model on new audio, through the same code as in its run, and always on the built-in engine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htkwrap.audio.survey import MAX_SECONDS
from htkwrap.corpora.stretches import LONGEST
from htkwrap.errors import InputError, suggestion
from htkwrap.model.enrolment import EVERYONE, Enrolment
from htkwrap.model.inputs import Input, dataset_of, heard, stretches
from htkwrap.model.turns import in_turns
from htkwrap.runtime.context import current, using
from htkwrap.utterance.system import UtteranceSystem

LONGEST_ENROLMENT = 10.0  # seconds that are still one utterance


class Options(NamedTuple):
    """Those of `Model.predict`, and what the model takes."""

    scan: bool
    turns: Path | None
    normalise: bool
    one_speaker: bool
    enrolment: list[Input]
    by: Sequence[str] | None  # None without a summary
    rate: int
    telephone: bool

    @property
    def summary(self) -> bool:
        return self.by is not None


class Found(NamedTuple):
    recordings: list[Input]  # every input, whatever became of it
    rows: pd.DataFrame  # for those with speech, each with its recording's `place`
    enrolment: Enrolment | None
    is_timeline: bool


def found_in(inputs: Sequence[Input], system: Any, options: Options) -> Found:
    inputs = in_turns(inputs, options.turns, options.rate) if options.turns else inputs
    _check_options(system, inputs, options)
    is_timeline = options.scan or bool(options.turns) or not isinstance(system, UtteranceSystem)
    only_whether = not is_timeline and not options.summary  # anyone speaks
    recordings = heard(inputs, options.rate, options.telephone, system, first_only=only_whether)
    spoken, enrolment = [each for each in recordings if each.has_speech], None
    if options.enrolment:
        enrolment = Enrolment.of(options.enrolment, spoken, options.rate, options.telephone, system)
    rows = (
        applied(system, spoken, options, enrolment) if spoken else pd.DataFrame({"place": np.zeros(0, int)})
    )
    return Found(recordings, rows, enrolment, is_timeline)


def _check_options(system: Any, inputs: Sequence[Input], options: Options) -> None:
    normalise = options.normalise or options.one_speaker
    enrol = options.enrolment and not options.summary  # which has a use for it with any model
    if (normalise or enrol) and not isinstance(system, UtteranceSystem):
        raise InputError(
            "A sequence model treats all speakers alike. Leave out --normalise, --one-speaker and --enrol."
        )
    if options.normalise and options.enrolment:
        raise InputError("--normalise and --enrol are two ways to know a speaker. Choose one.")
    if options.normalise and not options.one_speaker and not any(each.speaker for each in inputs):
        raise InputError(
            "--normalise needs --turns, or a table with the column speaker. "
            "For one person, use --one-speaker."
        )
    known = {name.lower(): name for each in inputs for name in each.fields}
    for name in options.by or ():
        if name.strip().lower() not in {*known, "file", "speaker", "channel"}:
            raise InputError(
                f"--by {name}: no table or turns have this column. {suggestion(name, known.values())}"
            )
    if options.one_speaker and len({each.speaker for each in inputs if not each.problem}) > 1:
        raise InputError("--one-speaker: the input names several speakers. Use --normalise.")
    if normalise and not options.enrolment and not system.normalised:
        raise InputError("There is no normalised model: its corpus has no speakers, or it is an old run.")
    if enrol and not system.enrolled:
        raise InputError(
            "There is no model for enrolment: that needs training speakers with three or more neutral "
            "utterances. If it has those, it is an old run: run it again."
        )


def applied(system: Any, spoken: list[Input], options: Options, enrolment: Enrolment | None) -> pd.DataFrame:
    """A sequence recogniser scans by nature. Times count from the start of the file."""
    if isinstance(system, UtteranceSystem):
        if options.turns or options.scan:
            spoken = stretches(spoken, options.rate, LONGEST if options.turns else LONGEST / 2)
        rows = _decided(system, spoken, options, enrolment)
    else:
        rows = system.apply(dataset_of(spoken, options.rate).speech)
    items = rows.pop("utterance").to_numpy(int)
    offsets = np.array([each.clip.start for each in spoken])[items]
    times = {edge: (rows[edge] + offsets).round(4) for edge in ("start", "end") if edge in rows}
    return rows.assign(place=np.array([each.place for each in spoken])[items], **times)


def _decided(
    system: UtteranceSystem, spoken: list[Input], options: Options, enrolment: Enrolment | None
) -> pd.DataFrame:
    rate, neutral = options.rate, None
    speakers = [_speaker(each, options) for each in spoken]
    if enrolment and system.enrolled:
        pieces = stretches(enrolment.recordings, rate, LONGEST_ENROLMENT)
        numbers = {name: str(number) for number, name in enumerate(enrolment.people)}
        neutral = dataset_of(pieces, rate, [numbers[enrolment.people[each.place]] for each in pieces])
        speakers = [numbers.get(enrolment.person(each), "") for each in spoken]
    # An utterance is measured whole, so only as many cores work as keep that much audio in memory.
    fitting = max(1, int(MAX_SECONDS / max(each.info.seconds for each in spoken)))
    with using(jobs=min(current().workers.jobs, fitting)):
        rows = system.apply(
            dataset_of(spoken, rate, speakers), neutral, options.normalise or options.one_speaker
        )
    if not (options.scan or options.turns):
        return rows
    calm = rows["task"].map({task: each.neutral for task, each in system.plain.items()})
    emotional = (rows["predicted"].astype(object) != calm.astype(object)).astype("boolean").mask(calm.isna())
    seconds = np.array([each.info.seconds if options.turns else each.info.samples / rate for each in spoken])
    return rows.assign(start=0.0, end=seconds[rows["utterance"]], emotional=emotional)


def _speaker(speech: Input, options: Options) -> str:
    """For standardising. Each side of a call is a speaker, and turns name people only within a recording."""
    if options.one_speaker:
        return f"channel {speech.channel} of {speech.file}" if speech.is_one_side else EVERYONE
    return f"{speech.speaker} in {speech.file}" if options.turns and speech.speaker else speech.speaker
