"""HMMs, labelled segments and decoding networks: the values that both engines take and return."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from htkwrap.core.arrays import Arrays, Floats, Ints, Mask

LOG_ZERO = -1e30  # finite, so that kernels never meet an infinity
DEAD_WEIGHT = 1e-5  # HTK drops a lighter component
MIN_EXAMPLES = 3  # HTK trains no model on fewer
MOST_GAUSSIANS = 256  # in a state that is trained here
SPLIT_STEP = 0.2  # standard deviations

Word = Sequence[Sequence[int]]  # its pronunciations, each as the numbers of its models


def take_log(probabilities: Floats) -> Floats:
    """Take the logarithm of probabilities, with `LOG_ZERO` where they are 0."""
    return np.log(
        probabilities, where=probabilities > 0, out=np.full(probabilities.shape, LOG_ZERO), dtype=float
    )


def make_initial_transitions(states: int, topology: str = "left_to_right") -> Floats:
    """Make the transition matrix that training starts from, with HTK's entry and exit states.

    The values are customary, and sway only the first alignment.
    """
    matrix = np.eye(states + 2, k=1)
    rows = matrix[1:-1]
    if topology == "left_to_right" or states == 1:
        rows *= np.c_[[0.4, 0.4, 0.3] if states == 3 else [0.4] * states]
    elif topology == "skip":
        rows[:] = 0.3 * rows + 0.2 * np.eye(states, states + 2, k=3)
    else:
        matrix[0, 1:-1] = 1 / states
        rows[:, 1:-1] = 0.3 / (states - 1) * (1 - np.eye(states))
        rows[:, -1] = 0.1
    rows[:, 1:-1] += np.diag(1 - rows.sum(axis=1))
    return matrix


@dataclass(frozen=True, eq=False)
class Models:
    """A set of HMMs of any topology, with diagonal Gaussian mixtures.

    The numbers are single precision, as in HTK, so that a macro file holds them exactly. A model with fewer
    states than others is filled up with states that have no weights and no transitions.
    """

    names: tuple[str, ...]
    kind: str  # of the features, such as MFCC_0_D_A
    weights: Floats  # (models, states, components); 0 for a dead component
    means: Floats  # (models, states, components, dimensions)
    variances: Floats  # as means
    transitions: Floats  # (models, states + 2, states + 2): the entry is first, and the exit last
    floor: Floats  # (dimensions,): the least variance
    # Equal numbers mark what is shared: (models, states) and (models,). By default nothing is.
    state_ties: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    transition_ties: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def __post_init__(self) -> None:
        for name, values in self.arrays().items():
            if name.endswith("ties"):
                shape = self.weights.shape[: 1 + (name == "state_ties")]
                values = values if values.size else np.arange(np.prod(shape)).reshape(shape)
            object.__setattr__(
                self, name, np.ascontiguousarray(values, np.int64 if name.endswith("ties") else np.float32)
            )

    @classmethod
    def make_prototypes(
        cls, names: Sequence[str], kind: str, states: int, floor: Floats, topology: str = "left_to_right"
    ) -> Self:
        """Make untrained models with one Gaussian in each state."""
        shape, transitions = (len(names), states, 1, len(floor)), make_initial_transitions(states, topology)
        return cls(
            tuple(names),
            kind,
            np.ones(shape[:3]),
            np.zeros(shape),
            np.ones(shape),
            np.tile(transitions, (len(names), 1, 1)),
            floor,
        )

    @property
    def states(self) -> int:
        """The most states that any model has."""
        return int(self.weights.shape[1])

    @property
    def components(self) -> int:
        return int(self.weights.shape[2])

    @property
    def sizes(self) -> Ints:
        """Each model's own number of states."""
        return np.asarray(self.weights.any(axis=2).sum(axis=1))

    @property
    def tees(self) -> Floats:
        """Each model's probability of being passed over without a frame.

        HTK calls such a model a tee model.
        """
        return self.transitions[:, 0, -1]

    def count_gaussians(self) -> Ints:
        """Count each state's living Gaussians, as (models, states)."""
        return np.asarray(np.count_nonzero(self.weights, axis=2))

    def count_slots(self) -> Ints:
        """Count each state's Gaussians up to its last living one, which is its size in a macro file."""
        return np.asarray(((self.weights > 0) * np.arange(1, self.components + 1)).max(axis=2))

    def count_fewest_frames(self) -> Ints:
        """Count the fewest frames that each model takes.

        This exceeds its states if no path leads through it.
        """
        possible = self.transitions > 0
        reached, frames = possible[:, 0], np.zeros(len(self.names), np.int64)
        for _ in range(self.states + 1):
            frames += ~reached[:, -1]
            reached = reached | (reached[:, :, None] & possible).any(axis=1)
        return frames

    def get_transitions(self, model: int) -> Floats:
        """Return one model's transition matrix, without the states that only fill it up."""
        own = [*range(self.sizes[model] + 1), -1]
        return np.asarray(self.transitions[model][np.ix_(own, own)])

    def without_tees(self) -> Self:
        """Return the models with no way to pass them over, as a loop needs.

        A model that never took a frame is entered at its first state.
        """
        transitions = self.transitions.copy()
        entries = transitions[:, 0]
        entries[:, -1] = 0
        entries[~entries.any(axis=1), 1] = 1
        entries[self.tees > 0] /= entries[self.tees > 0].sum(axis=1, keepdims=True)
        return replace(self, transitions=transitions)

    def absorb_shift(self, shift: Floats) -> Self:
        """Return models that score frames as these would score them with `shift` added."""
        return replace(self, means=self.means - shift)

    def arrays(self) -> Arrays:
        """Return the arrays by name, for saving."""
        return {name: values for name, values in vars(self).items() if name not in ("names", "kind")}

    def take(self, which: Sequence[int]) -> Self:
        """Select some of the models, in the given order."""
        chosen: dict[str, Any] = {
            name: values[list(which)] for name, values in self.arrays().items() if name != "floor"
        }
        return replace(self, names=tuple(self.names[index] for index in which), **chosen)

    def compute_gconsts(self) -> Floats:
        """Compute HTK's GCONST for each component: the log determinant of 2 pi times its covariance."""
        return np.asarray(np.log(2 * np.pi * self.variances.astype(float)).sum(axis=-1))

    def split(self, counts: int | Ints) -> Self:
        """Split the heaviest Gaussians until each state has at least so many, as HHEd's MU does.

        `counts` is one number, or one for each of (models, states). Dead components are refilled first.
        """
        components = max(self.components, int(np.max(counts)))
        lacking = (counts - self.count_gaussians()).clip(min=0)
        added = [(0, 0), (0, 0), (0, components - self.components)]
        weights, means = np.pad(self.weights, added), np.pad(self.means, [*added, (0, 0)])
        variances = np.pad(self.variances, [*added, (0, 0)], constant_values=1)
        constants = self.compute_gconsts()
        untied = np.unique(self.state_ties, return_index=True)[1]
        live = np.vstack(list(constants))[untied][np.vstack(list(self.weights))[untied] > 0]
        narrow = np.pad(constants < live.mean() - 4 * live.std(), added)
        for state in map(tuple, np.argwhere(weights.any(axis=2))):
            weight, mean, variance = weights[state], means[state], variances[state]
            # A Gaussian that is already very narrow is the last resort.
            handicap = np.where(narrow[state], float(components), 0.0)
            for twin in np.flatnonzero(weight == 0)[: lacking[state]]:
                heaviest = np.argmax(np.where(weight > 0, weight - handicap, -np.inf))
                step = SPLIT_STEP * np.sqrt(variance[heaviest])
                mean[twin], variance[twin] = mean[heaviest] - step, variance[heaviest]
                mean[heaviest] += step
                weight[[heaviest, twin]] = weight[heaviest] / 2
                handicap[[heaviest, twin]] = handicap[heaviest] + 1
        return replace(self, weights=weights, means=means, variances=variances)


