"""Defines `HMMSet`, which offers HMMs on plain arrays with scikit-learn's conventions."""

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
from htkwrap.core.errors import EngineError, InputError, suggest
from htkwrap.core.frames import Frames, get_grid
from htkwrap.core.hmms import LOG_ZERO, MIN_EXAMPLES, Models, Network, Segments, take_log
from htkwrap.core.settings import parse_settings
from htkwrap.core.timing import Grid
from htkwrap.formats.files import Location, as_path
from htkwrap.hmm import decoding, training
from htkwrap.hmm.decoding import cut_labelled_runs, make_whole_segments
from htkwrap.hmm.engines import make_builtin_engine
from htkwrap.hmm.steps import list_training_scores
from htkwrap.hmm.topology import Topology
from htkwrap.hmm.words import Alignment, PhoneSet
from htkwrap.htk.dictionary import Dictionary, read_dictionary
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.mlf import Label
from htkwrap.htk.parameters import decode_kind, encode_kind
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import get_runtime, using

LARGEST = 1e9  # the square of a larger number, over a small variance, passes what single precision holds
OVERHANG = 3  # frames; labels run to the end of the audio, which lies a window after the last frame's start
Row = tuple[int, int, Any]


class Utterances(NamedTuple):
    """A caller's frames, after they were checked."""

    frames: Frames
    single: bool  # the caller gave one array, and expects one result
    grids: Sequence[Grid | None]  # of each utterance, if an extractor gave its frames


class Labelling(NamedTuple):
    """A caller's labels, as rows of start, stop and label for each utterance."""

    rows: list[list[Row]]
    lacks_times: bool  # some utterance has several labels, which only divide its frames evenly

    @property
    def labels(self) -> set[Any]:
        return {label for rows in self.rows for _, _, label in rows}

    def to_segments(self, names: Sequence[str], frames: Frames) -> Segments:
        """Number the labels by the models' `names`."""
        numbers, table = {name: number for number, name in enumerate(names)}, []
        for index, rows in enumerate(self.rows):
            for start, stop, label in rows:
                if str(label) not in numbers:
                    advice = suggest(str(label), names)
                    raise InputError(f"{frames.names[index]}: no model has the label '{label}'. {advice}")
                table.append((index, start, stop, numbers[str(label)]))
        return Segments.from_rows(table)


