"""Who speaks when, from the tiers of Praat or ELAN. Neither program says how speakers are written down."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from htkwrap.corpora.stretches import PAUSE
from htkwrap.formats.subtitles import named_line
from htkwrap.formats.text import tidy
from htkwrap.formats.tiers import Interval, Tier, Turn

# What a tier holds, as the words in its name say.
TEXT = r"text|tx|txt|transcri\w+|utterances?|sentences?|phrases?|speech|ort\w*|turns?|words?"
OTHER = (
    r"phones?|phonemes?|syllables?|notes?|comments?|gloss\w*|translation|gestures?|gaze|noises?|events?|"
    r"emotions?|arousal|valence|dominance|questions?|topics?|sections?|ref|bell|all|five"
)
SPEAKERS = r"speakers?|spkr?|sprecher|locuteurs?|who|diari[sz]ation"
DIARISED = re.compile(
    r"(speaker|spkr?|sprecher|s)[\s_-]*(\d{1,3}|(?<=\W|_)[a-z])|[a-z]|\d{1,2}", re.IGNORECASE
)
LONGEST_WORD = 0.7  # seconds, on average
MOST_SPEAKERS = 20
_KIND = re.compile(rf"(?:^|[\s_@:.-]+)(?P<kind>{TEXT}|{OTHER})(?:$|[\s_@:.-]+)", re.IGNORECASE)
_OURS = re.compile(
    r"(?P<task>[\w-]+)(?: #\d+)?(?: \((?P<speaker>.*?)(?:(?:, |(?<=\())channel (?P<channel>\d+))?\))?"
)
_SILENCE = re.compile(
    r"[<\[({]?(sil|sp|silen(t|ce)|pause|p:?|#|_|-|no_speech|non-?speech)[>\])}]?", re.IGNORECASE
)
_NO_WORDS = re.compile(r"sounding|speech|x+|\S*\d", re.IGNORECASE)  # marks, and numbered identifiers


class TierName(NamedTuple):
    """As our exports write it: `task (speaker, channel 2)`."""

    task: str
    speaker: str = ""
    channel: int | None = None  # from 0

    @classmethod
    def of(cls, name: str) -> "TierName":
        if not (parts := _OURS.fullmatch(name := tidy(name))):
            return cls(name)
        return cls(
            parts["task"].lower(),
            parts["speaker"] or "",
            int(parts["channel"]) - 1 if parts["channel"] else None,
        )


class Voice(NamedTuple):
    """A tier, and what its name says."""

    tier: Tier
    speaker: str
    channel: int | None
    kind: str  # TEXT, OTHER, or blank if the name does not say

    @property
    def intervals(self) -> list[Interval]:
        return self.tier.intervals or []

    @property
    def is_of_words(self) -> bool:
        labels, seconds = (
            [each.label.strip() for each in self.intervals],
            sum(each.end - each.start for each in self.intervals),
        )
        return all(" " not in label for label in labels) and seconds < LONGEST_WORD * len(labels)


def turns_in(tiers: Sequence[Tier], blank_is_pause: bool) -> list[Turn]:
    """From a tier whose labels are the speakers, or else from a tier for each speaker."""
    names = [TierName.of(tier.name) for tier in tiers]
    voices = [_voice(tier._replace(intervals=_spoken(tier, blank_is_pause)), names) for tier in tiers]
    voices = [each for each in voices if each.intervals]
    own = [each for each in voices if not each.tier.parent]
    for voice in own:
        if re.fullmatch(SPEAKERS, tidy(voice.tier.name), re.IGNORECASE) or (
            len(own) == 1 and _lists_speakers(voice)
        ):
            words = next((each.intervals for each in voices if each is not voice and each.kind == TEXT), [])
            return [
                Turn(*each[:2], tidy(each.label), said_within(each, words), each.line)
                for each in voice.intervals
            ]
    people: dict[tuple[str, int | None], list[Voice]] = defaultdict(list)
    for voice in [each for each in own if each.tier.participant] or own:
        people[voice.speaker, voice.channel].append(voice)
    if len(people) > 1:
        people.pop(("", None), None)  # such as `notes`
    turns = [turn for alike in people.values() for turn in _turns_of(alike, voices)]
    named = [named_line(each.text) for each in turns]
    if len(people) == 1 and all(name for name, _ in named):
        return [
            each._replace(speaker=name, text=text) for each, (name, text) in zip(turns, named, strict=True)
        ]
    return turns


def said_within(turn: Interval, words: Sequence[Interval]) -> str:
    """The labels whose middle lies in it."""
    first, stop = (
        bisect_left(words, edge, key=lambda each: (each.start + each.end) / 2) for edge in turn[:2]
    )
    return tidy(" ".join(each.label for each in words[first:stop]))


def _spoken(tier: Tier, blank_is_pause: bool) -> list[Interval]:
    return [
        each
        for each in tier.intervals or []
        if not _SILENCE.fullmatch(each.label.strip()) and (each.label.strip() or not blank_is_pause)
    ]


def _voice(tier: Tier, names: Sequence[TierName]) -> Voice:
    name, own = tidy(tier.name), TierName.of(tier.name)
    # `Anna (interviewer)` is no export of ours.
    has_like = any(each != own and (each.task == own.task or each.speaker == own.speaker) for each in names)
    if own.channel is not None or (own.speaker and (has_like or _KIND.fullmatch(own.task))):
        return Voice(tier, own.speaker, own.channel, TEXT if own.task == "text" else OTHER)
    if not (found := _KIND.search(name)):
        return Voice(tier, tier.participant or name, None, "")
    rest = tidy(f"{name[: found.start()]} {name[found.end() :]}")
    return Voice(
        tier,
        tier.participant or rest,
        None,
        TEXT if re.fullmatch(TEXT, found["kind"], re.IGNORECASE) else OTHER,
    )


def _lists_speakers(voice: Voice) -> bool:
    """A diariser's numbers, or a few short labels that come again."""
    labels = [tidy(each.label) for each in voice.intervals]
    if all(map(DIARISED.fullmatch, names := set(labels))):
        return len(labels[0]) > 2 or 1 < len(names) < len(labels)
    are_names = all(name and len(name.split()) <= 3 and name[-1] not in ".?!" for name in names)
    is_free = not (voice.kind == OTHER or voice.tier.participant or voice.is_of_words)
    return is_free and are_names and 1 < len(names) < min(len(labels), MOST_SPEAKERS)


def _turns_of(alike: Sequence[Voice], voices: Sequence[Voice]) -> list[Turn]:
    """Of one speaker's tiers, the transcript gives the turns."""
    voice = min(alike, key=lambda each: ([TEXT, "", OTHER].index(each.kind), each.is_of_words))
    texts = [tidy(each.label) for each in voice.intervals]
    if voice.kind == OTHER or all(text in ("", voice.speaker) or _NO_WORDS.fullmatch(text) for text in texts):
        # In ELAN the words often depend on a tier of identifiers.
        children = sorted(
            (each for each in voices if each.tier.parent == voice.tier.name),
            key=lambda each: each.kind != TEXT,
        )
        texts = [said_within(each, children[0].intervals if children else []) for each in voice.intervals]
    turns: list[Turn] = []
    joins = voice.is_of_words and any(texts)
    for (start, end, _, line), text in zip(voice.intervals, texts, strict=True):
        if joins and turns and start - turns[-1].end <= PAUSE:
            turns[-1] = turns[-1]._replace(end=end, text=f"{turns[-1].text} {text}")
        else:
            turns.append(Turn(start, end, voice.speaker, text, line, channel=voice.channel))
    return turns
