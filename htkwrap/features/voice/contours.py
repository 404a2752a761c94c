"""Everything that is measured frame by frame in a voice. Its pitch is tracked once, for all who need it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from htkwrap import audio
from htkwrap.arrays import Floats, Mask
from htkwrap.audio import Samples, Signal, Speech
from htkwrap.audio.mapping import per_shard, per_utterance
from htkwrap.features.streams import cached_frames
from htkwrap.features.voice.energy import SPEECH_RANGE, frame_levels, nuclei, speech_mask
from htkwrap.features.voice.pitch import track_pitch
from htkwrap.features.voice.quality import HARMONIC_NAMES, harmonic_contours, unsteadiness
from htkwrap.features.voice.spectrum import SPECTRUM_NAMES, spectrum_contours
from htkwrap.frames import Frames
from htkwrap.runtime.digests import source_digest
from htkwrap.timing import Grid

REFERENCE_HZ = 100.0

QUALITY_NAMES = ("periodicity", "hnr", "jitter", "shimmer", *HARMONIC_NAMES)
NAMES = ("pitch", "level", "vowel_level", *QUALITY_NAMES, *SPECTRUM_NAMES)
COLUMNS = {name: column for column, name in enumerate(NAMES)}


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
