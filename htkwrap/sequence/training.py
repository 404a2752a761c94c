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
from htkwrap.core.hmms import MIN_EXAMPLES, Models, Network, Segments, estimate_bigram
from htkwrap.data.augmentation import add_augmented_copies
from htkwrap.data.dataset import Dataset
from htkwrap.data.duplicates import label_components
from htkwrap.data.emotions import look_up_coordinates
from htkwrap.data.splicing import concatenate_datasets, splice_with_pauses
from htkwrap.data.turns import TurnBatch, drop_unlabelled_time, make_timelines
from htkwrap.evaluation.folds import make_inner_folds
from htkwrap.features.projection import Projection
from htkwrap.hmm.decoding import score_segments, try_networks
from htkwrap.hmm.steps import Edited, Initialised, Step, Trained
from htkwrap.hmm.training import train_hmms
from htkwrap.kernels.edits import count_edits, count_net_hits
from htkwrap.measures.table import Table
from htkwrap.sequence.frames import (
    CodedRecordings,
    Observations,
    Phrase,
    estimate_syllables_per_word,
    find_phrases,
    fit_silence_threshold,
    measure_loudness,
)
from htkwrap.sequence.rescoring import (
    Rescorer,
    find_change_candidates,
    measure_stretches,
    select_inside,
    snap,
)
from htkwrap.sequence.settings import Decoding, RecogniserSettings, Rescoring
from htkwrap.sequence.system import EmotionSpace, SequenceSystem, restore_frames

LONGEST_PAUSE = 1.5  # seconds. Pauses are cut out before training, so longer ones would only take time.

# A tie goes to the earlier.
PENALTIES = (-300, -200, -450, -150, -700, -100, -1000, -60, -1500, -30, -2500, 0)
BIGRAM_WEIGHTS = (0, 30, 100)

NEAR_CHANGE = 0.35  # seconds; a change in a short pause is at its middle, and the dip anywhere in it
MOST_DIPS = 20_000  # to learn changes from, evenly spaced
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

    def find_made_of(self, originals: Ints) -> Ints:
        """Find the items that hold speech of these originals, and of no other."""
        return np.setdiff1d(self.item, self.item[~np.isin(self.source, originals)])

    @cached_property
    def families(self) -> Ints:
        """A number for each item, equal for items that share any speech, directly or through others."""
        originals = range(len(self.related))
        _, firsts, groups = np.unique(self.related, return_index=True, return_inverse=True)
        links = [
            *zip(originals, firsts[groups].tolist(), strict=True),
            *np.c_[self.item, self.source].tolist(),
        ]
        return label_components(int(self.item.max()) + 1, links)


def add_copies(
    dataset: Dataset, settings: RecogniserSettings, group_columns: Sequence[str]
) -> tuple[Dataset, Copies]:
    """Return the dataset followed by its augmented and spliced copies, and what each is made of.

    A test corpus gets no copies.
    """
    trainable = np.flatnonzero(~dataset.held_out)
    parts, sources = [dataset], [[index] for index in range(len(dataset))]
    if settings.augment:
        more, originals = add_augmented_copies(
            drop_unlabelled_time(dataset.take(trainable)), settings.augment, settings.seed
        )
        parts.append(more.take(np.arange(len(trainable), len(more))))
        sources += trainable[originals[len(trainable) :], None].tolist()
    if conditions := settings.splicing.train:
        shorter = tuple(min(seconds, LONGEST_PAUSE) for seconds in settings.splicing.pauses)
        splicing = settings.splicing.model_copy(update={"pauses": shorter})
        for copy in range(conditions.copies):
            more, members = splice_with_pauses(
                dataset.take(trainable), splicing, conditions, [settings.seed, copy], group_columns
            )
            parts.append(more)
            sources += [trainable[member].tolist() for member in members]
    item = np.repeat(np.arange(len(sources)), list(map(len, sources)))
    return concatenate_datasets(parts), Copies(item, np.concatenate(sources), dataset.related)


