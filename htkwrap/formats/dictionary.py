"""Pronouncing dictionaries in the forms of CMUdict and HTK: a word, then its phones."""

import re
from pathlib import Path

from htkwrap.formats.text import read_text

_NOT_A_PHONE = re.compile(r"\[.*\]|\d*\.\d+")  # HTK's output symbol and pronunciation probability


def read_dictionary(path: Path, encoding: str) -> dict[str, list[str]]:
    """Each word in lower case, with the first of its pronunciations.

    A byte of another encoding spoils only its own word: CMUdict 0.7b has one line in Latin-1.
    """
    dictionary: dict[str, list[str]] = {}
    for word, *rest in filter(None, map(str.split, read_text(path, encoding, errors="replace").split("\n"))):
        phones = [phone for phone in rest[: [*rest, "#"].index("#")] if not _NOT_A_PHONE.fullmatch(phone)]
        if phones and not word.startswith(";;;"):
            dictionary.setdefault(word.lower(), phones)
    return dictionary


def words_of(text: str) -> list[str]:
    """In lower case, without punctuation or bracketed notes such as [laughter]."""
    return re.findall(r"\w+(?:['-]\w+)*", re.sub(r"\[.*?\]|<.*?>", " ", text.lower().replace("\u2019", "'")))
