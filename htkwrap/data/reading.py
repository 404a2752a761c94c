"""From a recipe's `corpus` or `reference` to its utterances. No audio is opened here."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from htkwrap.data.annotations import LabelFiles
from htkwrap.data.files import noting
from htkwrap.data.labels import phone_name
from htkwrap.data.readers import READERS
from htkwrap.data.records import Utterance
from htkwrap.data.selection import with_chosen_emotions, without_excluded
from htkwrap.data.sources import Corpus, Source
from htkwrap.data.speakers import with_speakers
from htkwrap.errors import Findings, InputError
from htkwrap.timing import Span


def read_corpus(source: Source, path: Path, findings: Findings, labelled: bool = True) -> list[Utterance]:
    """The utterances at `path`, by id. What is amiss or left out goes to `findings`.

    Unless the corpus is `labelled`, an utterance may lack an emotion.
    """
    reader = READERS[source.format]
    folder = path if path.is_dir() else path.parent
    faults, excluded = len(findings.faults), len(findings.excluded)
    utterances: list[Utterance] = []
    with noting(findings):
        utterances = list(reader.read(source, path, findings))
    utterances = _unique(without_excluded(utterances, source.exclude, findings), findings)
    if utterances:
        with noting(findings):
            utterances = with_speakers(utterances, source, findings)
        with noting(findings):
            utterances = _with_phones(utterances, source, folder, findings)
    if utterances and isinstance(source, Corpus):
        with noting(findings):
            if labelled and not source.timeline:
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


def _remedy(label: str, example: Utterance, source: Source) -> str:
    if source.format == "pattern":
        return f"If the files' names hold it, put {{{label}}} into the pattern."
    if source.format == "kaldi":
        return f"Expected {READERS['kaldi'].LAYOUT}; `columns: {{{label}: NAME}}` names another file."
    others = f" The other columns are: {', '.join(example.fields)[:300]}." if example.fields else ""
    return (
        f"Add a column headed '{label}', name yours under `columns`, as {{{label}: your heading}}, "
        f"or take it from the files' names with `pattern`.{others}"
    )


def _unique(utterances: Iterable[Utterance], findings: Findings) -> list[Utterance]:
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
