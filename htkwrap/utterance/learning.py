"""Any estimator, fitted to examples: one of ours, a pipeline, a search, or anyone else's.

Going through a pipeline ourselves keeps what scikit-learn would drop between its steps: what each column
means, and who speaks.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from htkwrap.arrays import Floats, Ints
from htkwrap.errors import InputError
from htkwrap.evaluation.folds import INNER_FOLDS
from htkwrap.utterance.classifiers.predictors import Predictor
from htkwrap.utterance.examples import Examples
from htkwrap.utterance.foreign import Foreign, Transformed, fitted_step


def learn(estimator: Any, examples: Examples) -> Predictor:
    """The estimator itself stays as it is."""
    estimator = tuned(estimator, examples)[0]
    if hasattr(estimator, "learn"):
        return estimator.learn(examples)  # type: ignore[no-any-return]
    if not isinstance(estimator, Pipeline):
        return Foreign.fit(estimator, examples)
    first, *others = steps_of(estimator)
    if not others:
        return learn(first[1], examples)
    step, transformed = fitted_step(first[1], examples)
    return Transformed(step, learn(Pipeline(others), transformed))


def steps_of(pipeline: Pipeline) -> list[tuple[str, Any]]:
    return [(name, step) for name, step in pipeline.steps if step is not None and not isinstance(step, str)]


def tuned(estimator: Any, examples: Examples) -> tuple[Any, dict[str, object]]:
    """What a search settles on, and the settings that it chose. Another estimator is its own choice."""
    if hasattr(estimator, "tuned"):
        return estimator.tuned(examples)  # type: ignore[no-any-return]
    if isinstance(estimator, Pipeline) and is_search(estimator.steps[-1][1]):
        # Each candidate has the steps before it fitted afresh, so that they have not seen its judges.
        *before, (name, search) = estimator.steps
        return _searched(search, Pipeline([*before, (name, search.estimator)]), f"{name}__", examples)
    return (
        _searched(estimator, estimator.estimator, "", examples) if is_search(estimator) else (estimator, {})
    )


def is_search(estimator: Any) -> bool:
    """Tell whether it tries settings of another estimator, as GridSearchCV does."""
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit", "error_score"))


def _searched(search: Any, estimator: Any, prefix: str, examples: Examples) -> tuple[Any, dict[str, object]]:
    judged = examples.with_dev
    search = clone(search).set_params(
        cv=_splits(search.cv, examples), refit=search.refit is not True and search.refit
    )
    search.estimator = _Candidate(estimator, prefix, Examples(judged.pool, judged.rows))
    with config_context(enable_metadata_routing=False):
        best = search.fit(judged.rows[:, None], judged.answers).best_params_
    return clone(search.estimator).set_params(**clone(best, safe=False)).estimator, dict(best)


def _splits(cv: Any, examples: Examples) -> Any:
    """As positions in `examples.with_dev`."""
    rows = examples.with_dev.rows
    if len(rows) > len(examples) or cv is None or isinstance(cv, int):
        place = pd.Index(rows).get_indexer
        folds = examples.folds(cv if isinstance(cv, int) else INNER_FOLDS)
        if not (splits := [(place(train.rows), place(test.rows)) for train, test in folds]):
            raise InputError("A search needs more training items of each class, to hold some out.")
        return splits
    groups = {"groups": examples.people} if "Group" in type(cv).__name__ else {}
    return list(cv.split(examples.values, examples.answers, **groups)) if hasattr(cv, "split") else cv


class _Candidate(BaseEstimator):  # type: ignore[misc]
    """What a search is given in place of its estimator. Its X is a column of the pool's row numbers."""

    def __init__(self, estimator: Any, prefix: str, examples: Examples) -> None:
        self.estimator, self.prefix, self.examples = estimator, prefix, examples

    def __sklearn_clone__(self) -> Self:
        return type(self)(clone(self.estimator), self.prefix, self.examples)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {key.removeprefix(self.prefix): each for key, each in self.estimator.get_params().items()}

    def set_params(self, **settings: Any) -> Self:
        self.estimator.set_params(**{self.prefix + key: each for key, each in settings.items()})
        return self

    def fit(self, X: Ints, y: object = None) -> Self:
        pool = self.examples.pool
        self.predictor_ = learn(self.estimator, Examples(pool, X[:, 0]))
        self.classes_, self._order = np.unique(np.asarray(pd.Index(pool.labels)), return_index=True)
        return self

    def predict_proba(self, X: Ints) -> Floats:
        return np.asarray(softmax(self._scores(X), axis=1)[:, self._order])

    def predict(self, X: Ints) -> Any:
        return (
            self.classes_[self.predict_proba(X).argmax(axis=1)] if len(self._order) else self._scores(X)[:, 0]
        )

    def score(self, X: Ints, y: Any) -> float:
        from sklearn.metrics import accuracy_score, r2_score

        return float((accuracy_score if len(self._order) else r2_score)(y, self.predict(X)))

    def _scores(self, X: Ints) -> Floats:
        return self.predictor_.scores(self.examples.table.rows(X[:, 0]))
