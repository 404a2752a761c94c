"""The shape of each frame's spectrum, whatever its level."""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy import fft

from htkwrap.arrays import Floats
from htkwrap.data.audio import Samples
from htkwrap.features.voice.framing import TOP_HZ, frequencies, power_spectra
from htkwrap.timing import Grid

WINDOW_SECONDS = 0.025
BANDS = 26
CEPSTRA = 14
LOWEST_HZ = 50
ROLLOFFS = (0.25, 0.5, 0.75, 0.9)  # shares of the power
TILT_EDGES = (0, 500, 1500, 4000)  # Hz
FLATNESS_EDGES = (0, 500, 1000, 2000, 3500, TOP_HZ)  # the last band exists at 8 kHz too

BAND_NAMES = tuple(f"band{number}" for number in range(1, BANDS + 1))
CEPSTRUM_NAMES = tuple(f"cepstrum{number}" for number in range(1, CEPSTRA + 1))
SHAPE_NAMES = (
    *("centroid", "spread", "entropy", "alpha_ratio", "hammarberg"),
    *(f"rolloff{share * 100:.0f}" for share in ROLLOFFS),
    *(f"tilt{low}" for low in TILT_EDGES[:-1]),
    *(f"flatness{low}" for low in FLATNESS_EDGES[:-1]),
)
SPECTRUM_NAMES = (*BAND_NAMES, *CEPSTRUM_NAMES, *SHAPE_NAMES)


def spectrum_contours(samples: Samples, grid: Grid) -> Floats:
    """(frames, SPECTRUM_NAMES), nearly all logarithms. A band's value is its share of the frame's power."""
    hz = frequencies(grid.rate, WINDOW_SECONDS)
    contours = np.empty((grid.count(len(samples)), len(SPECTRUM_NAMES)), np.float32)
    for block, power in power_spectra(samples, grid, WINDOW_SECONDS):
        shares = power / power.sum(axis=1, keepdims=True)
        bands = np.log(shares @ _mel_filters(grid.rate))
        cepstra = fft.dct(bands, norm="ortho")[:, 1 : 1 + CEPSTRA]
        contours[block] = np.column_stack([bands, cepstra, *_shape(shares, hz)])
    return contours


def _shape(shares: Floats, hz: Floats) -> list[Floats]:
    def between(low: float, high: float) -> slice:
        return slice(*hz.searchsorted([low, high]))

    def tilt(band: slice) -> Floats:
        offsets = hz[band] - hz[band].mean()
        return np.asarray(logs[:, band] @ offsets * 1000 / (offsets @ offsets))  # per kHz

    def flatness(band: slice) -> Floats:
        return np.asarray(logs[:, band].mean(axis=1) - np.log(shares[:, band].mean(axis=1)))

    logs, below = np.log(shares), shares.cumsum(axis=1)
    weights = np.sqrt(shares)  # by magnitude, or the first harmonics would decide everything
    weights /= weights.sum(axis=1, keepdims=True)
    centroid = weights @ hz
    return [
        np.log(centroid),
        np.log(np.vecdot(weights, (hz - centroid[:, None]) ** 2)) / 2,
        -np.vecdot(weights, np.log(weights)),
        np.log(shares[:, between(LOWEST_HZ, 1000)].sum(axis=1) / shares[:, between(1000, 5000)].sum(axis=1)),
        logs[:, between(0, 2000)].max(axis=1) - logs[:, between(2000, 5000)].max(axis=1),
        *(np.log(hz[(below > share).argmax(axis=1)] + hz[1]) for share in ROLLOFFS),
        *(tilt(between(*edges)) for edges in pairwise(TILT_EDGES)),
        *(flatness(between(*edges)) for edges in pairwise(FLATNESS_EDGES)),
    ]


@cache
def _mel_filters(rate: int) -> Floats:
    """(bins, BANDS): triangles on the mel axis."""
    mels = np.log1p(frequencies(rate, WINDOW_SECONDS) / 700)
    edges, step = np.linspace(np.log1p(LOWEST_HZ / 700), mels[-1], BANDS + 2, retstep=True)
    return np.asarray((1 - np.abs(mels[:, None] - edges[1:-1]) / step).clip(min=0), np.float32)
