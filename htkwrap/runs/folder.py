"""Runs a study as one cached step, and copies its results into the user's run folder."""

import json
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from filelock import FileLock

from htkwrap.core.errors import InputError, abridge, explain_full_disk
from htkwrap.recipes.locations import list_model_paths, list_source_files
from htkwrap.runs.study import Study
from htkwrap.runtime.cache import SEAL, digest_file, digest_report_code
from htkwrap.runtime.context import using

MARK = ".htkwrap"  # has the digests of our files, and new results on their way in
MODEL_FOLDERS = ("model", "htk")
Digests = dict[str, list[str]]  # by name; a file that is being replaced has two

STEPS = {
    **dict.fromkeys(["code", "prosody", "contours", "own_frames"], "features"),
    "encoded": "encoder frames",
    **dict.fromkeys(["train", "adapt"], "HMMs"),
    "decode": "decodings",
    **dict.fromkeys(["voice", "residuals", "opensmile", "own"], "measures"),
    "fold": "folds",
}


def check_run_folder(given: Path | None, recipe: str, models: Iterable[tuple[str, Path]] = ()) -> Path:
    """Return the folder for a run's results, which must be new, empty or an earlier run's.

    `models` are the keys and paths of the trained models that the run reads. It may replace none of them.
    """
    out = (given or Path("runs") / recipe).expanduser()
    if out.exists() and not (out / MARK).is_dir() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(
            f"{out} exists and is not a run folder, so it is left alone. Choose another with --out."
        )
    for key, path in models:
        if _is_model_of(out, path):
            raise InputError(
                f"{key} reads {path}, which this run would replace with its own results in {out}. "
                "Choose another folder with --out, or copy the model elsewhere and name the copy."
            )
    return out


def _is_model_of(out: Path, path: Path) -> bool:
    """Tell whether `path` names the run folder, or lies where a run writes its models."""
    if not out.exists():
        return False
    written = [out / name for name in MODEL_FOLDERS if (out / name).exists()]
    # By identity, since links and a file system that ignores case give one folder several names.
    around = [path, *path.resolve().parents]
    return path.samefile(out) or any(above.samefile(folder) for above in around for folder in written)


def publish(results: Path, out: Path, inputs: Collection[Path] = ()) -> list[str]:
    """Copy a run's results into the user's folder, and return notices of any file that was in the way.

    Everything is copied before anything is replaced, so a full disk leaves the last results whole. The user's
    work is moved out of the way, unless it is among the run's `inputs`.
    """
    incoming, listing = out / MARK / "incoming", out / MARK / "files.json"
    with explain_full_disk(out, "choose another folder with --out"), FileLock(out / MARK / "lock"):
        sources = {name: results / name for name in _list_files(results) if name != SEAL}
        new = {name: [digest_file(path)] for name, path in sources.items()}
        known = {*new, *_list_files(out)}  # a listing cannot point out of the folder
        old = {name: digests for name, digests in _read_listing(listing).items() if name in known}
        notices, read = [], {path.resolve() for path in inputs}
        for name in _find_users_work(out, _join_digests(old, new)):
            if (out / name).resolve() in read:
                old.pop(name, None)
                if name in new:
                    beside = str((path := PurePosixPath(name)).with_stem(f"{path.stem}.as_run"))
                    sources[beside], new[beside] = sources.pop(name), new.pop(name)
                    notices.append(f"{out / name} stays as you wrote it. The run's own is {out / beside}.")

        shutil.rmtree(incoming, ignore_errors=True)
        try:
            for name, source in sources.items():
                for root in (incoming, out):
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, incoming / name)
            (incoming / "during").write_text(json.dumps(_join_digests(old, new)))
            (incoming / "after").write_text(json.dumps(new, sort_keys=True))

            if in_the_way := _find_users_work(out, _join_digests(old, new)):
                notices.append(_move_aside(out, in_the_way))
            (incoming / "during").replace(listing)
            for name in new:
                (incoming / name).replace(out / name)
            for name in old.keys() - new.keys():
                (out / name).unlink(missing_ok=True)
                with suppress(OSError):
                    os.removedirs((out / name).parent)
            (incoming / "after").replace(listing)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
    return notices


def _read_listing(listing: Path) -> Digests:
    """Read the digests of the files that the last run left. Without them, no file counts as ours."""
    try:
        listed = json.loads(listing.read_text())
        return {name: list(listed[name]) for name in listed}
    except (OSError, ValueError, TypeError):
        return {}


def _join_digests(old: Digests, new: Digests) -> Digests:
    return {name: old.get(name, []) + new.get(name, []) for name in old | new}


def _find_users_work(out: Path, ours: Digests) -> list[str]:
    """Find the files that have one of our names, and other content."""
    return sorted(
        name
        for name, digests in ours.items()
        if os.path.lexists(path := out / name) and not (path.is_file() and digest_file(path) in digests)
    )


def _move_aside(out: Path, names: list[str]) -> str:
    kept = next(path for number in count(1) if not os.path.lexists(path := out / f"kept_{number}"))
    for name in names:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).rename(kept / name)
    return f"What you may have edited or added is now in {kept}: {abridge(names)}."


def _list_files(folder: Path) -> list[str]:
    return [
        Path(root, name).relative_to(folder).as_posix()
        for root, _, names in os.walk(folder)
        for name in names
    ]


def choose_folder(study: Study, given: Path | None) -> Path:
    """Return the study's run folder, and refuse one in which the run would destroy something."""
    studies = [study, *(variant for _, variant in study.variants)]
    models = [model for point in studies for model in list_model_paths(point.plan.recipe).items()]
    return check_run_folder(given, study.name, models)


def run_study(study: Study, out: Path | None) -> Path:
    """Run a study, or take it from the cache, and return the folder with its results."""

    def build(folder: Path) -> None:
        # A run that is in the cache needs neither scikit-learn nor matplotlib.
        from htkwrap.formats.results import allow_any_file_names
        from htkwrap.runs.contents import write_run

        with using(**vars(study.runtime)), allow_any_file_names():
            write_run(study, folder)

    out = choose_folder(study, out)
    (out / MARK).mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be written
    cache, inputs = study.runtime.cache, study.recipe_files | list_source_files(study.plan.recipe)
    if study.from_python:
        with TemporaryDirectory() as scratch:
            build(Path(scratch))
            notices = publish(Path(scratch), out, inputs)
    else:
        notices = publish(cache.step("run", [study.key, digest_report_code()], build), out, inputs)
    for notice in notices:
        study.runtime.progress.say(f"Notice: {notice}")
    if "run" in cache.reused:
        study.runtime.progress.say("Nothing has changed, so the whole run was taken from the cache.")
    elif reused := dict.fromkeys(words for step, words in STEPS.items() if step in cache.reused):
        study.runtime.progress.say(f"Taken from the cache, wholly or in part: {', '.join(reused)}.")
    return out
