"""`NeutralModel`: how an utterance departs from HMMs of neutral speech (Busso, Lee and Narayanan)."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from htkwrap.core.arrays import Arrays, Floats, Ints
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames, shards
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.settings import checked
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import Mfcc
from htkwrap.hmm.decoding import decode
from htkwrap.hmm.training import Topology, adapt
from htkwrap.kernels.edits import edit_counts, net_hits
from htkwrap.kernels.gaussians import Packed, pack
from htkwrap.measures.base import Measure, SpeechMeasure
from htkwrap.measures.neutral_hmms import NeutralHmms, decoded_phones
from htkwrap.measures.settings import NEUTRAL, PhoneClasses
from htkwrap.measures.table import Column, Table, moments
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import digest

Direction = Literal["residuals", "occupancy", "durations"]
Groups = Mapping[str, Collection[str]]  # the classes in each; a class in none, such as silence, is ignored

# Imagined neutral speech, which steadies the values of a class that was hardly heard.
PRIOR_FRAMES = 8
PRIOR_LENGTH = 5  # frames, of one segment
LEAST_LOG_POSTERIOR = -40  # keeps products clear of denormals
BLOCK, SHARD_FRAMES = 1024, 40_000  # frames


def score_table(found: Segments, utterances: int, names: Sequence[str], silence: str) -> Table:
    speech = [name != silence for name in names]
    columns = [
        Column(f"scores.{name}.{moment}", "scores", name)
        for name in names
        if name != silence
        for moment in ("mean", "deviation")
    ]
    return Table(columns, score_moments(found, utterances, len(names))[:, speech].reshape(utterances, -1))


def accuracy_table(
    spoken: Sequence[Sequence[int]], found: Segments, names: Sequence[str], silence: str
) -> Table:
    said = Segments.from_rows(
        [(index, 0, 0, label) for index, labels in enumerate(spoken) for label in labels]
    )
    accuracy = phone_accuracy(said, found, len(spoken), names, silence)
    return Table([Column("phone_accuracy", "phone_accuracy")], accuracy[:, None])


def score_moments(segments: Segments, utterances: int, classes: int) -> Floats:
    """(utterances, classes, 2): the mean and deviation of the segments' scores per frame; NaN for none."""
    cell = segments.utterance * classes + segments.label
    scores = segments.score / segments.lengths
    counts = np.bincount(cell, minlength=utterances * classes).astype(float)
    counts[counts == 0] = np.nan
    mean = np.bincount(cell, scores, len(counts)) / counts
    deviation = np.sqrt(np.bincount(cell, (scores - mean[cell]) ** 2, len(counts)) / counts)
    return np.column_stack([mean, deviation]).reshape(utterances, classes, 2)


def phone_accuracy(
    spoken: Segments, found: Segments, utterances: int, names: Sequence[str], silence: str
) -> Floats:
    """HResults' accuracy of each utterance's broad classes, up to 1. Silence is left out on both sides."""
    spoken, found = (side[side.label != names.index(silence)] for side in (spoken, found))
    counts = edit_counts(spoken, found, np.arange(utterances), len(names))
    return np.asarray(net_hits(counts) / np.maximum(counts[:, :-1].sum(axis=(1, 2)), 1))


