"""The ways to split training from test."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from htkwrap.core.settings import AnyCase, Section


def _kind_of_folds(value: object) -> str:
    if isinstance(value, list | tuple):
        return "[lists]"
    return "[name]" if isinstance(value, str) and value.strip().isalpha() else "[number]"


Split = Literal["random", "speaker", "corpus", "group", "fixed", "matrix"]
Folds = Annotated[
    Annotated[int, Field(ge=2), Tag("[number]")]
    | Annotated[list[Annotated[list[str], Field(min_length=1)]], Field(min_length=1), Tag("[lists]")]
    | Annotated[Literal["emobox"], AnyCase, Tag("[name]")],
    Discriminator(_kind_of_folds),
]


class Protocol(Section):
    """How a corpus is split. Whatever the split, items that share audio never lie on both sides."""

    split: Annotated[Split, AnyCase] = Field(
        description="What is tested: `random` items; each `speaker` in turn; each `group` of items "
        "that agree in a column; the `fixed` test part that a column names; the test `corpus`; or, "
        "for `matrix`, each pooled corpus after training on each other one, "
        "and on its own other speakers."
    )
    by: Annotated[Annotated[str, Field(min_length=1)] | None, AnyCase] = Field(
        None,
        description="For `group`: the column, such as `session` or `corpus`. "
        "For `fixed`: the column that says train, dev or test, which is `set` unless named here.",
    )
    test: float = Field(0.2, gt=0, lt=1, description="For `random`: the share held out.")
    repeats: int = Field(100, ge=1, le=1000, description="For `random`: how many splits.")
    folds: Folds | None = Field(
        None,
        description="For `speaker`, `group` and within a `matrix`: a number of folds, not one for each; "
        "a list for each fold of those that it tests, as `[[s1, s2], [s3, s4]]`; or `emobox`, "
        "the six folds of RAVDESS's actors in the EmoBox benchmark, and six ordinary ones of other speakers.",
    )
    share_speakers: bool | None = Field(
        None,
        description="Whether a tested speaker's other items may be trained on. By default they may under "
        "`random`, `fixed` and `group`, and may not between corpora.",
    )
    normalise: bool = Field(False, description="Standardise the measures per speaker, without labels.")
    enrol: int | None = Field(
        None,
        ge=1,
        description="Measure each speaker against so many of their neutral items, which are not tested.",
    )
    level_from: Annotated[Literal["training", "corpus"], AnyCase] = Field(
        "training", description="`corpus` takes the gain from all neutral speech, test files included."
    )

    @model_validator(mode="after")
    def _keys_fit_the_split(self) -> Self:
        if self.split == "group" and not self.by:
            raise ValueError("a split by group needs `by`, the column that holds the groups, such as session")
        if self.by and self.split not in ("group", "fixed"):
            raise ValueError(
                f"`by` is for the splits group and fixed. Did you mean {{split: group, by: {self.by}}}?"
            )
        if isinstance(self.folds, list) and self.split not in ("speaker", "group"):
            raise ValueError("lists of folds are for the splits speaker and group")
        if self.folds == "emobox" and self.split != "speaker":
            raise ValueError("EmoBox's folds are for the split speaker")
        if self.share_speakers and self.column == "speaker":
            raise ValueError("a split by speaker shares no speakers")
        if self.share_speakers is False and self.split == "random":
            raise ValueError("a random split shares speakers. To keep them apart, split by speaker")
        if self.normalise and self.enrol:
            raise ValueError("normalise and enrol are two ways to know a speaker: give each its own protocol")
        return self

    def unused(self) -> list[str]:
        folds = [] if self.split in ("speaker", "group", "matrix") else self.changed("folds")
        return folds + ([] if self.split == "random" else self.changed("test", "repeats"))

    @property
    def way(self) -> str:
        """In which a speaker is known."""
        return "normalised" if self.normalise else "enrolled" if self.enrol else "plain"

    @property
    def apart(self) -> list[str]:
        """The column that it splits by, if speech that differs in it must not be joined into one item."""
        return [self.column] if self.column and self.column not in ("speaker", "corpus") else []

    @property
    def column(self) -> str | None:
        """The column that decides which items are tested, if one does."""
        return self.by or {"speaker": "speaker", "fixed": "set", "matrix": "corpus"}.get(self.split)

    @property
    def keeps_speakers_apart(self) -> bool:
        if self.share_speakers is None:
            return self.split == "corpus" or self.column in ("speaker", "corpus")
        return not self.share_speakers
