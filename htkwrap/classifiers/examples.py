"""The examples from which a classifier or regressor learns.

All folds of an experiment are views of one `Pool`, so they can share sums that are costly to compute.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from htkwrap.classifiers.predictors import Predictor
from htkwrap.classifiers.settings import LEAST_EXAMPLES
from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.evaluation.folds import INNER_FOLDS, make_inner_folds
from htkwrap.evaluation.tasks import name_classes
from htkwrap.measures.table import Table

NEVER_DRAWN = 0.5  # what a class that a random sample lacks counts for, in examples


@dataclass(frozen=True, eq=False)
class Pool:
    """Holds the measures and the truth of all examples, of which each fold takes some rows."""

    table: Table
    truth: NDArray[Any]  # classes from 0; or the numbers of a regression
    labels: Sequence[Any]  # none for a regression
    people: Ints  # each example's speaker
    related: Ints  # examples with the same number share audio, and stay on one side of a split
    corpora: Ints  # each example's corpus
    holds_out_corpora: bool = False  # in inner folds, and not speakers
    drawn: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the rows that are a random sample
    least_of_class: int = LEAST_EXAMPLES  # to train on; a saved model already knows its classes
    shared: dict[str, Any] = field(default_factory=dict)  # what a classifier keeps for the next fold

    @property
    def classes(self) -> int:
        """The number of classes; 0 for a regression."""
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Examples:
    """Some rows of a pool, such as the training part of one fold."""

    pool: Pool
    rows: Ints
    dev: Ints | None = None  # rows of the pool that judge every choice, in place of inner folds

    @classmethod
    def from_arrays(
        cls,
        values: Table | Floats,
        truth: NDArray[Any],
        labels: Sequence[Any],
        people: Texts | None = None,
        related: Ints | None = None,
        corpora: Texts | None = None,
        holds_out_corpora: bool = False,
    ) -> Self:
        """Make a new pool from (examples, measures) `values`, and return all its rows.

        `truth` holds positions in `labels`, or for a regression numbers, with no `labels`. `people`,
        `related` and `corpora` say what inner folds keep together. Without them each example is alone.

        >>> examples = Examples.from_arrays(np.zeros((3, 2)), np.array([1, 0, 1]), ["calm", "sad"])
        >>> examples.take(np.array([0, 1])).answers.tolist()
        ['sad', 'calm']
        """
        table, rows = values if isinstance(values, Table) else Table.of(values), np.arange(len(truth))
        speakers, sources = (
            np.zeros_like(rows) if names is None else np.unique(names, return_inverse=True)[1]
            for names in (people, corpora)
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
        return self.pool.table.get_rows(self.rows)

    def compute_scores(self, predictor: Predictor) -> Floats:
        """Apply a predictor to these examples."""
        return self.table.map_rows(predictor.compute_scores, self.rows)

    @cached_property
    def truth(self) -> NDArray[Any]:
        return self.pool.truth[self.rows]

    @property
    def answers(self) -> NDArray[Any]:
        """The truth as the user gave it."""
        return name_classes(self.pool.labels, self.truth)

    @property
    def people(self) -> Ints:
        return self.pool.people[self.rows]

    @property
    def corpora(self) -> Ints:
        return self.pool.corpora[self.rows]

    @property
    def is_drawn(self) -> Mask:
        """Which examples are of a random sample, and so show how frequent each class is."""
        return np.isin(self.rows, self.pool.drawn)

    @property
    def priors(self) -> Floats | None:
        """Each class's share of the drawn examples, or None if there are none."""
        if not self.classes or not self.is_drawn.any():
            return None
        counts = np.bincount(self.truth, self.is_drawn, self.classes).clip(min=NEVER_DRAWN)
        return np.asarray(counts / counts.sum())

    @property
    def by_corpus(self) -> bool:
        """Whether inner folds hold out corpora, and not speakers."""
        return self.pool.holds_out_corpora and len(set(self.corpora.tolist())) > 1

    @property
    def table(self) -> Table:
        """The measures of the whole pool, not only of these rows."""
        return self.pool.table

    @property
    def classes(self) -> int:
        return self.pool.classes

    @property
    def trainable(self) -> bool:
        """Whether there are enough examples of each class to fit a classifier."""
        sizes = np.bincount(self.truth, minlength=self.classes) if self.classes else [len(self)]
        return bool(min(sizes) >= self.pool.least_of_class and len(self) >= LEAST_EXAMPLES)

    @property
    def with_dev(self) -> Self:
        """These examples, followed by the development ones."""
        return self if self.dev is None else type(self)(self.pool, np.r_[self.rows, self.dev])

    def take(self, which: Ints | Mask) -> Self:
        """Return some of the examples, by their positions here."""
        return replace(self, rows=self.rows[which])

    def take_columns(self, columns: Ints) -> Self:
        """Return the same examples with only some of the measures."""
        if np.array_equal(columns, np.arange(len(self.table.columns))):
            return self
        return replace(self, pool=replace(self.pool, table=self.table.take_columns(columns), shared={}))

    def replace_table(self, table: Table) -> Self:
        """Return the same examples with other measures. `table` has a row for each of `with_dev`."""
        pool, rows = self.pool, self.with_dev.rows
        training, dev = np.split(np.arange(len(rows)), [len(self)])
        columns = {name: getattr(pool, name)[rows] for name in ("truth", "people", "related", "corpora")}
        drawn = np.flatnonzero(self.with_dev.is_drawn)
        return type(self)(replace(pool, table=table, shared={}, drawn=drawn, **columns), training, dev)

    def renumber_classes(self, classes: Ints) -> Self:
        """Renumber each class as `classes` says, and leave out the examples of those that become -1."""
        truth = np.append(classes, -1)[self.pool.truth]
        labels = [self.pool.labels[classes.tolist().index(number)] for number in range(classes.max() + 1)]
        dev = None if self.dev is None else self.dev[truth[self.dev] >= 0]
        pool = replace(self.pool, truth=truth, labels=labels, shared={})
        return type(self)(pool, self.rows[truth[self.rows] >= 0], dev)

    def split_inner_folds(self, count: int = INNER_FOLDS) -> Iterator[tuple[Self, Self]]:
        """Yield the training and the test part of each inner fold that can be trained.

        A `dev` part is the only fold. Otherwise each corpus is one, if the pool holds corpora out. Otherwise
        there are `count` folds of speakers or, if there are too few speakers, of related items.
        """
        if self.dev is not None and len(self.dev):
            yield replace(self, dev=None), type(self)(self.pool, self.dev)
            return
        units, count = (self.corpora, len(self)) if self.by_corpus else (self.people, count)
        for fold in make_inner_folds(units, self.pool.related[self.rows], count):
            if (train := self.take(fold.train)).trainable:
                yield train, self.take(fold.test)


def balance_classes(truth: Ints) -> Floats:
    """Weigh each example so that the classes count equally. The weights are 1 on average.

    >>> balance_classes(np.array([0, 0, 0, 1])).round(2).tolist()
    [0.67, 0.67, 0.67, 2.0]
    """
    counts = np.bincount(truth)
    return np.asarray(len(truth) / (np.count_nonzero(counts) * counts[truth]))
