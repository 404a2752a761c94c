"""Reads and writes HTK's files, and drives HTK 3.4.1. Its units of 100 ns and its safe names stay in here."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from htkwrap.features.filter_banks import read_config
    from htkwrap.htk.macros import read_macros, write_macros
    from htkwrap.htk.mlf import (
        Label,
        labels_to_segments,
        read_labels,
        read_mlf,
        segments_to_labels,
        write_mlf,
    )
    from htkwrap.htk.parameters import Parameters, read_parameters, write_parameters

__all__ = [
    "Label",
    "Parameters",
    "labels_to_segments",
    "read_config",
    "read_labels",
    "read_macros",
    "read_mlf",
    "read_parameters",
    "segments_to_labels",
    "write_macros",
    "write_mlf",
    "write_parameters",
]


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that looking for HTK's programs imports nothing else."""
    for part in (
        ("htk.parameters", "htk.mlf", "htk.macros", "features.filter_banks") if name in __all__ else ()
    ):
        if hasattr(module := import_module(f"htkwrap.{part}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'htkwrap.htk' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
