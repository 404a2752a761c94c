"""Which speakers' names hold only within one recording.

A diariser calls someone SPEAKER_00 in every recording, and a transcript calls someone Participant. Such a
name is another person each time, and one person may have several of them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from htkwrap.corpora.files import short_names
from htkwrap.corpora.sources import Source
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import Findings, some_of

_ROLES = (
    "(unknown )?speaker|person|participant|interviewer|interviewee|respondent|informant|subject|experimenter|"
    "researcher|moderator|facilitator|host|guest|doctor|clinician|therapist|counsell?or|patient|client|agent|"
    "operator|customer|caller|user|teacher|student|parent|mother|father|child|man|woman|"
    "int|res|chi|mot|fat|inv|par|"  # transcribers' codes
    "(sprecher|teilnehmer|interviewer|proband|patient|therapeut)(in)?|befragter?|"
    "locut(eur|rice)|enquêt(eur|rice)|intervenant|hablante|entrevistad(or|ora|o|a)|participante|spreker"
)
_ROLE = re.compile(rf"({_ROLES})( \(guest\))?", re.IGNORECASE)
_PYANNOTE = re.compile(r"SPEAKER_\d\d")
_NUMBERED = re.compile(rf"({_ROLES}|spkr?|s)[\s_-]*(\d{{1,3}}|(?<=\W|_)[a-z])|[a-z]|\d{{1,2}}", re.IGNORECASE)
_COUNTER = re.compile(r"(\d{1,3}|\b[a-z]|_[a-z])$", re.IGNORECASE)  # at the end of a name in any language


def is_numbered_name(name: str) -> bool:
    """Tell whether a name only counts people, as `Speaker 1`, `spk_0`, `B` and `2` do."""
    return bool(_NUMBERED.fullmatch(name))


def is_generic_name(name: str) -> bool:
    """Tell whether a name is a role or a numbered speaker, and so can be nothing but a speaker's."""
    return bool(_ROLE.fullmatch(name)) or (is_numbered_name(name) and not name.isdigit())


def is_local_name(name: str) -> bool:
    """Tell whether a name is a role or pyannote's, which never stands for one person throughout a corpus."""
    return bool(_ROLE.fullmatch(name) or _PYANNOTE.fullmatch(name))


def find_local_names(appearances: Iterable[tuple[object, str]]) -> set[str]:
    """Return the names that hold only within a recording, given pairs of a recording and a name in it.

    Numbers are a corpus's own, unless they count the people of a recording and start again in the next.
    """
    pairs = {(recording, name) for recording, name in appearances if name}
    people_in = Counter(recording for recording, _ in pairs)
    recordings_of = Counter(name for recording, name in pairs if people_in[recording] > 1)
    conversations = sum(count > 1 for count in people_in.values())
    restarting = {
        _COUNTER.sub("", name)
        for name, count in recordings_of.items()
        if _COUNTER.search(name) and count > max(1, conversations / 2)
    }
    return {
        name
        for _, name in pairs
        if is_local_name(name) or (_COUNTER.search(name) and _COUNTER.sub("", name) in restarting)
    }


def separate_local_speakers(
    utterances: Sequence[Utterance], source: Source, findings: Findings
) -> list[Utterance]:
    """Rename each speaker whose name holds only within a recording, as `SPEAKER_00 in talk`."""
    paths = list(dict.fromkeys(utterance.clips[0].path for utterance in utterances))
    is_known_corpus = any(utterance.known_corpus for utterance in utterances)
    if source.speaker_names == "corpus" or is_known_corpus or len(paths) < 2:
        return list(utterances)
    names = {utterance.speaker for utterance in utterances} - {""}
    parts = [utterance for utterance in utterances if _is_part_of_recording(utterance)]
    if source.speaker_names == "recording":
        renamed, doubtful = names, set()
    else:
        renamed = find_local_names((part.clips[0].path, part.speaker) for part in parts)
        # Files that were cut from recordings no longer say from which.
        doubtful = renamed | set(filter(is_local_name, names))
    if doubtful:
        findings.notice(
            source.path,
            f"names such as {some_of(sorted(doubtful))} may be another person in each recording, and one "
            "person may have several. So a score may not hold for new speakers. Give people their own names, "
            "or say where a name holds: `speaker_names: corpus` or `speaker_names: recording`.",
        )
    if not renamed and not doubtful:
        return list(utterances)
    recordings = dict(zip(paths, short_names([path.absolute() for path in paths]), strict=True))
    return [
        replace(
            utterance,
            speaker=f"{utterance.speaker} in {recordings[utterance.clips[0].path]}"
            if utterance.speaker in renamed
            else utterance.speaker,
            speaker_is_local=utterance.speaker in doubtful,
        )
        for utterance in utterances
    ]


def _is_part_of_recording(utterance: Utterance) -> bool:
    clip = utterance.clips[0]
    return clip.end is not None or clip.channel is not None or bool(utterance.timeline)
