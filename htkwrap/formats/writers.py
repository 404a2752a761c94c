"""Timelines for ELAN and Audacity, as text to be saved in UTF-8."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from htkwrap.formats.results import printable
from htkwrap.timing import Span

Tiers = Mapping[str, Sequence[Span]]  # within a tier, spans are in order and do not overlap
ELAN_TYPE = "default-lt"


def audacity_text(tiers: Tiers) -> str:
    """A label file is one track, so with several tiers each label has its tier's name in front."""
    labels = [
        (start, end, f"{name}: {label}" if len(tiers) > 1 else label)
        for name, spans in tiers.items()
        for start, end, label in spans
    ]
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{' '.join(printable(label).split())}\n"
        for start, end, label in sorted(labels)
    )


def elan_text(tiers: Tiers, audio: Path, relative_url: str) -> str:
    """EAF 3.0, which counts whole milliseconds. ELAN tries `relative_url` when the audio has moved."""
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
    SubElement(
        header, "MEDIA_DESCRIPTOR", MEDIA_URL=audio.as_uri(), RELATIVE_MEDIA_URL=relative_url, MIME_TYPE=kind
    )
    order = SubElement(document, "TIME_ORDER")

    annotations = [
        (name, round(1000 * start), round(1000 * end), label)
        for name, spans in tiers.items()
        for start, end, label in spans
    ]
    elements = {
        name: SubElement(document, "TIER", TIER_ID=printable(name), LINGUISTIC_TYPE_REF=ELAN_TYPE)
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
        SubElement(aligned, "ANNOTATION_VALUE").text = printable(label)
    for time, slot in sorted(slots, key=lambda each: each[0]):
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
