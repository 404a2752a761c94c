"""Kaldi's data folders, with one more file that gives each utterance's emotion."""

import re
from collections.abc import Iterator
from os.path import exists
from pathlib import Path
from typing import NamedTuple

from htkwrap.data.audio import Clip
from htkwrap.data.labels import gender_name
from htkwrap.data.needs import needed_labels
from htkwrap.data.records import Utterance
from htkwrap.data.sources import Source
from htkwrap.errors import Findings
from htkwrap.formats.lines import read_fields
from htkwrap.formats.table import parse_number

LAYOUT = "a folder with wav.scp, utt2spk and utt2emo, and perhaps segments, text and spk2gender"


class _Entry(NamedTuple):
    where: str = ""
    value: str = ""


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    def entries(name: str) -> dict[str, _Entry]:
        return _entries(path / name, source.encoding, findings) if (path / name).exists() else {}

    names = {"speaker": "utt2spk", "emotion": "utt2emo", "text": "text", "gender": "spk2gender"}
    names |= {str(label): name for label, name in source.columns.items() if label in names}
    needed = needed_labels(source)
    if absent := [
        name for name in ["wav.scp", *map(names.__getitem__, needed)] if not (path / name).exists()
    ]:
        findings.fault(path, f"no {' or '.join(absent)}. Expected {LAYOUT}; `columns` can name other files.")
        return
    tables = {label: entries(name) for label, name in names.items()}
    recordings = entries("wav.scp")
    audio = {key: file for key, entry in recordings.items() if (file := _audio(entry, path, findings))}
    segments = entries("segments") or {key: _Entry(at, f"{key} 0 -1") for key, (at, _) in recordings.items()}

    for key, (where, segment) in segments.items():
        labels = {label: tables[label].get(key, _Entry()).value for label in ("speaker", "emotion", "text")}
        try:
            recording, start, end = _segment(segment, recordings)
            if missing := [names[label] for label in needed if not labels[label]]:
                raise ValueError(f"{key} is missing from {' and '.join(missing)}")
            gender = gender_name(tables["gender"].get(labels["speaker"], _Entry()).value)
        except ValueError as error:
            findings.fault(where, str(error))
            continue
        if recording in audio:
            clips = (Clip(audio[recording], start, end),)
            yield Utterance(key, clips, labels["speaker"], where, labels["emotion"], gender, labels["text"])

    for key in sorted((tables["speaker"].keys() | tables["emotion"].keys()) - segments.keys()):
        findings.exclude(key, "a label without audio")
    used = {key for _, segment in segments.values() for key in segment.split()[:1]}
    for key in sorted(recordings.keys() - used):
        findings.exclude(key, "a recording without segments")


def _entries(path: Path, encoding: str, findings: Findings) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for number, (key, *value) in read_fields(path, encoding, limit=1):
        if key in entries:
            findings.fault(f"{path}:{number}", f"{key} is already listed at {entries[key].where}")
        entries.setdefault(key, _Entry(f"{path}:{number}", "".join(value)))
    return entries


def _audio(entry: _Entry, folder: Path, findings: Findings) -> Path | None:
    if entry.value.endswith("|"):
        findings.fault(entry.where, "this is a command, and none is ever run. Name the audio file itself.")
        return None
    if not entry.value or "\0" in entry.value or re.search(r"\.ark:\d+$", entry.value):
        findings.fault(entry.where, "expected the path of an audio file.")
        return None
    # Kaldi's paths start at the folder of its scripts, as a rule two above data/train.
    places = [base / entry.value for base in (folder, *folder.absolute().parents[:3])]
    return next(filter(exists, places), places[0])


def _segment(text: str, recordings: dict[str, _Entry]) -> tuple[str, float, float | None]:
    fields = text.split()
    if len(fields) != 3:
        raise ValueError("expected an utterance, a recording, a start and an end")
    if fields[0] not in recordings:
        raise ValueError(f"{fields[0]} is missing from wav.scp")
    start, end = parse_number(fields[1]), parse_number(fields[2])
    if start < 0 or (end <= start and end != -1):
        raise ValueError(f"expected 0 <= start < end, found {start:g} and {end:g}")
    return fields[0], start, None if end == -1 else end
