"""The corpus, systems and folds of a sequence experiment, checked before anything is trained."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Ints
from htkwrap.data.dataset import Dataset
from htkwrap.data.records import Utterance
from htkwrap.data.sequences import as_recordings, spliced
from htkwrap.data.sources import Corpus
from htkwrap.errors import Findings
from htkwrap.evaluation.folds import Fold
from htkwrap.experiments.feasibility import check_classes, check_size, few_enough, plan_folds
from htkwrap.experiments.inputs import read_datasets, with_test_corpus
from htkwrap.experiments.sequence.settings import SequenceRecipe
from htkwrap.experiments.sequence.truth import emotions_of
from htkwrap.models import MIN_EXAMPLES


class Group(NamedTuple):
    """The speakers of one system."""

    items: Ints
    labels: list[str]
    folds: dict[str, list[Fold]]  # by protocol


@dataclass(frozen=True, eq=False)
class SequencePlan:
    recipe: SequenceRecipe
    corpus: Dataset
    groups: dict[str, Group]  # by system

    @property
    def key(self) -> object:
        return [self.recipe, self.corpus.key]


def plan(recipe: SequenceRecipe, findings: Findings) -> SequencePlan:
    def items_of(utterances: list[Utterance], corpus: Corpus) -> list[Utterance]:
        return utterances if corpus.sequences else as_recordings(utterances, corpus, findings)

    recipe, datasets = read_datasets(recipe, items_of, findings)
    for key, dataset in datasets.items():
        if len(dataset) and (source := getattr(recipe, key)).sequences:
            datasets[key] = spliced(dataset, source, recipe.seed, findings)
        if not len(datasets[key]):
            if not findings.faults:
                findings.fault(key, "nothing is left to use")
            findings.stop_on_faults()
    corpus = with_test_corpus(datasets)
    labels = sorted({label for item in corpus.utterances for label in emotions_of(item)})
    few_enough(labels, "corpus", findings)
    check_size(recipe, len(labels), findings)
    if unplaced := [label for label in labels if label not in recipe.valence]:
        findings.notice(
            "valence", f"no fixed point for {', '.join(unplaced)}; the others decide the valence."
        )

    genders, groups = corpus.column("gender"), {}
    for system, gender in recipe.systems.items():
        items = np.flatnonzero((genders == gender) | (gender == "all"))
        if not len(items):
            report = findings.notice if "all" in recipe.systems.values() else findings.fault
            report(
                f"systems.{system}",
                f"no speaker is known to be {gender}, so it is not run. See corpus.speakers.",
            )
        else:
            groups[system] = _group(recipe, system, corpus, items, findings)
    if "all" not in recipe.systems.values():
        for item in corpus.utterances:
            if item.gender not in recipe.systems.values():
                findings.exclude(item.id, "no system takes its speaker's gender")
    return SequencePlan(recipe, corpus, groups)


def _group(recipe: SequenceRecipe, system: str, corpus: Dataset, items: Ints, findings: Findings) -> Group:
    own, where = corpus.take(items), f"systems.{system}"
    sequences = [emotions_of(item) for item in own.utterances]
    labels = sorted({label for sequence in sequences for label in sequence})
    if len(labels) < 2:
        findings.fault(where, f"it needs two emotions, and has only {labels[0]}")
    folds = plan_folds(recipe, own, np.zeros(len(own)), findings, f" for {system}")
    examples = np.array([[sequence.count(label) for label in labels] for sequence in sequences])
    check_classes(where, labels, examples, MIN_EXAMPLES, folds, findings)
    in_corpus = {
        protocol: [Fold(fold.name, items[fold.train], items[fold.test]) for fold in each]
        for protocol, each in folds.items()
    }
    return Group(items, labels, in_corpus)
