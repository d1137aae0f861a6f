"""What calamine leaves out of ODS files: number formats, merged cells, notes, text boxes, charts' titles and margins."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from lxml import etree

from app.media.child import note_progress
from app.media.formats import packages
from app.media.formats.tables import number_formats
from app.media.formats.tables.number_formats import NumberFormat
from app.media.formats.tables.sheet import MOST_COLUMNS, Layout, logging_faults

_OFFICE, _TABLE, _STYLE, _NUMBER, _TEXT, _DRAW = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "table", "style", "datastyle", "text", "drawing")
)
_NOTE, _LINK = f"{_OFFICE}annotation", "{http://www.w3.org/1999/xlink}href"
_NUMBER_STYLES = [f"{_NUMBER}{kind}-style" for kind in ("number", "percentage", "currency", "text")]
_PARAGRAPHS = (f"{_TEXT}p", f"{_TEXT}h")
_FIELDS = {
    f"{_TEXT}{name}"
    for name in ("page-number", "page-count", "sheet-name", "date", "time", "title", "file-name")
}
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": " ", f"{_TEXT}line-break": "\n"}
_VALUE, _CELL_STYLE, _REPEATED = f"{_OFFICE}value", f"{_TABLE}style-name", f"{_TABLE}number-columns-repeated"
_DOWN, _ACROSS = f"{_TABLE}number-rows-spanned", f"{_TABLE}number-columns-spanned"
_BLOCK = 1 << 20


class _Needs(NamedTuple):
    formats: bool
    merges: bool
    notes: bool
    shapes: bool


def is_encrypted(zipped: zipfile.ZipFile) -> bool:
    manifest = "META-INF/manifest.xml"
    return manifest in zipped.namelist() and b"encryption-data" in zipped.read(manifest)


def layouts(zipped: zipfile.ZipFile) -> dict[str, Layout]:
    """Returns each sheet's layout, by the sheet's name."""
    roots = [packages.parsed(zipped.read("styles.xml"))] if "styles.xml" in zipped.namelist() else []
    with zipped.open("content.xml") as content:
        _, body = next(_parser(content, ("start",), [f"{_OFFICE}body"]))
        roots += body.getparent().iterchildren(f"{_OFFICE}automatic-styles")
    formats, margins = _formats(roots), _margins(roots)
    found: dict[str, Layout] = {}
    if any(needs := _needs(zipped, formats)) or margins:
        with logging_faults("formats and notes"), zipped.open("content.xml") as content:
            tags = [f"{_TABLE}{name}" for name in ("table", "table-column", "table-row", "shapes")]
            for event, element in _parser(content, ("start", "end"), tags):
                if event == "start":
                    if element.tag == tags[0] and element.getparent().tag == f"{_OFFICE}spreadsheet":
                        sheet = _SheetLayout(zipped, formats, needs)
                        sheet.layout.texts += margins.get(element.get(f"{_TABLE}style-name"), ())
                        found[element.get(f"{_TABLE}name")] = sheet.layout
                elif found and element.tag != tags[0]:
                    sheet.add(element)
    return found


class _SheetLayout:
    """Gathers a sheet's layout from its elements. A row, a column or a cell may stand for many equal ones."""

    def __init__(self, zipped: zipfile.ZipFile, formats: dict[str, NumberFormat], needs: _Needs) -> None:
        self.layout = Layout()
        self._zipped, self._formats, self._needs = zipped, formats, needs
        self._line, self._columns = 1, 0
        self._column_styles: dict[int, str] = {}

    def add(self, element: Any) -> None:
        if element.tag == f"{_TABLE}table-row":
            if any(self._needs):
                self._add_row(element)
        elif element.tag == f"{_TABLE}shapes":
            self._add_shapes(element)
        else:
            first, self._columns = self._columns, self._columns + int(element.get(_REPEATED, 1))
            if (style := element.get(f"{_TABLE}default-cell-style-name")) in self._formats:
                self._column_styles |= dict.fromkeys(range(first, min(self._columns, MOST_COLUMNS)), style)
        note_progress()
        element.clear()
        while (earlier := element.getprevious()) is not None:
            element.getparent().remove(earlier)

    def _add_row(self, row: Any) -> None:
        line, column, rows = self._line, 0, int(row.get(f"{_TABLE}number-rows-repeated", 1))
        self._line += rows
        row_style = row.get(f"{_TABLE}default-cell-style-name")
        for cell in row.iterchildren(etree.Element):
            end = column + int(cell.get(_REPEATED, 1))
            if self._needs.formats and cell.get(_VALUE) is not None:
                own = cell.get(_CELL_STYLE) or row_style
                for each in range(column, min(end, MOST_COLUMNS)):
                    if number_format := self._formats.get(own or self._column_styles.get(each, "")):
                        self.layout.formats.add(line, each, number_format, rows)
            if self._needs.merges and (cell.get(_DOWN) or cell.get(_ACROSS)):
                height, width = int(cell.get(_DOWN, 1)), int(cell.get(_ACROSS, 1))
                self.layout.add_merge(line, column, line + height - 1, column + width - 1)
            if self._needs.notes and (note := next(cell.iterchildren(_NOTE), None)) is not None:
                self.layout.notes[line, column] = _text(note)
            if self._needs.shapes:
                self._add_shapes(cell)
            column = end

    def _add_shapes(self, holder: Any) -> None:
        for shape in holder.iterchildren(f"{_DRAW}*"):
            self.layout.texts.append(_text(shape))
            for inner in shape.iter(f"{_DRAW}object"):
                with logging_faults("charts"):
                    name = f"{inner.get(_LINK, '').removeprefix('./').rstrip('/')}/content.xml"
                    chart = packages.parsed(self._zipped.read(name))
                    self.layout.texts += map(_text, chart.iter("{*}title", "{*}subtitle"))


