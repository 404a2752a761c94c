"""Splits a dataset into folds, with every item accounted for. Items that share audio stay on one side."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.core.arrays import Ints, Mask, Texts
from htkwrap.core.errors import Findings, InputError, suggestion
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.duplicates import connected
from htkwrap.data.utterance import plain, usual_spellings
from htkwrap.evaluation.protocols import Protocol

MOST_SPEAKER_FOLDS = 10  # into which a test part is cut, to keep its speakers out of training

PARTS = {
    "train": re.compile(r"train(ing)?|trn|tr"),
    "dev": re.compile(r"dev(el(op(ment)?)?)?|val(id(ation|ate)?)?"),
    "test": re.compile(r"test(ing)?|tst|te|eval(uation)?"),
}
# The actors that each fold tests in EmoBox (Ma and others, Interspeech 2024).
EMOBOX_FOLDS = [
    ["01", "11", "20", "21"],
    ["04", "10", "12", "14"],
    ["08", "09", "19", "23"],
    ["03", "05", "07", "24"],
    ["02", "15", "16", "18"],
    ["06", "13", "17", "22"],
]
INNER_FOLDS = 5  # of a training part, for choosing settings
MOST_GROUPS = 1000
ARROW = " -> "  # in the name of a matrix's fold, between its training and its test corpus
LEAST_RUNS = 20  # into which a chain of overlaps that is the whole corpus is cut, for a random split

USUAL_COUNT = 2  # of neutral items that enrol a speaker


class Division(NamedTuple):
    name: str
    train: Mask
    test: Mask
    dev: Mask | None = None


class Fold(NamedTuple):
    """Positions in a dataset."""

    name: str
    train: Ints
    test: Ints
    dev: Ints = np.zeros(0, np.int64)  # for tuning, where the corpus has such a part
    enrolment: Ints = np.zeros(0, np.int64)  # neutral items that make each speaker known

    def within(self, items: Ints) -> "Fold":
        """A fold of `data.take(items)`, as positions in `data`."""
        return Fold(self.name, items[self.train], items[self.test], items[self.dev])


def make_folds(protocol: Protocol, data: Dataset, strata: Texts, seed: int) -> list[Fold]:
    """A random split keeps the shares of `strata`, (items,). A split that cannot be made is an InputError."""
    proposed = divisions(protocol, data, np.asarray(strata), seed)
    if protocol.keeps_speakers_apart and protocol.column != "speaker":
        proposed = (part for whole in proposed for part in _speakers_apart(whole, data, protocol))
    folds = []
    for name, train, test, dev in proposed:
        # The test part stays whole. Dev loses what shares audio with it, and training what does with either.
        barred = data.sharing.touching(test)
        dev = np.zeros(len(data), bool) if dev is None else dev & ~barred
        if dev.any():
            barred |= data.sharing.touching(dev)
        folds.append(Fold(name, np.flatnonzero(train & ~barred), np.flatnonzero(test), np.flatnonzero(dev)))
    return folds


def final_items(protocols: Mapping[str, Protocol], folds: Mapping[str, list[Fold]], data: Dataset) -> Mask:
    """What the saved model learns from: neither a test corpus nor a fixed split's test part."""
    official = np.zeros(len(data), bool)
    for fold in (fold for name in folds if protocols[name].split == "fixed" for fold in folds[name]):
        official[fold.test] = True
    return np.asarray(~data.held_out & ~data.sharing.touching(official))


def inner_folds(people: Texts, related: Ints, count: int) -> list[Fold]:
    """For choices made inside a training fold: by speaker, or by related items if that cannot be."""
    speakers, groups = (np.unique(each, return_inverse=True)[1] for each in (people, related))

    def by(units: Ints) -> list[Fold]:
        tests = [units % count == number for number in range(min(count, units.max() + 1))]
        return [
            Fold("", np.flatnonzero(~np.isin(groups, groups[test])), np.flatnonzero(test)) for test in tests
        ]

    def is_ample(folds: list[Fold]) -> bool:
        return all(2 * len(fold.train) > len(groups) - len(fold.test) for fold in folds)

    if is_ample(folds := by(speakers)):
        return folds
    # Partners in a dialogue overlap so often that they can only be held out together.
    size = speakers.max() + 1
    circles = connected(
        size + groups.max() + 1, zip(speakers.tolist(), (size + groups).tolist(), strict=True)
    )
    units = np.unique(circles[speakers], return_inverse=True)[1]
    return by(units if units.any() else groups)


