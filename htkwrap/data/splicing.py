"""Joins rows or utterances into recordings in which the emotion changes, with or without pauses."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import soundfile
from pydantic import Field

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.core.arrays import Floats, Ints, Samples
from htkwrap.core.errors import Findings
from htkwrap.core.settings import AnyCase, Name, OneOrMore, Section
from htkwrap.core.timing import Span
from htkwrap.core.words import format_count, format_range, join_sentences
from htkwrap.data.augmentation import Decibels, Ordered, Range, Switch
from htkwrap.data.dataset import Dataset
from htkwrap.data.effects import Colour, coloured_noise
from htkwrap.data.measure_tables import UtteranceIndex
from htkwrap.data.sources import Corpus, normalise_emotion
from htkwrap.data.turns import (
    PAUSES,
    ROUNDING,
    has_pauses,
    list_emotions,
    make_timelines,
    slice_clips,
    survey_clips,
)
from htkwrap.data.utterance import Utterance, find_longest_label
from htkwrap.formats.table import read_sound_rows
from htkwrap.runtime.cache import compute_digest, digest_sources
from htkwrap.runtime.context import get_runtime, map_with_progress

LENGTH_SHARES = (0.4, 0.35, 0.25)  # of spliced sequences with one, two and three utterances

Pause = Annotated[float, Field(ge=0.01, le=60)]


def join_rows(dataset: Dataset) -> Dataset:
    """Join each speaker's timed rows of a file into one item, whose timeline they become.

    Args:
        dataset: Items that are parts of recordings, as from a table with `start` and `end`.

    Returns:
        A `Dataset` with an item for each speaker in each recording, for `SequenceRecogniser`.

    >>> import htkwrap
    >>> rows = htkwrap.load("csv", "demo_sequences")  # synthetic speech
    >>> len(rows), len(htkwrap.join_rows(rows))
    (162, 96)
    """
    findings = Findings()
    items = join_timed_rows(dataset.utterances, Corpus(format="csv", path="rows"), findings)
    findings.stop_on_faults()
    return Dataset(items, survey_clips([item.clips for item in items], dataset.rate), dataset.rate)


def splice(dataset: Dataset, seed: int = 0) -> Dataset:
    """Join each speaker's utterances in ones, twos and threes, so that the emotion changes within an item.

    Args:
        dataset: Items with one emotion each. Every one is used once.
        seed: Fixes which utterances are joined.

    Returns:
        A `Dataset` of sequences in which neighbours differ in emotion, for `SequenceRecogniser`.

    >>> import htkwrap
    >>> sequences = htkwrap.splice(htkwrap.load("csv", "demo_emotions"))
    >>> max(len(item.emotions) for item in sequences.utterances)
    3
    """
    return splice_utterances(
        dataset, Corpus(format="csv", path="rows", sequences="spliced"), seed, Findings()
    )


def join_timed_rows(
    utterances: Sequence[Utterance], corpus: Corpus, findings: Findings, group_columns: Sequence[str] = ()
) -> list[Utterance]:
    """Join each speaker's timed rows on a channel of a file into one item.

    It lasts from the first start to the last end.

    Rows that differ in one of the `group_columns`, by which folds are made, become separate items.
    """
    rows: dict[tuple[Path, int | None, tuple[str, ...]], list[Utterance]] = defaultdict(list)
    items = []
    for utterance in utterances:
        clip = utterance.clips[0]
        if utterance.timeline or clip.end is None:
            items.append(utterance)
        else:
            rows[clip.path, clip.channel, tuple(_get_values(utterance, ["speaker", *group_columns]))].append(
                utterance
            )
    items_in = Counter(key[:2] for key in rows)
    for (path, channel, whose), parts in rows.items():
        parts.sort(key=lambda part: part.clips[0].start)
        times = [(clip.start, clip.end or 0.0) for part in parts for clip in part.clips]
        for (before, after), part in zip(pairwise(times), parts[1:], strict=True):
            if after[0] < before[1] - ROUNDING:
                findings.add_fault(
                    part.origin, f"starts at {after[0]:g} s, before the row before ends at {before[1]:g} s"
                )
        # Where the rest is known to be pause, the first and last pauses are part of the test.
        start, end = (0.0, None) if has_pauses(parts[0]) else (times[0][0], max(end for _, end in times))
        if has_pauses(parts[0]) and items_in[path, channel] > 1:
            findings.add_fault(
                parts[0].origin,
                "unlabelled is pause, yet its recording also has rows of another speaker or part",
            )
        name = parts[0].id.rpartition("@")[0] or parts[0].id
        name = "#".join([name, *whose]) if items_in[path, channel] > 1 else name
        item = _join_utterances(name, parts, [(first - start, last - start) for first, last in times])
        if corpus.max_emotions and len(list_emotions(item)) > corpus.max_emotions:
            findings.exclude(name, f"more than {corpus.max_emotions} emotions in a row")
        else:
            items.append(replace(item, clips=(Clip(path, start, end, channel),)))
    return items


def splice_utterances(
    dataset: Dataset, corpus: Corpus, seed: int, findings: Findings, group_columns: Sequence[str] = ()
) -> Dataset:
    """Join whole utterances by one speaker into sequences with no gap.

    Their order comes from the corpus's table, or else from the seeded rule.
    """
    if corpus.sequences == "spliced":
        plan = _plan_by_rule(dataset, seed, group_columns)
    else:
        plan = _plan_from_table(dataset, corpus, findings, group_columns)
    used = {index for indices in plan.values() for index in indices}
    for index, utterance in enumerate(dataset.utterances):
        if index not in used:
            findings.exclude(utterance.id, "in none of the sequences")
    items = []
    for name, indices in plan.items():
        edges = np.cumsum([0, *dataset.samples[indices]]) / dataset.rate
        items.append(
            _join_utterances(name, [dataset.utterances[i] for i in indices], list(pairwise(edges.tolist())))
        )
    return Dataset(
        items, [tuple(dataset.infos[i][0] for i in indices) for indices in plan.values()], dataset.rate
    )


def concatenate_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Put the items of several datasets one after the other."""
    utterances = [utterance for part in parts for utterance in part.utterances]
    return Dataset(utterances, [infos for part in parts for infos in part.infos], parts[0].rate)


