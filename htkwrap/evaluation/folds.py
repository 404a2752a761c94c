"""Who trains and who is tested. Utterances that share audio never lie on both sides."""

from typing import NamedTuple

import numpy as np

from htkwrap.arrays import Ints, Mask, Texts
from htkwrap.evaluation.protocols import Protocol


class Fold(NamedTuple):
    name: str
    train: Ints
    test: Ints


def make_folds(
    protocol: Protocol, speakers: Texts, strata: Texts, twins: Ints, held_out: Mask, seed: int
) -> list[Fold]:
    """`held_out` marks the test corpus, which takes part only in a split by corpus."""
    own, random = ~held_out, np.random.default_rng(seed)
    if protocol.split == "corpus":
        tests = {"test_corpus": held_out}
    elif protocol.split == "speaker":
        names = np.unique(speakers[own])
        if protocol.folds and protocol.folds < len(names):
            groups = np.array_split(random.permutation(names), protocol.folds)
            tests = {str(n): own & np.isin(speakers, group) for n, group in enumerate(groups, 1)}
        else:
            tests = {name: own & (speakers == name) for name in names}
    else:
        _, firsts = np.unique(twins[own], return_index=True)
        families, kinds = twins[own][firsts], strata[own][firsts]
        pools = [families[kinds == kind] for kind in np.unique(kinds)]
        tests = {
            str(n + 1): own
            & np.isin(twins, np.concatenate([_drawn(pool, protocol.test, random) for pool in pools]))
            for n in range(protocol.repeats)
        }
    return [
        Fold(name, np.flatnonzero(own & ~np.isin(twins, twins[test])), np.flatnonzero(test))
        for name, test in tests.items()
    ]


def inner_folds(speakers: Texts, twins: Ints, count: int) -> list[Fold]:
    """For choices made inside a training fold: by speaker, or by utterance if there is only one speaker."""
    units = np.unique(speakers, return_inverse=True)[1]
    if not units.any():
        units = np.unique(twins, return_inverse=True)[1]
    tests = [units % count == n for n in range(min(count, units.max() + 1))]
    return [Fold("", np.flatnonzero(~np.isin(twins, twins[test])), np.flatnonzero(test)) for test in tests]


def _drawn(pool: Ints, share: float, random: np.random.Generator) -> Ints:
    return random.permutation(pool)[: min(max(1, round(share * len(pool))), len(pool) - 1)]
