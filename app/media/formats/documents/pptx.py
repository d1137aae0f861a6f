"""PowerPoint's presentations, with their notes, comments, headers and footers."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from app.media.formats import packages
from app.media.formats.documents import blocks, embedded, office, ooxml, symbols

_PRESENTATION = "ppt/presentation.xml"
_SEPARATOR = """<p:sp xmlns:p="{p}" xmlns:a="{a}"><p:nvSpPr><p:cNvPr id="0" name=""/><p:cNvSpPr/><p:nvPr/>
</p:nvSpPr><p:spPr/><p:txBody><a:bodyPr/><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"""
_MARGINS = ("hdr", "ftr", "dt")  # The kinds of placeholder for a header, a footer and a date.


class PptxDocument(ooxml.OoxmlDocument):
    noun, unit = "presentation", "slide"

    @cached_property
    def _slides(self) -> list[str]:
        targets = packages.relationships(self.zipped, _PRESENTATION)
        listed = self.tree(_PRESENTATION).iterfind("{*}sldIdLst/{*}sldId")
        return [targets[next(value for key, value in each.items() if key.endswith("}id"))] for each in listed]

    def texts(self) -> list[str]:
        if not self._slides:
            return []
        trees = {name: _prepared(self.tree(name)) for name in self._slides}
        comments = {name: b"" for name in self.zipped.namelist() if name.startswith("ppt/comments/")}
        slides = blocks.slides(blocks.converted(packages.repacked(self.zipped, trees | comments), "pptx"))
        seen, visited = set[str](), set[str]()
        for number, name in enumerate(self._slides[: len(slides)]):
            extras: list[str] = []
            with packages.optional():
                extras += blocks.unseen(self._running_text(name, trees[name], visited), seen)
            with packages.optional():
                extras += self._comments(name)
            slides[number] = blocks.joined([slides[number], *extras])
        return slides

    def pictures(self) -> Iterator[office.Picture]:
        for number, name in enumerate(self._slides, 1):
            yield from self.pictures_of(name, number)

    def objects(self) -> Iterator[embedded.Object]:
        for name in self._slides if self.has_objects() else ():
            yield from self.objects_of(name)

    def _comments(self, slide: str) -> Iterator[str]:
        """PowerPoint writes a comment as plain text, or since 2020 as paragraphs, with its replies."""
        for tree in map(self.tree, self.related(slide, "comments")):
            yield from (comment.text or "" for comment in tree.iterfind("{*}cm/{*}text"))
            for comment in tree.iterfind("{*}cm"):
                for body in comment.findall("{*}txBody") + comment.findall("{*}replyLst//{*}txBody"):
                    yield from ooxml.paragraphs(body)

    def _running_text(self, name: str, tree: Any, visited: set[str]) -> Iterator[str]:
        """Yields the headers and footers of a slide and its notes, and the fixed text of its layout and its master."""
        is_template = not tree.tag.endswith(("}sld", "}notes"))
        for shape in tree.iter("{*}sp"):
            placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
            is_margin = placeholder is not None and placeholder.get("type") in _MARGINS
            if placeholder is None if is_template else is_margin:
                yield from ooxml.paragraphs(shape)
        kinds = ("slideMaster",) if is_template else ("notesSlide", "slideLayout")
        for other in self.related(name, *kinds):
            if other not in visited:
                visited.add(other)
                yield from self._running_text(other, self.tree(other), visited)


def _prepared(slide: Any) -> Any:
    """Writes out the characters of symbol fonts, and puts a separator first."""
    for font in slide.iter("{*}sym", "{*}latin"):
        if symbols.is_symbolic(name := font.get("typeface")):
            for each in font.getparent().getparent().iterchildren("{*}t"):
                each.text = symbols.shown(each.text or "", name, only_private=font.tag.endswith("}sym"))
    space = slide.tag[1:].partition("}")[0]
    shape = _SEPARATOR.format(p=space, a=space.replace("presentationml", "drawingml"), text=blocks.SEPARATOR)
    slide.find(".//{*}spTree").insert(0, packages.parsed(shape.encode()))
    return slide


READER = office.OfficeReader(PptxDocument)
