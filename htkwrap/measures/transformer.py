"""Follows scikit-learn's protocol for transformers, without importing scikit-learn.

A saved model holds its measures, and importing that library takes longer than a prediction does.
"""

from functools import cache
from inspect import signature
from typing import Any, Self

import pandas as pd

from htkwrap.core.errors import BadArgument, suggest


class Transformer:
    """Gives a subclass with `fit` and `transform` the rest of what pipelines and searches ask for.

    As in scikit-learn, its settings are the parameters of its constructor, kept under the same names.
    """

    def fit(self, X: Any, y: object = None) -> Self:
        raise NotImplementedError

    def transform(self, X: Any) -> pd.DataFrame:
        raise NotImplementedError

    def fit_transform(self, X: Any, y: object = None, **options: Any) -> pd.DataFrame:
        """Call `fit` and then `transform`."""
        return self.fit(X, y, **options).transform(X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, and with `deep` also their own settings, named as `features__channels`."""
        settings = {name: getattr(self, name) for name in sorted(self._get_defaults())}
        return settings | {
            f"{name}__{inner}": value
            for name, setting in settings.items()
            if deep and hasattr(setting, "get_params") and not isinstance(setting, type)
            for inner, value in setting.get_params().items()
        }

    def set_params(self, **settings: Any) -> Self:
        """Change settings, named as by `get_params`."""
        known, nested = self.get_params(deep=False), dict[str, dict[str, Any]]()
        for key, value in settings.items():
            name, _, inner = key.partition("__")
            if name not in known:
                raise BadArgument(f"{type(self).__name__} has no setting '{name}'. {suggest(name, known)}")
            if inner:
                nested.setdefault(name, {})[inner] = value
            else:
                setattr(self, name, value)
        for name, its_settings in nested.items():
            getattr(self, name).set_params(**its_settings)
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's request for pandas tables, which are what `transform` always gives."""
        if transform not in (None, "default", "pandas"):
            raise BadArgument(f"{type(self).__name__} gives pandas tables, and not {transform}.")
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = (name for name, default in self._get_defaults().items() if shown[name] != repr(default))
        return f"{type(self).__name__}({', '.join(f'{name}={shown[name]}' for name in changed)})"

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        return type(self)(
            **{name: clone(value, safe=False) for name, value in self.get_params(False).items()}
        )

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(),
            requires_fit=False,
            input_tags=InputTags(two_d_array=False),
        )

    @classmethod
    @cache
    def _get_defaults(cls) -> dict[str, Any]:
        parameters = signature(cls).parameters.values()
        return {given.name: given.default for given in parameters if given.kind != given.VAR_KEYWORD}

    def _require_fitted(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit.")
