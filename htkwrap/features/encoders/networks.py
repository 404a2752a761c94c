"""From pieces of audio to frames, on a GPU or on threads. This runs in a process of its own."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import torch
from safetensors import SafetensorError
from torch.nn.functional import layer_norm

from htkwrap.arrays import Arrays, Floats
from htkwrap.errors import DeviceError, HtkwrapError, InputError
from htkwrap.features.encoders.checkpoint import Checkpoint
from htkwrap.features.encoders.design import WhisperDesign
from htkwrap.features.encoders.products import Arithmetic, byte_products_work, has_byte_instructions
from htkwrap.features.encoders.whisper import Whisper

if TYPE_CHECKING:
    from htkwrap.features.encoders.wav2vec import Wav2Vec

_loaded: dict[str, "Whisper | Wav2Vec"] = {}  # only the latest


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def encode(
    checkpoint: Checkpoint,
    layers: Sequence[int],
    device: str,
    precision: str,
    batches: list[list[Floats]],
    threads: int,
) -> tuple[list[Arrays], str | None]:
    """Average the normalised `layers` in two ways, for each piece of audio at the encoder's rate.

    `frames` (frames, width) is their mean, as float16; `means` (layers, width) is each one's over time.
    Returns these arrays, and perhaps a notice for the user.
    """
    # Each batch has one thread, so that sums do not depend on the number of cores.
    torch.set_num_threads(1)
    written = [(path, path.stat().st_mtime_ns) for path in checkpoint.weights]
    identity = repr([checkpoint.config, checkpoint.design, written, max(layers), device, precision])
    try:
        if identity not in _loaded:
            _loaded.clear()
            _loaded[identity] = _load(checkpoint, max(layers), Arithmetic.chosen(device, precision))
        network = _loaded[identity]
        with ThreadPoolExecutor(threads if network.device.type == "cpu" else 1) as pool:
            arrays = [piece for batch in pool.map(partial(_run, network, layers), batches) for piece in batch]
    except (KeyError, SafetensorError) as error:
        raise InputError(
            f"{checkpoint.folder}: the weights are damaged, or not those that config.json describes "
            f"({error})."
        ) from error
    except Exception as error:  # PyTorch's backends have no class of error in common
        if device == "cpu" or isinstance(error, HtkwrapError):
            raise
        raise DeviceError(_first_sentence(error)) from error
    wants_bytes = isinstance(network, Whisper) and device == "cpu" and precision == "int8"
    if wants_bytes and has_byte_instructions() and not byte_products_work():
        return arrays, f"PyTorch {torch.__version__} cannot multiply in int8, so floating point is used."
    return arrays, None


def _first_sentence(error: Exception) -> str:
    """Leave out the pages of advice on debugging that follow it."""
    line = str(error).strip().partition("\n")[0]
    return line.partition(". ")[0].rstrip(".") or type(error).__name__


def _load(checkpoint: Checkpoint, depth: int, arithmetic: Arithmetic) -> "Whisper | Wav2Vec":
    torch.zeros(1, device=arithmetic.device)  # a device that is not there fails before the weights are read
    if isinstance(checkpoint.design, WhisperDesign):
        return Whisper(checkpoint.weights, checkpoint.design, depth, arithmetic)
    from htkwrap.features.encoders.wav2vec import Wav2Vec

    return Wav2Vec(checkpoint, depth, arithmetic.device, arithmetic.dtype)


def _run(network: "Whisper | Wav2Vec", layers: Sequence[int], batch: list[Floats]) -> list[Arrays]:
    with torch.inference_mode():
        pieces = [torch.from_numpy(piece).to(network.device) for piece in batch]
        normalised = [
            [layer_norm(output, output.shape[1:]) for output in outputs]
            for number, outputs in enumerate(network.layers(pieces), 1)
            if number in layers
        ]
        return [
            {"frames": each.mean(0).half().cpu().numpy(), "means": each.mean(1).cpu().numpy()}
            for each in map(torch.stack, zip(*normalised, strict=True))
        ]
