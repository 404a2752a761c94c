"""Statistics of a voice's spectrum, quality and prosody."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from htkwrap.core.arrays import Arrays, Floats, Ints, Mask
from htkwrap.core.errors import InputError
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset
from htkwrap.features.voice.contours import QUALITY_NAMES, Contours, per_voice
from htkwrap.features.voice.quality import BAND_NAMES, CEPSTRUM_NAMES, SHAPE_NAMES
from htkwrap.kernels.compiled import f32, kernel
from htkwrap.measures.base import SpeechMeasure
from htkwrap.measures.settings import VOICE, VoiceMeasure
from htkwrap.measures.table import Column, Table
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import source_digest

FUNCTIONALS = (
    *("mean", "low", "median", "high", "deviation", "skew"),  # where it lies
    *("slope", "curvature"),  # its course from start to end
    *("fall", "drift", "rise", "speed", "roughness"),  # how it moves from frame to frame
)
_MEAN, _LOW, _, _, _DEVIATION, _SKEW, _SLOPE, _CURVATURE, _FALL, _, _, _SPEED, _ROUGHNESS = range(13)
VALUE_QUANTILES = (0.2, 0.5, 0.8)
CHANGE_QUANTILES = (0.1, 0.5, 0.9)
TINY = 1e-4  # keeps the logarithms of a constant contour finite

MOST_VALUES = 1 << 20  # that are copied at a time, however long the recording
LEVELS = ("level", "vowel_level")
# For each measure, the contours that are summed up over all speech and over its voiced frames.
SUMMARISED: dict[VoiceMeasure, dict[str, tuple[str, ...]]] = {
    "spectral": {"speech": (*BAND_NAMES, *SHAPE_NAMES), "voiced": CEPSTRUM_NAMES},
    "voice_quality": {"speech": QUALITY_NAMES, "voiced": QUALITY_NAMES},
    "prosodic": {"speech": LEVELS, "voiced": ("pitch", *LEVELS)},
}
# Whether the voice grows louder, brighter or clearer as it rises depends little on whose voice it is.
COUPLED = ("pitch", "level", "hnr", "cepstral_peak", "h1_h2", *CEPSTRUM_NAMES[:4])
TIMING = (
    *("voiced_share", "speech_share", "syllable_rate", "voicing_rate"),
    *(
        f"{stretch}.{functional}"
        for stretch in ("voiced", "unvoiced", "pause", "syllable")
        for functional in ("mean", "deviation", "longest")
    ),
)

SOURCES = ("measures/voice.py", "features/voice", "kernels")


def functionals(contours: Floats, chosen: Mask) -> Floats:
    """(contours, FUNCTIONALS) over the chosen frames of (contours, frames). Zeros if none is chosen.

    Deviation, speed (the mean absolute change) and roughness (the same of the change, over speed) are
    logarithms. Slope and curvature are covariances with time and its square, where all frames last 1.
    """
    frames = np.flatnonzero(chosen)
    table = np.zeros((len(contours), len(FUNCTIONALS)), np.float32)
    if len(frames):
        values, changes = ranked = np.empty((2, len(contours), len(frames)), np.float32)
        _moments(np.ascontiguousarray(contours, np.float32), frames, values, changes, table)
        # Sorting is several times faster than `np.quantile` on rows as short as these.
        ranked.sort()
        table[:, _LOW : _LOW + 3] = values.take(_ranks(VALUE_QUANTILES, len(frames)), axis=1)
        table[:, _FALL : _FALL + 3] = changes.take(_ranks(CHANGE_QUANTILES, len(frames)), axis=1)
    return table


@kernel
def _moments(contours: Floats, frames: Ints, values: Floats, changes: Floats, table: Floats) -> None:
    """Fills the chosen `values` and `changes`, and all of the `table` but its quantiles."""
    count, length = len(frames), contours.shape[1]
    change, bend = np.empty(length, np.float32), np.empty(length, np.float32)
    middle = frames.sum() / count
    for row in range(len(contours)):
        # Changes are taken before frames are chosen, so that a gap makes no jump.
        _gradient(contours[row], change)
        _gradient(change, bend)
        total = speed = roughness = 0.0
        for n in range(count):
            frame = np.uint64(frames[n])  # unsigned, which spares the test for a negative index
            values[row, n], changes[row, n] = contours[row, frame], change[frame]
            total += contours[row, frame]
            speed += abs(change[frame])
            roughness += abs(bend[frame])
        mean = total / count
        squares = cubes = slope = curvature = 0.0
        for n in range(count):
            centred, time = values[row, n] - mean, frames[n] - middle
            squares += centred * centred
            cubes += centred * centred * centred
            slope += centred * time
            curvature += centred * time * time
        deviation = np.sqrt(squares / count) + TINY
        table[row, _MEAN] = mean
        table[row, _DEVIATION] = np.log(deviation)
        table[row, _SKEW] = cubes / count / deviation**3
        table[row, _SLOPE] = slope / count / length
        table[row, _CURVATURE] = curvature / count / length**2
        table[row, _SPEED] = np.log(speed / count + TINY)
        table[row, _ROUGHNESS] = np.log(roughness / count + TINY) - table[row, _SPEED]


@kernel
def _gradient(contour: Floats, change: Floats) -> None:
    """As `np.gradient`, and 0 for a single frame."""
    last, inner, later = len(contour) - 1, change[1:], contour[2:]
    for n in range(last - 1):
        inner[n] = (later[n] - contour[n]) * f32(0.5)
    change[0] = contour[min(1, last)] - contour[0]
    change[last] = contour[last] - contour[max(last - 1, 0)]


def correlations(contours: Floats) -> Floats:
    """Of each pair of rows, in the order of `itertools.combinations`; 0 with a constant row."""
    centred = contours - contours.sum(axis=1, keepdims=True) / max(contours.shape[1], 1)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=np.sqrt(TINY))
    return np.asarray((units @ units.T)[~np.tri(len(units), dtype=bool)])


def _ranks(shares: tuple[float, ...], count: int) -> list[int]:
    """Of quantiles, to the nearest."""
    return [round(share * (count - 1)) for share in shares]


def statistics(measure: VoiceMeasure, contours: Contours) -> Floats:
    """A float32 vector in the order of `statistic_names`, always finite.

    Neither the gain of the recording nor silence at either end has any say.
    """
    spoken = np.flatnonzero(contours.speech)
    if len(spoken):
        contours = contours[spoken[0] : spoken[-1] + 1]
    speech = contours.speech if len(spoken) else ~contours.speech
    # A whisper is still measured, rather than given values that no speech has.
    chosen = {"speech": speech, "voiced": contours.voiced if contours.voiced.any() else speech}
    at_once = 1 + MOST_VALUES // max(len(contours), 1)
    parts = [
        functionals(_without_gain(contours, names[first : first + at_once]), chosen[over])
        for over, names in SUMMARISED[measure].items()
        for first in range(0, len(names), at_once)
    ]
    if measure == "prosodic":
        parts += [correlations(contours.named(COUPLED)[:, chosen["voiced"]]), _timing(contours)]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)


def statistic_names(measure: VoiceMeasure) -> list[str]:
    """Such as `spectral.speech.band3.median`: the measure, the frames, the contour and the functional."""
    names = [
        f"{over}.{contour}.{functional}"
        for over, contours in SUMMARISED[measure].items()
        for contour in contours
        for functional in FUNCTIONALS
    ]
    if measure == "prosodic":
        names += [f"voiced.{first}.with_{second}" for first, second in combinations(COUPLED, 2)]
        names += [f"timing.{name}" for name in TIMING]
    return [f"{measure}.{name}" for name in names]


def _without_gain(contours: Contours, names: tuple[str, ...]) -> Floats:
    """Levels become relative to their peak: as recorded, they tell more of the studio than of the speaker."""
    rows = contours.named(names)
    for number, name in enumerate(names):
        if name in LEVELS:
            rows[number] -= rows[number].max(initial=-np.inf)
    return rows


def _timing(contours: Contours) -> Floats:
    """Rates are per second of speech. The lengths of stretches are logarithms of seconds, plus one frame."""
    speech, voiced = max(contours.speech.sum(), 1), _run_lengths(contours.voiced)
    stretches = [
        voiced,
        _run_lengths(~contours.voiced),
        _run_lengths(~contours.speech),
        np.diff(np.flatnonzero(contours.nucleus)),
    ]
    lengths = [_summary(durations.tolist() or [0]) for durations in stretches]
    shares = [voiced.sum() / speech, contours.speech.sum() / max(len(contours), 1)]
    rates = np.array([contours.nucleus.sum(), len(voiced)]) / (speech * contours.period)
    return np.concatenate([shares, rates, np.log((np.ravel(lengths) + 1) * contours.period)])


def _summary(lengths: list[int]) -> tuple[float, float, int]:
    """The mean, deviation and maximum. On so few numbers Python is quicker than NumPy."""
    mean = sum(lengths) / len(lengths)
    return mean, (sum((length - mean) ** 2 for length in lengths) / len(lengths)) ** 0.5, max(lengths)


def _run_lengths(mask: Mask) -> Ints:
    closed = np.concatenate([[False], mask, [False]])
    edges = np.flatnonzero(closed[1:] != closed[:-1])
    return edges[1::2] - edges[::2]


@stored("voice_statistics", "kinds trim", version=2, added={"trim": False})
class VoiceStatistics(SpeechMeasure):
    """Statistics of `spectral`, `voice_quality` and `prosodic` contours.

    None depends on the recording's gain.
    """

    def __init__(self, kinds: Sequence[str] = VOICE, trim: bool = True) -> None:
        self.kinds, self.trim = kinds, trim

    @property
    def fingerprint(self) -> object:
        return [list(self.kinds), self.trim]

    def table(self, data: Dataset) -> Table:
        def compute() -> Arrays:
            rows = per_voice(speech, _statistics, "Measuring the voice")
            return {"values": np.array(list(rows))}

        if not self.kinds or not set(self.kinds) <= set(VOICE):
            raise InputError(f"kinds is {self.kinds!r}: expected a list of {', '.join(VOICE)}.")
        # The contours cost far more than their statistics, so all are taken at once.
        speech = self.trim_audio(data).speech
        values = current().cache.arrays("voice", speech.key, compute, source_digest(*SOURCES))["values"]
        columns = [Column(name, kind) for kind in VOICE for name in statistic_names(kind)]
        return Table(columns, values).only(
            np.flatnonzero([column.measure in self.kinds for column in columns])
        )


def _statistics(contours: Contours) -> Floats:
    return np.concatenate([statistics(kind, contours) for kind in VOICE])
