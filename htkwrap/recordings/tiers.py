"""Works out who speaks when from the tiers of Praat or ELAN.

Neither program says which tiers hold people's turns, and which hold phones, gestures or comments. People take
turns, whereas an annotation lies within the speech that it is about. So tiers that take turns are read as
people, and otherwise the user is asked to name them.
"""

import re
from collections.abc import Collection, Sequence
from itertools import permutations

import numpy as np

from htkwrap.core.errors import InputError
from htkwrap.data.emotions import DIMENSIONS
from htkwrap.data.readers.timelines import holds_emotions
from htkwrap.data.speakers import is_numbered_name
from htkwrap.formats.files import tidy
from htkwrap.formats.tiers import Interval, Tier, TierName, Turn, join_words_within
from htkwrap.formats.transcripts import Cue, CueLine
from htkwrap.recordings.cues import TurnsWithNotes, read_turns_from_cues
from htkwrap.recordings.overlap import count_seconds_until

MOSTLY = 0.7  # of a tier's time: with more of it inside another tier, it may be an annotation of that
MOST_SPEAKERS = 20
LONGEST_WORD = 0.7  # seconds, on average


def _compile_words(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[\s_@:.-]+)(?:{words})(?:$|[\s_@:.-]+)", re.IGNORECASE)


# What a tier holds, as a word in its name says.
_TRANSCRIPT = _compile_words(
    r"text|tx|txt|transcri\w+|utterances?|sentences?|phrases?|speech|ort|turns?|words?"
)
_ANNOTATION = _compile_words(
    r"phones?|phonemes?|syllables?|notes?|comments?|gloss\w*|translation|gestures?|gaze|noises?|events?|"
    r"emotions?|arousal|valence|dominance|questions?|topics?|sections?|laughs?|laughter|pause[ns]?"
)
_SPEAKERS = re.compile(r"speakers?|spkr?|sprecher|locuteurs?|who|diari[sz]ation", re.IGNORECASE)

_SILENCE = re.compile(
    r"[<\[({]?(sil|sp|silen(t|ce)|pause|p:?|#|_|-|non-?speech)[>\])}]?|no_speech", re.IGNORECASE
)
_NO_WORDS = re.compile(r"sounding|speech|x+|\S*\d|", re.IGNORECASE)  # marks, and numbered identifiers


def read_turns_from_tiers(
    tiers: Sequence[Tier], chosen: Collection[str], blank_is_pause: bool
) -> TurnsWithNotes:
    """Read the turns from a tier for each person, or from one tier whose labels are the people.

    `chosen` are the names of the tiers to use. Without them, a choice that is not plain is an InputError.
    In Praat a blank label is a pause, and in ELAN it is a turn that has not been transcribed.
    """
    spoken = [tier._replace(intervals=_drop_pauses(tier, blank_is_pause)) for tier in tiers]
    spoken = [tier for tier in spoken if tier.intervals]
    used = [tier for tier in spoken if tidy(tier.name) in chosen] if chosen else _choose_plainly(spoken)

    turns = []
    notes: list[str] = []
    if listing := _find_list_of_speakers(used):
        used = [listing]
        transcripts = [tier for tier in spoken if tier is not listing and _TRANSCRIPT.search(tier.name)][:1]
        for interval in _get_intervals(listing):
            text = join_words_within(interval, _get_intervals(transcripts[0])) if transcripts else ""
            turns.append(Turn(interval.start, interval.end, tidy(interval.label), text, interval.line))
    else:
        transcripts = []
        for tier in used:
            transcript = _find_transcript(tier, spoken)
            transcripts += [transcript] if transcript else []
            turns += _read_person(tier, _name_person(tier, used, spoken), transcript)
        if len(used) == 1 and not chosen:
            turns, notes = _take_names_from_words(turns)

    taken = {tier.name for tier in (*used, *transcripts)}
    if any(map(holds_emotions, used)):  # `predict` wrote the file, so its other tiers are no surprise
        taken |= {tier.name for tier in tiers if TierName.parse(tier.name).task in DIMENSIONS}
    if unused := [tier.name for tier in tiers if tier.name not in taken]:
        notes.append(f"Tiers not used: {', '.join(unused)}. --tier names those to use.")
    return TurnsWithNotes(turns, notes)


