"""Defines a trained system for whole utterances, as it is saved and applied.

It also keeps the record of its training data.

The record holds no audio and no names: only about ten spectral peaks a second, and digests of the
speakers' names.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from htkwrap.audio.survey import LANDMARK
from htkwrap.classifiers.calibration import CalibratedPredictor
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.errors import InputError, abridge
from htkwrap.core.frames import unmap_stores
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset
from htkwrap.data.duplicates import find_known_clips
from htkwrap.data.utterance import Utterance, fold_name
from htkwrap.features.extractor import Extractor
from htkwrap.measures.base import Measure
from htkwrap.measures.conditions import measure_conditions
from htkwrap.measures.neutral import NeutralModel
from htkwrap.measures.speakers import LEAST_TO_NORMALISE, add_enrolled_differences, normalise_by_speaker
from htkwrap.measures.table import Table
from htkwrap.runtime.cache import compute_digest
from htkwrap.runtime.context import get_runtime

ALIKE = 0.05  # of the items: so many with a known name and length are no coincidence


@stored("training_record", "peaks peak_counts speakers knows_all_speakers")
@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """Recognises a system's training audio, also after it was converted or cut, and its speakers' names."""

    peaks: NDArray[np.uint32]  # of one clip after another: 256 times the frame, plus the frequency bin
    peak_counts: Ints  # of each clip
    speakers: Mapping[str, Ints]  # digests of their names, by known corpus, or by "" for any other
    knows_all_speakers: bool  # none was unknown, or named only within a recording

    @classmethod
    def from_dataset(cls, data: Dataset) -> Self:
        """Make the record of a dataset."""
        clips = [info.fingerprint for infos in data.infos for info in infos]
        landmarks = np.concatenate(clips)
        speakers: dict[str, set[int]] = {}
        for utterance in {utterance.speaker: utterance for utterance in data.utterances}.values():
            speakers.setdefault(utterance.known_corpus, set()).update(_digest_names(utterance))
        return cls(
            peaks=(256 * landmarks["frame"] + landmarks["bin"]).astype(np.uint32),
            peak_counts=np.array([len(clip) for clip in clips], np.int64),
            speakers={corpus: np.array(sorted(names), np.int64) for corpus, names in speakers.items()},
            knows_all_speakers=not data.has_unknown_speaker.any(),
        )

    def add_earlier(self, earlier: "TrainingRecord | None") -> Self:
        """Join this record to that of the system which was adapted. An old system has none."""
        if earlier is None:
            return type(self)(self.peaks, self.peak_counts, self.speakers, knows_all_speakers=False)
        nobody = np.zeros(0, np.int64)
        return type(self)(
            peaks=np.concatenate([earlier.peaks, self.peaks]),
            peak_counts=np.concatenate([earlier.peak_counts, self.peak_counts]),
            speakers={
                corpus: np.union1d(earlier.speakers.get(corpus, nobody), self.speakers.get(corpus, nobody))
                for corpus in {**earlier.speakers, **self.speakers}
            },
            knows_all_speakers=earlier.knows_all_speakers and self.knows_all_speakers,
        )

    def find_audio(self, data: Dataset) -> Mask:
        """Mark the items of `data` that hold some of the training audio."""
        landmarks = np.empty(len(self.peaks), LANDMARK)
        landmarks["frame"], landmarks["bin"] = np.divmod(self.peaks, 256)
        known = np.split(landmarks, self.peak_counts.cumsum()[:-1])
        is_known = find_known_clips(known, [info.fingerprint for infos in data.infos for info in infos])
        owners = np.repeat(np.arange(len(data)), [len(infos) for infos in data.infos])
        return np.isin(np.arange(len(data)), owners[is_known])

    def has_name_of(self, utterance: Utterance) -> bool:
        """Tell whether a training speaker had this name. Two different known corpora share no people."""
        return any(
            np.isin(list(_digest_names(utterance)), names).any()
            for corpus, names in self.speakers.items()
            if not (corpus and utterance.known_corpus and corpus != utterance.known_corpus)
        )


def _digest_names(utterance: Utterance) -> set[int]:
    """Digest a speaker's name, with and without the corpus that pooling puts before it."""
    names = {utterance.speaker}
    if "corpus" in utterance.fields:
        names.add(utterance.speaker.partition(":")[2])
    return {int(compute_digest(fold_name(name))[:15], 16) for name in names if name}


