"""Our classifiers and regressors, and the pipeline that a recipe describes, as scikit-learn estimators."""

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
from htkwrap.core.settings import checked
from htkwrap.data.augmentation import Augment, augmented
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.evaluation.folds import USUAL_COUNT
from htkwrap.measures.base import measures_in
from htkwrap.measures.table import Table


class Learner(BaseEstimator):  # type: ignore[misc]
    """Our estimators' base. A subclass gives `learn`, which fits `Examples` and returns a predictor."""

    def learn(self, examples: Examples) -> Predictor:
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        speakers: ArrayLike | None = None,
        related: Ints | None = None,
        corpora: Texts | None = None,
    ) -> Self:
        """`X` is (utterances, measures), with NaN for what could not be measured.

        Inner folds keep each of the `speakers`, and items of one `related` number, on one side.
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
            Examples.of(table, truth if labels else truth.astype(float), labels, people, related, corpora),
        )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        X = X.to_numpy() if isinstance(X, pd.DataFrame) and not hasattr(self, "feature_names_in_") else X
        values = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return self.predictor_.scores(values)


class ClassLearner(ClassifierMixin, Learner):  # type: ignore[misc]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """(utterances, classes), in the order of `classes_`. `Model` and `cross_validate` calibrate them."""
        return np.asarray(softmax(self._scores(X), axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class Named(Learner):
    """One that recipes know. Its parameters are their keys."""

    seed: int
    settings: Any
    grid: Any

    @property
    def keys(self) -> LearnerSettings:
        """The parameters, checked as the keys of a recipe are."""
        given = {key: each for key, each in self.get_params(False).items() if key not in ("seed", "neutral")}
        if hasattr(given["name"], "fit"):
            given["estimator"] = given.pop("name")
        if isinstance(given["grid"], Mapping):
            given["grid"] = {key: list(np.atleast_1d(each).tolist()) for key, each in given["grid"].items()}
        return checked(ClassifierSettings if is_classifier(self) else RegressorSettings, **given)

    def tuned(self, examples: Examples) -> tuple[Self, dict[str, object]]:
        if not self.grid:
            return self, {}
        if getattr(self, "stages", 1) == 2:
            examples = examples.regrouped(_places(examples, self.get_params()["neutral"]))
        best = fitting.search_grid(self.keys, examples, self.seed).settings.model_dump(exclude_none=True)
        return clone(self).set_params(settings=best, grid=None), {name: best[name] for name in self.grid}


class Classifier(ClassLearner, Named):
    """A recipe's `classifier`, as `Classifier("fused")` or `Classifier("lda", {"shrinkage": 0.7})`.

    `name` may also be any scikit-learn classifier. The classes count equally, unless `priors` is `corpus`.
    With two `stages`, `neutral` is as for `TwoStage`.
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
        return fit(examples) if self.stages == 1 else _neutral_first(fit, examples, self.neutral)


class Regressor(RegressorMixin, Named):  # type: ignore[misc]
    """A recipe's `regressor`, as `Regressor("ridge")`. `name` may also be any scikit-learn regressor."""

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
        return self._scores(X)[:, 0]


class ProductOfExperts(ClassLearner):
    """One classifier for each phone class's scores, with their posteriors multiplied (Busso's equation 3).

    `estimator` is a classifier's name in recipes, or any scikit-learn classifier. `experts` lists each one's
    columns by number; by default the measures say which belong together.
    With `weighted`, each expert counts by how well it predicts held-out speakers.
    """

    def __init__(
        self, estimator: Any = "lda", experts: Sequence[Sequence[int]] | None = None, weighted: bool = False
    ) -> None:
        self.estimator, self.experts, self.weighted = estimator, experts, weighted

    def learn(self, examples: Examples) -> Predictor:
        if self.experts is None:
            _check_columns_are_known(examples)
        blocks = examples.table.blocks() if self.experts is None else list(map(np.asarray, self.experts))
        expert = fitting.make_expert_fitter(Classifier(self.estimator).keys, seed=0)
        return (fitting.fit_weighted_product if self.weighted else fitting.fit_product)(
            expert, blocks, examples
        )


class TwoStage(ClassLearner):
    """First `neutral` against the rest, then which emotion. `estimator` is as for `ProductOfExperts`.

    `neutral` is by default the class of that name, or else the first.
    """

    def __init__(self, estimator: Any = "lda", neutral: object = None) -> None:
        self.estimator, self.neutral = estimator, neutral

    def learn(self, examples: Examples) -> Predictor:
        stage = Classifier(self.estimator) if isinstance(self.estimator, str) else self.estimator
        return _neutral_first(partial(fitting.fit_two_stages, partial(learn, stage)), examples, self.neutral)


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
        """Unlike scikit-learn's own, this tells the last step what its columns mean, and who speaks."""
        if len(self) != 2 or not (measures := measures_in(self[0])) or not isinstance(self[1], Learner):
            return super().fit(X, y)  # type: ignore[no-any-return]
        check_dataset(X)
        data, originals = augmented(
            X, checked(Augment, **dict(self.augment)) if self.augment else None, self.seed
        )
        table = Table.join([measure.fit(X, y).measured(data) for measure in measures])
        self[1].fit(table.frame(), np.asarray(y)[originals], data.people, data.related, data.corpora)
        self[1].__dict__.pop("feature_names_in_", None)  # a union will hand it bare numbers
        return self


def _neutral_first(fit: Callable[[Examples], Predictor], examples: Examples, neutral: object) -> Predictor:
    places = _places(examples, neutral)
    return Reordered(fit(examples.regrouped(places)), places) if places[0] else fit(examples)


def _places(examples: Examples, neutral: object) -> Ints:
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
