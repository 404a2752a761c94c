"""Puts numbers and lists into the words of a sentence."""

from collections.abc import Iterable


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun, in the singular or the plural.

    >>> format_count(1, "fold"), format_count(1200, "corpus", "corpora")
    ('1 fold', '1,200 corpora')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def join_with_and(words: Iterable[object]) -> str:
    """Join words as a sentence does.

    >>> join_with_and(["anger", "joy", "fear"])
    'anger, joy and fear'
    """
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def format_range(low: float, high: float) -> str:
    """Write the two ends of a range, or one number if they are equal.

    >>> format_range(5, 25), format_range(10, 10)
    ('5 to 25', '10')
    """
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def join_sentences(*sentences: object) -> str:
    """Make a paragraph of those that are not empty.

    >>> join_sentences("One.", "", None, "Two.")
    'One. Two.'
    """
    return " ".join(str(sentence) for sentence in sentences if sentence)