@dataclass(frozen=True, eq=False)
class Segments:
    """Labelled runs of frames, ordered by utterance and then by time.

    As a transcript, only their order counts.
    """

    utterance: Ints
    start: Ints
    stop: Ints  # exclusive
    label: Ints  # an index into the models
    score: Floats  # the acoustic log likelihood: emissions and transitions, no network score or penalty

    @classmethod
    def from_rows(cls, rows: Ints | Sequence[tuple[int, int, int, int]], score: Floats | None = None) -> Self:
        """Make segments from rows of utterance, start, stop and label."""
        columns = np.array(rows, np.int64).reshape(-1, 4).T.copy()
        return cls(
            columns[0], columns[1], columns[2], columns[3], np.zeros(len(rows)) if score is None else score
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put several sets of segments one after the other, without renumbering their utterances."""
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, which: slice | Mask | Ints) -> Self:
        return type(self)(**{name: column[which] for name, column in self.arrays().items()})

    def arrays(self) -> Arrays:
        return dict(vars(self))

    @property
    def lengths(self) -> Ints:
        return self.stop - self.start

    def bounds(self, utterances: int) -> Ints:
        """Find where each utterance's segments start.

        Utterance `i` has those from `bounds[i]` to `bounds[i + 1]`.
        """
        return np.searchsorted(self.utterance, np.arange(utterances + 1))

    def select_utterance(self, utterance: int) -> Self:
        """Select the segments of one utterance."""
        return self[slice(*np.searchsorted(self.utterance, [utterance, utterance + 1]))]

    def take(self, utterances: Ints) -> Self:
        """Select the segments of some utterances, given in rising order, and number those afresh from 0."""
        kept = self[np.isin(self.utterance, utterances)]
        return type(self)(
            np.searchsorted(utterances, kept.utterance), kept.start, kept.stop, kept.label, kept.score
        )

    def merge_repeats(self, joins: Mask | None = None) -> Self:
        """Merge neighbours with the same label: all of them, or only where `joins` marks the second."""
        repeats = (np.diff(self.label, prepend=-1) == 0) & (np.diff(self.utterance, prepend=-1) == 0)
        first = np.flatnonzero(~(repeats if joins is None else repeats & joins))
        stop, score = np.maximum.reduceat(self.stop, first), np.add.reduceat(self.score, first)
        return type(self)(self.utterance[first], self.start[first], stop, self.label[first], score)


@dataclass(frozen=True, eq=False)
class Network:
    """A decoding network: which model may follow which, and at what cost."""

    # (1 + models, models): from the start, then from each model. LOG_ZERO bars an arc.
    log_probabilities: Floats
    weight: float = 1.0
    penalty: float = 0.0

    def __post_init__(self) -> None:
        # A lattice file has four decimals, and both engines must search the same network.
        object.__setattr__(self, "log_probabilities", self.log_probabilities.round(4))

    @classmethod
    def loop(cls, models: int, penalty: float = 0.0) -> Self:
        """Make the network in which any of so many models may follow any other."""
        return cls(np.zeros((1 + models, models)), penalty=penalty)

    @property
    def allowed(self) -> Mask:
        return self.log_probabilities > LOG_ZERO / 2

    def fold_into_arcs(self) -> Self:
        """Return the same network with its weight and penalty folded into the arcs."""
        return type(self)(self.costs())

    def score_arcs(self, segments: Segments) -> Floats:
        """Compute what the network adds to the score of each segment of a decoding."""
        previous = np.where(segments.start == 0, 0, np.roll(segments.label, 1) + 1)
        return np.asarray(self.costs()[previous, segments.label])

    def costs(self) -> Floats:
        """Compute what each arc adds to a path's score."""
        return np.where(self.allowed, self.weight * self.log_probabilities + self.penalty, LOG_ZERO)


def estimate_bigram(transcripts: Segments, labels: int, repeats: bool) -> Floats:
    """Estimate the log probabilities of a `Network`, with one more of each transition than was seen.

    Without `repeats`, no label may follow itself.
    """
    counts = np.ones((1 + labels, labels))
    is_first = np.diff(transcripts.utterance, prepend=-1) > 0
    np.add.at(counts, (np.where(is_first, 0, np.roll(transcripts.label, 1) + 1), transcripts.label), 1)
    if not repeats:
        np.fill_diagonal(counts[1:], 0)
    return take_log(counts / counts.sum(axis=1, keepdims=True))
