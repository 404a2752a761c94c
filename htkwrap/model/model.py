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

from htkwrap.corpora.dataset import Dataset, check_dataset
from htkwrap.cross_validation import augment_of, check_estimator, seed_of, task_of, training_of
from htkwrap.errors import InputError, suggestion
from htkwrap.formats.files import Location, as_path
from htkwrap.formats.results import any_file_names
from htkwrap.model import storage
from htkwrap.model.predictions import Options, found_in
from htkwrap.model.summary import summary_of
from htkwrap.model.table import table_of
from htkwrap.recordings.inputs import Audio, list_inputs
from htkwrap.runtime.context import current, scratch_cache, using
from htkwrap.runtime.threads import single_threaded
from htkwrap.sequence.system import SequenceSystem
from htkwrap.stored import stored
from htkwrap.utterance.system import UtteranceSystem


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
        y: str | ArrayLike = "emotion",
        *,
        augment: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> Self:
        """On all of `data`. The arguments are as for `cross_validate`. The task is named after `y`."""
        check_estimator(self.estimator)
        check_dataset(data)
        task, seed = task_of(self.estimator, data, y), seed_of(self.estimator, seed)
        with using(), single_threaded():
            training = training_of(self.estimator, data, task, seed, augment)
            if task is None:
                system = training.system(~data.held_out)[0]
            elif not (audible := training.from_audio()):
                raise InputError("A model takes only audio, and none of these measures comes from it alone.")
            else:
                if audible is not training:
                    warn(
                        "A model takes only audio, so it does without tables and phone accuracy.",
                        stacklevel=2,
                    )
                if task.labels and np.bincount(task.truth).size < 2:
                    raise InputError(f"There is only '{task.labels[0]}' to train on.")
                system = audible.system({y if isinstance(y, str) else "y": task}, "Training")
        self.systems, self.rate = {"model": system}, data.rate
        copies = augment_of(self.estimator, augment)
        self.telephone = bool(copies and copies.telephone)
        return self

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
        if not all(isinstance(each, UtteranceSystem | SequenceSystem) for each in self.systems.values()):
            raise ValueError("it describes something else")
