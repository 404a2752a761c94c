"""Plans and checks the corpora, tasks, saved models and folds of a recipe for utterances."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from htkwrap.audio.recordings import read_version
from htkwrap.classifiers.settings import LEAST_EXAMPLES, MOST_FOR_SVM
from htkwrap.core.arrays import Floats, Mask
from htkwrap.core.errors import Findings, InputError, abridge, suggest
from htkwrap.data.dataset import Dataset
from htkwrap.data.emotions import DIMENSIONS, list_spellings, look_up_coordinates
from htkwrap.data.files import list_files
from htkwrap.data.pooling import check_spellings, name_corpora
from htkwrap.data.reading import draw_sample
from htkwrap.data.sources import Corpus
from htkwrap.data.utterance import Utterance
from htkwrap.evaluation.folds import Fold, select_final_items
from htkwrap.evaluation.tasks import Task
from htkwrap.measures.settings import OPENSMILE, check_installed
from htkwrap.recipes.htk_files import check_training_files
from htkwrap.recipes.inputs import (
    check_class_count,
    check_classes,
    check_size,
    join_corpora,
    plan_protocols,
    read_datasets,
)
from htkwrap.recipes.utterance.reference import (
    ReferenceData,
    SideInputs,
    read_own_models,
    read_reference,
    read_side_inputs,
)
from htkwrap.recipes.utterance.settings import System, UtteranceRecipe
from htkwrap.runtime.cache import compute_digest, digest_file

if TYPE_CHECKING:
    from htkwrap.utterance.system import UtteranceSystem

# Headings that probably hold ratings, as `arousal_mean`, `EmoAct` or `a1_V`.
RATINGS = {
    "arousal": re.compile(r"arous|activation|emoact|(^|[\W_])(aro|act)($|[\W_])|\d[\W_]?a$"),
    "valence": re.compile(r"valen|emoval|(^|[\W_])val($|[\W_])|\d[\W_]?v$"),
}


def make_target_task(name: str, recipe: UtteranceRecipe, corpus: Dataset, findings: Findings) -> Task:
    """Make the task of predicting a number: the raters' mean, or the coordinate of the item's emotion."""
    has_coordinates = name in DIMENSIONS or name in recipe.places
    if has_coordinates and not recipe.targets[name] and name not in corpus.column_names:
        task = Task(
            [], _take_emotion_coordinates(name, recipe, corpus, findings), name=name, from_coordinates=True
        )
    else:
        try:
            task = Task([], average_ratings(read_ratings(name, recipe, corpus)), name=name)
        except InputError as error:
            findings.add_fault("targets", str(error))
            findings.stop_on_faults()
    for item in np.flatnonzero(~task.taken).tolist():
        findings.exclude(corpus.utterances[item].id, f"from the target {name}: it has no value")
    if len(set(task.truth[task.taken & ~corpus.held_out])) < 2:
        findings.add_fault("targets", f"{name} needs at least two different values")
    return task


def read_ratings(name: str, recipe: UtteranceRecipe, corpus: Dataset) -> Floats:
    """Read a target's ratings as (items, raters), with NaN where one gave none."""
    return np.column_stack([corpus.numbers(column) for column in recipe.targets[name] or [name]])


def average_ratings(ratings: Floats) -> Floats:
    """Average each item's ratings over the raters that it has."""
    return np.asarray(np.ma.masked_invalid(ratings).mean(axis=1).filled(np.nan))


