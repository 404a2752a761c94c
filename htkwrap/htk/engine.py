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
from htkwrap.core.frames import Frames, split_into_shards
from htkwrap.core.hmms import MIN_EXAMPLES, Models, Network, Segments, Word
from htkwrap.htk.files import (
    PERIOD,
    FileWriter,
    Templates,
    choose_staged_kind,
    make_safe_names,
    name_utterance,
)
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.mlf import read_mlf
from htkwrap.htk.parameters import read_parameters, write_parameters
from htkwrap.htk.programs import Programs
from htkwrap.htk.scripts import Script
from htkwrap.runtime.cache import Cache
from htkwrap.runtime.workers import Workers

BULKY = ("fea", "old", "init", "new")
# HTK may exit with 0 after an error, or after it has skipped a file (-7324). The first error is the cause.
_TROUBLE = re.compile(r"(?:ERROR \[[+-]\d+\]|WARNING \[-(?:7324|1019)\]).*")

Shard = tuple[int, Sequence[int]]  # its number from 1, and its utterances
LARGEST_OPTION = 1000  # HVite checks the range of -s and -p; larger costs go into the network


@dataclass(frozen=True)
class Job:
    """One operation of HTK's in a folder of its own: writes inputs, runs the tools, and reads results."""

    files: FileWriter
    programs: Programs
    labels: Sequence[str]  # the user's, of the models
    utterances: Sequence[str]

    @property
    def folder(self) -> Path:
        return self.files.folder

    @property
    def names(self) -> tuple[str, ...]:
        """The names that HTK's files use for the models."""
        return make_safe_names(self.labels)

    @property
    def legend(self) -> dict[str, str]:
        """The user's word for each name in HTK's files."""
        files = {name_utterance(index): name for index, name in enumerate(self.utterances)}
        return files | {
            name: f"the label '{label}'" for name, label in zip(self.names, self.labels, strict=True)
        }

    def __enter__(self) -> "Job":
        for name in BULKY:  # no tool makes its output folder
            (self.folder / name).mkdir(parents=True)
        if self.labels:
            self.files.write_lines("models.list", self.names)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """Remove the features and models, unless they are the evidence of a failure."""
        if not error:
            for name in BULKY:
                shutil.rmtree(self.folder / name)

    def run(self, command: str, part: object = "", utterances: Sequence[int] = ()) -> str:
        """Run one of HTK's tools and return its output, or raise an `EngineError` if it had any trouble.

        `command` holds only our own names, none with a blank. `part` tells this run's log from the others',
        and `utterances` are those that it works on.
        """
        tool, *arguments = command.split()
        status, output = self.programs.run([tool, *arguments], self._locate_log(tool, part))
        if trouble := _TROUBLE.search(output):
            raise self.make_error(tool, part, " ".join(trouble[0].split()), utterances)
        if status > 0:
            raise self.make_error(tool, part, f"exit status {status}", utterances)
        if status < 0:
            raise self.make_error(tool, part, f"signal {-status} ({signal.strsignal(-status)})", utterances)
        return output

    def make_error(self, tool: str, part: object, cause: str, utterances: Sequence[int] = ()) -> EngineError:
        """Make the error for a tool that failed, with the user's word for each of our names in it."""
        if utterances and not re.search(r"\bu\d\d", cause):
            cause += (
                f", working on {' to '.join(map(name_utterance, sorted({utterances[0], utterances[-1]})))}"
            )
        legend, words = self.legend, dict.fromkeys(re.findall(r"\w+", f"{cause} {part}"))
        meanings = "".join(f"\n  {word} is {legend[word]}" for word in words if word in legend)
        return EngineError(f"{tool} failed: {cause}{meanings}\n  Its log: {self._locate_log(tool, part)}")

    def write_models(self, models: Models) -> None:
        write_macros(
            self.folder / "old/models",
            replace(models, names=self.names, kind=choose_staged_kind(models.kind)),
        )

    def write_frames(self, script: str, frames: Frames, utterances: Sequence[int]) -> None:
        """Write some utterances as parameter files, and list them in the file `script`."""
        paths = [f"fea/{name_utterance(index)}.fea" for index in utterances]
        for path, rows in zip(paths, frames.take(np.array(utterances)), strict=True):
            write_parameters(self.folder / path, rows, choose_staged_kind(frames.kind), PERIOD)
        self.files.write_lines(script, paths)

    def read_frames(self, part: int, index: int, shape: tuple[int, int]) -> Floats:
        """Read one utterance that HCopy coded, and check that it has the expected shape."""
        name = name_utterance(index)
        try:
            frames = read_parameters(self.folder / f"fea/{name}.fea").frames
        except InputError as error:
            raise self.make_error("HCopy", part, f"it did not code {name}") from error
        if frames.shape != shape:
            cause = f"{name} has {frames.shape} frames and features, where the recipe means {shape}"
            raise self.make_error("HCopy", part, cause)
        return frames

    def read_models(self, tool: str, like: Models) -> Models:
        """Read the models that a tool wrote, in the order and under the names of those in `like`."""
        try:
            models = read_macros(self.folder / "new/models")
        except InputError as error:
            raise self.make_error(tool, "", f"it wrote no usable models. {error}") from error
        if missing := set(self.names) - set(models.names):
            raise self.make_error(tool, "", f"it wrote no model {' '.join(sorted(missing))}")
        ordered = models.take([models.names.index(name) for name in self.names])
        return replace(ordered, names=like.names, kind=like.kind)

    def read_segments(
        self, part: int, frames: Frames, utterances: Sequence[int], per_frame: bool = True
    ) -> Segments:
        """Read what HVite recognised in one shard. The scores still include the network's part."""
        try:
            entries = read_mlf(self.folder / f"rec{part}.mlf")
        except InputError as error:
            raise self.make_error("HVite", part, "it wrote no usable labels", utterances) from error
        numbers, lengths = {name: n for n, name in enumerate(self.names)}, frames.lengths
        rows, scores = [], []
        for index in utterances:
            labels = entries.get(name_utterance(index), [])
            # HVite multiplies in floating point, so a time can be one unit short.
            ends = [round((label.end or 0) / PERIOD) for label in labels]
            if ends[-1:] != [lengths[index]] or any(label.name not in numbers for label in labels):
                raise self.make_error("HVite", part, f"it did not decode {name_utterance(index)}")
            for start, stop, label in zip([0, *ends], ends, labels, strict=False):
                rows.append((index, start, stop, numbers[label.name]))
                scores.append((label.score or 0.0) * (stop - start if per_frame else 1))
        return Segments.from_rows(rows, np.array(scores))

    def read_word_starts(self, part: int) -> Mask:
        """Mark the segments that start a word.

        In an alignment with -m, the word's name follows their score.
        """
        lines = map(str.split, (self.folder / f"rec{part}.mlf").read_text("ascii").splitlines())
        return np.array([len(words) > 4 for words in lines if len(words) > 1], bool)

    def _locate_log(self, tool: str, part: object) -> Path:
        return self.folder / f"{tool}-{part}.log".replace("-.", ".")


