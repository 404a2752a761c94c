"""Names protocols so that they say what they stand for."""

import re

from htkwrap.evaluation.folds import Protocol


def label_protocol(name: str, protocol: Protocol) -> str:
    """Add to a protocol's name that it normalises or enrols its speakers, unless the name says so."""
    if protocol.normalise and not re.search("(?<![a-z])normali[sz]ed", name.lower()):
        return f"{name} (normalised)"
    if protocol.enrol and not re.search("(?<![a-z])enrol", name.lower()):
        return f"{name} (enrolled)"
    return name
