"""Runs an encoder in PyTorch, on a GPU or on threads. This is imported only in a process of its own."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import layer_norm

from htkwrap.core.arrays import Arrays, Floats
from htkwrap.core.errors import DeviceError, HtkwrapError, InputError
from htkwrap.features.encoders.checkpoint import Checkpoint, WhisperDesign

if TYPE_CHECKING:
    from htkwrap.features.encoders.wav2vec import Wav2Vec

# Without AVX-512's own instruction, two products of bytes are summed in 16 bits. So weights have only seven.
LARGEST_WEIGHT = 63

HIGHEST_HZ = 8000  # of Transformers' mel filters, whatever the rate
# A matrix product rounds by its shape. With always this many rows, no frame depends on its neighbours.
BLOCK = 256

_loaded: dict[str, "Whisper | Wav2Vec"] = {}  # only the latest


class Arithmetic(NamedTuple):
    """The device and the type of number in which an encoder multiplies."""

    device: torch.device
    dtype: torch.dtype
    in_bytes: bool = False

    @classmethod
    def choose(cls, device: str, precision: str) -> "Arithmetic":
        """Choose a narrow type only where the machine has instructions for it. Elsewhere it is slower."""
        if device.startswith("cuda"):
            has_bfloat16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported(
                including_emulation=False
            )
        else:
            has_bfloat16 = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
        dtype = torch.bfloat16 if has_bfloat16 and precision != "float32" else torch.float32
        in_bytes = (
            device == "cpu" and precision == "int8" and has_byte_instructions() and can_multiply_bytes()
        )
        return cls(torch.device(device), dtype, in_bytes)


def has_byte_instructions() -> bool:
    """Tell whether the processor multiplies 8-bit integers quickly."""
    return bool(torch.cpu.get_capabilities().get("avx2", False))


@cache
def can_multiply_bytes() -> bool:
    """Try a small product. Its operators are private to PyTorch, so any version may drop or change them."""
    weight = torch.linspace(-1, 1, 32 * 64).reshape(32, 64)
    bias = torch.ones(32)
    try:
        product = QuantisedLayer(weight, bias)(weight)
        return bool(torch.allclose(product, functional.linear(weight, weight, bias), atol=0.5))
    except (AttributeError, RuntimeError, TypeError):
        return False


class LinearLayer:
    """Multiplies frames by a matrix of weights, and adds a bias."""

    def __init__(self, weight: Tensor, bias: Tensor, arithmetic: Arithmetic) -> None:
        self.weight, self.bias = (
            tensor.to(arithmetic.device, arithmetic.dtype, copy=True) for tensor in (weight, bias)
        )

    def __call__(self, rows: Tensor) -> Tensor:
        return functional.linear(rows.to(self.weight.dtype), self.weight, self.bias)


class QuantisedLayer:
    """A linear layer that multiplies in 8-bit integers.

    Each row and each output has its own scale, so no frame depends on its neighbours.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        weight, self.bias = weight.to(torch.float32, copy=True), bias.to(torch.float32, copy=True)
        self.scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-12) / LARGEST_WEIGHT
        levels = weight.div_(self.scales[:, None]).round_()
        self.sums, self.zeros = levels.sum(1) * self.scales, torch.zeros(len(weight), dtype=torch.int64)
        self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), [256, weight.shape[1]])

    def __call__(self, rows: Tensor) -> Tensor:
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp(min=1e-6) / 255
        levels = (rows * (1 / step)).add_(0.5 - low / step).to(torch.int16).to(torch.uint8)
        sums: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.weight, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return sums.mul_(step).addcmul_(low, self.sums).add_(self.bias)


