"""Text files, in the encodings that people save them in."""

import codecs
import re
import unicodedata

from app.limits import Limits
from app.media.kinds import Blob, opened, size_of
from index.errors import InvalidInput, TooLarge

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


def read_text(blob: Blob, limits: Limits, declared: str | None = None) -> str:
    """With Unix line ends and no byte-order mark. `declared` is the encoding that the file claims."""
    with opened(blob) as file:
        if size_of(blob) > limits.json_bytes:
            if b"\0\0\0\0" in file.read(_SAMPLE):
                raise InvalidInput(_NOT_TEXT)
            raise TooLarge(f"It has {size_of(blob):,} bytes of text, {limits.over('json_bytes')}.")
        text = _decoded(file.read(), declared)
    if "\0" in text or len(_CONTROLS.findall(text, 0, _SAMPLE)) > min(len(text), _SAMPLE) / 100:
        raise InvalidInput(_NOT_TEXT)
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise InvalidInput("The file is empty.")
    return unicodedata.normalize("NFC", text)


def _decoded(data: bytes, declared: str | None) -> str:
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None) or _wide(data)
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if b"\0" in data and not encoding:
            raise InvalidInput(_NOT_TEXT) from error
        # Other encodings hardly ever look like several UTF-8 characters by chance.
        lenient = data[:_SAMPLE].decode(errors="replace")
        bad = lenient.count("\ufffd")
        if encoding or len(lenient) - len(lenient.encode("ascii", "ignore")) - bad > 2 * bad:
            name = (encoding or "utf-8").upper()
            raise InvalidInput(f"The {name} text is damaged or cut off at byte {error.start}.") from error
    return _legacy(data, declared)


def _wide(data: bytes) -> str | None:
    """UTF-16 without a mark: spaces, digits and line ends put their zeros all on one side."""
    even, odd = data[:_SAMPLE:2].count(0), data[1:_SAMPLE:2].count(0)
    if max(even, odd) > max(10 * min(even, odd), min(len(data), _SAMPLE) / 40):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _legacy(data: bytes, declared: str | None) -> str:
    if declared and declared.lower() not in ("iso-8859-1", "latin1", "us-ascii"):  # On the web, Windows-1252.
        try:
            return data.decode(declared)
        except (LookupError, ValueError):
            pass
    sample = data[:_SAMPLE].decode("cp1252", errors="replace")
    # Western text has its accents one or two at a time, and no symbols inside words.
    strange = re.findall(
        r"[^\0-\x7f]{4,}|\ufffd|[A-Za-z][³¹¿¾¼½±¶£¥¯ˆ˜‡†‰ƒ][a-z]|[a-z][ŠŽŸŒš][a-z]?(?=[^\0-\x7f])", sample
    )
    if "\ufffd" not in sample and sum(map(len, strange)) <= len(re.findall(r"[^\0-\x7f]", sample)) / 10:
        return data.decode("cp1252", errors="replace")
    from charset_normalizer import from_bytes

    guess = from_bytes(data).best()
    if guess is None or not (guess.coherence >= 0.2 or guess.multi_byte_usage >= 0.2):
        raise InvalidInput("Its text encoding cannot be told for sure. Save it as UTF-8.")
    return str(guess)
