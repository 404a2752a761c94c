"""Sums predictions and voices up in a row for each person in each recording, for use in statistics.

Every column holds either words or numbers.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htkwrap.core.arrays import Ints
from htkwrap.core.errors import InputError
from htkwrap.data.stretches import cut_at_pauses
from htkwrap.model.predictions import ModelOutput, Options, predict_inputs, tabulate_own_columns
from htkwrap.recordings.acoustics import MEASURES, measure_voice, trace_speech
from htkwrap.recordings.agreement import find_fault_in_sample, find_leak_in_sample, measure_agreement
from htkwrap.recordings.checks import Check, match_checks
from htkwrap.recordings.enrolment import Enrolment
from htkwrap.recordings.inputs import Input, examine_inputs, make_dataset
from htkwrap.recordings.overlap import Overlap
from htkwrap.runtime.context import get_runtime
from htkwrap.utterance.system import UtteranceSystem

DECIMALS = 4
ALL_VOICES = "all voices"  # as the speaker, where nobody has been told apart
COUNTS = ("seconds", "overlap_seconds", "unfamiliar_seconds", "stretches", "unused")


class Analysis(NamedTuple):
    """All that `Model.analyse` finds."""

    predictions: pd.DataFrame
    summary: pd.DataFrame
    agreement: pd.DataFrame | None


def summarise_speakers(output: ModelOutput, system: Any, options: Options) -> pd.DataFrame:
    """Make the summary: speaking time, shares of emotions, means of targets, and voice measures.

    Throughout this module, `group` has the summary's row for each input.
    """
    recordings, overlap = output.recordings, Overlap(output.recordings)
    keys = _tabulate_keys(
        recordings,
        options.by or (),
        {*COUNTS, *MEASURES, *_list_targets(system), "file", "speaker", "channel", "checked"},
    )
    is_pooled = keys["speaker"] == ""
    if not (options.one_speaker or options.turns) and is_pooled.any():
        keys.loc[is_pooled, "speaker"] = ALL_VOICES
        get_runtime().progress.say(
            f"The summary pools {ALL_VOICES} of a recording whose speakers are not named. To tell people "
            "apart, give --speakers or --turns."
        )
    group = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    firsts = np.unique(group, return_index=True)[1]
    rows, measured = (
        _unify_predictions(output, overlap),
        _tabulate_acoustics(recordings, group, options.rate, overlap),
    )
    counts = _tabulate_counts(rows, group, recordings, system)
    table = pd.concat(
        [
            counts[["seconds"]],
            _tabulate_shares(rows, group, system),
            _tabulate_means(rows, group, system),
            measured,
        ],
        axis=1,
    )
    if output.enrolment:
        neutral = _tabulate_baselines(output.enrolment, system, options)
        baseline = neutral.reindex(
            [output.enrolment.find_person(recordings[first]) for first in firsts]
        ).reset_index(drop=True)
        table = table.join((table[list(baseline)] - baseline).add_suffix("_change"))
    if "checked" in rows:
        counts["checked"] = _sum_by_group(rows["checked"].notna(), rows, group).astype(int)
    table = table.join(counts.drop(columns="seconds")).round(DECIMALS)
    return pd.concat([keys.iloc[firsts].reset_index(drop=True), table], axis=1)


def add_checks(output: ModelOutput, system: Any, checks: Sequence[Check]) -> ModelOutput:
    """Put the listeners' labels beside the answers to the model's first task of classes."""
    stretches, classes = _list_stretches(output, system)
    rows = output.rows.join(match_checks(checks, stretches, output.recordings, classes))
    return output._replace(rows=rows.astype({"drawn": "boolean"}))


def compare_with_checks(output: ModelOutput, system: Any, rate: int) -> pd.DataFrame | None:
    """Measure the agreement with the checks that were added, or say why they cannot show it."""
    stretches, classes = _list_stretches(output, system)
    fault = find_fault_in_sample(stretches)
    if not fault and isinstance(system, UtteranceSystem):  # only that keeps a record of its training audio
        was_trained_on = system.find_training_audio(make_dataset(_cut_out(stretches, output, rate), rate))
        fault = find_leak_in_sample(stretches["drawn"].to_numpy(bool), was_trained_on)
    if fault:
        get_runtime().progress.say(f"The agreement is not measured. {fault}")
        return None
    return measure_agreement(stretches, classes)


def _cut_out(stretches: pd.DataFrame, output: ModelOutput, rate: int) -> list[Input]:
    """Make an input of each stretch's own audio."""
    parts = [output.recordings[position] for position in stretches["position"]]
    if not output.is_timeline:
        return parts
    cut = [
        replace(part, clip=part.clip._replace(start=start, end=end))
        for part, start, end in zip(parts, stretches["start"], stretches["end"], strict=True)
    ]
    return examine_inputs(cut, rate)


