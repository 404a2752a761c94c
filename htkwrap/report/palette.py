"""Chooses colours and markers that are legible in grey and to colour-blind readers."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from htkwrap.data.emotions import list_spellings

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
    spelling: number
    for number, names in enumerate(USUAL)
    for name in names.split()
    for spelling in list_spellings(name)
}


def choose_looks(labels: Iterable[str], **common: Any) -> dict[str, dict[str, Any]]:
    """Choose a colour and a marker for each label. The usual emotions always get the same."""
    names, owners = list(labels), dict[int, str]()
    for name in sorted(filter(CUSTOMARY.__contains__, names)):
        owners.setdefault(CUSTOMARY[name], name)
    numbers = {name: number for number, name in owners.items()}
    spare = (number for number in count(4 * bool(numbers)) if number not in owners)
    chosen = {name: numbers[name] if name in numbers else next(spare) for name in names}
    return {
        name: {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)], **common}
        for name, number in chosen.items()
    }


def choose_system_looks(systems: Iterable[str], **common: Any) -> dict[str, dict[str, Any]]:
    """Choose a colour and a marker for each system, beginning with colours that no usual emotion has."""
    order = (10, 4, 5, 6, 7, 8, 9, 11)
    return {
        name: {"color": COLOURS[order[number % len(order)]], "marker": "osD^vPX"[number % 7], **common}
        for number, name in enumerate(systems)
    }
