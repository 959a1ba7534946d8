"""ELAN's annotation format, EAF."""

import math
from collections.abc import Iterable
from pathlib import PurePath
from urllib.parse import quote, unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from ...storage.files import digest
from ...timeline import Timeline
from ..names import file_name_in
from .own import tick_at
from .source import LabelFile
from .track import Medium, Span, Track

MARK = r"<ANNOTATION_DOCUMENT\b"

# EAF has no place for a recording's length, and ELAN keeps properties that it does not know.
_LENGTH = "surgformer.milliseconds"
_PREDICTED = "surgformer.predicted"  # A digest of a model's segments, which tells whether anyone has corrected them.
_SCHEMA = {
    "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"
}


def read(source: LabelFile) -> list[Track]:
    root = source.xml()
    if root.tag != "ANNOTATION_DOCUMENT":
        raise source.error(f"is not an ELAN document: it begins with <{root.tag[:80]}>")
    header = next(root.iter("HEADER"), Element("HEADER"))
    if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise source.error(f"counts {units[:80]}; save it again with ELAN, which uses milliseconds")

    media = _media(source, header)
    slots = {slot.get("TIME_SLOT_ID"): _seconds(slot.get("TIME_VALUE")) for slot in root.iter("TIME_SLOT")}
    times = _annotation_times(root, slots)
    properties = {each.get("NAME"): each.text for each in header.iter("PROPERTY")}
    length = _seconds(properties[_LENGTH]) if _LENGTH in properties else None

    tracks = []
    for tier in root.findall("TIER"):
        name, annotations = tier.get("TIER_ID", ""), tier.findall("ANNOTATION/*")
        labels = [(each.findtext("ANNOTATION_VALUE") or "").strip() for each in annotations]
        if not any(labels) and source.vocabulary.is_phase(name):  # Some keep a tier for each phase.
            labels = [name] * len(labels)
        spans = [
            (*times.get(each, (math.nan, math.nan)), label) for each, label in zip(annotations, labels, strict=True)
        ]
        track = Track.of(source.path, spans, tier=(name,), length=length, media=media, is_ours=length is not None)
        is_uncorrected = _PREDICTED in properties and properties[_PREDICTED] == _digest_of(spans)
        aliases = tuple(file_name_in(medium.files[0]) for medium in media)
        tracks.append(track.with_(aliases=aliases, is_prediction=is_uncorrected))
    return tracks


def _media(source: LabelFile, header: Element) -> tuple[Medium, ...]:
    """Each has an origin of its own: the time in it at which the annotations' clock starts."""
    linked = list(header.iter("MEDIA_DESCRIPTOR"))
    media = []
    for each in [each for each in linked if not each.get("MIME_TYPE", "").startswith("audio")] or linked:
        if not math.isfinite(origin := _seconds(each.get("TIME_ORIGIN", "0"))):
            raise source.error("gives a recording an offset that is not a number")
        media.append(Medium((unquote(each.get("MEDIA_URL") or each.get("RELATIVE_MEDIA_URL", "")),), -origin))
    return tuple(media)


def _digest_of(spans: Iterable[Span]) -> str:
    return digest(sorted((f"{start:.3f}", f"{end:.3f}", label) for start, end, label in spans))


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


def write(timeline: Timeline, recording: PurePath, is_prediction: bool = False) -> str:
    """One tier, `Phases`, whose controlled vocabulary lets ELAN offer the phases in a menu.

    Args:
        recording: Its path from the folder of the document. ELAN tries that when the full address leads nowhere.
    """
    about = {"AUTHOR": "", "DATE": "1970-01-01T00:00:00Z", "FORMAT": "3.0", "VERSION": "3.0"}
    root = Element("ANNOTATION_DOCUMENT", about | _SCHEMA)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    address = f"file:///{quote(recording.name, errors='replace')}"
    beside = quote(recording.as_posix(), errors="replace")
    beside = beside if beside.startswith("../") else f"./{beside}"
    kind = "video/mp4" if recording.suffix.lower() == ".mp4" else "video/*"
    SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=address, MIME_TYPE=kind, RELATIVE_MEDIA_URL=beside)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(timeline.segments))
    SubElement(header, "PROPERTY", NAME=_LENGTH).text = str(tick_at(timeline.duration, 1000))
    if is_prediction:
        spans = [(tick_at(s, 1000) / 1000, tick_at(e, 1000) / 1000, phase) for s, e, phase in timeline.segments]
        SubElement(header, "PROPERTY", NAME=_PREDICTED).text = _digest_of(spans)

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