def _take_emotion_coordinates(
    name: str, recipe: UtteranceRecipe, corpus: Dataset, findings: Findings
) -> Floats:
    emotions = corpus.column("emotion")
    alike = [column for column in corpus.column_names if name in RATINGS and RATINGS[name].search(column)]
    if alike and name not in recipe.places:
        findings.add_fault(
            "targets",
            f"the corpus has no column {name}, but it has {', '.join(alike)}. Name those that hold "
            f"ratings, as targets: {{{name}: [{', '.join(alike)}]}}. "
            f"To use the emotions' places, add places: {{{name}: {{}}}}.",
        )
    elif not any(emotions):
        findings.add_fault(
            "targets", f"the corpus has no column '{name}', nor emotions whose places could stand in."
        )
    findings.stop_on_faults()
    usual = dict(
        zip([recipe.neutral], look_up_coordinates(["neutral"], name, recipe.places).tolist(), strict=True)
    )
    values = look_up_coordinates(emotions, name, {name: usual | recipe.places.get(name, {})})
    unplaced = sorted(set(emotions[np.isnan(values)]) - {""})
    findings.add_notice(
        "targets",
        f"the corpus has no ratings of {name}, so it is learned from each emotion's place, from -1 to 1."
        + (f" There is no place for {', '.join(unplaced)}: see `places`." if unplaced else ""),
    )
    return values


class SavedModel(NamedTuple):
    """One system of a saved model, as a recipe uses it."""

    system: "UtteranceSystem"
    rate: int
    telephone: bool
    synthetic: bool
    key: str
    shares_speakers: bool | None = None  # with the tested items; None if that cannot be known


def read_saved_models(
    recipe: UtteranceRecipe, findings: Findings
) -> tuple[UtteranceRecipe, dict[str, SavedModel]]:
    """Open the saved models that a recipe names, by system. Also return the recipe at their rate."""
    saved = {}
    for name, keys in recipe.systems.items():
        if keys.saved:
            try:
                saved[name] = _open_saved_model(Path(keys.saved), keys)
            except InputError as error:
                findings.add_fault(f"systems.{name}", str(error))
    rates = {model.rate for model in saved.values()}
    if not recipe.can_take_rates(rates):
        findings.add_fault(
            "systems",
            f"a recipe has one rate, {recipe.audio.sample_rate} Hz, "
            f"and its saved models were trained at {' and '.join(map(str, sorted(rates)))} Hz",
        )
    findings.stop_on_faults()
    return (recipe.with_rate(*rates) if rates else recipe), saved


def _open_saved_model(folder: Path, keys: System) -> SavedModel:
    # Other recipes are planned without scikit-learn, whose import takes a second.
    from htkwrap.model.model import Model
    from htkwrap.model.storage import INDEX, find_model_folder
    from htkwrap.utterance.system import UtteranceSystem

    model = Model.load(folder)
    if (name := keys.system or next(iter(model.systems))) not in model.systems:
        raise InputError(f"{folder} has no system '{name}'. {suggest(name, model.systems)}")
    if not isinstance(system := model.systems[name], UtteranceSystem):
        raise InputError(f"{folder} holds a sequence model, and this recipe is for whole utterances.")
    if model.own_coding:
        raise InputError(f"{folder} was coded through a template's own settings, which cannot be repeated.")
    return SavedModel(
        system, model.rate, model.telephone, model.synthetic, digest_file(find_model_folder(folder) / INDEX)
    )


def _check_saved_model(
    name: str,
    model: SavedModel,
    recipe: UtteranceRecipe,
    corpus: Dataset,
    tasks: Mapping[str, Task],
    folds: Mapping[str, list[Fold]],
    findings: Findings,
) -> SavedModel:
    """Report what keeps a model from being tested on the corpus, and return it with `shares_speakers`."""
    from htkwrap.utterance.saved import choose_predictor, match_classes, refuse_training_audio

    where, adapts = f"systems.{name}", recipe.systems[name].adapt
    if corpus.rate != model.rate:
        findings.add_fault(
            where, f"the model needs audio at {model.rate} Hz, and the corpus fills {corpus.rate} Hz."
        )
    if model.synthetic:
        findings.add_notice(where, "this model was trained on synthetic speech.")
    if not model.system.record:
        findings.add_notice(
            where,
            "this model is too old to record all that it was trained on. "
            "Test it only on other people's speech.",
        )
    tests = [fold.test for protocol_folds in folds.values() for fold in protocol_folds]
    tested = np.unique(np.concatenate([np.zeros(0, np.int64), *tests]))
    try:
        refuse_training_audio(corpus, model.system.find_training_audio(corpus), tested)
        model = model._replace(shares_speakers=_shares_speakers(model, recipe, corpus.take(tested)))
        for normalisation in dict.fromkeys(protocol.normalisation for protocol in recipe.protocols.values()):
            for task in tasks.values():
                predictor = choose_predictor(model.system, task, normalisation)
                members = match_classes(predictor.labels, task.labels, task.class_of)
                unknown = [label for column, label in enumerate(task.labels) if not members[:, column].any()]
                if unknown and not adapts:
                    add_finding = findings.add_notice if members.any() else findings.add_fault
                    add_finding(
                        where,
                        f"the model never answers {', '.join(unknown)}: "
                        f"it knows {', '.join(predictor.labels)}. corpus.merge renames labels.",
                    )
    except InputError as error:
        findings.add_fault(where, str(error))
    return model


