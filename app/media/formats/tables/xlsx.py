"""What calamine leaves out of XLSX, XLSM and XLSB files: number formats, notes, text boxes, charts' titles and margins."""

import html
import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

from lxml import etree

from app.media.child import note_progress
from app.media.formats import packages
from app.media.formats.tables import number_formats, xlsb
from app.media.formats.tables.number_formats import NumberFormat
from app.media.formats.tables.sheet import Layout, logging_faults

_BLOCK = 1 << 20
_ADDRESS = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_MARGIN = re.compile(rb"(?:odd|even|first)(?:Header|Footer)(?: [^<>/]*)?>([^<]+)</")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")  # How Excel writes a control character.


class _Package:
    """A ZIP's members and their relationships. Some programs write the names in another case, or with backslashes."""

    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped = zipped
        self._names = {name.replace("\\", "/").lower(): name for name in zipped.namelist()}

    def open(self, name: str) -> IO[bytes]:
        return self._zipped.open(self._names[name.lower()])

    def read(self, name: str) -> bytes:
        with self.open(name) as member:
            return member.read()

    def parsed(self, name: str) -> Any:
        return packages.parsed(self.read(name))

    def links(self, name: str) -> dict[str, tuple[str, str]]:
        """Returns the kind and the name of each member that the member `name` refers to, by the reference's id."""
        folder, base = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{base}.rels")
        found = {}
        for each in self.parsed(listing).iter("{*}Relationship") if listing.lower() in self._names else ():
            target = posixpath.join("/", folder, each.get("Target", "").replace("\\", "/"))
            if (target := posixpath.normpath(target).lstrip("/")).lower() in self._names:
                found[each.get("Id")] = each.get("Type", "").rpartition("/")[2], target
        return found

    def related(self, name: str, *kinds: str) -> list[str]:
        return list(dict.fromkeys(target for kind, target in self.links(name).values() if kind in kinds))


def layouts(zipped: zipfile.ZipFile) -> dict[str, Layout]:
    """Returns each sheet's layout, by the sheet's name."""
    package = _Package(zipped)
    book = next(iter(package.related("", "officeDocument")), "xl/workbook.xml")
    is_binary, links = book.endswith(".bin"), package.links(book)
    formats: dict[int, NumberFormat] = {}
    people: dict[str, str] = {}
    with logging_faults("number formats"):
        for name in package.related(book, "styles"):
            formats = xlsb.formats(package.read(name)) if is_binary else _formats(package.parsed(name))
    with logging_faults("authors of comments"):
        for name in package.related(book, "person"):
            people |= {each.get("id"): each.get("displayName") for each in package.parsed(name)}
    found = {}
    for title, link in xlsb.sheets(package.read(book)) if is_binary else _sheets(package.parsed(book)):
        if link not in links:
            continue
        name, layout = links[link][1], Layout()
        found[title] = layout
        with logging_faults("text boxes"):
            for drawing in package.related(name, "drawing"):
                _add_drawing(package, drawing, layout)
        with logging_faults("notes"):
            _add_notes(package, name, people, layout)
        with logging_faults("number formats"):
            if is_binary:
                xlsb.add_sheet(package.read(name), formats, layout)
            else:
                _add_sheet(package, name, formats, layout)
    return found


def _sheets(book: Any) -> Iterator[tuple[str, str | None]]:
    """Yields each sheet's name, and the id of the reference to its member."""
    for sheet in book.iter("{*}sheet"):
        yield sheet.get("name"), next((link for name, link in sheet.items() if name.endswith("}id")), None)