@stored(
    "utterance_system",
    "measures columns plain normalised enrolled record per_speaker",
    heard="training_digests",
    version=3,
    added={"heard": None, "record": None, "per_speaker": False},
)
@dataclass(frozen=True)
class UtteranceSystem:
    """Fitted measures, and a calibrated predictor for each task.

    There are three sets of predictors: `plain` ones, those for measures that are `normalised` by speaker, and
    those for `enrolled` speakers.
    """

    measures: list[Measure]  # none if the predictors take the dataset itself
    columns: list[str] | None  # that the measures must give; format 1 did not record them
    plain: dict[str, CalibratedPredictor]
    normalised: dict[str, CalibratedPredictor] = field(default_factory=dict)
    enrolled: dict[str, CalibratedPredictor] = field(default_factory=dict)
    # Its training data must never test it. Older models have only the digests, or neither.
    training_digests: Ints | None = None  # as `Dataset.marks`
    record: TrainingRecord | None = None
    per_speaker: bool = False  # its pipeline standardises by speaker, so it always does

    @property
    def features(self) -> dict[int, Extractor]:
        """The extractors that its measures use."""
        return dict(enumerate(stream for measure in self.measures for stream in measure.streams))

    @property
    def states(self) -> int:
        """The fewest frames that an utterance may have."""
        return max(
            (measure.hmms_.models.states for measure in self.measures if isinstance(measure, NeutralModel)),
            default=3,
        )

    def predict(
        self, data: Dataset, enrolment: Dataset | None = None, normalise: bool = False
    ) -> pd.DataFrame:
        """Predict every task for each utterance, and return a row for each such pair.

        To `normalise` needs a named speaker who said enough. The `enrolment` serves speakers of its names.
        """
        table, speakers = self.measure(data), data.column("speaker")
        needs_conditions = any(predictor.conditions for predictor in self.plain.values())
        conditions = measure_conditions(data) if needs_conditions else None
        if enrolment:
            enrolled_speakers = enrolment.column("speaker")
            is_enrolled = np.isin(speakers, enrolled_speakers)
            extended = add_enrolled_differences(table, speakers, self.measure(enrolment), enrolled_speakers)
            rows = predict_tasks(self.enrolled, extended, conditions)
            if is_enrolled.all():
                return rows
            return _combine_rows("enrolled", is_enrolled, rows, predict_tasks(self.plain, table, conditions))
        if not normalise:
            return predict_tasks(self.plain, table, conditions)

        counts = pd.Series(data.contents).groupby(speakers).transform("nunique").to_numpy()
        enough = (speakers != "") & (counts >= LEAST_TO_NORMALISE)
        if few := sorted(set(speakers[~enough]) - {""}):
            get_runtime().progress.say(
                f"No normalisation for {abridge(few)}: fewer than {LEAST_TO_NORMALISE} utterances."
            )
        normalised = predict_tasks(self.normalised, normalise_by_speaker(table, data), conditions)
        return _combine_rows("normalised", enough, normalised, predict_tasks(self.plain, table, conditions))

    def find_training_audio(self, data: Dataset) -> Mask:
        """Mark the items that it was trained on, even if they were converted, renamed or cut since."""
        if self.training_digests is None:
            return np.zeros(len(data), bool)
        same_samples, same_name_and_length = np.isin(data.marks, self.training_digests).T
        is_no_coincidence = len(set(data.samples[same_name_and_length])) > max(2, ALIKE * len(data))
        is_known = same_samples | (same_name_and_length & is_no_coincidence)
        return np.asarray(is_known | self.record.find_audio(data) if self.record else is_known)

    def measure(self, data: Dataset) -> Table:
        """Measure each utterance, and check that the columns are those that the system was trained on."""
        tables = []
        for measure in self.measures:
            tables.append(measure.measured(data))
            unmap_stores()
        table = Table.join(tables) if tables else Table.of(data)
        if self.columns not in (None, [column.name for column in table.columns]):
            raise InputError("This installation does not give the measures that the model was trained on.")
        return table


def predict_tasks(
    predictors: Mapping[str, CalibratedPredictor], table: Table, conditions: Floats | None
) -> pd.DataFrame:
    """Apply each task's predictor to a table of measures, and return a row for each utterance and task.

    `conditions` are the recording conditions, which tell whether an utterance is familiar.
    """
    rows = np.arange(len(table.values))
    of_tasks = [
        pd.DataFrame({"utterance": rows, "task": task} | predictor.predict(table, rows, conditions))
        for task, predictor in predictors.items()
    ]
    return pd.concat(of_tasks, ignore_index=True).round(6)


def _combine_rows(column: str, chosen: Mask, rows: pd.DataFrame, plain: pd.DataFrame) -> pd.DataFrame:
    """Take the `rows` of the `chosen` utterances and the `plain` rows of the others.

    The `column` says which.
    """
    parts = [
        plain[~chosen[plain["utterance"]]].assign(**{column: False}),
        rows[chosen[rows["utterance"]]].assign(**{column: True}),
    ]
    return pd.concat(parts, ignore_index=True)
