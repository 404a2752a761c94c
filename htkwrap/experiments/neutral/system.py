"""A trained neutral-model system, as it is saved and applied."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from htkwrap.data.audio import Speech
from htkwrap.estimators.predictors import Predictor, log_softmax
from htkwrap.experiments.neutral.front import Front
from htkwrap.experiments.neutral.given import Given
from htkwrap.features.extractor import Extractor
from htkwrap.measures.table import Table


@dataclass(frozen=True)
class NeutralSystem:
    front: Front
    labels: dict[str, list[str]]  # by task
    classifiers: dict[str, Predictor]
    neutral: dict[str, str]  # the class of neutral speech, in each task that has one

    @property
    def codings(self) -> dict[str, Extractor]:
        return self.front.codings

    @property
    def states(self) -> int:
        return max(models.states for models in self.front.models.values())

    def apply(self, speech: Speech) -> pd.DataFrame:
        frames = {name: each.extract(speech) for name, each in self.codings.items()}
        return self.classify(self.front.measure(speech, frames, Given()))

    def classify(self, table: Table) -> pd.DataFrame:
        """For each task and utterance: the class, its probability, and that of every class."""
        rows = []
        for task, labels in self.labels.items():
            probabilities = np.exp(log_softmax(self.classifiers[task].scores(table.values.astype(float))))
            decision = {
                "utterance": np.arange(len(probabilities)),
                "task": task,
                "predicted": np.array(labels, object)[probabilities.argmax(axis=1)],
                "probability": probabilities.max(axis=1),
            }
            rows.append(
                pd.DataFrame(
                    decision | {f"p_{label}": p for label, p in zip(labels, probabilities.T, strict=True)}
                )
            )
        return pd.concat(rows, ignore_index=True).round(6)
