"""`Dataset`: utterances together with what their audio turned out to hold, and the ways to make one."""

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
from htkwrap.audio import Clip, Speech
from htkwrap.audio.survey import AudioInfo
from htkwrap.audio.waveforms import RATES, as_file
from htkwrap.core.arrays import Floats, Ints, Mask, Texts
from htkwrap.core.errors import Findings, InputError, suggestion
from htkwrap.core.timing import Grid
from htkwrap.data.duplicates import Sharing, find_sharing
from htkwrap.data.reading import check_audio, drop_repeated_ids, read_source, unify_speakers, validate_source
from htkwrap.data.selection import find_problem, sampled
from htkwrap.data.sources import Corpus, Source, emotion_name
from htkwrap.data.speakers import with_speakers
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.data.utterance import Utterance, usual_spellings
from htkwrap.formats.files import as_path
from htkwrap.formats.table import MISSING, parse_number
from htkwrap.runtime.digests import digest

if TYPE_CHECKING:
    import pandas as pd

USUAL_RATE = 16000
FRAME = "DataFrame"  # in messages
_ATTRIBUTES = frozenset(field.name for field in fields(Utterance))
_LABELS = ("id", "speaker", "emotion", "gender", "text", "agreement")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A corpus's items. `data["emotion"]` is a column; a number, slice, mask or array picks items.

    It serves as scikit-learn's X, with `data["emotion"]` as y.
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
        """Unlabelled audio, an item for each clip."""
        usual = usual_spellings(speakers)
        names = [usual[speaker] for speaker in speakers] or [""] * len(clips)
        utterances = [
            Utterance(str(number), (clip,), speaker, str(clip.path))
            for number, (clip, speaker) in enumerate(zip(clips, names, strict=True))
        ]
        return cls(utterances, [(info,) for info in infos], rate)

    @staticmethod
    def from_arrays(waves: Iterable[ArrayLike], rate: int, **columns: ArrayLike) -> "Dataset":
        """From mono samples at `rate` Hz, as floats from -1 to 1 or 16-bit integers. No file is written.

        `columns`, such as `emotion` and `speaker`, have a value for each, or one for all. The ids are
        `array 1` and so on, unless `id` gives others.
        """
        return _from_arrays(waves, rate, columns)

    @staticmethod
    def from_frame(table: "pd.DataFrame", *, rate: int = 16000, **keys: Any) -> "Dataset":
        """From the columns of a CSV corpus, with paths that start from the working folder.

        `keys` are as for `load`.
        """
        return _from_frame(table, rate, keys)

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
        """Some of the items, by position or by a mask."""
        rows = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        utterances = [self.utterances[row] for row in rows]
        return type(self)(
            utterances, [self.infos[row] for row in rows], self.rate, (self, rows), self.neutral
        )

    @cached_property
    def memo(self) -> dict[object, Any]:
        """What was computed of its items, for all datasets that are taken from one: each fold asks again."""
        return self.parent[0].memo if self.parent else {}

    @cached_property
    def column_names(self) -> list[str]:
        """Those that say something of any item."""
        labels = [
            name for name in _LABELS if any(getattr(u, name) not in ("", None) for u in self.utterances)
        ]
        others = dict.fromkeys(name for utterance in self.utterances for name in utterance.fields)
        return [*labels, *(name for name in others if name not in labels)]

    def column(self, name: str) -> Texts:
        """(items,): `speaker`, `emotion`, or any other column of the corpus, blank where an item has none."""
        name = name.strip().lower()
        if name in _LABELS or (name in _ATTRIBUTES and name not in self.column_names) or name == "held_out":
            values = (getattr(utterance, name) for utterance in self.utterances)
        elif name in self.column_names or not len(self):
            values = (utterance.fields.get(name, "") for utterance in self.utterances)
        elif self.parent:
            return self.parent[0].column(name)[self.parent[1]]
        else:
            raise InputError(f"the corpus has no column '{name}'. {suggestion(name, self.column_names)}")
        return np.fromiter(values, object, len(self))

    def numbers(self, name: str) -> Floats:
        """(items,): a column of numbers, NaN where it is blank or says NA."""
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
        """(samples,): one item's audio at `rate`, from -1 to 1."""
        return audio.load(self.speech.clips[item], self.rate).astype(np.float32) / audio.FULL_SCALE

    def to_frame(self) -> "pd.DataFrame":
        """A row for each item: its columns, its file, and its start there and its length in seconds."""
        import pandas as pd

        from htkwrap.formats.results import any_file_names

        files = [str(utterance.clips[0].path) for utterance in self.utterances]
        place = {"path": files, "start": self.offsets, "seconds": self.samples / self.rate}
        with any_file_names():
            return pd.DataFrame(
                {name: self.column(name) for name in self.column_names} | place
            ).infer_objects()

    @cached_property
    def people(self) -> Texts:
        """(items,): who speaks. Each item whose speaker is unknown has a value of its own."""
        return np.array(
            [utterance.speaker or f"unknown ({utterance.id})" for utterance in self.utterances], object
        )

    @cached_property
    def has_unknown_speaker(self) -> Mask:
        """(items,): those whose speaker has no name, or one that holds only within their recording."""
        return np.array([not item.speaker or item.speaker_is_local for item in self.utterances], bool)

    @cached_property
    def corpora(self) -> Texts:
        """(items,): which of several pooled corpora each is from; or else blank."""
        return np.array([utterance.fields.get("corpus", "") for utterance in self.utterances], object)

    @cached_property
    def sharing(self) -> Sharing:
        if self.parent:
            return self.parent[0].sharing.take(self.parent[1])
        return find_sharing(self.utterances, self.infos, self.rate)

    @cached_property
    def related(self) -> Ints:
        """(items,): a number that is the same for items that share audio, directly or through others."""
        return self.parent[0].related[self.parent[1]] if self.parent else self.sharing.groups()

    @cached_property
    def held_out(self) -> Mask:
        """(items,): those of a test corpus, or of a reference's test part."""
        return self.column("held_out").astype(bool)

    @cached_property
    def offsets(self) -> Floats:
        """Where each utterance starts in its file; 0 for spliced ones, whose times are their own."""
        return np.array(
            [utterance.clips[0].start if len(utterance.clips) == 1 else 0.0 for utterance in self.utterances]
        )

    @cached_property
    def samples(self) -> Ints:
        """(items,): how many samples each has."""
        return np.array([sum(info.samples for info in infos) for infos in self.infos], np.int64)

    @cached_property
    def rms(self) -> Floats:
        return np.array([infos[0].rms for infos in self.infos])

    @cached_property
    def contents(self) -> list[str]:
        """For each item, a key that stands for its samples."""
        return ["+".join(info.content for info in infos) for infos in self.infos]

    @cached_property
    def marks(self) -> Ints:
        """(items, 2): a digest of each one's samples, and one of its file's name and its length."""
        milliseconds = np.rint(1000 * self.samples / self.rate).tolist()
        names = zip(
            (utterance.clips[0].path.stem for utterance in self.utterances), milliseconds, strict=True
        )
        pairs = zip(self.contents, names, strict=True)
        return np.array([[int(digest(each)[:15], 16) for each in pair] for pair in pairs], np.int64)

    @cached_property
    def speech(self) -> Speech:
        return Speech(
            [
                tuple(info.pinned(clip) for clip, info in zip(utterance.clips, infos, strict=True))
                for utterance, infos in zip(self.utterances, self.infos, strict=True)
            ],
            [utterance.origin for utterance in self.utterances],
            self.samples,
            self.rate,
            digest([self.rate, self.contents]),
        )

    @property
    def key(self) -> object:
        """Everything but where the files lie."""
        labels = [
            {**vars(u), "clips": [(clip.start, clip.end, clip.channel) for clip in u.clips], "origin": ""}
            for u in self.utterances
        ]
        return [self.speech.key, labels]


