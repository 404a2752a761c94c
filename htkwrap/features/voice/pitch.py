"""Cuts a voice into frames, and tracks its pitch."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d

from htkwrap.audio import Signal
from htkwrap.core.arrays import Floats, Ints, Samples
from htkwrap.core.timing import Grid, to_samples
from htkwrap.kernels.compiled import kernel
from htkwrap.kernels.spectra import compute_periodograms, plan_fft

BLOCK = 192  # frames: few enough that their spectra stay in the processor's cache
TOP_HZ = 8000  # a higher sampling rate adds nothing to the spectra
ROUNDING_NOISE = 1 / 12  # the power that rounding to whole samples adds

LOWEST, HIGHEST = 65.0, 650.0  # Hz: from a bored man to a frightened woman
PERIODS = 3  # of the lowest pitch, in a window
BANDWIDTH = 4000  # Hz: every sampling rate has this much, so all give the same track
LAGS = 1024  # in an autocorrelation: about four for each period of the highest frequency
CANDIDATES = 6  # the first of them is "unvoiced"

VOICING_THRESHOLD = 0.45
SILENCE_THRESHOLD = 0.03  # of the loudest sample nearby
NEARBY_SECONDS = 10.0
OCTAVE_COST = 0.01  # a period's multiples correlate as well as it does; this breaks the tie
JUMP_COST = 0.35  # per octave, between frames 10 ms apart
SWITCH_COST = 0.14  # between voiced and unvoiced
IMPOSSIBLE = -1e30  # finite, as kernels require


def _cut_blocks(samples: Signal, grid: Grid, width: int) -> Iterator[tuple[slice, Floats]]:
    """Yield blocks of frames: which ones, and the samples that their windows of `width` cover."""
    count = grid.count_frames(len(samples))
    for first in range(0, count, BLOCK):
        last = min(first + BLOCK, count)
        start = first * grid.hop + (grid.window - width) // 2
        yield slice(first, last), _copy_padded(samples, start, start + (last - first - 1) * grid.hop + width)


def compute_power_spectra(samples: Signal, grid: Grid, seconds: float) -> Iterator[tuple[slice, Floats]]:
    """Yield blocks of frames: which ones, and their power at each frequency, which is never zero."""
    window, transform = (
        make_taper(to_samples(seconds, grid.rate)),
        plan_fft(_choose_fft_size(grid.rate, seconds)),
    )
    bins, floor = len(list_frequencies(grid.rate, seconds)), ROUNDING_NOISE * float(window @ window)
    for block, piece in _cut_blocks(samples, grid, len(window)):
        power, _ = compute_periodograms(piece, grid.hop, window, True, transform, bins, 0, transform)
        power += floor
        yield block, power


def _copy_padded(samples: Signal, start: int, stop: int) -> Floats:
    """Copy some samples, and repeat the first or last where they reach past the signal."""
    piece, inside = np.empty(stop - start, np.float32), samples[max(start, 0) : stop]
    before = max(-start, 0)
    piece[:before], piece[before + len(inside) :] = inside[0], inside[-1]
    piece[before : before + len(inside)] = inside
    return piece


@cache
def list_frequencies(rate: int, seconds: float) -> Floats:
    """List the frequencies of the bins that a window of so many seconds gives, in Hz."""
    hz = np.fft.rfftfreq(_choose_fft_size(rate, seconds), 1 / rate).astype(np.float32)
    return hz[hz < TOP_HZ]


def mark_band(hz: Floats, low: float, high: float) -> Floats:
    """Give 1 for the frequencies from `low` up to but without `high`, and 0 for the others."""
    return ((hz >= low) & (hz < high)).astype(np.float32)


def _choose_fft_size(rate: int, seconds: float) -> int:
    return 1 << (to_samples(seconds, rate) - 1).bit_length()


def find_frame_centres(frames: int, grid: Grid) -> Floats:
    """Return the middle of each frame, in seconds."""
    return np.arange(frames) * grid.period + grid.window / (2 * grid.rate)


@cache
def make_taper(width: int) -> Floats:
    """Make a Hann window without its two zeros."""
    return np.hanning(width + 2)[1:-1].astype(np.float32)


def track_pitch(samples: Samples, grid: Grid) -> tuple[Floats, Floats]:
    """Track each frame's F0 in Hz, which is 0 where it is unvoiced, and its periodicity from 0 to 1.

    Periodicity is the normalised autocorrelation at the period, or at the likeliest one where unvoiced.
    """
    hz, heights, peaks = _find_candidates(samples, grid)
    if not len(hz):
        return peaks, peaks
    loudest = maximum_filter1d(peaks, grid.seconds_to_frame(NEARBY_SECONDS)).clip(min=1)
    quietness = 2 - peaks / loudest * (1 + VOICING_THRESHOLD) / SILENCE_THRESHOLD
    octaves = np.log2(hz.clip(min=LOWEST) / HIGHEST)
    merits = np.where(hz > 0, heights + OCTAVE_COST * octaves, IMPOSSIBLE)
    merits[:, 0] = VOICING_THRESHOLD + quietness.clip(min=0)
    path = _choose_candidates(octaves, merits, 0.01 / grid.period)
    frames = np.arange(len(hz))
    return hz[frames, path], np.where(path > 0, heights[frames, path], heights.max(axis=1))


def _find_candidates(samples: Samples, grid: Grid) -> tuple[Floats, Floats, Floats]:
    """Return frequencies and autocorrelations, both (frames, CANDIDATES), and each frame's largest sample."""
    width, size, decay = _prepare_analysis(grid.rate)
    count = grid.count_frames(len(samples))
    hz, heights = np.zeros((2, count, CANDIDATES), np.float32)
    peaks = np.zeros(count, np.float32)
    window, bins, forth, back = (
        make_taper(width),
        _count_bins(grid.rate, size),
        plan_fft(size),
        plan_fft(LAGS),
    )
    for block, piece in _cut_blocks(samples, grid, width):
        correlations, peaks[block] = compute_periodograms(
            piece, grid.hop, window, True, forth, bins, len(decay), back
        )
        correlations /= decay
        _pick_peaks(correlations, grid.rate * LAGS / size, hz[block], heights[block])
    return hz, heights, peaks


