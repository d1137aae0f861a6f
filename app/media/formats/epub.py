"""Books, by chapter."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anydoc

from app.media.formats import office, packages, properties
from app.media.formats.plain import numbered
from app.media.reader import Section
from app.runtime.limits import Limits
from index.errors import InvalidInput


class EpubReader(office.OfficeReader):
    def changed(self, zipped: zipfile.ZipFile, limits: Limits) -> dict[str, Any]:
        # Books without DRM may have this file too, for their fonts.
        if "META-INF/encryption.xml" in zipped.namelist():
            sealed = packages.parsed(zipped.read("META-INF/encryption.xml")).iter("{*}CipherReference")
            if any("htm" in each.get("URI", "").rpartition(".")[2] for each in sealed):
                raise InvalidInput("The book is encrypted, with DRM.")
        return {}

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        document = self.document(path, limits)
        chapters: list[list[anydoc.Block]] = []
        for block in document.blocks:
            chapters += [[]] if _begins_chapter(block) else []
            if chapters:  # Only the book's title comes before the first chapter.
                chapters[-1].append(block)
        chapters = chapters or [document.blocks]
        chapters[-1] += office.footnotes(document)
        return numbered("chapter", map(office.text_of, chapters), properties.of(path).get("title"))


def _begins_chapter(block: anydoc.Block) -> bool:
    """anydoc puts an anchor with a file's name before each of the book's files."""
    first = block.content[0] if block.kind == "paragraph" and block.content else None
    return first is not None and first.kind == "anchor" and "#" not in (first.anchor or "#")


READER = EpubReader()
