"""Names as HTK's files spell them."""

import re

from htkwrap.errors import InputError

LONGEST = 250  # bytes; HTK's strings overflow at 256
# In either kind of quotes or bare, with backslashes as escapes.
STRING = r"""(?: "(?P<double>(?:[^"\\]|\\.)*)" | '(?P<single>(?:[^'\\]|\\.)*)' | (?P<bare>\S+) )"""


def quoted(name: str) -> str:
    """With three octal digits for each byte that is not printable ASCII, or that would end the string."""
    raw = name.encode(errors="replace")
    if not 0 < len(raw) <= LONGEST:
        raise InputError(f"A name in HTK's files has from 1 to {LONGEST} bytes, unlike '{name[:40]}'.")
    return '"' + re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], raw).decode() + '"'


def unescaped(text: str) -> str:
    """HTK writes bytes beyond ASCII as three octal digits, and a backslash before a quote."""
    if "\\" not in text:
        return text
    raw = re.sub(
        rb"\\([0-3][0-7]{2}|[\\\"' ])",
        lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1],
        text.encode(),
    )
    return raw.decode(errors="replace")
