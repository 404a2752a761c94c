"""A row for each person in each recording, for statistics. Every column holds either words or numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Ints
from htkwrap.data.stretches import stretch_times
from htkwrap.model.predictions import ModelOutput, Options, own_columns, predict_inputs
from htkwrap.recordings.acoustics import MEASURES, measure_voice, trace_speech
from htkwrap.recordings.enrolment import Enrolment
from htkwrap.recordings.inputs import Input
from htkwrap.recordings.overlap import Overlap
from htkwrap.utterance.system import UtteranceSystem

DECIMALS = 4
COUNTS = ("seconds", "overlap_seconds", "unfamiliar_seconds", "stretches", "unused")


def summary_of(found: ModelOutput, system: Any, options: Options) -> pd.DataFrame:
    recordings, overlap = found.recordings, Overlap(found.recordings)
    keys = _keys(
        recordings, options.by or (), {*COUNTS, *MEASURES, *_targets(system), "file", "speaker", "channel"}
    )
    group = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    firsts = np.unique(group, return_index=True)[1]
    rows, measured = _timed(found, overlap), _acoustics(recordings, group, options.rate, overlap)
    counted = _counts(rows, group, recordings, system)
    table = pd.concat(
        [counted[["seconds"]], _shares(rows, group, system), _means(rows, group, system), measured], axis=1
    )
    if found.enrolment:
        neutral = _neutral(found.enrolment, system, options)
        baseline = neutral.reindex(
            [found.enrolment.person(recordings[first]) for first in firsts]
        ).reset_index(drop=True)
        table = table.join((table[list(baseline)] - baseline).add_suffix("_change"))
    table = table.join(counted.drop(columns="seconds")).round(DECIMALS)
    return pd.concat([keys.iloc[firsts].reset_index(drop=True), table], axis=1)


def _keys(recordings: Sequence[Input], by: Sequence[str], taken: set[str]) -> pd.DataFrame:
    keys = pd.DataFrame(
        {
            "file": [recording.file for recording in recordings],
            "speaker": [recording.speaker for recording in recordings],
        }
    )
    # Turns name the people. Without them, only the channel tells the sides of a call apart.
    if any(recording.is_one_side for recording in recordings) or "channel" in map(str.lower, by):
        keys["channel"] = pd.array([recording.channel for recording in recordings], "Int64")
    own = own_columns(recordings, taken)
    wanted = {name.strip().lower() for name in by}
    given = dict.fromkeys(name.lower() for recording in recordings for name in recording.fields)
    return keys.join(own[[name for name, heading in zip(own, given, strict=True) if heading in wanted]])


def _targets(system: Any) -> list[str]:
    if isinstance(system, UtteranceSystem):
        return [task for task, each in system.plain.items() if not each.labels]
    return ["arousal", "valence"]


def _classes(system: Any) -> dict[str, Sequence[Any]]:
    if isinstance(system, UtteranceSystem):
        return {task: each.labels for task, each in system.plain.items() if each.labels}
    return {"": system.models.names}


def _timed(found: ModelOutput, overlap: Overlap) -> pd.DataFrame:
    """Bring the predictions of both kinds of model into one shape, with three more columns.

    `seconds` is each row's length, and `overlap` the part of it in which others speak. `weight` is what it
    counts towards its speaker's emotions: its length, or nothing if it is masked by another voice.
    """
    rows = found.rows.rename(columns={"label": "predicted"})
    inputs = [found.recordings[place] for place in rows["place"]]
    if "start" in rows:
        stretches = list(zip(inputs, rows["start"], rows["end"], strict=True))
        seconds = (rows["end"] - rows["start"]).to_numpy(float)
    else:
        stretches = [(part, *part.times.values()) for part in inputs]
        seconds = np.array([_seconds(part) for part in inputs], float)
    has_times = np.array(["start" in rows or part.is_timed for part in inputs], bool)
    is_masked = has_times & np.array([overlap.is_masked(*stretch) for stretch in stretches], bool)
    defaults = {"task": "", "predicted": "", "familiar": True}
    return rows.assign(
        **{name: value for name, value in defaults.items() if name not in rows},
        seconds=seconds,
        overlap=np.where(has_times, [overlap.seconds(*stretch) for stretch in stretches], 0.0),
        weight=np.where(is_masked, 0.0, seconds),
    )


def _seconds(whole: Input) -> float:
    """A timed row counts as it is given, and a file without its longer pauses."""
    if whole.is_timed:
        return whole.info.seconds
    return sum(end - start for start, end in stretch_times(whole.speech, whole.info.seconds))


def _total(values: Any, rows: pd.DataFrame, group: Ints) -> pd.Series:
    return pd.Series(
        np.bincount(group[rows["place"].to_numpy(int)], np.asarray(values, float), group.max() + 1)
    )


def _counts(rows: pd.DataFrame, group: Ints, recordings: Sequence[Input], system: Any) -> pd.DataFrame:
    own = rows[rows["task"] == next(iter(getattr(system, "plain", [""])))]
    unused = ~np.isin(np.arange(len(recordings)), own["place"])
    values = (
        own["seconds"],
        own["overlap"],
        own["seconds"] * ~own["familiar"].astype(bool),
        np.ones(len(own)),
    )
    columns = [*(_total(value, own, group) for value in values), pd.Series(np.bincount(group, unused))]
    return pd.DataFrame(dict(zip(COUNTS, columns, strict=True))).astype({"stretches": int, "unused": int})


def _shares(rows: pd.DataFrame, group: Ints, system: Any) -> pd.DataFrame:
    """Of the seconds, from 0 to 1. The classes of any further task have its name in front."""
    shares = {}
    for number, (task, labels) in enumerate(_classes(system).items()):
        own = rows[rows["task"] == task]
        for label in labels:
            seconds = _total(own["weight"] * (own["predicted"] == label), own, group)
            shares[f"{f'{task}_' * bool(number)}share_{label}"] = seconds / _total(own["weight"], own, group)
    return pd.DataFrame(shares, index=range(group.max() + 1))


def _means(rows: pd.DataFrame, group: Ints, system: Any) -> pd.DataFrame:
    """Each stretch counts by its length."""
    means = {}
    for target in _targets(system):
        own, column = (
            (rows[rows["task"] == target], "value") if isinstance(system, UtteranceSystem) else (rows, target)
        )
        values = own[column].astype(float) if len(own) else own["seconds"]
        weights = own["weight"] * values.notna()
        means[target] = _total(weights * values.fillna(0), own, group) / _total(weights, own, group)
    return pd.DataFrame(means, index=range(group.max() + 1))


def _acoustics(recordings: Sequence[Input], group: Ints, rate: int, overlap: Overlap) -> pd.DataFrame:
    frames = trace_speech([recording for recording in recordings if recording.has_speech], rate, overlap)
    measured = {number: measure_voice(own) for number, own in frames.groupby(group[frames["place"]])}
    return pd.DataFrame(measured, index=list(MEASURES), dtype=float).T.reindex(range(group.max() + 1))


def _neutral(enrolment: Enrolment, system: Any, options: Options) -> pd.DataFrame:
    """The targets and the measures of each enrolled person's neutral speech."""
    group, people = pd.factorize(np.array(enrolment.people, object))
    overlap = Overlap([])
    found = ModelOutput(
        enrolment.recordings, predict_inputs(system, enrolment.recordings, options, enrolment), None, False
    )
    means = _means(_timed(found, overlap), group, system)
    return means.join(_acoustics(enrolment.recordings, group, options.rate, overlap)).set_axis(people)
