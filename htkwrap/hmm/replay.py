"""Writes the recorded steps of a set of HMMs as numbered folders, in each of which plain HTK repeats one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import wavfile

from htkwrap import audio
from htkwrap.core.arrays import Ints
from htkwrap.core.frames import Frames
from htkwrap.core.hmms import Models, Segments
from htkwrap.core.timing import HTK_UNITS
from htkwrap.formats.results import write_csv
from htkwrap.hmm.decoding import LONGEST_TO_DECODE, cut_into_pieces, decode
from htkwrap.hmm.steps import Adapted, Coded, Decoded, Edited, Given, HmmHistory, Initialised, Trained
from htkwrap.htk.files import (
    PERIOD,
    FileWriter,
    Templates,
    choose_staged_kind,
    make_safe_names,
    name_utterance,
)
from htkwrap.htk.macros import write_macros
from htkwrap.htk.mlf import Label, write_mlf
from htkwrap.htk.parameters import write_parameters
from htkwrap.runtime.context import get_runtime

START = 'set -e\ncd "$(dirname "$0")"'
FIND_HTK = 'if [ -n "$HTK_BIN" ]; then PATH="$HTK_BIN:$PATH"; fi\nunset HCONFIG'
LACKS_INPUTS = 'echo "The speech is not here. Run the recipe again with replay: true." >&2; exit 1'
PURPOSE = """Runs every step in plain HTK 3.4.1. names.csv explains the generated names.
# Compare final/models and rec.mlf with those in expected/. HTK rounds otherwise, so they differ a little."""
SHOW_SCORES = """for file in rec.mlf expected/rec.mlf; do
  awk 'NF == 4 { sum += $4; n++ } END { print FILENAME ": " n " segments, mean score " sum / n }' $file
done"""

RunOfFrames = tuple[object, bytes, int, int]  # its store, its gain, its first row and the row after its last


def write_steps(folder: Path, history: HmmHistory, rate: int, with_inputs: bool) -> None:
    """Write a folder for each step, with its `run.sh`, and `replay.sh`, which runs them all.

    `with_inputs` adds the speech, the models that each step gave, and the results to expect. Any step can
    then be run by itself.
    """
    folder.mkdir(parents=True, exist_ok=True)
    files, models = FileWriter(folder, Templates(get_runtime().templates)), history.models
    names, coding = make_safe_names(models.names), history.coding
    files.write_lines("models.list", names)
    files.write_dictionary(names)
    if coding:
        files.write_config(coding.adjust_band_edges(rate))
    coded = [step for step in history.steps if isinstance(step, Coded)]
    speech = _Speech(folder, coded, round(coding.hop * HTK_UNITS) if coding else PERIOD, with_inputs)
    writer = _StepWriter(files, speech, names, with_inputs)

    # What there is to code is known only once the other steps have asked for their speech.
    others = [step for step in history.steps if not isinstance(step, Coded)]
    coding_step = writer.start_step("code") if any(map(speech.can_code, history.list_inputs())) else None
    for step in others:
        writer.write_step(step)
    if coding_step:
        coding_step.write_lines("code.scp", speech.to_code)
        writer.write_script(coding_step, "Codes the audio.", ["HCopy -C ../hcopy.cfg -S code.scp"])

    calls = [f"sh {name}/run.sh" for name in writer.step_names]
    _write_shell_script(files, "replay.sh", PURPOSE, [*calls, SHOW_SCORES])
    legend = [(name, "model", label, None, None) for name, label in zip(names, models.names, strict=True)]
    table = pd.DataFrame(
        legend + speech.legend, columns=["name", "type", "yours", "start_frame", "stop_frame"]
    )
    write_csv(folder / "names.csv", table.astype({"start_frame": "Int64", "stop_frame": "Int64"}))


def _write_shell_script(files: FileWriter, file: str, purpose: str, lines: Sequence[str]) -> None:
    files.write_lines(file, ["#!/bin/sh", f"# {purpose}", START, *lines])
    (files.folder / file).chmod(0o755)


