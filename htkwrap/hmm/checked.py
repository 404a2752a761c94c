"""A caller's arrays and labels as `Frames` and `Segments`, or an error that says what is wrong with them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.errors import InputError, suggestion
from htkwrap.formats.dictionary import Dictionary, read_dictionary
from htkwrap.formats.files import as_path
from htkwrap.formats.mlf import Label
from htkwrap.frames import Frames
from htkwrap.hmm.timed_frames import grid_of_frames
from htkwrap.hmms import Network, Segments, log_or_zero
from htkwrap.timing import Grid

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
        said.append([each.name if isinstance(each, Label) else str(each) for each in words])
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
