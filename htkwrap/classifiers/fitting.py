"""A classifier or regressor from its settings. Every choice is made on folds of the training speakers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import config_context

from htkwrap.classifiers import regressors, standard
from htkwrap.classifiers.examples import Examples, balancing
from htkwrap.classifiers.learning import learn
from htkwrap.classifiers.linear import cross_corpus, fused, lda
from htkwrap.classifiers.predictors import Predictor, Product, Rescaled, TwoStages
from htkwrap.classifiers.settings import ClassifierSettings, LearnerSettings
from htkwrap.core.arrays import Floats, Ints
from htkwrap.measures.table import Table

Expert = Callable[[Examples], Predictor | None]  # None if the examples teach nothing
Kind = TypeVar("Kind", bound=LearnerSettings)
CLASSIFIERS: dict[str, Callable[..., Predictor | None]] = {
    "lda": lda,
    "ridge": standard.ridge,
    "fused": fused,
    "cross_corpus": cross_corpus,
    "logistic": standard.logistic,
    "linear_svm": standard.linear_svm,
    "svm": standard.svm,
    "kernel_ridge": standard.kernel_ridge,
    "naive_bayes": standard.naive_bayes,
    "knn": standard.knn,
    "random_forest": standard.random_forest,
    "extra_trees": standard.extra_trees,
    "gradient_boosting": standard.gradient_boosting,
}
REGRESSORS = {
    "ridge": regressors.ridge,
    "svm": regressors.svm,
    "random_forest": regressors.random_forest,
    "cross_corpus": cross_corpus,
}


def evidence_weights(evidence: Floats, truth: Ints) -> Floats:
    """The positive weights on (examples, classes, sources) of log evidence that predict `truth` best."""
    targets = np.eye(evidence.shape[1])[truth]
    importance = balancing(truth)[:, None] / len(truth)
    # As in Platt's scaling, soft targets keep the weights finite where there is no error.
    targets = (targets * len(truth) + 1) / (len(truth) + evidence.shape[1])

    def cross_entropy(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(evidence @ weights, axis=1)
        gradient = np.einsum("nc,ncs->s", importance * (np.exp(logs) - targets), evidence)
        return -float(np.sum(importance * targets * logs)), gradient

    sources = evidence.shape[2]
    return np.asarray(minimize(cross_entropy, np.ones(sources), jac=True, bounds=[(1e-6, None)] * sources).x)


def score_factor(fit: Callable[[Examples], Predictor], examples: Examples) -> float:
    """What makes log probabilities of the scores, judged on inner folds; 1 if none can be trained."""
    tested = [(fit(train).scores(test.values), test.truth) for train, test in examples.folds()]
    if not tested:
        return 1.0
    scores, truth = map(np.concatenate, zip(*tested, strict=True))
    return float(evidence_weights(scores[..., None], truth)[0])


def fit(settings: LearnerSettings, examples: Examples, seed: int) -> Predictor:
    """Of settings whose grid has been `searched`."""
    expert = expert_of(settings, seed)
    # scikit-learn's checks cost more than a small fit, and the settings and the values are already checked.
    with config_context(assume_finite=True, skip_parameter_validation=settings.estimator is None):
        if not isinstance(settings, ClassifierSettings):
            return cast(Predictor, expert(examples))
        everything: list[Ints] = [np.arange(len(examples.table.columns))]
        blocks = everything if settings.combine == "joint" else examples.table.blocks()
        classifier = partial(weighted_product if settings.combine == "weighted" else product, expert, blocks)
        staged = partial(two_stages, classifier) if settings.stages == 2 else classifier
        if settings.priors == "equal":
            return staged(examples)
        priors = np.log(np.bincount(examples.truth) / len(examples))
        return Rescaled(staged(examples), score_factor(staged, examples), priors)


def expert_of(settings: LearnerSettings, seed: int) -> Expert:
    if settings.estimator is not None:
        return partial(learn, settings.estimator)
    function = (CLASSIFIERS if isinstance(settings, ClassifierSettings) else REGRESSORS)[settings.name]
    return partial(function, seed=seed, **settings.settings.model_dump(exclude_none=True))


def searched(settings: Kind, examples: Examples, seed: int) -> Kind:
    """With the best point of its grid as its settings."""
    if not settings.grid:
        return settings
    return max(settings.points(), key=lambda point: _merit(partial(fit, point, seed=seed), examples))


def expert_weights(fitted: Predictor, table: Table) -> dict[str, object]:
    """The weight of each phone class in the first stage, if they were learnt."""
    first = fitted.emotional if isinstance(fitted, TwoStages) else fitted
    if not isinstance(first, Product) or (first.weights == 1).all():
        return {}
    pairs = zip(first.columns, first.weights.tolist(), strict=True)
    return {f"weight.{table.columns[block[0]].expert or 'others'}": weight for block, weight in pairs}


def mean_recall(truth: Ints, predicted: Ints) -> float:
    counts = np.bincount(truth)
    return float(np.mean(np.bincount(truth, truth == predicted)[counts > 0] / counts[counts > 0]))


def product(expert: Expert, blocks: Sequence[Ints], examples: Examples) -> Product:
    """An expert for each block of columns, but for one that some class never shows."""
    columns: list[Ints] = []
    parts: list[Predictor] = []
    for block in blocks:
        own = examples.only(block)
        if not examples.pool.complete:
            own = own.take(np.flatnonzero(~np.isnan(own.values).all(axis=1)))
        if len(np.unique(own.truth)) == examples.classes and (part := expert(own)):
            columns.append(block)
            parts.append(part)
    return Product(columns, parts, np.ones(len(parts)), examples.classes)


def weighted_product(expert: Expert, blocks: Sequence[Ints], examples: Examples) -> Product:
    """Weighs each expert by how well it predicts speakers that it was not fitted on."""
    whole = product(expert, blocks, examples)
    places = {block[0]: place for place, block in enumerate(whole.columns)}
    evidence, truth = [], []
    for train, test in examples.folds():
        inner = product(expert, whole.columns, train)
        evidence.append(np.zeros((len(test), whole.classes, len(places))))
        evidence[-1][..., [places[block[0]] for block in inner.columns]] = inner.evidence(test.values)
        truth.append(test.truth)
    if not evidence or not places:
        return whole
    return replace(whole, weights=evidence_weights(np.concatenate(evidence), np.concatenate(truth)))


def two_stages(classifier: Callable[[Examples], Predictor], examples: Examples) -> Predictor:
    if examples.classes == 2:
        return classifier(examples)
    classes = np.arange(examples.classes)
    return TwoStages(
        classifier(examples.regrouped(classes.clip(max=1))), classifier(examples.regrouped(classes - 1))
    )


def _merit(fit: Callable[[Examples], Predictor], examples: Examples) -> float:
    """On held-out speakers: the mean recall, or the mean squared error negated."""
    tested = [(test.truth, fit(train).scores(test.values)) for train, test in examples.folds()]
    if not tested:
        return 0.0
    truth, scores = map(np.concatenate, zip(*tested, strict=True))
    if examples.classes:
        return mean_recall(truth, scores.argmax(axis=1))
    return -float(np.mean((scores[:, 0] - truth) ** 2))