def _get_intervals(tier: Tier) -> list[Interval]:
    return tier.intervals or []


def _drop_pauses(tier: Tier, blank_is_pause: bool) -> list[Interval]:
    return [
        interval
        for interval in _get_intervals(tier)
        if not _SILENCE.fullmatch(interval.label.strip()) and (interval.label.strip() or not blank_is_pause)
    ]


def _choose_plainly(tiers: Sequence[Tier]) -> list[Tier]:
    """Return the tiers that hold the turns, or ask if there is any doubt."""
    participants = {tier.name: tier.participant for tier in tiers}
    # A tier that depends on another says more of the same person's turns, unless it names someone else.
    independent = [
        tier
        for tier in tiers
        if not tier.parent or tier.participant not in ("", participants.get(tier.parent))
    ]
    if listing := _find_list_of_speakers(independent):
        return [listing]
    people: list[Tier] = []
    for tier in sorted(
        independent, key=lambda tier: (bool(_ANNOTATION.search(tier.name)), -len(_get_intervals(tier)))
    ):
        is_annotation = _ANNOTATION.search(tier.name) and _measure_share_within(tier, people) > MOSTLY
        if not is_annotation and not any(_has_turns_of(tier, person) for person in people):
            people.append(tier)

    if len(people) == 1 and _labels_may_be_speakers(people[0], tiers):
        raise InputError(
            f"the labels of the tier '{people[0].name}' could be speakers' names, or one person's words. "
            f'If they are names, call the tier "speaker". If they are words: --tier "{people[0].name}"'
        )
    for tier, other in permutations(people, 2):
        if doubt := _find_doubt(tier, other):
            examples = map(_describe_with_example, independent)
            raise InputError(
                f"the tier '{tier.name}' {doubt}, so it could be a person, or an annotation. "
                "Name each tier that holds a person's turns with --tier, "
                f'as --tier "{independent[0].name}". '
                f"The tiers are {', '.join(examples)}"
            )
    return people


def _describe_with_example(tier: Tier) -> str:
    return f"'{tier.name}' (such as \"{tidy(_get_intervals(tier)[0].label)[:30]}\")"


def _find_doubt(tier: Tier, other: Tier) -> str:
    """Say why a tier may not be another person than the `other` one, or return nothing."""
    if tier.participant and other.participant:
        return f"has the same participant as '{other.name}'" if tier.participant == other.participant else ""
    if _share_task(tier, other):
        return ""
    if tier.linguistic_type != other.linguistic_type:
        return f"is of another type than '{other.name}'"
    if _measure_share_within(tier, [other]) > MOSTLY:
        return f"lies within the time of '{other.name}'"
    return "is named like an annotation" if _ANNOTATION.search(tier.name) else ""


def _measure_share_within(tier: Tier, others: Sequence[Tier]) -> float:
    """Return the share of a tier's time that the other tiers cover."""
    times = np.array([interval[:2] for interval in _get_intervals(tier)])
    theirs = np.array([interval[:2] for other in others for interval in _get_intervals(other)]).reshape(-1, 2)
    return float(np.diff(count_seconds_until(theirs, times)).sum() / max(np.diff(times).sum(), 1e-9))


def _has_turns_of(tier: Tier, other: Tier) -> bool:
    """Tell whether a tier has exactly the other's times, or some of them. No second person would."""
    return {interval[:2] for interval in _get_intervals(tier)} <= {
        interval[:2] for interval in _get_intervals(other)
    }


def _share_task(tier: Tier, other: Tier) -> bool:
    """Tell whether two tiers are named as `predict` names two people's: `five (Anna)` and `five (Ben)`."""
    one, another = TierName.parse(tier.name), TierName.parse(other.name)
    return one.task == another.task and one != another


def _find_list_of_speakers(tiers: Sequence[Tier]) -> Tier | None:
    """Find a tier whose labels are the people. It covers the time of all other speech."""
    for tier in tiers:
        labels = {tidy(interval.label) for interval in _get_intervals(tier)}
        are_numbered = all(is_numbered_name(label) and len(label) > 3 for label in labels)
        are_names = _SPEAKERS.fullmatch(tidy(tier.name)) and all(map(_is_short, labels))
        others = [other for other in tiers if not _ANNOTATION.search(other.name)]
        if (are_numbered or are_names) and all(
            _measure_share_within(other, [tier]) > MOSTLY for other in others
        ):
            return tier
    return None