def shares_speakers(data: Dataset, folds: Sequence[Fold]) -> bool | None:
    """Whether any fold tests a speaker whom it trains or tunes on. None if unknown speakers leave it open."""
    people = np.unique(data.people, return_inverse=True)[1]
    unknown = data.has_unknown_speaker
    is_open = False
    for fold in folds:
        trained_on = np.concatenate([fold.train, fold.dev])
        if np.isin(people[fold.test], people[trained_on]).any():
            return True
        is_open |= bool(unknown[trained_on].any() or unknown[fold.test].any())
    return None if is_open else False


def _speakers_apart(whole: Division, data: Dataset, protocol: Protocol) -> Iterator[Division]:
    """Tests the speakers who are also in training a few at a time, while training goes without them."""
    speakers = np.unique(data.people, return_inverse=True)[1]
    trained_on = (whole.train if whole.dev is None else whole.train | whole.dev) & ~whole.test
    shared = np.intersect1d(speakers[trained_on], speakers[whole.test])
    if (strangers := whole.test & ~np.isin(speakers, shared)).any():
        yield whole._replace(train=whole.train & ~whole.test, test=strangers)
    count = min(len(shared), MOST_SPEAKER_FOLDS)
    for number in range(count):
        own = np.isin(speakers, shared[number::count])
        # The folds of one cell of a matrix go by the cell's name.
        name = whole.name if protocol.split == "matrix" else f"{whole.name} ({number + 1})"
        dev = None if whole.dev is None else whole.dev & ~own
        yield Division(name, whole.train & ~whole.test & ~own, whole.test & own, dev)


def divisions(protocol: Protocol, data: Dataset, strata: Texts, seed: int) -> Iterator[Division]:
    random = np.random.default_rng(seed)
    match protocol.split:
        case "random":
            return _at_random(protocol, data, strata, random)
        case "speaker" | "group":
            return _by_group(protocol, data, random)
        case "fixed":
            return _fixed(str(protocol.column), data)
        case "corpus":
            return _test_corpora(data)
        case "matrix":
            return _matrix(protocol, data, random)


def _at_random(
    protocol: Protocol, data: Dataset, strata: Texts, random: np.random.Generator
) -> Iterator[Division]:
    own, units = ~data.held_out, _units(data)
    names, firsts = np.unique(units[own], return_index=True)
    kinds = strata[own][firsts]
    pools = [names[kinds == kind] for kind in np.unique(kinds)]
    sizes = [min(max(1, round(protocol.test * len(pool))), len(pool) - 1) for pool in pools]
    for number in range(1, protocol.repeats + 1):
        drawn = [random.permutation(pool)[:size] for pool, size in zip(pools, sizes, strict=True)]
        yield Division(str(number), own, own & np.isin(units, np.concatenate(drawn)))


