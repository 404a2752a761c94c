"""The voices of many utterances. Their pitch is tracked once, for prosody frames and contours alike."""

from collections.abc import Callable, Iterator
from functools import partial

from htkwrap import audio
from htkwrap.arrays import Floats
from htkwrap.audio import Speech
from htkwrap.audio.mapping import per_shard, per_utterance
from htkwrap.features.streams import cached_frames
from htkwrap.features.voice.contours import Contours
from htkwrap.features.voice.prosody import voice_track
from htkwrap.frames import Frames
from htkwrap.runtime.digests import source_digest
from htkwrap.timing import Grid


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
