"""ELAN's annotation documents (.eaf)."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from htkwrap.errors import InputError
from htkwrap.formats.text import read_bytes
from htkwrap.formats.tiers import Interval, Tier

Times = dict[str, tuple[float, float]]  # milliseconds, by annotation


def read_elan(path: Path, audio_name: str = "") -> list[Tier]:
    """Every tier, timed from the start of the linked recording with that file name."""
    try:
        document = fromstring(read_bytes(path).lstrip())
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it holds a <{document.tag[:40]}>")
        if document.find("HEADER[@TIME_UNITS]") is not document.find("HEADER[@TIME_UNITS='milliseconds']"):
            raise ValueError("its times are not in milliseconds")
        times, origin = _with_dependents(_aligned(document), document), _origin(document, audio_name)
        return [_tier(tier, times, origin) for tier in document.iter("TIER")]
    except KeyError as error:
        raise InputError(
            f"{path}: not readable as an ELAN file: {error} is missing, or has no time."
        ) from error
    except (ParseError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{path}: not readable as an ELAN file: {error}.") from error


def _tier(tier: Element, times: Times, origin: int) -> Tier:
    intervals = []
    for annotation in tier.iterfind("ANNOTATION/*"):
        start, end = times[annotation.attrib["ANNOTATION_ID"]]
        label = annotation.findtext("ANNOTATION_VALUE", "").strip()
        intervals.append(Interval((origin + start) / 1000, (origin + end) / 1000, label))
    return Tier(tier.attrib["TIER_ID"], sorted(intervals))


def _aligned(document: Element) -> Times:
    """A boundary without a time of its own lies evenly between its neighbours in the tier."""
    slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    values = {slot: float(int(value)) for slot, value in slots.items() if value}
    order = {slot: place for place, slot in enumerate(slots)}
    times = dict[str, tuple[float, float]]()
    for tier in document.iter("TIER"):
        edges = {
            each.attrib["ANNOTATION_ID"]: (each.attrib["TIME_SLOT_REF1"], each.attrib["TIME_SLOT_REF2"])
            for each in tier.iter("ALIGNABLE_ANNOTATION")
        }
        used = sorted({slot for pair in edges.values() for slot in pair}, key=order.__getitem__)
        if known := {place: values[slot] for place, slot in enumerate(used) if slot in values}:
            filled = np.interp(range(len(used)), list(known), list(known.values()))
            values |= zip(used, filled.tolist(), strict=True)
        times |= {name: (values[first], values[last]) for name, (first, last) in edges.items()}
    return times


def _with_dependents(times: Times, document: Element) -> Times:
    """Annotations that refer to another share its time equally, within each tier."""
    families = defaultdict(list)
    for tier in document.iter("TIER"):
        children = defaultdict(list)
        for child in tier.iter("REF_ANNOTATION"):
            children[child.attrib["ANNOTATION_REF"]].append(child.attrib["ANNOTATION_ID"])
        for parent, names in children.items():
            families[parent].append(names)
    parents = list(times)
    while parents:
        start, end = times[parent := parents.pop()]
        for names in families.pop(parent, []):
            step = (end - start) / len(names)
            times |= {name: (start + n * step, start + (n + 1) * step) for n, name in enumerate(names)}
            parents += names
    return times


def _origin(document: Element, audio_name: str) -> int:
    """The milliseconds of the recording that lie before the document's time 0."""
    origins = {
        unquote(media.get("MEDIA_URL", "")).rpartition("/")[2]: int(media.get("TIME_ORIGIN") or 0)
        for media in document.iter("MEDIA_DESCRIPTOR")
    }
    if audio_name not in origins and len(set(origins.values())) > 1:
        raise ValueError(f"its recordings start at different times, and none is named {audio_name}")
    return origins.get(audio_name, max(origins.values(), default=0))
