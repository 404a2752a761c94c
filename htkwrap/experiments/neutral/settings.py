"""The settings of the first paper's experiment."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

from htkwrap.data.sources import Classes, emotion_name
from htkwrap.errors import suggestion
from htkwrap.estimators.settings import Classifier
from htkwrap.experiments.settings import Common
from htkwrap.measures.names import Measure
from htkwrap.measures.reference import Reference
from htkwrap.settings import AnyCase, Key, Name, OneOrMore, Section


def _task(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() == "all":
        return {}
    classes = {emotion_name(str(each)): [each] for each in value} if isinstance(value, list) else value
    if not isinstance(classes, dict) or len(classes) < 2:
        raise ValueError(
            "expected `all`, or at least two emotions, or at least two classes with their emotions"
        )
    return classes


# Each class's emotions. Empty for `all`; the emotion `rest` stands for those that no other class has.
Task = Annotated[
    Classes,
    BeforeValidator(_task, json_schema_input_type=Literal["all"] | list[str] | dict[str, list[str] | str]),
    PlainSerializer(lambda classes: classes or "all"),
]


class Adaptation(Section):
    tau: float = Field(10.0, ge=0.01, le=1e6, description="How many frames the reference's mean counts for.")


class NeutralRecipe(Common):
    experiment: Annotated[Literal["neutral_model"], AnyCase] = Field(description="Which method runs.")
    reference: Reference = Field(description="The neutral speech that the models are trained on.")
    adaptation: Adaptation | None = Field(
        None, description="MAP adaptation of the models to the training fold's neutral speech."
    )
    systems: dict[Name, Annotated[list[str], OneOrMore, Field(min_length=1)]] = Field(
        {}, description="Each system's `features`; by default each stream is a system."
    )
    measures: Annotated[list[Annotated[Measure, AnyCase]], OneOrMore] = Field(
        ["scores"], min_length=1, description="What the classifier sees."
    )
    classifier: Classifier = Field(Classifier(), description="From measures to a class.")
    tasks: dict[Name, Task] = Field(
        min_length=1,
        description="By name: `all`, a list of emotions, or classes with their emotions, "
        "one of which may be `rest`.",
    )

    @property
    def streams(self) -> dict[str, list[str]]:
        """Of each system."""
        return self.systems or {name: [name] for name in self.features}

    def conflicts(self) -> Iterator[tuple[Key, str]]:
        yield from super().conflicts()
        for system, streams in self.systems.items():
            for stream in set(streams) - set(self.features):
                yield (
                    ("systems", system),
                    f"no features are called '{stream}'. {suggestion(stream, self.features)}",
                )
        for name, task in self.tasks.items():
            emotions = [emotion for members in task.values() for emotion in members]
            if twice := {emotion for emotion in emotions if emotions.count(emotion) > 1}:
                yield ("tasks", name), f"{', '.join(sorted(twice))} stands in it twice"
        phones = [phone.lower() for members in self.reference.classes.values() for phone in set(members)]
        if twice := {phone for phone in phones if phones.count(phone) > 1}:
            yield ("reference", "classes"), f"{', '.join(sorted(twice))} stands in two classes"
        if self.reference.silence not in self.reference.classes:
            yield (
                ("reference", "classes"),
                f"reference.silence is '{self.reference.silence}', which is not a class",
            )
        for group, members in self.reference.groups.items():
            if not members or not set(members) <= set(self.reference.classes):
                yield ("reference", "groups", group), "expected some of reference.classes"
        for key, corpus in (("corpus", self.corpus), ("test_corpus", self.test_corpus)):
            if corpus and bool(corpus.table) != ("table" in self.measures):
                yield (key,), f"{key}.table and the measure `table` need each other"
            if corpus and (corpus.sequences or corpus.timeline):
                yield (key,), "sequences and timelines are for the experiment emotion_sequence"
