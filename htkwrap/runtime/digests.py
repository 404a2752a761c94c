"""Short names for content."""

import json
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from xxhash import xxh3_128

from htkwrap.core.shipped import PACKAGE, TEMPLATES

PACKAGES = (
    "htkwrap",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "soundfile",
    "soxr",
    "av",
    "pandas",
    "matplotlib",
)


def digest(value: object) -> str:
    """Of plain data, arrays, dataclasses, and our sections and estimators. Anything else is an error."""
    return xxh3_128(json.dumps(value, default=_plain).encode()).hexdigest()


def file_digest(path: Path) -> str:
    state = xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


@cache
def code_digest() -> str:
    """The version of every step: no result outlives the code and libraries that computed it."""
    sources = [
        path
        for path in sorted(PACKAGE.rglob("*.py"))
        if not {"report", "cli"} & set(path.relative_to(PACKAGE).parts)
    ]
    libraries = {name: each for name, each in versions().items() if name not in ("pandas", "matplotlib")}
    templates = [path for path in sorted(TEMPLATES.glob("*.j2")) if ".html" not in path.suffixes]
    return digest([libraries, list(map(file_digest, sources + templates))])


@cache
def source_digest(*parts: str) -> str:
    """Of some of the package's files and folders, as the fingerprint of what they compute."""
    paths = [path for part in parts for path in sorted((PACKAGE / part).rglob("*.py")) or [PACKAGE / part]]
    return digest(list(map(file_digest, paths)))


def report_digest() -> str:
    """What else a whole run depends on."""
    return digest(
        [
            versions(),
            list(
                map(
                    file_digest,
                    [*sorted(PACKAGE.glob("report/**/*.[pj][ys]")), *sorted(TEMPLATES.glob("*.html.j2"))],
                )
            ),
        ]
    )


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return value.tolist()
        return [value.dtype.str, value.shape, xxh3_128(value.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "utterances"):  # a dataset
        return value.key  # type: ignore[attr-defined]
    if hasattr(value, "get_params") and type(value).__module__.startswith("htkwrap."):
        return [type(value).__name__, value.get_params(deep=False)]
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    raise TypeError(f"no digest for {type(value).__name__}")
