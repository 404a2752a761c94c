"""The one class that fits, saves, loads and applies a model, for either kind of estimator."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any, Self
from warnings import warn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from htkwrap.core.arrays import Mask
from htkwrap.core.errors import InputError, suggestion
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.evaluation.folds import USUAL_COUNT
from htkwrap.evaluation.tasks import Task
from htkwrap.formats.files import Location, as_path
from htkwrap.formats.results import any_file_names
from htkwrap.model import storage
from htkwrap.model.predictions import Options, found_in, table_of
from htkwrap.model.preparation import (
    check_estimator,
    get_augment,
    get_neutral,
    get_seed,
    make_task,
    prepare_training,
)
from htkwrap.model.summary import summary_of
from htkwrap.recordings.inputs import Audio, list_inputs
from htkwrap.runtime.context import current, scratch_cache, using
from htkwrap.runtime.workers import single_threaded
from htkwrap.sequence.system import SequenceSystem
from htkwrap.utterance.saved import SavedMeasures
from htkwrap.utterance.system import UtteranceSystem
from htkwrap.utterance.training import UtteranceTraining

ONLY_SYSTEM = "model"  # the name of the system that `fit` makes


def is_savable(measure: object) -> bool:
    """Tell whether a saved model can hold a fitted measure. It cannot hold the user's own code."""
    return isinstance(measure, SavedMeasures) or storage.is_storable(measure)


