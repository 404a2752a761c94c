"""Phone and emotion times from the label files that a recipe names."""

import math
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from htkwrap.data.audio import Clip
from htkwrap.data.labels import within
from htkwrap.data.sources import Annotation
from htkwrap.errors import InputError
from htkwrap.formats import mlf, textgrid, xlabel
from htkwrap.timing import HTK_UNITS, Span

SLACK = 0.001  # seconds by which rounded times may overlap
SHORTEST_RECORDING = 0.05  # seconds; times in samples or seconds come out below it when read as HTK's


class LabelFiles:
    """Finds and reads each recording's labels, once."""

    def __init__(self, annotation: Annotation, folder: Path) -> None:
        self._files = annotation.files.replace("\\", "/")
        self._tier = annotation.tier
        self._master = None if "{stem}" in self._files else folder / self._files
        self._entries: dict[str, dict[str, list[mlf.Label]]] = defaultdict(dict)
        self._owners: dict[object, Path] = {}
        self._spans: dict[Path, list[Span]] = {}
        if self._master:
            if self._master.suffix.lower() in {".textgrid", ".lab"}:
                raise InputError(f"{self._files}: expected {{stem}} in the name, or one master label file.")
            for name, labels in mlf.read_mlf(self._master).items():
                self._entries[name.rpartition("/")[2]][name] = labels

    def spans(self, clip: Clip) -> list[Span]:
        """The labels within the clip, timed from its start."""
        if clip.path not in self._spans:
            read = self._from_master if self._master else self._from_own_file
            self._spans[clip.path] = read(clip.path)
        return within(self._spans[clip.path], clip.start, math.inf if clip.end is None else clip.end)

    def _from_own_file(self, audio: Path) -> list[Span]:
        path = audio.parent / self._files.replace("{stem}", audio.stem)
        self._claim(path.resolve(), audio)
        if path.suffix.lower() == ".textgrid":
            return _in_order(textgrid.read_tier(path, self._tier), path)
        if path.suffix.lower() == ".phn":
            raise InputError(f"{path}: .phn files count in samples. Read them with format timit.")
        if xlabel.is_xlabel(path):
            return _in_order(xlabel.read_xlabel(path), path)
        return _in_order(_in_seconds(mlf.read_labels(path), path), path)

    def _from_master(self, audio: Path) -> list[Span]:
        entries = self._entries[audio.stem]
        likeness = {name: _shared_folders(name, audio) for name in entries}
        best = max(likeness.values(), default=0)
        names = [name for name in entries if likeness[name] == best]
        if len(names) != 1:
            raise InputError(f"{self._master}: {'several entries' if names else 'no entry'} for {audio}")
        where = f"{self._master}, entry {names[0]}"
        self._claim(where, audio)
        return _in_order(_in_seconds(entries[names[0]], where), where)

    def _claim(self, labels: object, audio: Path) -> None:
        """Equal base names in different folders must not share their labels."""
        if (owner := self._owners.setdefault(labels, audio)) != audio:
            raise InputError(f"{labels}: these labels would serve both {owner} and {audio}")


def _shared_folders(name: str, audio: Path) -> int:
    pairs = zip(reversed(name.split("/")[:-1]), reversed(audio.parent.parts), strict=False)
    return [*(ours == theirs for ours, theirs in pairs), False].index(False)


def _in_seconds(labels: list[mlf.Label], where: object) -> list[Span]:
    spans = []
    for name, start, end, _ in labels:
        if start is None or end is None:
            raise InputError(f"{where}: the label '{name}' has no start and end.")
        spans.append(Span(start / HTK_UNITS, end / HTK_UNITS, name))
    if spans and spans[-1].end < SHORTEST_RECORDING:
        raise InputError(f"{where}: ends after {spans[-1].end:g} s. HTK's labels count in units of 100 ns.")
    return spans


def _in_order(spans: list[Span], where: object) -> list[Span]:
    for before, span in pairwise([Span(0, 0, ""), *spans]):
        if span.end < span.start or span.start < before.end - SLACK:
            raise InputError(f"{where}: '{span.label}' at {span.start:g} s overlaps or is out of order.")
    return spans
