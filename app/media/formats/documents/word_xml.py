"""Word documents that are a single XML file. They are packed as a DOCX, and then read as one."""

import base64
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from app.media.formats import packages
from app.media.formats.documents import docx, office
from app.media.formats.packages import attribute

_WORD_2003 = "{http://schemas.microsoft.com/office/word/2003/wordml}"
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_NEW_NAMES = {"wordDocument": "document", "vmerge": "vMerge", "hmerge": "hMerge", "hlink": "hyperlink"}
_WRAPPERS = ("{*}sect", "{*}sub-section", "{*}pBdrGroup", "{*}annotation", "{*}content")


class WordXmlDocument(docx.DocxDocument):
    def package(self) -> BinaryIO:
        root = packages.parsed(packages.whole(self.file, self.limits))
        return _of_2003(root) if root.tag.startswith(_WORD_2003) else _of_parts(root)

    def pictures(self) -> Iterator[office.Picture]:
        yield from super().pictures()
        for number, data in enumerate(self.tree("word/document.xml").iter("{*}binData")):
            yield office.Picture(number, partial(base64.b64decode, data.text or ""))


def _of_parts(root: Any) -> io.BytesIO:
    """Word 2007 and later list the members of a DOCX."""
    members = {}
    for part in root.iterfind("{*}part"):
        tree = part.find("{*}xmlData/*")
        content = base64.b64decode(part.findtext("{*}binaryData") or "") if tree is None else tree
        members[(attribute(part, "name") or "").lstrip("/")] = content
    return packages.packed(members)


def _of_2003(root: Any) -> io.BytesIO:
    """Word 2003 has nearly the elements of a DOCX, but keeps notes, comments and headers where they belong in the text."""
    from lxml import etree

    for each in root.iter(f"{_WORD_2003}*"):
        name = each.tag.removeprefix(_WORD_2003)
        each.tag = _WORD + _NEW_NAMES.get(name, name)
        for key in [key for key in each.keys() if key.startswith(_WORD_2003)]:  # noqa: SIM118
            each.set(key.replace(_WORD_2003, _WORD), each.attrib.pop(key))
    asides = docx.element(root, "hdr")
    for each in list(
        root.find("{*}body").iter("{*}footnote", "{*}endnote", "{*}annotation", "{*}hdr", "{*}ftr")
    ):
        if attribute(each, "type") == "Word.Deletion":
            each.clear()
        elif not each.tag.endswith("}annotation") or attribute(each, "type") == "Word.Comment":
            asides.extend(list(each))
    for tree in (root, asides):
        etree.strip_tags(tree, *_WRAPPERS)
        for label in tree.findall(".//{*}p/{*}pPr/{*}listPr/{*}t"):
            number = attribute(label, "val") or ""
            marker = docx.paragraph(root, f"{number if re.search('[0-9A-Za-z][.)]|[0-9]', number) else '-'} ")
            label.getparent().getparent().addnext(marker[0])
        # Word shows a table that another program has put inside a paragraph.
        for table in tree.findall(".//{*}p/{*}tbl") + tree.findall(".//{*}p/{*}r/{*}tbl"):
            next(table.iterancestors("{*}p")).addprevious(table)
    styles = root.find("{*}styles")
    members = {"word/document.xml": root, "word/header1.xml": asides}
    return packages.packed(members | ({} if styles is None else {"word/styles.xml": styles}))


READER = office.OfficeReader(WordXmlDocument)
