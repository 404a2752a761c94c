"""Reads a corpus of any format into checked utterances, and surveys their audio."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from htkwrap.audio.survey import LEAST_RATE, AudioInfo, survey
from htkwrap.core.errors import Findings, InputError
from htkwrap.core.settings import checked
from htkwrap.core.timing import Span
from htkwrap.data.annotations import LabelFiles
from htkwrap.data.files import noting
from htkwrap.data.readers import import_reader
from htkwrap.data.selection import check_rates, common_rate, with_chosen_emotions, without_excluded
from htkwrap.data.sources import OWN_FORMATS, Corpus, Source, emotion_name
from htkwrap.data.speakers import separate_local_speakers, with_speakers
from htkwrap.data.stretches import ordinary_stretches
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.data.utterance import Utterance, phone_name, usual_spellings
from htkwrap.runtime.context import current

Kind = TypeVar("Kind", bound=Source)


def sequences_of(corpus: Corpus) -> str | None:
    """`spliced` for single utterances, and nothing for a corpus whose emotions change within recordings."""
    emotions = defaultdict(set)
    for utterance in read_source(corpus, Findings()):
        if utterance.timeline:
            return None
        if (clip := utterance.clips[0]).end is not None:
            emotions[clip.path, clip.channel, utterance.speaker].add(utterance.emotion)
    return None if any(len(emotion) > 1 for emotion in emotions.values()) else "spliced"


def read_corpus(source: Source, path: Path, findings: Findings, labelled: bool = True) -> list[Utterance]:
    """The utterances at `path`, by id. What is amiss or left out goes to `findings`.

    Unless the corpus is `labelled`, an utterance may lack an emotion.
    """
    reader = import_reader(source.format)
    folder = path if path.is_dir() else path.parent
    faults, excluded = len(findings.faults), len(findings.excluded)
    utterances: list[Utterance] = []
    with noting(findings):
        utterances = list(reader.read(source, path, findings))
    utterances = drop_repeated_ids(without_excluded(utterances, source.exclude, findings), findings)
    if utterances:
        with noting(findings):
            utterances = with_speakers(utterances, source, findings)
        with noting(findings):
            utterances = _with_phones(utterances, source, folder, findings)
    if utterances and isinstance(source, Corpus):
        with noting(findings):
            if source.ordinary:
                utterances = _as_neutral(utterances, source, findings)
            elif labelled and not source.timeline:
                utterances = _with_emotions(utterances, source, findings)
            utterances = _with_timelines(utterances, source, folder, findings)
            utterances = utterances and with_chosen_emotions(utterances, source, findings)
        if utterances and not any(utterance.speaker for utterance in utterances):
            findings.notice(path, f"no speaker is known. {_remedy('speaker', utterances[0], source)}")
    if not utterances and len(findings.faults) == faults:
        left_out = findings.excluded[excluded:]
        example = f" {len(left_out)} left out, such as {': '.join(left_out[0])}." if left_out else ""
        findings.fault(path, f"no utterances. Format {source.format} expects {reader.LAYOUT}.{example}")
    return utterances


def _with_emotions(utterances: list[Utterance], corpus: Corpus, findings: Findings) -> list[Utterance]:
    """An item without an emotion is a fault, unless `emotions` says which items to keep."""
    blank = [utterance for utterance in utterances if not any(map(str.strip, utterance.emotions))]
    if len(blank) == len(utterances):
        findings.fault(corpus.path, f"no emotion is given. {_remedy('emotion', blank[0], corpus)}")
        return []
    if corpus.emotions:
        return utterances
    findings.advise(
        "", "has no emotion", "Label it, list it under `exclude`, or list the `emotions` to keep."
    )
    for utterance in blank:
        findings.fault(utterance.origin, f"'{utterance.id}' has no emotion.")
    return [utterance for utterance in utterances if any(map(str.strip, utterance.emotions))]


def _as_neutral(utterances: list[Utterance], corpus: Corpus, findings: Findings) -> list[Utterance]:
    for each in utterances:
        if corpus.timeline or {emotion_name(label) for label in each.emotions} - {"", corpus.neutral}:
            raise InputError(f"{each.origin} has emotions, and `ordinary` would call all its speech neutral.")
    return [replace(each, emotion=corpus.neutral) for each in ordinary_stretches(utterances, findings)]


def _remedy(label: str, example: Utterance, source: Source) -> str:
    if source.format == "pattern":
        return f"If the files' names hold it, put {{{label}}} into the pattern."
    if source.format == "timelines":
        return (
            "Name the tiers as `emotion (Anna)`, or take the speakers from the audio's names with `pattern`."
        )
    if source.format == "kaldi":
        return f"Expected {import_reader('kaldi').LAYOUT}; `columns: {{{label}: NAME}}` names another file."
    others = f" The other columns are: {', '.join(example.fields)[:300]}." if example.fields else ""
    return (
        f"Add a column headed '{label}', name yours under `columns`, as {{{label}: your heading}}, "
        f"or take it from the files' names with `pattern`.{others}"
    )


def drop_repeated_ids(utterances: Iterable[Utterance], findings: Findings) -> list[Utterance]:
    first: dict[str, Utterance] = {}
    for utterance in utterances:
        if (other := first.setdefault(utterance.id, utterance)) is not utterance:
            findings.fault(utterance.origin, f"'{utterance.id}' is already listed at {other.origin}")
    # The parts of one recording, whose ids differ after the @, stay in the order of time.
    return sorted(first.values(), key=lambda u: (u.id.partition("@")[0], u.clips[0].start, u.id))


def _with_phones(
    utterances: list[Utterance], source: Source, folder: Path, findings: Findings
) -> list[Utterance]:
    if not source.phones:
        return utterances
    files, timed = LabelFiles(source.phones, folder, source.encoding, findings), []
    for utterance in utterances:
        with noting(findings):
            spans = files.labels(utterance.clips[0], utterance.speaker).spans
            phones = tuple(Span(start, end, phone_name(name)) for start, end, name in spans)
            timed.append(replace(utterance, phones=phones))
    return timed


def _with_timelines(
    utterances: list[Utterance], corpus: Corpus, folder: Path, findings: Findings
) -> list[Utterance]:
    """Give each utterance its timeline: the timed emotion labels from its label file.

    An utterance whose file is faulty or has no label goes to `findings`, and is not returned.
    """
    if not corpus.timeline:
        return utterances
    files, timed = LabelFiles(corpus.timeline, folder, corpus.encoding, findings), []
    for utterance in utterances:
        with noting(findings):
            spans, origins = files.labels(utterance.clips[0], utterance.speaker)
            if not (timeline := tuple(span for span in spans if span.label.strip())):
                raise InputError(
                    f"{utterance.origin}: its timeline is empty. Label it, or list it under `exclude`."
                )
            timed.append(replace(utterance, timeline=timeline, timeline_origins=tuple(origins)))
    return timed


def read_source(source: Source, findings: Findings, labelled: bool = True) -> list[Utterance]:
    """With one spelling for each speaker. The demos' corpora are synthesised into the cache."""
    path = Path(source.path)
    if source.path in SYNTHETIC:
        path = current().cache.step("synthesis", source.path, SYNTHETIC[source.path])
    utterances = unify_speakers(read_corpus(source, path, findings, labelled=labelled), source, findings)
    if source.format not in OWN_FORMATS:
        utterances = [replace(utterance, known_corpus=source.format) for utterance in utterances]
    return separate_local_speakers(utterances, source, findings)


