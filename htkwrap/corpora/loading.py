"""From where corpora lie to datasets: read, surveyed and checked."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.audio import Clip
from htkwrap.audio.survey import LEAST_RATE, AudioInfo, survey
from htkwrap.audio.waveforms import RATES, as_file
from htkwrap.corpora.annotations import LabelFiles
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.files import noting
from htkwrap.corpora.labels import phone_name, usual_spellings
from htkwrap.corpora.people import separate_local_speakers
from htkwrap.corpora.pooling import Member, check_spellings, pooled
from htkwrap.corpora.readers import READERS
from htkwrap.corpora.selection import (
    check_rates,
    common_rate,
    sampled,
    usable,
    with_chosen_emotions,
    without_excluded,
)
from htkwrap.corpora.sources import OWN_FORMATS, Corpus, Source, emotion_name
from htkwrap.corpora.speakers import with_speakers
from htkwrap.corpora.stretches import ordinary_stretches
from htkwrap.corpora.synthetic import SYNTHETIC
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import Findings, InputError
from htkwrap.formats.files import as_path
from htkwrap.runtime.context import current
from htkwrap.settings import checked
from htkwrap.timing import Grid, Span


def sequences_of(corpus: Corpus) -> str | None:
    """`spliced` for single utterances, and nothing for a corpus whose emotions change within recordings."""
    emotions = defaultdict(set)
    for utterance in read_source(corpus, Findings()):
        if utterance.timeline:
            return None
        if (clip := utterance.clips[0]).end is not None:
            emotions[clip.path, clip.channel, utterance.speaker].add(utterance.emotion)
    return None if any(len(each) > 1 for each in emotions.values()) else "spliced"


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


Kind = TypeVar("Kind", bound=Source)
USUAL_RATE = 16000
FRAME = "DataFrame"  # in messages


def load(
    format: str, path: str | os.PathLike[str], *, rate: int = 16000, labelled: bool = True, **keys: Any
) -> Dataset:
    """A corpus, as `load("emodb", "data/emodb")` or `load("csv", "labels.csv", emotions=["joy", "anger"])`.

    `keys` are those of a recipe's `corpus`. Audio is analysed at `rate` Hz, or at less if most has less.
    With `labelled=False`, and for the format `timit`, items need no emotion.
    Faults raise one InputError that lists them all; what is noticed or left out is a warning.
    """
    if rate not in RATES:
        raise InputError(f"rate is {rate!r}: expected whole Hz, from {RATES[0]} to {RATES[-1]}.")
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"path is a {type(path).__name__}: expected a file or a folder. See Dataset.from_frame."
        )
    kind = Source if str(format).strip().lower() == "timit" else Corpus
    source, findings = _validated(kind, {"format": format, "path": path, **keys}), Findings()
    if source.path not in SYNTHETIC and not Path(source.path).exists():
        raise InputError(f"{source.path}: no such file or folder")
    utterances = sampled(
        read_source(source, findings, labelled), getattr(source, "sample", None), 0, findings
    )
    return replace(_dataset(utterances, int(rate), findings), neutral=getattr(source, "neutral", "neutral"))


def from_arrays(waves: Iterable[ArrayLike], rate: int, columns: Mapping[str, Any]) -> Dataset:
    if not isinstance(waves, Iterable) or not (waves := list(waves)):
        raise InputError("waves: expected a list of arrays, one for each utterance.")
    if timed := sorted(columns.keys() & {"path", "start", "end", "channel", "agreement"}):
        raise InputError(
            f"{timed[0]} is a column of tables. Each array is one whole utterance of one channel."
        )
    cells = {"id": [f"array {number}" for number in range(1, len(waves) + 1)]}
    for name, given in columns.items():
        if len(values := [given] * len(waves) if np.ndim(given) == 0 else list(given)) != len(waves):
            raise InputError(f"{name} has {len(values)} values, for {len(waves)} waves.")
        cells[name.lower()] = [
            "" if each is None or str(each) in ("nan", "<NA>") else str(each) for each in values
        ]
    utterances, findings = [], Findings()
    for wave, row in zip(waves, zip(*cells.values(), strict=True), strict=True):
        fields = dict(zip(cells, row, strict=True))
        name, speaker, emotion, gender, text = (
            fields.pop(key, "") for key in ("id", "speaker", "emotion", "gender", "text")
        )
        clip = Clip(as_file(wave, rate, name))
        utterances.append(
            Utterance(name, (clip,), speaker, name, emotion_name(emotion), gender, text, fields=fields)
        )
    source = Source(format="csv", path="arrays")
    _unique(utterances, findings)
    utterances = _one_spelling(with_speakers(utterances, source, findings), source, findings)
    return _dataset(utterances, min(int(rate), USUAL_RATE), findings)


def from_frame(table: Any, rate: int, keys: Mapping[str, Any]) -> Dataset:
    with as_table(table) as file:
        folder = as_path(keys.get("audio_folder") or ".").absolute()
        data = load("csv", file, rate=rate, **{"labelled": False, **keys, "audio_folder": str(folder)})
    items = [replace(each, origin=each.origin.replace(str(file), FRAME)) for each in data.utterances]
    return replace(data, utterances=items)


@contextmanager
def as_table(table: Any) -> Iterator[Path]:
    """Write a DataFrame as JSON Lines, which keep any text as it is, so that it is read as any table is."""
    if not hasattr(table, "to_csv"):
        raise InputError(f"Expected a pandas DataFrame, and not a {type(table).__name__}.")
    headings = [str(heading) for heading in table.columns]
    if twice := [heading for heading in headings if headings.count(heading) > 1]:
        raise InputError(f"{FRAME}: two columns are headed '{twice[0]}'. Rename one.")
    rows = table.astype(object).where(table.notna(), "").astype(str).to_numpy().tolist()
    lines = (json.dumps(dict(zip(headings, row, strict=True))) for row in rows)
    with TemporaryDirectory() as folder:
        file = Path(folder, "table.jsonl")
        file.write_text("\n".join(["", *lines]))  # messages count the headings as line 1
        try:
            yield file
        except InputError as error:
            raise InputError(*(str(each).replace(str(file), FRAME) for each in error.args)) from None


def _dataset(utterances: list[Utterance], rate: int, findings: Findings) -> Dataset:
    infos, rate = surveyed({"": utterances}, rate, findings)
    data = usable(utterances, infos[""], [Grid(rate)], 1, findings)
    findings.stop_or_warn(stacklevel=3)
    return data


def pool(corpora: Mapping[str, Dataset], *, same_speakers: bool | None = None) -> Dataset:
    """Datasets, by name, as one with the column `corpus`. Ids and speakers become as `berlin:03`.

    If speakers in two of them have equal names, `same_speakers` must say whether they are the same people.
    """
    if not isinstance(corpora, Mapping) or not all(isinstance(each, Dataset) for each in corpora.values()):
        raise InputError('expected datasets by name, as pool({"berlin": first, "calls": second}).')
    if len(corpora) < 2 or len({data.rate for data in corpora.values()}) > 1:
        rates = ", ".join(f"{name} at {data.rate} Hz" for name, data in corpora.items())
        raise InputError(f"expected two or more datasets of one rate, and not {rates or 'none'}.")
    findings = Findings()
    members = [
        Member(
            name,
            _validated(
                Corpus,
                {
                    "format": "csv",
                    "path": name,
                    "name": name,
                    "same_speakers": same_speakers,
                    "neutral": data.neutral,
                },
            ),
            data,
        )
        for name, data in corpora.items()
    ]
    data = pooled(members, findings)
    check_spellings(data, findings)
    findings.stop_on_faults()
    return data


def read_source(source: Source, findings: Findings, labelled: bool = True) -> list[Utterance]:
    """With one spelling for each speaker. The demos' corpora are synthesised into the cache."""
    path = Path(source.path)
    if source.path in SYNTHETIC:
        path = current().cache.step("synthesis", source.path, SYNTHETIC[source.path])
    utterances = _one_spelling(read_corpus(source, path, findings, labelled=labelled), source, findings)
    if source.format not in OWN_FORMATS:
        utterances = [replace(utterance, known_corpus=source.format) for utterance in utterances]
    return separate_local_speakers(utterances, source, findings)


