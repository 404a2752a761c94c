"""The classifiers and regressors that a recipe can name, and the settings that each takes."""

from functools import partial
from itertools import product
from math import prod
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema

from htkwrap.core.settings import AnyCase, OneOrMore, Section
from htkwrap.core.words import join_sentences, join_with_and

MAX_GRID = 200
LEAST_EXAMPLES = 2  # of each class, to fit a classifier
MOST_FOR_SVM = 40_000  # examples; their kernel then fills 13 GB of temporary file
PER_MEASURE, ALL_MEASURES = "one over the number of measures", "the number of measures"
TREES: dict[str, float | str] = {"n_estimators": 100, "max_depth": "unlimited", "min_samples_leaf": 1}


class FitFunction:
    """Says which function fits a named classifier or regressor, what it is, and which `Settings` it takes.

    `function` is "module:name" within this package. It is imported only when it is needed, so that checking
    a recipe does not wait for scikit-learn. `words` name it in a run's method section. Each of the `settings`
    has its default: a number, or words for what the function does if it is given none.
    """

    def __init__(self, function: str, words: str, **settings: float | str) -> None:
        self.function = function
        self.words = words
        self.settings = settings

    def import_function(self) -> Any:
        """Return the function with its defaults. It takes examples and a seed, and gives a `Predictor`."""
        numbers = {name: value for name, value in self.settings.items() if not isinstance(value, str)}
        return partial(resolve_name(f"{__package__}.{self.function}"), **numbers)


CROSS_CORPUS = FitFunction(
    "linear:fit_cross_corpus", "a linear model that discounts what differs between corpora", shrinkage=0.5
)
CLASSIFIERS = {
    "lda": FitFunction("linear:fit_lda", "linear discriminant analysis", shrinkage="none"),
    "ridge": FitFunction("standard:fit_ridge", "a ridge classifier", alpha=1.0),
    "fused": FitFunction(
        "linear:fit_fused",
        "ridge regression, followed by a linear discriminant on its leave-one-out scores",
        alpha=ALL_MEASURES,
    ),
    "cross_corpus": CROSS_CORPUS,
    "corpus_ridge": FitFunction(
        "linear:fit_corpus_ridge", "ridge regression in which classes and corpora count equally", alpha=16.0
    ),
    "logistic": FitFunction("standard:fit_logistic", "multinomial logistic regression", C=1.0),
    "linear_svm": FitFunction(
        "standard:fit_linear_svm", "a linear SVM for each class against the rest", C=1.0
    ),
    "svm": FitFunction(
        "standard:fit_svm", "a radial SVM for each class against the rest", C=1.0, gamma=PER_MEASURE
    ),
    "kernel_ridge": FitFunction(
        "standard:fit_kernel_ridge", "ridge regression with a radial kernel", alpha=0.05, gamma=PER_MEASURE
    ),
    "naive_bayes": FitFunction("standard:fit_naive_bayes", "Gaussian naive Bayes", var_smoothing=1e-9),
    "knn": FitFunction("standard:fit_knn", "a vote of the nearest neighbours", n_neighbors=5),
    "random_forest": FitFunction("standard:fit_random_forest", "a random forest", **TREES),
    "extra_trees": FitFunction("standard:fit_extra_trees", "extremely randomised trees", **TREES),
    "gradient_boosting": FitFunction(
        "standard:fit_gradient_boosting",
        "gradient-boosted trees",
        **TREES | {"max_depth": 3},
        learning_rate=0.1,
    ),
}
REGRESSORS = {
    "ridge": FitFunction("regressors:fit_ridge", "ridge regression", alpha=ALL_MEASURES),
    "svm": FitFunction("regressors:fit_svm", "radial support vector regression", C=1.0, gamma=PER_MEASURE),
    "random_forest": FitFunction("regressors:fit_random_forest", "a random forest", **TREES),
    "cross_corpus": CROSS_CORPUS,
}
COMBINATIONS = {
    "product": "Each phone class's scores had a classifier of their own, and any further measures one more. "
    "Their probabilities were multiplied (product), over the classes that an utterance had.",
    "weighted": "Each phone class's scores had a classifier of their own, and any further measures one "
    "more. Their log probabilities were added with learned weights (weighted), over the classes that an "
    "utterance had.",
    "joint": "One classifier took all measures (joint).",
}


def _setting_field(name: str, remark: str = "", **limits: Any) -> Any:
    """Make the field of a setting, whose description names the classifiers that take it."""
    takers = ", ".join(f"`{taker}`" for taker, function in CLASSIFIERS.items() if name in function.settings)
    return Field(None, description=f"For {takers}. {remark}".strip(), **limits)


class Settings(Section):
    """Passed to scikit-learn, whose defaults hold for those left out."""

    C: float | None = _setting_field("C", gt=0)
    alpha: float | None = _setting_field(
        "alpha",
        "Its default is 0.05 for `kernel_ridge`, 16 for `corpus_ridge`, and the number of measures for "
        "`fused` and in a regression.",
        gt=0,
    )
    gamma: float | None = _setting_field("gamma", "By default one over the number of measures.", gt=0)
    shrinkage: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] | None = _setting_field(
        "shrinkage", "Only `lda` takes `auto`. For `cross_corpus` it is 0.5 by default."
    )
    var_smoothing: float | None = _setting_field("var_smoothing", gt=0)
    n_neighbors: int | None = _setting_field("n_neighbors", ge=1)
    n_estimators: int | None = _setting_field("n_estimators", ge=1, le=2000)
    max_depth: int | None = _setting_field("max_depth", ge=1)
    min_samples_leaf: int | None = _setting_field("min_samples_leaf", ge=1)
    learning_rate: float | None = _setting_field("learning_rate", gt=0)