def _parser(content: IO[bytes], events: tuple[str, ...], tags: list[str]) -> Iterator[tuple[str, Any]]:
    yield from etree.iterparse(content, events, tag=tags, resolve_entities=False, huge_tree=True)


def _needs(zipped: zipfile.ZipFile, formats: dict[str, NumberFormat]) -> _Needs:
    """Finds what the sheets may have besides plain cells. Searching the bytes is many times faster than parsing them."""
    styles = b"|".join(re.escape(name.encode()) for name in formats) or b"(?!)"
    signs = [rb"""style-name=["'](%s)["']""" % styles, b"-spanned=", b":annotation", b"<draw:"]
    found, overlap = [False] * len(signs), b""
    with zipped.open("content.xml") as content:
        while not all(found) and (block := content.read(_BLOCK)):
            note_progress()
            block, overlap = overlap + block, block[-256:]
            found = [
                was or re.search(sign, block) is not None for was, sign in zip(found, signs, strict=True)
            ]
    return _Needs(*found)


def _formats(roots: list[Any]) -> dict[str, NumberFormat]:
    """Returns the formats that add meaning, by the name of a cell's style."""
    numbers = {each.get(f"{_STYLE}name"): each for root in roots for each in root.iter(*_NUMBER_STYLES)}
    styles = {each.get(f"{_STYLE}name"): each for root in roots for each in root.iter(f"{_STYLE}style")}
    found = {}
    for name, style in styles.items():
        for _ in range(16):  # A style may take its format from its parent, and so on.
            if style.get(f"{_STYLE}data-style-name") is None:
                style = styles.get(style.get(f"{_STYLE}parent-style-name"), style)
        number = numbers.get(style.get(f"{_STYLE}data-style-name"))
        if number is not None and (number_format := number_formats.parsed(_code(number, numbers))):
            found[name] = number_format
    return found


def _code(number: Any, numbers: dict[str, Any]) -> str:
    """Returns a number style in Excel's notation. The style names other styles for the numbers that meet a condition."""
    sections = []
    for rule in number.iterchildren(f"{_STYLE}map"):
        if (other := numbers.get(rule.get(f"{_STYLE}apply-style-name"))) is not None:
            condition = rule.get(f"{_STYLE}condition", "").removeprefix("value()").replace("!=", "<>")
            sections.append(f"[{condition}]{_section(other)}")
    return ";".join([*sections, _section(number)])


def _section(number: Any) -> str:
    code = ""
    for part in number.iterchildren(f"{_NUMBER}*"):
        name = part.tag.removeprefix(_NUMBER)
        if name == "number":
            code += _digits(part)
        elif name in ("text", "currency-symbol"):
            literal = _literal(part.text)
            code += literal.replace("\\%", "%") if number.tag.endswith("percentage-style") else literal
        elif name != "fill-character":  # Text, a fraction, or a number with an exponent.
            return "General"
    return code


def _digits(part: Any) -> str:
    least, decimals = (
        min(int(part.get(f"{_NUMBER}min-integer-digits", 0)), 64),
        part.get(f"{_NUMBER}decimal-places"),
    )
    inserts = {
        min(int(each.get(f"{_NUMBER}position")), 64): _literal(each.text)
        for each in part.iterchildren(f"{_NUMBER}embedded-text")
    }
    if decimals is None and least <= 1 and not inserts:
        return "General"
    # Positions count the digits to the left of the decimal mark.
    places = range(max([least, 1, *(position + 1 for position in inserts)]))
    whole = "".join(("0" if at < least else "#") + inserts.get(at, "") for at in reversed(places))
    most = min(int(decimals or 0), 64)
    fraction = ("0" * min(int(part.get(f"{_NUMBER}min-decimal-places", most)), most)).ljust(most, "#")
    thousands = "," * ((len(part.get(f"{_NUMBER}display-factor", "1").partition(".")[0]) - 1) // 3)
    grouping = "#," if part.get(f"{_NUMBER}grouping") == "true" else ""
    return f"{grouping}{whole}{'.' * bool(most)}{fraction}{thousands}"


def _literal(text: str | None) -> str:
    return re.sub(r"(?s).", r"\\\g<0>", text or "")


def _margins(roots: list[Any]) -> dict[str, list[str]]:
    """Returns the texts of the printed pages' headers and footers, by the name of a sheet's style."""
    pages = {}
    for page in (page for root in roots for page in root.iter(f"{_STYLE}master-page")):
        layout = Layout()
        for margin in page.iterchildren(f"{_STYLE}*"):
            for paragraph in margin.iter(*_PARAGRAPHS) if margin.get(f"{_STYLE}display") != "false" else ():
                has_field = next(paragraph.iter(*_FIELDS), None) is not None
                layout.add_margin_text(_words(paragraph, _FIELDS), has_field=has_field)
        pages[page.get(f"{_STYLE}name")] = layout.texts
    styles = (style for root in roots for style in root.iter(f"{_STYLE}style"))
    return {
        style.get(f"{_STYLE}name"): texts
        for style in styles
        if (texts := pages.get(style.get(f"{_STYLE}master-page-name")))
    }


def _text(element: Any) -> str:
    return "\n".join(_words(paragraph, set()) for paragraph in element.iter(*_PARAGRAPHS))


def _words(element: Any, left_out: set[str]) -> str:
    inner = (
        ("" if each.tag in left_out else _SPACES.get(each.tag) or _words(each, left_out)) + (each.tail or "")
        for each in element
    )
    return (element.text or "") + "".join(inner)
