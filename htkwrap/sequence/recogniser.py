"""The second paper's recogniser as an estimator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from htkwrap.arrays import Ints, Mask
from htkwrap.corpora.dataset import Dataset, check_dataset
from htkwrap.corpora.turns import Turns
from htkwrap.errors import InputError
from htkwrap.evaluation.folds import INNER_FOLDS, Fold
from htkwrap.evaluation.planning import Splits
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.results import CrossValidation, Trial
from htkwrap.features.extractor import Extractor
from htkwrap.sequence.settings import RecogniserSettings
from htkwrap.sequence.system import SequenceSystem
from htkwrap.sequence.training import TrainingSet
from htkwrap.sequence.trials import Found, SequenceTraining, check_protocol, spans_by_item, trial_of
from htkwrap.settings import Section, checked
from htkwrap.timing import Span

Keys = Mapping[str, Any] | Section | None


class SequenceRecogniser(BaseEstimator):  # type: ignore[misc]
    """One HMM for each emotion, decoded in a loop: which emotion is heard when.

    Each parameter is the recipe key of that name, such as `model={"mixtures": 4}`; None takes its default.
    `features` may also be one extractor. X is a Dataset, whose items carry their own labels: a timeline, or
    one emotion. `join_rows` makes timelines of a table's timed rows, and `splice` of single utterances.

    Items that differ in a column of `keep_apart`, such as `session`, are never spliced together for training.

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
        keep_apart: Sequence[str] = (),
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
        self.keep_apart = keep_apart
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
        """Measure X once for any number of folds. `apart` adds to the columns of `keep_apart`."""
        keys = self.get_params(deep=False)
        apart = sorted({*apart, *keys.pop("keep_apart")})
        if isinstance(self.features, Extractor):
            keys["features"] = {type(self.features).__name__.lower(): self.features}
        return SequenceTraining(X, TrainingSet.of(checked(RecogniserSettings, **keys), _labelled(X), apart))


class SequenceSearch:
    """A search over a recogniser's settings, such as GridSearchCV, which is made anew in each fold."""

    def __init__(self, search: Any, corpus: Dataset) -> None:
        self.search = search
        self.corpus = corpus

    def tester(self, task: None, protocol: Protocol, explain: bool) -> Callable[[Fold], Trial]:
        """Return the function that searches a fold's training part, and answers for its test part."""
        check_protocol(protocol)

        def test(fold: Fold) -> Trial:
            best, choices = self._fit_best(fold.train, protocol.apart)
            rows = best.timelines(self.corpus.take(fold.test))
            found = Found(best.system_, rows.assign(utterance=fold.test[rows["utterance"]]))
            trial = trial_of(fold.name, self.corpus, fold.test, found)
            return trial._replace(choices={**trial.choices, **choices})

        return test

    def system(self, items: Mask) -> tuple[SequenceSystem]:
        """Search these items, and return the best system first, as `SequenceTraining.system` does."""
        return (self._fit_best(np.flatnonzero(items))[0].system_,)

    def _fit_best(
        self, items: Ints, apart: Sequence[str] = ()
    ) -> tuple[SequenceRecogniser, dict[str, object]]:
        search = clone(self.search)
        search.estimator.set_params(keep_apart=[*search.estimator.keep_apart, *apart])
        if search.cv is None or isinstance(search.cv, int):
            search.set_params(cv=Splits("speaker", folds=search.cv or INNER_FOLDS))
        search.fit(self.corpus.take(items))
        return search.best_estimator_, search.best_params_


def _labelled(X: Dataset) -> Dataset:
    check_dataset(X)
    for item in X.utterances:
        if not item.emotion:
            raise InputError(f"{item.origin}: it has neither a timeline nor an emotion.")
    return X
