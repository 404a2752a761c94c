"""Chunks of audio through the cache, and those that it lacks through the encoder, in batches."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from htkwrap.arrays import Arrays
from htkwrap.features.encoders import process
from htkwrap.features.encoders.checkpoint import Checkpoint
from htkwrap.features.encoders.chunks import Chunk
from htkwrap.frames import shards
from htkwrap.runtime.cache import load_arrays
from htkwrap.runtime.context import current
from htkwrap.runtime.digests import digest

STEP = "encoded"
BATCH_SECONDS = 60  # packed together, for one thread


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
