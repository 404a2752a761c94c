"""What a saved model holds for one task, and the columns that it gives."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from htkwrap.arrays import Floats
from htkwrap.estimators.confidence import Confidence
from htkwrap.estimators.examples import Examples
from htkwrap.estimators.familiarity import Familiarity
from htkwrap.estimators.fitting import fit, searched
from htkwrap.estimators.predictors import Predictor
from htkwrap.estimators.settings import Learner
from htkwrap.stored import stored

FEW = 15  # speakers; these get more inner folds, whose models are then nearly as good as the final one


@stored("decision", "predictor labels neutral confidence familiarity")
@dataclass(frozen=True)
class Decision:
    predictor: Predictor
    labels: list[str]  # none for a regression
    neutral: str | None = None
    confidence: Confidence | None = None
    familiarity: Familiarity | None = None  # for a regression

    @classmethod
    def fit(
        cls, learner: Learner, examples: Examples, labels: list[str], neutral: str | None, seed: int
    ) -> Self:
        chosen = searched(learner, examples, seed)
        inner = examples.folds(10 if len(set(examples.people)) < FEW else 5)
        predictor = fit(chosen, examples, seed)
        folds = [
            (np.searchsorted(examples.rows, train.rows), np.searchsorted(examples.rows, test.rows))
            for train, test in inner
        ]
        values = examples.pool.table.values[examples.rows]
        if not labels:
            return cls(predictor, [], familiarity=Familiarity.fit(values, folds))
        held_out = np.full((len(examples), examples.classes), np.nan)
        for train, test in folds:
            held_out[test] = fit(chosen, examples.take(train), seed).scores(values[test])
        return cls(predictor, labels, neutral, Confidence.fit(values, examples.truth, held_out, folds))

    def __call__(self, values: Floats) -> dict[str, object]:
        """Columns, with a row for each of (utterances, measures)."""
        scores, judge = self.predictor.scores(values), self.confidence or self.familiarity
        familiar = {"familiar": judge.familiar(values)} if judge else {}
        if not self.labels:
            return {"predicted": scores[:, 0].round(6), "value": scores[:, 0], **familiar}
        probabilities = (
            self.confidence.probabilities(values, scores) if self.confidence else softmax(scores, axis=1)
        )
        return {
            "predicted": np.array(self.labels, object)[scores.argmax(axis=1)],
            "probability": probabilities.max(axis=1),
            **familiar,
            **{f"p_{label}": each for label, each in zip(self.labels, probabilities.T, strict=True)},
        }
