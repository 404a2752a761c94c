"""Syllable nuclei: voiced peaks of loudness in the band of the vowels' first two formants."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from htkwrap.arrays import Floats, Mask
from htkwrap.features.voice.energy import NEARBY
from htkwrap.kernels.compiled import kernel
from htkwrap.timing import Grid

SMOOTHING_SECONDS = 0.012
DIP = 1.0  # dB: the least fall between two syllables
VOWEL_RANGE = 30.0  # dB from the loudest vowel nearby down to the weakest


def nuclei(levels: Floats, voiced: Mask, grid: Grid) -> Mask:
    """True in the frames at which syllables peak, given their levels in the vowels' band."""
    smooth = gaussian_filter1d(levels, SMOOTHING_SECONDS / grid.period)
    eligible = maximum_filter1d(voiced, 3) & (smooth > maximum_filter1d(smooth, NEARBY) - VOWEL_RANGE)
    return np.asarray(_peaks(smooth, DIP) & eligible)


@kernel
def _peaks(values: Floats, dip: float) -> Mask:
    """The maxima that a fall of at least `dip` parts from their neighbours, and from the start."""
    found = np.zeros(len(values), np.bool_)
    extreme, rising = 0, False
    for index in range(len(values)):
        onward = values[index] - values[extreme] if rising else values[extreme] - values[index]
        if onward > 0:
            extreme = index
        elif onward <= -dip:
            found[extreme] = rising
            extreme, rising = index, not rising
    if rising:
        found[extreme] = True
    return found
