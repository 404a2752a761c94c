"""The settings of the second paper's experiment."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from htkwrap.data.sources import Emotion
from htkwrap.estimators.settings import Classifier
from htkwrap.experiments.settings import Common
from htkwrap.measures.names import VoiceMeasure
from htkwrap.settings import AnyCase, Auto, Key, Name, OneOrMore, Section


class Silence(Section):
    method: Annotated[Literal["none", "fixed", "adaptive"], AnyCase] = Field(
        "none", description="`fixed`: one threshold for the corpus. `adaptive`: each recording's own."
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
    measures: Annotated[list[Annotated[Literal["speaking_rate", VoiceMeasure], AnyCase]], OneOrMore] = Field(
        min_length=1, description="What the second pass measures in each stretch."
    )
    classifier: Classifier = Field(Classifier(), description="Keys as the other experiment's `classifier`.")
    boundaries: Annotated[Literal["decoder", "learned"], AnyCase] = Field(
        "decoder", description="`learned` also weighs each pause as a possible change of emotion."
    )


class SequenceRecipe(Common):
    experiment: Annotated[Literal["emotion_sequence"], AnyCase] = Field(description="Which method runs.")
    systems: dict[Name, Annotated[Literal["all", "female", "male"], AnyCase]] = Field(
        {"combined": "all"}, min_length=1, description="Each system's speakers: `all`, `female` or `male`."
    )
    silence: Silence = Field(Silence(), description="Which frames are dropped before training and decoding.")
    decoding: Decoding = Field(Decoding(), description="The network of emotions.")
    rescoring: Rescoring | None = Field(None, description="A second pass over the decoder's hypothesis.")
    valence: dict[Emotion, Annotated[float, Field(ge=-1, le=1)]] = Field(
        {"anger": -1, "helplessness": -0.5, "sadness": -0.5, "neutral": 0, "joy": 1, "happiness": 1},
        description="Each emotion's fixed point; one that has none adds nothing to the valence.",
    )
    full_arousal: float = Field(5.0, gt=0, description="The words a second at which arousal is 1.")

    def conflicts(self) -> Iterator[tuple[Key, str]]:
        yield from super().conflicts()
        if len({coding.grid(self.audio.sample_rate) for coding in self.features.values()}) > 1:
            yield ("features",), "streams are joined frame by frame, so they need one window and one hop"
        if self.audio.level != "none":
            yield ("audio", "level"), "this experiment has no reference to take a level from"
        for name, protocol in self.protocols.items():
            if protocol.normalise:
                yield ("protocols", name), "normalise is for the experiment neutral_model"
        if self.rescoring and self.rescoring.classifier.stages > 1:
            yield ("rescoring", "classifier", "stages"), "two stages are for the experiment neutral_model"
