"""Records the steps by which a set of HMMs was trained and used, so that plain HTK can repeat them."""

from collections.abc import Sequence
from typing import NamedTuple

from htkwrap.audio import AudioBatch
from htkwrap.core.coding import Coding
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.htk.scripts import Script


class Coded(NamedTuple):
    """Audio, with the frames that HCopy makes of it."""

    speech: AudioBatch
    frames: Frames


class Given(NamedTuple):
    """Models that were trained elsewhere."""

    models: Models


class Initialised(NamedTuple):
    """Viterbi training of each model on its timed examples, as by HInit."""

    models: Models  # in every step, those that it gave
    prototypes: Models
    frames: Frames
    examples: Segments


class Edited(NamedTuple):
    """A script for HHEd."""

    models: Models
    script: Script


class Trained(NamedTuple):
    """Passes of Baum-Welch, as by HERest, after any splitting up to so many Gaussians."""

    models: Models
    frames: Frames
    transcripts: Segments
    mixtures: int
    splits: bool
    scores: list[float]  # the log likelihood per frame before each pass


class Adapted(NamedTuple):
    """MAP adaptation of the means."""

    models: Models
    frames: Frames
    transcripts: Segments
    tau: float


class Decoded(NamedTuple):
    """Decoding through a network, as by HVite."""

    models: Models  # those that it used
    network: Network
    parts: Sequence[Frames]  # pooled corpora each have their own gain


Step = Coded | Given | Initialised | Edited | Trained | Adapted | Decoded


class HmmHistory(NamedTuple):
    """All the steps of one set of HMMs, of which the last is their decoding."""

    coding: Coding | None  # if HCopy computes their features
    steps: Sequence[Step]

    @property
    def models(self) -> Models:
        """The models that decoded."""
        return next(step.models for step in self.steps if isinstance(step, Decoded))

    def list_inputs(self) -> list[Frames]:
        """List the frames that the steps trained on or decoded."""
        trained = [step.frames for step in self.steps if isinstance(step, Initialised | Trained | Adapted)]
        return trained + [frames for step in self.steps if isinstance(step, Decoded) for frames in step.parts]

    def fold_gain(self) -> "HmmHistory":
        """Move the gain from the frames into the means of given models, so that HCopy can make the frames."""
        [(models, network, [frames])] = [step for step in self.steps if isinstance(step, Decoded)]
        models, coded = (
            models.absorb_shift(frames.shift),
            [step for step in self.steps if isinstance(step, Coded)],
        )
        return self._replace(
            steps=[*coded, Given(models), Decoded(models, network, [frames.add_shift(-frames.shift)])]
        )


def list_training_scores(steps: Sequence[Step]) -> list[tuple[int, float]]:
    """List the learning curve: for each pass, the Gaussians in a state and the log likelihood per frame."""
    return [(step.mixtures, score) for step in steps if isinstance(step, Trained) for score in step.scores]