def _name_field(default: str, known: dict[str, FitFunction]) -> Any:
    listed = ", ".join(f"`{name}`" for name in known)
    return Field(default, description=f"One of {listed}.", json_schema_extra={"enum": list(known)})


class LearnerSettings(Section):
    """What a recipe's `classifier` and `regressor` have in common."""

    KIND: ClassVar[str]  # as messages call it
    KNOWN: ClassVar[dict[str, FitFunction]]

    name: Annotated[str, AnyCase]
    settings: Settings = Field(Settings(), description="Fixed settings.")
    grid: dict[str, Annotated[list[str], OneOrMore, Field(min_length=1)]] = Field(
        {}, description="Values to try for any of the settings, judged on folds of the training speakers."
    )
    estimator: SkipJsonSchema[Any] = Field(None, exclude=True)  # from Python, in place of a name

    @model_validator(mode="before")
    @classmethod
    def _name_or_estimator(cls, value: object) -> object:
        if hasattr(value, "fit"):
            return {"estimator": value} | ({"combine": "joint"} if "combine" in cls.model_fields else {})
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.estimator is not None and (self.grid or not hasattr(self.estimator, "fit")):
            raise ValueError("`estimator` is a scikit-learn estimator, given from Python and without a grid")
        if self.name not in self.KNOWN:
            raise ValueError(f"no {self.KIND} is called '{self.name}'. Known: {', '.join(self.KNOWN)}")
        known = set(self.KNOWN[self.name].settings)
        if unknown := {*self.settings.model_dump(exclude_none=True), *self.grid} - known:
            taken = ", ".join(sorted(known)) or "no settings"
            raise ValueError(f"{self.name} takes {taken}, not {', '.join(sorted(unknown))}")
        if prod(map(len, self.grid.values())) > MAX_GRID:
            raise ValueError(f"a grid may have at most {MAX_GRID} points")
        try:
            points = self.list_grid_points()
        except ValidationError as error:
            raise ValueError(f"grid.{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from error
        if self.name != "lda" and any(point.settings.shrinkage == "auto" for point in points):
            raise ValueError("only lda chooses its own shrinkage. Give a number, or a grid of them")
        return self

    def describe(self, has_phone_scores: bool = False) -> str:
        """Say for the method section what is fitted, and with which values of its settings.

        Only the scores of phone classes are ever divided among several classifiers.
        """
        if self.estimator is not None:
            return f"The {self.KIND} was scikit-learn's {' '.join(repr(self.estimator).split())}."
        function, values = self.KNOWN[self.name], []
        for name, value in (function.settings | self.settings.model_dump(exclude_none=True)).items():
            chosen = (
                f"chosen in each fold among {join_with_and(self.grid[name])}" if name in self.grid else ""
            )
            values.append(f"{name} was {chosen or (value if isinstance(value, str) else f'{value:g}')}")
        return (
            f"The {self.KIND} was {function.words} ({self.name}), on standardised measures: "
            f"{'; '.join(values)}."
        )

    def list_grid_points(self) -> list[Self]:
        """Return a copy for each point of the grid, with that point as its fixed settings."""
        fixed = self.settings.model_dump()
        points = (
            fixed | dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())
        )
        return [
            self.model_copy(update={"settings": Settings.model_validate(point), "grid": {}})
            for point in points
        ]


class ClassifierSettings(LearnerSettings):
    """A recipe's `classifier`: its name and settings, and how its experts and stages are arranged."""

    KIND = "classifier"
    KNOWN = CLASSIFIERS

    name: Annotated[str, AnyCase] = _name_field("lda", CLASSIFIERS)
    combine: Annotated[Literal["product", "weighted", "joint"], AnyCase] = Field(
        "product",
        description="`product`: one classifier for each phone class's scores and one for any other measures, "
        "multiplied. `weighted`: the same with learned weights. `joint`: one classifier.",
    )
    stages: int = Field(1, ge=1, le=2, description="With 2: emotional or not, then which emotion.")
    priors: Annotated[Literal["equal", "corpus"], AnyCase] = Field(
        "equal", description="`corpus` favours the classes that are frequent in the training data."
    )

    def describe(self, has_phone_scores: bool = False) -> str:
        return join_sentences(
            super().describe(),
            COMBINATIONS[self.combine if has_phone_scores else "joint"],
            self.stages == 2
            and "A first stage told neutral from emotional, and a second which emotion it was.",
            "The classes had equal priors."
            if self.priors == "equal"
            else "The priors were the training fold's.",
        )


class RegressorSettings(LearnerSettings):
    """A recipe's `regressor`: its name and settings."""

    KIND = "regressor"
    KNOWN = REGRESSORS

    name: Annotated[str, AnyCase] = _name_field("ridge", REGRESSORS)
