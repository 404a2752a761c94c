"""Offers the second paper's recogniser as an estimator, and tests it on a fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.core.errors import InputError
from htkwrap.core.settings import Section, parse_settings
from htkwrap.core.timing import Span
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.splicing import Conditions, concatenate_datasets, splice_with_pauses
from htkwrap.data.turns import ROUNDING, TurnBatch, has_pauses, list_emotions, make_timelines, spans_to_times
from htkwrap.evaluation.folds import INNER_FOLDS, Fold, Protocol, Splits
from htkwrap.evaluation.results import CrossValidation, FoldResult
from htkwrap.features.extractor import Extractor
from htkwrap.features.kinds import read_configs
from htkwrap.hmm.steps import Step
from htkwrap.runtime.context import get_runtime, using
from htkwrap.runtime.progress import Progress
from htkwrap.sequence.settings import RecogniserSettings
from htkwrap.sequence.system import SequenceSystem
from htkwrap.sequence.training import TrainingSet, train_recogniser

COLLAR = 0.25  # seconds to either side of a true edge, which the diarisation errors leave out

Keys = Mapping[str, Any] | Section | None


def group_spans(rows: pd.DataFrame, items: Sequence[int]) -> list[list[Span]]:
    """Turn a system's rows into a timeline for each of the items."""
    timelines: dict[int, list[Span]] = {item: [] for item in items}
    for item, *span in zip(*(rows[name].tolist() for name in ("utterance", *Span._fields)), strict=True):
        timelines[item].append(Span(*span))
    return list(timelines.values())


def list_recognised(timeline: Sequence[Span]) -> list[str]:
    """List a timeline's emotions in order.

    One that goes on after a pause counts once, and one that was decoded twice counts twice.
    """
    return [
        span.label
        for n, span in enumerate(timeline)
        if not n or span.label != timeline[n - 1].label or span.start == timeline[n - 1].end
    ]


def tally_seconds(truth: Sequence[Span], recognised: Sequence[Span], duration: float) -> Floats:
    """Compare a recognised timeline with the true one, and return seven sums of seconds.

    They are the labelled time that has the right label, and all labelled time; then, outside the collars, the
    speech, what of it is missed and what confused, the pause that has an emotion, and all pause.
    """
    edges = _find_edges(truth)
    moments = [
        np.array([0, duration]),
        spans_to_times([*truth, *recognised]).ravel(),
        edges - COLLAR,
        edges + COLLAR,
    ]
    cuts = np.unique(np.concatenate(moments).clip(0, duration))
    middles, lengths = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
    true, given = _look_up_labels(truth, middles), _look_up_labels(recognised, middles)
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


def _find_edges(truth: Sequence[Span]) -> Floats:
    """Find the times at which speech starts or ends, or its emotion changes."""
    times, labels = spans_to_times(truth), np.array([span.label for span in truth])
    seams = np.flatnonzero((labels[1:] == labels[:-1]) & (times[1:, 0] - times[:-1, 1] <= ROUNDING))
    return np.sort(np.r_[np.delete(times[:, 0], seams + 1), np.delete(times[:, 1], seams)])


def _look_up_labels(spans: Sequence[Span], moments: Floats) -> Texts:
    """Look up the label at each moment. Between the spans it is blank."""
    starts, ends = spans_to_times(spans).T
    latest = np.searchsorted(starts, moments, "right") - 1
    labels = np.array([*(span.label for span in spans), ""], object)
    return np.where(moments < np.r_[ends, 0][latest], labels[latest], "")


class FoldDetails(NamedTuple):
    """What the report shows of one fold's recogniser."""

    system: SequenceSystem
    rows: pd.DataFrame  # the timelines of its items


