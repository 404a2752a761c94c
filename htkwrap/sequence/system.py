"""A trained sequence recogniser, as it is saved and applied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import softmax

from htkwrap.audio import Speech
from htkwrap.classifiers.calibration import Familiarity
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.stored import stored
from htkwrap.data.turns import Turns, speech_times, whole_if_utterance
from htkwrap.features.extractor import Extractor
from htkwrap.features.projection import Projection
from htkwrap.hmm.decoding import decode, likelihoods
from htkwrap.runtime.context import current, using
from htkwrap.runtime.progress import Progress
from htkwrap.sequence.recordings import (
    LONGEST_DROPOUT,
    Observations,
    Phrase,
    Recordings,
    audible,
    grid_of,
    loudness,
    word_track,
)
from htkwrap.sequence.rescoring import Rescorer, snapped

LONGEST = 300.0  # seconds of speech in a turn, and about as many in a passage and in a batch


def shortened(times: Floats, longest: float) -> Floats:
    """Each of (turns, 2) times in the fewest equal pieces of at most `longest` seconds."""
    cuts = (np.linspace(start, end, 1 + int(np.ceil((end - start) / longest))) for start, end in times)
    return np.array([piece for cut in cuts for piece in pairwise(cut)]).reshape(-1, 2)


def each_batch(turns: Turns) -> Iterator[tuple[Ints, Turns]]:
    """The item of each passage, and the turns with their passages as items. Reports progress.

    A passage is decoded as a whole, and where it ends depends on no other item.
    """
    if not len(turns):
        return
    seconds = turns.speech.samples / turns.speech.rate
    before = np.cumsum(turns.speech.samples) - turns.speech.samples
    longest = round(LONGEST * turns.speech.rate)
    part_of_item = (before - before[np.searchsorted(turns.item, turns.item)]) // longest
    opens = (np.diff(turns.item, prepend=-1) > 0) | (np.diff(part_of_item, prepend=0) > 0)
    passage = np.cumsum(opens) - 1
    batch = (before[opens] // longest)[passage]
    whole_seconds = np.ceil(seconds).astype(int)
    with current().progress.task("Following the emotions", int(whole_seconds.sum())) as advance:
        for own in np.split(np.arange(len(turns)), np.flatnonzero(np.diff(batch)) + 1):
            yield turns.item[own[opens[own]]], replace(turns.take(own), item=passage[own] - passage[own[0]])
            advance(int(whole_seconds[own].sum()))


@stored(
    "emotion_space",
    "points acoustic_scale syllables_per_word full_arousal arousals",
    version=2,
    added={"arousals": None},
)
@dataclass(frozen=True)
class Space:
    """From likelihoods to valence; and to arousal from those too, or from the speaking rate."""

    points: Floats  # each emotion's valence; NaN if it has none
    acoustic_scale: float  # turns log likelihoods per frame into log probabilities
    syllables_per_word: float
    full_arousal: float  # words a second
    arousals: Floats | None = None  # each emotion's, as `points`; none if it is the speaking rate

    def expected(self, points: Floats, per_frame: Floats) -> Floats:
        """The emotions' points, averaged by how well each HMM fits."""
        placed = ~np.isnan(points)
        if not placed.any():
            return np.full(len(per_frame), np.nan)
        return np.asarray(softmax(self.acoustic_scale * per_frame[:, placed], axis=1) @ points[placed])


