"""Finds who speaks when in a recording of a known number of people.

1. The segmentation model finds the voices in each window. Each of those is a *local voice*.
2. Local voices are grouped into people: by their spectra, by where the windows overlap, and by whether the
   segmentation model takes two of them for one person when they are spliced together.
3. The windows vote on who speaks in each frame.
4. An HMM with a state for each person, trained on the recording itself, refines that.

The constants were chosen on the conversations that `benchmarks/speakers.py` scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from htkwrap import audio
from htkwrap.audio import Clip
from htkwrap.audio.loudness import average_loud_power
from htkwrap.audio.speech import find_runs
from htkwrap.core.arrays import Floats, Ints, Mask, Samples
from htkwrap.features.filter_banks import Mfcc
from htkwrap.formats.tiers import Turn
from htkwrap.hmm.hmm_set import HMMSet
from htkwrap.kernels.compiled import kernel
from htkwrap.recordings.segmentation import (
    CLASSES,
    FIRST_FRAME,
    FRAME,
    FRAMES,
    RATE,
    VOICES,
    WINDOW,
    segment_windows,
)
from htkwrap.recordings.sides import mark_own_frames
from htkwrap.runtime.context import using
from htkwrap.runtime.progress import Progress

CROSSTALK = 0.1  # of the louder side's power, each beside its own speech: less is only heard through
CEPSTRA = Mfcc(kind="MFCC_0", cepstra=19, channels=40, window=0.032, hop=FRAME / RATE)
GAUSSIANS = 8
MOST_TRAINING_FRAMES = 30_000

# In frames of 17 ms:
HOP = 148  # between windows
LEAST_VOICE = 45  # that a local voice needs to have a say in the grouping
PIECE = 133  # of a local voice, in a spliced window
BLOCK = 300  # is scored by models that have not heard it
FULL_VOICE = 300  # from which a local voice's spectra count in full
LEVEL_SMOOTHING = 22  # over which a side's power is averaged
LEAST_PAUSE = 10
LONGEST_GAP, SHORTEST_TURN = 45, 12

# Grouping. Each weight is in units of one comparison by splicing.
MOST_GROUPED, RUN = 160, 8  # windows; of a long recording, so many are grouped, in runs of so many
COMPARISONS = 6  # rounds, in each of which a local voice meets three others
SAME_PERSON = 0.6  # the segmentation model's likeness from which two pieces count as one person
SPECTRUM_WEIGHT, OVERLAP_WEIGHT, WINDOW_WEIGHT = 40.0, 0.5, 6.0
STARTS = 20
QUIET = 0.15  # of the frames of speech: the quietest hold more of the room than of a voice

# Refining. Scores are log likelihoods.
RELEVANCE = 16  # frames that the common Gaussians count for, in a person's means
LARGEST_SCORE, VOTE_WEIGHT = 3.0, 0.3  # for each frame
CHANGE_COST, CHANGE_COST_AT_PAUSE = 16.0, 3.2
PASSES = 2


def find_turns(clip: Clip, people: int) -> list[Turn]:
    """Find the turns of at most so many `people`, who are numbered in the order in which they first speak."""
    samples = audio.load([clip], RATE)
    windows, speaking = _segment(samples)
    if people == 1 or np.count_nonzero(windows.sizes >= LEAST_VOICE) < 2:
        return _list_turns(speaking[:, None] > 0)

    # The cepstra's frames start one before the segmentation model's.
    cepstra = np.asarray(CEPSTRA(np.pad(samples, (0, WINDOW)), RATE))[1 : 1 + len(speaking)]
    votes = windows.vote(_group_voices(windows, samples, cepstra, speaking == 1, people))
    speech = np.flatnonzero(speaking)
    # The refined speaker is put first. Where several people speak, the others follow by their votes.
    votes[speech, _refine(cepstra[speech], votes[speech], speaking[speech] == 1, speech)] += VOICES
    return _list_turns(np.argsort(np.argsort(-votes, axis=1), axis=1) < speaking[:, None])


def find_turns_on_sides(sides: Sequence[Clip]) -> list[Turn]:
    """Find the turns in a call that has one person on each side, where the others may be faintly heard."""
    speaks, levels = [], []
    for side in sides:
        samples = audio.load([side], RATE)
        speaks.append(_segment(samples)[1] > 0)
        frames = np.pad(samples, (0, WINDOW))[FIRST_FRAME:][: len(speaks[-1]) * FRAME].reshape(-1, FRAME)
        powers = np.concatenate(
            [block.var(axis=1) for block in np.array_split(frames, 1 + len(frames) // BLOCK)]
        )
        levels.append(uniform_filter1d(powers, LEVEL_SMOOTHING) / max(average_loud_power(powers), 1.0))
    is_own = mark_own_frames(np.array(levels), np.any(speaks, axis=0), CROSSTALK)
    return _list_turns((np.array(speaks) & is_own).T)


def _segment(samples: Samples) -> tuple["Windows", Floats]:
    """Run the segmentation model over a recording. Also return how many people speak in each frame."""
    count = 1 + max(0, -((WINDOW - len(samples)) // (HOP * FRAME)))
    classes = segment_windows(lambda n: samples[n * HOP * FRAME :][:WINDOW], count, "Finding the voices")
    windows = Windows(classes @ CLASSES, classes[..., 1 : 1 + VOICES] > 0.5)
    speaking = np.rint(windows.vote(np.ones((count, VOICES, 1)))[:, 0])
    speaking[max(0, len(samples) - FIRST_FRAME) // FRAME :] = 0
    return windows, speaking


class Windows(NamedTuple):
    """What the segmentation model found in each window. Both arrays are (windows, frames, voices)."""

    activity: Floats  # the probability that a local voice speaks
    is_alone: Mask  # where it speaks, and no other

    @property
    def sizes(self) -> Ints:
        """The frames in which each local voice speaks alone. They are numbered window by window."""
        return np.asarray(self.is_alone.sum(axis=1).ravel())

    def find_frames(self, voice: int) -> Ints:
        """Find the recording's frames in which a local voice speaks alone."""
        window, number = divmod(voice, VOICES)
        return window * HOP + np.flatnonzero(self.is_alone[window, :, number])

    def vote(self, owners: Floats) -> Floats:
        """Average the windows into each person's activity in each frame.

        `owners` is (windows, voices, people), with 1 for the person whom a local voice belongs to.
        """
        taper, length = np.hamming(FRAMES)[:, None], (len(owners) - 1) * HOP + FRAMES
        sums, weights = np.zeros((length, owners.shape[2])), np.zeros((length, 1))
        for window, (activity, owner) in enumerate(zip(self.activity, owners, strict=True)):
            sums[window * HOP :][:FRAMES] += taper * (activity @ owner)
            weights[window * HOP :][:FRAMES] += taper
        return sums / weights


