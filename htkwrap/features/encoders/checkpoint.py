"""A pretrained encoder's files, from a folder or from the Hugging Face hub. Nothing in them is ever run."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from htkwrap.errors import InputError
from htkwrap.runtime.context import current

EXTRA = ("torch", "transformers", "safetensors", "huggingface_hub")
FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")  # XLS-R and MMS are of the type wav2vec2
CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
WORD = r"\w[\w.-]*"  # an owner, a model or a revision on the hub


@dataclass(frozen=True)
class Checkpoint:
    name: str  # as the user gave it
    folder: Path
    revision: str | None  # the hub's commit; a folder has none
    config: dict[str, Any]

    @property
    def family(self) -> str:
        return str(self.config["model_type"])

    @property
    def depth(self) -> int:
        return int(self.config["encoder_layers" if self.family == "whisper" else "num_hidden_layers"])

    @property
    def width(self) -> int:
        return int(self.config["d_model" if self.family == "whisper" else "hidden_size"])

    @cached_property
    def standardises(self) -> bool:
        """Whether it was trained on audio of zero mean and unit variance."""
        if self.family == "whisper":
            return False
        return bool(_read_json(self._file(PREPROCESSOR)).get("do_normalize", True))

    @cached_property
    def weights(self) -> Path:
        return self._file(WEIGHTS)

    @property
    def sha256(self) -> str:
        """Of the weights, as the hub shows it."""
        status = self.weights.stat()
        return _sha256(self.weights, status.st_size, status.st_mtime_ns)

    def _file(self, name: str) -> Path:
        return _fetch(self.name, name, self.revision) if self.revision else _in_folder(self.folder, name)


def require_extra() -> None:
    if missing := [package for package in EXTRA if find_spec(package) is None]:
        raise InputError(
            f"Features of the kind ENCODER need {', '.join(missing)}. In the htkwrap folder, run "
            '`make recipe=encoder_emodb`, or pip install ".[encoder]"'
        )


def locate(model: str, revision: str | None) -> Checkpoint:
    """Reads the configuration only. The weights are fetched when they are first needed."""
    require_extra()
    if Path(model).is_dir():
        return _checkpoint(model, _in_folder(Path(model).absolute(), CONFIG), None)
    if not re.fullmatch(f"{WORD}/{WORD}", model):
        raise InputError(f"{model}: neither a folder nor a name on the hub, such as openai/whisper-small.")
    if revision is not None and not re.fullmatch(f"{WORD}(/{WORD})*", revision):
        raise InputError(f"{model}: the revision '{revision}' is not a commit, tag or branch.")
    return _on_hub(model, revision)


@cache
def _on_hub(model: str, revision: str | None) -> Checkpoint:
    config = _fetch(model, CONFIG, revision)
    return _checkpoint(model, config, config.parent.name)  # the hub's cache names folders by commit


def _checkpoint(model: str, config: Path, revision: str | None) -> Checkpoint:
    checkpoint = Checkpoint(model, config.parent, revision, _read_json(config))
    if (family := checkpoint.config.get("model_type")) not in FAMILIES:
        raise InputError(f"{model}: its model_type is {family}. Expected one of {', '.join(FAMILIES)}.")
    try:
        _ = checkpoint.depth, checkpoint.width
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{config}: it does not give the number and width of layers ({error}).") from error
    return checkpoint


def _in_folder(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise _lacking(folder, name)
    return folder / name


def _fetch(model: str, name: str, revision: str | None) -> Path:
    """A file that was fetched once is used without asking the hub, so results do not change under a user."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(model, name, revision=revision), str):
            return Path(cached)
        current().progress.say(f"Fetching {name} of {model}")
        return Path(hf_hub_download(model, name, revision=revision))
    except errors.RemoteEntryNotFoundError as error:
        raise _lacking(model, name) from error
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{model}: not a folder, and the Hugging Face hub did not give its {name} ({cause}). "
            "Check the name and the connection, or download the model elsewhere and name its folder."
        ) from error


def _lacking(model: object, name: str) -> InputError:
    why = " Weights in other formats can run code, so they are not read." if name == WEIGHTS else ""
    return InputError(f"{model}: it has no {name}.{why}")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not readable as a model's configuration ({error}).") from error


@cache
def _sha256(path: Path, *_status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
