"""Spells names as HTK's files do, with quotes and escapes."""

import re

from htkwrap.core.errors import InputError

LONGEST_NAME = 250  # bytes; HTK's strings overflow at 256
# In either kind of quotes or bare, with backslashes as escapes.
STRING = r"""(?: "(?P<double>(?:[^"\\]|\\.)*)" | '(?P<single>(?:[^'\\]|\\.)*)' | (?P<bare>\S+) )"""
_ESCAPE = re.compile(rb"\\(?:(?P<octal>[0-3][0-7]{2})|(?P<character>.))")


def quote(name: str) -> str:
    """Quote a name as HTK reads it.

    A byte that is not printable ASCII, or would end the string, becomes three octal digits.
    """
    raw = name.encode(errors="replace")
    if not 0 < len(raw) <= LONGEST_NAME:
        raise InputError(f"A name in HTK's files has from 1 to {LONGEST_NAME} bytes, unlike '{name[:40]}'.")
    return '"' + re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], raw).decode() + '"'


def unescape(text: str) -> str:
    """Decode HTK's escapes: a backslash before a byte's three octal digits, or before any one character."""
    if "\\" not in text:
        return text
    return _ESCAPE.sub(_decode_escape, text.encode()).decode(errors="replace")


def _decode_escape(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape["octal"], 8)]) if escape["octal"] else escape["character"]
