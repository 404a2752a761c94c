"""Traces everything that is measured frame by frame in a voice.

Its pitch is tracked once, for all who need it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d, uniform_filter1d

from htkwrap import audio
from htkwrap.audio import AudioBatch, Signal, map_shards, map_utterances
from htkwrap.core.arrays import Floats, Mask, Samples
from htkwrap.core.frames import Frames
from htkwrap.core.timing import Grid
from htkwrap.features.extractor import cache_frames
from htkwrap.features.voice.pitch import track_pitch
from htkwrap.features.voice.quality import (
    HARMONIC_NAMES,
    SPECTRUM_NAMES,
    measure_unsteadiness,
    trace_harmonics,
    trace_spectrum,
)
from htkwrap.kernels.compiled import kernel
from htkwrap.runtime.cache import digest_sources

DIGITAL_SILENCE = -10.0  # dB: about the noise of rounding to whole samples, and the lowest level

NEARBY = 1001  # frames, or ten seconds: long enough to hold both a pause and a vowel
STEADY = 7  # frames over which a level must hold to count as the background or the peak
SHORTEST_PAUSE = 15  # frames: a shorter gap is the closure of a stop
SHORTEST_SOUND = 5  # frames: a shorter sound is a click
SHARE = 0.12  # of the way from the background up to the peak, where speech begins
CLEARANCE = 2.0  # dB above the background, at least
SPEECH_RANGE = 35.0  # dB below the peak, at most

SMOOTHING_SECONDS = 0.012
DIP = 1.0  # dB: the least fall between two syllables
VOWEL_RANGE = 30.0  # dB from the loudest vowel nearby down to the weakest

REFERENCE_HZ = 100.0

QUALITY_NAMES = ("periodicity", "hnr", "jitter", "shimmer", *HARMONIC_NAMES)
NAMES = ("pitch", "level", "vowel_level", *QUALITY_NAMES, *SPECTRUM_NAMES)
COLUMNS = {name: column for column, name in enumerate(NAMES)}


def measure_levels(samples: Samples, grid: Grid) -> Floats:
    """Measure each frame's power in dB above one step of a 16-bit sample, at least `DIGITAL_SILENCE`."""
    power = np.empty(grid.count_frames(len(samples)), np.float32)
    _write_variances(np.require(samples, np.int16, ["C", "W"]), grid.hop, grid.window, power)
    return np.asarray(10 * np.log10(power.clip(min=1e-9))).clip(min=DIGITAL_SILENCE)


@kernel
def _write_variances(samples: Samples, hop: int, width: int, variances: Floats) -> None:
    for frame in range(len(variances)):
        source, total, squares = samples[frame * hop : frame * hop + width], 0, 0
        for n in range(width):
            total += source[n]
            squares += source[n] * source[n]
        variances[frame] = (squares - total * total / width) / width


def mark_loud_frames(levels: Floats) -> Mask:
    """Mark the frames that are loud enough to be speech, given their levels in dB, about 10 ms apart.

    The threshold lies between the background and the peak of the surrounding seconds, so it follows
    gain and noise. A sound that never changes in level is background.
    """
    steady = uniform_filter1d(levels, STEADY)
    peak = maximum_filter1d(steady, NEARBY)
    # Digital silence is an editor's padding and says nothing about the noise in the recording.
    padding = minimum_filter1d(levels, 2 * STEADY + 1) <= DIGITAL_SILENCE
    background = minimum_filter1d(np.where(padding, peak, steady), NEARBY)
    contrast = peak - background
    rise = np.maximum(SHARE * contrast, contrast - SPEECH_RANGE).clip(min=CLEARANCE)
    loud: Mask = levels > background + rise
    if padding.any() and not loud.any():  # a steady sound with nothing but the padding to stand out from
        loud = levels > DIGITAL_SILENCE
    return _drop_runs_under(SHORTEST_SOUND, _bridge_gaps(loud))


def _bridge_gaps(loud: Mask) -> Mask:
    margin = np.ones(SHORTEST_PAUSE, bool)  # a gap at either end is a pause
    margined = np.concatenate([margin, ~loud, margin])
    return ~_drop_runs_under(SHORTEST_PAUSE, margined)[SHORTEST_PAUSE:-SHORTEST_PAUSE]


def _drop_runs_under(length: int, mask: Mask) -> Mask:
    return np.asarray(maximum_filter1d(minimum_filter1d(mask, length), length))


def find_nuclei(levels: Floats, voiced: Mask, grid: Grid) -> Mask:
    """Mark the frames at which syllables peak, given their levels in the vowels' band."""
    smooth = gaussian_filter1d(levels, SMOOTHING_SECONDS / grid.period)
    eligible = maximum_filter1d(voiced, 3) & (smooth > maximum_filter1d(smooth, NEARBY) - VOWEL_RANGE)
    return np.asarray(_mark_peaks(smooth, DIP) & eligible)


