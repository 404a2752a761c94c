"""From samples to filter banks and cepstra, with a frame in each lane.

Buffers hold one vector for each sample, bin or channel, so every step is plain arithmetic on vectors.
"""

from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Floats, Ints
from htkwrap.audio import Samples
from htkwrap.kernels.compiled import internal, kernel
from htkwrap.kernels.elementary import buffer, log, padded
from htkwrap.kernels.fourier import Transform, fft, magnitudes
from htkwrap.kernels.vectors import LANES, element, load, maximum, single, store, transpose


class Analysis(NamedTuple):
    """A coding as the kernels take it, for an FFT of `size` samples."""

    hop: int
    window: Floats
    emphasis: float
    zero_mean: bool
    power: bool
    transform: Transform
    filters: Floats  # (channels, size / 2)
    bands: Ints  # (channels, 2): each filter's first bin, and the one after its last
    cosines: Floats  # (cepstra, channels); no rows for a filter bank
    linear: bool  # the filters' outputs stay as they are, and get no logarithm


@kernel
def analyse(samples: Samples, count: int, analysis: Analysis) -> tuple[Floats, Floats]:
    """The static features of `count` frames, and their raw energies. `samples` fill at least one vector."""
    hop, window, _, _, power, transform, filters, bands, cosines, linear = analysis
    (channels, bins), size = filters.shape, len(cosines) or len(filters)
    statics, energies = np.empty((count, size), np.float32), np.empty(padded(count), np.float32)
    frames, spectrum = buffer(max(padded(len(window)), bins + 1) * LANES), buffer(4 * bins * LANES)
    logs, cepstra, starts = buffer(channels * LANES), buffer(size * LANES), np.empty(LANES, np.int64)
    for first in range(0, count, LANES):
        for lane in range(LANES):  # spare lanes repeat the last frame
            starts[lane] = min(first + lane, count - 1) * hop
        for j in range(0, len(window), LANES):
            at = max(0, min(j, len(window) - LANES))
            transpose(samples, starts, 0, at, frames, at * LANES, LANES)
        _window(frames, analysis, spectrum, energies, first)
        fft(spectrum, transform)
        magnitudes(spectrum, transform.roots, power, frames)
        for channel in range(channels):
            total = single(0.0)
            for k in range(bands[channel, 0], bands[channel, 1]):
                total += load(frames, k * LANES) * element(filters, channel * bins + k)
            store(logs, channel * LANES, total if linear else log(maximum(total, 1.0)))
        for n in range(len(cosines)):
            total = single(0.0)
            for channel in range(channels):
                total += load(logs, channel * LANES) * cosines[n, channel]
            store(cepstra, n * LANES, total)
        result = cepstra if len(cosines) else logs
        for lane in range(min(LANES, count - first)):
            for d in range(size):
                statics[first + lane, d] = element(result, d * LANES + lane)
    return statics, energies[:count]


@internal
def _window(frames: Floats, analysis: Analysis, spectrum: Floats, energies: Floats, first: int) -> None:
    """Pre-emphasised and tapered, in the transform's order."""
    _, window, emphasis, zero_mean, _, (places, _, _), _, _, _, _ = analysis
    mean = energy = single(0.0)
    if zero_mean:
        for j in range(len(window)):
            mean += load(frames, j * LANES)
        mean = mean / len(window)
    before = load(frames, 0) - mean
    for j in range(len(window)):
        sample = load(frames, j * LANES) - mean
        energy += sample * sample
        store(spectrum, element(places, j), (sample - before * emphasis) * window[j])
        before = sample
    for j in range(len(window), len(places)):
        store(spectrum, element(places, j), single(0.0))
    store(energies, first, energy)


@kernel
def subtract_mean(statics: Floats) -> None:
    count, size = statics.shape
    means = np.zeros(size)
    for t in range(count):
        for d in range(size):
            means[d] += statics[t, d] / count
    for t in range(count):
        for d in range(size):
            statics[t, d] -= np.float32(means[d])


@kernel
def with_deltas(statics: Floats, orders: int) -> Floats:
    """Appends `orders` regressions over two frames each side, each of the one before, with edges repeated."""
    count, size = statics.shape
    width = padded(size)
    blocks = np.zeros((1 + orders, count, width), np.float32)
    for t in range(count):
        for d in range(size):
            blocks[0, t, d] = statics[t, d]
    for order in range(orders):
        for t in range(count):
            for d in range(0, width, LANES):
                at = order * count * width + d
                near = load(blocks, at + min(t + 1, count - 1) * width) - load(
                    blocks, at + max(t - 1, 0) * width
                )
                far = load(blocks, at + min(t + 2, count - 1) * width) - load(
                    blocks, at + max(t - 2, 0) * width
                )
                store(blocks, at + (count + t) * width, (near + far * 2.0) * 0.1)
    # Written in order, what a vector spills past a block is overwritten by the next.
    frames = np.empty(count * (1 + orders) * size + LANES, np.float32)
    for t in range(count):
        for order in range(1 + orders):
            for d in range(0, size, LANES):
                store(
                    frames,
                    (t * (1 + orders) + order) * size + d,
                    load(blocks, (order * count + t) * width + d),
                )
    return frames[: len(frames) - LANES].reshape((count, (1 + orders) * size))
