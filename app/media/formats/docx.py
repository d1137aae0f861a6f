"""Word files. What anydoc would leave out or run together is first rewritten as ordinary text."""

import email
import io
import re
import zipfile
from contextlib import suppress
from typing import Any

from app.media import text
from app.media.formats import html, office, packages
from app.runtime.limits import Limits

_ASIDES = re.compile(r"word/(comments|header|footer)\d*\.xml")
# The Symbol font, from its code 0x20 and from its code 0xA1.
_SYMBOLS = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(enumerate("ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑", 0xA1))


class DocxReader(office.OfficeReader):
    def changed(self, zipped: zipfile.ZipFile, limits: Limits) -> dict[str, Any]:
        names = [
            n for n in zipped.namelist() if re.fullmatch(r"word/(document\d*|footnotes|endnotes)\.xml", n)
        ]
        trees = {name: _plain(packages.parsed(zipped.read(name))) for name in names}
        for name, tree in trees.items():
            for chunk in list(tree.iter("{*}altChunk")):
                reference = next(value for key, value in chunk.attrib.items() if key.endswith("}id"))
                target = packages.relationships(zipped, name)[reference]
                with zipped.open(target) as member:
                    lines = self._chunk_text(member.read(limits.json_bytes), limits).splitlines()
                for line in lines:
                    chunk.addprevious(_paragraph(chunk, line))
            for body in tree.iterfind("{*}body"):
                body.extend([_paragraph(body, line) for line in _asides(zipped)])
        return trees

    def _chunk_text(self, content: bytes, limits: Limits) -> str:
        """Returns the text of an altChunk: an embedded document that Word merges in when it opens the file."""
        if content.startswith((b"PK", b"{\\rtf")):
            return office.text_of(self.converted(io.BytesIO(content), limits).blocks)
        for part in email.message_from_bytes(content).walk():
            if part.get_content_type() == "text/html" and isinstance(
                page := part.get_payload(decode=True), bytes
            ):
                content = page
        markup = text.decoded(content)
        return html.text_of(markup) if re.search(r"<\w", markup) else markup


def _word(beside: Any, name: str, content: str | None = None, *children: Any) -> Any:
    element = beside.makeelement(f"{beside.tag.rpartition('}')[0]}}}{name}")
    if content:
        element.text = re.sub("[\0-\x08\x0b-\x1f\ufffe\uffff]", " ", content)
        element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    element.extend(children)
    return element


def _paragraph(beside: Any, line: str) -> Any:
    return _word(beside, "p", None, _word(beside, "r", None, _word(beside, "t", line)))


def _value(element: Any, name: str = "val") -> str | None:
    found = () if element is None else element.attrib.items()
    return next((value for key, value in found if key.rpartition("}")[2] == name), None)


def _plain(tree: Any) -> Any:
    """Rewrites the XML to what a reader sees: symbols and drop-down choices become text, and hidden and ruby text is removed."""
    for vanish in tree.findall(".//{*}r/{*}rPr/{*}vanish"):
        if _value(vanish) not in ("0", "false", "off"):
            for hidden in vanish.getparent().getparent().iterfind("{*}t"):
                hidden.text = ""
    for ruby in list(tree.iter("{*}ruby")):
        base = "".join(each.text or "" for each in ruby.iterfind("{*}rubyBase//{*}t"))
        ruby.getparent().replace(ruby, _word(ruby, "t", base))
    for symbol in list(tree.iter("{*}sym")):
        with suppress(KeyError, ValueError):
            if _value(symbol, "font") == "Symbol":
                character = _SYMBOLS[int(_value(symbol, "char") or "", 16) & 0xFF]
                symbol.getparent().replace(symbol, _word(symbol, "t", character))
    for choices in tree.findall(".//{*}fldChar/{*}ffData/{*}ddList"):
        with suppress(IndexError, ValueError):
            number = _value(choices.find("{*}result")) or _value(choices.find("{*}default")) or 0
            chosen = _word(choices, "t", _value(choices.findall("{*}listEntry")[int(number)]))
            choices.getparent().getparent().getparent().addprevious(_word(choices, "r", None, chosen))
    return tree


def _asides(zipped: zipfile.ZipFile) -> list[str]:
    """The paragraphs of comments, headers and footers, each once."""
    trees = [
        _plain(packages.parsed(zipped.read(name)))
        for name in sorted(filter(_ASIDES.fullmatch, zipped.namelist()))
    ]
    lines = (
        "".join(
            each.text or " " * (not each.tag.endswith("}t"))
            for each in paragraph.iter("{*}t", "{*}tab", "{*}br")
        )
        for tree in trees
        for paragraph in tree.iter("{*}p")
        if paragraph.find(".//{*}p") is None or paragraph.find("{*}r/{*}t") is not None
    )
    return list(dict.fromkeys(filter(None, map(str.strip, lines))))


READER = DocxReader()
