"""`HMMSet`: HMMs on plain arrays with scikit-learn's conventions, and the checks of what it is given."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from htkwrap.core.arrays import Floats
from htkwrap.core.errors import EngineError, InputError, suggestion
from htkwrap.core.frames import Frames, grid_of_frames
from htkwrap.core.hmms import LOG_ZERO, MIN_EXAMPLES, Models, Network, Segments, log_or_zero
from htkwrap.core.settings import checked
from htkwrap.core.timing import Grid
from htkwrap.formats.files import Location, as_path
from htkwrap.hmm import decoding, training
from htkwrap.hmm.decoding import labelled_runs, whole
from htkwrap.hmm.engines import builtin_engine
from htkwrap.hmm.training import Topology
from htkwrap.hmm.words import Alignment, PhoneSet
from htkwrap.htk.dictionary import Dictionary, read_dictionary
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.mlf import Label
from htkwrap.htk.parameters import kind_code, kind_name
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import current, using

LARGEST = 1e9  # the square of a larger number, over a small variance, passes what single precision holds
OVERHANG = 3  # frames; labels run to the end of the audio, which lies a window after the last frame's start
Row = tuple[int, int, Any]


class Utterances(NamedTuple):
    frames: Frames
    single: bool  # the caller gave one array, and expects one result
    grids: Sequence[Grid | None]  # of each utterance, if an extractor gave its frames


class Labelling(NamedTuple):
    """For each utterance, rows of start, stop and label."""

    rows: list[list[Row]]
    lacks_times: bool  # some utterance has several labels, which only divide its frames evenly

    @property
    def labels(self) -> set[Any]:
        return {label for rows in self.rows for _, _, label in rows}

    def segments(self, names: Sequence[str], frames: Frames) -> Segments:
        numbers, table = {name: number for number, name in enumerate(names)}, []
        for index, rows in enumerate(self.rows):
            for start, stop, label in rows:
                if str(label) not in numbers:
                    advice = suggestion(str(label), names)
                    raise InputError(f"{frames.names[index]}: no model has the label '{label}'. {advice}")
                table.append((index, start, stop, numbers[str(label)]))
        return Segments.from_rows(table)


def as_utterances(given: Any, width: int | None = None, least: int = 1) -> Utterances:
    """Of one (frames, dimensions) array or several, each `width` wide and of `least` frames or more."""
    utterances = (
        Utterances(given, False, [None] * len(given)) if isinstance(given, Frames) else _gathered(given)
    )
    frames = utterances.frames
    if width is not None and frames.dimensions != width:
        raise InputError(
            f"The frames have {frames.dimensions} dimensions, and the models {width}. "
            "Arrays are (frames, dimensions), of the features that the models were trained on."
        )
    for name, length in zip(frames.names, frames.lengths, strict=True):
        if length < least:
            raise InputError(f"{name}: {length} frames are too few for a model of {least} states.")
    return utterances._replace(frames=replace(frames, kind="USER"))  # of which HTK takes any width


def as_labelling(given: Any, utterances: Utterances) -> Labelling:
    frames = utterances.frames
    entries = [given] if utterances.single else _listed(given, "The labels")
    if len(entries) != len(frames):
        raise InputError(f"There are {len(frames)} utterances, and labels for {len(entries)}.")
    read = list(map(_rows, entries, frames.names, frames.lengths.tolist()))
    return Labelling([rows for rows, _ in read], any(len(rows) > 1 and not timed for rows, timed in read))


def as_words(given: Any, utterances: Utterances, dictionary: Dictionary) -> list[list[str]]:
    """Each utterance's, from its text or a list."""
    frames = utterances.frames
    entries = [given] if utterances.single else _listed(given, "The words")
    if len(entries) != len(frames):
        raise InputError(f"There are {len(frames)} utterances, and words for {len(entries)}.")
    said = []
    for name, entry in zip(frames.names, entries, strict=True):
        words = dictionary.words_in(entry) if isinstance(entry, str) else _listed(entry, f"{name}: its words")
        if not words:
            raise InputError(f"{name} has no words.")
        said.append([word.name if isinstance(word, Label) else str(word) for word in words])
    return said


def as_dictionary(given: Any) -> Dictionary:
    """From a file, or from each word's pronunciation or several, as `{"the": ["DH AH0", "DH IY0"]}`."""
    if not isinstance(given, Mapping):
        return read_dictionary(as_path(given))
    entries = [
        (word, each) for word, own in given.items() for each in ([own] if isinstance(own, str) else own)
    ]
    return Dictionary(
        (str(word), each.split() if isinstance(each, str) else each) for word, each in entries if each
    )


