"""What stands out from a recording's background, and whether it is a mere tone. Neither depends on level."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from htkwrap.arrays import Floats, Mask
from htkwrap.audio.silero import CHUNK

BINS = slice(3, 218)  # 47 to 3400 Hz, which a telephone has too
POOL = 8  # chunks over which the background is averaged
LASTING = 8  # pools to either side: what stays for four seconds is background
SHORTEST = 40  # chunks: less may be one word, which shows no background
# A background is the least of many averages, so steady noise itself lies at about three times it.
AUDIBLE, PARTIAL = 5.0, 15.0  # times the background: in the mean of all bins, and in one bin
RANGE = 10 ** (-35 / 10)  # of the power of the loudest chunk within a second
STEADY = 0.97  # how alike spectra two chunks apart are in shape and level, from 0 to 1
PURE = 0.9  # the share of a spectrum's magnitude around its highest peak

_WINDOW = np.hanning(2 * CHUNK).astype(np.float32)  # a spectrum spans two chunks
_BINS = np.arange(BINS.start, BINS.stop)
_NEAR = (np.abs(_BINS - _BINS[:, None]) <= 4).astype(np.float32)  # for each bin, those around it


class Sounds(NamedTuple):
    """For each chunk."""

    audible: Mask
    tonal: Mask  # audible, and either a single sine or unchanging, as no voice is for long


def find_sounds(wave: Floats) -> Sounds:
    """Of whole chunks at 16 kHz, on the 16-bit scale."""
    from scipy.fft import rfft

    margin = np.zeros(CHUNK // 2, wave.dtype)
    frames = sliding_window_view(np.concatenate([margin, wave, margin]), 2 * CHUNK)[::CHUNK]
    power = np.abs(rfft(frames * _WINDOW)[:, BINS]) ** 2
    excess, total = power / _background(power), power.sum(axis=1)
    audible = (excess.mean(axis=1) > AUDIBLE) & (total > RANGE * nearby_maximum(total, 31))
    return Sounds(audible, audible & _is_tonal(power * (excess > PARTIAL)))


def _is_tonal(power: Floats) -> Mask:
    partials = np.sqrt(power) * (power > power.max(axis=1, keepdims=True) / 1000)
    tonal = np.vecdot(partials, _NEAR[partials.argmax(axis=1)]) > PURE * partials.sum(axis=1)
    energy = np.vecdot(partials, partials)
    steady = 2 * np.vecdot(partials[2:], partials[:-2]) > STEADY * (energy[2:] + energy[:-2])
    tonal[2:] |= steady
    tonal[:-2] |= steady
    return np.asarray(tonal)


def nearby_maximum(values: Floats | Mask, reach: int) -> Floats:
    """Over `reach` rows to either side."""
    padded, covered = values[np.arange(-reach, len(values) + reach).clip(0, len(values) - 1)], 1
    while step := min(covered, 2 * reach + 1 - covered):
        padded, covered = np.maximum(padded[step:], padded[:-step]), covered + step
    return np.asarray(padded)


def _background(power: Floats) -> Floats:
    """(chunks, bins). A running minimum and then a running maximum, which keeps a step in level sharp."""
    rounding = _WINDOW @ _WINDOW / 12
    if len(power) < SHORTEST:
        return np.full_like(power, rounding)
    whole = np.concatenate([power, power[-2 : -2 - -len(power) % POOL : -1]])
    pooled = whole.reshape(-1, POOL, power.shape[1]).mean(axis=1)
    lasting = nearby_maximum(-nearby_maximum(-pooled, LASTING), LASTING + 1)
    return np.asarray(lasting.clip(min=rounding).repeat(POOL, axis=0)[: len(power)])
