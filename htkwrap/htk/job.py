"""One operation's working folder: what goes in for HTK, and what comes back."""

import re
import shutil
import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from htkwrap.arrays import Floats, Mask
from htkwrap.errors import EngineError, InputError
from htkwrap.formats.macros import read_macros, write_macros
from htkwrap.formats.mlf import read_mlf
from htkwrap.formats.parameters import read_parameters, write_parameters
from htkwrap.frames import Frames
from htkwrap.hmms import Models, Segments
from htkwrap.htk.files import PERIOD, Files, safe_names, staged_kind, utterance_name
from htkwrap.htk.programs import Programs

BULKY = ("fea", "old", "init", "new")
# HTK may exit with 0 after an error, or after it has skipped a file (-7324). The first error is the cause.
_TROUBLE = re.compile(r"(?:ERROR \[[+-]\d+\]|WARNING \[-(?:7324|1019)\]).*")


@dataclass(frozen=True)
class Job:
    files: Files
    programs: Programs
    labels: Sequence[str]  # the user's, of the models
    utterances: Sequence[str]

    @property
    def folder(self) -> Path:
        return self.files.folder

    @property
    def names(self) -> tuple[str, ...]:
        return safe_names(self.labels)

    @property
    def legend(self) -> dict[str, str]:
        files = {utterance_name(index): name for index, name in enumerate(self.utterances)}
        return files | {
            name: f"the label '{label}'" for name, label in zip(self.names, self.labels, strict=True)
        }

    def __enter__(self) -> "Job":
        for name in BULKY:  # no tool makes its output folder
            (self.folder / name).mkdir(parents=True)
        if self.labels:
            self.files.lines("models.list", self.names)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """Features and models stay only as the evidence of a failure."""
        if not error:
            for name in BULKY:
                shutil.rmtree(self.folder / name)

    def run(self, command: str, part: object = "", which: Sequence[int] = ()) -> str:
        """`command` holds only our own names, none with a blank. It works on the utterances `which`."""
        tool, *arguments = command.split()
        status, output = self.programs.run([tool, *arguments], self._log(tool, part))
        if trouble := _TROUBLE.search(output):
            raise self.failure(tool, part, " ".join(trouble[0].split()), which)
        if status > 0:
            raise self.failure(tool, part, f"exit status {status}", which)
        if status < 0:
            raise self.failure(tool, part, f"signal {-status} ({signal.strsignal(-status)})", which)
        return output

    def failure(self, tool: str, part: object, cause: str, which: Sequence[int] = ()) -> EngineError:
        """With the user's word for each of our names."""
        if which and not re.search(r"\bu\d\d", cause):
            cause += f", working on {' to '.join(map(utterance_name, sorted({which[0], which[-1]})))}"
        legend, words = self.legend, dict.fromkeys(re.findall(r"\w+", f"{cause} {part}"))
        meanings = "".join(f"\n  {word} is {legend[word]}" for word in words if word in legend)
        return EngineError(f"{tool} failed: {cause}{meanings}\n  Its log: {self._log(tool, part)}")

    def put_models(self, models: Models) -> None:
        write_macros(
            self.folder / "old/models", replace(models, names=self.names, kind=staged_kind(models.kind))
        )

    def put_frames(self, script: str, frames: Frames, which: Sequence[int]) -> None:
        paths = [f"fea/{utterance_name(index)}.fea" for index in which]
        for path, rows in zip(paths, frames.take(np.array(which)), strict=True):
            write_parameters(self.folder / path, rows, staged_kind(frames.kind), PERIOD)
        self.files.lines(script, paths)

    def get_frames(self, part: int, index: int, shape: tuple[int, int]) -> Floats:
        name = utterance_name(index)
        try:
            frames = read_parameters(self.folder / f"fea/{name}.fea").frames
        except InputError as error:
            raise self.failure("HCopy", part, f"it did not code {name}") from error
        if frames.shape != shape:
            cause = f"{name} has {frames.shape} frames and features, where the recipe means {shape}"
            raise self.failure("HCopy", part, cause)
        return frames

    def get_models(self, tool: str, like: Models) -> Models:
        try:
            models = read_macros(self.folder / "new/models")
        except InputError as error:
            raise self.failure(tool, "", f"it wrote no usable models. {error}") from error
        if missing := set(self.names) - set(models.names):
            raise self.failure(tool, "", f"it wrote no model {' '.join(sorted(missing))}")
        ordered = models.take([models.names.index(name) for name in self.names])
        return replace(ordered, names=like.names, kind=like.kind)

    def get_segments(
        self, part: int, frames: Frames, which: Sequence[int], per_frame: bool = True
    ) -> Segments:
        """With HVite's whole scores, which still hold the network's part."""
        try:
            entries = read_mlf(self.folder / f"rec{part}.mlf")
        except InputError as error:
            raise self.failure("HVite", part, "it wrote no usable labels", which) from error
        numbers, lengths = {name: n for n, name in enumerate(self.names)}, frames.lengths
        rows, scores = [], []
        for index in which:
            labels = entries.get(utterance_name(index), [])
            # HVite multiplies in floating point, so a time can be one unit short.
            ends = [round((label.end or 0) / PERIOD) for label in labels]
            if ends[-1:] != [lengths[index]] or any(label.name not in numbers for label in labels):
                raise self.failure("HVite", part, f"it did not decode {utterance_name(index)}")
            for start, stop, label in zip([0, *ends], ends, labels, strict=False):
                rows.append((index, start, stop, numbers[label.name]))
                scores.append((label.score or 0.0) * (stop - start if per_frame else 1))
        return Segments.from_rows(rows, np.array(scores))

    def get_word_starts(self, part: int) -> Mask:
        """For each segment of an alignment with -m: whether a word's name follows its score."""
        lines = map(str.split, (self.folder / f"rec{part}.mlf").read_text("ascii").splitlines())
        return np.array([len(words) > 4 for words in lines if len(words) > 1], bool)

    def _log(self, tool: str, part: object) -> Path:
        return self.folder / f"{tool}-{part}.log".replace("-.", ".")


def reported(output: str, pattern: str) -> float:
    """The number that `pattern` captures in a tool's trace, or NaN."""
    match = re.search(pattern.replace("#", r"([-+]?\d[\d.]*(?:e[-+]?\d+)?)"), output)
    return float(match[1]) if match else np.nan
