"""Reads and joins a recipe's corpora, and checks that its folds can be trained on them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np

from htkwrap.core.arrays import Ints
from htkwrap.core.errors import Findings, InputError
from htkwrap.core.timing import Grid
from htkwrap.data.augmentation import read_noise_files
from htkwrap.data.dataset import Dataset, drop_tested_audio, keep_usable
from htkwrap.data.files import collect_faults
from htkwrap.data.pooling import Member, check_spellings, pool_members
from htkwrap.data.reading import check_audio, read_source
from htkwrap.data.sources import Corpus
from htkwrap.data.utterance import Utterance
from htkwrap.evaluation.folds import Fold, plan_folds
from htkwrap.htk.macros import MAX_NUMBERS
from htkwrap.recipes.settings import BaseRecipe

Kind = TypeVar("Kind", bound=BaseRecipe)
NAMED_AT_MOST = 10

MAX_CLASSES = 100


def read_datasets(
    recipe: Kind,
    choose: Callable[[list[Utterance], Corpus], list[Utterance]],
    findings: Findings,
    only: Collection[str] | None = None,
    calls: bool = False,
) -> tuple[Kind, dict[str, Dataset]]:
    """Read a dataset for each of a recipe's sources, or `only` some.

    Also return the recipe at the audio's rate.

    `choose` makes the experiment's items of an emotional corpus's utterances. `calls` is as for
    `check_audio`.
    """
    items = {}
    for key, source in recipe.sources.items():
        if only is not None and key not in only:
            continue
        items[key] = read_source(source, findings, recipe.labelled)
        if isinstance(source, Corpus):
            items[key] = choose(items[key], source)

    infos, rate = check_audio(items, recipe.audio.sample_rate, findings, calls)
    if rate < recipe.audio.sample_rate:
        recipe = recipe.with_rate(rate)
        for conflict, message in recipe.find_conflicts():
            findings.add_fault(".".join(conflict), message)
    grids = [Grid(rate), *(extractor.grid(rate) for extractor in recipe.features.values())]
    datasets = {
        key: keep_usable(items[key], infos[key], grids, recipe.model.states, findings) for key in items
    }
    for key in datasets.keys() - recipe.keyed_corpora.keys():
        corpora = [datasets[corpus_key] for corpus_key in recipe.keyed_corpora if corpus_key in datasets]
        datasets[key] = drop_tested_audio(key, datasets[key], corpora, findings)
    if recipe.augment:
        with collect_faults(findings):
            read_noise_files(recipe.augment, rate)
    return recipe, datasets


def join_corpora(recipe: BaseRecipe, datasets: Mapping[str, Dataset], findings: Findings) -> Dataset:
    """Join all corpora in the recipe's order, and then the test corpora, which are held out."""
    members = [
        Member(key, source, datasets[key], key.startswith("test_corpus"))
        for key, source in recipe.keyed_corpora.items()
    ]
    corpus = pool_members(members, findings)
    if len(members) > 1 and not hasattr(recipe, "tasks"):  # or else each task says what its classes are
        check_spellings(corpus, findings)
    _notice_related(corpus, findings)
    for name in recipe.report_by:
        try:
            corpus.column(name)
        except InputError as error:
            findings.add_fault("report_by", str(error))
    return corpus


def _notice_related(corpus: Dataset, findings: Findings) -> None:
    """Tell the user of items that share audio. The first few are named, since a duplicate may be a slip."""
    later = np.flatnonzero(corpus.related != np.arange(len(corpus)))
    for item in later[:NAMED_AT_MOST].tolist():
        partners = np.flatnonzero(corpus.sharing.find_touching(np.arange(len(corpus)) == item))
        partner = int(partners[partners != item][0])
        utterance, other = corpus.utterances[item], corpus.utterances[partner]
        if corpus.contents[item] == corpus.contents[partner]:
            unlike = "" if other.emotion == utterance.emotion else ", yet labelled otherwise"
            relation = f"is a duplicate of {other.id}{unlike}"
        else:
            relation = f"overlaps, or is an altered copy of, {other.id}"
        findings.add_notice(
            utterance.origin, f"{utterance.id} {relation}. The two never lie on both sides of a split."
        )
    if len(later) > NAMED_AT_MOST:
        findings.add_notice(
            "corpus",
            f"{len(later) - NAMED_AT_MOST} more items share audio with others, and are treated alike.",
        )


def plan_protocols(
    recipe: BaseRecipe, corpus: Dataset, findings: Findings, stratify: bool = True, of: str = ""
) -> dict[str, list[Fold]]:
    """Make the folds of each protocol. One that cannot be run is a fault, and is left out."""
    plans = {}
    for name, protocol in recipe.protocols.items():
        if unused := protocol.list_unused_keys():
            findings.add_notice(
                f"protocols.{name}", f"a split by {protocol.split} has no use for {', '.join(unused)}."
            )
        try:
            plans[name] = plan_folds(
                protocol, corpus, recipe.seed, findings, neutral=recipe.neutral, stratify=stratify, name=name
            )
        except InputError as error:
            findings.add_fault(f"protocols.{name}", f"{error}{of}")
    return plans


def check_classes(
    where: str,
    labels: Sequence[str],
    examples: Ints,
    least: int,
    folds: Mapping[str, list[Fold]],
    findings: Findings,
) -> None:
    """Record a fault for each class of which a fold has fewer than `least` training examples.

    `examples` is (utterances, labels): how many of each label each utterance gives.
    """
    for protocol, protocol_folds in folds.items():
        counts = np.array([examples[fold.train].sum(axis=0) for fold in protocol_folds])
        for label, column in zip(labels, counts.T, strict=True):
            if column.min() < least:
                findings.add_fault(
                    where,
                    f"the class '{label}' is too small: "
                    f"fold {protocol_folds[column.argmin()].name} of {protocol} leaves "
                    f"{column.min()} to train on, and needs {least}. Leave it out, or merge it with another.",
                )


def check_size(recipe: BaseRecipe, models: int, findings: Findings, projection: int | None = None) -> None:
    """Record a fault if so many HMMs would have more numbers than a macro file may hold."""
    dimensions = sum(
        getattr(feature, "dimensions", None) or feature.width for feature in recipe.features.values()
    )
    means = models * recipe.model.states * recipe.model.mixtures * (projection or dimensions)
    if means > MAX_NUMBERS:
        findings.add_fault(
            "model", f"{models} such models have {means:,} means, and the limit is {MAX_NUMBERS:,}"
        )


def check_class_count(labels: Sequence[str], where: str, findings: Findings) -> None:
    """Stop at once if there are too many classes, since the other checks grow with their number."""
    if len(labels) > MAX_CLASSES:
        findings.add_fault(
            where, f"{len(labels)} different labels, such as '{labels[0]}'; the limit is {MAX_CLASSES}"
        )
        findings.stop_on_faults()