@stored(
    "sequence_system",
    "features silence threshold models network rescorer space projection whole_utterances levels",
    version=2,
)
@dataclass(frozen=True)
class SequenceSystem:
    """Its timelines are tables with a row for each stretch of one emotion, and none for time without speech.

    The columns are `utterance`, `start` and `end` in seconds, `label`, `valence`, `arousal` and
    `score_EMOTION`; and `familiar`, if it depends on the level.
    """

    features: dict[str, Extractor]
    silence: str  # the method
    threshold: float  # dB
    models: Models
    network: Network
    rescorer: Rescorer | None
    space: Space
    projection: Projection | None = None
    whole_utterances: bool = True  # as models of format 1 hear them: with their pauses and silent ends
    levels: Familiarity | None = None  # of the training speech, if the frames depend on the level

    def __post_init__(self) -> None:
        # Kernels do not check bounds, and a saved system may have been edited.
        count = len(self.models.names)
        if any(
            each.network.log_probabilities.shape != (1 + count, count)
            for each in (self, self.rescorer or self)
        ):
            raise ValueError("a network does not fit the models")
        if self.projection and self.projection.dimensions != len(self.models.floor):
            raise ValueError("the projection does not fit the models")

    @property
    def states(self) -> int:
        return self.models.states

    @property
    def choices(self) -> dict[str, float]:
        """What was set or tuned in its fold."""
        history = self.network.log_probabilities[self.network.allowed].any()
        choices = {"penalty": self.network.penalty, "bigram_weight": self.network.weight if history else 0}
        if self.silence == "fixed":
            choices["silence_db"] = self.threshold
        if self.rescorer:
            choices |= {
                "rescoring_weight": self.rescorer.weight,
                "rescoring_penalty": self.rescorer.network.penalty,
            }
        return choices

    def apply(self, speech: Speech, marked: list[Floats] | None = None) -> pd.DataFrame:
        """Find the timelines of new audio of any length, in bounded memory.

        `marked` has each item's (turns, 2) times of speech, if they are known. Otherwise they are detected.
        """
        found = marked or speech_times(speech)
        if self.whole_utterances and not marked:
            found = list(map(whole_if_utterance, found, (speech.samples / speech.rate).tolist()))
        return self.follow(Turns.cut(speech, [shortened(times, LONGEST) for times in found]))

    def follow(self, turns: Turns) -> pd.DataFrame:
        """The timelines of the items whose speech lies in these turns."""
        tables = []
        for items, passages in each_batch(
            audible(turns, grid_of(self.features, turns.speech.rate), self.states)
        ):
            names = np.array(passages.speech.names)[np.unique(passages.item, return_index=True)[1]].tolist()
            with using(progress=Progress()):  # the batches are the progress
                recordings = Recordings.of(passages, names, self.features, self.states)
                rows = self.timelines(recordings, np.arange(len(items)))
            tables.append(rows.assign(utterance=items[rows["utterance"]]))
        return pd.concat(tables, ignore_index=True) if tables else self._no_rows()

    def timelines(
        self, recordings: Recordings, items: Ints, phrases: Sequence[Sequence[Phrase]] = ()
    ) -> pd.DataFrame:
        """`phrases` are the transcripts of all the recordings, where there are any."""
        items = items[recordings.frames.lengths[items] > 0]
        if not len(items):
            return self._no_rows()
        observations = self._make_observations(recordings)
        decoded = decode(self.models, observations.take(items).frames, self.network)
        found = in_original_frames(decoded, items, recordings, observations)
        if self.rescorer:
            found = self.rescorer.rescore(self.models, recordings, observations, found)
        return self.describe(recordings, recordings.split_at_turns(found), phrases)

    def describe(
        self, recordings: Recordings, stretches: Segments, phrases: Sequence[Sequence[Phrase]] = ()
    ) -> pd.DataFrame:
        """Each stretch's time in its original audio, and its place in the space."""
        observations = self._make_observations(recordings)
        observed = observations.from_original(stretches)
        per_frame = (
            likelihoods(self.models, observations.frames, observed) / np.maximum(observed.lengths, 1)[:, None]
        )
        per_frame[observed.lengths < self.states] = np.nan
        arousal = (
            self._speaking_rates(recordings, stretches, phrases) / self.space.full_arousal
            if self.space.arousals is None
            else self.space.expected(self.space.arousals, per_frame)
        )
        rows = self._rows(stretches, recordings.seconds(stretches), arousal, per_frame)
        if self.levels:
            rows["familiar"] = self.levels.judge(loudness(recordings, stretches))[1]
        return rows

    def _speaking_rates(
        self, recordings: Recordings, stretches: Segments, phrases: Sequence[Sequence[Phrase]]
    ) -> Floats:
        said = []
        for item in np.unique(stretches.utterance):
            voice, own = recordings.contours[item], stretches.of(item)
            track = word_track(voice, phrases[item] if phrases else (), self.space.syllables_per_word)
            said.append(track[own.stop] - track[own.start])
        words, seconds = np.concatenate(said).T
        return np.asarray(words / np.maximum(seconds, recordings.grid.period))

    def _make_observations(self, recordings: Recordings) -> Observations:
        dropout = np.inf if self.whole_utterances else LONGEST_DROPOUT
        return Observations.of(
            recordings, self.silence, self.threshold, self.states, self.projection, dropout
        )

    def _rows(self, stretches: Segments, times: Floats, arousal: Floats, per_frame: Floats) -> pd.DataFrame:
        columns = {
            "utterance": stretches.utterance,
            "start": times[:, 0],
            "end": times[:, 1],
            "label": np.array(self.models.names, object)[stretches.label],
            **({"familiar": np.zeros(len(stretches), bool)} if self.levels else {}),
            "valence": self.space.expected(self.space.points, per_frame).round(4),
            "arousal": arousal.round(4),
        }
        scores = zip(self.models.names, per_frame.round(4).T, strict=True)
        return pd.DataFrame(columns | {f"score_{name}": each for name, each in scores})

    def _no_rows(self) -> pd.DataFrame:
        no_scores = np.zeros((0, len(self.models.names)))
        return self._rows(Segments.from_rows([]), np.zeros((0, 2)), np.zeros(0), no_scores)


def in_original_frames(
    decoded: Segments, items: Ints, recordings: Recordings, observations: Observations
) -> Segments:
    """From a decoding of `observations.take(items)`. A change that is nearly at a pause moves there."""
    found = observations.to_original(replace(decoded, utterance=items[decoded.utterance]))
    first, period = recordings.frames.spans[found.utterance, 0], recordings.grid.period
    pauses = recordings.turns[recordings.turns.start > 0]
    pause_rows = recordings.frames.spans[pauses.utterance, 0] + pauses.start
    length = recordings.frames.lengths[found.utterance]

    def moved(frames: Ints) -> Ints:
        near = snapped(first + frames, pause_rows, period) - first
        return np.where((frames > 0) & (frames < length) & (near > 0) & (near < length), near, frames)

    found = replace(found, start=moved(found.start), stop=moved(found.stop))
    return found[found.lengths > 0]
