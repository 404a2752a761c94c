"""Defines the extractors of the features that HCopy computes, and makes them from HCopy's configs."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from htkwrap.audio import AudioBatch, as_samples, resample
from htkwrap.core.arrays import Floats, Samples
from htkwrap.core.coding import Coding
from htkwrap.core.errors import InputError
from htkwrap.core.frames import Frames
from htkwrap.core.settings import parse_settings
from htkwrap.core.stored import stored
from htkwrap.core.timing import HTK_UNITS
from htkwrap.core.words import join_with_and
from htkwrap.features.extractor import Extractor, read_frames, write_frames
from htkwrap.formats.files import Location, as_path, read_text
from htkwrap.hmm.engines import cache_engine_folder
from htkwrap.runtime.context import get_runtime

KEYS = (
    "kind channels cepstra lifter window hop preemphasis low_hz high_hz power zero_mean normalise_energy rate"
)


QUALIFIED = "with HTK's qualifiers, such as `_E` for energy, `_D` for deltas and `_Z` for mean removal."


class FilterBank(Coding, Extractor):
    """The base of `Mfcc`, `Fbank` and `Plp`."""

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
        return self.base == "MELSPEC" or bool(self.compute_gain_shift(1.0).any())

    def describe(self) -> str:
        statics = {
            "MFCC": f"{self.cepstra} mel cepstra",
            "PLP": f"{self.cepstra} cepstra of perceptual linear prediction",
            "FBANK": f"{self.channels} log mel filter-bank outputs",
            "MELSPEC": f"{self.channels} mel filter-bank outputs",
        }[self.base]
        top = "half the sample rate" if self.high_hz is None else f"{self.high_hz:g} Hz"
        details = [
            "each frame's mean removed" if self.zero_mean else "",
            f"a pre-emphasis of {self.preemphasis:g}",
            "a Hamming window",
            f"{self.channels} channels on the {'power' if self.power else 'magnitude'} spectrum from "
            f"{self.low_hz or 0:g} Hz to {top}",
            f"a compression of {self.compression:g} and an order of {self.lpc_order}"
            if self.base == "PLP"
            else "",
            f"a lifter of {self.lifter}" if self.is_cepstral else "",
            ("normalised" if self.normalise_energy else "unnormalised") + " energy" if self.has("E") else "",
        ]
        return f"{statics}{self.describe_framing()}, with {join_with_and(filter(None, details))}"

    def __call__(self, samples: ArrayLike, rate: int = 16000) -> Floats:
        """Compute float32 (frames, width) from mono `samples` at `rate` Hz.

        If this coding has a `rate` of its own, the samples are first brought to it.
        """
        if self.rate is None or self.rate == rate:
            return super().__call__(samples, rate)
        resampled = resample(as_samples(samples, rate), int(rate), self.rate)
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
        nyquist = HTK_UNITS / (HTK_UNITS // rate) / 2  # as HTK rounds the rate
        if (edge := max(self.high_hz or 0, self.low_hz or 0)) > nyquist:
            raise InputError(
                f"The filter bank reaches {edge:g} Hz, and audio at {rate} Hz only half that rate."
            )

    def compute_frames(self, samples: Samples, rate: int) -> Floats:
        from htkwrap.hmm.builtin.coding import Coder

        self._check_band(rate)
        return self._require_energy(Coder(self, rate)(samples), "the samples")

    def extract(self, speech: AudioBatch, title: str = "Coding") -> Frames:
        def check(utterances: Iterable[Floats]) -> Iterator[Floats]:
            with get_runtime().progress.task(title, len(speech.names)) as advance:
                for name, frames in zip(speech.names, utterances, strict=True):
                    advance(1)
                    yield self._require_energy(frames, name)

        self._check_band(speech.rate)
        folder = cache_engine_folder(
            "code",
            [speech.key, self.fingerprint],
            lambda engine, folder: write_frames(folder, check(engine.code(speech, self))),
        )
        return read_frames(
            folder,
            self.grid(speech.rate).count_frames_of_all(speech.samples),
            self.kind,
            np.array(speech.names),
        )

    def apply_gain(self, frames: Frames, decibels: float) -> Frames:
        """Add to the frames what a gain would have added, so that nothing clips or is coded again."""
        if self.base == "MELSPEC" and decibels:
            raise InputError(
                "MELSPEC takes no gain, since it has no logarithm. Use FBANK, or audio.level: none."
            )
        return frames.add_shift(self.compute_gain_shift(decibels))

    def compute_gain_shift(self, decibels: float) -> Floats:
        """Compute what a gain adds to each feature.

        Args:
            decibels: The gain.
        """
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

    def _require_energy(self, frames: Floats, name: str) -> Floats:
        # HTK gives digital silence a raw log energy of -1e10, which no Gaussian survives.
        if self.has("E") and frames.min() < -1e6:
            raise InputError(f"{name}: digital silence has no raw energy. Use _0, or normalise_energy: true.")
        return frames


@stored("mfcc", KEYS, version=2, added={"rate": None})
class Mfcc(FilterBank):
    """Mel cepstra as HCopy computes them. By default 12 and C0, with deltas and accelerations, every 10 ms.

    Call it with mono samples and their rate to get (frames, width).

    >>> import numpy as np
    >>> import htkwrap
    >>> second = np.random.default_rng(0).uniform(-0.1, 0.1, 16000)
    >>> htkwrap.Mfcc()(second, rate=16000).shape
    (98, 39)
    """

    QUALIFIERS: ClassVar[dict[str, str]] = {"MFCC": "0ENDATZ"}
    kind: str = Field("MFCC_0_D_A", description=f"`MFCC`, {QUALIFIED}")


@stored("fbank", KEYS, version=2, added={"rate": None})
class Fbank(FilterBank):
    """Log mel filter-bank outputs as HCopy computes them. By default 26, with deltas and accelerations.

    Call it with mono samples and their rate to get (frames, width).

    >>> import numpy as np
    >>> import htkwrap
    >>> second = np.random.default_rng(0).uniform(-0.1, 0.1, 16000)
    >>> htkwrap.Fbank(kind="FBANK", channels=13)(second, rate=16000).shape
    (98, 13)
    """

    QUALIFIERS: ClassVar[dict[str, str]] = {"FBANK": "ENDATZ", "MELSPEC": "ENDATZ"}
    kind: str = Field("FBANK_D_A", description=f"`FBANK`, or `MELSPEC` for no logarithm, {QUALIFIED}")


@stored("plp", f"{KEYS} lpc_order compression")
class Plp(FilterBank):
    """Cepstra of perceptual linear prediction. By default 12 and C0, with deltas and accelerations.

    Call it with mono samples and their rate to get (frames, width).

    >>> import numpy as np
    >>> import htkwrap
    >>> second = np.random.default_rng(0).uniform(-0.1, 0.1, 16000)
    >>> htkwrap.Plp(kind="PLP_0")(second, rate=16000).shape
    (98, 13)
    """

    QUALIFIERS: ClassVar[dict[str, str]] = {"PLP": "0ENDATZ"}
    kind: str = Field("PLP_0_D_A", description=f"`PLP`, {QUALIFIED}")
    power: bool = Field(True, description=Coding.model_fields["power"].description)


FILTER_BANKS: dict[str, type[FilterBank]] = {"FBANK": Fbank, "MELSPEC": Fbank, "MFCC": Mfcc, "PLP": Plp}


_SETTING = re.compile(
    r"""(?: (?P<module>\w+) \s*:\s* )? (?P<name>\w+) \s*=\s* (?P<value> "[^"]*" | '[^']*' | [^\s#]+ ) \s*""",
    re.VERBOSE,
)
# In other letter cases the word is taken for a directive only before a file name in quotes.
_INCLUDE = re.compile(r"""#\s*(?:include(?![^\s"'])|(?i:include)\s*["'])""")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,8}")
# The part of a number without a decimal point that HTK reads. As in C, a leading zero makes it octal.
_INTEGER = re.compile(r"[-+]?(?:(?P<octal>0[0-7]*)|\d+)", re.ASCII)
_TRUTHS = {"T": True, "TRUE": True, "F": False, "FALSE": False}
_LONGEST_NUMBER = 100  # characters; far longer ones overflow a float

