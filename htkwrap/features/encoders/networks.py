"""From pieces of audio to frames, on a GPU or on threads. This runs in a process of its own."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import torch
from safetensors import SafetensorError
from torch.nn.functional import layer_norm

from htkwrap.arrays import Arrays, Floats
from htkwrap.errors import InputError
from htkwrap.features.encoders.checkpoint import Checkpoint
from htkwrap.features.encoders.design import WhisperDesign
from htkwrap.features.encoders.products import Arithmetic
from htkwrap.features.encoders.whisper import Whisper

if TYPE_CHECKING:
    from htkwrap.features.encoders.wav2vec import Wav2Vec

_loaded: dict[str, "Whisper | Wav2Vec"] = {}  # only the latest


def encode(
    checkpoint: Checkpoint,
    layers: Sequence[int],
    device: str,
    precision: str,
    batches: list[list[Floats]],
    threads: int,
) -> list[Arrays]:
    """For each piece of audio at the encoder's rate, the normalised `layers` averaged in two ways.

    `frames` (frames, width) is their mean, as float16; `means` (layers, width) is each one's over time.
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
            return [each for batch in pool.map(partial(_run, network, layers), batches) for each in batch]
    except (KeyError, SafetensorError) as error:
        raise InputError(
            f"{checkpoint.folder}: the weights are damaged, or not those that config.json describes "
            f"({error})."
        ) from error


def _load(checkpoint: Checkpoint, depth: int, arithmetic: Arithmetic) -> "Whisper | Wav2Vec":
    try:
        torch.zeros(1, device=arithmetic.device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"device: PyTorch cannot use {arithmetic.device} here. Choose cpu, or auto."
        ) from error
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
