"""Predictions as files. Nothing of the user's is overwritten."""

import os
from collections import Counter
from pathlib import Path

import pandas as pd

from htkwrap.data.audio import opened
from htkwrap.errors import InputError
from htkwrap.formats.results import write_csv

_OUR_HEADER = b"file,system,"


def export_csv(table: pd.DataFrame, path: Path) -> None:
    """Only earlier predictions may be replaced."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_OUR_HEADER)) not in (b"", _OUR_HEADER):
                raise InputError(f"{path} exists and does not hold predictions, so it is left alone.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_csv(path, table)


def export_textgrids(table: pd.DataFrame, folder: Path) -> None:
    """One for each audio file, laid out as those are. One that exists may hold corrections, so it stays."""
    from praatio.textgrid import IntervalTier, Textgrid

    usable = table[table["problem"].isna()] if "problem" in table else table
    targets = _targets(list(dict.fromkeys(usable["file"])), folder)
    if taken := [target for target in targets.values() if target.exists()]:
        raise InputError(f"{taken[0]} exists, so it is left alone. Choose another folder with --out.")
    for file, rows in usable.groupby("file", sort=False):
        with opened(Path(file)) as sound:
            seconds = sound.frames / sound.samplerate
        times = rows if "start" in rows else rows.assign(start=0.0, end=seconds)
        if "task" in rows:
            tiers = {task: (own, own["predicted"]) for task, own in times.groupby("task", sort=False)}
        else:
            tiers = {"emotion": (times, times["label"])}
            for name in ("valence", "arousal"):
                tiers[name] = times, ["" if pd.isna(value) else f"{value:.2f}" for value in times[name]]
        grid = Textgrid(0, seconds)
        for name, (own, texts) in tiers.items():
            entries = list(zip(own["start"], own["end"].clip(upper=seconds), texts, strict=True))
            grid.addTier(IntervalTier(name, entries, 0, seconds))
        targets[file].parent.mkdir(parents=True, exist_ok=True)
        grid.save(str(targets[file]), "long_textgrid", includeBlankSpaces=True, minimumIntervalLength=1e-3)


def _targets(files: list[str], folder: Path) -> dict[str, Path]:
    paths = [Path(os.path.normpath(Path(file).absolute())) for file in files]
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    stems = Counter(path.with_suffix("") for path in paths)
    return {
        file: folder
        / f"{(path if stems[path.with_suffix('')] > 1 else path.with_suffix('')).relative_to(root)}.TextGrid"
        for file, path in zip(files, paths, strict=True)
    }


def export(table: pd.DataFrame, format: str, out: Path) -> None:
    {"csv": export_csv, "textgrid": export_textgrids}[format](table, out)
