"""Text files, in the encodings that people save them in."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, filterfalse

from app.runtime.blobs import Blob, opened, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge, Unsupported

# The encodings that may be detected. chardet also knows mainframes' code pages and many of DOS's, and would mistake short
# Western texts for those.
_ENCODINGS = re.findall(
    r"\S+",
    """ascii utf-8 utf-8-sig utf-16 utf-16-be utf-16-le utf-32 utf-32-be utf-32-le big5hkscs cp932 cp949
    euc_jis_2004 gb18030 iso2022_jp_2 cp874 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258
    koi8-r koi8-u iso8859-2 iso8859-5 iso8859-7 iso8859-15 iso8859-6 iso8859-8 tis-620 shift_jis_2004 mac-roman cp850 cp866""",
)
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What a text does not have. Long runs of zeros are not counted, because a crash leaves them in a log.
_BINARY = re.compile("[\x01-\x06\x0e-\x19\x1c-\x1f\ufffd]|(?<!\0)\0{1,3}(?!\0)")
_NOT_TEXT = "It is not text, nor a document, archive, image, sound or video of a kind that crossfind reads."
_BLOCK = 1 << 18


class TextFile:
    """A text file in a detected encoding. The constructor reads the whole file, so that any fault is raised there."""

    def __init__(self, blob: Blob, limits: Limits) -> None:
        self._blob = blob
        check_start(blob)
        if size_of(blob) > limits.json_bytes:
            raise TooLarge(f"It has {size_of(blob):,} bytes of text, {limits.over('json_bytes')}.")
        with opened(blob) as file:
            # A long table is never held in memory. Leading blocks of ASCII read the same in every encoding.
            blocks = iter(partial(file.read, _BLOCK), b"")
            first = next(blocks, b"")
            self._encoding = _encoding_of_text(
                next(filterfalse(bytes.isascii, chain([first], blocks)), first)
            )
        is_empty, self.line_count = True, 1
        for block in self.blocks():
            is_empty = is_empty and block.isspace()
            self.line_count += block.count("\n")
            self.ends_with_newline = block.endswith("\n")
        if is_empty:
            raise Unsupported("The file is empty.")

    def blocks(self) -> Iterator[str]:
        """Yields blocks of whole lines, with Unix line ends, and with no byte-order mark or NUL."""
        with opened(self._blob) as file, io.TextIOWrapper(file, self._encoding) as text:
            try:
                while block := text.read(_BLOCK) + text.readline():
                    if block := normalised(block).removesuffix("\x1a"):
                        yield block
            except UnicodeDecodeError as error:
                position = file.tell() - len(error.object) + error.start
                raise InvalidInput(
                    f"The {self._encoding.upper()} text is damaged or cut off at byte {position}."
                ) from error


def check_start(blob: Blob) -> None:
    """Raises if the file's first bytes show that it is not text, as `TextFile` would."""
    with opened(blob) as file:
        if b"\0" in (head := file.read(_BLOCK)):
            _encoding_of_text(head)


def read_text(blob: Blob, limits: Limits) -> str:
    return "".join(TextFile(blob, limits).blocks())


def normalised(text: str) -> str:
    """Returns the text with Unix line ends and composed letters, and without NULs or a terminal's colour codes."""
    text = re.sub("\0+", " ", text.lstrip("\ufeff").rstrip("\0")) if "\0" in text else text.lstrip("\ufeff")
    return unicodedata.normalize("NFC", _COLOURS.sub("", text.replace("\r\n", "\n").replace("\r", "\n")))


def decoded(content: bytes) -> str:
    """Decodes a text inside another file. Bad bytes are replaced, so that they do not make the whole file fail."""
    return content.decode(encoding_of(content), "replace") if content else ""


def encoding_of(content: bytes, among: Sequence[str] = _ENCODINGS) -> str:
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) or 1, prefer_superset=True, include_encodings=among
    )
    # Pages that declare Shift JIS are written in Windows' wider form of it.
    return (found["encoding"] or "utf-8").replace("SHIFT_JIS", "cp932")


def _encoding_of_text(content: bytes) -> str:
    """Returns the encoding. Raises if the content is not text, which a file with no known signature need not be."""
    encoding = encoding_of(content)
    start = content.decode(encoding, "replace")
    length = len(start) - start.count("\0")
    is_mostly_zeros = 4 * length < len(start) - 4096 * ("\n" in start)
    if is_mostly_zeros or len(_BINARY.findall(start)) > 1 + length / 100:
        raise Unsupported(_NOT_TEXT)
    return encoding
