"""A protocol's folds, checked, with every item accounted for; and the same as a scikit-learn splitter."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.arrays import Ints
from htkwrap.corpora.dataset import Dataset, check_dataset
from htkwrap.errors import Findings, InputError
from htkwrap.evaluation.folds import Fold, are_ravdess_actors, make_folds, part_of
from htkwrap.evaluation.protocols import Protocol

USUAL_COUNT = 2  # of neutral items that enrol a speaker


def plan_folds(
    protocol: Protocol,
    corpus: Dataset,
    seed: int,
    findings: Findings,
    classes: ArrayLike | None = None,
    *,
    neutral: str = "neutral",
    stratify: bool = True,
    name: str = "",
) -> list[Fold]:
    """Make a protocol's folds. A split that cannot be made is an InputError, and omissions go to `findings`.

    A random split keeps the share of each emotion, so that all tasks which group emotions test the same
    items. It also keeps the share of any other `classes`. Speakers are enrolled with their `neutral` speech.
    Messages call the protocol by its `name`.
    """
    name = name or protocol.split
    emotions = corpus.column("emotion") if stratify else np.full(len(corpus), "", object)
    strata = emotions if classes is None else emotions + "\0" + np.asarray(classes).astype(str).astype(object)
    if protocol.split == "corpus" and not corpus.held_out.any():
        raise InputError(
            'To test each pooled corpus in turn, use split="group", by="corpus"; or split="matrix".'
        )
    folds = make_folds(protocol, corpus, strata, seed)
    _check_folds(protocol, corpus, folds)
    _note_unused(name, protocol, corpus, folds, findings)
    if not protocol.enrol:
        return folds
    return _without_enrolment(
        name, folds, corpus, choose_enrolment(corpus, neutral, protocol.enrol, seed), findings
    )


def make_protocol(seed: object, keys: Mapping[str, Any]) -> Protocol:
    """Make a protocol of a caller's arguments, and check their seed."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed is {seed!r}: expected a whole number from 0.")
    return Protocol(**{"split": "speaker", **keys})


class Splits:
    """Splits of a Dataset, as in `GridSearchCV(..., cv=Splits("speaker", folds=5))`.

    `keys` are those of a recipe's protocol. A fixed split judges on its dev part, where it has one.
    """

    def __init__(self, split: str = "speaker", seed: int = 0, **keys: Any) -> None:
        self.protocol, self.seed = make_protocol(seed, {"split": split} | keys), int(seed)
        for key in self.protocol.changed("normalise", "enrol", "level_from"):
            raise InputError(f"{key} is no part of a split: give it to cross_validate, or see PerSpeaker.")

    def __repr__(self) -> str:
        keys = self.protocol.model_dump(exclude_unset=True) | {"seed": self.seed}
        return f"Splits({', '.join(f'{key}={value!r}' for key, value in keys.items())})"

    def folds(self, data: Dataset, strata: ArrayLike | None = None) -> list[Fold]:
        """List the folds. A random split keeps the shares of the emotions, and of any classes in `strata`."""
        check_dataset(data)
        classes = None if strata is None or np.asarray(strata).dtype.kind == "f" else strata
        return plan_folds(self.protocol, data, self.seed, Findings(), classes)

    def split(
        self, X: Dataset, y: ArrayLike | None = None, groups: object = None
    ) -> Iterator[tuple[Ints, Ints]]:
        return ((fold.train, fold.dev if len(fold.dev) else fold.test) for fold in self.folds(X, y))

    def get_n_splits(self, X: Dataset, y: ArrayLike | None = None, groups: object = None) -> int:
        return len(self.folds(X, y))


def choose_enrolment(corpus: Dataset, neutral: str, count: int, seed: int) -> Ints:
    """`count` neutral items at random, of each speaker who has so many."""
    candidates = np.random.default_rng(seed).permutation(np.flatnonzero(corpus.column("emotion") == neutral))
    by_speaker: dict[str, list[int]] = {}
    for item in candidates.tolist():
        by_speaker.setdefault(corpus.people[item], []).append(item)
    return np.array(
        sorted(item for own in by_speaker.values() if len(own) >= count for item in own[:count]), int
    )


