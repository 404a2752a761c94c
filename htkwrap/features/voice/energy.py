"""How loud each frame is, which frames are speech, and where syllables peak."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d, uniform_filter1d

from htkwrap.arrays import Floats, Mask
from htkwrap.audio import Samples
from htkwrap.kernels.compiled import kernel
from htkwrap.timing import Grid

DIGITAL_SILENCE = -10.0  # dB: about the noise of rounding to whole samples, and the lowest level

NEARBY = 1001  # frames, or ten seconds: long enough to hold both a pause and a vowel
STEADY = 7  # frames over which a level must hold to count as the background or the peak
SHORTEST_PAUSE = 15  # frames: a shorter gap is the closure of a stop
SHORTEST_SOUND = 5  # frames: a shorter sound is a click
SHARE = 0.12  # of the way from the background up to the peak, where speech begins
CLEARANCE = 2.0  # dB above the background, at least
SPEECH_RANGE = 35.0  # dB below the peak, at most

SMOOTHING_SECONDS = 0.012
DIP = 1.0  # dB: the least fall between two syllables
VOWEL_RANGE = 30.0  # dB from the loudest vowel nearby down to the weakest


def frame_levels(samples: Samples, grid: Grid) -> Floats:
    """Each frame's power in dB above one step of a 16-bit sample, never under `DIGITAL_SILENCE`."""
    power = np.empty(grid.count(len(samples)), np.float32)
    _variances(np.require(samples, np.int16, ["C", "W"]), grid.hop, grid.window, power)
    return np.asarray(10 * np.log10(power.clip(min=1e-9))).clip(min=DIGITAL_SILENCE)


@kernel
def _variances(samples: Samples, hop: int, width: int, variances: Floats) -> None:
    for frame in range(len(variances)):
        source, total, squares = samples[frame * hop : frame * hop + width], 0, 0
        for n in range(width):
            total += source[n]
            squares += source[n] * source[n]
        variances[frame] = (squares - total * total / width) / width


def speech_mask(levels: Floats) -> Mask:
    """Which frames are speech, given their levels in dB, about 10 ms apart.

    The threshold lies between the background and the peak of the surrounding seconds, so it follows
    gain and noise. A sound that never changes in level is background.
    """
    steady = uniform_filter1d(levels, STEADY)
    peak = maximum_filter1d(steady, NEARBY)
    # Digital silence is an editor's padding and says nothing about the noise in the recording.
    padding = minimum_filter1d(levels, 2 * STEADY + 1) <= DIGITAL_SILENCE
    background = minimum_filter1d(np.where(padding, peak, steady), NEARBY)
    contrast = peak - background
    rise = np.maximum(SHARE * contrast, contrast - SPEECH_RANGE).clip(min=CLEARANCE)
    loud: Mask = levels > background + rise
    if padding.any() and not loud.any():  # a steady sound with nothing but the padding to stand out from
        loud = levels > DIGITAL_SILENCE
    return _without_runs_under(SHORTEST_SOUND, _bridged(loud))


def _bridged(loud: Mask) -> Mask:
    margin = np.ones(SHORTEST_PAUSE, bool)  # a gap at either end is a pause
    margined = np.concatenate([margin, ~loud, margin])
    return ~_without_runs_under(SHORTEST_PAUSE, margined)[SHORTEST_PAUSE:-SHORTEST_PAUSE]


def _without_runs_under(length: int, mask: Mask) -> Mask:
    return np.asarray(maximum_filter1d(minimum_filter1d(mask, length), length))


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
