"""The voice's single periods, for jitter, shimmer and harmonicity as phoneticians define them.

From the strongest peak of each voiced run, the next period is where the waveform repeats itself best.
"""

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.audio import Samples
from htkwrap.features.voice.framing import centres
from htkwrap.kernels.compiled import kernel
from htkwrap.timing import Grid

SHORTER, LONGER = 0.8, 1.25  # than the pitch says: where the next period is looked for
LEAST_LIKENESS = 0.3
# Neighbours that differ by more are not compared, since one is probably wrong.
PERIOD_FACTOR, AMPLITUDE_FACTOR = 1.3, 1.6
AROUND_PEAK = 0.2  # of a period, to either side: where the amplitude is taken
SUMS = ("period", "period_change", "amplitude", "amplitude_change", "periodic", "hnr")


def period_sums(samples: Samples, grid: Grid, f0: Floats) -> Floats:
    """(frames, SUMS), over the periods in each frame, so that any frames can be pooled."""
    wave, middles = samples - samples.mean(), centres(len(f0), grid) * grid.rate
    sums = np.zeros((len(f0), len(SUMS)))
    for first, stop in np.flatnonzero(np.diff(f0 > 0, prepend=False, append=False)).reshape(-1, 2):
        times, likeness, amplitudes = _of_run(wave, middles[first:stop], grid.hop, grid.rate / f0[first:stop])
        frames = np.rint((times - middles[0]) / grid.hop).astype(int).clip(first, stop - 1)
        periods = np.where(likeness > LEAST_LIKENESS, np.diff(times), np.nan)
        jitter = _changes(periods, PERIOD_FACTOR)
        shimmer = _changes(np.where(jitter[:, 0] > 0, amplitudes[1:-1], np.nan), AMPLITUDE_FACTOR)
        clipped = likeness.clip(LEAST_LIKENESS, 1 - 1e-5)
        hnr = (
            np.nan_to_num(periods)[:, None]
            * np.c_[np.ones(len(periods)), 10 * np.log10(clipped / (1 - clipped))]
        )
        for columns, own in ((sums[:, :2], jitter), (sums[:, 2:4], shimmer), (sums[:, 4:], hnr)):
            np.add.at(columns, frames[1 : 1 + len(own)], own)
    return sums


def _of_run(wave: Floats, middles: Floats, hop: int, lengths: Floats) -> tuple[Floats, Floats, Floats]:
    """The times of a voiced run's pulses, the likeness of each pair of neighbours, and their amplitudes."""
    middle, reach = int(middles.mean()), int(lengths[len(lengths) // 2] / 2)
    first = max(0, middle - reach)
    peak = first + int(np.abs(wave[first : middle + reach]).argmax())
    before, after = (
        _pulses(wave, peak, edge, middles[0], hop, lengths.astype(float))
        for edge in (middles[0] - hop / 2, middles[-1] + hop / 2)
    )
    pulses = np.vstack([before[:0:-1], after])
    return pulses[:, 0], np.r_[before[:0:-1, 1], after[1:, 1]], pulses[:, 2]


def _changes(values: Floats, factor: float) -> Floats:
    """(pairs of neighbours, 2): their mean and their difference, or zeros if they are too unlike."""
    earlier, later = values[:-1], values[1:]
    are_alike = (later <= factor * earlier) & (earlier <= factor * later)
    return np.where(are_alike[:, None], np.c_[(earlier + later) / 2, np.abs(later - earlier)], 0)


@kernel
def _pulses(wave: Floats, peak: int, edge: float, origin: float, hop: int, lengths: Floats) -> Floats:
    """(pulses, 3), from the `peak` to the `edge`: time in samples, likeness to the one before, amplitude.

    `lengths` are the periods that the pitch gives, `hop` samples apart from `origin` on.
    """
    found = np.zeros((int(abs(edge - peak) / (SHORTER * lengths.min())) + 2, 3))
    step, time, likeness, count = 1 if edge > peak else -1, float(peak), 0.0, 0
    while count < len(found) and (not count or step * (edge - time) >= 0):
        period = lengths[min(max(int((time - origin) / hop + 0.5), 0), len(lengths) - 1)]
        here, half = int(time + 0.5), int(period / 2)
        found[count, 0], found[count, 1] = time, likeness
        weights = total = 0.0
        for n in range(max(0, here - half), min(len(wave), here + half)):
            if abs(n - time) < AROUND_PEAK * period:
                weight = 0.5 + 0.5 * np.cos(np.pi * (n - time) / (AROUND_PEAK * period))
                total, weights = total + (wave[n] * weight) ** 2, weights + weight**2
        found[count, 2] = np.sqrt(total / max(weights, 1e-9))
        count += 1
        first, last = int(SHORTER * period) - 1, int(LONGER * period) + 2
        if min(here, here + step * last) < half or max(here, here + step * last) + half >= len(wave):
            break
        before = middle = 0.0
        likeness, best = 0.0, period
        for lag in range(first, last + 1):
            product = own = other = 0.0
            for n in range(here - half, here + half + 1):
                product += wave[n] * wave[n + step * lag]
                own += wave[n] * wave[n]
                other += wave[n + step * lag] * wave[n + step * lag]
            after = product / max(np.sqrt(own * other), 1e-9)
            if lag > first + 1 and middle > before and middle >= after:
                shift = (after - before) / (2 * (2 * middle - before - after))
                height = middle + (after - before) * shift / 4
                if height > likeness:
                    likeness, best = height, lag - 1 + shift
            before, middle = middle, after
        time += step * best
    return found[:count]
