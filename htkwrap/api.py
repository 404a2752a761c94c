"""What the command line does, for Python, with pandas tables as results. Faults raise `HtkwrapError`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from htkwrap.data.dataset import counts
from htkwrap.formats.files import Location, as_path
from htkwrap.recipes.loading import load_recipe
from htkwrap.runs import study
from htkwrap.runs.folder import run_study
from htkwrap.runtime.context import current, using
from htkwrap.runtime.workers import single_threaded


def check(
    recipe: Location | Mapping[str, Any],
    *,
    data: Location | None = None,
    engine: str | None = None,
    settings: Mapping[str, object] = {},
) -> pd.DataFrame:
    """The counts by speaker and emotion. The table's `attrs` have the `notices` and the `excluded` items."""
    with _working(engine=engine):
        examined = study.examine(load_recipe(recipe, settings), as_path(data) if data else None)
    table = pd.DataFrame(counts(examined.plan.corpus)).T.fillna(0).astype(int).rename_axis("speaker")
    table.attrs = {"notices": examined.findings.notices, "excluded": examined.findings.excluded}
    return table


def run(
    recipe: Location | Mapping[str, Any],
    *,
    data: Location | None = None,
    out: Location | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    settings: Mapping[str, object] = {},
) -> pd.DataFrame:
    """Writes the run folder, and returns its `results.csv`. `settings` are as for `--set`.

    `recipe` is a name, a file or a mapping. A mapping, or `settings`, may hold your own features, measures
    and scikit-learn estimators. The `engine` is by default HTK where that is installed.
    """
    with _working(engine=engine, jobs=jobs, scheduler=scheduler):
        examined = study.examine(load_recipe(recipe, settings), as_path(data) if data else None)
        folder = run_study(examined, as_path(out) if out else None)
    return pd.read_csv(folder / "results.csv", converters=dict.fromkeys(["system", "task", "protocol"], str))


def estimator(
    recipe: Location | Mapping[str, Any],
    system: str | None = None,
    *,
    numeric: bool | None = None,
    data: Location | None = None,
    settings: Mapping[str, object] = {},
) -> Any:
    """What a recipe fits, as a scikit-learn estimator: that of its first system, unless one is named.

    With `numeric` it ends in the recipe's regressor, as it does if the recipe has only targets. The neutral
    reference is read from the `data` folder. The other arguments are as for `run`.
    """
    from htkwrap.recipes.estimators import estimator_of

    with single_threaded():
        folder = study.data_folder(as_path(data) if data else None)
        return estimator_of(load_recipe(recipe, settings), system, numeric, folder)


def predict(run: Location, audio: Any, **options: Any) -> pd.DataFrame:
    """`Model.load(run).predict(audio, **options)`. For many calls, keep the `Model`."""
    from htkwrap.model.model import Model

    return Model.load(run).predict(audio, **options)


def compare(first: Location, second: Location) -> pd.DataFrame:
    """A paired test by speaker, for each task and protocol that two runs share."""
    from htkwrap.runs import comparing

    return comparing.compare(as_path(first), as_path(second))


@contextmanager
def _working(engine: str | None, **others: Any) -> Iterator[None]:
    with using(engine=engine or current().engine or "auto", **others), single_threaded():
        yield
