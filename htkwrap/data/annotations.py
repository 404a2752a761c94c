"""Reads the times of phones and emotions from the label files that a recipe names."""

import math
import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.core.timing import HTK_UNITS, Span
from htkwrap.data.sources import Annotation
from htkwrap.data.utterance import crop_spans
from htkwrap.formats.elan import read_elan
from htkwrap.formats.files import read_fields, tidy
from htkwrap.formats.label_files import is_xlabel, read_audacity, read_rttm, read_xlabel
from htkwrap.formats.textgrid import read_textgrid
from htkwrap.formats.tiers import Interval, choose_tier
from htkwrap.htk import mlf

SLACK = 0.02  # seconds by which rounded or hand-set boundaries may overlap
SHORTEST_RECORDING = 0.05  # seconds; times in samples or seconds come out below it when read as HTK's


class ClipLabels(NamedTuple):
    """One clip's labels, timed from its start."""

    spans: list[Span]
    origins: list[Span]  # the same times, each with its file's name and its line


class LabelFiles:
    """Finds and reads each recording's labels, once."""

    def __init__(self, annotation: Annotation, folder: Path, encoding: str, findings: Findings) -> None:
        self._files, self._tier = annotation.files.replace("\\", "/"), annotation.tier
        self._encoding, self._findings = encoding, findings
        self._master = None if "{stem}" in self._files else folder / self._files
        self._owners: dict[object, Path] = {}
        self._read: dict[tuple[Path, str | None, int | None], tuple[Path, list[Interval]]] = {}
        self._turns: dict[str, dict[str, list[Interval]]] = {}
        self._entries: dict[str, dict[str, list[mlf.Label]]] = defaultdict(dict)
        if not self._master:
            return
        if self._master.suffix.lower() in {".textgrid", ".lab", ".eaf"}:
            raise InputError(f"{self._files}: expected {{stem}} in the name, or one MLF or RTTM file.")
        if self._master.suffix.lower() == ".rttm":
            self._turns = read_rttm(self._master, encoding)
        else:
            for name, labels in mlf.read_mlf(self._master).items():
                self._entries[name.rpartition("/")[2]][name] = labels

    def read_labels(self, clip: Clip, speaker: str) -> ClipLabels:
        """Read the labels that lie within a clip. `speaker` fills in a tier's name."""
        tier = self._tier and self._tier.replace("{speaker}", speaker)
        if (key := (clip.path, tier, clip.channel)) not in self._read:
            path = self._master or self._locate_own_file(clip.path)
            intervals = (
                self._read_from_master(path, clip) if self._master else self._read_own_file(path, clip, tier)
            )
            self._read[key] = path, self._tidy_intervals(intervals, path, clip.path)
        path, intervals = self._read[key]
        end = math.inf if clip.end is None else clip.end
        first = bisect_right(intervals, clip.start, key=lambda interval: interval.end)
        inside = intervals[first : bisect_left(intervals, end, key=lambda interval: interval.start)]
        origins = (
            Span(interval.start, interval.end, _name_origin(path.name, interval)) for interval in inside
        )
        return ClipLabels(
            crop_spans((interval.span for interval in inside), clip.start, end),
            crop_spans(origins, clip.start, end),
        )

    def _locate_own_file(self, audio: Path) -> Path:
        """Locate a recording's own label file.

        Programs spell an extension such as .TextGrid in either case.
        """
        path = audio.parent / self._files.replace("{stem}", audio.stem)
        spellings = (
            path.with_suffix(suffix) for suffix in (path.suffix, path.suffix.lower(), path.suffix.upper())
        )
        return next(filter(os.path.exists, spellings), path)

    def _read_own_file(self, path: Path, clip: Clip, tier: str | None) -> list[Interval]:
        self._claim(path.resolve(), clip.path)
        match path.suffix.lower():
            case ".textgrid":
                return choose_tier(read_textgrid(path, self._encoding), tier, path)
            case ".eaf":
                return choose_tier(read_elan(path, clip.path.name), tier, path)
            case ".rttm":
                recordings = read_rttm(path, self._encoding)
                # A name with blanks must be the audio's, since a stray field would look like one.
                if len(recordings) == 1 and " " not in min(recordings):
                    recordings = {clip.path.stem: recordings.popitem()[1]}
                return _select_rttm_turns(clip, recordings, path)
            case ".phn":
                raise InputError(f"{path}: .phn files count in samples. Read them with format timit.")
        if is_xlabel(path, self._encoding):
            return read_xlabel(path, self._encoding)
        lines = read_fields(path, self._encoding)
        if path.suffix.lower() == ".txt" and not _has_htk_units(lines):
            return read_audacity(path, self._encoding)
        intervals = _convert_to_seconds(mlf.read_labels(path), path)
        return [interval._replace(line=line) for interval, (line, _) in zip(intervals, lines, strict=False)]

    def _read_from_master(self, path: Path, clip: Clip) -> list[Interval]:
        audio = clip.path
        if path.suffix.lower() == ".rttm":
            self._claim(f"{path}, recording {audio.stem}", audio)
            return _select_rttm_turns(clip, self._turns, path)
        entries = self._entries[audio.stem]
        likeness = {name: count_shared_folders(name, audio) for name in entries}
        best = max(likeness.values(), default=0)
        names = [name for name in entries if likeness[name] == best]
        if len(names) != 1:
            raise InputError(f"{path}: {'several entries' if names else 'no entry'} for {audio}")
        where = f"{path}, entry {names[0]}"
        self._claim(where, audio)
        return _convert_to_seconds(entries[names[0]], where)

    def _claim(self, labels: object, audio: Path) -> None:
        """Refuse labels that would serve two recordings, such as two of one name in different folders."""
        if (owner := self._owners.setdefault(labels, audio)) != audio:
            raise InputError(f"{labels}: these labels would serve both {owner} and {audio}")

    def _tidy_intervals(self, intervals: list[Interval], path: Path, audio: Path) -> list[Interval]:
        """Drop points and trim slight overlaps, and refuse larger ones.

        A label may begin before its audio.
        """
        kept, reached = [], -math.inf
        for label in intervals:
            if label.start == label.end:
                continue
            if label.end < label.start or label.start < reached - SLACK:
                if not label.label.strip():
                    continue
                raise InputError(
                    f"{_name_origin(path, label)}: '{label.label}' at {label.start:g} s "
                    "overlaps or is out of order" + (f", in {audio.name}." if self._master else ".")
                )
            if label.end > reached:
                kept.append(label._replace(start=max(label.start, reached)))
                reached = label.end
        if any(interval.start == interval.end and interval.label.strip() for interval in intervals):
            self._findings.add_notice(
                self._files, "labels of a point in time have no length, and are passed over."
            )
        return kept


