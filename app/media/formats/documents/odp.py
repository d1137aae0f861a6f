"""OpenDocument presentations, with their notes, comments, headers and footers. A drawing's pages are read as slides."""

from collections.abc import Iterator
from typing import Any

from app.media.formats.documents import blocks, odf, office
from app.media.formats.documents.odf import DRAW, PRESENTATION, TEXT
from app.media.formats.packages import attribute

_MARGINS = ("header", "footer", "date-time")
_SPACES = {f"{TEXT}s": " ", f"{TEXT}tab": " ", f"{TEXT}line-break": "\n"}
_FIELDS = (f"{TEXT}page-number", f"{TEXT}page-count", f"{TEXT}date", f"{TEXT}time")


class OdpDocument(odf.OdfDocument):
    noun, unit = "presentation", "slide"

    def texts(self) -> list[str]:
        body, seen, extras = self.body(), set[str](), []
        declared = {
            attribute(each, "name"): each.text or "" for each in body.iterchildren(f"{PRESENTATION}*")
        }
        masters = {attribute(each, "name"): each for each in self.styles.iter("{*}master-page")}
        for page in body.iterfind(f"{DRAW}page"):
            running = _margins(page, declared)
            if (master := masters.pop(attribute(page, "master-page-name"), None)) is not None:
                running += _fixed_text(master)
            comments = [text for comment in page.iter("{*}annotation") for text in _paragraphs(comment)]
            extras.append([*blocks.unseen(running, seen), *comments])
            page.insert(0, _separator(page))
        slides = blocks.slides(self.converted(body))
        return [blocks.joined([slide, *more]) for slide, more in zip(slides, extras, strict=False)]

    def pictures(self) -> Iterator[office.Picture]:
        for number, page in enumerate(self.body().iterfind(f"{DRAW}page") if self.has_pictures() else (), 1):
            yield from self.pictures_of(page, number)


def _separator(page: Any) -> Any:
    """It is marked as a title, because anydoc puts a slide's titles first."""
    frame = page.makeelement(f"{DRAW}frame", {f"{PRESENTATION}class": "title"})
    frame.append(page.makeelement(f"{DRAW}text-box"))
    frame[0].append(odf.paragraph(page, blocks.SEPARATOR))
    return frame


def _margins(page: Any, declared: dict[str | None, str]) -> list[str]:
    """Returns the headers and footers of a slide and its notes. Most are declared once, and used by name."""
    pages = [page, *page.iterfind(f"{PRESENTATION}notes")]
    names = (each.get(f"{PRESENTATION}use-{kind}-name") for each in pages for kind in _MARGINS)
    frames = (frame for frame in page if frame.get(f"{PRESENTATION}class") in _MARGINS)
    return [
        *(declared.get(name, "") for name in names if name),
        *(t for frame in frames for t in _paragraphs(frame)),
    ]


def _fixed_text(master: Any) -> list[str]:
    """Returns the text that a master puts on its slides, without its placeholders' prompts."""
    shapes = (
        each
        for each in master.iterchildren(f"{DRAW}*")
        if each.get(f"{PRESENTATION}class") in (None, *_MARGINS)
    )
    return [text for shape in shapes for text in _paragraphs(shape)]


def _paragraphs(element: Any) -> Iterator[str]:
    return map(_text, element.iter(f"{TEXT}p", f"{TEXT}h"))


def _text(element: Any) -> str:
    if element.tag in _FIELDS:
        return ""
    inner = "".join(_text(child) + (child.tail or "") for child in element)
    return _SPACES.get(element.tag) or (element.text or "") + inner


READER = office.OfficeReader(OdpDocument)
