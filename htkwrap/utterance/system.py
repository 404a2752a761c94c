"""A trained system for whole utterances, as it is saved and applied."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.corpora.dataset import Dataset
from htkwrap.errors import InputError, some_of
from htkwrap.features.extractor import Extractor
from htkwrap.frames import unmap
from htkwrap.runtime.context import current
from htkwrap.stored import stored
from htkwrap.utterance.conditions import recording_conditions
from htkwrap.utterance.decision import Decision
from htkwrap.utterance.measures.base import Measure
from htkwrap.utterance.measures.neutral import NeutralModel
from htkwrap.utterance.speakers import LEAST_TO_NORMALISE, enrolled, normalised
from htkwrap.utterance.table import Table
from htkwrap.utterance.training_record import TrainingRecord


@stored(
    "utterance_system",
    "measures columns plain normalised enrolled record per_speaker",
    heard="training_digests",
    version=3,
    added={"heard": None, "record": None, "per_speaker": False},
)
@dataclass(frozen=True)
class UtteranceSystem:
    """With a decision for each task, for each way in which a speaker may be known."""

    measures: list[Measure]  # none if the decisions take the dataset itself
    columns: list[str] | None  # that the measures must give; format 1 did not record them
    plain: dict[str, Decision]
    normalised: dict[str, Decision] = field(default_factory=dict)
    enrolled: dict[str, Decision] = field(default_factory=dict)
    # Its training data must never test it. Older models have only the digests, or neither.
    training_digests: Ints | None = None  # as `Dataset.marks`
    record: TrainingRecord | None = None
    per_speaker: bool = False  # its pipeline standardises by speaker, so it always does

    @property
    def features(self) -> dict[int, Extractor]:
        return dict(enumerate(stream for measure in self.measures for stream in measure.streams))

    @property
    def states(self) -> int:
        """The fewest frames that an utterance may have."""
        return max(
            (each.hmms_.models.states for each in self.measures if isinstance(each, NeutralModel)), default=3
        )

    def apply(self, data: Dataset, enrolment: Dataset | None = None, normalise: bool = False) -> pd.DataFrame:
        """A row for each utterance and task.

        To `normalise` needs a named speaker who said enough. The `enrolment` serves speakers of its names.
        """
        table, speakers = self.measure(data), data.column("speaker")
        recorded = (
            recording_conditions(data) if any(each.conditions for each in self.plain.values()) else None
        )
        if enrolment:
            known = np.isin(speakers, enrolment.column("speaker"))
            others = decide(
                self.enrolled,
                enrolled(table, speakers, self.measure(enrolment), enrolment.column("speaker")),
                recorded,
            )
            return (
                others
                if known.all()
                else _either("enrolled", known, others, decide(self.plain, table, recorded))
            )
        if not normalise:
            return decide(self.plain, table, recorded)

        counts = pd.Series(data.contents).groupby(speakers).transform("nunique").to_numpy()
        enough = (speakers != "") & (counts >= LEAST_TO_NORMALISE)
        if few := sorted(set(speakers[~enough]) - {""}):
            current().progress.say(
                f"No normalisation for {some_of(few)}: fewer than {LEAST_TO_NORMALISE} utterances."
            )
        others = decide(self.normalised, normalised(table, data), recorded)
        return _either("normalised", enough, others, decide(self.plain, table, recorded))

    def measure(self, data: Dataset) -> Table:
        tables = []
        for measure in self.measures:
            tables.append(measure.measured(data))
            unmap()
        table = Table.join(tables) if tables else Table.of(data)
        if self.columns not in (None, [column.name for column in table.columns]):
            raise InputError("This installation does not give the measures that the model was trained on.")
        return table


def decide(decisions: Mapping[str, Decision], table: Table, recorded: Floats | None) -> pd.DataFrame:
    values = table.rows(slice(None))
    rows = [
        pd.DataFrame({"utterance": np.arange(len(values)), "task": task} | each(values, recorded))
        for task, each in decisions.items()
    ]
    return pd.concat(rows, ignore_index=True).round(6)


def _either(column: str, chosen: Mask, rows: pd.DataFrame, plain: pd.DataFrame) -> pd.DataFrame:
    """The `rows` of the `chosen` utterances and the others' `plain` ones. The `column` says which."""
    parts = [
        plain[~chosen[plain["utterance"]]].assign(**{column: False}),
        rows[chosen[rows["utterance"]]].assign(**{column: True}),
    ]
    return pd.concat(parts, ignore_index=True)
