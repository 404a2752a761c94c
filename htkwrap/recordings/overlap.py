"""Measures when several people speak at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from htkwrap.core.arrays import Floats
from htkwrap.recordings.inputs import Input

LEAST_OVERLAP = 0.1  # seconds; less is only an inexact boundary
MASKED = 0.5  # of a stretch: with more of it overlapped, it may tell more of the other voice


class Overlap:
    """Measures for how long other people speak during a person's turns."""

    def __init__(self, turns: Sequence[Input]) -> None:
        # By file, then by speaker and channel: the start and end of each turn.
        self._spans: dict[str, dict[tuple[str, int | None], list[list[float]]]] = defaultdict(dict)
        self._curves: dict[object, tuple[Floats, Floats]] = {}
        for turn in turns:
            if turn.has_speech:
                # On a side of a call without turns, the speech that was found stands for them.
                spans = [list(turn.times.values())] if turn.is_timed else turn.speech.tolist()
                self._spans[turn.file].setdefault((turn.speaker, turn.channel), []).extend(spans)

    def count_others_until(self, part: Input, times: Floats, same_channel: bool = False) -> Floats:
        """Return the seconds that anyone else has spoken from the file's start up to each of the `times`.

        With `same_channel`, the other side of a call does not count, since it cannot be heard on this one.
        """
        key = (part.file, part.speaker, part.channel, same_channel)
        if key not in self._curves:
            spans = [
                span
                for (speaker, channel), spans in self._spans[part.file].items()
                if (speaker, channel) != (part.speaker, part.channel)
                if not (same_channel and channel and part.channel and channel != part.channel)
                for span in spans
            ]
            self._curves[key] = _accumulate(np.array(spans, float).reshape(-1, 2))
        return np.asarray(np.interp(times, *self._curves[key]))

    def measure_seconds(self, part: Input, start: float, end: float, same_channel: bool = False) -> float:
        """Return for how long anyone else speaks between two times."""
        return float(np.ptp(self.count_others_until(part, np.array([start, end]), same_channel)))

    def is_overlapped(self, part: Input, start: float, end: float) -> bool:
        """Tell whether anyone else speaks between two times."""
        return self.measure_seconds(part, start, end) > LEAST_OVERLAP

    def is_masked(self, part: Input, start: float, end: float) -> bool:
        """Tell whether another voice can be heard for most of the time between two times."""
        return self.measure_seconds(part, start, end, same_channel=True) > MASKED * (end - start)


def count_seconds_until(spans: Floats, times: Floats) -> Floats:
    """Return how many seconds the (spans, 2) starts and ends cover up to each of the `times`."""
    return np.asarray(np.interp(times, *_accumulate(spans)))


def _accumulate(spans: Floats) -> tuple[Floats, Floats]:
    """Return the edges of spans that may overlap, in order, and the seconds covered up to each edge."""
    edges = spans[np.argsort(spans[:, 0])]
    edges[:, 1] = np.maximum.accumulate(edges[:, 1])
    edges[1:, 0] = np.maximum(edges[1:, 0], edges[:-1, 1])
    gains = np.column_stack([np.zeros(len(edges)), edges[:, 1] - edges[:, 0]])
    return np.r_[edges[:1, 0].min(initial=0), edges.ravel()], np.r_[0, gains.ravel().cumsum()]
