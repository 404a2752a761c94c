"""Defines `Dataset`, which holds utterances and what is known of their audio, and the ways to make one."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from htkwrap import audio
from htkwrap.audio import RATES, AudioBatch, Clip, as_file
from htkwrap.audio.survey import AudioInfo
from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.core.errors import Findings, InputError, suggest
from htkwrap.core.timing import Grid
from htkwrap.data.duplicates import Sharing, find_sharing
from htkwrap.data.reading import (
    check_audio,
    draw_sample,
    drop_repeated_ids,
    find_problem,
    read_source,
    unify_speakers,
    validate_source,
)
from htkwrap.data.sources import Corpus, Source, normalise_emotion
from htkwrap.data.speakers import add_speaker_details
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.data.utterance import Utterance, find_usual_spellings
from htkwrap.formats.files import as_path
from htkwrap.formats.table import MISSING, parse_number
from htkwrap.runtime.cache import compute_digest

if TYPE_CHECKING:
    import pandas as pd

USUAL_RATE = 16000
FRAME = "DataFrame"  # in messages
_ATTRIBUTES = frozenset(field.name for field in fields(Utterance))
_LABELS = ("id", "speaker", "emotion", "gender", "text", "agreement")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The items of a corpus: their audio, by reference, and their labels.

    Make one with `load`, `Dataset.from_arrays` or `Dataset.from_frame`. A name picks a column, as
    `data["emotion"]`, and a number, slice, mask or array picks items. It serves as scikit-learn's X, with
    `data["emotion"]` as y.

    >>> import htkwrap
    >>> data: htkwrap.Dataset = htkwrap.load("csv", "demo_emotions")  # the demo's synthetic speech
    >>> angry = data[data["emotion"] == "anger"]
    >>> len(data), len(angry), angry["speaker"][0]
    (120, 30, 'f1')
    >>> angry.waveform(0).ndim, angry.rate
    (1, 16000)
    """

    utterances: Sequence[Utterance]
    infos: Sequence[tuple[AudioInfo, ...]]  # of each utterance's clips
    rate: int  # Hz
    # The dataset that these items are taken or made from, and each one's place in it.
    parent: tuple["Dataset", Ints] | None = None
    neutral: str = "neutral"  # the emotion that counts as neutral speech

    @classmethod
    def of_clips(
        cls, clips: Sequence[Clip], infos: Sequence[AudioInfo], rate: int, speakers: Sequence[str] = ()
    ) -> Self:
        """Make a dataset without labels, with an item for each clip.

        Args:
            clips: The stretches of audio files.
            infos: What examining each clip found, such as its length.
            rate: The rate in Hz at which the audio is read.
            speakers: The speaker of each clip, if they are known.
        """
        usual = find_usual_spellings(speakers)
        names = [usual[speaker] for speaker in speakers] or [""] * len(clips)
        utterances = [
            Utterance(str(number), (clip,), speaker, str(clip.path))
            for number, (clip, speaker) in enumerate(zip(clips, names, strict=True))
        ]
        return cls(utterances, [(info,) for info in infos], rate)

    @staticmethod
    def from_arrays(waves: Iterable[ArrayLike], rate: int, **columns: ArrayLike) -> "Dataset":
        """Make a dataset from audio in memory. No file is written.

        Args:
            waves: The mono samples of each item, as floats from -1 to 1 or as 16-bit integers.
            rate: Their sample rate, in Hz.
            columns: Labels such as `emotion` and `speaker`, with a value for each item or one for all. The
                ids are `array 1` and so on, unless `id` gives others.

        >>> import numpy as np
        >>> import htkwrap
        >>> waves = np.random.default_rng(0).uniform(-0.1, 0.1, (2, 16000))
        >>> data = htkwrap.Dataset.from_arrays(waves, 16000, emotion=["anger", "joy"], speaker="ann")
        >>> data["id"].tolist()
        ['array 1', 'array 2']
        """
        return _load_arrays(waves, rate, columns)

    @staticmethod
    def from_frame(table: "pd.DataFrame", *, rate: int = 16000, **keys: Any) -> "Dataset":
        """Make a dataset from a pandas table with the columns of a CSV corpus.

        Args:
            table: A row for each item. Its paths start from the working folder, or from `audio_folder`.
            rate: As for `load`.
            keys: As for `load`.

        >>> import htkwrap
        >>> table = htkwrap.load("csv", "demo_emotions").to_frame()[["path", "emotion", "speaker"]]
        >>> len(htkwrap.Dataset.from_frame(table.head(10)))
        10
        """
        return _load_frame(table, rate, keys)

    def __len__(self) -> int:
        return len(self.utterances)

    def __iter__(self) -> Iterator[Self]:
        return (self.take([item]) for item in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.column(key) if isinstance(key, str) else self.take(key)

    def __repr__(self) -> str:
        minutes, speakers = self.samples.sum() / self.rate / 60, len(set(self.column("speaker")) - {""})
        return (
            f"<Dataset: {len(self)} items, {speakers} speakers, {minutes:.1f} minutes at {self.rate} Hz; "
            f"columns {', '.join(self.column_names)}>"
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "a Dataset holds audio, not numbers: begin the pipeline with a measure, which makes them."
        )

    def __sklearn_clone__(self) -> Self:
        return self

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def take(self, which: ArrayLike | slice) -> Self:
        """Select items, as `data[which]` does.

        Args:
            which: Positions, a slice or a mask.
        """
        rows = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        utterances = [self.utterances[row] for row in rows]
        return type(self)(
            utterances, [self.infos[row] for row in rows], self.rate, (self, rows), self.neutral
        )

    @cached_property
    def memo(self) -> dict[object, Any]:
        """A place for what was computed of the items, shared by all datasets that are taken from this one."""
        return self.parent[0].memo if self.parent else {}

    @cached_property
    def column_names(self) -> list[str]:
        """The names of the columns that have a value for any item."""
        labels = [
            name for name in _LABELS if any(getattr(u, name) not in ("", None) for u in self.utterances)
        ]
        others = dict.fromkeys(name for utterance in self.utterances for name in utterance.fields)
        return [*labels, *(name for name in others if name not in labels)]

    def column(self, name: str) -> Texts:
        """Return a column as an array, which is blank where an item has no value.

        Args:
            name: The column, such as `speaker` or `emotion`.
        """
        name = name.strip().lower()
        if name in _LABELS or (name in _ATTRIBUTES and name not in self.column_names) or name == "held_out":
            values = (getattr(utterance, name) for utterance in self.utterances)
        elif name in self.column_names or not len(self):
            values = (utterance.fields.get(name, "") for utterance in self.utterances)
        elif self.parent:
            return self.parent[0].column(name)[self.parent[1]]
        else:
            raise InputError(f"the corpus has no column '{name}'. {suggest(name, self.column_names)}")
        return np.fromiter(values, object, len(self))

    def numbers(self, name: str) -> Floats:
        """Return a column as an array of numbers, with NaN where it is blank or says NA.

        Args:
            name: The column, such as `arousal`.
        """
        numbers = np.full(len(self), np.nan)
        for item, value in enumerate(self.column(name)):
            if value is None or (text := str(value)).lower() in MISSING:
                continue
            try:
                numbers[item] = parse_number(text)
            except ValueError:
                raise InputError(
                    f"{self.utterances[item].origin}: {name} is '{value}', which is not a number"
                ) from None
        return numbers

    def waveform(self, item: int) -> Floats:
        """Read an item's audio, as mono samples from -1 to 1 at the dataset's `rate`.

        Args:
            item: Its position in the dataset.
        """
        return audio.load(self.speech.clips[item], self.rate).astype(np.float32) / audio.FULL_SCALE

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas table with a row for each item: its columns, `path`, `start` and `seconds`."""
        import pandas as pd

        from htkwrap.formats.results import allow_any_file_names

        files = [str(utterance.clips[0].path) for utterance in self.utterances]
        location = {"path": files, "start": self.offsets, "seconds": self.samples / self.rate}
        with allow_any_file_names():
            return pd.DataFrame(
                {name: self.column(name) for name in self.column_names} | location
            ).infer_objects()

    @cached_property
    def people(self) -> Texts:
        """Who speaks in each item. An item whose speaker is unknown counts as a person of its own."""
        return np.array(
            [utterance.speaker or f"unknown ({utterance.id})" for utterance in self.utterances], object
        )

    @cached_property
    def has_unknown_speaker(self) -> Mask:
        """A mask of the items whose speaker has no name, or one that holds only within their recording."""
        return np.array([not item.speaker or item.speaker_is_local for item in self.utterances], bool)

    @cached_property
    def corpora(self) -> Texts:
        """The corpus that each item comes from, where several are pooled. Otherwise it is blank."""
        return np.array([utterance.fields.get("corpus", "") for utterance in self.utterances], object)

    @cached_property
    def sharing(self) -> Sharing:
        if self.parent:
            return self.parent[0].sharing.take(self.parent[1])
        return find_sharing(self.utterances, self.infos, self.rate)

    @cached_property
    def related(self) -> Ints:
        """A number for each item, equal for items that share audio, directly or through others."""
        return self.parent[0].related[self.parent[1]] if self.parent else self.sharing.find_groups()

    @cached_property
    def held_out(self) -> Mask:
        """A mask of the items that belong to a test corpus, or to a reference's test part."""
        return self.column("held_out").astype(bool)

    @cached_property
    def offsets(self) -> Floats:
        """The second at which each item starts in its file.

        It is 0 for spliced ones, whose times are their own.
        """
        return np.array(
            [utterance.clips[0].start if len(utterance.clips) == 1 else 0.0 for utterance in self.utterances]
        )

    @cached_property
    def samples(self) -> Ints:
        """The number of samples in each item."""
        return np.array([sum(info.samples for info in infos) for infos in self.infos], np.int64)

    @cached_property
    def rms(self) -> Floats:
        return np.array([infos[0].rms for infos in self.infos])

    @cached_property
    def contents(self) -> list[str]:
        """A digest of each item's samples."""
        return ["+".join(info.content for info in infos) for infos in self.infos]

    @cached_property
    def marks(self) -> Ints:
        """Two digests by which to recognise each item: of its samples, and of its file's name and length."""
        milliseconds = np.rint(1000 * self.samples / self.rate).tolist()
        names = zip(
            (utterance.clips[0].path.stem for utterance in self.utterances), milliseconds, strict=True
        )
        pairs = zip(self.contents, names, strict=True)
        return np.array([[int(compute_digest(value)[:15], 16) for value in pair] for pair in pairs], np.int64)

    @cached_property
    def speech(self) -> AudioBatch:
        return AudioBatch(
            [
                tuple(info.pin(clip) for clip, info in zip(utterance.clips, infos, strict=True))
                for utterance, infos in zip(self.utterances, self.infos, strict=True)
            ],
            [utterance.origin for utterance in self.utterances],
            self.samples,
            self.rate,
            compute_digest([self.rate, self.contents]),
        )

    @cached_property
    def key(self) -> str:
        """What stands for the dataset in a cache key: everything but where its files lie."""
        labels = [
            {**vars(u), "clips": [(clip.start, clip.end, clip.channel) for clip in u.clips], "origin": ""}
            for u in self.utterances
        ]
        return compute_digest([self.speech.key, labels])


def load(
    format: str, path: str | os.PathLike[str], *, rate: int = 16000, labelled: bool = True, **keys: Any
) -> Dataset:
    """Read a corpus from disk, and check its labels and its audio.

    Faults raise one `HtkwrapError` that lists them all. What is only noticed or left out becomes a warning.

    Args:
        format: How the corpus lies on disk, such as `csv`, `pattern`, `kaldi` or `emodb`.
        path: Its folder or table. `demo_emotions` is the demo's synthetic speech.
        rate: The rate in Hz at which audio is analysed. It is lowered if most of the audio has less.
        labelled: Whether every item needs an emotion. The format `timit` never does.
        keys: Any other keys of a recipe's `corpus`, such as `emotions` or `columns`.

    Returns:
        A `Dataset`, ordered by the items' ids.

    >>> import htkwrap
    >>> data = htkwrap.load("csv", "demo_emotions")
    >>> sorted(set(data["emotion"]))
    ['anger', 'happiness', 'neutral', 'sadness']
    """
    if rate not in RATES:
        raise InputError(f"rate is {rate!r}: expected whole Hz, from {RATES[0]} to {RATES[-1]}.")
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"path is a {type(path).__name__}: expected a file or a folder. See Dataset.from_frame."
        )
    kind = Source if str(format).strip().lower() == "timit" else Corpus
    source = validate_source(kind, {"format": format, "path": path, **keys})
    if source.path not in SYNTHETIC and not Path(source.path).exists():
        raise InputError(f"{source.path}: no such file or folder")
    findings = Findings()
    utterances = read_source(source, findings, labelled)
    utterances = draw_sample(utterances, getattr(source, "sample", None), 0, findings)
    data = _make_dataset(utterances, int(rate), findings)
    return replace(data, neutral=getattr(source, "neutral", "neutral"))


