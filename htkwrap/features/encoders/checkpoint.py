"""Finds a pretrained encoder's files, reads its design, and cuts audio into the chunks that it takes."""

import hashlib
import json
import os
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import pairwise
from math import inf, prod
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import soxr
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from htkwrap.audio.loudness import average_loud_power
from htkwrap.core.arrays import Floats, Samples
from htkwrap.core.errors import HtkwrapError, InputError
from htkwrap.core.timing import HTK_UNITS, Grid
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.context import get_runtime

CONTEXT = 0.1  # the share of a chunk, at either end, that is heard only as context for the rest
LEVEL = 0.1  # RMS, of full scale

LOG_IN = "log in with `hf auth login` or set HF_TOKEN"

EXTRA = ("torch", "transformers", "safetensors", "huggingface_hub")
CONFIG, PROCESSOR, PREPROCESSOR = "config.json", "processor_config.json", "preprocessor_config.json"
WEIGHTS, SHARDS, LORA = "model.safetensors", "model.safetensors.index.json", "adapter_config.json"
WORD = r"\w[\w.-]*"  # an owner, a model, a revision or a file on the hub


class Chunk(NamedTuple):
    """Samples that the encoder takes at once, with context at either end."""

    samples: Samples
    rate: int
    kept: slice  # of its frames
    last: bool  # of its utterance

    def prepare(self, grid: Grid) -> Floats:
        """Bring the samples to the encoder's rate and the standard level, keeping their number of frames."""
        samples = self.samples.astype(np.float32)
        if self.rate != grid.rate:
            samples = soxr.resample(samples, self.rate, grid.rate)
        frames = replace(grid, rate=self.rate).count_frames(len(self.samples))
        needed = (frames - 1) * grid.hop + grid.window
        return normalise_level(np.pad(samples - samples.mean(), (0, max(0, needed - len(samples)))), grid.hop)


