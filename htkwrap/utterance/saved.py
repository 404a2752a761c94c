"""A saved system in a new experiment: as it is, or moved towards new labels without its own corpora."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from htkwrap.classifiers.calibration import CalibratedPredictor
from htkwrap.classifiers.estimators import ClassLearner, Learner
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.linear import adapt_predictor
from htkwrap.classifiers.predictors import Predictor, Regrouped
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset
from htkwrap.data.pooling import spellings
from htkwrap.evaluation.tasks import Task
from htkwrap.measures.base import SpeechMeasure
from htkwrap.measures.table import Table
from htkwrap.utterance.system import UtteranceSystem

ALIKE = 0.05  # of the items: so many with a known name and length are no coincidence


class SavedMeasures(SpeechMeasure):
    """The measures of a saved `system`, as they were fitted. The other parameters are its `Model`'s."""

    def __init__(
        self, system: UtteranceSystem, rate: int, telephone: bool = False, synthetic: bool = False
    ) -> None:
        self.system = system
        self.rate = rate
        self.telephone = telephone
        self.synthetic = synthetic

    def table(self, data: Dataset) -> Table:
        if data.rate != self.rate:
            raise InputError(
                f"The saved model takes audio at {self.rate} Hz, and the data is at {data.rate} Hz."
            )
        return self.system.measure(data)


class Saved(Learner):
    def __init__(
        self, system: UtteranceSystem, adapt: bool = False, task: Task | None = None, way: str = "plain"
    ) -> None:
        self.system, self.adapt, self.task, self.way = system, adapt, task, way

    def facing(self, task: Task, way: str) -> Self:
        return type(self)(self.system, self.adapt, task, way)

    def ready(self, labels: Sequence[Any]) -> CalibratedPredictor:
        """The saved decision, among these classes only."""
        task = (self.task or Task([], np.zeros(0)))._replace(labels=list(labels))
        saved = ready_for(self.system, task, self.way)
        if not labels:
            return saved
        predictor = Regrouped(saved.predictor, members_of(saved.labels, labels, task.class_of))
        return replace(saved, predictor=predictor, labels=list(labels), neutral=task.neutral)

    def learn(self, examples: Examples) -> Predictor:
        ready = self.ready(examples.pool.labels).predictor
        known = ready.members.any(axis=0) if isinstance(ready, Regrouped) else np.ones(1, bool)
        return adapt_predictor(ready, np.asarray(known), examples) if self.adapt else ready


class SavedClassifier(ClassLearner, Saved):
    pass


class SavedRegressor(RegressorMixin, Saved):  # type: ignore[misc]
    def predict(self, X: ArrayLike) -> Floats:
        return self._scores(X)[:, 0]


def ready_for(system: UtteranceSystem, task: Task, way: str) -> CalibratedPredictor:
    """The target of the task's name; or of the system's sets of classes, the one that covers most of its."""
    decisions: Mapping[str, CalibratedPredictor] = getattr(system, way)
    if not decisions:
        raise InputError(f"the saved model has no decisions for {way} speakers.")
    if not task.labels:
        targets = {name: decision for name, decision in decisions.items() if not decision.labels}
        if task.name not in targets:
            raise InputError(
                f"the saved model has no target '{task.name}', but {', '.join(targets) or 'only classes'}."
            )
        return targets[task.name]

    def coverage(name: str) -> tuple[int, bool]:
        members = members_of(decisions[name].labels, task.labels, task.class_of)
        return int(members.any(axis=0).sum()), name == task.name

    if not (names := [name for name, decision in decisions.items() if decision.labels]):
        raise InputError(f"the saved model has no classes, only the targets {', '.join(decisions)}.")
    return decisions[max(names, key=coverage)]


def members_of(saved: Sequence[Any], labels: Sequence[Any], class_of: Mapping[str, str]) -> Mask:
    """(saved classes, labels): which belongs to which, in any of its spellings."""
    known = {str(label): label for label in labels} | dict(class_of)
    found = [
        next((known[each] for each in (str(name), *spellings(str(name)), "rest") if each in known), None)
        for name in saved
    ]
    return np.array([[own == label for label in labels] for own in found], bool).reshape(
        len(saved), len(labels)
    )


def find_training_audio(system: UtteranceSystem, data: Dataset) -> Mask:
    """Mark the items that the system was trained on, even if they were converted, renamed or cut since."""
    if system.training_digests is None:
        return np.zeros(len(data), bool)
    same_samples, same_name_and_length = np.isin(data.marks, system.training_digests).T
    is_no_coincidence = len(set(data.samples[same_name_and_length])) > max(2, ALIKE * len(data))
    is_known = same_samples | (same_name_and_length & is_no_coincidence)
    return np.asarray(is_known | system.record.find_audio(data) if system.record else is_known)


def refuse_training_audio(data: Dataset, was_trained_on: Mask, tested: Ints) -> None:
    """Raise an InputError if a saved system was trained on any of the `tested` items."""
    if len(items := tested[was_trained_on[tested]]):
        raise InputError(
            f"the saved model was trained on {len(items)} of the items that would test it, such as "
            f"{data.utterances[items[0]].origin}. Test it on other speech."
        )