@dataclass
class _StepWriter:
    """Writes one step after the other. Each reads the `models` in the folder before it."""

    top: FileWriter
    speech: "_Speech"
    names: Sequence[str]
    with_inputs: bool
    step_names: list[str] = field(default_factory=list)

    def write_step(self, step: Given | Initialised | Edited | Trained | Adapted | Decoded) -> None:
        previous = f"../{self.step_names[-1]}/models" if self.step_names else ""
        match step:
            case Given():
                files, purpose, commands = self.start_step("given_models"), "The models are given.", []
            case Initialised():
                files, purpose = self.start_step("initialise"), "Trains each model on its own segments."
                commands = self._write_initialising(files, step)
            case Edited():
                files, purpose = self.start_step("edit"), "Edits the models."
                files.write_lines("edit.hed", step.script.format_lines(step.models.names))
                commands = ["rm -f models", f"HHEd -H {previous} -M . edit.hed ../models.list"]
            case Trained():
                files = self.start_step(f"train_{step.mixtures}_gaussian{'s' if step.mixtures > 1 else ''}")
                purpose, commands = "Trains by Baum-Welch.", self._write_training(files, step, previous)
            case Adapted():
                files, purpose = self.start_step("adapt"), "Adapts the means by MAP."
                commands = self._write_adapting(files, step, previous)
            case Decoded():
                files, purpose = self.start_step("decode"), "Decodes the speech into ../rec.mlf."
                commands = self._write_decoding(files, step, previous)
        self.write_script(files, purpose, commands)
        if self.with_inputs:
            target = self.top.folder / "expected" if isinstance(step, Decoded) else files.folder
            write_macros(target / "models", self._stage(step.models))

    def start_step(self, name: str) -> FileWriter:
        """Make the next numbered folder."""
        self.step_names.append(f"{len(self.step_names) + 1:02}_{name}")
        (folder := self.top.folder / self.step_names[-1]).mkdir()
        return replace(self.top, folder=folder)

    def write_script(self, files: FileWriter, purpose: str, commands: Sequence[str]) -> None:
        _write_shell_script(
            files, "run.sh", purpose, [FIND_HTK if self.with_inputs else LACKS_INPUTS, *commands]
        )

    def _write_initialising(self, files: FileWriter, step: Initialised) -> list[str]:
        used = np.unique(step.examples.utterance)
        self._write_labelled(files, step.frames.take(used), step.examples.take(used), timed=True)
        files.write_prototype(step.prototypes)
        files.write_lines("empty.hed", [])
        return [
            "rm -f models",
            "mkdir -p init",
            *(
                f"HInit -T 1 -S train.scp -I timed.mlf -l {name} -o {name} -H macros -M init proto"
                for name in self.names
            ),
            "HHEd -H macros -d init -w models empty.hed ../models.list",
        ]

    def _write_training(self, files: FileWriter, step: Trained, previous: str) -> list[str]:
        if not (self.top.folder / "train.scp").exists():  # all stages have the same
            self._write_labelled(self.top, step.frames, step.transcripts, timed=False)
        folders = [f"hmm{number}" for number in range(not step.splits, len(step.scores) + 1)]
        commands = ["rm -f models", f"mkdir -p {' '.join(folders)}"]
        for folder in folders:
            if folder == "hmm0":
                files.write_split_script(step.mixtures, step.models.states)
                commands.append(f"HHEd -H {previous} -M {folder} split.hed ../models.list")
            else:
                commands.append(
                    f"HERest -T 1 -I ../untimed.mlf -S ../train.scp -H {previous} -M {folder} ../models.list"
                )
            previous = f"{folder}/models"
        return [*commands, f"cp {previous} models"]

    def _write_adapting(self, files: FileWriter, step: Adapted, previous: str) -> list[str]:
        self._write_labelled(files, step.frames, step.transcripts, timed=False)
        files.write_map_config(step.tau)
        return [
            "rm -f models",
            f"HERest -T 1 -C map.cfg -u pm -I untimed.mlf -S train.scp -H {previous} -M . ../models.list",
        ]

    def _write_decoding(self, files: FileWriter, step: Decoded, previous: str) -> list[str]:
        parts = [frames.cut(cut_into_pieces(frames.lengths, LONGEST_TO_DECODE)) for frames in step.parts]
        numbers = [self.speech.stage(pieces) for pieces in parts]
        files.write_lines("test.scp", map(_locate_features, np.concatenate(numbers).tolist()))
        files.write_network(step.network.fold_into_arcs(), self.names)
        if self.with_inputs:
            expected: dict[str, list[Label]] = {}
            for pieces, of_part in zip(parts, numbers, strict=True):
                expected |= self._list_expected_labels(step, pieces, of_part)
            (self.top.folder / "expected").mkdir()
            write_mlf(self.top.folder / "expected/rec.mlf", expected, "rec")
        commands, models = (
            ["rm -f ../rec.mlf", "mkdir -p ../final", f"cp {previous} ../final"],
            "../final/models",
        )
        # A loop allows no model that can be passed over.
        if tees := np.flatnonzero(step.models.tees).tolist():
            removals = [f"RT 1 {step.models.sizes[tee] + 2} {{{self.names[tee]}.transP}}" for tee in tees]
            files.write_lines("loop.hed", removals)
            commands.append(f"HHEd -H {models} -M . loop.hed ../models.list")
            models = "models"
        hvite = (
            f"HVite -H {models} -S test.scp -l '*' -o N -i ../rec.mlf -w network.slf ../dict ../models.list"
        )
        return [*commands, hvite]

    def _list_expected_labels(self, step: Decoded, frames: Frames, numbers: Ints) -> dict[str, list[Label]]:
        """List what HVite should print: its scores are per frame, and include the network's part."""
        segments, period = decode(step.models, frames, step.network), self.speech.period
        scores = (segments.score + step.network.score_arcs(segments)) / segments.lengths
        expected: dict[str, list[Label]] = {name_utterance(number): [] for number in numbers.tolist()}
        columns = (numbers[segments.utterance], segments.start, segments.stop, segments.label, scores)
        for number, start, stop, label, score in zip(*(column.tolist() for column in columns), strict=True):
            expected[name_utterance(number)].append(
                Label(self.names[label], start * period, stop * period, score)
            )
        return expected

    def _write_labelled(self, files: FileWriter, frames: Frames, labels: Segments, timed: bool) -> None:
        """Write the list of some utterances' files, and their labels."""
        numbers = self.speech.stage(frames)
        # Its paths start from a step's folder, where the commands run.
        files.write_lines("train.scp", map(_locate_features, numbers.tolist()))
        files.write_labels(
            replace(labels, utterance=numbers[labels.utterance]), self.names, timed, self.speech.period
        )

    def _stage(self, models: Models) -> Models:
        return replace(models, names=tuple(self.names), kind=choose_staged_kind(models.kind))