def cut_chunks(samples: Samples, grid: Grid, seconds: float) -> Iterator[Chunk]:
    """Yield overlapping chunks of at most `seconds`, whose kept frames are together those of `grid`."""
    count, longest = grid.count_frames(len(samples)), max(1, int(seconds / grid.hop_seconds) - 1)
    if count <= longest:
        yield Chunk(samples, grid.rate, slice(0, count), True)
        return
    context = round(CONTEXT * longest)
    pieces = -(-count // (longest - 2 * context))
    for first, stop in pairwise(count * index // pieces for index in range(pieces + 1)):
        start, end = max(0, first - context), min(count, stop + context)
        with_context = samples[start * grid.hop : (end - 1) * grid.hop + grid.window]
        yield Chunk(with_context, grid.rate, slice(first - start, stop - start), stop == count)


def normalise_level(samples: Floats, hop: int) -> Floats:
    """Scale samples so that their loud frames have the standard level."""
    whole = len(samples) // hop * hop
    powers = np.asarray(np.mean(samples[:whole].reshape(-1, hop) ** 2, axis=1, dtype=np.float64))
    gain = LEVEL / np.sqrt(max(average_loud_power(powers), 1.0))  # never from below one bit
    return np.asarray(samples * float(gain))


class Design(BaseModel):
    """An encoder's shape, as its config.json gives it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    depth: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    sampling_rate: int = Field(16000, ge=4000, le=192000)

    @property
    @abstractmethod
    def window(self) -> int:
        """The samples behind one frame."""

    @property
    @abstractmethod
    def hop(self) -> int:
        """The samples from one frame to the next."""

    @property
    def grid(self) -> Grid:
        """Where its frames lie at its own rate.

        The times are rounded up, since a grid cuts them to whole samples.
        """
        rate, samples = self.sampling_rate, (max(self.window, self.hop), self.hop)
        return Grid(rate, *(-(-count * HTK_UNITS // rate) / HTK_UNITS for count in samples))

    @property
    def longest(self) -> float:
        """The most seconds that it can take at once."""
        return inf

    @property
    def standardises(self) -> bool:
        """Whether it was trained on audio of zero mean and unit variance."""
        return False

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be divided among {self.heads} heads")
        if self.grid.hop_seconds < 0.001:
            raise ValueError(f"its frames are {self.hop} samples apart, and the least is a millisecond")
        return self


class WhisperDesign(Design):
    depth: PositiveInt = Field(validation_alias="encoder_layers")
    width: PositiveInt = Field(validation_alias="d_model")
    heads: PositiveInt = Field(6, validation_alias="encoder_attention_heads")
    activation_function: Literal["gelu", "relu", "silu"] = "gelu"
    max_source_positions: int = Field(1500, ge=2)
    num_mel_bins: PositiveInt = 80
    feature_size: PositiveInt | None = None
    n_fft: int = Field(400, ge=2)
    hop_length: PositiveInt = 160

    @property
    def window(self) -> int:
        return self.n_fft

    @property
    def hop(self) -> int:
        return 2 * self.hop_length  # the second convolution's stride

    @property
    def longest(self) -> float:
        return self.max_source_positions * self.grid.hop_seconds

    @model_validator(mode="after")
    def _check_spectrum(self) -> Self:
        if self.feature_size not in (None, self.num_mel_bins):
            raise ValueError(f"feature_size is {self.feature_size}, but num_mel_bins {self.num_mel_bins}")
        return self


class Wav2VecDesign(Design):
    depth: PositiveInt = Field(validation_alias="num_hidden_layers")
    width: PositiveInt = Field(validation_alias="hidden_size")
    heads: PositiveInt = Field(12, validation_alias="num_attention_heads")
    conv_kernel: tuple[PositiveInt, ...] = (10, 3, 3, 3, 3, 2, 2)
    conv_stride: tuple[PositiveInt, ...] = (5, 2, 2, 2, 2, 2, 2)
    adapter_attn_dim: PositiveInt | None = None
    feature_size: Literal[1] = 1  # it hears the waveform
    do_normalize: bool | None = True

    @property
    def window(self) -> int:
        """The convolutions' receptive field."""
        return 1 + sum((size - 1) * prod(self.conv_stride[:at]) for at, size in enumerate(self.conv_kernel))

    @property
    def hop(self) -> int:
        return prod(self.conv_stride)

    @property
    def standardises(self) -> bool:
        return bool(self.do_normalize)

    @model_validator(mode="after")
    def _check_strides(self) -> Self:
        if len(self.conv_kernel) != len(self.conv_stride):
            raise ValueError("conv_kernel and conv_stride differ in length")
        return self


# By model_type. XLS-R and MMS are of the type wav2vec2.
DESIGNS: dict[str, type[Design]] = {
    "whisper": WhisperDesign,
    **dict.fromkeys(["wav2vec2", "hubert", "wavlm"], Wav2VecDesign),
}


def fetch_file(model: str, name: str, revision: str | None) -> Path | None:
    """Download one file of a model from the hub. Return None if the model has no such file.

    What was fetched once is used without asking the hub, so results do not change under a user.
    """
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None and re.fullmatch("[0-9a-f]{40}", revision or ""):
            return None  # it is known to be absent, and a commit never gains a file
        get_runtime().progress.say(f"Fetching {name} of {model}")
        return Path(hf_hub_download(model, name, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError as error:
        raise InputError(
            f"{model} is gated. Ask for access on its page on the Hugging Face hub, then {LOG_IN}."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(
            f"{model}: not a folder, and the Hugging Face hub shows no such model. Check the name. "
            f"If it is private, {LOG_IN}."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{model}: the Hugging Face hub has no revision '{revision}' of it.") from error
    except Exception as error:  # those of the client's transports have no base in common
        if isinstance(error.__cause__, errors.HfHubHTTPError) and error.__cause__.response.status_code == 404:
            return None  # a mirror answers without the hub's own error code
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{model}: the download of {name} from the Hugging Face hub failed ({cause}). "
            "Check the connection and try again, or download the model elsewhere and name its folder."
        ) from error


@dataclass(frozen=True)
class Checkpoint:
    """One pretrained model, in a folder or on the hub. Its files are fetched when they are first needed."""

    name: str  # as the user gave it
    folder: Path
    revision: str | None = None  # the hub's commit; a folder has none

    @cached_property
    def config(self) -> dict[str, Any]:
        return _read_json(self._require_file(CONFIG))

    @property
    def family(self) -> str:
        return str(self.config.get("model_type"))

    @cached_property
    def design(self) -> Design:
        if self.family not in DESIGNS:
            raise InputError(
                f"{self.name}: its model_type is {self.family}. Expected one of {', '.join(DESIGNS)}."
            )
        if self.config.get("quantization_config"):
            raise InputError(f"{self.name}: its weights are quantised. Name the model that it was made from.")
        if (self.folder / LORA).is_file():
            raise InputError(
                f"{self.name}: the adapter of {LORA} would be left out. Merge it into the weights with "
                "PEFT's `merge_and_unload`, and save the model in a new folder."
            )
        try:
            return DESIGNS[self.family].model_validate(self.config | self._read_preprocessing())
        except ValidationError as error:
            faults = "; ".join(
                ": ".join([*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")])
                for fault in error.errors()
            )
            raise InputError(f"{self.name}: its configuration cannot be used ({faults}).") from error

    @cached_property
    def weights(self) -> list[Path]:
        """The file of weights, or its shards."""
        if whole := self._find_file(WEIGHTS):
            return [whole]
        if not (index := self._find_file(SHARDS)):
            raise self._make_weights_error()
        shards = _read_json(index).get("weight_map")
        names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
        if not names or not all(re.fullmatch(rf"{WORD}\.safetensors", name) for name in names):
            raise InputError(f"{index}: its weight_map must name safetensors files beside it.")
        return list(map(self._require_file, names))

    @property
    def sha256(self) -> str:
        """The digest of the weights, as the hub shows it. For shards it is that of their digests, joined."""
        digests = [_compute_sha256(path, *_get_stamp(path)) for path in self.weights]
        return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()

    def _read_preprocessing(self) -> dict[str, Any]:
        """Read the feature extractor's settings.

        The defaults are OpenAI's, so its models need no more files.
        """
        settings = _find_preprocessing(self.folder)
        if settings is None and self.revision and not self.name.startswith("openai/whisper-"):
            for name in (PROCESSOR, PREPROCESSOR):
                fetch_file(self.name, name, self.revision)
            settings = _find_preprocessing(self.folder)
        if settings is None and self.family != "whisper":
            raise InputError(
                f"{self.name}: it has no {PREPROCESSOR}, which says what audio the model expects. Save it "
                "beside the model with `AutoFeatureExtractor.from_pretrained(NAME).save_pretrained(FOLDER)`."
            )
        return settings or {}

    def _find_file(self, name: str) -> Path | None:
        if self.revision:
            return fetch_file(self.name, name, self.revision)
        return self.folder / name if (self.folder / name).is_file() else None

    def _require_file(self, name: str) -> Path:
        if not (path := self._find_file(name)):
            raise InputError(f"{self.name}: it has no {name}.")
        return path

    def _make_weights_error(self) -> InputError:
        message = (
            f"{self.name}: it has no {WEIGHTS}. Weights in other formats can run code, so they are not read. "
            "Convert them: save the model and its feature extractor with Transformers' `save_pretrained`."
        )
        if self.revision:
            message += (
                f" Or look under https://huggingface.co/{self.name}/discussions for the pull request "
                '"Adding `safetensors` variant of this model", and set `revision: refs/pr/N` to its number.'
            )
        return InputError(message)


def require_extra() -> None:
    """Refuse to go on unless PyTorch and the other packages for encoders are installed."""
    if missing := [package for package in EXTRA if find_spec(package) is None]:
        raise InputError(
            f"Features of the kind ENCODER need {', '.join(missing)}. In the htkwrap folder, run "
            '`make recipe=encoder_emodb`, or pip install ".[encoder]"'
        )


def locate_checkpoint(model: str, revision: str | None) -> Checkpoint:
    """Find a model in a folder or on the hub. Its weights are fetched only when they are first needed."""
    require_extra()
    if Path(model).is_dir():
        return Checkpoint(model, Path(model).absolute())
    if not re.fullmatch(f"{WORD}/{WORD}", model):
        raise InputError(f"{model}: neither a folder nor a name on the hub, such as openai/whisper-small.")
    if revision is not None and not re.fullmatch(f"{WORD}(/{WORD})*", revision):
        raise InputError(f"{model}: the revision '{revision}' is not a commit, tag or branch.")
    return _locate_on_hub(model, revision)


def find_moved_folder(recorded: str, sha256: str | None, near: Path) -> Path | None:
    """Find the folder with these weights.

    It looks where the folder was, and then for any end of that path from `near` or above it.
    """
    parts = PureWindowsPath(recorded).parts  # which reads the paths of every system
    starts = [Path(os.path.abspath(near)), near.resolve()]  # noqa: PTH100 (a link may lead out of the project)
    homes = [home for start in starts for home in (start, *start.parents)]
    candidates = [home.joinpath(*parts[first:]) for first in range(len(parts) + 1) for home in homes]
    for folder in dict.fromkeys([Path(recorded).absolute(), *candidates]):
        with suppress(InputError, OSError):
            if (folder / CONFIG).is_file() and Checkpoint(recorded, folder).sha256 == sha256:
                return folder
    return None


@cache
def _locate_on_hub(model: str, revision: str | None) -> Checkpoint:
    if not (config := fetch_file(model, CONFIG, revision)):
        raise InputError(f"{model}: not a folder, and the Hugging Face hub has no {CONFIG} for that name.")
    return Checkpoint(model, config.parent, config.parent.name)  # the hub's cache names folders by commit


def _find_preprocessing(folder: Path) -> dict[str, Any] | None:
    """Look for the feature extractor's settings in Transformers' order.

    Since version 5, a processor holds them.
    """
    if (folder / PROCESSOR).is_file():
        processor = _read_json(folder / PROCESSOR)
        if isinstance(nested := processor.get("feature_extractor", processor.get("audio_processor")), dict):
            return nested
    return _read_json(folder / PREPROCESSOR) if (folder / PREPROCESSOR).is_file() else None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not readable as a model's configuration ({error}).") from error


def _get_stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


@cache
def _compute_sha256(path: Path, *status: int) -> str:
    """Digest a file.

    That takes longer than a prediction, so the digest stays in the cache until the file is touched.
    """

    def compute() -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    try:
        return Cache.default().data("weights", [str(path), status], compute, "sha256").hex()
    except HtkwrapError:  # predicting needs no cache that can be written
        return compute().hex()
