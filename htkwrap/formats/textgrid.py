"""Reads Praat's TextGrid files in all four forms, and writes the long one.

The others are the short, the chronological and the binary form.
"""

import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path

from htkwrap.core.errors import InputError
from htkwrap.core.timing import Span
from htkwrap.formats.files import UTF8, EncodingError, read_bytes, read_text
from htkwrap.formats.tiers import Interval, Tier

_BINARY = b"ooBinaryFile"
_CHRONOLOGICAL = "Praat chronological TextGrid text file"
# The data are the strings, flags and free-standing numbers. All else, such as `xmin =`, is comment.
_TOKEN = re.compile(
    r'"(?P<string>(?:[^"]|"")*+)"(?!\S)|![^\n]*|(?P<flag><\w+>)|(?P<number>[-+]?\.?\d[^\s!]*)'
    r'|(?P<quote>")|[^\s=]+'
)


def read_textgrid(path: Path, encoding: str = UTF8) -> list[Tier]:
    """Read every tier, with its empty intervals. `encoding` is for a file that is not Unicode."""
    data = read_bytes(path)
    values = _BinaryReader(data) if data.startswith(_BINARY) else _TextReader(_decode(path, encoding))
    try:
        kind = values.name()
        if kind == _CHRONOLOGICAL and isinstance(values, _TextReader):
            return _read_chronological(values)
        if kind.startswith("ooTextFile"):
            kind = values.name()
        if kind.split()[:1] != ["TextGrid"]:
            raise ValueError(f"it holds a '{kind[:40]}'")
        return _read_tier_by_tier(values)
    except ValueError as error:
        where = f"{path}:{values.line}" if values.line else path
        raise InputError(f"{where}: not readable as a TextGrid: {error}.") from error


def format_textgrid(tiers: Mapping[str, Sequence[Span]], seconds: float) -> str:
    """Return the tiers in Praat's long form, to be saved as UTF-8."""
    domain = ["xmin = 0", f"xmax = {float(seconds)!r}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *domain]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, spans) in enumerate(tiers.items(), 1):
        intervals = list(_fill_gaps(spans, float(seconds)))
        head = ['class = "IntervalTier"', f"name = {_quote(name)}", *domain]
        lines += [f"    item [{number}]:", *(" " * 8 + line for line in head)]
        lines.append(f"        intervals: size = {len(intervals)}")
        for index, (start, end, label) in enumerate(intervals, 1):
            body = [f"xmin = {start!r}", f"xmax = {end!r}", f"text = {_quote(label)}"]
            lines += [f"        intervals [{index}]:", *(" " * 12 + line for line in body)]
    return "".join(f"{line}\n" for line in lines)


def _fill_gaps(spans: Sequence[Span], seconds: float) -> Iterator[Span]:
    """Yield the spans with empty ones between them, since Praat needs a tier to cover the whole time."""
    reached = 0.0
    for span in sorted(spans):
        start, end = float(span.start), min(float(span.end), seconds)
        if end <= max(start, reached):
            continue
        if start - reached > 1e-6:
            yield Span(reached, start, "")
            reached = start
        yield Span(reached, end, span.label)
        reached = end
    if reached < seconds:
        yield Span(reached, seconds, "")


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _decode(path: Path, encoding: str) -> str:
    """Read the text as Unicode or else as Latin-1, as Praat does. The format names no encoding."""
    try:
        return read_text(path)
    except EncodingError:
        return read_text(path, "latin-1" if encoding == UTF8 else encoding)


class _TextReader:
    """Takes the values of a TextGrid in text form, one at a time."""

    def __init__(self, text: str) -> None:
        self._text, self._place, self.line = text, 0, 1
        self._tokens = (token for token in _TOKEN.finditer(text) if token.lastgroup)
        self.upcoming = next(self._tokens, None)

    def _take(self, kind: str) -> str:
        if not (token := self.upcoming):
            raise ValueError(f"it ends where a {kind} should follow")
        self.line += self._text.count("\n", self._place, token.start())
        self._place, self.upcoming = token.start(), next(self._tokens, None)
        if token.lastgroup == "quote":
            raise ValueError("a quotation mark is left open, or is not doubled within a text")
        if token.lastgroup != kind:
            raise ValueError(f"expected a {kind}, found {token[0][:40]!r}")
        return token[kind]

    def string(self) -> str:
        return self._take("string").replace('""', '"')

    name = string

    def time(self) -> float:
        return float(self._take("number"))

    def count(self) -> int:
        return int(self._take("number").partition(".")[0])

    def exists(self) -> bool:
        return self._take("flag") == "<exists>"


class _BinaryReader:
    """Takes the values of a binary TextGrid, one at a time."""

    line = 0

    def __init__(self, data: bytes) -> None:
        self._stream = BytesIO(data.removeprefix(_BINARY))

    def _take(self, size: int) -> bytes:
        if len(data := self._stream.read(size)) < size:
            raise ValueError("it is cut short")
        return data

    def name(self) -> str:
        return self._take(self._take(1)[0]).decode("latin-1")

    def string(self) -> str:
        if (length := int.from_bytes(self._take(2))) != 0xFFFF:
            return self._take(length).decode("latin-1")
        units = bytearray()
        # The length counts characters, and one beyond U+FFFF takes two units.
        for _ in range(int.from_bytes(self._take(2))):
            units += self._take(2)
            if 0xD8 <= units[-2] <= 0xDB:
                units += self._take(2)
        return units.decode("utf-16-be")

    def time(self) -> float:
        return float(struct.unpack(">d", self._take(8))[0])

    def count(self) -> int:
        return int.from_bytes(self._take(4))

    def exists(self) -> bool:
        return self._take(1) != b"\0"


def _read_tier_by_tier(values: _TextReader | _BinaryReader) -> list[Tier]:
    values.time(), values.time()
    tiers = []
    for _ in range(values.count() if values.exists() else 0):
        tiers.append(_read_tier_header(values))
        for _ in range(values.count()):
            _read_entry(tiers[-1], values)
    return tiers


def _read_chronological(values: _TextReader) -> list[Tier]:
    values.time(), values.time()
    tiers = [_read_tier_header(values) for _ in range(values.count())]
    while values.upcoming:
        if not 1 <= (number := values.count()) <= len(tiers):
            raise ValueError(f"there is no tier {number}")
        _read_entry(tiers[number - 1], values)
    return tiers


def _read_tier_header(values: _TextReader | _BinaryReader) -> Tier:
    kind, name = values.name().partition(" ")[0], values.string()
    if kind not in ("IntervalTier", "TextTier"):
        raise ValueError(f"expected a tier, found '{kind[:40]}'")
    values.time(), values.time()
    return Tier(name, [] if kind == "IntervalTier" else None)


def _read_entry(tier: Tier, values: _TextReader | _BinaryReader) -> None:
    start, line = values.time(), values.line
    if tier.intervals is None:
        values.string()
        return
    end = values.time()
    if not math.isfinite(start + end):
        raise ValueError("a time is not finite")
    tier.intervals.append(Interval(start, end, values.string(), line))
