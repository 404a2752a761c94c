"""What a classifier or regressor learns from. A fold is a view of one pool, so folds can share their sums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from htkwrap.classifiers.settings import LEAST_EXAMPLES
from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.evaluation.folds import INNER_FOLDS, inner_folds
from htkwrap.evaluation.tasks import named
from htkwrap.measures.table import Table


@dataclass(frozen=True, eq=False)
class Pool:
    table: Table
    truth: NDArray[Any]  # classes from 0; or the numbers of a regression
    labels: Sequence[Any]  # none for a regression
    people: Ints
    related: Ints
    corpora: Ints
    holds_out_corpora: bool = False  # in inner folds, and not speakers
    shared: dict[str, Any] = field(default_factory=dict)  # what a classifier keeps for the next fold

    @property
    def classes(self) -> int:
        return len(self.labels)

    @cached_property
    def complete(self) -> bool:
        return not np.isnan(self.table.values).any()


@dataclass(frozen=True, eq=False)
class Examples:
    pool: Pool
    rows: Ints
    dev: Ints | None = None  # rows of the pool that judge every choice, in place of inner folds

    @classmethod
    def of(
        cls,
        values: Table | Floats,
        truth: NDArray[Any],
        labels: Sequence[Any],
        people: Texts | None = None,
        related: Ints | None = None,
        corpora: Texts | None = None,
        holds_out_corpora: bool = False,
    ) -> Self:
        """From (examples, measures). Without `people` or `related`, each example stands alone."""
        table, rows = values if isinstance(values, Table) else Table.of(values), np.arange(len(truth))
        speakers, sources = (
            np.zeros_like(rows) if each is None else np.unique(each, return_inverse=True)[1]
            for each in (people, corpora)
        )
        return cls(
            Pool(
                table,
                truth,
                labels,
                speakers,
                rows if related is None else related,
                sources,
                holds_out_corpora,
            ),
            rows,
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def values(self) -> Any:
        return self.pool.table.rows(self.rows)

    @cached_property
    def truth(self) -> NDArray[Any]:
        return self.pool.truth[self.rows]

    @property
    def answers(self) -> NDArray[Any]:
        """The truth as the user gave it."""
        return named(self.pool.labels, self.truth)

    @property
    def people(self) -> Ints:
        return self.pool.people[self.rows]

    @property
    def corpora(self) -> Ints:
        return self.pool.corpora[self.rows]

    @property
    def by_corpus(self) -> bool:
        return self.pool.holds_out_corpora and len(set(self.corpora.tolist())) > 1

    @property
    def table(self) -> Table:
        """The whole pool's."""
        return self.pool.table

    @property
    def classes(self) -> int:
        return self.pool.classes

    @property
    def trainable(self) -> bool:
        """Whether there are enough of each class."""
        sizes = np.bincount(self.truth, minlength=self.classes) if self.classes else [len(self)]
        return bool(min(sizes) >= LEAST_EXAMPLES)

    @property
    def with_dev(self) -> Self:
        """The dev rows after the others."""
        return self if self.dev is None else type(self)(self.pool, np.r_[self.rows, self.dev])

    def take(self, which: Ints | Mask) -> Self:
        return replace(self, rows=self.rows[which])

    def only(self, columns: Ints) -> Self:
        """With some of the measures."""
        if np.array_equal(columns, np.arange(len(self.table.columns))):
            return self
        return replace(self, pool=replace(self.pool, table=self.table.only(columns), shared={}))

    def seen_as(self, table: Table) -> Self:
        """With other numbers, of which `table` has a row for each of `with_dev`."""
        pool, rows = self.pool, self.with_dev.rows
        own, dev = np.split(np.arange(len(rows)), [len(self)])
        columns = {name: getattr(pool, name)[rows] for name in ("truth", "people", "related", "corpora")}
        return type(self)(replace(pool, table=table, shared={}, **columns), own, dev)

    def regrouped(self, classes: Ints) -> Self:
        """With each class renumbered. Those that become -1 are left out."""
        truth = np.append(classes, -1)[self.pool.truth]
        labels = [self.pool.labels[classes.tolist().index(number)] for number in range(classes.max() + 1)]
        dev = None if self.dev is None else self.dev[truth[self.dev] >= 0]
        pool = replace(self.pool, truth=truth, labels=labels, shared={})
        return type(self)(pool, self.rows[truth[self.rows] >= 0], dev)

    def folds(self, count: int = INNER_FOLDS) -> Iterator[tuple[Self, Self]]:
        """The training and test part of each inner fold that can be trained."""
        if self.dev is not None and len(self.dev):
            yield replace(self, dev=None), type(self)(self.pool, self.dev)
            return
        units, count = (self.corpora, len(self)) if self.by_corpus else (self.people, count)
        for fold in inner_folds(units, self.pool.related[self.rows], count):
            if (train := self.take(fold.train)).trainable:
                yield train, self.take(fold.test)


def balancing(truth: Ints) -> Floats:
    """A weight for each example that makes the classes count equally; 1 on average."""
    counts = np.bincount(truth)
    return np.asarray(len(truth) / (np.count_nonzero(counts) * counts[truth]))