@dataclass
class _Speech:
    """Numbers each distinct run of frames, and writes it once: with its audio, if HCopy can make it again."""

    folder: Path
    coded: Sequence[Coded]
    period: int
    with_inputs: bool
    numbers: dict[RunOfFrames, int] = field(default_factory=dict)
    legend: list[tuple[str, str, str, int | None, int | None]] = field(default_factory=list)
    to_code: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.audio = {
            run: (clips, speech.rate)
            for speech, frames in self.coded
            for run, clips in zip(_identify_runs(frames), speech.clips, strict=True)
        }
        self.first_rows: dict[tuple[object, str], int] = {}  # of each utterance that may be cut into pieces

    def can_code(self, frames: Frames) -> bool:
        """Tell whether HCopy can make any of these. It cannot after a gain, or the removal of silence."""
        return any(run in self.audio for run in _identify_runs(frames))

    def stage(self, frames: Frames) -> Ints:
        """Return the number of each utterance's file, after writing those that are new."""
        runs = _identify_runs(frames)
        for index, run in enumerate(runs):
            if run not in self.numbers:
                self._add(run, frames.take(slice(index, index + 1)))
        return np.array([self.numbers[run] for run in runs], np.int64)

    def _add(self, run: RunOfFrames, frames: Frames) -> None:
        number = self.numbers[run] = len(self.numbers)
        (store, _, first, stop), name, yours = run, name_utterance(number), str(frames.names[0])
        origin = self.first_rows.setdefault((store, yours), first)
        self.legend.append((name, "utterance", yours, first - origin, stop - origin))
        if run in self.audio:
            self.to_code.append(f"../wav/{name}.wav {_locate_features(number)}")
        if not self.with_inputs:
            return
        (self.folder / "fea").mkdir(exist_ok=True)
        write_parameters(
            self.folder / f"fea/{name}.fea", next(iter(frames)), choose_staged_kind(frames.kind), self.period
        )
        if run in self.audio:
            clips, rate = self.audio[run]
            (self.folder / "wav").mkdir(exist_ok=True)
            wavfile.write(self.folder / f"wav/{name}.wav", rate, audio.load(clips, rate))


def _identify_runs(frames: Frames) -> list[RunOfFrames]:
    store, gain = frames.source or id(frames.store), (frames.shift + 0.0).tobytes()
    return [(store, gain, first, stop) for first, stop in frames.spans.tolist()]


def _locate_features(number: int) -> str:
    return f"../fea/{name_utterance(number)}.fea"
