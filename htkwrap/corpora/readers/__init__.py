"""One module for each corpus format, all of one shape."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from htkwrap.corpora.readers import (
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
from htkwrap.corpora.sources import Format, Source
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import Findings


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
