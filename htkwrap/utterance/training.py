"""Tests an estimator for utterances on folds, and trains the final system, measuring the data once."""

import json
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from htkwrap.classifiers.calibration import CalibratedPredictor
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.fitting import get_expert_weights
from htkwrap.classifiers.learning import get_active_steps, learn, tune_estimator
from htkwrap.classifiers.predictors import Bounded
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.errors import InputError
from htkwrap.data.augmentation import Augment, add_augmented_copies
from htkwrap.data.dataset import Dataset
from htkwrap.data.measure_tables import align_with_items
from htkwrap.data.utterance import parse_drawn
from htkwrap.evaluation.folds import USUAL_COUNT, Fold, Protocol, choose_enrolment
from htkwrap.evaluation.results import FoldResult
from htkwrap.evaluation.tasks import Task
from htkwrap.measures.base import Measure, SpeechMeasure, list_measures
from htkwrap.measures.conditions import measure_conditions
from htkwrap.measures.neutral import NeutralModel
from htkwrap.measures.speakers import (
    LEAST_TO_NORMALISE,
    PerSpeaker,
    add_enrolled_differences,
    check_speakers,
    normalise_by_speaker,
)
from htkwrap.measures.table import Table
from htkwrap.runtime.cache import compute_digest
from htkwrap.runtime.context import get_runtime, map_with_progress
from htkwrap.utterance.saved import SavedLearner, refuse_training_audio
from htkwrap.utterance.system import TrainingRecord, UtteranceSystem

DRAWS = 4

NO_ITEMS = np.zeros(0, np.int64)


def group_families(table: Table) -> dict[tuple[str, str], Ints]:
    """Group the columns by measure, and by broad class, wherever there is more than one.

    Each group is a family.
    """
    families: dict[tuple[str, str], Ints] = {}
    for kind, names in (
        ("measure", np.array([column.measure for column in table.columns])),
        ("class", np.array([column.phone_class for column in table.columns])),
    ):
        if len(set(names)) > 1:
            families |= {
                (kind, str(name)): np.flatnonzero(names == name) for name in dict.fromkeys(names) if name
            }
    return families


def predict_without_families(
    scores: Callable[[Floats], Floats], table: Table, train: Ints, test: Ints, seed: int
) -> Ints:
    """Predict the test rows with each family's values replaced by those of random training rows.

    The result is (test rows, families, DRAWS) of classes. It shows how much each family matters.
    """
    random, families = np.random.default_rng(seed), group_families(table).values()
    predictions = np.empty((len(test), len(families), DRAWS), int)
    for family, columns in enumerate(families):
        donors = train[random.integers(len(train), size=(DRAWS, len(test)))]
        for block in table.split_rows(np.arange(len(test))):
            values = np.tile(table.values[test[block]], (DRAWS, 1))
            values[:, columns] = table.values[np.ix_(donors[:, block].ravel(), columns)]
            predictions[block, family] = scores(values).argmax(axis=1).reshape(DRAWS, -1).T
    return predictions