def direction_table(measure: str, models: Models, groups: Groups, frames: Frames, found: Segments) -> Table:
    direction = cast(Direction, measure)

    def of_shard(shard: slice) -> Floats:
        own = found[slice(*np.searchsorted(found.utterance, [shard.start, shard.stop]))]
        renumbered = replace(own, utterance=own.utterance - shard.start)
        return directions(direction, models, groups, frames.take(shard), renumbered)

    def compute() -> Arrays:
        parts = shards(frames.lengths, 1 + int(frames.lengths.sum()) // SHARD_FRAMES)
        return {"values": np.concatenate(list(current().workers.map(of_shard, parts)))}

    values = current().cache.arrays(measure, [models, groups, frames.key, found], compute)["values"]
    return Table(direction_columns(direction, models, groups), values)


def directions(
    measure: Direction, models: Models, groups: Groups, frames: Frames, segments: Segments
) -> Floats:
    """(utterances, `direction_columns`), finite and float32.

    - `residuals`: for each group and dimension, the mean and the log mean square of the residuals, which
      are frames less their components' means, in standard deviations, averaged by posterior.
    - `occupancy`: for each class, the square root of its share of the frames.
    - `durations`: for each class, the logarithm of its segments' mean length in frames.
    """
    members = np.array([[name in group for name in models.names] for group in groups.values()])
    classes, shape = np.flatnonzero(members.any(axis=0)), (len(frames), len(models.names))
    cells = np.ravel_multi_index((segments.utterance, segments.label), shape)
    class_frames, visits = (
        np.bincount(cells, each, np.prod(shape)).reshape(shape)[:, classes]
        for each in (segments.lengths, None)
    )
    if measure == "occupancy":
        values = np.sqrt(class_frames / np.maximum(class_frames.sum(axis=1, keepdims=True), 1))
    elif measure == "durations":
        values = np.log((class_frames + PRIOR_LENGTH) / (visits + 1))
    else:
        totals, squares = members[:, classes] @ _residual_sums(models, classes, frames, segments)
        counts = members[:, classes] @ class_frames[..., None] + PRIOR_FRAMES
        values = np.concatenate([totals / counts, np.log((squares + PRIOR_FRAMES) / counts)], axis=-1)
    return np.asarray(values, np.float32).reshape(len(frames), -1)


def direction_columns(measure: Direction, models: Models, groups: Groups) -> list[Column]:
    """Such as `residuals.vowel.mean.3`, whose dimension counts from 1, and `durations.N`."""
    if measure != "residuals":
        pooled = [name for name in models.names if any(name in group for group in groups.values())]
        return [Column(f"{measure}.{name}", measure, name) for name in pooled]
    return [
        Column(f"residuals.{group}.{moment}.{dimension + 1}", measure, group)
        for group in groups
        for moment in ("mean", "spread")
        for dimension in range(len(models.floor))
    ]


def _residual_sums(models: Models, classes: Ints, frames: Frames, segments: Segments) -> Floats:
    """(2, utterances, classes, dimensions): of the residuals, and of their squares."""
    lengths, store = segments.lengths, frames.rows()
    firsts = frames.spans[segments.utterance, 0] + segments.start
    rows = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    labels, utterances = np.repeat(segments.label, lengths), np.repeat(segments.utterance, lengths)
    packed = pack(models, np.zeros_like(models.floor))
    sums = np.zeros((2, len(frames), len(classes), len(models.floor)))
    for place, label in enumerate(classes.tolist()):
        own = np.flatnonzero(labels == label)
        for first in range(0, len(own), BLOCK):
            block = own[first : first + BLOCK]
            residuals = _residuals(models, packed, label, store[rows[block]] + frames.shift).astype(float)
            present, starts = np.unique(utterances[block], return_index=True)
            sums[0, present, place] += np.add.reduceat(residuals, starts)
            sums[1, present, place] += np.add.reduceat(residuals**2, starts)
    return sums


def _residuals(models: Models, packed: Packed, label: int, frames: Floats) -> Floats:
    """Segments do not say which state a frame was in, so the model's states count as one mixture."""
    centred = frames - packed.centre
    terms = np.column_stack([centred, centred**2, np.ones(len(frames), np.float32)])
    # With a frame in each column, the sums over components run along whole rows.
    scores = packed.coefficients.reshape(len(models.names), -1, terms.shape[1])[label] @ terms.T
    posteriors = np.exp((scores - scores.max(axis=0)).clip(min=LEAST_LOG_POSTERIOR))
    posteriors /= posteriors.sum(axis=0)
    scales = np.concatenate(models.variances[label]) ** -0.5
    means = np.concatenate(models.means[label]) - packed.centre
    return np.asarray(centred * (posteriors.T @ scales) - posteriors.T @ (means * scales))


@stored("neutral_model", "measures prefix trim hmms_ decibels_", version=2, added={"trim": False})
class NeutralModel(SpeechMeasure):
    """Decodes each utterance with HMMs of neutral speech, and measures how it departs from them.

    - `reference`: a Dataset with phone times, to train on; or a fitted HMMSet of the phone classes.
    - `features`: by default MFCCs with mean removal. `classes`: by default the paper's Table 1.
    - `measures`: any of `scores`, `residuals`, `occupancy`, `durations` and `phone_accuracy`. The last needs
      `spoken`, each id's phone classes by number.
    - `level="neutral_rms"` brings the training data's `neutral` speech to the reference's level, and `tau`
      adapts the models to it. With `own_neutral` they are trained on it, and the reference only labels it.
    - `missing`: what `transform` gives for a class that was not heard, the training `mean` or `nan`.
    """

    hmms_: NeutralHmms
    decibels_: float  # the gain
    gains_: Mapping[str, float] = {}  # of each pooled corpus
    means_: Floats | None = None

    def __init__(
        self,
        reference: Any = None,
        features: Extractor | None = None,
        *,
        measures: Sequence[str] = ("scores",),
        classes: PhoneClasses | None = None,
        states: int = 3,
        topology: str = "left_to_right",
        mixtures: int = 16,
        passes: int = 4,
        variance_floor: float = 0.01,
        level: str = "none",
        tau: float | None = None,
        neutral: str = "neutral",
        own_neutral: bool = False,
        spoken: Mapping[str, Sequence[int]] | None = None,
        missing: str = "mean",
        prefix: str = "",
        trim: bool = True,
    ) -> None:
        self.reference, self.features, self.measures, self.classes = reference, features, measures, classes
        self.states, self.topology, self.mixtures = states, topology, mixtures
        self.passes, self.variance_floor = passes, variance_floor
        self.level, self.tau, self.neutral, self.own_neutral = level, tau, neutral, own_neutral
        self.spoken, self.missing, self.prefix, self.trim = spoken, missing, prefix, trim

    @property
    def fingerprint(self) -> object:
        hmms = self.hmms_
        front = [hmms.features.fingerprint, hmms.projection, self.decibels_, self.gains_, self.trim]
        return front[0] and [
            front,
            hmms.models,
            hmms.silence,
            hmms.groups,
            hmms.grouping,
            list(self.measures),
            self.prefix,
            self.spoken,
        ]

    @property
    def learns(self) -> bool:
        return self.level != "none" or bool(self.tau) or self.own_neutral or self.missing == "mean"

    @property
    def streams(self) -> list[Extractor]:
        return [self.hmms_.features]

    def from_audio(self) -> Measure | None:
        measures = [name for name in self.measures if name != "phone_accuracy"]
        if len(measures) == len(self.measures):
            return self
        return copy(self).set_params(measures=measures) if measures else None

    def fit(self, X: Dataset, y: object = None, level_from: Dataset | None = None) -> Self:
        """Learns only from the neutral utterances of `X`; or for the gain, from those of `level_from`."""
        super().fit(X)
        self._check()
        self.hmms_ = self.unadapted_ = self._hmms(X)
        self.decibels_, self.gains_, self.means_ = 0.0, {}, None
        if self.level == "neutral_rms":
            neutral = self.trim_audio(self._neutral(level_from or X))
            corpora = _corpora(neutral)
            self.decibels_ = self._gain(neutral.rms)
            self.gains_ = {
                name: self._gain(neutral.rms[corpora == name]) for name in sorted(set(corpora)) if name
            }
        if self.tau:
            neutral = self.trim_audio(self._neutral(X))
            frames = self.hmms_.frames(neutral.speech, self.decibels_)
            models = adapt(self.hmms_.models, frames, self._decoded(frames), self.tau)
            self.hmms_ = replace(self.hmms_, models=models)
        if self.missing == "mean":
            self.means_ = moments(self.measured(X).values)[0]
        return self

    def measured(self, data: Dataset) -> Table:
        check_is_fitted(self, "hmms_")
        table = super().measured(data)
        if self.means_ is None:
            return table
        return Table(table.columns, np.where(np.isnan(table.values), self.means_, table.values))

    def portable(self) -> Self:
        twin = super().portable()
        twin.hmms_ = twin.unadapted_ = twin.reference = replace(self.hmms_, speech=None, examples=None)
        twin.spoken, twin.classes = None, None
        # New audio belongs to none of the pooled corpora.
        twin.gains_ = {}
        return twin

    def __sklearn_clone__(self) -> Any:
        """A fitted HMMSet stays fitted."""
        twin = super().__sklearn_clone__()
        twin.reference = self.reference
        return twin

    def segments(self, data: Dataset) -> Segments:
        """The phone classes of the trimmed audio, in frames, from a free loop, with their log likelihoods."""
        check_is_fitted(self, "hmms_")
        parts = [(rows, self._decoded(frames)) for rows, frames in self._by_gain(data)]
        found = Segments.join([replace(own, utterance=rows[own.utterance]) for rows, own in parts])
        return self.hmms_.by_class(found[np.argsort(found.utterance, kind="stable")])

    def table(self, data: Dataset) -> Table:
        rows, tables = [], []
        for own, frames in self._by_gain(data):
            found, ids = self._decoded(frames), data.column("id")[own]
            rows.append(own)
            tables.append(
                Table.join([self._measure(name, frames, found, list(ids)) for name in self.measures])
            )
        values = np.concatenate([table.values for table in tables])[np.argsort(np.concatenate(rows))]
        return Table(
            [column._replace(name=self.prefix + column.name) for column in tables[0].columns], values
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags

    def _measure(self, name: str, frames: Frames, found: Segments, ids: list[str]) -> Table:
        hmms = self.hmms_
        if name == "scores":
            return score_table(hmms.by_class(found), len(frames), hmms.classes, hmms.silence)
        if name == "phone_accuracy":
            if unspoken := [each for each in ids if each not in (self.spoken or {})]:
                raise InputError(f"spoken has no phones for {unspoken[0]}.")
            spoken = [(self.spoken or {})[each] for each in ids]
            return accuracy_table(spoken, hmms.by_class(found), hmms.classes, hmms.silence)
        if name == "residuals":  # from each model's own Gaussians
            return direction_table(
                name, replace(hmms.models, names=tuple(hmms.model_classes)), hmms.groups, frames, found
            )
        one_each = hmms.models.take(list(map(hmms.model_classes.index, hmms.classes)))
        return direction_table(
            name, replace(one_each, names=tuple(hmms.classes)), hmms.groups, frames, hmms.by_class(found)
        )

    def _hmms(self, training: Dataset) -> NeutralHmms:
        if isinstance(self.reference, NeutralHmms):
            return self.reference
        features, classes = self.features or Mfcc(kind="MFCC_0_D_A_Z"), self.classes or PhoneClasses()
        if not isinstance(self.reference, Dataset):
            models = self.reference.models_
            if models.kind == "USER":  # the default of a set that was fitted on arrays, whatever they were
                models = replace(models, kind=features.htk_kind)
            return NeutralHmms.given(models, features, classes)
        if self.reference.rate != training.rate:
            raise InputError(
                f"The reference is at {self.reference.rate} Hz, and the data at {training.rate}."
            )
        reference = self.reference
        if self.own_neutral:  # untrimmed, as a reference is, or there might be no silence to learn
            reference = decoded_phones(self._neutral(training), reference, classes)
        topology = checked(Topology, **{name: getattr(self, name) for name in Topology.model_fields})
        if self.own_neutral or not features.fingerprint:
            return NeutralHmms.train(reference, features, classes, topology)
        # Every fold is given the same reference.
        key = digest(
            [id(reference), features.fingerprint, classes, topology, current().engine, current().templates]
        )
        if key not in reference.memo:
            reference.memo[key] = reference, NeutralHmms.train(reference, features, classes, topology)
        return reference.memo[key][1]  # type: ignore[no-any-return]

    def _check(self) -> None:
        if not isinstance(self.features, Extractor | None) or not isinstance(
            self.classes, PhoneClasses | None
        ):
            raise InputError("features is an extractor, as Fbank(), and classes a PhoneClasses(...).")
        if isinstance(self.reference, Dataset) and not len(self.reference):
            raise InputError("The reference has no utterances.")
        if not isinstance(self.reference, Dataset | NeutralHmms) and not hasattr(self.reference, "models_"):
            raise InputError("reference: expected a Dataset with phone times, or a fitted HMMSet.")
        if not isinstance(self.reference, Dataset):
            topology = {name: getattr(self, name) for name in Topology.model_fields}
            for name in checked(Topology, **topology).changed(*topology) + ["own_neutral"] * self.own_neutral:
                raise InputError(f"{name} is for training, and this reference is already trained.")
        allowed = set(NEUTRAL) if self.spoken else set(NEUTRAL) - {"phone_accuracy"}
        if not self.measures or not set(self.measures) <= allowed:
            raise InputError(
                f"measures is {self.measures!r}: expected a list of {', '.join(sorted(allowed))}."
            )
        if self.level not in ("none", "neutral_rms") or self.missing not in ("mean", "nan"):
            raise InputError("level is 'none' or 'neutral_rms', and missing is 'mean' or 'nan'.")
        if self.tau is not None and not (isinstance(self.tau, Real) and self.tau > 0):
            raise InputError(f"tau is {self.tau}: expected a positive number of frames.")

    def _neutral(self, data: Dataset) -> Dataset:
        if not (neutral := data.column("emotion") == self.neutral).any():
            raise InputError(
                f"The training data has no '{self.neutral}' utterance to fit the neutral model to."
            )
        return data.take(neutral)

    def _gain(self, rms: Floats) -> float:
        """In tenths of a decibel, so that folds of nearly the same speakers share one decoding."""
        if self.hmms_.rms is None:
            raise InputError("A gain needs the reference's speech, and not only its models.")
        return round(float(20 * np.log10(self.hmms_.rms / rms.mean())), 1)

    def _by_gain(self, data: Dataset) -> Iterator[tuple[Ints, Frames]]:
        speech = self.trim_audio(data).speech
        gains = np.array([self.gains_.get(name, self.decibels_) for name in _corpora(data)])
        for gain in np.unique(gains).tolist():
            rows = np.flatnonzero(gains == gain)
            yield (
                rows,
                self.hmms_.frames(speech, gain, f"Coding {self.prefix[:-1] or 'the corpus'}").take(rows),
            )

    def _decoded(self, frames: Frames) -> Segments:
        return decode(self.hmms_.models, frames, Network.loop(len(self.hmms_.models.names)))


def _corpora(data: Dataset) -> Any:
    return np.array([utterance.fields.get("corpus", "") for utterance in data.utterances], object)
