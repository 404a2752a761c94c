"""The second paper's recogniser as an estimator, and its test on a fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.core.errors import InputError
from htkwrap.core.settings import Section, checked
from htkwrap.core.timing import Span
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.splicing import Conditions, concatenated, with_pauses
from htkwrap.data.turns import ROUNDING, Turns, emotions_of, has_pauses, timelines, times_of
from htkwrap.evaluation.folds import INNER_FOLDS, Fold, Splits
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.results import CrossValidation, FoldResult
from htkwrap.features.extractor import Extractor
from htkwrap.hmm.training import Training
from htkwrap.runtime.context import current, using
from htkwrap.runtime.progress import Progress
from htkwrap.sequence.settings import RecogniserSettings
from htkwrap.sequence.system import SequenceSystem
from htkwrap.sequence.training import TrainingSet, learn

COLLAR = 0.25  # seconds to either side of a true edge, which the diarisation errors leave out

Keys = Mapping[str, Any] | Section | None


def spans_by_item(rows: pd.DataFrame, items: Sequence[int]) -> list[list[Span]]:
    """The timeline of each of the items, from a system's rows."""
    found: dict[int, list[Span]] = {item: [] for item in items}
    for item, *span in zip(*(rows[name].tolist() for name in ("utterance", *Span._fields)), strict=True):
        found[item].append(Span(*span))
    return list(found.values())


def sequence_of(found: Sequence[Span]) -> list[str]:
    """The emotions in order.

    One that goes on after a pause counts once; one that was decoded twice, twice.
    """
    return [
        span.label
        for n, span in enumerate(found)
        if not n or span.label != found[n - 1].label or span.start == found[n - 1].end
    ]


def seconds_of(truth: Sequence[Span], found: Sequence[Span], duration: float) -> Floats:
    """Seven sums: the labelled time that has the right label, and all labelled time; then, outside the
    collars, the speech, what of it is missed and what confused, the pause that has an emotion, and all pause.
    """
    edges = _edges(truth)
    moments = [np.array([0, duration]), times_of([*truth, *found]).ravel(), edges - COLLAR, edges + COLLAR]
    cuts = np.unique(np.concatenate(moments).clip(0, duration))
    middles, lengths = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
    true, given = _labels_at(truth, middles), _labels_at(found, middles)
    speech, labelled = true != "", given != ""
    scored = np.searchsorted(edges, middles - COLLAR) == np.searchsorted(edges, middles + COLLAR)
    kinds = [
        speech & (true == given),
        speech,
        scored & speech,
        scored & speech & ~labelled,
        scored & speech & labelled & (true != given),
        scored & ~speech & labelled,
        scored & ~speech,
    ]
    return np.asarray(np.array(kinds) @ lengths)


def _edges(truth: Sequence[Span]) -> Floats:
    """Where speech starts or ends, or its emotion changes."""
    times, labels = times_of(truth), np.array([span.label for span in truth])
    seams = np.flatnonzero((labels[1:] == labels[:-1]) & (times[1:, 0] - times[:-1, 1] <= ROUNDING))
    return np.sort(np.r_[np.delete(times[:, 0], seams + 1), np.delete(times[:, 1], seams)])


def _labels_at(spans: Sequence[Span], moments: Floats) -> Texts:
    """Blank between the spans."""
    starts, ends = times_of(spans).T
    latest = np.searchsorted(starts, moments, "right") - 1
    labels = np.array([*(span.label for span in spans), ""], object)
    return np.where(moments < np.r_[ends, 0][latest], labels[latest], "")


class FoldDetails(NamedTuple):
    """What the report shows of one fold's recogniser."""

    system: SequenceSystem
    rows: pd.DataFrame  # the timelines of its items


@dataclass(frozen=True, eq=False)
class SequenceTraining:
    corpus: Dataset
    data: TrainingSet  # the corpus, measured once for all folds
    _systems: dict[bytes, tuple[SequenceSystem, TrainingSet, Training]] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return self.data.settings.seed

    def tester(self, task: None, protocol: Protocol, explain: bool) -> Callable[[Fold], FoldResult]:
        """Return the function that trains on a fold's training part, and answers for its test part."""
        check_protocol(protocol)
        return self._trial

    def system(self, items: Mask) -> tuple[SequenceSystem, TrainingSet, Training]:
        """Train on these items, once. Returns the system, its data, and the course of its HMMs' training."""
        if (key := items.tobytes()) not in self._systems:
            data = self.data.fold(np.flatnonzero(items))
            system, history = learn(data)
            self._systems[key] = system, data, history
        return self._systems[key]

    def __getstate__(self) -> dict[str, object]:
        """Spare the folds' workers the final system."""
        return vars(self) | {"_systems": {}}

    def with_pauses(self, result: CrossValidation, conditions: Conditions, title: str) -> CrossValidation:
        """The same systems on recordings with pauses, which are spliced from each fold's test items."""
        parts, trials, splicing = list[Dataset](), [], self.data.settings.splicing
        with current().progress.task(title, len(result.trials)) as advance, using(progress=Progress()):
            for trial in result.trials:
                recordings, _ = with_pauses(self.corpus.take(trial.items), splicing, conditions, [self.seed])
                system, items = trial.details.system, np.arange(len(recordings))
                own = trial_of(
                    trial.fold, recordings, items, FoldDetails(system, system.follow(Turns.of(recordings)))
                )
                trials.append(own._replace(items=items + sum(map(len, parts))))
                parts.append(recordings)
                advance(1)
        return replace(result, data=concatenated(parts), trials=trials)

    def _trial(self, fold: Fold) -> FoldResult:
        system, _ = learn(self.data.fold(np.sort(fold.train)), fold.dev)
        rows = system.timelines(self.data.recordings, np.sort(fold.test), self.data.phrases)
        return trial_of(fold.name, self.corpus, fold.test, FoldDetails(system, rows))


def check_protocol(protocol: Protocol) -> None:
    """Refuse the keys of a protocol that mean nothing for sequences."""
    if protocol.normalise or protocol.enrol or protocol.level_from != "training":
        raise InputError("normalise, enrol and level_from are for whole utterances, and not for sequences.")


def trial_of(fold: str, corpus: Dataset, items: Ints, found: FoldDetails) -> FoldResult:
    """An item counts even without any row. Pauses do only if all unlabelled time is known to be pause."""
    tested, spans = corpus.take(items), spans_by_item(found.rows, items.tolist())
    durations = (tested.samples / tested.rate).tolist()
    seconds = np.array(list(map(seconds_of, timelines(tested), spans, durations)))
    answers = {
        "truth": [" ".join(emotions_of(item)) for item in tested.utterances],
        "predicted": [" ".join(sequence_of(timeline)) for timeline in spans],
    }
    known = all(map(has_pauses, corpus.utterances))
    return FoldResult(fold, items, answers, found.system.choices, found, seconds if known else seconds[:, :2])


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
        trial = trial_of("", X, np.arange(len(_labelled(X))), FoldDetails(self.system_, self.timelines(X)))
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

    def tester(self, task: None, protocol: Protocol, explain: bool) -> Callable[[Fold], FoldResult]:
        """Return the function that searches a fold's training part, and answers for its test part."""
        check_protocol(protocol)

        def test(fold: Fold) -> FoldResult:
            best, choices = self._fit_best(fold.train, protocol.apart)
            rows = best.timelines(self.corpus.take(fold.test))
            found = FoldDetails(best.system_, rows.assign(utterance=fold.test[rows["utterance"]]))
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
