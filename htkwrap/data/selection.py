"""Which utterances take part: those that the recipe wants, if their audio is fit. The others are counted."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import translate
from statistics import median_high

from htkwrap.audio.survey import END_TOLERANCE, LEAST_RATE, AudioInfo
from htkwrap.core.errors import Findings, suggestion
from htkwrap.core.timing import Grid
from htkwrap.data.sources import Corpus, emotion_name
from htkwrap.data.utterance import Utterance, joined, longest
from htkwrap.runtime.digests import digest


def without_excluded(
    utterances: list[Utterance], patterns: Sequence[str], findings: Findings
) -> list[Utterance]:
    """A pattern fits an id, or a file's path from any of its folders on."""
    if not patterns:
        return utterances
    names: dict[str, list[str]] = defaultdict(list)
    for utterance in utterances:
        names[utterance.id] += _names(utterance)
    reasons: dict[str, str] = {}
    for pattern in patterns:
        text = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./")
        # Brackets in a file's own name would otherwise be read as a set of characters.
        fits = re.compile(f"{translate(text)}|{re.escape(text)}").fullmatch
        hits = [item for item in names if any(map(fits, names[item]))]
        reasons |= dict.fromkeys(hits, f"the recipe excludes {pattern}")
        if not hits:
            findings.notice("exclude", f"'{pattern}' matches no id or file.")
    return _sift(utterances, lambda utterance: reasons.get(utterance.id), findings)


def with_chosen_emotions(utterances: list[Utterance], corpus: Corpus, findings: Findings) -> list[Utterance]:
    """Applies `merge`, then `emotions`, `min_agreement` and `max_emotions`."""
    merged = _merges(corpus, {emotion_name(name) for u in utterances for name in u.emotions}, findings)
    utterances = [_renamed(utterance, merged) for utterance in utterances]
    present = {name for utterance in utterances for name in utterance.emotions}
    for name in corpus.emotions:
        if name not in present:
            findings.fault("corpus.emotions", f"the corpus has no '{name}'. {suggestion(name, present)}")
    if corpus.min_agreement and all(utterance.agreement is None for utterance in utterances):
        findings.fault("corpus.min_agreement", "the corpus does not say how far its raters agree.")
        return utterances
    return _sift(utterances, lambda utterance: _objection(utterance, corpus), findings)


def sampled(utterances: list[Utterance], size: int | None, seed: int, findings: Findings) -> list[Utterance]:
    """The emotions take turns, and within each the speakers do. A smaller sample lies within a larger one."""
    if size is None or len(utterances) <= size:
        return utterances
    shuffled = sorted(utterances, key=lambda each: digest(f"{each.id}{seed or ''}"))
    speakers = {name: place for place, name in enumerate(dict.fromkeys(each.speaker for each in shuffled))}
    emotions = sorted({utterance.emotion for utterance in utterances})
    cells: list[dict[int, list[str]]] = [defaultdict(list) for _ in emotions]
    for each in shuffled:
        # Each emotion begins with other speakers, or a small sample would hear only the first.
        number = emotions.index(each.emotion)
        cells[number][
            (speakers[each.speaker] + number * len(speakers) // len(emotions)) % len(speakers)
        ].append(each.id)
    chosen = set(_in_turns([_in_turns([own[place] for place in sorted(own)]) for own in cells])[:size])
    return _sift(utterances, lambda each: None if each.id in chosen else "not in the sample", findings)


def _in_turns(queues: Sequence[list[str]]) -> list[str]:
    ranked = [(rank, each) for queue in queues for rank, each in enumerate(queue)]
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]


def _names(utterance: Utterance) -> list[str]:
    path = unicodedata.normalize("NFC", utterance.clips[0].path.as_posix())
    return [utterance.id, path, *(path[slash.end() :] for slash in re.finditer("/", path))]


