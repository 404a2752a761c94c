"""Items that hold several emotions: the timed rows of one recording, or utterances spliced together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from htkwrap.audio import Clip
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.labels import longest
from htkwrap.corpora.sources import Corpus, emotion_name
from htkwrap.corpora.tables.lookup import Lookup
from htkwrap.corpora.turns import ROUNDING, emotions_of, has_pauses, surveyed
from htkwrap.corpora.utterance import Utterance
from htkwrap.errors import Findings
from htkwrap.formats.table import sound_rows
from htkwrap.timing import Span

LENGTH_SHARES = (0.4, 0.35, 0.25)  # of spliced sequences with one, two and three utterances


def join_rows(dataset: Dataset) -> Dataset:
    """With each speaker's timed rows of a file as one item, whose timeline they are."""
    findings = Findings()
    items = as_recordings(dataset.utterances, Corpus(format="csv", path="rows"), findings)
    findings.stop_on_faults()
    return Dataset(items, surveyed([item.clips for item in items], dataset.rate), dataset.rate)


def splice(dataset: Dataset, seed: int = 0) -> Dataset:
    """Each speaker's utterances joined in ones, twos and threes, with neighbours that differ in emotion."""
    return spliced(dataset, Corpus(format="csv", path="rows", sequences="spliced"), seed, Findings())


def as_recordings(
    utterances: Sequence[Utterance], corpus: Corpus, findings: Findings, apart: Sequence[str] = ()
) -> list[Utterance]:
    """One item for each speaker's timed rows on a channel of a file, from the first start to the last end.

    Rows that differ in a column of `apart` make separate items.
    """
    rows: dict[tuple[Path, int | None, tuple[str, ...]], list[Utterance]] = defaultdict(list)
    items = []
    for utterance in utterances:
        clip = utterance.clips[0]
        if utterance.timeline or clip.end is None:
            items.append(utterance)
        else:
            rows[clip.path, clip.channel, tuple(_values(utterance, ["speaker", *apart]))].append(utterance)
    items_in = Counter(key[:2] for key in rows)
    for (path, channel, whose), parts in rows.items():
        parts.sort(key=lambda part: part.clips[0].start)
        times = [(clip.start, clip.end or 0.0) for part in parts for clip in part.clips]
        for (before, after), part in zip(pairwise(times), parts[1:], strict=True):
            if after[0] < before[1] - ROUNDING:
                findings.fault(
                    part.origin, f"starts at {after[0]:g} s, before the row before ends at {before[1]:g} s"
                )
        # Where the rest is known to be pause, the first and last pauses are part of the test.
        start, end = (0.0, None) if has_pauses(parts[0]) else (times[0][0], max(end for _, end in times))
        if has_pauses(parts[0]) and items_in[path, channel] > 1:
            findings.fault(
                parts[0].origin,
                "unlabelled is pause, yet its recording also has rows of another speaker or part",
            )
        name = parts[0].id.rpartition("@")[0] or parts[0].id
        name = "#".join([name, *whose]) if items_in[path, channel] > 1 else name
        item = _joined(name, parts, [(first - start, last - start) for first, last in times])
        if corpus.max_emotions and len(emotions_of(item)) > corpus.max_emotions:
            findings.exclude(name, f"more than {corpus.max_emotions} emotions in a row")
        else:
            items.append(replace(item, clips=(Clip(path, start, end, channel),)))
    return items


def spliced(
    dataset: Dataset, corpus: Corpus, seed: int, findings: Findings, apart: Sequence[str] = ()
) -> Dataset:
    """Sequences of whole utterances by one speaker, joined as audio with no gap."""
    if corpus.sequences == "spliced":
        plan = _by_rule(dataset, seed, apart)
    else:
        plan = _by_table(dataset, corpus, findings, apart)
    used = {index for indices in plan.values() for index in indices}
    for index, utterance in enumerate(dataset.utterances):
        if index not in used:
            findings.exclude(utterance.id, "in none of the sequences")
    items = []
    for name, indices in plan.items():
        edges = np.cumsum([0, *dataset.samples[indices]]) / dataset.rate
        items.append(_joined(name, [dataset.utterances[i] for i in indices], list(pairwise(edges.tolist()))))
    return Dataset(
        items, [tuple(dataset.infos[i][0] for i in indices) for indices in plan.values()], dataset.rate
    )


def concatenated(parts: Sequence[Dataset]) -> Dataset:
    utterances = [utterance for part in parts for utterance in part.utterances]
    return Dataset(utterances, [infos for part in parts for infos in part.infos], parts[0].rate)


