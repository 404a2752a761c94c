"""Praat's TextGrid files: long, short, chronological and binary."""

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
    """Every tier, with its empty intervals. `encoding` is for a file that is not Unicode."""
    data = read_bytes(path)
    values = _Binary(data) if data.startswith(_BINARY) else _Text(_decoded(path, encoding))
    try:
        kind = values.name()
        if kind == _CHRONOLOGICAL and isinstance(values, _Text):
            return _chronological(values)
        if kind.startswith("ooTextFile"):
            kind = values.name()
        if kind.split()[:1] != ["TextGrid"]:
            raise ValueError(f"it holds a '{kind[:40]}'")
        return _tier_by_tier(values)
    except ValueError as error:
        where = f"{path}:{values.line}" if values.line else path
        raise InputError(f"{where}: not readable as a TextGrid: {error}.") from error


def textgrid_text(tiers: Mapping[str, Sequence[Span]], seconds: float) -> str:
    """Praat's long form, to be saved as UTF-8. Gaps become empty intervals, as Praat needs them."""
    domain = ["xmin = 0", f"xmax = {float(seconds)!r}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *domain]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, spans) in enumerate(tiers.items(), 1):
        intervals = list(_covering(spans, float(seconds)))
        head = ['class = "IntervalTier"', f"name = {_quoted(name)}", *domain]
        lines += [f"    item [{number}]:", *(" " * 8 + line for line in head)]
        lines.append(f"        intervals: size = {len(intervals)}")
        for index, (start, end, label) in enumerate(intervals, 1):
            body = [f"xmin = {start!r}", f"xmax = {end!r}", f"text = {_quoted(label)}"]
            lines += [f"        intervals [{index}]:", *(" " * 12 + line for line in body)]
    return "".join(f"{line}\n" for line in lines)


def _covering(spans: Sequence[Span], seconds: float) -> Iterator[Span]:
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


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _decoded(path: Path, encoding: str) -> str:
    """The format names no encoding. Praat writes Unicode or Latin-1, and reads them in this order."""
    try:
        return read_text(path)
    except EncodingError:
        return read_text(path, "latin-1" if encoding == UTF8 else encoding)


class _Text:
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


class _Binary:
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


def _tier_by_tier(values: _Text | _Binary) -> list[Tier]:
    values.time(), values.time()
    tiers = []
    for _ in range(values.count() if values.exists() else 0):
        tiers.append(_empty_tier(values))
        for _ in range(values.count()):
            _add_entry(tiers[-1], values)
    return tiers


def _chronological(values: _Text) -> list[Tier]:
    values.time(), values.time()
    tiers = [_empty_tier(values) for _ in range(values.count())]
    while values.upcoming:
        if not 1 <= (number := values.count()) <= len(tiers):
            raise ValueError(f"there is no tier {number}")
        _add_entry(tiers[number - 1], values)
    return tiers


def _empty_tier(values: _Text | _Binary) -> Tier:
    kind, name = values.name().partition(" ")[0], values.string()
    if kind not in ("IntervalTier", "TextTier"):
        raise ValueError(f"expected a tier, found '{kind[:40]}'")
    values.time(), values.time()
    return Tier(name, [] if kind == "IntervalTier" else None)


def _add_entry(tier: Tier, values: _Text | _Binary) -> None:
    start, line = values.time(), values.line
    if tier.intervals is None:
        values.string()
        return
    end = values.time()
    if not math.isfinite(start + end):
        raise ValueError("a time is not finite")
    tier.intervals.append(Interval(start, end, values.string(), line))
