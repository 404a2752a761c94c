"""Who speaks: one name and one gender for each speaker, from the corpus or from the user's table."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from htkwrap.corpora.labels import gender_name, plain, speaker_name
from htkwrap.corpora.sources import COLUMNS, Source
from htkwrap.corpora.tables.columns import headings_in, is_served, with_columns
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import Findings
from htkwrap.formats.table import plain_number, read_sheet
from htkwrap.formats.text import tidy

Listing = tuple[str, str, dict[str, str]]  # where it was written, the gender as written, and the other cells


def with_speakers(utterances: list[Utterance], source: Source, findings: Findings) -> list[Utterance]:
    """The table of speakers, if there is one, overrules the corpus's genders and adds its other columns."""
    speakers = [speaker_name(utterance.speaker) for utterance in utterances]
    listed = _listed(set(speakers) - {""}, source, findings) if source.speakers else {}
    claims = [
        (utterance.origin, speaker, utterance.gender)
        for utterance, speaker in zip(utterances, speakers, strict=True)
        if speaker not in listed
    ]
    claims += [
        (where, speaker, gender) for speaker, entries in listed.items() for where, gender, _ in entries
    ]
    genders = _consistent(claims, findings)
    if unusual := sorted({text for _, _, text in claims if gender_name(text) == "other" != text.lower()}):
        findings.notice(
            source.speakers or source.path, f"these genders count as other: {', '.join(unusual[:20])}."
        )
    return [
        replace(
            utterance,
            speaker=speaker,
            gender=genders.get(speaker) or ("" if speaker else gender_name(utterance.gender)),
            fields=listed[speaker][0][2] | dict(utterance.fields) if speaker in listed else utterance.fields,
        )
        for utterance, speaker in zip(utterances, speakers, strict=True)
    ]


def _listed(speakers: set[str], source: Source, findings: Findings) -> dict[str, list[Listing]]:
    """The rows of the table of speakers for each of these."""
    path = Path(str(source.speakers))
    shared = {name: column for name, column in source.columns.items() if name in ("speaker", "gender")}
    named = [
        heading for column in (shared | source.speaker_columns).values() for heading in headings_in(column)
    ]
    sheet = read_sheet(path, ["speaker", "gender", *named], findings, source.encoding)
    columns = {"speaker": "speaker", "gender": "gender"}
    columns |= {name: column for name, column in shared.items() if is_served(column, sheet.names)}
    columns |= source.speaker_columns
    sheet.require(
        [heading for column in columns.values() for heading in headings_in(column)],
        "Name yours under `speaker_columns`, as {speaker: ActorID, gender: Sex}.",
    )
    entries: dict[str, list[Listing]] = {}
    for row in sheet.rows:
        cells = with_columns(row.cells, columns)
        fields = {
            name: plain_number(tidy(text), decimal_comma=row.decimal_comma)
            for name, text in cells.items()
            if name not in COLUMNS
        }
        entries.setdefault(tidy(cells["speaker"]), []).append((f"{path}:{row.line}", cells["gender"], fields))
    # A spreadsheet turns 03 into 3.
    respelt = {} if source.distinct_speakers else {plain(name): rows for name, rows in entries.items()}
    listed = {name: rows for name in speakers if (rows := entries.get(name) or respelt.get(plain(name)))}
    if absent := sorted(speakers - listed.keys()):
        findings.notice(path, f"no gender for {len(absent)} speakers: {', '.join(absent[:20])}.")
    return dict(sorted(listed.items()))


def _consistent(claims: Iterable[tuple[str, str, str]], findings: Findings) -> dict[str, str]:
    """Gender by speaker, from claims of place, speaker and gender."""
    first: dict[str, tuple[str, str]] = {}
    for where, speaker, text in claims:
        if (
            speaker
            and (gender := gender_name(text))
            and first.setdefault(speaker, (gender, where))[0] != gender
        ):
            findings.fault(where, f"speaker '{speaker}' is {gender} here, but not at {first[speaker][1]}")
    return {speaker: gender for speaker, (gender, _) in first.items()}