def group_joinable_items(dataset: Dataset, group_columns: Sequence[str]) -> dict[str, list[int]]:
    """Group the items that may be joined, under a name: one person's, which agree in the `group_columns`."""
    groups = defaultdict(list)
    for index, (item, person) in enumerate(zip(dataset.utterances, dataset.people, strict=True)):
        groups["#".join([person, *_get_values(item, group_columns)])].append(index)
    return dict(sorted(groups.items()))


def find_common_fields(parts: Sequence[Utterance]) -> dict[str, str]:
    """Return the fields on which all parts agree. Any other says nothing of the whole."""
    return {
        name: value
        for name, value in parts[0].fields.items()
        if all(part.fields.get(name) == value for part in parts)
    }


def _get_values(item: Utterance, columns: Sequence[str]) -> list[str]:
    return [str(item.fields.get(name, vars(item).get(name, ""))) for name in columns]


def _plan_by_rule(dataset: Dataset, seed: int, group_columns: Sequence[str]) -> dict[str, list[int]]:
    """Plan sequences that use each utterance once, shuffled so that neighbours differ in emotion."""
    random, emotions, plan = np.random.default_rng(seed), dataset.column("emotion"), {}
    for speaker, items in group_joinable_items(dataset, group_columns).items():
        shuffled = random.permutation(items)
        pools = {
            emotion: shuffled[emotions[shuffled] == emotion].tolist()
            for emotion in np.unique(emotions[shuffled])
        }
        for number in range(len(shuffled)):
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


