"""A recipe's corpora: read, surveyed, checked and joined."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from htkwrap.data.checks import usable
from htkwrap.data.dataset import Dataset
from htkwrap.data.loading import read_source, surveyed
from htkwrap.data.pooling import Member, pooled
from htkwrap.data.records import Utterance
from htkwrap.data.sources import Corpus
from htkwrap.errors import Findings
from htkwrap.experiments.settings import Common
from htkwrap.timing import Grid

Kind = TypeVar("Kind", bound=Common)


def read_datasets(
    recipe: Kind,
    choose: Callable[[list[Utterance], Corpus], list[Utterance]],
    findings: Findings,
) -> tuple[Kind, dict[str, Dataset]]:
    """The recipe at the rate that its audio allows, and a dataset for each of its sources.

    `choose` makes the experiment's items of an emotional corpus's utterances.
    """
    items = {}
    for key, source in recipe.sources.items():
        utterances = read_source(source, findings, recipe.labelled)
        items[key] = choose(utterances, source) if isinstance(source, Corpus) else utterances

    infos, rate = surveyed(items, recipe.audio.sample_rate, findings)
    if rate < recipe.audio.sample_rate:
        recipe = recipe.model_copy(update={"audio": recipe.audio.model_copy(update={"sample_rate": rate})})
        for conflict, message in recipe.conflicts():
            findings.fault(".".join(conflict), message)
    grids = [Grid(rate), *(extractor.grid(rate) for extractor in recipe.features.values())]
    datasets = {key: usable(items[key], infos[key], grids, recipe.model.states, findings) for key in items}
    return recipe, datasets


def join_corpora(recipe: Common, datasets: Mapping[str, Dataset], findings: Findings) -> Dataset:
    """The items of all corpora in the recipe's order, then those of the test corpora, which are held out."""
    members = [
        Member(key, source, datasets[key], key.startswith("test_corpus"))
        for key, source in recipe.keyed_corpora.items()
    ]
    return pooled(members, findings)


def with_test_corpus(datasets: dict[str, Dataset]) -> Dataset:
    corpus = Corpus(format="csv", path="corpus", same_speakers=False)
    keys = [key for key in ("corpus", "test_corpus") if key in datasets]
    return pooled([Member(key, corpus, datasets[key], key != "corpus") for key in keys], Findings())
