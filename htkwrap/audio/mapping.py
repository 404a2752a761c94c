"""A function of each of many utterances, on all cores."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from htkwrap import audio
from htkwrap.audio import Samples, Speech
from htkwrap.core.frames import shards
from htkwrap.runtime.context import current
from htkwrap.runtime.progress import Progress

SHARD_SECONDS = 60

Result = TypeVar("Result")


def per_utterance(speech: Speech, function: Callable[[Samples], Result], title: str) -> Iterator[Result]:
    def run(shard: slice) -> list[Result]:
        return [function(audio.load(clips, speech.rate)) for clips in speech.clips[shard]]

    return per_shard(speech, run, title)


def per_shard(
    speech: Speech, function: Callable[[slice], Sequence[Result]], title: str, quiet_up_to: float = 0
) -> Iterator[Result]:
    """From a function that is given runs of them. So many seconds of speech show no progress."""
    seconds = int(speech.samples.sum()) // speech.rate
    parts = shards(speech.samples, 1 + seconds // SHARD_SECONDS) if len(speech.clips) else []
    is_quiet = quiet_up_to and (seconds <= quiet_up_to or len(parts) == 1)
    with (Progress() if is_quiet else current().progress).task(title, len(speech.clips)) as advance:
        for results in current().workers.map(function, parts, holds_gil=True):
            advance(len(results))
            yield from results
