"""Offers what the command line does to Python, with pandas tables as results. Faults raise `HtkwrapError`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from htkwrap.data.dataset import count_emotions
from htkwrap.formats.files import Location, as_path
from htkwrap.recipes.loading import load_recipe
from htkwrap.runs import study
from htkwrap.runs.folder import run_study
from htkwrap.runtime.context import get_runtime, using
from htkwrap.runtime.workers import single_threaded


def check(
    recipe: Location | Mapping[str, Any],
    *,
    data: Location | None = None,
    engine: str | None = None,
    settings: Mapping[str, object] = {},
) -> pd.DataFrame:
    """Check a recipe and its corpora without training anything, as `htkwrap check` does.

    Args:
        recipe: As for `run`.
        data: As for `run`.
        engine: As for `run`.
        settings: As for `run`.

    Returns:
        The number of items for each speaker and emotion. The table's `attrs` have the `notices` and the
            `excluded` items.

    >>> import htkwrap
    >>> htkwrap.check("demo", engine="builtin").loc["f1"].to_dict()
    {'anger': 5, 'happiness': 5, 'neutral': 5, 'sadness': 5}
    """
    with _set_up_runtime(engine=engine):
        examined = study.examine_recipe(load_recipe(recipe, settings), as_path(data) if data else None)
    table = pd.DataFrame(count_emotions(examined.plan.corpus)).T.fillna(0).astype(int).rename_axis("speaker")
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
    """Run a recipe and write its run folder, as `htkwrap run` does.

    Args:
        recipe: A shipped name, a file or a mapping. A mapping may hold your own features, measures and
            scikit-learn estimators.
        data: The folder of corpora. By default it is HTKWRAP_DATA, or else `data`.
        out: The run folder. By default it is `runs/RECIPE`.
        engine: `builtin`, `htk` or `auto`. By default HTK is used where it is installed.
        jobs: As for `using`.
        scheduler: As for `using`.
        settings: Values that replace the recipe's, by their dotted keys, as for `--set`.

    Returns:
        The table in `results.csv`.

    >>> import htkwrap
    >>> results = htkwrap.run("demo", out="runs/first", settings={"protocols.paper.repeats": 2})
    >>> results.columns.tolist()
    ['system', 'task', 'protocol', 'metric', 'value', 'low', 'high']
    """
    with _set_up_runtime(engine=engine, jobs=jobs, scheduler=scheduler):
        examined = study.examine_recipe(load_recipe(recipe, settings), as_path(data) if data else None)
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
    """Build what a recipe fits, as a scikit-learn estimator.

    Args:
        recipe: As for `run`.
        system: Which of its systems. By default it is the first.
        numeric: Whether it ends in the recipe's regressor. By default it does if the recipe has only targets.
        data: The folder from which any neutral reference is read.
        settings: As for `run`.

    Returns:
        A pipeline, or for a sequence recipe a `SequenceRecogniser`.

    >>> import htkwrap
    >>> [name for name, step in htkwrap.estimator("demo").steps]
    ['measures', 'classifier']
    """
    from htkwrap.recipes.estimators import build_estimator

    with single_threaded():
        folder = study.choose_data_folder(as_path(data) if data else None)
        return build_estimator(load_recipe(recipe, settings), system, numeric, folder)


def predict(run: Location, audio: Any, **options: Any) -> pd.DataFrame:
    """Load a model and apply it, as `Model.load(run).predict(audio, **options)`.

    For many calls, keep the `Model`.

    Args:
        run: A run's folder, or a model's.
        audio: As for `Model.predict`.
        options: As for `Model.predict`.

    Returns:
        The table of predictions.

    >>> import htkwrap
    >>> from sklearn.pipeline import make_pipeline
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> pipeline = make_pipeline(htkwrap.VoiceStatistics(), htkwrap.Classifier("logistic"))
    >>> htkwrap.Model(pipeline).fit(data).save("mine")
    >>> htkwrap.predict("mine", data[:2])["predicted"].tolist()
    ['anger', 'anger']
    """
    from htkwrap.model.model import Model

    return Model.load(run).predict(audio, **options)


def compare(first: Location, second: Location) -> pd.DataFrame:
    """Test, speaker by speaker, whether two runs differ, as `htkwrap compare` does.

    Args:
        first: A run's folder.
        second: The folder of a run that tested the same items.

    Returns:
        A row for each task and protocol that both have, with the scores, their difference and the test's `p`.

    >>> import htkwrap
    >>> _ = htkwrap.run("demo", out="runs/first", settings={"protocols.paper.repeats": 2})
    >>> htkwrap.compare("runs/first", "runs/first")["difference"].unique().tolist()
    [0.0]
    """
    from htkwrap.runs import comparing

    return comparing.compare_runs(as_path(first), as_path(second))


@contextmanager
def _set_up_runtime(engine: str | None, **others: Any) -> Iterator[None]:
    with using(engine=engine or get_runtime().engine or "auto", **others), single_threaded():
        yield
