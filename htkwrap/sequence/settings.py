"""Defines the settings with which a sequence recogniser is trained."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from htkwrap.classifiers.settings import ClassifierSettings
from htkwrap.core.settings import AnyCase, Auto, OneOrMore, Section
from htkwrap.core.words import join_sentences, join_with_and
from htkwrap.data.augmentation import Augment
from htkwrap.data.emotions import Coordinates, look_up_coordinates
from htkwrap.data.sources import Emotion
from htkwrap.data.splicing import Splicing
from htkwrap.features.kinds import Features
from htkwrap.hmm.topology import Topology
from htkwrap.measures.settings import VoiceMeasure


class Silence(Section):
    method: Annotated[Literal["none", "fixed", "adaptive"], AnyCase] = Field(
        "none",
        description="`none` drops only pauses of digital silence. `fixed`: one threshold for the corpus. "
        "`adaptive`: each recording's own.",
    )
    threshold: float = Field(
        0.42, ge=0, le=1, description="For `fixed`: on the training fold's scale of energy."
    )

    def describe(self) -> str:
        """Say for the method section which frames are dropped."""
        return {
            "none": "No silence was removed, except for pauses of digital silence.",
            "fixed": f"Frames below a fixed threshold were dropped: {self.threshold:g} on the training "
            "fold's scale of energy in dB, which runs from its 1st to its 99.9th percentile.",
            "adaptive": "Frames below an adaptive threshold were dropped, which lay between the background "
            "and the peak of the surrounding ten seconds.",
        }[self.method]


class Decoding(Section):
    penalty: Annotated[Annotated[float, Field(ge=-1e5, le=1e3)] | None, Auto] = Field(
        None, description="Added for each emotion decoded; `auto` chooses it on the training speakers."
    )
    bigram_weight: Annotated[Annotated[float, Field(ge=0, le=1e4)] | None, Auto] = Field(
        None, description="Of the history model; 0 for none; `auto` as for the penalty."
    )
    repeats: bool = Field(False, description="Whether an emotion may follow itself.")

    def describe(self) -> str:
        """Say for the method section how recordings are decoded."""
        bigram = (
            "no bigram"
            if self.bigram_weight == 0
            else "a bigram of the training fold's emotions, whose weight was "
            f"{_describe_value(self.bigram_weight)}"
        )
        return (
            f"Recordings were decoded through a loop in which {'an' if self.repeats else 'no'} emotion could "
            f"follow itself, with {bigram}. The penalty for each emotion was {_describe_value(self.penalty)}."
        )


def _describe_value(value: float | None) -> str:
    return "chosen on held-out training speakers (auto)" if value is None else f"{value:g}"


class Rescoring(Section):
    measures: Annotated[
        list[Annotated[Literal["speaking_rate", "frames", VoiceMeasure], AnyCase]], OneOrMore
    ] = Field(
        min_length=1,
        description="What the second pass measures in each stretch. `frames` is the mean of the recipe's "
        "features, before any projection.",
    )
    classifier: ClassifierSettings = Field(
        ClassifierSettings(), description="Keys as the other experiment's `classifier`."
    )
    boundaries: Annotated[Literal["decoder", "learned"], AnyCase] = Field(
        "decoder", description="`learned` also weighs each dip in level as a possible change of emotion."
    )
    change_bias: float = Field(
        0.0, ge=-20, le=20, description="For `learned`: added to the log odds that a dip is a change."
    )
    per_second: float | None = Field(
        None,
        gt=0,
        le=100,
        description="The classifier's verdict on a stretch counts this often for each of its "
        "seconds, so that "
        "a long stretch cannot hide a change. Without it, the verdict counts once.",
    )
    weight: Annotated[Annotated[float, Field(ge=0, le=1e5)] | None, Auto] = Field(
        None, description="Of the second pass against the HMMs; `auto` chooses it on the training speakers."
    )

    def describe(self) -> str:
        """Say for the method section what the second pass does."""
        return join_sentences(
            f"A second pass judged each stretch by the measures {join_with_and(self.measures)}.",
            self.classifier.describe(),
            f"Its verdict counted {self.per_second:g} times for each second." if self.per_second else "",
            f"Its weight against the HMMs was {_describe_value(self.weight)}.",
            "Boundaries were learned: boosted trees weighed each dip in level as a change of emotion, with "
            f"{self.change_bias:g} added to its log odds."
            if self.boundaries == "learned"
            else "It kept to the decoder's boundaries.",
        )


class Method(Section):
    """The keys that only this method has."""

    projection: int | None = Field(
        None,
        ge=1,
        le=256,
        description="For wide frames, such as an encoder's: the HMMs hear this many dimensions, which are "
        "found on the training speakers.",
    )
    silence: Silence = Field(Silence(), description="Which frames are dropped before training and decoding.")
    decoding: Decoding = Field(Decoding(), description="The network of emotions.")
    rescoring: Rescoring | None = Field(None, description="A second pass over the decoder's hypothesis.")
    splicing: Splicing = Field(
        Splicing(), description="Further recordings with pauses and noise, made of the corpus's own speech."
    )
    valence: dict[Emotion, Annotated[float, Field(ge=-1, le=1)]] = Field(
        {"anger": -1, "helplessness": -0.5, "sadness": -0.5, "neutral": 0, "joy": 1, "happiness": 1},
        description="Each emotion's fixed point; one that has none adds nothing to the valence.",
    )
    arousal: Annotated[Literal["speaking_rate", "places"], AnyCase] = Field(
        "speaking_rate",
        description="`speaking_rate` is the paper's, from 0 upwards. `places` averages the emotions' places, "
        "from -1 to 1, as is done for valence.",
    )
    places: Coordinates = Field({})
    full_arousal: float = Field(
        5.0, gt=0, description="For `speaking_rate`: the words a second at which arousal is 1."
    )

    def describe_method(self, labels: Sequence[str]) -> list[str]:
        """Write the method section's paragraphs on these keys, for a corpus with these emotions."""

        def list_points(points: Iterable[float]) -> str:
            placed = zip(labels, points, strict=True)
            return ", ".join(f"{label} {point:g}" for label, point in placed if not np.isnan(point)) or "none"

        valences = list_points(self.valence.get(label, np.nan) for label in labels)
        arousal = (
            f"the speaking rate in words a second, over {self.full_arousal:g}"
            if self.arousal == "speaking_rate"
            else f"found likewise, from {list_points(look_up_coordinates(labels, 'arousal', self.places))}"
        )
        projection = self.projection and (
            f"The frames were projected to {self.projection} dimensions, found on the training speakers."
        )
        return [
            join_sentences(projection, self.silence.describe(), self.decoding.describe()),
            self.rescoring.describe() if self.rescoring else "",
            self.splicing.describe(),
            f"A stretch's valence was the mean of the emotions' points ({valences}), weighted by how well "
            f"each HMM fitted. Its arousal was {arousal}.",
        ]


class RecogniserSettings(Method):
    """All of a recogniser's settings: the method's own keys, and those that both kinds of recipe have."""

    features: dict[str, Features] = Field(
        {"mfcc": {"kind": "MFCC_0_D_A"}}, min_length=1, validate_default=True
    )
    model: Topology = Topology()
    augment: Augment | None = None
    seed: int = Field(0, ge=0, lt=2**32)
