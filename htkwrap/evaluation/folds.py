"""Splits a dataset into folds as a protocol says, with every item accounted for.

Items that share audio always stay on one side of a split.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Discriminator, Field, Tag, model_validator

from htkwrap.core.arrays import Ints, Mask, Texts
from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.core.settings import AnyCase, Section
from htkwrap.core.words import format_count, join_sentences
from htkwrap.data.dataset import Dataset, check_dataset
from htkwrap.data.duplicates import label_components
from htkwrap.data.utterance import find_corrections, find_usual_spellings, fold_name


def _classify_folds(value: object) -> str:
    if isinstance(value, list | tuple):
        return "[lists]"
    return "[name]" if isinstance(value, str) and value.strip().isalpha() else "[number]"


Split = Literal["random", "speaker", "corpus", "group", "fixed", "matrix"]
Folds = Annotated[
    Annotated[int, Field(ge=2), Tag("[number]")]
    | Annotated[list[Annotated[list[str], Field(min_length=1)]], Field(min_length=1), Tag("[lists]")]
    | Annotated[Literal["emobox"], AnyCase, Tag("[name]")],
    Discriminator(_classify_folds),
]


class Protocol(Section):
    """How a corpus is split. Whatever the split, items that share audio never lie on both sides."""

    split: Annotated[Split, AnyCase] = Field(
        description="What is tested: `random` items; each `speaker` in turn; each `group` of items "
        "that agree in a column; the `fixed` test part that a column names; the test `corpus`; or, "
        "for `matrix`, each pooled corpus after training on each other one, "
        "and on its own other speakers."
    )
    by: Annotated[Annotated[str, Field(min_length=1)] | None, AnyCase] = Field(
        None,
        description="For `group`: the column, such as `session` or `corpus`. "
        "For `fixed`: the column that says train, dev or test, which is `set` unless named here.",
    )
    test: float = Field(0.2, gt=0, lt=1, description="For `random`: the share held out.")
    repeats: int = Field(100, ge=1, le=1000, description="For `random`: how many splits.")
    folds: Folds | None = Field(
        None,
        description="For `speaker`, `group` and within a `matrix`: a number of folds, not one for each; "
        "a list for each fold of those that it tests, as `[[s1, s2], [s3, s4]]`; or `emobox`, "
        "the six folds of RAVDESS's actors in the EmoBox benchmark, and six ordinary ones of other speakers.",
    )
    share_speakers: bool | None = Field(
        None,
        description="Whether a tested speaker's other items may be trained on. By default they may under "
        "`random`, `fixed` and `group`, and may not between corpora.",
    )
    normalise: bool = Field(False, description="Standardise the measures per speaker, without labels.")
    enrol: int | None = Field(
        None,
        ge=1,
        description="Measure each speaker against so many of their neutral items, which are not tested.",
    )
    level_from: Annotated[Literal["training", "corpus"], AnyCase] = Field(
        "training", description="`corpus` takes the gain from all neutral speech, test files included."
    )

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.split == "group" and not self.by:
            raise ValueError("a split by group needs `by`, the column that holds the groups, such as session")
        if self.by and self.split not in ("group", "fixed"):
            raise ValueError(
                f"`by` is for the splits group and fixed. Did you mean {{split: group, by: {self.by}}}?"
            )
        if isinstance(self.folds, list) and self.split not in ("speaker", "group"):
            raise ValueError("lists of folds are for the splits speaker and group")
        if self.folds == "emobox" and self.split != "speaker":
            raise ValueError("EmoBox's folds are for the split speaker")
        if self.share_speakers and self.column == "speaker":
            raise ValueError("a split by speaker shares no speakers")
        if self.share_speakers is False and self.split == "random":
            raise ValueError("a random split shares speakers. To keep them apart, split by speaker")
        if self.normalise and self.enrol:
            raise ValueError("normalise and enrol are two ways to know a speaker: give each its own protocol")
        return self

    def list_unused_keys(self) -> list[str]:
        folds = [] if self.split in ("speaker", "group", "matrix") else self.list_changed_keys("folds")
        return folds + ([] if self.split == "random" else self.list_changed_keys("test", "repeats"))

    def describe(self, folds: Sequence["Fold"], stratified: bool, has_gain: bool) -> str:
        """Say for a report how the items are split into these `folds`, and what is known of tested speech."""
        return join_sentences(
            self._describe_split(folds, stratified),
            self.share_speakers is not None
            and f"A tested speaker's other items were {'also' if self.share_speakers else 'not'} trained on.",
            self.normalise
            and "Measures were standardised over all of each speaker's items, without their labels, so it "
            "takes many varied recordings of a new speaker to reach this score.",
            self.enrol
            and f"Each speaker was enrolled with {format_count(self.enrol, 'neutral item')} of their own, "
            "which were not tested; a new speaker needs the same.",
            has_gain
            and (
                "The neutral models' gain came from all of each corpus's neutral speech, test files included."
                if self.level_from == "corpus"
                else "The neutral models' gain came from the training part alone."
            ),
        )

    def _describe_split(self, folds: Sequence["Fold"], stratified: bool) -> str:
        if isinstance(self.folds, list):
            grouping = f"in these folds: {'; '.join(', '.join(tested) for tested in self.folds)}"
        elif self.folds == "emobox":
            grouping = "in the six folds of EmoBox (Ma et al., 2024)"
        else:
            grouping = f"in {self.folds} random folds" if self.folds else "one at a time"
        match self.split:
            case "random":
                shares = ", with the share of each emotion kept" if stratified else ""
                return (
                    f"{format_count(self.repeats, 'random split')}, each testing {100 * self.test:g} % of "
                    f"the items{shares}."
                )
            case "fixed":
                dev = ", with its dev part for tuning" if any(len(fold.dev) for fold in folds) else ""
                return f"the training and test parts that the column {self.column} names{dev}."
            case "corpus":
                return "trained on the corpus, and tested on the test corpus."
            case "matrix":
                return (
                    "a matrix, in which a system was trained on each corpus and tested on each other one. "
                    f"Within a corpus, its speakers were tested {grouping}."
                )
        units = "speakers" if self.split == "speaker" else f"values of {self.column}"
        return f"the {units} were tested {grouping}, each by a system trained on the others."

    @property
    def normalisation(self) -> str:
        """How a speaker is made known: `plain` for not at all, `normalised` or `enrolled`."""
        return "normalised" if self.normalise else "enrolled" if self.enrol else "plain"

    @property
    def group_columns(self) -> list[str]:
        """The column that it splits by, if speech that differs in it must not be joined into one item."""
        return [self.column] if self.column and self.column not in ("speaker", "corpus") else []

    @property
    def column(self) -> str | None:
        """The column that decides which items are tested, if one does."""
        return self.by or {"speaker": "speaker", "fixed": "set", "matrix": "corpus"}.get(self.split)

    @property
    def keeps_speakers_apart(self) -> bool:
        """Whether no fold may train on a speaker whom it tests."""
        if self.share_speakers is None:
            return self.split == "corpus" or self.column in ("speaker", "corpus")
        return not self.share_speakers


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


class ProposedFold(NamedTuple):
    """A split as masks of the items, before those that share audio with the test part are taken out."""

    name: str
    train: Mask
    test: Mask
    dev: Mask | None = None


class Fold(NamedTuple):
    """One split of a dataset into training and test items, by their positions."""

    name: str
    train: Ints
    test: Ints
    dev: Ints = np.zeros(0, np.int64)  # for tuning, where the corpus has such a part
    enrolment: Ints = np.zeros(0, np.int64)  # neutral items that make each speaker known

    def renumber(self, items: Ints) -> "Fold":
        """Turn a fold of `data.take(items)` into one of `data`."""
        return Fold(self.name, items[self.train], items[self.test], items[self.dev])


def make_folds(protocol: Protocol, data: Dataset, strata: Texts, seed: int) -> list[Fold]:
    """Make a protocol's folds, in which no test item shares audio with training.

    A random split keeps the shares of the `strata`, one for each item. A split that cannot be made is an
    InputError.
    """
    proposed = propose_folds(protocol, data, np.asarray(strata), seed)
    if protocol.keeps_speakers_apart and protocol.column != "speaker":
        proposed = (part for whole in proposed for part in _keep_speakers_apart(whole, data, protocol))
    folds = []
    for name, train, test, dev in proposed:
        # The test part stays whole. Dev loses what shares audio with it, and training what does with either.
        barred = data.sharing.find_touching(test)
        dev = np.zeros(len(data), bool) if dev is None else dev & ~barred
        if dev.any():
            barred |= data.sharing.find_touching(dev)
        folds.append(Fold(name, np.flatnonzero(train & ~barred), np.flatnonzero(test), np.flatnonzero(dev)))
    return folds


def select_final_items(
    protocols: Mapping[str, Protocol], folds: Mapping[str, list[Fold]], data: Dataset
) -> Mask:
    """Mark what the saved model learns from: everything but a test corpus and a fixed split's test part."""
    official = np.zeros(len(data), bool)
    for fold in (fold for name in folds if protocols[name].split == "fixed" for fold in folds[name]):
        official[fold.test] = True
    return np.asarray(~data.held_out & ~data.sharing.find_touching(official))


