"""Word files. What anydoc would leave out or run together is first rewritten as ordinary text."""

import email
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from app.media import text
from app.media.formats import packages
from app.media.formats.documents import blocks, embedded, html, office, ooxml, rtf, symbols
from app.media.formats.packages import attribute

_TEXTS = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
_ASIDES = re.compile(r"word/(comments|header|footer)\d*\.xml")


class DocxDocument(ooxml.OoxmlDocument):
    def texts(self) -> list[str]:
        trees = {name: self._shown(name) for name in self._names(_TEXTS)}
        asides = []
        for name in self._names(_ASIDES):
            with packages.optional():
                asides += _outermost(self._shown(name))
        for body, *others in filter(None, (tree.findall("{*}body") for tree in trees.values())):
            more = [block for other in others for block in other]  # Some programs write several bodies.
            body.extend([*more, paragraph(body, blocks.SEPARATOR), *asides])
        content = packages.repacked(self.zipped, trees | dict.fromkeys(self._names(_ASIDES), b""))
        return [blocks.with_asides(blocks.converted(content, "docx"))]

    def pictures(self) -> Iterator[office.Picture]:
        for name in self._names(_TEXTS) + self._names(_ASIDES):
            yield from self.pictures_of(name)

    def objects(self) -> Iterator[embedded.Object]:
        for name in self._names(_TEXTS) if self.has_objects() else ():
            yield from self.objects_of(name)

    def _names(self, pattern: re.Pattern[str]) -> list[str]:
        return sorted(filter(pattern.fullmatch, self.zipped.namelist()))

    def _shown(self, name: str) -> Any:
        """Returns a member's XML, rewritten to what a reader sees."""
        tree = self.tree(name)
        for rewrite in (_remove_unseen, _write_characters, _write_fields, _write_controls, _write_drawings):
            rewrite(tree)
        for chunk in list(tree.iter("{*}altChunk")):
            target = packages.relationships(self.zipped, name)[attribute(chunk, "id") or ""]
            for each in self._chunk_text(self.content(target)()).split("\n\n"):
                chunk.addprevious(paragraph(chunk, each))
        return tree

    def _chunk_text(self, content: bytes) -> str:
        """Returns the text of an altChunk: an embedded document that Word merges in when it opens the file."""
        if content.startswith(b"PK"):
            return DocxDocument(io.BytesIO(content), self.limits).texts()[0]
        if content.startswith(b"{\\rtf"):
            return rtf.text_of(content)
        for part in email.message_from_bytes(content).walk():
            if part.get_content_type() == "text/html" and isinstance(
                page := part.get_payload(decode=True), bytes
            ):
                content = page
        markup = text.decoded(content)
        return html.text_of(markup) if re.search(r"<\w", markup) else text.normalised(markup)


def element(beside: Any, name: str, content: str | None = None, *children: Any) -> Any:
    """Makes an element in the namespace of `beside`."""
    made = beside.makeelement(f"{beside.tag.rpartition('}')[0]}}}{name}")
    if content:
        made.text = re.sub("[\0-\x08\x0b-\x1f\ufffe\uffff]", " ", content)
        made.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    made.extend(children)
    return made


def paragraph(beside: Any, lines: str) -> Any:
    pieces = [
        each for line in lines.split("\n") for each in (element(beside, "br"), element(beside, "t", line))
    ]
    return element(beside, "p", None, element(beside, "r", None, *pieces[1:]))


def _outermost(tree: Any) -> list[Any]:
    """Returns the paragraphs and tables of a header or a footer, or of each comment."""
    return [block for comment in tree.findall("{*}comment") or [tree] for block in comment]


def _is_on(setting: Any) -> bool:
    return setting is not None and attribute(setting, "val") not in ("0", "false", "off")


def _replace(old: Any, content: str) -> None:
    old.getparent().replace(old, element(old, "t", content))