def load(
    format: str, path: str | os.PathLike[str], *, rate: int = 16000, labelled: bool = True, **keys: Any
) -> Dataset:
    """A corpus, as `load("emodb", "data/emodb")` or `load("csv", "labels.csv", emotions=["joy", "anger"])`.

    `keys` are those of a recipe's `corpus`. Audio is analysed at `rate` Hz, or at less if most has less.
    With `labelled=False`, and for the format `timit`, items need no emotion.
    Faults raise one InputError that lists them all; what is noticed or left out is a warning.
    """
    if rate not in RATES:
        raise InputError(f"rate is {rate!r}: expected whole Hz, from {RATES[0]} to {RATES[-1]}.")
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"path is a {type(path).__name__}: expected a file or a folder. See Dataset.from_frame."
        )
    kind = Source if str(format).strip().lower() == "timit" else Corpus
    source, findings = validate_source(kind, {"format": format, "path": path, **keys}), Findings()
    if source.path not in SYNTHETIC and not Path(source.path).exists():
        raise InputError(f"{source.path}: no such file or folder")
    utterances = sampled(
        read_source(source, findings, labelled), getattr(source, "sample", None), 0, findings
    )
    return replace(
        _make_dataset(utterances, int(rate), findings), neutral=getattr(source, "neutral", "neutral")
    )


