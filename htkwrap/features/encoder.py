"""Frames from the middle layers of a pretrained speech encoder, computed in batches and cached."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from htkwrap import audio
from htkwrap.audio import Samples, Speech
from htkwrap.core.arrays import Arrays, Floats
from htkwrap.core.errors import InputError
from htkwrap.core.frames import shards
from htkwrap.core.settings import AnyCase, OneOrMore
from htkwrap.core.stored import stored
from htkwrap.core.timing import Grid
from htkwrap.features.encoders import process
from htkwrap.features.encoders.checkpoint import Checkpoint, Chunk, chunks, locate, moved_folder
from htkwrap.features.extractor import Extractor
from htkwrap.runtime.cache import load_arrays
from htkwrap.runtime.context import DEVICE_PATTERN, check_device, current
from htkwrap.runtime.digests import digest

STEP = "encoded"
BATCH_SECONDS = 60  # packed together, for one thread

# Hours of frames hang on this number, and not on the text of the code. Raise it when they come out otherwise.
VERSION = 1


def encoded(
    chunks: Iterable[Chunk],
    checkpoint: Checkpoint,
    layers: Sequence[int],
    device: str,
    precision: str,
    fingerprint: object,
) -> Iterator[tuple[Chunk, Arrays]]:
    """Each chunk with what `networks.encode` gives for it."""
    cache, threads, version = current().cache, current().workers.width, digest(fingerprint)
    for group in _groups(chunks, BATCH_SECONDS * threads):
        keys = [digest([chunk.samples, chunk.rate]) for chunk in group]
        known = {key: load_arrays(entry) for key in keys if (entry := cache.find(STEP, key, version))}
        missing = {key: chunk for key, chunk in zip(keys, group, strict=True) if key not in known}
        if missing:
            pieces = [chunk.prepared(checkpoint.design.grid) for chunk in missing.values()]
            batches = [pieces[part] for part in shards(np.array(list(map(len, pieces))), threads)]
            computed = process.encode(checkpoint, layers, device, precision, batches, threads)
            for key, new in zip(missing, computed, strict=True):
                known[key] = cache.arrays(STEP, key, new.copy, version)
        yield from zip(group, map(known.__getitem__, keys), strict=True)


def _groups(chunks: Iterable[Chunk], seconds: float) -> Iterator[list[Chunk]]:
    group, total = [], 0.0
    for chunk in chunks:
        group.append(chunk)
        total += len(chunk.samples) / chunk.rate
        if total >= seconds:
            yield group
            group, total = [], 0.0
    if group:
        yield group


@stored(
    "encoder",
    "model chunk precision dimensions",
    layers="used_layers",
    revision="commit",
    sha256="weights_sha256",
)
class Encoder(Extractor):
    """Whisper, wav2vec 2.0, HuBERT, WavLM or XLS-R. The recording's level does not matter."""

    kind: Annotated[Literal["ENCODER"], BeforeValidator(lambda kind: str(kind).strip().upper())] = Field(
        "ENCODER", description="A pretrained speech encoder. It needs the extra `encoder`."
    )
    model: str = Field(
        "openai/whisper-small",
        min_length=1,
        description="A name on the Hugging Face hub, or a folder with config.json and model.safetensors.",
    )
    layers: Annotated[tuple[Annotated[int, Field(ge=1)], ...], OneOrMore] = Field(
        (),
        description="The layers to use, counted from 1. By default those from a third to two thirds "
        "of the depth, such as 4 to 8 of 12.",
    )
    chunk: float = Field(
        10.0, ge=1, le=30, description="Seconds heard at once. Longer audio goes in overlapping chunks."
    )
    dimensions: int | None = Field(
        None, ge=1, le=200, description="For HMMs: how many dimensions the frames are projected to."
    )
    precision: Annotated[Literal["int8", "auto", "float32"], AnyCase] = Field(
        "int8",
        description="Of the products. `int8` is for Whisper on a processor with AVX2, and otherwise as "
        "`auto`, which takes bfloat16 where the machine does that faster.",
    )
    device: Annotated[str, Field(pattern=DEVICE_PATTERN), BeforeValidator(check_device)] = Field(
        "auto",
        description="`cpu`, `cuda`, `cuda:1` or `mps`; `auto` takes a GPU if one can run the model. "
        "It is not saved.",
    )
    revision: str | None = Field(None, description="A commit, tag or branch on the hub; by default `main`.")
    sha256: Annotated[str, AnyCase, Field(min_length=64, max_length=64)] | None = Field(
        None, description="If given, weights with another digest are refused. A saved model always gives it."
    )
    _lost_from: Path | None = None  # the saved model that did not find its folder

    def found_from(self, saved: Path) -> Self:
        """As the model in the folder `saved` holds it. Both folders may have moved since it was written."""
        if self.revision:
            return self
        if folder := moved_folder(self.model, self.sha256, saved):
            return self.model_copy(update={"model": str(folder)})
        lost = self.model_copy()
        lost._lost_from = saved.resolve()  # a fault only in use, since other systems may not need it
        return lost

    @property
    def checkpoint(self) -> Checkpoint:
        if self._lost_from and not Path(self.model).is_dir():
            name = PureWindowsPath(self.model).name
            raise InputError(
                f"{self._lost_from}: its encoder is no longer in {self.model}, and no folder near the model "
                f"has the weights with the SHA-256 {self.sha256}. Put the encoder's folder at "
                f"{self._lost_from.parent / name}, or under that name in any folder above."
            )
        checkpoint = locate(self.model, self.revision)
        design = checkpoint.design
        if max(self.layers, default=0) > design.depth:
            raise InputError(f"{self.model} has {design.depth} layers, so no layer {max(self.layers)}.")
        if (self.dimensions or 0) > design.width:
            raise InputError(f"{self.model} has only {design.width} dimensions, not {self.dimensions}.")
        return checkpoint

    @property
    def used_layers(self) -> list[int]:
        """Lower layers are close to the spectrum, and higher ones to the words."""
        depth = self.checkpoint.design.depth
        return sorted(set(self.layers or range(max(1, round(depth / 3)), round(2 * depth / 3) + 1)))

    @property
    def commit(self) -> str | None:
        return self.checkpoint.revision

    @property
    def weights_sha256(self) -> str:
        found = self.checkpoint.sha256
        if self.sha256 not in (None, found):
            raise InputError(
                f"{self.model}: these are not the weights that were recorded. Their SHA-256 is {found}, "
                f"not {self.sha256}. Restore them, or train again with these."
            )
        return found

    @property
    def width(self) -> int:
        return self.checkpoint.design.width

    @property
    def fingerprint(self) -> object:
        return [self._network, self.chunk]

    @property
    def _network(self) -> object:
        """What a chunk's frames depend on. Without the name, so that a copy in a folder shares the cache."""
        checkpoint = self.checkpoint
        network = [self.weights_sha256, checkpoint.config, checkpoint.design.standardises]
        if (
            not checkpoint.design.is_usual
        ):  # so that the usual ones keep their keys, and their hours of frames
            network.append(checkpoint.design)
        return [VERSION, network, self.used_layers, self.precision]

    def grid(self, rate: int) -> Grid:
        return replace(self.checkpoint.design.grid, rate=rate)

    def frames(self, samples: Samples, rate: int) -> Floats:
        return np.concatenate([block for block, _ in self.blocks([samples], rate)])

    def each(self, speech: Speech, title: str) -> Iterator[Floats]:
        utterances = (audio.load(clips, speech.rate) for clips in speech.clips)
        with current().progress.task(title, len(speech.clips)) as advance:
            parts = []
            for block, last in self.blocks(utterances, speech.rate):
                parts.append(block)
                if last:
                    yield np.concatenate(parts)
                    parts = []
                    advance(1)

    def blocks(self, utterances: Iterable[Samples], rate: int) -> Iterator[tuple[Floats, bool]]:
        """The frames of one chunk after another, each with whether it ends its utterance.

        Memory does not grow with their number. Chunks are cached by their samples, whatever recipe asks.
        """
        for chunk, arrays in self._encoded(utterances, rate):
            yield arrays["frames"][chunk.kept].astype(np.float32), chunk.last

    def layer_means(self, utterances: Iterable[Samples], rate: int) -> Iterator[Floats]:
        """For each utterance (layers, width): the mean over time of each layer, which `frames` averages."""
        means, weights = [], []
        for chunk, arrays in self._encoded(utterances, rate):
            means.append(arrays["means"])
            weights.append(chunk.kept.stop - chunk.kept.start)
            if chunk.last:
                yield np.average(means, axis=0, weights=weights).astype(np.float32)
                means, weights = [], []

    def _encoded(self, utterances: Iterable[Samples], rate: int) -> Iterator[tuple[Chunk, Arrays]]:
        grid, seconds = self.grid(rate), min(self.chunk, self.checkpoint.design.longest)
        pieces = (chunk for samples in utterances for chunk in chunks(samples, grid, seconds))
        device = current().device if self.device == "auto" else self.device
        return encoded(pieces, self.checkpoint, self.used_layers, device, self.precision, self._network)
