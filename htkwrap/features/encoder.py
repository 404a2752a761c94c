"""Takes frames from the middle layers of a pretrained speech encoder, in batches, and caches them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from htkwrap import audio
from htkwrap.audio import AudioBatch
from htkwrap.core.arrays import Arrays, Floats, Samples
from htkwrap.core.errors import InputError
from htkwrap.core.frames import split_into_shards
from htkwrap.core.settings import AnyCase, OneOrMore
from htkwrap.core.stored import stored
from htkwrap.core.timing import Grid
from htkwrap.core.words import join_with_and
from htkwrap.features.encoders import process
from htkwrap.features.encoders.checkpoint import (
    Checkpoint,
    Chunk,
    cut_chunks,
    find_moved_folder,
    locate_checkpoint,
)
from htkwrap.features.extractor import Extractor
from htkwrap.runtime.cache import compute_digest, load_arrays
from htkwrap.runtime.context import DEVICE_PATTERN, check_device, get_runtime

CITATIONS = {
    "whisper": "Radford et al., 2023",
    "wav2vec2": "Baevski et al., 2020",
    "hubert": "Hsu et al., 2021",
    "wavlm": "Chen et al., 2022",
}
STEP = "encoded"
BATCH_SECONDS = 60  # packed together, for one thread

# Hours of frames hang on this number, and not on the text of the code. Raise it when they come out otherwise.
VERSION = 1


def encode_chunks(
    chunks: Iterable[Chunk],
    checkpoint: Checkpoint,
    layers: Sequence[int],
    device: str,
    precision: str,
    fingerprint: object,
) -> Iterator[tuple[Chunk, Arrays]]:
    """Yield each chunk with what `networks.encode` gives for it, from the cache where it can.

    Under a scheduler the cluster's workers encode, each with one thread.
    """

    def encode_group(group: list[Chunk]) -> list[tuple[Chunk, Arrays]]:
        cache, threads = get_runtime().cache, get_runtime().workers.width
        keys = [compute_digest([chunk.samples, chunk.rate]) for chunk in group]
        known = {key: load_arrays(entry) for key in keys if (entry := cache.find(STEP, key, version))}
        missing = {key: chunk for key, chunk in zip(keys, group, strict=True) if key not in known}
        if missing:
            pieces = [chunk.prepare(checkpoint.design.grid) for chunk in missing.values()]
            batches = [pieces[part] for part in split_into_shards(np.array(list(map(len, pieces))), threads)]
            computed = process.encode(checkpoint, layers, device, precision, batches, threads)
            for key, new in zip(missing, computed, strict=True):
                known[key] = cache.arrays(STEP, key, new.copy, version)
        return [(chunk, known[key]) for chunk, key in zip(group, keys, strict=True)]

    workers, version = get_runtime().workers, compute_digest(fingerprint)
    groups = _group_chunks(chunks, BATCH_SECONDS * (1 if workers.is_remote else workers.width))
    return chain.from_iterable(workers.stream(encode_group, groups))


def _group_chunks(chunks: Iterable[Chunk], seconds: float) -> Iterator[list[Chunk]]:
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
    """Frames from a pretrained encoder: Whisper, wav2vec 2.0, HuBERT, WavLM or XLS-R.

    Call it with mono samples and their rate to get (frames, width). The recording's level does not matter.
    The model is downloaded when it is first used.

    >>> import htkwrap
    >>> encoder = htkwrap.Encoder(model="openai/whisper-tiny", layers=[2, 3])
    >>> encoder.layers, encoder.precision
    ((2, 3), 'int8')
    """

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
        """Return the encoder that a saved model means, although both their folders may have moved.

        Args:
            saved: The saved model's folder.
        """
        if self.revision:
            return self
        if folder := find_moved_folder(self.model, self.sha256, saved):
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
        checkpoint = locate_checkpoint(self.model, self.revision)
        design = checkpoint.design
        if max(self.layers, default=0) > design.depth:
            raise InputError(f"{self.model} has {design.depth} layers, so no layer {max(self.layers)}.")
        if (self.dimensions or 0) > design.width:
            raise InputError(f"{self.model} has only {design.width} dimensions, not {self.dimensions}.")
        return checkpoint

    @property
    def used_layers(self) -> list[int]:
        """The layers that are averaged, counted from 1.

        Lower ones are close to the spectrum, higher ones to words.
        """
        depth = self.checkpoint.design.depth
        return sorted(set(self.layers or range(max(1, round(depth / 3)), round(2 * depth / 3) + 1)))

    @property
    def commit(self) -> str | None:
        return self.checkpoint.revision

    @property
    def weights_sha256(self) -> str:
        digest = self.checkpoint.sha256
        if self.sha256 not in (None, digest):
            raise InputError(
                f"{self.model}: these are not the weights that were recorded. Their SHA-256 is {digest}, "
                f"not {self.sha256}. Restore them, or train again with these."
            )
        return digest

    @property
    def width(self) -> int:
        return self.checkpoint.design.width

    @property
    def fingerprint(self) -> object:
        return [self._network_key, self.chunk]

    @property
    def _network_key(self) -> object:
        """What a chunk's frames depend on.

        The name is left out, so that a copy in a folder shares the cache.
        """
        checkpoint = self.checkpoint
        network = [self.weights_sha256, checkpoint.config, checkpoint.design]
        return [VERSION, network, self.used_layers, self.precision]

    def describe(self) -> str:
        citation = CITATIONS.get(self.checkpoint.family)
        return (
            f"the frames of layers {join_with_and(self.used_layers)} of the pretrained encoder "
            f"{self._public_name}{f' ({citation})' if citation else ''}, which took at most {self.chunk:g} "
            f"s at once, in overlapping pieces, at the precision {self.precision}"
        )

    def describe_weights(self) -> str:
        """Say for the method section exactly which weights it has."""
        revision = f"the revision {self.commit}, and " if self.commit else ""
        return f"{self._public_name} had {revision}weights with the SHA-256 {self.weights_sha256}."

    @property
    def _public_name(self) -> str:
        return self.model if self.commit else Path(self.model).name

    def grid(self, rate: int) -> Grid:
        return replace(self.checkpoint.design.grid, rate=rate)

    def compute_frames(self, samples: Samples, rate: int) -> Floats:
        return np.concatenate([block for block, _ in self.blocks([samples], rate)])

    def compute_batch(self, speech: AudioBatch, title: str) -> Iterator[Floats]:
        utterances = (audio.load(clips, speech.rate) for clips in speech.clips)
        with get_runtime().progress.task(title, len(speech.clips)) as advance:
            parts = []
            for block, last in self.blocks(utterances, speech.rate):
                parts.append(block)
                if last:
                    yield np.concatenate(parts)
                    parts = []
                    advance(1)

    def blocks(self, utterances: Iterable[Samples], rate: int) -> Iterator[tuple[Floats, bool]]:
        """Encode utterances a chunk at a time, so that memory does not grow with their length or number.

        Args:
            utterances: The 16-bit samples of each.
            rate: Their sample rate, in Hz.

        Returns:
            An iterator over each chunk's frames, and whether it ends its utterance.
        """
        for chunk, arrays in self._encode(utterances, rate):
            yield arrays["frames"][chunk.kept].astype(np.float32), chunk.last

    def layer_means(self, utterances: Iterable[Samples], rate: int) -> Iterator[Floats]:
        """Average each layer over the time of each utterance.

        Args:
            utterances: The 16-bit samples of each.
            rate: Their sample rate, in Hz.

        Returns:
            An iterator with an array of (layers, width) for each utterance.
        """
        means, weights = [], []
        for chunk, arrays in self._encode(utterances, rate):
            means.append(arrays["means"])
            weights.append(chunk.kept.stop - chunk.kept.start)
            if chunk.last:
                yield np.average(means, axis=0, weights=weights).astype(np.float32)
                means, weights = [], []

    def _encode(self, utterances: Iterable[Samples], rate: int) -> Iterator[tuple[Chunk, Arrays]]:
        grid, seconds = self.grid(rate), min(self.chunk, self.checkpoint.design.longest)
        pieces = (chunk for samples in utterances for chunk in cut_chunks(samples, grid, seconds))
        device = get_runtime().device if self.device == "auto" else self.device
        return encode_chunks(
            pieces, self.checkpoint, self.used_layers, device, self.precision, self._network_key
        )
