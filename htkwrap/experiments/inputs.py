"""A recipe's corpora: read, surveyed and checked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from htkwrap.data.checks import common_rate, usable
from htkwrap.data.dataset import Dataset
from htkwrap.data.reading import read_corpus
from htkwrap.data.records import Utterance
from htkwrap.data.sources import Corpus, Source
from htkwrap.data.survey import Look, survey
from htkwrap.data.synthesis import SYNTHETIC
from htkwrap.errors import Findings
from htkwrap.experiments.neutral.settings import NeutralRecipe
from htkwrap.experiments.sequence.settings import SequenceRecipe
from htkwrap.runtime.context import current
from htkwrap.timing import Grid

Kind = TypeVar("Kind", NeutralRecipe, SequenceRecipe)
TEST_PREFIX = "test:"


def read_datasets(
    recipe: Kind,
    choose: Callable[[list[Utterance], Corpus], list[Utterance]],
    findings: Findings,
) -> tuple[Kind, dict[str, Dataset]]:
    """The recipe at the rate that its audio allows, and a dataset for each of its sources.

    `choose` makes the experiment's items of an emotional corpus's utterances.
    """

    def looks_at(utterances: Sequence[Utterance], rate: int) -> list[Look]:
        clips = [utterance.clips[0] for utterance in utterances]
        return survey(clips, rate, current().cache, current().workers) if clips else []

    items = {}
    for key, source in recipe.sources.items():
        utterances = read_corpus(source, _folder_of(source), findings)
        items[key] = choose(utterances, source) if isinstance(source, Corpus) else utterances

    looks = {key: looks_at(utterances, recipe.audio.sample_rate) for key, utterances in items.items()}
    rate: int = min(common_rate(items[key], looks[key], recipe.audio.sample_rate, findings) for key in items)
    if rate < recipe.audio.sample_rate:
        recipe = recipe.model_copy(update={"audio": recipe.audio.model_copy(update={"sample_rate": rate})})
        looks = {key: looks_at(utterances, rate) for key, utterances in items.items()}
        for conflict, message in recipe.conflicts():
            findings.fault(".".join(conflict), message)
    grids = [Grid(rate), *(coding.grid(rate) for coding in recipe.features.values())]
    return recipe, {
        key: usable(items[key], looks[key], grids, recipe.model.states, findings) for key in items
    }


def _folder_of(source: Source) -> Path:
    """The demos' corpora are synthesised into the cache."""
    if source.path in SYNTHETIC:
        return current().cache.step("synthesis", source.path, SYNTHETIC[source.path])
    return Path(source.path)


def with_test_corpus(datasets: dict[str, Dataset]) -> Dataset:
    """The corpus, then the test corpus, which is held out and whose ids and speakers are its own."""
    corpus = datasets["corpus"]
    test = datasets.get("test_corpus", Dataset([], [], corpus.rate))
    own = [replace(each, held_out=False) if each.held_out else each for each in corpus.utterances]
    others = [
        replace(each, id=TEST_PREFIX + each.id, speaker=TEST_PREFIX + each.speaker, held_out=True)
        for each in test.utterances
    ]
    return Dataset([*own, *others], [*corpus.looks, *test.looks], corpus.rate)