def _labels_may_be_speakers(tier: Tier, tiers: Sequence[Tier]) -> bool:
    """Tell whether a few short labels come again and again, and are too long to be single words."""
    labels = [tidy(interval.label) for interval in _get_intervals(tier)]
    seconds = sum(interval.end - interval.start for interval in _get_intervals(tier))
    are_few = 1 < len(set(labels)) < min(len(labels), MOST_SPEAKERS)
    is_explained = tier.participant or _ANNOTATION.search(tier.name) or _list_tasks(tier, tiers)
    return (
        are_few and all(map(_is_short, labels)) and seconds > LONGEST_WORD * len(labels) and not is_explained
    )


def _is_short(label: str) -> bool:
    """Tell a name, perhaps with an initial, from a sentence."""
    return len(label.split()) <= 4 and not re.search(r"([?!,]|\w\w\.)$", label)


def _list_tasks(tier: Tier, tiers: Sequence[Tier]) -> list[Tier]:
    """List the other tiers that say more of this one's turns, as those that `predict` writes do."""
    voice = TierName.parse(tier.name)[1:]
    return [
        other
        for other in tiers
        if other is not tier and not other.parent
        if TierName.parse(other.name)[1:] == voice and _has_turns_of(other, tier)
    ]


def _name_person(tier: Tier, people: Sequence[Tier], tiers: Sequence[Tier]) -> TierName:
    """Name a tier's person: by its participant, unless that is blank or another tier's too."""
    if tier.participant and sum(person.participant == tier.participant for person in people) == 1:
        return TierName("text", tier.participant)
    parts = TierName.parse(tier.name)
    is_exported = parts.channel is not None or any(_share_task(tier, other) for other in people)
    if is_exported or (_list_tasks(tier, tiers) and (parts.speaker or len(people) == 1)):
        return parts
    return TierName("text", tidy(_TRANSCRIPT.sub(" ", tier.name, count=1)))


def _find_transcript(tier: Tier, tiers: Sequence[Tier]) -> Tier | None:
    """Find the tier with the words of this one's turns. In ELAN they often depend on a tier of numbers."""
    if _TRANSCRIPT.search(tier.name) and not _has_only_marks(tier):
        return tier
    tasks = _list_tasks(tier, tiers)
    if transcript := next((other for other in tasks if _TRANSCRIPT.search(other.name)), None):
        return transcript
    is_prediction = holds_emotions(tier) or any(_ANNOTATION.search(other.name) for other in (tier, *tasks))
    has_sentences = any(" " in interval.label.strip() for interval in _get_intervals(tier))
    if has_sentences or not (is_prediction or _has_only_marks(tier)):
        return tier
    children = [other for other in tiers if other.parent == tier.name]
    return min(children, key=lambda child: not _TRANSCRIPT.search(child.name), default=None)


def _has_only_marks(tier: Tier) -> bool:
    labels = {tidy(interval.label) for interval in _get_intervals(tier)} - {tier.name, tier.participant}
    return all(map(_NO_WORDS.fullmatch, labels))


def _read_person(tier: Tier, person: TierName, transcript: Tier | None) -> list[Turn]:
    turns = []
    template = Turn(speaker=person.speaker, channel=person.channel, has_emotion=holds_emotions(tier))
    for interval in _get_intervals(tier):
        if transcript is tier:
            text = tidy(interval.label)
        else:
            text = join_words_within(interval, _get_intervals(transcript)) if transcript else ""
        turns.append(template._replace(start=interval.start, end=interval.end, text=text, line=interval.line))
    return turns


def _take_names_from_words(turns: list[Turn]) -> TurnsWithNotes:
    """Read a lone tier as subtitles if its labels name their speakers, as in `Anna: How was the trip?`."""
    if not all(":" in turn.text for turn in turns):
        return TurnsWithNotes(turns, [])
    return read_turns_from_cues([Cue(turn, "", [CueLine("", turn.text)]) for turn in turns])