def _formats(styles: Any) -> dict[int, NumberFormat]:
    codes = {
        int(each.get("numFmtId")): each.get("formatCode") for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    ids = [
        int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs//{*}xf") if not _is_spare(each)
    ]
    return number_formats.by_style(ids, codes)


def _add_sheet(package: _Package, name: str, formats: dict[int, NumberFormat], layout: Layout) -> None:
    """Finds the formatted cells and the margins. A pattern does that several times faster than an XML parser."""
    styles = b"|".join(b"%d" % style for style in formats)
    cell = re.compile(
        rb"""<(?:\w+:)?c(?=\s)(?=[^>]*?\ss=["'](%s)["'])(?:[^>]*?\sr=["']([A-Z]+)(\d+))?""" % styles
    )
    # A cell that names no style has the first style.
    needs_parser, rest = 0 in formats, b""
    with package.open(name) as member:
        while block := member.read(_BLOCK):
            note_progress()
            # A block ends before a closing tag, so that no other tag and no text is cut in two.
            block, closing, rest = (rest + block).rpartition(b"</")
            for style, letters, line in cell.findall(block) if formats and not needs_parser else ():
                if needs_parser := not letters:
                    layout.formats.clear()
                    break
                layout.formats.add(int(line), _column(letters.decode()), formats[int(style)])
            if b"Header" in block or b"Footer" in block:
                for code in _MARGIN.findall(block + closing):
                    layout.add_margin(_unescaped(html.unescape(code.decode(errors="replace"))))
    if needs_parser:
        with package.open(name) as member:
            _add_counted_cells(member, formats, layout)


def _add_counted_cells(member: IO[bytes], formats: dict[int, NumberFormat], layout: Layout) -> None:
    """Finds the formatted cells of a sheet in which a row or a cell with no address follows the one before it."""
    line = 0
    for _, row in etree.iterparse(member, tag="{*}row", resolve_entities=False, huge_tree=True):
        line, column = int(row.get("r") or line + 1), -1
        for cell in row.iterchildren("{*}c"):
            column = _position(cell.get("r"))[1] if cell.get("r") else column + 1
            if number_format := formats.get(int(cell.get("s") or 0)):
                layout.formats.add(line, column, number_format)
        note_progress()
        row.clear()


def _add_notes(package: _Package, sheet: str, people: dict[str, str], layout: Layout) -> None:
    for name in package.related(sheet, "comments"):
        if name.endswith(".bin"):
            layout.notes |= xlsb.notes(package.read(name))
            continue
        for note in package.parsed(name).iter("{*}comment"):
            runs = (run for run in note.iter("{*}t") if not run.getparent().tag.endswith("}rPh"))
            layout.notes[_position(note.get("ref"))] = _unescaped("".join(run.text or "" for run in runs))
    # Excel also saves each thread as a note, with a notice for older programs. The thread replaces that note.
    threads: dict[tuple[int, int], list[str]] = {}
    for name in package.related(sheet, "threadedComment"):
        for comment in package.parsed(name).iter("{*}threadedComment"):
            said = filter(None, (people.get(comment.get("personId")), comment.findtext("{*}text")))
            threads.setdefault(_position(comment.get("ref")), []).append(": ".join(said))
    layout.notes |= {position: "\n".join(thread) for position, thread in threads.items()}


def _add_drawing(package: _Package, drawing: str, layout: Layout) -> None:
    inner = package.related(drawing, "chart", "chartEx", "diagramData")
    shapes = [name for chart in inner for name in package.related(chart, "chartUserShapes")]
    for name in (drawing, *inner, *shapes):
        for body in package.parsed(name).iter("{*}txBody", "{*}rich", "{*}t", "{*}title"):
            if _is_spare(body):
                continue
            if body.tag.endswith("}title"):  # A title that is taken from a cell.
                layout.texts += [each.text or "" for each in body.iterfind("{*}tx//{*}v")]
            else:
                layout.texts.append("\n".join(map(_paragraph, body.iterchildren("{*}p"))))


def _paragraph(paragraph: Any) -> str:
    runs = paragraph.iter("{*}t", "{*}br")
    return "".join("\n" if run.tag.endswith("}br") else run.text or "" for run in runs)


def _is_spare(element: Any) -> bool:
    """Whether an element is only a stand-in, for programs that cannot show the element before it."""
    return next(element.iterancestors("{*}Fallback"), None) is not None


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)) if code[1] < "D800" else "", text)


def _position(address: str) -> tuple[int, int]:
    if not (found := _ADDRESS.match(address)):
        raise ValueError(f"{address!r} is not the address of a cell")
    return int(found[2]), _column(found[1])


@lru_cache(1 << 14)
def _column(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**place for place, letter in enumerate(reversed(letters))) - 1