def make_inner_folds(people: Texts, related: Ints, count: int) -> list[Fold]:
    """Split a training part again, for tuning: by speaker, or failing that by related items."""
    speakers, groups = (np.unique(values, return_inverse=True)[1] for values in (people, related))

    def split_by(units: Ints) -> list[Fold]:
        tests = [units % count == number for number in range(min(count, units.max() + 1))]
        return [
            Fold("", np.flatnonzero(~np.isin(groups, groups[test])), np.flatnonzero(test)) for test in tests
        ]

    def is_ample(folds: list[Fold]) -> bool:
        return all(2 * len(fold.train) > len(groups) - len(fold.test) for fold in folds)

    if is_ample(folds := split_by(speakers)):
        return folds
    # Partners in a dialogue overlap so often that they can only be held out together.
    size = speakers.max() + 1
    circles = label_components(
        size + groups.max() + 1, zip(speakers.tolist(), (size + groups).tolist(), strict=True)
    )
    units = np.unique(circles[speakers], return_inverse=True)[1]
    return split_by(units if units.any() else groups)


def shares_speakers(data: Dataset, folds: Sequence[Fold]) -> bool | None:
    """Tell whether any fold tests a speaker whom it trains or tunes on.

    It is None if speakers are unknown.
    """
    people = np.unique(data.people, return_inverse=True)[1]
    unknown = data.has_unknown_speaker
    is_open = False
    for fold in folds:
        trained_on = np.concatenate([fold.train, fold.dev])
        if np.isin(people[fold.test], people[trained_on]).any():
            return True
        is_open |= bool(unknown[trained_on].any() or unknown[fold.test].any())
    return None if is_open else False


