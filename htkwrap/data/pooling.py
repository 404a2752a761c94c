"""Pools several corpora into one dataset, and settles who is who in them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from htkwrap.core.errors import Findings, InputError
from htkwrap.data.dataset import Dataset
from htkwrap.data.emotions import list_spellings
from htkwrap.data.reading import validate_source
from htkwrap.data.sources import OWN_FORMATS, Corpus
from htkwrap.data.utterance import Utterance, fold_name

TEST_PREFIX = "test:"


def check_spellings(
    pool: Dataset, findings: Findings, class_of: Callable[[str], object] = str, named: Collection[str] = ()
) -> None:
    """Refuse one emotion that two corpora spell differently.

    It stops at once, or other checks would blame sizes.

    Spellings that `class_of` puts together do no harm. The one to keep is `named`, or else the first.
    """
    corpora: dict[str, dict[str, str]] = defaultdict(dict)  # for each label: an example's origin, by corpus
    for item in pool.utterances:
        for label in item.emotions:
            corpora[label].setdefault(item.fields.get("corpus", ""), item.origin)
    by_preference = sorted(corpora, key=lambda label: label not in named)
    faults = len(findings.faults)
    for label, origins in corpora.items():
        usual = next(spelling for spelling in by_preference if spelling in list_spellings(label))
        for corpus, origin in origins.items():
            if class_of(label) != class_of(usual) and (others := corpora[usual].keys() - {corpus}):
                findings.add_fault(
                    origin,
                    f"'{label}' in {corpus} and '{usual}' in {min(others)} are one emotion, but would not "
                    f"be one class. Give {corpus} a `merge` with {{{usual}: {label}}}.",
                )
    if len(findings.faults) > faults:
        findings.stop_on_faults()


class Member(NamedTuple):
    """One of the corpora that are pooled."""

    key: str  # in the recipe, for messages
    corpus: Corpus
    data: Dataset
    held_out: bool = False  # only ever tested


def pool(corpora: Mapping[str, Dataset], *, same_speakers: bool | None = None) -> Dataset:
    """Join several datasets into one, with the column `corpus`.

    Ids and speakers get a prefix, as in `berlin:03`.

    Args:
        corpora: Two or more datasets of one rate, by name.
        same_speakers: Whether speakers with equal names in two of them are the same people. It must be given
            if there are any.

    Returns:
        The pooled `Dataset`.

    >>> import htkwrap
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> both = htkwrap.pool({"lab": data[:60], "field": data[60:]})
    >>> both["speaker"][[0, -1]].tolist()
    ['lab:f1', 'field:m3']
    """
    if not isinstance(corpora, Mapping) or not all(
        isinstance(corpus, Dataset) for corpus in corpora.values()
    ):
        raise InputError('expected datasets by name, as pool({"berlin": first, "calls": second}).')
    if len(corpora) < 2 or len({data.rate for data in corpora.values()}) > 1:
        rates = ", ".join(f"{name} at {data.rate} Hz" for name, data in corpora.items())
        raise InputError(f"expected two or more datasets of one rate, and not {rates or 'none'}.")
    findings = Findings()
    members = []
    for name, data in corpora.items():
        keys = {"name": name, "same_speakers": same_speakers, "neutral": data.neutral}
        members.append(Member(name, validate_source(Corpus, {"format": "csv", "path": name, **keys}), data))
    data = pool_members(members, findings)
    check_spellings(data, findings)
    findings.stop_on_faults()
    return data


def pool_members(members: Sequence[Member], findings: Findings) -> Dataset:
    """Put the members' items one after the other, with the column `corpus`.

    Ids and speakers of pooled corpora start with their corpus's name, as `berlin:03`, and those of a single
    test corpus with `test:`. A person who is in several corpora goes by their name in the first.
    """
    if len(members) == 1 and not members[0].data.held_out.any():
        return members[0].data
    names = name_corpora([member.corpus for member in members])
    roles = Counter(member.held_out for member in members)
    prefixes = [
        f"{name}:" if roles[member.held_out] > 1 else (TEST_PREFIX if member.held_out else "")
        for member, name in zip(members, names, strict=True)
    ]
    people = _match_speakers(members, prefixes, findings)
    neutral = members[0].corpus.neutral
    utterances = [
        replace(
            _rename_neutral(utterance, member.corpus.neutral, neutral),
            id=prefix + utterance.id,
            speaker=person.get(utterance.speaker, ""),
            held_out=member.held_out,
            fields={**utterance.fields, "corpus": name} if len(members) > 1 else utterance.fields,
        )
        for member, name, prefix, person in zip(members, names, prefixes, people, strict=True)
        for utterance in member.data.utterances
    ]
    infos = [clip_infos for member in members for clip_infos in member.data.infos]
    return Dataset(utterances, infos, members[0].data.rate, neutral=neutral)


def name_corpora(corpora: Sequence[Corpus]) -> list[str]:
    """Name each corpus by its `name`, or else by its format if that is a known corpus, or by its path."""
    names = [
        corpus.name or (Path(corpus.path).stem if corpus.format in OWN_FORMATS else corpus.format)
        for corpus in corpora
    ]
    uses = Counter(map(fold_name, names))
    return [
        name if corpus.name or uses[fold_name(name)] == 1 else f"{name}_{number}"
        for number, (name, corpus) in enumerate(zip(names, corpora, strict=True), 1)
    ]


def _match_speakers(
    members: Sequence[Member], prefixes: Sequence[str], findings: Findings
) -> list[dict[str, str]]:
    """Map each member's speakers to their names in the pool."""
    people: list[dict[str, str]] = []
    for member, prefix in zip(members, prefixes, strict=True):
        names = {name: prefix + name for name in sorted(set(member.data.column("speaker")) - {""})}
        for earlier, theirs in zip(members, people, strict=False):
            spelling = (
                str if member.corpus.distinct_speakers or earlier.corpus.distinct_speakers else fold_name
            )
            known = {spelling(name): person for name, person in theirs.items()}
            equal = {name: known[spelling(name)] for name in names if spelling(name) in known}
            same = _share_people(earlier.corpus, member.corpus, earlier is members[0])
            if same:
                names |= equal
            elif equal and same is None:
                findings.add_fault(
                    member.key,
                    f"{len(equal)} of its speakers' names, such as '{next(iter(equal))}', are also in "
                    f"{earlier.key}. Say whether they are the same people: give {member.key} the key "
                    "same_speakers: true, or same_speakers: false.",
                )
        people.append(names)
    return people


def _share_people(earlier: Corpus, later: Corpus, is_first: bool) -> bool | None:
    """Tell whether equal names in two corpora are one person. It is None if only the user can tell."""
    if later.same_speakers is not None:
        return later.same_speakers
    # The key compares a corpus with those before it. On the first, it can only mean those after.
    if is_first and earlier.same_speakers is not None:
        return earlier.same_speakers
    if earlier.format not in OWN_FORMATS and later.format not in OWN_FORMATS:
        return earlier.format == later.format
    return None


def _rename_neutral(utterance: Utterance, own: str, common: str) -> Utterance:
    """Replace a corpus's `own` word for neutral speech by the pool's `common` one."""
    if own == common:
        return utterance
    timeline = tuple(
        span._replace(label=common) if span.label == own else span for span in utterance.timeline
    )
    return replace(
        utterance, emotion=common if utterance.emotion == own else utterance.emotion, timeline=timeline
    )