def _plan_from_table(
    dataset: Dataset, corpus: Corpus, findings: Findings, group_columns: Sequence[str]
) -> dict[str, list[int]]:
    """Read which utterances to join from the corpus's table of `sequence`, `position` and `file`."""
    path, lookup = Path(str(corpus.sequences)), UtteranceIndex(dataset.utterances)
    by_position: dict[str, dict[float, int]] = defaultdict(dict)
    meanings: dict[str, str] = {}  # the table may have other names for the emotions, but not other opinions
    for row in read_sound_rows(path, ["sequence", "position", "file"], findings, corpus.encoding):
        where = f"{path}:{row.line}"
        name = row.cells["sequence"]
        fitting = lookup(row.cells["file"])
        try:
            position = row.number("position")
        except ValueError as error:
            findings.add_fault(where, f"position: {error}")
            continue
        if len(fitting) != 1:
            findings.add_fault(
                where, f"'{row.cells['file']}' fits {len(fitting)} of the corpus's usable utterances"
            )
        elif not name or position in by_position[name]:
            findings.add_fault(where, "each row needs a sequence, and its own position in it")
        else:
            by_position[name][position] = fitting[0]
            label, emotion = (
                normalise_emotion(row.cells.get("emotion", "")),
                dataset.utterances[fitting[0]].emotion,
            )
            if label and meanings.setdefault(label, emotion) != emotion:
                findings.add_fault(
                    where, f"the corpus has this '{label}' as {emotion}, and another as {meanings[label]}"
                )
            members = [dataset.utterances[index] for index in by_position[name].values()]
            for column in ("speaker", *group_columns):
                if len({_get_values(member, [column])[0] for member in members}) > 1:
                    findings.add_fault(where, f"sequence {name} has more than one {column}")
    return {
        name: [members[position] for position in sorted(members)] for name, members in by_position.items()
    }


def _join_utterances(
    name: str, parts: Sequence[Utterance], times: Sequence[tuple[float, float]]
) -> Utterance:
    timeline, origins, speech, phrases = [], [], [], []
    for part, (start, end) in zip(parts, times, strict=True):
        timeline += _delay(part.timeline, start) or [Span(start, end, part.emotion)]
        spans = part.timeline or [Span(0, end - start, "")]
        origins += _delay([span._replace(label=part.name_origin(span)) for span in spans], start)
        speech += _delay(part.speech, start)
        phrases.append(Span(start, end, part.text))
    return replace(
        parts[0],
        id=name,
        clips=tuple(clip for part in parts for clip in part.clips),
        emotion=find_longest_label(timeline),
        text=" ".join(part.text for part in parts).strip(),
        timeline=tuple(timeline),
        timeline_origins=tuple(origins),
        fields=find_common_fields(parts),
        speech=tuple(speech),
        phrases=tuple(phrases),
    )


def _delay(spans: Sequence[Span], seconds: float) -> list[Span]:
    return [Span(start + seconds, end + seconds, label) for start, end, label in spans]


class Conditions(Section):
    """One noise runs under a whole recording, its pauses included, so that no edge gives a change away."""

    snr: Annotated[tuple[Decibels, Decibels], Range, Ordered] = Field(
        (30, 30),
        description="How many dB the noise lies below the speech: one number, or a lowest and a highest.",
    )
    colours: Annotated[list[Annotated[Colour, AnyCase]], OneOrMore] = Field(
        ["white", "pink", "brown"], min_length=1, description="Each recording gets one of these."
    )

    def describe(self) -> str:
        """Say for the method section which noise a recording gets."""
        return f"synthetic noise ({', '.join(self.colours)}) {format_range(*self.snr)} dB below the speech"


class TrainingConditions(Conditions):
    copies: int = Field(1, ge=1, le=20, description="How often each utterance is spliced, each time afresh.")


