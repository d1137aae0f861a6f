"""The text of HTML and DOCX files. Headings become Markdown's, so that splitting can follow them."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from app.limits import Limits
from app.media.kinds import Blob, kind_of, opened
from app.media.text import read_text
from index.errors import InvalidInput, TooLarge

DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
HTML = "text/html"

_TYPES_BY_SUFFIX = {
    ".html": HTML,
    ".htm": HTML,
    ".xhtml": HTML,
    ".md": "text/markdown",
    ".markdown": "text/markdown",
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".jsonl": "application/jsonl",
    ".ndjson": "application/jsonl",
}
_HTML_START = re.compile(rb"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)[\s>]", re.I | re.S)
_HTML_CHARSET = re.compile(rb"<meta[^>]+charset\s*=\s*[\"']?([\w-]+)", re.I)
_UNSEEN = {"head", "script", "style", "template", "noscript", "svg", "iframe"}
_BLOCKS = set(
    "address article aside blockquote dd details div dl dt figcaption figure footer form h1 h2 h3 h4 h5 h6 "  # noqa: SIM905
    "header hr main nav ol p pre section table ul".split()
)
_LINES = {"br", "li", "tr", "caption", "summary", "option"}
_WORD_PARTS = re.compile(r"word/(document|footnotes|endnotes|header|footer)\d*\.xml")


@dataclass(frozen=True)
class Document:
    text: str
    title: str | None = None


def document_type(blob: Blob, filename: str) -> str:
    """Of a file that is no image, sound, video or PDF. Only here can the name matter: bytes do not say CSV."""
    with opened(blob) as file:
        if kind_of(blob).family == "zip":
            with _archive(file) as archive:
                if any(_WORD_PARTS.fullmatch(name) for name in archive.namelist()):
                    return DOCX
            raise InvalidInput("It is a ZIP archive, but no DOCX. Unpack it, or export it as PDF or CSV.")
        head = file.read(2048).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    if head.startswith(b"{\\rtf"):
        raise InvalidInput("It is an RTF file. Save it as DOCX, PDF or plain text.")
    by_name = _TYPES_BY_SUFFIX.get(PurePosixPath(filename).suffix.lower(), "text/plain")
    return HTML if _HTML_START.match(head) else by_name


def read_document(blob: Blob, media_type: str, limits: Limits) -> Document:
    if media_type == DOCX:
        document = _docx(blob, limits)
    elif media_type == HTML:
        document = _html(blob, limits)
    else:
        return Document(read_text(blob, limits))
    text = re.sub(r"\n{3,}", "\n\n", re.sub(r"(?<![ \t])[ \t]+\n", "\n", document.text)).strip()
    if not text and not document.title:
        raise InvalidInput("The document has no text.")
    return Document(text, document.title)


def _html(blob: Blob, limits: Limits) -> Document:
    from lxml import etree

    with opened(blob) as file:
        declared = _HTML_CHARSET.search(file.read(2048))
    markup = read_text(blob, limits, declared[1].decode() if declared else None)
    parser = etree.HTMLParser(target=_HtmlText(), encoding="utf-8", no_network=True, huge_tree=True)
    document: Document = etree.fromstring(markup.encode(), parser)
    return document


class _HtmlText:
    """A parser target. It builds no tree, so depth costs nothing."""

    def __init__(self) -> None:
        self._pieces: list[str] = ["\n"]
        self._title: list[str] = []
        self._open = {"unseen": 0, "pre": 0, "title": 0, "svg": 0}

    def _count(self, tag: str, step: int) -> None:
        self._open["unseen"] += step * (tag in _UNSEEN)
        if tag in self._open:
            self._open[tag] += step

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._count(tag, 1)
        if self._open["unseen"]:
            return
        if tag in _BLOCKS:
            self._pieces.append("\n\n" + ("#" * int(tag[1]) + " " if re.fullmatch("h[1-6]", tag) else ""))
        elif tag in _LINES:
            self._pieces.append("\n")
        elif tag in ("td", "th") and not self._pieces[-1].endswith("\n"):
            self._pieces.append(" | ")
        elif tag == "img" and attributes.get("alt"):
            self.data(f" {attributes['alt']} ")

    def end(self, tag: str) -> None:
        self._count(tag, -1)
        if tag in _BLOCKS:
            self._pieces.append("\n\n")

    def data(self, text: str) -> None:
        if self._open["title"] and not self._open["svg"]:
            self._title.append(text)
        elif not self._open["unseen"]:
            if not self._open["pre"]:
                text = re.sub(r"\s+", " ", text)
                text = text.lstrip() if self._pieces[-1][-1].isspace() else text
            self._pieces += [text] if text else []

    def close(self) -> Document:
        return Document("".join(self._pieces), " ".join("".join(self._title).split()) or None)


def _archive(file: Any) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise InvalidInput("The ZIP or DOCX file is damaged or cut off.") from error


def _docx(blob: Blob, limits: Limits) -> Document:
    """Read as XML, since python-docx leaves out footnotes, text boxes and tracked insertions."""
    with opened(blob) as file, _archive(file) as archive:
        parts = [entry for entry in archive.infolist() if _WORD_PARTS.fullmatch(entry.filename)]
        if (size := sum(entry.file_size for entry in parts)) > limits.json_bytes:
            raise TooLarge(f"It unpacks to {size:,} bytes of text, {limits.over('json_bytes')}.")
        parts.sort(
            key=lambda entry: (
                "document" not in entry.filename,
                "notes" not in entry.filename,
                entry.filename,
            )
        )
        try:
            texts = ["".join(_word_text(archive.open(entry))).strip() for entry in parts]
        except Exception as error:  # From zipfile, zlib or lxml.
            raise InvalidInput(f"The DOCX file is damaged or encrypted: {error}.") from error
    return Document("\n\n".join(dict.fromkeys(texts)))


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
