"""Where each emotion lies in the plane of arousal and valence, for corpora that have no ratings."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from htkwrap.core.arrays import Floats
from htkwrap.core.settings import AnyCase
from htkwrap.data.pooling import spellings
from htkwrap.data.sources import Emotion

DIMENSIONS = ("arousal", "valence")
# Round figures after Russell's circumplex (1980). They are chosen, not measured.
USUAL = {
    "anger": (0.8, -0.7),
    "anxiety": (0.5, -0.5),
    "boredom": (-0.7, -0.3),
    "calm": (-0.6, 0.4),
    "contempt": (0.2, -0.6),
    "disgust": (0.3, -0.7),
    "excitement": (0.8, 0.7),
    "fear": (0.6, -0.6),
    "frustration": (0.4, -0.6),
    "happiness": (0.6, 0.8),
    "helplessness": (-0.2, -0.5),
    "joy": (0.6, 0.8),
    "neutral": (-0.2, 0.0),
    "sadness": (-0.5, -0.7),
    "surprise": (0.7, 0.2),
}

Places = Annotated[
    dict[Annotated[str, AnyCase], dict[Emotion, Annotated[float, Field(ge=-1, le=1)]]],
    Field(description="Your own places for emotions, from -1 to 1, as `{arousal: {pride: 0.4}}`."),
]


def placed(emotions: Iterable[str], dimension: str, own: Mapping[str, Mapping[str, float]]) -> Floats:
    """Each emotion's place along a dimension; NaN if it has none."""
    known = {
        spelling: place[DIMENSIONS.index(dimension)]
        for emotion, place in USUAL.items()
        for spelling in spellings(emotion)
        if dimension in DIMENSIONS
    }
    given = own.get(dimension, {})
    known |= {spelling: place for emotion, place in given.items() for spelling in spellings(emotion)}
    return np.array([given.get(emotion, known.get(emotion, np.nan)) for emotion in emotions], float)
