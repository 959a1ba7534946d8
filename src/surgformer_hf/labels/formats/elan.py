"""ELAN's annotation format, EAF."""

import math
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from ...timeline import Timeline
from ..names import media_name
from .own import tick_at
from .source import Source
from .track import Track

MARK = r"<ANNOTATION_DOCUMENT\b"

# EAF has no place for a recording's length, and ELAN keeps properties that it does not know.
_LENGTH = "surgformer.milliseconds"
_SCHEMA = {
    "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"
}


def read(source: Source) -> list[Track]:
    root = source.xml()
    if root.tag != "ANNOTATION_DOCUMENT":
        raise source.error(f"is not an ELAN document: it begins with <{root.tag[:80]}>")
    header = next(root.iter("HEADER"), Element("HEADER"))
    if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise source.error(f"counts {units[:80]}; save it again with ELAN, which uses milliseconds")

    # The first medium is the master, and annotations count from its origin.
    media = next(header.iter("MEDIA_DESCRIPTOR"), Element("MEDIA_DESCRIPTOR"))
    if origin := _seconds(media.get("TIME_ORIGIN", "0")):
        source.notes.append("the offset that ELAN gave the recording is added to the times")
    slots = {slot.get("TIME_SLOT_ID"): origin + _seconds(slot.get("TIME_VALUE")) for slot in root.iter("TIME_SLOT")}
    times = _annotation_times(root, slots)
    length = next((_seconds(each.text) for each in header.iter("PROPERTY") if each.get("NAME") == _LENGTH), None)

    tracks = []
    for tier in root.findall("TIER"):
        name, annotations = tier.get("TIER_ID", ""), tier.findall("ANNOTATION/*")
        labels = [(each.findtext("ANNOTATION_VALUE") or "").strip() for each in annotations]
        if not any(labels) and source.vocabulary.is_phase(name):  # Some keep a tier for each phase.
            labels = [name] * len(labels)
        spans = (
            (*times.get(each, (math.nan, math.nan)), label) for each, label in zip(annotations, labels, strict=True)
        )
        aliases = (media_name(unquote(media.get("MEDIA_URL", ""))),)
        tracks.append(Track.of(source.path, spans, tier=(name,), length=length, aliases=aliases))
    return tracks


def _annotation_times(root: Element, slots: dict[str | None, float]) -> dict[Element, tuple[float, float]]:
    """An annotation that refers to another has its times, unless several share them out."""
    aligned = {
        each: (slots.get(each.get("TIME_SLOT_REF1"), math.nan), slots.get(each.get("TIME_SLOT_REF2"), math.nan))
        for each in root.iter("ALIGNABLE_ANNOTATION")
    }
    children: dict[str | None, list[Element]] = {}
    for each in root.iter("REF_ANNOTATION"):
        if "PREVIOUS_ANNOTATION" not in each.attrib:
            children.setdefault(each.get("ANNOTATION_REF"), []).append(each)
    waiting = list(aligned)
    while waiting:
        parent = waiting.pop()
        for child in children.pop(parent.get("ANNOTATION_ID"), []):
            aligned[child] = aligned[parent]
            waiting.append(child)
    return aligned


def _seconds(milliseconds: str | None) -> float:
    """NaN for a slot that is not aligned. That is an error only in the tier that is read."""
    try:
        return float(milliseconds or "") / 1000
    except ValueError:
        return math.nan


def write(timeline: Timeline, recording: Path) -> str:
    """One tier, `Phases`, whose controlled vocabulary lets ELAN offer the phases in a menu."""
    about = {"AUTHOR": "", "DATE": "1970-01-01T00:00:00Z", "FORMAT": "3.0", "VERSION": "3.0"}
    root = Element("ANNOTATION_DOCUMENT", about | _SCHEMA)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    beside = f"./{quote(recording.name, errors='replace')}"
    address = recording.as_uri() if recording.is_absolute() else f"file:///{beside[2:]}"
    kind = "video/mp4" if recording.suffix.lower() == ".mp4" else "video/*"
    SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=address, MIME_TYPE=kind, RELATIVE_MEDIA_URL=beside)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(timeline.segments))
    SubElement(header, "PROPERTY", NAME=_LENGTH).text = str(tick_at(timeline.duration, 1000))

    order, tier = (
        SubElement(root, "TIME_ORDER"),
        SubElement(root, "TIER", LINGUISTIC_TYPE_REF="phase", TIER_ID="Phases"),
    )
    entries = {phase: f"phase{index}" for index, phase in enumerate(timeline.phase_names)}
    for number, (start, end, phase) in enumerate(timeline.segments, start=1):
        slots = {f"TIME_SLOT_REF{side}": f"ts{2 * number - 2 + side}" for side in (1, 2)}
        for slot, seconds in zip(slots.values(), (start, end), strict=True):
            SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(tick_at(seconds, 1000)))
        names = {"ANNOTATION_ID": f"a{number}", "CVE_REF": entries[phase]}
        annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", names | slots)
        SubElement(annotation, "ANNOTATION_VALUE").text = phase

    kind_of_tier = {"LINGUISTIC_TYPE_ID": "phase", "CONTROLLED_VOCABULARY_REF": "phases", "TIME_ALIGNABLE": "true"}
    SubElement(root, "LINGUISTIC_TYPE", kind_of_tier, GRAPHIC_REFERENCES="false")
    SubElement(root, "LANGUAGE", LANG_ID="und", LANG_LABEL="undetermined (und)")
    vocabulary = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID="phases")
    SubElement(vocabulary, "DESCRIPTION", LANG_REF="und")
    for phase, entry in entries.items():
        SubElement(SubElement(vocabulary, "CV_ENTRY_ML", CVE_ID=entry), "CVE_VALUE", LANG_REF="und").text = phase
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
