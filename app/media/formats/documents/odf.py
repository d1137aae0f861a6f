"""What OpenDocument's texts and presentations share. What anydoc would leave out or run together is first rewritten."""

import base64
import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, BinaryIO
from urllib.parse import unquote

import anydoc

from app.media.formats import packages
from app.media.formats.documents import blocks, embedded, office, symbols
from app.media.formats.packages import attribute
from index.errors import InvalidInput

_SPACE = "urn:oasis:names:tc:opendocument:xmlns"
OFFICE, TEXT, TABLE, DRAW, PRESENTATION = (
    f"{{{_SPACE}:{name}:1.0}}" for name in ("office", "text", "table", "drawing", "presentation")
)
BLOCKS = (f"{TEXT}p", f"{TEXT}h", f"{TEXT}list", f"{TABLE}table")
_OPENOFFICE_1 = re.compile(rb'"http://openoffice\.org/2000/(\w+)"')
# Elements that anydoc knows by another name, or that it reads rightly as a section.
_NEW_NAMES = {
    f"{TEXT}{old}": f"{TEXT}{new}"
    for new, olds in {
        "section": "table-index user-index object-index numbered-paragraph",
        "list": "ordered-list unordered-list",
        "note": "footnote endnote",
        "note-body": "footnote-body endnote-body",
        "tab": "tab-stop",
    }.items()
    for old in olds.split()
}
_UNSEEN = (f"{TEXT}ruby-text", f"{TEXT}script", f"{OFFICE}binary-data", "{*}annotation")


class OdfDocument(office.ZipDocument):
    """A flat file, which is a single XML file, is read as a package with only its content."""

    def package(self) -> BinaryIO:
        if self.file.read(2) == b"PK":
            return self.file
        return packages.packed({"content.xml": packages.whole(self.file, self.limits)})

    def tree(self, name: str) -> Any:
        content = self.zipped.read(name)
        if _OPENOFFICE_1.search(content, 0, 4096):
            content = _OPENOFFICE_1.sub(rb'"%s:\1:1.0"' % _SPACE.encode(), content)
        return packages.parsed(content)

    def body(self) -> Any:
        """Returns the element that holds the paragraphs or the pages, in a tree of its own that the caller may change."""
        names = self.zipped.namelist()
        if "META-INF/manifest.xml" in names and b"encryption-data" in self.zipped.read(
            "META-INF/manifest.xml"
        ):
            raise InvalidInput(blocks.ENCRYPTED)
        root = self.tree("content.xml")
        root.tag, outer = f"{OFFICE}document-content", root.find(f"{OFFICE}body")
        body = next(
            outer.iterchildren(*(OFFICE + kind for kind in ("text", "presentation", "drawing"))), None
        )
        if body is None:  # OpenOffice 1 has no such element.
            body = outer.makeelement("body")
            body.extend(list(outer))
            outer.append(body)
        body.tag = f"{OFFICE}presentation" if self.unit else f"{OFFICE}text"
        for changes in body.findall(f"{TEXT}tracked-changes"):
            body.remove(changes)
            _remove_deleted(
                body, {attribute(each.getparent(), "id") for each in changes.iter(f"{TEXT}deletion")}
            )
        return body

    @cached_property
    def styles(self) -> Any:
        with packages.optional():
            return self.tree("styles.xml" if "styles.xml" in self.zipped.namelist() else "content.xml")
        return packages.parsed(b"<none/>")

    def converted(self, body: Any) -> anydoc.Document:
        from lxml import etree

        root = body.getroottree().getroot()
        for renamed in body.iter(*_NEW_NAMES):
            renamed.tag = _NEW_NAMES[renamed.tag]
        etree.strip_tags(body, f"{DRAW}a")
        for shown in list(body.iter(f"{DRAW}object")):
            with packages.optional():
                self._write_object(shown)
        etree.strip_elements(body, *_UNSEEN, with_tail=False)
        _write_characters(body, [self.styles, root])
        _write_controls(body)
        _write_shapes(body)
        changed = {"content.xml": root} | (
            {"styles.xml": self.styles} if "styles.xml" in self.zipped.namelist() else {}
        )
        return blocks.converted(packages.repacked(self.zipped, changed), "odp" if self.unit else "odt")

    def pictures_of(self, element: Any, number: int | None = None) -> Iterator[office.Picture]:
        for image in element.iter(f"{DRAW}image"):
            frame = image.getparent() if image.getparent().tag == f"{DRAW}frame" else image
            size = office.size_of_lengths(attribute(frame, "width"), attribute(frame, "height"))
            if data := image.findtext(f"{OFFICE}binary-data"):
                yield office.Picture(data, partial(base64.b64decode, data), size, number)
            elif not (name := _target(image)).startswith("ObjectReplacements/"):
                yield office.Picture(name, self.content(name), size, number)

    def has_pictures(self) -> bool:
        """A quick test, which saves parsing the content again."""
        names = {"content.xml", "styles.xml"}.intersection(self.zipped.namelist())
        return any(b":image" in self.zipped.read(name) for name in names)

    def objects(self) -> Iterator[embedded.Object]:
        """Yields the objects of other programs. OpenDocument's own objects are folders, whose text is read in place."""
        for name in self.zipped.namelist():
            if re.fullmatch(r"Obj[\w ]+", name):
                yield embedded.of_bytes(name, self.content(name))

    def _write_object(self, shown: Any) -> None:
        """Adds the text of an embedded chart, spreadsheet or document after its frame."""
        root = shown[0] if len(shown) and not _target(shown) else self.tree(f"{_target(shown)}/content.xml")
        found = [each for body in root.iterfind(f"{OFFICE}body") for each in body.iter(*BLOCKS)]
        if outermost := [
            each for each in found if next(each.iterancestors(*BLOCKS, shown.tag), shown) is shown
        ]:
            _add_text_box(shown, outermost)
            shown.clear(keep_tail=True)