def _remove_unseen(tree: Any) -> None:
    for vanish in list(tree.iter("{*}vanish")):
        if _is_on(vanish) and (run := vanish.getparent().getparent()).tag.endswith("}r"):
            for hidden in list(run.iterchildren("{*}t", "{*}sym", "{*}noBreakHyphen")):
                run.remove(hidden)
    for ruby in list(tree.iter("{*}ruby")):
        _replace(ruby, "".join(each.text or "" for each in ruby.iterfind("{*}rubyBase//{*}t")))


def _write_characters(tree: Any) -> None:
    for fonts in tree.iter("{*}rFonts"):
        if any(map(symbols.is_symbolic, fonts.values())):
            for each in fonts.getparent().getparent().iterchildren("{*}t"):
                each.text = symbols.shown(
                    each.text or "", attribute(fonts, "ascii") or attribute(fonts, "hAnsi")
                )
    for hyphen in list(tree.iter("{*}noBreakHyphen")):
        _replace(hyphen, "-")
    for symbol in list(tree.iter("{*}sym")):
        with suppress(ValueError):
            _replace(
                symbol, symbols.of_code(int(attribute(symbol, "char") or "", 16), attribute(symbol, "font"))
            )


def _write_fields(tree: Any) -> None:
    """Writes out the fields for which Word stores no result: a form's boxes and lists, symbols and buttons."""
    fields: list[tuple[Any, list[str]]] = []  # Each open field's first mark, and its instruction.
    for mark in list(tree.iter("{*}fldChar", "{*}instrText")):
        kind = attribute(mark, "fldCharType")
        if kind == "begin":
            fields.append((mark, []))
        elif fields and kind is None:
            fields[-1][1].append(mark.text or "")
        elif fields and kind == "separate":
            fields[-1][1].insert(0, "\0")  # No instruction begins so, and the stored result is read instead.
        elif fields:
            first, instruction = fields.pop()
            if shown := _form_value(first) or symbols.of_field("".join(instruction)):
                first.addprevious(element(first, "t", shown))


def _form_value(mark: Any) -> str | None:
    if (box := mark.find("{*}ffData/{*}checkBox")) is not None:
        state = box.find("{*}checked")
        return symbols.box(_is_on(box.find("{*}default") if state is None else state))
    if (choices := mark.find("{*}ffData/{*}ddList")) is not None:
        with suppress(IndexError, ValueError):
            number = attribute(choices.find("{*}result"), "val") or attribute(
                choices.find("{*}default"), "val"
            )
            return attribute(choices.findall("{*}listEntry")[int(number or 0)], "val")
    return None


def _write_controls(tree: Any) -> None:
    """Writes a content control's box, and unwraps the controls around a table's rows, which anydoc would skip."""
    for control in list(tree.iter("{*}sdt", "{*}customXml")):
        if (box := control.find("{*}sdtPr/{*}checkbox")) is not None:
            if (glyph := control.find("{*}sdtContent//{*}t")) is not None:
                label = glyph.text.lstrip("☐☑☒") if len(glyph.text or "") > 1 else ""
                glyph.text = symbols.box(_is_on(box.find("{*}checked"))) + label
        elif control.getparent().tag.endswith("}tbl"):
            for row in [*control.iterfind("{*}sdtContent/*"), *control.iterchildren("{*}tr", "{*}sdt")]:
                control.addprevious(row)


def _write_drawings(tree: Any) -> None:
    """Adds the text of WordArt, and of drawings that were pasted from other programs, after their paragraph."""
    for words in list(tree.iter("{*}textpath", "{*}txBody")):
        around = next(words.iterancestors("{*}p"), None)
        lines = words.get("string") or "\n".join(ooxml.paragraphs(words))
        if lines and around is not None and not _is_second_copy(words):
            around.append(paragraph(around, f"\n{lines}\n")[0])


def _is_second_copy(words: Any) -> bool:
    """Whether the text is in a drawing's form for older programs, and the newer form has a text box."""
    older = next(words.iterancestors("{*}Fallback"), None)
    return older is not None and older.getparent().find("{*}Choice//{*}t") is not None


READER = office.OfficeReader(DocxDocument)
