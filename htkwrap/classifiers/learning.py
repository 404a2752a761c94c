"""Fits any estimator to examples: one of ours, a pipeline, a search, or one of scikit-learn's.

We go through a pipeline step by step, to keep what scikit-learn would drop between its steps: what each
column means, and who speaks. Linear estimators and the standard scaler are read out into arrays, so that a
model that has them can be saved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.predictors import Linear, Predictor, Scaler, Standardised, Transformed
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.errors import InputError
from htkwrap.evaluation.folds import INNER_FOLDS
from htkwrap.measures.base import Measure, list_measures
from htkwrap.measures.table import Column, Table, compute_moments

LEAST_PROBABILITY = 1e-12
LINEAR = (
    *("LogisticRegression", "RidgeClassifier", "LinearDiscriminantAnalysis", "LinearSVC"),
    *("LinearRegression", "Ridge", "Lasso", "ElasticNet", "LinearSVR"),
)


@dataclass(frozen=True)
class EstimatorInput:
    """Prepares rows for an estimator. A missing measure becomes the training mean, unless it takes NaN."""

    names: list[str] | None = None
    filling: Floats | None = None

    @classmethod
    def for_estimator(cls, estimator: Any, examples: Examples) -> "EstimatorInput":
        """Find out what an estimator needs of its input: the columns' names, and a filling for NaN."""
        if not (columns := examples.table.columns):
            return cls()
        names = [column.name for column in columns]
        takes_nan = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.allow_nan
        return cls(names if all(names) else None, None if takes_nan else compute_moments(examples.values)[0])

    def __call__(self, values: Any) -> Any:
        if self.filling is not None and np.isnan(values).any():
            values = np.where(np.isnan(values), self.filling, values)
        return pd.DataFrame(values, columns=self.names) if self.names else values


@dataclass(frozen=True)
class FittedEstimator:
    """Lets a fitted scikit-learn estimator give scores, as our predictors do. It cannot be saved."""

    estimator: Any
    input: EstimatorInput
    labels: Sequence[Any]

    @classmethod
    def fit(cls, estimator: Any, examples: Examples) -> Predictor:
        """Fit a copy of the estimator. A linear one comes back as arrays, and any other wrapped."""
        given, labels = EstimatorInput.for_estimator(estimator, examples), examples.pool.labels
        fitted = clone(estimator).fit(given(examples.values), examples.answers)
        kind = type(fitted)
        if not (kind.__module__.startswith("sklearn.") and kind.__name__ in LINEAR) or given.filling is None:
            return cls(fitted, given, labels)
        linear, order = (
            Linear.from_estimator(fitted, bool(labels)),
            _find_class_order(fitted, labels) if labels else [0],
        )
        centred = Linear(linear.weights[:, order], linear.compute_scores(given.filling)[order])
        return Standardised(given.filling, np.ones_like(given.filling), centred)

    def compute_scores(self, values: Floats) -> Floats:
        given, estimator = self.input(values), self.estimator
        predicted = estimator.predict(given)
        if not self.labels:
            return np.reshape(predicted, (-1, 1))
        chosen = np.eye(len(self.labels), dtype=bool)[pd.Index(self.labels).get_indexer(np.ravel(predicted))]
        if hasattr(estimator, "predict_proba"):
            scores = np.log(np.maximum(estimator.predict_proba(given), LEAST_PROBABILITY))
        elif hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(given)
            scores = np.outer(margins, [-0.5, 0.5]) if margins.ndim == 1 else margins
        else:
            return np.asarray(chosen, float)
        if scores.shape != chosen.shape:  # as for each pair of classes
            return np.asarray(chosen, float)
        # An SVM's votes can overrule its scores, and its own answer stands.
        scores = np.asarray(scores, float)[:, _find_class_order(estimator, self.labels)]
        return np.where(chosen, scores.max(axis=1, keepdims=True) + 1e-9, scores)


@dataclass(frozen=True)
class MeasureStep:
    """Takes the measures of utterances, as a fitted step of a pipeline."""

    measures: Sequence[Measure]

    def __call__(self, data: Any) -> Table:
        return Table.join([measure.measured(data) for measure in self.measures])


@dataclass(frozen=True)
class FittedTransformer:
    """Applies a fitted scikit-learn transformer. It cannot be saved."""

    fitted: Any
    input: EstimatorInput

    def __call__(self, values: Any) -> Table:
        return Table.of(self.fitted.transform(self.input(values)))


def fit_step(step: Any, examples: Examples) -> tuple[Any, Examples]:
    """Fit one step of a pipeline. Return it, and the examples as it hands them on."""
    values, everything = examples.values, examples.with_dev.values
    if measures := list_measures(step):
        measuring = MeasureStep([clone(measure).fit(values, examples.answers) for measure in measures])
        return measuring, examples.replace_table(measuring(everything))
    given = EstimatorInput.for_estimator(step, examples)
    fitted = clone(step).fit(given(values), examples.answers)
    apply: Any = FittedTransformer(fitted, given)
    if type(fitted) is StandardScaler and fitted.with_mean and fitted.with_std and examples.table.columns:
        apply = Scaler(np.nan_to_num(fitted.mean_), np.nan_to_num(fitted.scale_, nan=1))
    table = apply(everything)
    if given.names and table.columns and hasattr(fitted, "get_feature_names_out"):
        table = Table(_carry_columns(fitted, examples.table.columns) or table.columns, table.values)
    return apply, examples.replace_table(table)


def _carry_columns(fitted: Any, columns: Sequence[Column]) -> list[Column]:
    """Carry each column's meaning through a step that keeps its name, perhaps behind a prefix."""
    known = {column.name: column for column in columns}
    try:
        names = fitted.get_feature_names_out(list(known))
    except AttributeError:  # one of its own parts has no names
        return []
    return [
        known.get(name, known.get(name.partition("__")[2], Column("")))._replace(name=name) for name in names
    ]