def as_network(models: int, penalty: Any, bigram: Any, weight: Any) -> Network:
    for name, value in (("penalty", penalty), ("bigram_weight", weight)):
        if not (isinstance(value, Real) and abs(float(value)) <= LARGEST):
            raise InputError(f"{name} must be a finite number, not {value!r}.")
    if bigram is None:
        return Network.loop(models, float(penalty))
    probabilities = _matrix(bigram, "The bigram").astype(float)
    if probabilities.shape != (models, models) or not 0 <= probabilities.min() <= probabilities.max() <= 1:
        raise InputError(f"The bigram must be ({models}, {models}) probabilities, in the order of classes_.")
    arcs = np.vstack([np.zeros(models), log_or_zero(probabilities)])
    return Network(arcs, float(weight), float(penalty))


def _gathered(given: Any) -> Utterances:
    single = getattr(given, "ndim", None) == 2
    items = [given] if single else _listed(given, "The frames")
    if not items:
        raise InputError("No frames were given.")
    if not single and isinstance(items[0], list | tuple) and items[0] and isinstance(items[0][0], Real):
        items, single = [items], True  # one utterance, as nested lists
    names = ["The utterance"] if single else [f"Utterance {index}" for index in range(len(items))]
    arrays = list(map(_matrix, items, names))
    for name, array in zip(names, arrays, strict=True):
        if array.shape[1] != arrays[0].shape[1]:
            raise InputError(f"{name} has {array.shape[1]} dimensions, and the first {arrays[0].shape[1]}.")
    frames = replace(Frames.of(arrays, "USER"), names=np.array(names))
    return Utterances(frames, single, [grid_of_frames(item) for item in items])


def _matrix(given: Any, name: str) -> Floats:
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is no array of (frames, dimensions): {error}") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} must be (frames, dimensions) and not empty; its shape is {array.shape}.")
    if not -LARGEST <= float(array.min()) <= float(array.max()) <= LARGEST:
        frame, dimension = np.argwhere(~(np.abs(array.astype(float)) <= LARGEST))[0]
        value = array[frame, dimension]
        raise InputError(
            f"{name} has {'NaN' if np.isnan(value) else value} in frame {frame}, dimension {dimension}. "
            f"Features must be finite, and within {LARGEST:g} of zero."
        )
    return array


def _listed(given: Any, what: str) -> list[Any]:
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise InputError(f"{what} must be a list or an array, not {type(given).__name__}.")
    return list(given)


def _rows(entry: Any, name: str, length: int) -> tuple[list[Row], bool]:
    """One utterance's label, sequence of labels or rows; and whether it has times."""
    if hasattr(entry, "itertuples"):
        named = {"start", "stop", "label"} <= set(entry.columns)
        entry = (entry[["start", "stop", "label"]] if named else entry).itertuples(index=False, name=None)
    items = [entry] if np.isscalar(entry) else _listed(entry, f"{name}: its labels")
    if not items:
        raise InputError(f"{name} has no labels.")
    if len(items) in (3, 4) and isinstance(items[0], Real) and isinstance(items[2], str):
        items = [items]  # one row, without a list around it
    if all(map(np.isscalar, items)):
        cuts = [length * place // len(items) for place in range(len(items) + 1)]
        return [(cuts[n], cuts[n + 1], _label(label, name)) for n, label in enumerate(items)], False
    rows: list[Row] = []
    for item in items:
        start, stop, label = _row(item, name)
        if not 0 <= start <= stop <= length + OVERHANG:
            raise InputError(f"{name}: the segment from {start} to {stop} is not within its {length} frames.")
        if rows and start < rows[-1][1]:
            raise InputError(f"{name}: the segment from {start} starts before the one before it has ended.")
        rows.append((min(start, length), min(stop, length), label))
    return rows, True


def _row(item: Any, name: str) -> Row:
    if isinstance(item, Label):
        raise InputError(f"{name}: convert HTK's labels to frames with htkwrap.htk.labels_to_segments.")
    if isinstance(item, str) or not isinstance(item, Sequence | np.ndarray) or len(item) not in (3, 4, 5):
        raise InputError(f"{name}: a segment is (start, stop, label), not {item!r}.")
    start, stop, label = item[:3]
    if not all(isinstance(time, Real) and float(time).is_integer() for time in (start, stop)):
        raise InputError(f"{name}: start and stop are whole numbers of frames, not {start!r} and {stop!r}.")
    return int(start), int(stop), _label(label, name)


def _label(label: Any, name: str) -> Any:
    plain = label.item() if isinstance(label, np.generic) else label
    if isinstance(plain, float) and plain.is_integer():
        return int(plain)
    if not isinstance(plain, str | Integral) or plain == "":
        raise InputError(f"{name}: a label is text or a whole number, not {plain!r}.")
    return plain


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