def _list_stretches(output: ModelOutput, system: Any) -> tuple[pd.DataFrame, Sequence[Any]]:
    """Return the rows that a listener can check, and their task's classes."""
    if not (tasks := _list_classes(system)):
        raise InputError("--checked gives emotions, and this model predicts only numbers.")
    task, classes = next(iter(tasks.items()))
    rows = _unify_predictions(output, Overlap(output.recordings))
    if "drawn" in rows:
        rows["drawn"] = rows["drawn"].fillna(False).astype(bool)
    return rows[rows["task"] == task], classes


def _tabulate_keys(recordings: Sequence[Input], by: Sequence[str], taken: set[str]) -> pd.DataFrame:
    """Tabulate the columns that say to which row of the summary each input belongs."""
    keys = pd.DataFrame(
        {
            "file": [recording.file for recording in recordings],
            "speaker": [recording.speaker for recording in recordings],
        }
    )
    # Turns name the people. Without them, only the channel tells the sides of a call apart.
    if any(recording.is_one_side for recording in recordings) or "channel" in map(str.lower, by):
        keys["channel"] = pd.array([recording.channel for recording in recordings], "Int64")
    own_columns = tabulate_own_columns(recordings, taken)
    wanted = {name.strip().lower() for name in by}
    given = dict.fromkeys(name.lower() for recording in recordings for name in recording.fields)
    return keys.join(
        own_columns[[name for name, heading in zip(own_columns, given, strict=True) if heading in wanted]]
    )


def _list_targets(system: Any) -> list[str]:
    if isinstance(system, UtteranceSystem):
        return [task for task, predictor in system.plain.items() if not predictor.labels]
    return ["arousal", "valence"]


def _list_classes(system: Any) -> dict[str, Sequence[Any]]:
    if isinstance(system, UtteranceSystem):
        return {task: predictor.labels for task, predictor in system.plain.items() if predictor.labels}
    return {"": system.models.names}


def _unify_predictions(output: ModelOutput, overlap: Overlap) -> pd.DataFrame:
    """Give the predictions of utterance and sequence models the same columns, and add some more.

    `seconds` is each row's length, and `overlap` the part of it in which others speak. `weight` is what it
    counts towards its speaker's emotions: its length, or nothing if it is masked by another voice.
    """
    rows = output.rows.rename(columns={"label": "predicted"})
    inputs = [output.recordings[position] for position in rows["position"]]
    has_stretches = "start" in rows  # from a sequence model, or from scanning or turns
    if has_stretches:
        stretches = list(zip(inputs, rows["start"], rows["end"], strict=True))
        seconds = (rows["end"] - rows["start"]).to_numpy(float)
    else:
        stretches = [(part, *part.times.values()) for part in inputs]
        seconds = np.array([_count_speaking_seconds(part) for part in inputs], float)
    has_times = np.array([has_stretches or part.is_timed for part in inputs], bool)
    is_masked = has_times & np.array([overlap.is_masked(*stretch) for stretch in stretches], bool)
    defaults = {"task": "", "predicted": "", "familiar": True}
    return rows.assign(
        **{name: value for name, value in defaults.items() if name not in rows},
        start=[start for _, start, _ in stretches],
        end=[end for _, _, end in stretches],
        seconds=seconds,
        overlap=np.where(has_times, [overlap.measure_seconds(*stretch) for stretch in stretches], 0.0),
        weight=np.where(is_masked, 0.0, seconds),
    )


