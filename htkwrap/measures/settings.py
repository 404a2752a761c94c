"""Defines what a recipe says of measures: their names, the phone classes and the neutral reference."""

from collections.abc import Collection, Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, field_validator, model_validator

from htkwrap.core.errors import InputError, suggest
from htkwrap.core.hmms import Segments
from htkwrap.core.settings import AnyCase, OneOrMore, Section, lower_case
from htkwrap.core.timing import Grid
from htkwrap.core.words import join_sentences, join_with_and
from htkwrap.data.dataset import Dataset
from htkwrap.data.sources import Format, Source
from htkwrap.data.utterance import normalise_phone

VoiceMeasure = Literal["spectral", "voice_quality", "prosodic"]

NEUTRAL = ("scores", "residuals", "occupancy", "durations", "phone_accuracy")
VOICE = get_args(VoiceMeasure)
OPENSMILE = ("egemaps", "compare")
# The measures that need only audio, as `module:class`. A module is imported when it is first needed.
AUDIO_MEASURES = {
    **dict.fromkeys(VOICE, "voice:VoiceStatistics"),
    **dict.fromkeys(("pooled", "pooled_mean"), "pooled:PooledFrames"),
    **dict.fromkeys(OPENSMILE, "opensmile:OpenSmile"),
}
NAMES = (*NEUTRAL, *AUDIO_MEASURES, "table")

BUSSO_BROAD = {
    "F": "iy ih eh ae ix",
    "B": "ax ah axh ax-h uw uh ao aa ux",
    "D": "ey ay oy aw ow",
    "L": "l el r y w er axr",
    "N": "m n en ng em nx eng",
    "T": "b d dx g p t k q pcl tcl kcl qcl bcl dcl gcl epi",
    "C": "ch j jh dh z zh v f th s sh hh hv",
    "S": "sil h# #h pau",
}
NOISES = ("br", "cg", "lg", "ls", "ns", "spn", "nsn", "sp")  # as aligners name them; they count as silence
BY_FEATURES = "features"


def import_measure(name: str) -> Any:
    """Return the class of the measure that recipes know by this name."""
    module, _, class_name = AUDIO_MEASURES[name].partition(":")
    return getattr(import_module(f"htkwrap.measures.{module}"), class_name)


def check_installed(names: Collection[str]) -> None:
    """Refuse the measures that need openSMILE, if it is not installed."""
    if set(OPENSMILE) & set(names) and not find_spec("opensmile"):
        raise InputError(
            'The measures egemaps and compare need openSMILE: pip install ".[opensmile]" in the htkwrap '
            "folder. Its licence allows research, and no commercial use."
        )


def _parse_measure(value: object) -> object:
    if hasattr(value, "from_audio"):  # a Measure, from Python
        return value
    if (name := str(value).strip().lower()) not in NAMES:
        raise ValueError(f"no measure is called '{name[:60]}'. {suggest(name, NAMES)}")
    return name


MeasureName = Annotated[
    Any,
    PlainValidator(_parse_measure, json_schema_input_type=Literal[NAMES]),
    PlainSerializer(lambda value: value if isinstance(value, str) else type(value).__name__),
]


class PhoneClasses(Section):
    """Says which phones share an HMM. By default they are the broad classes of Busso's Table 1.

    >>> import htkwrap
    >>> classes = htkwrap.PhoneClasses(classes={"V": "aa iy", "C": "t s", "S": "sil"})
    >>> classes.numbers
    {'aa': 0, 'iy': 0, 't': 1, 's': 1, 'sil': 2}
    """

    classes: dict[str, list[str]] = Field(
        "busso_broad",
        validate_default=True,
        min_length=2,
        description="The phones of each broad class, or `busso_broad` for the paper's Table 1.",
    )
    silence: str = Field("S", description="The class that is not speech.")
    groups: dict[str, Annotated[list[str], OneOrMore]] = Field(
        {},
        description="The classes that `residuals` are pooled over. By default vowels, "
        "sonorants and obstruents "
        "for the paper's classes, and else each class by itself.",
    )

    @property
    def numbers(self) -> dict[str, int]:
        """The number of each phone's class."""
        return {
            normalise_phone(phone): number
            for number, phones in enumerate(self.classes.values())
            for phone in phones
        }

    @property
    def pooling(self) -> dict[str, list[str]]:
        if self.groups or (set(self.classes), self.silence) == (set(BUSSO_BROAD), "S"):
            return self.groups or {"vowel": ["F", "B", "D"], "sonorant": ["L", "N"], "obstruent": ["T", "C"]}
        return {name: [name] for name in self.classes if name != self.silence}

    def describe_classes(self) -> str:
        """Say for the method section which phones each class has."""
        listed = "; ".join(f"{name}: {' '.join(phones)}" for name, phones in self.classes.items())
        is_papers = self.classes == {name: phones.split() for name, phones in BUSSO_BROAD.items()}
        origin = ", those of Busso et al.'s Table 1 (busso_broad)," if is_papers else ""
        return f"The classes{origin} were {listed}. The class {self.silence} stood for silence."

    def check(self, phones: Iterable[str]) -> None:
        """Raise an error unless models of these classes can be trained on such phones.

        Args:
            phones: The phones that occur in the speech.
        """
        named = {self.silence, *(name for members in self.groups.values() for name in members)}
        if absent := sorted(named - self.classes.keys()):
            raise InputError(f"silence and groups name {', '.join(absent)}, and there is no such class.")
        if unknown := set(phones) - self.numbers.keys():
            raise InputError(f"The phones {' '.join(sorted(unknown))} are in no class.")

    def check_times(self, reference: Dataset) -> None:
        if unlabelled := [utterance.origin for utterance in reference.utterances if not utterance.phones]:
            raise InputError(f"{unlabelled[0]}: a reference needs phone times. See decoded_phones.")
        self.check(span.label for utterance in reference.utterances for span in utterance.phones)

    @field_validator("classes", mode="before", json_schema_input_type=str | dict[str, list[str] | str])
    @classmethod
    def _parse_classes(cls, value: object) -> object:
        table = BUSSO_BROAD if lower_case(value) == "busso_broad" else value
        if not isinstance(table, dict):
            raise ValueError("expected busso_broad, or the phones of each class")
        return {name: phones.split() if isinstance(phones, str) else phones for name, phones in table.items()}


