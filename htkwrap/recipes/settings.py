"""Defines the settings that both kinds of recipe have."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag

from htkwrap.core.coding import Coding
from htkwrap.core.settings import AnyCase, Key, Name, OneOrMore, Section
from htkwrap.data.augmentation import Augment
from htkwrap.data.sources import Corpus, Emotion, Source
from htkwrap.data.utterance import fold_name
from htkwrap.evaluation.folds import Protocol
from htkwrap.features.kinds import Features
from htkwrap.hmm.topology import Topology

Corpora = Annotated[
    Annotated[Corpus, Tag("[one]")] | Annotated[list[Corpus], Field(min_length=1), Tag("[several]")],
    Discriminator(lambda value: "[several]" if isinstance(value, list) else "[one]"),
]


class AudioSettings(Section):
    sample_rate: int = Field(16000, ge=8000, le=48000, description="All audio is resampled to this, in Hz.")
    level: Annotated[Literal["none", "neutral_rms"], AnyCase] = Field(
        "none", description="`neutral_rms`: one gain brings the neutral speech's mean RMS to the reference's."
    )
    trim: bool = Field(
        True, description="For whole utterances: measure each without the silence or noise at its ends."
    )


class Published(Section):
    source: str = Field(description="Where the figures stand, and for which corpus.")
    scores: dict[str, dict[Emotion, float]] = Field(
        description="Under `system/task/protocol`: percentages by metric, or by emotion for the share of it "
        "that was classed rightly."
    )


class BaseRecipe(Section):
    """The keys that both kinds of recipe have."""

    title: str = Field("", description="The report's heading.")
    names: dict[str, str] = Field(
        {},
        description="What the report calls systems, tasks, protocols, variants, corpora and groups, "
        "as `emodb: EmoDB`.",
    )
    seed: int = Field(0, ge=0, lt=2**32, description="For every random choice.")
    corpus: Corpora = Field(description="The emotional speech: one corpus, or a list of them to pool.")
    test_corpus: Corpora | None = Field(
        None, description="Only ever tested, by protocols that split by `corpus`. One or a list, as `corpus`."
    )
    audio: AudioSettings = Field(AudioSettings(), description="How audio is prepared.")
    augment: Augment | None = Field(None, description="Altered copies of the training part, to train on too.")
    features: dict[Name, Features] = Field({}, description="Streams of frames, by name.")
    model: Topology = Field(Topology(), description="The HMMs.")
    protocols: dict[Name, Protocol] = Field(
        min_length=1, description="Ways to split training from test, by name."
    )
    report_by: Annotated[list[Annotated[str, AnyCase]], OneOrMore] = Field(
        [],
        description="Columns, such as `gender` or `corpus`, for each of whose values scores are given too.",
    )
    replay: bool = Field(
        False,
        description="Put the speech and the models into the run's htk/ too, so that plain HTK can repeat "
        "each step there.",
    )
    templates: str | None = Field(None, description="A folder of templates that replace the shipped ones.")
    published: Published | None = Field(None, description="Figures to show beside the run's own.")
    variants: dict[Name, Annotated[dict[str, Any], Field(min_length=1)]] = Field(
        {},
        description="Named changes to this recipe, as `small: {model.mixtures: 4}`. Each is tested in the "
        "same folds, and compared with the recipe.",
    )
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {},
        description="Values to try for any keys, as `model.mixtures: [1, 4, 16]`. "
        "Each combination is a variant.",
    )

    @property
    def corpora(self) -> list[Corpus]:
        """The corpora that are trained on."""
        return list(self._index_corpora("corpus").values())

    @property
    def keyed_corpora(self) -> dict[str, Corpus]:
        """The corpora, then the test corpora, under keys such as `corpus` or, in a list, `corpus.0`."""
        return self._index_corpora("corpus") | self._index_corpora("test_corpus")

    @property
    def sources(self) -> dict[str, Source]:
        """All the speech that is read, by key."""
        reference = getattr(self, "reference", None)
        return {**({"reference": reference} if reference else {}), **self.keyed_corpora}

    @property
    def neutral(self) -> str:
        """The emotion that counts as neutral speech. Pooled corpora take the first one's word for it."""
        return self.corpora[0].neutral

    @property
    def labelled(self) -> bool:
        """Whether each item needs an emotion."""
        return True

    @property
    def main_protocol(self) -> str:
        """The protocol that the report looks into: the first by speaker, if there is one."""
        return min(self.protocols, key=lambda name: self.protocols[name].split != "speaker")

    def can_take_rates(self, rates: set[int]) -> bool:
        """Tell whether these sample rates, and any that the recipe itself sets, are all the same."""
        own = {self.audio.sample_rate} if self.audio.list_changed_keys("sample_rate") else set()
        return len(rates | own) <= 1

    def with_rate(self, rate: int) -> Self:
        """Return the same recipe with another sample rate."""
        return self.model_copy(update={"audio": self.audio.model_copy(update={"sample_rate": rate})})

    def find_conflicts(self) -> Iterator[tuple[Key, str]]:
        """Yield each key that is valid alone but does not go with the others, and the reason."""
        for name, coding in self.features.items():
            if (
                isinstance(coding, Coding)
                and max(coding.high_hz or 0, coding.low_hz or 0) > self.audio.sample_rate / 2
            ):
                yield (
                    ("features", name),
                    f"its band goes past half of audio.sample_rate, {self.audio.sample_rate} Hz",
                )
        for name, protocol in self.protocols.items():
            key = ("protocols", name)
            if protocol.split == "corpus" and not self.test_corpus:
                yield (
                    key,
                    "a split by corpus needs a test_corpus. "
                    "To leave one pooled corpus out: {split: group, by: corpus}",
                )
            if name.startswith("speaker_out") and (protocol.split, protocol.level_from) != (
                "speaker",
                "training",
            ):
                yield (
                    key,
                    "a protocol of this name splits by speaker and takes its level from the training "
                    "speakers",
                )
        if self.test_corpus and not {"corpus", "matrix"} & {
            protocol.split for protocol in self.protocols.values()
        }:
            yield ("test_corpus",), "no protocol uses it. Add one, as protocols.cross: {split: corpus}"
        named: dict[str, str] = {}
        for where, corpus in self.keyed_corpora.items():
            if corpus.name and named.setdefault(fold_name(corpus.name), where) != where:
                yield (*where.split("."), "name"), f"two corpora are called '{corpus.name}'"

    def _index_corpora(self, key: str) -> dict[str, Corpus]:
        given = getattr(self, key)
        if isinstance(given, list):
            return {f"{key}.{index}": corpus for index, corpus in enumerate(given)}
        return {key: given} if given else {}
