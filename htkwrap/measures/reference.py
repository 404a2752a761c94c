"""The neutral speech that neutral models are trained on, and its broad phonetic classes."""

from typing import Annotated

from pydantic import Field, field_validator

from htkwrap.data.sources import Source
from htkwrap.settings import OneOrMore, lower_case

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
