"""Defines the extractor that gives pitch, level and periodicity as frames for HMMs."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from htkwrap.audio import AudioBatch, map_shards
from htkwrap.core.arrays import Floats, Samples
from htkwrap.core.coding import Framing
from htkwrap.core.stored import stored
from htkwrap.features.extractor import Extractor
from htkwrap.runtime.cache import digest_sources


@stored("prosody", "kind window hop")
class Prosody(Framing, Extractor):
    """Frames of pitch, level and periodicity.

    F0 is in semitones and the level in dB, each minus the utterance's median. Periodicity is from 0 to 1.

    Call it with mono samples and their rate to get (frames, width).

    >>> import numpy as np
    >>> import htkwrap
    >>> tone = 0.1 * np.sin(2 * np.pi * 200 * np.arange(16000) / 16000)
    >>> htkwrap.Prosody(kind="PROSODY")(tone, rate=16000).shape
    (98, 3)
    """

    QUALIFIERS: ClassVar[dict[str, str]] = {"PROSODY": "DA"}
    kind: str = Field(
        "PROSODY_D_A", description="`PROSODY`, with `_D` for deltas and `_A` for accelerations."
    )

    @property
    def width(self) -> int:
        return 3 * (1 + self.orders)

    @property
    def fingerprint(self) -> object:
        return [self, digest_sources("features/prosody.py", "features/voice", "kernels")]

    def describe(self) -> str:
        return f"pitch and level, each less its median, and periodicity{self.describe_framing()}"

    def compute_frames(self, samples: Samples, rate: int) -> Floats:
        from htkwrap.features.voice.contours import track_voice

        return self._track_to_frames(track_voice(samples, self.grid(rate)))

    def compute_batch(self, speech: AudioBatch, title: str) -> Iterator[Floats]:
        from htkwrap.features.voice.contours import track_voices

        tracks = track_voices(speech, self.grid(speech.rate))
        return map_shards(speech, lambda shard: list(map(self._track_to_frames, tracks.take(shard))), title)

    def _track_to_frames(self, track: Floats) -> Floats:
        from htkwrap.features.voice.contours import track_to_prosody
        from htkwrap.kernels.spectra import append_deltas

        return append_deltas(track_to_prosody(track), self.orders)
