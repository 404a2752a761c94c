"""Defines a trained sequence recogniser, as it is saved and applied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import softmax

from htkwrap.audio import AudioBatch
from htkwrap.classifiers.calibration import Familiarity
from htkwrap.core.arrays import Floats, Ints
from htkwrap.core.coding import Coding
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.stored import stored
from htkwrap.data.turns import TurnBatch, detect_turn_times, extend_if_one_utterance
from htkwrap.features.extractor import Extractor
from htkwrap.features.projection import Projection
from htkwrap.hmm.decoding import decode, score_segments
from htkwrap.hmm.steps import Decoded, Given, HmmHistory
from htkwrap.measures.table import Table
from htkwrap.runtime.context import get_runtime, using
from htkwrap.runtime.progress import Progress
from htkwrap.sequence.frames import (
    LONGEST_DROPOUT,
    CodedRecordings,
    Observations,
    Phrase,
    accumulate_words,
    drop_short_turns,
    get_common_grid,
    measure_loudness,
)
from htkwrap.sequence.rescoring import Rescorer, snap

LONGEST = 300.0  # seconds of speech in a turn, and about as many in a passage and in a batch


def cut_long_turns(times: Floats, longest: float) -> Floats:
    """Cut each of (turns, 2) times into the fewest equal pieces of at most `longest` seconds."""
    cuts = (np.linspace(start, end, 1 + int(np.ceil((end - start) / longest))) for start, end in times)
    return np.array([piece for cut in cuts for piece in pairwise(cut)]).reshape(-1, 2)


def batch_passages(turns: TurnBatch) -> Iterator[tuple[Ints, TurnBatch]]:
    """Group turns into passages, and yield batches of them: each passage's item, and the turns by passage.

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
    with get_runtime().progress.task("Following the emotions", int(whole_seconds.sum())) as advance:
        for in_batch in np.split(np.arange(len(turns)), np.flatnonzero(np.diff(batch)) + 1):
            yield (
                turns.item[in_batch[opens[in_batch]]],
                replace(turns.take(in_batch), item=passage[in_batch] - passage[in_batch[0]]),
            )
            advance(int(whole_seconds[in_batch].sum()))


