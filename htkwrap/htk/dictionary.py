"""Reads pronouncing dictionaries as CMUdict and HTK have them.

A line is `WORD [OUTPUT] PROBABILITY PHONE PHONE ...`.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from htkwrap.formats.files import UTF8, read_text
from htkwrap.htk.strings import unescape

# A quote that is not closed at the end of a field is a letter, as in CMUdict's 'BOUT and "CLOSE-QUOTE.
_FIELD = re.compile(
    r"""(?P<quote>["']) (?P<quoted>(?:\\.|(?!(?P=quote))[^\\])+) (?P=quote) (?!\S) | (?:\\.|\S)+""",
    re.VERBOSE,
)
_OUTPUT_SYMBOL = re.compile(r"\[.*\]")
_NUMBER = re.compile(r"\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # as CMUdict numbers them
_NOTE = re.compile(r"\[.*?\]|<.*?>")
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # which Persian and Indic words have inside them

Pronunciations = list[tuple[str, ...]]


class Dictionary:
    """Each word's pronunciations. An accented letter matches whether it is one character or two."""

    def __init__(self, entries: Iterable[tuple[str, Sequence[str]]]) -> None:
        self._exact: dict[str, Pronunciations] = {}
        self._folded: dict[str, Pronunciations] = {}
        for word, phones in entries:
            self._exact.setdefault(_compose(word), []).append(tuple(phones))
            self._folded.setdefault(_compose(word.lower()), []).append(tuple(phones))

    def __getitem__(self, word: str) -> Pronunciations:
        """Look up a word as it is spelt, or else in any case. An unknown word has an empty list."""
        found = self._exact.get(_compose(word)) or self._folded.get(_compose(word.lower()), [])
        return list(dict.fromkeys(found))

    def split_text(self, text: str) -> list[str]:
        """Split a text into words. A compound that the dictionary lacks is split at its hyphens too."""
        return [part for word in split_words(text) for part in ([word] if self[word] else word.split("-"))]


def read_dictionary(path: Path, encoding: str = UTF8) -> Dictionary:
    """Read a dictionary file, without its output symbols and probabilities.

    A byte of another encoding spoils only its own word: CMUdict 0.7b has one line in Latin-1.
    """
    return _parse_dictionary(read_text(path, encoding, errors="replace"))


def split_words(text: str) -> list[str]:
    """Split a text into words in lower case, without punctuation or bracketed notes such as [laughter]."""
    spoken = _NOTE.sub(" ", _compose(text.lower()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    # `\w` lacks combining marks, such as the vowel signs of Hindi and Thai, and `re` has no class of them.
    marks = "".join(sorted(char for char in set(spoken) if unicodedata.category(char).startswith("M")))
    letters = rf"\w[\w{marks}]*"
    return re.findall(rf"{letters}(?:['-]{letters}|[{_JOINERS}][\w{marks}]*)*", spoken)


@lru_cache(1)
def _parse_dictionary(text: str) -> Dictionary:
    entries = []
    for line in text.split("\n"):
        fields = _split_fields(line)
        if not fields or fields[0].startswith(";;;"):
            continue
        word, *phones = fields
        if phones and _OUTPUT_SYMBOL.fullmatch(phones[0]):
            del phones[0]
        if phones and _is_probability(phones[0]):
            del phones[0]
        # The Montreal Forced Aligner's dictionaries go on with three numbers about pauses.
        while phones and "." in phones[0] and _NUMBER.fullmatch(phones[0]):
            del phones[0]
        if phones:
            entries.append((_VARIANT.sub("", word), phones))
    return Dictionary(entries)


def _split_fields(line: str) -> list[str]:
    """Split a line, and decode its quotes and escapes. After the word, a bare `#` starts a comment."""
    fields: list[str] = []
    for field in _FIELD.finditer(line):
        if fields and field[0] == "#":
            break
        fields.append(unescape(field["quoted"] or field[0]))
    return fields


def _is_probability(field: str) -> bool:
    """Tell a probability from a phone. SAMPA has the vowels 2, 3, 6 and 9, but those are above 1."""
    return bool(_NUMBER.fullmatch(field)) and 0 < float(field) <= 1


def _compose(text: str) -> str:
    return unicodedata.normalize("NFC", text)
