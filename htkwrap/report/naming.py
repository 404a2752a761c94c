"""Names that say what they stand for."""

import re
from collections.abc import Iterable

from htkwrap.evaluation.protocols import Protocol


def protocol_title(name: str, protocol: Protocol) -> str:
    """A score that knows its speaker says so, whatever the protocol is called."""
    if protocol.normalise and not re.search("(?<![a-z])normali[sz]ed", name.lower()):
        return f"{name} (normalised)"
    if protocol.enrol and not re.search("(?<![a-z])enrol", name.lower()):
        return f"{name} (enrolled)"
    return name


def file_names(names: Iterable[str]) -> list[str]:
    """Safe in any file system and in LaTeX, and all different, even where case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        stem = unique = re.sub("[^A-Za-z0-9_-]+", "-", name)[:120]
        while unique.lower() in taken:
            unique = f"{stem}_{len(taken)}" if unique == stem else f"{unique}_"
        taken[unique.lower()] = unique
    return list(taken.values())
