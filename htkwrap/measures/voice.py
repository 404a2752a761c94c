"""Computes statistics of a voice's spectrum, quality and prosody."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from htkwrap.audio.speech import find_runs
from htkwrap.core.arrays import Arrays, Floats, Ints, Mask
from htkwrap.core.errors import InputError
from htkwrap.core.stored import stored
from htkwrap.data.dataset import Dataset
from htkwrap.features.extractor import Extractor
from htkwrap.features.voice.contours import QUALITY_NAMES, Contours, map_contours
from htkwrap.features.voice.quality import BAND_NAMES, CEPSTRUM_NAMES, SHAPE_NAMES
from htkwrap.kernels.compiled import f32, kernel
from htkwrap.measures.base import Measure, SpeechMeasure
from htkwrap.measures.settings import VOICE, VoiceMeasure
from htkwrap.measures.table import Column, Table
from htkwrap.runtime.cache import digest_sources
from htkwrap.runtime.context import get_runtime

SUBJECTS = {
    "spectral": "the spectrum",
    "voice_quality": "periodicity and harmonics",
    "prosodic": "pitch, level and timing",
}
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


def compute_functionals(contours: Floats, chosen: Mask) -> Floats:
    """Sum up the chosen frames of (contours, frames) as (contours, FUNCTIONALS).

    It is zeros if none is chosen.

    Deviation, speed (the mean absolute change) and roughness (the same of the change, over speed) are
    logarithms. Slope and curvature are covariances with time and its square, where all frames last 1.
    """
    frames = np.flatnonzero(chosen)
    table = np.zeros((len(contours), len(FUNCTIONALS)), np.float32)
    if len(frames):
        values, changes = ranked = np.empty((2, len(contours), len(frames)), np.float32)
        _write_moments(np.ascontiguousarray(contours, np.float32), frames, values, changes, table)
        # Sorting is several times faster than `np.quantile` on rows as short as these.
        ranked.sort()
        table[:, _LOW : _LOW + 3] = values.take(_find_ranks(VALUE_QUANTILES, len(frames)), axis=1)
        table[:, _FALL : _FALL + 3] = changes.take(_find_ranks(CHANGE_QUANTILES, len(frames)), axis=1)
    return table


@kernel
def _write_moments(contours: Floats, frames: Ints, values: Floats, changes: Floats, table: Floats) -> None:
    """Fill the chosen `values` and `changes`, and all of the `table` but its quantiles."""
    count, length = len(frames), contours.shape[1]
    change, bend = np.empty(length, np.float32), np.empty(length, np.float32)
    middle = frames.sum() / count
    for row in range(len(contours)):
        # Changes are taken before frames are chosen, so that a gap makes no jump.
        _write_gradient(contours[row], change)
        _write_gradient(change, bend)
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
def _write_gradient(contour: Floats, change: Floats) -> None:
    """Write what `np.gradient` would give, and 0 for a single frame."""
    last, inner, later = len(contour) - 1, change[1:], contour[2:]
    for n in range(last - 1):
        inner[n] = (later[n] - contour[n]) * f32(0.5)
    change[0] = contour[min(1, last)] - contour[0]
    change[last] = contour[last] - contour[max(last - 1, 0)]


def correlate_contours(contours: Floats) -> Floats:
    """Correlate each pair of rows, in the order of `itertools.combinations`. A constant row gives 0."""
    centred = contours - contours.sum(axis=1, keepdims=True) / max(contours.shape[1], 1)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=np.sqrt(TINY))
    return np.asarray((units @ units.T)[~np.tri(len(units), dtype=bool)])


def _find_ranks(shares: tuple[float, ...], count: int) -> list[int]:
    """Find the nearest rank to each quantile."""
    return [round(share * (count - 1)) for share in shares]


def compute_statistics(measure: VoiceMeasure, contours: Contours) -> Floats:
    """Compute one measure's statistics, as a finite float32 vector in the order of `name_statistics`.

    Neither the gain of the recording nor silence at either end has any say.
    """
    spoken = np.flatnonzero(contours.speech)
    if len(spoken):
        contours = contours[spoken[0] : spoken[-1] + 1]
    speech = contours.speech if len(spoken) else np.ones(len(contours), bool)
    # A whisper is still measured, rather than given values that no speech has.
    chosen = {"speech": speech, "voiced": contours.voiced if contours.voiced.any() else speech}
    at_once = 1 + MOST_VALUES // max(len(contours), 1)
    parts = [
        compute_functionals(_select_without_gain(contours, names[first : first + at_once]), chosen[over])
        for over, names in SUMMARISED[measure].items()
        for first in range(0, len(names), at_once)
    ]
    if measure == "prosodic":
        parts += [
            correlate_contours(contours.select(COUPLED)[:, chosen["voiced"]]),
            _measure_timing(contours),
        ]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)


def name_statistics(measure: VoiceMeasure) -> list[str]:
    """Name each statistic by measure, frames, contour and functional: `spectral.speech.band3.median`."""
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


def _select_without_gain(contours: Contours, names: tuple[str, ...]) -> Floats:
    """Select contours, with levels relative to their peak.

    As recorded, they tell more of the studio than the voice.
    """
    rows = contours.select(names)
    for number, name in enumerate(names):
        if name in LEVELS:
            rows[number] -= rows[number].max(initial=-np.inf)
    return rows


def _measure_timing(contours: Contours) -> Floats:
    """Measure the TIMING.

    Rates are per second of speech, and lengths are logarithms of seconds plus one frame.
    """
    speech, voiced = max(contours.speech.sum(), 1), _measure_runs(contours.voiced)
    stretches = [
        voiced,
        _measure_runs(~contours.voiced),
        _measure_runs(~contours.speech),
        np.diff(np.flatnonzero(contours.nucleus)),
    ]
    lengths = [_summarise_lengths(durations.tolist() or [0]) for durations in stretches]
    shares = [voiced.sum() / speech, contours.speech.sum() / max(len(contours), 1)]
    rates = np.array([contours.nucleus.sum(), len(voiced)]) / (speech * contours.period)
    return np.concatenate([shares, rates, np.log((np.ravel(lengths) + 1) * contours.period)])


def _summarise_lengths(lengths: list[int]) -> tuple[float, float, int]:
    """Return the mean, deviation and maximum. On so few numbers Python is quicker than NumPy."""
    mean = sum(lengths) / len(lengths)
    return mean, (sum((length - mean) ** 2 for length in lengths) / len(lengths)) ** 0.5, max(lengths)


def _measure_runs(mask: Mask) -> Ints:
    starts, stops = find_runs(mask).T
    return np.asarray(stops - starts)


@stored("voice_statistics", "kinds trim", version=2, added={"trim": False})
class VoiceStatistics(SpeechMeasure):
    """Statistics of the voice's contours, none of which depends on the recording's gain.

    Args:
        kinds: Any of `spectral`, `voice_quality` and `prosodic`.
        trim: Whether the silence at each utterance's ends is cut off first.

    >>> import htkwrap
    >>> table = htkwrap.VoiceStatistics(["prosodic"]).fit_transform(htkwrap.load("csv", "demo_emotions"))
    >>> len(table), "prosodic.voiced.pitch.median" in table
    (120, True)
    """

    def __init__(self, kinds: Sequence[str] = VOICE, trim: bool = True) -> None:
        self.kinds, self.trim = kinds, trim

    @classmethod
    def make_steps(
        cls, names: Sequence[str], streams: Mapping[str, Extractor], trim: bool
    ) -> dict[str, Measure]:
        return {"voice_statistics": cls(names, trim)}

    @property
    def fingerprint(self) -> object:
        return [list(self.kinds), self.trim]

    def describe(self) -> str:
        kinds = "; ".join(f"{SUBJECTS[kind]} ({kind})" for kind in self.kinds)
        return f"Statistics that do not depend on the recording's gain were taken of {kinds}."

    def table(self, data: Dataset) -> Table:
        def compute() -> Arrays:
            rows = map_contours(speech, _compute_all_statistics, "Measuring the voice")
            return {"values": np.array(list(rows))}

        if not self.kinds or not set(self.kinds) <= set(VOICE):
            raise InputError(f"kinds is {self.kinds!r}: expected a list of {', '.join(VOICE)}.")
        # The contours cost far more than their statistics, so all are taken at once.
        speech = self.trim_audio(data).speech
        values = get_runtime().cache.arrays("voice", speech.key, compute, digest_sources(*SOURCES))["values"]
        columns = [Column(name, kind) for kind in VOICE for name in name_statistics(kind)]
        return Table(columns, values).take_columns(
            np.flatnonzero([column.measure in self.kinds for column in columns])
        )


def _compute_all_statistics(contours: Contours) -> Floats:
    return np.concatenate([compute_statistics(kind, contours) for kind in VOICE])