# Each setting's key, and HTK's default.
SETTINGS: dict[str, tuple[str, float]] = {
    "NUMCHANS": ("channels", 20),
    "NUMCEPS": ("cepstra", 12),
    "CEPLIFTER": ("lifter", 22),
    "PREEMCOEF": ("preemphasis", 0.97),
    "LOFREQ": ("low_hz", -1),
    "HIFREQ": ("high_hz", -1),
    "USEPOWER": ("power", False),
    "ZMEANSOURCE": ("zero_mean", False),
    "ENORMALISE": ("normalise_energy", True),
    "LPCORDER": ("lpc_order", 12),
    "COMPRESSFACT": ("compression", 0.33),
}
# Settings that change the numbers, of which we have only HTK's default; with the qualifier that they bear on.
FIXED: dict[str, tuple[float | str, str]] = {
    "USEHAMMING": (True, ""),
    "DOUBLEFFT": (False, ""),
    "ADDDITHER": (0, ""),
    "WARPFREQ": (1, ""),
    "CEPSCALE": (1, ""),
    "V1COMPAT": (False, ""),
    "MATTRANFN": ("", ""),
    "VARSCALEDIR": ("", ""),
    "CMEANDIR": ("", "Z"),
    "SIMPLEDIFFS": (False, "D"),
    "DELTAWINDOW": (2, "D"),
    "ACCWINDOW": (2, "A"),
    "THIRDWINDOW": (2, "T"),
    "HIGHDIFF": (False, "T"),
    "RAWENERGY": (True, "E"),
    "ESCALE": (0.1, "E"),
    "SILFLOOR": (50, "E"),
}
ONLY_FOR_NORMALISED_ENERGY = ("ESCALE", "SILFLOOR")
DEFAULT_WINDOW = 256_000  # in HTK's units
USUAL_RATE = 16000  # of most models of speech, and of a recipe that names none
COMMON_RATES = (11025, 22050, 44100, 48000)  # whose sample periods are no whole numbers of HTK's units


