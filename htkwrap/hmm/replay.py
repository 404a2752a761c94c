"""Writes a folder in which one script repeats training and decoding with nothing but HTK."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import wavfile

from htkwrap import audio
from htkwrap.core.coding import Coding
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Network, Segments
from htkwrap.core.timing import HTK_UNITS
from htkwrap.formats.results import write_csv
from htkwrap.hmm.builtin.coding import Coder
from htkwrap.hmm.decoding import LONGEST_TO_DECODE, cut_into_pieces, try_networks
from htkwrap.hmm.training import Topology, cut_for_training
from htkwrap.htk.files import (
    PERIOD,
    FileWriter,
    Templates,
    choose_staged_kind,
    make_safe_names,
    name_utterance,
)
from htkwrap.htk.macros import write_macros
from htkwrap.htk.mlf import segments_to_labels, write_mlf
from htkwrap.htk.parameters import write_parameters
from htkwrap.runtime.context import get_runtime

HEADER = """#!/bin/sh
# Repeats a run's training and decoding in plain HTK 3.4.1. names.csv explains the generated names.
# Compare final/models and rec.mlf with those in expected/. HTK rounds otherwise, so they differ a little.
set -e
cd "$(dirname "$0")"
if [ -n "$HTK_BIN" ]; then PATH="$HTK_BIN:$PATH"; fi
unset HCONFIG"""


class TrainingData(NamedTuple):
    """What a set of models was trained on."""

    frames: Frames
    examples: Segments
    transcripts: Segments
    topology: Topology
    speech: audio.AudioBatch | None = None  # of the same utterances


def write_replay(
    folder: Path,
    models: Models,
    network: Network,
    training: TrainingData | None,
    test: Frames,
    test_speech: audio.AudioBatch | None = None,
    extractor: object = None,
) -> None:
    """Write `replay.sh`, which trains `models` again and decodes `test`.

    Without `training` it takes them as given.

    It starts from the audio where the frames are what HCopy makes of it, and else from the frames.
    """
    files, names = FileWriter(folder, Templates(get_runtime().templates)), make_safe_names(models.names)
    for part in ("fea", "wav", "expected"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    inputs = _Inputs(files, extractor if isinstance(extractor, Coding) else None)
    safe = replace(models, names=names, kind=choose_staged_kind(models.kind))
    write_macros(folder / "expected/models", safe)
    files.write_lines("models.list", names)
    files.write_dictionary(names)
    files.write_network(network.fold_into_arcs(), names)

    steps = (
        _write_training(files, inputs, safe, training)
        if training
        else ["mkdir -p final", "cp expected/models final"]
    )
    inputs.add_audio(test, test_speech)
    pieces = test.cut(cut_into_pieces(test.lengths, LONGEST_TO_DECODE))
    tested = inputs.write_list("test.scp", pieces)
    [decoded] = try_networks(models, pieces, [network])
    labels = replace(decoded, label=np.array(names)[decoded.label])
    rows = (
        zip(segments.start, segments.stop, segments.label, strict=True)
        for segments in map(labels.select_utterance, range(len(pieces)))
    )
    expected = {
        name_utterance(n): segments_to_labels(segments, inputs.period)
        for n, segments in zip(tested, rows, strict=True)
    }
    write_mlf(folder / "expected/rec.mlf", expected, "rec")

    files.write_lines("code.scp", inputs.to_code)
    # An empty folder does not reach the run folder, and HCopy makes none.
    coding = ["mkdir -p fea", "HCopy -C hcopy.cfg -S code.scp"] if inputs.to_code else []
    decoding = "HVite -H final/models -S test.scp -l '*' -o N -i rec.mlf -w network.slf dict models.list"
    files.write_lines("replay.sh", [HEADER, *coding, *steps, decoding])
    (folder / "replay.sh").chmod(0o755)
    legend = [(name, "model", label, None, None) for name, label in zip(names, models.names, strict=True)]
    table = pd.DataFrame(
        legend + inputs.legend, columns=["name", "type", "yours", "start_frame", "stop_frame"]
    )
    write_csv(folder / "names.csv", table.astype({"start_frame": "Int64", "stop_frame": "Int64"}))


def _write_training(files: FileWriter, inputs: "_Inputs", models: Models, data: TrainingData) -> list[str]:
    """Write the files that the training commands read, and return those commands."""
    names, states = models.names, models.states
    inputs.add_audio(data.frames, data.speech)
    examples = data.examples[data.examples.lengths >= states]
    used = np.unique(examples.utterance)
    numbers = np.array(inputs.write_list("init.scp", data.frames.take(used)))
    examples = examples.take(used)
    files.write_labels(replace(examples, utterance=numbers[examples.utterance]), names, True, inputs.period)
    pieces, labels = cut_for_training(data.frames, data.transcripts, states)
    numbers = np.array(inputs.write_list("train.scp", pieces))
    files.write_labels(replace(labels, utterance=numbers[labels.utterance]), names, timed=False)
    files.write_prototype(
        Models.make_prototypes(names, models.kind, states, models.floor, data.topology.topology)
    )
    files.write_lines("empty.hed", [])

    steps = [
        f"HInit -T 1 -S init.scp -I timed.mlf -l {name} -o {name} -H macros -M init proto" for name in names
    ]
    steps.append("HHEd -H macros -d init -w hmm0/models empty.hed models.list")
    stage = 0
    for size in data.topology.sizes:
        if size > 1:
            files.write_split_script(size, states, f"mu{size}.hed")
            steps.append(f"HHEd -H hmm{stage}/models -M hmm{stage + 1} mu{size}.hed models.list")
            stage += 1
        for _ in range(data.topology.passes):
            steps.append(
                f"HERest -T 1 -I untimed.mlf -S train.scp -H hmm{stage}/models -M hmm{stage + 1} models.list"
            )
            stage += 1
    folders = " ".join(f"hmm{number}" for number in range(stage + 1))
    return [f"mkdir -p init {folders} final", *steps, f"cp hmm{stage}/models final"]


@dataclass
class _Inputs:
    """Numbers each distinct run of frames, and writes it once: as audio or as a parameter file."""

    files: FileWriter
    coding: Coding | None
    numbers: dict[tuple[object, ...], int] = field(default_factory=dict)
    origins: dict[tuple[object, ...], int] = field(default_factory=dict)  # each utterance's first row
    legend: list[tuple[str, str, str, int | None, int | None]] = field(default_factory=list)
    to_code: list[str] = field(default_factory=list)

    @property
    def period(self) -> int:
        return round(self.coding.hop * HTK_UNITS) if self.coding else PERIOD

    def add_audio(self, frames: Frames, speech: audio.AudioBatch | None) -> None:
        """Write the audio of utterances whose frames HCopy can make again, and note where each starts."""
        for name, (first, _) in zip(frames.names, frames.spans.tolist(), strict=True):
            self.origins[id(frames.store), name] = first
        if not (speech and self.coding and _is_plain_coding(frames, speech, self.coding)):
            return
        self.files.write_config(self.coding.adjust_band_edges(speech.rate))
        for index, clips in enumerate(speech.clips):
            if name := self._name_if_new(frames, index):
                wavfile.write(
                    self.files.folder / f"wav/{name}.wav", speech.rate, audio.load(clips, speech.rate)
                )
                self.to_code.append(f"wav/{name}.wav fea/{name}.fea")

    def write_list(self, script: str, frames: Frames) -> list[int]:
        """Write a list of the utterances' files, and return their numbers."""
        for index, rows in enumerate(frames):
            if name := self._name_if_new(frames, index):
                write_parameters(
                    self.files.folder / f"fea/{name}.fea", rows, choose_staged_kind(frames.kind), self.period
                )
        numbers = [self.numbers[_identify_frames(frames, index)] for index in range(len(frames))]
        self.files.write_lines(script, (f"fea/{name_utterance(number)}.fea" for number in numbers))
        return numbers

    def _name_if_new(self, frames: Frames, index: int) -> str | None:
        if _identify_frames(frames, index) in self.numbers:
            return None
        name, yours = name_utterance(len(self.numbers)), str(frames.names[index])
        self.numbers[_identify_frames(frames, index)] = len(self.numbers)
        start, stop = (frames.spans[index] - self.origins[id(frames.store), yours]).tolist()
        self.legend.append((name, "utterance", yours, start, stop))
        return name


def _identify_frames(frames: Frames, index: int) -> tuple[object, ...]:
    return id(frames.store), frames.shift.tobytes(), *frames.spans[index].tolist()


def _is_plain_coding(frames: Frames, speech: audio.AudioBatch, coding: Coding) -> bool:
    """Tell whether the frames are just what HCopy makes of the audio.

    They are not after a gain, the removal of silence, or the joining of streams.
    """
    if choose_staged_kind(frames.kind) != coding.kind or not np.array_equal(
        frames.lengths, coding.grid(speech.rate).count_frames_of_all(speech.samples)
    ):
        return False
    coded = Coder(coding, speech.rate)(audio.load(speech.clips[0], speech.rate))
    return not frames.shift.any() and np.allclose(coded, next(iter(frames)), atol=0.05)
