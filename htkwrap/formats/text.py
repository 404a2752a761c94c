"""Text files."""

import io
import re
import unicodedata
from json import detect_encoding
from pathlib import Path

from htkwrap.errors import InputError
from htkwrap.formats.files import read_bytes

UTF8 = "utf-8-sig"  # the default, which also takes UTF-16, as Excel's "Unicode Text" and Praat write it
# Control characters steer terminals, and surrogates are the bytes of a file name that is not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_UNSEEN = re.compile(r"[\0\xad\u200b\u200e\u200f\u2060\ufeff]")  # pasting and fixed-width exports leave them

REMEDY = "Save it as UTF-8 (in a spreadsheet, as CSV UTF-8), or set corpus.encoding, such as to cp1252."


class EncodingError(InputError):
    """The bytes are not text in the encoding that was asked for."""


def tidy(text: str) -> str:
    """One spelling for blanks and accents, and nothing that cannot be seen."""
    return " ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", text)).split())


def printable(text: str) -> str:
    """With escapes for what a terminal would obey, or UTF-8 and XML cannot hold."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def read_text(
    path: Path, encoding: str = UTF8, remedy: str = "Save it as UTF-8.", errors: str = "strict"
) -> str:
    """With `\\n` at the end of each line, whatever the file has."""
    data = read_bytes(path)
    codec = detect_encoding(data) if encoding == UTF8 else encoding
    try:
        return io.TextIOWrapper(io.BytesIO(data), codec, errors).read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise EncodingError(f"{path}: not {codec.removesuffix('-sig').upper()} text. {remedy}") from error
    except LookupError as error:
        raise InputError(f"corpus.encoding: '{encoding}' is not a text encoding. Try cp1252.") from error


def read_lines(path: Path, encoding: str = UTF8) -> list[str]:
    """Every line, without its ending."""
    return read_text(path, encoding, REMEDY).split("\n")


def read_fields(path: Path, encoding: str = UTF8, limit: int = -1) -> list[tuple[int, list[str]]]:
    """Each line that is not empty, with its number, split at its first `limit` runs of blanks."""
    lines = enumerate(read_lines(path, encoding), 1)
    return [(number, fields) for number, line in lines if (fields := line.strip().split(None, limit))]