class Splicing(Section):
    train: Annotated[TrainingConditions | None, Switch] = Field(
        None, description="Also learn from such recordings of the training part, under these conditions."
    )
    tests: dict[Name, Conditions] = Field(
        {},
        description="Also test on such recordings of each test part, under each of these conditions. "
        "Each is scored as a task of its name.",
    )
    pauses: Annotated[tuple[Pause, Pause], Range, Ordered] = Field(
        (0.2, 15),
        description="The shortest and longest pause in seconds, drawn evenly on a logarithmic scale.",
    )
    no_pause: float = Field(
        0.25, ge=0, le=1, description="The share of utterances that follow without a pause."
    )
    same_emotion: float = Field(
        0.5, ge=0, le=1, description="The share of utterances that keep the emotion of the one before."
    )
    utterances: int = Field(6, ge=1, le=100, description="In one recording, at most.")

    def describe(self) -> str:
        """Say for the method section which further recordings are spliced, if any are."""
        if not self.train and not self.tests:
            return ""
        return join_sentences(
            f"Further recordings were spliced from up to {self.utterances} utterances of one speaker, with "
            f"pauses of {format_range(*self.pauses)} s. Of the utterances, {100 * self.no_pause:g} % "
            f"followed without a pause, and {100 * self.same_emotion:g} % kept the emotion of the one "
            "before.",
            self.train
            and f"Each training utterance was in {format_count(self.train.copies, 'such recording')}, under "
            f"{self.train.describe()}.",
            *(
                f"The task {name} tested such recordings under {noise.describe()}."
                for name, noise in self.tests.items()
            ),
        )


TIMES = "times.json"
BLOCK = 0.01  # seconds over which a level is taken, and an edge is faded
SPEECH_RANGE = 35.0  # dB below an utterance's peak, at most, where its speech begins
CLEARANCE = 6.0  # dB above its own background, at least
SHORTEST_SOUND = 3  # blocks; a shorter one is a click


class LabelledSpan(NamedTuple):
    """One labelled stretch of an item."""

    item: int
    span: Span


class Script(NamedTuple):
    """The plan of one spliced recording: its parts, its pauses and the seed of its noise."""

    name: str
    parts: list[LabelledSpan]
    pauses: list[float]  # seconds before each part, and after the last
    seed: int


def splice_with_pauses(
    dataset: Dataset,
    splicing: Splicing,
    conditions: Conditions,
    seed: Sequence[int],
    group_columns: Sequence[str] = (),
) -> tuple[Dataset, list[Ints]]:
    """Splice recordings with pauses and noise, which hold each labelled stretch of the dataset once.

    Return them, and the items that each is made of. They are rendered into the cache. A speaker's recordings
    depend on no other speaker, and their order and pauses not on the `conditions`. Items that differ in one
    of the `group_columns` never share a recording.
    """
    spans, scripts = make_timelines(dataset), []
    for name, items in group_joinable_items(dataset, group_columns).items():
        parts = [
            LabelledSpan(item, span)
            for item in items
            for span in spans[item]
            if span.end - span.start > ROUNDING
        ]
        scripts += _plan_recordings(
            name, parts, splicing, np.random.default_rng([*seed, int(compute_digest(name), 16)])
        )

    def render(folder: Path) -> None:
        def write(number: int) -> list[tuple[float, float]]:
            samples, times = _render(scripts[number], dataset, conditions)
            soundfile.write(folder / f"{number}.wav", samples, dataset.rate, "PCM_16")
            return times

        (folder / TIMES).write_text(json.dumps(map_with_progress("Splicing", write, range(len(scripts)))))

    fingerprint = digest_sources("data/splicing.py", "data/effects.py")
    folder = get_runtime().cache.step(
        "splice", [dataset.speech.key, scripts, conditions], render, fingerprint
    )
    recordings = [
        _describe_recording(script, dataset, Clip(folder / f"{number}.wav"), times)
        for number, (script, times) in enumerate(
            zip(scripts, json.loads((folder / TIMES).read_text()), strict=True)
        )
    ]
    members = [np.unique([part.item for part in script.parts]) for script in scripts]
    return Dataset(
        recordings, survey_clips([recording.clips for recording in recordings], dataset.rate), dataset.rate
    ), members


