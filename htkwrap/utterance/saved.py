"""Uses a saved system in a new experiment: as it is, or adapted to new labels without its own corpora."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from htkwrap.classifiers.adapting import adapt_predictor
from htkwrap.classifiers.calibration import CalibratedPredictor
from htkwrap.classifiers.estimators import ClassLearner, Learner
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.predictors import Predictor, Regrouped
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.errors import InputError
from htkwrap.data.dataset import Dataset
from htkwrap.data.emotions import list_spellings
from htkwrap.evaluation.tasks import Task
from htkwrap.measures.base import SpeechMeasure
from htkwrap.measures.table import Table
from htkwrap.utterance.system import UtteranceSystem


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


class SavedLearner(Learner):
    """The classifier or regressor of a saved `system`.

    With `adapt`, fitting moves it towards the new labels.
    """

    def __init__(
        self,
        system: UtteranceSystem,
        adapt: bool = False,
        task: Task | None = None,
        normalisation: str = "plain",
    ) -> None:
        self.system, self.adapt, self.task, self.normalisation = system, adapt, task, normalisation

    def for_task(self, task: Task, normalisation: str) -> Self:
        """Return the same estimator, set to a task and to a way of making the speakers known."""
        return type(self)(self.system, self.adapt, task, normalisation)

    def get_predictor(self, labels: Sequence[Any]) -> CalibratedPredictor:
        """Return the saved predictor for the task, choosing among these classes only."""
        task = (self.task or Task([], np.zeros(0)))._replace(labels=list(labels))
        saved = choose_predictor(self.system, task, self.normalisation)
        if not labels:
            return saved
        predictor = Regrouped(saved.predictor, match_classes(saved.labels, labels, task.class_of))
        return replace(saved, predictor=predictor, labels=list(labels), neutral=task.neutral)

    def learn(self, examples: Examples) -> Predictor:
        saved = self.get_predictor(examples.pool.labels)
        if not self.adapt:
            return saved.predictor
        if not isinstance(saved.predictor, Regrouped):
            return adapt_predictor(saved.predictor, np.ones((1, 1)), examples)
        # The scores of the classes that it knows are centred, and scaled as for its probabilities.
        known = np.asarray(saved.predictor.members.any(axis=0))
        centring = np.diag(known) - np.outer(known, known) / max(known.sum(), 1)
        return adapt_predictor(
            saved.predictor, centring * (saved.confidence.factor if saved.confidence else 1), examples
        )


class SavedClassifier(ClassLearner, SavedLearner):
    """A saved system's classifier."""


class SavedRegressor(RegressorMixin, SavedLearner):  # type: ignore[misc]
    """A saved system's regressor."""

    def predict(self, X: ArrayLike) -> Floats:
        return self._compute_scores(X)[:, 0]


def choose_predictor(system: UtteranceSystem, task: Task, normalisation: str) -> CalibratedPredictor:
    """Choose a saved system's predictor for a task.

    It is the target of that name, or else the one whose classes cover the task best.
    """
    predictors: Mapping[str, CalibratedPredictor] = getattr(system, normalisation)
    if not predictors:
        raise InputError(f"the saved model has no classifier for {normalisation} speakers.")
    if not task.labels:
        targets = {name: predictor for name, predictor in predictors.items() if not predictor.labels}
        if task.name not in targets:
            raise InputError(
                f"the saved model has no target '{task.name}', but {', '.join(targets) or 'only classes'}."
            )
        return targets[task.name]

    def measure_coverage(name: str) -> tuple[int, bool]:
        members = match_classes(predictors[name].labels, task.labels, task.class_of)
        return int(members.any(axis=0).sum()), name == task.name

    if not (names := [name for name, predictor in predictors.items() if predictor.labels]):
        raise InputError(f"the saved model has no classes, only the targets {', '.join(predictors)}.")
    return predictors[max(names, key=measure_coverage)]


def list_further_classes(system: UtteranceSystem, task: Task) -> list[str]:
    """List the answers that a saved system can give, and that a task with some of its classes lacks."""
    with suppress(InputError):  # it has no classes, which the checks report
        saved = choose_predictor(system, task, "plain").labels
        if (members := match_classes(saved, task.labels, task.class_of)).any():
            return [label for label, matches in zip(saved, members, strict=True) if not matches.any()]
    return []


def match_classes(saved: Sequence[Any], labels: Sequence[Any], class_of: Mapping[str, str]) -> Mask:
    """Match the saved classes with the labels in any spelling, as a mask of (saved classes, labels)."""
    known = {str(label): label for label in labels} | dict(class_of)
    matches = [
        next(
            (
                known[spelling]
                for spelling in (str(name), *list_spellings(str(name)), "rest")
                if spelling in known
            ),
            None,
        )
        for name in saved
    ]
    return np.array([[match == label for label in labels] for match in matches], bool).reshape(
        len(saved), len(labels)
    )


def refuse_training_audio(data: Dataset, was_trained_on: Mask, tested: Ints) -> None:
    """Raise an InputError if a saved system was trained on any of the `tested` items."""
    if len(items := tested[was_trained_on[tested]]):
        raise InputError(
            f"the saved model was trained on {len(items)} of the items that would test it, such as "
            f"{data.utterances[items[0]].origin}. Test it on other speech."
        )
