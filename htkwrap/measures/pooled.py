"""Sums an utterance up as the mean over time of each layer of a pretrained encoder."""

from collections.abc import Mapping, Sequence

import numpy as np

from htkwrap import audio
from htkwrap.audio.loudness import average_loud_power
from htkwrap.audio.speech import find_speech_in_batch
from htkwrap.core.arrays import Floats, Samples
from htkwrap.core.errors import InputError
from htkwrap.core.stored import stored
from htkwrap.core.timing import Grid, to_samples
from htkwrap.data.dataset import Dataset
from htkwrap.data.trimming import DEEPEST, load_with_margins
from htkwrap.features.encoder import Encoder
from htkwrap.features.extractor import Extractor
from htkwrap.measures.base import Measure, SpeechMeasure
from htkwrap.measures.table import Column, Table
from htkwrap.runtime.context import get_runtime

MARGIN = 0.25  # seconds kept around detected speech, since the detector misses breaths and soft edges
QUIET = 35  # dB below the louder frames: what is trimmed from both ends
EDGE = 3  # quiet frames kept at each end
SILENCE, MOST_SILENCE = 0.2, 2.0  # appended: a share of the speech's length, up to so many seconds
BLOCK = 10_000  # frames held as floats at once


@stored("pooled_frames", "features stream trim average", version=3, added={"trim": False, "average": False})
class PooledFrames(SpeechMeasure):
    """The mean over the speech of each layer of a pretrained encoder, side by side.

    Pauses are cut out before the encoder gets the audio: they shift all its frames, and differ between
    corpora.

    Args:
        features: The `Encoder`. By default it is Whisper small.
        stream: Goes before the columns' names, where a system has several encoders.
        trim: Whether the silence at each utterance's ends is cut off first.
        average: Whether the layers are averaged into one, as for the measure `pooled_mean`.

    >>> import htkwrap
    >>> from sklearn.pipeline import make_pipeline
    >>> pooled = htkwrap.PooledFrames(htkwrap.Encoder(model="openai/whisper-tiny"))
    >>> system = make_pipeline(pooled, htkwrap.Classifier("ridge"))
    """

    TRANSFER = 0.6

    def __init__(
        self, features: Encoder | None = None, stream: str = "", trim: bool = True, average: bool = False
    ) -> None:
        self.features, self.stream, self.trim, self.average = features, stream, trim, average

    @classmethod
    def make_steps(
        cls, names: Sequence[str], streams: Mapping[str, Extractor], trim: bool
    ) -> dict[str, Measure]:
        encoders = {name: stream for name, stream in streams.items() if isinstance(stream, Encoder)}
        return {
            f"{measure}_{name}": cls(
                encoder, name if len(encoders) > 1 else "", trim, measure == "pooled_mean"
            )
            for measure in names
            for name, encoder in encoders.items()
        }

    @property
    def encoder(self) -> Encoder:
        if not isinstance(self.features, Encoder | None):
            raise InputError(f"features is {self.features!r}: expected an Encoder.")
        return self.features or Encoder()

    @property
    def streams(self) -> list[Extractor]:
        return [self.encoder]

    @property
    def fingerprint(self) -> object:
        return [self.encoder.fingerprint, self.stream, self.trim, self.average]

    def describe(self) -> str:
        ending = ", and the layers with each other (pooled_mean)" if self.average else " (pooled)"
        return (
            f"With its pauses removed, the speech was turned into {self.encoder.describe()}. Each layer was "
            f"averaged over time{ending}."
        )

    def table(self, data: Dataset) -> Table:
        encoder, speech = self.encoder, self.trim_audio(data).speech
        prefix = f"{self.stream}." if self.stream else ""
        columns = [
            Column(f"{prefix}pooled.{layer}.{unit + 1}", "pooled")
            for layer in (["mean"] if self.average else [f"layer{number}" for number in encoder.used_layers])
            for unit in range(encoder.width)
        ]
        # An encoder makes use of the breaths and fading ends that trimming takes.
        whole = (audio.load(clips, speech.rate) for clips in speech.clips)
        waves, lead = (load_with_margins(data, MARGIN), MARGIN) if self.trim else (whole, 0)
        utterances = (
            remove_pauses(samples, spans + lead, encoder.grid(speech.rate))
            for samples, spans in zip(waves, find_speech_in_batch(speech), strict=True)
        )
        closed = (append_silence(samples, speech.rate) for samples in utterances)
        values = np.empty((len(data), len(columns)), np.float32)
        with get_runtime().progress.task("Encoding", len(data)) as advance:
            for row, means in enumerate(encoder.layer_means(closed, speech.rate)):
                values[row] = means.mean(axis=0) if self.average else means.ravel()
                advance(1)
        return Table(columns, values)


def remove_pauses(samples: Samples, spans: Floats, grid: Grid) -> Samples:
    """Join the `spans` of speech, in seconds, and trim the result.

    Without any, all of it is taken for speech.
    """
    if len(spans):
        near = np.zeros(len(samples), bool)
        for start, end in spans.tolist():
            near[max(0, to_samples(start - MARGIN, grid.rate)) : to_samples(end + MARGIN, grid.rate)] = True
        samples = samples[near]
    samples = np.pad(samples, (0, max(0, grid.window - len(samples))))
    frames = samples[: len(samples) // grid.hop * grid.hop].reshape(-1, grid.hop)
    blocks = np.array_split(frames, 1 + len(frames) // BLOCK)
    powers = np.concatenate([block.var(axis=1, dtype=np.float32) for block in blocks])
    is_audible = powers >= average_loud_power(powers) * 10 ** (-QUIET / 10)
    if len(spans):  # beside a loud knock, speech itself would seem quiet
        edge = round((MARGIN + DEEPEST) / grid.period)
        is_audible[edge:-edge] = True
    audible = np.flatnonzero(is_audible)
    return samples[max(0, audible[0] - EDGE) * grid.hop : (audible[-1] + 1 + EDGE) * grid.hop]


def append_silence(samples: Samples, rate: int) -> Samples:
    """Append silence.

    Whisper was trained with some after the speech, and its frames there sum the utterance up.
    """
    count = min(round(SILENCE * len(samples)), to_samples(MOST_SILENCE, rate))
    return np.pad(samples, (0, count), "mean")  # the mean, so that an offset makes no step