def _keep_speakers_apart(whole: ProposedFold, data: Dataset, protocol: Protocol) -> Iterator[ProposedFold]:
    """Test the speakers who are also in training a few at a time, while training goes without them."""
    speakers = np.unique(data.people, return_inverse=True)[1]
    trained_on = (whole.train if whole.dev is None else whole.train | whole.dev) & ~whole.test
    shared = np.intersect1d(speakers[trained_on], speakers[whole.test])
    if (strangers := whole.test & ~np.isin(speakers, shared)).any():
        yield whole._replace(train=whole.train & ~whole.test, test=strangers)
    count = min(len(shared), MOST_SPEAKER_FOLDS)
    for number in range(count):
        tested = np.isin(speakers, shared[number::count])
        # The folds of one cell of a matrix go by the cell's name.
        name = whole.name if protocol.split == "matrix" else f"{whole.name} ({number + 1})"
        dev = None if whole.dev is None else whole.dev & ~tested
        yield ProposedFold(name, whole.train & ~whole.test & ~tested, whole.test & tested, dev)


def propose_folds(protocol: Protocol, data: Dataset, strata: Texts, seed: int) -> Iterator[ProposedFold]:
    """Propose the folds of whichever split the protocol names."""
    random = np.random.default_rng(seed)
    match protocol.split:
        case "random":
            return _split_at_random(protocol, data, strata, random)
        case "speaker" | "group":
            return _split_by_group(protocol, data, random)
        case "fixed":
            return _split_as_fixed(str(protocol.column), data)
        case "corpus":
            return _split_by_test_corpus(data)
        case "matrix":
            return _split_as_matrix(protocol, data, random)