def _merges(corpus: Corpus, present: set[str], findings: Findings) -> dict[str, str]:
    """Each label's new name."""
    merged: dict[str, str] = {}
    for name, labels in corpus.merge.items():
        for label in labels:
            if merged.setdefault(label, name) != name:
                findings.fault("corpus.merge", f"'{label}' goes into both '{merged[label]}' and '{name}'.")
            if label not in present:
                findings.notice("corpus.merge", f"the corpus has no '{label}'. {suggestion(label, present)}")
    return merged


def _renamed(utterance: Utterance, merged: dict[str, str]) -> Utterance:
    def rename(label: str) -> str:
        name = emotion_name(label)
        return merged.get(name, name)

    if not utterance.timeline:
        return replace(utterance, emotion=rename(utterance.emotion))
    timeline = [span._replace(label=rename(span.label)) for span in utterance.timeline]
    return replace(utterance, emotion=longest(timeline), timeline=joined(timeline))


def _objection(utterance: Utterance, corpus: Corpus) -> str | None:
    emotions = utterance.emotions
    if corpus.emotions and (others := [name for name in emotions if name not in corpus.emotions]):
        return f"{others[0]} is not among corpus.emotions" if others[0] else "it has no emotion"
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
    kept = []
    for utterance in utterances:
        if reason := objection(utterance):
            findings.exclude(utterance.id, reason)
        else:
            kept.append(utterance)
    return kept


def common_rate(
    utterances: Sequence[Utterance], infos: Sequence[AudioInfo], rate: int, findings: Findings
) -> int:
    """The highest rate, up to the recipe's, whose band most of a corpus's files fill.

    Above it, a model would hear the equipment and not the speaker.
    """
    sound = [(info, utterance) for info, utterance in zip(infos, utterances, strict=True) if not info.problem]
    usual = min(rate, median_high({each.clips[0].path: info.rate for info, each in sound}.values() or [rate]))
    muffled = [utterance for info, utterance in sound if info.telephone and info.rate >= usual]
    sizes = Counter(each.emotion for _, each in sound)
    hits = Counter(each.emotion for each in muffled)
    # One emotion that came by telephone would be known by its channel.
    if typical := [each for each in muffled if hits[each.emotion] > max(1, sizes[each.emotion] / 2)]:
        lowest, where = LEAST_RATE, typical[0].origin
        cause = f"most files of {typical[0].emotion or 'this corpus'} hold nothing above 4 kHz"
    elif usual < rate:
        narrow = [utterance.origin for info, utterance in sound if info.rate <= usual]
        lowest, where = usual, narrow[0]
        cause = f"the sample rate is lower in {_name_files(len(narrow))}"
    else:
        if muffled:
            findings.notice(
                muffled[0].origin,
                f"there is nothing above 4 kHz in {_name_files(len(muffled))}. "
                f"Exclude such files, or set audio.sample_rate to {LEAST_RATE}.",
            )
        return rate
    findings.notice(
        where,
        f"less bandwidth than audio.sample_rate, {rate} Hz, asks for: {cause}. "
        f"All audio, a reference's too, is therefore analysed at {lowest} Hz.",
    )
    return lowest


def check_rates(
    utterances: Sequence[Utterance], infos: Sequence[AudioInfo], rate: int, findings: Findings
) -> None:
    """A few narrow files may neither stand out from the rest, nor take the rest's upper band away."""
    narrow = {
        utterance.clips[0].path: info.rate
        for utterance, info in zip(utterances, infos, strict=True)
        if not info.problem and info.rate < rate
    }
    for path, own in narrow.items():
        findings.fault(path, f"sampled at {own} Hz, and most of the audio fills {rate} Hz")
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
    frames = min(grid.count(info.samples) for grid in grids)
    if frames < states:
        return f"too short: {info.seconds:.3f} s gives {frames} frames, and a model has {states} states"
    end = max((span.end for span in (*utterance.phones, *utterance.timeline)), default=0)
    if end > info.seconds + END_TOLERANCE:
        return f"its labels run to {round(end, 2):g} s, past the end of its audio at {info.seconds:.2f} s"
    return ""


def _name_files(count: int) -> str:
    return "this file" if count == 1 else f"{count} files, of which this is one"
