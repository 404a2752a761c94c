"""The corpora, tasks and folds of a recipe for utterances, checked before anything is trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np

from htkwrap.arrays import Mask
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.pooling import check_spellings, spellings
from htkwrap.corpora.selection import sampled
from htkwrap.corpora.sources import Corpus
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import Findings, suggestion
from htkwrap.evaluation.folds import Fold, final_items
from htkwrap.evaluation.tasks import Task
from htkwrap.recipes.inputs import (
    check_classes,
    check_size,
    few_enough,
    join_corpora,
    plan_protocols,
    read_datasets,
)
from htkwrap.recipes.utterance.own_models import read_own_models
from htkwrap.recipes.utterance.reference import ReferenceData, read_reference
from htkwrap.recipes.utterance.saved import SavedModel, check_saved, read_saved
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.recipes.utterance.side_inputs import SideInputs, read_side_inputs
from htkwrap.recipes.utterance.targets import target_task
from htkwrap.utterance.classifiers.settings import LEAST_EXAMPLES, MOST_FOR_SVM
from htkwrap.utterance.measures.names import OPENSMILE, check_installed


def chosen(
    recipe: UtteranceRecipe, findings: Findings, utterances: list[Utterance], corpus: Corpus
) -> list[Utterance]:
    return sampled(_in_some_task(recipe, findings, utterances, corpus), corpus.sample, recipe.seed, findings)


def _in_some_task(
    recipe: UtteranceRecipe, findings: Findings, utterances: list[Utterance], corpus: Corpus
) -> list[Utterance]:
    named = {emotion for task in recipe.tasks.values() for members in task.values() for emotion in members}
    if recipe.targets or "rest" in named or not all(recipe.tasks.values()):
        return utterances
    if recipe.neutral in named:  # pooling will give this corpus's neutral speech that name
        named |= {corpus.neutral}
    wanted = named | ({corpus.neutral} if recipe.needs_neutral else set())
    present = {utterance.emotion for utterance in utterances}
    if len(recipe.keyed_corpora) > 1:  # another spelling stays, so that its task can name it as the fault
        wanted |= {spelling for emotion in named - present for spelling in spellings(emotion)}
    if others := sorted(present - wanted):
        # A label that is left over beside one that is missing is most likely the same emotion.
        report = findings.fault if named - present and recipe.corpora == [corpus] else findings.notice
        report(
            corpus.path,
            f"unmapped labels, which no task takes: {', '.join(others[:40])}. corpus.merge renames labels.",
        )
    for utterance in utterances:
        if utterance.emotion not in wanted:
            findings.exclude(utterance.id, f"no task takes {utterance.emotion}")
    return [utterance for utterance in utterances if utterance.emotion in wanted]


def class_task(name: str, recipe: UtteranceRecipe, corpus: Dataset, findings: Findings) -> Task:
    where, emotions = f"tasks.{name}", corpus.column("emotion")
    present = set(emotions[~corpus.held_out])
    classes = recipe.tasks[name] or {emotion: [emotion] for emotion in sorted(present)}
    class_of = {emotion: label for label, members in classes.items() for emotion in members}
    named, as_written = set(class_of), dict(class_of)
    if "rest" in class_of and "rest" not in present:
        class_of = dict.fromkeys(emotions, class_of.pop("rest")) | class_of
    if len(recipe.keyed_corpora) > 1:
        check_spellings(corpus, findings, class_of.get, named)
    for emotion in sorted(set(class_of) - set(emotions)):
        findings.fault(where, f"the corpus has no '{emotion}'. {suggestion(emotion, present)}")
    if foreign := sorted(set(emotions) - present - set(class_of)):
        findings.notice(where, f"the test corpus's {', '.join(foreign)} cannot be learnt, and is not tested.")
        for utterance in corpus.utterances:
            if utterance.emotion in foreign:
                findings.exclude(utterance.id, f"task {name} has no class for {utterance.emotion}")

    neutral = class_of.get(recipe.neutral)
    found = [label for label in classes if any(class_of.get(emotion) == label for emotion in set(emotions))]
    labels = sorted(found, key=lambda label: label != neutral)
    if len(labels) < 2:
        findings.fault(
            where, f"a task needs two classes, and the corpus has only {', '.join(labels) or 'none'}"
        )
    elif (
        any(
            (each.classifier or recipe.classifier).stages == 2
            for each in recipe.full_systems.values()
            if not each.saved
        )
        and len(labels) > 2
        and neutral is None
    ):
        findings.fault(where, f"two stages need a class with the neutral emotion, '{recipe.neutral}'")
    truth = np.array(
        [labels.index(class_of[emotion]) if emotion in class_of else -1 for emotion in emotions], int
    )
    if corpus.held_out.any() and (truth[corpus.held_out] < 0).all():
        findings.fault(where, "the test corpus has none of its emotions")
    return Task(labels, truth, neutral, name, as_written)


@dataclass(frozen=True, eq=False)
class UtterancePlan:
    recipe: UtteranceRecipe
    reference: ReferenceData
    corpus: Dataset
    tasks: dict[str, Task]
    folds: dict[str, list[Fold]]  # by protocol
    side_inputs: SideInputs
    saved: dict[str, SavedModel]  # by system

    @property
    def final(self) -> Mask:
        return final_items(self.recipe.protocols, self.folds, self.corpus)

    @property
    def key(self) -> object:
        smile = version("opensmile") if set(OPENSMILE) & self.recipe.used_measures else None
        saved = [each.key for each in self.saved.values()]
        return [self.recipe, self.reference.key, self.corpus.key, self.side_inputs.key, smile, saved]


def plan(recipe: UtteranceRecipe, findings: Findings) -> UtterancePlan:
    check_installed(recipe.used_measures)
    recipe, saved = read_saved(recipe, findings)
    recipe, own = read_own_models(recipe, findings)
    hears_calls = bool(saved) and all(each.telephone for each in saved.values())
    recipe, datasets = read_datasets(recipe, partial(chosen, recipe, findings), findings, calls=hears_calls)
    if not all(map(len, datasets.values())):
        findings.stop_on_faults()
    corpus = join_corpora(recipe, datasets, findings)
    emotions = corpus.column("emotion")
    few_enough(sorted(set(emotions)), "corpus", findings)
    check_size(recipe, len(recipe.reference.classes), findings)
    reference = read_reference(recipe, datasets, own, findings)

    folds = plan_protocols(recipe, corpus, findings)
    tasks = {name: class_task(name, recipe, corpus, findings) for name in recipe.tasks}
    tasks |= {name: target_task(name, recipe, corpus, findings) for name in recipe.targets}
    tasks = {name: task._replace(is_from_recipe=True) for name, task in tasks.items()}
    for name, task in tasks.items():
        _check_task(
            name, task, folds, findings, 0 if len(saved) == len(recipe.full_systems) else LEAST_EXAMPLES
        )
    _check_neutral(recipe, corpus, folds, findings)
    _notice_overruled(recipe, findings)
    saved = {
        name: check_saved(name, model, recipe, corpus, tasks, folds, findings)
        for name, model in saved.items()
    }
    if (
        recipe.uses_svm
        and len(corpus) * (1 + (recipe.augment.copies if recipe.augment else 0)) > MOST_FOR_SVM
    ):
        findings.fault(
            "classifier", f"an SVM takes at most {MOST_FOR_SVM:,} items. Use logistic, ridge or lda."
        )
    return UtterancePlan(
        recipe,
        reference,
        corpus,
        tasks,
        folds,
        read_side_inputs(recipe, datasets, corpus, findings),
        saved,
    )


def _check_task(
    name: str, task: Task, folds: Mapping[str, list[Fold]], findings: Findings, least: int
) -> None:
    """`least` is for each class in each fold. A saved model needs none."""
    where = f"tasks.{name}" if task.labels else "targets"
    check_classes(
        where,
        task.labels,
        task.truth[:, None] == np.arange(len(task.labels)),
        least,
        folds,
        findings,
    )
    for protocol, each in folds.items():
        if not any(task.taken[fold.test].any() for fold in each):
            findings.fault(where, f"{protocol} tests none of its items")
        if (
            not (task.labels and least)
            and min(task.taken[fold.train].sum() for fold in each) < LEAST_EXAMPLES
        ):
            findings.fault(where, f"a fold of {protocol} has too few values of {name} to train on")


def _check_neutral(
    recipe: UtteranceRecipe, corpus: Dataset, folds: Mapping[str, list[Fold]], findings: Findings
) -> None:
    emotions = corpus.column("emotion")
    if recipe.needs_neutral and recipe.neutral not in emotions:
        findings.fault(
            "corpus.neutral",
            "no neutral speech, which audio.level, adaptation, enrolment and own_neutral need: "
            f"no utterance is '{recipe.neutral}'. {suggestion(recipe.neutral, set(emotions))}",
        )
    elif recipe.needs_neutral:
        check_classes(
            "corpus.neutral", [recipe.neutral], (emotions == recipe.neutral)[:, None], 1, folds, findings
        )


def _notice_overruled(recipe: UtteranceRecipe, findings: Findings) -> None:
    """A setting or a sweep that can change nothing."""
    for key in ("measures", "classifier", "regressor"):
        is_swept = any(swept.partition(".")[0] == key for swept in recipe.sweep)
        is_set = getattr(recipe, key) != UtteranceRecipe.model_fields[key].default
        if (
            (is_swept or is_set)
            and recipe.systems
            and all(getattr(each, key) for each in recipe.systems.values())
        ):
            findings.notice(key, f"every system has its own, so this is not used. Change systems.NAME.{key}.")