def make_networks(decoding: Decoding, truth: Segments, emotions: int) -> list[Network]:
    """Make a network for each penalty and bigram weight that the settings leave open."""
    history = estimate_bigram(truth, emotions, decoding.repeats)
    flat = np.where(Network(history).allowed, 0.0, history)
    return [
        Network(history, weight, penalty) if weight else Network(flat, 1.0, penalty)
        for weight in (BIGRAM_WEIGHTS if decoding.bigram_weight is None else [decoding.bigram_weight])
        for penalty in (PENALTIES if decoding.penalty is None else [decoding.penalty])
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """A corpus and its copies, measured once for all folds.

    Whatever is fitted comes from its `items` alone.
    """

    settings: RecogniserSettings
    labels: list[str]
    recordings: CodedRecordings  # the corpus's own items, then their copies; as are the next three
    stretches: Segments  # the true emotions, turn by turn
    people: Texts
    copies: Copies
    phrases: Sequence[Sequence[Phrase]]  # of the corpus's own items
    originals: Ints  # those of them that may be learnt from
    threshold: float = 0.0  # of silence, in dB

    @classmethod
    def from_dataset(
        cls, settings: RecogniserSettings, dataset: Dataset, group_columns: Sequence[str] = ()
    ) -> Self:
        """Copy and measure a dataset.

        Items that differ in one of the `group_columns` are never spliced together.
        """
        everything, copies = add_copies(dataset, settings, group_columns)
        spans, names = make_timelines(everything), everything.speech.names
        labels = sorted({span.label for timeline in spans for span in timeline})
        recordings = CodedRecordings.from_turns(
            TurnBatch.from_dataset(everything), names, settings.features, settings.model.states
        )
        return cls(
            settings=settings,
            labels=labels,
            recordings=recordings,
            stretches=recordings.timelines_to_segments(spans, labels),
            people=everything.people,
            copies=copies,
            phrases=[
                find_phrases(item, spans[n], recordings, n) for n, item in enumerate(dataset.utterances)
            ],
            originals=np.arange(len(dataset)),
        )

    def restrict_to(self, originals: Ints) -> Self:
        """Return the same set, to learn only from these originals and from copies made of them alone."""
        threshold = fit_silence_threshold(self.recordings, self.settings.silence, originals)
        return replace(self, originals=originals, threshold=threshold)

    @cached_property
    def items(self) -> Ints:
        """The originals and copies that may be learnt from."""
        return self.include_copies(self.originals)

    def include_copies(self, originals: Ints) -> Ints:
        """List these originals and their copies, less any that hold no labelled speech."""
        return np.intersect1d(self.copies.find_made_of(originals), self.stretches.utterance)

    def select_stretches(self, items: Ints) -> Segments:
        """Select the true stretches of some items."""
        return self.stretches[np.isin(self.stretches.utterance, items)]

    def get_truth(self, items: Ints) -> Segments:
        """Return some items' true emotions, numbered afresh.

        One that goes on after a pause is one segment.
        """
        return self.stretches.take(items).merge_repeats()

    @cached_property
    def projection(self) -> Projection | None:
        """The projection of wide frames, fitted on the training items, if the settings ask for one."""
        if not self.settings.projection:
            return None
        stretches = self.select_stretches(self.items)
        stretches = stretches[stretches.lengths > 0]
        labels = np.repeat(stretches.label, stretches.lengths)
        return Projection.fit(self.recordings.frames.cut(stretches), self.settings.projection, labels)

    @cached_property
    def observations(self) -> Observations:
        """All items' frames as the HMMs get them."""
        method, states = self.settings.silence.method, self.settings.model.states
        return Observations.from_recordings(self.recordings, method, self.threshold, states, self.projection)

    def get_observed_truth(self, items: Ints) -> Segments:
        """Return the truth in observed frames, less the emotions of which too little is left."""
        segments = self.observations.take(items).from_original(self.get_truth(items))
        return segments[segments.lengths >= self.settings.model.states].merge_repeats()

    def fit_hmms(self) -> list[Initialised | Edited | Trained]:
        """Train an HMM for each emotion, and return the steps.

        Each starts from the files that hold only its emotion, if there are enough.
        """
        frames, segments = self.observations.take(self.items).frames, self.get_observed_truth(self.items)
        alone = np.bincount(segments.utterance)[segments.utterance] == 1
        scarce = np.bincount(segments.label[alone], minlength=len(self.labels)) < MIN_EXAMPLES
        examples = segments[alone | scarce[segments.label]]
        return train_hmms(self.labels, frames, examples, segments, self.settings.model, "Training")

    @cached_property
    def networks(self) -> list[Network]:
        """The networks to choose among.

        Spliced copies have a random order, so the bigram is the corpus's own.
        """
        return make_networks(self.settings.decoding, self.get_truth(self.originals), len(self.labels))


def fit_rescorer(data: TrainingSet, settings: Rescoring, network: Network, weight: float) -> Rescorer:
    """Fit the second pass: a classifier of stretches and, if the settings ask for it, one of changes."""
    truth, seed = data.select_stretches(data.items), data.settings.seed
    truth = truth[truth.lengths > 0]
    values, items = measure_stretches(settings.measures, data.recordings, truth), truth.utterance
    examples = Examples.from_arrays(
        values, truth.label, data.labels, data.people[items], data.copies.families[items]
    )
    classifier = fit_predictor(search_grid(settings.classifier, examples, seed), examples, seed)
    rescorer = Rescorer(
        list(settings.measures), classifier, None, 0.0, network, weight, per_second=settings.per_second
    )
    if settings.boundaries == "decoder":
        return rescorer

    values, changed = _label_dips(data, truth)
    if np.bincount(changed, minlength=2).min() < LEAST_EXAMPLES:
        return rescorer
    return replace(
        rescorer,
        changes=_fit_change_trees(values, changed, seed),
        prior_log_odds=float(np.log(changed.sum() / (~changed).sum())) + settings.change_bias,
        pause_log_odds=_estimate_pause_log_odds(data, truth),
        # The odds of each change take the place of a tuned penalty.
        network=replace(network, penalty=0.0) if data.settings.decoding.penalty is None else network,
    )


def _label_dips(data: TrainingSet, truth: Segments) -> tuple[Floats, Mask]:
    """Return each dip's measures, and whether it is the nearest one to a change.

    A change without a dip is no example, or the lack of a dip would seem to mark a change.
    """
    recordings, measures, changed = data.recordings, [], []
    for item in data.items.tolist():
        for turn in recordings.list_turns(item):
            dips = find_change_candidates(recordings, item, turn, np.zeros(0, np.int64))
            changes = snap(
                select_inside(turn, truth.select_utterance(item).start),
                dips.frames,
                recordings.grid.period,
                NEAR_CHANGE,
            )
            measures.append(dips.measures)
            changed.append(np.isin(dips.frames, changes))
    some = slice(None, None, 1 + sum(map(len, changed)) // MOST_DIPS)
    return np.concatenate(measures)[some], np.concatenate(changed)[some]


def _fit_change_trees(values: Floats, changed: Mask, seed: int) -> Trees:
    """Fit boosted trees that tell changes from other dips. The prior log odds are not part of them."""
    from sklearn.ensemble import GradientBoostingClassifier

    fitted = GradientBoostingClassifier(random_state=seed, **BOOSTING).fit(values, changed)
    trees = [member.tree_ for member in fitted.estimators_[:, 0]]
    return Trees.from_trees(
        trees, [tree.value[:, 0] * [0, fitted.learning_rate] for tree in trees], voting=False
    )


def _estimate_pause_log_odds(data: TrainingSet, truth: Segments) -> float:
    """Estimate the log odds that a pause is followed by one given other emotion, and not by the same.

    Each outcome counts once more than it was seen.
    """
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
        truth, one_group = self.data.get_truth(self.test), np.zeros(len(self.test), int)
        counts = [count_edits(truth, decoded, one_group, len(self.data.labels)) for decoded in decodings]
        return count_net_hits(np.concatenate(counts)).astype(np.int64)


def hold_out_for_tuning(data: TrainingSet, models: Models, dev: Ints) -> list[InnerFold]:
    """Make the folds for tuning: the corpus's `dev` part, or else folds of the training speakers.

    With nothing to tune, or too little to hold any out, `models` are tried on their own training data.
    """
    if len(test := data.include_copies(dev)):
        return [InnerFold(data, models, test)]
    folds, originals = [], data.originals
    if len(data.networks) > 1 or data.settings.rescoring:
        for fold in make_inner_folds(data.people[originals], data.copies.related[originals], INNER_FOLDS):
            inner, test = (
                replace(data, originals=originals[fold.train]),
                data.include_copies(originals[fold.test]),
            )
            if len(test) and _can_be_trained(data, inner.items):
                folds.append(InnerFold(inner, inner.fit_hmms()[-1].models, test))
    return folds or [InnerFold(data, models, data.items)]


def choose_network(folds: Sequence[InnerFold]) -> int:
    """Return the index of the training set's network that has the highest accuracy on the folds."""

    def count_hits(fold: InnerFold) -> Ints:
        return fold.count_net_hits(
            try_networks(fold.models, fold.data.observations.take(fold.test).frames, fold.data.networks)
        )

    return int(np.argmax(sum(map(count_hits, folds)))) if len(folds[0].data.networks) > 1 else 0


def tune_rescorer(
    data: TrainingSet, settings: Rescoring, folds: Sequence[InnerFold], choice: int
) -> Rescorer:
    """Fit the second pass, with its weight chosen on the folds.

    `choice` is the index of the first pass's network.
    """

    def count_hits(fold: InnerFold) -> Ints:
        inner, models, test = fold
        network = inner.networks[choice]
        (decoded,) = try_networks(models, inner.observations.take(test).frames, [network])
        first = restore_frames(decoded, test, inner.recordings, inner.observations)
        rescorer = fit_rescorer(inner, settings, network, 0)
        lattices = rescorer.build_lattices(models, inner.recordings, inner.observations, first)
        paths = (
            [lattice.find_best_path(rescorer.network, weight) for lattice in lattices]
            for weight in EVIDENCE_WEIGHTS
        )
        return fold.count_net_hits([Segments.join(path).take(test) for path in paths])

    weight = settings.weight
    if weight is None:
        weight = EVIDENCE_WEIGHTS[np.argmax(sum(map(count_hits, folds)))]
    return fit_rescorer(data, settings, data.networks[choice], weight)


def fit_acoustic_scale(folds: Sequence[InnerFold]) -> float:
    """Fit the factor that makes log probabilities of the log likelihoods per frame."""
    evidence, truth = [], []
    for data, models, test in folds:
        segments = data.get_observed_truth(test)
        scores = score_segments(models, data.observations.take(test).frames, segments)
        evidence.append(scores / segments.lengths[:, None])
        truth.append(segments.label)
    return float(fit_evidence_weights(np.concatenate(evidence)[..., None], np.concatenate(truth))[0])


def _can_be_trained(data: TrainingSet, items: Ints) -> bool:
    examples = data.get_observed_truth(items).label if len(items) else items
    return bool(np.bincount(examples, minlength=len(data.labels)).min() >= MIN_EXAMPLES)


def train_recogniser(data: TrainingSet, dev: Ints = NO_ITEMS) -> tuple[SequenceSystem, Sequence[Step]]:
    """Train a whole recogniser, and return it with the steps of its HMMs' training.

    Choices are made on the `dev` items, or else on folds of the training speakers.
    """
    settings = data.settings

    # Sections 3.1 and 3.2: one HMM for each emotion, on the frames that are louder than the threshold.
    steps = data.fit_hmms()
    models = steps[-1].models

    # The outlook: a history model, and further evidence for or against the recogniser's hypothesis.
    folds = hold_out_for_tuning(data, models, dev)
    choice = choose_network(folds)
    rescorer = tune_rescorer(data, settings.rescoring, folds, choice) if settings.rescoring else None

    # Section 4: valence from the likelihoods, and arousal from the speaking rate.
    space = EmotionSpace(
        np.array([settings.valence.get(label, np.nan) for label in data.labels], float),
        fit_acoustic_scale(folds),
        estimate_syllables_per_word([phrase for item in data.originals for phrase in data.phrases[item]]),
        settings.full_arousal,
        look_up_coordinates(data.labels, "arousal", settings.places)
        if settings.arousal == "places"
        else None,
    )
    system = SequenceSystem(
        features=settings.features,
        projection=data.projection,
        silence=settings.silence.method,
        threshold=data.threshold,
        models=models,
        network=data.networks[choice],
        rescorer=rescorer,
        space=space,
        whole_utterances=False,
        levels=_fit_familiar_levels(data),
    )
    return system, steps


def _fit_familiar_levels(data: TrainingSet) -> Familiarity | None:
    streams, stretches = data.settings.features.values(), data.select_stretches(data.items)
    if data.settings.silence.method != "fixed" and not any(stream.hears_level for stream in streams):
        return None
    levels = measure_loudness(data.recordings, stretches[stretches.lengths > 0])
    return Familiarity.fit(Table.of(levels), np.arange(len(levels)), [])[0]