def parse_trace(output: str, pattern: str) -> float:
    """Return the number that stands at `#` in `pattern` in a tool's trace, or NaN if there is none."""
    match = re.search(pattern.replace("#", r"([-+]?\d[\d.]*(?:e[-+]?\d+)?)"), output)
    return float(match[1]) if match else np.nan


@dataclass(frozen=True)
class HtkEngine:
    """Does each operation of the `Engine` protocol by running HTK's tools, on several shards at once."""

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

    def code(self, speech: audio.AudioBatch, coding: Coding) -> Iterator[Floats]:
        """Code the audio with HCopy."""

        def code_shard(shard: Shard) -> None:
            part, names = shard[0], map(name_utterance, shard[1])
            job.files.write_lines(f"code{part}.scp", (f"wav/{name}.wav fea/{name}.fea" for name in names))
            job.run(f"HCopy -C hcopy.cfg -S code{part}.scp", *shard)

        coding.check_hcopy_accepts()
        grid, parts = coding.grid(speech.rate), self._split_into_shards(speech.samples)
        size = coding.statics * (1 + coding.orders)
        with self._make_job("code", (), speech.names) as job:
            (job.folder / "wav").symlink_to(self._stage_audio(speech))
            job.files.write_config(coding.adjust_band_edges(speech.rate))
            list(self.workers.map(code_shard, parts))
            for part, utterances in parts:
                for index in utterances:
                    yield coding.as_loaded(
                        job.read_frames(part, index, (grid.count_frames(int(speech.samples[index])), size))
                    )
            (job.folder / "wav").unlink()

    def initialise(self, prototypes: Models, frames: Frames, examples: Segments) -> Models:
        """Train each model on its timed examples with HInit."""

        def train(label: int) -> None:
            name = job.names[label]
            output = job.run(
                f"HInit -T 1 -S train.scp -I timed.mlf -l {name} -o {name} -H macros -M init {protos[label]}",
                name,
            )
            given = np.count_nonzero(examples.label == label)
            if (loaded := parse_trace(output, "# Observation Sequences Loaded")) != given:
                raise job.make_error("HInit", name, f"it loaded {loaded:.0f} of {given} examples")

        examples = examples[examples.lengths >= prototypes.sizes[examples.label]]
        are_alike = (prototypes.transitions == prototypes.transitions[0]).all()
        with self._make_job("initialise", prototypes.names, frames.names.tolist()) as job:
            job.write_frames("train.scp", frames, np.unique(examples.utterance).tolist())
            job.files.write_labels(examples, job.names, timed=True)
            protos = ["proto" if are_alike else f"p{label}/proto" for label in range(len(job.names))]
            for label, file in enumerate(protos):
                job.files.write_prototype(prototypes, label, file)
            list(self.workers.map(train, range(len(job.names))))
            job.files.write_lines("empty.hed", [])
            job.run("HHEd -H macros -d init -w new/models empty.hed models.list")
            return job.read_models("HHEd", prototypes)

    def reestimate(self, models: Models, frames: Frames, transcripts: Segments) -> tuple[Models, float]:
        """Run one pass of embedded Baum-Welch with HERest."""
        with self._make_job("reestimate", models.names, frames.names.tolist()) as job:
            return self._run_herest(job, models, frames, transcripts, "")

    def split(self, models: Models, components: int) -> Models:
        """Split the Gaussians with HHEd."""
        # HHEd stops (+2697) where a state has several dead Gaussians, so it is never shown one.
        slots = models.count_slots()
        if (models.count_gaussians() < slots).any() or slots.max() < models.components:
            if "split.hed" not in self.templates.changed:
                return models.split(components)
            models = models.split(models.components)
        with self._make_job("split", models.names, ()) as job:
            job.write_models(models)
            job.files.write_split_script(components, models.states)
            job.run("HHEd -H old/models -M new split.hed models.list")
            return job.read_models("HHEd", models)

    def edit(self, models: Models, script: Script) -> Models:
        """Apply a script with HHEd."""
        with self._make_job("edit", models.names, ()) as job:
            job.write_models(models)
            job.files.write_lines("edit.hed", script.format_lines(models.names))
            job.run("HHEd -H old/models -M new edit.hed models.list")
            return job.read_models("HHEd", models)

    def adapt(self, models: Models, frames: Frames, transcripts: Segments, tau: float) -> Models:
        """Adapt the means by MAP with HERest."""
        with self._make_job("adapt", models.names, frames.names.tolist()) as job:
            job.files.write_map_config(tau)
            adapted, _ = self._run_herest(job, models, frames, transcripts, "-C map.cfg -u pm")
        # HERest's rule for rare models is on record only for maximum likelihood, so it is applied here too.
        enough = np.bincount(transcripts.label, minlength=len(models.names)) >= MIN_EXAMPLES
        moved = np.isin(models.state_ties, models.state_ties[enough])
        return replace(models, means=np.where(moved[..., None, None], adapted.means, models.means))

    def decode(self, models: Models, frames: Frames, network: Network) -> Segments:
        """Decode through the network with HVite."""
        if not (0 < network.weight <= LARGEST_OPTION and abs(network.penalty) <= LARGEST_OPTION):
            network = network.fold_into_arcs()
        weight = f"-s {float(network.weight)}" if network.weight != 1 else ""
        penalty = f"-p {float(network.penalty)}" if network.penalty or weight else ""
        with self._make_job("decode", models.names, frames.names.tolist()) as job:
            job.files.write_network(network, job.names)
            segments = self._run_hvite(
                job, models.without_tees(), frames, f"{weight} {penalty}", "-w network.slf"
            )
        return replace(segments, score=segments.score - network.score_arcs(segments))

    def align(self, models: Models, frames: Frames, transcripts: Segments) -> Segments:
        """Force-align the transcripts with HVite."""
        if models.tees[transcripts.label].any():
            said = [
                _join_tees(transcripts.select_utterance(index).label, models) for index in range(len(frames))
            ]
            return self.align_words(models, frames, said)[0]
        with self._make_job("align", models.names, frames.names.tolist()) as job:
            job.files.write_labels(transcripts, job.names, timed=False)
            return self._run_hvite(job, models, frames, "-a -I untimed.mlf", "")

    def align_words(
        self, models: Models, frames: Frames, said: Sequence[Sequence[Word]]
    ) -> tuple[Segments, Ints]:
        """Force-align words with HVite, which chooses among their pronunciations."""

        def align(shard: Shard) -> tuple[Segments, Ints]:
            part, utterances = shard
            job.write_frames(f"test{part}.scp", frames, utterances)
            job.run(
                f"HVite -H old/models -S test{part}.scp -l * -a -m -I untimed.mlf "
                f"-i rec{part}.mlf dict models.list",
                *shard,
            )
            segments, starts = (
                job.read_segments(part, frames, utterances, per_frame=False),
                job.read_word_starts(part),
            )
            if len(starts) != len(segments) or starts.sum() != sum(len(said[index]) for index in utterances):
                raise job.make_error("HVite", part, "it did not give each word", utterances)
            words_begun = starts.cumsum()
            return segments, words_begun - words_begun[
                np.searchsorted(segments.utterance, segments.utterance)
            ]

        numbers = dict[tuple[tuple[int, ...], ...], int]()
        rows = [
            (index, 0, 0, numbers.setdefault(tuple(map(tuple, word)), len(numbers)))
            for index, words in enumerate(said)
            for word in words
        ]
        names = [f"w{number:07}" for number in range(len(numbers))]
        with self._make_job("align", models.names, frames.names.tolist()) as job:
            job.write_models(models)
            job.files.write_labels(Segments.from_rows(rows), names, timed=False)
            entries = (
                [name, *(job.names[phone] for phone in phones)]
                for name, word in zip(names, numbers, strict=True)
                for phones in word
            )
            job.files.write_lines("dict", map(" ".join, entries))
            segments, word_numbers = zip(
                *self.workers.map(align, self._split_into_shards(frames.lengths)), strict=True
            )
        return Segments.join(segments), np.concatenate(word_numbers)

    def _run_herest(
        self, job: Job, models: Models, frames: Frames, transcripts: Segments, update: str
    ) -> tuple[Models, float]:
        def accumulate(shard: Shard) -> None:
            part, trace = shard[0], update or "-T 1"
            job.write_frames(f"train{part}.scp", frames, shard[1])
            job.run(
                f"HERest {trace} -I untimed.mlf -S train{part}.scp -H old/models -M new -p {part} "
                "models.list",
                *shard,
            )

        job.write_models(models)
        job.files.write_labels(transcripts, job.names, timed=False)
        parts, every = self._split_into_shards(frames.lengths), range(len(frames))
        if len(parts) == 1:
            job.write_frames("train.scp", frames, every)
            output = job.run(
                f"HERest -T 1 {update} -I untimed.mlf -S train.scp -H old/models -M new models.list",
                "",
                every,
            )
        else:
            list(self.workers.map(accumulate, parts))
            sums = " ".join(f"new/HER{part}.acc" for part, _ in parts)
            output = job.run(f"HERest -T 1 {update} -H old/models -M new -p 0 models.list {sums}", "", every)
        seen, given = parse_trace(output, r"total frames seen\s*= #"), frames.lengths.sum()
        if not np.isclose(seen, given, rtol=1e-6, atol=0):
            raise job.make_error("HERest", "", f"it saw {seen:.0f} of {given} frames", every)
        return job.read_models("HERest", models), parse_trace(output, "average log prob per frame = #")

    def _run_hvite(self, job: Job, models: Models, frames: Frames, options: str, network: str) -> Segments:
        def recognise(shard: Shard) -> Segments:
            part, utterances = shard
            job.write_frames(f"test{part}.scp", frames, utterances)
            job.run(
                f"HVite -H old/models -S test{part}.scp -l * {options} -o N -i rec{part}.mlf {network} dict "
                "models.list",
                *shard,
            )
            return job.read_segments(part, frames, utterances)

        job.write_models(models)
        job.files.write_dictionary(job.names)
        return Segments.join(list(self.workers.map(recognise, self._split_into_shards(frames.lengths))))

    def _stage_audio(self, speech: audio.AudioBatch) -> Path:
        """Write the audio as the plain 16-bit WAV files that HCopy takes, once for all codings."""

        def build(folder: Path) -> None:
            def stage(shard: Shard) -> None:
                for index in shard[1]:
                    samples = audio.load(speech.clips[index], speech.rate)
                    wavfile.write(folder / f"{name_utterance(index)}.wav", speech.rate, samples)

            list(self.workers.map(stage, self._split_into_shards(speech.samples)))

        return self.cache.step("audio", speech.key, build)

    def _make_job(self, operation: str, labels: Sequence[str], utterances: Sequence[str]) -> Job:
        folder = self.folder / f"{len(list(self.folder.glob('*'))) + 1:02}-{operation}"
        return Job(FileWriter(folder, self.templates), self.programs, labels, utterances)

    def _split_into_shards(self, sizes: Ints) -> list[Shard]:
        shards = split_into_shards(sizes, self.workers.width)
        return [(number, range(shard.start, shard.stop)) for number, shard in enumerate(shards, 1)]


def _join_tees(labels: Ints, models: Models) -> list[Word]:
    """Make a word of each label and the tee models after it. HVite takes no word that can be passed over."""
    return [[part.tolist()] for part in np.split(labels, np.flatnonzero(models.tees[labels] == 0)[1:])]