def find_loud_part(samples: Floats, rate: int) -> slice:
    """Find the samples between the silent ends.

    It goes by level alone, so that the speech detector under test has no say in the truth.
    """
    size = round(BLOCK * rate)
    blocks = samples[: len(samples) // size * size].reshape(-1, size)
    levels = 10 * np.log10(blocks.var(axis=1) + 1e-9)
    # Digital silence is an editor's padding, and says nothing of the background.
    if not len(sounding := levels[levels > -10]):
        return slice(None)
    loud = levels > max(levels.max() - SPEECH_RANGE, np.percentile(sounding, 2) + CLEARANCE)
    ends = np.flatnonzero(np.convolve(loud, np.ones(SHORTEST_SOUND)) == SHORTEST_SOUND) + 1
    return slice((ends[0] - SHORTEST_SOUND) * size, ends[-1] * size) if len(ends) else slice(None)


def _plan_recordings(
    name: str, parts: Sequence[LabelledSpan], splicing: Splicing, random: np.random.Generator
) -> list[Script]:
    pools, scripts = defaultdict(list), []
    for index in random.permutation(len(parts)):
        pools[parts[index].span.label].append(parts[index])
    count = -(-len(parts) // splicing.utterances)
    for number in range(count):
        chosen: list[LabelledSpan] = []
        for _ in parts[number::count]:
            left = [label for label, pool in pools.items() if pool]
            stays = random.random() < splicing.same_emotion
            fitting = [
                label for label in left if not chosen or (label == chosen[-1].span.label) == stays
            ] or left
            sizes = np.array([len(pools[label]) for label in fitting])
            chosen.append(pools[fitting[random.choice(len(sizes), p=sizes / sizes.sum())]].pop())
        shortest, longest_pause = np.log(splicing.pauses)
        pauses = np.exp(random.uniform(shortest, longest_pause, len(chosen) + 1))
        pauses[random.random(len(pauses)) < splicing.no_pause] = 0
        scripts.append(Script(f"{name}_{number:02}", chosen, pauses.tolist(), int(random.integers(2**32))))
    return scripts


def _render(
    script: Script, dataset: Dataset, conditions: Conditions
) -> tuple[Samples, list[tuple[float, float]]]:
    """Render a script's samples, and return them with the start and end of each part."""
    rate, random = dataset.rate, np.random.default_rng(script.seed)
    utterances = [
        _trim_and_fade(audio.load(slice_clips(dataset.speech.clips[item], start, end), rate), rate)
        for item, (start, end, _) in script.parts
    ]
    gaps, lengths = np.rint(np.array(script.pauses) * rate).astype(int), np.array(list(map(len, utterances)))
    ends = np.cumsum(gaps[:-1] + lengths)

    # The mean of the utterances' levels in dB, so that one shout does not bury the others in noise.
    level = np.mean([10 * np.log10(utterance.var() + 1) for utterance in utterances]) - random.uniform(
        *conditions.snr
    )
    colour = conditions.colours[random.integers(len(conditions.colours))]
    wave = 10 ** (level / 20) * coloured_noise(int(ends[-1] + gaps[-1]), rate, colour, random)
    for samples, end in zip(utterances, ends, strict=True):
        wave[end - len(samples) : end] += samples
    wave /= max(1, np.abs(wave).max() / (audio.FULL_SCALE - 1))
    times = zip(((ends - lengths) / rate).tolist(), (ends / rate).tolist(), strict=True)
    return np.rint(wave).astype(np.int16), list(times)


def _trim_and_fade(samples: Samples, rate: int) -> Floats:
    """Cut off the silent ends, and fade both, so that no click marks the edge."""
    wave = samples.astype(np.float32)
    wave = wave[find_loud_part(wave, rate)]
    from_edge = np.minimum(np.arange(len(wave)), np.arange(len(wave))[::-1])
    return np.asarray((wave - wave.mean()) * np.minimum(from_edge / (BLOCK * rate), 1))


def _describe_recording(
    script: Script, dataset: Dataset, clip: Clip, times: Sequence[Sequence[float]]
) -> Utterance:
    items = [dataset.utterances[part.item] for part in script.parts]
    timeline = tuple(
        Span(start, end, part.span.label) for (start, end), part in zip(times, script.parts, strict=True)
    )
    first = items[0]
    bare = Utterance(
        script.name, (clip,), first.speaker, first.origin, find_longest_label(timeline), first.gender
    )
    fields = find_common_fields(items) | PAUSES
    return replace(bare, timeline=timeline, fields=fields, speaker_is_local=first.speaker_is_local)
