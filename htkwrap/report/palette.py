"""Colours and markers that are legible in grey and to colour-blind readers."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from htkwrap.data.pooling import spellings

COLOURS = (
    *("#D55E00", "#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9"),
    *("#8C6D31", "#7B5EA7", "#882255", "#999933", "#332288", "#44AA99"),
)
MARKERS = "^svoDPX*<>p"  # fewer than the colours, so that the pairs repeat late
BLUE, INK, GREY = COLOURS[2], "#222222", "#777777"
USUAL = (
    *("anger negative", "happiness joy positive", "sadness", "neutral", "fear anxiety", "surprise"),
    *("disgust", "boredom", "contempt", "frustration", "excitement", "calm"),
)
CUSTOMARY = {
    each: place for place, names in enumerate(USUAL) for name in names.split() for each in spellings(name)
}


def looks(labels: Iterable[str], **common: Any) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each label; the usual emotions always get the same."""
    names, owners = list(labels), dict[int, str]()
    for name in sorted(filter(CUSTOMARY.__contains__, names)):
        owners.setdefault(CUSTOMARY[name], name)
    places = {name: place for place, name in owners.items()}
    spare = (place for place in count(4 * bool(places)) if place not in owners)
    chosen = {name: places[name] if name in places else next(spare) for name in names}
    return {
        name: {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)], **common}
        for name, place in chosen.items()
    }


def system_looks(systems: Iterable[str], **common: Any) -> dict[str, dict[str, Any]]:
    """As `looks`, but beginning with colours that no usual emotion has."""
    order = (10, 4, 5, 6, 7, 8, 9, 11)
    return {
        name: {"color": COLOURS[order[place % len(order)]], "marker": "osD^vPX"[place % 7], **common}
        for place, name in enumerate(systems)
    }
