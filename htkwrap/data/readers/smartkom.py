"""Reads SmartKom's Wizard-of-Oz sessions. An item is one turn of the user, with the user's states in it."""

import re
from collections.abc import Iterator
from pathlib import Path

from htkwrap.audio import Clip
from htkwrap.core.errors import Findings
from htkwrap.core.timing import Span
from htkwrap.data.files import File, collect_faults, list_files
from htkwrap.data.sources import Source
from htkwrap.data.utterance import Utterance, crop_spans
from htkwrap.formats.label_files import PartiturLine, read_partitur

LAYOUT = "sessions such as w001_pk/ with w001_pkd.wav and w001_pk_AAA.par, which has the tiers TRN and USH"
SYSTEM = "SMA"
# Each state by a part of its German name that every spelling of the umlauts leaves alone.
STATES = {
    "neutral": "neutral",
    "freude": "joy",
    "rger": "anger",
    "ratlos": "helplessness",
    "berleg": "pondering",
    "berrasch": "surprise",
    "restklasse": "unidentifiable",
}
SHORTEST_STATE = 0.03  # seconds within a turn: less is a boundary that was set loosely, and fits no model
_ANNOTATION = re.compile(r"(?P<session>[a-z]\d{3}_[a-z]{2})_(?P<speaker>[a-z]{3})", re.I)
_CHANNEL = re.compile(r"(?P<session>[a-z]\d{3}_[a-z]{2})(?P<channel>[a-z])", re.I)


def read(source: Source, path: Path, findings: Findings) -> Iterator[Utterance]:
    """Yield each turn of the user, from every session's Partitur file."""
    files = list_files(path)
    recordings: dict[str, File] = {}
    for file in files:
        if file.is_audio and not (name := _CHANNEL.fullmatch(file.stem.lower())):
            findings.exclude(file.relative, "not named like the files of this corpus")
        elif file.is_audio and name and name["channel"] == "d":
            recordings.setdefault(name["session"], file)

    annotated = set()
    for file in (file for file in files if file.suffix == ".par"):
        if not (name := _ANNOTATION.fullmatch(file.stem)):
            findings.exclude(file.relative, "not named like the files of this corpus")
        elif (speaker := name["speaker"].upper()) != SYSTEM:
            annotated.add(session := name["session"].lower())
            with collect_faults(findings):
                tiers = read_partitur(file.path, source.encoding)
                yield from _read_turns(file.path, tiers, session, speaker, recordings.get(session), findings)
    for session in sorted(recordings.keys() - annotated):
        findings.exclude(session, "no .par file of the user")


def _read_turns(
    path: Path,
    tiers: dict[str, list[PartiturLine]],
    session: str,
    speaker: str,
    audio: File | None,
    findings: Findings,
) -> Iterator[Utterance]:
    states = sorted(
        Span(entry.start, entry.end, _translate_state(entry, path, findings))
        for entry in tiers.get("USH", [])
    )
    # A token in angle brackets is a noise or a hesitation.
    words = {
        n: entry.label
        for entry in tiers.get("ORT", [])
        for n in entry.words
        if not entry.label.startswith("<")
    }
    times = _time_words(tiers.get("MAU", []), words)
    if "TRN" not in tiers:
        findings.exclude(f"{session}_{speaker}", "the session has no turns (TRN)")
    for number, turn in enumerate(tiers.get("TRN", []), 1):
        item = f"{session}_{speaker}_{number:03}"
        if not audio:
            findings.exclude(item, f"the session has no audio {session}d")
        elif not (timeline := _make_timeline(states, turn)):
            findings.exclude(item, "no user state (USH) within the turn")
        else:
            yield Utterance(
                item,
                (Clip(audio.path, turn.start, turn.end),),
                speaker,
                f"{path}:{turn.line}",
                text=" ".join(words[n] for n in turn.words if n in words),
                timeline=timeline,
                speech=tuple(crop_spans((times[n] for n in turn.words if n in times), turn.start, turn.end)),
            )


def _translate_state(entry: PartiturLine, path: Path, findings: Findings) -> str:
    if known := [state for part, state in STATES.items() if part in entry.label.lower()]:
        return known[0]
    name = next(iter(entry.label.split()), "unidentifiable")
    findings.add_notice(f"{path}:{entry.line}", f"unknown user state '{entry.label}', read as '{name}'.")
    return name


def _make_timeline(states: list[Span], turn: PartiturLine) -> tuple[Span, ...]:
    """Select the states within a turn, and let each last until the next, so that together they cover it."""
    inside = [
        span for span in crop_spans(states, turn.start, turn.end) if span.end - span.start >= SHORTEST_STATE
    ]
    edges = [0.0, *(span.start for span in inside[1:]), turn.end - turn.start]
    return tuple(
        Span(edges[i], edges[i + 1], s.label) for i, s in enumerate(inside) if edges[i] < edges[i + 1]
    )


def _time_words(phones: list[PartiturLine], words: dict[int, str]) -> dict[int, Span]:
    times: dict[int, Span] = {}
    for phone in phones:
        for number in phone.words:
            if number in words and not phone.label.startswith("<"):
                start = times[number].start if number in times else phone.start
                times[number] = Span(start, phone.end, words[number])
    return times
