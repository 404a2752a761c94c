"""Reads and writes ELAN's annotation documents (.eaf)."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, indent, tostring

import numpy as np

from htkwrap.core.errors import InputError
from htkwrap.formats.files import escape_unprintable, read_bytes
from htkwrap.formats.tiers import Interval, Tier, Tiers

Times = dict[str, tuple[float, float]]  # milliseconds, by annotation
ELAN_TYPE = "default-lt"
_URL_START = re.compile(r"^file:(//)?(/(?=[A-Za-z]:))?")  # with the slash before a drive's letter


def is_elan(path: Path) -> bool:
    """Tell by its extension whether a file is ELAN's."""
    return path.suffix.lower() == ".eaf"


def read_elan(path: Path, audio_name: str = "") -> list[Tier]:
    """Read every tier, with times from the start of the linked recording whose file name is `audio_name`."""
    try:
        document = fromstring(read_bytes(path).lstrip())
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it holds a <{document.tag[:40]}>")
        if document.find("HEADER[@TIME_UNITS]") is not document.find("HEADER[@TIME_UNITS='milliseconds']"):
            raise ValueError("its times are not in milliseconds")
        times, origin = (
            _time_dependent_annotations(_time_aligned_annotations(document), document),
            _find_time_origin(document, audio_name),
        )
        return [_parse_tier(tier, times, origin) for tier in document.iter("TIER")]
    except KeyError as error:
        raise InputError(
            f"{path}: not readable as an ELAN file: {error} is missing, or has no time."
        ) from error
    except (ParseError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{path}: not readable as an ELAN file: {error}.") from error


def list_linked_media(path: Path) -> list[Path]:
    """List the paths at which the document says that its recordings are. They need not exist."""
    try:
        descriptors = list(fromstring(read_bytes(path).lstrip()).iter("MEDIA_DESCRIPTOR"))
    except (ParseError, ValueError):  # reading its tiers will say so
        return []
    urls = (
        descriptor.get(key, "") for descriptor in descriptors for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")
    )
    # ELAN writes a path as it is, and other programs percent-encode it.
    spellings = (spelling for url in urls if url for spelling in dict.fromkeys([url, unquote(url)]))
    return [path.parent / _URL_START.sub("", spelling) for spelling in spellings]


def format_elan(tiers: Tiers, audio: Path, relative_url: str) -> str:
    """Return the tiers as EAF 3.0, in whole milliseconds.

    ELAN tries `relative_url` when the audio has moved.
    """
    document = Element(
        "ANNOTATION_DOCUMENT",
        {
            "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
            "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
        },
        AUTHOR="htkwrap",
        DATE=datetime.now(UTC).isoformat(timespec="seconds"),
        FORMAT="3.0",
        VERSION="3.0",
    )
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    kind = "audio/x-wav" if audio.suffix.lower() == ".wav" else "audio/*"
    # ELAN takes what follows `file://` as a path, and would look for a file with %20 in its name.
    absolute, relative = (escape_unprintable(unquote(url)) for url in (audio.as_uri(), relative_url))
    SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=absolute, RELATIVE_MEDIA_URL=relative, MIME_TYPE=kind)
    order = SubElement(document, "TIME_ORDER")

    annotations = [
        (name, round(1000 * start), round(1000 * end), label)
        for name, spans in tiers.items()
        for start, end, label in spans
    ]
    elements = {
        name: SubElement(document, "TIER", TIER_ID=escape_unprintable(name), LINGUISTIC_TYPE_REF=ELAN_TYPE)
        for name in tiers
    }
    slots = []
    for number, (name, start, end, label) in enumerate(annotations, 1):
        first, last = f"ts{2 * number - 1}", f"ts{2 * number}"
        slots += [(start, first), (end, last)]
        aligned = SubElement(
            SubElement(elements[name], "ANNOTATION"),
            "ALIGNABLE_ANNOTATION",
            ANNOTATION_ID=f"a{number}",
            TIME_SLOT_REF1=first,
            TIME_SLOT_REF2=last,
        )
        SubElement(aligned, "ANNOTATION_VALUE").text = escape_unprintable(label)
    for time, slot in sorted(slots, key=lambda timed_slot: timed_slot[0]):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(annotations))
    SubElement(
        document,
        "LINGUISTIC_TYPE",
        LINGUISTIC_TYPE_ID=ELAN_TYPE,
        TIME_ALIGNABLE="true",
        GRAPHIC_REFERENCES="false",
    )
    indent(document)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(document, "unicode")}\n'


def _parse_tier(tier: Element, times: Times, origin: int) -> Tier:
    intervals = []
    for annotation in tier.iterfind("ANNOTATION/*"):
        start, end = times[annotation.attrib["ANNOTATION_ID"]]
        label = annotation.findtext("ANNOTATION_VALUE", "").strip()
        intervals.append(Interval((origin + start) / 1000, (origin + end) / 1000, label))
    return Tier(
        tier.attrib["TIER_ID"],
        sorted(intervals),
        tier.get("PARTICIPANT", "").strip(),
        tier.get("PARENT_REF", ""),
        tier.get("LINGUISTIC_TYPE_REF", ""),
    )


def _time_aligned_annotations(document: Element) -> Times:
    """Time the annotations that refer to time slots.

    A slot without a time lies evenly between its neighbours.
    """
    slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    values = {slot: float(int(value)) for slot, value in slots.items() if value}
    order = {slot: place for place, slot in enumerate(slots)}
    times = dict[str, tuple[float, float]]()
    for tier in document.iter("TIER"):
        edges = {
            annotation.attrib["ANNOTATION_ID"]: (
                annotation.attrib["TIME_SLOT_REF1"],
                annotation.attrib["TIME_SLOT_REF2"],
            )
            for annotation in tier.iter("ALIGNABLE_ANNOTATION")
        }
        used = sorted({slot for pair in edges.values() for slot in pair}, key=order.__getitem__)
        if known := {place: values[slot] for place, slot in enumerate(used) if slot in values}:
            filled = np.interp(range(len(used)), list(known), list(known.values()))
            values |= zip(used, filled.tolist(), strict=True)
        times |= {name: (values[first], values[last]) for name, (first, last) in edges.items()}
    return times


def _time_dependent_annotations(times: Times, document: Element) -> Times:
    """Add the annotations that refer to another one. Within each tier they share its time equally."""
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


def _find_time_origin(document: Element, audio_name: str) -> int:
    """Return the milliseconds of the recording that lie before the document's time 0."""
    origins = {
        unquote(media.get("MEDIA_URL", "")).rpartition("/")[2].casefold(): int(media.get("TIME_ORIGIN") or 0)
        for media in document.iter("MEDIA_DESCRIPTOR")
    }
    if (name := audio_name.casefold()) in origins:
        return origins[name]
    # A recording that was converted keeps its stem.
    converted = {origin for media, origin in origins.items() if Path(media).stem == Path(name).stem}
    if len(candidates := converted or set(origins.values())) > 1:
        raise ValueError(f"its recordings start at different times, and none is named {audio_name}")
    return candidates.pop() if candidates else 0
