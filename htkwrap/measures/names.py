"""The measures that a recipe can name."""

from typing import Literal

VoiceMeasure = Literal["spectral", "voice_quality", "prosodic"]
Measure = Literal["scores", "residuals", "occupancy", "durations", VoiceMeasure, "phone_accuracy", "table"]
