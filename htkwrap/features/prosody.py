"""Pitch, level and periodicity as frames for HMMs."""

from collections.abc import Iterator
from typing import ClassVar

from htkwrap.audio import Samples, Speech
from htkwrap.audio.mapping import per_shard
from htkwrap.core.arrays import Floats
from htkwrap.core.coding import Framing
from htkwrap.core.stored import stored
from htkwrap.features.extractor import Extractor
from htkwrap.runtime.digests import source_digest


@stored("prosody", "kind window hop")
class Prosody(Framing, Extractor):
    """F0 in semitones and level in dB, each less the utterance's median, and periodicity from 0 to 1."""

    QUALIFIERS: ClassVar[dict[str, str]] = {"PROSODY": "DA"}
    kind: str = "PROSODY_D_A"

    @property
    def width(self) -> int:
        return 3 * (1 + self.orders)

    @property
    def fingerprint(self) -> object:
        return [self, source_digest("features/prosody.py", "features/voice", "kernels")]

    def frames(self, samples: Samples, rate: int) -> Floats:
        from htkwrap.features.voice.contours import voice_track

        return self._of_track(voice_track(samples, self.grid(rate)))

    def each(self, speech: Speech, title: str) -> Iterator[Floats]:
        from htkwrap.features.voice.contours import voice_tracks

        tracks = voice_tracks(speech, self.grid(speech.rate))
        return per_shard(speech, lambda shard: list(map(self._of_track, tracks.take(shard))), title)

    def _of_track(self, track: Floats) -> Floats:
        from htkwrap.features.voice.contours import prosody_frames
        from htkwrap.kernels.spectra import with_deltas

        return with_deltas(prosody_frames(track), self.orders)
