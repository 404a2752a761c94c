"""The second pass's classifiers, from the true stretches and changes of the training items."""

from dataclasses import replace

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.estimators.examples import Examples
from htkwrap.estimators.fitting import fit
from htkwrap.estimators.predictors import Predictor
from htkwrap.estimators.sequence.rescoring import Rescorer
from htkwrap.estimators.sequence.settings import Rescoring
from htkwrap.estimators.sequence.stretches import places_in, stretch_measures
from htkwrap.estimators.sequence.training import TrainingSet
from htkwrap.estimators.settings import LEAST_EXAMPLES, Classifier, Settings
from htkwrap.measures.table import Column, Table
from htkwrap.models import Network, Segments

CHANGE_CLASSIFIER = Classifier(name="logistic", settings=Settings(C=0.3))


def fit_rescorer(data: TrainingSet, settings: Rescoring, network: Network, weight: float) -> Rescorer:
    truth = data.stretches_of(data.items)
    truth = truth[truth.lengths > 0]
    values = stretch_measures(settings.measures, data.recordings, truth)
    classifier = _fitted(settings.classifier, data, truth.utterance, values, truth.label, len(data.labels))
    rescorer = Rescorer(list(settings.measures), classifier, None, 0.0, network, weight)
    if settings.boundaries == "decoder":
        return rescorer

    owners, values, changed = _places(data, truth)
    if np.bincount(changed, minlength=2).min() < LEAST_EXAMPLES:
        return rescorer
    after_pause = np.flatnonzero(
        data.recordings.opens_turn(truth) & (np.diff(truth.utterance, prepend=-1) == 0)
    )
    return replace(
        rescorer,
        changes=_fitted(CHANGE_CLASSIFIER, data, owners, values, changed, 2),
        prior_log_odds=_log_odds(changed),
        pause_log_odds=_log_odds(np.r_[0, 1, truth.label[after_pause] != truth.label[after_pause - 1]]),
        # The odds of each change take the place of a tuned penalty.
        network=replace(network, penalty=0.0) if data.settings.decoding.penalty is None else network,
    )


def _places(data: TrainingSet, truth: Segments) -> tuple[Ints, Floats, Ints]:
    """For each place where the emotion may change: its item, its measures, and whether it does."""
    rows = []
    for item in data.items.tolist():
        for turn in data.recordings.turns_of(item):
            places, changes, measures = places_in(data.recordings, item, turn, truth.of(item).start)
            rows.append((np.full(len(places), item), measures, np.isin(places, changes).astype(int)))
    owners, values, changed = map(np.concatenate, zip(*rows, strict=True))
    return owners, values, changed


def _log_odds(outcomes: Ints) -> float:
    return float(np.log(np.count_nonzero(outcomes) / np.count_nonzero(outcomes == 0)))


def _fitted(
    settings: Classifier, data: TrainingSet, owners: Ints, values: Floats, truth: Ints, classes: int
) -> Predictor:
    table = Table([Column("", "")] * values.shape[1], values)
    return fit(
        settings,
        Examples.of(table, truth, classes, data.people[owners], data.families[owners]),
        data.settings.seed,
    )
