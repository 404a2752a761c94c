"""Whisper's encoder, run on the audio's own length and on many pieces of audio at once.

Transformers' class insists on 30 s of input and on every layer, and takes seconds to import.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from htkwrap.arrays import Floats
from htkwrap.features.encoders.design import WhisperDesign
from htkwrap.features.encoders.products import Arithmetic, ByteProduct, Product

HIGHEST_HZ = 8000  # of Transformers' mel filters, whatever the rate
# A matrix product rounds by its shape. With always this many rows, no frame depends on its neighbours.
BLOCK = 256


class Whisper:
    def __init__(
        self, weights: Sequence[Path], design: WhisperDesign, depth: int, arithmetic: Arithmetic
    ) -> None:
        """Reads the first `depth` layers. Sums between layers are in float32, whatever the products are."""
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

        def product(*names: str) -> Product | ByteProduct:
            parts = [stored[f"{name}.weight"].flatten(1) for name in names]
            weight = torch.cat(parts) if len(parts) > 1 else parts[0]
            bias = torch.cat([stored.get(f"{name}.bias", parts[0][:, 0] * 0) for name in names])
            if not arithmetic.in_bytes:
                return Product(weight, bias, arithmetic)
            return (
                ByteProduct(weight, bias)
                if names != ("conv1",)
                else Product(weight, bias, arithmetic._replace(dtype=torch.float32))
            )

        self.products = {name: product(name) for name in ("conv1", "conv2")}
        for layer in (f"layers.{index}" for index in range(depth)):
            self.products[f"{layer}.qkv"] = product(*(f"{layer}.self_attn.{name}_proj" for name in "qkv"))
            self.products |= {
                f"{layer}.{name}": product(f"{layer}.{name}") for name in ("self_attn.out_proj", "fc1", "fc2")
            }
        self.weights = {
            name: each.to(self.device, torch.float32, copy=True)
            for name, each in stored.items()
            if "layer_norm" in name or "positions" in name
        }
        self.filters = torch.from_numpy(mel_filters(design)).to(self.device)

    def layers(self, pieces: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """For each layer from the first, each piece's (frames, width). The next layer overwrites them."""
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
        """One layer, in place. Attention stays within each span of rows."""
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


def mel_filters(design: WhisperDesign) -> Floats:
    """(filters, bins): triangles of equal area on Slaney's mel scale, linear up to 1 kHz, which is 15 mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(HIGHEST_HZ / 1000) / step, design.num_mel_bins + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    bins = np.linspace(0, design.sampling_rate // 2, design.n_fft // 2 + 1)
    triangles = [
        np.interp(bins, (low, centre, high), (0, 2 / (high - low), 0))
        for low, centre, high in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    return np.array(triangles, np.float32)
