"""A folder in which one script repeats training and decoding with nothing but HTK."""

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
from htkwrap.hmm.decoding import LONGEST, in_pieces, try_networks
from htkwrap.hmm.training import Topology, trainable
from htkwrap.htk.files import PERIOD, Files, safe_names, staged_kind, utterance_name
from htkwrap.htk.macros import write_macros
from htkwrap.htk.mlf import segments_to_labels, write_mlf
from htkwrap.htk.parameters import write_parameters
from htkwrap.htk.templates import Templates
from htkwrap.runtime.context import current

HEADER = """#!/bin/sh
# Repeats a run's training and decoding in plain HTK 3.4.1. names.csv explains the generated names.
# Compare final/models and rec.mlf with those in expected/. HTK rounds otherwise, so they differ a little.
set -e
cd "$(dirname "$0")"
if [ -n "$HTK_BIN" ]; then PATH="$HTK_BIN:$PATH"; fi
unset HCONFIG"""


class TrainingData(NamedTuple):
    """As `train` took it."""

    frames: Frames
    examples: Segments
    transcripts: Segments
    topology: Topology
    speech: audio.Speech | None = None  # of the same utterances


def write_replay(
    folder: Path,
    models: Models,
    network: Network,
    training: TrainingData | None,
    test: Frames,
    test_speech: audio.Speech | None = None,
    extractor: object = None,
) -> None:
    """`replay.sh` trains `models` again, or without `training` takes them as they are, and decodes `test`.

    It starts from the audio where the frames are what HCopy makes of it, and else from the frames.
    """
    files, names = Files(folder, Templates(current().templates)), safe_names(models.names)
    for part in ("fea", "wav", "expected"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    inputs = _Inputs(files, extractor if isinstance(extractor, Coding) else None)
    safe = replace(models, names=names, kind=staged_kind(models.kind))
    write_macros(folder / "expected/models", safe)
    files.lines("models.list", names)
    files.dictionary(names)
    files.network(network.in_arcs(), names)

    steps = (
        _training(files, inputs, safe, training)
        if training
        else ["mkdir -p final", "cp expected/models final"]
    )
    inputs.add_audio(test, test_speech)
    pieces = test.cut(in_pieces(test.lengths, LONGEST))
    tested = inputs.listed("test.scp", pieces)
    [found] = try_networks(models, pieces, [network])
    labels = replace(found, label=np.array(names)[found.label])
    rows = (zip(own.start, own.stop, own.label, strict=True) for own in map(labels.of, range(len(pieces))))
    expected = {
        utterance_name(n): segments_to_labels(own, inputs.period) for n, own in zip(tested, rows, strict=True)
    }
    write_mlf(folder / "expected/rec.mlf", expected, "rec")

    files.lines("code.scp", inputs.to_code)
    # An empty folder does not reach the run folder, and HCopy makes none.
    coding = ["mkdir -p fea", "HCopy -C hcopy.cfg -S code.scp"] if inputs.to_code else []
    decoding = "HVite -H final/models -S test.scp -l '*' -o N -i rec.mlf -w network.slf dict models.list"
    files.lines("replay.sh", [HEADER, *coding, *steps, decoding])
    (folder / "replay.sh").chmod(0o755)
    legend = [(name, "model", label, None, None) for name, label in zip(names, models.names, strict=True)]
    table = pd.DataFrame(
        legend + inputs.legend, columns=["name", "type", "yours", "start_frame", "stop_frame"]
    )
    write_csv(folder / "names.csv", table.astype({"start_frame": "Int64", "stop_frame": "Int64"}))


def _training(files: Files, inputs: "_Inputs", models: Models, data: TrainingData) -> list[str]:
    """Writes what the commands read, and returns them."""
    names, states = models.names, models.states
    inputs.add_audio(data.frames, data.speech)
    examples = data.examples[data.examples.lengths >= states]
    used = np.unique(examples.utterance)
    numbers = np.array(inputs.listed("init.scp", data.frames.take(used)))
    examples = examples.take(used)
    files.labels(replace(examples, utterance=numbers[examples.utterance]), names, True, inputs.period)
    pieces, labels = trainable(data.frames, data.transcripts, states)
    numbers = np.array(inputs.listed("train.scp", pieces))
    files.labels(replace(labels, utterance=numbers[labels.utterance]), names, timed=False)
    files.prototype(Models.prototypes(names, models.kind, states, models.floor, data.topology.topology))
    files.lines("empty.hed", [])

    steps = [
        f"HInit -T 1 -S init.scp -I timed.mlf -l {name} -o {name} -H macros -M init proto" for name in names
    ]
    steps.append("HHEd -H macros -d init -w hmm0/models empty.hed models.list")
    stage = 0
    for size in data.topology.sizes:
        if size > 1:
            files.split(size, states, f"mu{size}.hed")
            steps.append(f"HHEd -H hmm{stage}/models -M hmm{stage + 1} mu{size}.hed models.list")
            stage += 1
        for _ in range(data.topology.passes):
            steps.append(
                f"HERest -T 1 -I untimed.mlf -S train.scp -H hmm{stage}/models -M hmm{stage + 1} models.list"
            )
            stage += 1
    folders = " ".join(f"hmm{each}" for each in range(stage + 1))
    return [f"mkdir -p init {folders} final", *steps, f"cp hmm{stage}/models final"]


@dataclass
class _Inputs:
    """Numbers each distinct run of frames, and writes it once: as audio or as a parameter file."""

    files: Files
    coding: Coding | None
    numbers: dict[tuple[object, ...], int] = field(default_factory=dict)
    origins: dict[tuple[object, ...], int] = field(default_factory=dict)  # each utterance's first row
    legend: list[tuple[str, str, str, int | None, int | None]] = field(default_factory=list)
    to_code: list[str] = field(default_factory=list)

    @property
    def period(self) -> int:
        return round(self.coding.hop * HTK_UNITS) if self.coding else PERIOD

    def add_audio(self, frames: Frames, speech: audio.Speech | None) -> None:
        for name, (first, _) in zip(frames.names, frames.spans.tolist(), strict=True):
            self.origins[id(frames.store), name] = first
        if not (speech and self.coding and _is_plain_coding(frames, speech, self.coding)):
            return
        self.files.coding(self.coding.at_rate(speech.rate))
        for index, clips in enumerate(speech.clips):
            if name := self._new_name(frames, index):
                wavfile.write(
                    self.files.folder / f"wav/{name}.wav", speech.rate, audio.load(clips, speech.rate)
                )
                self.to_code.append(f"wav/{name}.wav fea/{name}.fea")

    def listed(self, script: str, frames: Frames) -> list[int]:
        """Writes a list of the utterances' files, and returns their numbers."""
        for index, rows in enumerate(frames):
            if name := self._new_name(frames, index):
                write_parameters(
                    self.files.folder / f"fea/{name}.fea", rows, staged_kind(frames.kind), self.period
                )
        numbers = [self.numbers[_identity(frames, index)] for index in range(len(frames))]
        self.files.lines(script, (f"fea/{utterance_name(number)}.fea" for number in numbers))
        return numbers

    def _new_name(self, frames: Frames, index: int) -> str | None:
        if _identity(frames, index) in self.numbers:
            return None
        name, yours = utterance_name(len(self.numbers)), str(frames.names[index])
        self.numbers[_identity(frames, index)] = len(self.numbers)
        start, stop = (frames.spans[index] - self.origins[id(frames.store), yours]).tolist()
        self.legend.append((name, "utterance", yours, start, stop))
        return name


def _identity(frames: Frames, index: int) -> tuple[object, ...]:
    return id(frames.store), frames.shift.tobytes(), *frames.spans[index].tolist()


def _is_plain_coding(frames: Frames, speech: audio.Speech, coding: Coding) -> bool:
    """Not after a gain, the removal of silence, or the joining of streams."""
    if staged_kind(frames.kind) != coding.kind or not np.array_equal(
        frames.lengths, coding.grid(speech.rate).counts(speech.samples)
    ):
        return False
    coded = Coder(coding, speech.rate)(audio.load(speech.clips[0], speech.rate))
    return not frames.shift.any() and np.allclose(coded, next(iter(frames)), atol=0.05)
