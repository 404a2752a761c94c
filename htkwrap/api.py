"""What the command line does, for Python, with pandas tables as results. Faults raise `HtkwrapError`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from htkwrap.data.checks import counts
from htkwrap.data.waveforms import as_clip
from htkwrap.errors import InputError
from htkwrap.recipe.loading import load_recipe
from htkwrap.runs import running, study
from htkwrap.runtime.context import using
from htkwrap.runtime.threads import single_threaded
from htkwrap.runtime.workers import CARRIED

Location = str | PathLike[str]
Audio = Location | NDArray[Any] | Iterable[Location | NDArray[Any]]


def check(
    recipe: Location | Mapping[str, Any],
    *,
    data: Location | None = None,
    engine: str | None = None,
    settings: Mapping[str, object] = {},
) -> pd.DataFrame:
    """The counts by speaker and emotion. The table's `attrs` have the `notices` and the `excluded` items."""
    with _working(engine=engine):
        examined = study.examine(load_recipe(recipe, settings), Path(data) if data else None)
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
        examined = study.examine(load_recipe(recipe, settings), Path(data) if data else None)
        folder = running.run(examined, Path(out) if out else None)
    return pd.read_csv(folder / "results.csv", converters=dict.fromkeys(["system", "task", "protocol"], str))


def predict(
    run: Location,
    audio: Audio,
    *,
    rate: int | None = None,
    system: str | None = None,
    scan: bool = False,
    one_speaker: bool = False,
    enrol: Audio = (),
    jobs: int | None = None,
) -> pd.DataFrame:
    """For files, folders, tables that list files, or arrays of mono samples at `rate` Hz; one or several.

    A file that cannot be used has a row that says why, under `problem`. An array's `file` is `array 1` and so
    on.
    """
    from htkwrap.runs import predicting

    with TemporaryDirectory() as scratch, _working(jobs=jobs):
        names: dict[str, str] = {}

        def as_path(source: Location | NDArray[Any]) -> Path:
            if isinstance(source, str | PathLike):
                return Path(source)
            if rate is None:
                raise InputError("Samples need their rate, as in predict(run, samples, rate=16000).")
            (folder := Path(scratch, str(len(names)))).mkdir()
            path = as_clip(source, rate, folder).path
            names[str(path)] = f"array {len(names) + 1}"
            return path

        paths, enrolment = (list(map(as_path, _several(each))) for each in (audio, enrol))
        table = predicting.predict(
            Path(run), paths, system=system, scan=scan, one_speaker=one_speaker, enrol=enrolment
        )
    return table.replace({"file": names}) if names else table


def compare(first: Location, second: Location) -> pd.DataFrame:
    """A paired test by speaker, for each task and protocol that two runs share."""
    from htkwrap.runs import comparing

    return comparing.compare(Path(first), Path(second))


def _several(audio: Audio) -> Iterable[Location | NDArray[Any]]:
    if isinstance(audio, str | PathLike) or (isinstance(audio, np.ndarray) and audio.dtype.kind not in "OU"):
        return [audio]
    return audio


@contextmanager
def _working(engine: str | None = None, **others: Any) -> Iterator[None]:
    """Within a caller's own `using`, its engine is the default."""
    with using(engine=engine or (None if CARRIED.get() else "auto"), **others), single_threaded():
        yield
