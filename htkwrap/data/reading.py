"""Reads a corpus of any format, keeps the utterances that the recipe wants, and checks their audio.

Every utterance that is left out is recorded with its reason.
"""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import translate
from pathlib import Path
from statistics import median_high
from typing import TypeVar

from htkwrap.audio.survey import END_TOLERANCE, LEAST_RATE, AudioInfo, survey_audio
from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.core.settings import parse_settings
from htkwrap.core.timing import Grid, Span
from htkwrap.data.annotations import LabelFiles
from htkwrap.data.files import collect_faults
from htkwrap.data.readers import import_reader
from htkwrap.data.sources import OWN_FORMATS, Corpus, Source, normalise_emotion
from htkwrap.data.speakers import add_speaker_details, separate_local_speakers
from htkwrap.data.stretches import cut_recordings
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.data.utterance import (
    Utterance,
    find_longest_label,
    find_usual_spellings,
    merge_equal_spans,
    normalise_phone,
)
from htkwrap.formats.tiers import UNCHECKED, is_unchecked
from htkwrap.runtime.cache import compute_digest
from htkwrap.runtime.context import get_runtime

Kind = TypeVar("Kind", bound=Source)


def choose_sequences(corpus: Corpus) -> str | None:
    """Return `spliced` for a corpus of single utterances, or None if emotions change in its recordings."""
    emotions = defaultdict(set)
    for utterance in read_source(corpus, Findings()):
        if utterance.timeline:
            return None
        if (clip := utterance.clips[0]).end is not None:
            emotions[clip.path, clip.channel, utterance.speaker].add(utterance.emotion)
    return None if any(len(emotion) > 1 for emotion in emotions.values()) else "spliced"


def read_corpus(source: Source, path: Path, findings: Findings, labelled: bool = True) -> list[Utterance]:
    """Read the utterances at `path`, in the order of their ids. What is amiss or left out goes to `findings`.

    Unless the corpus is `labelled`, an utterance may lack an emotion.
    """
    reader = import_reader(source.format)
    folder = path if path.is_dir() else path.parent
    faults, excluded = len(findings.faults), len(findings.excluded)
    utterances: list[Utterance] = []
    with collect_faults(findings):
        utterances = list(reader.read(source, path, findings))
    utterances = drop_repeated_ids(drop_excluded(utterances, source.exclude, findings), findings)
    if utterances:
        with collect_faults(findings):
            utterances = add_speaker_details(utterances, source, findings)
        with collect_faults(findings):
            utterances = _add_phones(utterances, source, folder, findings)
    if utterances and isinstance(source, Corpus):
        with collect_faults(findings):
            if source.ordinary:
                utterances = _label_as_neutral(utterances, source, findings)
            elif labelled and not source.timeline:
                utterances = _require_emotions(utterances, source, findings)
            utterances = _add_timelines(utterances, source, folder, findings)
            utterances = utterances and select_emotions(utterances, source, findings)
        if utterances and not any(utterance.speaker for utterance in utterances):
            findings.add_notice(
                path, f"no speaker is known. {_advise_on_label('speaker', utterances[0], source)}"
            )
    if not utterances and len(findings.faults) == faults:
        left_out = findings.excluded[excluded:]
        example = f" {len(left_out)} left out, such as {': '.join(left_out[0])}." if left_out else ""
        findings.add_fault(path, f"no utterances. Format {source.format} expects {reader.LAYOUT}.{example}")
    return utterances


def _require_emotions(utterances: list[Utterance], corpus: Corpus, findings: Findings) -> list[Utterance]:
    """Return the items that have an emotion, and record a fault for each other one.

    If the corpus lists the `emotions` to keep, all are returned, and it is a fault only if none has any.
    """
    blank = [utterance for utterance in utterances if not any(map(str.strip, utterance.emotions))]
    if len(blank) == len(utterances):
        findings.add_fault(
            corpus.path, f"no emotion is given. {_advise_on_label('emotion', blank[0], corpus)}"
        )
        return []
    if corpus.emotions:
        return utterances
    findings.advise(
        "", "has no emotion", "Label it, list it under `exclude`, or list the `emotions` to keep."
    )
    for utterance in blank:
        findings.add_fault(utterance.origin, f"'{utterance.id}' has no emotion.")
    return [utterance for utterance in utterances if any(map(str.strip, utterance.emotions))]


def _label_as_neutral(utterances: list[Utterance], corpus: Corpus, findings: Findings) -> list[Utterance]:
    for item in utterances:
        if corpus.timeline or {normalise_emotion(label) for label in item.emotions} - {"", corpus.neutral}:
            raise InputError(f"{item.origin} has emotions, and `ordinary` would call all its speech neutral.")
    return [replace(item, emotion=corpus.neutral) for item in cut_recordings(utterances, findings)]