def parse_utterances(given: Any, width: int | None = None, least: int = 1) -> Utterances:
    """Check one (frames, dimensions) array or several, each `width` wide and of `least` frames or more."""
    utterances = (
        Utterances(given, False, [None] * len(given)) if isinstance(given, Frames) else _gather_arrays(given)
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


def parse_labels(given: Any, utterances: Utterances) -> Labelling:
    """Check a caller's labels: for each utterance one label, a sequence of them, or timed rows."""
    frames = utterances.frames
    entries = [given] if utterances.single else _require_list(given, "The labels")
    if len(entries) != len(frames):
        raise InputError(f"There are {len(frames)} utterances, and labels for {len(entries)}.")
    read = list(map(_parse_rows, entries, frames.names, frames.lengths.tolist()))
    return Labelling([rows for rows, _ in read], any(len(rows) > 1 and not timed for rows, timed in read))


def parse_words(given: Any, utterances: Utterances, dictionary: Dictionary) -> list[list[str]]:
    """Return each utterance's words, from its text or from a list."""
    frames = utterances.frames
    entries = [given] if utterances.single else _require_list(given, "The words")
    if len(entries) != len(frames):
        raise InputError(f"There are {len(frames)} utterances, and words for {len(entries)}.")
    said = []
    for name, entry in zip(frames.names, entries, strict=True):
        words = (
            dictionary.split_text(entry)
            if isinstance(entry, str)
            else _require_list(entry, f"{name}: its words")
        )
        if not words:
            raise InputError(f"{name} has no words.")
        said.append([word.name if isinstance(word, Label) else str(word) for word in words])
    return said


def parse_dictionary(given: Any) -> Dictionary:
    """Read a dictionary file, or take each word's pronunciations as in `{"the": ["DH AH0", "DH IY0"]}`."""
    if not isinstance(given, Mapping):
        return read_dictionary(as_path(given))
    entries = [
        (word, phones)
        for word, pronunciations in given.items()
        for phones in ([pronunciations] if isinstance(pronunciations, str) else pronunciations)
    ]
    return Dictionary(
        (str(word), phones.split() if isinstance(phones, str) else phones)
        for word, phones in entries
        if phones
    )


def make_network(models: int, penalty: Any, bigram: Any, weight: Any) -> Network:
    """Make the decoding network of a caller's penalty and bigram."""
    for name, value in (("penalty", penalty), ("bigram_weight", weight)):
        if not (isinstance(value, Real) and abs(float(value)) <= LARGEST):
            raise InputError(f"{name} must be a finite number, not {value!r}.")
    if bigram is None:
        return Network.loop(models, float(penalty))
    probabilities = _parse_matrix(bigram, "The bigram").astype(float)
    if probabilities.shape != (models, models) or not 0 <= probabilities.min() <= probabilities.max() <= 1:
        raise InputError(f"The bigram must be ({models}, {models}) probabilities, in the order of classes_.")
    arcs = np.vstack([np.zeros(models), take_log(probabilities)])
    return Network(arcs, float(weight), float(penalty))


def _gather_arrays(given: Any) -> Utterances:
    single = getattr(given, "ndim", None) == 2
    items = [given] if single else _require_list(given, "The frames")
    if not items:
        raise InputError("No frames were given.")
    if not single and isinstance(items[0], list | tuple) and items[0] and isinstance(items[0][0], Real):
        items, single = [items], True  # one utterance, as nested lists
    names = ["The utterance"] if single else [f"Utterance {index}" for index in range(len(items))]
    arrays = list(map(_parse_matrix, items, names))
    for name, array in zip(names, arrays, strict=True):
        if array.shape[1] != arrays[0].shape[1]:
            raise InputError(f"{name} has {array.shape[1]} dimensions, and the first {arrays[0].shape[1]}.")
    frames = replace(Frames.from_arrays(arrays, "USER"), names=np.array(names))
    return Utterances(frames, single, [get_grid(item) for item in items])


def _parse_matrix(given: Any, name: str) -> Floats:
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


def _require_list(given: Any, what: str) -> list[Any]:
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise InputError(f"{what} must be a list or an array, not {type(given).__name__}.")
    return list(given)


def _parse_rows(entry: Any, name: str, length: int) -> tuple[list[Row], bool]:
    """Parse one utterance's label, sequence of labels or rows, and tell whether it has times."""
    if hasattr(entry, "itertuples"):
        named = {"start", "stop", "label"} <= set(entry.columns)
        entry = (entry[["start", "stop", "label"]] if named else entry).itertuples(index=False, name=None)
    items = [entry] if np.isscalar(entry) else _require_list(entry, f"{name}: its labels")
    if not items:
        raise InputError(f"{name} has no labels.")
    if len(items) in (3, 4) and isinstance(items[0], Real) and isinstance(items[2], str):
        items = [items]  # one row, without a list around it
    if all(map(np.isscalar, items)):
        cuts = [length * n_before // len(items) for n_before in range(len(items) + 1)]
        return [(cuts[n], cuts[n + 1], _parse_label(label, name)) for n, label in enumerate(items)], False
    rows: list[Row] = []
    for item in items:
        start, stop, label = _parse_row(item, name)
        if not 0 <= start <= stop <= length + OVERHANG:
            raise InputError(f"{name}: the segment from {start} to {stop} is not within its {length} frames.")
        if rows and start < rows[-1][1]:
            raise InputError(f"{name}: the segment from {start} starts before the one before it has ended.")
        rows.append((min(start, length), min(stop, length), label))
    return rows, True


def _parse_row(item: Any, name: str) -> Row:
    if isinstance(item, Label):
        raise InputError(f"{name}: convert HTK's labels to frames with htkwrap.htk.labels_to_segments.")
    if isinstance(item, str) or not isinstance(item, Sequence | np.ndarray) or len(item) not in (3, 4, 5):
        raise InputError(f"{name}: a segment is (start, stop, label), not {item!r}.")
    start, stop, label = item[:3]
    if not all(isinstance(time, Real) and float(time).is_integer() for time in (start, stop)):
        raise InputError(f"{name}: start and stop are whole numbers of frames, not {start!r} and {stop!r}.")
    return int(start), int(stop), _parse_label(label, name)


def _parse_label(label: Any, name: str) -> Any:
    plain = label.item() if isinstance(label, np.generic) else label
    if isinstance(plain, float) and plain.is_integer():
        return int(plain)
    if not isinstance(plain, str | Integral) or plain == "":
        raise InputError(f"{name}: a label is text or a whole number, not {plain!r}.")
    return plain


class Segment(NamedTuple):
    """One label's frames, from `start` up to, and not including, `stop`."""

    start: int
    stop: int
    label: Any
    score: float  # their log likelihood along the best path, without any penalty


class NotFitted(InputError, NotFittedError):  # type: ignore[misc]
    """An `HMMSet` has no models yet. It can be caught as our error or as scikit-learn's."""


class HMMSet(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One HMM for each label, with mixtures of diagonal Gaussians, trained as in HTK.

    Every method takes one utterance, as a (frames, dimensions) array, and gives one result; or it takes a
    list of them, and gives a list. An utterance is labelled by rows of (start, stop, label) in frames, by a
    sequence of labels without times, or by one label for all of it.

    Args:
        states: The states in each HMM.
        mixtures: The Gaussians in each state, which are reached by doubling.
        topology: `left_to_right`, `skip` or `ergodic`. A loaded set may have any.
        prototype: Your own prototype file for HInit, in place of `states` and `topology`.
        edit: Your own script for HHEd, which is applied after HInit.
        passes: The passes of Baum-Welch at each number of Gaussians.
        variance_floor: The least variance, as a share of the variance of all frames.
        kind: HTK's name for the features, such as `MFCC_0_D_A`. It matters only to the saved file.
        engine: `builtin`, `htk` or `auto`. By default it is that of `using`, or else `builtin`.

    Attributes:
        classes_: The labels, in the order of the models.
        n_features_in_: The dimensions of a frame.
        models_: The parameters.
        history_: The number of Gaussians and the log likelihood per frame, before each pass.

    >>> import numpy as np
    >>> from htkwrap import HMMSet
    >>> random = np.random.default_rng(0)
    >>> low, high = random.normal(0, 1, (5, 30, 2)), random.normal(5, 1, (5, 30, 2))
    >>> hmms = HMMSet(states=1, mixtures=1).fit([*low, *high], ["low"] * 5 + ["high"] * 5)
    >>> [segment[:3] for segment in hmms.decode(np.vstack([low[0], high[0]]))]
    [(0, 30, 'low'), (30, 60, 'high')]
    >>> print(hmms.predict(high[1]))
    high
    """

    def __init__(
        self,
        states: int = 3,
        mixtures: int = 16,
        *,
        topology: str = "left_to_right",
        prototype: Location | None = None,
        edit: Location | None = None,
        passes: int = 4,
        variance_floor: float = 0.01,
        kind: str = "USER",
        engine: str | None = None,
    ) -> None:
        self.states = states
        self.mixtures = mixtures
        self.topology = topology
        self.prototype = prototype
        self.edit = edit
        self.passes = passes
        self.variance_floor = variance_floor
        self.kind = kind
        self.engine = engine

    @classmethod
    def load(
        cls, path: Location, *more: Location, only: Collection[str] | None = None, engine: str | None = None
    ) -> Self:
        """Read a set from HTK's macro files, in text or binary form.

        Args:
            path: The first file, such as `macros`.
            more: Further files, such as `hmmdefs`.
            only: The names of the models to keep. By default all are kept.
            engine: As for the constructor.
        """
        models = read_macros(path, *more, only=only)
        hmms = cls(models.states, models.components, kind=models.kind, engine=engine)
        return hmms._set_models(models, list(models.names))

    def save(self, path: Location) -> None:
        """Write the models as a text macro file, which HTK's tools load with -H.

        Args:
            path: The file to write.
        """
        self._get_models()
        write_macros(path, self.models_)

    def fit(self, X: Any, y: Any) -> Self:
        """Train a model for each label. Frames outside every segment take no part.

        Args:
            X: The utterances' frames.
            y: Their labels. Without times, training begins from a flat start.
        """
        topology, kind = self._parse_topology(), decode_kind(encode_kind(self.kind))
        utterances = parse_utterances(X)
        labelling = parse_labels(y, utterances)
        if len({isinstance(label, str) for label in labelling.labels}) > 1:
            raise InputError("The labels must all be text, or all be numbers.")
        classes = sorted(labelling.labels)
        names = list(map(str, classes))
        with self._use_engine(utterances.frames):
            frames, segments = cut_labelled_runs(
                utterances.frames, labelling.to_segments(names, utterances.frames)
            )
            decoding.check_transcripts(np.full(len(names), topology.states), frames, segments)
            if labelling.lacks_times:
                segments = training.time_by_flat_start(names, frames, segments, topology)
            _check_examples(names, segments, topology.states)
            steps = training.train_hmms(names, frames, segments, segments, topology, "Training")
        self.history_ = list_training_scores(steps)
        return self._set_models(replace(steps[-1].models, kind=kind), classes)

    def adapt(self, X: Any, y: Any = None, *, tau: float = 10.0) -> Self:
        """Move the means towards new frames by MAP. A model with under three segments stays as it is.

        Args:
            X: The utterances' frames.
            y: Their labels. Without any, the frames are decoded first.
            tau: How many frames an old mean weighs.

        Returns:
            A new `HMMSet`.
        """
        if not (isinstance(tau, int | float | np.number) and 0 < tau < np.inf):
            raise InputError(f"tau must be a number above 0, not {tau!r}.")
        with self._prepare_training(X, self.decode(X) if y is None else y) as (frames, segments):
            return self._copy_with(
                training.adapt_hmms(self._get_models(), frames, segments, float(tau)).models
            )

    def reestimate(self, X: Any, y: Any, *, passes: int = 1, mixtures: int | None = None) -> Self:
        """Go on training by Baum-Welch.

        What is shared stays shared, and a model with under three segments stays.

        Args:
            X: The utterances' frames.
            y: Their labels.
            passes: How many passes to make.
            mixtures: If given, the Gaussians are first split until each state has so many.

        Returns:
            A new `HMMSet`.
        """
        models = self._get_models()
        settings = parse_settings(
            Topology,
            passes=passes,
            mixtures=models.components if mixtures is None else mixtures,
            variance_floor=self.variance_floor,
        )
        if settings.mixtures < models.components:
            raise InputError(f"mixtures is {mixtures}, and the models already have {models.components}.")
        with self._prepare_training(X, y) as (frames, segments):
            if not models.floor.any():
                models = replace(models, floor=training.compute_variance_floor(frames, settings))
            pieces, labels = training.cut_for_training(frames, segments, models.states)
            splits = settings.mixtures > models.components
            step = training.refine_hmms(models, pieces, labels, settings.mixtures, splits, settings.passes)
        trained = self._copy_with(step.models).set_params(mixtures=settings.mixtures)
        trained.history_ = [*getattr(self, "history_", []), *list_training_scores([step])]
        return trained  # type: ignore[no-any-return]

    def decode(
        self, X: Any, *, penalty: float = 0.0, bigram: ArrayLike | None = None, bigram_weight: float = 1.0
    ) -> Any:
        """Find the most likely sequence of labels, with their times.

        Args:
            X: The utterances' frames.
            penalty: What each segment adds to a path's log score. Below 0 it gives fewer segments.
            bigram: `bigram[i, j]` is the probability that `classes_[j]` follows `classes_[i]`. By default any
                may.
            bigram_weight: The factor on the bigram's logarithms.

        Returns:
            A list of segments, each with `start`, `stop`, `label` and `score`.
        """
        models, utterances = self._get_models(), self._parse_utterances(X)
        network = make_network(len(models.names), penalty, bigram, bigram_weight)
        with self._use_engine(utterances.frames):
            return self._segments_to_lists(decoding.decode(models, utterances.frames, network), utterances)

    def align(
        self,
        X: Any,
        y: Any,
        dictionary: Location | Mapping[str, Any] | None = None,
        silence: str | None = None,
    ) -> Any:
        """Find the most likely times of known labels, or of known words.

        Args:
            X: The utterances' frames.
            y: Their labels in order, whose times are ignored. With a `dictionary`, their text or words.
            dictionary: A pronouncing dictionary, as a file or a mapping. A word may have any of its
                pronunciations, and a pause may follow it.
            silence: The model of that pause, if it is not `sil`.

        Returns:
            A list of segments, as from `decode`. With a dictionary they are phones, and the list also has
                `word_times()` in seconds, and `save_textgrid(path)`.
        """
        models, utterances = self._get_models(), self._parse_utterances(X)
        if dictionary is not None:
            with self._use_engine(utterances.frames):
                return self._align_words(
                    utterances, y, parse_dictionary(dictionary), PhoneSet.from_models(models, silence)
                )
        if silence is not None:
            raise InputError("silence is for aligning words, which needs a dictionary.")
        transcripts = parse_labels(y, utterances).to_segments(models.names, utterances.frames)
        with self._use_engine(utterances.frames):
            return self._segments_to_lists(decoding.align(models, utterances.frames, transcripts), utterances)

    def forward(self, X: Any, y: Any = None) -> Any:
        """Compute the log likelihood, summed over all paths.

        Args:
            X: The utterances' frames.
            y: The labels to pass through. Without any, each model is scored alone.

        Returns:
            One number, or without labels one for each model.
        """
        models, utterances = self._get_models(), self._parse_utterances(X)
        if y is None:
            alone = make_whole_segments(utterances.frames.lengths)
            choices = [replace(alone, label=alone.label + label) for label in range(len(models.names))]
        else:
            choices = [self._parse_transcripts(utterances, y)]
        engine = make_builtin_engine()
        scores = np.column_stack([engine.forward(models, utterances.frames, labels) for labels in choices])
        scores = np.where(scores > LOG_ZERO / 2, scores, -np.inf)[:, slice(None) if y is None else 0]
        return scores[0] if utterances.single else scores

    def posteriors(self, X: Any, y: Any = None) -> Any:
        """Compute each state's probability at each frame.

        Args:
            X: The utterances' frames.
            y: The labels to pass through. Without any, the frames are decoded first.

        Returns:
            An array of (frames, models, states).
        """
        utterances = self._parse_utterances(X)
        transcripts = self._parse_transcripts(utterances, self.decode(X) if y is None else y)
        posteriors = make_builtin_engine().compute_posteriors(
            self._get_models(), utterances.frames, transcripts
        )
        for name, by_state in zip(utterances.frames.names, posteriors, strict=True):
            if not by_state.any():
                raise InputError(f"{name}: no path through the models fits its frames.")
        return posteriors[0] if utterances.single else posteriors

    def frame_likelihoods(self, X: Any) -> Any:
        """Compute the log likelihood of each frame in each state.

        Args:
            X: The utterances' frames.

        Returns:
            An array of (frames, models, states). Only the states that a model has mean anything.
        """
        utterances = parse_utterances(X, len(self._get_models().floor))
        densities = decoding.score_frames(self._get_models(), utterances.frames)
        return densities[0] if utterances.single else densities

    def likelihoods(self, X: Any) -> Floats:
        """Compute the log likelihood of the best path through each model alone.

        Args:
            X: The utterances' frames.

        Returns:
            An array of (models,), or for several utterances of (utterances, models).
        """
        utterances = self._parse_utterances(X)
        scores = decoding.score_segments(
            self._get_models(), utterances.frames, make_whole_segments(utterances.frames.lengths)
        )
        return scores[0] if utterances.single else scores

    def predict(self, X: Any) -> Any:
        """Return the label whose model fits the whole utterance best.

        Args:
            X: The utterances' frames.
        """
        best = self.likelihoods(X).argmax(axis=-1)
        return self.classes_[best]

    def _copy_with(self, models: Models) -> Self:
        return copy(self)._set_models(replace(models, kind=self.models_.kind), self.classes_.tolist())

    def _parse_transcripts(self, utterances: Utterances, y: Any) -> Segments:
        models, frames = self._get_models(), utterances.frames
        transcripts = parse_labels(y, utterances).to_segments(models.names, frames)
        decoding.check_alignable(models, frames, transcripts)
        return transcripts

    @contextmanager
    def _prepare_training(self, X: Any, y: Any) -> Iterator[tuple[Frames, Segments]]:
        """Yield the frames and segments to go on training with, on this set's engine."""
        models, utterances = self._get_models(), self._parse_utterances(X)
        labelling = parse_labels(y, utterances)
        with self._use_engine(utterances.frames):
            frames, segments = cut_labelled_runs(
                utterances.frames, labelling.to_segments(models.names, utterances.frames)
            )
            decoding.check_transcripts(models.count_fewest_frames(), frames, segments)
            # A long utterance is cut where its times say.
            if labelling.lacks_times and frames.lengths.max() > training.LONGEST_TO_TRAIN:
                segments = decoding.align(models, frames, segments)
            yield frames, segments

    def _align_words(self, utterances: Utterances, y: Any, dictionary: Dictionary, phones: PhoneSet) -> Any:
        frames, spellings, said = utterances.frames, [], []
        for name, given in zip(frames.names, parse_words(y, utterances, dictionary), strict=True):
            try:
                words = [(spelling, phones.spell_word(spelling, dictionary[spelling])) for spelling in given]
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            # A pause may follow any word anyway, and HVite takes none as a word of its own.
            spellings.append([spelling for spelling, word in words if not phones.is_tee(word)])
            said.append([word for _, word in words if not phones.is_tee(word)])
        segments, word_numbers = decoding.align_words(
            self._get_models(), frames, list(map(phones.allow_pauses, said))
        )
        lists = self._segments_to_lists(segments, utterances._replace(single=False))
        alignments = []
        for index, (first, stop) in enumerate(pairwise(segments.bounds(len(frames)))):
            alignment = Alignment.from_segments(
                lists[index],
                labels=segments.label[first:stop],
                word_numbers=word_numbers[first:stop],
                spellings=spellings[index],
                words=said[index],
                phones=phones,
                grid=utterances.grids[index],
            )
            alignments.append(alignment)
        return alignments[0] if utterances.single else alignments

    def _set_models(self, models: Models, classes: list[Any]) -> Self:
        self.models_, self.classes_, self.n_features_in_ = models, np.array(classes), len(models.floor)
        return self

    def _get_models(self) -> Models:
        """Return the fitted models, under the kind that `parse_utterances` gives to frames."""
        if not hasattr(self, "models_"):
            raise NotFitted("This HMMSet has no models yet. Call fit, or HMMSet.load.")
        return replace(self.models_, kind="USER")

    def _parse_topology(self) -> Topology:
        try:
            return Topology(**{name: getattr(self, name) for name in Topology.model_fields}).adopt_prototype()
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"HMMSet({fault['loc'][0]}={fault['input']!r}): {fault['msg']}.") from None

    def _parse_utterances(self, X: Any) -> Utterances:
        models = self._get_models()
        return parse_utterances(X, len(models.floor), max(1, int(models.count_fewest_frames().min())))

    def _segments_to_lists(self, segments: Segments, utterances: Utterances) -> Any:
        columns = (segments.start, segments.stop, self.classes_[segments.label], segments.score)
        rows = list(map(Segment, *(column.tolist() for column in columns)))
        lists = [rows[first:stop] for first, stop in pairwise(segments.bounds(len(utterances.frames)))]
        if [] in lists:
            name = utterances.frames.names[lists.index([])]
            raise InputError(f"{name}: no path through the models fits its frames.")
        return lists[0] if utterances.single else lists

    @contextmanager
    def _use_engine(self, frames: Frames) -> Iterator[None]:
        """Work on this set's engine.

        What comes of arrays in memory goes to a scratch cache, and not the user's.
        """
        scratch, keep = Path(mkdtemp(prefix="htkwrap-")), False
        cache = get_runtime().cache if frames.source else Cache(scratch)
        try:
            with using(engine=self.engine or get_runtime().engine, cache=cache):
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
