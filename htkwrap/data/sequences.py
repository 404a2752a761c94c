"""Items that hold several emotions: the timed rows of one recording, or utterances spliced together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from htkwrap.data.audio import Clip
from htkwrap.data.dataset import Dataset
from htkwrap.data.labels import longest
from htkwrap.data.lookup import Lookup
from htkwrap.data.records import Utterance
from htkwrap.data.sources import Corpus, emotion_name
from htkwrap.errors import Findings
from htkwrap.formats.table import sound_rows
from htkwrap.timing import Span

LENGTH_SHARES = (0.4, 0.35, 0.25)  # of spliced sequences with one, two and three utterances
OVERLAP_TOLERANCE = 0.02  # seconds: the rounding of label times


def as_recordings(utterances: Sequence[Utterance], corpus: Corpus, findings: Findings) -> list[Utterance]:
    """One item for each speaker's timed rows in a file, from the first start to the last end."""
    rows, items = defaultdict(list), []
    for utterance in utterances:
        if utterance.timeline or utterance.clips[0].end is None:
            items.append(utterance)
        else:
            rows[utterance.clips[0].path, utterance.speaker].append(utterance)
    speakers_in = Counter(path for path, _ in rows)
    for (path, speaker), parts in rows.items():
        parts.sort(key=lambda part: part.clips[0].start)
        times = [(clip.start, clip.end or 0.0) for part in parts for clip in part.clips]
        for (before, after), part in zip(pairwise(times), parts[1:], strict=True):
            if after[0] < before[1] - OVERLAP_TOLERANCE:
                findings.fault(
                    part.origin, f"starts at {after[0]:g} s, before the row before ends at {before[1]:g} s"
                )
        clip = Clip(path, times[0][0], max(end for _, end in times))
        name = (parts[0].id.rpartition("@")[0] or parts[0].id) + (
            f"#{speaker}" if speakers_in[path] > 1 else ""
        )
        item = _joined(name, parts, [(start - clip.start, end - clip.start) for start, end in times])
        if corpus.max_emotions and len(list(groupby(item.emotions))) > corpus.max_emotions:
            findings.exclude(name, f"more than {corpus.max_emotions} emotions in a row")
        else:
            items.append(replace(item, clips=(clip,)))
    return items


def spliced(dataset: Dataset, corpus: Corpus, seed: int, findings: Findings) -> Dataset:
    """Sequences of whole utterances by one speaker, joined as audio with no gap."""
    plan = _by_rule(dataset, seed) if corpus.sequences == "spliced" else _by_table(dataset, corpus, findings)
    used = {index for indices in plan.values() for index in indices}
    for index, utterance in enumerate(dataset.utterances):
        if index not in used:
            findings.exclude(utterance.id, "in none of the sequences")
    items = []
    for name, indices in plan.items():
        edges = np.cumsum([0, *dataset.samples[indices]]) / dataset.rate
        items.append(_joined(name, [dataset.utterances[i] for i in indices], list(pairwise(edges.tolist()))))
    return Dataset(
        items, [tuple(dataset.looks[i][0] for i in indices) for indices in plan.values()], dataset.rate
    )


def _by_rule(dataset: Dataset, seed: int) -> dict[str, list[int]]:
    """Each utterance once, in shuffled order, with neighbours that differ in emotion."""
    random, emotions, plan = np.random.default_rng(seed), dataset.column("emotion"), {}
    speakers = dataset.column("speaker")
    for speaker in np.unique(speakers):
        own = random.permutation(np.flatnonzero(speakers == speaker))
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


def _by_table(dataset: Dataset, corpus: Corpus, findings: Findings) -> dict[str, list[int]]:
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
            if len({dataset.utterances[index].speaker for index in places[name].values()}) > 1:
                findings.fault(where, f"sequence {name} has more than one speaker")
    return {name: [members[position] for position in sorted(members)] for name, members in places.items()}


def _joined(name: str, parts: Sequence[Utterance], times: Sequence[tuple[float, float]]) -> Utterance:
    timeline, speech, phrases = [], [], []
    for part, (start, end) in zip(parts, times, strict=True):
        timeline += _delayed(part.timeline, start) or [Span(start, end, part.emotion)]
        speech += _delayed(part.speech, start)
        phrases.append(Span(start, end, part.text))
    return replace(
        parts[0],
        id=name,
        clips=tuple(clip for part in parts for clip in part.clips),
        emotion=longest(timeline),
        text=" ".join(part.text for part in parts).strip(),
        timeline=tuple(timeline),
        speech=tuple(speech),
        phrases=tuple(phrases),
    )


def _delayed(spans: Sequence[Span], seconds: float) -> list[Span]:
    return [Span(start + seconds, end + seconds, label) for start, end, label in spans]
