"""The paper's first step: from speech to measures of how it fits the neutral models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast, get_args

import numpy as np

from htkwrap.arrays import Arrays, Floats
from htkwrap.data.audio import Samples, Speech
from htkwrap.experiments.neutral.given import Given
from htkwrap.features.extractor import Extractor
from htkwrap.features.streams import per_utterance
from htkwrap.features.voice.contours import Contours
from htkwrap.frames import Frames, shards
from htkwrap.hmm.decoding import decode
from htkwrap.measures.directional import Direction, direction_columns, directions
from htkwrap.measures.fitness import phone_accuracy, score_moments
from htkwrap.measures.names import VoiceMeasure
from htkwrap.measures.statistics import statistic_names, statistics
from htkwrap.measures.table import Column, Table
from htkwrap.models import Models, Network, Segments
from htkwrap.runtime.context import current
from htkwrap.timing import Grid


@dataclass(frozen=True)
class Front:
    """The front end: everything between the audio and the classifier."""

    codings: dict[str, Extractor]  # by stream
    models: dict[str, Models]
    decibels: float  # the gain
    measures: list[str]
    silence: str
    groups: dict[str, list[str]]

    def amplified(self, stream: str, frames: Frames) -> Frames:
        return self.codings[stream].amplified(frames, self.decibels)

    def segments(self, stream: str, frames: Frames) -> Segments:
        """A free loop over the broad classes."""
        models = self.models[stream]
        return decode(models, self.amplified(stream, frames), Network.loop(len(models.names)))

    def measure(self, speech: Speech, frames: Mapping[str, Frames], given: Given) -> Table:
        tables = []
        decoded = [
            each for each in self.measures if each in ("scores", "phone_accuracy", *get_args(Direction))
        ]
        for stream in self.models if decoded else ():
            found = self.segments(stream, frames[stream])
            tables += [self._of_stream(each, stream, frames[stream], found, given) for each in decoded]
        if voice := [measure for measure in self.measures if measure in get_args(VoiceMeasure)]:
            tables.append(_voice_table(speech, cast(list[VoiceMeasure], voice)))
        if given.table:
            tables.append(given.table)
        return Table.join(tables)

    def _of_stream(self, measure: str, stream: str, frames: Frames, found: Segments, given: Given) -> Table:
        models = self.models[stream]
        if measure == "scores":
            speech = [name != self.silence for name in models.names]
            values = score_moments(found, len(frames), len(models.names))[:, speech].reshape(len(frames), -1)
            columns = [
                Column(f"scores.{name}.{moment}", measure, name)
                for name in models.names
                if name != self.silence
                for moment in ("mean", "deviation")
            ]
        elif measure == "phone_accuracy" and given.spoken:
            values = phone_accuracy(given.spoken, found, len(frames), models.names, self.silence)[:, None]
            columns = [Column(measure, measure)]
        else:
            direction = cast(Direction, measure)
            values = self._directions(direction, models, self.amplified(stream, frames), found)
            columns = direction_columns(direction, models, self.groups)
        prefix = f"{stream}." if len(self.models) > 1 else ""
        return Table([column._replace(name=prefix + column.name) for column in columns], values)

    def _directions(self, measure: Direction, models: Models, frames: Frames, found: Segments) -> Floats:
        def of_shard(shard: slice) -> list[Floats]:
            numbered = enumerate(frames.take(shard), shard.start)
            return [
                directions(measure, models, self.groups, rows, found.of(index)) for index, rows in numbered
            ]

        def compute() -> Arrays:
            parts = current().workers.map_python(of_shard, shards(frames.lengths, 1 + len(frames) // 200))
            return {"values": np.concatenate(list(parts))}

        return current().cache.arrays(measure, [models, self.groups, frames.key, found], compute)["values"]


def _voice_table(speech: Speech, measures: Sequence[VoiceMeasure]) -> Table:
    def compute() -> Arrays:
        summarise = partial(_voice_statistics, Grid(speech.rate))
        return {"values": np.array(list(per_utterance(speech, summarise, "Measuring the voice")))}

    # The contours cost far more than their statistics, so all are taken at once.
    columns = [
        Column(name, measure) for measure in get_args(VoiceMeasure) for name in statistic_names(measure)
    ]
    wanted = [column.measure in measures for column in columns]
    values = current().cache.arrays("voice", speech.key, compute)["values"]
    return Table([column for column in columns if column.measure in measures], values[:, wanted])


def _voice_statistics(grid: Grid, samples: Samples) -> Floats:
    contours = Contours.trace(samples, grid)
    return np.concatenate([statistics(measure, contours) for measure in get_args(VoiceMeasure)])