def _split_at_random(
    protocol: Protocol, data: Dataset, strata: Texts, random: np.random.Generator
) -> Iterator[ProposedFold]:
    usable, units = ~data.held_out, _find_units(data)
    names, firsts = np.unique(units[usable], return_index=True)
    kinds = strata[usable][firsts]
    pools = [names[kinds == kind] for kind in np.unique(kinds)]
    sizes = [min(max(1, round(protocol.test * len(pool))), len(pool) - 1) for pool in pools]
    for number in range(1, protocol.repeats + 1):
        drawn = [random.permutation(pool)[:size] for pool, size in zip(pools, sizes, strict=True)]
        yield ProposedFold(str(number), usable, usable & np.isin(units, np.concatenate(drawn)))


def _find_units(data: Dataset) -> Ints:
    """Number the units that are drawn whole.

    A unit is a group of related items, or a run of them where they form a long chain of overlaps.
    """
    units, sharing = data.related.copy(), data.sharing
    groups, sizes = np.unique(units, return_counts=True)
    for group in groups[sizes > len(data) / LEAST_RUNS]:
        members = np.flatnonzero(data.related == group)
        at_once = np.bincount(sharing.pieces[data.related[sharing.items] == group]).max()
        run = max(2 * at_once, len(data) // LEAST_RUNS)
        if len(members) >= 2 * run:
            units[members] = units.max() + 1 + np.arange(len(members)) // run
    return units


def _split_by_group(protocol: Protocol, data: Dataset, random: np.random.Generator) -> Iterator[ProposedFold]:
    column, usable = str(protocol.column), ~data.held_out
    if column == "speaker":
        # An unknown speaker may be any of the known ones, and so can lie on neither side.
        values = data.column("speaker")
        usable = usable & (values != "")
        if not usable.any():
            raise InputError(
                "no speaker is known, so none can be held out. Name their column `speaker`, or give its "
                "heading as corpus.columns.speaker; or use a random or fixed split, "
                "whose scores may not hold for new speakers"
            )
    else:
        values = _read_full_column(data, column)
    names = np.unique(values[usable])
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
        tested = dict(enumerate(_resolve_listed_folds(folds, names.tolist(), column, data), 1))
    elif folds and folds < len(names):
        tested = dict(enumerate(np.array_split(random.permutation(len(names)), folds), 1))
    else:
        tested = {name: np.array([index]) for index, name in enumerate(names)}
    group_numbers = np.searchsorted(names, values)
    for name, members in tested.items():
        test = usable & np.isin(group_numbers, members)
        if test.any():
            yield ProposedFold(str(name), usable, test)


def are_ravdess_actors(speakers: Texts) -> bool:
    """Tell whether these speakers are just RAVDESS's 24 actors."""
    return set(map(fold_name, speakers)) == {fold_name(actor) for fold in EMOBOX_FOLDS for actor in fold}


def _resolve_listed_folds(folds: list[list[str]], names: list[str], column: str, data: Dataset) -> list[Ints]:
    """Find the positions among `names` of those that each fold lists."""
    # A subset, such as one gender's, need not have everyone whom the corpus has.
    everyone = set((data.parent[0] if data.parent else data).column(column)) - {""}
    spelt = {fold_name(name): name for name in [*sorted(everyone), *names]}
    for name in (name for fold in folds for name in fold if fold_name(name) not in spelt):
        raise InputError(
            f"its folds list the {column} '{name}', which the corpus lacks. {suggest(name, everyone)}"
        )
    lists = [[name if name in names else spelt[fold_name(name)] for name in fold] for fold in folds]
    return [np.flatnonzero(np.isin(names, fold)) for fold in lists]


def _split_as_fixed(column: str, data: Dataset) -> Iterator[ProposedFold]:
    usable, values = ~data.held_out, _read_full_column(data, column)
    parts_of = {value: normalise_part(value) for value in sorted(set(values[usable]))}
    if unknown := [value for value, part in parts_of.items() if not part]:
        raise InputError(
            f"{data.utterances[values.tolist().index(unknown[0])].origin}: {column} is '{unknown[0]}', "
            "where train, dev or test was expected. To test each value in turn, use split: group"
        )
    parts = np.array([parts_of.get(value, "") for value in values])
    train, dev, test = (usable & (parts == part) for part in PARTS)
    if not train.any() or not (dev | test).any():
        raise InputError(f"needs a train part and a test part, and {column} has only {', '.join(parts_of)}")
    # Many corpora withhold the labels of their test part.
    if not test.any():
        test, dev = dev, test
    for name in np.unique(values[test]):
        yield ProposedFold(name, train, test & (values == name), dev)


def normalise_part(value: str) -> str:
    """Turn `Train`, `valid`, `Test1`, `test_set` and the like into train, dev or test.

    Anything else is blank.
    """
    word = re.split(r"[^a-z]", fold_name(re.sub(r"(?<=\w) ", "_", value)))[0].removesuffix("set")
    return next((part for part, spellings in PARTS.items() if spellings.fullmatch(word)), "")


def _split_by_test_corpus(data: Dataset) -> Iterator[ProposedFold]:
    if not data.held_out.any():
        raise InputError("a split by corpus needs a test corpus")
    corpora = data.corpora
    names = list(dict.fromkeys(corpora[data.held_out]))
    for name in names:
        yield ProposedFold(
            name if len(names) > 1 else "test_corpus", ~data.held_out, data.held_out & (corpora == name)
        )


def _split_as_matrix(
    protocol: Protocol, data: Dataset, random: np.random.Generator
) -> Iterator[ProposedFold]:
    """Test each corpus after training on each other one, and on its own other speakers if it knows two."""
    corpora = _read_full_column(data, "corpus") if "corpus" in data.column_names else np.full(len(data), "")
    names = list(dict.fromkeys(corpora))
    if len(names) < 2:
        raise InputError("a matrix needs at least two corpora")
    speakers = data.column("speaker")
    for source in dict.fromkeys(corpora[~data.held_out]):
        of_source = ~data.held_out & (corpora == source)
        for target in names:
            cell, known = f"{source}{ARROW}{target}", of_source & (speakers != "")
            if target != source:
                yield ProposedFold(cell, of_source, corpora == target)
            elif len(people := np.unique(speakers[known])) > 1:
                count = min(len(people), protocol.folds) if isinstance(protocol.folds, int) else len(people)
                for tested in np.array_split(random.permutation(people), count):
                    yield ProposedFold(cell, known, known & np.isin(speakers, tested))


def _read_full_column(data: Dataset, column: str) -> Texts:
    """Read a column in one spelling for each value. It may be blank only in a test corpus."""
    given = ["" if value is None else str(value) for value in data.column(column)]
    usual = find_usual_spellings(given)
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
    if protocol.split in ("random", "speaker", "group"):  # the others test what the user names
        folds = _leave_corrections_untested(name, folds, corpus, findings)
    if not protocol.enrol:
        return folds
    return _set_enrolment_aside(
        name, folds, corpus, choose_enrolment(corpus, neutral, protocol.enrol, seed), findings
    )


def make_protocol(seed: object, keys: Mapping[str, Any]) -> Protocol:
    """Make a protocol of a caller's arguments, and check their seed."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed is {seed!r}: expected a whole number from 0.")
    return Protocol(**{"split": "speaker", **keys})


class Splits:
    """Offers htkwrap's folds to scikit-learn, as the `cv` of a search or of `cross_val_score`.

    The data must be a `Dataset`. A fixed split judges on its dev part, where it has one.

    Args:
        split: What is tested, as in a recipe's protocol: `speaker`, `random`, `group`, `fixed` and so on.
        seed: Fixes whatever is drawn at random.
        keys: The protocol's other keys, such as `folds` or `by`.

    >>> import htkwrap
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> [(len(train), len(test)) for train, test in htkwrap.Splits("speaker", folds=3).split(data)]
    [(80, 40), (80, 40), (80, 40)]
    """

    def __init__(self, split: str = "speaker", seed: int = 0, **keys: Any) -> None:
        self.protocol, self.seed = make_protocol(seed, {"split": split} | keys), int(seed)
        for key in self.protocol.list_changed_keys("normalise", "enrol", "level_from"):
            raise InputError(f"{key} is no part of a split: give it to cross_validate, or see PerSpeaker.")

    def __repr__(self) -> str:
        keys = self.protocol.model_dump(exclude_unset=True) | {"seed": self.seed}
        return f"Splits({', '.join(f'{key}={value!r}' for key, value in keys.items())})"

    def folds(self, data: Dataset, strata: ArrayLike | None = None) -> list[Fold]:
        """List the folds, each with its `name` and the positions of its `train`, `dev` and `test` items.

        Args:
            data: The dataset to split.
            strata: Classes whose shares a random split keeps, beside those of the emotions.
        """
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
    """Choose `count` neutral items at random, of each speaker who has so many."""
    candidates = np.random.default_rng(seed).permutation(np.flatnonzero(corpus.column("emotion") == neutral))
    by_speaker: dict[str, list[int]] = {}
    for item in candidates.tolist():
        by_speaker.setdefault(corpus.people[item], []).append(item)
    return np.array(
        sorted(item for items in by_speaker.values() if len(items) >= count for item in items[:count]), int
    )


def _leave_corrections_untested(
    protocol: str, folds: list[Fold], corpus: Dataset, findings: Findings
) -> list[Fold]:
    """Test only the random sample in a file of checks. The rest was picked because a model got it wrong."""
    is_correction = np.array(find_corrections(corpus.utterances))
    for item in np.flatnonzero(is_correction).tolist():
        findings.exclude(
            corpus.utterances[item].id, f"from the tests of {protocol}: it is not of the drawn sample"
        )
    folds = [fold._replace(test=fold.test[~is_correction[fold.test]]) for fold in folds]
    if not (folds := [fold for fold in folds if len(fold.test)]):
        raise InputError("none of the items that it would test is of the drawn sample")
    return folds


def _set_enrolment_aside(
    protocol: str, folds: list[Fold], corpus: Dataset, enrolment: Ints, findings: Findings
) -> list[Fold]:
    """Take the enrolment, and whatever shares audio with it, out of every fold's training and test items."""
    used = np.zeros(len(corpus), bool)
    for fold in folds:
        used[fold.train] = used[fold.test] = used[fold.dev] = True
    if lacking := sorted(set(corpus.people[used]) - set(corpus.people[enrolment])):
        findings.add_fault(
            f"protocols.{protocol}.enrol",
            f"{len(lacking)} speakers have fewer neutral items than that, such as {lacking[0]}. "
            "Enrol fewer, or exclude those speakers.",
        )
    spent = corpus.sharing.find_touching(np.isin(np.arange(len(corpus)), enrolment))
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
    """Record the items that a protocol neither trains on nor tests, and any other surprise in its folds."""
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
            findings.add_notice(where, f"{never} items are in none of its folds, and are only trained on.")
        if again := np.count_nonzero(tests > 1):
            findings.add_notice(where, f"{again} items are in several of its folds, and are tested in each.")
    if protocol.folds == "emobox" and not are_ravdess_actors(corpus.column("speaker")[~corpus.held_out]):
        findings.add_notice(
            where,
            f"EmoBox's folds are of RAVDESS's 24 actors, so these speakers get {len(folds)} ordinary ones.",
        )
    if protocol.split == "fixed" and normalise_part(folds[0].name) == "dev":
        findings.add_notice(
            where, "the corpus has no test part, so its dev part is tested, and not tuned on."
        )
