"""Books, by chapter. A chapter is one of the files in the book's reading order."""

import re
from collections.abc import Iterator
from functools import cached_property
from html import unescape
from urllib.parse import unquote

import anydoc

from app.media import text
from app.media.formats import packages
from app.media.formats.documents import blocks, html, office, properties
from index.errors import InvalidInput

# Chapters are searched and not parsed, as many are not well-formed XML.
_PICTURE = re.compile(
    rb"""(?i)<(?:\w+:)?(?:img|image)\s(?:[^<>]*?[\s:])?(?:src|href)\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)')"""
)


class EpubDocument(office.ZipDocument):
    noun, unit = "book", "chapter"

    @cached_property
    def _chapters(self) -> dict[str, str]:
        """Maps each chapter's member to its media type."""
        name = next(self.tree("META-INF/container.xml").iter("{*}rootfile")).get("full-path")
        package = self.tree(name)
        items = {item.get("id"): item for item in package.iter("{*}item")}
        listed = (
            items[each.get("idref")] for each in package.iter("{*}itemref") if each.get("idref") in items
        )
        return {_member(name, item.get("href", "")): item.get("media-type", "") for item in listed}

    def title(self) -> str | None:
        return properties.of_file(self.file).get("title")

    def texts(self) -> list[str]:
        self._refuse_drm()
        read: dict[str, list[anydoc.Block]] = {}
        chapter: list[anydoc.Block] = []  # Only the book's title comes before the first chapter.
        try:
            found = blocks.converted(packages.repacked(self.zipped, {}), "epub").blocks
        except anydoc.MalformedError:  # It has read no chapter, as in a book of pictures.
            found = []
        for block in found:
            if (name := _anchor(block)) in self._chapters:
                chapter = read.setdefault(name, [])
            chapter.append(block)
        return [
            blocks.text_of(read[name]) if name in read else self._as_html(name) for name in self._chapters
        ]

    def pictures(self) -> Iterator[office.Picture]:
        for number, name in enumerate(self._chapters, 1):
            references = (
                unescape((one or other).decode(errors="replace"))
                for one, other in _PICTURE.findall(self._markup(name))
            )
            targets = [_member(name, each) for each in references]
            for target in [name] if self._is_picture(name) else targets:
                yield office.Picture(target, self.content(target), None, number)

    def _is_picture(self, name: str) -> bool:
        return self._chapters[name].startswith("image/") and "svg" not in self._chapters[name]

    def _markup(self, name: str) -> bytes:
        with packages.optional():
            return b"" if self._is_picture(name) else self.content(name)()
        return b""

    def _as_html(self, name: str) -> str:
        """Reads a chapter that anydoc has skipped because it is not XHTML."""
        return html.text_of(text.decoded(self._markup(name)))

    def _refuse_drm(self) -> None:
        # Books without DRM may have this file too, for their fonts.
        if "META-INF/encryption.xml" in self.zipped.namelist():
            sealed = self.tree("META-INF/encryption.xml").iter("{*}CipherReference")
            names = [_member("", each.get("URI", "")) for each in sealed]
            if any(name in self._chapters or "htm" in name.rpartition(".")[2] for name in names):
                raise InvalidInput("The book is encrypted, with DRM.")


def _member(base: str, address: str) -> str:
    return packages.resolved(base, unquote(address.partition("#")[0]))


def _anchor(block: anydoc.Block) -> str:
    """anydoc puts an anchor with a file's name before each of the book's files."""
    first = block.content[0] if block.kind == "paragraph" and block.content else None
    return first.anchor or "" if first else ""


READER = office.OfficeReader(EpubDocument)
