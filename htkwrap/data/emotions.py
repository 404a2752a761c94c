"""Knows the spellings of emotions, and where each lies in the plane of arousal and valence."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from htkwrap.core.arrays import Floats
from htkwrap.core.settings import AnyCase
from htkwrap.data.sources import Emotion

DIMENSIONS = ("arousal", "valence")
# Round figures after Russell's circumplex (1980). They are chosen, not measured.
USUAL_COORDINATES = {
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

Coordinates = Annotated[
    dict[Annotated[str, AnyCase], dict[Emotion, Annotated[float, Field(ge=-1, le=1)]]],
    Field(description="Your own places for emotions, from -1 to 1, as `{arousal: {pride: 0.4}}`."),
]


def look_up_coordinates(
    emotions: Iterable[str], dimension: str, own: Mapping[str, Mapping[str, float]]
) -> Floats:
    """Look up each emotion's coordinate along a dimension, with the user's `own` first.

    It is NaN if there is none.

    Corpora that have no ratings of arousal and valence use these instead.
    """
    known = {
        spelling: position[DIMENSIONS.index(dimension)]
        for emotion, position in USUAL_COORDINATES.items()
        for spelling in list_spellings(emotion)
        if dimension in DIMENSIONS
    }
    given = own.get(dimension, {})
    known |= {
        spelling: position for emotion, position in given.items() for spelling in list_spellings(emotion)
    }
    return np.array([given.get(emotion, known.get(emotion, np.nan)) for emotion in emotions], float)


# Forms of one word only. Whether joy is happiness is for the user to say.
_FORMS = (
    "anger angry ang",
    "anxiety anxious",
    "boredom bored",
    "calm calmness",
    "contempt contemptuous",
    "disgust disgusted dis",
    "excitement excited exc",
    "fear fearful fea",
    "frustration frustrated fru",
    "happiness happy hap",
    "joy joyful",
    "neutral neutrality neu",
    "sadness sad",
    "surprise surprised sur",
)

_SPELLINGS = {form: forms.split() for forms in _FORMS for form in forms.split()}


def list_spellings(emotion: str) -> list[str]:
    """List the forms of an emotion's name, such as `anger`, `angry` and `ang`."""
    return _SPELLINGS.get(emotion, [emotion])
