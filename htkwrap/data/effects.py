"""Noise, rooms, microphones, lines and speed, as functions of arrays."""

from htkwrap.audio.effects import (
    add_noise,
    change_speed,
    codec,
    coloured_noise,
    microphone,
    reverberate,
    telephone,
)

__all__ = ["add_noise", "change_speed", "codec", "coloured_noise", "microphone", "reverberate", "telephone"]
