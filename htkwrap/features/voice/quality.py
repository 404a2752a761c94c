"""Measures a voice's quality in each frame: its harmonics, its periods and the shape of its spectrum.

Periods are found from the strongest peak of each voiced run: the next is where the waveform repeats best.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft

from htkwrap.audio import Signal
from htkwrap.core.arrays import Floats, Ints, Samples
from htkwrap.core.timing import Grid
from htkwrap.features.voice.pitch import (
    BANDWIDTH,
    HIGHEST,
    LOWEST,
    PERIODS,
    TOP_HZ,
    compute_power_spectra,
    find_frame_centres,
    list_frequencies,
    mark_band,
)
from htkwrap.kernels.compiled import f32, kernel

WINDOW_SECONDS = PERIODS / LOWEST  # long enough to part the harmonics
HARMONICITY_EDGES = (0, 500, 1000, 2000, BANDWIDTH)  # Hz
FIRST_FORMANT, THIRD_FORMANT = (300, 1000), (2000, BANDWIDTH)  # Hz: where to look for them

HARMONIC_NAMES = (
    *("cepstral_peak", "h1_h2", "h2_h4", "h1_a1", "h1_a3", "h1_share"),
    *(f"harmonicity{low}" for low in HARMONICITY_EDGES[:-1]),
)

_HARMONICS = np.array([[1], [2], [4]], np.float32)

SHORTER, LONGER = 0.8, 1.25  # than the pitch says: where the next period is looked for
LEAST_LIKENESS = 0.3
# Neighbours that differ by more are not compared, since one is probably wrong.
PERIOD_FACTOR, AMPLITUDE_FACTOR = 1.3, 1.6
AROUND_PEAK = 0.2  # of a period, to either side: where the amplitude is taken
SUMS = ("period", "period_change", "amplitude", "amplitude_change", "periodic", "hnr")

SPECTRUM_SECONDS = 0.025
BANDS = 26
CEPSTRA = 14
LOWEST_HZ = 50
VOWEL_BAND = (300, 2500)  # Hz: above the murmur of nasals, below the hiss of fricatives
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

_COSINES = fft.dct(np.eye(BANDS, dtype=np.float32), norm="ortho")[:, 1 : 1 + CEPSTRA].copy()


def trace_harmonics(samples: Signal, grid: Grid, f0: Floats) -> Floats:
    """Measure (frames, HARMONIC_NAMES), given an F0 in Hz for every frame, voiced or not.

    H1, H2 and H4 are the log powers of those harmonics, A1 and A3 of the strongest in a formant's range.
    Harmonicity is 1 where a band holds nothing but harmonics, and about 0 for noise.
    """
    hz = list_frequencies(grid.rate, WINDOW_SECONDS)
    hz = hz[hz < BANDWIDTH]
    first_formant, third_formant = (slice(*hz.searchsorted(band)) for band in (FIRST_FORMANT, THIRD_FORMANT))
    bands = np.column_stack([mark_band(hz, *edges) for edges in pairwise(HARMONICITY_EDGES)])
    periods = slice(int(2 * BANDWIDTH / HIGHEST), int(2 * BANDWIDTH / LOWEST) + 1)
    contours = np.empty((len(f0), len(HARMONIC_NAMES)), np.float32)
    for block, power in compute_power_spectra(samples, grid, WINDOW_SECONDS):
        logs, magnitudes = np.log(power[:, : len(hz)]), np.sqrt(power[:, : len(hz)])
        pitch = f0[block].astype(np.float32)
        h1, h2, h4 = _take_peaks_near(logs, np.rint(_HARMONICS * pitch / hz[1]).astype(int))
        combed = np.cos(2 * np.pi / pitch[:, None] * hz)
        combed *= magnitudes
        contours[block].T[:] = [
            fft.dct(logs)[:, periods].max(axis=1) / (2 * len(hz)),
            h1 - h2,
            h2 - h4,
            h1 - logs[:, first_formant].max(axis=1),
            h1 - logs[:, third_formant].max(axis=1),
            h1 - np.log(power @ np.ones(power.shape[1], np.float32)),
            *(combed @ bands / (magnitudes @ bands)).T,
        ]
    return contours


def _take_peaks_near(spectra: Floats, bins: Ints) -> Floats:
    """Take the highest of each of the (harmonics, frames) `bins` and its two neighbours."""
    positions = bins + np.arange(len(spectra)) * spectra.shape[1]
    return np.asarray(spectra.take([positions - 1, positions, positions + 1]).max(axis=0))


def measure_unsteadiness(contour: Floats, least: float) -> Floats:
    """Measure the log distance of each value from the line through its neighbours, plus `least`.

    Of pitch this is jitter, and of level shimmer, from frame to frame rather than from period to period.
    """
    bends = np.zeros_like(contour)
    bends[1:-1] = np.abs(np.diff(contour, 2)) / 2
    return np.asarray(np.log(bends + least))


def sum_periods(samples: Samples, grid: Grid, f0: Floats) -> Floats:
    """Sum the measures of the pitch periods in each frame, as (frames, SUMS).

    From sums, any frames can be pooled later.
    """
    wave, middles = samples - samples.mean(), find_frame_centres(len(f0), grid) * grid.rate
    sums = np.zeros((len(f0), len(SUMS)))
    for first, stop in np.flatnonzero(np.diff(f0 > 0, prepend=False, append=False)).reshape(-1, 2):
        times, likeness, amplitudes = _find_run_pulses(
            wave, middles[first:stop], grid.hop, grid.rate / f0[first:stop]
        )
        frames = np.rint((times - middles[0]) / grid.hop).astype(int).clip(first, stop - 1)
        periods = np.where(likeness > LEAST_LIKENESS, np.diff(times), np.nan)
        jitter = _compare_neighbours(periods, PERIOD_FACTOR)
        shimmer = _compare_neighbours(np.where(jitter[:, 0] > 0, amplitudes[1:-1], np.nan), AMPLITUDE_FACTOR)
        clipped = likeness.clip(LEAST_LIKENESS, 1 - 1e-5)
        hnr = (
            np.nan_to_num(periods)[:, None]
            * np.c_[np.ones(len(periods)), 10 * np.log10(clipped / (1 - clipped))]
        )
        for columns, values in ((sums[:, :2], jitter), (sums[:, 2:4], shimmer), (sums[:, 4:], hnr)):
            np.add.at(columns, frames[1 : 1 + len(values)], values)
    return sums


def _find_run_pulses(
    wave: Floats, middles: Floats, hop: int, lengths: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return a voiced run's pulses: their times, the likeness of neighbours, and their amplitudes."""
    middle, reach = int(middles.mean()), int(lengths[len(lengths) // 2] / 2)
    first = max(0, middle - reach)
    peak = first + int(np.abs(wave[first : middle + reach]).argmax())
    before, after = (
        _follow_pulses(wave, peak, edge, middles[0], hop, lengths.astype(float))
        for edge in (middles[0] - hop / 2, middles[-1] + hop / 2)
    )
    pulses = np.vstack([before[:0:-1], after])
    return pulses[:, 0], np.r_[before[:0:-1, 1], after[1:, 1]], pulses[:, 2]


def _compare_neighbours(values: Floats, factor: float) -> Floats:
    """Return the mean and the difference of each pair of neighbours, or zeros if they are too unlike."""
    earlier, later = values[:-1], values[1:]
    are_alike = (later <= factor * earlier) & (earlier <= factor * later)
    return np.where(are_alike[:, None], np.c_[(earlier + later) / 2, np.abs(later - earlier)], 0)


@kernel
def _follow_pulses(wave: Floats, peak: int, edge: float, origin: float, hop: int, lengths: Floats) -> Floats:
    """Follow pulses from the `peak` to the `edge`.

    Each row has a pulse's time in samples, its likeness to the one before, and its amplitude.

    `lengths` are the periods that the pitch gives, `hop` samples apart from `origin` on.
    """
    pulses = np.zeros((int(abs(edge - peak) / (SHORTER * lengths.min())) + 2, 3))
    step, time, likeness, count = 1 if edge > peak else -1, float(peak), 0.0, 0
    while count < len(pulses) and (not count or step * (edge - time) >= 0):
        period = lengths[min(max(int((time - origin) / hop + 0.5), 0), len(lengths) - 1)]
        here, half = int(time + 0.5), int(period / 2)
        pulses[count, 0], pulses[count, 1] = time, likeness
        weights = total = 0.0
        for n in range(max(0, here - half), min(len(wave), here + half)):
            if abs(n - time) < AROUND_PEAK * period:
                weight = 0.5 + 0.5 * np.cos(np.pi * (n - time) / (AROUND_PEAK * period))
                total, weights = total + (wave[n] * weight) ** 2, weights + weight**2
        pulses[count, 2] = np.sqrt(total / max(weights, 1e-9))
        count += 1
        first, last = int(SHORTER * period) - 1, int(LONGER * period) + 2
        if min(here, here + step * last) < half or max(here, here + step * last) + half >= len(wave):
            break
        before = middle = 0.0
        likeness, best = 0.0, period
        for lag in range(first, last + 1):
            product = energy = other_energy = 0.0
            for n in range(here - half, here + half + 1):
                product += wave[n] * wave[n + step * lag]
                energy += wave[n] * wave[n]
                other_energy += wave[n + step * lag] * wave[n + step * lag]
            after = product / max(np.sqrt(energy * other_energy), 1e-9)
            if lag > first + 1 and middle > before and middle >= after:
                shift = (after - before) / (2 * (2 * middle - before - after))
                height = middle + (after - before) * shift / 4
                if height > likeness:
                    likeness, best = height, lag - 1 + shift
            before, middle = middle, after
        time += step * best
    return pulses[:count]


def trace_spectrum(samples: Signal, grid: Grid, contours: Floats) -> Floats:
    """Fill `contours` with (frames, SPECTRUM_NAMES), nearly all logarithms. A band is its share of the power.

    Returns each frame's power within `VOWEL_BAND`, in dB, which comes from the same spectra.
    """
    sums = _make_sums(grid.rate)
    vowel_levels = np.empty(len(contours), np.float32)
    for block, power in compute_power_spectra(samples, grid, SPECTRUM_SECONDS):
        total, vowels = (power @ sums.totals).T
        vowel_levels[block] = 10 * np.log10(vowels)
        power *= 1 / total[:, None]
        bands = np.log(power @ _make_mel_filters(grid.rate))
        contours[block, :BANDS] = bands
        contours[block, BANDS : BANDS + CEPSTRA] = bands @ _COSINES
        contours[block, BANDS + CEPSTRA :] = _measure_shape(
            power, list_frequencies(grid.rate, SPECTRUM_SECONDS), sums
        ).T
    return vowel_levels


class _Sums(NamedTuple):
    """Weighted sums over frequency, as the columns of matrices."""

    totals: Floats  # of all bins, and of the vowels' band
    moments: Floats  # 1, Hz and Hz squared
    alpha: Floats  # below and above 1 kHz
    tilts: Floats  # the slope in each band, per kHz
    means: Floats  # in each band whose flatness is taken


@cache
def _make_sums(rate: int) -> _Sums:
    def make_slope(inside: Floats) -> Floats:
        offsets = inside * (hz - np.average(hz, weights=inside))
        return np.asarray(1000 * offsets / (offsets @ offsets))

    hz = list_frequencies(rate, SPECTRUM_SECONDS).astype(float)
    flat = [mark_band(hz, *edges) for edges in pairwise(FLATNESS_EDGES)]
    columns = (
        [hz**0, mark_band(hz, *VOWEL_BAND)],
        [hz**0, hz, hz**2],
        [mark_band(hz, LOWEST_HZ, 1000), mark_band(hz, 1000, 5000)],
        [make_slope(mark_band(hz, *edges)) for edges in pairwise(TILT_EDGES)],
        [inside / inside.sum() for inside in flat],
    )
    return _Sums(*(np.column_stack(group).astype(np.float32) for group in columns))


def _measure_shape(shares: Floats, hz: Floats, sums: _Sums) -> Floats:
    """Measure the shape of each spectrum, as (SHAPE_NAMES, frames)."""
    logs = np.log(shares)
    magnitudes = np.sqrt(shares)  # as weights, or the first harmonics would decide everything
    weight, first_moment, second_moment = (magnitudes @ sums.moments).T.astype(float)
    centroid = first_moment / weight
    below, above = (shares @ sums.alpha).T
    middle, top = hz.searchsorted([2000, 5000])
    return np.array(
        [
            np.log(centroid),
            np.log(second_moment / weight - centroid**2) / 2,
            np.log(weight) - np.vecdot(magnitudes, logs) / (2 * weight),
            np.log(below / above),
            logs[:, :middle].max(axis=1) - logs[:, middle:top].max(axis=1),
            *np.log(hz[_find_rolloffs(shares)] + hz[1]),
            *(logs @ sums.tilts).T,
            *(logs @ sums.means - np.log(shares @ sums.means)).T,
        ],
        np.float32,
    )


@kernel
def _find_rolloffs(shares: Floats) -> Ints:
    """Find the first bin at which the shares add up to over each roll-off, as (ROLLOFFS, frames)."""
    bins = np.empty((len(ROLLOFFS), len(shares)), np.int64)
    for frame in range(len(shares)):
        row, last = shares[frame], 0
        below = row[0]
        for number, share in enumerate(ROLLOFFS):
            while below <= f32(share) and last < len(row) - 1:
                last += 1
                below += row[last]
            bins[number, frame] = last
    return bins


@cache
def _make_mel_filters(rate: int) -> Floats:
    """Make triangles on the mel axis, as (bins, BANDS)."""
    mels = np.log1p(list_frequencies(rate, SPECTRUM_SECONDS) / 700)
    edges, step = np.linspace(np.log1p(LOWEST_HZ / 700), mels[-1], BANDS + 2, retstep=True)
    return np.asarray((1 - np.abs(mels[:, None] - edges[1:-1]) / step).clip(min=0), np.float32)
