"""Brings an estimator and its data together, for both `cross_validate` and `Model.fit`.

Preparing measures every item once. What comes of it, a `Training`, can then be tested on any fold or trained
as the final system.
"""

from collections.abc import Mapping, Sequence
from typing import Any
from warnings import warn

from numpy.typing import ArrayLike
from sklearn.base import clone, is_regressor

from htkwrap.classifiers.learning import is_search
from htkwrap.core.arrays import Mask
from htkwrap.core.errors import InputError
from htkwrap.core.settings import parse_settings
from htkwrap.data.augmentation import Augment
from htkwrap.data.dataset import Dataset
from htkwrap.evaluation.tasks import Task
from htkwrap.model.storage import is_storable
from htkwrap.sequence.recogniser import SequenceRecogniser, SequenceSearch, SequenceTraining
from htkwrap.utterance.saved import SavedMeasures
from htkwrap.utterance.training import UtteranceTraining

Training = UtteranceTraining | SequenceTraining | SequenceSearch


def prepare_training(
    estimator: Any,
    data: Dataset,
    task: Task | None,
    seed: int,
    augment: Mapping[str, Any] | None = None,
    *,
    values: ArrayLike | None = None,
    group_columns: Sequence[str] = (),
    subset: Mask | None = None,
) -> Training:
    """Measure the data for an estimator of either kind.

    Sequences have no `task`, since their items bring timelines. Items that differ in one of the
    `group_columns` are never spliced together. The final system learns from the `subset`, by default all
    but a test corpus.
    """
    copies = get_augment(estimator, augment)
    if task:
        return UtteranceTraining.prepare(estimator, data, task.answers, seed, copies, values, final=subset)
    if values is not None:
        raise InputError("values: a sequence recogniser hears the audio itself.")
    if is_search(estimator):
        return SequenceSearch(
            clone(estimator).set_params(estimator__augment=copies, estimator__seed=seed), data
        )
    recogniser: SequenceRecogniser = clone(estimator).set_params(augment=copies, seed=seed)
    return recogniser.training(data, group_columns)


def check_estimator(estimator: Any) -> None:
    """Refuse anything that is not a scikit-learn estimator which predicts."""
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("get_params", "predict")):
        raise InputError("estimator: expected one that predicts, as make_pipeline(VoiceStatistics(), SVC()).")


def make_task(estimator: Any, data: Dataset, y: str | ArrayLike | Task) -> Task | None:
    """Make the task that `y` describes: classes, or numbers for a regressor. Sequences have none."""
    if not isinstance(_unwrap_sequence_search(estimator), SequenceRecogniser):
        return (
            y
            if isinstance(y, Task)
            else Task.from_target(data, y, is_regressor(estimator), get_neutral(estimator, data))
        )
    if not (isinstance(y, str) and y == "emotion"):
        raise InputError("y: a sequence recogniser learns from the items' own timelines.")
    return None


def make_tasks(estimator: Any, data: Dataset, y: str | ArrayLike | Mapping[str, Task]) -> Mapping[str, Task]:
    """Make the named tasks that a model is trained for."""
    if not isinstance(y, Mapping):
        task = make_task(estimator, data, y)
        y = {y if isinstance(y, str) else "y": task} if task else {}
    elif not y or not all(isinstance(task, Task) for task in y.values()):
        raise InputError("y: expected a column's name, or a value for each item.")
    for task in y.values():
        if len(task.labels) == 1:
            raise InputError(f"There is only '{task.labels[0]}' to train on.")
    return y


def get_seed(estimator: Any, seed: int | None) -> int:
    """Return the seed that was given, or else the estimator's own."""
    return getattr(_unwrap_sequence_search(estimator), "seed", 0) if seed is None else seed


def get_neutral(estimator: Any, data: Dataset) -> str:
    """Return the emotion that counts as neutral speech: the data's, or else the estimator's."""
    return getattr(estimator, "neutral_emotion", "neutral") if data.neutral == "neutral" else data.neutral


def get_augment(estimator: Any, augment: Mapping[str, Any] | None) -> Augment | None:
    """Return the augmentation that was given, or else the estimator's own, as checked settings."""
    keys = getattr(_unwrap_sequence_search(estimator), "augment", None) if augment is None else augment
    if keys and not isinstance(keys, Mapping | Augment):
        raise InputError('augment: expected the keys of a recipe, as {"noise": {"snr": [5, 25]}}.')
    return parse_settings(Augment, **dict(keys)) if keys else None


def _unwrap_sequence_search(estimator: Any) -> Any:
    """Return the sequence recogniser that a search tunes, or else the estimator itself."""
    inner = estimator.estimator if is_search(estimator) else None
    return inner if isinstance(inner, SequenceRecogniser) else estimator


def is_savable(measure: object) -> bool:
    """Tell whether a saved model can hold a fitted measure. It cannot hold the user's own code."""
    return isinstance(measure, SavedMeasures) or is_storable(measure)


def keep_usable_measures(training: UtteranceTraining, savable: bool) -> UtteranceTraining:
    """Drop the measures that need more than audio, and with `savable` those that hold the user's code."""
    kept = training.keep_audio_measures(is_savable) if savable else training.keep_audio_measures()
    if not kept:
        raise InputError("A model takes only audio, and none of these measures comes from it alone.")
    if kept is not training and not savable:
        warn("A model takes only audio, so it does without tables and phone accuracy.", stacklevel=3)
    return kept
