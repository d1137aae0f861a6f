"""The text of Word files. Headings become Markdown's, so that splitting can follow them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from app.limits import Limits
from app.media.formats.known import WORD_MEMBERS, archive
from app.media.formats.plain import PlainReader, tidied
from app.media.kinds import watched
from app.media.reader import Section
from index.errors import InvalidInput, TooLarge


class DocxReader(PlainReader):
    bytes_per_part = 8192

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        yield tidied(_text(path, limits))


def _text(path: Path, limits: Limits) -> str:
    """Read as XML, since python-docx leaves out footnotes, text boxes and tracked insertions."""
    with watched(path) as file, archive(file) as zipped:
        members = [member for member in zipped.infolist() if re.fullmatch(WORD_MEMBERS, member.filename)]
        if (size := sum(member.file_size for member in members)) > limits.json_bytes:
            raise TooLarge(f"It unpacks to {size:,} bytes of text, {limits.over('json_bytes')}.")
        members.sort(key=lambda m: ("document" not in m.filename, "notes" not in m.filename, m.filename))
        try:
            texts = ["".join(_word_text(zipped.open(member))).strip() for member in members]
        except Exception as error:  # From zipfile, zlib or lxml.
            raise InvalidInput(f"The DOCX file is damaged or encrypted: {error}.") from error
    return "\n\n".join(dict.fromkeys(texts))


def _word_text(stream: Any) -> Iterator[str]:
    from lxml import etree

    inside = {"tc": 0, "Fallback": 0, "moveFrom": 0, "tabs": 0}
    for event, element in etree.iterparse(stream, ("start", "end"), resolve_entities=False, no_network=True):
        tag = element.tag.rpartition("}")[2]
        if tag in inside:
            inside[tag] += 1 if event == "start" else -1
        if event == "start":
            continue
        # These hold a second copy of text that stands elsewhere, or tab stops.
        if not (inside["Fallback"] or inside["moveFrom"] or inside["tabs"]):
            if tag == "t":
                yield element.text or ""
            elif tag == "p":
                yield " " if inside["tc"] else "\n\n"
            elif tag == "pStyle" and not inside["tc"]:
                style = next(iter(element.attrib.values()), "")
                if heading := re.fullmatch(
                    r"Title|(?:Heading|berschrift|Titre|Ttulo|Titolo|Kop)([1-6])", style, re.I
                ):
                    yield "#" * int(heading[1] or 1) + " "
            else:
                yield {
                    "tab": "\t",
                    "br": "\n",
                    "cr": "\n",
                    "noBreakHyphen": "-",
                    "tc": "| ",
                    "tr": "\n",
                    "tbl": "\n",
                }.get(tag, "")
        element.clear()
        while element.getprevious() is not None and element.getparent() is not None:
            del element.getparent()[0]


READER = DocxReader()
