"""Offers our classifiers and regressors, and a recipe's pipeline, as scikit-learn estimators."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from htkwrap.classifiers import fitting
from htkwrap.classifiers.examples import Examples
from htkwrap.classifiers.learning import learn
from htkwrap.classifiers.predictors import Predictor, Reordered
from htkwrap.classifiers.settings import ClassifierSettings, LearnerSettings, RegressorSettings
from htkwrap.core.arrays import Floats, Ints, Texts
from htkwrap.core.errors import BadArgument
from htkwrap.core.settings import parse_settings
from htkwrap.data.augmentation import Augment, add_augmented_copies
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.evaluation.folds import USUAL_COUNT
from htkwrap.measures.base import list_measures
from htkwrap.measures.table import Table


class Learner(BaseEstimator):  # type: ignore[misc]
    """The base of our estimators. A subclass gives `learn`, which fits `Examples` and returns a predictor."""

    def learn(self, examples: Examples) -> Predictor:
        """Fit the examples, and return the result as plain arrays."""
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        speakers: ArrayLike | None = None,
        related: Ints | None = None,
        corpora: Texts | None = None,
    ) -> Self:
        """Fit the estimator to rows of measures.

        Args:
            X: The measures as (utterances, measures), with NaN for what could not be measured.
            y: Each utterance's class or value.
            speakers: Who speaks in each. Inner folds keep each speaker on one side.
            related: A number for each. Inner folds keep equal numbers on one side.
            corpora: The corpus that each comes from, where several are pooled.
        """
        values, truth = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        labels: list[Any] = []
        if is_classifier(self):
            check_classification_targets(truth)
            self.classes_, truth = np.unique(truth, return_inverse=True)
            if len(labels := self.classes_.tolist()) < 2:
                raise BadArgument("y has 1 class, and a classifier needs two.")
        table = Table(Table.of(X).columns, values) if isinstance(X, pd.DataFrame) else Table.of(values)
        people = None if speakers is None else np.asarray(speakers)
        self.predictor_ = learn(
            self,
            Examples.from_arrays(
                table, truth if labels else truth.astype(float), labels, people, related, corpora
            ),
        )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _compute_scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        X = X.to_numpy() if isinstance(X, pd.DataFrame) and not hasattr(self, "feature_names_in_") else X
        values = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return self.predictor_.compute_scores(values)


class ClassLearner(ClassifierMixin, Learner):  # type: ignore[misc]
    """The base of our classifiers."""

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return (utterances, classes) in the order of `classes_`.

        `Model` and `cross_validate` calibrate these.
        """
        return np.asarray(softmax(self._compute_scores(X), axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each utterance's likeliest class."""
        best = self._compute_scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class NamedLearner(Learner):
    """An estimator that recipes know by name. Its parameters are their keys."""

    seed: int
    settings: Any
    grid: Any

    @property
    def keys(self) -> LearnerSettings:
        """The parameters, checked as the keys of a recipe are."""
        given = {
            key: value for key, value in self.get_params(False).items() if key not in ("seed", "neutral")
        }
        if hasattr(given["name"], "fit"):
            given["estimator"] = given.pop("name")
        if isinstance(given["grid"], Mapping):
            given["grid"] = {key: list(np.atleast_1d(value).tolist()) for key, value in given["grid"].items()}
        return parse_settings(ClassifierSettings if is_classifier(self) else RegressorSettings, **given)

    def tune(self, examples: Examples) -> tuple[Self, dict[str, object]]:
        """Choose the best point of the `grid` on inner folds.

        Return an estimator with it, and what was chosen.
        """
        if not self.grid:
            return self, {}
        if getattr(self, "stages", 1) == 2:
            examples = examples.renumber_classes(_order_neutral_first(examples, self.get_params()["neutral"]))
        best = fitting.search_grid(self.keys, examples, self.seed).settings.model_dump(exclude_none=True)
        return clone(self).set_params(settings=best, grid=None), {name: best[name] for name in self.grid}


class Classifier(ClassLearner, NamedLearner):
    """Any classifier that a recipe can name, as a scikit-learn estimator.

    Args:
        name: Its name in recipes, such as `lda`, `svm` or `fused`; or any scikit-learn classifier.
        settings: Its settings, such as `{"shrinkage": 0.7}`.
        grid: For some settings, the values to choose among on folds of the training speakers.
        combine: `joint` for one classifier of all measures; `product` or `weighted` for a product of experts.
        stages: With 2, it decides first between neutral and the rest, and then which emotion.
        priors: `equal` lets all classes count equally, and `corpus` as often as they occur.
        neutral: For two stages, as for `TwoStage`.
        seed: Fixes whatever is random, such as a forest.

    >>> import htkwrap
    >>> classifier = htkwrap.Classifier("logistic").fit([[0], [1], [4], [5]], ["calm", "calm", "sad", "sad"])
    >>> classifier.predict([[0.5], [4.5]]).tolist()
    ['calm', 'sad']
    """

    def __init__(
        self,
        name: Any = "lda",
        settings: Any = None,
        *,
        grid: Mapping[str, Sequence[object]] | None = None,
        combine: str = "joint",
        stages: int = 1,
        priors: str = "equal",
        neutral: object = None,
        seed: int = 0,
    ) -> None:
        self.name, self.settings, self.grid, self.seed = name, settings, grid, seed
        self.combine, self.stages, self.priors, self.neutral = combine, stages, priors, neutral

    def learn(self, examples: Examples) -> Predictor:
        if self.combine != "joint":
            _check_columns_are_known(examples)
        if self.neutral is not None and self.stages == 1:
            raise BadArgument("neutral is for a classifier with two stages.")
        fit = partial(fitting.fit_predictor, self.keys, seed=self.seed)
        return fit(examples) if self.stages == 1 else _fit_with_neutral_first(fit, examples, self.neutral)


class Regressor(RegressorMixin, NamedLearner):  # type: ignore[misc]
    """Any regressor that a recipe can name, as a scikit-learn estimator.

    Args:
        name: Its name in recipes, such as `ridge`; or any scikit-learn regressor.
        settings: Its settings.
        grid: For some settings, the values to choose among on folds of the training speakers.
        seed: Fixes whatever is random.

    >>> import htkwrap
    >>> arousal = htkwrap.Regressor("ridge").fit([[0], [1], [2], [3]], [-0.6, -0.2, 0.2, 0.6])
    >>> bool(arousal.predict([[2.5]])[0] > 0)
    True
    """

    def __init__(
        self,
        name: Any = "ridge",
        settings: Any = None,
        *,
        grid: Mapping[str, Sequence[object]] | None = None,
        seed: int = 0,
    ) -> None:
        self.name, self.settings, self.grid, self.seed = name, settings, grid, seed

    def learn(self, examples: Examples) -> Predictor:
        return fitting.fit_predictor(self.keys, examples, self.seed)

    def predict(self, X: ArrayLike) -> Floats:
        return self._compute_scores(X)[:, 0]


class ProductOfExperts(ClassLearner):
    """One classifier for each phone class's scores, with their posteriors multiplied (Busso's equation 3).

    Args:
        estimator: A classifier's name in recipes, or any scikit-learn classifier.
        experts: Each expert's columns, by number. By default the measures say which belong together.
        weighted: Whether each expert counts by how well it predicts held-out speakers.

    >>> import numpy as np
    >>> import htkwrap
    >>> values = np.random.default_rng(0).normal(size=(20, 4)) + np.repeat([[0], [5]], 10, axis=0)
    >>> product = htkwrap.ProductOfExperts("lda", experts=[[0, 1], [2, 3]])
    >>> product.fit(values, ["calm"] * 10 + ["sad"] * 10).predict([[5, 5, 5, 5]]).tolist()
    ['sad']
    """

    def __init__(
        self, estimator: Any = "lda", experts: Sequence[Sequence[int]] | None = None, weighted: bool = False
    ) -> None:
        self.estimator, self.experts, self.weighted = estimator, experts, weighted

    def learn(self, examples: Examples) -> Predictor:
        if self.experts is None:
            _check_columns_are_known(examples)
        blocks = (
            examples.table.group_by_expert() if self.experts is None else list(map(np.asarray, self.experts))
        )
        expert = fitting.make_expert_fitter(Classifier(self.estimator).keys, seed=0)
        combine = fitting.fit_weighted_product if self.weighted else fitting.fit_product
        return combine(expert, blocks, examples)


class TwoStage(ClassLearner):
    """Decides first between neutral speech and the rest, and then which emotion the rest is.

    Args:
        estimator: A classifier's name in recipes, or any scikit-learn classifier. Each stage fits its own.
        neutral: The neutral class. By default it is the one of that name, or else the first.

    >>> import htkwrap
    >>> values, emotions = [[0], [1], [5], [6], [10], [11]], ["neutral"] * 2 + ["joy"] * 2 + ["anger"] * 2
    >>> htkwrap.TwoStage("lda").fit(values, emotions).predict([[0.5], [10.5]]).tolist()
    ['neutral', 'anger']
    """

    def __init__(self, estimator: Any = "lda", neutral: object = None) -> None:
        self.estimator, self.neutral = estimator, neutral

    def learn(self, examples: Examples) -> Predictor:
        stage = Classifier(self.estimator) if isinstance(self.estimator, str) else self.estimator
        return _fit_with_neutral_first(
            partial(fitting.fit_two_stages, partial(learn, stage)), examples, self.neutral
        )


class RecipePipeline(Pipeline):  # type: ignore[misc]
    """Measures, then a classifier or regressor, with what else their recipe says of training and testing.

    `for_targets` takes the last step's place for a recipe's numeric targets. A speaker is enrolled with
    `enrol` items of the `neutral_emotion`.
    """

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        augment: Augment | Mapping[str, Any] | None = None,
        protocol: Mapping[str, Any] | None = None,
        hold_out: str = "speaker",
        for_targets: Learner | None = None,
        neutral_emotion: str = "neutral",
        enrol: int = USUAL_COUNT,
        seed: int = 0,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, memory=memory, verbose=verbose)
        self.augment = augment
        self.protocol = protocol
        self.hold_out = hold_out
        self.for_targets = for_targets
        self.neutral_emotion = neutral_emotion
        self.enrol = enrol
        self.seed = seed

    def fit(self, X: Dataset, y: Any = None) -> Self:
        """Fit the steps.

        Unlike scikit-learn's own, this tells the last what its columns mean, and who speaks.
        """
        if len(self) != 2 or not (measures := list_measures(self[0])) or not isinstance(self[1], Learner):
            return super().fit(X, y)  # type: ignore[no-any-return]
        check_dataset(X)
        data, originals = add_augmented_copies(
            X, parse_settings(Augment, **dict(self.augment)) if self.augment else None, self.seed
        )
        table = Table.join([measure.fit(X, y).measured(data) for measure in measures])
        self[1].fit(table.to_frame(), np.asarray(y)[originals], data.people, data.related, data.corpora)
        self[1].__dict__.pop("feature_names_in_", None)  # a union will hand it bare numbers
        return self


def _fit_with_neutral_first(
    fit: Callable[[Examples], Predictor], examples: Examples, neutral: object
) -> Predictor:
    order = _order_neutral_first(examples, neutral)
    return Reordered(fit(examples.renumber_classes(order)), order) if order[0] else fit(examples)


def _order_neutral_first(examples: Examples, neutral: object) -> Ints:
    """Number the classes anew, with the neutral one first."""
    if neutral is not None and neutral not in examples.pool.labels:
        raise BadArgument(f"neutral is {neutral!r}, which is none of {list(examples.pool.labels)}.")
    others = [label != ("neutral" if neutral is None else neutral) for label in examples.pool.labels]
    return np.argsort(np.argsort(others, kind="stable"))


def _check_columns_are_known(examples: Examples) -> None:
    """Refuse bare numbers, since experts need to know from which measure each column comes."""
    if not all(column.measure for column in examples.table.columns):
        raise BadArgument(
            "A product of experts must know which columns belong together, and these are bare numbers. "
            "Fit the pipeline with htkwrap.cross_validate or htkwrap.Model, and with no step that mixes the "
            "columns; or list them, as ProductOfExperts(experts=[[0, 1], [2, 3]])."
        )