@kernel
def _mark_peaks(values: Floats, dip: float) -> Mask:
    """Mark the maxima that a fall of at least `dip` parts from their neighbours, and from the start."""
    is_peak = np.zeros(len(values), np.bool_)
    extreme, rising = 0, False
    for index in range(len(values)):
        onward = values[index] - values[extreme] if rising else values[extreme] - values[index]
        if onward > 0:
            extreme = index
        elif onward <= -dip:
            is_peak[extreme] = rising
            extreme, rising = index, not rising
    if rising:
        is_peak[extreme] = True
    return is_peak


def track_voice(samples: Samples, grid: Grid) -> Floats:
    """Track F0 in Hz, periodicity and level in dB, as float32 (frames, 3).

    Prosody and contours follow from them.
    """
    return np.column_stack([*track_pitch(samples, grid), measure_levels(samples, grid)])


def track_to_prosody(track: Floats) -> Floats:
    """Turn a track into (frames, 3): F0 in semitones and level in dB, each less its median, and periodicity.

    The speaker's register and the recording's gain drop out; range and shape stay.
    """
    f0, strength, levels = track.T
    pitch = _subtract_median(hz_to_semitones(f0), f0 > 0)
    # The floor hides how quiet the room was.
    energy = _subtract_median(levels, mark_loud_frames(levels)).clip(min=-SPEECH_RANGE)
    return np.column_stack([pitch, energy, strength]).astype(np.float32)


def hz_to_semitones(f0: Floats) -> Floats:
    """Convert F0 to semitones above 100 Hz, with straight lines across unvoiced frames.

    It is 0 if none is voiced.
    """
    voiced = np.flatnonzero(f0)
    if not len(voiced):
        return np.zeros_like(f0)
    return np.asarray(np.interp(np.arange(len(f0)), voiced, 12 * np.log2(f0[voiced] / REFERENCE_HZ)))


def _subtract_median(values: Floats, typical: Mask) -> Floats:
    chosen = values[typical] if typical.any() else values
    return values - np.median(chosen) if len(chosen) else values


@dataclass(frozen=True, eq=False)
class Contours:
    """An utterance's contours, with a row for each frame.

    `contours[start:stop]` selects frames at no cost.
    """

    values: Floats  # (frames, NAMES): pitch in semitones above 100 Hz, levels in dB
    speech: Mask
    voiced: Mask  # only within speech
    nucleus: Mask  # true at one frame of each syllable
    period: float  # seconds from frame to frame

    @classmethod
    def trace(cls, samples: Signal, grid: Grid, track: Floats | None = None) -> Self:
        """Trace all contours of the samples.

        Their `track`, from `track_voice`, is computed unless it is given.
        """
        f0, periodicity, levels = (track_voice(samples[:], grid) if track is None else track).T
        pitch = hz_to_semitones(f0)
        values = np.empty((len(f0), len(NAMES)), np.float32)
        first_harmonic, first_spectral = COLUMNS[HARMONIC_NAMES[0]], COLUMNS[SPECTRUM_NAMES[0]]
        vowels = trace_spectrum(samples, grid, values[:, first_spectral:])
        values[:, first_harmonic:first_spectral] = trace_harmonics(
            samples, grid, REFERENCE_HZ * 2 ** (pitch / 12)
        )
        values.T[:first_harmonic] = [
            pitch,
            levels,
            vowels,
            periodicity,
            -10 * np.log10(1.001 - periodicity),  # Boersma's harmonics-to-noise ratio, from 0 to 30 dB
            measure_unsteadiness(pitch, least=0.01),
            measure_unsteadiness(levels, least=0.025),
        ]
        speech = mark_loud_frames(levels)
        return cls(values, speech, speech & (f0 > 0), find_nuclei(vowels, f0 > 0, grid), grid.period)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, frames: slice) -> Self:
        return type(self)(
            self.values[frames], self.speech[frames], self.voiced[frames], self.nucleus[frames], self.period
        )

    def select(self, names: Sequence[str]) -> Floats:
        """Return some of the contours, as (names, frames)."""
        return self.values.T[[COLUMNS[name] for name in names]]


def track_voices(speech: AudioBatch, grid: Grid) -> Frames:
    """Track each utterance's voice, on all cores, and keep the tracks in the cache."""
    tracks = partial(map_utterances, speech, partial(track_voice, grid=grid), "Tracking the pitch")
    return cache_frames("pitch", speech, grid, tracks, digest_sources("features/voice", "kernels"))


def map_contours(speech: AudioBatch, function: Callable[[Contours], Floats], title: str) -> Iterator[Floats]:
    """Apply a function to each utterance's contours, on all cores."""

    def run(shard: slice) -> list[Floats]:
        utterances = zip(speech.clips[shard], tracks.take(shard), strict=True)
        return [
            function(Contours.trace(audio.open_signal(clips, grid.rate), grid, track))
            for clips, track in utterances
        ]

    grid = Grid(speech.rate)
    tracks = track_voices(speech, grid)
    return map_shards(speech, run, title)
