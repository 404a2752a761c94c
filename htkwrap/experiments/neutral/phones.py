"""Phones as broad classes."""

from collections.abc import Iterable, Sequence

import numpy as np

from htkwrap.data.dataset import Dataset
from htkwrap.data.labels import phone_name
from htkwrap.errors import Findings
from htkwrap.experiments.neutral.settings import NeutralRecipe
from htkwrap.measures.reference import Reference
from htkwrap.models import MIN_EXAMPLES, Segments
from htkwrap.timing import Grid


def class_numbers(reference: Reference) -> dict[str, int]:
    """By phone."""
    return {
        phone_name(phone): number
        for number, phones in enumerate(reference.classes.values())
        for phone in phones
    }


def labelled_segments(reference: Reference, dataset: Dataset, grid: Grid) -> Segments:
    """One for each phone: equal neighbours stay apart. As in HInit, each has the frame in which it ends."""
    numbers, rows = class_numbers(reference), []
    for index, (utterance, frames) in enumerate(
        zip(dataset.utterances, grid.counts(dataset.samples).tolist(), strict=True)
    ):
        rows += [
            (index, min(grid.frame_at(start), frames), min(grid.frame_at(end) + 1, frames), numbers[phone])
            for start, end, phone in utterance.phones
        ]
    return Segments.from_rows(rows)


def all_mapped(reference: Reference, spoken: Iterable[tuple[str, Sequence[str]]], findings: Findings) -> bool:
    """`spoken` has each utterance's origin and phones."""
    numbers, unmapped = class_numbers(reference), dict[str, str]()
    for origin, phones in spoken:
        for phone in set(phones) - numbers.keys():
            unmapped.setdefault(phone, origin)
    for phone, origin in sorted(unmapped.items()):
        findings.fault(origin, f"the phone '{phone}' is in no class. Add it to one of reference.classes.")
    return not unmapped


def check_reference(recipe: NeutralRecipe, reference: Dataset, findings: Findings) -> None:
    states = recipe.model.states
    for utterance in reference.utterances:
        if not utterance.phones:
            findings.fault(utterance.origin, "no phone times. Supply them, or list it under `exclude`.")
    spoken = ((each.origin, [span.label for span in each.phones]) for each in reference.utterances)
    if not all_mapped(recipe.reference, spoken, findings):
        return
    training = reference.take(~reference.held_out)
    for grid in {coding.grid(reference.rate) for coding in recipe.features.values()}:
        for utterance, frames in zip(training.utterances, grid.counts(training.samples), strict=True):
            if frames < states * len(utterance.phones):
                findings.fault(
                    utterance.origin,
                    "too short: "
                    f"{frames} frames cannot hold {len(utterance.phones)} phones of {states} states",
                )
        segments = labelled_segments(recipe.reference, training, grid)
        counts = np.bincount(
            segments.label[segments.lengths >= states], minlength=len(recipe.reference.classes)
        )
        for name, count in zip(recipe.reference.classes, counts, strict=True):
            if count < MIN_EXAMPLES:
                findings.fault(
                    "reference.classes",
                    f"'{name}' has {count} phones of {states} frames or more to train on, "
                    f"and needs {MIN_EXAMPLES}",
                )
