"""Defines the settings with which a sequence recogniser is trained."""

from typing import Annotated, Literal

from pydantic import Field

from htkwrap.classifiers.settings import ClassifierSettings
from htkwrap.core.settings import AnyCase, Auto, OneOrMore, Section
from htkwrap.data.augmentation import Augment
from htkwrap.data.emotions import Coordinates
from htkwrap.data.sources import Emotion
from htkwrap.data.splicing import Splicing
from htkwrap.features.kinds import Features
from htkwrap.hmm.training import Topology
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


class Decoding(Section):
    penalty: Annotated[Annotated[float, Field(ge=-1e5, le=1e3)] | None, Auto] = Field(
        None, description="Added for each emotion decoded; `auto` chooses it on the training speakers."
    )
    bigram_weight: Annotated[Annotated[float, Field(ge=0, le=1e4)] | None, Auto] = Field(
        None, description="Of the history model; 0 for none; `auto` as for the penalty."
    )
    repeats: bool = Field(False, description="Whether an emotion may follow itself.")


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


class RecogniserSettings(Method):
    """All of a recogniser's settings: the method's own keys, and those that both kinds of recipe have."""

    features: dict[str, Features] = Field(
        {"mfcc": {"kind": "MFCC_0_D_A"}}, min_length=1, validate_default=True
    )
    model: Topology = Topology()
    augment: Augment | None = None
    seed: int = Field(0, ge=0, lt=2**32)
