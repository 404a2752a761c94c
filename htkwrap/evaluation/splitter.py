"""Our splits as a scikit-learn splitter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.arrays import Ints
from htkwrap.data.dataset import Dataset
from htkwrap.errors import InputError
from htkwrap.evaluation.folds import Fold, make_folds
from htkwrap.evaluation.protocols import Protocol
from htkwrap.measures.base import check_dataset
from htkwrap.settings import checked

IN_THE_ESTIMATOR = {
    "normalise": "wrap the measure in PerSpeaker",
    "enrol": "use a recipe",
    "level_from": "use a recipe",
}


class Splits:
    """Splits of a Dataset, as in `GridSearchCV(..., cv=Splits("speaker", folds=5))`.

    `keys` are those of a recipe's protocol. A fixed split judges on its dev part, where it has one.
    """

    def __init__(self, split: str = "speaker", seed: int = 0, **keys: Any) -> None:
        for key in keys.keys() & IN_THE_ESTIMATOR.keys():
            raise InputError(f"{key} is no part of a split: {IN_THE_ESTIMATOR[key]}.")
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed is {seed!r}: expected a whole number from 0.")
        self.protocol, self.seed = checked(Protocol, split=split, **keys), int(seed)

    def __repr__(self) -> str:
        keys = self.protocol.model_dump(exclude_unset=True) | {"seed": self.seed}
        return f"Splits({', '.join(f'{key}={value!r}' for key, value in keys.items())})"

    def folds(self, data: Dataset, strata: ArrayLike | None = None) -> list[Fold]:
        check_dataset(data)
        if self.protocol.split == "corpus" and not data.held_out.any():
            raise InputError(
                'To test each pooled corpus in turn, use split="group", by="corpus"; or split="matrix".'
            )
        strata = np.asarray(data.column("emotion") if strata is None else strata)
        folds = make_folds(
            self.protocol, data, np.zeros(len(data)) if strata.dtype.kind == "f" else strata, self.seed
        )
        if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
            raise InputError(f"The dataset is too small for a split by {self.protocol.split}.")
        return folds

    def split(
        self, X: Dataset, y: ArrayLike | None = None, groups: object = None
    ) -> Iterator[tuple[Ints, Ints]]:
        return ((fold.train, fold.dev if len(fold.dev) else fold.test) for fold in self.folds(X, y))

    def get_n_splits(self, X: Dataset, y: ArrayLike | None = None, groups: object = None) -> int:
        return len(self.folds(X, y))
