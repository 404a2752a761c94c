"""Utterances together with what their audio turned out to hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from htkwrap.arrays import Floats, Ints, Mask, Texts
from htkwrap.data.audio import Speech
from htkwrap.data.records import Utterance
from htkwrap.data.survey import Look
from htkwrap.runtime.digests import digest


@dataclass(frozen=True, eq=False)
class Dataset:
    utterances: Sequence[Utterance]
    looks: Sequence[tuple[Look, ...]]  # at each utterance's clips
    rate: int

    def __len__(self) -> int:
        return len(self.utterances)

    def take(self, which: Ints | Mask) -> Self:
        indices = np.arange(len(self))[which]
        return type(self)([self.utterances[i] for i in indices], [self.looks[i] for i in indices], self.rate)

    def column(self, field: str) -> Texts:
        return np.array([getattr(utterance, field) for utterance in self.utterances], object)

    @cached_property
    def held_out(self) -> Mask:
        return self.column("held_out").astype(bool)

    @cached_property
    def offsets(self) -> Floats:
        """Where each utterance starts in its file; 0 for spliced ones, whose times are their own."""
        return np.array([each.clips[0].start if len(each.clips) == 1 else 0.0 for each in self.utterances])

    @cached_property
    def samples(self) -> Ints:
        return np.array([sum(look.samples for look in looks) for looks in self.looks], np.int64)

    @cached_property
    def rms(self) -> Floats:
        return np.array([looks[0].rms for looks in self.looks])

    @cached_property
    def speech(self) -> Speech:
        content = digest([self.rate, [[look.content for look in looks] for looks in self.looks]])
        return Speech(
            [u.clips for u in self.utterances],
            self.column("origin").tolist(),
            self.samples,
            self.rate,
            content,
        )

    @cached_property
    def twins(self) -> Ints:
        """A number that is the same for utterances that share any audio, directly or through others."""
        parent = list(range(len(self)))

        def root(index: int) -> int:
            while parent[index] != index:
                parent[index] = parent[parent[index]]
                index = parent[index]
            return index

        first_with: dict[str, int] = {}
        for index, looks in enumerate(self.looks):
            for look in looks:
                parent[root(index)] = root(first_with.setdefault(look.content, index))
        return np.array([root(index) for index in range(len(self))])

    @property
    def key(self) -> object:
        """Everything but where the files lie."""
        labels = [{**vars(u), "clips": [clip[1:] for clip in u.clips], "origin": ""} for u in self.utterances]
        return [self.speech.key, labels]
