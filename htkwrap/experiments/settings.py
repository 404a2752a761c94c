"""The settings that both experiments have."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from htkwrap.coding import Coding
from htkwrap.data.sources import Corpus, Emotion, Source
from htkwrap.evaluation.protocols import Protocol
from htkwrap.features.kinds import Features
from htkwrap.hmm.topology import Topology
from htkwrap.settings import AnyCase, Key, Name, Section


class Audio(Section):
    sample_rate: int = Field(16000, ge=8000, le=48000, description="All audio is resampled to this, in Hz.")
    level: Annotated[Literal["none", "neutral_rms"], AnyCase] = Field(
        "none", description="`neutral_rms`: one gain brings the neutral speech's mean RMS to the reference's."
    )


class Published(Section):
    source: str = Field(description="Where the figures stand, and for which corpus.")
    scores: dict[str, dict[Emotion, float]] = Field(
        description="Under `system/task/protocol`: percentages by metric, or by emotion for the share of it "
        "that was classed rightly."
    )


class Common(Section):
    title: str = Field("", description="The report's heading.")
    seed: int = Field(0, ge=0, lt=2**32, description="For every random choice.")
    corpus: Corpus = Field(description="The emotional speech.")
    test_corpus: Corpus | None = Field(
        None, description="For protocols that split by `corpus`; keys as `corpus`."
    )
    audio: Audio = Field(Audio(), description="How audio is prepared.")
    features: dict[Name, Features] = Field(min_length=1, description="Streams of frames, by name.")
    model: Topology = Field(Topology(), description="The HMMs.")
    protocols: dict[Name, Protocol] = Field(
        min_length=1, description="Ways to split training from test, by name."
    )
    templates: str | None = Field(None, description="A folder of templates that replace the shipped ones.")
    published: Published | None = Field(None, description="Figures to show beside the run's own.")
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="Values to try for any keys, as `model.mixtures: [1, 4, 16]`; every combination runs."
    )

    @property
    def main_protocol(self) -> str:
        """The one that the report looks into: the first by speaker, if there is one."""
        return min(self.protocols, key=lambda name: self.protocols[name].split != "speaker")

    def conflicts(self) -> Iterator[tuple[Key, str]]:
        """Keys that are each valid, but do not go together."""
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
                yield key, "a split by corpus needs a test_corpus"
            if protocol.normalise != name.endswith(("_normalised", "_normalized")):
                yield key, "a protocol's name ends in _normalised if, and only if, it has normalise: true"
            if name.startswith("speaker_out") and (protocol.split, protocol.level_from) != (
                "speaker",
                "training",
            ):
                yield (
                    key,
                    "a protocol of this name splits by speaker and takes its level from the training "
                    "speakers",
                )
        if self.test_corpus and all(protocol.split != "corpus" for protocol in self.protocols.values()):
            yield ("test_corpus",), "no protocol uses it. Add one, as protocols.cross: {split: corpus}"

    @property
    def sources(self) -> dict[str, Source]:
        keys = ("reference", "corpus", "test_corpus")
        return {key: source for key in keys if (source := getattr(self, key, None))}
