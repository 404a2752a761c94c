"""Cuts running speech into stretches like the utterances that models are trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from htkwrap.audio import AudioBatch
from htkwrap.audio.speech import find_speech_in_batch
from htkwrap.audio.survey import survey_audio
from htkwrap.core.arrays import Floats
from htkwrap.core.errors import Findings
from htkwrap.data.utterance import Utterance
from htkwrap.runtime.context import get_runtime

PAUSE, MARGIN, LONGEST_STRETCH, SHORTEST = 0.4, 0.15, 5.0, 0.3  # seconds
SHORTEST_ORDINARY = 1.0  # seconds; what is shorter is mostly a hesitation or a listener's "mm"
RATE = 16000  # Hz, the speech detector's


def cut_at_pauses(speech: Floats, seconds: float) -> Iterator[tuple[float, float]]:
    """Yield the times of stretches: the `speech` between longer pauses, in even pieces.

    `speech` is (spans, 2) of starts and ends, within audio of so many `seconds`.
    """
    for run in np.split(speech, np.flatnonzero(speech[1:, 0] - speech[:-1, 1] > PAUSE) + 1):
        if len(run):
            start = max(0.0, min(run[0, 0] - MARGIN, seconds - SHORTEST))
            end = min(max(run[-1, 1] + MARGIN, start + SHORTEST), seconds)
            yield from cut_evenly(start, end)


def cut_evenly(start: float, end: float) -> Iterator[tuple[float, float]]:
    """Cut the time between two times into the fewest equal stretches that are short enough."""
    count = int(np.ceil((end - start) / LONGEST_STRETCH))
    return pairwise(np.linspace(start, end, 1 + count).round(3).tolist())


def cut_recordings(recordings: Sequence[Utterance], findings: Findings) -> list[Utterance]:
    """Make an item of each stretch of speech.

    An unfit recording stays whole, so that it is reported as any is.
    """
    infos = survey_audio(
        [recording.clips[0] for recording in recordings], RATE, get_runtime().cache, get_runtime().workers
    )
    items = []
    sound = []
    for recording, info in zip(recordings, infos, strict=True):
        if info.problem or info.channels:
            items.append(recording)
        else:
            sound.append((recording, info))
    clips = [(info.pin(recording.clips[0]),) for recording, info in sound]
    lengths = np.array([info.samples for _, info in sound], np.int64)
    audio = AudioBatch(clips, [recording.origin for recording, _ in sound], lengths, RATE, key="")
    for (whole, info), speech in zip(sound, find_speech_in_batch(audio), strict=True):
        (clip,) = whole.clips
        times = [
            (clip.start + start, clip.start + end)
            for start, end in cut_at_pauses(speech, info.seconds)
            if end - start >= SHORTEST_ORDINARY
        ]
        if not times:
            findings.exclude(whole.id, f"it has no {SHORTEST_ORDINARY:g} s of speech in one stretch")
        name = whole.id.partition("@")[0]
        items += [
            replace(
                whole,
                id=f"{name}@{start:.3f}",
                clips=(clip._replace(start=start, end=end),),
                text="",
                phones=(),
                speech=(),
            )
            for start, end in times
        ]
    return items
