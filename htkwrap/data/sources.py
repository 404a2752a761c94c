"""The recipe keys that say where speech and its labels are."""

from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WrapValidator,
)

from htkwrap.core.settings import AnyCase, Name, OneOrMore, Section
from htkwrap.core.words import join_sentences, join_with_and
from htkwrap.data.catalogue import CATALOGUE, KnownCorpus
from htkwrap.data.synthetic import SYNTHETIC
from htkwrap.formats.files import tidy


def normalise_emotion(label: str) -> str:
    """Give `Anger` and `anger ` one spelling.

    It has no blanks, since sequences are labels joined by blanks.
    """
    return "_".join(tidy(label).lower().split())


def _validate_label(label: str) -> str:
    if not label.strip():
        raise ValueError("a label may not be blank")
    return normalise_emotion(label)


def _require_distinct_names(
    given: dict[str, object], validate: Callable[[object], dict[str, object]]
) -> object:
    if len(valid := validate(given)) < len(given):
        raise ValueError(f"two of {', '.join(given)} are one name, since case and blanks do not count")
    return valid


Emotion = Annotated[str, AfterValidator(_validate_label)]
Emotions = Annotated[list[Emotion], OneOrMore]
Classes = Annotated[dict[Emotion, Emotions], WrapValidator(_require_distinct_names)]
Format = Literal[
    "csv", "pattern", "kaldi", "timelines", "timit", "ema", "emodb", "ravdess", "iemocap", "smartkom"
]
# The other formats are each one known corpus, with its own people and emotions.
OWN_FORMATS = ("csv", "pattern", "kaldi", "timelines")
COLUMNS = ("path", "emotion", "speaker", "gender", "text", "start", "end", "channel", "agreement")


def _validate_column(name: str) -> str:
    """Normalise a column's name.

    An unknown name makes a field, but a near miss of ours is taken for a slip.
    """
    name = " ".join(name.lower().split())
    if name not in COLUMNS and (nearest := get_close_matches(name, COLUMNS, 1, 0.8)):
        raise ValueError(f"did you mean '{nearest[0]}'?")
    return name


Columns = dict[Annotated[str, AfterValidator(_validate_column)], str]


def _require_one_pattern(patterns: object) -> object:
    """Refuse a list of patterns, which `new` writes where it cannot tell the speaker, until one is left."""
    if not isinstance(patterns, list) or not patterns:
        return patterns
    if len(patterns) > 1:
        raise ValueError(
            "choose which part of the files' names is the speaker. Keep the one line in which {speaker} "
            f"stands for the person who speaks, and delete the others: {', '.join(map(str, patterns))}"
        )
    return patterns[0]


class Annotation(Section):
    """Timed labels in TextGrid, ELAN, Audacity, RTTM, HTK, MLF or xlabel files."""

    files: str = Field(
        description="Each audio file's label file, from that file's folder, as `{stem}.TextGrid` or "
        "`../lab/{stem}.lab`; or one MLF or RTTM file for all, from the corpus's folder."
    )
    tier: str | None = Field(
        None,
        description="The TextGrid's or ELAN file's tier, where there are several: its name, in which "
        "`{speaker}` stands for the item's speaker, or its number from 1.",
    )


