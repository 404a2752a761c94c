"""What a saved model holds for one task, and the columns that it gives."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.special import softmax

from htkwrap.arrays import Floats
from htkwrap.estimators.calibration import score_factor
from htkwrap.estimators.examples import Examples
from htkwrap.estimators.fitting import fit, searched
from htkwrap.estimators.predictors import Predictor, Rescaled
from htkwrap.estimators.settings import Learner
from htkwrap.stored import stored


@stored("decision", "predictor labels neutral")
@dataclass(frozen=True)
class Decision:
    predictor: Predictor
    labels: list[str]  # none for a regression
    neutral: str | None = None

    @classmethod
    def fit(cls, learner: Learner, examples: Examples, labels: list[str], neutral: str | None, seed: int) -> Self:
        fitting = partial(fit, searched(learner, examples, seed), seed=seed)
        if not labels:
            return cls(fitting(examples), [])
        return cls(Rescaled(fitting(examples), score_factor(fitting, examples), np.zeros(len(labels))), labels, neutral)

    def __call__(self, values: Floats) -> dict[str, object]:
        """Columns, with a row for each of (utterances, measures)."""
        scores = self.predictor.scores(values)
        if not self.labels:
            return {"predicted": scores[:, 0].round(6), "value": scores[:, 0]}
        probabilities = softmax(scores, axis=1)
        return {
            "predicted": np.array(self.labels, object)[scores.argmax(axis=1)],
            "probability": probabilities.max(axis=1),
            **{f"p_{label}": each for label, each in zip(self.labels, probabilities.T, strict=True)},
        }
