"""Finds the files that a recipe names."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from htkwrap.core.errors import Findings, InputError
from htkwrap.core.settings import Key
from htkwrap.core.shipped import MODELS, RECIPES
from htkwrap.data.catalogue import CATALOGUE, is_present, obtain_corpus
from htkwrap.data.files import collect_faults
from htkwrap.data.reading import choose_sequences
from htkwrap.data.sources import Corpus, Source
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.measures.settings import BY_FEATURES
from htkwrap.recipes.document import Document
from htkwrap.recipes.loading import LoadedRecipe, Recipe
from htkwrap.recipes.utterance.settings import UtteranceRecipe
from htkwrap.runtime.progress import Progress

# A source's keys that name a file, which may also lie in the source's own folder.
SIDE_FILES = ("speakers", "sequences", "dictionary", "table")
OTHER_PATHS = {
    ("templates",),
    ("threshold", "audio"),
    ("augment", "noises", "folder"),
    ("model", "prototype"),
    ("model", "edit"),
}
NAMED_PATHS = {("systems", "saved"), ("features", "config")}  # with a name of the user's in between
PATH_LISTS = {("reference", "models"), ("reference", "aligner"), ("reference", "config")}


def resolve_paths(
    loaded: LoadedRecipe, data: Path, progress: Progress, only: Collection[str] | None = None
) -> Recipe:
    """Return the recipe with absolute paths, for all sources or `only` some. Download public corpora."""
    sources = [source for key, source in loaded.recipe.sources.items() if only is None or key in only]
    locator = _Locator(loaded.document, sources, data, progress, Findings())
    recipe = locator.resolve(loaded.recipe, ())
    locator.findings.stop_on_faults()
    return cast(Recipe, recipe)


def list_recipe_files(loaded: LoadedRecipe) -> set[Path]:
    """List the user's own files that have a say in a recipe, by `extends` too."""
    origins = (origin for key, origin in loaded.document.origins.items() if key and origin.folder)
    return {Path(origin.text.rpartition(":")[0]).absolute() for origin in origins}


def list_source_files(recipe: Recipe) -> set[Path]:
    """List the tables and folders that a recipe's corpora are read from, once its paths are resolved."""
    names = (
        getattr(source, key, None) for source in recipe.sources.values() for key in ("path", *SIDE_FILES)
    )
    return {Path(name) for name in names if name}


def list_model_paths(recipe: Recipe) -> dict[str, Path]:
    """List by key the paths of the trained models that a resolved recipe reads."""
    if not isinstance(recipe, UtteranceRecipe):
        return {}
    paths = {}
    for name, system in recipe.systems.items():
        if system.saved:
            paths[f"systems.{name}.saved"] = Path(system.saved)
    for section, key in sorted(PATH_LISTS):
        for index, name in enumerate(getattr(recipe.reference, key, ())):
            if name != BY_FEATURES:
                paths[f"{section}.{key}.{index}"] = Path(name)
    return paths


@dataclass
class _Locator:
    """Walks through a recipe, and makes each path in it absolute."""

    document: Document
    sources: list[Source]  # those that the run reads; another need not exist
    data: Path
    progress: Progress
    findings: Findings

    def resolve(self, value: Any, key: Key) -> Any:
        """Return the recipe's value at `key`, with every path in it made absolute."""
        if isinstance(value, list):
            return [self.resolve(inner, (*key, str(index))) for index, inner in enumerate(value)]
        if isinstance(value, dict):
            return {name: self.resolve(inner, (*key, name)) for name, inner in value.items()}
        with collect_faults(self.findings):
            if isinstance(value, BaseModel):
                changes = {
                    name: new for name, old in value if (new := self.resolve(old, (*key, name))) != old
                }
                if isinstance(value, Source) and value in self.sources:
                    changes |= self._resolve_source(value, key)
                return value.model_copy(update=changes) if changes else value
            if (key[:2], value) == (("reference", "config"), BY_FEATURES):
                return value
            if isinstance(value, str) and (key in OTHER_PATHS or key[:-1] in PATH_LISTS):
                return str(self._find(key, value))
            if isinstance(value, str) and key[:1] + key[2:] in NAMED_PATHS:
                return str(self._find(key, value))
            # An encoder that is no folder is a name on the model hub.
            if key[:1] + key[2:] == ("features", "model") and any(
                map(os.path.isdir, self._list_candidates(key, value))
            ):
                return str(self._find(key, value))
        return value

    def _resolve_source(self, source: Source, key: Key) -> Mapping[str, str | None]:
        home = Path(source.path) if source.path in SYNTHETIC else self._find((*key, "path"), source.path)
        paths = {"path": str(home)}
        for side in SIDE_FILES:
            name = getattr(source, side, None)
            if name and not (side == "sequences" and name in ("spliced", "auto")):
                paths[side] = str(self._find((*key, side), name, home if home.is_dir() else home.parent))
        if isinstance(source, Corpus) and source.sequences == "auto":
            return paths | {"sequences": choose_sequences(source.model_copy(update=paths))}
        return paths

    def _list_candidates(self, key: Key, name: str, *folders: Path) -> list[Path]:
        # Path's own methods raise on an unknown user and on a name that is too long.
        text = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
        recipe_folder = self.document.find_origin(key).folder
        beside = ((recipe_folder or Path()) / text).absolute()
        if text.partition("/")[0] in (".", "..") and os.path.exists(beside):  # noqa: PTH110
            return [beside]
        bases = [base for base in (*folders, self.data, recipe_folder, Path()) if base]
        return list(dict.fromkeys((base / text).absolute() for base in bases))

    def _find(self, key: Key, name: str, *folders: Path) -> Path:
        tried = self._list_candidates(key, name, *folders)
        if name in CATALOGUE:
            return next(filter(is_present, tried), None) or obtain_corpus(
                name, self.data.absolute(), self.progress
            )
        where = f"{self.document.find_origin(key).text}: {'.'.join(key)}"
        present = list({path.resolve(): path for path in tried if os.path.exists(path)}.values())  # noqa: PTH110
        if not present and key[-1] == "sequences" and name in os.listdir(RECIPES):  # noqa: PTH208
            return RECIPES / name
        if (
            not present
            and key[-1] == "saved"
            and Path(name).parent.name == MODELS.name
            and (MODELS / Path(name).name).is_dir()
        ):
            return MODELS / Path(name).name
        if not present:
            raise InputError(f"{where}: there is no {' and no '.join(map(str, tried))}")
        if len(present) > 1:
            raise InputError(f"{where} could be {present[0]} or {present[1]}. Give its whole path.")
        return present[0]
