"""A run's `model` folder: JSON for the structure, NumPy arrays for numbers, HTK macro files for the HMMs.

Loading can build only the types listed here, and nothing is pickled. The names of those types and of their
fields are the format: renaming one needs a new FORMAT and a migration.
"""

import json
import zipfile
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.errors import InputError
from htkwrap.estimators.predictors import FORMS
from htkwrap.experiments.neutral.front import Front
from htkwrap.experiments.neutral.system import NeutralSystem
from htkwrap.experiments.sequence.rescoring import Rescorer
from htkwrap.experiments.sequence.system import SequenceSystem, Space
from htkwrap.features.extractor import Extractor
from htkwrap.features.kinds import KINDS
from htkwrap.formats.macros import read_macros, write_macros
from htkwrap.htk.files import safe_names
from htkwrap.models import Models, Network
from htkwrap.runtime.digests import file_digest

FORMAT = 1
MAX_BYTES = 1 << 30
INDEX, ARRAYS = "model.json", "arrays.npz"
System = NeutralSystem | SequenceSystem


@dataclass(frozen=True)
class SavedModel:
    rate: int
    synthetic: bool
    own_coding: bool
    systems: dict[str, System]


_TYPES = {
    each.__name__: each
    for each in (SavedModel, NeutralSystem, Front, SequenceSystem, Space, Rescorer, Network, *FORMS)
}


def save_model(folder: Path, model: SavedModel) -> None:
    arrays: list[Floats] = []

    def plain(value: Any, names: tuple[str, ...]) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"$type": "array", "name": f"arr_{len(arrays) - 1}"}
        if isinstance(value, Models):
            file = ".".join([*dict.fromkeys(names), "mmf"])
            write_macros(folder / file, replace(value, names=safe_names(value.names)))
            return {"$type": "Models", "file": file, "labels": value.names}
        if isinstance(value, Extractor):
            return {"$type": "Coding"} | value.model_dump()
        if is_dataclass(value):
            members = {field.name: plain(getattr(value, field.name), names) for field in fields(value)}
            return {"$type": type(value).__name__} | members
        if isinstance(value, dict):
            return {key: plain(inner, (*names, key)) for key, inner in value.items()}
        return [plain(inner, names) for inner in value] if isinstance(value, list) else value

    folder.mkdir()
    structure = plain(model, ())
    np.savez(folder / ARRAYS, *arrays)
    digests = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
    (folder / INDEX).write_text(
        json.dumps({"format": FORMAT, "digests": digests, "model": structure}, indent=1)
    )


def load_model(run: Path) -> SavedModel:
    """From a run folder, or from its `model` folder alone."""
    folder = run if (run / INDEX).is_file() else run / "model"
    if not (folder / INDEX).is_file():
        raise InputError(
            f"{run} holds no model. Name a run folder whose measures can be taken from audio alone."
        )
    try:
        return _load(folder)
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{folder}: the model is damaged ({error}). Run its recipe again.") from error


def _load(folder: Path) -> SavedModel:
    files = {path.name: path for path in folder.iterdir() if path.is_file()}
    _check_size(folder, sum(path.stat().st_size for path in files.values()))
    text = files[INDEX].read_text("utf-8")
    index = json.loads(text)
    if index["format"] != FORMAT:
        raise InputError(
            f"{folder}: the model has format {index['format']}, and this htkwrap reads {FORMAT}. Upgrade it."
        )
    for name, expected in index["digests"].items():
        if name not in files or file_digest(files[name]) != expected:
            raise ValueError(f"{name} is missing or has changed")
    with zipfile.ZipFile(files[ARRAYS]) as archive:
        _check_size(folder, sum(member.file_size for member in archive.infolist()))
    with np.load(files[ARRAYS], allow_pickle=False) as archive:
        arrays = dict(archive)

    def build(members: dict[str, Any]) -> Any:
        match members.pop("$type", None):
            case None:
                return members
            case "array":
                return arrays[members["name"]]
            case "Models":
                models = read_macros(files[members["file"]])
                return replace(
                    models,
                    names=tuple(label for label, _ in zip(members["labels"], models.names, strict=True)),
                )
            case "Coding":
                return KINDS[members["kind"].partition("_")[0]](**members)
            case name:
                return _TYPES[name](**members)

    model = json.loads(text, object_hook=build)["model"]
    if not isinstance(model, SavedModel) or not all(
        isinstance(each, System) for each in model.systems.values()
    ):
        raise ValueError("it describes something else")
    return model


def _check_size(folder: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{folder}: a model has at most {MAX_BYTES >> 20} MB")
