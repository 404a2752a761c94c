"""A trained sequence recogniser, as it is saved and applied."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from htkwrap.arrays import Floats, Ints
from htkwrap.data.audio import Speech
from htkwrap.estimators.predictors import log_softmax
from htkwrap.experiments.sequence.material import Kept, Material
from htkwrap.experiments.sequence.rates import Phrase, word_track
from htkwrap.experiments.sequence.rescoring import Rescorer
from htkwrap.features.extractor import Extractor
from htkwrap.hmm.decoding import decode, likelihoods
from htkwrap.models import Models, Network, Segments


@dataclass(frozen=True)
class Space:
    """From likelihoods to valence, and from speaking rate to arousal."""

    points: Floats  # each emotion's valence; NaN if it has none
    sharpness: float  # turns log likelihoods per frame into log probabilities
    syllables_per_word: float
    full_arousal: float  # words a second

    def valence(self, per_frame: Floats) -> Floats:
        placed = ~np.isnan(self.points)
        if not placed.any():
            return np.full(len(per_frame), np.nan)
        return np.exp(log_softmax(self.sharpness * per_frame[:, placed])) @ self.points[placed]


@dataclass(frozen=True)
class SequenceSystem:
    codings: dict[str, Extractor]
    silence: str  # the method
    threshold: float  # dB
    models: Models
    network: Network
    rescorer: Rescorer | None
    space: Space

    def __post_init__(self) -> None:
        # Kernels do not check bounds, and a saved system may have been edited.
        count = len(self.models.names)
        if any(
            each.network.log_probabilities.shape != (1 + count, count)
            for each in (self, self.rescorer or self)
        ):
            raise ValueError("a network does not fit the models")

    @property
    def states(self) -> int:
        return self.models.states

    @property
    def choices(self) -> dict[str, float]:
        """What was set or tuned in its fold."""
        history = self.network.log_probabilities[self.network.allowed].any()
        choices = {"penalty": self.network.penalty, "bigram_weight": self.network.weight if history else 0}
        if self.silence == "fixed":
            choices["silence_db"] = self.threshold
        if self.rescorer:
            choices |= {
                "rescoring_weight": self.rescorer.weight,
                "rescoring_penalty": self.rescorer.network.penalty,
            }
        return choices

    def apply(self, speech: Speech) -> pd.DataFrame:
        material = Material.of(speech, self.codings)
        return self.timelines(material, np.arange(len(material.frames)))

    def timelines(
        self, material: Material, items: Ints, phrases: Sequence[Sequence[Phrase]] = ()
    ) -> pd.DataFrame:
        """Each item's emotions, with their times in its original audio and their places in the space."""
        kept = self._kept(material, items)
        found = kept.to_original(decode(self.models, kept.frames, self.network))
        if self.rescorer:
            found = self.rescorer.rescore(self.models, kept, material.contours(items), found)
        return self.describe(material, items, found, phrases, kept)

    def describe(
        self,
        material: Material,
        items: Ints,
        stretches: Segments,
        phrases: Sequence[Sequence[Phrase]] = (),
        kept: Kept | None = None,
    ) -> pd.DataFrame:
        """`phrases` are the transcripts of all the material's items, where there are any."""
        kept = kept or self._kept(material, items)
        heard = kept.from_original(stretches)
        per_frame = likelihoods(self.models, kept.frames, heard) / np.maximum(heard.lengths, 1)[:, None]
        per_frame[heard.lengths < self.states] = np.nan
        said = []
        for index, (item, voice) in enumerate(zip(items, material.contours(items), strict=True)):
            track = word_track(voice, phrases[item] if phrases else (), self.space.syllables_per_word)
            own = stretches.of(index)
            said.append(track[own.stop] - track[own.start])
        words, seconds = np.concatenate(said).T
        item, period = items[stretches.utterance], material.grid.period
        last = stretches.stop == material.frames.lengths[item]
        columns = {
            "utterance": item,
            "start": stretches.start * period,
            "end": np.where(last, material.seconds[item], stretches.stop * period),
            "label": np.array(self.models.names, object)[stretches.label],
            "valence": self.space.valence(per_frame).round(4),
            "arousal": (words / np.maximum(seconds, period) / self.space.full_arousal).round(4),
        }
        scores = {
            f"score_{name}": each.round(4) for name, each in zip(self.models.names, per_frame.T, strict=True)
        }
        return pd.DataFrame(columns | scores)

    def _kept(self, material: Material, items: Ints) -> Kept:
        return material.without_silence(self.silence, self.threshold, self.states).take(items)
