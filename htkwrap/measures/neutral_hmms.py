"""Trains HMMs of neutral speech, and finds the phone times that they are trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from htkwrap.audio import AudioBatch
from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import MIN_EXAMPLES, Models, Network, Segments, estimate_bigram
from htkwrap.core.stored import stored
from htkwrap.core.timing import Span
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.utterance import normalise_phone
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import FilterBank, Mfcc
from htkwrap.features.projection import Projection
from htkwrap.hmm.decoding import align_words, decode
from htkwrap.hmm.steps import Coded, Step
from htkwrap.hmm.topology import Topology
from htkwrap.hmm.training import train_hmms
from htkwrap.hmm.words import PhoneSet
from htkwrap.measures.settings import NOISES, PhoneClasses, PhoneDecoding, phones_to_segments

# Mean removal lets these models carry over to another microphone.
FEATURES = Mfcc(kind="MFCC_0_D_A_Z")
TOPOLOGY = Topology(mixtures=4)
PENALTY = -10.0  # without one, a free loop finds far more segments than there are phones
SETTLED = 0.02  # the share of frames that may still change their class
MOST_ROUNDS = 8
PAPERS_CLASSES = PhoneClasses()


@stored(
    "neutral_hmms",
    "features models silence groups projection grouping network",
    version=3,
    added={"grouping": None, "network": None},
)
@dataclass(frozen=True, eq=False)
class NeutralHmms:
    """HMMs of the phone classes in neutral speech, with the features that they are for."""

    features: Extractor
    models: Models
    silence: str
    groups: dict[str, list[str]]  # the classes that residuals are pooled over
    projection: Projection | None = None  # of wide frames, such as an encoder's
    rms: float | None = None  # the mean level of the speech behind them
    steps: Sequence[Step] = ()  # of their training, if that was done here
    bigram: Floats | None = None  # of the classes in that speech, as a `Network` takes it
    network: Network | None = None  # if it is not a free loop
    grouping: list[str] | None = None  # each model's class, if the models are of phones

    def __post_init__(self) -> None:
        # Kernels do not check bounds, and a saved model may have been edited.
        count = len(self.models.names)
        if self.decoding_network.log_probabilities.shape != (1 + count, count):
            raise ValueError("a network does not fit the models")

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
        """Train the models on all of the reference but its test part."""
        classes.check_times(reference)
        training = np.flatnonzero(~reference.held_out)
        phones = phones_to_segments(classes, reference.take(training), features.grid(reference.rate))
        coded = features.extract(reference.speech, "Coding the reference")
        frames, projection = coded.take(training), None
        if dimensions := getattr(features, "dimensions", None):
            projection = Projection.fit(frames, dimensions)
            frames = projection(frames)
        steps = train_hmms(
            list(classes.classes),
            frames,
            phones,
            phones,
            topology,
            f"Training neutral models of {features.htk_kind}",
        )
        rms = float(reference.rms[training].mean())
        return cls(
            features=features,
            models=steps[-1].models,
            silence=classes.silence,
            groups=classes.pooling,
            projection=projection,
            rms=rms,
            steps=[*record_coding(features, reference.speech, coded), *steps],
            bigram=estimate_bigram(phones, len(classes.classes), repeats=True),
        )

    @classmethod
    def from_models(cls, models: Models, features: Extractor, classes: PhoneClasses) -> Self:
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
        phones = [normalise_phone(name) for name in models.names]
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
    def coding(self) -> FilterBank | None:
        """The settings of HCopy, if it computes their features."""
        return self.features if isinstance(self.features, FilterBank) else None

    @property
    def decoding_network(self) -> Network:
        return self.network or Network.loop(len(self.models.names))

    def with_decoding(self, decoding: PhoneDecoding) -> Self:
        """Return the models with the network that has this penalty and this weight of the bigram."""
        if not decoding.bigram_weight:
            loop = Network.loop(len(self.models.names), decoding.penalty)
            return replace(self, network=loop) if decoding.penalty else self
        if self.bigram is None:
            raise InputError("bigram_weight needs a reference with phones to count, and not only its models.")
        return replace(self, network=Network(self.bigram, decoding.bigram_weight, decoding.penalty))

    @property
    def model_classes(self) -> list[str]:
        """Each model's class."""
        return self.grouping or list(self.models.names)

    @property
    def classes(self) -> list[str]:
        """The classes, each once."""
        return list(dict.fromkeys(self.model_classes))

    def relabel_by_class(self, segments: Segments) -> Segments:
        """Replace each segment's model by that model's class."""
        return replace(
            segments, label=np.array(list(map(self.classes.index, self.model_classes)))[segments.label]
        )

    def code(self, speech: AudioBatch, decibels: float = 0.0, title: str = "Coding") -> Frames:
        """Compute the frames that these models take, after a gain of so many decibels."""
        frames = self.features.apply_gain(self.features.extract(speech, title), decibels)
        return self.projection(frames) if self.projection else frames


def record_coding(features: Extractor, speech: AudioBatch, frames: Frames) -> list[Coded]:
    """Record that these are the frames of this audio, if HCopy writes them as they are."""
    is_plain = isinstance(features, FilterBank) and not features.has("N")
    return [Coded(speech, frames.add_shift(-frames.shift))] if is_plain else []