@cache
def _prepare_analysis(rate: int) -> tuple[int, int, Floats]:
    """Return the width of the window, the size of the FFT, and the window's own autocorrelation."""
    width = to_samples(PERIODS / LOWEST, rate)
    size = 2 * fft.next_fast_len((width + width // PERIODS + 1) // 2, real=True)
    power = np.abs(fft.rfft(make_taper(width), size)[: _count_bins(rate, size)]) ** 2
    return width, size, fft.hfft(power, LAGS)[: int(rate * LAGS / size / LOWEST) + 2]


def _count_bins(rate: int, size: int) -> int:
    return BANDWIDTH * size // rate


@kernel
def _pick_peaks(correlations: Floats, lag_rate: float, hz: Floats, heights: Floats) -> None:
    """Fill all but the first column of `hz` and `heights` with each row's best maxima."""
    merits = np.empty(CANDIDATES - 1)
    for frame in range(len(correlations)):
        row = correlations[frame]
        merits[:] = 0
        least = VOICING_THRESHOLD / 2 * row[0]
        for lag in range(int(lag_rate / HIGHEST), len(row) - 1 if least > 0 else 0):
            before, here, after = row[lag - 1], row[lag], row[lag + 1]
            if (here > least) & (before < here) & (here >= after):  # one branch, which is seldom taken
                shift = (after - before) / (2 * ((here - before) + (here - after)))
                height = (here + (after - before) * shift / 4) / row[0]
                if height > 1:  # only a changing amplitude can cause this
                    height = 1 / height
                frequency = lag_rate / (lag + shift)
                merit = height + OCTAVE_COST * np.log2(frequency / LOWEST)
                worst = merits.argmin()
                if merit > merits[worst]:
                    merits[worst] = merit
                    hz[frame, worst + 1] = frequency
                    heights[frame, worst + 1] = height


@kernel
def _choose_candidates(octaves: Floats, merits: Floats, cost_scale: float) -> Ints:
    """Choose the candidate to take in each frame, by a Viterbi search."""
    origins = np.zeros(merits.shape, np.int8)
    totals = merits.astype(np.float64)
    for frame in range(1, len(merits)):
        for new in range(CANDIDATES):
            best = IMPOSSIBLE
            for old in range(CANDIDATES):
                if old and new:
                    cost = JUMP_COST * abs(octaves[frame, new] - octaves[frame - 1, old])
                else:
                    cost = SWITCH_COST if old != new else 0.0
                total = totals[frame - 1, old] - cost * cost_scale
                if total > best:
                    best = total
                    origins[frame, new] = old
            totals[frame, new] += best
    path = np.empty(len(merits), np.int64)
    path[-1] = totals[-1].argmax()
    for frame in range(len(merits) - 1, 0, -1):
        path[frame - 1] = origins[frame, path[frame]]
    return path