def _load_arrays(waves: Iterable[ArrayLike], rate: int, columns: Mapping[str, Any]) -> Dataset:
    if not isinstance(waves, Iterable) or not (waves := list(waves)):
        raise InputError("waves: expected a list of arrays, one for each utterance.")
    if timed := sorted(columns.keys() & {"path", "start", "end", "channel", "agreement"}):
        raise InputError(
            f"{timed[0]} is a column of tables. Each array is one whole utterance of one channel."
        )
    cells = {"id": [f"array {number}" for number in range(1, len(waves) + 1)]}
    for name, given in columns.items():
        if len(values := [given] * len(waves) if np.ndim(given) == 0 else list(given)) != len(waves):
            raise InputError(f"{name} has {len(values)} values, for {len(waves)} waves.")
        cells[name.lower()] = [
            "" if value is None or str(value) in ("nan", "<NA>") else str(value) for value in values
        ]
    utterances, findings = [], Findings()
    for wave, row in zip(waves, zip(*cells.values(), strict=True), strict=True):
        fields = dict(zip(cells, row, strict=True))
        name, speaker, emotion, gender, text = (
            fields.pop(key, "") for key in ("id", "speaker", "emotion", "gender", "text")
        )
        clip = Clip(as_file(wave, rate, name))
        utterances.append(
            Utterance(name, (clip,), speaker, name, normalise_emotion(emotion), gender, text, fields=fields)
        )
    source = Source(format="csv", path="arrays")
    drop_repeated_ids(utterances, findings)
    utterances = unify_speakers(add_speaker_details(utterances, source, findings), source, findings)
    return _make_dataset(utterances, min(int(rate), USUAL_RATE), findings)