def _without_enrolment(
    protocol: str, folds: list[Fold], corpus: Dataset, enrolment: Ints, findings: Findings
) -> list[Fold]:
    """The enrolment, and whatever shares audio with it, is neither tested nor trained on."""
    used = np.zeros(len(corpus), bool)
    for fold in folds:
        used[fold.train] = used[fold.test] = used[fold.dev] = True
    if lacking := sorted(set(corpus.people[used]) - set(corpus.people[enrolment])):
        findings.fault(
            f"protocols.{protocol}.enrol",
            f"{len(lacking)} speakers have fewer neutral items than that, such as {lacking[0]}. "
            "Enrol fewer, or exclude those speakers.",
        )
    spent = corpus.sharing.touching(np.isin(np.arange(len(corpus)), enrolment))
    for item in np.flatnonzero(spent & used).tolist():
        findings.exclude(corpus.utterances[item].id, f"from {protocol}: it serves to enrol its speaker")
    return [
        Fold(
            fold.name,
            fold.train[~spent[fold.train]],
            fold.test[~spent[fold.test]],
            fold.dev[~spent[fold.dev]],
            enrolment,
        )
        for fold in folds
    ]


def _check_folds(protocol: Protocol, corpus: Dataset, folds: Sequence[Fold]) -> None:
    if not folds or not all(len(fold.test) for fold in folds):
        copies = len(corpus) - len(set(corpus.related))
        cause = f", since {copies} of {len(corpus)} share audio with others" if copies else ""
        raise InputError(f"too few utterances to test any{cause}")
    unknown = corpus.column("speaker") == ""
    for fold in folds:
        if not len(fold.train):
            raise InputError(
                f"fold {fold.name} has nothing to train on: all else shares audio or speakers with its test"
            )
        if (protocol.normalise or protocol.enrol) and (unknown[fold.train].any() or unknown[fold.test].any()):
            raise InputError(
                f"{'normalise' if protocol.normalise else 'enrol'} needs each item's speaker, and "
                f"{unknown.sum()} have none, such as {corpus.utterances[int(unknown.argmax())].origin}"
            )


def _note_unused(
    name: str, protocol: Protocol, corpus: Dataset, folds: Sequence[Fold], findings: Findings
) -> None:
    """Counts the items that a protocol neither trains on nor tests."""
    where, unused = f"protocols.{name}", ~corpus.held_out
    for fold in folds:
        unused[fold.train] = unused[fold.dev] = unused[fold.test] = False
    for item in np.flatnonzero(unused).tolist():
        utterance = corpus.utterances[item]
        if protocol.column == "speaker" and not utterance.speaker:
            findings.exclude(
                utterance.id, f"from {name}: its speaker is unknown, and may be any of the others"
            )
        else:
            findings.exclude(utterance.id, f"from {name}: it shares audio or its speaker with what is tested")
    if isinstance(protocol.folds, list):
        tests = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=len(corpus))
        if never := np.count_nonzero((tests == 0) & ~corpus.held_out & ~unused):
            findings.notice(where, f"{never} items are in none of its folds, and are only trained on.")
        if again := np.count_nonzero(tests > 1):
            findings.notice(where, f"{again} items are in several of its folds, and are tested in each.")
    if protocol.folds == "emobox" and not are_ravdess_actors(corpus.column("speaker")[~corpus.held_out]):
        findings.notice(
            where,
            f"EmoBox's folds are of RAVDESS's 24 actors, so these speakers get {len(folds)} ordinary ones.",
        )
    if protocol.split == "fixed" and part_of(folds[0].name) == "dev":
        findings.notice(where, "the corpus has no test part, so its dev part is tested, and not tuned on.")