def by_speaker(dataset: Dataset, apart: Sequence[str]) -> dict[str, list[int]]:
    """The items that may be joined, under a name: one person's, which agree in the columns `apart`."""
    groups = defaultdict(list)
    for index, (item, person) in enumerate(zip(dataset.utterances, dataset.people, strict=True)):
        groups["#".join([person, *_values(item, apart)])].append(index)
    return dict(sorted(groups.items()))


def common_fields(parts: Sequence[Utterance]) -> dict[str, str]:
    """A field on which the parts disagree says nothing of the whole."""
    return {
        name: value
        for name, value in parts[0].fields.items()
        if all(part.fields.get(name) == value for part in parts)
    }


def _values(item: Utterance, columns: Sequence[str]) -> list[str]:
    return [str(item.fields.get(name, vars(item).get(name, ""))) for name in columns]


def _by_rule(dataset: Dataset, seed: int, apart: Sequence[str]) -> dict[str, list[int]]:
    """Each utterance once, in shuffled order, with neighbours that differ in emotion."""
    random, emotions, plan = np.random.default_rng(seed), dataset.column("emotion"), {}
    for speaker, items in by_speaker(dataset, apart).items():
        own = random.permutation(items)
        pools = {emotion: own[emotions[own] == emotion].tolist() for emotion in np.unique(emotions[own])}
        for number in range(len(own)):
            indices: list[int] = []
            for _ in range(random.choice([1, 2, 3], p=LENGTH_SHARES)):
                choices = [
                    name for name, pool in pools.items() if pool and [name] != emotions[indices[-1:]].tolist()
                ]
                if choices:
                    sizes = np.array([len(pools[name]) for name in choices])
                    indices.append(pools[choices[random.choice(len(sizes), p=sizes / sizes.sum())]].pop())
            if not indices:
                break
            plan[f"{speaker}_{number:02}"] = indices
    return plan


def _by_table(
    dataset: Dataset, corpus: Corpus, findings: Findings, apart: Sequence[str]
) -> dict[str, list[int]]:
    path, lookup = Path(str(corpus.sequences)), Lookup(dataset.utterances)
    places: dict[str, dict[float, int]] = defaultdict(dict)
    meanings: dict[str, str] = {}  # the table may have other names for the emotions, but not other opinions
    for row in sound_rows(path, ["sequence", "position", "file"], findings, corpus.encoding):
        where = f"{path}:{row.line}"
        name = row.cells["sequence"]
        fitting = lookup(row.cells["file"])
        try:
            position = row.number("position")
        except ValueError as error:
            findings.fault(where, f"position: {error}")
            continue
        if len(fitting) != 1:
            findings.fault(
                where, f"'{row.cells['file']}' fits {len(fitting)} of the corpus's usable utterances"
            )
        elif not name or position in places[name]:
            findings.fault(where, "each row needs a sequence, and its own position in it")
        else:
            places[name][position] = fitting[0]
            label, emotion = (
                emotion_name(row.cells.get("emotion", "")),
                dataset.utterances[fitting[0]].emotion,
            )
            if label and meanings.setdefault(label, emotion) != emotion:
                findings.fault(
                    where, f"the corpus has this '{label}' as {emotion}, and another as {meanings[label]}"
                )
            members = [dataset.utterances[index] for index in places[name].values()]
            for column in ("speaker", *apart):
                if len({_values(member, [column])[0] for member in members}) > 1:
                    findings.fault(where, f"sequence {name} has more than one {column}")
    return {name: [members[position] for position in sorted(members)] for name, members in places.items()}


def _joined(name: str, parts: Sequence[Utterance], times: Sequence[tuple[float, float]]) -> Utterance:
    timeline, origins, speech, phrases = [], [], [], []
    for part, (start, end) in zip(parts, times, strict=True):
        timeline += _delayed(part.timeline, start) or [Span(start, end, part.emotion)]
        own = part.timeline or [Span(0, end - start, "")]
        origins += _delayed([span._replace(label=part.origin_of(span)) for span in own], start)
        speech += _delayed(part.speech, start)
        phrases.append(Span(start, end, part.text))
    return replace(
        parts[0],
        id=name,
        clips=tuple(clip for part in parts for clip in part.clips),
        emotion=longest(timeline),
        text=" ".join(part.text for part in parts).strip(),
        timeline=tuple(timeline),
        timeline_origins=tuple(origins),
        fields=common_fields(parts),
        speech=tuple(speech),
        phrases=tuple(phrases),
    )


def _delayed(spans: Sequence[Span], seconds: float) -> list[Span]:
    return [Span(start + seconds, end + seconds, label) for start, end, label in spans]
