"""The second pass's classifiers, from the true stretches and changes of training items."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.estimators.fitting import Examples, fit
from htkwrap.estimators.settings import LEAST_EXAMPLES, Classifier, Settings
from htkwrap.experiments.sequence.rescoring import Rescorer, snapped, stretch_measures
from htkwrap.experiments.sequence.settings import Rescoring
from htkwrap.experiments.sequence.training import TrainingSet
from htkwrap.measures.changes import change_measures, dips
from htkwrap.measures.table import Column, Table
from htkwrap.models import Network

CHANGE_CLASSIFIER = Classifier(name="logistic", settings=Settings(C=0.3))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Measures a training set once, and then fits on any of its items."""

    data: TrainingSet
    settings: Rescoring

    def rescorer(self, items: Ints, network: Network, weight: float) -> Rescorer:
        seed = self.data.recipe.seed
        owners, stretches = self._stretches
        classifier = fit(self.settings.classifier, stretches.take(np.isin(owners, items)), seed)
        changes, prior = None, 0.0
        if self.settings.boundaries == "learned":
            owners, places = self._places
            places = places.take(np.isin(owners, items))
            if (counts := np.bincount(places.truth, minlength=2)).min() >= LEAST_EXAMPLES:
                changes, prior = fit(CHANGE_CLASSIFIER, places, seed), float(np.log(counts[1] / counts[0]))
        if changes and self.data.recipe.decoding.penalty is None:
            network = replace(network, penalty=0.0)  # the odds of each change take its place
        return Rescorer(list(self.settings.measures), classifier, changes, prior, network, weight)

    @cached_property
    def _stretches(self) -> tuple[Ints, Examples]:
        data = self.data
        truth = data.truth.take(data.items)
        truth = truth[truth.lengths > 0]
        values = stretch_measures(self.settings.measures, data.material.contours(data.items), truth)
        return self._examples(data.items[truth.utterance], values, truth.label, len(data.labels))

    @cached_property
    def _places(self) -> tuple[Ints, Examples]:
        data, rows = self.data, []
        for item, voice in zip(data.items, data.material.contours(data.items), strict=True):
            candidates, truth = dips(voice), data.truth.of(item)
            changes = snapped((truth.start[1:] + truth.stop[:-1]) // 2, candidates, voice.period)
            places = np.union1d(candidates, changes)
            rows.append(
                (np.full(len(places), item), change_measures(voice, places), np.isin(places, changes))
            )
        owners, values, changed = map(np.concatenate, zip(*rows, strict=True))
        return self._examples(owners, values, changed.astype(int), 2)

    def _examples(self, owners: Ints, values: Floats, truth: Ints, classes: int) -> tuple[Ints, Examples]:
        table = Table([Column("", "")] * values.shape[1], values)
        return owners, Examples(table, truth, self.data.speakers[owners], self.data.twins[owners], classes)
