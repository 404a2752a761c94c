"""The statistics of classes or of sequences, from lists of labels."""

from collections.abc import Iterable, Sequence

import numpy as np

from htkwrap.arrays import Floats, Texts
from htkwrap.evaluation.classification import Classification
from htkwrap.evaluation.sequences import Sequences


class Tally:
    @staticmethod
    def of(
        speakers: Texts,
        truth: Iterable[Iterable[str]],
        found: Iterable[Iterable[str]],
        labels: Sequence[str],
        sequences: bool = False,
        seconds: Floats | None = None,
    ) -> Classification | Sequences:
        if sequences:
            return Sequences.of(speakers, truth, found, labels, seconds)
        said, heard = (np.array([labels.index(label) for (label,) in side]) for side in (truth, found))
        return Classification(speakers, said, heard, labels)
