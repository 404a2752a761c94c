"""A recipe's classifier from a training fold. Every choice is made on folds of its speakers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from sklearn import config_context

from htkwrap.arrays import Floats, Ints, Mask, Texts
from htkwrap.estimators.estimators import ESTIMATORS, balancing
from htkwrap.estimators.predictors import (
    Predictor,
    Product,
    Standardised,
    TwoStages,
    log_softmax,
    standardise,
)
from htkwrap.estimators.settings import LEAST_EXAMPLES, Classifier, Settings
from htkwrap.evaluation.folds import inner_folds
from htkwrap.measures.table import Table, moments

INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Examples:
    table: Table
    truth: Ints  # neutral, if it is a class, is 0
    speakers: Texts
    twins: Ints
    classes: int

    def take(self, rows: Ints | Mask) -> Self:
        return type(self)(
            self.table.take(rows), self.truth[rows], self.speakers[rows], self.twins[rows], self.classes
        )

    def folds(self) -> Iterator[tuple[Self, Self]]:
        """Those inner folds that can be trained."""
        for fold in inner_folds(self.speakers, self.twins, INNER_FOLDS):
            if np.bincount(self.truth[fold.train], minlength=self.classes).min() >= LEAST_EXAMPLES:
                yield self.take(fold.train), self.take(fold.test)


Fit = Callable[[Examples], Predictor]


def fit(recipe: Classifier, examples: Examples, seed: int, calibrate: bool = False) -> Predictor:
    """`calibrate` scales the scores into honest probabilities, which changes no decision."""
    recipe = searched(recipe, examples, seed)
    staged = partial(_staged, recipe, recipe.settings.model_dump(exclude_none=True) | {"seed": seed})
    # scikit-learn's checks cost more than a small fit, and the recipe and the values are already checked.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        if not calibrate:
            return staged(examples)
        everything: list[Ints] = [np.arange(len(examples.table.columns))]
        return _weighted(lambda some: Product(everything, [staged(some)], np.ones(1), some.classes), examples)


def searched(recipe: Classifier, examples: Examples, seed: int) -> Classifier:
    """With the best point of its grid as its settings."""
    if not recipe.grid:
        return recipe
    points = [
        recipe.model_copy(update={"settings": Settings(**each), "grid": {}}) for each in recipe.candidates()
    ]
    return max(points, key=lambda point: _inner_recall(partial(fit, point, seed=seed), examples))


def choices(recipe: Classifier, chosen: Classifier, fitted: Predictor, table: Table) -> dict[str, object]:
    """What the grid search found, and the learned weight of each broad class in the first stage."""
    found = {name: getattr(chosen.settings, name) for name in recipe.grid}
    product = fitted.emotional if isinstance(fitted, TwoStages) else fitted
    if recipe.combine == "weighted" and isinstance(product, Product):
        for block, weight in zip(product.columns, product.weights, strict=True):
            first = table.columns[block[0]]
            found[f"weight.{first.sound if first.measure == 'scores' else 'others'}"] = round(
                float(weight), 2
            )
    return found


def mean_recall(truth: Ints, predicted: Ints) -> float:
    return float(np.mean(balancing(truth) * (truth == predicted)))


def evidence_weights(evidence: Floats, truth: Ints) -> Floats:
    """The positive weights on (examples, classes, sources) of log evidence that predict `truth` best."""
    targets = np.eye(evidence.shape[1])[truth]
    importance = balancing(truth)[:, None] / len(truth)
    # As in Platt's scaling, soft targets keep the weights finite where there is no error.
    targets = (targets * len(truth) + 1) / (len(truth) + evidence.shape[1])

    def cross_entropy(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(evidence @ weights)
        gradient = np.einsum("nc,ncs->s", importance * (np.exp(logs) - targets), evidence)
        return -float(np.sum(importance * targets * logs)), gradient

    sources = evidence.shape[2]
    return np.asarray(minimize(cross_entropy, np.ones(sources), jac=True, bounds=[(1e-6, None)] * sources).x)


def _inner_recall(fit: Fit, examples: Examples) -> float:
    pairs = [
        (test.truth, fit(train).scores(test.table.values).argmax(axis=1)) for train, test in examples.folds()
    ]
    return mean_recall(*np.concatenate(pairs, axis=1)) if pairs else 0.0


def _staged(recipe: Classifier, settings: dict[str, Any], examples: Examples) -> Predictor:
    if recipe.stages == 1 or examples.classes == 2:
        return _combined(recipe, settings, examples)
    emotional = examples.truth > 0
    gate = replace(examples, truth=emotional.astype(int), classes=2)
    which = replace(examples, truth=examples.truth - 1, classes=examples.classes - 1).take(emotional)
    return TwoStages(_combined(recipe, settings, gate), _combined(recipe, settings, which))


def _combined(recipe: Classifier, settings: dict[str, Any], examples: Examples) -> Predictor:
    blocks: list[Ints] = (
        [np.arange(len(examples.table.columns))] if recipe.combine == "joint" else examples.table.blocks()
    )
    product = partial(_product, partial(ESTIMATORS[recipe.name], **settings), blocks)
    return _weighted(product, examples) if recipe.combine == "weighted" else product(examples)


def _product(
    estimator: Callable[[Floats, Ints], Predictor], blocks: list[Ints], examples: Examples
) -> Product:
    """A block is left out if some class never shows it, or if it never varies within the classes."""
    columns: list[Ints] = []
    parts: list[Predictor] = []
    for block in blocks:
        values = examples.table.values[:, block].astype(float)
        found = ~np.isnan(values).all(axis=1)
        values, truth = values[found], examples.truth[found]
        present, firsts = np.unique(truth, return_index=True)
        if len(present) == examples.classes:
            mean, scale = moments(values)
            scaled = standardise(values, mean, scale)
            if (scaled != scaled[firsts[truth]]).any():
                columns.append(block)
                parts.append(Standardised(mean, scale, estimator(scaled, truth)))
    return Product(columns, parts, np.ones(len(parts)), examples.classes)


def _weighted(fit: Callable[[Examples], Product], examples: Examples) -> Product:
    """Weighs each part by how well it predicts speakers that it was not fitted on."""
    whole = fit(examples)
    places = {block[0]: place for place, block in enumerate(whole.columns)}
    evidence, truth = [], []
    for train, test in examples.folds():
        inner = fit(train)
        evidence.append(np.zeros((len(test.truth), whole.classes, len(places))))
        evidence[-1][..., [places[block[0]] for block in inner.columns]] = inner.evidence(test.table.values)
        truth.append(test.truth)
    if not evidence or not places:
        return whole
    return replace(whole, weights=evidence_weights(np.concatenate(evidence), np.concatenate(truth)))
