"""Still pictures, and the pages of a TIFF."""

import io
import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image, TiffImagePlugin

from app.media.child import allow_memory
from app.media.formats import known
from app.media.formats.detection import expect
from app.media.formats.photo_tags import date_and_facts
from app.media.pixels import WORKING_PIXELS, upright
from app.media.reader import Decoder, EmptyDecoder, Facts, Reader, Section
from app.runtime.blobs import Blob, checked, raise_read_fault
from app.runtime.limits import Limits
from index.errors import CrossfindError, InvalidInput, TooLarge
from index.records.types import Span

Image.MAX_IMAGE_PIXELS = None  # `_header` checks crossfind's own limit instead, with a better message.
_MOST_BYTES_A_PIXEL = 16
_JPEG_END = b"\xff\xd9"
_PNG_TAG_CHUNKS = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")
_PNG_HEADER_BYTES, _MOST_TAG_BYTES = 33, 16 << 20

_BLOCK = 1 << 20


class ImageReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        with _file(path) as (file, name):
            image = _header(file, name, limits)
            if name == "PNG":
                with suppress(Exception):  # Damage among the tags must not fail the picture.
                    image.info = _png_tags(file) | image.info
            taken_at, about = date_and_facts(image)
        return Facts(media_type, taken_at, "image", _page_count(path, limits), about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        count = _page_count(path, limits)
        for page in range(1, count + 1):
            yield Section("image", span={"page": page} if count > 1 else None)

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _ImageDecoder(path, limits, WORKING_PIXELS)

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        return _ImageDecoder(path, limits, pixels).picture({"page": page})


class _ImageDecoder(EmptyDecoder):
    """Decodes a picture or a page. Between calls it keeps no pixels, only the offsets of a TIFF's pages."""

    def __init__(self, blob: Blob, limits: Limits, pixels: int) -> None:
        self._blob, self._limits, self._pixels = blob, limits, pixels
        self._directories: TiffDirectories | None = None

    def picture(self, span: Span | None) -> Image.Image:
        page = int(span["page"]) if span else 1
        with _file(self._blob) as (file, name):
            if name == "TIFF" and page != 1:
                self._directories = self._directories or TiffDirectories(file)
                image = _header(self._directories.view(file, page), name, self._limits, f"Page {page}")
            else:
                image = _header(file, name, self._limits)
                image.seek(page - 1)
            if isinstance(image, TiffImagePlugin.TiffImageFile) and image.use_load_libtiff:
                _read_through(file, image.tag_v2)
                raise_read_fault(file)
            allow_memory(_MOST_BYTES_A_PIXEL * image.width * image.height)
            try:
                return upright(image, self._pixels)
            except OSError as error:
                is_short = name == "JPEG" and "truncated" in str(error)
                if not (whole := _with_end_marker(file, name, self._limits) if is_short else None):
                    raise
            return upright(whole, self._pixels)


def decode(blob: Blob, limits: Limits, pixels: int = WORKING_PIXELS) -> Image.Image:
    """The first frame, shrunk to at most `pixels`."""
    if expect(blob, "image") is known.RAW:
        from app.media.formats import raw

        return raw.decode(blob, limits, pixels)
    return _ImageDecoder(blob, limits, pixels).picture(None)


@contextmanager
def _file(blob: Blob) -> Iterator[tuple[BinaryIO, str]]:
    """The open file, and Pillow's name for its format."""
    media_type = expect(blob, "image").type
    name = {"image/heic": "HEIF"}.get(media_type, media_type.removeprefix("image/").upper())
    if name == "HEIF":
        import pi_heif

        pi_heif.register_heif_opener()
    with checked(blob) as file:
        try:
            yield file, name
        except (CrossfindError, MemoryError):
            raise
        except Exception as error:  # Pillow's decoders raise many kinds.
            cause = re.sub(r" <.*>", "", str(error)).strip()
            raise InvalidInput(f"The {name} image is damaged or cut off: {cause}.") from error


def _header(file: Any, name: str, limits: Limits, subject: str = "The image") -> Image.Image:
    image = Image.open(file, formats=[name])
    if image.width * image.height > limits.image_pixels:
        raise TooLarge(f"{subject} has {image.width} x {image.height} pixels, {limits.over('image_pixels')}.")
    return image


def _png_tags(file: BinaryIO) -> dict[Any, Any]:
    """Returns the `info` of a PNG's chunks of text and EXIF, which may come after the pixels.

    Pillow would decode the pixels to reach those chunks, so it is given a PNG of one pixel with the chunks moved in front.
    """
    position, chunks = file.seek(8), bytearray()
    while len(start := file.read(8)) == 8 and start[4:] != b"IEND":
        size = int.from_bytes(start[:4]) + 4  # With its checksum.
        if start[4:] in _PNG_TAG_CHUNKS and len(chunks) + size <= _MOST_TAG_BYTES:
            chunks += start + file.read(size)
        position = file.seek(position + 8 + size)
    if not chunks:
        return {}
    Image.new("1", (1, 1)).save(pixel := io.BytesIO(), "PNG")
    header, pixels = pixel.getvalue()[:_PNG_HEADER_BYTES], pixel.getvalue()[_PNG_HEADER_BYTES:]
    info = Image.open(io.BytesIO(header + chunks + pixels), formats=["PNG"]).info
    # ImageMagick and GIMP write a profile as text: its name, its length, and then its bytes in hexadecimal.
    for profile, name in (("exif", "exif"), ("APP1", "exif"), ("xmp", "xmp")):
        with suppress(KeyError, ValueError):
            lines = info[f"Raw profile type {profile}"].split("\n")
            info.setdefault(name, bytes.fromhex("".join(lines[3:])))
    return info


def _page_count(path: Path, limits: Limits) -> int:
    """Returns a TIFF's number of pages, and 1 for other formats, whose further frames are animation or previews."""
    with _file(path) as (file, name):
        image = _header(file, name, limits)
        if not isinstance(image, TiffImagePlugin.TiffImageFile):
            return 1
        if (count := len(TiffDirectories(file))) > limits.pdf_pages:
            raise TooLarge(f"The TIFF has {count} pages, {limits.over('pdf_pages')}.")
        return image.n_frames  # Slower, but it checks each page's tags.


def _with_end_marker(file: BinaryIO, name: str, limits: Limits) -> Image.Image | None:
    """Opens a JPEG that lacks only its end marker.

    Returns None if picture data is missing too. The picture is complete if two different paddings after the file's end decode
    to the same pixels.
    """
    file.seek(0)
    content, glances = file.read(), []
    for padding in (b"\0", b"\x5a"):
        glance = _header(io.BytesIO(content + padding * 256 + _JPEG_END), name, limits)
        # A progressive JPEG is compared at full size, because its later scans hold only fine detail.
        if not glance.info.get("progressive"):
            glance.draft(None, (1, 1))
        glances.append(zlib.crc32(glance.tobytes()))
    return _header(io.BytesIO(content + _JPEG_END), name, limits) if glances[0] == glances[1] else None


READER = ImageReader()


class TiffDirectories:
    """The offsets of each page's directory of tags.

    They give direct access to any page. Pillow and libtiff would each walk through all the pages to reach one.
    """

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        start = file.read(8)
        order, is_big = "<" if start[:2] == b"II" else ">", b"+" in start[2:4]
        self._start = start[: 8 if is_big else 4]
        self._pointer = struct.Struct(order + ("Q" if is_big else "I"))
        count, tag_bytes = struct.Struct(order + ("Q" if is_big else "H")), 20 if is_big else 12
        # Maps a directory's offset to the offset of its pointer to the next directory.
        ends: dict[int, int] = {}
        end = len(self._start)
        with suppress(struct.error, OSError, OverflowError, ValueError):  # Pillow reports the damage.
            while (offset := _number(file, end, self._pointer)) and offset not in ends:
                ends[offset] = 0
                ends[offset] = end = offset + count.size + tag_bytes * _number(file, offset, count)
        self._pages = list(ends.items())

    def __len__(self) -> int:
        return len(self._pages)

    def view(self, file: BinaryIO, page: int) -> "TiffPageView":
        if not 1 <= page <= len(self):
            raise EOFError("attempt to seek outside sequence")
        offset, end = self._pages[page - 1]
        return TiffPageView(
            file, self._start + self._pointer.pack(offset), slice(end, end + self._pointer.size)
        )


class TiffPageView:
    """A view of the file whose header is changed to point to one page as the first."""

    def __init__(self, file: BinaryIO, header: bytes, next_pointer: slice) -> None:
        self._file, self._header = file, header
        self.seek, self.tell, self.close = file.seek, file.tell, file.close
        self._next_pointer = next_pointer

    def getvalue(self) -> mmap.mmap:
        """Returns a copy-on-write mapping of the file, in which the page is also the last. Pillow hands it to libtiff."""
        try:
            mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)
        except io.UnsupportedOperation:
            self._file.seek(0)
            content = self._file.read()
            mapping = mmap.mmap(-1, len(content))
            mapping.write(content)
        except OSError as error:  # The file is not to blame.
            raise MemoryError(f"A TIFF cannot be mapped: {error}") from error
        mapping[self._next_pointer] = bytes(len(mapping[self._next_pointer]))
        mapping[: len(self._header)] = self._header
        return mapping

    def read(self, size: int = -1) -> bytes:
        header = self._header[self.tell() :]
        data = self._file.read(size)
        return header[: len(data)] + data[len(header) :] if header else data


def _read_through(file: BinaryIO, tags: Any) -> None:
    """Reads a page's data once, so that a failing disk raises OSError. In libtiff's mapping it would be a fatal signal."""
    names = ExifTags.Base
    offsets = tags.get(names.StripOffsets) or tags.get(names.TileOffsets) or ()
    sizes = tags.get(names.StripByteCounts) or tags.get(names.TileByteCounts) or ()
    position = 0
    for offset, size in sorted(zip(offsets, sizes, strict=False)):
        position = file.seek(max(position, offset))
        while position < offset + size and (block := file.read(min(_BLOCK, offset + size - position))):
            position += len(block)


def _number(file: BinaryIO, offset: int, layout: struct.Struct) -> int:
    file.seek(offset)
    return int(layout.unpack(file.read(layout.size))[0])
