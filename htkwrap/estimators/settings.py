"""The recipe keys that say how a classifier is made and how it is judged."""

from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from htkwrap.settings import AnyCase, OneOrMore, Section

MAX_GRID = 200
LEAST_EXAMPLES = 2  # of each class, to fit a classifier
SETTINGS_OF = {
    "lda": {"shrinkage"},
    "ridge": {"alpha"},
    "logistic": {"C"},
    "linear_svm": {"C"},
    "svm": {"C", "gamma"},
    "naive_bayes": {"var_smoothing"},
    "knn": {"n_neighbors"},
    "random_forest": {"n_estimators", "max_depth", "min_samples_leaf"},
    "extra_trees": {"n_estimators", "max_depth", "min_samples_leaf"},
    "gradient_boosting": {"n_estimators", "max_depth", "min_samples_leaf", "learning_rate"},
}


class Settings(Section):
    """Passed to scikit-learn, whose defaults hold for those left out."""

    C: float | None = Field(None, gt=0, description="For `logistic`, `linear_svm` and `svm`.")
    alpha: float | None = Field(None, gt=0, description="For `ridge`.")
    gamma: float | None = Field(
        None, gt=0, description="For `svm`; by default one over the number of measures."
    )
    shrinkage: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] | None = Field(
        None, description="For `lda`."
    )
    var_smoothing: float | None = Field(None, gt=0, description="For `naive_bayes`.")
    n_neighbors: int | None = Field(None, ge=1, description="For `knn`.")
    n_estimators: int | None = Field(None, ge=1, le=2000, description="For the forests and for boosting.")
    max_depth: int | None = Field(None, ge=1, description="For the forests and for boosting.")
    min_samples_leaf: int | None = Field(None, ge=1, description="For the forests and for boosting.")
    learning_rate: float | None = Field(None, gt=0, description="For `gradient_boosting`.")


class Classifier(Section):
    name: Annotated[str, AnyCase] = Field(
        "lda",
        description="One of " + ", ".join(f"`{name}`" for name in SETTINGS_OF) + ".",
        json_schema_extra={"enum": list(SETTINGS_OF)},
    )
    settings: Settings = Field(Settings(), description="Fixed settings.")
    grid: dict[str, Annotated[list[str], OneOrMore, Field(min_length=1)]] = Field(
        {}, description="Values to try for any of the settings, judged on folds of the training speakers."
    )
    combine: Annotated[Literal["product", "weighted", "joint"], AnyCase] = Field(
        "product",
        description="`product`: one classifier for each broad class's scores and one for any other measures, "
        "multiplied. `weighted`: the same with learned weights. `joint`: one classifier.",
    )
    stages: int = Field(1, ge=1, le=2, description="With 2: emotional or not, then which emotion.")

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        if self.name not in SETTINGS_OF:
            raise ValueError(f"no classifier is called '{self.name}'. Known: {', '.join(SETTINGS_OF)}")
        known = SETTINGS_OF[self.name]
        if foreign := {*self.settings.model_dump(exclude_none=True), *self.grid} - known:
            raise ValueError(
                f"{self.name} takes {', '.join(sorted(known))}, not {', '.join(sorted(foreign))}. "
                "To drop what is inherited, set classifier.settings or classifier.grid to null."
            )
        if prod(map(len, self.grid.values())) > MAX_GRID:
            raise ValueError(f"a grid may have at most {MAX_GRID} points")
        try:
            self.candidates()
        except ValidationError as error:
            raise ValueError(f"grid.{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from error
        return self

    def candidates(self) -> list[dict[str, Any]]:
        """The settings at each point of the grid."""
        fixed = self.settings.model_dump()
        points = [
            fixed | dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())
        ]
        return [Settings(**point).model_dump(exclude_none=True) for point in points]
