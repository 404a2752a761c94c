"""The recipe keys that say where speech and its labels are."""

import unicodedata
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    WrapValidator,
    field_validator,
)

from htkwrap.settings import AnyCase, OneOrMore, Section, lower_case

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


def emotion_name(label: str) -> str:
    """One spelling for `Anger` and `anger `. No blanks, since sequences are labels joined by blanks."""
    return "_".join(unicodedata.normalize("NFC", label).lower().split())


def _label(label: str) -> str:
    if not label.strip():
        raise ValueError("a label may not be blank")
    return emotion_name(label)


def _distinct(given: dict[str, object], validate: Callable[[object], dict[str, object]]) -> object:
    if len(valid := validate(given)) < len(given):
        raise ValueError(f"two of {', '.join(given)} are one name, since case and blanks do not count")
    return valid


Emotion = Annotated[str, AfterValidator(_label)]
Emotions = Annotated[list[Emotion], OneOrMore]
Classes = Annotated[dict[Emotion, Emotions], WrapValidator(_distinct)]
Format = Literal["csv", "pattern", "kaldi", "timit", "ema", "emodb", "ravdess", "iemocap", "smartkom"]
Column = Literal["path", "emotion", "speaker", "gender", "text", "start", "end", "agreement"]


class Annotation(Section):
    """Timed labels in TextGrid, HTK, MLF or xlabel files."""

    files: str = Field(
        description="Each audio file's label file, from that file's folder, as `{stem}.TextGrid` or "
        "`../lab/{stem}.lab`; or one MLF, from the corpus's folder."
    )
    tier: str | None = Field(None, description="The TextGrid tier, where there are several.")


class Source(Section):
    format: Annotated[Format, AnyCase] = Field(description="How the corpus lies on disk.")
    path: str = Field(
        min_length=1,
        description="Its folder or table: beside the recipe, in the data folder or in the current folder.",
    )
    pattern: str | None = Field(
        None, description="For `pattern`: file names, as `{speaker}_{emotion}_*.wav`."
    )
    columns: dict[Annotated[Column, AnyCase], str] = Field(
        {}, description="For `csv`: your heading for each of our columns. For `kaldi`: the `emotion` file."
    )
    encoding: str = Field("utf-8-sig", description="Of the corpus's tables, such as `cp1252` or `utf-16`.")
    speakers: str | None = Field(None, description="A table of `speaker` and `gender`.")
    phones: Annotation | None = Field(None, description="Phone times, where the format has none.")
    exclude: Annotated[list[str], OneOrMore] = Field(
        [], description="Ids or files to leave out; `*` matches anything. The report lists each."
    )


class Reference(Source):
    """The neutral speech that the models are trained on."""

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
    def pooling(self) -> dict[str, list[str]]:
        if self.groups or (set(self.classes), self.silence) == (set(BUSSO_BROAD), "S"):
            return self.groups or {"vowel": ["F", "B", "D"], "sonorant": ["L", "N"], "obstruent": ["T", "C"]}
        return {name: [name] for name in self.classes if name != self.silence}

    @field_validator("classes", mode="before", json_schema_input_type=str | dict[str, list[str] | str])
    @classmethod
    def _phone_lists(cls, value: object) -> object:
        table = BUSSO_BROAD if lower_case(value) == "busso_broad" else value
        if not isinstance(table, dict):
            raise ValueError("expected busso_broad, or the phones of each class")
        return {name: phones.split() if isinstance(phones, str) else phones for name, phones in table.items()}


class Corpus(Source):
    """The emotional speech."""

    merge: Classes = Field({}, description="New emotion names, each with the labels it replaces.")
    emotions: Emotions = Field([], description="The emotions to keep, after `merge`; all if empty.")
    neutral: Emotion = Field("neutral", description="The emotion that counts as neutral speech.")
    min_agreement: float | None = Field(
        None, ge=0, le=1, description="Keep what this share of raters agree on."
    )
    shared_sentences: bool = Field(
        False, description="For `ema`: only the ten sentences that all speakers read."
    )
    timeline: Annotation | None = Field(None, description="Emotion times, where they change within a file.")
    max_emotions: int | None = Field(None, ge=1, description="Leave out items with more emotions in a row.")
    sequences: str | None = Field(
        None,
        description="`spliced` joins one speaker's utterances by a seeded rule; a table of `sequence`, "
        "`position` and `file` says which to join.",
    )
    dictionary: str | None = Field(None, description="A pronouncing dictionary, for `phone_accuracy`.")
    table: str | None = Field(
        None, description="Your own numbers for each `id` or `path`, for the measure `table`."
    )
