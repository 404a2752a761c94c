"""What the command line does, for Python, with pandas tables as results. Faults raise `HtkwrapError`."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path

import pandas as pd

from htkwrap.data.checks import counts
from htkwrap.recipe.loading import load_recipe
from htkwrap.runs import comparing, predicting, running, study
from htkwrap.runtime.progress import Progress
from htkwrap.runtime.workers import Workers, available_cores

Location = str | PathLike[str]


def check(
    recipe: Location,
    *,
    data: Location | None = None,
    engine: str = "auto",
    settings: Mapping[str, object] = {},
) -> pd.DataFrame:
    """The counts by speaker and emotion. The table's `attrs` have the `notices` and the `excluded` items."""
    examined = _examine(recipe, data, engine, Workers(available_cores()), settings)
    table = pd.DataFrame(counts(examined.plan.corpus)).T.fillna(0).astype(int).rename_axis("speaker")
    table.attrs = {"notices": examined.findings.notices, "excluded": examined.findings.excluded}
    return table


def run(
    recipe: Location,
    *,
    data: Location | None = None,
    out: Location | None = None,
    engine: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    settings: Mapping[str, object] = {},
) -> pd.DataFrame:
    """Writes the run folder, and returns its `results.csv`. `settings` are as for `--set`."""
    examined = _examine(recipe, data, engine, Workers(jobs or available_cores(), scheduler), settings)
    folder = running.run(examined, Path(out) if out else None)
    return pd.read_csv(folder / "results.csv", converters=dict.fromkeys(["system", "task", "protocol"], str))


def predict(
    run: Location,
    audio: Location | Iterable[Location],
    *,
    system: str | None = None,
    scan: bool = False,
    jobs: int | None = None,
) -> pd.DataFrame:
    """For files or folders. A file that cannot be used has a row that says why, under `problem`."""
    paths = [Path(audio)] if isinstance(audio, str | PathLike) else list(map(Path, audio))
    return predicting.predict(Path(run), paths, system, scan, Workers(jobs or available_cores()), Progress())


def compare(first: Location, second: Location) -> pd.DataFrame:
    """A paired test by speaker, for each task and protocol that two runs share."""
    return comparing.compare(Path(first), Path(second))


def _examine(
    recipe: Location, data: Location | None, engine: str, workers: Workers, settings: Mapping[str, object]
) -> study.Study:
    loaded = load_recipe(
        fspath(recipe),
        [f"{key}={json.dumps(value, default=str, ensure_ascii=False)}" for key, value in settings.items()],
    )
    return study.examine(loaded, Path(data) if data else None, engine, workers, Progress())
