"""Reads an XMP packet, from inside a picture or from a sidecar file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from app.media.formats.packages import parsed

Found = dict[str, list[str]]

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# Namespaces are given without their scheme and last slash, on which writers disagree.
_FIELDS = {
    "purl.org/dc/elements/1.1": {
        "title": "title",
        "description": "caption",
        "subject": "tags",
        "creator": "author",
    },
    "ns.adobe.com/exif/1.0": {
        "DateTimeOriginal": "original",
        "DateTimeDigitized": "digitised",
        "UserComment": "comment",
        "GPSLatitude": "lat",
        "GPSLongitude": "lon",
        "GPSLatitudeRef": "lat_side",
        "GPSLongitudeRef": "lon_side",
    },
    "ns.adobe.com/photoshop/1.0": {"DateCreated": "created"},
    "ns.adobe.com/xap/1.0": {"CreateDate": "digitised"},
    "ns.adobe.com/tiff/1.0": {"Make": "make", "Model": "model", "ImageDescription": "exif_caption"},
    "ns.adobe.com/camera-raw-settings/1.0": {"RawFileName": "describes"},
    "iptc.org/std/Iptc4xmpExt/2008-02-29": {"PersonInImage": "people"},
}
# Keyword hierarchies, such as "People/Family/Mina", and the character between their levels.
_HIERARCHIES = {
    ("www.digikam.org/ns/1.0", "TagsList"): "/",
    ("ns.adobe.com/lightroom/1.0", "hierarchicalSubject"): "|",
    ("ns.microsoft.com/photo/1.0", "LastKeywordXMP"): "/",
    ("ns.iview-multimedia.com/mediapro/1.0", "CatalogSets"): "|",
}
_REGION_SPACES = ("www.metadataworkinggroup.com/schemas/regions", "ns.acdsee.com/regions")
_PERSON_NAMES = (
    ("ns.microsoft.com/photo/1.2/t/Region#", "PersonDisplayName"),
    ("iptc.org/std/Iptc4xmpExt/2008-02-29", "PersonName"),
)
_DERIVED_FROM = ("ns.adobe.com/xap/1.0/mm", "DerivedFrom")
# digiKam names the top level in the user's language.
_PEOPLE_LEVEL = re.compile(
    r"(?i)people|persons?|who|person(en|nes|as|e|er)|pessoas|mensen|osoby|lidé|ihmiset|emberek|kişiler|люди|人物|사람"
)
# What programs call a face that nobody has named.
_NO_NAME = re.compile(r"(?i)unknown|unconfirmed|ignored|unnamed|f{16}")


def read(packet: bytes) -> Found:
    """Returns the texts of each known field. Raises if the packet is not well-formed XML."""
    found: Found = defaultdict(list)
    root = parsed(packet.strip(b"\0 \t\r\n"))
    for description in (each for rdf in root.iter(f"{_RDF}RDF") for each in rdf.iterfind("*")):
        for name, value in _properties(description):
            if field := _FIELDS.get(name[0], {}).get(name[1]):
                found[field] += _texts(value)
            elif name in _HIERARCHIES:
                _read_hierarchy([text.split(_HIERARCHIES[name]) for text in _texts(value)], found)
            elif name == _DERIVED_FROM and isinstance(value, str):  # darktable's. Adobe's is a structure.
                found["describes"].append(value)
            elif not isinstance(value, str):
                found["people"] += _names_in_regions(value)
    found["people"] = [name for name in found["people"] if not _NO_NAME.fullmatch(name.strip())]
    found["caption"] += found.pop("exif_caption", [])
    return found


def _properties(element: Any) -> Iterator[tuple[tuple[str, str], Any]]:
    """Yields each property's namespace and name, with its text or element. RDF allows both attributes and elements."""
    for tag, value in [*element.attrib.items(), *((child.tag, child) for child in element.iterfind("*"))]:
        space, _, name = tag.rpartition("}")
        yield (space.partition("://")[2].removesuffix("/"), name), value


def _texts(value: Any) -> list[str]:
    """Returns a property's text, or those of its list. Among translations, the default one comes first."""
    if isinstance(value, str):
        return [value]
    entries = sorted(value.iterfind(f"*/{_RDF}li"), key=lambda entry: entry.get(_LANGUAGE) != "x-default")
    texts = (entry.findtext(f".//{_RDF}value") or entry.text or "" for entry in entries or [value])
    return [text for text in texts if text.strip()]


def _read_hierarchy(paths: list[list[str]], found: Found) -> None:
    # Lightroom may list the upper levels too, and "People|Family" is then a group, not a person.
    groups = {tuple(path[:-1]) for path in paths}
    for path in paths:
        found["tags"].append(path[-1])
        if len(path) > 1 and _PEOPLE_LEVEL.fullmatch(path[0].strip()) and tuple(path) not in groups:
            found["people"].append(path[-1])


def _names_in_regions(structure: Any) -> Iterator[str]:
    """Yields the names of faces. A region may also mark a pet, a bar code or the point of focus."""
    for element in structure.iter("{*}*"):
        fields = dict(_properties(element))
        for name in _PERSON_NAMES:
            yield from _texts(fields.get(name, ""))[:1]
        for space in _REGION_SPACES:
            if "".join(_texts(fields.get((space, "Type"), ""))).strip().lower() == "face":
                yield from _texts(fields.get((space, "Name"), ""))[:1]
