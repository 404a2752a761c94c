"""One gender for each speaker, from the corpus or from the user's table."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from htkwrap.data.labels import gender_name
from htkwrap.data.records import Utterance
from htkwrap.data.sources import Source
from htkwrap.errors import Findings
from htkwrap.formats.table import sound_rows


def with_genders(utterances: list[Utterance], source: Source, findings: Findings) -> list[Utterance]:
    """The table of speakers, if there is one, overrules the corpus."""
    speakers = sorted({utterance.speaker for utterance in utterances} - {""})
    listed = {}
    if source.speakers:
        listed = _consistent(_table(Path(source.speakers), source.encoding, findings), findings)
        if absent := [speaker for speaker in speakers if speaker not in listed]:
            findings.notice(
                source.speakers, f"no gender for {len(absent)} speakers: {', '.join(absent[:20])}."
            )
    claims = ((u.origin, u.speaker, u.gender) for u in utterances if u.speaker and u.speaker not in listed)
    genders = _consistent(claims, findings) | listed
    return [
        utterance if gender == utterance.gender else replace(utterance, gender=gender)
        for utterance in utterances
        for gender in [genders.get(utterance.speaker, utterance.gender)]
    ]


def _table(path: Path, encoding: str, findings: Findings) -> Iterator[tuple[str, str, str]]:
    for line, cells, _ in sound_rows(path, ["speaker", "gender"], findings, encoding):
        try:
            yield (
                f"{path}:{line}",
                unicodedata.normalize("NFC", cells["speaker"]),
                gender_name(cells["gender"]),
            )
        except ValueError as error:
            findings.fault(f"{path}:{line}", str(error))


def _consistent(claims: Iterable[tuple[str, str, str]], findings: Findings) -> dict[str, str]:
    """Gender by speaker, from claims of place, speaker and gender."""
    first: dict[str, tuple[str, str]] = {}
    for where, speaker, gender in claims:
        if gender and first.setdefault(speaker, (gender, where))[0] != gender:
            findings.fault(where, f"speaker '{speaker}' is {gender} here, but not at {first[speaker][1]}")
    return {speaker: gender for speaker, (gender, _) in first.items()}