@dataclass(frozen=True, eq=False)
class SequenceTraining:
    """A recogniser's measured corpus, ready to be tested on any fold or trained as the final system."""

    corpus: Dataset
    data: TrainingSet  # the corpus, measured once for all folds
    _systems: dict[bytes, tuple[SequenceSystem, TrainingSet, Sequence[Step]]] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return self.data.settings.seed

    def make_tester(self, task: object, protocol: Protocol, explain: bool) -> Callable[[Fold], FoldResult]:
        """Make the function that trains on a fold's training part, and predicts its test part."""
        check_protocol(protocol)
        return self._test_fold

    def fit_system(self, items: Mask) -> SequenceSystem:
        """Fit the final system on these items."""
        return self.train_once(items)[0]

    def train_once(self, items: Mask) -> tuple[SequenceSystem, TrainingSet, Sequence[Step]]:
        """Train on these items, unless that was done. Return the system, its data and its HMMs' history."""
        if (key := items.tobytes()) not in self._systems:
            data = self.data.restrict_to(np.flatnonzero(items))
            system, history = train_recogniser(data)
            self._systems[key] = system, data, history
        return self._systems[key]

    def __getstate__(self) -> dict[str, object]:
        """Spare the folds' workers the final system."""
        return vars(self) | {"_systems": {}}

    def test_with_pauses(
        self, result: CrossValidation, conditions: Conditions, title: str
    ) -> CrossValidation:
        """Test each fold's system again, on recordings with pauses, spliced from its test items."""
        parts, results, splicing = list[Dataset](), [], self.data.settings.splicing
        with (
            get_runtime().progress.task(title, len(result.fold_results)) as advance,
            using(progress=Progress()),
        ):
            for tested in result.fold_results:
                recordings, _ = splice_with_pauses(
                    self.corpus.take(tested.items), splicing, conditions, [self.seed]
                )
                system, items = tested.details.system, np.arange(len(recordings))
                harder = make_fold_result(
                    tested.fold,
                    recordings,
                    items,
                    FoldDetails(system, system.predict_turns(TurnBatch.from_dataset(recordings))),
                )
                results.append(harder._replace(items=items + sum(map(len, parts))))
                parts.append(recordings)
                advance(1)
        return replace(result, data=concatenate_datasets(parts), fold_results=results)

    def _test_fold(self, fold: Fold) -> FoldResult:
        system, _ = train_recogniser(self.data.restrict_to(np.sort(fold.train)), fold.dev)
        rows = system.predict_coded(self.data.recordings, np.sort(fold.test), self.data.phrases)
        return make_fold_result(fold.name, self.corpus, fold.test, FoldDetails(system, rows))


def check_protocol(protocol: Protocol) -> None:
    """Refuse the keys of a protocol that mean nothing for sequences."""
    if protocol.normalise or protocol.enrol or protocol.level_from != "training":
        raise InputError("normalise, enrol and level_from are for whole utterances, and not for sequences.")


def make_fold_result(fold: str, corpus: Dataset, items: Ints, details: FoldDetails) -> FoldResult:
    """Compare a fold's timelines with the truth. An item counts even if nothing was recognised in it.

    Pauses are scored only if all unlabelled time is known to be pause.
    """
    tested, spans = corpus.take(items), group_spans(details.rows, items.tolist())
    durations = (tested.samples / tested.rate).tolist()
    seconds = np.array(list(map(tally_seconds, make_timelines(tested), spans, durations)))
    answers = {
        "truth": [" ".join(list_emotions(item)) for item in tested.utterances],
        "predicted": [" ".join(list_recognised(timeline)) for timeline in spans],
    }
    known = all(map(has_pauses, corpus.utterances))
    return FoldResult(
        fold, items, answers, details.system.choices, details, seconds if known else seconds[:, :2]
    )


