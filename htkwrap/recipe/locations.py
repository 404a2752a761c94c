"""Where the files that a recipe names are."""

import os
from pathlib import Path

from htkwrap.data.catalogue import CATALOGUE, is_present, obtain
from htkwrap.data.files import noting
from htkwrap.data.synthesis import SYNTHETIC
from htkwrap.errors import Findings, InputError
from htkwrap.recipe.loading import Loaded
from htkwrap.recipe.schema import Recipe
from htkwrap.runtime.progress import Progress
from htkwrap.settings import Key

SIDE_FILES = ("speakers", "sequences", "dictionary", "table")


def located(loaded: Loaded, data: Path, progress: Progress) -> Recipe:
    """The recipe with absolute paths. A public corpus that is absent is downloaded."""

    def find(key: Key, name: str, *folders: Path) -> Path:
        # Path's own methods raise on an unknown user and on a name that is too long.
        place = loaded.document.place(key)
        path = Path(os.path.expanduser(name.replace("\\", "/")))  # noqa: PTH111
        tried = dict.fromkeys(
            (folder / path).absolute() for folder in (*folders, data, place.folder, Path()) if folder
        )
        if name in CATALOGUE:
            return next(filter(is_present, tried), None) or obtain(name, data.absolute(), progress)
        found = list({each.resolve(): each for each in tried if os.path.exists(each)}.values())  # noqa: PTH110
        if not found:
            raise InputError(f"{place.text}: {'.'.join(key)}: there is no {' and no '.join(map(str, tried))}")
        if len(found) > 1:
            raise InputError(
                f"{place.text}: {'.'.join(key)} could be {found[0]} or {found[1]}. Give its whole path."
            )
        return found[0]

    findings, recipe = Findings(), loaded.recipe
    changes: dict[str, object] = {}
    for key, source in recipe.sources.items():
        with noting(findings):
            home = Path(source.path) if source.path in SYNTHETIC else find((key, "path"), source.path)
            paths = {"path": str(home)}
            for side in SIDE_FILES:
                if (name := getattr(source, side, None)) and (side, name) != ("sequences", "spliced"):
                    paths[side] = str(find((key, side), name, home if home.is_dir() else home.parent))
            changes[key] = source.model_copy(update=paths)
    if recipe.templates:
        with noting(findings):
            changes["templates"] = str(find(("templates",), recipe.templates))
    if findings.faults:
        raise InputError("\n".join(findings.faults))
    return recipe.model_copy(update=changes)