def _advise_on_label(label: str, example: Utterance, source: Source) -> str:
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
    """Keep the first utterance with each id, record a fault for the others, and sort them."""
    first: dict[str, Utterance] = {}
    for utterance in utterances:
        if (other := first.setdefault(utterance.id, utterance)) is not utterance:
            findings.add_fault(utterance.origin, f"'{utterance.id}' is already listed at {other.origin}")
    # The parts of one recording, whose ids differ after the @, stay in the order of time.
    return sorted(first.values(), key=lambda u: (u.id.partition("@")[0], u.clips[0].start, u.id))


def _add_phones(
    utterances: list[Utterance], source: Source, folder: Path, findings: Findings
) -> list[Utterance]:
    if not source.phones:
        return utterances
    files, timed = LabelFiles(source.phones, folder, source.encoding, findings), []
    for utterance in utterances:
        with collect_faults(findings):
            spans = files.read_labels(utterance.clips[0], utterance.speaker).spans
            phones = tuple(Span(start, end, normalise_phone(name)) for start, end, name in spans)
            timed.append(replace(utterance, phones=phones))
    return timed


def _add_timelines(
    utterances: list[Utterance], corpus: Corpus, folder: Path, findings: Findings
) -> list[Utterance]:
    """Give each utterance its timeline: the timed emotion labels from its label file.

    An utterance whose file is faulty or has no label goes to `findings`, and is not returned.
    """
    if not corpus.timeline:
        return utterances
    files, timed = LabelFiles(corpus.timeline, folder, corpus.encoding, findings), []
    for utterance in utterances:
        with collect_faults(findings):
            spans, origins = files.read_labels(utterance.clips[0], utterance.speaker)
            if not (timeline := tuple(span for span in spans if span.label.strip())):
                raise InputError(
                    f"{utterance.origin}: its timeline is empty. Label it, or list it under `exclude`."
                )
            if unchecked := [at for span, at in zip(spans, origins, strict=True) if is_unchecked(span.label)]:
                raise InputError(
                    f"{unchecked[0].label}: {len(unchecked)} labels end in {UNCHECKED}, as a model's do "
                    "until a listener has checked them. Check them and remove the mark, or list the "
                    "recording under `exclude`."
                )
            timed.append(replace(utterance, timeline=timeline, timeline_origins=tuple(origins)))
    return timed


def read_source(source: Source, findings: Findings, labelled: bool = True) -> list[Utterance]:
    """Read a corpus, with one name for each person.

    The demos' corpora are first synthesised into the cache.
    """
    path = Path(source.path)
    if source.path in SYNTHETIC:
        path = get_runtime().cache.step("synthesis", source.path, SYNTHETIC[source.path])
    utterances = unify_speakers(read_corpus(source, path, findings, labelled=labelled), source, findings)
    if source.format not in OWN_FORMATS:
        utterances = [replace(utterance, known_corpus=source.format) for utterance in utterances]
    return separate_local_speakers(utterances, source, findings)


def unify_speakers(utterances: list[Utterance], source: Source, findings: Findings) -> list[Utterance]:
    """Give speakers whose names differ only in spelling, such as `8` and `08`, the commonest spelling."""
    if source.distinct_speakers:
        return utterances
    usual = find_usual_spellings(utterance.speaker for utterance in utterances)
    for name, spelling in usual.items():
        if spelling not in (name, ""):
            findings.add_notice(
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

    With `calls` the rate stays, for a saved model that was trained to pass over the telephone band.
    """

    def survey_at(rate: int) -> dict[str, list[AudioInfo]]:
        cache, workers = get_runtime().cache, get_runtime().workers
        clips = {key: [utterance.clips[0] for utterance in corpus] for key, corpus in items.items()}
        return {key: survey_audio(clip, rate, cache, workers) if clip else [] for key, clip in clips.items()}

    infos = survey_at(rate)
    if calls:
        sound = [info for corpus_infos in infos.values() for info in corpus_infos if not info.problem]
        if 0 < (narrow := sum(info.telephone or info.rate <= LEAST_RATE for info in sound)) < len(sound):
            findings.add_notice(
                "corpus",
                f"{narrow} of {len(sound)} items have only the telephone band. If an emotion is mostly "
                "among those, training may learn the band in its place.",
            )
        return infos, rate
    lowest = min(choose_rate(items[key], infos[key], rate, findings) for key in items)
    for key in items:
        check_rates(items[key], infos[key], lowest, findings)
    return (infos, rate) if lowest == rate else (survey_at(lowest), lowest)


def validate_source(kind: type[Kind], keys: Mapping[str, object]) -> Kind:
    """Check a caller's keys, and make a `Source` or `Corpus` of them."""
    values = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in keys.items()
    }
    values["path"] = os.path.expanduser(str(values["path"]))  # noqa: PTH111 (Path's raises on an unknown user)
    return parse_settings(kind, **values)


