"""Reads the labels that listeners gave to stretches, and puts them beside the model's answers."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from htkwrap.audio import measure_duration
from htkwrap.audio.recordings import read_version
from htkwrap.core.errors import InputError, abridge
from htkwrap.data.annotations import count_shared_folders
from htkwrap.data.emotions import list_spellings
from htkwrap.data.files import fold_stem
from htkwrap.data.readers import timelines
from htkwrap.data.readers.csv import is_table, read_rows_to_predict
from htkwrap.data.sources import normalise_emotion
from htkwrap.data.utterance import parse_drawn
from htkwrap.formats.elan import is_elan, list_linked_media
from htkwrap.formats.table import MISSING
from htkwrap.formats.tiers import Turn, is_unchecked
from htkwrap.recordings.inputs import Input
from htkwrap.recordings.turn_files import SAME_LENGTH
from htkwrap.runtime.context import get_runtime

SAME_STRETCH = 0.5  # of the time that either covers: a check and a stretch must share more
OTHER = "other"  # the label for a stretch that is none of the model's classes, or cannot be judged
ONLY_FOR_AGREEMENT = ["coder", "second", "draw", "drawn_from"]  # of the columns that `match_checks` gives


class NamedRecording(NamedTuple):
    """What a file of checks says of a recording. Its path may be out of date."""

    path: Path
    digest: str = ""  # of its bytes
    seconds: float = 0.0  # 0 if unknown


class Check(NamedTuple):
    """One listener's label for one stretch."""

    origin: str  # its file and line
    recording: NamedRecording
    turn: Turn  # with an end of 0 for that of the file
    emotion: str
    coder: str
    drawn: bool = False  # whether the stretch is of the random sample
    draw: str = ""  # its number in that sample, if the file says
    drawn_from: str = ""  # how many stretches the sample was drawn from, if the file says


def read_checks(files: Sequence[Path]) -> list[Check]:
    """Read tables of checks, and corrected TextGrid and ELAN files or their folders, in the order given."""
    checks: list[Check] = []
    for file in {file.resolve(): file for file in files}.values():
        if is_table(file):
            listed = _read_table(file)
        elif file.is_dir() or file.suffix.lower() in timelines.SUFFIXES:
            listed = [check for labels in timelines.list_label_files(file) for check in _read_tiers(labels)]
        else:
            raise InputError(
                f"{file}: --checked takes a table that the page saved, or TextGrid or ELAN files."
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
        checks.append(
            Check(
                origin,
                NamedRecording(path, cells.get("digest", "").lower()),
                turn,
                emotion="" if emotion in MISSING or is_unchecked(emotion) else emotion,
                coder=coder,
                drawn=drawn,
                draw=cells.get("draw", ""),
                drawn_from=cells.get("drawn_from", ""),
            )
        )
    return checks


def _read_tiers(file: Path) -> list[Check]:
    """Read the checked intervals of an ELAN file or a TextGrid.

    The first names its recording in a link. The second only shows how long that is.
    """
    tiers, recording = timelines.read_tiers(file), NamedRecording(file.with_suffix(""))
    if is_elan(file):
        linked = filter(os.path.isfile, list_linked_media(file))
        recording = next(map(NamedRecording, linked), recording)
    else:
        ends = (interval.end for tier in tiers for interval in tier.intervals or [])
        recording = recording._replace(seconds=max(ends, default=0.0))
    return [
        Check(turn.locate_in(file), recording, turn, emotion, coder=str(file))
        for emotion, turn in timelines.list_checked_turns(file, tiers)
    ]


def match_checks(
    checks: Sequence[Check], stretches: pd.DataFrame, recordings: Sequence[Input], classes: Sequence[object]
) -> pd.DataFrame:
    """Find each check's stretch, and return a row for each stretch that has one, under its index.

    `stretches` has the columns `position`, `start` and `end`. The result has the label as `checked`, its
    `coder`, `drawn`, `draw` and `drawn_from`, and a second coder's label as `second`. A label of the sample
    goes before any other, and then that of the first file.
    """
    inputs = [recordings[position] for position in stretches["position"]]
    voices = stretches.assign(
        speaker=[part.speaker for part in inputs], channel=[part.channel or 0 for part in inputs]
    )
    by_file = {
        Path(file): rows for file, rows in voices.groupby(np.array([part.file for part in inputs], object))
    }
    files = _find_recordings({check.recording for check in checks}, inputs)
    by_stretch: dict[int, dict[str, Check]] = defaultdict(dict)
    unmatched = []
    for check in sorted(checks, key=lambda check: not check.drawn):
        file = files.get(check.recording)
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
            f"No check is of a stretch that was predicted, such as {checks[0].origin}, which is of "
            f"{checks[0].recording.path}. Give the recordings and the options from which the page was made."
        )
    if unmatched:
        get_runtime().progress.say(
            f"{len(unmatched)} of {len(checks)} checks are of other recordings or stretches, and are not "
            f"used: {abridge(unmatched)}."
        )
    return _tabulate(by_stretch, classes)


