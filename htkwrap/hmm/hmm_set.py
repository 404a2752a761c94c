"""HMMs on plain arrays, with scikit-learn's conventions."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from htkwrap.arrays import Floats
from htkwrap.errors import EngineError, InputError
from htkwrap.formats.files import Location
from htkwrap.formats.macros import read_macros, write_macros
from htkwrap.formats.parameters import kind_code, kind_name
from htkwrap.frames import Frames
from htkwrap.hmm import decoding, training
from htkwrap.hmm.checked import Utterances, as_labelling, as_network, as_utterances
from htkwrap.hmm.pieces import labelled_runs, whole
from htkwrap.hmm.topology import Topology
from htkwrap.hmms import MIN_EXAMPLES, Models, Segments
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import current, using


class Segment(NamedTuple):
    """The frames from `start` up to, and not including, `stop`."""

    start: int
    stop: int
    label: Any
    score: float  # their log likelihood along the best path, without any penalty


class NotFitted(InputError, NotFittedError):  # type: ignore[misc]
    """Caught as ours or as scikit-learn's."""


class HMMSet(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One left-to-right HMM for each label, with mixtures of diagonal Gaussians, trained as in HTK.

    Every method takes one utterance, as a (frames, dimensions) array, and gives one result; or it takes a
    list of them, and gives a list. An utterance is labelled by rows of (start, stop, label) in frames, by a
    sequence of labels without times, or by one label for all of it.

    `mixtures` Gaussians in each of `states` states are reached by doubling, with `passes` passes of
    Baum-Welch at each number. `variance_floor` is a share of the variance of all frames. `kind` is HTK's name
    for the features, such as MFCC_0_D_A, and matters only to the saved file. `engine` is builtin, htk or
    auto; by default that of the run in progress, or else builtin.

    Fitted: `classes_`, `n_features_in_`, the parameters as `models_`, and `history_`, which has the number of
    Gaussians and the log likelihood per frame before each pass.
    """

    def __init__(
        self,
        states: int = 3,
        mixtures: int = 16,
        *,
        passes: int = 4,
        variance_floor: float = 0.01,
        kind: str = "USER",
        engine: str | None = None,
    ) -> None:
        self.states = states
        self.mixtures = mixtures
        self.passes = passes
        self.variance_floor = variance_floor
        self.kind = kind
        self.engine = engine

    @classmethod
    def load(
        cls, path: Location, *more: Location, only: Collection[str] | None = None, engine: str | None = None
    ) -> Self:
        """From HTK's macro files, text or binary, such as `macros` and `hmmdefs`; perhaps `only` some."""
        models = read_macros(path, *more, only=only)
        hmms = cls(models.states, models.components, kind=models.kind, engine=engine)
        return hmms._holding(models, list(models.names))

    def save(self, path: Location) -> None:
        """As a text macro file, which HTK's tools load with -H."""
        self._models()
        write_macros(path, self.models_)

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on the frames `X` and their labels `y`. Frames outside every segment take no part."""
        topology, kind = self._topology(), kind_name(kind_code(self.kind))
        utterances = as_utterances(X)
        labelling = as_labelling(y, utterances)
        if len({isinstance(label, str) for label in labelling.labels}) > 1:
            raise InputError("The labels must all be text, or all be numbers.")
        classes = sorted(labelling.labels)
        names = list(map(str, classes))
        with self._working(utterances.frames):
            frames, segments = labelled_runs(utterances.frames, labelling.segments(names, utterances.frames))
            decoding.check_transcripts(len(names), topology.states, frames, segments)
            if labelling.lacks_times:
                segments = training.flat_start(names, frames, segments, topology)
            _check_examples(names, segments, topology.states)
            models, self.history_ = training.train(names, frames, segments, segments, topology, "Training")
        return self._holding(replace(models, kind=kind), classes)

    def adapt(self, X: Any, y: Any = None, *, tau: float = 10.0) -> Self:
        """A new set whose means have moved towards the frames (MAP); an old mean weighs as `tau` frames.

        Without labels, the frames are decoded first. A model with under three segments stays as it is.
        """
        if not (isinstance(tau, int | float | np.number) and 0 < tau < np.inf):
            raise InputError(f"tau must be a number above 0, not {tau!r}.")
        models, utterances = self._models(), self._utterances(X)
        labelling = as_labelling(self.decode(X) if y is None else y, utterances)
        with self._working(utterances.frames):
            segments = labelling.segments(models.names, utterances.frames)
            frames, segments = labelled_runs(utterances.frames, segments)
            decoding.check_transcripts(len(models.names), models.states, frames, segments)
            if labelling.lacks_times:  # a long utterance is cut where its times say
                segments = decoding.align(models, frames, segments)
            adapted = training.adapt(models, frames, segments, float(tau))
        return copy(self)._holding(replace(adapted, kind=self.models_.kind), self.classes_.tolist())

    def decode(
        self, X: Any, *, penalty: float = 0.0, bigram: ArrayLike | None = None, bigram_weight: float = 1.0
    ) -> Any:
        """The most likely `Segment`s. Each adds `penalty` to a path's log score: below 0 gives fewer.

        `bigram[i, j]` is the probability that `classes_[j]` follows `classes_[i]`; by default any may.
        """
        models, utterances = self._models(), self._utterances(X)
        network = as_network(len(models.names), penalty, bigram, bigram_weight)
        with self._working(utterances.frames):
            return self._as_lists(decoding.decode(models, utterances.frames, network), utterances)

    def align(self, X: Any, y: Any) -> Any:
        """The most likely `Segment`s with the labels `y`, in their order. Any times in `y` are ignored."""
        models, utterances = self._models(), self._utterances(X)
        transcripts = as_labelling(y, utterances).segments(models.names, utterances.frames)
        with self._working(utterances.frames):
            return self._as_lists(decoding.align(models, utterances.frames, transcripts), utterances)

    def frame_likelihoods(self, X: Any) -> Any:
        """(frames, models, states): the log likelihood of each frame in each state."""
        frames, single = as_utterances(X, len(self._models().floor))
        found = decoding.frame_likelihoods(self._models(), frames)
        return found[0] if single else found

    def likelihoods(self, X: Any) -> Floats:
        """(models,) or (utterances, models): the log likelihood of the best path through each model alone."""
        frames, single = self._utterances(X)
        scores = decoding.likelihoods(self._models(), frames, whole(frames.lengths))
        return scores[0] if single else scores

    def predict(self, X: Any) -> Any:
        """The label whose model fits the whole utterance best."""
        best = self.likelihoods(X).argmax(axis=-1)
        return self.classes_[best]

    def _holding(self, models: Models, classes: list[Any]) -> Self:
        self.models_, self.classes_, self.n_features_in_ = models, np.array(classes), len(models.floor)
        return self

    def _models(self) -> Models:
        """Of the kind that `as_utterances` gives to frames."""
        if not hasattr(self, "models_"):
            raise NotFitted("This HMMSet has no models yet. Call fit, or HMMSet.load.")
        return replace(self.models_, kind="USER")

    def _topology(self) -> Topology:
        try:
            return Topology(**{name: getattr(self, name) for name in Topology.model_fields})
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"HMMSet({fault['loc'][0]}={fault['input']!r}): {fault['msg']}.") from None

    def _utterances(self, X: Any) -> Utterances:
        models = self._models()
        return as_utterances(X, len(models.floor), models.states)

    def _as_lists(self, found: Segments, utterances: Utterances) -> Any:
        columns = (found.start, found.stop, self.classes_[found.label], found.score)
        rows = list(map(Segment, *(column.tolist() for column in columns)))
        lists = [rows[first:stop] for first, stop in pairwise(found.bounds(len(utterances.frames)))]
        if [] in lists:
            name = utterances.frames.names[lists.index([])]
            raise InputError(f"{name}: no path through the models fits its frames.")
        return lists[0] if utterances.single else lists

    @contextmanager
    def _working(self, frames: Frames) -> Iterator[None]:
        """What comes of arrays in memory is not worth a place in the user's cache."""
        scratch, keep = Path(mkdtemp(prefix="htkwrap-")), False
        cache = current().cache if frames.source else Cache(scratch)
        try:
            with using(engine=self.engine or current().engine, cache=cache):
                yield
        except EngineError:
            keep = any(scratch.rglob("*.log"))  # which the message names
            raise
        finally:
            if not keep:
                shutil.rmtree(scratch, ignore_errors=True)


def _check_examples(names: list[str], segments: Segments, states: int) -> None:
    counts = np.bincount(segments.label[segments.lengths >= states], minlength=len(names))
    if counts.min() < MIN_EXAMPLES:
        raise InputError(
            f"'{names[counts.argmin()]}' has {counts.min()} segments of {states} frames or more, and a model "
            f"needs {MIN_EXAMPLES}."
        )
