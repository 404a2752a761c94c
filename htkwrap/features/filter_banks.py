"""Mel filter banks and cepstra: the features that HCopy computes, on either engine."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Self
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike

from htkwrap.audio import Samples, Speech, convert
from htkwrap.audio.waveforms import as_samples
from htkwrap.core.arrays import Floats
from htkwrap.core.coding import Coding
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.stored import stored
from htkwrap.core.timing import HTK_UNITS
from htkwrap.features.extractor import Extractor, read_frames, write_frames
from htkwrap.hmm.engines import engine_folder
from htkwrap.runtime.context import current

KEYS = (
    "kind channels cepstra lifter window hop preemphasis low_hz high_hz power zero_mean normalise_energy rate"
)


class FilterBank(Coding, Extractor):
    _assumed_rate: int | None = None  # its `rate`, if no config or caller has stated that

    @property
    def width(self) -> int:
        return self.statics * (1 + self.orders) - self.has("N")

    @property
    def fingerprint(self) -> object:
        return self.model_dump()

    @property
    def htk_kind(self) -> str:
        return self.kind

    @property
    def hears_level(self) -> bool:
        return self.base == "MELSPEC" or bool(self._shift(1.0).any())

    def __call__(self, samples: ArrayLike, rate: int = 16000) -> Floats:
        """Compute float32 (frames, width) from mono `samples` at `rate` Hz.

        If this coding has a `rate` of its own, the samples are first brought to it.
        """
        if self.rate is None or self.rate == rate:
            return super().__call__(samples, rate)
        resampled = convert(as_samples(samples, rate), int(rate), self.rate)
        if self.rate == self._assumed_rate:
            warn(
                f"The config has no SOURCERATE, so this audio is brought from {rate} Hz to {self.rate} Hz. "
                f"State the rate that the models were trained at, as read_config(path, rate={self.rate}) "
                f"or rate={rate}.",
                stacklevel=2,
            )
        return super().__call__(resampled, self.rate)

    def assume_rate(self, rate: int) -> Self:
        """Return a copy for audio at this rate, which warns whenever that makes it resample."""
        assuming = self.model_copy(update={"rate": rate})
        assuming._assumed_rate = rate
        return assuming

    def _check_band(self, rate: int) -> None:
        if self.rate not in (None, rate):
            raise InputError(f"This coding is for audio at {self.rate} Hz, and the audio is at {rate} Hz.")
        if (edge := max(self.high_hz or 0, self.low_hz or 0)) > (
            HTK_UNITS / (HTK_UNITS // rate)
        ) / 2:  # as HTK rounds the rate
            raise InputError(
                f"The filter bank reaches {edge:g} Hz, and audio at {rate} Hz only half that rate."
            )

    def frames(self, samples: Samples, rate: int) -> Floats:
        from htkwrap.hmm.builtin.coding import Coder

        self._check_band(rate)
        return self._with_energy(Coder(self, rate)(samples), "the samples")

    def extract(self, speech: Speech, title: str = "Coding") -> Frames:
        def checked(utterances: Iterable[Floats]) -> Iterator[Floats]:
            with current().progress.task(title, len(speech.names)) as advance:
                for name, frames in zip(speech.names, utterances, strict=True):
                    advance(1)
                    yield self._with_energy(frames, name)

        self._check_band(speech.rate)
        folder = engine_folder(
            "code",
            [speech.key, self.fingerprint],
            lambda engine, folder: write_frames(folder, checked(engine.code(speech, self))),
        )
        return read_frames(
            folder, self.grid(speech.rate).counts(speech.samples), self.kind, np.array(speech.names)
        )

    def amplified(self, frames: Frames, decibels: float) -> Frames:
        """Nothing clips and nothing is coded again."""
        if self.base == "MELSPEC" and decibels:
            raise InputError(
                "MELSPEC takes no gain, since it has no logarithm. Use FBANK, or audio.level: none."
            )
        return frames.shifted(self._shift(decibels))

    def _shift(self, decibels: float) -> Floats:
        log_gain = decibels * np.log(10) / 20
        per_channel = log_gain * (2 if self.power else 1) * (not self.has("Z"))
        shift = np.zeros(self.statics * (1 + self.orders))
        if self.base == "FBANK":
            shift[: self.channels] = per_channel
        if self.has("0"):
            shift[self.statics - 1] = (
                self.compression if self.base == "PLP" else np.sqrt(2 * self.channels)
            ) * per_channel
        if self.has("E") and not self.normalise_energy:
            shift[self.statics - 1] = 2 * log_gain
        return self.as_loaded(shift)

    def _with_energy(self, frames: Floats, name: str) -> Floats:
        # HTK gives digital silence a raw log energy of -1e10, which no Gaussian survives.
        if self.has("E") and frames.min() < -1e6:
            raise InputError(f"{name}: digital silence has no raw energy. Use _0, or normalise_energy: true.")
        return frames


@stored("mfcc", KEYS, version=2, added={"rate": None})
class Mfcc(FilterBank):
    """Mel cepstra. By default 12 and C0, with deltas and accelerations: 39 numbers every 10 ms."""

    QUALIFIERS: ClassVar[dict[str, str]] = {"MFCC": "0ENDATZ"}
    kind: str = "MFCC_0_D_A"


@stored("fbank", KEYS, version=2, added={"rate": None})
class Fbank(FilterBank):
    """Log mel filter-bank outputs. By default 26, with deltas and accelerations, every 10 ms.

    With the kind MELSPEC they have no logarithm.
    """

    QUALIFIERS: ClassVar[dict[str, str]] = {"FBANK": "ENDATZ", "MELSPEC": "ENDATZ"}
    kind: str = "FBANK_D_A"


@stored("plp", f"{KEYS} lpc_order compression")
class Plp(FilterBank):
    """Cepstra of perceptual linear prediction. By default 12 and C0, with deltas and accelerations."""

    QUALIFIERS: ClassVar[dict[str, str]] = {"PLP": "0ENDATZ"}
    kind: str = "PLP_0_D_A"
    power: bool = True


FILTER_BANKS: dict[str, type[FilterBank]] = {"FBANK": Fbank, "MELSPEC": Fbank, "MFCC": Mfcc, "PLP": Plp}
