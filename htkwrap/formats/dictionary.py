"""Pronouncing dictionaries in the forms of CMUdict and HTK: a word, then its phones."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from htkwrap.formats.htk_strings import unescaped
from htkwrap.formats.text import UTF8, read_text

_NOT_A_PHONE = re.compile(r"\[.*\]|\d*\.\d+")  # HTK's output symbol and pronunciation probability
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # as CMUdict numbers them

Pronunciations = list[tuple[str, ...]]


class Dictionary:
    def __init__(self, entries: Iterable[tuple[str, Sequence[str]]]) -> None:
        self._exact, self._folded = dict[str, Pronunciations](), dict[str, Pronunciations]()
        for word, phones in entries:
            self._exact.setdefault(word, []).append(tuple(phones))
            self._folded.setdefault(word.lower(), []).append(tuple(phones))

    def __getitem__(self, word: str) -> Pronunciations:
        """As it is spelt, or else in any case. None if it is unknown."""
        return list(dict.fromkeys(self._exact.get(word) or self._folded.get(word.lower(), [])))

    def words_in(self, text: str) -> list[str]:
        """With a compound that it lacks in its parts."""
        return [part for word in words_of(text) for part in ([word] if self[word] else word.split("-"))]


def read_dictionary(path: Path, encoding: str = UTF8) -> Dictionary:
    """A byte of another encoding spoils only its own word: CMUdict 0.7b has one line in Latin-1."""
    return _parsed(read_text(path, encoding, errors="replace"))


@lru_cache(1)
def _parsed(text: str) -> Dictionary:
    entries = []
    for word, *rest in filter(None, map(str.split, text.split("\n"))):
        phones = [phone for phone in rest[: [*rest, "#"].index("#")] if not _NOT_A_PHONE.fullmatch(phone)]
        if phones and not word.startswith(";;;"):
            entries.append((_VARIANT.sub("", unescaped(word) if "\\" in word else word), phones))
    return Dictionary(entries)


def words_of(text: str) -> list[str]:
    """In lower case, without punctuation or bracketed notes such as [laughter]."""
    return re.findall(r"\w+(?:['-]\w+)*", re.sub(r"\[.*?\]|<.*?>", " ", text.lower().replace("\u2019", "'")))
