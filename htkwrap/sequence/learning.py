"""The second paper's method, from a training set to a recogniser.

What the settings leave open is chosen on speakers who are held out from the training fold.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask
from htkwrap.corpora.places import placed
from htkwrap.evaluation.folds import inner_folds
from htkwrap.hmm.decoding import likelihoods, try_networks
from htkwrap.hmm.training import Training
from htkwrap.hmms import MIN_EXAMPLES, Models, Network, Segments
from htkwrap.kernels.edits import edit_counts, net_hits
from htkwrap.sequence.rates import syllables_per_word
from htkwrap.sequence.recordings import loudness
from htkwrap.sequence.rescoring import Rescorer
from htkwrap.sequence.settings import Rescoring
from htkwrap.sequence.stretches import places_in, snapped, stretch_measures, within
from htkwrap.sequence.system import SequenceSystem, Space, in_original_frames
from htkwrap.sequence.training import TrainingSet
from htkwrap.utterance.classifiers.fitting import evidence_weights, fit, searched
from htkwrap.utterance.classifiers.settings import LEAST_EXAMPLES
from htkwrap.utterance.classifiers.trees import Trees
from htkwrap.utterance.examples import Examples
from htkwrap.utterance.familiarity import Familiarity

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


def fit_rescorer(data: TrainingSet, settings: Rescoring, network: Network, weight: float) -> Rescorer:
    truth, seed = data.stretches_of(data.items), data.settings.seed
    truth = truth[truth.lengths > 0]
    values, items = stretch_measures(settings.measures, data.recordings, truth), truth.utterance
    examples = Examples.of(values, truth.label, data.labels, data.people[items], data.copies.families[items])
    classifier = fit(searched(settings.classifier, examples, seed), examples, seed)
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

    def hits(self, decodings: Sequence[Segments]) -> Ints:
        """For each decoding of the test items: the emotions that it has right, less those that it inserts."""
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
        return fold.hits(
            try_networks(fold.models, fold.data.heard.take(fold.test).frames, fold.data.networks)
        )

    return int(np.argmax(sum(map(hits, folds)))) if len(folds[0].data.networks) > 1 else 0


def best_rescorer(
    data: TrainingSet, settings: Rescoring, folds: Sequence[InnerFold], choice: int
) -> Rescorer:
    """`choice` is the first pass's network."""

    def hits(fold: InnerFold) -> Ints:
        inner, models, test = fold
        network = inner.networks[choice]
        (decoded,) = try_networks(models, inner.heard.take(test).frames, [network])
        first = in_original_frames(decoded, test, inner.recordings, inner.heard)
        rescorer = fit_rescorer(inner, settings, network, 0)
        lattices = rescorer.lattices(models, inner.recordings, inner.heard, first)
        paths = ([each.best(rescorer.network, weight) for each in lattices] for weight in EVIDENCE_WEIGHTS)
        return fold.hits([Segments.join(each).take(test) for each in paths])

    weight = settings.weight
    if weight is None:
        weight = EVIDENCE_WEIGHTS[np.argmax(sum(map(hits, folds)))]
    return fit_rescorer(data, settings, data.networks[choice], weight)


def acoustic_scale(folds: Sequence[InnerFold]) -> float:
    """The factor that makes log probabilities of the log likelihoods per frame."""
    evidence, truth = [], []
    for data, models, test in folds:
        segments = data.heard_truth(test)
        scores = likelihoods(models, data.heard.take(test).frames, segments)
        evidence.append(scores / segments.lengths[:, None])
        truth.append(segments.label)
    return float(evidence_weights(np.concatenate(evidence)[..., None], np.concatenate(truth))[0])


def _can_be_trained(data: TrainingSet, items: Ints) -> bool:
    examples = data.heard_truth(items).label if len(items) else items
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
    if data.settings.silence.method != "fixed" and not any(each.hears_level for each in streams):
        return None
    levels = loudness(data.recordings, stretches[stretches.lengths > 0])
    return Familiarity.fit(levels, np.arange(len(levels)), [])[0]
