"""Everything that is measured frame by frame in a voice. Its pitch is tracked once, for all who need it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d, uniform_filter1d

from htkwrap import audio
from htkwrap.audio import Samples, Signal, Speech
from htkwrap.audio.mapping import per_shard, per_utterance
from htkwrap.core.arrays import Floats, Mask
from htkwrap.core.frames import Frames
from htkwrap.core.timing import Grid
from htkwrap.features.extractor import cached_frames
from htkwrap.features.voice.pitch import track_pitch
from htkwrap.features.voice.quality import (
    HARMONIC_NAMES,
    SPECTRUM_NAMES,
    harmonic_contours,
    spectrum_contours,
    unsteadiness,
)
from htkwrap.kernels.compiled import kernel
from htkwrap.runtime.digests import source_digest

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


def frame_levels(samples: Samples, grid: Grid) -> Floats:
    """Each frame's power in dB above one step of a 16-bit sample, never under `DIGITAL_SILENCE`."""
    power = np.empty(grid.count(len(samples)), np.float32)
    _variances(np.require(samples, np.int16, ["C", "W"]), grid.hop, grid.window, power)
    return np.asarray(10 * np.log10(power.clip(min=1e-9))).clip(min=DIGITAL_SILENCE)


@kernel
def _variances(samples: Samples, hop: int, width: int, variances: Floats) -> None:
    for frame in range(len(variances)):
        source, total, squares = samples[frame * hop : frame * hop + width], 0, 0
        for n in range(width):
            total += source[n]
            squares += source[n] * source[n]
        variances[frame] = (squares - total * total / width) / width


def speech_mask(levels: Floats) -> Mask:
    """Which frames are speech, given their levels in dB, about 10 ms apart.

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
    return _without_runs_under(SHORTEST_SOUND, _bridged(loud))


def _bridged(loud: Mask) -> Mask:
    margin = np.ones(SHORTEST_PAUSE, bool)  # a gap at either end is a pause
    margined = np.concatenate([margin, ~loud, margin])
    return ~_without_runs_under(SHORTEST_PAUSE, margined)[SHORTEST_PAUSE:-SHORTEST_PAUSE]


def _without_runs_under(length: int, mask: Mask) -> Mask:
    return np.asarray(maximum_filter1d(minimum_filter1d(mask, length), length))


def nuclei(levels: Floats, voiced: Mask, grid: Grid) -> Mask:
    """True in the frames at which syllables peak, given their levels in the vowels' band."""
    smooth = gaussian_filter1d(levels, SMOOTHING_SECONDS / grid.period)
    eligible = maximum_filter1d(voiced, 3) & (smooth > maximum_filter1d(smooth, NEARBY) - VOWEL_RANGE)
    return np.asarray(_peaks(smooth, DIP) & eligible)


@kernel
def _peaks(values: Floats, dip: float) -> Mask:
    """The maxima that a fall of at least `dip` parts from their neighbours, and from the start."""
    found = np.zeros(len(values), np.bool_)
    extreme, rising = 0, False
    for index in range(len(values)):
        onward = values[index] - values[extreme] if rising else values[extreme] - values[index]
        if onward > 0:
            extreme = index
        elif onward <= -dip:
            found[extreme] = rising
            extreme, rising = index, not rising
    if rising:
        found[extreme] = True
    return found


def voice_track(samples: Samples, grid: Grid) -> Floats:
    """Float32 (frames, 3): F0 in Hz, periodicity and level in dB, from which prosody and contours follow."""
    return np.column_stack([*track_pitch(samples, grid), frame_levels(samples, grid)])


def prosody_frames(track: Floats) -> Floats:
    """(frames, 3): F0 in semitones and level in dB, each less the utterance's median, and periodicity.

    The speaker's register and the recording's gain drop out; range and shape stay.
    """
    f0, strength, levels = track.T
    pitch = _less_median(semitones(f0), f0 > 0)
    # The floor hides how quiet the room was.
    energy = _less_median(levels, speech_mask(levels)).clip(min=-SPEECH_RANGE)
    return np.column_stack([pitch, energy, strength]).astype(np.float32)


def semitones(f0: Floats) -> Floats:
    """F0 in semitones above 100 Hz, with straight lines across unvoiced frames; 0 if none is voiced."""
    voiced = np.flatnonzero(f0)
    if not len(voiced):
        return np.zeros_like(f0)
    return np.asarray(np.interp(np.arange(len(f0)), voiced, 12 * np.log2(f0[voiced] / REFERENCE_HZ)))


def _less_median(values: Floats, typical: Mask) -> Floats:
    chosen = values[typical] if typical.any() else values
    return values - np.median(chosen) if len(chosen) else values


@dataclass(frozen=True, eq=False)
class Contours:
    """Traced once; `contours[start:stop]` are then those of a range of frames, at no cost."""

    values: Floats  # (frames, NAMES): pitch in semitones above 100 Hz, levels in dB
    speech: Mask
    voiced: Mask  # only within speech
    nucleus: Mask  # true at one frame of each syllable
    period: float  # seconds from frame to frame

    @classmethod
    def trace(cls, samples: Signal, grid: Grid, track: Floats | None = None) -> Self:
        """The samples' `voice_track` need not be computed again if it is at hand."""
        f0, periodicity, levels = (voice_track(samples[:], grid) if track is None else track).T
        pitch = semitones(f0)
        values = np.empty((len(f0), len(NAMES)), np.float32)
        first_harmonic, first_spectral = COLUMNS[HARMONIC_NAMES[0]], COLUMNS[SPECTRUM_NAMES[0]]
        vowels = spectrum_contours(samples, grid, values[:, first_spectral:])
        values[:, first_harmonic:first_spectral] = harmonic_contours(
            samples, grid, REFERENCE_HZ * 2 ** (pitch / 12)
        )
        values.T[:first_harmonic] = [
            pitch,
            levels,
            vowels,
            periodicity,
            -10 * np.log10(1.001 - periodicity),  # Boersma's harmonics-to-noise ratio, from 0 to 30 dB
            unsteadiness(pitch, least=0.01),
            unsteadiness(levels, least=0.025),
        ]
        speech = speech_mask(levels)
        return cls(values, speech, speech & (f0 > 0), nuclei(vowels, f0 > 0, grid), grid.period)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, frames: slice) -> Self:
        return type(self)(
            self.values[frames], self.speech[frames], self.voiced[frames], self.nucleus[frames], self.period
        )

    def named(self, names: Sequence[str]) -> Floats:
        """(names, frames)."""
        return self.values.T[[COLUMNS[name] for name in names]]


def voice_tracks(speech: Speech, grid: Grid) -> Frames:
    """Each utterance's `voice_track`, kept in the cache."""
    tracks = partial(per_utterance, speech, partial(voice_track, grid=grid), "Tracking the pitch")
    return cached_frames("pitch", speech, grid, tracks, source_digest("features/voice", "kernels"))


def per_voice(speech: Speech, function: Callable[[Contours], Floats], title: str) -> Iterator[Floats]:
    """The function of each utterance's contours, on all cores."""

    def run(shard: slice) -> list[Floats]:
        utterances = zip(speech.clips[shard], tracks.take(shard), strict=True)
        return [
            function(Contours.trace(audio.signal(clips, grid.rate), grid, track))
            for clips, track in utterances
        ]

    grid = Grid(speech.rate)
    tracks = voice_tracks(speech, grid)
    return per_shard(speech, run, title)