def _shares_speakers(model: SavedModel, recipe: UtteranceRecipe, tested: Dataset) -> bool | None:
    """Tell whether the model was trained on a tested speaker. Of equal names, only the user can say so."""
    if not (record := model.system.record):
        return None
    speakers = {utterance.speaker: utterance for utterance in tested.utterances}
    namesakes = [utterance for utterance in speakers.values() if record.has_name_of(utterance)]
    corpora = recipe.keyed_corpora
    for (key, source), name in zip(corpora.items(), name_corpora(list(corpora.values())), strict=True):
        names = [item.speaker for item in namesakes if len(corpora) == 1 or item.fields["corpus"] == name]
        if names and source.same_speakers is None:
            raise InputError(
                f"the saved model was trained on speakers with the names of some in {key}: {abridge(names)}. "
                f"Say whether they are the same people: give {key} the key same_speakers: true, or "
                "same_speakers: false. If they are, its score does not hold for new speakers."
            )
        if names and source.same_speakers:
            return True
    return False if record.knows_all_speakers and not tested.has_unknown_speaker.any() else None


def _choose_items(
    recipe: UtteranceRecipe, findings: Findings, utterances: list[Utterance], corpus: Corpus
) -> list[Utterance]:
    return draw_sample(
        _keep_if_in_a_task(recipe, findings, utterances, corpus), corpus.sample, recipe.seed, findings
    )


