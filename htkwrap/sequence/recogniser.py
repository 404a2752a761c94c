"""The second paper's recogniser as an estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from htkwrap.corpora.dataset import Dataset, check_dataset
from htkwrap.corpora.turns import Turns
from htkwrap.errors import InputError
from htkwrap.evaluation.results import CrossValidation
from htkwrap.features.extractor import Extractor
from htkwrap.sequence.settings import RecogniserSettings
from htkwrap.sequence.training import TrainingSet
from htkwrap.sequence.trials import Found, SequenceTraining, spans_by_item, trial_of
from htkwrap.settings import Section, checked
from htkwrap.timing import Span

Keys = Mapping[str, Any] | Section | None


class SequenceRecogniser(BaseEstimator):  # type: ignore[misc]
    """One HMM for each emotion, decoded in a loop: which emotion is heard when.

    Each parameter is the recipe key of that name, such as `model={"mixtures": 4}`; None takes its default.
    `features` may also be one extractor. X is a Dataset, whose items carry their own labels: a timeline, or
    one emotion. `join_rows` makes timelines of a table's timed rows, and `splice` of single utterances.

    Of an item with labels only the labelled time is heard, since the rest may be someone else's turn.
    Of an item without any, the speech that the detector finds is.

    After `fit`: `classes_` names the emotions, `system_` holds the HMMs, the network and the second pass,
    as a run saves them; `rate_` is the sample rate in Hz.
    """

    def __init__(
        self,
        features: Extractor | Keys = None,
        *,
        model: Keys = None,
        projection: int | None = None,
        silence: Keys = None,
        decoding: Keys = None,
        rescoring: Keys = None,
        splicing: Keys = None,
        augment: Keys = None,
        valence: Keys = None,
        arousal: str | None = None,
        places: Keys = None,
        full_arousal: float | None = None,
        seed: int = 0,
    ) -> None:
        self.features = features
        self.model = model
        self.projection = projection
        self.silence = silence
        self.decoding = decoding
        self.rescoring = rescoring
        self.splicing = splicing
        self.augment = augment
        self.valence = valence
        self.arousal = arousal
        self.places = places
        self.full_arousal = full_arousal
        self.seed = seed

    @property
    def classes_(self) -> np.ndarray[Any, Any]:
        return np.array(self.system_.models.names, object)

    def fit(self, X: Dataset, y: None = None) -> Self:
        """There is no `y`, since the items bring their own timelines."""
        if y is not None:
            raise InputError("y: a sequence recogniser learns from the items' own timelines.")
        self.system_ = self.training(X).system(np.ones(len(X), bool))[0]
        self.rate_ = X.rate
        return self

    def predict(self, X: Dataset) -> list[list[Span]]:
        """Each item's timeline: spans of start, end and label, in seconds from the item's start."""
        return spans_by_item(self.timelines(X), range(len(X)))

    def timelines(self, X: Dataset) -> pd.DataFrame:
        """The same as one table, with valence, arousal and each HMM's log likelihood per frame."""
        check_is_fitted(self, "system_")
        check_dataset(X)
        if X.rate != self.rate_:
            raise InputError(f"The recogniser was fitted at {self.rate_} Hz, and X is at {X.rate} Hz.")
        return self.system_.follow(Turns.of(X))

    def score(self, X: Dataset, y: None = None) -> float:
        """The accuracy, up to 1: emotions found, less those inserted, over the true ones."""
        trial = trial_of("", X, np.arange(len(_labelled(X))), Found(self.system_, self.timelines(X)))
        return float(CrossValidation(X, "accuracy", [], [trial]).scores.loc["accuracy", "value"] / 100)

    def training(self, X: Dataset, apart: Sequence[str] = ()) -> SequenceTraining:
        """Items that differ in a column of `apart` are never spliced together."""
        keys = self.get_params(deep=False)
        if isinstance(self.features, Extractor):
            keys["features"] = {type(self.features).__name__.lower(): self.features}
        return SequenceTraining(X, TrainingSet.of(checked(RecogniserSettings, **keys), _labelled(X), apart))


def _labelled(X: Dataset) -> Dataset:
    check_dataset(X)
    for item in X.utterances:
        if not item.emotion:
            raise InputError(f"{item.origin}: it has neither a timeline nor an emotion.")
    return X
