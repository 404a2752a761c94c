"""The strongest peaks of a spectrogram. They outlast coding, gain and noise, and so they identify audio."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from htkwrap.arrays import Floats
from htkwrap.audio.sounds import nearby_maximum

RATE = 4000  # Hz; the loud harmonics of a voice lie below half of this
WINDOW, HOP = 256, 64  # samples
BINS = slice(10, 120)  # 156 to 1875 Hz
LANDMARK = np.dtype([("frame", "<i4"), ("bin", "u1")])
NEARBY = 4  # frames and bins to either side, of which a peak is the highest
RIVALS = 12  # on either side in time, with which a peak is compared
MOST_STRONGER = 10  # of those rivals
_BLOCK = 4096  # frames
_TAPER = np.hanning(WINDOW).astype(np.float32)


def landmarks(wave: NDArray[np.int16] | Floats, rate: int) -> NDArray[np.void]:
    """Of mono samples, as `LANDMARK`s in the order of time; about ten for each second of speech."""
    low = soxr.resample(wave.astype(np.float32, copy=False), rate, RATE, "LQ")
    if len(low) < WINDOW:
        return np.zeros(0, LANDMARK)
    windows = sliding_window_view(low, WINDOW)[::HOP]
    blocks = [_peaks(windows[first : first + _BLOCK], first) for first in range(0, len(windows), _BLOCK)]
    frames, bins, heights = map(np.concatenate, zip(*blocks, strict=True))
    if not len(frames):
        return np.zeros(0, LANDMARK)
    padding = np.zeros(RIVALS, heights.dtype)
    rivals = sliding_window_view(np.concatenate([padding, heights, padding]), 2 * RIVALS + 1)
    strong = (rivals > heights[:, None]).sum(axis=1) <= MOST_STRONGER
    packed = np.empty(strong.sum(), LANDMARK)
    packed["frame"], packed["bin"] = frames[strong], bins[strong]
    return packed


def _peaks(windows: Floats, first: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """The frames, bins and heights of the local maxima."""
    from scipy.fft import rfft

    spectra = np.abs(rfft(windows * _TAPER)[:, BINS])
    highest = nearby_maximum(nearby_maximum(spectra, NEARBY).T, NEARBY).T
    # A hum or a tone is as strong at other times, and its maxima say nothing about the recording.
    floor = np.maximum(2 * spectra.mean(axis=0), spectra.max() / 100)
    frames, bins = np.nonzero((spectra == highest) & (spectra > floor))
    return frames + first, bins, spectra[frames, bins]