def _load_frame(table: Any, rate: int, keys: Mapping[str, Any]) -> Dataset:
    with as_table(table) as file:
        folder = as_path(keys.get("audio_folder") or ".").absolute()
        data = load("csv", file, rate=rate, **{"labelled": False, **keys, "audio_folder": str(folder)})
    items = [
        replace(utterance, origin=utterance.origin.replace(str(file), FRAME)) for utterance in data.utterances
    ]
    return replace(data, utterances=items)


@contextmanager
def as_table(table: Any) -> Iterator[Path]:
    """Write a DataFrame as JSON Lines, which keep any text as it is, so that it is read as any table is."""
    if not hasattr(table, "to_csv"):
        raise InputError(f"Expected a pandas DataFrame, and not a {type(table).__name__}.")
    headings = [str(heading) for heading in table.columns]
    if twice := [heading for heading in headings if headings.count(heading) > 1]:
        raise InputError(f"{FRAME}: two columns are headed '{twice[0]}'. Rename one.")
    rows = table.astype(object).where(table.notna(), "").astype(str).to_numpy().tolist()
    lines = (json.dumps(dict(zip(headings, row, strict=True))) for row in rows)
    with TemporaryDirectory() as folder:
        file = Path(folder, "table.jsonl")
        file.write_text("\n".join(["", *lines]))  # messages count the headings as line 1
        try:
            yield file
        except InputError as error:
            raise InputError(*(str(arg).replace(str(file), FRAME) for arg in error.args)) from None


