"""Defines the keys of a recipe for whole utterances."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from htkwrap.classifiers.settings import ClassifierSettings, LearnerSettings, RegressorSettings
from htkwrap.core.errors import suggest
from htkwrap.core.settings import AnyCase, Key, Name, OneOrMore, Section, lower_case
from htkwrap.data.emotions import Coordinates
from htkwrap.data.sources import Classes, Source, normalise_emotion
from htkwrap.features.encoder import Encoder
from htkwrap.measures.settings import NEUTRAL, MeasureName, PhoneDecoding, Reference
from htkwrap.recipes.settings import BaseRecipe


def _parse_task(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() == "all":
        return {}
    classes = (
        {normalise_emotion(str(emotion)): [emotion] for emotion in value}
        if isinstance(value, list)
        else value
    )
    if not isinstance(classes, dict) or len(classes) < 2:
        raise ValueError(
            "expected `all`, or at least two emotions, or at least two classes with their emotions"
        )
    return classes


# Each class's emotions. Empty for `all`; the emotion `rest` stands for those that no other class has.
TaskClasses = Annotated[
    Classes,
    BeforeValidator(
        _parse_task, json_schema_input_type=Literal["all"] | list[str] | dict[str, list[str] | str]
    ),
    PlainSerializer(lambda classes: classes or "all"),
]


def _parse_targets(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list):
        return value
    if not all(isinstance(name, str) for name in names):
        raise ValueError("expected names, or each name with its raters' columns, as {arousal: [ann, bob]}")
    if len(set(map(lower_case, names))) < len(names):
        raise ValueError("a target is listed twice")
    return {name: [] for name in names}


Heading = Annotated[str, AnyCase]
# Each target's raters; none if it has a column of its own, or places.
Targets = Annotated[
    dict[Heading, Annotated[list[Heading], OneOrMore]],
    BeforeValidator(_parse_targets, json_schema_input_type=str | list[str] | dict[str, list[str] | str]),
    PlainSerializer(lambda targets: targets if any(targets.values()) else list(targets)),
]


class Adaptation(Section):
    tau: float = Field(10.0, ge=0.01, le=1e6, description="How many frames the reference's mean counts for.")

    def describe(self) -> str:
        """Say for the method section how the models are adapted."""
        return (
            "The means were adapted by MAP to the training fold's neutral speech, as a first decoding "
            f"labelled it, with a prior weight (tau) of {self.tau:g} frames."
        )


class Threshold(Section):
    audio: str = Field(min_length=1, description="A folder of ordinary talk, which is never trained on.")
    neutral: float = Field(0.85, gt=0, lt=1, description="The share of its stretches to be called neutral.")

    def describe(self) -> str:
        """Say for the method section how the saved model's threshold is set."""
        return (
            "In the saved model, though not in the tests, the score of neutral was shifted until "
            f"{100 * self.neutral:g} % of the stretches of ordinary talk in {Path(self.audio).name} were "
            "called neutral."
        )


Measures = Annotated[list[MeasureName], OneOrMore]


class System(Section):
    """What it leaves out, it takes from the recipe."""

    features: Annotated[list[str], OneOrMore] = Field([], description="Its streams; by default all of them.")
    measures: Measures = Field([], description="Its own measures.")
    classifier: ClassifierSettings | None = Field(None, description="Its own classifier.")
    regressor: RegressorSettings | None = Field(None, description="Its own regressor.")
    saved: str | None = Field(
        None, min_length=1, description="A model's or a run's folder, in place of the keys above."
    )
    system: str | None = Field(None, description="For `saved`: which of its systems; by default the first.")
    adapt: bool = Field(
        False,
        description="For `saved`: move it towards the training part's labels. If not, it is scored as it is.",
    )

    @model_validator(mode="after")
    def _check_saved_or_trained(self) -> Self:
        if self.saved and (
            changed := self.list_changed_keys("features", "measures", "classifier", "regressor")
        ):
            raise ValueError(f"a saved model brings its own {' and '.join(changed)}")
        if not self.saved and (needy := self.list_changed_keys("system", "adapt")):
            raise ValueError(f"{needy[0]} needs `saved`, the folder of a model")
        return self

    @property
    def named_measures(self) -> list[str]:
        """Its measures that are given by name, and not as objects from Python."""
        return [measure for measure in self.measures if isinstance(measure, str)]