def drop_excluded(
    utterances: list[Utterance], patterns: Sequence[str], findings: Findings
) -> list[Utterance]:
    """Drop the utterances that the recipe excludes.

    A pattern fits an id, or a path from any of its folders on.
    """
    if not patterns:
        return utterances
    names: dict[str, list[str]] = defaultdict(list)
    for utterance in utterances:
        names[utterance.id] += _list_names(utterance)
    reasons: dict[str, str] = {}
    for pattern in patterns:
        text = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./")
        # Brackets in a file's own name would otherwise be read as a set of characters.
        fits = re.compile(f"{translate(text)}|{re.escape(text)}").fullmatch
        hits = [item for item in names if any(map(fits, names[item]))]
        reasons |= dict.fromkeys(hits, f"the recipe excludes {pattern}")
        if not hits:
            findings.add_notice("exclude", f"'{pattern}' matches no id or file.")
    return _sift(utterances, lambda utterance: reasons.get(utterance.id), findings)


def select_emotions(utterances: list[Utterance], corpus: Corpus, findings: Findings) -> list[Utterance]:
    """Apply the corpus's `merge`, and then keep what `emotions`, `min_agreement` and `max_emotions` allow."""
    merged = _invert_merge(
        corpus, {normalise_emotion(name) for u in utterances for name in u.emotions}, findings
    )
    utterances = [_rename_emotions(utterance, merged) for utterance in utterances]
    present = {name for utterance in utterances for name in utterance.emotions}
    for name in corpus.emotions:
        if name not in present:
            findings.add_fault("corpus.emotions", f"the corpus has no '{name}'. {suggest(name, present)}")
    if corpus.min_agreement and all(utterance.agreement is None for utterance in utterances):
        findings.add_fault("corpus.min_agreement", "the corpus does not say how far its raters agree.")
        return utterances
    return _sift(utterances, lambda utterance: _find_objection(utterance, corpus), findings)


def draw_sample(
    utterances: list[Utterance], size: int | None, seed: int, findings: Findings
) -> list[Utterance]:
    """Keep at most `size` utterances, spread evenly. A smaller sample lies within a larger one.

    The emotions take turns, and within each emotion the speakers do.
    """
    if size is None or len(utterances) <= size:
        return utterances
    shuffled = sorted(utterances, key=lambda item: compute_digest(f"{item.id}{seed or ''}"))
    speakers = {name: order for order, name in enumerate(dict.fromkeys(item.speaker for item in shuffled))}
    emotions = sorted({utterance.emotion for utterance in utterances})
    queues: list[dict[int, list[str]]] = [defaultdict(list) for _ in emotions]
    for item in shuffled:
        emotion = emotions.index(item.emotion)
        # Each emotion begins with other speakers, or a small sample would hear only the first.
        turn = (speakers[item.speaker] + emotion * len(speakers) // len(emotions)) % len(speakers)
        queues[emotion][turn].append(item.id)
    by_emotion = [_interleave([by_turn[turn] for turn in sorted(by_turn)]) for by_turn in queues]
    chosen = set(_interleave(by_emotion)[:size])
    return _sift(utterances, lambda item: None if item.id in chosen else "not in the sample", findings)


def _interleave(queues: Sequence[list[str]]) -> list[str]:
    ranked = [(rank, item) for queue in queues for rank, item in enumerate(queue)]
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]


def _list_names(utterance: Utterance) -> list[str]:
    path = unicodedata.normalize("NFC", utterance.clips[0].path.as_posix())
    return [utterance.id, path, *(path[slash.end() :] for slash in re.finditer("/", path))]


def _invert_merge(corpus: Corpus, present: set[str], findings: Findings) -> dict[str, str]:
    """Map each label in the corpus's `merge` to its new name."""
    merged: dict[str, str] = {}
    for name, labels in corpus.merge.items():
        for label in labels:
            if merged.setdefault(label, name) != name:
                findings.add_fault(
                    "corpus.merge", f"'{label}' goes into both '{merged[label]}' and '{name}'."
                )
            if label not in present:
                findings.add_notice("corpus.merge", f"the corpus has no '{label}'. {suggest(label, present)}")
    return merged


def _rename_emotions(utterance: Utterance, merged: dict[str, str]) -> Utterance:
    def rename(label: str) -> str:
        name = normalise_emotion(label)
        return merged.get(name, name)

    if not utterance.timeline:
        return replace(utterance, emotion=rename(utterance.emotion))
    timeline = [span._replace(label=rename(span.label)) for span in utterance.timeline]
    return replace(utterance, emotion=find_longest_label(timeline), timeline=merge_equal_spans(timeline))


