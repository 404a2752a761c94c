"""The engine that runs HTK's own programs, and checks what each of them did."""

import re
import shutil
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.io import wavfile

from htkwrap import audio
from htkwrap.core.arrays import Floats, Ints, Mask
from htkwrap.core.coding import Coding
from htkwrap.core.errors import EngineError, InputError
from htkwrap.core.frames import Frames, shards
from htkwrap.core.hmms import MIN_EXAMPLES, Models, Network, Segments, Word
from htkwrap.htk.files import PERIOD, Files, safe_names, staged_kind, utterance_name
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.mlf import read_mlf
from htkwrap.htk.parameters import read_parameters, write_parameters
from htkwrap.htk.programs import Programs
from htkwrap.htk.templates import Templates
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.workers import Workers

BULKY = ("fea", "old", "init", "new")
# HTK may exit with 0 after an error, or after it has skipped a file (-7324). The first error is the cause.
_TROUBLE = re.compile(r"(?:ERROR \[[+-]\d+\]|WARNING \[-(?:7324|1019)\]).*")

Shard = tuple[int, Sequence[int]]  # its number from 1, and its utterances
LARGEST_OPTION = 1000  # HVite checks the range of -s and -p; larger costs go into the network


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


@dataclass(frozen=True)
class HtkEngine:
    programs: Programs
    templates: Templates
    workers: Workers
    cache: Cache
    folder: Path = Path("htk")
    reads_templates = True

    @property
    def name(self) -> str:
        return f"HTK {self.programs.version}"

    @property
    def key(self) -> object:
        return [self.programs, self.templates]

    def working_in(self, folder: Path) -> Self:
        return replace(self, folder=folder)

    def code(self, speech: audio.Speech, coding: Coding) -> Iterator[Floats]:
        def code_shard(shard: Shard) -> None:
            part, names = shard[0], map(utterance_name, shard[1])
            job.files.lines(f"code{part}.scp", (f"wav/{name}.wav fea/{name}.fea" for name in names))
            job.run(f"HCopy -C hcopy.cfg -S code{part}.scp", *shard)

        coding.check_hcopy_accepts()
        grid, parts = coding.grid(speech.rate), self._shards(speech.samples)
        size = coding.statics * (1 + coding.orders)
        with self._job("code", (), speech.names) as job:
            (job.folder / "wav").symlink_to(self._staged(speech))
            job.files.coding(coding.at_rate(speech.rate))
            list(self.workers.map(code_shard, parts))
            for part, which in parts:
                for index in which:
                    yield coding.as_loaded(
                        job.get_frames(part, index, (grid.count(int(speech.samples[index])), size))
                    )
            (job.folder / "wav").unlink()

    def initialise(self, prototypes: Models, frames: Frames, examples: Segments) -> Models:
        def train(label: int) -> None:
            name = job.names[label]
            output = job.run(
                f"HInit -T 1 -S train.scp -I timed.mlf -l {name} -o {name} -H macros -M init {protos[label]}",
                name,
            )
            given = np.count_nonzero(examples.label == label)
            if (loaded := reported(output, "# Observation Sequences Loaded")) != given:
                raise job.failure("HInit", name, f"it loaded {loaded:.0f} of {given} examples")

        examples = examples[examples.lengths >= prototypes.sizes[examples.label]]
        are_alike = (prototypes.transitions == prototypes.transitions[0]).all()
        with self._job("initialise", prototypes.names, frames.names.tolist()) as job:
            job.put_frames("train.scp", frames, np.unique(examples.utterance).tolist())
            job.files.labels(examples, job.names, timed=True)
            protos = ["proto" if are_alike else f"p{label}/proto" for label in range(len(job.names))]
            for label, file in enumerate(protos):
                job.files.prototype(prototypes, label, file)
            list(self.workers.map(train, range(len(job.names))))
            job.files.lines("empty.hed", [])
            job.run("HHEd -H macros -d init -w new/models empty.hed models.list")
            return job.get_models("HHEd", prototypes)

    def reestimate(self, models: Models, frames: Frames, transcripts: Segments) -> tuple[Models, float]:
        with self._job("reestimate", models.names, frames.names.tolist()) as job:
            return self._herest(job, models, frames, transcripts, "")

    def split(self, models: Models, components: int) -> Models:
        # HHEd stops (+2697) where a state has several dead Gaussians, so it is never shown one.
        if (models.weights[models.weights.any(axis=2)] == 0).any():
            if "split.hed" not in self.templates.changed:
                return models.split(components)
            models = models.split(models.components)
        with self._job("split", models.names, ()) as job:
            job.put_models(models)
            job.files.split(components, models.states)
            job.run("HHEd -H old/models -M new split.hed models.list")
            return job.get_models("HHEd", models)

    def adapt(self, models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
        with self._job("adapt", models.names, frames.names.tolist()) as job:
            job.files.adaptation(tau)
            adapted, _ = self._herest(job, models, frames, transcripts, "-C map.cfg -u pm")
        # HERest's rule for rare models is on record only for maximum likelihood, so it is applied here too.
        enough = np.bincount(transcripts.label, minlength=len(models.names)) >= MIN_EXAMPLES
        moved = np.isin(models.state_ties, models.state_ties[enough])
        return replace(models, means=np.where(moved[..., None, None], adapted.means, models.means))

    def decode(self, models: Models, frames: Frames, network: Network) -> Segments:
        if not (0 < network.weight <= LARGEST_OPTION and abs(network.penalty) <= LARGEST_OPTION):
            network = network.in_arcs()
        weight = f"-s {float(network.weight)}" if network.weight != 1 else ""
        penalty = f"-p {float(network.penalty)}" if network.penalty or weight else ""
        with self._job("decode", models.names, frames.names.tolist()) as job:
            job.files.network(network, job.names)
            found = self._hvite(job, models.without_tees(), frames, f"{weight} {penalty}", "-w network.slf")
        previous = np.where(found.start == 0, 0, np.roll(found.label, 1) + 1)
        return replace(found, score=found.score - network.costs()[previous, found.label])

    def align(self, models: Models, frames: Frames, transcripts: Segments) -> Segments:
        if models.tees[transcripts.label].any():
            said = [_tees_joined(transcripts.of(index).label, models) for index in range(len(frames))]
            return self.align_words(models, frames, said)[0]
        with self._job("align", models.names, frames.names.tolist()) as job:
            job.files.labels(transcripts, job.names, timed=False)
            return self._hvite(job, models, frames, "-a -I untimed.mlf", "")

    def align_words(
        self, models: Models, frames: Frames, said: Sequence[Sequence[Word]]
    ) -> tuple[Segments, Ints]:
        def align(shard: Shard) -> tuple[Segments, Ints]:
            part, which = shard
            job.put_frames(f"test{part}.scp", frames, which)
            job.run(
                f"HVite -H old/models -S test{part}.scp -l * -a -m -I untimed.mlf "
                f"-i rec{part}.mlf dict models.list",
                *shard,
            )
            found, starts = job.get_segments(part, frames, which, per_frame=False), job.get_word_starts(part)
            if len(starts) != len(found) or starts.sum() != sum(len(said[index]) for index in which):
                raise job.failure("HVite", part, "it did not give each word", which)
            counted = starts.cumsum()
            return found, counted - counted[np.searchsorted(found.utterance, found.utterance)]

        numbers = dict[tuple[tuple[int, ...], ...], int]()
        rows = [
            (index, 0, 0, numbers.setdefault(tuple(map(tuple, word)), len(numbers)))
            for index, words in enumerate(said)
            for word in words
        ]
        names = [f"w{number:07}" for number in range(len(numbers))]
        with self._job("align", models.names, frames.names.tolist()) as job:
            job.put_models(models)
            job.files.labels(Segments.from_rows(rows), names, timed=False)
            entries = (
                [name, *(job.names[phone] for phone in phones)]
                for name, word in zip(names, numbers, strict=True)
                for phones in word
            )
            job.files.lines("dict", map(" ".join, entries))
            found, places = zip(*self.workers.map(align, self._shards(frames.lengths)), strict=True)
        return Segments.join(found), np.concatenate(places)

    def _herest(
        self, job: Job, models: Models, frames: Frames, transcripts: Segments, update: str
    ) -> tuple[Models, float]:
        def accumulate(shard: Shard) -> None:
            part, trace = shard[0], update or "-T 1"
            job.put_frames(f"train{part}.scp", frames, shard[1])
            job.run(
                f"HERest {trace} -I untimed.mlf -S train{part}.scp -H old/models -M new -p {part} "
                "models.list",
                *shard,
            )

        job.put_models(models)
        job.files.labels(transcripts, job.names, timed=False)
        parts, every = self._shards(frames.lengths), range(len(frames))
        if len(parts) == 1:
            job.put_frames("train.scp", frames, every)
            output = job.run(
                f"HERest -T 1 {update} -I untimed.mlf -S train.scp -H old/models -M new models.list",
                "",
                every,
            )
        else:
            list(self.workers.map(accumulate, parts))
            sums = " ".join(f"new/HER{part}.acc" for part, _ in parts)
            output = job.run(f"HERest -T 1 {update} -H old/models -M new -p 0 models.list {sums}", "", every)
        seen, given = reported(output, r"total frames seen\s*= #"), frames.lengths.sum()
        if not np.isclose(seen, given, rtol=1e-6, atol=0):
            raise job.failure("HERest", "", f"it saw {seen:.0f} of {given} frames", every)
        return job.get_models("HERest", models), reported(output, "average log prob per frame = #")

    def _hvite(self, job: Job, models: Models, frames: Frames, options: str, network: str) -> Segments:
        def recognise(shard: Shard) -> Segments:
            part, which = shard
            job.put_frames(f"test{part}.scp", frames, which)
            job.run(
                f"HVite -H old/models -S test{part}.scp -l * {options} -o N -i rec{part}.mlf {network} dict "
                "models.list",
                *shard,
            )
            return job.get_segments(part, frames, which)

        job.put_models(models)
        job.files.dictionary(job.names)
        return Segments.join(list(self.workers.map(recognise, self._shards(frames.lengths))))

    def _staged(self, speech: audio.Speech) -> Path:
        """The audio as the plain 16-bit WAV files that HCopy takes, written once for all codings."""

        def build(folder: Path) -> None:
            def stage(shard: Shard) -> None:
                for index in shard[1]:
                    samples = audio.load(speech.clips[index], speech.rate)
                    wavfile.write(folder / f"{utterance_name(index)}.wav", speech.rate, samples)

            list(self.workers.map(stage, self._shards(speech.samples)))

        return self.cache.step("audio", speech.key, build)

    def _job(self, operation: str, labels: Sequence[str], utterances: Sequence[str]) -> Job:
        folder = self.folder / f"{len(list(self.folder.glob('*'))) + 1:02}-{operation}"
        return Job(Files(folder, self.templates), self.programs, labels, utterances)

    def _shards(self, sizes: Ints) -> list[Shard]:
        return list(
            enumerate((range(part.start, part.stop) for part in shards(sizes, self.workers.width)), 1)
        )


def _tees_joined(labels: Ints, models: Models) -> list[Word]:
    """Each tee with the label before it, since HVite takes no word that can be passed over."""
    return [[part.tolist()] for part in np.split(labels, np.flatnonzero(models.tees[labels] == 0)[1:])]