def _count_speaking_seconds(whole: Input) -> float:
    """Count a timed row as it is given, and a whole file without its longer pauses."""
    if whole.is_timed:
        return whole.info.seconds
    return sum(end - start for start, end in cut_at_pauses(whole.speech, whole.info.seconds))


def _sum_by_group(values: Any, rows: pd.DataFrame, group: Ints) -> pd.Series:
    return pd.Series(
        np.bincount(group[rows["position"].to_numpy(int)], np.asarray(values, float), group.max() + 1)
    )


def _tabulate_counts(
    rows: pd.DataFrame, group: Ints, recordings: Sequence[Input], system: Any
) -> pd.DataFrame:
    first_task = rows[rows["task"] == next(iter(getattr(system, "plain", [""])))]
    unused = ~np.isin(np.arange(len(recordings)), first_task["position"])
    values = (
        first_task["seconds"],
        first_task["overlap"],
        first_task["seconds"] * ~first_task["familiar"].astype(bool),
        np.ones(len(first_task)),
    )
    columns = [
        *(_sum_by_group(value, first_task, group) for value in values),
        pd.Series(np.bincount(group, unused)),
    ]
    return pd.DataFrame(dict(zip(COUNTS, columns, strict=True))).astype({"stretches": int, "unused": int})


def _tabulate_shares(rows: pd.DataFrame, group: Ints, system: Any) -> pd.DataFrame:
    """Tabulate each class's share of the seconds, from 0 to 1.

    A listener's label goes before the model's. A further task's classes have its name in front.
    """
    shares = {}
    for number, (task, labels) in enumerate(_list_classes(system).items()):
        of_task = rows[rows["task"] == task]
        checked = of_task["checked"].dropna() if "checked" in rows else of_task["predicted"][:0]
        best = checked.combine_first(of_task["predicted"]).reindex(of_task.index)
        for label in dict.fromkeys([*labels, *checked]):
            seconds = _sum_by_group(of_task["weight"] * (best == label), of_task, group)
            name = f"{task}_share_{label}" if number else f"share_{label}"
            shares[name] = seconds / _sum_by_group(of_task["weight"], of_task, group)
    return pd.DataFrame(shares, index=range(group.max() + 1))


def _tabulate_means(rows: pd.DataFrame, group: Ints, system: Any) -> pd.DataFrame:
    """Tabulate each target's mean, in which a stretch counts by its length."""
    means = {}
    for target in _list_targets(system):
        of_target, column = (
            (rows[rows["task"] == target], "value") if isinstance(system, UtteranceSystem) else (rows, target)
        )
        values = of_target[column].astype(float) if len(of_target) else of_target["seconds"]
        weights = of_target["weight"] * values.notna()
        means[target] = _sum_by_group(weights * values.fillna(0), of_target, group) / _sum_by_group(
            weights, of_target, group
        )
    return pd.DataFrame(means, index=range(group.max() + 1))


def _tabulate_acoustics(
    recordings: Sequence[Input], group: Ints, rate: int, overlap: Overlap
) -> pd.DataFrame:
    frames = trace_speech([recording for recording in recordings if recording.has_speech], rate, overlap)
    measured = {
        number: measure_voice(of_group) for number, of_group in frames.groupby(group[frames["position"]])
    }
    return pd.DataFrame(measured, index=list(MEASURES), dtype=float).T.reindex(range(group.max() + 1))


def _tabulate_baselines(enrolment: Enrolment, system: Any, options: Options) -> pd.DataFrame:
    """Tabulate the targets and the measures of each enrolled person's neutral speech."""
    group, people = pd.factorize(np.array(enrolment.people, object))
    overlap = Overlap([])
    output = ModelOutput(
        enrolment.recordings, predict_inputs(system, enrolment.recordings, options, enrolment), None, False
    )
    means = _tabulate_means(_unify_predictions(output, overlap), group, system)
    return means.join(_tabulate_acoustics(enrolment.recordings, group, options.rate, overlap)).set_axis(
        people
    )
