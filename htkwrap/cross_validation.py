"""The one loop over folds, for any estimator and for classes, numbers and sequences."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from typing import Protocol as Interface

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_regressor

from htkwrap.corpora.augmentation import Augment
from htkwrap.corpora.dataset import Dataset, check_dataset, without_tested_audio
from htkwrap.errors import Findings, InputError
from htkwrap.evaluation.folds import Fold
from htkwrap.evaluation.planning import planned_folds, protocol_of
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.results import CrossValidation, Trial
from htkwrap.evaluation.tasks import Task
from htkwrap.runtime.context import each_of, using
from htkwrap.settings import checked
from htkwrap.utterance.measures.own import probing_once
from htkwrap.utterance.training import UtteranceTraining


class Testable(Interface):
    """An estimator with its data, and with whatever no fold changes computed once."""

    @property
    def corpus(self) -> Dataset: ...

    @property
    def seed(self) -> int: ...

    def tester(self, task: Any, protocol: Protocol, explain: bool) -> Callable[[Fold], Trial]:
        """What learns from a fold's training part alone, and answers for its test part."""


@using()  # so that all of its steps share one pool of workers
@probing_once()
def cross_validate(
    estimator: Any,
    data: Dataset,
    y: str | ArrayLike = "emotion",
    *,
    values: ArrayLike | None = None,
    augment: Mapping[str, Any] | None = None,
    seed: int | None = None,
    **keys: Any,
) -> CrossValidation:
    """Fits a fresh copy of `estimator` on each fold's training part, and scores its predictions on the rest.

    The estimator is given the items of `data`, as a pipeline that starts with a measure wants them; or else
    their rows of `values`, such as (items, measures). `y` is a column's name or has a value for each item;
    for a regressor these are numbers. A pandas index that looks like ids must hold every item's id, once.

    `keys` are those of a recipe's protocol, such as `split="random"`; by default each speaker is tested in
    turn. `augment` is as in a recipe. What `htkwrap.estimator` gives brings its recipe's own, and its seed.

    A search such as GridSearchCV tunes on the dev part if there is one, and else, unless it has a splitter
    of its own, on folds of the training speakers.
    """
    check_estimator(estimator)
    check_dataset(data)
    seed = seed_of(estimator, seed)
    protocol, findings = protocol_of(seed, keys or getattr(estimator, "protocol", None) or {}), Findings()
    task = task_of(estimator, data, y)
    strata = task.answers if task and task.labels else np.zeros(len(data))
    folds = planned_folds(protocol.split, protocol, data, strata, seed, "neutral", findings)
    estimator = clone(estimator)
    for key, reference in estimator.get_params().items():
        if isinstance(reference, Dataset):
            estimator.set_params(**{key: without_tested_audio(key, reference, [data], findings)})
    findings.stop_or_warn(stacklevel=4)
    training = training_of(estimator, data, task, seed, augment, values, protocol.apart)
    return tested(training, task, protocol, folds)


def tested(
    training: Testable,
    task: Task | None,
    protocol: Protocol,
    folds: Sequence[Fold],
    title: str = "Testing",
    explain: bool = False,
) -> CrossValidation:
    """`cross_validate`, once its arguments are checked. Sequences have no `task`: items bring timelines."""
    trials = each_of(title, training.tester(task, protocol, explain), folds)
    metric = "accuracy" if task is None else "uar" if task.labels else "ccc"
    emotions = {emotion for item in training.corpus.utterances for emotion in item.emotions}
    return CrossValidation(
        training.corpus, metric, task.labels if task else sorted(emotions), trials, training.seed
    )


def check_estimator(estimator: Any) -> None:
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("get_params", "predict")):
        raise InputError("estimator: expected one that predicts, as make_pipeline(VoiceStatistics(), SVC()).")


def task_of(estimator: Any, data: Dataset, y: str | ArrayLike) -> Task | None:
    if not hasattr(estimator, "timelines"):
        return Task.of(data, y, is_regressor(estimator))
    if not (isinstance(y, str) and y == "emotion"):
        raise InputError("y: a sequence recogniser learns from the items' own timelines.")
    return None


def seed_of(estimator: Any, seed: int | None) -> int:
    return getattr(estimator, "seed", 0) if seed is None else seed


def augment_of(estimator: Any, augment: Mapping[str, Any] | None) -> Augment | None:
    """By default the estimator's own."""
    keys = getattr(estimator, "augment", None) if augment is None else augment
    if keys and not isinstance(keys, Mapping | Augment):
        raise InputError('augment: expected the keys of a recipe, as {"noise": {"snr": [5, 25]}}.')
    return checked(Augment, **dict(keys)) if keys else None


def training_of(
    estimator: Any,
    data: Dataset,
    task: Task | None,
    seed: int,
    augment: Mapping[str, Any] | None = None,
    values: ArrayLike | None = None,
    apart: Sequence[str] = (),
) -> Any:
    copies = augment_of(estimator, augment)
    if task is None:
        if values is not None:
            raise InputError("values: a sequence recogniser hears the audio itself.")
        return clone(estimator).set_params(augment=copies, seed=seed).training(data, apart)
    return UtteranceTraining.of(estimator, data, task.answers, seed, copies, values)