def _one_spelling(utterances: list[Utterance], source: Source, findings: Findings) -> list[Utterance]:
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
        each if usual[each.speaker] == each.speaker else replace(each, speaker=usual[each.speaker])
        for each in utterances
    ]


def surveyed(
    items: Mapping[str, Sequence[Utterance]], rate: int, findings: Findings, calls: bool = False
) -> tuple[dict[str, list[AudioInfo]], int]:
    """What each corpus's audio holds at the highest rate, up to `rate`, that all fill; and that rate.

    With `calls` the rate stays if all of the audio is telephone speech, since no item then stands out.
    """

    def at(rate: int) -> dict[str, list[AudioInfo]]:
        cache, workers = current().cache, current().workers
        clips = {key: [utterance.clips[0] for utterance in each] for key, each in items.items()}
        return {key: survey(each, rate, cache, workers) if each else [] for key, each in clips.items()}

    infos = at(rate)
    if calls and all(
        each.problem or each.telephone or each.rate <= LEAST_RATE for own in infos.values() for each in own
    ):
        return infos, rate
    lowest = min(common_rate(items[key], infos[key], rate, findings) for key in items)
    for key in items:
        check_rates(items[key], infos[key], lowest, findings)
    return (infos, rate) if lowest == rate else (at(lowest), lowest)


def _validated(kind: type[Kind], keys: Mapping[str, object]) -> Kind:
    values = {key: os.fspath(each) if isinstance(each, os.PathLike) else each for key, each in keys.items()}
    values["path"] = os.path.expanduser(str(values["path"]))  # noqa: PTH111 (Path's raises on an unknown user)
    return checked(kind, **values)
