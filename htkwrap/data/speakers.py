"""Settles who speaks: each speaker's name and gender, and which names hold only within one recording.

A diariser calls someone SPEAKER_00 in every recording, and a transcript calls someone Participant. Such a
name is another person each time, and one person may have several of them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from htkwrap.core.errors import Findings, abridge
from htkwrap.data.columns import can_fill, list_headings, map_columns
from htkwrap.data.files import shorten_paths
from htkwrap.data.sources import COLUMNS, Source
from htkwrap.data.utterance import Utterance, fold_name, normalise_gender, normalise_speaker
from htkwrap.formats.files import tidy
from htkwrap.formats.table import normalise_number, read_sheet

Listing = tuple[str, str, dict[str, str]]  # where it was written, the gender as written, and the other cells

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


def add_speaker_details(utterances: list[Utterance], source: Source, findings: Findings) -> list[Utterance]:
    """Give each utterance its speaker's name and gender.

    The table of speakers, if there is one, overrules the corpus's genders and adds its other columns.
    """
    speakers = [normalise_speaker(utterance.speaker) for utterance in utterances]
    listed = _read_speaker_table(set(speakers) - {""}, source, findings) if source.speakers else {}
    claims = [
        (utterance.origin, speaker, utterance.gender)
        for utterance, speaker in zip(utterances, speakers, strict=True)
        if speaker not in listed
    ]
    claims += [
        (where, speaker, gender) for speaker, entries in listed.items() for where, gender, _ in entries
    ]
    genders = _settle_genders(claims, findings)
    if unusual := sorted(
        {text for _, _, text in claims if normalise_gender(text) == "other" != text.lower()}
    ):
        findings.add_notice(
            source.speakers or source.path, f"these genders count as other: {', '.join(unusual[:20])}."
        )
    return [
        replace(
            utterance,
            speaker=speaker,
            gender=genders.get(speaker) or ("" if speaker else normalise_gender(utterance.gender)),
            fields=listed[speaker][0][2] | dict(utterance.fields) if speaker in listed else utterance.fields,
        )
        for utterance, speaker in zip(utterances, speakers, strict=True)
    ]


def _read_speaker_table(speakers: set[str], source: Source, findings: Findings) -> dict[str, list[Listing]]:
    """Read the rows of the table of speakers for each of these speakers."""
    path = Path(str(source.speakers))
    shared = {name: column for name, column in source.columns.items() if name in ("speaker", "gender")}
    named = [
        heading for column in (shared | source.speaker_columns).values() for heading in list_headings(column)
    ]
    sheet = read_sheet(path, ["speaker", "gender", *named], findings, source.encoding)
    columns = {"speaker": "speaker", "gender": "gender"}
    columns |= {name: column for name, column in shared.items() if can_fill(column, sheet.names)}
    columns |= source.speaker_columns
    sheet.require(
        [heading for column in columns.values() for heading in list_headings(column)],
        "Name yours under `speaker_columns`, as {speaker: ActorID, gender: Sex}.",
    )
    entries: dict[str, list[Listing]] = {}
    for row in sheet.rows:
        cells = map_columns(row.cells, columns)
        fields = {
            name: normalise_number(tidy(text), decimal_comma=row.decimal_comma)
            for name, text in cells.items()
            if name not in COLUMNS
        }
        entries.setdefault(tidy(cells["speaker"]), []).append((f"{path}:{row.line}", cells["gender"], fields))
    # A spreadsheet turns 03 into 3.
    respelt = {} if source.distinct_speakers else {fold_name(name): rows for name, rows in entries.items()}
    listed = {name: rows for name in speakers if (rows := entries.get(name) or respelt.get(fold_name(name)))}
    if absent := sorted(speakers - listed.keys()):
        findings.add_notice(path, f"no gender for {len(absent)} speakers: {', '.join(absent[:20])}.")
    return dict(sorted(listed.items()))


def _settle_genders(claims: Iterable[tuple[str, str, str]], findings: Findings) -> dict[str, str]:
    """Find each speaker's gender from claims of origin, speaker and gender. A contradiction is a fault."""
    first: dict[str, tuple[str, str]] = {}
    for where, speaker, text in claims:
        if (
            speaker
            and (gender := normalise_gender(text))
            and first.setdefault(speaker, (gender, where))[0] != gender
        ):
            findings.add_fault(where, f"speaker '{speaker}' is {gender} here, but not at {first[speaker][1]}")
    return {speaker: gender for speaker, (gender, _) in first.items()}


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
        findings.add_notice(
            source.path,
            f"names such as {abridge(sorted(doubtful))} may be another person in each recording, and one "
            "person may have several. So a score may not hold for new speakers. Give people their own names, "
            "or say where a name holds: `speaker_names: corpus` or `speaker_names: recording`.",
        )
    if not renamed and not doubtful:
        return list(utterances)
    recordings = dict(zip(paths, shorten_paths([path.absolute() for path in paths]), strict=True))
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
