"""An Office file's or a book's title, author, keywords and date of creation."""

import io
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from app.media import tags, text
from app.media.formats import packages
from app.runtime.blobs import checked
from index.records.types import Metadata

_PROPERTIES = re.compile(r"docProps/core\.xml|meta\.xml|.*\.opf")
_LARGEST, _HEAD_BYTES = 4 << 20, 1 << 18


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


def _of_ole(file: BinaryIO) -> Metadata:
    summary = packages.open_ole(file).get_metadata()

    def decoded(value: bytes | str | None) -> str:
        if not isinstance(value, bytes):
            return value or ""
        with suppress(LookupError, ValueError, TypeError):
            return value.decode(f"cp{summary.codepage & 0xFFFF}")
        return text.decoded(value)

    keywords = tags.split_tags(decoded(summary.keywords))
    # A time that was never set reads as the year 1601.
    is_dated = isinstance(summary.create_time, datetime) and summary.create_time.year > 1970
    created = f"{summary.create_time:%Y-%m-%dT%H:%M:%S}+00:00" if is_dated else None
    return tags.cleaned(
        title=decoded(summary.title), author=decoded(summary.author), tags=keywords, created_at=created
    )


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