class SequenceRecogniser(BaseEstimator):  # type: ignore[misc]
    """Finds which emotion is heard when, with one HMM for each emotion, decoded in a loop.

    It is fitted on a `Dataset` whose items carry their own labels: a timeline, or one emotion. `join_rows`
    makes timelines of a table's timed rows, and `splice` of single utterances. Of an item with labels it
    takes only the labelled time, since the rest may be someone else's turn. Of an item without any, it takes
    the speech that the detector finds.

    Each argument but `keep_apart` is the recipe key of that name, and None takes the key's default.

    Args:
        features: One extractor, or streams by name.
        model: The shape of the HMMs, such as `{"mixtures": 4}`.
        projection: For wide frames, such as an encoder's: to how many dimensions they are reduced.
        silence: Which frames are dropped before training and decoding.
        decoding: The network of emotions, such as `{"penalty": -200}`.
        rescoring: A second pass, which measures whole stretches.
        splicing: Further training recordings with pauses and noise.
        augment: Altered copies to train on.
        valence: Each emotion's valence, from -1 to 1.
        arousal: `speaking_rate`, or `places` to average the emotions' coordinates.
        places: Your own coordinates for emotions.
        full_arousal: The words a second at which arousal is 1.
        keep_apart: Columns such as `session`. Items that differ in one are never spliced together.
        seed: Fixes whatever is random.

    Attributes:
        classes_: The emotions.
        system_: The HMMs, the network and the second pass, as a run saves them.
        rate_: The sample rate, in Hz.

    >>> import htkwrap
    >>> data = htkwrap.join_rows(htkwrap.load("csv", "demo_sequences"))
    >>> recogniser = htkwrap.SequenceRecogniser(model={"mixtures": 1}, decoding={"penalty": -200}).fit(data)
    >>> start, end, emotion = recogniser.predict(data[:1])[0][0]
    >>> start, emotion in recogniser.classes_
    (0.0, True)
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
        """Train the HMMs, and tune whatever the settings leave open on folds of the training speakers.

        Args:
            X: The training items.
            y: Must be None, since the items bring their own timelines.
        """
        if y is not None:
            raise InputError("y: a sequence recogniser learns from the items' own timelines.")
        self.system_ = self.training(X).fit_system(np.ones(len(X), bool))
        self.rate_ = X.rate
        return self

    def predict(self, X: Dataset) -> list[list[Span]]:
        """Recognise each item's emotions.

        Args:
            X: The items.

        Returns:
            For each item, a list of spans of `start`, `end` and `label`, in seconds from the item's start.
        """
        return group_spans(self.timelines(X), range(len(X)))

    def timelines(self, X: Dataset) -> pd.DataFrame:
        """Recognise each item's emotions, and place them in the plane of valence and arousal.

        Args:
            X: The items.

        Returns:
            A table with a row for each span. It also has each HMM's log likelihood per frame.
        """
        check_is_fitted(self, "system_")
        check_dataset(X)
        if X.rate != self.rate_:
            raise InputError(f"The recogniser was fitted at {self.rate_} Hz, and X is at {X.rate} Hz.")
        return self.system_.predict_turns(TurnBatch.from_dataset(X))

    def score(self, X: Dataset, y: None = None) -> float:
        """Compute the accuracy, up to 1: the emotions found, less those inserted, over the true ones.

        Args:
            X: The items, with their labels.
            y: Ignored.
        """
        result = make_fold_result(
            "", X, np.arange(len(_require_labels(X))), FoldDetails(self.system_, self.timelines(X))
        )
        return float(CrossValidation(X, "accuracy", [], [result]).scores.loc["accuracy", "value"] / 100)

    def training(self, X: Dataset, apart: Sequence[str] = ()) -> SequenceTraining:
        """Measure the items once, for any number of folds. `cross_validate` and `Model` call this.

        Args:
            X: The items, with their labels.
            apart: More columns for `keep_apart`.
        """
        keys = self.get_params(deep=False)
        apart = sorted({*apart, *keys.pop("keep_apart")})
        if isinstance(self.features, Extractor):
            keys["features"] = {type(self.features).__name__.lower(): self.features}
        settings = parse_settings(RecogniserSettings, **keys)
        from_files = {"features": read_configs(settings.features), "model": settings.model.adopt_prototype()}
        return SequenceTraining(
            X, TrainingSet.from_dataset(settings.model_copy(update=from_files), _require_labels(X), apart)
        )


class SequenceSearch:
    """A search over a recogniser's settings, such as GridSearchCV, which is made anew in each fold."""

    def __init__(self, search: Any, corpus: Dataset) -> None:
        self.search = search
        self.corpus = corpus

    def make_tester(self, task: object, protocol: Protocol, explain: bool) -> Callable[[Fold], FoldResult]:
        """Make the function that searches a fold's training part, and predicts its test part."""
        check_protocol(protocol)

        def test(fold: Fold) -> FoldResult:
            best, choices = self._fit_best(fold.train, protocol.group_columns)
            rows = best.timelines(self.corpus.take(fold.test))
            details = FoldDetails(best.system_, rows.assign(utterance=fold.test[rows["utterance"]]))
            result = make_fold_result(fold.name, self.corpus, fold.test, details)
            return result._replace(choices={**result.choices, **choices})

        return test

    def fit_system(self, items: Mask) -> SequenceSystem:
        """Search these items, and return the best system."""
        return self._fit_best(np.flatnonzero(items))[0].system_

    def _fit_best(
        self, items: Ints, group_columns: Sequence[str] = ()
    ) -> tuple[SequenceRecogniser, dict[str, object]]:
        search = clone(self.search)
        search.estimator.set_params(keep_apart=[*search.estimator.keep_apart, *group_columns])
        if search.cv is None or isinstance(search.cv, int):
            search.set_params(cv=Splits("speaker", folds=search.cv or INNER_FOLDS))
        search.fit(self.corpus.take(items))
        return search.best_estimator_, search.best_params_


def _require_labels(X: Dataset) -> Dataset:
    check_dataset(X)
    for item in X.utterances:
        if not item.emotion:
            raise InputError(f"{item.origin}: it has neither a timeline nor an emotion.")
    return X
