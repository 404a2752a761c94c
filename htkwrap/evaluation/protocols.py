"""The ways to split training from test."""

from typing import Annotated, Literal

from pydantic import Field

from htkwrap.settings import AnyCase, Section


class Protocol(Section):
    split: Annotated[Literal["random", "speaker", "corpus"], AnyCase] = Field(
        description="`random` utterances, each `speaker` in turn, or the `test_corpus`."
    )
    test: float = Field(0.2, gt=0, lt=1, description="For `random`: the share held out.")
    repeats: int = Field(100, ge=1, le=1000, description="For `random`: how many splits.")
    folds: int | None = Field(
        None, ge=2, description="For `speaker`: this many groups, not one speaker each."
    )
    normalise: bool = Field(False, description="Standardise the measures per speaker, without labels.")
    level_from: Annotated[Literal["training", "corpus"], AnyCase] = Field(
        "training", description="`corpus` takes the gain from all neutral speech, test files included."
    )
