"""Who speaks when, from the tiers of Praat or ELAN.

Neither program says which tiers hold people's turns, and which hold phones, gestures or comments. People take
turns, whereas an annotation lies within the speech that it is about. So tiers that take turns are read as
people, and otherwise the user is asked to name them.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import permutations

import numpy as np

from htkwrap.corpora.people import is_numbered_name
from htkwrap.errors import InputError
from htkwrap.formats.subtitles import Cue, Line
from htkwrap.formats.text import tidy
from htkwrap.formats.tiers import Interval, Tier, TierName, Turn, words_within
from htkwrap.recordings.cues import Reading, turns_from_cues
from htkwrap.recordings.overlap import seconds_until

MOSTLY = 0.7  # of a tier's time: with more of it inside another tier, it may be an annotation of that
MOST_SPEAKERS = 20


def _word_in_name(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[\s_@:.-]+)(?:{words})(?:$|[\s_@:.-]+)", re.IGNORECASE)


# What a tier holds, as a word in its name says.
_TRANSCRIPT = _word_in_name(
    r"text|tx|txt|transcri\w+|utterances?|sentences?|phrases?|speech|ort|turns?|words?"
)
_ANNOTATION = _word_in_name(
    r"phones?|phonemes?|syllables?|notes?|comments?|gloss\w*|translation|gestures?|gaze|noises?|events?|"
    r"emotions?|arousal|valence|dominance|questions?|topics?|sections?"
)
_SPEAKERS = re.compile(r"speakers?|spkr?|sprecher|locuteurs?|who|diari[sz]ation", re.IGNORECASE)

_SILENCE = re.compile(
    r"[<\[({]?(sil|sp|silen(t|ce)|pause|p:?|#|_|-|non-?speech)[>\])}]?|no_speech", re.IGNORECASE
)
_NO_WORDS = re.compile(r"sounding|speech|x+|\S*\d|", re.IGNORECASE)  # marks, and numbered identifiers


def turns_from_tiers(tiers: Sequence[Tier], chosen: Collection[str], blank_is_pause: bool) -> Reading:
    """Read the turns from a tier for each person, or from one tier whose labels are the people.

    `chosen` are the names of the tiers to use. Without them, a choice that is not plain is an InputError.
    In Praat a blank label is a pause, and in ELAN it is a turn that has not been transcribed.
    """
    spoken = [tier._replace(intervals=_drop_pauses(tier, blank_is_pause)) for tier in tiers]
    spoken = [tier for tier in spoken if tier.intervals]
    used = [tier for tier in spoken if tidy(tier.name) in chosen] if chosen else _choose_plainly(spoken)

    turns = []
    notes: list[str] = []
    with_words = []
    if len(used) == 1 and _labels_are_speakers(used[0]):
        with_words = [tier for tier in spoken if _TRANSCRIPT.search(tier.name)][:1]
        for interval in _intervals(used[0]):
            text = words_within(interval, _intervals(with_words[0])) if with_words else ""
            turns.append(Turn(interval.start, interval.end, tidy(interval.label), text, interval.line))
    else:
        for tier, person in zip(used, _name_people(used), strict=True):
            transcript = _find_transcript(tier, spoken)
            with_words += [transcript] if transcript else []
            turns += _read_person(tier, person, transcript)
        if len(used) == 1 and not chosen:
            turns, notes = _take_names_from_words(turns)

    taken = {tier.name for tier in (*used, *with_words)}
    if unused := [tier.name for tier in tiers if tier.name not in taken]:
        notes.append(f"Tiers not used: {', '.join(unused)}. --tier names those to use.")
    return Reading(turns, notes)


def _intervals(tier: Tier) -> list[Interval]:
    return tier.intervals or []


def _drop_pauses(tier: Tier, blank_is_pause: bool) -> list[Interval]:
    return [
        interval
        for interval in _intervals(tier)
        if not _SILENCE.fullmatch(interval.label.strip()) and (interval.label.strip() or not blank_is_pause)
    ]


def _choose_plainly(tiers: Sequence[Tier]) -> list[Tier]:
    """Return the tiers that hold the turns, or ask if there is any doubt."""
    independent = [tier for tier in tiers if not tier.parent]
    if lists := [tier for tier in independent if _labels_are_speakers(tier)]:
        people = lists
    elif exported := _choose_from_export(independent):
        people = exported
    else:
        people = [tier for tier in independent if not _ANNOTATION.search(tier.name)] or independent
        if len(people) == 1 and _labels_may_be_speakers(people[0]):
            raise InputError(
                f"the labels of the tier '{people[0].name}' could be speakers' names, or one person's words. "
                f'If they are names, call the tier "speaker". If they are words: --tier "{people[0].name}"'
            )
    if doubt := _find_doubt(people):
        choices = ", ".join(
            f"'{tier.name}' (such as \"{tidy(_intervals(tier)[0].label)[:30]}\")" for tier in independent
        )
        raise InputError(
            f"{doubt}, so they could be two people, or speech and an annotation of it. "
            f'Name each tier that holds a person\'s turns with --tier, as --tier "{people[0].name}". '
            f"The tiers are {choices}"
        )
    return people


def _choose_from_export(tiers: Sequence[Tier]) -> list[Tier]:
    """Return one tier for each person, if `predict` wrote the file and so gave each of them several."""
    by_task: dict[str, list[Tier]] = {}
    for tier in tiers:
        if _is_exported(tier, tiers):
            by_task.setdefault(TierName.parse(tier.name).task, []).append(tier)
    return max(by_task.values(), key=len, default=[])


def _is_exported(tier: Tier, tiers: Sequence[Tier]) -> bool:
    """Tell `five (Anna)` from `Anna (interviewer)`, which shares its first part with no other person."""
    own = TierName.parse(tier.name)
    others = {TierName.parse(other.name) for other in tiers} - {own}
    if own.channel is not None:
        return True
    is_task = _ANNOTATION.fullmatch(own.task) or own.task == "text"
    shares_task = any(other.task == own.task for other in others)
    has_further_tasks = any(
        other.speaker == own.speaker and other.task in ("text", "arousal") for other in others
    )
    return bool(own.speaker and (is_task or shares_task or has_further_tasks))


def _find_doubt(people: Sequence[Tier]) -> str:
    """Say why two of these tiers may not both be people, or return nothing."""
    if all(_is_exported(tier, people) for tier in people):
        return ""
    for tier, other in permutations(people, 2):
        are_declared = tier.participant and other.participant and tier.participant != other.participant
        if tier.linguistic_type != other.linguistic_type and not are_declared:
            return f"the tiers '{tier.name}' and '{other.name}' are of different types"
        if not are_declared and _share_within(tier, other) > MOSTLY:
            return f"the tier '{tier.name}' has the same times as '{other.name}'"
    return ""


def _share_within(tier: Tier, other: Tier) -> float:
    own, others = (np.array([interval[:2] for interval in _intervals(each)]) for each in (tier, other))
    return float(np.diff(seconds_until(others, own)).sum() / max(np.diff(own).sum(), 1e-9))


def _labels_are_speakers(tier: Tier) -> bool:
    labels = {tidy(interval.label) for interval in _intervals(tier)}
    is_from_diariser = all(
        is_numbered_name(label) and len(label) > 2 and not label.isdigit() for label in labels
    )
    return is_from_diariser or bool(_SPEAKERS.fullmatch(tidy(tier.name)) and all(map(_is_short, labels)))


def _labels_may_be_speakers(tier: Tier) -> bool:
    """Tell whether a few short labels come again and again."""
    labels = [tidy(interval.label) for interval in _intervals(tier)]
    are_few = 1 < len(set(labels)) < min(len(labels), MOST_SPEAKERS)
    says_what_it_holds = tier.participant or _TRANSCRIPT.search(tier.name) or _ANNOTATION.search(tier.name)
    return are_few and all(map(_is_short, labels)) and not says_what_it_holds


def _is_short(label: str) -> bool:
    return len(label.split()) <= 4 and not label.endswith(("?", "!", ".", ","))


def _name_people(tiers: Sequence[Tier]) -> list[TierName]:
    """Name each tier's person: by its participant, unless that is blank or another tier's too."""
    participants = Counter(tier.participant for tier in tiers)
    people = []
    for tier in tiers:
        if _is_exported(tier, tiers) or (len(tiers) == 1 and TierName.parse(tier.name).speaker):
            people.append(TierName.parse(tier.name))
            continue
        name = tidy(_TRANSCRIPT.sub(" ", tier.name, count=1))
        is_own_participant = tier.participant and (participants[tier.participant] == 1 or not name)
        people.append(TierName("text", tier.participant if is_own_participant else name))
    return people


def _find_transcript(tier: Tier, tiers: Sequence[Tier]) -> Tier | None:
    """Find the tier with the words of this one's turns. In ELAN they often depend on a tier of numbers."""
    if _is_exported(tier, tiers):
        wanted = TierName.parse(tier.name)._replace(task="text")
        return next((other for other in tiers if TierName.parse(other.name) == wanted), None)
    labels = {tidy(interval.label) for interval in _intervals(tier)} - {tier.name, tier.participant}
    if not all(map(_NO_WORDS.fullmatch, labels)) and not _ANNOTATION.search(tier.name):
        return tier
    children = [other for other in tiers if other.parent == tier.name]
    return min(children, key=lambda child: not _TRANSCRIPT.search(child.name), default=None)


def _read_person(tier: Tier, person: TierName, transcript: Tier | None) -> list[Turn]:
    turns = []
    for interval in _intervals(tier):
        if transcript is tier:
            text = tidy(interval.label)
        else:
            text = words_within(interval, _intervals(transcript)) if transcript else ""
        turns.append(
            Turn(interval.start, interval.end, person.speaker, text, interval.line, channel=person.channel)
        )
    return turns


def _take_names_from_words(turns: list[Turn]) -> Reading:
    """Read a lone tier as subtitles if its labels name their speakers, as in `Anna: How was the trip?`."""
    if not all(":" in turn.text for turn in turns):
        return Reading(turns, [])
    return turns_from_cues([Cue(turn, "", [Line("", turn.text)]) for turn in turns])
