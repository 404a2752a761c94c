"""HTK's label files and master label files (MLF). Times are in HTK's units of 100 ns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from htkwrap.core.errors import InputError
from htkwrap.formats.files import Location, read_text, write_bytes
from htkwrap.htk.parameters import TEN_MILLISECONDS
from htkwrap.htk.strings import STRING, quoted, unescaped

HEADER = "#!MLF!#"
_LINE = re.compile(
    r"""(?:(?P<start>\d{1,18})(?:\.\d*)? \s+ (?P<end>\d{1,18})(?:\.\d*)? \s+)?
    """
    + STRING
    + r"""
    (?:\s+ (?P<score>[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?))? (?:\s.*)?""",
    re.VERBOSE | re.ASCII,
)
# In a file pattern: a doubled backslash, or a single one that starts none of the escapes that HTK writes.
_WINDOWS_SEPARATOR = re.compile(r"""\\\\|\\(?![0-3][0-7]{2}|["' ])""")


class Label(NamedTuple):
    name: str
    start: int | None = None
    end: int | None = None
    score: float | None = None


def read_labels(path: Location) -> list[Label]:
    """The labels of one `.lab` file."""
    return [_label(line) for _, line in _lines(path)]


def read_mlf(path: Location) -> dict[str, list[Label]]:
    """Labels by file pattern, less its `*/` and its extension."""
    lines = iter(_lines(path))
    if next(lines, (0, ""))[1] != HEADER:
        raise InputError(f"{path}:1: a master label file starts with {HEADER}")
    entries: dict[str, list[Label]] = {}
    for number, pattern in lines:
        if len(pattern) < 3 or not pattern[0] == pattern[-1] == '"':
            raise InputError(f"{path}:{number}: expected a file name in double quotes, found {pattern[:60]}")
        name = unescaped(_WINDOWS_SEPARATOR.sub("/", pattern[1:-1])).replace("\\", "/").removeprefix("*/")
        name = name.removesuffix(PurePosixPath(name).suffix)
        if name in entries:
            raise InputError(f"{path}:{number}: {pattern} is listed twice")
        entries[name] = []
        for _, line in lines:
            if line == ".":
                break
            entries[name].append(_label(line))
        else:
            raise InputError(f"{path}:{number}: the labels of {pattern} do not end with a full stop")
    return entries


def write_mlf(path: Location, entries: Mapping[str, Iterable[Label | str]], extension: str = "lab") -> None:
    """Labels by the base names of their files, without extension. HResults looks for the extension `rec`."""
    lines = [HEADER]
    for file, labels in entries.items():
        lines.append(quoted(f"{file}.{extension}" if str(file).startswith("/") else f"*/{file}.{extension}"))
        lines += [_line(Label(label) if isinstance(label, str) else label) for label in labels]
        lines.append(".")
    write_bytes(path, ("\n".join(lines) + "\n").encode())


def labels_to_segments(labels: Iterable[Label], period: int = TEN_MILLISECONDS) -> list[tuple[int, int, str]]:
    """Timed labels as rows of start, stop and label, in frames that are `period` units of 100 ns apart."""
    rows = []
    for label in labels:
        if label.start is None or label.end is None:
            raise InputError(f"The label '{label.name}' has no times. Use the labels' names as a sequence.")
        rows.append((round(label.start / period), round(label.end / period), label.name))
    return rows


def segments_to_labels(segments: Iterable[Sequence[Any]], period: int = TEN_MILLISECONDS) -> list[Label]:
    """The reverse, for rows of start, stop, label and perhaps a score."""
    return [
        Label(str(label), start * period, stop * period, *score) for start, stop, label, *score in segments
    ]


def _line(label: Label) -> str:
    if not isinstance(label, Label):
        raise InputError(f"Expected a name or a Label, not {label!r}. segments_to_labels converts rows.")
    name, start, end, score = label
    words = [name if re.fullmatch(r"[A-Za-z][\w+-]{0,99}", name, re.ASCII) else quoted(name)]
    if start is not None or end is not None:
        if start is None or end is None or start % 1 or end % 1 or not 0 <= start <= end:
            raise InputError(f"{label}: times are whole units of 100 ns, and the start comes first.")
        words = [str(int(start)), str(int(end)), *words]
    return " ".join(words if score is None else [*words, f"{score:f}"])


def _lines(path: Location) -> Iterable[tuple[int, str]]:
    stripped = (line.strip(" \t\r\f\v") for line in read_text(Path(path)).split("\n"))
    return ((number, line) for number, line in enumerate(stripped, 1) if line)


def _label(line: str) -> Label:
    match = _LINE.fullmatch(line)
    fields = match.groupdict() if match else {}
    name = fields.get("bare") or fields.get("double") or fields.get("single") or ""
    start, end, score = fields.get("start"), fields.get("end"), fields.get("score")
    return Label(
        unescaped(name),
        int(start) if start else None,
        int(end) if end else None,
        float(score) if score else None,
    )