class PhoneDecoding(Section):
    """The network through which the phone classes are decoded. By default it is a free loop."""

    penalty: float = Field(0.0, ge=-1e5, le=1e3, description="Added for each segment that is decoded.")
    bigram_weight: float = Field(
        0.0, ge=0, le=1e4, description="Of the bigram of the reference's phone classes; 0 for none."
    )

    def describe(self) -> str:
        """Say for the method section how utterances are decoded."""
        network = (
            "a bigram of the reference's classes, with one added to each count and a weight of "
            f"{self.bigram_weight:g}"
            if self.bigram_weight
            else "a free loop of the classes"
        )
        penalty = f"a penalty of {self.penalty:g} for each segment" if self.penalty else "no penalty"
        return f"Utterances were decoded by the Viterbi algorithm through {network}, with {penalty}."


class Reference(PhoneClasses, Source):
    """The neutral speech that the models are trained on, or the models themselves."""

    format: Annotated[Format, AnyCase] = Field("timit", description="As for a corpus.")
    path: str = Field("timit_sample", min_length=1, description="As for a corpus.")
    models: Annotated[list[str], OneOrMore] = Field(
        [],
        description="Your own HTK models, to use in place of training: for each stream a macro file, "
        "`macros` with `hmmdefs`, or their folder. Models of phones are grouped into the `classes`.",
    )
    aligner: Annotated[list[str], OneOrMore] = Field(
        [],
        description="Models of phones, given as `models` are, that align the `text` with the `dictionary`.",
    )
    config: Annotated[list[str], OneOrMore] = Field(
        [],
        description="The HCopy config of each set of `models`, or of the `aligner`. By default the one "
        "beside it. The word `features` says that the recipe's own are the models' coding.",
    )
    dictionary: str | None = Field(
        None, description="A pronouncing dictionary. Phone times then come from aligning each item's `text`."
    )
    start_from: Source | None = Field(
        None,
        description="Speech with phone times, whose models label a reference that has neither times nor a "
        "dictionary. By default the TIMIT sample.",
    )
    own_neutral: bool = Field(
        False, description="Train on each training fold's own neutral speech; the reference only labels it."
    )

    def describe_labels(self) -> str:
        """Say for the method section where the phone times come from that the models are trained on."""
        if self.models:
            return ""
        if self.dictionary:
            aligner = join_with_and(Path(file).name for file in self.aligner or ["models from a flat start"])
            times = f"Its text was aligned by {aligner}, with the dictionary {Path(self.dictionary).name}."
        elif self.start_from and not self.phones:
            times = f"Its phones were decoded, starting from models of {self.start_from.describe()}"
        else:
            times = "Its own phone times were used."
        return join_sentences(
            times,
            self.own_neutral
            and "It only served to label each training fold's own neutral speech, on which the models were "
            "then trained.",
        )

    @model_validator(mode="before")
    @classmethod
    def _default_to_timit_labels(cls, values: object) -> object:
        """Start from the TIMIT sample if the reference has no phone times, dictionary or models."""
        if not isinstance(values, dict) or lower_case(values.get("format") or "timit") == "timit":
            return values
        if any(values.get(key) for key in ("phones", "dictionary", "models", "start_from")):
            return values
        return values | {"start_from": {"format": "timit", "path": "timit_sample"}}


def phones_to_segments(classes: PhoneClasses, dataset: Dataset, grid: Grid) -> Segments:
    """Make a segment of each phone, so equal neighbours stay apart.

    As in HInit, each has the frame in which it ends.
    """
    phones = [phone for utterance in dataset.utterances for phone in utterance.phones]
    utterance = np.repeat(np.arange(len(dataset)), [len(item.phones) for item in dataset.utterances])
    start, last = grid.find_frames(np.reshape([phone[:2] for phone in phones], (-1, 2))).T
    frames, numbers = grid.count_frames_of_all(dataset.samples)[utterance], classes.numbers
    labels = np.array([numbers[label] for _, _, label in phones], np.int64)
    return Segments.from_rows(
        np.c_[utterance, np.minimum(start, frames), np.minimum(last + 1, frames), labels]
    )
