"""A sequence recogniser with its data: tested on a fold, or trained as the final system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from htkwrap.arrays import Floats, Ints, Mask, Texts
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.joining import concatenated
from htkwrap.corpora.splicing import Conditions, with_pauses
from htkwrap.corpora.turns import ROUNDING, Turns, emotions_of, has_pauses, timelines, times_of
from htkwrap.errors import InputError
from htkwrap.evaluation.folds import Fold
from htkwrap.evaluation.protocols import Protocol
from htkwrap.evaluation.results import CrossValidation, Trial
from htkwrap.hmm.training import Training
from htkwrap.runtime.context import current, using
from htkwrap.runtime.progress import Progress
from htkwrap.sequence.learning import learn
from htkwrap.sequence.system import SequenceSystem
from htkwrap.sequence.training import TrainingSet
from htkwrap.timing import Span

COLLAR = 0.25  # seconds to either side of a true edge, which the diarisation errors leave out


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


class Found(NamedTuple):
    """A trial's details."""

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

    def tester(self, task: None, protocol: Protocol, explain: bool) -> Callable[[Fold], Trial]:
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
                    trial.fold, recordings, items, Found(system, system.follow(Turns.of(recordings)))
                )
                trials.append(own._replace(items=items + sum(map(len, parts))))
                parts.append(recordings)
                advance(1)
        return replace(result, data=concatenated(parts), trials=trials)

    def _trial(self, fold: Fold) -> Trial:
        system, _ = learn(self.data.fold(np.sort(fold.train)), fold.dev)
        rows = system.timelines(self.data.recordings, np.sort(fold.test), self.data.phrases)
        return trial_of(fold.name, self.corpus, fold.test, Found(system, rows))


def check_protocol(protocol: Protocol) -> None:
    """Refuse the keys of a protocol that mean nothing for sequences."""
    if protocol.normalise or protocol.enrol or protocol.level_from != "training":
        raise InputError("normalise, enrol and level_from are for whole utterances, and not for sequences.")


def trial_of(fold: str, corpus: Dataset, items: Ints, found: Found) -> Trial:
    """An item counts even without any row. Pauses do only if all unlabelled time is known to be pause."""
    tested, spans = corpus.take(items), spans_by_item(found.rows, items.tolist())
    durations = (tested.samples / tested.rate).tolist()
    seconds = np.array(list(map(seconds_of, timelines(tested), spans, durations)))
    answers = {
        "truth": [" ".join(emotions_of(item)) for item in tested.utterances],
        "predicted": [" ".join(sequence_of(each)) for each in spans],
    }
    known = all(map(has_pauses, corpus.utterances))
    return Trial(fold, items, answers, found.system.choices, found, seconds if known else seconds[:, :2])
