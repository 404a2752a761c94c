"""Functions that alter audio, in `htkwrap.data.effects`."""

from htkwrap.data import effects as effects