def _name_origin(file: object, interval: Interval) -> str:
    return f"{file}:{interval.line}" if interval.line else str(file)


def _select_rttm_turns(
    clip: Clip, recordings: dict[str, dict[str, list[Interval]]], path: Path
) -> list[Interval]:
    names = [clip.path.stem, clip.path.name, tidy(clip.path.stem), tidy(clip.path.name)]
    if not (channels := next(filter(None, map(recordings.get, names)), None)):
        known = suggest(clip.path.stem, recordings)
        raise InputError(f"{path}: no SPEAKER line for the recording '{clip.path.stem}'. {known}")
    if clip.channel is not None and len(channels) > 1:
        first = 0 if "0" in channels else 1  # NIST counts from 1, and some of Kaldi's scripts from 0
        return channels.get(str(clip.channel + first), [])
    return sorted(turn for turns in channels.values() for turn in turns)


def _has_htk_units(lines: list[tuple[int, list[str]]]) -> bool:
    """Tell whether the last label ends at a whole number that is far too large for seconds."""
    end = "".join(lines[-1][1][1:2]) if lines else ""
    return end.isdecimal() and float(end) >= SHORTEST_RECORDING * HTK_UNITS


def count_shared_folders(name: str, audio: Path) -> int:
    """Count the folders, from the innermost outwards, in which a label's path agrees with the audio's."""
    pairs = zip(reversed(name.split("/")[:-1]), reversed(audio.parent.parts), strict=False)
    return [*(ours == theirs for ours, theirs in pairs), False].index(False)


def _convert_to_seconds(labels: list[mlf.Label], where: object) -> list[Interval]:
    intervals = []
    for name, start, end, _ in labels:
        if start is None or end is None:
            raise InputError(f"{where}: the label '{name}' has no start and end.")
        intervals.append(Interval(start / HTK_UNITS, end / HTK_UNITS, name))
    if intervals and (last := intervals[-1].end) < SHORTEST_RECORDING:
        raise InputError(f"{where}: ends after {last:g} s. HTK's labels count in units of 100 ns.")
    return intervals
