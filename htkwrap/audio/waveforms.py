"""Audio that a caller holds as an array."""

import io
import wave

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.audio import FULL_SCALE, Samples, convert
from htkwrap.audio.recordings import InMemory
from htkwrap.core.errors import InputError

RATES = range(8000, 384_001)


def as_samples(samples: ArrayLike, rate: int) -> Samples:
    """Mono floats from -1 to 1, or 16-bit integers, as the 16-bit samples that are analysed."""
    array = np.asarray(samples)
    if rate not in RATES:
        raise InputError(f"rate is {rate!r}: expected whole Hz, from {RATES[0]} to {RATES[-1]}.")
    if array.ndim != 1 or not array.size:
        raise InputError(f"samples have the shape {array.shape}: expected one channel, as (samples,).")
    if array.dtype == np.int16:
        return np.ascontiguousarray(array)
    if array.dtype.kind != "f":
        raise InputError(f"samples are of type {array.dtype}: expected floats from -1 to 1, or int16.")
    if not np.isfinite(array).all():
        raise InputError(f"sample {np.isfinite(array).argmin()} is not finite.")
    if np.mean(np.abs(array) > 1.2) > 0.001:
        raise InputError(f"samples reach {np.abs(array).max():g}: scale them to lie within -1 and 1.")
    return convert(array.astype(np.float32) * FULL_SCALE, rate, rate)


def as_file(samples: ArrayLike, rate: int, name: str) -> InMemory:
    """So that an array is read as any recording is."""
    try:
        checked = as_samples(samples, rate)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, int(rate), len(checked), "NONE", ""))
        file.writeframes(checked.data)
    return InMemory.of(name, content.getvalue())
