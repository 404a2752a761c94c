"""The recipe keys that say how recordings with pauses are spliced from a corpus."""

from typing import Annotated

from pydantic import Field

from htkwrap.data.derived.augment import Colour, Decibels, Ordered, Range, Switch
from htkwrap.settings import AnyCase, Name, OneOrMore, Section

Pause = Annotated[float, Field(ge=0.01, le=60)]


class Conditions(Section):
    """One noise runs under a whole recording, its pauses included, so that no edge gives a change away."""

    snr: Annotated[tuple[Decibels, Decibels], Range, Ordered] = Field(
        (30, 30),
        description="How many dB the noise lies below the speech: one number, or a lowest and a highest.",
    )
    colours: Annotated[list[Annotated[Colour, AnyCase]], OneOrMore] = Field(
        ["white", "pink", "brown"], min_length=1, description="Each recording gets one of these."
    )


class TrainingConditions(Conditions):
    copies: int = Field(1, ge=1, le=20, description="How often each utterance is spliced, each time afresh.")


class Splicing(Section):
    train: Annotated[TrainingConditions | None, Switch] = Field(
        None, description="Also learn from such recordings of the training part, under these conditions."
    )
    tests: dict[Name, Conditions] = Field(
        {},
        description="Also test on such recordings of each test part, under each of these conditions. "
        "Each is scored as a task of its name.",
    )
    pauses: Annotated[tuple[Pause, Pause], Range, Ordered] = Field(
        (0.2, 15),
        description="The shortest and longest pause in seconds, drawn evenly on a logarithmic scale.",
    )
    no_pause: float = Field(
        0.25, ge=0, le=1, description="The share of utterances that follow without a pause."
    )
    same_emotion: float = Field(
        0.5, ge=0, le=1, description="The share of utterances that keep the emotion of the one before."
    )
    utterances: int = Field(6, ge=1, le=100, description="In one recording, at most.")
