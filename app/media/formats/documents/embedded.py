"""The files that are embedded in a document, such as a workbook on a slide. They become its attachments."""

import io
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from app.media import text
from app.media.formats import packages
from app.media.formats.documents import ole
from app.media.reader import Member
from index.errors import InvalidInput

# An object with one of these streams is itself a file with this suffix.
_SUFFIXES = {
    "worddocument": ".doc",
    "workbook": ".xls",
    "book": ".xls",
    "powerpoint document": ".ppt",
    "__properties_version1.0": ".msg",
}
_ZIP_SUFFIXES = {"word/document.xml": ".docx", "xl/workbook.xml": ".xlsx", "ppt/presentation.xml": ".pptx"}
# The start of a file that Windows' Packager has wrapped: its label, its path, and the length of a temporary path.
_PACKAGED = re.compile(rb"(?s)\x02\0([^\0]*)\0([^\0]*)\0\0\0\x03\0(....)")
# A Word file's length in characters. Inserting an object and typing nothing leaves one, the paragraph's mark.
_WORD_LENGTH = slice(0x4C, 0x50)

File = tuple[str, bytes]  # A name and its content.


class Object(NamedTuple):
    name: str
    # Returns the file that the object holds, or None if it holds none, as an equation or a form's control does.
    file: Callable[[], File | None]


def members(objects: Iterable[Object]) -> Iterator[Member]:
    for each in objects:
        try:
            with packages.reading("embedded file"):
                file = each.file()
        except InvalidInput as fault:
            yield Member(each.name, partial(_failing, fault))
        else:
            if file:
                yield Member(file[0], partial(_whole, file[1]))


def names(objects: Iterable[Object]) -> Iterator[str]:
    """Yields a text that names the attachments, if there are any, for a document that has nothing else."""
    if listed := "\n".join(member.name for member in members(objects)):
        yield listed


def of_bytes(name: str, content: Callable[[], bytes]) -> Object:
    """An object that is stored as a compound file, as the Packager's data, or as the embedded file itself."""
    return Object(name, lambda: _unwrapped(name, content()))


def of_storage(name: str, compound: Any, storage: Any, path: tuple[str, ...]) -> Object:
    return Object(name, lambda: _of_storage(name, compound, storage, path))


def _whole(content: bytes) -> Iterator[bytes]:
    yield content


def _failing(fault: InvalidInput) -> Iterator[bytes]:
    raise fault


def _unwrapped(name: str, content: bytes) -> File | None:
    if content.startswith(ole.SIGNATURE):
        compound = packages.open_ole(io.BytesIO(content))
        return _of_storage(PurePosixPath(name).stem, compound, compound.root, ())
    return _unpackaged(name, content) or _named(name, content)


def _of_storage(name: str, compound: Any, storage: Any, path: tuple[str, ...]) -> File | None:
    streams = [entry.name.lower() for entry in storage.kids if not entry.kids]

    def read(stream: str) -> bytes:
        return bytes(compound.openstream([*path, stream]).read()) if stream in streams else b""

    # Microsoft Graph keeps a chart in a stream that is named like a workbook's.
    if b"MSGraph" in read("\1compobj") or storage.clsid.startswith(("00020801", "00020803")):
        return None
    if read("worddocument")[_WORD_LENGTH] == b"\1\0\0\0":
        return None
    if suffix := next((_SUFFIXES[stream] for stream in streams if stream in _SUFFIXES), None):
        return name + suffix, ole.written(ole.tree_of(compound, storage, path))
    packaged = _unpackaged(name, read("\1ole10native")[4:])
    return packaged or _named(name, read("package") or read("package_stream") or read("contents"))


def _named(name: str, content: bytes) -> File | None:
    if content.startswith(b"%PDF"):
        return f"{PurePosixPath(name).stem}.pdf", content
    if not content.startswith(b"PK\3\4"):
        return None
    inside = packages.zip_names(io.BytesIO(content)) if "." not in name else []
    return name + next((suffix for part, suffix in _ZIP_SUFFIXES.items() if part in inside), ""), content


def _unpackaged(name: str, content: bytes) -> File | None:
    """After its start, the Packager stores the temporary path, the file, and then the label and the paths in UTF-16."""
    if not (found := _PACKAGED.match(content)):
        return None
    start = found.end() + int.from_bytes(found[3], "little") + 4
    if (end := start + struct.unpack_from("<I", content, start - 4)[0]) > len(content):
        raise ValueError("it is shorter than it says")
    paths, offset = [text.decoded(found[2]), text.decoded(found[1])], end
    with suppress(struct.error, UnicodeDecodeError):
        for _ in range(3):
            (length,) = struct.unpack_from("<I", content, offset)
            paths.insert(0, content[offset + 4 : (offset := offset + 4 + 2 * length)].decode("utf-16-le"))
    return next(filter(None, (PureWindowsPath(each).name for each in paths)), name), content[start:end]
