"""Defines `Utterance`, the record that every corpus reader returns, and spells its labels one way."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from htkwrap.audio import Clip
from htkwrap.core.errors import InputError
from htkwrap.core.timing import Span
from htkwrap.formats.files import tidy

# Controls and format characters; then blanks, and the fillers and selectors that count as letters or marks.
_INVISIBLE_CATEGORIES = ("Cc", "Cf")
_INVISIBLE = re.compile(r"[\s\u034f\u115f\u1160\u180b-\u180d\u2800\ufe00-\ufe0f]")
# What a word processor makes of an apostrophe or a hyphen.
_AS_TYPED = dict.fromkeys([0x2018, 0x2019, 0x2BC], "'") | dict.fromkeys(range(0x2010, 0x2016), "-")

# With the words that spreadsheets put in their place in other languages.
_TRUE = {"true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "verdadeiro"}
_TRUE |= {"vero", "waar", "sant", "sann", "sand", "tosi", "prawda", "истина"}
_FALSE = {"false", "f", "no", "n", "0", "0.0", "", "falsch", "faux", "falso"}
_FALSE |= {"onwaar", "falskt", "falsk", "usann", "epätosi", "fałsz", "ложь"}

_STRESSED_VOWEL = re.compile(r"(a[aehowxy]|axr|e[hry]|i[hxy]|o[wy]|u[hwx])[012]")
_GENDERS = {
    spelling: gender
    for gender, spellings in {
        "female": "f female fem w woman women weiblich frau femme féminin femenino feminino mujer",
        "male": "m male masc man men männlich mann homme masculin masculino hombre",
        "": "- ? n/a #n/a na nan none null u unk unknown",
    }.items()
    for spelling in spellings.split()
}
# `NA` and `Nan` are not among them, since they may be initials and a name.
_NOBODY = re.compile(
    r"[-?\N{EN DASH}\N{EM DASH}]*|nan|NaN|(?i:[<\[(]?(?:unknown|unk|unbekannt|none|null|#?n/a)[>\])]?|<na>)"
)


@dataclass(frozen=True)
class Utterance:
    """One item of a corpus. The times of its spans count from the start of its first clip."""

    id: str  # unique in the corpus, and the same wherever the corpus lies
    clips: tuple[Clip, ...]  # one, unless the item is spliced
    speaker: str  # empty if unknown
    origin: str  # the file, or file and line, to name in messages
    emotion: str = ""  # of the whole item; with a timeline, the longest
    gender: str = ""  # "female", "male", "other", or empty if unknown
    text: str = ""  # the speaker's own words
    agreement: float | None = None  # the share of raters who agree, from 0 to 1
    held_out: bool = False  # in a reference corpus's test part
    speaker_is_local: bool = False  # named only within this recording, and so perhaps in others too
    known_corpus: str = ""  # the format, if that stands for one corpus with people of its own
    is_copy: bool = False  # an altered one, to train on
    phones: tuple[Span, ...] = ()
    timeline: tuple[Span, ...] = ()  # emotions, where they change within the item
    timeline_origins: tuple[Span, ...] = ()  # the label file's name and line for each part of the timeline
    speech: tuple[Span, ...] = ()  # words or syllables, where their times are known
    phrases: tuple[Span, ...] = ()  # the text of each utterance that was joined into this one
    fields: Mapping[str, str] = field(default_factory=dict)  # whatever else is known, such as `session`

    @property
    def emotions(self) -> list[str]:
        """The emotion of each span of the timeline, or else the item's one emotion."""
        return [span.label for span in self.timeline] or [self.emotion]

    def name_origin(self, span: Span) -> str:
        """Say where a span of the timeline was written, for messages."""
        lines = [part.label for part in self.timeline_origins if span.start <= part.start < span.end]
        return ": ".join([self.origin, *lines[:1]])


def fold_name(name: str) -> str:
    """Strip from a name what a reader overlooks: case, blanks, invisible characters and leading zeros.

    >>> fold_name("Speaker 08") == fold_name("speaker8")
    True
    """
    folded = unicodedata.normalize("NFKC", name).casefold().translate(_AS_TYPED)
    visible = "".join(
        character for character in folded if unicodedata.category(character) not in _INVISIBLE_CATEGORIES
    )
    unpadded = re.sub(r"(?<!\d)0+(?=\d)", "", visible)
    # A spreadsheet turns a column of whole numbers into 8.0.
    return re.sub(r"^(\d+)[.,]0$", r"\1", _INVISIBLE.sub("", re.sub(r"(?<=\d)\s+(?=\d)", "_", unpadded)))


def find_usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the commonest of its spellings. One with nothing visible in it becomes blank."""
    counts, usual = Counter(names), {"": ""}
    by_use = sorted(counts, key=lambda name: (-counts[name], not name.isprintable(), name))
    return {name: usual.setdefault(fold_name(name), name) for name in by_use}


@cache
def normalise_phone(label: str) -> str:
    """Spell a phone in lower case and without ARPAbet's stress digit. An empty interval is silence."""
    name = label.strip().lower()
    return name[:-1] if _STRESSED_VOWEL.fullmatch(name) else name or "sil"


@cache
def normalise_gender(label: str) -> str:
    """Spell a gender as `female`, `male` or `other`, or as nothing if it is unknown."""
    word = unicodedata.normalize("NFKC", tidy(label)).lower().rstrip(".")
    return _GENDERS.get(word, "other") if word else ""


@cache
def normalise_speaker(label: str) -> str:
    """Tidy a speaker's name. A word such as `Unknown`, which stands for no one person, becomes blank."""
    return "" if _NOBODY.fullmatch(name := tidy(label)) else name


def crop_spans(spans: Iterable[Span], start: float, end: float) -> list[Span]:
    """Return what lies between two times, timed from the first of them."""
    return [
        Span(max(span.start, start) - start, min(span.end, end) - start, span.label)
        for span in spans
        if min(span.end, end) > max(span.start, start)
    ]


def merge_equal_spans(timeline: Iterable[Span]) -> tuple[Span, ...]:
    """Merge neighbours with the same label into one span."""
    spans: list[Span] = []
    for span in timeline:
        if spans and spans[-1].label == span.label:
            spans[-1] = spans[-1]._replace(end=span.end)
        else:
            spans.append(span)
    return tuple(spans)


def find_longest_label(timeline: Iterable[Span]) -> str:
    """Find the label with the most time in all. Of equals, the first wins."""
    seconds: dict[str, float] = defaultdict(float)
    for span in timeline:
        seconds[span.label] += span.end - span.start
    return max(seconds, key=seconds.__getitem__)


def parse_drawn(cell: str, origin: str) -> bool:
    """Parse a cell of the column `drawn`, which says whether a stretch is of a random sample."""
    if (word := cell.strip().lower()) not in _TRUE and word not in _FALSE:
        raise InputError(f"{origin}: drawn: expected true or false, not '{cell}'.")
    return word in _TRUE


def find_corrections(utterances: Sequence[Utterance]) -> list[bool]:
    """Mark the items that a listener picked out, if the column `drawn` has a random sample beside them."""
    try:
        drawn = [parse_drawn(item.fields.get("drawn", ""), item.origin) for item in utterances]
    except InputError:  # the column means something else
        drawn = [False] * len(utterances)
    has_sample = any(drawn)
    return [
        has_sample and "drawn" in item.fields and not is_drawn
        for item, is_drawn in zip(utterances, drawn, strict=True)
    ]