def _find_recordings(
    named: Collection[NamedRecording], inputs: Sequence[Input]
) -> dict[NamedRecording, Path]:
    """Find each recording among the inputs: by its path, or else by its bytes, or else by its name."""
    digests = {Path(part.file): part.info.version for part in inputs}
    by_path = {path.resolve(): path for path in digests}
    by_digest = {digest: path for path, digest in digests.items()}
    by_name = defaultdict(list)
    for path in by_path.values():
        by_name[fold_stem(path.name)].append(path)

    def find(recording: NamedRecording) -> Path | None:
        if same := by_path.get(recording.path.resolve()):
            return same
        if recording.digest or os.path.isfile(recording.path):  # noqa: PTH113 (Path's may raise)
            return by_digest.get(recording.digest or read_version(recording.path))
        return _choose_namesake(recording, by_name[fold_stem(recording.path.name)])

    return {recording: found for recording in named if (found := find(recording))}


def _choose_namesake(recording: NamedRecording, namesakes: Sequence[Path]) -> Path | None:
    """Choose the one that has the recording's length and most of its folders, unless there is a tie."""
    shared_folders = {
        path: count_shared_folders(recording.path.as_posix(), path.resolve())
        for path in namesakes
        if not recording.seconds or abs(measure_duration(path) - recording.seconds) <= SAME_LENGTH
    }
    nearest = [path for path, count in shared_folders.items() if count == max(shared_folders.values())]
    return nearest[0] if len(nearest) == 1 else None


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
    exact = {normalise_emotion(str(name)): name for name in classes}
    spellings = {spelling: name for word, name in exact.items() for spelling in list_spellings(word)} | exact
    rows, unknown = {}, set[str]()
    for stretch, by_coder in by_stretch.items():
        first, *others = by_coder.values()
        second = next((other.emotion for other in others if other.drawn), None)
        unknown |= {check.emotion for check in by_coder.values()} - {*spellings, OTHER}
        rows[stretch] = {
            "checked": spellings.get(first.emotion, first.emotion),
            "coder": first.coder,
            "drawn": first.drawn,
            "draw": first.draw,
            "drawn_from": first.drawn_from,
            "second": second and spellings.get(second, second),
        }
    coders = {check.coder for by_coder in by_stretch.values() for check in by_coder.values() if check.drawn}
    if len(coders) > 1:
        get_runtime().progress.say(f"The sample has {len(coders)} coders: {abridge(sorted(coders))}.")
    if unknown:
        get_runtime().progress.say(
            "The checks have labels that the model lacks, which count as classes too: "
            f"{abridge(sorted(unknown))}."
        )
    return pd.DataFrame.from_dict(rows, orient="index", dtype=object)
