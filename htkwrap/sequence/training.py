"""Trains a sequence recogniser on a fold's recordings, and tunes its decoding.

What the settings leave open is chosen on speakers who are held out from the training fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from htkwrap.classifiers.calibration import Familiarity
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.fitting import fit_evidence_weights, fit_predictor, search_grid
from htkwrap.classifiers.predictors import Trees
from htkwrap.classifiers.settings import LEAST_EXAMPLES
from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.core.hmms import MIN_EXAMPLES, Models, Network, Segments, log_or_zero
from htkwrap.data.augmentation import augmented
from htkwrap.data.dataset import Dataset
from htkwrap.data.duplicates import connected
from htkwrap.data.places import placed
from htkwrap.data.splicing import concatenated, with_pauses
from htkwrap.data.turns import Turns, labelled_only, timelines
from htkwrap.evaluation.folds import inner_folds
from htkwrap.features.projection import Projection
from htkwrap.hmm.decoding import likelihoods, try_networks
from htkwrap.hmm.replay import TrainingData
from htkwrap.hmm.training import Training, train
from htkwrap.kernels.edits import edit_counts, net_hits
from htkwrap.sequence.recordings import (
    Observations,
    Phrase,
    Recordings,
    loudness,
    phrases_of,
    silence_threshold,
    syllables_per_word,
)
from htkwrap.sequence.rescoring import Rescorer, places_in, snapped, stretch_measures, within
from htkwrap.sequence.settings import Decoding, RecogniserSettings, Rescoring
from htkwrap.sequence.system import SequenceSystem, Space, in_original_frames

LONGEST_PAUSE = 1.5  # seconds. Pauses are cut out before training, so longer ones would only take time.

PENALTIES = (
    -300,
    -200,
    -450,
    -150,
    -700,
    -100,
    -1000,
    -60,
    -1500,
    -30,
    -2500,
    0,
)  # a tie goes to the earlier
BIGRAM_WEIGHTS = (0, 30, 100)

NEAR_CHANGE = 0.35  # seconds; a change in a short pause is at its middle, and the dip anywhere in it
MOST_PLACES = 20_000  # to learn changes from, evenly spaced
# Trees, since what marks a change in clean speech marks none in noise.
BOOSTING = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_depth": 3,
    "max_features": 0.1,
    "min_samples_leaf": 10,
}

INNER_FOLDS = 3
EVIDENCE_WEIGHTS = (200, 100, 400, 30, 0)  # a tie goes to the earlier

NO_ITEMS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Copies:
    """Which of the corpus's items each item is made of, as pairs. An original is made of itself."""

    item: Ints
    source: Ints
    related: Ints  # of the corpus's items

    def made_of(self, originals: Ints) -> Ints:
        """The items that hold no speech of any other."""
        return np.setdiff1d(self.item, self.item[~np.isin(self.source, originals)])

    @cached_property
    def families(self) -> Ints:
        """A number that is the same for items that share any speech, directly or through others."""
        originals = range(len(self.related))
        _, firsts, groups = np.unique(self.related, return_index=True, return_inverse=True)
        links = [
            *zip(originals, firsts[groups].tolist(), strict=True),
            *np.c_[self.item, self.source].tolist(),
        ]
        return connected(int(self.item.max()) + 1, links)


def with_copies(
    dataset: Dataset, settings: RecogniserSettings, apart: Sequence[str]
) -> tuple[Dataset, Copies]:
    """The dataset followed by the copies. A test corpus has none."""
    own = np.flatnonzero(~dataset.held_out)
    parts, sources = [dataset], [[index] for index in range(len(dataset))]
    if settings.augment:
        more, originals = augmented(labelled_only(dataset.take(own)), settings.augment, settings.seed)
        parts.append(more.take(np.arange(len(own), len(more))))
        sources += own[originals[len(own) :], None].tolist()
    if conditions := settings.splicing.train:
        shorter = tuple(min(seconds, LONGEST_PAUSE) for seconds in settings.splicing.pauses)
        splicing = settings.splicing.model_copy(update={"pauses": shorter})
        for copy in range(conditions.copies):
            more, members = with_pauses(dataset.take(own), splicing, conditions, [settings.seed, copy], apart)
            parts.append(more)
            sources += [own[member].tolist() for member in members]
    item = np.repeat(np.arange(len(sources)), list(map(len, sources)))
    return concatenated(parts), Copies(item, np.concatenate(sources), dataset.related)


