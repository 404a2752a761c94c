"""The settings of the second paper's experiment."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from htkwrap.recipes.settings import Common
from htkwrap.sequence.settings import Method
from htkwrap.settings import AnyCase, Key, Name

TASK = "sequence"  # the corpus's own items; each of splicing.tests is another


class SequenceRecipe(Method, Common):
    experiment: Annotated[Literal["emotion_sequence"], AnyCase] = Field(description="Which method runs.")
    systems: dict[Name, Annotated[Literal["all", "female", "male"], AnyCase]] = Field(
        {"combined": "all"}, min_length=1, description="Each system's speakers: `all`, `female` or `male`."
    )
    unlabelled: Annotated[Literal["unknown", "pause"], AnyCase] = Field(
        "unknown",
        description="What the time without a label holds. `unknown`: perhaps another speaker, so it "
        "is neither "
        "heard nor scored. `pause`: no speech, so the recogniser must find the speech, and is scored "
        "on that too.",
    )

    @property
    def apart(self) -> list[str]:
        """The columns that protocols split by. Speech that differs in one is never joined into one item."""
        return sorted({name for protocol in self.protocols.values() for name in protocol.apart})

    def conflicts(self) -> Iterator[tuple[Key, str]]:
        yield from super().conflicts()
        if not self.features:
            yield ("features",), "name at least one stream, as mfcc: {kind: MFCC_0_D_A}"
        if self.audio.level != "none":
            yield ("audio", "level"), "this experiment has no reference to take a level from"
        for name, protocol in self.protocols.items():
            if protocol.normalise or protocol.enrol:
                key = "normalise" if protocol.normalise else "enrol"
                yield ("protocols", name), f"{key} is for whole utterances"
        if self.rescoring and self.rescoring.classifier.stages > 1:
            yield ("rescoring", "classifier", "stages"), "two stages are for whole utterances"
        for dimension in self.places.keys() - {"arousal"}:
            yield ("places", dimension), "only arousal is placed here. For valence, use the key `valence`"
        if TASK in self.splicing.tests:
            yield ("splicing", "tests", TASK), "this is the name of the corpus's own task; choose another"
