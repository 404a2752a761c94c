"""What some measures need besides the audio: transcripts, and the user's own table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from htkwrap.arrays import Ints
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.files import noting
from htkwrap.corpora.labels import phone_name
from htkwrap.corpora.tables.measures import giveaways
from htkwrap.errors import Findings, InputError
from htkwrap.recipes.utterance.reference import all_mapped, spoken_words
from htkwrap.recipes.utterance.settings import UtteranceRecipe

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SideInputs:
    spoken: dict[str, list[int]] | None  # the phone classes that each id should have
    table: "pd.DataFrame | None"  # by id

    @property
    def key(self) -> object:
        return [self.spoken, None if self.table is None else [list(self.table), self.table.to_numpy()]]


def read_side_inputs(
    recipe: UtteranceRecipe, datasets: Mapping[str, Dataset], corpus: Dataset, findings: Findings
) -> SideInputs:
    """`corpus` is the recipe's `datasets`, joined."""
    members = [(source, datasets[key]) for key, source in recipe.keyed_corpora.items()]
    spoken = table = None
    if "phone_accuracy" in recipe.used_measures:
        with noting(findings):
            for source, dataset in members:
                if not source.dictionary and not any(utterance.phones for utterance in dataset.utterances):
                    raise InputError(
                        "measures: phone_accuracy needs corpus.phones, or transcripts and corpus.dictionary"
                    )
            phones = [
                [phone_name(phone) for word in words for phone in word[0]]
                for source, dataset in members
                for words in spoken_words(dataset, source, findings)
            ]
            if all_mapped(recipe.reference, zip(corpus.column("origin"), phones, strict=True), findings):
                numbers, ids = recipe.reference.numbers, corpus.column("id")
                spoken = {
                    name: [numbers[phone] for phone in own] for name, own in zip(ids, phones, strict=True)
                }
    if "table" in recipe.used_measures:
        import pandas as pd

        from htkwrap.corpora.tables.measures import read_measures

        with noting(findings):
            read = [
                read_measures(source, dataset.utterances, findings, recipe.target_columns)
                for source, dataset in members
            ]
            tables = [pd.DataFrame(values, columns=names) for names, values in read]
            if any(list(each) != list(tables[0]) for each in tables):
                raise InputError("table: each corpus's table needs the same columns")
            table = pd.concat(tables).set_axis(corpus.column("id"))
            parts = np.split(np.arange(len(corpus)), np.cumsum(list(map(len, tables)))[:-1])
            table = _without_giveaways(table, corpus, parts, recipe.target_columns, findings)
    return SideInputs(spoken, table)


def _without_giveaways(
    table: "pd.DataFrame", corpus: Dataset, parts: Sequence[Ints], targets: Sequence[str], findings: Findings
) -> "pd.DataFrame":
    """`parts` are the items of each pooled corpus, since each may code its labels in its own way."""
    restating, doubtful = dict[str, str](), dict[str, str]()
    for items in parts if len(parts) == 1 else [*parts, np.arange(len(corpus))]:
        columns = {name: table[name].to_numpy()[items] for name in table.columns}
        truths = {name: corpus.numbers(name)[items] for name in targets}
        sure, unsure = giveaways(columns, corpus.column("emotion")[items].tolist(), truths)
        restating, doubtful = restating | sure, doubtful | unsure
    if len(restating) == len(table.columns):
        raise InputError(
            f"table: no measure is left, since each column restates an answer: {_listed(restating)}."
        )
    if restating:
        findings.notice(
            "table", f"these columns restate an answer, and are no measures: {_listed(restating)}."
        )
    if doubtful := {name: answer for name, answer in doubtful.items() if name not in restating}:
        findings.notice(
            "table",
            f"these measures follow an answer closely: {_listed(doubtful)}. "
            "Remove any that does not come from the audio alone, or the score is too high.",
        )
    return table.drop(columns=list(restating))


def _listed(answers: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({answer})" for name, answer in answers.items())