def _make_dataset(utterances: list[Utterance], rate: int, findings: Findings) -> Dataset:
    infos, rate = check_audio({"": utterances}, rate, findings)
    data = keep_usable(utterances, infos[""], [Grid(rate)], 1, findings)
    findings.stop_or_warn(stacklevel=3)
    return data


def keep_usable(
    utterances: Sequence[Utterance],
    infos: Sequence[AudioInfo],
    grids: Sequence[Grid],
    states: int,
    findings: Findings,
) -> Dataset:
    """Make a dataset of the utterances without a fault.

    The others' faults are recorded and not raised, so that later checks can go on.

    An utterance needs at least `states` frames on each of the `grids`.
    """
    kept = []
    for index, (utterance, info) in enumerate(zip(utterances, infos, strict=True)):
        path = str(utterance.clips[0].path)
        if problem := info.problem or find_problem(utterance, info, grids, states):
            findings.add_fault(path if utterance.origin == path else f"{utterance.origin}: {path}", problem)
        else:
            kept.append(index)
    return Dataset([utterances[i] for i in kept], [(infos[i],) for i in kept], grids[0].rate)


def count_emotions(dataset: Dataset) -> dict[str, Counter[str]]:
    """Count each speaker's emotions."""
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for utterance in dataset.utterances:
        table[utterance.speaker].update(utterance.emotions)
    # Speaker 2 comes before speaker 10.
    return dict(sorted(table.items(), key=lambda row: re.sub(r"\d+", lambda n: n[0].zfill(20), row[0])))


