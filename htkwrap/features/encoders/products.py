"""A layer's matrix product, in floating point or in bytes."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# Without AVX-512's own instruction, two products of bytes are summed in 16 bits. So weights have only seven.
LARGEST_WEIGHT = 63


class Arithmetic(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    in_bytes: bool = False

    @classmethod
    def chosen(cls, device: str, precision: str) -> "Arithmetic":
        """Choose a narrow type only where the machine has instructions for it. Elsewhere it is slower."""
        if device.startswith("cuda"):
            has_bfloat16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported(
                including_emulation=False
            )
        else:
            has_bfloat16 = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
        dtype = torch.bfloat16 if has_bfloat16 and precision != "float32" else torch.float32
        in_bytes = (
            device == "cpu" and precision == "int8" and has_byte_instructions() and byte_products_work()
        )
        return cls(torch.device(device), dtype, in_bytes)


def has_byte_instructions() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2", False))


@cache
def byte_products_work() -> bool:
    """Try a small product. Its operators are private to PyTorch, so any version may drop or change them."""
    weight = torch.linspace(-1, 1, 32 * 64).reshape(32, 64)
    bias = torch.ones(32)
    try:
        product = ByteProduct(weight, bias)(weight)
        return bool(torch.allclose(product, functional.linear(weight, weight, bias), atol=0.5))
    except (AttributeError, RuntimeError, TypeError):
        return False


class Product:
    def __init__(self, weight: Tensor, bias: Tensor, arithmetic: Arithmetic) -> None:
        self.weight, self.bias = (
            each.to(arithmetic.device, arithmetic.dtype, copy=True) for each in (weight, bias)
        )

    def __call__(self, rows: Tensor) -> Tensor:
        return functional.linear(rows.to(self.weight.dtype), self.weight, self.bias)


class ByteProduct:
    """Each row and each output has its own scale, so no frame depends on its neighbours."""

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
