"""The corpora, tasks and folds of a neutral-model experiment, checked before anything is trained."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Ints
from htkwrap.data.dataset import Dataset
from htkwrap.data.records import Utterance
from htkwrap.data.sources import Corpus
from htkwrap.errors import Findings, suggestion
from htkwrap.estimators.settings import LEAST_EXAMPLES
from htkwrap.evaluation.folds import Fold
from htkwrap.experiments.feasibility import check_classes, check_size, few_enough, plan_folds
from htkwrap.experiments.inputs import read_datasets, with_test_corpus
from htkwrap.experiments.neutral.given import Given, read_given
from htkwrap.experiments.neutral.phones import check_reference
from htkwrap.experiments.neutral.settings import NeutralRecipe


class Task(NamedTuple):
    labels: list[str]  # the neutral class, if there is one, comes first
    truth: Ints  # for each utterance; -1 if the task does not take it
    neutral: str | None


@dataclass(frozen=True, eq=False)
class NeutralPlan:
    recipe: NeutralRecipe
    reference: Dataset
    corpus: Dataset
    tasks: dict[str, Task]
    folds: dict[str, list[Fold]]  # by protocol
    given: Given

    @property
    def key(self) -> object:
        return [self.recipe, self.reference.key, self.corpus.key, self.given]


def plan(recipe: NeutralRecipe, findings: Findings) -> NeutralPlan:
    recipe, datasets = read_datasets(recipe, partial(_in_some_task, recipe, findings), findings)
    if not all(map(len, datasets.values())):
        findings.stop_on_faults()
    corpus = with_test_corpus(datasets)
    emotions = corpus.column("emotion")
    few_enough(sorted(set(emotions)), "corpus", findings)
    check_size(recipe, len(recipe.reference.classes), findings)
    check_reference(recipe, datasets["reference"], findings)

    folds = plan_folds(recipe, corpus, emotions, findings)
    tasks = {name: _task(name, recipe, corpus, findings) for name in recipe.tasks}
    for name, (labels, truth, _) in tasks.items():
        check_classes(
            f"tasks.{name}", labels, truth[:, None] == np.arange(len(labels)), LEAST_EXAMPLES, folds, findings
        )
    if _needs_neutral(recipe):
        neutral = emotions == recipe.corpus.neutral
        if neutral.any():
            check_classes("corpus.neutral", [recipe.corpus.neutral], neutral[:, None], 1, folds, findings)
        else:
            findings.fault(
                "corpus.neutral",
                "no neutral speech, which audio.level and adaptation need: "
                f"no utterance is '{recipe.corpus.neutral}'. "
                + suggestion(recipe.corpus.neutral, set(emotions)),
            )
    return NeutralPlan(
        recipe, datasets["reference"], corpus, tasks, folds, read_given(recipe, datasets, findings)
    )


def _needs_neutral(recipe: NeutralRecipe) -> bool:
    return recipe.audio.level == "neutral_rms" or recipe.adaptation is not None


def _in_some_task(
    recipe: NeutralRecipe, findings: Findings, utterances: list[Utterance], corpus: Corpus
) -> list[Utterance]:
    named = {emotion for task in recipe.tasks.values() for members in task.values() for emotion in members}
    if "rest" in named or not all(recipe.tasks.values()):
        return utterances
    wanted = named | ({recipe.corpus.neutral} if _needs_neutral(recipe) else set())
    present = {utterance.emotion for utterance in utterances}
    if others := sorted(present - wanted):
        # A label that is left over beside one that is missing is most likely the same emotion.
        report = findings.fault if named - present and corpus is recipe.corpus else findings.notice
        report(
            corpus.path,
            f"unmapped labels, which no task takes: {', '.join(others[:40])}. corpus.merge renames labels.",
        )
    for utterance in utterances:
        if utterance.emotion not in wanted:
            findings.exclude(utterance.id, f"no task takes {utterance.emotion}")
    return [utterance for utterance in utterances if utterance.emotion in wanted]


def _task(name: str, recipe: NeutralRecipe, corpus: Dataset, findings: Findings) -> Task:
    where, emotions = f"tasks.{name}", corpus.column("emotion")
    present = set(emotions[~corpus.held_out])
    classes = recipe.tasks[name] or {emotion: [emotion] for emotion in sorted(present)}
    class_of = {emotion: label for label, members in classes.items() for emotion in members}
    if "rest" in class_of and "rest" not in present:
        class_of = dict.fromkeys(emotions, class_of.pop("rest")) | class_of
    for emotion in sorted(set(class_of) - set(emotions)):
        findings.fault(where, f"the corpus has no '{emotion}'. {suggestion(emotion, present)}")
    if foreign := sorted(set(emotions) - present - set(class_of)):
        findings.notice(where, f"the test corpus's {', '.join(foreign)} cannot be learnt, and is not tested.")
        for utterance in corpus.utterances:
            if utterance.emotion in foreign:
                findings.exclude(utterance.id, f"task {name} has no class for {utterance.emotion}")

    neutral = class_of.get(recipe.corpus.neutral)
    found = [label for label in classes if any(class_of.get(emotion) == label for emotion in set(emotions))]
    labels = sorted(found, key=lambda label: label != neutral)
    if len(labels) < 2:
        findings.fault(
            where, f"a task needs two classes, and the corpus has only {', '.join(labels) or 'none'}"
        )
    elif recipe.classifier.stages == 2 and len(labels) > 2 and neutral is None:
        findings.fault(where, f"two stages need a class with the neutral emotion, '{recipe.corpus.neutral}'")
    truth = np.array(
        [labels.index(class_of[emotion]) if emotion in class_of else -1 for emotion in emotions], int
    )
    if corpus.held_out.any() and (truth[corpus.held_out] < 0).all():
        findings.fault(where, "the test corpus has none of its emotions")
    return Task(labels, truth, neutral)
