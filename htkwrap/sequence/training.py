"""What one fold may learn from, with its altered and spliced copies; its HMMs; and its history model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from htkwrap.arrays import Floats, Ints, Texts
from htkwrap.corpora.augmentation import augmented
from htkwrap.corpora.dataset import Dataset
from htkwrap.corpora.joining import concatenated
from htkwrap.corpora.related import connected
from htkwrap.corpora.splicing import with_pauses
from htkwrap.corpora.turns import Turns, labelled_only, timelines
from htkwrap.features.projection import Projection
from htkwrap.hmm.replay import TrainingData
from htkwrap.hmm.training import Training, train
from htkwrap.hmms import MIN_EXAMPLES, Network, Segments, log_or_zero
from htkwrap.sequence.rates import Phrase, phrases_of
from htkwrap.sequence.recordings import Recordings
from htkwrap.sequence.settings import Decoding, RecogniserSettings
from htkwrap.sequence.silence import Observations, silence_threshold

LONGEST_PAUSE = 1.5  # seconds. Pauses are cut out before training, so longer ones would only take time.

PENALTIES = (
    -300,
    -200,
    -450,
    -150,
    -700,
    -100,
    -1000,
    -60,
    -1500,
    -30,
    -2500,
    0,
)  # a tie goes to the earlier
BIGRAM_WEIGHTS = (0, 30, 100)


@dataclass(frozen=True, eq=False)
class Copies:
    """Which of the corpus's items each item is made of, as pairs. An original is made of itself."""

    item: Ints
    source: Ints
    related: Ints  # of the corpus's items

    def made_of(self, originals: Ints) -> Ints:
        """The items that hold no speech of any other."""
        return np.setdiff1d(self.item, self.item[~np.isin(self.source, originals)])

    @cached_property
    def families(self) -> Ints:
        """A number that is the same for items that share any speech, directly or through others."""
        originals = range(len(self.related))
        _, firsts, groups = np.unique(self.related, return_index=True, return_inverse=True)
        links = [
            *zip(originals, firsts[groups].tolist(), strict=True),
            *np.c_[self.item, self.source].tolist(),
        ]
        return connected(int(self.item.max()) + 1, links)


def with_copies(
    dataset: Dataset, settings: RecogniserSettings, apart: Sequence[str]
) -> tuple[Dataset, Copies]:
    """The dataset followed by the copies. A test corpus has none."""
    own = np.flatnonzero(~dataset.held_out)
    parts, sources = [dataset], [[index] for index in range(len(dataset))]
    if settings.augment:
        more, originals = augmented(labelled_only(dataset.take(own)), settings.augment, settings.seed)
        parts.append(more.take(np.arange(len(own), len(more))))
        sources += own[originals[len(own) :], None].tolist()
    if conditions := settings.splicing.train:
        shorter = tuple(min(seconds, LONGEST_PAUSE) for seconds in settings.splicing.pauses)
        splicing = settings.splicing.model_copy(update={"pauses": shorter})
        for copy in range(conditions.copies):
            more, members = with_pauses(dataset.take(own), splicing, conditions, [settings.seed, copy], apart)
            parts.append(more)
            sources += [own[each].tolist() for each in members]
    item = np.repeat(np.arange(len(sources)), [len(each) for each in sources])
    return concatenated(parts), Copies(item, np.concatenate(sources), dataset.related)


def transition_counts(truth: Segments, emotions: int) -> Ints:
    """(1 + emotions, emotions): from the start, then from each emotion."""
    counts = np.zeros((1 + emotions, emotions), int)
    first = np.diff(truth.utterance, prepend=-1) > 0
    np.add.at(counts, (np.where(first, 0, np.roll(truth.label, 1) + 1), truth.label), 1)
    return counts


def bigram(truth: Segments, emotions: int, repeats: bool) -> Floats:
    """Log probabilities, with one more of each transition than was seen."""
    counts = transition_counts(truth, emotions) + 1
    if not repeats:
        np.fill_diagonal(counts[1:], 0)
    return log_or_zero(counts / counts.sum(axis=1, keepdims=True))