class Setting(NamedTuple):
    """One `NAME = VALUE` of a config."""

    module: str  # in upper case, or blank for a setting that every module reads
    name: str  # in upper case
    text: str  # the value as it is written, without its quotes
    origin: str  # the file and the line, for messages

    def as_truth(self) -> bool:
        """Read the value as T or F."""
        if self.text.upper() not in _TRUTHS:
            raise InputError(f"{self.origin}: {self.name} must be T or F, not '{self.text}'.")
        return _TRUTHS[self.text.upper()]

    def as_number(self) -> float:
        """Read the value as a number. Refuse one that HTK reads otherwise than a person does."""
        if _HEXADECIMAL.fullmatch(self.text):
            return int(self.text, 16)
        if len(self.text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(self.text):
            raise InputError(f"{self.origin}: {self.name} must be a number, not '{self.text}'.")
        meant = float(self.text)
        integer = _INTEGER.match(self.text)
        if "." in self.text or not integer:
            return meant
        read_by_htk = int(integer[0], 8 if integer["octal"] else 10)
        if float(read_by_htk) != meant:
            meant_plainly = f"{meant:.0f}" if meant.is_integer() else f"{meant:.12f}".rstrip("0")
            raise InputError(
                f"{self.origin}: HTK reads {self.name} = {self.text} as {read_by_htk}, and not as "
                f"{meant_plainly}. Write {read_by_htk} if HTK coded the models' audio with this file, "
                f"or else {meant_plainly}."
            )
        return meant


def read_settings(path: Path) -> list[Setting]:
    """Read all the settings of a config, in their order. A line may hold several."""
    lines = read_text(path, errors="replace").split("\n")
    return [
        setting for number, line in enumerate(lines, 1) for setting in _parse_line(line, f"{path}:{number}")
    ]


def _parse_line(line: str, origin: str) -> Iterator[Setting]:
    rest = line.strip()
    while match := _SETTING.match(rest):
        module = match["module"] or ""
        yield Setting(module.upper(), match["name"].upper(), match["value"].strip("\"'"), origin)
        rest = rest[match.end() :]
    if _INCLUDE.match(rest):
        raise InputError(
            f"{origin}: HTK reads this as #include, which is not followed here. "
            "Copy that file's lines in its place, or reword it if it is a comment."
        )
    if rest and not rest.startswith("#"):
        raise InputError(f"{origin}: expected a setting, such as NUMCHANS = 20, and found '{rest[:40]}'.")


def read_config(path: Location, kind: str | None = None, *, rate: int | None = None) -> FilterBank:
    """Read an HCopy config as an extractor of the same features.

    As in HTK, an omitted setting has its default, and one of an unknown name does nothing. A setting that we
    cannot follow is refused by name.

    Args:
        path: The config.
        kind: The kind of a set of models, whose deltas and means HTK works out on loading the coded files.
        rate: The sample rate that the models were trained at, in Hz. The extractor brings all audio to it. By
            default it is the config's SOURCERATE. Without either it is 16 kHz, and other audio gives a
            warning.

    Returns:
        An `Mfcc`, `Plp` or `Fbank`.

    >>> from pathlib import Path
    >>> from htkwrap import htk
    >>> _ = Path("config").write_text("TARGETKIND = MFCC_0_D  TARGETRATE = 100000")
    >>> features = htk.read_config("config", rate=16000)
    >>> features.kind, features.channels, features.width
    ('MFCC_0_D', 20, 26)
    """
    coding = read_coding(as_path(path), kind)
    if rate is None:
        return coding if coding.rate else coding.assume_rate(USUAL_RATE)
    if coding.rate not in (None, rate):
        raise InputError(f"{path}: its SOURCERATE is for {coding.rate} Hz, and `rate` is {rate!r}.")
    return parse_settings(type(coding), **coding.model_dump(exclude_unset=True) | {"rate": rate})


def read_coding(path: Path, kind: str | None = None) -> FilterBank:
    """Read the coding that a config describes. Its `rate` is None unless the config has a SOURCERATE."""
    settings = _select_coding_settings(read_settings(path))
    for name in ("TARGETKIND", "TARGETRATE"):
        if name not in settings:
            raise InputError(
                f"{path}: it has no {name}, so it is not the config that HCopy coded the audio with."
            )
    kind = _resolve_kind(settings["TARGETKIND"], kind)
    _check_fixed_settings(settings, kind)

    keys = {key: _read_value(settings, name, default) for name, (key, default) in SETTINGS.items()}
    for edge in ("low_hz", "high_hz"):
        if keys[edge] < 0:
            keys[edge] = None
    # To whole units, since the configs that we write add a hundredth for the sake of HTK's rounding.
    keys["hop"] = round(settings["TARGETRATE"].as_number(), 0) / HTK_UNITS
    keys["window"] = round(_read_value(settings, "WINDOWSIZE", DEFAULT_WINDOW), 0) / HTK_UNITS
    keys["rate"] = _period_to_rate(_read_value(settings, "SOURCERATE", 0))

    filter_bank = FILTER_BANKS[kind.partition("_")[0]]
    try:
        unused = parse_settings(filter_bank, kind=kind, **keys).list_unused_keys()
        coding = parse_settings(
            filter_bank, kind=kind, **{key: keys[key] for key in keys if key not in unused}
        )
        coding.check_hcopy_accepts()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return coding


def _select_coding_settings(settings: list[Setting]) -> dict[str, Setting]:
    """Keep, by name, the settings that HTK's coding module obeys.

    One with the prefix `HPARM:` wins over one without, wherever it stands. Among equals the last wins.
    """
    # HWAVE only reads the samples, so its settings tell nothing but their rate.
    rates = [setting for setting in settings if (setting.module, setting.name) == ("HWAVE", "SOURCERATE")]
    general = [setting for setting in settings if not setting.module]
    specific = [setting for setting in settings if setting.module == "HPARM"]
    return {setting.name: setting for setting in rates + general + specific}


def _resolve_kind(target: Setting, models_kind: str | None) -> str:
    """Return the models' kind if HTK can make it of the coded files, or without models the files' own."""
    base, *qualifiers = target.text.upper().split("_")
    if base not in FILTER_BANKS:
        raise InputError(f"{target.origin}: {base} is not supported, only {', '.join(FILTER_BANKS)}.")
    # Compression and the checksum belong to the file, and not to the features.
    qualifiers = [qualifier for qualifier in qualifiers if qualifier not in ("C", "K")]
    coded_kind = "_".join([base, *qualifiers])
    if not models_kind:
        return coded_kind
    models_base, *wanted = models_kind.split("_")
    lacks_energy = any(energy in wanted and energy not in qualifiers for energy in ("0", "E"))
    has_lost_mean = "Z" in qualifiers and "Z" not in wanted
    if models_base != base or lacks_energy or has_lost_mean:
        raise InputError(
            f"{target.origin}: it gives {coded_kind}, of which HTK cannot make the models' {models_kind}."
        )
    return models_kind


def _check_fixed_settings(settings: Mapping[str, Setting], kind: str) -> None:
    """Refuse a setting that would change these features in a way that we cannot follow."""
    normalises_energy = _read_value(settings, "ENORMALISE", True)
    for name, (default, qualifier) in FIXED.items():
        if qualifier and qualifier not in kind.split("_"):
            continue
        if name in ONLY_FOR_NORMALISED_ENERGY and not normalises_energy:
            continue
        if _read_value(settings, name, default) != default:
            supported = (
                "is not supported" if default == "" else f"is supported only at HTK's default, {default}"
            )
            raise InputError(f"{settings[name].origin}: {name} {supported}.")


def _read_value(settings: Mapping[str, Setting], name: str, default: float | str) -> Any:
    """Read a setting as a value of its default's type, or return the default if the config omits it."""
    if name not in settings:
        return default
    if isinstance(default, bool):
        return settings[name].as_truth()
    if isinstance(default, str):
        return settings[name].text
    return settings[name].as_number()


def _period_to_rate(period: float) -> float | None:
    """Convert a sample period in HTK's units to Hz. It is often rounded, as 227 for 44.1 kHz."""
    if not period:
        return None
    rate = HTK_UNITS / period
    for common in COMMON_RATES:
        if math.isclose(rate, common, rel_tol=0.005):
            return common
    return round(rate, 0)
