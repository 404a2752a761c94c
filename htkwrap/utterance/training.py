"""An estimator for utterances with its measured data: tested on a fold, or trained as the final system."""

import json
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from htkwrap.classifiers.calibration import CalibratedPredictor
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.fitting import get_expert_weights
from htkwrap.classifiers.learning import get_active_steps, tuned
from htkwrap.classifiers.predictors import Bounded
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.errors import InputError
from htkwrap.data.augmentation import Augment, augmented
from htkwrap.data.dataset import Dataset
from htkwrap.data.tables.measures import in_order
from htkwrap.evaluation.folds import USUAL_COUNT, Fold, choose_enrolment
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.results import FoldResult
from htkwrap.evaluation.tasks import Task
from htkwrap.measures.base import Measure, SpeechMeasure, measures_in
from htkwrap.measures.conditions import recording_conditions
from htkwrap.measures.neutral import NeutralModel
from htkwrap.measures.speakers import LEAST_TO_NORMALISE, PerSpeaker, check_speakers, enrolled, normalised
from htkwrap.measures.table import Table
from htkwrap.runtime.context import current, each_of
from htkwrap.runtime.digests import digest
from htkwrap.utterance.saved import Saved, find_training_audio, refuse_training_audio
from htkwrap.utterance.system import TrainingRecord, UtteranceSystem

DRAWS = 4

NO_ITEMS = np.zeros(0, np.int64)


def families(table: Table) -> dict[tuple[str, str], Ints]:
    """The columns of each measure, and of each broad class or group, wherever there is more than one."""
    found: dict[tuple[str, str], Ints] = {}
    for kind, names in (
        ("measure", np.array([column.measure for column in table.columns])),
        ("class", np.array([column.phone_class for column in table.columns])),
    ):
        if len(set(names)) > 1:
            found |= {
                (kind, str(name)): np.flatnonzero(names == name) for name in dict.fromkeys(names) if name
            }
    return found


