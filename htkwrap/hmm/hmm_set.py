"""HMMs on plain arrays, with scikit-learn's conventions."""

import shutil
from collections.abc import Collection, Iterator, Mapping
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
from htkwrap.formats.dictionary import Dictionary
from htkwrap.formats.files import Location
from htkwrap.formats.macros import read_macros, write_macros
from htkwrap.formats.parameters import kind_code, kind_name
from htkwrap.frames import Frames
from htkwrap.hmm import decoding, training
from htkwrap.hmm.checked import Utterances, as_dictionary, as_labelling, as_network, as_utterances, as_words
from htkwrap.hmm.engines import builtin_engine
from htkwrap.hmm.pieces import labelled_runs, whole
from htkwrap.hmm.topology import Topology
from htkwrap.hmm.words import Alignment, PhoneSet
from htkwrap.hmms import LOG_ZERO, MIN_EXAMPLES, Models, Segments
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import current, using
from htkwrap.settings import checked


class Segment(NamedTuple):
    """The frames from `start` up to, and not including, `stop`."""

    start: int
    stop: int
    label: Any
    score: float  # their log likelihood along the best path, without any penalty


class NotFitted(InputError, NotFittedError):  # type: ignore[misc]
    """Caught as ours or as scikit-learn's."""


class HMMSet(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One HMM for each label, with mixtures of diagonal Gaussians, trained as in HTK.

    Every method takes one utterance, as a (frames, dimensions) array, and gives one result; or it takes a
    list of them, and gives a list. An utterance is labelled by rows of (start, stop, label) in frames, by a
    sequence of labels without times, or by one label for all of it.

    `mixtures` Gaussians in each of `states` states are reached by doubling, with `passes` passes of
    Baum-Welch at each number. `topology` is left_to_right, skip or ergodic; a loaded set may have any.
    `variance_floor` is a share of the variance of all frames. `kind` is HTK's name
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
        topology: str = "left_to_right",
        passes: int = 4,
        variance_floor: float = 0.01,
        kind: str = "USER",
        engine: str | None = None,
    ) -> None:
        self.states = states
        self.mixtures = mixtures
        self.topology = topology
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
            decoding.check_transcripts(np.full(len(names), topology.states), frames, segments)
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
        with self._labelled(X, self.decode(X) if y is None else y) as (frames, segments):
            return self._with(training.adapt(self._models(), frames, segments, float(tau)))

    def reestimate(self, X: Any, y: Any, *, passes: int = 1, mixtures: int | None = None) -> Self:
        """A new set, after more `passes` of Baum-Welch. With more `mixtures`, its Gaussians are first split.

        What is shared stays shared. A model with under three segments stays as it is.
        """
        models = self._models()
        settings = checked(
            Topology,
            passes=passes,
            mixtures=models.components if mixtures is None else mixtures,
            variance_floor=self.variance_floor,
        )
        if settings.mixtures < models.components:
            raise InputError(f"mixtures is {mixtures}, and the models already have {models.components}.")
        with self._labelled(X, y) as (frames, segments):
            if not models.floor.any():
                models = replace(models, floor=training.variance_floor(frames, settings))
            models, history = training.refined(models, frames, segments, [settings.mixtures], settings.passes)
        trained = self._with(models).set_params(mixtures=settings.mixtures)
        trained.history_ = [*getattr(self, "history_", []), *history]
        return trained  # type: ignore[no-any-return]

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

    def align(
        self,
        X: Any,
        y: Any,
        dictionary: Location | Mapping[str, Any] | None = None,
        silence: str | None = None,
    ) -> Any:
        """The most likely `Segment`s with the labels `y`, in their order. Any times in `y` are ignored.

        With a `dictionary`, `y` is a text or its words, and it gives an `Alignment` of phones. A word may
        have any of its pronunciations, and a pause may follow it. `silence` names its model, if not `sil`.
        The alignment has `word_times()` in seconds, and `save_textgrid(path)`.
        """
        models, utterances = self._models(), self._utterances(X)
        if dictionary is not None:
            with self._working(utterances.frames):
                return self._aligned_words(
                    utterances, y, as_dictionary(dictionary), PhoneSet.of(models, silence)
                )
        if silence is not None:
            raise InputError("silence is for aligning words, which needs a dictionary.")
        transcripts = as_labelling(y, utterances).segments(models.names, utterances.frames)
        with self._working(utterances.frames):
            return self._as_lists(decoding.align(models, utterances.frames, transcripts), utterances)

    def forward(self, X: Any, y: Any = None) -> Any:
        """The log likelihood over all paths: through the labels `y`, or else (models,) each alone."""
        models, utterances = self._models(), self._utterances(X)
        if y is None:
            alone = whole(utterances.frames.lengths)
            each = [replace(alone, label=alone.label + label) for label in range(len(models.names))]
        else:
            each = [self._transcripts(utterances, y)]
        scores = np.column_stack([builtin_engine().forward(models, utterances.frames, own) for own in each])
        scores = np.where(scores > LOG_ZERO / 2, scores, -np.inf)[:, slice(None) if y is None else 0]
        return scores[0] if utterances.single else scores

    def posteriors(self, X: Any, y: Any = None) -> Any:
        """(frames, models, states): each state's probability, given the labels `y`, or those decoded."""
        utterances = self._utterances(X)
        transcripts = self._transcripts(utterances, self.decode(X) if y is None else y)
        found = builtin_engine().posteriors(self._models(), utterances.frames, transcripts)
        for name, own in zip(utterances.frames.names, found, strict=True):
            if not own.any():
                raise InputError(f"{name}: no path through the models fits its frames.")
        return found[0] if utterances.single else found

    def frame_likelihoods(self, X: Any) -> Any:
        """(frames, models, states): the log likelihood of each frame in each state that the model has."""
        utterances = as_utterances(X, len(self._models().floor))
        found = decoding.frame_likelihoods(self._models(), utterances.frames)
        return found[0] if utterances.single else found

    def likelihoods(self, X: Any) -> Floats:
        """(models,) or (utterances, models): the log likelihood of the best path through each model alone."""
        utterances = self._utterances(X)
        scores = decoding.likelihoods(self._models(), utterances.frames, whole(utterances.frames.lengths))
        return scores[0] if utterances.single else scores

    def predict(self, X: Any) -> Any:
        """The label whose model fits the whole utterance best."""
        best = self.likelihoods(X).argmax(axis=-1)
        return self.classes_[best]

    def _with(self, models: Models) -> Self:
        return copy(self)._holding(replace(models, kind=self.models_.kind), self.classes_.tolist())

    def _transcripts(self, utterances: Utterances, y: Any) -> Segments:
        models, frames = self._models(), utterances.frames
        transcripts = as_labelling(y, utterances).segments(models.names, frames)
        decoding.check_alignable(models, frames, transcripts)
        return transcripts

    @contextmanager
    def _labelled(self, X: Any, y: Any) -> Iterator[tuple[Frames, Segments]]:
        """What to go on training with."""
        models, utterances = self._models(), self._utterances(X)
        labelling = as_labelling(y, utterances)
        with self._working(utterances.frames):
            frames, segments = labelled_runs(
                utterances.frames, labelling.segments(models.names, utterances.frames)
            )
            decoding.check_transcripts(models.shortest(), frames, segments)
            if (
                labelling.lacks_times and frames.lengths.max() > training.LONGEST
            ):  # it is cut where its times say
                segments = decoding.align(models, frames, segments)
            yield frames, segments

    def _aligned_words(self, utterances: Utterances, y: Any, dictionary: Dictionary, phones: PhoneSet) -> Any:
        frames, spellings, said = utterances.frames, [], []
        for name, given in zip(frames.names, as_words(y, utterances, dictionary), strict=True):
            try:
                words = [(each, phones.word(each, dictionary[each])) for each in given]
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            # A pause may follow any word anyway, and HVite takes none as a word of its own.
            spellings.append([each for each, word in words if not phones.is_tee(word)])
            said.append([word for _, word in words if not phones.is_tee(word)])
        found, places = decoding.align_words(self._models(), frames, list(map(phones.with_pauses, said)))
        lists = self._as_lists(found, utterances._replace(single=False))
        alignments = []
        for index, (first, stop) in enumerate(pairwise(found.bounds(len(frames)))):
            alignment = Alignment.of(
                lists[index],
                labels=found.label[first:stop],
                places=places[first:stop],
                spellings=spellings[index],
                words=said[index],
                phones=phones,
                grid=utterances.grids[index],
            )
            alignments.append(alignment)
        return alignments[0] if utterances.single else alignments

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
        return as_utterances(X, len(models.floor), max(1, int(models.shortest().min())))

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
