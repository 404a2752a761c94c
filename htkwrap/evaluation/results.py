"""What the folds of one estimator gave, and the scores that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htkwrap.arrays import Floats, Ints, Texts
from htkwrap.corpora.dataset import Dataset
from htkwrap.errors import InputError
from htkwrap.evaluation.comparing import Difference, difference, split_matrix, statistics_of
from htkwrap.evaluation.scoring import Classification
from htkwrap.evaluation.statistics import Statistics

UNKNOWN = "(unknown)"


class Trial(NamedTuple):
    """One fold's."""

    fold: str
    items: Ints  # that it tested
    answers: Mapping[str, Any]  # columns with a row for each of them: `truth`, `predicted` and any others
    choices: Mapping[str, object] = {}  # what was tuned
    details: Any = None  # for the report
    seconds: Floats | None = None  # for sequences, as `Sequences` takes them


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """An item counts once for each fold that tests it."""

    data: Dataset
    metric: str  # the headline, which says whether it is of classes, numbers or sequences
    labels: Sequence[Any]
    trials: Sequence[Trial]
    seed: int = 0

    def __repr__(self) -> str:
        return str(self.scores.round(2))

    @cached_property
    def items(self) -> Ints:
        return np.concatenate([trial.items for trial in self.trials])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each tested item."""
        trials, names = self.trials, next(trial.answers for trial in self.trials if len(trial.items))
        folds = np.repeat([trial.fold for trial in trials], [len(trial.items) for trial in trials])
        answers = {name: [cell for trial in trials for cell in trial.answers.get(name, ())] for name in names}
        return pd.DataFrame(
            {"fold": folds, "id": self.column("id"), "speaker": self.column("speaker")} | answers
        )

    @cached_property
    def statistics(self) -> Statistics:
        seconds = [trial.seconds for trial in self.trials if trial.seconds is not None]
        return statistics_of(
            self.metric, self.predictions, self.labels, np.vstack(seconds) if seconds else None
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """`value`, `low` and `high` for each metric. The bounds are a 95 % interval by speaker."""
        return self._scores(self.statistics)

    @property
    def by_speaker(self) -> pd.DataFrame:
        """Those who are known."""
        known = self.statistics.take(self.column("speaker") != "")
        return pd.DataFrame(known.by_speaker(), pd.Index(known.speakers, object, name="speaker"))

    @property
    def by_class(self) -> pd.DataFrame:
        """Precision, recall and F1, in percent."""
        if not isinstance(self.statistics, Classification):
            raise InputError("Only a classifier has scores by class.")
        return pd.DataFrame(self.statistics.by_class(), pd.Index(self.statistics.labels, name="class"))

    @property
    def timelines(self) -> pd.DataFrame:
        """For sequences: a row for each stretch of one emotion that a fold found."""
        if self.metric != "accuracy":
            raise InputError("Only a sequence recogniser has timelines.")
        parts = [trial.details.rows for trial in self.trials]
        rows = pd.concat(parts, keys=[trial.fold for trial in self.trials], names=["fold"])
        rows.insert(0, "id", self.data.column("id")[rows["utterance"]])
        return rows.reset_index("fold").reset_index(drop=True)

    def by(self, column: str) -> pd.DataFrame:
        """The scores for each value of a column of the data, such as `gender`; or for each `fold`.

        The folds of a matrix are its cells, as `a -> b`.
        """
        groups = self.groups(column)
        return pd.concat({name: self._scores(each) for name, each in groups.items()}, names=[column])

    def groups(self, column: str) -> dict[str, Statistics]:
        values = self.predictions["fold"] if column == "fold" else self.column(column)
        names = pd.Series([UNKNOWN if each in ("", None) else str(each) for each in values], dtype=object)
        return {
            name: self.statistics.take(rows) for name, rows in sorted(names.groupby(names).indices.items())
        }

    def column(self, name: str) -> Texts:
        """Of the data, with a row for each prediction."""
        return self.data.column(name)[self.items]

    def compare(self, other: "CrossValidation", corpora: str = "across") -> Difference:
        """Test, speaker by speaker, by how much the other's headline score exceeds this one's.

        Of a matrix, only the tests `across` corpora are compared, or with `corpora="within"` the others.
        """
        if not isinstance(other, CrossValidation) or other.metric != self.metric:
            raise InputError("Only two results of cross_validate, of one kind of task, can be paired.")
        sides = []
        for result in (self, other):
            parts = split_matrix(result.predictions)
            if "" not in parts and corpora not in parts:
                raise InputError(
                    f"corpora is {corpora!r}, and this matrix has tests {' and '.join(parts)} them."
                )
            sides.append(parts[""] if "" in parts else parts[corpora])
        return difference(self.metric, sides[0], sides[1], self.seed)

    def _scores(self, statistics: Statistics) -> pd.DataFrame:
        scores = statistics.scores(self.seed)
        return pd.DataFrame(scores.values(), pd.Index(scores, name="metric"))