def _find_class_order(fitted: Any, labels: Sequence[Any]) -> Any:
    """Find where each label stands among the estimator's classes."""
    return pd.Index(getattr(fitted, "classes_", sorted(labels))).get_indexer(labels)


def learn(estimator: Any, examples: Examples) -> Predictor:
    """Fit a copy of any estimator to the examples, and return it as a predictor.

    A search, such as `GridSearchCV`, is settled first, on folds of the training speakers.

    >>> from sklearn.linear_model import LogisticRegression
    >>> values, truth = np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([0, 0, 1, 1])
    >>> predictor = learn(LogisticRegression(), Examples.from_arrays(values, truth, ["calm", "sad"]))
    >>> predictor.compute_scores(np.array([[0.5], [4.5]])).argmax(axis=1).tolist()
    [0, 1]
    """
    estimator = tune_estimator(estimator, examples)[0]
    if hasattr(estimator, "learn"):
        return estimator.learn(examples)  # type: ignore[no-any-return]
    if not isinstance(estimator, Pipeline):
        return FittedEstimator.fit(estimator, examples)
    first, *others = get_active_steps(estimator)
    if not others:
        return learn(first[1], examples)
    step, transformed = fit_step(first[1], examples)
    return Transformed(step, learn(Pipeline(others), transformed))


def get_active_steps(pipeline: Pipeline) -> list[tuple[str, Any]]:
    """Return the named steps of a pipeline, without those that are None or "passthrough"."""
    return [(name, step) for name, step in pipeline.steps if step is not None and not isinstance(step, str)]


def tune_estimator(estimator: Any, examples: Examples) -> tuple[Any, dict[str, object]]:
    """Run any search. Return the estimator that it settles on, and the settings that it chose."""
    if hasattr(estimator, "tune"):
        return estimator.tune(examples)  # type: ignore[no-any-return]
    if isinstance(estimator, Pipeline) and is_search(estimator.steps[-1][1]):
        # Each candidate has the steps before it fitted afresh, so that they never see validation rows.
        *before, (name, search) = estimator.steps
        return _run_search(search, Pipeline([*before, (name, search.estimator)]), f"{name}__", examples)
    return (
        _run_search(estimator, estimator.estimator, "", examples) if is_search(estimator) else (estimator, {})
    )


def is_search(estimator: Any) -> bool:
    """Tell whether it tries settings of another estimator, as GridSearchCV does."""
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit", "error_score"))


def _run_search(
    search: Any, estimator: Any, prefix: str, examples: Examples
) -> tuple[Any, dict[str, object]]:
    judged = examples.with_dev
    # Only the best settings are needed. A `refit` that names a score or is a function still chooses them.
    refit = False if search.refit is True else search.refit
    search = clone(search).set_params(cv=_make_splits(search.cv, examples), refit=refit)
    search.estimator = _Candidate(estimator, prefix, Examples(judged.pool, judged.rows))
    with config_context(enable_metadata_routing=False):
        best = search.fit(judged.rows[:, None], judged.answers).best_params_
    return clone(search.estimator).set_params(**clone(best, safe=False)).estimator, dict(best)


def _make_splits(cv: Any, examples: Examples) -> Any:
    """Make a search's training and test splits, as positions in `examples.with_dev`."""
    rows = examples.with_dev.rows
    if len(rows) > len(examples) or cv is None or isinstance(cv, int):
        place = pd.Index(rows).get_indexer
        folds = examples.split_inner_folds(cv if isinstance(cv, int) else INNER_FOLDS)
        if not (splits := [(place(train.rows), place(test.rows)) for train, test in folds]):
            raise InputError("A search needs more training items of each class, to hold some out.")
        return splits
    groups = {"groups": examples.people} if "Group" in type(cv).__name__ else {}
    return list(cv.split(examples.values, examples.answers, **groups)) if hasattr(cv, "split") else cv


class _Candidate(BaseEstimator):  # type: ignore[misc]
    """Stands in for the estimator of a search. Its X is a column of the pool's row numbers."""

    def __init__(self, estimator: Any, prefix: str, examples: Examples) -> None:
        self.estimator, self.prefix, self.examples = estimator, prefix, examples

    def __sklearn_clone__(self) -> Self:
        return type(self)(clone(self.estimator), self.prefix, self.examples)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {key.removeprefix(self.prefix): value for key, value in self.estimator.get_params().items()}

    def set_params(self, **settings: Any) -> Self:
        self.estimator.set_params(**{self.prefix + key: value for key, value in settings.items()})
        return self

    def fit(self, X: Ints, y: object = None) -> Self:
        pool = self.examples.pool
        self.predictor_ = learn(self.estimator, Examples(pool, X[:, 0]))
        # scikit-learn wants the classes sorted. A regression has none.
        self.classes_, self._class_order = np.unique(np.asarray(pd.Index(pool.labels)), return_index=True)
        return self

    def predict_proba(self, X: Ints) -> Floats:
        return np.asarray(softmax(self._compute_scores(X), axis=1)[:, self._class_order])

    def predict(self, X: Ints) -> Any:
        if not self.examples.classes:
            return self._compute_scores(X)[:, 0]
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def score(self, X: Ints, y: Any) -> float:
        from sklearn.metrics import accuracy_score, r2_score

        return float((accuracy_score if self.examples.classes else r2_score)(y, self.predict(X)))

    def _compute_scores(self, X: Ints) -> Floats:
        return self.predictor_.compute_scores(self.examples.table.get_rows(X[:, 0]))
