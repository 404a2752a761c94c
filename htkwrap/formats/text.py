"""Text files."""

import io
import re
import unicodedata
from json import detect_encoding
from pathlib import Path

from htkwrap.errors import InputError

UTF8 = "utf-8-sig"  # the default, which also takes UTF-16, as Excel's "Unicode Text" and Praat write it
_UNSEEN = re.compile(r"[\0\xad\u200b\u200e\u200f\u2060\ufeff]")  # pasting and fixed-width exports leave them


class EncodingError(InputError):
    """The bytes are not text in the encoding that was asked for."""


def tidy(text: str) -> str:
    """One spelling for blanks and accents, and nothing that cannot be seen."""
    return " ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", text)).split())


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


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
