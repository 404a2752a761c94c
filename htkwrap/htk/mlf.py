"""Reads and writes HTK's label files and master label files (MLF). Times are in HTK's units of 100 ns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from htkwrap.core.errors import InputError
from htkwrap.formats.files import Location, read_text, write_bytes
from htkwrap.htk.parameters import TEN_MILLISECONDS
from htkwrap.htk.strings import STRING, quote, unescape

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
    """One line of an HTK label file.

    Args:
        name: The label.
        start: Its start in units of 100 ns, if the file has times.
        end: Its end, in the same units.
        score: Its log likelihood, if the file has scores.

    >>> from htkwrap import htk
    >>> htk.Label("anger", 0, 5_000_000).end / 1e7
    0.5
    """

    name: str
    start: int | None = None
    end: int | None = None
    score: float | None = None


def read_labels(path: Location) -> list[Label]:
    """Read one of HTK's `.lab` files.

    Args:
        path: The file.

    Returns:
        A `Label` for each line.

    >>> from pathlib import Path
    >>> from htkwrap import htk
    >>> _ = Path("take.lab").write_text("0 5000000 anger")
    >>> htk.read_labels("take.lab")
    [Label(name='anger', start=0, end=5000000, score=None)]
    """
    return [_parse_label(line) for _, line in _read_numbered_lines(path)]


def read_mlf(path: Location) -> dict[str, list[Label]]:
    """Read a master label file.

    Args:
        path: The file.

    Returns:
        A list of `Label` for each file that it names. The keys lack the leading `*/` and the extension.

    >>> from htkwrap import htk
    >>> htk.write_mlf("words.mlf", {"take": ["anger", "joy"]})
    >>> [label.name for label in htk.read_mlf("words.mlf")["take"]]
    ['anger', 'joy']
    """
    lines = iter(_read_numbered_lines(path))
    if next(lines, (0, ""))[1] != HEADER:
        raise InputError(f"{path}:1: a master label file starts with {HEADER}")
    entries: dict[str, list[Label]] = {}
    for number, pattern in lines:
        if len(pattern) < 3 or not pattern[0] == pattern[-1] == '"':
            raise InputError(f"{path}:{number}: expected a file name in double quotes, found {pattern[:60]}")
        name = unescape(_WINDOWS_SEPARATOR.sub("/", pattern[1:-1])).replace("\\", "/").removeprefix("*/")
        name = name.removesuffix(PurePosixPath(name).suffix)
        if name in entries:
            raise InputError(f"{path}:{number}: {pattern} is listed twice")
        entries[name] = []
        for _, line in lines:
            if line == ".":
                break
            entries[name].append(_parse_label(line))
        else:
            raise InputError(f"{path}:{number}: the labels of {pattern} do not end with a full stop")
    return entries


def write_mlf(path: Location, entries: Mapping[str, Iterable[Label | str]], extension: str = "lab") -> None:
    """Write a master label file.

    Args:
        path: The file to write.
        entries: Each file's labels, under its base name without extension. A label is a `Label` or a name.
        extension: That of the files in the list. HResults looks for `rec`.

    >>> from pathlib import Path
    >>> from htkwrap import htk
    >>> htk.write_mlf("words.mlf", {"take": [htk.Label("anger", 0, 5_000_000)]})
    >>> Path("words.mlf").read_text().splitlines()
    ['#!MLF!#', '"*/take.lab"', '0 5000000 anger', '.']
    """
    lines = [HEADER]
    for file, labels in entries.items():
        lines.append(quote(f"{file}.{extension}" if str(file).startswith("/") else f"*/{file}.{extension}"))
        lines += [_format_label(Label(label) if isinstance(label, str) else label) for label in labels]
        lines.append(".")
    write_bytes(path, ("\n".join(lines) + "\n").encode())


def labels_to_segments(labels: Iterable[Label], period: int = TEN_MILLISECONDS) -> list[tuple[int, int, str]]:
    """Convert labels that are timed in HTK's units into segments that are timed in frames.

    Args:
        labels: Labels with a start and an end.
        period: The time from one frame to the next, in units of 100 ns.

    Returns:
        Rows of start, stop and label, as `HMMSet.fit` takes them.

    >>> from htkwrap import htk
    >>> htk.labels_to_segments([htk.Label("anger", 0, 5_000_000)])
    [(0, 50, 'anger')]
    """
    rows = []
    for label in labels:
        if label.start is None or label.end is None:
            raise InputError(f"The label '{label.name}' has no times. Use the labels' names as a sequence.")
        rows.append((round(label.start / period), round(label.end / period), label.name))
    return rows


def segments_to_labels(segments: Iterable[Sequence[Any]], period: int = TEN_MILLISECONDS) -> list[Label]:
    """Convert segments that are timed in frames into labels that are timed in HTK's units.

    Args:
        segments: Rows of start, stop, label and perhaps a score, as `HMMSet.decode` gives them.
        period: The time from one frame to the next, in units of 100 ns.

    Returns:
        A `Label` for each row.

    >>> from htkwrap import htk
    >>> htk.segments_to_labels([(0, 50, "anger")])
    [Label(name='anger', start=0, end=5000000, score=None)]
    """
    return [
        Label(str(label), start * period, stop * period, *score) for start, stop, label, *score in segments
    ]


def _format_label(label: Label) -> str:
    if not isinstance(label, Label):
        raise InputError(f"Expected a name or a Label, not {label!r}. segments_to_labels converts rows.")
    name, start, end, score = label
    words = [name if re.fullmatch(r"[A-Za-z][\w+-]{0,99}", name, re.ASCII) else quote(name)]
    if start is not None or end is not None:
        if start is None or end is None or start % 1 or end % 1 or not 0 <= start <= end:
            raise InputError(f"{label}: times are whole units of 100 ns, and the start comes first.")
        words = [str(int(start)), str(int(end)), *words]
    return " ".join(words if score is None else [*words, f"{score:f}"])


def _read_numbered_lines(path: Location) -> Iterable[tuple[int, str]]:
    stripped = (line.strip(" \t\r\f\v") for line in read_text(Path(path)).split("\n"))
    return ((number, line) for number, line in enumerate(stripped, 1) if line)


def _parse_label(line: str) -> Label:
    match = _LINE.fullmatch(line)
    fields = match.groupdict() if match else {}
    name = fields.get("bare") or fields.get("double") or fields.get("single") or ""
    start, end, score = fields.get("start"), fields.get("end"), fields.get("score")
    return Label(
        unescape(name),
        int(start) if start else None,
        int(end) if end else None,
        float(score) if score else None,
    )
