"""An Office file's or a book's title, author, keywords and date of creation."""

import io
import re
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, BinaryIO

from app.media import tags, text
from app.media.formats import packages
from app.runtime.blobs import checked
from index.records.types import Metadata

_PROPERTIES = re.compile(r"docProps/core\.xml|meta\.xml|.*\.opf")
_LARGEST, _HEAD_BYTES = 4 << 20, 1 << 18
# The ids of the properties in an OLE file's summary, and the types of their values.
_CODE_PAGE, _TITLE, _AUTHOR, _KEYWORDS, _CREATED = 1, 2, 4, 5, 12
_STRING, _WIDE_STRING, _TIME = 30, 31, 64
_MOST_PROPERTIES = 64


def of(path: Path) -> Metadata:
    with checked(path) as file:
        return of_file(file)


def of_file(file: BinaryIO) -> Metadata:
    """Returns the file's properties, or {} if they are missing or damaged, so that the file can still be read."""
    with suppress(Exception):
        file.seek(0)
        start = file.read(2)
        file.seek(0)
        if start in (b"PK", b"\xd0\xcf"):
            return _of_zip(file) if start == b"PK" else _of_ole(file)
        head = file.read(_HEAD_BYTES)
        return _of_rtf(head) if b"{\\rtf" in head[:64] else _of_flat_file(head + file.read(_LARGEST))
    return {}


def _of_zip(file: BinaryIO) -> Metadata:
    with packages.open_zip(file) as zipped:
        name = next(filter(_PROPERTIES.fullmatch, zipped.namelist()))
        with zipped.open(name) as member:
            return _of_xml(packages.parsed(member.read(_LARGEST)), is_book=name.endswith(".opf"))


def _of_flat_file(start: bytes) -> Metadata:
    """Reads the properties of a document that is a single XML file, without parsing what follows them."""
    from lxml import etree

    names = ("{*}meta", "{*}coreProperties", "{*}DocumentProperties")
    return _of_xml(next(etree.iterparse(io.BytesIO(start), tag=names, resolve_entities=False))[1])


def _of_xml(root: Any, *, is_book: bool = False) -> Metadata:
    def texts(*names: str) -> list[str]:
        return [each.text for name in names for each in root.iter(f"{{*}}{name}") if each.text]

    keywords = texts("keywords", "keyword", "Keywords", *["subject"] * is_book)
    return tags.cleaned(
        title=next(iter(texts("title", "Title")), None),
        author=", ".join(texts("initial-creator") or texts("creator", "Author")),
        tags=[tag for each in keywords for tag in tags.split_tags(each)],
        created_at=next(map(tags.moment, texts("created", "creation-date", "Created")), None),
    )


def _summary(ole: Any) -> dict[int, bytes]:
    """Returns each property's type and the bytes that follow it, by its id. See [MS-OLEPS].

    olefile can parse them too, but a damaged type or length can keep it busy for hours.
    """
    stream = ole.openstream("\x05SummaryInformation").read(_LARGEST)
    section = stream[struct.unpack_from("<I", stream, 44)[0] :]
    listing = section[8 : 8 + 8 * min(struct.unpack_from("<I", section, 4)[0], _MOST_PROPERTIES)]
    return {number: section[at : at + _HEAD_BYTES] for number, at in struct.iter_unpack("<II", listing)}


def code_page(ole: Any) -> str:
    page = int.from_bytes(_summary(ole).get(_CODE_PAGE, b"")[4:6], "little")
    return {1200: "utf-16-le", 10000: "mac_roman"}.get(page, f"cp{page}")


def _of_ole(file: BinaryIO) -> Metadata:
    summary = _summary(ole := packages.open_ole(file))

    def decoded(number: int) -> str:
        kind, length = struct.unpack_from("<H2xI", value := summary.get(number, bytes(8)))
        if kind == _WIDE_STRING:
            return value[8 : 8 + 2 * length].decode("utf-16-le", "replace").replace("\0", "")
        content = value[8 : 8 + length] if kind == _STRING else b""
        with suppress(LookupError, ValueError):
            return content.decode(code_page(ole)).replace("\0", "")
        return text.decoded(content.replace(b"\0", b""))

    created = None
    with suppress(KeyError, OverflowError, struct.error):
        kind, ticks = struct.unpack_from("<H2xQ", summary[_CREATED])
        time = datetime(1601, 1, 1, tzinfo=UTC) + timedelta(seconds=ticks // 10**7)
        # A time that was never set reads as the year 1601.
        created = time.isoformat() if kind == _TIME and time.year > 1970 else None
    keywords = tags.split_tags(decoded(_KEYWORDS))
    return tags.cleaned(title=decoded(_TITLE), author=decoded(_AUTHOR), tags=keywords, created_at=created)


def _of_rtf(head: bytes) -> Metadata:
    import anydoc

    page = re.search(rb"\\ansicpg\d+", head)

    def written(word: bytes) -> str:
        groups = re.findall(
            rb"\{\\%s ([^{}]*)\}" % word, head
        )  # If there are two groups, the last is the Unicode version.
        source = b"{\\rtf1\\ansi%s %s\\par}" % (page[0] if page else b"", groups[-1] if groups else b"")
        return "".join(
            i.text or "" for b in anydoc.to_document(source, "rtf").blocks for i in b.content or ()
        )

    keywords = tags.split_tags(written(b"keywords"))
    return tags.cleaned(title=written(b"title"), author=written(b"author"), tags=keywords)
