"""Several corpora as one dataset: who is who in them, and which of their labels are one emotion."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from htkwrap.core.errors import Findings, InputError
from htkwrap.data.dataset import Dataset
from htkwrap.data.reading import validate_source
from htkwrap.data.sources import OWN_FORMATS, Corpus
from htkwrap.data.utterance import Utterance, plain

# Forms of one word only. Whether joy is happiness is for the user to say.
_FORMS = (
    "anger angry ang",
    "anxiety anxious",
    "boredom bored",
    "calm calmness",
    "contempt contemptuous",
    "disgust disgusted dis",
    "excitement excited exc",
    "fear fearful fea",
    "frustration frustrated fru",
    "happiness happy hap",
    "joy joyful",
    "neutral neutrality neu",
    "sadness sad",
    "surprise surprised sur",
)
_SPELLINGS = {form: forms.split() for forms in _FORMS for form in forms.split()}

TEST_PREFIX = "test:"


def spellings(emotion: str) -> list[str]:
    return _SPELLINGS.get(emotion, [emotion])


def check_spellings(
    pool: Dataset, findings: Findings, class_of: Callable[[str], object] = str, named: Collection[str] = ()
) -> None:
    """Stops at once, since other checks would blame the classes' sizes.

    Spellings that `class_of` puts together do no harm. The one to keep is `named`, or else the first.
    """
    corpora: dict[str, dict[str, str]] = defaultdict(dict)  # for each label: an example's origin, by corpus
    for item in pool.utterances:
        for label in item.emotions:
            corpora[label].setdefault(item.fields.get("corpus", ""), item.origin)
    by_preference = sorted(corpora, key=lambda label: label not in named)
    faults = len(findings.faults)
    for label, origins in corpora.items():
        usual = next(each for each in by_preference if each in spellings(label))
        for corpus, origin in origins.items():
            if class_of(label) != class_of(usual) and (others := corpora[usual].keys() - {corpus}):
                findings.fault(
                    origin,
                    f"'{label}' in {corpus} and '{usual}' in {min(others)} are one emotion, but would not "
                    f"be one class. Give {corpus} a `merge` with {{{usual}: {label}}}.",
                )
    if len(findings.faults) > faults:
        findings.stop_on_faults()


class Member(NamedTuple):
    key: str  # in the recipe, for messages
    corpus: Corpus
    data: Dataset
    held_out: bool = False  # only ever tested


def pool(corpora: Mapping[str, Dataset], *, same_speakers: bool | None = None) -> Dataset:
    """Datasets, by name, as one with the column `corpus`. Ids and speakers become as `berlin:03`.

    If speakers in two of them have equal names, `same_speakers` must say whether they are the same people.
    """
    if not isinstance(corpora, Mapping) or not all(
        isinstance(corpus, Dataset) for corpus in corpora.values()
    ):
        raise InputError('expected datasets by name, as pool({"berlin": first, "calls": second}).')
    if len(corpora) < 2 or len({data.rate for data in corpora.values()}) > 1:
        rates = ", ".join(f"{name} at {data.rate} Hz" for name, data in corpora.items())
        raise InputError(f"expected two or more datasets of one rate, and not {rates or 'none'}.")
    findings = Findings()
    members = [
        Member(
            name,
            validate_source(
                Corpus,
                {
                    "format": "csv",
                    "path": name,
                    "name": name,
                    "same_speakers": same_speakers,
                    "neutral": data.neutral,
                },
            ),
            data,
        )
        for name, data in corpora.items()
    ]
    data = pooled(members, findings)
    check_spellings(data, findings)
    findings.stop_on_faults()
    return data


def pooled(members: Sequence[Member], findings: Findings) -> Dataset:
    """The members' items in order, with the column `corpus`.

    Ids and speakers of pooled corpora start with their corpus's name, as `berlin:03`, and those of a single
    test corpus with `test:`. A person who is in several corpora goes by their name in the first.
    """
    if len(members) == 1 and not members[0].data.held_out.any():
        return members[0].data
    names, roles = (
        corpus_names([member.corpus for member in members]),
        Counter(member.held_out for member in members),
    )
    prefixes = [
        f"{name}:" if roles[member.held_out] > 1 else TEST_PREFIX * member.held_out
        for member, name in zip(members, names, strict=True)
    ]
    people = _people(members, prefixes, findings)
    neutral = members[0].corpus.neutral
    utterances = [
        replace(
            _with_neutral(utterance, member.corpus.neutral, neutral),
            id=prefix + utterance.id,
            speaker=person.get(utterance.speaker, ""),
            held_out=member.held_out,
            fields={**utterance.fields, "corpus": name} if len(members) > 1 else utterance.fields,
        )
        for member, name, prefix, person in zip(members, names, prefixes, people, strict=True)
        for utterance in member.data.utterances
    ]
    infos = [own for member in members for own in member.data.infos]
    return Dataset(utterances, infos, members[0].data.rate, neutral=neutral)


def corpus_names(corpora: Sequence[Corpus]) -> list[str]:
    """Each one's `name`; or else its format, if that is a known corpus, or its file's or folder's name."""
    names = [
        corpus.name or (Path(corpus.path).stem if corpus.format in OWN_FORMATS else corpus.format)
        for corpus in corpora
    ]
    uses = Counter(map(plain, names))
    return [
        name if corpus.name or uses[plain(name)] == 1 else f"{name}_{number}"
        for number, (name, corpus) in enumerate(zip(names, corpora, strict=True), 1)
    ]


def _people(members: Sequence[Member], prefixes: Sequence[str], findings: Findings) -> list[dict[str, str]]:
    """For each member, its speakers' names in the pool."""
    people: list[dict[str, str]] = []
    for member, prefix in zip(members, prefixes, strict=True):
        own = {name: prefix + name for name in sorted(set(member.data.column("speaker")) - {""})}
        for earlier, theirs in zip(members, people, strict=False):
            spelling = str if member.corpus.distinct_speakers or earlier.corpus.distinct_speakers else plain
            known = {spelling(name): person for name, person in theirs.items()}
            equal = {name: known[spelling(name)] for name in own if spelling(name) in known}
            same = _same_people(earlier.corpus, member.corpus, earlier is members[0])
            if same:
                own |= equal
            elif equal and same is None:
                findings.fault(
                    member.key,
                    f"{len(equal)} of its speakers' names, such as '{next(iter(equal))}', are also in "
                    f"{earlier.key}. Say whether they are the same people: give {member.key} the key "
                    "same_speakers: true, or same_speakers: false.",
                )
        people.append(own)
    return people


def _same_people(earlier: Corpus, later: Corpus, is_first: bool) -> bool | None:
    """Whether equal names are one person; None if only the user can tell."""
    if later.same_speakers is not None:
        return later.same_speakers
    # The key compares a corpus with those before it. On the first, it can only mean those after.
    if is_first and earlier.same_speakers is not None:
        return earlier.same_speakers
    if earlier.format not in OWN_FORMATS and later.format not in OWN_FORMATS:
        return earlier.format == later.format
    return None


def _with_neutral(utterance: Utterance, own: str, common: str) -> Utterance:
    """Corpora may each have their own word for neutral speech."""
    if own == common:
        return utterance
    timeline = tuple(
        span._replace(label=common) if span.label == own else span for span in utterance.timeline
    )
    return replace(
        utterance, emotion=common if utterance.emotion == own else utterance.emotion, timeline=timeline
    )
