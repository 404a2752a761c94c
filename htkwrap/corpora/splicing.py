"""Recordings like an interview's, spliced from one speaker's utterances with pauses and a noise floor."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import soundfile
from pydantic import Field

from htkwrap import audio
from htkwrap.arrays import Floats, Ints
from htkwrap.audio import Clip
from htkwrap.audio.effects import Colour, coloured_noise
from htkwrap.corpora.augmentation import Decibels, Ordered, Range, Switch
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.joining import by_speaker, common_fields
from htkwrap.corpora.labels import longest
from htkwrap.corpora.turns import PAUSES, ROUNDING, clips_within, surveyed, timelines
from htkwrap.corpora.utterance import Utterance
from htkwrap.runtime.context import current, each_of
from htkwrap.runtime.digests import digest, source_digest
from htkwrap.settings import AnyCase, Name, OneOrMore, Section
from htkwrap.timing import Span

Pause = Annotated[float, Field(ge=0.01, le=60)]


class Conditions(Section):
    """One noise runs under a whole recording, its pauses included, so that no edge gives a change away."""

    snr: Annotated[tuple[Decibels, Decibels], Range, Ordered] = Field(
        (30, 30),
        description="How many dB the noise lies below the speech: one number, or a lowest and a highest.",
    )
    colours: Annotated[list[Annotated[Colour, AnyCase]], OneOrMore] = Field(
        ["white", "pink", "brown"], min_length=1, description="Each recording gets one of these."
    )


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


TIMES = "times.json"
BLOCK = 0.01  # seconds over which a level is taken, and an edge is faded
SPEECH_RANGE = 35.0  # dB below an utterance's peak, at most, where its speech begins
CLEARANCE = 6.0  # dB above its own background, at least
SHORTEST_SOUND = 3  # blocks; a shorter one is a click


class Stretch(NamedTuple):
    """One labelled stretch of an item."""

    item: int
    span: Span


class Script(NamedTuple):
    """What one recording holds."""

    name: str
    parts: list[Stretch]
    pauses: list[float]  # seconds before each part, and after the last
    seed: int


def with_pauses(
    dataset: Dataset,
    splicing: Splicing,
    conditions: Conditions,
    seed: Sequence[int],
    apart: Sequence[str] = (),
) -> tuple[Dataset, list[Ints]]:
    """Recordings that hold each labelled stretch of the dataset once, and the items that each is made of.

    They are rendered into the cache. A speaker's recordings depend on no other speaker, and their order and
    pauses not on the `conditions`. Items that differ in a column of `apart` never share a recording.
    """
    spans, scripts = timelines(dataset), []
    for name, items in by_speaker(dataset, apart).items():
        parts = [
            Stretch(item, span) for item in items for span in spans[item] if span.end - span.start > ROUNDING
        ]
        scripts += _scripts(name, parts, splicing, np.random.default_rng([*seed, int(digest(name), 16)]))

    def render(folder: Path) -> None:
        def write(number: int) -> list[tuple[float, float]]:
            samples, times = _rendered(scripts[number], dataset, conditions)
            soundfile.write(folder / f"{number}.wav", samples, dataset.rate, "PCM_16")
            return times

        (folder / TIMES).write_text(json.dumps(each_of("Splicing", write, range(len(scripts)))))

    fingerprint = source_digest("corpora/splicing.py", "audio/effects.py")
    folder = current().cache.step("splice", [dataset.speech.key, scripts, conditions], render, fingerprint)
    recordings = [
        _recording(script, dataset, Clip(folder / f"{number}.wav"), times)
        for number, (script, times) in enumerate(
            zip(scripts, json.loads((folder / TIMES).read_text()), strict=True)
        )
    ]
    members = [np.unique([part.item for part in script.parts]) for script in scripts]
    return Dataset(
        recordings, surveyed([each.clips for each in recordings], dataset.rate), dataset.rate
    ), members


def speech_bounds(samples: Floats, rate: int) -> slice:
    """Without the silence at either end, by level alone: the detector under test has no say in the truth."""
    size = round(BLOCK * rate)
    blocks = samples[: len(samples) // size * size].reshape(-1, size)
    levels = 10 * np.log10(blocks.var(axis=1) + 1e-9)
    # Digital silence is an editor's padding, and says nothing of the background.
    if not len(sounding := levels[levels > -10]):
        return slice(None)
    loud = levels > max(levels.max() - SPEECH_RANGE, np.percentile(sounding, 2) + CLEARANCE)
    ends = np.flatnonzero(np.convolve(loud, np.ones(SHORTEST_SOUND)) == SHORTEST_SOUND) + 1
    return slice((ends[0] - SHORTEST_SOUND) * size, ends[-1] * size) if len(ends) else slice(None)


def _scripts(
    name: str, parts: Sequence[Stretch], splicing: Splicing, random: np.random.Generator
) -> list[Script]:
    pools, scripts = defaultdict(list), []
    for index in random.permutation(len(parts)):
        pools[parts[index].span.label].append(parts[index])
    count = -(-len(parts) // splicing.utterances)
    for number in range(count):
        chosen: list[Stretch] = []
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


def _rendered(
    script: Script, dataset: Dataset, conditions: Conditions
) -> tuple[audio.Samples, list[tuple[float, float]]]:
    """The samples, and when each part starts and ends."""
    rate, random = dataset.rate, np.random.default_rng(script.seed)
    utterances = [
        _trimmed(audio.load(clips_within(dataset.speech.clips[item], start, end), rate), rate)
        for item, (start, end, _) in script.parts
    ]
    gaps, lengths = np.rint(np.array(script.pauses) * rate).astype(int), np.array(list(map(len, utterances)))
    ends = np.cumsum(gaps[:-1] + lengths)

    # The mean of the utterances' levels in dB, so that one shout does not bury the others in noise.
    level = np.mean([10 * np.log10(each.var() + 1) for each in utterances]) - random.uniform(*conditions.snr)
    colour = conditions.colours[random.integers(len(conditions.colours))]
    wave = 10 ** (level / 20) * coloured_noise(int(ends[-1] + gaps[-1]), rate, colour, random)
    for samples, end in zip(utterances, ends, strict=True):
        wave[end - len(samples) : end] += samples
    wave /= max(1, np.abs(wave).max() / (audio.FULL_SCALE - 1))
    times = zip(((ends - lengths) / rate).tolist(), (ends / rate).tolist(), strict=True)
    return np.rint(wave).astype(np.int16), list(times)


def _trimmed(samples: audio.Samples, rate: int) -> Floats:
    """Faded at both ends, so that no click marks the edge."""
    wave = samples.astype(np.float32)
    wave = wave[speech_bounds(wave, rate)]
    from_edge = np.minimum(np.arange(len(wave)), np.arange(len(wave))[::-1])
    return np.asarray((wave - wave.mean()) * np.minimum(from_edge / (BLOCK * rate), 1))


def _recording(script: Script, dataset: Dataset, clip: Clip, times: Sequence[Sequence[float]]) -> Utterance:
    items = [dataset.utterances[part.item] for part in script.parts]
    timeline = tuple(
        Span(start, end, part.span.label) for (start, end), part in zip(times, script.parts, strict=True)
    )
    first = items[0]
    bare = Utterance(script.name, (clip,), first.speaker, first.origin, longest(timeline), first.gender)
    fields = common_fields(items) | PAUSES
    return replace(bare, timeline=timeline, fields=fields, speaker_is_local=first.speaker_is_local)
