"""The user's run folder. Only files that we wrote are ever replaced or removed."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from htkwrap.errors import InputError, writing
from htkwrap.runtime.cache import SEAL

MARK = ".htkwrap"  # has the list of our files, and new results on their way in


def run_folder(given: Path | None, recipe: str) -> Path:
    """One that is new, empty or ours."""
    out = (given or Path("runs") / recipe).expanduser()
    if out.exists() and not (out / MARK).is_dir() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(
            f"{out} exists and is not a run folder, so it is left alone. Choose another with --out."
        )
    return out


def publish(results: Path, out: Path) -> None:
    """Everything is copied before anything is replaced, so a full disk leaves the last results whole."""
    incoming, listing = out / MARK / "incoming", out / MARK / "files.json"
    with writing(out, "choose another folder with --out"), FileLock(out / MARK / "lock"):
        old, new = _listed(listing), {name for name in _files(results) if name != SEAL}
        if foreign := sorted(name for name in new - old if os.path.lexists(out / name)):
            raise InputError(
                f"{out / foreign[0]} is not from a run, and would be overwritten. Move it, and run again."
            )
        shutil.rmtree(incoming, ignore_errors=True)
        try:
            for name in new:
                for root in (incoming, out):
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(results / name, incoming / name)
            (incoming / "during").write_text(json.dumps(sorted(old | new)))
            (incoming / "after").write_text(json.dumps(sorted(new)))

            (incoming / "during").replace(listing)
            for name in new:
                (incoming / name).replace(out / name)
            for name in (old - new) & set(_files(out)):
                (out / name).unlink()
                with suppress(OSError):
                    os.removedirs((out / name).parent)
            (incoming / "after").replace(listing)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)


def _listed(listing: Path) -> set[str]:
    try:
        return set(json.loads(listing.read_text()))
    except (OSError, ValueError, TypeError):
        return set()


def _files(folder: Path) -> list[str]:
    return [
        Path(root, name).relative_to(folder).as_posix()
        for root, _, names in os.walk(folder)
        for name in names
    ]