@dataclass(frozen=True, eq=False)
class UtteranceTraining:
    """An estimator and its measured corpus, ready to be tested on any fold or trained as the final system."""

    corpus: Dataset
    data: Dataset  # the corpus, followed by its altered copies
    originals: Ints  # each item's original
    y: Any  # for a measure that learns from labels
    seed: int
    final: Mask  # the corpus's items that the final system learns from
    measures: Sequence[Measure]  # fitted on those; none if the estimator takes its input as it is
    tables: Sequence[Table]  # theirs, or that input
    classifier: Any  # what follows the measures
    regressor: Any
    per_speaker: bool
    by_corpus: bool  # inner folds hold out corpora
    latest_examples: dict[str, Examples] = field(
        default_factory=dict
    )  # the latest, which the next fold may share

    @classmethod
    def prepare(
        cls,
        estimator: Any,
        corpus: Dataset,
        y: Any,
        seed: int,
        augment: Augment | None = None,
        values: Any = None,
        final: Mask | None = None,
    ) -> Self:
        """Augment the corpus, fit the estimator's measures on its `final` items, and measure all of it.

        With `values`, those rows stand in for any measures.
        """
        final = ~corpus.held_out if final is None else final
        if values is not None:
            values = align_with_items(values, corpus, "values")
            if augment or not isinstance(values, Sized) or len(values) != len(corpus):
                raise InputError(
                    f"values need a row for each of the {len(corpus)} items, and rule out augment."
                )
        data, originals = add_augmented_copies(corpus, augment, seed)
        measures, last_steps, per_speaker = (
            _split_pipeline(estimator) if values is None else ([], estimator, False)
        )
        if per_speaker:
            check_speakers(corpus)
        measures = [clone(measure).fit(corpus.take(final), y[final]) for measure in measures]
        tables = [measure.measured(data) for measure in measures] or [
            Table.of(data if values is None else values)
        ]
        by_corpus = getattr(estimator, "hold_out", "") == "corpus"
        regressor = getattr(estimator, "for_targets", None)
        return cls(
            corpus=corpus,
            data=data,
            originals=originals,
            y=y,
            seed=seed,
            final=final,
            measures=measures,
            tables=tables,
            classifier=last_steps,
            regressor=last_steps if regressor is None else regressor,
            per_speaker=per_speaker,
            by_corpus=by_corpus,
        )

    @property
    def saved(self) -> UtteranceSystem | None:
        """The saved system that it starts from, if any."""
        return self.classifier.system if isinstance(self.classifier, SavedLearner) else None

    @property
    def fitted_measures(self) -> Sequence[Measure]:
        return self.saved.measures if self.saved else self.measures

    @cached_property
    def table(self) -> Table:
        """All measures side by side, with a row for each item and each altered copy."""
        return Table.join(self.tables) if self.measures else self.tables[0]

    @cached_property
    def conditions(self) -> Floats | None:
        """The recording conditions of each item, if any measure takes the audio."""
        uses_audio = any(isinstance(measure, SpeechMeasure) for measure in self.measures)
        return measure_conditions(self.data) if uses_audio else None

    @cached_property
    def was_trained_on(self) -> Mask:
        """Which of the corpus's items the saved system has been trained on, if it starts from one."""
        return self.saved.find_training_audio(self.corpus) if self.saved else np.zeros(len(self.corpus), bool)

    @cached_property
    def is_drawn(self) -> Mask:
        """Which of the corpus's items are a random sample. Only the adapting of a saved system asks."""
        items = self.corpus.utterances
        return np.array(
            [bool(self.saved) and parse_drawn(item.fields.get("drawn", ""), item.origin) for item in items]
        )

    def make_tester(
        self, task: Task | None, protocol: Protocol, explain: bool
    ) -> Callable[[Fold], FoldResult]:
        """Make the function that trains and tests one fold. It refuses a saved model's training audio."""
        assert task, "only sequences have none"
        if not self.table.columns and (protocol.normalise or protocol.enrol):
            raise InputError("normalise and enrol need a pipeline that starts with measures, or values.")
        key = self._make_cache_key([task, protocol, explain, self.conditions])
        was_trained_on = self.was_trained_on  # once, and not in each worker

        def test(fold: Fold) -> FoldResult:
            refuse_training_audio(self.corpus, was_trained_on, fold.test[task.taken[fold.test]])
            return self._run_fold(task, protocol, explain, key, fold)

        return test

    def fit_system(
        self, tasks: Mapping[str, Task], title: str, neutral: str = "neutral", enrol: int = USUAL_COUNT
    ) -> UtteranceSystem:
        """Fit the final system: for each task, a predictor for plain, normalised and enrolled speakers.

        A speaker is enrolled with `enrol` items of the `neutral` emotion.
        """
        folds = self._plan_final_folds(neutral, enrol)
        fit = partial(self._fit_final_predictors, tasks, self.conditions)
        predictors = dict(
            zip((fold.name for fold in folds), map_with_progress(title, fit, folds), strict=True)
        )
        digests = np.unique(self.corpus.marks[self.final])
        record = TrainingRecord.from_dataset(self.corpus.take(self.final))
        if self.saved:
            record = record.add_earlier(self.saved.record)
            if self.saved.training_digests is not None:
                digests = np.union1d(digests, self.saved.training_digests)
        return UtteranceSystem(
            measures=[measure.portable() for measure in self.fitted_measures],
            columns=[column.name for column in self.table.columns],
            **predictors,
            training_digests=digests,
            record=record,
            per_speaker=self.per_speaker,
        )

    def _plan_final_folds(self, neutral: str, enrol: int) -> list[Fold]:
        """Choose the training items of each set of predictors. The slowest to fit comes first."""
        corpus = self.corpus
        has_speaker = self.final & (corpus.column("speaker") != "") & bool(self.measures)
        chosen = choose_enrolment(corpus.take(has_speaker), neutral, enrol, self.seed)
        enrolment = np.flatnonzero(has_speaker)[chosen]
        enrolled = has_speaker & np.isin(corpus.people, corpus.people[enrolment])
        enrolled[enrolment] = False
        # Standardising makes noise of a speaker who said little, but most of the corpus must remain.
        items_of_speaker = pd.Series(corpus.people).groupby(corpus.people).transform("size").to_numpy()
        said_enough = has_speaker & (items_of_speaker >= LEAST_TO_NORMALISE)
        most_said_enough = said_enough.sum() > has_speaker.sum() / 2
        return [
            Fold("enrolled", np.flatnonzero(enrolled), NO_ITEMS, enrolment=enrolment),
            Fold("normalised", np.flatnonzero(said_enough if most_said_enough else has_speaker), NO_ITEMS),
            Fold("plain", np.flatnonzero(self.final), NO_ITEMS),
        ]

    def _fit_final_predictors(
        self, tasks: Mapping[str, Task], conditions: Floats | None, fold: Fold
    ) -> dict[str, CalibratedPredictor]:
        """Fit each task's predictor on one of the final folds. There are none if it has too few items."""
        normalisation = fold.name
        inherited = getattr(self.saved, normalisation, {})
        if not len(fold.train) or (self.saved and not inherited):
            return {}
        normalise = normalisation == "normalised"
        examples = {
            name: self._make_examples(self.table, task, normalise, fold) for name, task in tasks.items()
        }
        # Too few of a class in this fold is judged below.
        examples = {
            name: self._drop_absent_classes(of_task, np.flatnonzero(tasks[name].taken))
            for name, of_task in examples.items()
        }
        if normalisation != "plain" and not all(of_task.trainable for of_task in examples.values()):
            return {}
        predictors = {}
        for name, task in tasks.items():
            predictors[name], _ = self._fit_predictor(
                task, examples[name], normalisation, conditions, final=True
            )
        # A saved system's targets stay, since its measures do.
        targets = {name: saved for name, saved in inherited.items() if not saved.labels and name not in tasks}
        return predictors | targets

    def keep_audio_measures(self, keeps: Callable[[Measure], bool] = lambda _: True) -> Self | None:
        """Keep the measures that new audio has, and that `keeps` accepts. Return None if none is left."""
        measures, tables = [], []
        for whole, table in zip(self.measures, self.tables, strict=False):
            if (part := whole.from_audio()) and keeps(part):
                measures.append(part)
                tables.append(table if part is whole else part.measured(self.data))
        if measures == list(self.measures):
            return self
        return replace(self, measures=measures, tables=tables, latest_examples={}) if measures else None

    def _run_fold(
        self, task: Task, protocol: Protocol, explain: bool, key: str | None, fold: Fold
    ) -> FoldResult:
        """Train on a fold and predict its test items, or take the result from the cache under `key`."""
        items = fold.test[task.taken[fold.test]]

        def compute() -> bytes:
            return json.dumps(
                self._predict_fold(task, protocol, explain, fold, items), default=_to_json
            ).encode()

        if not len(items):
            return FoldResult(fold.name, items, {})
        result = json.loads(get_runtime().cache.data("fold", [key, fold], compute) if key else compute())
        answers = {"truth": task.answers[items]} | result.pop("answers")
        return FoldResult(fold.name, items, answers, choices=result.pop("choices"), details=result)

    def _predict_fold(
        self, task: Task, protocol: Protocol, explain: bool, fold: Fold, items: Ints
    ) -> dict[str, Any]:
        """Fit on a fold's training part, and return what it predicts for the `items`, and what it chose."""
        examples = self._make_examples(
            self._measure_for_fold(protocol, fold), task, protocol.normalise or self.per_speaker, fold
        )
        if task.labels and not self.saved and len(set(examples.truth.tolist())) < 2:
            raise InputError(f"Fold {fold.name} has only '{examples.answers[0]}' to train on.")
        examples = self._drop_absent_classes(examples, examples.rows)
        table, conditions = examples.table, self.conditions
        calibrated, choices = self._fit_predictor(
            task, examples, protocol.normalisation, conditions, final=False
        )
        columns = calibrated.predict(table, items, conditions)
        probabilities = {
            f"p_{label}": columns.get(f"p_{label}", 0.0 * items).round(6) for label in task.labels
        }
        result = {
            "answers": {"predicted": columns["predicted"]} | probabilities,
            "choices": choices | get_expert_weights(calibrated.predictor, table),
            "blank": table.is_blank[items],
        }
        if explain and task.labels:
            result["without"] = predict_without_families(
                calibrated.predictor.compute_scores, table, examples.rows, items, self.seed
            )
        return result

    def _drop_absent_classes(self, examples: Examples, rows: Ints) -> Examples:
        """Drop the classes that these rows of the pool lack, unless a saved system knows them already."""
        if self.saved or not examples.classes:
            return examples
        present = np.bincount(examples.pool.truth[rows], minlength=examples.classes) > 0
        return (
            examples
            if present.all()
            else examples.renumber_classes(np.where(present, present.cumsum() - 1, -1))
        )

    def _fit_predictor(
        self, task: Task, examples: Examples, normalisation: str, conditions: Floats | None, final: bool
    ) -> tuple[CalibratedPredictor, dict[str, object]]:
        """Tune, fit and calibrate the estimator. Return it as a predictor, with what the tuning chose."""
        estimator, choices = tune_estimator(self.classifier if task.labels else self.regressor, examples)
        if isinstance(estimator, SavedLearner):
            estimator = estimator.for_task(task, normalisation)
            if not estimator.adapt:
                return estimator.get_predictor(examples.pool.labels), choices
        transfer = max((measure.TRANSFER for measure in self.fitted_measures), default=Measure.TRANSFER)
        calibrated = CalibratedPredictor.fit(
            partial(learn, estimator), examples, task.neutral, conditions, transfer, final
        )
        if task.from_coordinates:
            calibrated = replace(calibrated, predictor=Bounded(calibrated.predictor, 1.0))
        return calibrated, choices

    def _measure_for_fold(self, protocol: Protocol, fold: Fold) -> Table:
        """Return the table of measures. Those that learn are fitted on the fold's training part alone."""
        if not any(measure.learns for measure in self.measures):
            return self.table
        training, tables = self.corpus.take(fold.train), list(self.tables)
        for index, measure in enumerate(self.measures):
            if measure.learns:
                uses_test_level = isinstance(measure, NeutralModel) and protocol.level_from == "corpus"
                keys = {"level_from": self.corpus.take(~self.corpus.held_out)} if uses_test_level else {}
                tables[index] = clone(measure).fit(training, self.y[fold.train], **keys).measured(self.data)
        return Table.join(tables)

    def _make_examples(self, table: Table, task: Task, normalise: bool, fold: Fold) -> Examples:
        """Make a fold's training examples, with the measures normalised or enrolled as it asks."""
        key = compute_digest([table is self.table or table.values, task, normalise, fold.enrolment])
        if (whole := self.latest_examples.get(key)) is None:
            people = self.corpus.people[self.originals]
            table = normalise_by_speaker(table, self.data) if normalise else table
            if len(fold.enrolment):
                table = add_enrolled_differences(
                    table, people, table.take(fold.enrolment), people[fold.enrolment]
                )
            related = self.corpus.related[self.originals]
            self.latest_examples.clear()
            truth = task.truth[self.originals]
            whole = Examples.from_arrays(
                table, truth, task.labels, people, related, self.data.corpora, self.by_corpus
            )
            if self.saved:
                drawn = np.flatnonzero(self.is_drawn[self.originals])
                whole = replace(whole, pool=replace(whole.pool, drawn=drawn, least_of_class=0))
            self.latest_examples[key] = whole
        taken = task.taken[self.originals]
        return Examples(
            whole.pool, np.flatnonzero(np.isin(self.originals, fold.train) & taken), fold.dev[taken[fold.dev]]
        )

    def _make_cache_key(self, more: object) -> str | None:
        """Digest all that a fold's result depends on. Return None if that includes anyone else's code."""
        learning = [measure for measure in self.measures if measure.learns]
        try:
            estimators = compute_digest(
                [
                    learning,
                    [measure.fingerprint for measure in learning],
                    self.classifier,
                    self.regressor,
                    self.y if learning else None,
                ]
            )
        except TypeError:
            return None
        if not self.table.columns or not all(measure.fingerprint for measure in learning):
            return None
        engine = [get_runtime().engine, get_runtime().templates]
        return compute_digest(
            [
                estimators,
                self.table,
                self.data.key,
                self.corpus.related,
                self.per_speaker,
                self.by_corpus,
                self.is_drawn,
                self.seed,
                engine,
                more,
            ]
        )


def _split_pipeline(estimator: Any) -> tuple[list[Measure], Any, bool]:
    """Split off the measures that an estimator starts with.

    Also tell whether they are standardised by speaker.
    """
    if not isinstance(estimator, Pipeline) or len(steps := get_active_steps(estimator)) < 2:
        return [], estimator, False
    (_, first), *others = steps
    if not (measures := list_measures(first.measure if isinstance(first, PerSpeaker) else first)):
        return [], estimator, False
    return measures, Pipeline(others) if others[1:] else others[0][1], isinstance(first, PerSpeaker)


def _to_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
