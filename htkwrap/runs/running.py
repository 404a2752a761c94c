"""A run is one more cached step, whose folder is then copied to where the user wants it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from htkwrap.recipes.locations import model_paths, source_files
from htkwrap.runs.folder import MARK, publish, run_folder
from htkwrap.runs.study import Study
from htkwrap.runtime.context import using
from htkwrap.runtime.digests import report_digest

STEPS = {
    **dict.fromkeys(["code", "prosody", "contours", "own_frames"], "features"),
    "encoded": "encoder frames",
    **dict.fromkeys(["train", "adapt"], "HMMs"),
    "decode": "decodings",
    **dict.fromkeys(["voice", "residuals", "opensmile", "own"], "measures"),
    "fold": "folds",
}


def choose_folder(study: Study, given: Path | None) -> Path:
    """Return the study's run folder, and refuse one in which the run would destroy something."""
    studies = [study, *(variant for _, variant in study.variants)]
    models = [model for point in studies for model in model_paths(point.plan.recipe).items()]
    return run_folder(given, study.name, models)


def run(study: Study, out: Path | None) -> Path:
    def build(folder: Path) -> None:
        # A run that is in the cache needs neither scikit-learn nor matplotlib.
        from htkwrap.formats.results import any_file_names
        from htkwrap.runs.contents import write_run

        with using(**vars(study.runtime)), any_file_names():
            write_run(study, folder)

    out = choose_folder(study, out)
    (out / MARK).mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be written
    cache, inputs = study.runtime.cache, study.recipe_files | source_files(study.plan.recipe)
    if study.from_python:
        with TemporaryDirectory() as scratch:
            build(Path(scratch))
            notices = publish(Path(scratch), out, inputs)
    else:
        notices = publish(cache.step("run", [study.key, report_digest()], build), out, inputs)
    for notice in notices:
        study.runtime.progress.say(f"Notice: {notice}")
    if "run" in cache.reused:
        study.runtime.progress.say("Nothing has changed, so the whole run was taken from the cache.")
    elif reused := dict.fromkeys(words for step, words in STEPS.items() if step in cache.reused):
        study.runtime.progress.say(f"Taken from the cache, wholly or in part: {', '.join(reused)}.")
    return out
