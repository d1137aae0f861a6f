"""Thins the drawing on a PDF page that has too many shapes to load. Its text and images all stay.

PDFium parses a whole page at once, at about 300 bytes a shape, before it gives any of its text.
"""

import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator

import pypdfium2

_MOST_SHAPES = 200_000
# Each use of a form that is drawn many times, as in a scatter plot, costs as much as this many shapes.
_SHAPES_PER_SYMBOL = 10
_SYMBOL_USES = 1000  # A form that is used less often may be a picture, or hold text.
_BLOCK = 1 << 20
_STREAM = re.compile(rb"\d 0 obj\r\n(<<(?:(?!endobj).)*?>>)stream\r\n", re.DOTALL)
_NOT_DRAWING = re.compile(rb"/Subtype\s*/(?!Form)|/Length1|/DecodeParms")
_SHAPE = re.compile(
    rb"(?<!\S)(?>(?:(?>(?:[-+.\d]++\s++){2,6})(?:re|[mlcvy])\s++|h\s++)+)(?P<painted>(?:[fBb]\*?|[SsF])\s)?"
    rb"|(?P<form>/[^\s/]++)\s++Do\s"
)


def thinned(document: pypdfium2.PdfDocument, number: int) -> pypdfium2.PdfDocument:
    """Returns a document of that page alone, with shapes dropped if it has too many.

    PDFium copies a page without parsing it, and saves it in a regular form that the patterns above can match.
    """
    file = io.BytesIO()
    with pypdfium2.PdfDocument.new() as copy:
        copy.import_pages(document, [number - 1])
        copy.save(file)
    streams = list(_drawing_streams(file.getbuffer()))
    uses = Counter(
        shape["form"] for stream in streams for block in _blocks(stream) for shape in _SHAPE.finditer(block)
    )
    shapes = uses.pop(None, 0)
    symbols = {form for form, count in uses.items() if count > _SYMBOL_USES}
    shapes += _SHAPES_PER_SYMBOL * sum(uses[form] for form in symbols)
    if shapes > _MOST_SHAPES:
        for stream in streams:
            _thin(stream, math.ceil(shapes / _MOST_SHAPES), symbols)
    return pypdfium2.PdfDocument(file)


def _drawing_streams(content: memoryview) -> Iterator[memoryview]:
    position = 0
    while found := _STREAM.search(content, position):
        length = re.search(rb"/Length (\d+)", found[1])
        position = found.end() + (int(length[1]) if length else 0)
        if re.search(rb"/Filter\s*\[?\s*/FlateDecode", found[1]) and not _NOT_DRAWING.search(found[1]):
            yield content[found.end() : position]


def _blocks(stream: memoryview) -> Iterator[bytes]:
    """Yields the decompressed stream in blocks, each cut after a painted path where there is one."""
    unpacker, held = zlib.decompressobj(), b""
    for start in range(0, len(stream), _BLOCK):
        packed = bytes(stream[start : start + _BLOCK])
        while packed and not unpacker.eof:
            try:
                held += unpacker.decompress(packed, _BLOCK)
            except zlib.error:
                packed = b""  # PDFium, too, reads as far as it can.
                break
            packed = unpacker.unconsumed_tail
            last = re.match(rb".*\s(?:[fBb]\*?|[SsF]|Do)\s", held, re.DOTALL)
            cut = last.end() if last else len(held)
            yield held[:cut]
            held = held[cut:]
    yield held


def _thin(stream: memoryview, one_in: int, symbols: set[bytes]) -> None:
    """Keeps one shape in every `one_in`. The stream is rewritten in place and padded, so that the file's offsets stay valid."""
    seen: Counter[bytes | None] = Counter()

    def kept(shape: re.Match[bytes]) -> bytes:
        if not shape["painted"] and shape["form"] not in symbols:
            return shape[0]
        seen[shape["form"]] += 1
        return shape[0] if seen[shape["form"]] % one_in == 1 else b" "

    packer = zlib.compressobj()
    packed = b"".join(packer.compress(_SHAPE.sub(kept, block)) for block in _blocks(stream)) + packer.flush()
    if seen and len(packed) <= len(stream):
        stream[:] = packed.ljust(len(stream))