def unify_speakers(utterances: list[Utterance], source: Source, findings: Findings) -> list[Utterance]:
    if source.distinct_speakers:
        return utterances
    usual = usual_spellings(utterance.speaker for utterance in utterances)
    for name, spelling in usual.items():
        if spelling not in (name, ""):
            findings.notice(
                source.path,
                f"the speakers {name!r} and {spelling!r} are taken to be one person. "
                "If they are two, set distinct_speakers: true.",
            )
    return [
        utterance
        if usual[utterance.speaker] == utterance.speaker
        else replace(utterance, speaker=usual[utterance.speaker])
        for utterance in utterances
    ]


def check_audio(
    items: Mapping[str, Sequence[Utterance]], rate: int, findings: Findings, calls: bool = False
) -> tuple[dict[str, list[AudioInfo]], int]:
    """Survey each corpus's audio at the highest rate, up to `rate`, that all fill. Return both.

    With `calls` the rate stays if all of the audio is telephone speech, since no item then stands out.
    """

    def at(rate: int) -> dict[str, list[AudioInfo]]:
        cache, workers = current().cache, current().workers
        clips = {key: [utterance.clips[0] for utterance in corpus] for key, corpus in items.items()}
        return {key: survey(clip, rate, cache, workers) if clip else [] for key, clip in clips.items()}

    infos = at(rate)
    if calls and all(
        each.problem or each.telephone or each.rate <= LEAST_RATE for own in infos.values() for each in own
    ):
        return infos, rate
    lowest = min(common_rate(items[key], infos[key], rate, findings) for key in items)
    for key in items:
        check_rates(items[key], infos[key], lowest, findings)
    return (infos, rate) if lowest == rate else (at(lowest), lowest)


def validate_source(kind: type[Kind], keys: Mapping[str, object]) -> Kind:
    values = {key: os.fspath(each) if isinstance(each, os.PathLike) else each for key, each in keys.items()}
    values["path"] = os.path.expanduser(str(values["path"]))  # noqa: PTH111 (Path's raises on an unknown user)
    return checked(kind, **values)
