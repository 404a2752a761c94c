"""What one fold may learn from, and its HMMs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from htkwrap.arrays import Ints, Texts
from htkwrap.experiments.sequence.history import networks
from htkwrap.experiments.sequence.material import Kept, Material
from htkwrap.experiments.sequence.rates import Phrase
from htkwrap.experiments.sequence.settings import SequenceRecipe
from htkwrap.hmm.training import Training, train
from htkwrap.models import MIN_EXAMPLES, Network, Segments


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    recipe: SequenceRecipe
    material: Material
    labels: list[str]
    truth: Segments  # of every item, as are the next three
    speakers: Texts
    twins: Ints
    phrases: Sequence[Sequence[Phrase]]
    items: Ints  # those that may be learnt from

    @cached_property
    def threshold(self) -> float:
        return self.material.threshold(self.recipe.silence, self.items)

    @cached_property
    def kept(self) -> Kept:
        method, states = self.recipe.silence.method, self.recipe.model.states
        return self.material.without_silence(method, self.threshold, states)

    def kept_truth(self, items: Ints) -> Segments:
        """The true emotions in kept frames, less those of which too little is left."""
        segments = self.kept.take(items).from_original(self.truth.take(items))
        return segments[segments.lengths >= self.recipe.model.states].merged()

    def train(self, items: Ints) -> Training:
        """Each model starts from the files that hold only its emotion, if there are enough of them."""
        frames, segments = self.kept.take(items).frames, self.kept_truth(items)
        alone = np.bincount(segments.utterance)[segments.utterance] == 1
        scarce = np.bincount(segments.label[alone], minlength=len(self.labels)) < MIN_EXAMPLES
        examples = segments[alone | scarce[segments.label]]
        return train(self.labels, frames, examples, segments, self.recipe.model, "Training")

    def networks(self, items: Ints) -> list[Network]:
        return networks(self.recipe.decoding, self.truth.take(items), len(self.labels))