def _units(data: Dataset) -> Ints:
    """What is drawn as one: related items, or a run of them where they form a long chain of overlaps."""
    units, sharing = data.related.copy(), data.sharing
    groups, sizes = np.unique(units, return_counts=True)
    for group in groups[sizes > len(data) / LEAST_RUNS]:
        members = np.flatnonzero(data.related == group)
        at_once = np.bincount(sharing.pieces[data.related[sharing.items] == group]).max()
        run = max(2 * at_once, len(data) // LEAST_RUNS)
        if len(members) >= 2 * run:
            units[members] = units.max() + 1 + np.arange(len(members)) // run
    return units


def _by_group(protocol: Protocol, data: Dataset, random: np.random.Generator) -> Iterator[Division]:
    column, own = str(protocol.column), ~data.held_out
    if column == "speaker":
        # An unknown speaker may be any of the known ones, and so can lie on neither side.
        values = data.column("speaker")
        own = own & (values != "")
        if not own.any():
            raise InputError(
                "no speaker is known, so none can be held out. Name their column `speaker`, or give its "
                "heading as corpus.columns.speaker; or use a random or fixed split, "
                "whose scores may not hold for new speakers"
            )
    else:
        values = _filled(data, column)
    names = np.unique(values[own])
    if len(names) < 2:
        kinds = "speakers" if column == "speaker" else f"values of {column}"
        raise InputError(f"needs at least two {kinds}, and there is only {', '.join(names)}")

    if column != "speaker" and not protocol.folds and len(names) > MOST_GROUPS:
        raise InputError(
            f"{column} has {len(names)} values, and the limit is {MOST_GROUPS} folds. Set `folds`"
        )

    folds = protocol.folds
    if isinstance(folds, str):
        folds = EMOBOX_FOLDS if are_ravdess_actors(names) else len(EMOBOX_FOLDS)
    if isinstance(folds, list):
        tested = dict(enumerate(_listed(folds, names.tolist(), column, data), 1))
    elif folds and folds < len(names):
        tested = dict(enumerate(np.array_split(random.permutation(len(names)), folds), 1))
    else:
        tested = {name: np.array([place]) for place, name in enumerate(names)}
    places = np.searchsorted(names, values)
    for name, members in tested.items():
        test = own & np.isin(places, members)
        if test.any():
            yield Division(str(name), own, test)


def are_ravdess_actors(speakers: Texts) -> bool:
    return set(map(plain, speakers)) == {plain(actor) for fold in EMOBOX_FOLDS for actor in fold}


def _listed(folds: list[list[str]], names: list[str], column: str, data: Dataset) -> list[Ints]:
    """The places among `names` of those that each fold lists."""
    # A subset, such as one gender's, need not have everyone whom the corpus has.
    everyone = set((data.parent[0] if data.parent else data).column(column)) - {""}
    spelt = {plain(name): name for name in [*sorted(everyone), *names]}
    for name in (name for fold in folds for name in fold if plain(name) not in spelt):
        raise InputError(
            f"its folds list the {column} '{name}', which the corpus lacks. {suggestion(name, everyone)}"
        )
    lists = [[name if name in names else spelt[plain(name)] for name in fold] for fold in folds]
    return [np.flatnonzero(np.isin(names, fold)) for fold in lists]


def _fixed(column: str, data: Dataset) -> Iterator[Division]:
    own, values = ~data.held_out, _filled(data, column)
    parts_of = {value: part_of(value) for value in sorted(set(values[own]))}
    if unknown := [value for value, part in parts_of.items() if not part]:
        raise InputError(
            f"{data.utterances[values.tolist().index(unknown[0])].origin}: {column} is '{unknown[0]}', "
            "where train, dev or test was expected. To test each value in turn, use split: group"
        )
    parts = np.array([parts_of.get(value, "") for value in values])
    train, dev, test = (own & (parts == part) for part in PARTS)
    if not train.any() or not (dev | test).any():
        raise InputError(f"needs a train part and a test part, and {column} has only {', '.join(parts_of)}")
    # Many corpora withhold the labels of their test part.
    if not test.any():
        test, dev = dev, test
    for name in np.unique(values[test]):
        yield Division(name, train, test & (values == name), dev)


def part_of(value: str) -> str:
    """train, dev or test, for `Train`, `valid`, `Test1`, `test_set` and the like; or else blank."""
    word = re.split(r"[^a-z]", plain(re.sub(r"(?<=\w) ", "_", value)))[0].removesuffix("set")
    return next((part for part, spellings in PARTS.items() if spellings.fullmatch(word)), "")


def _test_corpora(data: Dataset) -> Iterator[Division]:
    if not data.held_out.any():
        raise InputError("a split by corpus needs a test corpus")
    corpora = data.corpora
    names = list(dict.fromkeys(corpora[data.held_out]))
    for name in names:
        yield Division(
            name if len(names) > 1 else "test_corpus", ~data.held_out, data.held_out & (corpora == name)
        )


def _matrix(protocol: Protocol, data: Dataset, random: np.random.Generator) -> Iterator[Division]:
    """Within a corpus, speakers are held out, if it knows two. A test corpus is never trained on."""
    corpora = _filled(data, "corpus") if "corpus" in data.column_names else np.full(len(data), "")
    names = list(dict.fromkeys(corpora))
    if len(names) < 2:
        raise InputError("a matrix needs at least two corpora")
    speakers = data.column("speaker")
    for source in dict.fromkeys(corpora[~data.held_out]):
        own = ~data.held_out & (corpora == source)
        for target in names:
            cell, known = f"{source}{ARROW}{target}", own & (speakers != "")
            if target != source:
                yield Division(cell, own, corpora == target)
            elif len(people := np.unique(speakers[known])) > 1:
                count = min(len(people), protocol.folds) if isinstance(protocol.folds, int) else len(people)
                for tested in np.array_split(random.permutation(people), count):
                    yield Division(cell, known, known & np.isin(speakers, tested))


def _filled(data: Dataset, column: str) -> Texts:
    """The column, in one spelling for each value. It may be blank only in a test corpus."""
    given = ["" if value is None else str(value) for value in data.column(column)]
    usual = usual_spellings(given)
    values = np.array([usual[value] for value in given], object)
    blank = np.flatnonzero((values == "") & ~data.held_out)
    if len(blank):
        raise InputError(
            f"{data.utterances[blank[0]].origin}: {column} is blank here. Fill it in "
            f"for all {len(blank)} such items, or list them under `exclude`"
        )
    return values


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