def networks(decoding: Decoding, truth: Segments, emotions: int) -> list[Network]:
    """One for each choice that the recipe leaves open."""
    history = bigram(truth, emotions, decoding.repeats)
    flat = np.where(Network(history).allowed, 0.0, history)
    return [
        Network(history, weight, penalty) if weight else Network(flat, 1.0, penalty)
        for weight in (BIGRAM_WEIGHTS if decoding.bigram_weight is None else [decoding.bigram_weight])
        for penalty in (PENALTIES if decoding.penalty is None else [decoding.penalty])
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """Everything is measured once, for all items. Whatever is fitted comes from `items` alone."""

    settings: RecogniserSettings
    labels: list[str]
    recordings: Recordings  # the corpus's own items, then their copies; as are the next three
    stretches: Segments  # the true emotions, turn by turn
    people: Texts
    copies: Copies
    phrases: Sequence[Sequence[Phrase]]  # of the corpus's own items
    originals: Ints  # those of them that may be learnt from
    threshold: float = 0.0  # of silence, in dB

    @classmethod
    def of(cls, settings: RecogniserSettings, dataset: Dataset, apart: Sequence[str] = ()) -> Self:
        """Items that differ in a column of `apart` are never spliced together."""
        everything, copies = with_copies(dataset, settings, apart)
        spans, names = timelines(everything), everything.speech.names
        labels = sorted({span.label for timeline in spans for span in timeline})
        recordings = Recordings.of(Turns.of(everything), names, settings.features, settings.model.states)
        return cls(
            settings=settings,
            labels=labels,
            recordings=recordings,
            stretches=recordings.labelled(spans, labels),
            people=everything.people,
            copies=copies,
            phrases=[phrases_of(item, spans[n], recordings, n) for n, item in enumerate(dataset.utterances)],
            originals=np.arange(len(dataset)),
        )

    def fold(self, originals: Ints) -> Self:
        """To learn from only some of the corpus's items, and from the copies that are made of no others."""
        threshold = silence_threshold(self.recordings, self.settings.silence, originals)
        return replace(self, originals=originals, threshold=threshold)

    @cached_property
    def items(self) -> Ints:
        return self.with_copies(self.originals)

    def with_copies(self, originals: Ints) -> Ints:
        """Less those that hold no labelled speech."""
        return np.intersect1d(self.copies.made_of(originals), self.stretches.utterance)

    def stretches_of(self, items: Ints) -> Segments:
        return self.stretches[np.isin(self.stretches.utterance, items)]

    def truth(self, items: Ints) -> Segments:
        """With the items numbered afresh. An emotion that goes on after a pause is one segment."""
        return self.stretches.take(items).merged()

    @cached_property
    def projection(self) -> Projection | None:
        if not self.settings.projection:
            return None
        stretches = self.stretches_of(self.items)
        stretches = stretches[stretches.lengths > 0]
        labels = np.repeat(stretches.label, stretches.lengths)
        return Projection.fit(self.recordings.frames.cut(stretches), self.settings.projection, labels)

    @cached_property
    def heard(self) -> Observations:
        method, states = self.settings.silence.method, self.settings.model.states
        return Observations.of(self.recordings, method, self.threshold, states, self.projection)

    def heard_truth(self, items: Ints) -> Segments:
        """The truth in the frames that the HMMs hear, less the emotions of which too little is left."""
        segments = self.heard.take(items).from_original(self.truth(items))
        return segments[segments.lengths >= self.settings.model.states].merged()

    @property
    def for_hmms(self) -> TrainingData:
        """Each model starts from the files that hold only its emotion, if there are enough of them."""
        frames, segments = self.heard.take(self.items).frames, self.heard_truth(self.items)
        alone = np.bincount(segments.utterance)[segments.utterance] == 1
        scarce = np.bincount(segments.label[alone], minlength=len(self.labels)) < MIN_EXAMPLES
        return TrainingData(frames, segments[alone | scarce[segments.label]], segments, self.settings.model)

    def train(self) -> Training:
        frames, examples, transcripts, topology, _ = self.for_hmms
        return train(self.labels, frames, examples, transcripts, topology, "Training")

    @cached_property
    def networks(self) -> list[Network]:
        """Spliced copies have a random order, so the history is the corpus's own."""
        return networks(self.settings.decoding, self.truth(self.originals), len(self.labels))
