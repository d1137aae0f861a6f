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


@contextmanager
def optional() -> Iterator[None]:
    """Ignores damage in an extra, such as a comment or a picture, which must not cost a document its main text."""
    with suppress(InvalidInput), reading("extra"):
        yield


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
    """Returns the names of a ZIP's members, followed by the media type that it declares, if any."""
    with open_zip(file) as zipped:
        names = zipped.namelist()
        with suppress(Exception), zipped.open("mimetype") as declared:
            return [*names, declared.read(100).decode().strip()]
        # OpenOffice 1.0 gave the type only in the manifest.
        with suppress(Exception), zipped.open("META-INF/manifest.xml") as manifest:
            names += re.findall(r"application/vnd\.sun\.xml\.\w+", manifest.read(1000).decode("latin-1"))[:1]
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


def whole(file: BinaryIO, limits: Limits) -> bytes:
    """Returns a document that is a single XML file."""
    if (size := file.seek(0, io.SEEK_END)) > limits.json_bytes:
        raise TooLarge(f"It has {size:,} bytes of text, {limits.over('json_bytes')}.")
    file.seek(0)
    return file.read()


def content_of(zipped: zipfile.ZipFile, name: str, limits: Limits) -> bytes:
    """Returns a member that `check_markup` does not count, such as a picture."""
    if (size := zipped.getinfo(name).file_size) > limits.json_bytes:
        raise TooLarge(f"It unpacks to {size:,} bytes, {limits.over('json_bytes')}.")
    return zipped.read(name)


def packed(members: Mapping[str, Any]) -> io.BytesIO:
    """Returns a ZIP of `members`, each of which is bytes or an XML tree."""
    from lxml import etree

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        for name, member in members.items():
            zipped.writestr(
                name, member if isinstance(member, bytes) else etree.tostring(member, encoding="utf-8")
            )
    return file


def repacked(zipped: zipfile.ZipFile, changed: Mapping[str, Any]) -> bytes:
    """Returns a copy of the ZIP with the `changed` members replaced.

    Pictures and the like are emptied, as only text is read from the copy.
    """
    others = (name for name in zipped.namelist() if name not in changed)
    kept = {name: b"" if _WORDLESS.search(name) else zipped.read(name) for name in others}
    return packed({**kept, **changed}).getvalue()


def resolved(name: str, reference: str) -> str:
    """Returns the member that a reference in the member `name` points to."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(name), reference)).lstrip("/")


def relationships(zipped: zipfile.ZipFile, name: str, *kinds: str) -> dict[str, str]:
    """The members that an Office file's member refers to, by the reference's id. `kinds` picks some, such as "image"."""
    folder, _, base = name.rpartition("/")
    try:
        listing = zipped.read(f"{folder}/_rels/{base}.rels")
    except KeyError:
        return {}
    return {
        each.get("Id"): resolved(name, each.get("Target", ""))
        for each in parsed(listing).iterfind("{*}Relationship")
        if each.get("TargetMode") != "External"
        and (not kinds or each.get("Type", "").rpartition("/")[2] in kinds)
    }


def attribute(element: Any, name: str) -> str | None:
    """Returns an attribute in whichever namespace, as each version of a format has its own. `element` may be None."""
    found = () if element is None else element.items()
    return next((value for key, value in found if key.rpartition("}")[2] == name), None)