def transition_counts(truth: Segments, emotions: int) -> Ints:
    """(1 + emotions, emotions): from the start, then from each emotion."""
    counts = np.zeros((1 + emotions, emotions), int)
    first = np.diff(truth.utterance, prepend=-1) > 0
    np.add.at(counts, (np.where(first, 0, np.roll(truth.label, 1) + 1), truth.label), 1)
    return counts


def bigram(truth: Segments, emotions: int, repeats: bool) -> Floats:
    """Log probabilities, with one more of each transition than was seen."""
    counts = transition_counts(truth, emotions) + 1
    if not repeats:
        np.fill_diagonal(counts[1:], 0)
    return log_or_zero(counts / counts.sum(axis=1, keepdims=True))


def networks(decoding: Decoding, truth: Segments, emotions: int) -> list[Network]:
    """One for each choice that the recipe leaves open."""
    history = bigram(truth, emotions, decoding.repeats)
    flat = np.where(Network(history).allowed, 0.0, history)
    return [
        Network(history, weight, penalty) if weight else Network(flat, 1.0, penalty)
        for weight in (BIGRAM_WEIGHTS if decoding.bigram_weight is None else [decoding.bigram_weight])
        for penalty in (PENALTIES if decoding.penalty is None else [decoding.penalty])
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """Everything is measured once, for all items. Whatever is fitted comes from `items` alone."""

    settings: RecogniserSettings
    labels: list[str]
    recordings: Recordings  # the corpus's own items, then their copies; as are the next three
    stretches: Segments  # the true emotions, turn by turn
    people: Texts
    copies: Copies
    phrases: Sequence[Sequence[Phrase]]  # of the corpus's own items
    originals: Ints  # those of them that may be learnt from
    threshold: float = 0.0  # of silence, in dB

    @classmethod
    def of(cls, settings: RecogniserSettings, dataset: Dataset, apart: Sequence[str] = ()) -> Self:
        """Items that differ in a column of `apart` are never spliced together."""
        everything, copies = with_copies(dataset, settings, apart)
        spans, names = timelines(everything), everything.speech.names
        labels = sorted({span.label for timeline in spans for span in timeline})
        recordings = Recordings.of(Turns.of(everything), names, settings.features, settings.model.states)
        return cls(
            settings=settings,
            labels=labels,
            recordings=recordings,
            stretches=recordings.labelled(spans, labels),
            people=everything.people,
            copies=copies,
            phrases=[phrases_of(item, spans[n], recordings, n) for n, item in enumerate(dataset.utterances)],
            originals=np.arange(len(dataset)),
        )

    def fold(self, originals: Ints) -> Self:
        """To learn from only some of the corpus's items, and from the copies that are made of no others."""
        threshold = silence_threshold(self.recordings, self.settings.silence, originals)
        return replace(self, originals=originals, threshold=threshold)

    @cached_property
    def items(self) -> Ints:
        return self.with_copies(self.originals)

    def with_copies(self, originals: Ints) -> Ints:
        """Less those that hold no labelled speech."""
        return np.intersect1d(self.copies.made_of(originals), self.stretches.utterance)

    def stretches_of(self, items: Ints) -> Segments:
        return self.stretches[np.isin(self.stretches.utterance, items)]

    def truth(self, items: Ints) -> Segments:
        """With the items numbered afresh. An emotion that goes on after a pause is one segment."""
        return self.stretches.take(items).merged()

    @cached_property
    def projection(self) -> Projection | None:
        if not self.settings.projection:
            return None
        stretches = self.stretches_of(self.items)
        stretches = stretches[stretches.lengths > 0]
        labels = np.repeat(stretches.label, stretches.lengths)
        return Projection.fit(self.recordings.frames.cut(stretches), self.settings.projection, labels)

    @cached_property
    def observations(self) -> Observations:
        method, states = self.settings.silence.method, self.settings.model.states
        return Observations.of(self.recordings, method, self.threshold, states, self.projection)

    def observed_truth(self, items: Ints) -> Segments:
        """The truth in the frames that the HMMs hear, less the emotions of which too little is left."""
        segments = self.observations.take(items).from_original(self.truth(items))
        return segments[segments.lengths >= self.settings.model.states].merged()

    @property
    def for_hmms(self) -> TrainingData:
        """Each model starts from the files that hold only its emotion, if there are enough of them."""
        frames, segments = self.observations.take(self.items).frames, self.observed_truth(self.items)
        alone = np.bincount(segments.utterance)[segments.utterance] == 1
        scarce = np.bincount(segments.label[alone], minlength=len(self.labels)) < MIN_EXAMPLES
        return TrainingData(frames, segments[alone | scarce[segments.label]], segments, self.settings.model)

    def train(self) -> Training:
        frames, examples, transcripts, topology, _ = self.for_hmms
        return train(self.labels, frames, examples, transcripts, topology, "Training")

    @cached_property
    def networks(self) -> list[Network]:
        """Spliced copies have a random order, so the history is the corpus's own."""
        return networks(self.settings.decoding, self.truth(self.originals), len(self.labels))


def fit_rescorer(data: TrainingSet, settings: Rescoring, network: Network, weight: float) -> Rescorer:
    truth, seed = data.stretches_of(data.items), data.settings.seed
    truth = truth[truth.lengths > 0]
    values, items = stretch_measures(settings.measures, data.recordings, truth), truth.utterance
    examples = Examples.of(values, truth.label, data.labels, data.people[items], data.copies.families[items])
    classifier = fit_predictor(search_grid(settings.classifier, examples, seed), examples, seed)
    rescorer = Rescorer(
        list(settings.measures), classifier, None, 0.0, network, weight, per_second=settings.per_second
    )
    if settings.boundaries == "decoder":
        return rescorer

    values, changed = _places(data, truth)
    if np.bincount(changed, minlength=2).min() < LEAST_EXAMPLES:
        return rescorer
    return replace(
        rescorer,
        changes=_boosted(values, changed, seed),
        prior_log_odds=float(np.log(changed.sum() / (~changed).sum())) + settings.change_bias,
        pause_log_odds=_pause_log_odds(data, truth),
        # The odds of each change take the place of a tuned penalty.
        network=replace(network, penalty=0.0) if data.settings.decoding.penalty is None else network,
    )


def _places(data: TrainingSet, truth: Segments) -> tuple[Floats, Mask]:
    """For each dip: its measures, and whether it is the nearest one to a change.

    A change without a dip is no example, or the lack of a dip would seem to mark a change.
    """
    recordings, measures, changed = data.recordings, [], []
    for item in data.items.tolist():
        for turn in recordings.turns_of(item):
            dips = places_in(recordings, item, turn, np.zeros(0, np.int64))
            changes = snapped(
                within(turn, truth.of(item).start), dips.frames, recordings.grid.period, NEAR_CHANGE
            )
            measures.append(dips.measures)
            changed.append(np.isin(dips.frames, changes))
    some = slice(None, None, 1 + sum(map(len, changed)) // MOST_PLACES)
    return np.concatenate(measures)[some], np.concatenate(changed)[some]


def _boosted(values: Floats, changed: Mask, seed: int) -> Trees:
    """The trees alone: boosting starts from the prior log odds."""
    from sklearn.ensemble import GradientBoostingClassifier

    fitted = GradientBoostingClassifier(random_state=seed, **BOOSTING).fit(values, changed)
    trees = [each.tree_ for each in fitted.estimators_[:, 0]]
    return Trees.of(trees, [tree.value[:, 0] * [0, fitted.learning_rate] for tree in trees], voting=False)


def _pause_log_odds(data: TrainingSet, truth: Segments) -> float:
    """Of one given other emotion after a pause, against the same, with one more of each than was seen."""
    follows = np.diff(truth.utterance, prepend=-1) == 0
    changed = (np.diff(truth.label, prepend=-1) != 0)[follows & data.recordings.opens_turn(truth)]
    return float(np.log((changed.sum() + 1) / ((~changed).sum() + 1) / (len(data.labels) - 1)))


class InnerFold(NamedTuple):
    """Models of some training items, to be tried on others."""

    data: TrainingSet
    models: Models
    test: Ints

    def count_net_hits(self, decodings: Sequence[Segments]) -> Ints:
        """Count for each decoding of the test items the emotions that it has right, less its insertions."""
        truth, one_group = self.data.truth(self.test), np.zeros(len(self.test), int)
        counts = [edit_counts(truth, found, one_group, len(self.data.labels)) for found in decodings]
        return net_hits(np.concatenate(counts)).astype(np.int64)


def hold_out(data: TrainingSet, models: Models, dev: Ints) -> list[InnerFold]:
    """A corpus's own `dev` part, or else folds of the training speakers.

    With nothing to tune, or too little to hold any out, `models` are tried on their own training data.
    """
    if len(test := data.with_copies(dev)):
        return [InnerFold(data, models, test)]
    folds, own = [], data.originals
    if len(data.networks) > 1 or data.settings.rescoring:
        for fold in inner_folds(data.people[own], data.copies.related[own], INNER_FOLDS):
            inner, test = replace(data, originals=own[fold.train]), data.with_copies(own[fold.test])
            if len(test) and _can_be_trained(data, inner.items):
                folds.append(InnerFold(inner, inner.train().models, test))
    return folds or [InnerFold(data, models, data.items)]


def best_network(folds: Sequence[InnerFold]) -> int:
    """The place, among a training set's networks, of the one with the highest accuracy."""

    def hits(fold: InnerFold) -> Ints:
        return fold.count_net_hits(
            try_networks(fold.models, fold.data.observations.take(fold.test).frames, fold.data.networks)
        )

    return int(np.argmax(sum(map(hits, folds)))) if len(folds[0].data.networks) > 1 else 0


def best_rescorer(
    data: TrainingSet, settings: Rescoring, folds: Sequence[InnerFold], choice: int
) -> Rescorer:
    """`choice` is the first pass's network."""

    def hits(fold: InnerFold) -> Ints:
        inner, models, test = fold
        network = inner.networks[choice]
        (decoded,) = try_networks(models, inner.observations.take(test).frames, [network])
        first = in_original_frames(decoded, test, inner.recordings, inner.observations)
        rescorer = fit_rescorer(inner, settings, network, 0)
        lattices = rescorer.lattices(models, inner.recordings, inner.observations, first)
        paths = (
            [lattice.best(rescorer.network, weight) for lattice in lattices] for weight in EVIDENCE_WEIGHTS
        )
        return fold.count_net_hits([Segments.join(path).take(test) for path in paths])

    weight = settings.weight
    if weight is None:
        weight = EVIDENCE_WEIGHTS[np.argmax(sum(map(hits, folds)))]
    return fit_rescorer(data, settings, data.networks[choice], weight)


def acoustic_scale(folds: Sequence[InnerFold]) -> float:
    """The factor that makes log probabilities of the log likelihoods per frame."""
    evidence, truth = [], []
    for data, models, test in folds:
        segments = data.observed_truth(test)
        scores = likelihoods(models, data.observations.take(test).frames, segments)
        evidence.append(scores / segments.lengths[:, None])
        truth.append(segments.label)
    return float(fit_evidence_weights(np.concatenate(evidence)[..., None], np.concatenate(truth))[0])


def _can_be_trained(data: TrainingSet, items: Ints) -> bool:
    examples = data.observed_truth(items).label if len(items) else items
    return bool(np.bincount(examples, minlength=len(data.labels)).min() >= MIN_EXAMPLES)


def learn(data: TrainingSet, dev: Ints = NO_ITEMS) -> tuple[SequenceSystem, Training]:
    """Choices are made on the `dev` items, or without any on folds of the training speakers."""
    settings = data.settings

    # Sections 3.1 and 3.2: one HMM for each emotion, on the frames that are louder than the threshold.
    training = data.train()

    # The outlook: a history model, and further evidence for or against the recogniser's hypothesis.
    folds = hold_out(data, training.models, dev)
    choice = best_network(folds)
    rescorer = best_rescorer(data, settings.rescoring, folds, choice) if settings.rescoring else None

    # Section 4: valence from the likelihoods, and arousal from the speaking rate.
    space = Space(
        np.array([settings.valence.get(label, np.nan) for label in data.labels], float),
        acoustic_scale(folds),
        syllables_per_word([phrase for item in data.originals for phrase in data.phrases[item]]),
        settings.full_arousal,
        placed(data.labels, "arousal", settings.places) if settings.arousal == "places" else None,
    )
    system = SequenceSystem(
        features=settings.features,
        projection=data.projection,
        silence=settings.silence.method,
        threshold=data.threshold,
        models=training.models,
        network=data.networks[choice],
        rescorer=rescorer,
        space=space,
        whole_utterances=False,
        levels=_levels(data),
    )
    return system, training


def _levels(data: TrainingSet) -> Familiarity | None:
    streams, stretches = data.settings.features.values(), data.stretches_of(data.items)
    if data.settings.silence.method != "fixed" and not any(stream.hears_level for stream in streams):
        return None
    levels = loudness(data.recordings, stretches[stretches.lengths > 0])
    return Familiarity.fit(levels, np.arange(len(levels)), [])[0]