def _keep_if_in_a_task(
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
        wanted |= {spelling for emotion in named - present for spelling in list_spellings(emotion)}
    if others := sorted(present - wanted):
        # A label that is left over beside one that is missing is most likely the same emotion.
        report = findings.add_fault if named - present and recipe.corpora == [corpus] else findings.add_notice
        report(
            corpus.path,
            f"unmapped labels, which no task takes: {', '.join(others[:40])}. corpus.merge renames labels.",
        )
    for utterance in utterances:
        if utterance.emotion not in wanted:
            findings.exclude(utterance.id, f"no task takes {utterance.emotion}")
    return [utterance for utterance in utterances if utterance.emotion in wanted]


def make_class_task(name: str, recipe: UtteranceRecipe, corpus: Dataset, findings: Findings) -> Task:
    """Make the task of telling classes apart, each of which is one or more of the corpus's emotions."""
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
        findings.add_fault(where, f"the corpus has no '{emotion}'. {suggest(emotion, present)}")
    if unlearnable := sorted(set(emotions) - present - set(class_of)):
        findings.add_notice(
            where, f"the test corpus's {', '.join(unlearnable)} cannot be learnt, and is not tested."
        )
        for utterance in corpus.utterances:
            if utterance.emotion in unlearnable:
                findings.exclude(utterance.id, f"task {name} has no class for {utterance.emotion}")

    neutral = class_of.get(recipe.neutral)
    occurring = [
        label for label in classes if any(class_of.get(emotion) == label for emotion in set(emotions))
    ]
    labels = sorted(occurring, key=lambda label: label != neutral)
    if len(labels) < 2:
        findings.add_fault(
            where, f"a task needs two classes, and the corpus has only {', '.join(labels) or 'none'}"
        )
    elif (
        any(
            (full_system.classifier or recipe.classifier).stages == 2
            for full_system in recipe.full_systems.values()
            if not full_system.saved
        )
        and len(labels) > 2
        and neutral is None
    ):
        findings.add_fault(where, f"two stages need a class with the neutral emotion, '{recipe.neutral}'")
    truth = np.array(
        [labels.index(class_of[emotion]) if emotion in class_of else -1 for emotion in emotions], int
    )
    if corpus.held_out.any() and (truth[corpus.held_out] < 0).all():
        findings.add_fault(where, "the test corpus has none of its emotions")
    return Task(labels, truth, neutral, name, as_written)


@dataclass(frozen=True, eq=False)
class UtterancePlan:
    """A checked recipe for utterances, with its data, tasks and folds."""

    recipe: UtteranceRecipe
    reference: ReferenceData
    corpus: Dataset
    tasks: dict[str, Task]
    folds: dict[str, list[Fold]]  # by protocol
    side_inputs: SideInputs
    saved: dict[str, SavedModel]  # by system

    @property
    def final(self) -> Mask:
        """A mask of the items that the saved model learns from."""
        return select_final_items(self.recipe.protocols, self.folds, self.corpus)

    def digest_tests(self) -> dict[str, str]:
        """Digest the items, labels and folds of each test, by a name for messages."""
        ids, digests = self.corpus.column("id"), {}
        for (name, task), (protocol, folds) in product(self.tasks.items(), self.folds.items()):
            tested = [(fold.name, fold.test[task.taken[fold.test]]) for fold in folds]
            answers = task.answers
            digests[f"{name} under {protocol}"] = compute_digest(
                [[fold, ids[items], answers[items]] for fold, items in tested]
            )
        return digests

    @property
    def key(self) -> object:
        """What stands for the plan in a cache key."""
        smile = version("opensmile") if set(OPENSMILE) & self.recipe.used_measures else None
        saved = [model.key for model in self.saved.values()]
        talk = list_files(Path(self.recipe.threshold.audio)) if self.recipe.threshold else []
        versions = [read_version(file.path) for file in talk if file.is_audio]
        return [
            self.recipe,
            self.reference.key,
            self.corpus.key,
            self.side_inputs.key,
            smile,
            saved,
            versions,
        ]


def plan_utterances(recipe: UtteranceRecipe, findings: Findings) -> UtterancePlan:
    """Read a recipe's data, and make its tasks and folds. Whatever is amiss goes to `findings`."""
    check_installed(recipe.used_measures)
    recipe, saved = read_saved_models(recipe, findings)
    recipe, own_models = read_own_models(recipe, findings)
    takes_calls = bool(saved) and all(model.telephone for model in saved.values())
    recipe, datasets = read_datasets(
        recipe, partial(_choose_items, recipe, findings), findings, calls=takes_calls
    )
    if not all(map(len, datasets.values())):
        findings.stop_on_faults()
    corpus = join_corpora(recipe, datasets, findings)
    emotions = corpus.column("emotion")
    check_class_count(sorted(set(emotions)), "corpus", findings)
    check_size(recipe, len(recipe.reference.classes), findings)
    reference = read_reference(recipe, datasets, own_models, findings)
    streams = (recipe.features[name] for name in recipe.modelled_streams)
    frames = [(stream.htk_kind, getattr(stream, "dimensions", stream.width)) for stream in streams]
    check_training_files(recipe, list(recipe.reference.classes), frames, findings)

    folds = plan_protocols(recipe, corpus, findings)
    tasks = {name: make_class_task(name, recipe, corpus, findings) for name in recipe.tasks}
    tasks |= {name: make_target_task(name, recipe, corpus, findings) for name in recipe.targets}
    for name, task in tasks.items():
        _check_task(
            name, task, folds, findings, 0 if len(saved) == len(recipe.full_systems) else LEAST_EXAMPLES
        )
    if saved:
        tasks |= {
            name: _add_saved_classes(tasks[name], recipe, saved)
            for name, listed in recipe.tasks.items()
            if not listed
        }
    _check_neutral(recipe, corpus, folds, findings)
    _notice_overruled(recipe, findings)
    if recipe.threshold and not Path(recipe.threshold.audio).is_dir():
        findings.add_fault("threshold.audio", "expected a folder of recordings")
    if recipe.threshold and all(task.neutral is None for task in tasks.values()):
        findings.add_fault("threshold", f"no task has a class with the neutral emotion, '{recipe.neutral}'")
    saved = {
        name: _check_saved_model(name, model, recipe, corpus, tasks, folds, findings)
        for name, model in saved.items()
    }
    if (
        recipe.uses_svm
        and len(corpus) * (1 + (recipe.augment.copies if recipe.augment else 0)) > MOST_FOR_SVM
    ):
        findings.add_fault(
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


def _add_saved_classes(task: Task, recipe: UtteranceRecipe, saved: Mapping[str, SavedModel]) -> Task:
    """Give a task of all emotions the saved models' other classes too.

    An answer that no listener gave then counts as wrong, and an adapted model can still give it.
    """
    from htkwrap.utterance.saved import list_further_classes

    labels = list(task.labels)
    for model in saved.values():
        labels += list_further_classes(model.system, task._replace(labels=labels))
    return task._replace(
        labels=labels, neutral=task.neutral or (recipe.neutral if recipe.neutral in labels else None)
    )


def _check_task(
    name: str, task: Task, folds: Mapping[str, list[Fold]], findings: Findings, least: int
) -> None:
    """Check that every fold has `least` training examples of each class. A saved model needs none."""
    where = f"tasks.{name}" if task.labels else "targets"
    check_classes(
        where,
        task.labels,
        task.truth[:, None] == np.arange(len(task.labels)),
        least,
        folds,
        findings,
    )
    for protocol, protocol_folds in folds.items():
        if not any(task.taken[fold.test].any() for fold in protocol_folds):
            findings.add_fault(where, f"{protocol} tests none of its items")
        if (
            not (task.labels and least)
            and min(task.taken[fold.train].sum() for fold in protocol_folds) < LEAST_EXAMPLES
        ):
            findings.add_fault(where, f"a fold of {protocol} has too few values of {name} to train on")


def _check_neutral(
    recipe: UtteranceRecipe, corpus: Dataset, folds: Mapping[str, list[Fold]], findings: Findings
) -> None:
    emotions = corpus.column("emotion")
    if recipe.needs_neutral and recipe.neutral not in emotions:
        findings.add_fault(
            "corpus.neutral",
            "no neutral speech, which audio.level, adaptation, enrolment and own_neutral need: "
            f"no utterance is '{recipe.neutral}'. {suggest(recipe.neutral, set(emotions))}",
        )
    elif recipe.needs_neutral:
        check_classes(
            "corpus.neutral", [recipe.neutral], (emotions == recipe.neutral)[:, None], 1, folds, findings
        )


def _notice_overruled(recipe: UtteranceRecipe, findings: Findings) -> None:
    """Tell the user of a setting or a variant that can change nothing."""
    varied = [*recipe.sweep, *(key for changes in recipe.variants.values() for key in changes)]
    for key in ("measures", "classifier", "regressor"):
        is_varied = any(changed.partition(".")[0] == key for changed in varied)
        is_set = getattr(recipe, key) != UtteranceRecipe.model_fields[key].default
        if (
            (is_varied or is_set)
            and recipe.systems
            and all(getattr(system, key) for system in recipe.systems.values())
        ):
            findings.add_notice(
                key, f"every system has its own, so this is not used. Change systems.NAME.{key}."
            )
