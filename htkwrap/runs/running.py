"""A run is one more cached step, whose folder is then copied to where the user wants it."""

from pathlib import Path

from htkwrap.runs.folder import MARK, publish, run_folder
from htkwrap.runs.study import Study
from htkwrap.runtime.context import using
from htkwrap.runtime.digests import report_digest


def run(study: Study, out: Path | None) -> Path:
    def build(folder: Path) -> None:
        # A run that is in the cache needs neither scikit-learn nor matplotlib.
        from htkwrap.runs.contents import write_run

        with using(**vars(study.runtime)):
            write_run(study, folder)

    out = run_folder(out, study.name)
    (out / MARK).mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be written
    publish(study.runtime.cache.step("run", [study.key, report_digest()], build), out)
    return out
