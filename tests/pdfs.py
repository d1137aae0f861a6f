"""Makes PDFs whose text is placed, and drawn in any order."""

import textwrap
import zlib

from app.media import formats
from app.runtime.limits import Limits

_FONTS = {"F": b"Helvetica", "B": b"Helvetica-Bold", "C": b"Courier"}
_HEIGHT = 792


def text(x, y, words, size=10, font="F"):
    """The operators for one line. `y` is its baseline, counted from the top."""
    codes = words if isinstance(words, bytes) else words.encode("cp1252")
    return b"BT /%s %g Tf %g %g Td <%s> Tj ET\n" % (font.encode(), size, x, _HEIGHT - y, codes.hex().encode())


def amount(right, y, number):
    """A number that ends at `right`."""
    return text(right - sum(5.56 if each.isdigit() else 2.78 for each in number), y, number)


def lines(x, y, words, letters=48, **style):
    """A wrapped paragraph, as a list of lines."""
    return [text(x, y + 12 * at, line, **style) for at, line in enumerate(textwrap.wrap(words, letters))]


def rule(x0, y0, x1, y1):
    return b"%g %g m %g %g l S\n" % (x0, _HEIGHT - y0, x1, _HEIGHT - y1)


def rectangle(left, top, right, bottom):
    return b"/Rect[%g %g %g %g]" % (left, _HEIGHT - bottom, right, _HEIGHT - top)


def stream(content, keys=b""):
    packed = zlib.compress(content)
    return b"<</Length %d/Filter/FlateDecode%s>>stream\n%s\nendstream" % (len(packed), keys, packed)


def mapped_font(characters, table):
    """A font whose codes stand for `characters`, and the stream of its map, which must become the object `table`."""
    pairs = b"".join(
        b"<%02x> <%s>\n" % (code, each.encode("utf-16-be").hex().encode())
        for code, each in characters.items()
    )
    cmap = b"begincmap 1 begincodespacerange <00> <ff> endcodespacerange %d beginbfchar\n%sendbfchar endcmap"
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Courier/ToUnicode %d 0 R>>" % table
    return font, stream(cmap % (len(characters), pairs))


def document(*pages, objects=(), catalog=b"", page=b"", font=None):
    """Each page is a list of operators. `objects` are numbered from 3. `font` becomes the font X."""
    fonts = b"".join(
        b"/%s<</Type/Font/Subtype/Type1/BaseFont/%s/Encoding/WinAnsiEncoding>>" % (name.encode(), base)
        for name, base in _FONTS.items()
    )
    fonts += b"/X%s" % font if font else b""
    made, kids = [b"<</Type/Catalog/Pages 2 0 R%s>>" % catalog, b"", *objects], b""
    for operators in pages:
        made.append(stream(b"".join(operators)))
        keys = b"/MediaBox[0 0 612 %d]/Resources<</Font<<%s>>>>/Contents %d 0 R" % (_HEIGHT, fonts, len(made))
        made.append(b"<</Type/Page/Parent 2 0 R%s%s>>" % (keys, page))
        kids += b"%d 0 R " % len(made)
    made[1] = b"<</Type/Pages/Kids[%s]/Count %d>>" % (kids, len(pages))
    return of_objects(made)


def of_objects(objects, trailer=b""):
    """The first object is the catalog."""
    body, places = b"%PDF-1.7\n", b""
    for number, content in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    size = len(objects) + 1
    table = b"xref\n0 %d\n0000000000 65535 f \n%s" % (size, places)
    return (
        body
        + table
        + b"trailer<</Size %d/Root 1 0 R%s>>\nstartxref\n%d\n%%%%EOF" % (size, trailer, len(body))
    )


def sections(folder, content):
    (path := folder / "a.pdf").write_bytes(content)
    return list(formats.sections(path, "application/pdf", Limits()))


def read(folder, *pages, **options):
    """The text of each page."""
    return [section.text for section in sections(folder, document(*pages, **options))]
