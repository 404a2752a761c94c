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
        """Models named like the classes, in any case, are those. Models of their phones are grouped.

        Where `silence` names a model and no class, each model is a class of its own.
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
        names, numbers = list(classes.classes), classes.numbers
        if (
            classes.silence in names
            and sum(phone_name(name) in numbers for name in models.names) > len(models.names) / 2
        ):
            numbers = dict.fromkeys(NOISES, names.index(classes.silence)) | numbers
            known = [
                n for n, name in enumerate(models.names) if phone_name(name) in numbers and not models.tees[n]
            ]
            phones = models.take(sorted(known, key=lambda n: numbers[phone_name(models.names[n])]))
            grouping = [names[numbers[phone_name(name)]] for name in phones.names]
            if empty := [name for name in names if name not in grouping]:
                raise InputError(f"no model is of a phone in the class {empty[0]}")
            return cls(features, phones, classes.silence, classes.pooling, grouping=grouping)
        if classes.silence not in models.names:
            raise InputError(f"set `silence` to the model of silence, one of {', '.join(models.names)}")
        groups = classes.groups or {name: [name] for name in models.names if name != classes.silence}
        if absent := {name for members in groups.values() for name in members} - set(models.names):
            raise InputError(f"`groups` names {', '.join(sorted(absent))}, and there is no such model")
        return cls(features, models, classes.silence, groups)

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
