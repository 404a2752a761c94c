"""HCopy's configuration files, as the extractors that they describe."""

import re
from pathlib import Path
from typing import Any

from htkwrap.errors import InputError
from htkwrap.features.filter_banks import FILTER_BANKS, FilterBank
from htkwrap.formats.files import Location, as_path
from htkwrap.formats.text import read_text
from htkwrap.settings import checked
from htkwrap.timing import HTK_UNITS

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
    "RAWENERGY": (True, "E"),
    "ESCALE": (0.1, "E"),
    "SILFLOOR": (50, "E"),
}
_LINE = re.compile(r"(?:(?P<module>\w+)\s*:\s*)?(?P<name>\w+)\s*=\s*(?P<value>\S.*)")
_TRUTHS = {"T": True, "TRUE": True, "F": False, "FALSE": False}


def read_config(path: Location, kind: str | None = None) -> FilterBank:
    """With HTK's defaults for what it leaves out. As in HTK, a setting of an unknown name does nothing.

    `kind` is that of a model, whose differences and means HTK works out on loading the coded files.
    """
    given = _settings(as_path(path))
    if missing := [name for name in ("TARGETKIND", "TARGETRATE") if name not in given]:
        raise InputError(
            f"{path}: it has no {missing[0]}, so it is not the config that HCopy coded the audio with."
        )
    base, *qualifiers = str(given["TARGETKIND"]).upper().split("_")
    if base not in FILTER_BANKS:
        raise InputError(f"{path}: {base} is not supported, only {', '.join(FILTER_BANKS)}.")
    own = "_".join([base, *(each for each in qualifiers if each not in ("C", "K"))])
    if kind and not (
        kind.partition("_")[0] == base
        and _parts(kind, "0E") <= _parts(own, "0E")
        and _parts(own, "Z") <= _parts(kind, "Z")
    ):
        raise InputError(f"{path}: it gives {own}, of which HTK cannot make the models' {kind}.")
    kind = kind or own
    for name, (default, qualifier) in FIXED.items():
        if given.get(name, default) != default and qualifier in ("", *kind.split("_")):
            raise InputError(
                f"{path}: {name} is supported only at HTK's default{f', {default}' * (default != '')}."
            )
    try:
        keys: dict[str, Any] = {key: given.get(name, default) for name, (key, default) in SETTINGS.items()}
        keys |= {edge: None for edge in ("low_hz", "high_hz") if keys[edge] < 0}
        # To whole units, since we add a hundredth for the sake of HTK's rounding.
        keys["hop"], keys["window"] = (
            round(each) / HTK_UNITS for each in (given["TARGETRATE"], given.get("WINDOWSIZE", 256_000))
        )
        keys["rate"] = _usual(HTK_UNITS / given["SOURCERATE"]) if given.get("SOURCERATE") else None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: a rate, size or frequency is not a number.") from error
    try:
        coding = checked(FILTER_BANKS[base], kind=kind, **keys)
        return checked(
            FILTER_BANKS[base],
            kind=kind,
            **{key: each for key, each in keys.items() if key not in coding.unused()},
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _settings(path: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for number, line in enumerate(read_text(path, errors="replace").split("\n"), 1):
        if line.strip().lower().startswith("#include"):
            raise InputError(f"{path}:{number}: #include is not followed. Copy that file's lines here.")
        if not (bare := line.partition("#")[0].strip()):
            continue
        if not (setting := _LINE.fullmatch(bare)):
            raise InputError(f"{path}:{number}: expected a setting, such as NUMCHANS = 20.")
        if (setting["module"] or "HPARM").upper() in ("HPARM", "HWAVE"):
            settings[setting["name"].upper()] = _value(setting["value"].strip("\"'"))
    return settings


def _value(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return _TRUTHS.get(text.upper(), text)


def _parts(kind: str, qualifiers: str) -> set[str]:
    return set(kind.split("_")) & set(qualifiers)


def _usual(rate: float) -> int:
    """A period is often rounded, as 227 for 44.1 kHz."""
    return next((each for each in (11025, 22050, 44100, 48000) if abs(rate / each - 1) < 0.005), round(rate))
