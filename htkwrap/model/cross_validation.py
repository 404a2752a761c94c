"""Tests an estimator on held-out folds. A recipe's run and the library both come through here."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone

from htkwrap.core.errors import Findings
from htkwrap.data.dataset import Dataset, check_dataset, drop_tested_audio
from htkwrap.evaluation.folds import Fold, make_protocol, plan_folds
from htkwrap.evaluation.results import CrossValidation
from htkwrap.evaluation.tasks import Task
from htkwrap.measures.own import probe_once
from htkwrap.model.preparation import (
    Training,
    check_estimator,
    get_neutral,
    get_seed,
    make_task,
    prepare_training,
)
from htkwrap.runtime.context import map_with_progress, using


@using()  # so that all of its steps share one pool of workers
@probe_once()
def cross_validate(
    estimator: Any,
    data: Dataset,
    y: str | ArrayLike | Task = "emotion",
    *,
    values: ArrayLike | None = None,
    augment: Mapping[str, Any] | None = None,
    seed: int | None = None,
    cv: Sequence[Fold] | None = None,
    explain: bool = False,
    title: str = "Testing",
    prepared: Training | None = None,
    **keys: Any,
) -> CrossValidation:
    """Fit a fresh copy of an estimator on each fold's training part, and score its predictions on the rest.

    A search such as GridSearchCV tunes on the dev part if there is one. Otherwise, unless it has a splitter
    of its own, it tunes on folds of the training speakers.

    Args:
        estimator: Any scikit-learn estimator, or a `SequenceRecogniser`. It is given the items of `data`, as
            a pipeline that starts with a measure wants them.
        data: The `Dataset`.
        y: A column's name, or a value for each item. For a regressor these are numbers. A pandas index that
            looks like ids must hold every item's id, once.
        values: A row for each item, such as (items, measures), which the estimator gets in place of the
            audio.
        augment: As in a recipe. What `htkwrap.estimator` gives brings its recipe's own.
        seed: Fixes the folds and the augmentation. By default it is the estimator's own, or else 0.
        cv: The folds themselves, as `Splits(...).folds(data)` lists them.
        explain: Whether to record how the predictions change without each family of measures, for a report.
        title: Names the work in the display of progress.
        prepared: For a run, which measures its corpus once for all of its tasks and protocols.
        keys: Those of a recipe's protocol, such as `split="random"`. By default each speaker is tested in
            turn.

    Returns:
        A `CrossValidation`, which has the predictions and the scores.

    >>> import htkwrap
    >>> from sklearn.pipeline import make_pipeline
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> pipeline = make_pipeline(htkwrap.VoiceStatistics(), htkwrap.Classifier("logistic"))
    >>> result = htkwrap.cross_validate(pipeline, data, split="speaker")
    >>> bool(result.scores.loc["uar", "value"] > result.scores.loc["chance", "value"])
    True
    """
    check_estimator(estimator)
    check_dataset(data)
    seed = get_seed(estimator, seed)
    protocol = make_protocol(seed, keys or getattr(estimator, "protocol", None) or {})
    task = make_task(estimator, data, y)
    findings = Findings()
    if cv is None:
        classes = task.answers if task and task.labels else None
        cv = plan_folds(
            protocol, data, seed, findings, classes, neutral=get_neutral(estimator, data), stratify=bool(task)
        )
    if not isinstance(y, Task):  # a recipe has checked its reference already
        estimator = _drop_tested_references(estimator, data, findings)
    findings.stop_or_warn(stacklevel=4)

    training = prepared or prepare_training(
        estimator, data, task, seed, augment, values=values, group_columns=protocol.group_columns
    )
    results = map_with_progress(title, training.make_tester(task, protocol, explain), cv)
    if task is None:
        emotions = sorted({emotion for item in data.utterances for emotion in item.emotions})
        return CrossValidation(data, "accuracy", emotions, results, seed)
    return CrossValidation(data, "uar" if task.labels else "ccc", task.labels, results, seed)


def _drop_tested_references(estimator: Any, data: Dataset, findings: Findings) -> Any:
    """Remove the audio of `data` from each dataset that the estimator holds, such as a neutral reference."""
    changes = {
        key: kept
        for key, reference in estimator.get_params().items()
        if isinstance(reference, Dataset)
        if (kept := drop_tested_audio(key, reference, [data], findings)) is not reference
    }
    return clone(estimator).set_params(**changes) if changes else estimator
