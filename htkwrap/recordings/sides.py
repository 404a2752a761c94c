"""Tells each side's own speech from what it overhears, in a recording with a person on each channel.

On the telephone a side hardly hears the others, but lapel microphones in one room hear each other well.
"""

from collections.abc import Sequence

import numpy as np

from htkwrap.audio import Clip
from htkwrap.audio.loudness import FRAME_SECONDS, Loudness
from htkwrap.audio.speech import find_runs
from htkwrap.core.arrays import Floats, Mask

# While others are louder, a side's lowest levels are pure crosstalk. The rest may hold its own speech.
CROSSTALK_QUANTILE = 0.1
ABOVE_CROSSTALK = 4  # times that level, or 6 dB: more is the side's own speech
# In frames of 50 ms:
SMOOTHING = 7
LEAST_OVERHEARD = 10  # a shorter run is a pause between the side's own words
LEAST_OWN = 6  # of what remains of a stretch


def mark_own_frames(levels: Floats, anyone_speaks: Mask, least_share: float = 0.0) -> Mask:
    """Mark where each side is louder than overhearing explains.

    `levels` is (sides, frames) of powers, each as a share of that side's loud speech. Below `least_share` of
    the loudest side's level, a side never speaks itself.
    """
    is_own = []
    for shares in levels / levels.max(axis=0).clip(min=1e-12):
        overheard = shares[anyone_speaks & (shares < 1)]
        crosstalk = np.quantile(overheard, CROSSTALK_QUANTILE) if len(overheard) else 0.0
        is_own.append(shares >= np.clip(ABOVE_CROSSTALK * crosstalk, least_share, 1))
    return np.array(is_own)


def drop_overheard_speech(sides: Sequence[Clip], speech: Sequence[Floats], rate: int) -> list[Floats]:
    """Take what each side only overhears out of its `speech`, which is (spans, 2) of seconds."""
    powers = [np.pad(Loudness(side, rate).relative_powers, SMOOTHING // 2) for side in sides]
    levels = np.array([np.convolve(frames, np.ones(SMOOTHING) / SMOOTHING, "valid") for frames in powers])
    times = (np.arange(levels.shape[1]) + 0.5) * FRAME_SECONDS
    # A time lies within a span if an odd number of edges come before it.
    speaks = np.array([np.searchsorted(spans.ravel(), times) % 2 == 1 for spans in speech])
    is_own = mark_own_frames(levels, np.asarray(speaks.any(axis=0)))
    kept = []
    for spans, speaking, own in zip(speech, speaks, is_own, strict=True):
        runs = find_runs(speaking & ~own)
        overheard = runs[runs[:, 1] - runs[:, 0] >= LEAST_OVERHEARD]
        for start, stop in overheard:
            speaking[start:stop] = False
        runs = find_runs(speaking)
        remaining = FRAME_SECONDS * runs[runs[:, 1] - runs[:, 0] >= LEAST_OWN]
        kept.append(remaining.clip(max=spans.max()) if len(overheard) else spans)
    return kept
