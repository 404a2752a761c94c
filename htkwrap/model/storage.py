"""Saves and loads a model's folder: JSON for the structure, NumPy arrays for numbers, HTK's files for HMMs.

Loading can build only the classes marked with `stored`, and nothing is pickled.
"""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from htkwrap.classifiers import predictors
from htkwrap.core.arrays import Arrays
from htkwrap.core.errors import InputError
from htkwrap.core.hmms import Models, Network
from htkwrap.core.settings import Section
from htkwrap.core.stored import FORMS, stored
from htkwrap.core.timing import HTK_UNITS
from htkwrap.features import kinds
from htkwrap.features.encoder import Encoder
from htkwrap.htk.files import make_safe_names, write_companions
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.measures import neutral
from htkwrap.measures.settings import AUDIO_MEASURES, import_measure
from htkwrap.runtime.cache import compute_digest, digest_file

# How format 1 named classes and keys:
TAGS = {
    "SavedModel": "model",
    "SequenceSystem": "sequence_system",
    "Space": "emotion_space",
    "Rescorer": "rescorer",
    "Network": "network",
    "Linear": "linear",
    "Radial": "radial",
    "Gaussians": "gaussians",
    "Neighbours": "neighbours",
    "Trees": "trees",
    "Standardised": "standardised",
    "Product": "product",
    "TwoStages": "two_stages",
}
KEYS = {("SequenceSystem", "codings"): "features", ("Space", "sharpness"): "acoustic_scale"}
VOICE = ("spectral", "voice_quality", "prosodic")

FORMAT = 2
INDEX, ARRAYS = "model.json", "arrays.npz"
# Importing these marks every class that a model may hold, but for the systems' own, which `Model` imports.
PARTS = (kinds, predictors, neutral, *map(import_measure, AUDIO_MEASURES))
Kind = TypeVar("Kind")


def migrate_format_1(model: dict[str, Any]) -> Any:
    """Rewrite the structure of a model of format 1 as format 2 has it."""

    def convert(node: Any) -> Any:
        if not isinstance(node, dict):
            return list(map(convert, node)) if isinstance(node, list) else node
        kind, members = node.get("$type"), {key: member for key, member in node.items() if key != "$type"}
        if kind in ("array", "Models"):
            return {"type": "array" if kind == "array" else "hmms"} | members
        if kind == "Coding":
            return _migrate_features(members, model["rate"])
        members = {KEYS.get((str(kind), key), key): convert(member) for key, member in members.items()}
        if kind in (None, "Front"):
            return _make_node("map", **members)
        if kind == "NeutralSystem":
            return _migrate_utterance_system(**{key: member["members"] for key, member in members.items()})
        if kind == "Trees":
            del members["depth"]
        return _make_node(TAGS[str(kind)], **members)

    return convert(model)


def _make_node(tag: str, /, **members: Any) -> dict[str, Any]:
    return {"type": tag, "version": 1, "members": members}


