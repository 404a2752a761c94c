"""Measures how loud a recording is from moment to moment, beside its own background and its own speech."""

import numpy as np

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.core.arrays import Floats

FRAME_SECONDS = 0.05
BACKGROUND = 0.05  # the quantile of the frames' powers that stands for the room
ABOVE_BACKGROUND = 4  # times its power, or 6 dB
BELOW_SPEECH = 1e-4  # times the power of the loud frames, or 40 dB down
LEAST_AUDIBLE = 0.2  # of the frames between two times: less is a click in the silence


class Loudness:
    """The power of each 50 ms of a clip, which may be of any length."""

    def __init__(self, clip: Clip, rate: int) -> None:
        size = round(FRAME_SECONDS * rate)
        self._period = size / rate
        powers = []
        left_over = np.zeros(0, np.int16)
        for block in audio.stream([clip], rate):
            samples = np.concatenate([left_over, block])
            whole = len(samples) // size * size
            powers.append(samples[:whole].reshape(-1, size).var(axis=1, dtype=np.float32))
            left_over = samples[whole:]
        if len(left_over):
            powers.append(left_over.var(keepdims=True, dtype=np.float32))
        self._powers = np.concatenate(powers)
        self._speech_power = max(average_loud_power(self._powers), 1.0)
        background = float(np.quantile(self._powers, BACKGROUND))
        self._least_audible = max(ABOVE_BACKGROUND * background, BELOW_SPEECH * self._speech_power)

    @property
    def relative_powers(self) -> Floats:
        """Each frame's power, as a share of that of the recording's loud speech."""
        return np.asarray(self._powers / self._speech_power)

    def is_silent(self, start: float, end: float) -> bool:
        """Tell whether next to nothing stands out from the background between two times, in seconds."""
        powers = self._select_powers(start, end)
        return bool(np.count_nonzero(powers > self._least_audible) < LEAST_AUDIBLE * len(powers))

    def measure_relative_energy(self, start: float, end: float) -> float:
        """Return the energy between two times, in seconds of the recording's own loud speech."""
        return float(self._select_powers(start, end).sum()) * self._period / self._speech_power

    def _select_powers(self, start: float, end: float) -> Floats:
        first = min(int(start / self._period), len(self._powers) - 1)
        return self._powers[first : max(first + 1, round(end / self._period))]


def average_loud_power(powers: Floats) -> float:
    """Average the frames' powers that are above average. The length of pauses hardly changes this."""
    return float(powers[powers >= min(powers.mean(), powers.max())].mean())
