"""The loops around the FFT in coding."""

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.data.audio import Samples
from htkwrap.kernels.compiled import f32, kernel, log


@kernel
def window_frames(
    samples: Samples,
    hop: int,
    window: Floats,
    emphasis: float,
    zero_mean: bool,
    frames: Floats,
    energies: Floats,
) -> None:
    """Writes each frame, pre-emphasised and windowed, and its raw energy if `energies` has room for it."""
    size, k = len(window), f32(emphasis)
    for t in range(len(frames)):
        source, frame = samples[t * hop : t * hop + size], frames[t]
        mean = energy = f32(0)
        if zero_mean:
            for j in range(size):
                mean += f32(source[j])
            mean /= f32(size)
        if len(energies):
            for j in range(size):
                energy += (f32(source[j]) - mean) * (f32(source[j]) - mean)
            energies[t] = energy
        frame[0] = (f32(source[0]) - mean) * (f32(1) - k) * window[0]
        later, rest, taper, offset = source[1:], frame[1:], window[1:], mean * (f32(1) - k)
        for j in range(size - 1):
            rest[j] = (f32(later[j]) - k * f32(source[j]) - offset) * taper[j]


@kernel
def log_filter_bank(spectra: Floats, filters: Floats, power: bool, outputs: Floats) -> None:
    """`spectra` has each bin's real and imaginary part side by side; `filters` is (bins, channels)."""
    magnitudes = np.empty((len(spectra), len(filters)), np.float32)
    for t in range(len(spectra)):
        spectrum, row = spectra[t], magnitudes[t]
        for b in range(len(row)):
            square = spectrum[2 * b] * spectrum[2 * b] + spectrum[2 * b + 1] * spectrum[2 * b + 1]
            row[b] = square if power else np.sqrt(square)
    np.dot(magnitudes, filters, outputs)
    flat = outputs.ravel()
    for j in range(len(flat)):
        flat[j] = log(max(flat[j], f32(1)))


@kernel
def with_deltas(statics: Floats, orders: int) -> Floats:
    """Appends `orders` regressions over two frames each side, each of the one before, with edges repeated."""
    count, size = statics.shape
    frames = np.empty((count, size * (1 + orders)), np.float32)
    for t in range(count):
        for d in range(size):
            frames[t, d] = statics[t, d]
    for order in range(orders):
        first = order * size
        for t in range(count):
            back, far_back = frames[max(t - 1, 0), first:], frames[max(t - 2, 0), first:]
            ahead = frames[min(t + 1, count - 1), first:]
            far_ahead = frames[min(t + 2, count - 1), first:]
            delta = frames[t, first + size :]
            for d in range(size):
                delta[d] = (ahead[d] - back[d] + f32(2) * (far_ahead[d] - far_back[d])) * f32(0.1)
    return frames
