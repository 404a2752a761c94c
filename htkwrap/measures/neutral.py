"""Measures how an utterance departs from HMMs of neutral speech, after Busso, Lee and Narayanan."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self, cast

import numpy as np

from htkwrap.core.arrays import Arrays, Floats, Ints
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames, split_into_shards
from htkwrap.core.hmms import Models, Segments
from htkwrap.core.settings import parse_settings
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import Mfcc
from htkwrap.formats.files import Location
from htkwrap.hmm.decoding import decode
from htkwrap.hmm.steps import Decoded, Given, HmmHistory
from htkwrap.hmm.topology import Topology
from htkwrap.hmm.training import adapt_hmms
from htkwrap.kernels.edits import count_edits, count_net_hits
from htkwrap.kernels.gaussians import PackedModels, pack_models
from htkwrap.measures.base import Measure, SpeechMeasure
from htkwrap.measures.neutral_hmms import NeutralHmms, decoded_phones, record_coding
from htkwrap.measures.settings import NEUTRAL, PhoneClasses, PhoneDecoding
from htkwrap.measures.table import Column, Table, compute_moments
from htkwrap.runtime.cache import compute_digest
from htkwrap.runtime.context import get_runtime

Direction = Literal["residuals", "occupancy", "durations"]
Groups = Mapping[str, Collection[str]]  # the classes in each; a class in none, such as silence, is ignored

MEANINGS = {
    "scores": "the mean and the standard deviation of the segments' log likelihood per frame, for each "
    "class but silence",
    "residuals": "the mean and the log mean square of each feature's distance from the Gaussians, over the "
    "groups {groups}",
    "occupancy": "each class's share of the frames",
    "durations": "the mean length of each class's segments",
    "phone_accuracy": "the accuracy of the decoded classes against those that were spoken",
}

# Imagined neutral speech, which steadies the values of a class that was hardly heard.
PRIOR_FRAMES = 8
PRIOR_LENGTH = 5  # frames, of one segment
LEAST_LOG_POSTERIOR = -40  # keeps products clear of denormals
BLOCK, SHARD_FRAMES = 1024, 40_000  # frames


def tabulate_scores(decoded: Segments, utterances: int, names: Sequence[str], silence: str) -> Table:
    """Tabulate the mean and deviation of each phone class's scores, which are the paper's measures."""
    speech = [name != silence for name in names]
    columns = [
        Column(f"scores.{name}.{moment}", "scores", name)
        for name in names
        if name != silence
        for moment in ("mean", "deviation")
    ]
    return Table(
        columns, compute_score_moments(decoded, utterances, len(names))[:, speech].reshape(utterances, -1)
    )


def tabulate_accuracy(
    spoken: Sequence[Sequence[int]], decoded: Segments, names: Sequence[str], silence: str
) -> Table:
    """Tabulate how accurately the phone classes that were `spoken` have been decoded."""
    said = Segments.from_rows(
        [(index, 0, 0, label) for index, labels in enumerate(spoken) for label in labels]
    )
    accuracy = compute_phone_accuracy(said, decoded, len(spoken), names, silence)
    return Table([Column("phone_accuracy", "phone_accuracy")], accuracy[:, None])


def compute_score_moments(segments: Segments, utterances: int, classes: int) -> Floats:
    """Compute the mean and deviation of the segments' scores per frame.

    The result is (utterances, classes, 2), with NaN where a class has no segment.
    """
    cell = segments.utterance * classes + segments.label
    scores = segments.score / segments.lengths
    counts = np.bincount(cell, minlength=utterances * classes).astype(float)
    counts[counts == 0] = np.nan
    mean = np.bincount(cell, scores, len(counts)) / counts
    deviation = np.sqrt(np.bincount(cell, (scores - mean[cell]) ** 2, len(counts)) / counts)
    return np.column_stack([mean, deviation]).reshape(utterances, classes, 2)


def compute_phone_accuracy(
    spoken: Segments, decoded: Segments, utterances: int, names: Sequence[str], silence: str
) -> Floats:
    """Compute HResults' accuracy of each utterance's broad classes, up to 1.

    Silence is left out on both sides.
    """
    spoken, decoded = (side[side.label != names.index(silence)] for side in (spoken, decoded))
    counts = count_edits(spoken, decoded, np.arange(utterances), len(names))
    return np.asarray(count_net_hits(counts) / np.maximum(counts[:, :-1].sum(axis=(1, 2)), 1))


def tabulate_directions(
    measure: str, models: Models, groups: Groups, frames: Frames, decoded: Segments
) -> Table:
    """Tabulate `measure_directions` on all cores, and keep the result in the cache."""
    direction = cast(Direction, measure)

    def measure_shard(shard: slice) -> Floats:
        segments = decoded[slice(*np.searchsorted(decoded.utterance, [shard.start, shard.stop]))]
        renumbered = replace(segments, utterance=segments.utterance - shard.start)
        return measure_directions(direction, models, groups, frames.take(shard), renumbered)

    def compute() -> Arrays:
        parts = split_into_shards(frames.lengths, 1 + int(frames.lengths.sum()) // SHARD_FRAMES)
        return {"values": np.concatenate(list(get_runtime().workers.map(measure_shard, parts)))}

    values = get_runtime().cache.arrays(measure, [models, groups, frames.key, decoded], compute)["values"]
    return Table(name_direction_columns(direction, models, groups), values)


def measure_directions(
    measure: Direction, models: Models, groups: Groups, frames: Frames, segments: Segments
) -> Floats:
    """Measure in which direction each utterance departs from the models.

    The result is finite float32, as (utterances, columns).

    - `residuals`: for each group and dimension, the mean and the log mean square of the residuals, which
      are frames less their components' means, in standard deviations, averaged by posterior.
    - `occupancy`: for each class, the square root of its share of the frames.
    - `durations`: for each class, the logarithm of its segments' mean length in frames.
    """
    members = np.array([[name in group for name in models.names] for group in groups.values()])
    classes, shape = np.flatnonzero(members.any(axis=0)), (len(frames), len(models.names))
    cells = np.ravel_multi_index((segments.utterance, segments.label), shape)
    class_frames, visits = (
        np.bincount(cells, weights, np.prod(shape)).reshape(shape)[:, classes]
        for weights in (segments.lengths, None)
    )
    if measure == "occupancy":
        values = np.sqrt(class_frames / np.maximum(class_frames.sum(axis=1, keepdims=True), 1))
    elif measure == "durations":
        values = np.log((class_frames + PRIOR_LENGTH) / (visits + 1))
    else:
        totals, squares = members[:, classes] @ _sum_residuals(models, classes, frames, segments)
        counts = members[:, classes] @ class_frames[..., None] + PRIOR_FRAMES
        values = np.concatenate([totals / counts, np.log((squares + PRIOR_FRAMES) / counts)], axis=-1)
    return np.asarray(values, np.float32).reshape(len(frames), -1)


def name_direction_columns(measure: Direction, models: Models, groups: Groups) -> list[Column]:
    """Name the columns, such as `residuals.vowel.mean.3` and `durations.N`. Dimensions count from 1."""
    if measure != "residuals":
        pooled = [name for name in models.names if any(name in group for group in groups.values())]
        return [Column(f"{measure}.{name}", measure, name) for name in pooled]
    return [
        Column(f"residuals.{group}.{moment}.{dimension + 1}", measure, group)
        for group in groups
        for moment in ("mean", "spread")
        for dimension in range(len(models.floor))
    ]


def _sum_residuals(models: Models, classes: Ints, frames: Frames, segments: Segments) -> Floats:
    """Sum the residuals and their squares, as (2, utterances, classes, dimensions)."""
    lengths, store = segments.lengths, frames.rows()
    firsts = frames.spans[segments.utterance, 0] + segments.start
    rows = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    labels, utterances = np.repeat(segments.label, lengths), np.repeat(segments.utterance, lengths)
    packed = pack_models(models, np.zeros_like(models.floor))
    sums = np.zeros((2, len(frames), len(classes), len(models.floor)))
    for column, label in enumerate(classes.tolist()):
        of_class = np.flatnonzero(labels == label)
        for first in range(0, len(of_class), BLOCK):
            block = of_class[first : first + BLOCK]
            residuals = _compute_residuals(models, packed, label, store[rows[block]] + frames.shift).astype(
                float
            )
            present, starts = np.unique(utterances[block], return_index=True)
            sums[0, present, column] += np.add.reduceat(residuals, starts)
            sums[1, present, column] += np.add.reduceat(residuals**2, starts)
    return sums


def _compute_residuals(models: Models, packed: PackedModels, label: int, frames: Floats) -> Floats:
    """Compute each frame's residual.

    Segments do not say its state, so a model's states count as one mixture.
    """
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

    Args:
        reference: A `Dataset` with phone times to train on, or a fitted `HMMSet` of the phone classes.
        features: The extractor. By default it gives MFCCs with mean removal.
        measures: Any of `scores`, `residuals`, `occupancy`, `durations` and `phone_accuracy`.
        classes: The `PhoneClasses`. By default they are those of the paper's Table 1.
        states: As for `HMMSet`.
        topology: As for `HMMSet`.
        prototype: As for `HMMSet`.
        edit: As for `HMMSet`.
        mixtures: As for `HMMSet`.
        passes: As for `HMMSet`.
        variance_floor: As for `HMMSet`.
        penalty: Added to the log likelihood for each segment that is decoded.
        bigram_weight: The weight of a bigram of the reference's phone classes in decoding; 0 for none.
        level: `neutral_rms` brings the training data's neutral speech to the reference's level.
        tau: If given, the models are adapted to that speech by MAP, and an old mean weighs so many frames.
        neutral: The emotion that counts as neutral speech.
        own_neutral: Whether the models are trained on that speech. The reference then only labels it.
        spoken: For `phone_accuracy`: each id's phone classes, by number.
        missing: What stands for a class that an utterance lacks: the training `mean`, or `nan`.
        prefix: Goes before the columns' names.
        trim: Whether the silence at each utterance's ends is cut off first.

    >>> import htkwrap
    >>> reference, data = htkwrap.load("timit", "demo_reference"), htkwrap.load("csv", "demo_emotions")
    >>> scores = htkwrap.NeutralModel(reference, mixtures=1).fit_transform(data)
    >>> scores.shape, scores.columns[0]
    ((120, 14), 'scores.F.mean')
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
        prototype: Location | None = None,
        edit: Location | None = None,
        mixtures: int = 16,
        passes: int = 4,
        variance_floor: float = 0.01,
        penalty: float = 0.0,
        bigram_weight: float = 0.0,
        level: str = "none",
        tau: float | None = None,
        neutral: str = "neutral",
        own_neutral: bool = False,
        spoken: Mapping[str, Sequence[int]] | None = None,
        missing: str = "mean",
        prefix: str = "",
        trim: bool = True,
    ) -> None:
        self.reference = reference
        self.features = features
        self.measures = measures
        self.classes = classes
        self.states = states
        self.topology = topology
        self.prototype = prototype
        self.edit = edit
        self.mixtures = mixtures
        self.passes = passes
        self.variance_floor = variance_floor
        self.penalty = penalty
        self.bigram_weight = bigram_weight
        self.level = level
        self.tau = tau
        self.neutral = neutral
        self.own_neutral = own_neutral
        self.spoken = spoken
        self.missing = missing
        self.prefix = prefix
        self.trim = trim

    @property
    def fingerprint(self) -> object:
        hmms = self.hmms_
        front = [hmms.features.fingerprint, hmms.projection, self.decibels_, self.gains_, self.trim]
        return front[0] and [
            front,
            hmms.models,
            hmms.network,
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

    def describe(self) -> str:
        hmms = self.hmms_
        groups = "; ".join(f"{name}: {' '.join(members)}" for name, members in hmms.groups.items())
        measures = "; ".join(f"{MEANINGS[name].format(groups=groups)} ({name})" for name in self.measures)
        projected = f", projected to {hmms.projection.dimensions} dimensions" if hmms.projection else ""
        return (
            f"The neutral models' features were {hmms.features.describe()}{projected}. Their decoding gave "
            f"{measures}."
        )

    def from_audio(self) -> Measure | None:
        measures = [name for name in self.measures if name != "phone_accuracy"]
        if len(measures) == len(self.measures):
            return self
        return copy(self).set_params(measures=measures) if measures else None

    def fit(self, X: Dataset, y: object = None, level_from: Dataset | None = None) -> Self:
        """Train the models on the reference, and fit any gain and adaptation to the neutral items.

        Args:
            X: The training items.
            y: Ignored.
            level_from: Other items, from whose neutral speech the gain is taken.
        """
        super().fit(X)
        self._check()
        decoding = parse_settings(PhoneDecoding, penalty=self.penalty, bigram_weight=self.bigram_weight)
        self.hmms_ = self._obtain_hmms(X).with_decoding(decoding)
        self.decibels_, self.gains_, self.means_ = 0.0, {}, None
        if self.level == "neutral_rms":
            neutral = self.trim_audio(self._select_neutral(level_from or X))
            corpora = neutral.corpora
            self.decibels_ = self._compute_gain(neutral.rms)
            self.gains_ = {
                name: self._compute_gain(neutral.rms[corpora == name])
                for name in sorted(set(corpora))
                if name
            }
        if self.tau:
            neutral = self.trim_audio(self._select_neutral(X))
            frames = self.hmms_.code(neutral.speech, self.decibels_)
            step = adapt_hmms(self.hmms_.models, frames, self._decode(frames), self.tau)
            coded = record_coding(self.hmms_.features, neutral.speech, frames)
            earlier = self.hmms_.steps or [Given(self.hmms_.models)]
            self.hmms_ = replace(self.hmms_, models=step.models, steps=[*earlier, *coded, step])
        if self.missing == "mean":
            self.means_ = compute_moments(self.measured(X).values)[0]
        return self

    def measured(self, data: Dataset) -> Table:
        self._require_fitted("hmms_")
        table = super().measured(data)
        if self.means_ is None:
            return table
        return Table(table.columns, np.where(np.isnan(table.values), self.means_, table.values))

    def portable(self) -> Self:
        twin = super().portable()
        twin.hmms_ = twin.reference = replace(self.hmms_, steps=())
        twin.spoken, twin.classes = None, None
        # New audio belongs to none of the pooled corpora.
        twin.gains_ = {}
        return twin

    def __sklearn_clone__(self) -> Any:
        """Clone the measure, but let a fitted `HMMSet` stay fitted."""
        twin = super().__sklearn_clone__()
        twin.reference = self.reference
        return twin

    def segments(self, data: Dataset) -> Segments:
        """Decode the phone classes of the trimmed audio, through the network of classes.

        Args:
            data: The items.

        Returns:
            Arrays with a value for each segment: its `utterance`, `start` and `stop` in frames, `label` and
                `score`.
        """
        self._require_fitted("hmms_")
        parts = [(rows, self._decode(frames)) for rows, frames in self._code_by_gain(data)]
        segments = Segments.join(
            [replace(decoded, utterance=rows[decoded.utterance]) for rows, decoded in parts]
        )
        return self.hmms_.relabel_by_class(segments[np.argsort(segments.utterance, kind="stable")])

    def record_steps(self, data: Dataset) -> HmmHistory:
        """Record how the HMMs were trained and how they decode some items, for plain HTK to repeat.

        Args:
            data: The items.
        """
        hmms, speech = self.hmms_, self.trim_audio(data).speech
        coded = record_coding(hmms.features, speech, hmms.code(speech))
        decoding = Decoded(
            hmms.models, hmms.decoding_network, [frames for _, frames in self._code_by_gain(data)]
        )
        return HmmHistory(hmms.coding, [*(hmms.steps or [Given(hmms.models)]), *coded, decoding])

    def table(self, data: Dataset) -> Table:
        rows, tables = [], []
        for items, frames in self._code_by_gain(data):
            decoded, ids = self._decode(frames), data.column("id")[items]
            rows.append(items)
            tables.append(
                Table.join([self._measure(name, frames, decoded, list(ids)) for name in self.measures])
            )
        values = np.concatenate([table.values for table in tables])[np.argsort(np.concatenate(rows))]
        return Table(
            [column._replace(name=self.prefix + column.name) for column in tables[0].columns], values
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags

    def _measure(self, name: str, frames: Frames, decoded: Segments, ids: list[str]) -> Table:
        hmms = self.hmms_
        if name == "scores":
            return tabulate_scores(hmms.relabel_by_class(decoded), len(frames), hmms.classes, hmms.silence)
        if name == "phone_accuracy":
            if unspoken := [item for item in ids if item not in (self.spoken or {})]:
                raise InputError(f"spoken has no phones for {unspoken[0]}.")
            spoken = [(self.spoken or {})[item] for item in ids]
            return tabulate_accuracy(spoken, hmms.relabel_by_class(decoded), hmms.classes, hmms.silence)
        if name == "residuals":  # from each model's own Gaussians
            return tabulate_directions(
                name, replace(hmms.models, names=tuple(hmms.model_classes)), hmms.groups, frames, decoded
            )
        one_each = hmms.models.take(list(map(hmms.model_classes.index, hmms.classes)))
        return tabulate_directions(
            name,
            replace(one_each, names=tuple(hmms.classes)),
            hmms.groups,
            frames,
            hmms.relabel_by_class(decoded),
        )

    def _obtain_hmms(self, training: Dataset) -> NeutralHmms:
        if isinstance(self.reference, NeutralHmms):
            return self.reference
        features, classes = self.features or Mfcc(kind="MFCC_0_D_A_Z"), self.classes or PhoneClasses()
        if not isinstance(self.reference, Dataset):
            models = self.reference.models_
            if models.kind == "USER":  # the default of a set that was fitted on arrays, whatever they were
                models = replace(models, kind=features.htk_kind)
            return NeutralHmms.from_models(models, features, classes)
        if self.reference.rate != training.rate:
            raise InputError(
                f"The reference is at {self.reference.rate} Hz, and the data at {training.rate}."
            )
        reference = self.reference
        if self.own_neutral:  # untrimmed, as a reference is, or there might be no silence to learn
            reference = decoded_phones(self._select_neutral(training), reference, classes)
        topology = self._parse_topology().adopt_prototype()
        if self.own_neutral or not features.fingerprint:
            return NeutralHmms.train(reference, features, classes, topology)
        # Every fold is given the same reference.
        key = compute_digest(
            [
                id(reference),
                features.fingerprint,
                classes,
                topology.fingerprint,
                get_runtime().engine,
                get_runtime().templates,
            ]
        )
        if key not in reference.memo:
            reference.memo[key] = reference, NeutralHmms.train(reference, features, classes, topology)
        return reference.memo[key][1]  # type: ignore[no-any-return]

    def _parse_topology(self) -> Topology:
        return parse_settings(Topology, **{name: getattr(self, name) for name in Topology.model_fields})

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
            for_training = self._parse_topology().list_changed_keys(*Topology.model_fields)
            if self.own_neutral:
                for_training.append("own_neutral")
            if for_training:
                raise InputError(f"{for_training[0]} is for training, and this reference is already trained.")
        allowed = set(NEUTRAL) if self.spoken else set(NEUTRAL) - {"phone_accuracy"}
        if not self.measures or not set(self.measures) <= allowed:
            raise InputError(
                f"measures is {self.measures!r}: expected a list of {', '.join(sorted(allowed))}."
            )
        if self.level not in ("none", "neutral_rms") or self.missing not in ("mean", "nan"):
            raise InputError("level is 'none' or 'neutral_rms', and missing is 'mean' or 'nan'.")
        if self.tau is not None and not (isinstance(self.tau, Real) and self.tau > 0):
            raise InputError(f"tau is {self.tau}: expected a positive number of frames.")

    def _select_neutral(self, data: Dataset) -> Dataset:
        if not (neutral := data.column("emotion") == self.neutral).any():
            raise InputError(
                f"The training data has no '{self.neutral}' utterance to fit the neutral model to."
            )
        return data.take(neutral)

    def _compute_gain(self, rms: Floats) -> float:
        """Compute the gain in dB, rounded to tenths so that similar folds share one decoding."""
        if self.hmms_.rms is None:
            raise InputError("A gain needs the reference's speech, and not only its models.")
        return round(float(20 * np.log10(self.hmms_.rms / rms.mean())), 1)

    def _code_by_gain(self, data: Dataset) -> Iterator[tuple[Ints, Frames]]:
        speech = self.trim_audio(data).speech
        gains = np.array([self.gains_.get(name, self.decibels_) for name in data.corpora])
        for gain in np.unique(gains).tolist():
            rows = np.flatnonzero(gains == gain)
            yield (
                rows,
                self.hmms_.code(speech, gain, f"Coding {self.prefix[:-1] or 'the speech'}").take(rows),
            )

    def _decode(self, frames: Frames) -> Segments:
        return decode(self.hmms_.models, frames, self.hmms_.decoding_network)
