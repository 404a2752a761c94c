"""Kaldi's data folders, with one more file that gives each utterance's emotion."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from os.path import exists
from pathlib import Path
from typing import NamedTuple

import soundfile

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.corpora.readers.kaldi_commands import Conversion, parse_conversion
from htkwrap.corpora.sources import COLUMNS, Source
from htkwrap.corpora.tables.columns import is_absent
from htkwrap.corpora.tables.paths import locate_audio
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import Findings, InputError
from htkwrap.formats.table import parse_number, plain_number
from htkwrap.formats.text import read_fields, tidy

LAYOUT = "a folder with wav.scp, utt2spk and utt2emo, and perhaps segments, text and spk2gender"
OVERSHOOT = 0.5  # seconds by which Kaldi lets a segment end after its recording
FULL_BAND = 16000  # Hz; resampling to this rate or more leaves the band that is analysed
_FILES = {"speaker": "utt2spk", "emotion": "utt2emo", "text": "text", "gender": "spk2gender"}


class _Entry(NamedTuple):
    where: str = ""
    value: str = ""


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    def entries(name: str) -> dict[str, _Entry]:
        return _entries(path / name, source.encoding, findings) if exists(path / name) else {}  # noqa: PTH110

    named = [name for name in source.columns.values() if not is_absent(name)]
    if absent := [name for name in ["wav.scp", *named] if not exists(path / name)]:  # noqa: PTH110
        raise InputError(
            f"{path}: no {' or '.join(absent)}. Expected {LAYOUT}; `columns` can name other files."
        )
    extras = {file.name[4:].lower(): file.name for file in sorted(path.glob("utt2?*")) if not file.suffix}
    files = {label: name for label, name in extras.items() if name not in _FILES.values()}
    files |= {label: name for label, name in _FILES.items() if label not in files or (path / name).exists()}
    files |= source.columns
    tables = {label: entries(name) for label, name in files.items()}
    recordings = entries("wav.scp")
    clips = _recordings(recordings, path, source, findings)
    segments = entries("segments") or {key: _Entry(at, f"{key} 0 -1") for key, (at, _) in recordings.items()}

    utterances = []
    for key, (where, segment) in segments.items():
        labels = {label: table.get(key, _Entry()).value for label, table in tables.items()}
        try:
            recording, start, end, channel = _segment(segment, recordings)
            if tables["speaker"] and not labels["speaker"]:
                raise ValueError(f"{key} is missing from {files['speaker']}")
        except ValueError as error:
            findings.fault(where, str(error))
            continue
        if whole := clips.get(recording):
            # A command that has taken one channel leaves no other to choose.
            clip = Clip(whole.path, start, end, channel if whole.channel is None else whole.channel)
            gender = tables["gender"].get(labels["speaker"], _Entry(value=labels["gender"])).value
            fields = {
                label: plain_number(tidy(text)) for label, text in labels.items() if label not in COLUMNS
            }
            utterances.append(
                Utterance(
                    key,
                    (clip,),
                    labels["speaker"],
                    where,
                    labels["emotion"],
                    gender,
                    labels["text"],
                    fields=fields,
                )
            )

    for key in sorted((tables["speaker"].keys() | tables["emotion"].keys()) - segments.keys()):
        findings.exclude(key, "a label without audio")
    used = {key for _, segment in segments.values() for key in segment.split()[:1]}
    for key in sorted(recordings.keys() - used):
        findings.exclude(key, "a recording without segments")
    return _trimmed(utterances)


def _entries(path: Path, encoding: str, findings: Findings) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for number, (key, *value) in read_fields(path, encoding, limit=1):
        if key in entries:
            findings.fault(f"{path}:{number}", f"'{key}' is already listed at {entries[key].where}")
        entries.setdefault(key, _Entry(f"{path}:{number}", "".join(value)))
    return entries


def _recordings(
    entries: dict[str, _Entry], folder: Path, source: Source, findings: Findings
) -> dict[str, Clip]:
    conversions = {}
    for key, (where, value) in entries.items():
        try:
            if not value or "\0" in value or re.search(r"\.ark:\d+$", value):
                raise ValueError("expected the path of an audio file.")
            conversions[key] = parse_conversion(value) if value.endswith("|") else Conversion(value)
        except ValueError as error:
            findings.fault(where, str(error))
    files = _located({each.file for each in conversions.values()}, folder, source, findings)
    clips = {}
    for key, conversion in conversions.items():
        file, rate = files[conversion.file], conversion.rate
        if rate and rate < FULL_BAND and rate < _own_rate(file):
            findings.fault(
                entries[key].where,
                f"this command lowers the rate to {rate:g} Hz, which changes the sound, and no command is "
                "ever run. Name the file itself, and set audio.sample_rate.",
            )
        else:
            clips[key] = Clip(file, channel=conversion.channel)
    return clips


def _located(names: set[str], folder: Path, source: Source, findings: Findings) -> dict[str, Path]:
    findings.advise(
        folder, "no such file", "If the audio was moved, set `audio_folder`, from the data folder."
    )
    if source.audio_folder is not None:
        return {
            name: each.path
            for name, each in locate_audio(names, folder / source.audio_folder, True, findings).items()
        }
    # Kaldi's paths start at the folder of its scripts, as a rule two above data/train.
    bases = (folder, *folder.absolute().parents[:3])
    return {name: next(filter(exists, (base / name for base in bases)), folder / name) for name in names}


def _own_rate(file: Path) -> int:
    """0 for a file that cannot be read, which the check of the audio reports."""
    with suppress(InputError):
        return audio.own_rate(file)
    return 0


def _segment(text: str, recordings: dict[str, _Entry]) -> tuple[str, float, float | None, int | None]:
    fields = text.split()
    if len(fields) not in (3, 4) or not all(re.fullmatch(r"\d{1,3}", channel) for channel in fields[3:]):
        raise ValueError("expected an utterance, a recording, a start, an end, and perhaps a channel from 0")
    if fields[0] not in recordings:
        raise ValueError(f"'{fields[0]}' is missing from wav.scp")
    start, end = parse_number(fields[1]), parse_number(fields[2])
    if start < 0 or (end <= start and end != -1):
        raise ValueError(f"expected 0 <= start < end, found {start:g} and {end:g}")
    return fields[0], start, None if end == -1 else end, int(fields[3]) if fields[3:] else None


def _trimmed(utterances: list[Utterance]) -> Iterator[Utterance]:
    """An end that overshoots by little becomes the recording's. More than that is left to be reported."""
    last_ends: dict[Path, float] = defaultdict(float)
    for (clip,) in (utterance.clips for utterance in utterances):
        last_ends[clip.path] = max(last_ends[clip.path], clip.end or 0)
    length_of = cache(lambda file: _length(file, last_ends[file]))
    for utterance in utterances:
        (clip,) = utterance.clips
        if clip.end and clip.start < (length := length_of(clip.path)) < clip.end <= length + OVERSHOOT:
            utterance = replace(utterance, clips=(clip._replace(end=length),))
        yield utterance


def _length(file: Path, needed: float) -> float:
    """In seconds. Decoding is slow, so a header that promises the `needed` length is believed."""
    if not exists(file) or not file.is_file():  # noqa: PTH110
        return 0
    with suppress(soundfile.SoundFileError):
        if soundfile.info(file).duration >= needed:
            return needed
    with suppress(InputError):
        return audio.duration(file)
    return 0