def decoded_phones(speech: Dataset, start_from: Dataset, classes: PhoneClasses = PAPERS_CLASSES) -> Dataset:
    """Give phone times to speech that has no transcript, so that it can serve as a neutral reference.

    It is decoded with models of other speech, and then with its own until the times settle.

    Args:
        speech: The items to label.
        start_from: Speech that has phone times, such as TIMIT.
        classes: The `PhoneClasses`.

    Returns:
        The same `Dataset` with phone times.

    >>> import htkwrap
    >>> reference, data = htkwrap.load("timit", "demo_reference"), htkwrap.load("csv", "demo_emotions")
    >>> neutral = htkwrap.decoded_phones(data[data["emotion"] == "neutral"], reference)
    >>> all(item.phones for item in neutral.utterances)
    True
    """
    check_dataset(speech)
    check_dataset(start_from)
    classes.check_times(start_from)
    names, frames = list(classes.classes), FEATURES.extract(speech.speech, "Coding the reference")
    known = phones_to_segments(classes, start_from, FEATURES.grid(start_from.rate))
    seed = FEATURES.extract(start_from.speech, "Coding the speech to start from")
    network = Network.loop(len(names), PENALTY)
    current = decode(
        train_hmms(names, seed, known, known, TOPOLOGY, "Training to label")[-1].models, frames, network
    )
    for _ in range(MOST_ROUNDS):
        models = train_hmms(names, frames, current, current, TOPOLOGY, "Labelling the reference")[-1].models
        previous, current = current, decode(models, frames, network)
        if np.bincount(current.label, minlength=len(names)).min() < MIN_EXAMPLES:  # a class is dying out
            return _attach_phones(speech, previous, classes)
        if _measure_change(previous, current) < SETTLED:
            break
    return _attach_phones(speech, current, classes)


def aligned_phones(
    speech: Dataset,
    spoken: Sequence[Sequence[Any]],
    classes: PhoneClasses = PAPERS_CLASSES,
    aligner: NeutralHmms | None = None,
) -> Dataset:
    """Give phone times to speech whose phones are known, by forced alignment.

    Args:
        speech: The items to label.
        spoken: For each item, a list of its phones; or of its words, each a list of its pronunciations.
            Pauses may lie between words.
        classes: The `PhoneClasses`.
        aligner: Models to align with, as a recipe's `reference.aligner` gives. Without them, models are
            trained from a flat start.

    Returns:
        The same `Dataset` with phone times.

    >>> import htkwrap
    >>> speech = htkwrap.load("timit", "demo_reference")
    >>> spoken = [[phone.label for phone in item.phones[1:-1]] for item in speech.utterances]
    >>> all(item.phones for item in htkwrap.aligned_phones(speech, spoken).utterances)
    True
    """
    check_dataset(speech)
    if len(spoken) != len(speech):
        raise InputError(f"spoken has {len(spoken)} lists of phones, for {len(speech)} utterances.")
    spoken = [
        [[tuple(entry)]] if all(isinstance(phone, str) for phone in entry) else entry for entry in spoken
    ]
    classes.check(
        normalise_phone(phone)
        for words in spoken
        for word in words
        for pronunciation in word
        for phone in pronunciation
    )
    names, features = list(classes.classes), aligner.features if aligner else FEATURES
    phones = (
        PhoneSet.from_models(aligner.models)
        if aligner
        else PhoneSet(classes.numbers, names.index(classes.silence), None)
    )
    frames = features.extract(speech.speech, "Coding the reference")
    ends = [[(phones.silence,)]] if phones.silence is not None else []
    said = [
        phones.allow_pauses([*ends, *(phones.spell_word(" ".join(word[0]), word) for word in words), *ends])
        for words in spoken
    ]
    if aligner:
        current = align_words(aligner.models, frames, said)[0]
        current = replace(
            current, label=np.array([names.index(name) for name in aligner.model_classes])[current.label]
        )
        return _attach_phones(speech, current, classes, features)
    rows = []
    for index, (words, length) in enumerate(zip(said, frames.lengths, strict=True)):
        labels = [label for word in words for label in word[0]]
        edges = pairwise(np.linspace(0, length, len(labels) + 1).astype(int))
        rows += [(index, start, stop, label) for (start, stop), label in zip(edges, labels, strict=True)]
    current = Segments.from_rows(rows)
    for _ in range(MOST_ROUNDS):
        models = train_hmms(names, frames, current, current, TOPOLOGY, "Aligning the reference")[-1].models
        previous, current = current, align_words(models, frames, said)[0]
        if _measure_change(previous, current) < SETTLED:
            break
    return _attach_phones(speech, current, classes)


def _measure_change(before: Segments, after: Segments) -> float:
    """Measure the share of frames whose label differs."""
    return float(np.mean(np.repeat(before.label, before.lengths) != np.repeat(after.label, after.lengths)))


def _attach_phones(
    speech: Dataset, segments: Segments, classes: PhoneClasses, features: Extractor = FEATURES
) -> Dataset:
    """Give each item its segments as phone times. Each class goes by one of its phones."""
    phones = {number: phone for phone, number in classes.numbers.items()}
    period, utterances = features.grid(speech.rate).period, []
    for index, utterance in enumerate(speech.utterances):
        of_item = segments.select_utterance(index)
        rows = zip(of_item.start.tolist(), of_item.stop.tolist(), of_item.label.tolist(), strict=True)
        spans = tuple(
            Span(start * period, (stop - 0.5) * period, phones[label]) for start, stop, label in rows
        )
        utterances.append(replace(utterance, phones=spans))
    return replace(speech, utterances=utterances)
