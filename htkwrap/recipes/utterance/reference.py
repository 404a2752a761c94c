"""A recipe's neutral reference, read and checked: speech with phone times or without, or finished models."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.labels import phone_name
from htkwrap.corpora.sources import Corpus
from htkwrap.errors import Findings
from htkwrap.formats.dictionary import Dictionary, Pronunciations, read_dictionary
from htkwrap.hmms import MIN_EXAMPLES
from htkwrap.recipes.utterance.own_models import OwnModels
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.timing import Grid
from htkwrap.utterance.measures.reference import Reference, labelled_segments

if TYPE_CHECKING:
    from htkwrap.utterance.measures.neutral_hmms import NeutralHmms


class ReferenceData(NamedTuple):
    speech: Dataset | None
    start_from: Dataset | None  # labels the speech, if that has no phones
    spoken: list[list[Pronunciations]]  # each utterance's words, if its phones come from a dictionary
    hmms: dict[str, "NeutralHmms"]  # the user's own, by stream
    aligner: "NeutralHmms | None" = None

    @property
    def key(self) -> object:
        return [
            self.speech and self.speech.key,
            self.start_from and self.start_from.key,
            self.spoken,
            self.hmms,
            self.aligner,
        ]


def read_reference(
    recipe: UtteranceRecipe, datasets: Mapping[str, Dataset], own: OwnModels, findings: Findings
) -> ReferenceData:
    settings, speech, start_from = (
        recipe.reference,
        datasets.get("reference"),
        datasets.get("reference.start_from"),
    )
    if own.hmms:
        rms = float(speech.rms[~speech.held_out].mean()) if speech else None
        return ReferenceData(
            speech, None, [], {name: replace(each, rms=rms) for name, each in own.hmms.items()}
        )
    if speech and settings.dictionary:
        untimed = replace(speech, utterances=[replace(each, phones=()) for each in speech.utterances])
        spoken = spoken_words(untimed, settings, findings)
        phones = [
            [phone_name(phone) for word in words for each in word for phone in each] for words in spoken
        ]
        all_mapped(settings, zip(speech.column("origin"), phones, strict=True), findings)
        longest = [2 + sum(len(word[0]) for word in words) for words in spoken]
        _check_room(speech, longest, Grid(speech.rate), 3, findings)
        return ReferenceData(speech, None, spoken, {}, own.aligner)
    if timed := start_from or speech:
        _check_phone_times(recipe, timed, findings)
    return ReferenceData(speech, start_from, [], {})


def spoken_words(
    dataset: Dataset, source: Corpus | Reference, findings: Findings
) -> list[list[Pronunciations]]:
    """Each utterance's own phones as one word, or else its text's words in the source's dictionary."""
    dictionary = (
        read_dictionary(Path(source.dictionary), source.encoding) if source.dictionary else Dictionary([])
    )
    spoken, unknown = [], dict[str, str]()
    for utterance in dataset.utterances:
        words = [] if utterance.phones else dictionary.words_in(utterance.text)
        if not words and not utterance.phones:
            findings.fault(utterance.origin, "its phones or its text are needed")
        unknown |= {word: utterance.origin for word in words if not dictionary[word]}
        # A pause may follow any word, so a dictionary's own are not needed.
        bare = (
            [own for each in dictionary[word] if (own := tuple(p for p in each if p != "sp"))]
            for word in words
        )
        spoken.append(list(filter(None, bare)) or [[tuple(span.label for span in utterance.phones)]])
    for word, origin in unknown.items():
        findings.fault(origin, f"the word '{word}' is not in {source.dictionary or 'any corpus.dictionary'}")
    return spoken


def all_mapped(reference: Reference, spoken: Iterable[tuple[str, Sequence[str]]], findings: Findings) -> bool:
    """`spoken` has each utterance's origin and phones."""
    numbers, unmapped = reference.numbers, dict[str, str]()
    for origin, phones in spoken:
        for phone in set(phones) - numbers.keys():
            unmapped.setdefault(phone, origin)
    for phone, origin in sorted(unmapped.items()):
        findings.fault(origin, f"the phone '{phone}' is in no class. Add it to one of reference.classes.")
    return not unmapped


def _check_phone_times(recipe: UtteranceRecipe, reference: Dataset, findings: Findings) -> None:
    states, classes = recipe.model.states, recipe.reference.classes
    for utterance in reference.utterances:
        if not utterance.phones:
            findings.fault(utterance.origin, "no phone times. Supply them, or list it under `exclude`.")
    spoken = ((each.origin, [span.label for span in each.phones]) for each in reference.utterances)
    if not all_mapped(recipe.reference, spoken, findings):
        return
    training = reference.take(~reference.held_out)
    for grid in {recipe.features[stream].grid(reference.rate) for stream in recipe.modelled_streams}:
        _check_room(training, [len(each.phones) for each in training.utterances], grid, states, findings)
        segments = labelled_segments(recipe.reference, training, grid)
        counts = np.bincount(segments.label[segments.lengths >= states], minlength=len(classes))
        for name, count in zip(classes, counts, strict=True):
            if count < MIN_EXAMPLES:
                findings.fault(
                    "reference.classes",
                    f"'{name}' has {count} phones of {states} frames or more to train on, and needs "
                    f"{MIN_EXAMPLES}",
                )


def _check_room(speech: Dataset, phones: Sequence[int], grid: Grid, states: int, findings: Findings) -> None:
    for utterance, frames, count in zip(speech.utterances, grid.counts(speech.samples), phones, strict=True):
        if frames < states * count:
            findings.fault(
                utterance.origin, f"too short: {frames} frames cannot hold {count} phones of {states} states"
            )
