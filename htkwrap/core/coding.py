"""The settings that say how speech is cut into frames and coded as features, in HCopy's terms."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from htkwrap.core.arrays import Floats
from htkwrap.core.errors import InputError
from htkwrap.core.settings import Section
from htkwrap.core.timing import HTK_UNITS, Grid
from htkwrap.core.words import join_with_and

ADDITIONS = {
    "0": "C0",
    "E": "log energy",
    "N": "the static energy dropped",
    "D": "deltas",
    "A": "accelerations",
    "T": "third differences",
    "Z": "each utterance's mean removed",
}


class Framing(Section):
    """The kind of features, and the length and spacing of their frames."""

    QUALIFIERS: ClassVar[dict[str, str]]  # that each base kind takes

    kind: str = Field(
        description="`MFCC`, `PLP`, `FBANK`, `MELSPEC` or `PROSODY`, with HTK's qualifiers: "
        "`_0` or `_E`, `_N`, `_D`, `_A`, `_T` and `_Z`."
    )
    window: float = Field(0.025, ge=0.01, le=0.1, description="Frame length in seconds.")
    hop: float = Field(0.01, ge=0.002, le=0.1, description="Seconds between frames.")

    @field_validator("kind")
    @classmethod
    def _normalise_kind(cls, kind: str) -> str:
        """Check a kind such as `mfcc_d_0`, and spell it as HTK does: `MFCC_0_D`."""
        base, *given = kind.strip().upper().split("_")
        if base not in cls.QUALIFIERS:
            raise ValueError(f"a kind starts with one of {', '.join(cls.QUALIFIERS)}")
        if not set(given) <= set(cls.QUALIFIERS[base]):
            raise ValueError(f"{base} takes the qualifiers _{', _'.join(cls.QUALIFIERS[base])}")
        if {"0", "E"} <= set(given) or ("A" in given and "D" not in given):
            raise ValueError("_A needs _D, and _0 and _E exclude each other")
        if ("T" in given and "A" not in given) or (
            "N" in given and not ("D" in given and {"0", "E"} & set(given))
        ):
            raise ValueError("_T needs _A, and _N needs _D with _0 or _E")
        return "_".join([base, *(qualifier for qualifier in cls.QUALIFIERS[base] if qualifier in given)])

    @model_validator(mode="after")
    def _check_hop(self) -> Self:
        if self.hop > self.window:
            raise ValueError("the hop may not be longer than the window")
        return self

    @property
    def base(self) -> str:
        """The kind without its qualifiers, such as `MFCC`."""
        return self.kind.partition("_")[0]

    @property
    def orders(self) -> int:
        """The number of blocks of deltas that follow the static features."""
        return self.has("D") + self.has("A") + self.has("T")

    def has(self, qualifier: str) -> bool:
        """Tell whether the kind has a qualifier, which is given without its underscore."""
        return qualifier in self.kind.split("_")

    def describe_framing(self) -> str:
        """Say for the method section what follows the static features, and how the frames lie."""
        added = [words for qualifier, words in ADDITIONS.items() if self.has(qualifier)]
        frames = f"windows of {1000 * self.window:g} ms every {1000 * self.hop:g} ms"
        return f"{f' with {join_with_and(added)}' if added else ''} ({self.kind}), from {frames}"

    def grid(self, rate: int) -> Grid:
        """Return where the frames lie in a signal of `rate` Hz."""
        return Grid(rate, self.window, self.hop)


class Coding(Framing):
    """The settings of HCopy's filter bank, and of the cepstra that are computed from it."""

    QUALIFIERS: ClassVar[dict[str, str]] = {
        "MFCC": "0ENDATZ",
        "PLP": "0ENDATZ",
        "FBANK": "ENDATZ",
        "MELSPEC": "ENDATZ",
    }

    channels: int = Field(26, ge=2, le=64, description="Mel filters.")
    cepstra: int = Field(12, ge=2, le=40, description="Cepstra, not counting C0.")
    lifter: int = Field(22, ge=0, le=100, description="Cepstral liftering; 0 for none.")
    preemphasis: float = Field(0.97, ge=0, le=1, description="The pre-emphasis coefficient.")
    low_hz: float | None = Field(None, ge=0, description="The filter bank's lower edge.")
    high_hz: float | None = Field(None, gt=0, description="The filter bank's upper edge.")
    power: bool = Field(False, description="Filter the power spectrum, not the magnitude.")
    zero_mean: bool = Field(False, description="Remove each frame's DC offset.")
    normalise_energy: bool = Field(True, description="Scale `_E` to each file's loudest frame.")
    lpc_order: int = Field(12, ge=2, le=40, description="For `PLP`: the order of the linear prediction.")
    compression: float = Field(
        0.33, gt=0, le=1, description="For `PLP`: the power that turns intensity into loudness."
    )
    rate: int | None = Field(
        None, ge=1000, description="The only sample rate that it suits, in Hz, if it is a model's."
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.base == "MFCC" and self.cepstra >= self.channels:
            raise ValueError(f"{self.cepstra} cepstra need more than {self.channels} channels")
        if self.base == "PLP" and self.lpc_order > self.channels:
            raise ValueError(f"an lpc_order of {self.lpc_order} needs as many channels")
        if self.high_hz is not None and self.high_hz <= (self.low_hz or 0):
            raise ValueError("high_hz must lie above low_hz")
        return self

    def list_unused_keys(self) -> list[str]:
        cepstral = [] if self.is_cepstral else self.list_changed_keys("cepstra", "lifter")
        predictive = [] if self.base == "PLP" else self.list_changed_keys("lpc_order", "compression")
        return cepstral + predictive + ([] if self.has("E") else self.list_changed_keys("normalise_energy"))

    def check_hcopy_accepts(self) -> None:
        """Refuse the PLP settings on which HCopy stops with error +6371.

        This is no validator, because the built-in engine computes them and saved models may have them.
        """
        if self.base != "PLP":
            return
        if self.cepstra > self.lpc_order:
            raise InputError(
                f"HTK refuses PLP with more cepstra (NUMCEPS, {self.cepstra}) "
                f"than its lpc_order (LPCORDER, {self.lpc_order})."
            )
        if self.compression == 1:
            raise InputError("HTK refuses PLP unless its compression (COMPRESSFACT) is below 1.")

    def adjust_band_edges(self, rate: int) -> Self:
        """Return these settings with band edges that HCopy accepts at `rate` Hz.

        Both engines code with them.
        """
        if self.high_hz is None and not self.low_hz:
            return self.model_copy(update={"low_hz": None})
        if self.high_hz not in (None, rate / 2):
            return self
        # HCopy needs the upper edge with a lower one, and can round half the rate to just under itself.
        margin = 0.5 if HTK_UNITS % rate else 0.0
        return self.model_copy(update={"high_hz": rate / 2 - margin})

    def as_stored(self) -> Self:
        """Return these settings as HCopy takes them: without `_N`, which applies only on loading."""
        return self.model_copy(update={"kind": self.kind.replace("_N", "")})

    def as_loaded(self, stored: Floats) -> Floats:
        """Return stored frames as HTK loads them.

        Under `_N` that drops the static energy from the last axis.
        """
        return np.delete(stored, self.statics - 1, axis=-1) if self.has("N") else stored

    @property
    def is_cepstral(self) -> bool:
        return self.base in ("MFCC", "PLP")

    @property
    def statics(self) -> int:
        """The number of static features that HCopy gives."""
        return (self.cepstra if self.is_cepstral else self.channels) + self.has("0") + self.has("E")