@stored("model", "rate synthetic own_coding systems telephone")
@dataclass(eq=False, repr=False)
class Model:
    """An estimator, trained for use on new recordings: with calibrated probabilities, and speech detection.

    `Model(estimator).fit(data)` makes one, and `Model.load` opens one that `save` or a run wrote.
    """

    estimator: Any = None
    _: KW_ONLY
    systems: dict[str, UtteranceSystem | SequenceSystem] = field(default_factory=dict)
    rate: int = 0
    synthetic: bool = False
    own_coding: bool = False  # a template coded otherwise than the recipe says
    telephone: bool = False  # it was also trained on the telephone band
    sealed: bool = True  # format 1 has no digest of its structure, so damage may show only in use

    def __repr__(self) -> str:
        return (
            f"<Model: {', '.join(self.systems)}, at {self.rate} Hz>"
            if self.systems
            else "<Model: not fitted>"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Once it is fitted, without the estimator, whose reference names files of this machine."""
        return vars(self) | ({"estimator": None} if self.systems else {})

    def fit(
        self,
        data: Dataset,
        y: str | ArrayLike | Mapping[str, Task] = "emotion",
        *,
        augment: Mapping[str, Any] | None = None,
        seed: int | None = None,
        subset: Mask | None = None,
        savable: bool = False,
        title: str = "Training",
    ) -> Self:
        """Train the estimator on `data`, and return this model. Its task is named after `y`.

        `y`, `augment`, `seed` and `title` are as for `cross_validate`; a run gives its tasks by name.
        `subset` marks the items to train on, by default all. Measures that need more than audio are left out.
        With `savable`, so are those that hold your own code.
        """
        check_estimator(self.estimator)
        check_dataset(data)
        seed = get_seed(self.estimator, seed)
        subset = ~data.held_out if subset is None else np.asarray(subset)
        if subset.dtype != bool or subset.shape != (len(data),) or not subset.any():
            raise InputError(f"subset: expected a mask of {len(data)} items, with some True.")
        tasks = self._make_tasks(data, y)
        with using(), single_threaded():
            any_task = next(iter(tasks.values()), None)
            training = prepare_training(self.estimator, data, any_task, seed, augment, subset=subset)
            if tasks:
                system = self._fit_utterances(training, tasks, savable, title)
            else:
                with current().progress.task(title, 1):
                    system = training.system(subset)[0]
        self.systems = {ONLY_SYSTEM: system}
        self.rate = data.rate
        # A model that is adapted stays what it was.
        origins = [step for step in getattr(training, "measures", ()) if isinstance(step, SavedMeasures)]
        copies = get_augment(self.estimator, augment)
        self.telephone = bool(copies and copies.telephone) or any(origin.telephone for origin in origins)
        self.synthetic = any(origin.synthetic for origin in origins)
        return self

    def _make_tasks(self, data: Dataset, y: str | ArrayLike | Mapping[str, Task]) -> Mapping[str, Task]:
        if isinstance(y, Mapping):
            if not y or not all(isinstance(task, Task) for task in y.values()):
                raise InputError("y: expected a column's name, or a value for each item.")
            return y
        task = make_task(self.estimator, data, y)
        return {y if isinstance(y, str) else "y": task} if task else {}

    def _fit_utterances(
        self, training: UtteranceTraining, tasks: Mapping[str, Task], savable: bool, title: str
    ) -> UtteranceSystem:
        audible = training.from_audio(is_savable) if savable else training.from_audio()
        if not audible:
            raise InputError("A model takes only audio, and none of these measures comes from it alone.")
        if audible is not training and not savable:
            warn("A model takes only audio, so it does without tables and phone accuracy.", stacklevel=3)
        for task in tasks.values():
            if len(task.labels) == 1:
                raise InputError(f"There is only '{task.labels[0]}' to train on.")
        neutral = get_neutral(self.estimator, training.corpus)
        return audible.system(tasks, title, neutral, getattr(self.estimator, "enrol", USUAL_COUNT))

    @classmethod
    def join(cls, models: Mapping[str, "Model"]) -> Self:
        """Gather fitted models of one rate into one, with a system under the name of each."""
        return cls(
            systems={name: model.systems[ONLY_SYSTEM] for name, model in models.items()},
            rate=next(iter(models.values())).rate,
            synthetic=any(model.synthetic for model in models.values()),
            telephone=all(model.telephone for model in models.values()),
        )

    def predict(
        self,
        audio: Audio,
        *,
        rate: int | None = None,
        system: str | None = None,
        scan: bool = False,
        turns: Location | None = None,
        tiers: str | Sequence[str] = (),
        normalise: bool = False,
        one_speaker: bool = False,
        enrol: Audio | None = None,
        jobs: int | None = None,
        device: str | None = None,
    ) -> pd.DataFrame:
        """For files, folders, tables that list files, a Dataset, or arrays of mono samples at `rate` Hz.

        `audio` is one of these or several. A file that cannot be used has a row that says why, under
        `problem`. An array's `file` is `array 1` and so on. A DataFrame's paths start from the working
        folder. `turns` is a file that says who speaks when, or a folder with one for each recording.
        `tiers` names its tiers that hold people's turns. `jobs` and `device` are as for `using`.
        """
        return self._apply(
            audio,
            by=None,
            rate=rate,
            system=system,
            scan=scan,
            turns=turns,
            tiers=tiers,
            normalise=normalise,
            one_speaker=one_speaker,
            enrol=enrol,
            jobs=jobs,
            device=device,
        )[0]

    def summarise(
        self, audio: Audio, *, by: str | Sequence[str] = (), **options: Any
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The predictions, and their summary for each file and speaker. `options` are those of `predict`.

        `by` names columns of the table or the turns, by which the summary's rows are split further.
        """
        return self._apply(audio, [by] if isinstance(by, str) else list(by), **options)

    def _apply(
        self,
        audio: Audio,
        by: Sequence[str] | None,
        rate: int | None = None,
        system: str | None = None,
        scan: bool = False,
        turns: Location | None = None,
        tiers: str | Sequence[str] = (),
        normalise: bool = False,
        one_speaker: bool = False,
        enrol: Audio | None = None,
        jobs: int | None = None,
        device: str | None = None,
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        name = system or next(iter(self._fitted))
        if name not in self.systems:
            raise InputError(f"The model has no system '{name}'. {suggestion(name, self.systems)}")
        if self.own_coding:
            raise InputError(
                "The model was coded through a template's own settings, which predict cannot repeat."
            )
        if self.synthetic:
            current().progress.say("This model was trained on synthetic speech.")
        damage = nullcontext() if self.sealed else storage.damage_in(name)
        with (
            using(jobs=jobs, engine="builtin", device=device),
            single_threaded(),
            scratch_cache(),
            any_file_names(),
            damage,
        ):
            options = Options(
                scan=scan,
                turns=None if turns is None else as_path(turns),
                tiers=[tiers] if isinstance(tiers, str) else list(tiers),
                normalise=normalise,
                one_speaker=one_speaker,
                enrolment=[] if enrol is None else list_inputs(enrol, rate),
                by=by,
                rate=self.rate,
                telephone=self.telephone,
            )
            found = found_in(list_inputs(audio, rate), self.systems[name], options)
            table = table_of(found, self.systems[name], name, bool(options.turns))
            summary = (
                summary_of(found, self.systems[name], options) if options.summary else table.iloc[:0, :0]
            )
        if isinstance(used := self.systems[name], SequenceSystem):
            table.attrs["arousal"] = "speaking_rate" if used.space.arousals is None else "places"
        # With headings of the caller's own kind of string.
        return table.set_axis(list(table), axis=1), summary.set_axis(list(summary), axis=1)

    def save(self, folder: str | PathLike[str]) -> None:
        """As plain arrays, into a folder that is new or holds an earlier model."""
        if not storage.is_storable(self._fitted):
            raise InputError(
                "A saved model holds no code, and this one has a function or an estimator that is not plain "
                "numbers. Use htkwrap.Classifier and our measures, or pickle the model for your own use."
            )
        storage.save(as_path(folder), self)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """From what `save` wrote, a run's folder, or that folder's `model`."""
        model, format = storage.load(as_path(folder), cls)
        model.sealed = format > 1
        return model

    @property
    def _fitted(self) -> dict[str, UtteranceSystem | SequenceSystem]:
        if not self.systems:
            raise InputError("The model is not fitted. Call fit, or use Model.load.")
        return self.systems

    def __post_init__(self) -> None:
        if not all(isinstance(system, UtteranceSystem | SequenceSystem) for system in self.systems.values()):
            raise ValueError("it describes something else")
