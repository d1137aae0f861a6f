"""The pictures and embedded files of a spreadsheet. They belong to no row, so they become its attachments."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import BinaryIO

from app.media.child import note_progress
from app.media.formats import packages
from app.media.formats.documents import embedded, office_art
from app.media.formats.tables import xls
from app.media.member_names import hashed_name
from app.media.reader import Member
from app.runtime.limits import Limits

_PICTURE = re.compile(r"(?i)(xl/media|Pictures)/[^/]+")
_OBJECT = re.compile(r"xl/embeddings/[^/]+|Obj[\w ]+")
_PICTURE_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP")


def of_zip(file: BinaryIO, limits: Limits) -> Iterator[Member]:
    with packages.open_zip(file) as zipped:
        contents = {name: partial(packages.content_of, zipped, name, limits) for name in zipped.namelist()}
        yield from _pictures((contents[name] for name in contents if _PICTURE.fullmatch(name)), limits)
        yield from embedded.members(
            embedded.of_bytes(PurePosixPath(name).name, contents[name])
            for name in contents
            if _OBJECT.fullmatch(name)
        )


def of_xls(file: BinaryIO, limits: Limits) -> Iterator[Member]:
    drawings = memoryview(xls.drawings(xls.workbook_stream(file)))
    stored = (
        each
        for group in office_art.records(drawings)
        for each in group.descendants(office_art.STORED_PICTURE)
    )
    yield from _pictures(
        (partial(office_art.picture_content, each, drawings, limits) for each in stored), limits
    )
    if compound := xls.compound_file(file):
        storages = (entry for entry in compound.root.kids if entry.name.startswith("MBD"))
        yield from embedded.members(
            embedded.of_storage(f"object{each.name[3:]}", compound, each, (each.name,)) for each in storages
        )


def _pictures(contents: Iterable[Callable[[], bytes]], limits: Limits) -> Iterator[Member]:
    """Yields each picture once, without icons. A picture is named by its bytes, as its number changes when the file is saved."""
    names = set()
    for read in contents:
        from PIL import Image

        from app.media.formats.documents import metafiles, office

        note_progress()
        member = None
        with packages.optional():
            content = metafiles.unwrapped(read(), limits)
            with Image.open(io.BytesIO(content), formats=_PICTURE_FORMATS) as picture:
                name = f"picture-{hashed_name(content, str(picture.format).lower())}"
                if name not in names and not office.is_icon(picture.size):
                    names.add(name)
                    member = Member(name, partial(iter, [content]))
        if member:
            yield member