class Whisper:
    """Runs Whisper's encoder on audio of any length, up to a given layer.

    Transformers' class insists on 30 s of input and on every layer, and takes seconds to import.
    """

    def __init__(
        self, weights: Sequence[Path], design: WhisperDesign, depth: int, arithmetic: Arithmetic
    ) -> None:
        """Read the first `depth` layers. Sums between layers are in float32, whatever the products are."""
        self.design, self.depth, self.device = design, depth, arithmetic.device
        self.activation = getattr(functional, design.activation_function)
        self.multiple = 32 if arithmetic.in_bytes else BLOCK  # whole numbers do not round
        stored: dict[str, Tensor] = {}
        needed = ("conv", "embed_positions.", *(f"layers.{index}." for index in range(depth)))
        for path in weights:
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    # An encoder that was saved alone has no prefix.
                    if (name := key.rpartition("encoder.")[2]).startswith(needed):
                        stored[name] = file.get_tensor(key)

        def make_layer(*names: str) -> LinearLayer | QuantisedLayer:
            parts = [stored[f"{name}.weight"].flatten(1) for name in names]
            weight = torch.cat(parts) if len(parts) > 1 else parts[0]
            bias = torch.cat([stored.get(f"{name}.bias", parts[0][:, 0] * 0) for name in names])
            if not arithmetic.in_bytes:
                return LinearLayer(weight, bias, arithmetic)
            return (
                QuantisedLayer(weight, bias)
                if names != ("conv1",)
                else LinearLayer(weight, bias, arithmetic._replace(dtype=torch.float32))
            )

        self.products = {name: make_layer(name) for name in ("conv1", "conv2")}
        for layer in (f"layers.{index}" for index in range(depth)):
            self.products[f"{layer}.qkv"] = make_layer(*(f"{layer}.self_attn.{name}_proj" for name in "qkv"))
            self.products |= {
                f"{layer}.{name}": make_layer(f"{layer}.{name}")
                for name in ("self_attn.out_proj", "fc1", "fc2")
            }
        self.weights = {
            name: tensor.to(self.device, torch.float32, copy=True)
            for name, tensor in stored.items()
            if "layer_norm" in name or "positions" in name
        }
        self.filters = torch.from_numpy(make_mel_filters(design)).to(self.device)

    def run_layers(self, pieces: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """Yield, for each layer from the first, each piece's (frames, width).

        The next layer overwrites them.
        """
        embedded = [self._embed(piece) for piece in pieces]
        spans = list(pairwise(accumulate(map(len, embedded), initial=0)))
        hidden = functional.pad(torch.cat(embedded), (0, 0, 0, -spans[-1][1] % self.multiple))
        for index in range(self.depth):
            self._transform(hidden, spans, f"layers.{index}")
            yield [hidden[first:stop] for first, stop in spans]

    def _embed(self, samples: Tensor) -> Tensor:
        fft, hop = self.design.n_fft, self.design.hop_length
        window = torch.hann_window(fft, device=self.device)
        spectrum = torch.stft(samples, fft, hop, window=window, return_complex=True)[:, :-1]
        logs = (self.filters @ (spectrum.real**2 + spectrum.imag**2)).clamp(min=1e-10).log10()
        hidden = ((logs.clamp(min=logs.max() - 8) + 4) / 4).T
        for name, stride in (("conv1", 1), ("conv2", 2)):
            # As a product of fixed shape: a convolution would be compiled anew for every length.
            neighbours = functional.pad(hidden, (0, 0, 1, 1)).unfold(0, 3, stride).flatten(1)
            padded = functional.pad(neighbours, (0, 0, 0, -len(neighbours) % 32))
            hidden = functional.gelu(self.products[name](padded))[: len(neighbours)]
        hidden = hidden[: self.design.max_source_positions]  # a long window has frames beyond the grid's
        return hidden + self.weights["embed_positions.weight"][: len(hidden)]

    def _transform(self, hidden: Tensor, spans: Sequence[tuple[int, int]], layer: str) -> None:
        """Apply one layer in place. Attention stays within each span of rows."""
        normalised = self._normalise(hidden, f"{layer}.self_attn_layer_norm").split(BLOCK)
        projections = torch.cat(list(map(self.products[f"{layer}.qkv"], normalised)))
        heads = projections.view(1, len(hidden), 3, self.design.heads, -1).permute(2, 0, 3, 1, 4)
        attended = torch.zeros_like(hidden, dtype=projections.dtype)
        for first, stop in spans:
            mixed = functional.scaled_dot_product_attention(*heads[:, :, :, first:stop].float())
            attended[first:stop] = mixed[0].transpose(0, 1).flatten(1)
        for block, context in zip(hidden.split(BLOCK), attended.split(BLOCK), strict=True):
            block += self.products[f"{layer}.self_attn.out_proj"](context)
            widened = self.products[f"{layer}.fc1"](self._normalise(block, f"{layer}.final_layer_norm"))
            block += self.products[f"{layer}.fc2"](self.activation(widened))

    def _normalise(self, rows: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(rows, weight.shape, weight, bias)


def make_mel_filters(design: WhisperDesign) -> Floats:
    """Make (filters, bins) of triangles of equal area on Slaney's mel scale.

    That scale is linear up to 1 kHz, which is 15 mel.
    """
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(HIGHEST_HZ / 1000) / step, design.num_mel_bins + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    bins = np.linspace(0, design.sampling_rate // 2, design.n_fft // 2 + 1)
    triangles = [
        np.interp(bins, (low, centre, high), (0, 2 / (high - low), 0))
        for low, centre, high in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    return np.array(triangles, np.float32)


def find_best_device() -> str:
    """Name the fastest device that PyTorch can use."""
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
    """Average the normalised `run_layers` in two ways, for each piece of audio at the encoder's rate.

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
            _loaded[identity] = _load(checkpoint, max(layers), Arithmetic.choose(device, precision))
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
        raise DeviceError(_abridge_error(error)) from error
    wants_bytes = isinstance(network, Whisper) and device == "cpu" and precision == "int8"
    if wants_bytes and has_byte_instructions() and not can_multiply_bytes():
        return arrays, f"PyTorch {torch.__version__} cannot multiply in int8, so floating point is used."
    return arrays, None


def _abridge_error(error: Exception) -> str:
    """Keep an error's first sentence, without the pages of advice on debugging that follow it."""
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
            for number, outputs in enumerate(network.run_layers(pieces), 1)
            if number in layers
        ]
        return [
            {"frames": outputs.mean(0).half().cpu().numpy(), "means": outputs.mean(1).cpu().numpy()}
            for outputs in map(torch.stack, zip(*normalised, strict=True))
        ]
