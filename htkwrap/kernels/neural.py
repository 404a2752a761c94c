"""Runs the layers of a small neural network, with a unit in each lane.

On a few seconds of audio, NumPy spends more on its calls than on their arithmetic.
"""

import numpy as np

from htkwrap.core.arrays import Floats
from htkwrap.kernels.compiled import inlined, kernel
from htkwrap.kernels.elementary import BLOCK, TILE, allocate, exp, multiply_tile
from htkwrap.kernels.vectors import Vector, absolute, element, load_pair, maximum, store, where

GATES = 4  # of an LSTM, in PyTorch's order: input, forget, candidate and output


def pack_weights(weights: Floats) -> Floats:
    """Arrange (inputs, units) as (units / BLOCK, inputs, BLOCK), the order in which they are read."""
    return _align(weights.reshape(len(weights), -1, BLOCK).transpose(1, 0, 2))


def pack_recurrent_weights(weights: Floats) -> Floats:
    """Arrange an LSTM's (units, GATES * units) as (units / BLOCK, units, GATES, BLOCK)."""
    return _align(weights.reshape(len(weights), GATES, -1, BLOCK).transpose(2, 0, 1, 3))


def _align(array: Floats) -> Floats:
    aligned = allocate(array.size).reshape(array.shape)
    aligned[:] = array
    return aligned


@kernel
def apply_dense(inputs: Floats, first: int, weights: Floats, bias: Floats, floor: float) -> Floats:
    """Compute `maximum(inputs[:, first:] @ weights + bias, floor)`, for as many columns as have weights.

    The `weights` come from `pack_weights`. A `floor` of 0 makes the units rectified.
    """
    (count, stride), (panels, width, _) = inputs.shape, weights.shape
    outputs, sums = np.empty((count, panels * BLOCK), np.float32), allocate(TILE * BLOCK)
    flat, starts = inputs.ravel(), np.empty(TILE, np.int64)
    for panel in range(panels):
        for top in range(0, count, TILE):
            for row in range(TILE):  # spare rows repeat the last
                starts[row] = min(top + row, count - 1) * stride + first
            multiply_tile(flat, starts, 0, width, weights[panel].ravel(), sums)
            for row in range(min(TILE, count - top)):
                units = load_pair(sums, row * BLOCK) + load_pair(bias, panel * BLOCK)
                store(outputs, ((top + row) * panels + panel) * BLOCK, maximum(units, floor))
    return outputs


@kernel
def run_lstm(gates: Floats, weights: Floats) -> Floats:
    """Run an LSTM from rest, and return its output at each step, as (steps, units).

    `gates` is (steps, GATES * units): what the input and the bias add to each gate. The `weights` come from
    `pack_recurrent_weights`.
    """
    steps, units = len(gates), weights.shape[1]
    outputs, cells = np.zeros((1 + steps, units), np.float32), np.zeros(units, np.float32)
    for step in range(steps):
        for first in range(0, units, BLOCK):
            at = step * GATES * units + first
            write, keep = load_pair(gates, at), load_pair(gates, at + units)
            candidate, read = load_pair(gates, at + 2 * units), load_pair(gates, at + 3 * units)
            for source in range(units):
                previous = element(outputs, step * units + source)
                at = (first * units + source * BLOCK) * GATES
                write += load_pair(weights, at) * previous
                keep += load_pair(weights, at + BLOCK) * previous
                candidate += load_pair(weights, at + 2 * BLOCK) * previous
                read += load_pair(weights, at + 3 * BLOCK) * previous
            cell = _logistic(keep) * load_pair(cells, first) + _logistic(write) * _tanh(candidate)
            store(cells, first, cell)
            store(outputs, (step + 1) * units + first, _logistic(read) * _tanh(cell))
    return outputs[1:]


@inlined
def _logistic(x: Vector) -> Vector:
    lesser = exp(0.0 - absolute(x))
    return where(x > 0.0, 1.0, lesser) / (1.0 + lesser)


@inlined
def _tanh(x: Vector) -> Vector:
    return _logistic(x * 2.0) * 2.0 - 1.0