_Streams = BeforeValidator(
    lambda value: {"features": value} if value and isinstance(value, str | list) else value,
    json_schema_input_type=System | list[str],
)


class UtteranceRecipe(BaseRecipe):
    """A recipe for whole utterances."""

    experiment: Annotated[Literal["neutral_model"] | None, AnyCase] = Field(
        None, description="Names the first paper's method. It may be left out."
    )
    reference: Reference = Field(
        Reference(), description="The neutral speech that the models are trained on."
    )
    adaptation: Adaptation | None = Field(
        None, description="MAP adaptation of the models to the training fold's neutral speech."
    )
    decoding: PhoneDecoding = Field(PhoneDecoding(), description="The network of phone classes.")
    systems: dict[Name, Annotated[System, _Streams]] = Field(
        {},
        description="What is compared, by name: a list of `features`, or the keys below. By default "
        "each stream.",
    )
    measures: Measures = Field(["scores"], min_length=1, description="What the classifier sees.")
    classifier: ClassifierSettings = Field(ClassifierSettings(), description="From measures to a class.")
    regressor: RegressorSettings = Field(
        RegressorSettings(), description="From measures to a number, for `targets`."
    )
    tasks: dict[Name, TaskClasses] = Field(
        {},
        description="By name: `all`, a list of emotions, or classes with their emotions, "
        "one of which may be `rest`.",
    )
    targets: Targets = Field(
        {},
        description="Numbers to predict, each a task of its name: a list of columns, or each name with its "
        "raters' columns, whose mean is taken. Without a column, `arousal` and `valence` are the "
        "emotions' places.",
    )
    places: Coordinates = Field({})
    threshold: Threshold | None = Field(
        None, description="Sets how readily the saved model answers neutral. The run's scores are without it."
    )
    hold_out: Annotated[Literal["speaker", "corpus"], AnyCase] = Field(
        "speaker",
        description="What is held out within training, to tune and to calibrate. With `corpus`, "
        "where there are several, probabilities and `familiar` are meant for recordings from elsewhere.",
    )

    @property
    def full_systems(self) -> dict[str, System]:
        """Each system, with its streams and measures filled in from the recipe."""
        systems = (
            self.systems or {name: System(features=[name]) for name in self.features} or {"system": System()}
        )
        return {
            name: system.model_copy(
                update={
                    "features": system.features or list(self.features),
                    "measures": system.measures or self.measures,
                }
            )
            if not system.saved
            else system
            for name, system in systems.items()
        }

    @property
    def used_measures(self) -> set[str]:
        return {name for system in self.full_systems.values() for name in system.named_measures}

    @property
    def modelled_streams(self) -> list[str]:
        """The streams that have neutral HMMs. An encoder's frames have them only when they are projected."""
        systems = [
            full_system
            for full_system in self.full_systems.values()
            if set(NEUTRAL) & set(full_system.named_measures)
        ]
        names = dict.fromkeys(name for system in systems for name in system.features if name in self.features)
        return [name for name in names if getattr(self.features[name], "dimensions", True)]

    @property
    def sources(self) -> dict[str, Source]:
        reference, sources = self.reference, dict[str, Source]()
        if self.modelled_streams and (not reference.models or self.audio.level != "none"):
            sources["reference"] = reference
            if reference.start_from and not (reference.models or reference.dictionary or reference.phones):
                sources["reference.start_from"] = reference.start_from
        return {**sources, **self.keyed_corpora}

    @property
    def labelled(self) -> bool:
        return bool(self.tasks) or self.needs_neutral

    @property
    def needs_neutral(self) -> bool:
        """Whether anything is fitted to the corpus's own neutral speech."""
        fitted = self.audio.level == "neutral_rms" or self.adaptation or self.reference.own_neutral
        return bool(fitted and self.modelled_streams) or any(
            protocol.enrol for protocol in self.protocols.values()
        )

    def list_learners(self, name: str) -> list[LearnerSettings]:
        """List the settings of the classifier and the regressor that a system fits."""
        system, learners = self.full_systems[name], list[LearnerSettings]()
        if self.tasks and not system.saved:
            learners.append(system.classifier or self.classifier)
        if self.targets and not system.saved:
            learners.append(system.regressor or self.regressor)
        return learners

    @property
    def target_columns(self) -> list[str]:
        return [column for name, raters in self.targets.items() for column in (name, *raters)]

    @property
    def uses_svm(self) -> bool:
        return any(
            learner.name.endswith("svm") for name in self.full_systems for learner in self.list_learners(name)
        )

    def find_conflicts(self) -> Iterator[tuple[Key, str]]:
        yield from super().find_conflicts()
        if not self.tasks and not self.targets:
            yield ("tasks",), "a recipe needs `tasks`, such as {all: all}, or `targets`"
        for target in self.targets.keys() & self.tasks.keys():
            yield ("targets",), f"there are two tasks called '{target}'"
        for dimension in self.places.keys() - self.targets.keys() if self.targets else ():
            yield ("places", dimension), f"this is no target. {suggest(dimension, self.targets)}"
        for name, system in self.full_systems.items():
            for stream in set(system.features) - set(self.features):
                yield (
                    ("systems", name),
                    f"no features are called '{stream}'. {suggest(stream, self.features)}",
                )
            encoders = [
                feature for feature in system.features if isinstance(self.features.get(feature), Encoder)
            ]
            for measure in {"pooled", "pooled_mean"} & set(system.named_measures) if not encoders else ():
                yield ("systems", name), f"{measure} needs `features` of the kind ENCODER"
            needy = sorted(set(NEUTRAL) & set(system.named_measures))
            if needy and set(system.features) <= set(self.features) - set(self.modelled_streams):
                yield (
                    ("systems", name),
                    f"{needy[0]} needs `features` for HMMs; an encoder needs `dimensions` for that",
                )
        if self.augment and (not_from_audio := self.used_measures & {"table", "phone_accuracy"}):
            yield (
                ("augment",),
                f"copies have no {' or '.join(sorted(not_from_audio))}, "
                "so a recipe can have only one of the two",
            )
        if self.reference.aligner and (self.reference.models or not self.reference.dictionary):
            yield (
                ("reference", "aligner"),
                "it labels speech to train on, so it needs `dictionary`, and no `models`",
            )
        if self.reference.config and not (self.reference.models or self.reference.aligner):
            yield ("reference", "config"), "it is for `models` or an `aligner`"
        if self.reference.models and (self.reference.own_neutral or "phone_accuracy" in self.used_measures):
            yield (
                ("reference", "models"),
                "own_neutral and phone_accuracy need a reference with phones, not models",
            )
        if self.reference.models and self.decoding.bigram_weight:
            yield ("decoding", "bigram_weight"), "a bigram needs a reference with phones to count, not models"
        for file in self.model.list_changed_keys("prototype", "edit"):
            if self.reference.models or not self.modelled_streams:
                yield ("model", file), "it is for training HMMs, and this recipe trains none"
        for name, task in self.tasks.items():
            emotions = [emotion for members in task.values() for emotion in members]
            if twice := {emotion for emotion in emotions if emotions.count(emotion) > 1}:
                yield ("tasks", name), f"{', '.join(sorted(twice))} stands in it twice"
        phones = [phone.lower() for members in self.reference.classes.values() for phone in set(members)]
        if twice := {phone for phone in phones if phones.count(phone) > 1}:
            yield ("reference", "classes"), f"{', '.join(sorted(twice))} stands in two classes"
        if self.reference.silence not in self.reference.classes and not self.reference.models:
            yield (
                ("reference", "classes"),
                f"reference.silence is '{self.reference.silence}', which is not a class",
            )
        for group, members in self.reference.groups.items():
            if not members or not (self.reference.models or set(members) <= set(self.reference.classes)):
                yield ("reference", "groups", group), "expected some of reference.classes"
        for where, corpus in self.keyed_corpora.items():
            key = tuple(where.split("."))
            if bool(corpus.table) != ("table" in self.used_measures):
                yield key, f"{where}.table and the measure `table` need each other"
            if corpus.sequences or corpus.timeline:
                yield key, "sequences and timelines are for the experiment emotion_sequence"
