"""Reads the labels that listeners gave to stretches, and puts them beside the model's answers."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from htkwrap.audio import measure_duration
from htkwrap.core.errors import InputError, abridge
from htkwrap.data.annotations import count_shared_folders
from htkwrap.data.files import fold_stem
from htkwrap.data.readers import timelines
from htkwrap.data.readers.csv import is_table, read_rows_to_predict
from htkwrap.data.sources import normalise_emotion
from htkwrap.data.utterance import parse_drawn
from htkwrap.formats.tiers import Turn
from htkwrap.recordings.inputs import Input
from htkwrap.runtime.context import get_runtime

SAME_STRETCH = 0.5  # of the time that either covers: a check and a stretch must share more


class Check(NamedTuple):
    """One listener's label for one stretch."""

    origin: str  # its file and line
    path: Path
    turn: Turn  # with an end of 0 for that of the file
    emotion: str
    coder: str
    drawn: bool = False  # whether the stretch is of the random sample
    drawn_from: str = ""  # how many stretches that sample was drawn from, if the file says


def read_checks(files: Sequence[Path]) -> list[Check]:
    """Read tables of checks, or corrected TextGrid and ELAN files, in the order given."""
    checks: list[Check] = []
    for file in {file.resolve(): file for file in files}.values():
        if is_table(file):
            listed = _read_table(file)
        elif file.suffix.lower() in timelines.SUFFIXES:
            listed = [
                Check(f"{file}:{turn.line}", file.with_suffix(""), turn, emotion, str(file))
                for emotion, turn in timelines.read_checked_turns(file)
            ]
        else:
            raise InputError(
                f"{file}: --checked takes a table that the page saved, a TextGrid or an ELAN file."
            )
        if not any(check.emotion for check in listed):
            raise InputError(f"{file}: none of its stretches has been given a label.")
        if blank := [check.origin for check in listed if not check.emotion]:
            get_runtime().progress.say(
                f"{len(blank)} checks have no label, and are not used: {abridge(blank)}."
            )
        checks += [check for check in listed if check.emotion]
    return checks


def _read_table(file: Path) -> list[Check]:
    checks = []
    for path, turn in read_rows_to_predict(file):
        origin, cells = f"{file}:{turn.line}", {name.lower(): cell for name, cell in turn.fields.items()}
        if "emotion" not in cells:
            raise InputError(
                f"{file}: a file of checks needs the column emotion, with the listener's labels."
            )
        if turn.problem:
            raise InputError(f"{origin}: {turn.problem}.")
        coder = cells.get("coder", "").casefold() or str(file)
        drawn = parse_drawn(cells.get("drawn", ""), origin)
        emotion = normalise_emotion(cells["emotion"])
        checks.append(Check(origin, path, turn, emotion, coder, drawn, cells.get("drawn_from", "")))
    return checks


def match_checks(
    checks: Sequence[Check], stretches: pd.DataFrame, recordings: Sequence[Input], classes: Sequence[object]
) -> pd.DataFrame:
    """Find each check's stretch, and return a row for each stretch that has one, under its index.

    `stretches` has the columns `position`, `start` and `end`. The result has `checked`, `drawn`,
    `drawn_from`, and a second coder's label as `second`. A label of the sample goes before any other, and
    then that of the first file.
    """
    inputs = [recordings[position] for position in stretches["position"]]
    voices = stretches.assign(
        speaker=[part.speaker for part in inputs], channel=[part.channel or 0 for part in inputs]
    )
    by_file = {
        Path(file): rows for file, rows in voices.groupby(np.array([part.file for part in inputs], object))
    }
    files = _find_recordings({check.path for check in checks}, list(by_file))
    by_stretch: dict[int, dict[str, Check]] = defaultdict(dict)
    unmatched = []
    for check in sorted(checks, key=lambda check: not check.drawn):
        file = files.get(check.path)
        if not file or (stretch := _find_stretch(check.turn, by_file[file], file)) is None:
            unmatched.append(check.origin)
            continue
        earlier = by_stretch[stretch].setdefault(check.coder, check)
        if earlier.emotion != check.emotion and earlier.drawn == check.drawn:
            raise InputError(
                f"{earlier.origin} and {check.origin} are one coder's different labels for one stretch."
            )
    if not by_stretch:
        raise InputError(
            f"No check is of a stretch that was predicted, such as {checks[0].origin}. Give the recordings "
            "and the options from which the page was made."
        )
    if unmatched:
        get_runtime().progress.say(
            f"{len(unmatched)} of {len(checks)} checks are of other recordings or stretches, and are not "
            f"used: {abridge(unmatched)}."
        )
    return _tabulate(by_stretch, classes)


def _find_recordings(named: set[Path], recordings: Sequence[Path]) -> dict[Path, Path]:
    """Find the recording that each path means. One that no longer exists has moved, and goes by its name."""
    by_path, by_name = {recording.resolve(): recording for recording in recordings}, defaultdict(list)
    for recording in by_path:
        by_name[fold_stem(recording.name)].append(recording)
    found = {}
    for path in named:
        namesakes = [] if os.path.exists(path) else by_name[fold_stem(path.name)]  # noqa: PTH110 (Path's may raise)
        shared = [count_shared_folders(path.as_posix(), namesake) for namesake in namesakes]
        nearest = [
            namesake for namesake, count in zip(namesakes, shared, strict=True) if count == max(shared)
        ]
        if (meant := nearest[0] if len(nearest) == 1 else path.resolve()) in by_path:
            found[path] = by_path[meant]
    return found


def _find_stretch(turn: Turn, rows: pd.DataFrame, file: Path) -> int | None:
    """Find the row with a check's times. Where two people speak at once, its side and its speaker decide."""
    starts, ends, end = rows["start"].to_numpy(), rows["end"].to_numpy(), turn.end or measure_duration(file)
    shared = np.minimum(ends, end) - np.maximum(starts, turn.start)
    likeness = shared / (np.maximum(ends, end) - np.minimum(starts, turn.start))
    fits = likeness > SAME_STRETCH
    if turn.channel is not None:
        fits &= np.isin(rows["channel"].to_numpy(), [0, turn.channel + 1])
    is_same_speaker = rows["speaker"].to_numpy() == turn.speaker
    # Names may have been corrected since, so they only break a tie.
    return int(rows.index[np.argmax(fits * (likeness + 0.01 * is_same_speaker))]) if fits.any() else None


def _tabulate(by_stretch: dict[int, dict[str, Check]], classes: Sequence[object]) -> pd.DataFrame:
    spellings = {normalise_emotion(str(name)): name for name in classes}
    rows, unknown = {}, set[str]()
    for stretch, by_coder in by_stretch.items():
        first, *others = by_coder.values()
        second = next((other.emotion for other in others if other.drawn), None)
        unknown |= {check.emotion for check in by_coder.values()} - spellings.keys()
        rows[stretch] = {
            "checked": spellings.get(first.emotion, first.emotion),
            "drawn": first.drawn,
            "drawn_from": first.drawn_from,
            "second": second and spellings.get(second, second),
        }
    if unknown:
        get_runtime().progress.say(
            "The checks have labels that the model lacks, which count as classes too: "
            f"{abridge(sorted(unknown))}."
        )
    return pd.DataFrame.from_dict(rows, orient="index", dtype=object)
