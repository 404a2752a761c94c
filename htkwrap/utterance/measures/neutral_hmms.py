"""One HMM for each broad phonetic class of neutral speech: trained on a reference, or the user's own."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from htkwrap.audio import Speech
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.labels import phone_name
from htkwrap.errors import InputError
from htkwrap.features.extractor import Extractor
from htkwrap.features.projection import Projection
from htkwrap.frames import Frames
from htkwrap.hmm.topology import Topology
from htkwrap.hmm.training import train
from htkwrap.hmms import Models, Segments
from htkwrap.stored import stored
from htkwrap.utterance.measures.reference import NOISES, PhoneClasses, labelled_segments


@stored(
    "neutral_hmms", "features models silence groups projection grouping", version=2, added={"grouping": None}
)
@dataclass(frozen=True, eq=False)
class NeutralHmms:
    features: Extractor
    models: Models
    silence: str
    groups: dict[str, list[str]]  # the classes that residuals are pooled over
    projection: Projection | None = None  # of wide frames, such as an encoder's
    rms: float | None = None  # the mean level of the speech behind them
    speech: Speech | None = None  # what they were trained on
    examples: Segments | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    grouping: list[str] | None = None  # each model's class, if the models are of phones

    def __sklearn_clone__(self) -> Self:
        return self

    @classmethod
    def train(
        cls,
        reference: Dataset,
        features: Extractor,
        classes: PhoneClasses,
        topology: Topology,
    ) -> Self:
        """On all but the reference's test part."""
        classes.check_times(reference)
        training = np.flatnonzero(~reference.held_out)
        phones = labelled_segments(classes, reference.take(training), features.grid(reference.rate))
        frames = features.extract(reference.speech, "Coding the reference").take(training)
        projection = None
        if dimensions := getattr(features, "dimensions", None):
            projection = Projection.fit(frames, dimensions)
            frames = projection(frames)
        models, curve = train(
            list(classes.classes),
            frames,
            phones,
            phones,
            topology,
            f"Training neutral models of {features.htk_kind}",
        )
        rms = float(reference.rms[training].mean())
        return cls(
            features,
            models,
            classes.silence,
            classes.pooling,
            projection,
            rms,
            reference.take(training).speech,
            phones,
            curve,
        )

    @classmethod
    def given(cls, models: Models, features: Extractor, classes: PhoneClasses) -> Self:
        """Make neutral models of the user's own HMMs, in the first of three ways that fits.

        1. Models that are named like the classes, in any case, are those classes.
        2. Where `silence` names a model and no class, each model is a class of its own.
        3. Models of phones are grouped into the classes.
        """
        if (models.kind, len(models.floor)) != (features.htk_kind, features.width):
            raise InputError(
                f"the models are for {len(models.floor)} features of kind {models.kind}, "
                f"and the stream has {features.width} of kind {features.htk_kind}"
            )
        spelling = {name.lower(): name for name in classes.classes}
        if sorted(name.lower() for name in models.names) == sorted(spelling):
            renamed = replace(models, names=tuple(spelling[name.lower()] for name in models.names))
            return cls(features, renamed, classes.silence, classes.pooling)
        # The name of a class never stands for a model: the class S is silence, and SAMPA's S is a fricative.
        if classes.silence not in classes.classes:
            return cls._with_own_classes(models, features, classes)
        return cls._with_grouped_phones(models, features, classes)

    @classmethod
    def _with_own_classes(cls, models: Models, features: Extractor, classes: PhoneClasses) -> Self:
        if classes.silence not in models.names:
            raise InputError(f"set `silence` to the model of silence, one of {', '.join(models.names)}")
        groups = classes.groups or {name: [name] for name in models.names if name != classes.silence}
        if absent := {name for members in groups.values() for name in members} - set(models.names):
            raise InputError(f"`groups` names {', '.join(sorted(absent))}, and there is no such model")
        return cls(features, models, classes.silence, groups)

    @classmethod
    def _with_grouped_phones(cls, models: Models, features: Extractor, classes: PhoneClasses) -> Self:
        phones = [phone_name(name) for name in models.names]
        class_numbers = classes.numbers
        most_are_in_a_class = sum(phone in class_numbers for phone in phones) > len(phones) / 2
        if not most_are_in_a_class:
            advice = f"set `silence` to the model of silence, one of {', '.join(models.names)}"
            if classes.silence in models.names:
                advice += (
                    f". As it stands, {classes.silence} means the class of that name. "
                    f"If the model {classes.silence} is silence, give `classes` the models' names"
                )
            raise InputError(advice)
        class_names = list(classes.classes)
        class_numbers = dict.fromkeys(NOISES, class_names.index(classes.silence)) | class_numbers
        kept = [
            model for model, phone in enumerate(phones) if phone in class_numbers and not models.tees[model]
        ]
        kept.sort(key=lambda model: class_numbers[phones[model]])
        grouping = [class_names[class_numbers[phones[model]]] for model in kept]
        if empty := [name for name in class_names if name not in grouping]:
            raise InputError(f"no model is of a phone in the class {empty[0]}")
        return cls(features, models.take(kept), classes.silence, classes.pooling, grouping=grouping)

    @property
    def model_classes(self) -> list[str]:
        return self.grouping or list(self.models.names)

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(self.model_classes))

    def by_class(self, found: Segments) -> Segments:
        """Of segments that have the models' labels."""
        return replace(found, label=np.array(list(map(self.classes.index, self.model_classes)))[found.label])

    def frames(self, speech: Speech, decibels: float = 0.0, title: str = "Coding") -> Frames:
        frames = self.features.amplified(self.features.extract(speech, title), decibels)
        return self.projection(frames) if self.projection else frames
