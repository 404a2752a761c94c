"""The table of predictions. It has a row for every input, whatever became of it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from htkwrap.arrays import Ints
from htkwrap.model.predictions import Found
from htkwrap.recordings.inputs import Input
from htkwrap.recordings.overlap import Overlap
from htkwrap.recordings.turns import share_out_words
from htkwrap.utterance.system import UtteranceSystem

NO_SPEECH = "no_speech"
FIRST_COLUMNS = ["file", "system", "channel", "speaker", "start", "end", "task", "predicted", "emotional"]
# What readers of the table take for ours, whether or not this model gives it.
OURS = {*FIRST_COLUMNS, "label", "value", "probability", "familiar", "arousal", "valence", "problem", "text"}
OURS |= {"overlap", "masked", "normalised", "enrolled"}


def table_of(found: Found, system: Any, name: str, has_turns: bool) -> pd.DataFrame:
    recordings = found.recordings
    others = _without_answers(found, system)
    parts = [each for each in (found.rows, pd.DataFrame(others)) if len(each)]
    table = pd.concat(parts).sort_values("place", kind="stable", ignore_index=True)
    places = table.pop("place").to_numpy(int)

    about = pd.DataFrame({"file": [each.file for each in recordings], "system": name})
    if any(each.channel for each in recordings):
        about["channel"] = pd.array([each.channel for each in recordings], "Int64")
    if has_turns or any(each.speaker for each in recordings):
        about["speaker"] = [each.speaker for each in recordings]
    if not found.is_timeline and any(each.is_timed for each in recordings):
        about[["start", "end"]] = pd.DataFrame([each.times for each in recordings])
    table = pd.concat([about.iloc[places].reset_index(drop=True), table], axis=1)
    table = table.astype(
        {flag: "boolean" for flag in ("familiar", "normalised", "enrolled") if flag in table and others}
    )
    if has_turns and "start" in table:
        overlap = Overlap(recordings)
        rows = list(zip((recordings[place] for place in places), table["start"], table["end"], strict=True))
        table["overlap"] = [overlap.is_overlapped(*row) for row in rows]
        table["masked"] = [overlap.is_masked(*row) for row in rows]
    if any(each.text for each in recordings):
        table["text"] = _texts(table, places, recordings)
    table = table[
        [
            *(each for each in FIRST_COLUMNS if each in table),
            *table.columns.difference(FIRST_COLUMNS, sort=False),
        ]
    ]
    return table.join(own_columns(recordings, {*OURS, *table}).iloc[places].reset_index(drop=True))


def own_columns(recordings: Sequence[Input], taken: Collection[str]) -> pd.DataFrame:
    """The other columns of the user's tables. One whose name is `taken` becomes `own_NAME`."""
    spellings = {name.lower(): name for each in reversed(recordings) for name in each.fields}
    cells = [{spellings[name.lower()]: cell for name, cell in each.fields.items()} for each in recordings]
    table = pd.DataFrame(cells, index=range(len(cells)), dtype=object).fillna("")
    for name in [
        name for name in table if name.lower() in taken or name.lower().startswith(("p_", "score_", "share_"))
    ]:
        free = next(
            each for count in range(1, len(table.columns) + 2) if (each := "own_" * count + name) not in table
        )
        table = table.rename(columns={name: free})
    return table


def _without_answers(found: Found, system: Any) -> list[dict[str, object]]:
    silence = (
        [{"task": task, "predicted": NO_SPEECH} for task in system.plain]
        if isinstance(system, UtteranceSystem)
        else [{"label": NO_SPEECH}]
    )
    answered, rows = set(found.rows["place"]), list[dict[str, object]]()
    for each in found.recordings:
        if each.problem:
            times = each.times if found.is_timeline and each.is_timed else {}
            rows.append({"place": each.place, "problem": each.problem, **times})
        elif each.place not in answered:
            rows += [
                {"place": each.place, **row, **(each.times if found.is_timeline else {})} for row in silence
            ]
    return rows


def _texts(table: pd.DataFrame, places: Ints, recordings: Sequence[Input]) -> list[str]:
    """A turn that was divided shares out its words."""
    texts = np.array([each.text for each in recordings], object)[places]
    if "start" in table:
        seconds = (table["end"] - table["start"]).to_numpy(float)
        for rows in table.groupby([places, table.get("task", places)]).indices.values():
            if len(rows) > 1:
                texts[rows] = share_out_words(texts[rows[0]], seconds[rows])
    return list(texts)
