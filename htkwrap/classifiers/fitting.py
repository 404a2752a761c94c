"""Fits the classifier or regressor that a recipe's settings describe.

Every choice, such as a point of a grid or an expert's weight, is made on folds of the training speakers.
An expert is a classifier that sees one block of the measures, such as the scores of one phone class.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import config_context

from htkwrap.classifiers.examples import Examples, balance_classes
from htkwrap.classifiers.learning import learn
from htkwrap.classifiers.predictors import Predictor, Product, Rescaled, TwoStages
from htkwrap.classifiers.settings import ClassifierSettings, LearnerSettings
from htkwrap.core.arrays import Floats, Ints
from htkwrap.measures.table import Table

# Fits one classifier to one block of measures. It gives None if the examples teach nothing.
FitExpert = Callable[[Examples], Predictor | None]
Kind = TypeVar("Kind", bound=LearnerSettings)


def fit_evidence_weights(evidence: Floats, truth: Ints) -> Floats:
    """Find a positive weight for each source of evidence, so that their sum predicts `truth` best.

    `evidence` is (examples, classes, sources) of log probabilities, and `truth` each example's class.
    The result has one weight for each source.
    """
    targets = np.eye(evidence.shape[1])[truth]
    importance = balance_classes(truth)[:, None] / len(truth)
    # As in Platt's scaling, soft targets keep the weights finite where there is no error.
    targets = (targets * len(truth) + 1) / (len(truth) + evidence.shape[1])

    def cross_entropy(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(evidence @ weights, axis=1)
        gradient = np.einsum("nc,ncs->s", importance * (np.exp(logs) - targets), evidence)
        return -float(np.sum(importance * targets * logs)), gradient

    sources = evidence.shape[2]
    return np.asarray(minimize(cross_entropy, np.ones(sources), jac=True, bounds=[(1e-6, None)] * sources).x)


def fit_score_factor(fit: Callable[[Examples], Predictor], examples: Examples) -> float:
    """Find the factor that makes log probabilities of a classifier's scores.

    It is judged on inner folds, each fitted with `fit`. It is 1 if no fold can be trained.
    """
    fold_results = [
        (test.compute_scores(fit(train)), test.truth) for train, test in examples.split_inner_folds()
    ]
    if not fold_results:
        return 1.0
    scores, truth = map(np.concatenate, zip(*fold_results, strict=True))
    return float(fit_evidence_weights(scores[..., None], truth)[0])


def fit_predictor(settings: LearnerSettings, examples: Examples, seed: int) -> Predictor:
    """Fit the classifier or regressor that the settings describe, and return it as a `Predictor`.

    Choose among any grid first, with `search_grid`. `seed` fixes whatever is random, such as a forest.

    >>> values, truth = np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([0, 0, 1, 1])
    >>> examples = Examples.from_arrays(values, truth, ["calm", "sad"])
    >>> predictor = fit_predictor(ClassifierSettings(name="logistic"), examples, seed=0)
    >>> predictor.compute_scores(np.array([[0.5], [4.5]])).argmax(axis=1).tolist()
    [0, 1]
    """
    fit_expert = make_expert_fitter(settings, seed)
    # scikit-learn's checks cost more than a small fit, and the settings and the values are already checked.
    with config_context(assume_finite=True, skip_parameter_validation=settings.estimator is None):
        if not isinstance(settings, ClassifierSettings):
            return cast(Predictor, fit_expert(examples))
        everything: list[Ints] = [np.arange(len(examples.table.columns))]
        blocks = everything if settings.combine == "joint" else examples.table.group_by_expert()
        combine = fit_weighted_product if settings.combine == "weighted" else fit_product
        fit_stage = partial(combine, fit_expert, blocks)
        fit_whole = partial(fit_two_stages, fit_stage) if settings.stages == 2 else fit_stage
        if settings.priors == "equal":
            return fit_whole(examples)
        priors = np.log(np.bincount(examples.truth) / len(examples))
        return Rescaled(fit_whole(examples), fit_score_factor(fit_whole, examples), priors)


def make_expert_fitter(settings: LearnerSettings, seed: int) -> FitExpert:
    """Make the function that fits one expert: the named classifier, or the user's own estimator."""
    if settings.estimator is not None:
        return partial(learn, settings.estimator)
    function = settings.KNOWN[settings.name].import_function()
    return partial(function, seed=seed, **settings.settings.model_dump(exclude_none=True))


