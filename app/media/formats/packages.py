"""Opens the two kinds of file that documents are packed in: ZIP, and Microsoft's older OLE."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from app.runtime.limits import Limits
from index.errors import CrossfindError, InvalidInput, TooLarge

_WORDLESS = re.compile(
    r"(?i)(^|/)(media|embeddings|Pictures|ObjectReplacements|fonts)/|\.(jpe?g|png|gif|webp|svg|[ot]tf|woff2?|mp[34]|m4a|bin)$"
)


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Turns any error that a library raises on bad bytes into InvalidInput.

    Use it inside `checked`, which raises disk errors.
    """
    try:
        yield
    except (CrossfindError, MemoryError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Rust is not a subclass of Exception.
        if "password" in str(error).lower() or "encrypted" in str(error).lower():
            raise InvalidInput(f"The {kind} is encrypted. Save a copy with no password.") from error
        # calamine gives this one message for all of these causes.
        if "Cannot detect file format" in str(error):
            raise InvalidInput(f"The {kind} is damaged, cut off or encrypted.") from error
        cause = str(error)[:200].strip(". ") or type(error).__name__
        raise InvalidInput(f"The {kind} is damaged or cut off: {cause}.") from error


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    with reading("ZIP or Office file"):
        return zipfile.ZipFile(file)


def open_ole(file: BinaryIO) -> Any:
    import olefile

    try:
        return olefile.OleFileIO(file)
    except Exception as error:
        raise InvalidInput("The Office file is damaged, cut off or encrypted.") from error


def zip_names(file: BinaryIO) -> list[str]:
    """Returns the names of a ZIP's members, followed by the content of its `mimetype` member if it has one."""
    with open_zip(file) as zipped:
        names = zipped.namelist()
        with suppress(Exception), zipped.open("mimetype") as declared:
            names.append(declared.read(100).decode().strip())
        return names


def ole_names(file: BinaryIO) -> list[str]:
    return [stream.name for stream in open_ole(file).root.kids]


def check_markup(zipped: zipfile.ZipFile, limits: Limits) -> None:
    size = sum(member.file_size for member in zipped.infolist() if not _WORDLESS.search(member.filename))
    if size > limits.json_bytes:
        raise TooLarge(f"It unpacks to {size:,} bytes of text, {limits.over('json_bytes')}.")


def parsed(content: bytes) -> Any:
    from lxml import etree

    return etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True))


def repacked(zipped: zipfile.ZipFile, changed: Mapping[str, Any]) -> bytes:
    """Returns a copy of the ZIP with the `changed` members replaced.

    Pictures and the like are emptied, as only text is read.
    """
    from lxml import etree

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as copy:
        for name in dict.fromkeys(zipped.namelist()):
            if name in changed:
                copy.writestr(name, etree.tostring(changed[name], encoding="utf-8"))
            else:
                copy.writestr(name, b"" if _WORDLESS.search(name) else zipped.read(name))
    return file.getvalue()


def relationships(zipped: zipfile.ZipFile, name: str) -> dict[str, str]:
    """The members that an Office file's member refers to, by the reference's id."""
    folder, _, base = name.rpartition("/")
    return {
        each.get("Id"): posixpath.normpath(posixpath.join("/", folder, each.get("Target", ""))).lstrip("/")
        for each in parsed(zipped.read(f"{folder}/_rels/{base}.rels"))
    }