class Source(Section):
    """Where a corpus lies and how it is read."""

    format: Annotated[Format, AnyCase] = Field(
        description="How the corpus lies on disk. `csv` is any table: also JSON, Excel, ODS or Parquet."
    )
    path: str = Field(
        min_length=1,
        description="Its folder or table: beside the recipe, in the data folder or in the current folder.",
    )
    audio_folder: str | None = Field(
        None, description="For `csv`, `kaldi` and `timelines`: where the audio lies, from the labels' folder."
    )
    pattern: Annotated[str | None, BeforeValidator(_require_one_pattern)] = Field(
        None,
        description="What file names say, as `{speaker}_{emotion}_*.wav`. For `csv`: what the table lacks.",
    )
    columns: Columns = Field(
        {},
        description="Your heading for each of our columns, or for a field of any other name; or a template "
        "over headings, as `dia{Dialogue}_utt{Utterance}.wav`; or `none`, to use no column. "
        "For `kaldi`: file names. For `timelines`: the tiers' task, under `emotion`.",
    )
    sheet: str | None = Field(None, description="The workbook's sheet, where several have the columns.")
    units_per_second: float | None = Field(
        None,
        gt=0,
        description="What a table's start and end count in: 1000 for milliseconds, or a sample rate.",
    )
    encoding: str = Field(
        "utf-8-sig", description="Of the corpus's text files, if not UTF-8 or UTF-16, such as `cp1252`."
    )
    speakers: str | None = Field(
        None, description="A table of `speaker` and `gender`. Its other columns become fields of their items."
    )
    speaker_columns: Columns = Field(
        {}, description="Like `columns`, for the table of speakers, where its headings are not the corpus's."
    )
    distinct_speakers: bool = Field(
        False,
        description="Whether speakers whose names differ only in case, leading zeros or invisible "
        "characters, such as `8` and `08`, are different people. If not, they stay on one side of a split.",
    )
    speaker_names: Annotated[Literal["auto", "corpus", "recording"], AnyCase] = Field(
        "auto",
        description="Where a name stands for one person: in the whole `corpus`; or only in its `recording`, "
        "each of which has people of its own. With `auto`, a diariser's or a role's name holds within its "
        "recording, and the report does not claim new speakers.",
    )
    phones: Annotation | None = Field(None, description="Phone times, where the format has none.")
    exclude: Annotated[list[str], OneOrMore] = Field(
        [], description="Ids or files to leave out; `*` matches anything. The report lists each."
    )

    @property
    def known_corpus(self) -> KnownCorpus | None:
        """The public or licensed corpus that it is, if we know it."""
        return (
            None
            if self.path in SYNTHETIC
            else CATALOGUE.get(Path(self.path).name) or CATALOGUE.get(self.format)
        )

    def describe(self) -> str:
        """Say for the method section what it is and how it is read, in words that follow a colon."""
        place = f"{Path(self.path).name}, in the format {self.format}"
        if known := self.known_corpus:
            origin = f"{known.title} ({known.citation}), read from {place}."
        else:
            origin = f"{'synthetic speech, ' if self.path in SYNTHETIC else ''}read from {place}."
        changed = self.model_dump(
            include=set(Source.model_fields) - {"format", "path"}, exclude_defaults=True
        )
        if self.speakers:
            changed["speakers"] = Path(self.speakers).name
        keys = "; ".join(f"{key} = {value}" for key, value in changed.items())
        return join_sentences(origin, keys and f"It was read with the keys {keys}.")


class Corpus(Source):
    """The emotional speech."""

    name: Name | None = Field(None, description="What results call this corpus, where there are several.")
    same_speakers: bool | None = Field(
        None,
        description="Whether a speaker here is the same person as one of that name in another corpus, "
        "or in a saved model's training data.",
    )
    merge: Classes = Field({}, description="New emotion names, each with the labels it replaces.")
    emotions: Emotions = Field([], description="The emotions to keep, after `merge`; all if empty.")
    neutral: Emotion = Field("neutral", description="The emotion that counts as neutral speech.")
    ordinary: bool = Field(
        False,
        description="Everyday talk without labels. It is cut at its pauses, and all of it counts as neutral.",
    )
    sample: int | None = Field(
        None, ge=1, description="At most so many items, spread evenly over emotions and speakers."
    )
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
        "`position` and `file` says which to join. `auto` is `spliced`, unless the corpus has timelines.",
    )
    dictionary: str | None = Field(None, description="A pronouncing dictionary, for `phone_accuracy`.")
    table: str | None = Field(
        None, description="Your own numbers for each `id` or `path`, for the measure `table`."
    )

    def describe(self) -> str:
        merged = [f"{join_with_and(labels)} became {name}" for name, labels in self.merge.items()]
        namesakes = "the same people as" if self.same_speakers else "other people than"
        return join_sentences(
            super().describe(),
            merged and f"Of its labels, {'; '.join(merged)}.",
            self.emotions and f"Only {join_with_and(self.emotions)} were kept.",
            self.neutral != "neutral" and f"Its label {self.neutral} counted as neutral speech.",
            self.ordinary and "It is everyday talk, which was cut at its pauses and counted as neutral.",
            self.min_agreement
            and f"An item needed the agreement of {100 * self.min_agreement:g} % of its raters.",
            self.shared_sentences and "Only the sentences that all speakers read were kept.",
            self.max_emotions
            and f"Items with more than {self.max_emotions} emotions in a row were left out.",
            self.sample and f"At most {self.sample:,} items were drawn, evenly over emotions and speakers.",
            self.same_speakers is not None and f"Its speakers are {namesakes} their namesakes elsewhere.",
            self.timeline and f"The emotions' times came from {self.timeline.files}.",
            self.dictionary and f"Its words' phones came from {Path(self.dictionary).name}.",
            self.table and f"Its further measures came from {Path(self.table).name}.",
            self.sequences == "spliced"
            and "Each speaker's utterances were spliced at random in ones, twos and threes.",
            self.sequences not in (None, "spliced")
            and f"Its utterances were spliced as {Path(str(self.sequences)).name} lists them.",
        )