def paragraph(beside: Any, text: str | None = None) -> Any:
    made = beside.makeelement(f"{TEXT}p")
    made.text = text
    return made


def _target(element: Any) -> str:
    return packages.resolved("", unquote(attribute(element, "href") or "").lstrip("#"))


def _add_text_box(shape: Any, content: list[Any]) -> None:
    frame, box = shape.makeelement(f"{DRAW}frame"), shape.makeelement(f"{DRAW}text-box")
    box.extend(content)
    frame.append(box)
    (shape.getparent() if shape.getparent().tag == frame.tag else shape).addnext(frame)


def _remove_deleted(body: Any, deletions: set[str | None]) -> None:
    """LibreOffice may leave deleted text in its place, between two marks."""
    from lxml import etree

    marks = (f"{TEXT}change-start", f"{TEXT}change-end")
    ended = deletions & {attribute(mark, "change-id") for mark in body.iter(marks[1])}
    inside: set[str | None] = set()
    for event, each in etree.iterwalk(body, ("start", "end")) if ended else ():
        if event == "start" and each.tag in marks:
            inside ^= ended & {attribute(each, "change-id")}
        if inside:
            setattr(each, "text" if event == "start" else "tail", None)


def _write_characters(body: Any, trees: list[Any]) -> None:
    """Removes hidden text, and writes out the characters of symbol fonts."""
    fonts, hidden = {}, set()
    for setting in (each for tree in trees for each in tree.iter("{*}text-properties")):
        style = attribute(setting.getparent(), "name")
        font = (attribute(setting, "font-name") or attribute(setting, "font-family") or "").strip("'")
        # A font that is declared twice gets a digit after its name.
        if symbols.is_symbolic(font := re.sub(r"(?<! )\d$", "", font)):
            fonts[style] = font
        if setting.get(f"{TEXT}display") == "none":
            hidden.add(style)
    for each in list(body.iter(f"{TEXT}span", f"{TEXT}p")) if fonts or hidden else ():
        if not (style := each.get(f"{TEXT}style-name")):
            continue
        if style in hidden:
            each.clear(keep_tail=True)
        elif style in fonts and each.text:
            each.text = symbols.shown(each.text, fonts[style], only_private=each.tag == f"{TEXT}p")


def _write_controls(body: Any) -> None:
    """Writes out a form's boxes and entries: Writer's own controls, and those that it keeps of a Word file."""
    forms = (each for forms in body.iter(f"{OFFICE}forms") for each in forms.iter("{*}*"))
    controls = {attribute(each, "id"): each for each in forms}
    for shown in list(body.iter(f"{DRAW}control")):
        if (control := controls.get(attribute(shown, "control"))) is not None:
            if shown.getparent().tag in (f"{TEXT}p", f"{TEXT}h", f"{TEXT}span"):
                shown.text = f" {_control_text(control)} "
            else:
                shown.append(paragraph(shown, _control_text(control)))
    for field in body.iter("{*}fieldmark", "{*}fieldmark-start"):
        settings = [(attribute(each, "name"), attribute(each, "value")) for each in field]
        if (kind := attribute(field, "type") or "").endswith("FORMCHECKBOX"):
            field.text = symbols.box(("Checkbox_Checked", "true") in settings)
        elif kind.endswith("FORMDROPDOWN") and field.tag.endswith("}fieldmark"):
            choices = (value for name, value in settings if name == "Dropdown_ListEntry")
            chosen = dict(settings).get("Dropdown_Selected")
            field.text = next((value for number, value in enumerate(choices) if str(number) == chosen), None)
    for control in body.iter("{*}content-control"):
        if attribute(control, "checkbox") == "true":
            control[:], control.text = [], symbols.box(attribute(control, "checked") == "true")


def _control_text(control: Any) -> str:
    label, kind = attribute(control, "label") or "", control.tag.rpartition("}")[2]
    if kind in ("checkbox", "radio"):
        states = (
            attribute(control, name) for name in ("current-state", "current-selected", "state", "selected")
        )
        return f"{symbols.box(next(filter(None, states), None) in ('checked', 'true'))} {label}"
    chosen = [
        attribute(each, "label") or "" for each in control if attribute(each, "current-selected") == "true"
    ]
    return "" if kind == "password" else attribute(control, "current-value") or ", ".join(chosen) or label


def _write_shapes(body: Any) -> None:
    """Moves each shape's text into a text box, and each drawing that is anchored to a page into a paragraph."""
    for description in body.iter("{*}title", "{*}desc"):
        if description.getparent().tag.startswith(DRAW):
            description.text = f" {description.text or ''} "
    for shape in list(body.iter(f"{DRAW}*")):
        if shape.tag == f"{DRAW}text-box" and shape.getparent().tag == f"{DRAW}frame":
            continue
        content = list(shape.iterchildren(*BLOCKS))
        if shape.tag != f"{DRAW}frame" and any(text.strip() for each in content for text in each.itertext()):
            _add_text_box(shape, content)
    holders = (f"{OFFICE}text", f"{TEXT}section", f"{TABLE}table-cell", f"{DRAW}text-box")
    for shape in [each for each in body.iter(f"{DRAW}frame", f"{DRAW}g") if each.getparent().tag in holders]:
        shape.addprevious(around := paragraph(shape))
        around.append(shape)
