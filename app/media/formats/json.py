"""Turns JSON into one line of text for each value, so that escapes and brackets are not indexed as words."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from app.media import text
from app.media.formats.markdown import without_data
from app.media.formats.plain import PlainReader
from app.media.reader import Section
from app.runtime.limits import Limits

_LARGEST = 16 << 20  # In characters. Parsed JSON takes about ten bytes of memory for each character.
_LONGEST_PATH = 100
_NOT_A_NUMBER = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|-?Infinity|NaN')


class JsonReader(PlainReader):
    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        """Yields the flattened JSON. A file that does not parse, such as settings with comments, is read as plain text."""
        written = text.read_text(path, limits)
        try:
            flat = "\n".join(_lines("", decoded(written, Any))).strip() if len(written) <= _LARGEST else ""
        except (msgspec.DecodeError, RecursionError):
            flat = ""
        yield Section("text", without_data(text.normalised(flat) or written))


def decoded(written: str, kind: Any) -> Any:
    """Decodes JSON, and reads NaN and Infinity as null. Python and pandas write NaN for a missing number."""
    try:
        return msgspec.json.decode(written, type=kind)
    except msgspec.DecodeError:
        return msgspec.json.decode(_NOT_A_NUMBER.sub(lambda found: found[1] or "null", written), type=kind)


def _lines(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _lines(f"{path[-_LONGEST_PATH:]}.{name}" if path else name, inner)
    elif isinstance(value, list) and any(isinstance(inner, dict | list) for inner in value):
        for inner in value:
            yield from _lines(path[-_LONGEST_PATH:], inner)
            yield ""
    else:
        values = value if isinstance(value, list) else [value]
        shown = ", ".join(v if isinstance(v, str) else msgspec.json.encode(v).decode() for v in values)
        yield f"{path}: {shown}" if path else shown


READER = JsonReader()
