"""Text files, in the encodings that people save them in."""

import codecs
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, TextIO

from app.limits import Limits
from app.media.kinds import Blob, opened, size_of
from index.errors import InvalidInput, TooLarge, Unsupported

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROLS = re.compile("[\0-\x06\x0e-\x19\x1c-\x1f]")
_NOT_TEXT = "It is not text, nor a document, image, sound or video of a kind that crossfind reads."
_SAMPLE = 1 << 18


class TextFile:
    """Finds the encoding and every fault at once. `declared` is the encoding that the file claims."""

    def __init__(self, blob: Blob, limits: Limits, declared: str | None = None) -> None:
        self._blob = blob
        with opened(blob) as file:
            if size_of(blob) > limits.json_bytes:
                if b"\0\0\0\0" in file.read(_SAMPLE):
                    raise Unsupported(_NOT_TEXT)
                raise TooLarge(f"It has {size_of(blob):,} bytes of text, {limits.over('json_bytes')}.")
            self._encoding = _encoding(file, declared)
        with self._opened(newline="") as text:
            sample = text.read(_SAMPLE)
        if len(_CONTROLS.findall(sample)) > len(sample) / 100:
            raise Unsupported(_NOT_TEXT)
        is_empty, self.line_count = True, 1
        for block in self.blocks():
            if "\0" in block:
                raise Unsupported(_NOT_TEXT)
            is_empty = is_empty and block.isspace()
            self.line_count += block.count("\n")
            self.ends_with_newline = block.endswith("\n")
        if is_empty:
            raise Unsupported("The file is empty.")

    def blocks(self) -> Iterator[str]:
        """Whole lines, with Unix line ends and no byte-order mark."""
        with self._opened(newline=None) as text:
            block = (text.read(_SAMPLE) + text.readline()).lstrip("\ufeff")
            while block:
                # Only the last block can end without a newline.
                if block := block.removesuffix("\x1a"):
                    yield unicodedata.normalize("NFC", block)
                block = text.read(_SAMPLE) + text.readline()

    def _opened(self, newline: str | None) -> TextIO:
        # Only Windows-1252 is chosen from a sample, and so can meet a byte that it lacks.
        return io.TextIOWrapper(opened(self._blob), self._encoding, "replace", newline)


def check_start(blob: Blob) -> None:
    """Refuses what its first bytes show to be no text, as `TextFile` would."""
    with opened(blob) as file:
        head = file.read(_SAMPLE)
    if b"\0" in head and not head.startswith(tuple(_MARKS)) and not _wide(head):
        raise Unsupported(_NOT_TEXT)


def read_text(blob: Blob, limits: Limits, declared: str | None = None) -> str:
    return "".join(TextFile(blob, limits, declared).blocks())


def _byte_blocks(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(_SAMPLE), b"")


def _first_bad_byte(file: BinaryIO, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for block in _byte_blocks(file):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return file.tell() - len(error.object) + error.start
    return None


def _encoding(file: BinaryIO, declared: str | None) -> str:
    head = file.read(_SAMPLE)
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None) or _wide(head)
    bad_byte = _first_bad_byte(file, encoding or "utf-8")
    if bad_byte is None:
        return encoding or "utf-8"
    if not encoding and any(b"\0" in block for block in _byte_blocks(file)):
        raise Unsupported(_NOT_TEXT)
    # Other encodings hardly ever look like several UTF-8 characters by chance.
    lenient = head.decode(errors="replace")
    bad = lenient.count("\ufffd")
    if encoding or len(lenient) - len(lenient.encode("ascii", "ignore")) - bad > 2 * bad:
        name = (encoding or "utf-8").upper()
        raise InvalidInput(f"The {name} text is damaged or cut off at byte {bad_byte}.")
    file.seek(0)
    return _legacy(file, declared)


def _wide(data: bytes) -> str | None:
    """UTF-16 without a mark: spaces, digits and line ends put their zeros all on one side."""
    even, odd = data[:_SAMPLE:2].count(0), data[1:_SAMPLE:2].count(0)
    if max(even, odd) > max(10 * min(even, odd), min(len(data), _SAMPLE) / 40):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _legacy(file: BinaryIO, declared: str | None) -> str:
    if declared and declared.lower() not in ("iso-8859-1", "latin1", "us-ascii"):  # On the web, Windows-1252.
        with suppress(LookupError, ValueError):
            file.read().decode(declared)
            return declared
    file.seek(0)
    sample = file.read(_SAMPLE).decode("cp1252", errors="replace")
    # Western text has its accents one or two at a time, and no symbols inside words.
    strange = re.findall(
        r"[^\0-\x7f]{4,}|\ufffd|[A-Za-z][³¹¿¾¼½±¶£¥¯ˆ˜‡†‰ƒ][a-z]|[a-z][ŠŽŸŒš][a-z]?(?=[^\0-\x7f])", sample
    )
    if "\ufffd" not in sample and sum(map(len, strange)) <= len(re.findall(r"[^\0-\x7f]", sample)) / 10:
        return "cp1252"
    from charset_normalizer import from_bytes

    file.seek(0)
    guess = from_bytes(file.read()).best()
    if guess is None or not (guess.coherence >= 0.2 or guess.multi_byte_usage >= 0.2):
        raise InvalidInput("Its text encoding cannot be told for sure. Save it as UTF-8.")
    return guess.encoding