def _migrate_features(coding: dict[str, Any], rate: int) -> dict[str, Any]:
    tag = coding["kind"].partition("_")[0].lower()
    if tag == "prosody":
        return _make_node(tag, kind=coding["kind"], window=coding["window"], hop=coding["hop"])
    if coding["low_hz"] and not coding["high_hz"]:  # the band then ended at half of HTK's rounded rate
        coding["high_hz"] = HTK_UNITS / (HTK_UNITS // rate) / 2
    return _make_node(tag, **coding)


def _migrate_utterance_system(
    front: dict[str, Any], labels: dict[str, Any], classifiers: dict[str, Any], neutral: dict[str, str]
) -> dict[str, Any]:
    streams, measures = front["models"]["members"], []
    if decoded := [name for name in front["measures"] if name not in VOICE]:
        for stream, models in streams.items():
            features = front["codings"]["members"][stream]
            hmms = _make_node(
                "neutral_hmms",
                features=features,
                models=models,
                silence=front["silence"],
                groups=front["groups"],
            )
            prefix = f"{stream}." if len(streams) > 1 else ""
            measures.append(
                _make_node(
                    "neutral_model", measures=decoded, prefix=prefix, hmms=hmms, decibels=front["decibels"]
                )
            )
    if kinds := [name for name in front["measures"] if name in VOICE]:
        measures.append(_make_node("voice_statistics", kinds=kinds))
    decisions = {
        task: _make_node(
            "decision", predictor=classifiers[task], labels=labels[task], neutral=neutral.get(task)
        )
        for task in labels
    }
    return _make_node(
        "utterance_system", measures=measures, columns=None, plain=_make_node("map", **decisions)
    )


stored("network", "log_probabilities weight penalty")(Network)


def is_storable(system: object) -> bool:
    """Tell whether a saved model can hold this. It cannot hold the user's own code."""
    try:
        _Writer().to_json(system, ())
    except TypeError:
        return False
    return True


def save(folder: Path, model: Any) -> None:
    """Save a model.

    All is written before any of an earlier model is replaced, and other files are left alone.
    """
    try:
        if folder.exists() and not (folder / INDEX).is_file() and any(folder.iterdir()):
            raise InputError(
                f"{folder} exists and holds no model, so it is left alone. Choose another folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder) as scratch:
            _write(Path(scratch), model)
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == INDEX):
                file.replace(folder / file.name)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{folder}: a model cannot be saved there ({error.strerror}).") from error


def _write(folder: Path, model: Any) -> None:
    writer = _Writer()
    structure = writer.to_json(model, ())
    np.savez(folder / ARRAYS, allow_pickle=False, **writer.arrays)
    for file, (models, holders) in writer.hmms.items():
        write_macros(folder / file, replace(models, names=make_safe_names(models.names)))
        _write_for_plain_htk(folder / file, models, holders, model.rate)
    digests = {name: digest_file(folder / name) for name in [ARRAYS, *writer.hmms]}
    index = {"format": FORMAT, "digests": digests, "model": structure}
    (folder / INDEX).write_text(json.dumps(index | {"digest": compute_digest(index)}, indent=1))


def _write_for_plain_htk(file: Path, models: Models, holders: Sequence[Any], rate: int) -> None:
    """Write a macro file's companions. `holders` are the objects around the models, the innermost last."""
    if isinstance(measure := holders[-2], neutral.NeutralModel):
        hmms = measure.hmms_
        shift = hmms.coding.compute_gain_shift(measure.decibels_) if hmms.coding else None
        write_companions(file, models, hmms.decoding_network, hmms.coding, rate, shift)
    else:
        write_companions(file, models, holders[-1].network, holders[-1].coding, rate)


def load(run: Path, kind: type[Kind]) -> tuple[Kind, int]:
    """Load a model from a run's folder or its own, and return it with the number of its format."""
    folder = find_model_folder(run)
    with report_damage(folder):
        return _load(folder, kind)


def find_model_folder(run: Path) -> Path:
    """Return a model's folder, given that folder or its run's."""
    folder = run if (run / INDEX).is_file() else run / "model"
    if not (folder / INDEX).is_file():
        raise InputError(
            f"{run} holds no model. Name a run folder whose measures can be taken from audio alone."
        )
    return folder


@contextmanager
def report_damage(folder: object) -> Iterator[None]:
    """Turn the errors that a damaged model causes within the block into a message for the user."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder}: the model is damaged ({error}). Run its recipe again.") from error


@dataclass
class _Writer:
    """Turns a model into JSON, and collects the arrays and HMMs that go into files of their own."""

    arrays: Arrays = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # of the arrays, by their digests
    hmms: dict[str, tuple[Models, Sequence[Any]]] = field(default_factory=dict)  # by file, with their holders

    def to_json(self, value: Any, names: tuple[str, ...], holders: Sequence[Any] = ()) -> Any:
        """Convert a value.

        `names` lead to it, and name the file of any HMMs. The user's own code is a TypeError.
        """
        if isinstance(value, np.ndarray):
            # The tasks of one system often have equal arrays.
            name = self.names.setdefault(compute_digest(value), f"arr_{len(self.arrays)}")
            self.arrays[name] = value
            return {"type": "array", "name": name}
        if isinstance(value, Models):
            file = ".".join(dict.fromkeys(filter(None, names)))
            file += f".{len(self.hmms)}.mmf" if f"{file}.mmf" in self.hmms else ".mmf"
            self.hmms[file] = value, holders
            return {"type": "hmms", "file": file, "labels": list(value.names)}
        if form := next((form for form in FORMS.values() if form.cls is type(value)), None):
            names = (*names, getattr(value, "prefix", "").rstrip("."))
            members = {
                key: self.to_json(getattr(value, name), names, (*holders, value))
                for key, name in form.attributes.items()
            }
            return {"type": form.tag, "version": form.version, "members": members}
        if isinstance(value, Mapping):
            return {
                "type": "map",
                "members": {
                    key: self.to_json(member, (*names, key), holders) for key, member in value.items()
                },
            }
        if isinstance(value, list | tuple):
            return [self.to_json(member, names, holders) for member in value]
        if isinstance(value, str | int | float | np.generic | None):
            return value.item() if isinstance(value, np.generic) else value
        raise TypeError(f"a saved model cannot hold a {type(value).__name__}")


def _load(folder: Path, kind: type[Kind]) -> tuple[Kind, int]:
    files = {path.name: path for path in folder.iterdir() if path.is_file()}
    index = json.loads(files[INDEX].read_text("utf-8"))
    if index["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"{folder}: the model has format {index['format']}, and this htkwrap reads up to "
            f"{FORMAT}. Upgrade it."
        )
    if index["format"] > 1 and index.pop("digest") != compute_digest(index):
        raise ValueError(f"{INDEX} has been edited")
    for name, expected in index["digests"].items():
        if name not in files or digest_file(files[name]) != expected:
            raise ValueError(f"{name} is missing or has changed")
    arrays = _read_arrays(files[ARRAYS])
    model = _build(
        migrate_format_1(index["model"]) if index["format"] == 1 else index["model"], files, arrays
    )
    if not isinstance(model, kind):
        raise ValueError("it describes something else")
    return model, index["format"]


def _read_arrays(path: Path) -> Arrays:
    """Read arrays that are no larger than their file, so that a small file cannot fill the memory."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
    if compressed or sum(member.file_size for member in members) > path.stat().st_size:
        raise ValueError(f"{ARRAYS} would expand, and a run never compresses it")
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def _build(node: Any, files: Mapping[str, Path], arrays: Arrays) -> Any:
    """Build the object that a node of the JSON describes."""
    if not isinstance(node, dict):
        return [_build(member, files, arrays) for member in node] if isinstance(node, list) else node
    if node["type"] == "array":
        return arrays[node["name"]]
    if node["type"] == "hmms":
        models = read_macros(files[node["file"]])
        return replace(
            models, names=tuple(label for label, _ in zip(node["labels"], models.names, strict=True))
        )
    members = {key: _build(member, files, arrays) for key, member in node["members"].items()}
    if node["type"] == "map":
        return members
    form = FORMS[node["type"]]
    if node["version"] > form.version:
        raise InputError(
            f"The model has version {node['version']} of {form.tag}, and this htkwrap reads up to "
            f"{form.version}. Upgrade it."
        )
    arguments, fitted = {}, {}
    for key, value in {**form.added, **members}.items():
        name = form.attributes[key]
        if name.endswith("_"):
            fitted[name] = value
        elif isinstance(getattr(form.cls, name, None), property | cached_property):
            arguments[key] = value  # what a property works out is given back under its key
        else:
            arguments[name] = value
    built = form.cls.model_validate(arguments) if issubclass(form.cls, Section) else form.cls(**arguments)
    vars(built).update(fitted)
    return built.found_from(files[INDEX].parent) if isinstance(built, Encoder) else built
