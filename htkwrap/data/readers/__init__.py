"""One module for each corpus format, all of one shape."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from htkwrap.core.errors import Findings
from htkwrap.data.readers import (
    ema,
    emodb,
    iemocap,
    kaldi,
    manifest,
    pattern,
    ravdess,
    smartkom,
    timelines,
    timit,
)
from htkwrap.data.sources import Format, Source
from htkwrap.data.utterance import Utterance


class Reader(Protocol):
    LAYOUT: str  # what the format expects, for the message when nothing is found

    def read(self, source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
        """Utterances in any order, with emotions as the corpus has them."""


READERS: dict[Format, Reader] = {
    "csv": manifest,
    "ema": ema,
    "emodb": emodb,
    "iemocap": iemocap,
    "kaldi": kaldi,
    "pattern": pattern,
    "ravdess": ravdess,
    "smartkom": smartkom,
    "timelines": timelines,
    "timit": timit,
}
