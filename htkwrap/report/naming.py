"""Names protocols and files so that they say what they stand for."""

import re
from collections.abc import Iterable

from htkwrap.evaluation.folds import Protocol


def label_protocol(name: str, protocol: Protocol) -> str:
    """Add to a protocol's name that it normalises or enrols its speakers, unless the name says so."""
    if protocol.normalise and not re.search("(?<![a-z])normali[sz]ed", name.lower()):
        return f"{name} (normalised)"
    if protocol.enrol and not re.search("(?<![a-z])enrol", name.lower()):
        return f"{name} (enrolled)"
    return name


def make_file_names(names: Iterable[str]) -> list[str]:
    """Make names that are safe in any file system and in LaTeX, and differ even if case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        stem = unique = re.sub("[^A-Za-z0-9_-]+", "-", name)[:120]
        while unique.lower() in taken:
            unique = f"{stem}_{len(taken)}" if unique == stem else f"{unique}_"
        taken[unique.lower()] = unique
    return list(taken.values())
