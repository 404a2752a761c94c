"""Statistics of the voice, which need no model."""

from collections.abc import Sequence

import numpy as np

from htkwrap.arrays import Arrays, Floats
from htkwrap.corpora.dataset import Dataset
from htkwrap.errors import InputError
from htkwrap.features.voice.contours import Contours, per_voice
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import source_digest
from htkwrap.stored import stored
from htkwrap.utterance.measures.base import SpeechMeasure
from htkwrap.utterance.measures.names import VOICE
from htkwrap.utterance.measures.statistics import statistic_names, statistics
from htkwrap.utterance.table import Column, Table

SOURCES = ("utterance/measures/voice.py", "utterance/measures/statistics.py", "features/voice", "kernels")


@stored("voice_statistics", "kinds trim", version=2, added={"trim": False})
class VoiceStatistics(SpeechMeasure):
    """Statistics of `spectral`, `voice_quality` and `prosodic` contours.

    None depends on the recording's gain.
    """

    def __init__(self, kinds: Sequence[str] = VOICE, trim: bool = True) -> None:
        self.kinds, self.trim = kinds, trim

    @property
    def fingerprint(self) -> object:
        return [list(self.kinds), self.trim]

    def table(self, data: Dataset) -> Table:
        def compute() -> Arrays:
            rows = per_voice(speech, _statistics, "Measuring the voice")
            return {"values": np.array(list(rows))}

        if not self.kinds or not set(self.kinds) <= set(VOICE):
            raise InputError(f"kinds is {self.kinds!r}: expected a list of {', '.join(VOICE)}.")
        # The contours cost far more than their statistics, so all are taken at once.
        speech = self.heard(data).speech
        values = current().cache.arrays("voice", speech.key, compute, source_digest(*SOURCES))["values"]
        columns = [Column(name, kind) for kind in VOICE for name in statistic_names(kind)]
        return Table(columns, values).only(
            np.flatnonzero([column.measure in self.kinds for column in columns])
        )


def _statistics(contours: Contours) -> Floats:
    return np.concatenate([statistics(kind, contours) for kind in VOICE])
