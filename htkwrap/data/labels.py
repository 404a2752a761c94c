"""One spelling for each phone and gender, and the rules of emotion timelines."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from htkwrap.timing import Span

_STRESSED_VOWEL = re.compile(r"(a[aehowxy]|axr|e[hry]|i[hxy]|o[wy]|u[hwx])[012]")
_GENDERS = {
    spelling: gender
    for gender, spellings in {
        "female": "f female w woman weiblich",
        "male": "m male man männlich",
        "": "- ? d diverse n/a na non-binary nonbinary other u unknown x",
    }.items()
    for spelling in spellings.split()
}


@cache
def phone_name(label: str) -> str:
    """In lower case and without ARPAbet's stress digit. An empty interval is silence."""
    name = label.strip().lower()
    return name[:-1] if _STRESSED_VOWEL.fullmatch(name) else name or "sil"


def gender_name(label: str) -> str:
    """`female`, `male`, or nothing for any other answer. The ValueError's message is for the user."""
    if label and label.lower() not in _GENDERS:
        raise ValueError(f"'{label}' is not a gender that is known here: write female, male or other")
    return _GENDERS.get(label.lower(), "")


def within(spans: Iterable[Span], start: float, end: float) -> list[Span]:
    """What lies between two times, counted from the first."""
    return [
        Span(max(span.start, start) - start, min(span.end, end) - start, span.label)
        for span in spans
        if min(span.end, end) > max(span.start, start)
    ]


def joined(timeline: Iterable[Span]) -> tuple[Span, ...]:
    """Equal neighbours become one span."""
    spans: list[Span] = []
    for span in timeline:
        if spans and spans[-1].label == span.label:
            spans[-1] = spans[-1]._replace(end=span.end)
        else:
            spans.append(span)
    return tuple(spans)


def longest(timeline: Iterable[Span]) -> str:
    """The label with the most time in all; of equals, the first."""
    seconds: dict[str, float] = defaultdict(float)
    for span in timeline:
        seconds[span.label] += span.end - span.start
    return max(seconds, key=seconds.__getitem__)
