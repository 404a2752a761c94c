"""How fast a speaker talks. Only the speaker's own words and speaking time count."""

from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Floats
from htkwrap.corpora.turns import times_of
from htkwrap.corpora.utterance import Utterance
from htkwrap.features.voice.contours import Contours
from htkwrap.formats.dictionary import words_of
from htkwrap.sequence.recordings import Recordings
from htkwrap.timing import Span

USUAL_SYLLABLES_PER_WORD = 1.5  # where no transcript tells


class Phrase(NamedTuple):
    """A transcribed stretch of an item."""

    frames: slice
    words: int
    speaking: Floats  # for each of its frames: the seconds of it in which the speaker talks
    syllables: int  # as heard in the audio
    emotion: str  # none if it has several

    @property
    def rate(self) -> float:
        return self.words / float(self.speaking.sum())


def syllable_rate(voice: Contours) -> float:
    """Per second of speech, from the audio alone."""
    speaking = np.count_nonzero(voice.speech) or len(voice)
    return np.count_nonzero(voice.nucleus) / (max(speaking, 1) * voice.period)


def phrases_of(item: Utterance, timeline: Sequence[Span], recordings: Recordings, index: int) -> list[Phrase]:
    """Speaking time comes from the corpus's own word or syllable times, or else from the audio."""
    voice, grid, phrases = recordings.contours[index], recordings.grid, []
    timed = recordings.mask(index, item.speech)
    texts = item.phrases or [Span(timeline[0].start, timeline[-1].end, item.text)]
    for (start, end, text), edges in zip(texts, recordings.frames_at(index, times_of(texts)), strict=True):
        frames, words = slice(*edges), len(words_of(text))
        speaking = timed[frames] if timed[frames].any() else voice.speech[frames]
        if words and speaking.any():
            first = bisect(timeline, start + grid.period, key=lambda span: span.end)
            near = timeline[first : bisect(timeline, end - grid.period, key=lambda span: span.start)]
            emotion = near[0].label if len({span.label for span in near}) == 1 else ""
            phrases.append(
                Phrase(frames, words, speaking * grid.period, int(voice.nucleus[frames].sum()), emotion)
            )
    return phrases


def syllables_per_word(phrases: Sequence[Phrase]) -> float:
    heard = sum(phrase.syllables for phrase in phrases)
    return heard / sum(phrase.words for phrase in phrases) if heard else USUAL_SYLLABLES_PER_WORD


def word_track(voice: Contours, phrases: Sequence[Phrase], syllables: float) -> Floats:
    """(frames + 1, 2): the words said and the seconds spoken before each frame.

    A phrase's words are spread evenly over its speaking time; elsewhere they are estimated from syllables.
    """
    track = np.c_[voice.nucleus / syllables, voice.speech * voice.period]
    for phrase in phrases:
        track[phrase.frames] = phrase.speaking[:, None] * [phrase.rate, 1]
    return np.pad(np.cumsum(track, axis=0), [(1, 0), (0, 0)])