@dataclass(frozen=True)
class Spectra:
    """A recording's frames beside a mixture of Gaussians for all of its voices.

    A voice is the way in which its frames move those Gaussians' means, by MAP.
    """

    frames: Floats
    posteriors: Floats  # (frames, Gaussians)
    weights: Floats
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, cepstra: Floats, trains: Mask) -> Self:
        """Train the mixture on the frames that `trains` marks."""
        rows = cepstra[trains][:: 1 + np.count_nonzero(trains) // MOST_TRAINING_FRAMES]
        with using(progress=Progress()):
            hmms = HMMSet(states=1, mixtures=GAUSSIANS, passes=3, engine="builtin")
            models = hmms.fit(np.array_split(rows, 3), ["speech"] * 3).models_
        weights, means, deviations = models.weights[0, 0], models.means[0, 0], np.sqrt(models.variances[0, 0])
        distances = np.column_stack(
            [
                (((cepstra - mean) / deviation) ** 2).sum(axis=1)
                for mean, deviation in zip(means, deviations, strict=True)
            ]
        )
        scores = np.log(weights + 1e-30) - np.log(deviations).sum(axis=1) - distances / 2
        return cls(cepstra, softmax(scores, axis=1), weights, means, deviations)

    def accumulate(self, frames: Ints) -> Floats:
        """Sum some frames' distances from each Gaussian, in deviations. A last column has their occupancy."""
        occupancy = self.posteriors[frames].sum(axis=0)[:, None]
        distances = (
            self.posteriors[frames].T @ self.frames[frames] - occupancy * self.means
        ) / self.deviations
        return np.hstack([distances, occupancy])

    def score(self, frames: Ints, shift: Floats) -> Floats:
        """Compute how much each frame's log likelihood gains if the means move by so many deviations."""
        direction = shift / self.deviations
        gains = (
            self.frames[frames] @ direction.T - np.vecdot(direction, self.means) - np.vecdot(shift, shift) / 2
        )
        return np.asarray(np.vecdot(gains, self.posteriors[frames]))


def _estimate_shift(sums: Floats, relevance: float = RELEVANCE) -> Floats:
    return sums[..., :-1] / (sums[..., -1:] + relevance)


def _group_voices(
    windows: Windows, samples: Samples, cepstra: Floats, is_single: Mask, people: int
) -> Floats:
    """Give each local voice to a person, as `Windows.vote` takes it."""
    sizes, count = windows.sizes, len(windows.activity)
    # If hardly anyone speaks alone, all frames will have to do.
    is_single = is_single | (np.count_nonzero(is_single) < 2 * LEAST_VOICE)
    is_loud = cepstra[:, -1] >= np.quantile(cepstra[is_single, -1], QUIET)
    # The level is left out, since it tells more of the mood than of the person.
    spectra = Spectra.fit(cepstra[:, :-1], is_single & is_loud)
    own_frames = map(windows.find_frames, range(len(sizes)))
    sums = np.array([spectra.accumulate(frames[is_loud[frames]]) for frames in own_frames])
    vectors = _make_voice_vectors(sums, spectra.weights, sizes)

    # Only the `chosen` windows are grouped. `likeness` and `is_large` have a row for each of their `voices`.
    spoken = np.flatnonzero((sizes.reshape(count, VOICES) >= LEAST_VOICE).any(axis=1))
    run_step = ceil(len(spoken) / MOST_GROUPED)
    chosen = spoken[np.arange(len(spoken)) // RUN % run_step == 0]
    voices = (VOICES * chosen[:, None] + np.arange(VOICES)).ravel()
    is_large = sizes[voices] >= LEAST_VOICE
    likeness = SPECTRUM_WEIGHT / is_large.sum() * vectors[voices] @ vectors[voices].T + _link_windows(
        windows, chosen
    )
    likeness[np.ix_(is_large, is_large)] += _compare_by_splicing(windows, samples, voices[is_large])
    np.fill_diagonal(likeness, 0)
    groups = _find_groups(likeness[np.ix_(is_large, is_large)], min(people, int(is_large.sum())))

    # A local voice of the other windows goes to the person whose spectra fit it best.
    shifts = _estimate_shift(np.tensordot(groups.T, sums[voices[is_large]], 1))
    fits = np.einsum("vgd,pgd->vp", sums[..., :-1], shifts) - sums[..., -1] @ np.vecdot(shifts, shifts).T / 2
    fits[voices] = likeness[:, is_large] @ groups
    return np.asarray(np.eye(groups.shape[1])[fits.argmax(axis=1)].reshape(count, VOICES, -1))


def _make_voice_vectors(sums: Floats, weights: Floats, sizes: Ints) -> Floats:
    """Make a vector for each local voice. Alike voices point one way, and little speech makes it short."""
    shifts = _estimate_shift(sums, RELEVANCE / 2) * np.sqrt(weights)[:, None]
    vectors = shifts.reshape(len(sums), -1)
    vectors -= np.average(vectors, axis=0, weights=sizes)
    lengths = sizes.clip(max=FULL_VOICE) / FULL_VOICE
    return np.asarray(vectors * (lengths / np.linalg.norm(vectors, axis=1).clip(min=1e-9))[:, None])


def _link_windows(windows: Windows, chosen: Ints) -> Floats:
    """Score the pairs of these windows' local voices: up if they speak at once, down if in one window."""
    links = np.zeros((len(chosen), VOICES, len(chosen), VOICES))
    for first, second in np.argwhere(np.triu(np.abs(chosen[:, None] - chosen) * HOP < FRAMES)).tolist():
        one, other = windows.is_alone[chosen[first]], windows.is_alone[chosen[second]]
        if shift := (chosen[second] - chosen[first]) * HOP:
            link = OVERLAP_WEIGHT * (one[shift:].T.astype(float) @ other[:-shift]).clip(max=PIECE)
        else:
            link = -WINDOW_WEIGHT * np.minimum.outer(one.sum(axis=0), one.sum(axis=0)).clip(max=PIECE)
        links[first, :, second], links[second, :, first] = link / PIECE, link.T / PIECE
    return links.reshape(len(chosen) * VOICES, -1)


def _compare_by_splicing(windows: Windows, samples: Samples, voices: Ints) -> Floats:
    """Splice pieces of local voices into new windows, and score the pairs by what the model makes of them."""
    random, slots = np.random.default_rng(0), min(FRAMES // PIECE, len(voices))
    spliced = []  # for each new window: each piece's position among the voices, and its frames
    for _ in range(COMPARISONS):
        for members in random.permutation(len(voices))[: len(voices) // slots * slots].reshape(-1, slots):
            frames = [windows.find_frames(voice) for voice in voices[members]]
            pieces = [own[random.integers(max(1, len(own) - PIECE)) :][:PIECE] for own in frames]
            spliced.append(list(zip(members.tolist(), pieces, strict=True)))
    starts = (HOP - PIECE) // 2 + HOP * np.arange(slots)

    def make_window(number: int) -> Samples:
        window = np.zeros(WINDOW, np.int16)
        for start, (_, frames) in zip(starts, spliced[number], strict=True):
            piece = samples.take(
                (FIRST_FRAME + FRAME * frames[:, None] + np.arange(FRAME)).ravel(), mode="clip"
            )
            window[FRAME * start :][: len(piece)] = piece
        return window

    scores = np.zeros((len(voices), len(voices)))
    activities = segment_windows(make_window, len(spliced), "Comparing the voices") @ CLASSES
    for activity, parts in zip(activities, spliced, strict=True):
        totals = [
            activity[start:][: len(own)].sum(axis=0) for start, (_, own) in zip(starts, parts, strict=True)
        ]
        shares = [total / max(total.sum(), 1e-6) for total in totals]
        for one, other in combinations(range(slots), 2):
            (first, its_frames), (second, their_frames) = parts[one], parts[other]
            weight = 2 * min(len(its_frames), len(their_frames)) / PIECE
            scores[first, second] += weight * (shares[one] @ shares[other] - SAME_PERSON)
    return scores + scores.T


def _find_groups(likeness: Floats, count: int) -> Floats:
    """Divide things into `count` groups with much likeness within them, as (things, groups) of 0 and 1."""
    random, axes, trials = np.random.default_rng(0), np.linalg.eigh(likeness)[1][:, -count:], []
    for start in range(STARTS):
        seeds = random.choice(len(likeness), count, replace=False)
        labels = (likeness[:, seeds] if start % 2 else axes @ axes[seeds].T).argmax(axis=1)
        labels[seeds] = np.arange(count)
        trials.append(np.eye(count)[_improve_groups(likeness, labels, count)])
    return max(trials, key=lambda groups: np.sum(groups * (likeness @ groups)))


@kernel
def _improve_groups(likeness: Floats, labels: Ints, count: int) -> Ints:
    """Move one thing after another to the group that it is most like, until none moves. None is emptied."""
    has_moved = True
    while has_moved:
        has_moved = False
        for thing in range(len(labels)):
            sums, fellows = np.zeros(count), 0
            for other in range(len(labels)):
                sums[labels[other]] += likeness[thing, other]
                fellows += labels[other] == labels[thing]
            for group in range(count):
                if fellows > 1 and sums[group] > sums[labels[thing]] + 1e-9:
                    labels[thing], has_moved = group, True
    return labels


def _refine(cepstra: Floats, votes: Floats, is_single: Mask, frames: Ints) -> Ints:
    """Decide who speaks in each of the `frames` of speech, by models of the people and the windows' votes."""
    spectra, owners = Spectra.fit(cepstra, np.ones(len(cepstra), bool)), votes.argmax(axis=1)
    priors = VOTE_WEIGHT * np.log(votes / votes.sum(axis=1, keepdims=True) + 0.05)
    costs = np.where(np.diff(frames, prepend=0) > LEAST_PAUSE, CHANGE_COST_AT_PAUSE, CHANGE_COST)
    blocks, scores = np.split(np.arange(len(frames)), range(BLOCK, len(frames), BLOCK)), np.empty(votes.shape)
    for _ in range(PASSES):
        for person in range(votes.shape[1]):
            is_own = is_single & (owners == person)
            sums = np.array([spectra.accumulate(block[is_own[block]]) for block in blocks])
            # A model that had heard the block would only confirm its present labels.
            for block, shift in zip(blocks, _estimate_shift(sums.sum(axis=0) - sums), strict=True):
                scores[block, person] = spectra.score(block, shift)
        contrasts = (scores - scores.mean(axis=1, keepdims=True)).clip(-LARGEST_SCORE, LARGEST_SCORE)
        owners = _find_best_path(contrasts + priors, costs)
    return np.asarray(owners)


@kernel
def _find_best_path(scores: Floats, change_costs: Floats) -> Ints:
    """Run the Viterbi search through (frames, people) of scores, where a change has each frame's own cost."""
    frames, people = scores.shape
    came_from, totals, best = np.zeros((frames, people), np.int64), np.zeros(people), 0
    for frame in range(frames):
        leader, changed = best, totals[best] - change_costs[frame]
        for person in range(people):
            came_from[frame, person] = person if totals[person] >= changed else leader
            totals[person] = max(totals[person], changed) + scores[frame, person]
        for person in range(people):
            best = person if totals[person] > totals[best] else best
    path = np.empty(frames, np.int64)
    for frame in range(frames - 1, -1, -1):
        path[frame], best = best, came_from[frame, best]
    return path


def _list_turns(speaks: Mask) -> list[Turn]:
    """Make turns of (frames, people). One goes on over a short gap in which nobody else speaks."""
    by_person = []
    for own in speaks.T:
        spans: list[list[int]] = []
        for start, stop in np.reshape(find_runs(own), (-1, 2)).tolist():
            if spans and start - spans[-1][1] <= LONGEST_GAP and not speaks[spans[-1][1] : start].any():
                spans[-1][1] = stop
            else:
                spans.append([start, stop])
        by_person.append([span for span in spans if span[1] - span[0] >= SHORTEST_TURN])
    return [
        Turn(
            (FIRST_FRAME + FRAME * start) / RATE, (FIRST_FRAME + FRAME * stop) / RATE, f"SPEAKER_{number:02}"
        )
        for number, spans in enumerate(sorted(filter(None, by_person)))
        for start, stop in spans
    ]