def _from_arrays(waves: Iterable[ArrayLike], rate: int, columns: Mapping[str, Any]) -> Dataset:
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
            Utterance(name, (clip,), speaker, name, emotion_name(emotion), gender, text, fields=fields)
        )
    source = Source(format="csv", path="arrays")
    drop_repeated_ids(utterances, findings)
    utterances = unify_speakers(with_speakers(utterances, source, findings), source, findings)
    return _make_dataset(utterances, min(int(rate), USUAL_RATE), findings)


def _from_frame(table: Any, rate: int, keys: Mapping[str, Any]) -> Dataset:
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
    data = usable(utterances, infos[""], [Grid(rate)], 1, findings)
    findings.stop_or_warn(stacklevel=3)
    return data


def usable(
    utterances: Sequence[Utterance],
    infos: Sequence[AudioInfo],
    grids: Sequence[Grid],
    states: int,
    findings: Findings,
) -> Dataset:
    """The utterances without a fault, so that the later checks can still be made."""
    kept = []
    for index, (utterance, info) in enumerate(zip(utterances, infos, strict=True)):
        path = str(utterance.clips[0].path)
        if problem := info.problem or find_problem(utterance, info, grids, states):
            findings.fault(path if utterance.origin == path else f"{utterance.origin}: {path}", problem)
        else:
            kept.append(index)
    return Dataset([utterances[i] for i in kept], [(infos[i],) for i in kept], grids[0].rate)


def counts(dataset: Dataset) -> dict[str, Counter[str]]:
    """Of each speaker's emotions."""
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for utterance in dataset.utterances:
        table[utterance.speaker].update(utterance.emotions)
    # Speaker 2 comes before speaker 10.
    return dict(sorted(table.items(), key=lambda row: re.sub(r"\d+", lambda n: n[0].zfill(20), row[0])))


def check_dataset(data: object) -> None:
    if not isinstance(data, Dataset):
        raise InputError(f"Expected a Dataset, as htkwrap.load gives; not a {type(data).__name__}.")
    if not len(data):
        raise InputError("The dataset has no utterances.")


def without_tested_audio(
    key: str, reference: Dataset, corpora: Sequence[Dataset], findings: Findings
) -> Dataset:
    """Models of the reference serve every fold, so they must not have heard anything that a fold tests."""
    also_tested = also_in(reference, corpora) & ~reference.held_out
    if not also_tested.any():
        return reference
    example = reference.utterances[int(also_tested.argmax())].origin
    if (also_tested | reference.held_out).all():
        findings.fault(
            key, f"all of its audio, such as {example}, is also in the corpus under test. Use other speech."
        )
        return reference
    findings.notice(
        key,
        f"it goes without {also_tested.sum()} items, such as {example}, "
        "that are also in the corpus under test.",
    )
    for name in reference.column("id")[also_tested]:
        findings.exclude(name, f"from the {key}: its audio is also in the corpus under test")
    return reference.take(~also_tested)


def also_in(data: Dataset, others: Sequence[Dataset]) -> Mask:
    """(items,): those of `data` that share audio with any item of `others`."""
    utterances = [utterance for each in (data, *others) for utterance in each.utterances]
    infos = [own for each in (data, *others) for own in each.infos]
    is_other = np.arange(len(utterances)) >= len(data)
    found = np.zeros(len(utterances), bool)
    # One search finds only a few of a sound's many copies, so it is repeated without them.
    while True:
        left = np.flatnonzero(~found)
        sharing = find_sharing(
            [utterances[i] for i in left], [infos[i] for i in left], data.rate, is_other[left]
        )
        touched = sharing.touching(is_other[left]) & ~is_other[left]
        if not touched.any():
            return found[: len(data)]
        found[left[touched]] = True
