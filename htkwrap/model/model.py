"""Defines `Model`, which fits, saves, loads and applies either kind of estimator."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from htkwrap.core.arrays import Mask
from htkwrap.core.errors import InputError, suggest
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.evaluation.folds import USUAL_COUNT
from htkwrap.evaluation.tasks import Task
from htkwrap.formats.files import Location, as_path
from htkwrap.formats.results import allow_any_file_names
from htkwrap.model import storage
from htkwrap.model.predictions import Options, apply_system, tabulate_predictions
from htkwrap.model.summary import Analysis, add_checks, compare_with_checks, summarise_speakers
from htkwrap.recordings.checks import read_checks
from htkwrap.recordings.inputs import Audio, list_inputs
from htkwrap.recordings.turns import MOST_PEOPLE
from htkwrap.runtime.context import get_runtime, use_scratch_cache, using
from htkwrap.runtime.workers import single_threaded
from htkwrap.sequence.system import SequenceSystem
from htkwrap.utterance.system import UtteranceSystem

if TYPE_CHECKING:
    from htkwrap.model.preparation import Training

ONLY_SYSTEM = "model"  # the name of the system that `fit` makes


@stored("model", "rate synthetic own_coding systems telephone")
@dataclass(eq=False, repr=False)
class Model:
    """An estimator, trained for use on new recordings: with calibrated probabilities, and speech detection.

    `Model(estimator).fit(data)` makes one, and `Model.load` opens one that `save` or a run wrote.

    Args:
        estimator: What to train: as for `cross_validate`. The other arguments are filled in by `fit` and
            `load`.
        systems: The trained systems, by name.
        rate: The sample rate at which audio is analysed, in Hz.
        synthetic: Whether it was trained on synthetic speech.
        own_coding: Whether a template changed the features, so that only HTK can repeat them.
        telephone: Whether it was also trained on the telephone band, and so accepts such audio.
        sealed: Whether its files were checked against a digest on loading, which the first format lacks.

    >>> import htkwrap
    >>> from sklearn.pipeline import make_pipeline
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> pipeline = make_pipeline(htkwrap.VoiceStatistics(), htkwrap.Classifier("logistic"))
    >>> htkwrap.Model(pipeline).fit(data).save("mine")
    >>> table = htkwrap.Model.load("mine").predict(data.waveform(0), rate=data.rate)
    >>> table[["file", "task", "predicted"]].values.tolist()
    [['array 1', 'emotion', 'anger']]
    """

    estimator: Any = None
    _: KW_ONLY
    systems: dict[str, UtteranceSystem | SequenceSystem] = field(default_factory=dict)
    rate: int = 0
    synthetic: bool = False
    own_coding: bool = False
    telephone: bool = False
    sealed: bool = True

    def __repr__(self) -> str:
        return (
            f"<Model: {', '.join(self.systems)}, at {self.rate} Hz>"
            if self.systems
            else "<Model: not fitted>"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a fitted model without its estimator, whose reference names files of this machine."""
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
        prepared: "Training | None" = None,
    ) -> Self:
        """Train the estimator, and return this model. Measures that need more than audio are left out.

        Args:
            data: The `Dataset`.
            y: As for `cross_validate`. The model's task is named after it.
            augment: As for `cross_validate`.
            seed: As for `cross_validate`.
            subset: A mask of the items to train on. By default all are.
            savable: Whether to leave out the measures that hold your own code too, so that it can be saved.
            title: As for `cross_validate`.
            prepared: As for `cross_validate`.
        """
        # These import scikit-learn, which takes longer than a prediction does.
        from htkwrap.model import preparation
        from htkwrap.utterance.saved import SavedMeasures
        from htkwrap.utterance.training import UtteranceTraining

        preparation.check_estimator(self.estimator)
        check_dataset(data)
        seed = preparation.get_seed(self.estimator, seed)
        subset = ~data.held_out if subset is None else np.asarray(subset)
        if subset.dtype != bool or subset.shape != (len(data),) or not subset.any():
            raise InputError(f"subset: expected a mask of {len(data)} items, with some True.")
        tasks = preparation.make_tasks(self.estimator, data, y)
        any_task = next(iter(tasks.values()), None)
        origins: list[SavedMeasures] = []  # a model that is adapted stays what it was
        system: UtteranceSystem | SequenceSystem
        with using(), single_threaded():
            training = prepared or preparation.prepare_training(
                self.estimator, data, any_task, seed, augment, subset=subset
            )
            if isinstance(training, UtteranceTraining):
                origins = [measure for measure in training.measures if isinstance(measure, SavedMeasures)]
                neutral = preparation.get_neutral(self.estimator, data)
                enrol = getattr(self.estimator, "enrol", USUAL_COUNT)
                usable = preparation.keep_usable_measures(training, savable)
                system = usable.fit_system(tasks, title, neutral, enrol)
            else:
                with get_runtime().progress.task(title, 1):
                    system = training.fit_system(subset)
        self.systems = {ONLY_SYSTEM: system}
        self.rate = data.rate
        copies = preparation.get_augment(self.estimator, augment)
        self.telephone = bool(copies and copies.telephone) or any(origin.telephone for origin in origins)
        self.synthetic = any(origin.synthetic for origin in origins)
        return self

    @classmethod
    def join(cls, models: Mapping[str, "Model"]) -> Self:
        """Gather fitted models of one rate into one, with a system for each.

        Args:
            models: The models, under the names that their systems get.
        """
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
        speakers: int | None = None,
        checked: Location | Sequence[Location] = (),
        normalise: bool = False,
        one_speaker: bool = False,
        enrol: Audio | None = None,
        jobs: int | None = None,
        device: str | None = None,
    ) -> pd.DataFrame:
        """Predict the emotions in new audio.

        Args:
            audio: A file, a folder, a table that lists files, a `Dataset` or an array of mono samples; or a
                list of these. A DataFrame's paths start from the working folder.
            rate: The sample rate of arrays, in Hz.
            system: Which of the model's systems to use. By default it is the first.
            scan: Whether to classify each stretch of speech, and not each file as a whole.
            turns: A file that says who speaks when, or a folder with one for each recording.
            tiers: The names of its tiers that hold people's turns.
            speakers: In place of `turns`, the number of people in each recording, whose turns are then found.
            checked: Files of listeners' labels, which go into the column `checked`.
            normalise: Whether to standardise the measures within each named speaker.
            one_speaker: Whether all of the audio is one person, within whom to standardise.
            enrol: Neutral speech of the speakers, in any form that `audio` takes.
            jobs: As for `using`.
            device: As for `using`.

        Returns:
            A table with a row for each input, or stretch, and task. A file that cannot be used has a row that
                says why, under `problem`. An array's `file` is `array 1` and so on.
        """
        return self._analyse(
            audio,
            by=None,
            rate=rate,
            system=system,
            scan=scan,
            turns=turns,
            tiers=tiers,
            speakers=speakers,
            checked=checked,
            normalise=normalise,
            one_speaker=one_speaker,
            enrol=enrol,
            jobs=jobs,
            device=device,
        ).predictions

    def summarise(
        self, audio: Audio, *, by: str | Sequence[str] = (), **options: Any
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Predict, and sum the predictions and the voice up for each file and speaker.

        Args:
            audio: As for `predict`.
            by: Columns of the table or the turns, by which the summary's rows are split further.
            options: Those of `predict`.

        Returns:
            Two tables: the predictions, and the summary.
        """
        return self.analyse(audio, by=by, **options)[:2]

    def analyse(self, audio: Audio, *, by: str | Sequence[str] = (), **options: Any) -> Analysis:
        """Summarise, and also measure how far the model agrees with a sample that was `checked`.

        Args:
            audio: As for `predict`.
            by: As for `summarise`.
            options: Those of `predict`.

        Returns:
            Three tables: the `predictions`, the `summary` and the `agreement`. The last is None unless the
                checks hold a random sample of these stretches.
        """
        return self._analyse(audio, [by] if isinstance(by, str) else list(by), **options)

    def _analyse(
        self,
        audio: Audio,
        by: Sequence[str] | None,
        rate: int | None = None,
        system: str | None = None,
        scan: bool = False,
        turns: Location | None = None,
        tiers: str | Sequence[str] = (),
        speakers: int | None = None,
        checked: Location | Sequence[Location] = (),
        normalise: bool = False,
        one_speaker: bool = False,
        enrol: Audio | None = None,
        jobs: int | None = None,
        device: str | None = None,
    ) -> Analysis:
        name = system or next(iter(self._fitted))
        if name not in self.systems:
            raise InputError(f"The model has no system '{name}'. {suggest(name, self.systems)}")
        if speakers is not None and (speakers not in range(1, MOST_PEOPLE + 1) or isinstance(speakers, bool)):
            raise InputError(
                f"--speakers is {speakers!r}: expected a number of people from 1 to {MOST_PEOPLE}."
            )
        if speakers and turns is not None:
            raise InputError("--turns gives the turns, and --speakers finds them. Choose one.")
        self.check_coding()
        if self.synthetic:
            get_runtime().progress.say("This model was trained on synthetic speech.")
        damage = nullcontext() if self.sealed else storage.report_damage(name)
        with (
            using(jobs=jobs, engine="builtin", device=device),
            single_threaded(),
            use_scratch_cache(),
            allow_any_file_names(),
            damage,
        ):
            options = Options(
                scan=scan,
                turns=(speakers and int(speakers)) if turns is None else as_path(turns),
                tiers=[tiers] if isinstance(tiers, str) else list(tiers),
                normalise=normalise,
                one_speaker=one_speaker,
                enrolment=[] if enrol is None else list_inputs(enrol, rate),
                by=by,
                rate=self.rate,
                telephone=self.telephone,
            )
            files = [checked] if isinstance(checked, str | PathLike) else checked
            checks, used = read_checks([as_path(file) for file in files]), self.systems[name]
            output = apply_system(list_inputs(audio, rate), used, options)
            output = add_checks(output, used, checks) if checks else output
            table = tabulate_predictions(output, used, name, bool(options.turns))
            summary = summarise_speakers(output, used, options) if options.summary else table.iloc[:0, :0]
            agreement = compare_with_checks(output, used, self.rate) if checks and options.summary else None
        if isinstance(used, SequenceSystem):
            table.attrs["arousal"] = "speaking_rate" if used.space.arousals is None else "places"
        # With headings of the caller's own kind of string.
        return Analysis(
            table.set_axis(list(table), axis=1), summary.set_axis(list(summary), axis=1), agreement
        )

    def save(self, folder: str | PathLike[str]) -> None:
        """Save the model as plain arrays, without any code.

        Args:
            folder: A folder that is new, or that holds an earlier model.
        """
        if not storage.is_storable(self._fitted):
            raise InputError(
                "A saved model holds no code, and this one has a function or an estimator that is not plain "
                "numbers. Use htkwrap.Classifier and our measures, or pickle the model for your own use."
            )
        storage.save(as_path(folder), self)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Open a saved model.

        Args:
            folder: What `save` wrote, a run's folder, or that folder's `model`.
        """
        model, format = storage.load(as_path(folder), cls)
        model.sealed = format > 1
        return model

    def check_coding(self) -> None:
        """Refuse to use a model whose features only HTK can compute."""
        if self.own_coding:
            raise InputError(
                "The model was coded through a template's own settings, which predict cannot repeat."
            )

    @property
    def _fitted(self) -> dict[str, UtteranceSystem | SequenceSystem]:
        if not self.systems:
            raise InputError("The model is not fitted. Call fit, or use Model.load.")
        return self.systems

    def __post_init__(self) -> None:
        if not all(isinstance(system, UtteranceSystem | SequenceSystem) for system in self.systems.values()):
            raise ValueError("it describes something else")
