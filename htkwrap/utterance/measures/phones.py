"""Phone times for speech that has none."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from htkwrap.corpora.dataset import Dataset, check_dataset
from htkwrap.corpora.labels import phone_name
from htkwrap.errors import InputError
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import Mfcc
from htkwrap.hmm.decoding import align_words, decode
from htkwrap.hmm.topology import Topology
from htkwrap.hmm.training import train
from htkwrap.hmm.words import PhoneSet
from htkwrap.hmms import MIN_EXAMPLES, Network, Segments
from htkwrap.timing import Span
from htkwrap.utterance.measures.neutral_hmms import NeutralHmms
from htkwrap.utterance.measures.reference import PhoneClasses, labelled_segments

# Mean removal lets these models carry over to another microphone.
FEATURES = Mfcc(kind="MFCC_0_D_A_Z")
TOPOLOGY = Topology(mixtures=4)
PENALTY = -10.0  # without one, a free loop finds far more segments than there are phones
SETTLED = 0.02  # the share of frames that may still change their class
MOST_ROUNDS = 8
PAPERS_CLASSES = PhoneClasses()


def decoded_phones(speech: Dataset, start_from: Dataset, classes: PhoneClasses = PAPERS_CLASSES) -> Dataset:
    """`speech` with phone times: decoded with models of `start_from`, then with its own until they settle."""
    check_dataset(speech)
    check_dataset(start_from)
    classes.check_times(start_from)
    names, frames = list(classes.classes), FEATURES.extract(speech.speech, "Coding the reference")
    known = labelled_segments(classes, start_from, FEATURES.grid(start_from.rate))
    seed = FEATURES.extract(start_from.speech, "Coding the speech to start from")
    network = Network.loop(len(names), PENALTY)
    found = decode(train(names, seed, known, known, TOPOLOGY, "Training to label").models, frames, network)
    for _ in range(MOST_ROUNDS):
        models = train(names, frames, found, found, TOPOLOGY, "Labelling the reference").models
        previous, found = found, decode(models, frames, network)
        if np.bincount(found.label, minlength=len(names)).min() < MIN_EXAMPLES:  # a class is dying out
            return _with_phones(speech, previous, classes)
        if _changed(previous, found) < SETTLED:
            break
    return _with_phones(speech, found, classes)


def aligned_phones(
    speech: Dataset,
    spoken: Sequence[Sequence[Any]],
    classes: PhoneClasses = PAPERS_CLASSES,
    aligner: NeutralHmms | None = None,
) -> Dataset:
    """`speech` with times for what is `spoken` in each utterance, by forced alignment.

    That is a list of phones; or of words, each a list of its pronunciations, between which pauses may lie.
    Without an `aligner`, models are trained from a flat start.
    """
    check_dataset(speech)
    if len(spoken) != len(speech):
        raise InputError(f"spoken has {len(spoken)} lists of phones, for {len(speech)} utterances.")
    spoken = [[[tuple(own)]] if all(isinstance(each, str) for each in own) else own for own in spoken]
    classes.check(phone_name(phone) for words in spoken for word in words for each in word for phone in each)
    names, features = list(classes.classes), aligner.features if aligner else FEATURES
    phones = (
        PhoneSet.of(aligner.models)
        if aligner
        else PhoneSet(classes.numbers, names.index(classes.silence), None)
    )
    frames = features.extract(speech.speech, "Coding the reference")
    ends = [[(phones.silence,)]] if phones.silence is not None else []
    said = [
        phones.with_pauses([*ends, *(phones.word(" ".join(word[0]), word) for word in words), *ends])
        for words in spoken
    ]
    if aligner:
        found = align_words(aligner.models, frames, said)[0]
        found = replace(
            found, label=np.array([names.index(name) for name in aligner.model_classes])[found.label]
        )
        return _with_phones(speech, found, classes, features)
    rows = []
    for index, (words, length) in enumerate(zip(said, frames.lengths, strict=True)):
        labels = [label for word in words for label in word[0]]
        edges = pairwise(np.linspace(0, length, len(labels) + 1).astype(int))
        rows += [(index, start, stop, label) for (start, stop), label in zip(edges, labels, strict=True)]
    found = Segments.from_rows(rows)
    for _ in range(MOST_ROUNDS):
        models = train(names, frames, found, found, TOPOLOGY, "Aligning the reference").models
        previous, found = found, align_words(models, frames, said)[0]
        if _changed(previous, found) < SETTLED:
            break
    return _with_phones(speech, found, classes)


def _changed(before: Segments, after: Segments) -> float:
    return float(np.mean(np.repeat(before.label, before.lengths) != np.repeat(after.label, after.lengths)))


def _with_phones(
    speech: Dataset, found: Segments, classes: PhoneClasses, features: Extractor = FEATURES
) -> Dataset:
    """Each class goes by one of its phones."""
    phones = {number: phone for phone, number in classes.numbers.items()}
    period, utterances = features.grid(speech.rate).period, []
    for index, utterance in enumerate(speech.utterances):
        own = found.of(index)
        rows = zip(own.start.tolist(), own.stop.tolist(), own.label.tolist(), strict=True)
        spans = tuple(
            Span(start * period, (stop - 0.5) * period, phones[label]) for start, stop, label in rows
        )
        utterances.append(replace(utterance, phones=spans))
    return replace(speech, utterances=utterances)