def check_dataset(data: object) -> None:
    """Refuse anything but a `Dataset` with items in it."""
    if not isinstance(data, Dataset):
        raise InputError(f"Expected a Dataset, as htkwrap.load gives; not a {type(data).__name__}.")
    if not len(data):
        raise InputError("The dataset has no utterances.")


def drop_tested_audio(
    key: str, reference: Dataset, corpora: Sequence[Dataset], findings: Findings
) -> Dataset:
    """Drop the items of a reference that are also in the corpora under test.

    The reference's models serve every fold, so they must not have been trained on anything that a fold tests.
    """
    also_tested = find_shared_audio(reference, corpora) & ~reference.held_out
    if not also_tested.any():
        return reference
    example = reference.utterances[int(also_tested.argmax())].origin
    if (also_tested | reference.held_out).all():
        findings.add_fault(
            key, f"all of its audio, such as {example}, is also in the corpus under test. Use other speech."
        )
        return reference
    findings.add_notice(
        key,
        f"it goes without {also_tested.sum()} items, such as {example}, "
        "that are also in the corpus under test.",
    )
    for name in reference.column("id")[also_tested]:
        findings.exclude(name, f"from the {key}: its audio is also in the corpus under test")
    return reference.take(~also_tested)


def find_shared_audio(data: Dataset, others: Sequence[Dataset]) -> Mask:
    """Mark the items of `data` that share audio with any item of `others`."""
    utterances = [utterance for dataset in (data, *others) for utterance in dataset.utterances]
    infos = [clip_infos for dataset in (data, *others) for clip_infos in dataset.infos]
    is_other = np.arange(len(utterances)) >= len(data)
    is_shared = np.zeros(len(utterances), bool)
    # One search finds only a few of a sound's many copies, so it is repeated without them.
    while True:
        left = np.flatnonzero(~is_shared)
        sharing = find_sharing(
            [utterances[i] for i in left], [infos[i] for i in left], data.rate, is_other[left]
        )
        touched = sharing.find_touching(is_other[left]) & ~is_other[left]
        if not touched.any():
            return is_shared[: len(data)]
        is_shared[left[touched]] = True
