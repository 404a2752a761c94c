"""The readers of corpora: one module for each `Format`, named like it, and all of one shape."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from htkwrap.core.errors import Findings
from htkwrap.data.sources import Format, Source
from htkwrap.data.utterance import Utterance


class Reader(Protocol):
    """What each module here offers."""

    LAYOUT: str  # what the format expects, for the message when nothing is found

    def read(self, source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
        """Yield the utterances at `path` in any order, with emotions as the corpus has them.

        Faults go to `findings`. No audio is opened.
        """


def import_reader(format: Format) -> Reader:
    """Return the module that reads a format."""
    return cast(Reader, import_module(f"{__package__}.{format}"))