def _find_objection(utterance: Utterance, corpus: Corpus) -> str | None:
    emotions = utterance.emotions
    if corpus.emotions and (others := [name for name in emotions if name not in corpus.emotions]):
        return f"corpus.emotions does not list {others[0]}" if others[0] else "it has no emotion"
    if corpus.min_agreement and utterance.agreement is None:
        return "the raters' agreement is unknown"
    if corpus.min_agreement and round(utterance.agreement or 0, 9) < round(corpus.min_agreement, 9):
        return f"the raters' agreement is under {corpus.min_agreement:g}"
    if corpus.max_emotions and len(emotions) > corpus.max_emotions:
        return f"more than {corpus.max_emotions} emotions in a row"
    return None


def _sift(
    utterances: list[Utterance], objection: Callable[[Utterance], str | None], findings: Findings
) -> list[Utterance]:
    """Keep the utterances to which there is no objection, and record why each of the others is left out."""
    kept = []
    for utterance in utterances:
        if reason := objection(utterance):
            findings.exclude(utterance.id, reason)
        else:
            kept.append(utterance)
    return kept


def choose_rate(
    utterances: Sequence[Utterance], infos: Sequence[AudioInfo], rate: int, findings: Findings
) -> int:
    """Choose the highest rate, up to the recipe's, whose band most of a corpus's files fill.

    Above it, a model would hear the equipment and not the speaker.
    """
    sound = [(info, utterance) for info, utterance in zip(infos, utterances, strict=True) if not info.problem]
    usual = min(rate, median_high({item.clips[0].path: info.rate for info, item in sound}.values() or [rate]))
    muffled = [utterance for info, utterance in sound if info.telephone and info.rate >= usual]
    sizes = Counter(item.emotion for _, item in sound)
    hits = Counter(item.emotion for item in muffled)
    # One emotion that came by telephone would be known by its channel.
    if typical := [item for item in muffled if hits[item.emotion] > max(1, sizes[item.emotion] / 2)]:
        lowest, where = LEAST_RATE, typical[0].origin
        cause = f"most files of {typical[0].emotion or 'this corpus'} hold nothing above 4 kHz"
    elif usual < rate:
        narrow = [utterance.origin for info, utterance in sound if info.rate <= usual]
        lowest, where = usual, narrow[0]
        cause = f"the sample rate is lower in {_name_files(len(narrow))}"
    else:
        if muffled:
            findings.add_notice(
                muffled[0].origin,
                f"there is nothing above 4 kHz in {_name_files(len(muffled))}. "
                f"Exclude such files, or set audio.sample_rate to {LEAST_RATE}.",
            )
        return rate
    findings.add_notice(
        where,
        f"less bandwidth than audio.sample_rate, {rate} Hz, asks for: {cause}. "
        f"All audio, a reference's too, is therefore analysed at {lowest} Hz.",
    )
    return lowest


def check_rates(
    utterances: Sequence[Utterance], infos: Sequence[AudioInfo], rate: int, findings: Findings
) -> None:
    """Refuse a few files of a lower rate than the rest.

    They would either stand out, or take the others' upper band away.
    """
    narrow = {
        utterance.clips[0].path: info.rate
        for utterance, info in zip(utterances, infos, strict=True)
        if not info.problem and info.rate < rate
    }
    for path, own in narrow.items():
        findings.add_fault(path, f"sampled at {own} Hz, and most of the audio fills {rate} Hz")
    if narrow:
        findings.advise(
            "",
            "Hz, and most of the audio fills",
            "List such files under `exclude`. Or analyse all audio at their rate: "
            f"set audio.sample_rate, or `rate` in htkwrap.load, to {min(narrow.values())}.",
        )


def find_problem(utterance: Utterance, info: AudioInfo, grids: Sequence[Grid], states: int) -> str:
    """Say what keeps an utterance whose audio is readable from being used, or return nothing."""
    if info.channels:
        numbers = " and ".join(str(channel + 1) for channel in info.channels)
        return (
            f"its channels {numbers} hold different speech, as in a call. "
            "Say which is meant in a table's column `channel`, or save each channel as a file"
        )
    frames = min(grid.count_frames(info.samples) for grid in grids)
    if frames < states:
        return f"too short: {info.seconds:.3f} s gives {frames} frames, and a model has {states} states"
    end = max((span.end for span in (*utterance.phones, *utterance.timeline)), default=0)
    if end > info.seconds + END_TOLERANCE:
        return f"its labels run to {round(end, 2):g} s, past the end of its audio at {info.seconds:.2f} s"
    return ""


def _name_files(count: int) -> str:
    return "this file" if count == 1 else f"{count} files, of which this is one"
