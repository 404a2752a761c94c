"""What some measures need besides the audio: transcripts, and the user's own table."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from htkwrap.data.dataset import Dataset
from htkwrap.data.files import noting
from htkwrap.data.labels import phone_name
from htkwrap.data.measure_table import read_measures
from htkwrap.data.sources import Corpus
from htkwrap.errors import Findings, InputError
from htkwrap.experiments.neutral.phones import all_mapped, class_numbers
from htkwrap.experiments.neutral.settings import NeutralRecipe
from htkwrap.formats.dictionary import read_dictionary, words_of
from htkwrap.measures.table import Column, Table
from htkwrap.models import Segments

NOT_FROM_AUDIO = ("phone_accuracy", "table")


@dataclass(frozen=True)
class Given:
    spoken: Segments | None = None  # the broad classes that each utterance should have
    table: Table | None = None


def read_given(recipe: NeutralRecipe, datasets: Mapping[str, Dataset], findings: Findings) -> Given:
    corpora = [(getattr(recipe, key), datasets[key]) for key in ("corpus", "test_corpus") if key in datasets]
    spoken = table = None
    if "phone_accuracy" in recipe.measures:
        with noting(findings):
            phones = [each for corpus, dataset in corpora for each in _phones(corpus, dataset, findings)]
            if all_mapped(recipe.reference, phones, findings):
                numbers = class_numbers(recipe.reference)
                rows = [
                    (index, 0, 0, numbers[phone]) for index, (_, own) in enumerate(phones) for phone in own
                ]
                spoken = Segments.from_rows(rows)
    if "table" in recipe.measures:
        with noting(findings):
            tables = [_table(corpus, dataset, findings) for corpus, dataset in corpora]
            if tables[0].columns != tables[-1].columns:
                raise InputError("test_corpus.table: its columns are not those of corpus.table")
            table = Table(tables[0].columns, np.concatenate([each.values for each in tables]))
    return Given(spoken, table)


def _phones(corpus: Corpus, dataset: Dataset, findings: Findings) -> list[tuple[str, list[str]]]:
    if not corpus.dictionary and not any(utterance.phones for utterance in dataset.utterances):
        raise InputError("measures: phone_accuracy needs corpus.phones, or transcripts and corpus.dictionary")
    dictionary = read_dictionary(Path(corpus.dictionary), corpus.encoding) if corpus.dictionary else {}
    spoken, unknown = [], dict[str, str]()
    for utterance in dataset.utterances:
        words = [] if utterance.phones else words_of(utterance.text)
        if not words and not utterance.phones:
            findings.fault(utterance.origin, "phone_accuracy needs its phones or its text")
        unknown |= {word: utterance.origin for word in words if word not in dictionary}
        phones = [phone_name(phone) for word in words for phone in dictionary.get(word, [])]
        spoken.append((utterance.origin, phones or [span.label for span in utterance.phones]))
    for word, origin in unknown.items():
        findings.fault(origin, f"the word '{word}' is not in {corpus.dictionary or 'any corpus.dictionary'}")
    return spoken


def _table(corpus: Corpus, dataset: Dataset, findings: Findings) -> Table:
    names, values = read_measures(corpus, dataset.utterances, findings)
    return Table([Column(f"table.{name}", "table") for name in names], values)