def search_grid(settings: Kind, examples: Examples, seed: int) -> Kind:
    """Try each point of the grid on inner folds, and return the settings with the best one fixed."""
    if not settings.grid:
        return settings
    return max(
        settings.list_grid_points(),
        key=lambda point: _score_on_inner_folds(partial(fit_predictor, point, seed=seed), examples),
    )


def get_expert_weights(fitted: Predictor, table: Table) -> dict[str, object]:
    """Return each phone class's weight in the first stage, by name; nothing if none were learnt."""
    first = fitted.emotional if isinstance(fitted, TwoStages) else fitted
    if not isinstance(first, Product) or (first.weights == 1).all():
        return {}
    pairs = zip(first.columns, first.weights.tolist(), strict=True)
    return {f"weight.{table.columns[block[0]].expert or 'others'}": weight for block, weight in pairs}


def compute_mean_recall(truth: Ints, predicted: Ints) -> float:
    """Compute the unweighted average recall, from 0 to 1, over the classes that occur in `truth`.

    >>> compute_mean_recall(np.array([0, 0, 0, 1]), np.array([0, 0, 0, 0]))
    0.5
    """
    counts = np.bincount(truth)
    return float(np.mean(np.bincount(truth, truth == predicted)[counts > 0] / counts[counts > 0]))


def fit_product(fit_expert: FitExpert, blocks: Sequence[Ints], examples: Examples) -> Product:
    """Fit an expert to each block of columns, and combine them by multiplying their probabilities.

    A block gets no expert if some class has no example in which it was measured.
    """
    columns: list[Ints] = []
    parts: list[Predictor] = []
    for block in blocks:
        seen = examples.take_columns(block)
        if examples.table.missing.any():
            seen = seen.take(~seen.table.is_blank[seen.rows])
        if len(np.unique(seen.truth)) == examples.classes and (part := fit_expert(seen)):
            columns.append(block)
            parts.append(part)
    return Product(columns, parts, np.ones(len(parts)), examples.classes)


def fit_weighted_product(fit_expert: FitExpert, blocks: Sequence[Ints], examples: Examples) -> Product:
    """Fit a product of experts, and weigh each by how well it predicts speakers that it was not fitted to."""
    product = fit_product(fit_expert, blocks, examples)
    places = {block[0]: place for place, block in enumerate(product.columns)}
    evidence, truth = [], []
    for train, test in examples.split_inner_folds():
        inner = fit_product(fit_expert, product.columns, train)
        evidence.append(np.zeros((len(test), product.classes, len(places))))
        evidence[-1][..., [places[block[0]] for block in inner.columns]] = test.table.map_rows(
            inner.compute_evidence, test.rows
        )
        truth.append(test.truth)
    if not evidence or not places:
        return product
    return replace(product, weights=fit_evidence_weights(np.concatenate(evidence), np.concatenate(truth)))


def fit_two_stages(fit_stage: Callable[[Examples], Predictor], examples: Examples) -> Predictor:
    """Fit one classifier for neutral (class 0) against the rest, and another for which emotion it is."""
    if examples.classes == 2:
        return fit_stage(examples)
    classes = np.arange(examples.classes)
    neutral_or_not = examples.renumber_classes(classes.clip(max=1))
    emotional_only = examples.renumber_classes(classes - 1)
    return TwoStages(fit_stage(neutral_or_not), fit_stage(emotional_only))


def _score_on_inner_folds(fit: Callable[[Examples], Predictor], examples: Examples) -> float:
    """Score on held-out speakers: the mean recall, or for a regression the mean squared error negated."""
    fold_results = [
        (test.truth, test.compute_scores(fit(train))) for train, test in examples.split_inner_folds()
    ]
    if not fold_results:
        return 0.0
    truth, scores = map(np.concatenate, zip(*fold_results, strict=True))
    if examples.classes:
        return compute_mean_recall(truth, scores.argmax(axis=1))
    return -float(np.mean((scores[:, 0] - truth) ** 2))