@stored(
    "emotion_space",
    "points acoustic_scale syllables_per_word full_arousal arousals",
    version=2,
    added={"arousals": None},
)
@dataclass(frozen=True)
class EmotionSpace:
    """Places a stretch in the plane of valence and arousal, by its likelihoods or its speaking rate."""

    points: Floats  # each emotion's valence; NaN if it has none
    acoustic_scale: float  # turns log likelihoods per frame into log probabilities
    syllables_per_word: float
    full_arousal: float  # words a second
    arousals: Floats | None = None  # each emotion's, as `points`; none if it is the speaking rate

    def average_points(self, points: Floats, per_frame: Floats) -> Floats:
        """Average the emotions' points by how well each HMM fits."""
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
    """Recognises which emotion is heard when, and gives the result as a table of timelines.

    The table has a row for each stretch of one emotion, and none for time without speech. The columns are
    `utterance`, `start` and `end` in seconds, `label`, `valence`, `arousal` and `score_EMOTION`; and
    `familiar`, if the system depends on the level.
    """

    features: dict[str, Extractor]
    silence: str  # the method
    threshold: float  # dB
    models: Models
    network: Network
    rescorer: Rescorer | None
    space: EmotionSpace
    projection: Projection | None = None
    whole_utterances: bool = True  # as models of format 1 hear them: with their pauses and silent ends
    levels: Familiarity | None = None  # of the training speech, if the frames depend on the level

    def __post_init__(self) -> None:
        # Kernels do not check bounds, and a saved system may have been edited.
        count = len(self.models.names)
        if any(
            holder.network.log_probabilities.shape != (1 + count, count)
            for holder in (self, self.rescorer or self)
        ):
            raise ValueError("a network does not fit the models")
        if self.projection and self.projection.dimensions != len(self.models.floor):
            raise ValueError("the projection does not fit the models")

    @property
    def states(self) -> int:
        return self.models.states

    @property
    def coding(self) -> Coding | None:
        """The settings of HCopy, if the HMMs take its features and no others."""
        first, *others = self.features.values()
        return first if isinstance(first, Coding) and not others and not self.projection else None

    @property
    def choices(self) -> dict[str, float]:
        """The values that were set or tuned in its fold."""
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

    def predict(self, speech: AudioBatch, marked: list[Floats] | None = None) -> pd.DataFrame:
        """Find the timelines of new audio of any length, in bounded memory.

        `marked` has each item's (turns, 2) times of speech, if they are known. Otherwise they are detected.
        """
        return self.predict_turns(self._cut_into_turns(speech, marked))

    def record_decoding(self, speech: AudioBatch) -> HmmHistory:
        """Record how the HMMs decode new audio: the frames that are left of it, and the network."""
        recordings = CodedRecordings.from_turns(
            self._cut_into_turns(speech), speech.names, self.features, self.states
        )
        frames = self._make_observations(recordings).take(np.flatnonzero(recordings.frames.lengths)).frames
        return HmmHistory(self.coding, [Given(self.models), Decoded(self.models, self.network, [frames])])

    def _cut_into_turns(self, speech: AudioBatch, marked: list[Floats] | None = None) -> TurnBatch:
        turn_times = marked or detect_turn_times(speech)
        if self.whole_utterances and not marked:
            turn_times = list(
                map(extend_if_one_utterance, turn_times, (speech.samples / speech.rate).tolist())
            )
        return TurnBatch.cut(speech, [cut_long_turns(times, LONGEST) for times in turn_times])

    def predict_turns(self, turns: TurnBatch) -> pd.DataFrame:
        """Find the timelines of the items whose speech lies in these turns."""
        tables = []
        for items, passages in batch_passages(
            drop_short_turns(turns, get_common_grid(self.features, turns.speech.rate), self.states)
        ):
            names = np.array(passages.speech.names)[np.unique(passages.item, return_index=True)[1]].tolist()
            with using(progress=Progress()):  # the batches are the progress
                recordings = CodedRecordings.from_turns(passages, names, self.features, self.states)
                rows = self.predict_coded(recordings, np.arange(len(items)))
            tables.append(rows.assign(utterance=items[rows["utterance"]]))
        return pd.concat(tables, ignore_index=True) if tables else self._make_empty_table()

    def predict_coded(
        self, recordings: CodedRecordings, items: Ints, phrases: Sequence[Sequence[Phrase]] = ()
    ) -> pd.DataFrame:
        """Find the timelines of some items that are already coded.

        `phrases` are all the items' transcripts, if any.
        """
        items = items[recordings.frames.lengths[items] > 0]
        if not len(items):
            return self._make_empty_table()
        observations = self._make_observations(recordings)
        decoded = decode(self.models, observations.take(items).frames, self.network)
        stretches = restore_frames(decoded, items, recordings, observations)
        if self.rescorer:
            stretches = self.rescorer.rescore(self.models, recordings, observations, stretches)
        return self.tabulate(recordings, recordings.split_at_turns(stretches), phrases)

    def tabulate(
        self, recordings: CodedRecordings, stretches: Segments, phrases: Sequence[Sequence[Phrase]] = ()
    ) -> pd.DataFrame:
        """Make a row for each stretch, with its time in the original audio, its valence and its arousal."""
        observations = self._make_observations(recordings)
        observed = observations.from_original(stretches)
        per_frame = (
            score_segments(self.models, observations.frames, observed)
            / np.maximum(observed.lengths, 1)[:, None]
        )
        per_frame[observed.lengths < self.states] = np.nan
        arousal = (
            self._measure_speaking_rates(recordings, stretches, phrases) / self.space.full_arousal
            if self.space.arousals is None
            else self.space.average_points(self.space.arousals, per_frame)
        )
        rows = self._make_rows(stretches, recordings.segments_to_seconds(stretches), arousal, per_frame)
        if self.levels:
            levels = measure_loudness(recordings, stretches)
            rows["familiar"] = self.levels.judge(Table.of(levels), np.arange(len(levels)))[1]
        return rows

    def _measure_speaking_rates(
        self, recordings: CodedRecordings, stretches: Segments, phrases: Sequence[Sequence[Phrase]]
    ) -> Floats:
        said = []
        for item in np.unique(stretches.utterance):
            voice, of_item = recordings.contours[item], stretches.select_utterance(item)
            track = accumulate_words(voice, phrases[item] if phrases else (), self.space.syllables_per_word)
            said.append(track[of_item.stop] - track[of_item.start])
        words, seconds = np.concatenate(said).T
        return np.asarray(words / np.maximum(seconds, recordings.grid.period))

    def _make_observations(self, recordings: CodedRecordings) -> Observations:
        dropout = np.inf if self.whole_utterances else LONGEST_DROPOUT
        return Observations.from_recordings(
            recordings, self.silence, self.threshold, self.states, self.projection, dropout
        )

    def _make_rows(
        self, stretches: Segments, times: Floats, arousal: Floats, per_frame: Floats
    ) -> pd.DataFrame:
        columns = {
            "utterance": stretches.utterance,
            "start": times[:, 0],
            "end": times[:, 1],
            "label": np.array(self.models.names, object)[stretches.label],
            **({"familiar": np.zeros(len(stretches), bool)} if self.levels else {}),
            "valence": self.space.average_points(self.space.points, per_frame).round(4),
            "arousal": arousal.round(4),
        }
        scores = zip(self.models.names, per_frame.round(4).T, strict=True)
        return pd.DataFrame(columns | {f"score_{name}": column for name, column in scores})

    def _make_empty_table(self) -> pd.DataFrame:
        no_scores = np.zeros((0, len(self.models.names)))
        return self._make_rows(Segments.from_rows([]), np.zeros((0, 2)), np.zeros(0), no_scores)


def restore_frames(
    decoded: Segments, items: Ints, recordings: CodedRecordings, observations: Observations
) -> Segments:
    """Renumber a decoding of `observations.take(items)` to original frames.

    A change near a pause moves there.
    """
    restored = observations.to_original(replace(decoded, utterance=items[decoded.utterance]))
    first, period = recordings.frames.spans[restored.utterance, 0], recordings.grid.period
    pauses = recordings.turns[recordings.turns.start > 0]
    pause_rows = recordings.frames.spans[pauses.utterance, 0] + pauses.start
    length = recordings.frames.lengths[restored.utterance]

    def snap_to_pause(frames: Ints) -> Ints:
        near = snap(first + frames, pause_rows, period) - first
        return np.where((frames > 0) & (frames < length) & (near > 0) & (near < length), near, frames)

    restored = replace(restored, start=snap_to_pause(restored.start), stop=snap_to_pause(restored.stop))
    return restored[restored.lengths > 0]