def without_each(
    scores: Callable[[Floats], Floats], table: Table, train: Ints, test: Ints, seed: int
) -> Ints:
    """(test rows, families, DRAWS): the decisions with a family's values drawn from the `train` rows."""
    random, decisions = np.random.default_rng(seed), []
    for columns in families(table).values():
        values = np.tile(table.values[test], (DRAWS, 1))
        values[:, columns] = table.values[
            np.ix_(train[random.integers(len(train), size=len(values))], columns)
        ]
        decisions.append(scores(values).argmax(axis=1) if len(test) else test)
    return np.array(decisions, int).reshape(len(decisions), DRAWS, len(test)).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class UtteranceTraining:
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
    pools: dict[str, Examples] = field(default_factory=dict)  # the latest, which the next fold may share

    @classmethod
    def of(
        cls,
        estimator: Any,
        corpus: Dataset,
        y: Any,
        seed: int,
        augment: Augment | None = None,
        values: Any = None,
        final: Mask | None = None,
    ) -> Self:
        final = ~corpus.held_out if final is None else final
        if values is not None:
            values = in_order(values, corpus, "values")
            if augment or not isinstance(values, Sized) or len(values) != len(corpus):
                raise InputError(
                    f"values need a row for each of the {len(corpus)} items, and rule out augment."
                )
        data, originals = augmented(corpus, augment, seed)
        measures, head, per_speaker = _parts(estimator) if values is None else ([], estimator, False)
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
            classifier=head,
            regressor=head if regressor is None else regressor,
            per_speaker=per_speaker,
            by_corpus=by_corpus,
        )

    @property
    def saved(self) -> UtteranceSystem | None:
        """The system that it starts from, if any."""
        return self.classifier.system if isinstance(self.classifier, Saved) else None

    @property
    def fitted_measures(self) -> Sequence[Measure]:
        return self.saved.measures if self.saved else self.measures

    @cached_property
    def table(self) -> Table:
        return Table.join(self.tables) if self.measures else self.tables[0]

    @cached_property
    def recorded(self) -> Floats | None:
        hears = any(isinstance(measure, SpeechMeasure) for measure in self.measures)
        return recording_conditions(self.data) if hears else None

    @cached_property
    def was_trained_on(self) -> Mask:
        """Which of the corpus's items the saved system has been trained on, if it starts from one."""
        return (
            find_training_audio(self.saved, self.corpus) if self.saved else np.zeros(len(self.corpus), bool)
        )

    def tester(self, task: Task, protocol: Protocol, explain: bool) -> Callable[[Fold], FoldResult]:
        """Make the function that trains and tests one fold. It refuses a saved model's training audio."""
        if not self.table.columns and (protocol.normalise or protocol.enrol):
            raise InputError("normalise and enrol need a pipeline that starts with measures, or values.")
        key = self._key([task, protocol, explain, self.recorded])
        was_trained_on = self.was_trained_on  # once, and not in each worker

        def test(fold: Fold) -> FoldResult:
            refuse_training_audio(self.corpus, was_trained_on, fold.test[task.taken[fold.test]])
            return self._run_fold(task, protocol, explain, key, fold)

        return test

    def system(
        self, tasks: Mapping[str, Task], title: str, neutral: str = "neutral", enrol: int = USUAL_COUNT
    ) -> UtteranceSystem:
        """With a decision for each task, for each way in which a speaker may be known."""
        corpus, final, _ = self.corpus, self.final, self.recorded  # before the workers start
        known = final & (corpus.column("speaker") != "") & bool(self.measures)
        enrolment = np.flatnonzero(known)[choose_enrolment(corpus.take(known), neutral, enrol, self.seed)]
        others = known & np.isin(corpus.people, corpus.people[enrolment])
        others[enrolment] = False
        # Standardising makes noise of a speaker who said little.
        talkative = (
            known
            & (
                pd.Series(corpus.people).groupby(corpus.people).transform("size") >= LEAST_TO_NORMALISE
            ).to_numpy()
        )
        ways = {
            "enrolled": others,
            "normalised": talkative if 2 * talkative.sum() > known.sum() else known,
            "plain": final,
        }  # the slowest first

        def decide(way: str) -> dict[str, CalibratedPredictor]:
            if not ways[way].any() or (self.saved and not getattr(self.saved, way)):
                return {}
            fold = Fold(
                way,
                np.flatnonzero(ways[way]),
                NO_ITEMS,
                NO_ITEMS,
                enrolment if way == "enrolled" else NO_ITEMS,
            )
            examples = {
                name: self._examples(self.table, task, way == "normalised", fold)
                for name, task in tasks.items()
            }
            if way != "plain" and not all(of_task.trainable for of_task in examples.values()):
                return {}
            own = {name: self._decision(task, examples[name], way, True)[0] for name, task in tasks.items()}
            # A saved system's targets stay, since its measures do.
            inherited = getattr(self.saved, way, {}).items()
            return own | {name: each for name, each in inherited if not each.labels and name not in own}

        decisions = dict(zip(ways, each_of(title, decide, list(ways)), strict=True))
        columns = [column.name for column in self.table.columns]
        digests = np.unique(corpus.marks[final])
        record = TrainingRecord.of(corpus.take(final))
        if self.saved:
            record = record.following(self.saved.record)
            if self.saved.training_digests is not None:
                digests = np.union1d(digests, self.saved.training_digests)
        measures = [measure.portable() for measure in self.fitted_measures]
        return UtteranceSystem(
            measures,
            columns,
            **decisions,
            training_digests=digests,
            record=record,
            per_speaker=self.per_speaker,
        )

    def from_audio(self, keeps: Callable[[Measure], bool] = lambda _: True) -> Self | None:
        """With those of its measures that new audio has, and that it `keeps`. None if there are none."""
        parts = [
            (measure.from_audio(), measure, table)
            for measure, table in zip(self.measures, self.tables, strict=False)
        ]
        kept = [
            (part, table if part is whole else part.measured(self.data))
            for part, whole, table in parts
            if part and keeps(part)
        ]
        if [part for part, _ in kept] == list(self.measures):
            return self
        return (
            replace(self, measures=[each for each, _ in kept], tables=[each for _, each in kept], pools={})
            if kept
            else None
        )

    def _run_fold(
        self, task: Task, protocol: Protocol, explain: bool, key: str | None, fold: Fold
    ) -> FoldResult:
        """Train on a fold and predict its test items, or take the result from the cache under `key`."""
        items = fold.test[task.taken[fold.test]]

        def compute() -> bytes:
            return json.dumps(self._answers(task, protocol, explain, fold, items), default=_plain).encode()

        if not len(items):
            return FoldResult(fold.name, items, {})
        found = json.loads(current().cache.data("fold", [key, fold], compute) if key else compute())
        return FoldResult(
            fold.name,
            items,
            {"truth": task.answers[items]} | found.pop("answers"),
            found.pop("choices"),
            found,
        )

    def _answers(
        self, task: Task, protocol: Protocol, explain: bool, fold: Fold, items: Ints
    ) -> dict[str, Any]:
        examples = self._examples(
            self._refitted(protocol, fold), task, protocol.normalise or self.per_speaker, fold
        )
        if task.labels and not self.saved:
            if (present := np.bincount(examples.truth, minlength=examples.classes) > 0).sum() < 2:
                raise InputError(f"Fold {fold.name} has only '{examples.answers[0]}' to train on.")
            if not present.all():
                examples = examples.regrouped(np.where(present, present.cumsum() - 1, -1))
        decision, choices = self._decision(task, examples, protocol.way, final=False)
        table, recorded = examples.table, self.recorded
        columns = decision(table.rows(items), None if recorded is None else recorded[items])
        probabilities = {
            f"p_{label}": columns.get(f"p_{label}", 0.0 * items).round(6) for label in task.labels
        }
        found = {
            "answers": {"predicted": columns["predicted"]} | probabilities,
            "choices": choices | get_expert_weights(decision.predictor, table),
            "blank": np.isnan(table.values[items]).all(axis=1)
            if table.columns
            else np.zeros(len(items), bool),
        }
        if explain and task.labels:
            found["without"] = without_each(decision.predictor.scores, table, examples.rows, items, self.seed)
        return found

    def _decision(
        self, task: Task, examples: Examples, way: str, final: bool
    ) -> tuple[CalibratedPredictor, dict[str, object]]:
        estimator, choices = tuned(self.classifier if task.labels else self.regressor, examples)
        if isinstance(estimator, Saved):
            estimator = estimator.facing(task, way)
            if not estimator.adapt:
                return estimator.ready(examples.pool.labels), choices
        kept = max(
            (fitted_measure.TRANSFER for fitted_measure in self.fitted_measures), default=Measure.TRANSFER
        )
        decision = CalibratedPredictor.fit(estimator, examples, task.neutral, self.recorded, kept, final)
        if task.from_places:
            decision = replace(decision, predictor=Bounded(decision.predictor, 1.0))
        return decision, choices

    def _refitted(self, protocol: Protocol, fold: Fold) -> Table:
        """With each measure that learns fitted on the fold alone."""
        if not any(measure.learns for measure in self.measures):
            return self.table
        training, tables = self.corpus.take(fold.train), list(self.tables)
        for place, measure in enumerate(self.measures):
            if measure.learns:
                whole = isinstance(measure, NeutralModel) and protocol.level_from == "corpus"
                keys = {"level_from": self.corpus.take(~self.corpus.held_out)} if whole else {}
                tables[place] = clone(measure).fit(training, self.y[fold.train], **keys).measured(self.data)
        return Table.join(tables)

    def _examples(self, table: Table, task: Task, normalise: bool, fold: Fold) -> Examples:
        key = digest([table is self.table or table.values, task, normalise, fold.enrolment])
        if (whole := self.pools.get(key)) is None:
            people = self.corpus.people[self.originals]
            table = normalised(table, self.data) if normalise else table
            if len(fold.enrolment):
                table = enrolled(table, people, table.take(fold.enrolment), people[fold.enrolment])
            related = self.corpus.related[self.originals]
            self.pools.clear()
            whole = self.pools[key] = Examples.of(
                table,
                task.truth[self.originals],
                task.labels,
                people,
                related,
                self.data.corpora,
                self.by_corpus,
            )
        taken = task.taken[self.originals]
        return Examples(
            whole.pool, np.flatnonzero(np.isin(self.originals, fold.train) & taken), fold.dev[taken[fold.dev]]
        )

    def _key(self, more: object) -> str | None:
        """All that a fold's result depends on. None if that is anyone else's code."""
        learning = [measure for measure in self.measures if measure.learns]
        try:
            estimators = digest(
                [
                    learning,
                    [each.fingerprint for each in learning],
                    self.classifier,
                    self.regressor,
                    self.y if learning else None,
                ]
            )
        except TypeError:
            return None
        if not self.table.columns or not all(each.fingerprint for each in learning):
            return None
        engine = [current().engine, current().templates]
        return digest(
            [
                estimators,
                self.table,
                self.data.key,
                self.corpus.related,
                self.per_speaker,
                self.by_corpus,
                self.seed,
                engine,
                more,
            ]
        )


def _parts(estimator: Any) -> tuple[list[Measure], Any, bool]:
    """The measures that it starts with, what follows them, and whether they are standardised by speaker."""
    if not isinstance(estimator, Pipeline) or len(steps := get_active_steps(estimator)) < 2:
        return [], estimator, False
    (_, first), *others = steps
    if not (measures := measures_in(first.measure if isinstance(first, PerSpeaker) else first)):
        return [], estimator, False
    return measures, Pipeline(others) if others[1:] else others[0][1], isinstance(first, PerSpeaker)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
