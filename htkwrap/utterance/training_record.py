"""What a saved system keeps of its training data, so that it is never tested on it unawares.

It holds no audio and no names: only about ten spectral peaks a second, and digests of the speakers' names.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from htkwrap.arrays import Ints, Mask
from htkwrap.audio.landmarks import LANDMARK
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.duplicates import find_known_clips
from htkwrap.corpora.labels import plain
from htkwrap.corpora.utterance import Utterance
from htkwrap.runtime.digests import digest
from htkwrap.stored import stored


@stored("training_record", "peaks peak_counts speakers knows_all_speakers")
@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """Recognises a system's training audio, also after it was converted or cut, and its speakers' names."""

    peaks: NDArray[np.uint32]  # of one clip after another: 256 times the frame, plus the frequency bin
    peak_counts: Ints  # of each clip
    speakers: Mapping[str, Ints]  # digests of their names, by known corpus, or by "" for any other
    knows_all_speakers: bool  # none was unknown, or named only within a recording

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Make the record of a dataset."""
        clips = [info.fingerprint for infos in data.infos for info in infos]
        landmarks = np.concatenate(clips)
        speakers: dict[str, set[int]] = {}
        for utterance in {utterance.speaker: utterance for utterance in data.utterances}.values():
            speakers.setdefault(utterance.known_corpus, set()).update(_digest_names(utterance))
        return cls(
            peaks=(256 * landmarks["frame"] + landmarks["bin"]).astype(np.uint32),
            peak_counts=np.array([len(clip) for clip in clips], np.int64),
            speakers={corpus: np.array(sorted(names), np.int64) for corpus, names in speakers.items()},
            knows_all_speakers=not data.has_unknown_speaker.any(),
        )

    def following(self, earlier: "TrainingRecord | None") -> Self:
        """Join this record to that of the system which was adapted. An old system has none."""
        if earlier is None:
            return type(self)(self.peaks, self.peak_counts, self.speakers, knows_all_speakers=False)
        nobody = np.zeros(0, np.int64)
        return type(self)(
            peaks=np.concatenate([earlier.peaks, self.peaks]),
            peak_counts=np.concatenate([earlier.peak_counts, self.peak_counts]),
            speakers={
                corpus: np.union1d(earlier.speakers.get(corpus, nobody), self.speakers.get(corpus, nobody))
                for corpus in {**earlier.speakers, **self.speakers}
            },
            knows_all_speakers=earlier.knows_all_speakers and self.knows_all_speakers,
        )

    def find_audio(self, data: Dataset) -> Mask:
        """Mark the items of `data` that hold some of the training audio."""
        landmarks = np.empty(len(self.peaks), LANDMARK)
        landmarks["frame"], landmarks["bin"] = np.divmod(self.peaks, 256)
        known = np.split(landmarks, self.peak_counts.cumsum()[:-1])
        is_known = find_known_clips(known, [info.fingerprint for infos in data.infos for info in infos])
        owners = np.repeat(np.arange(len(data)), [len(infos) for infos in data.infos])
        return np.isin(np.arange(len(data)), owners[is_known])

    def has_name_of(self, utterance: Utterance) -> bool:
        """Tell whether a training speaker had this name. Two different known corpora share no people."""
        return any(
            np.isin(list(_digest_names(utterance)), names).any()
            for corpus, names in self.speakers.items()
            if not (corpus and utterance.known_corpus and corpus != utterance.known_corpus)
        )


def _digest_names(utterance: Utterance) -> set[int]:
    """Digest a speaker's name, with and without the corpus that pooling puts before it."""
    names = {utterance.speaker}
    if "corpus" in utterance.fields:
        names.add(utterance.speaker.partition(":")[2])
    return {int(digest(plain(name))[:15], 16) for name in names if name}
