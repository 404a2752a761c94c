"""The recipe keys that say how copies of the training speech are altered."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from htkwrap.settings import AnyCase, OneOrMore, Section


def _as_range(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value, value]


def _ascending(value: tuple[float, float]) -> tuple[float, float]:
    return min(value), max(value)


def _switch(value: object) -> object:
    """A recipe gives `true` as text."""
    word = str(value).strip().lower()
    return {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value


# Each copy draws evenly between the two ends. One number stands for both.
Range, Ordered = BeforeValidator(_as_range), AfterValidator(_ascending)
Switch = BeforeValidator(_switch)
Decibels = Annotated[float, Field(ge=-20, le=80)]
Seconds = Annotated[float, Field(ge=0.05, le=5)]
Factor = Annotated[float, Field(ge=0.5, le=2)]
Colour = Literal["white", "pink", "brown"]


class Alteration(Section):
    share: float = Field(1.0, gt=0, le=1, description="The chance that a copy is altered in this way.")


class Additive(Alteration):
    snr: Annotated[tuple[Decibels, Decibels], Range, Ordered] = Field(
        (5, 25), description="The lowest and highest ratio of the item's mean power to the noise's, in dB."
    )


class Noise(Additive):
    colours: Annotated[list[Annotated[Colour, AnyCase]], OneOrMore] = Field(
        ["white", "pink", "brown"], min_length=1, description="Each copy gets one of these."
    )


class Noises(Additive):
    folder: str = Field(min_length=1, description="Holds your recordings of noise, in subfolders too.")


class Reverberation(Alteration):
    share: float = Field(0.5, gt=0, le=1, description="The chance that a copy is altered in this way.")
    rt60: Annotated[tuple[Seconds, Seconds], Range, Ordered] = Field(
        (0.2, 0.8), description="The shortest and longest time in which the echo falls by 60 dB, in seconds."
    )


class Telephone(Alteration):
    share: float = Field(0.5, gt=0, le=1, description="The chance that a copy is altered in this way.")


class Speed(Alteration):
    factor: Annotated[tuple[Factor, Factor], Range, Ordered] = Field(
        (0.9, 1.1), description="The slowest and fastest playback. Pitch changes with it."
    )


class Augment(Section):
    """Altered copies of the training part. `true` in place of an alteration's keys takes their defaults."""

    copies: int = Field(1, ge=1, le=20, description="How many altered copies of each item are trained on.")
    speed: Annotated[Speed | None, Switch] = Field(None, description="Slower or faster playback.")
    reverberation: Annotated[Reverberation | None, Switch] = Field(None, description="A simulated room.")
    noise: Annotated[Noise | None, Switch] = Field(None, description="Synthetic noise.")
    noises: Noises | None = Field(
        None, description="Your own noises. Beside `noise`, a copy gets one kind or the other."
    )
    telephone: Annotated[Telephone | None, Switch] = Field(
        None, description="The band from 300 to 3400 Hz. The model then also accepts audio at 8 kHz."
    )

    @model_validator(mode="after")
    def _alters_something(self) -> Self:
        if not (self.speed or self.reverberation or self.noise or self.noises or self.telephone):
            raise ValueError("name at least one of noise, noises, reverberation, telephone and speed")
        return self
