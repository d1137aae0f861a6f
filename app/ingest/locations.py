"""Sets the fields of an item that depend on its file's path: its id, its name and folder keywords, and `_file`."""

import mimetypes
import unicodedata
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import PurePosixPath

from msgspec import structs

from index.contract import MODALITIES, Modality, id_of
from index.records.folders import Folder
from index.records.inputs import Content
from index.records.types import Item, Metadata, Origin
from index.records.watched_files import File

_BYTES_A_PART = {"text": 4000, "image": 1 << 40, "audio": 200_000, "video": 4_000_000}
_MOST_EXPECTED_PARTS = 100  # A large file with a strange name is probably not text at all.


def _as_typed(path: str) -> str:
    """Normalises a path to NFC, as a user would type it. macOS stores an accented letter as two characters."""
    return unicodedata.normalize("NFC", id_of(path))


def name_of(path: str) -> str:
    return _as_typed(path.rpartition("/")[2])


def suffix_of(path: str) -> str:
    name = path.rpartition("/")[2]
    return name[name.rfind(".") :].lower() if "." in name else ""


@lru_cache(maxsize=256)
def _type_of(suffix: str) -> str:
    return mimetypes.guess_type(f"a{suffix}")[0] or "application/octet-stream"


def likely_modality(path: str) -> Modality:
    family = _type_of(suffix_of(path)).partition("/")[0]
    return next((modality for modality in MODALITIES if modality == family), "text")


@lru_cache(maxsize=256)
def _folder_names(root: str, directory: str) -> str:
    return _as_typed(str(PurePosixPath(directory or "/").relative_to(PurePosixPath(root).parent)))


@lru_cache(maxsize=1)  # Cached, since every row of a table needs the same facts.
def _facts(file: File) -> Metadata:
    modified = datetime.fromtimestamp(file.version.modified // 10**9, UTC)
    return {
        "name": name_of(file.path),
        "path": id_of(file.path),
        "folder": _as_typed(file.path.rpartition("/")[0] or "/"),
        "size": file.version.size,
        "modified_at": modified.isoformat(),
    }


def renamed(item_id: str, former_id: str, file_id: str) -> str:
    """Returns an item's id after its file's id changes from `former_id` to `file_id`. A row with its own id keeps it."""
    is_its = item_id == former_id or item_id.startswith(f"{former_id}#")
    return file_id + item_id[len(former_id) :] if is_its else item_id


def placed(item: Item, folder: Folder, file: File, former_id: str | None = None) -> Item:
    """Returns the item with the same content, located at `file`. For a move, `former_id` is the file's previous id."""
    names = _folder_names(folder.path, file.path.rpartition("/")[0])
    origin = structs.replace(item.origin, folders=names, in_place=True, kept=False)
    facts = dict(_facts(file))
    if origin.inside:
        origin = structs.replace(origin, archive=file.sha256 if origin.media else None)
        facts["archive"] = facts.pop("name")
        facts["size"] = origin.media[0].size if origin.media else facts["size"]
    else:
        origin = structs.replace(origin, filename=name_of(file.path))
    digest = item.digest
    if origin.is_file and origin.filename != item.origin.filename:
        before, after = (Origin(s.media, s.filename, s.segments) for s in (item.origin, origin))
        title = None if Content(origin=before).digest() == digest else item.title
        digest = Content(title, origin=after).digest()
    about = item.about | facts
    about |= {"sha256": file.sha256} if file.sha256 and (origin.inside or not origin.name_only) else {}
    item_id = item.id if former_id is None else renamed(item.id, former_id, id_of(file.path))
    values = item.metadata | {"_file": about}
    return replace(item, id=item_id, digest=digest, origin=origin, metadata=values, source=file.key)


def name_only(folder: Folder, file: File, *, unopened: bool) -> Item:
    """The item of a file that is found by its name alone."""
    modality = likely_modality(file.path)
    origin = Origin(name_only=True, unopened=modality if unopened else None)
    item = Item(
        id_of(file.path), "", metadata={"_file": {"type": _type_of(suffix_of(file.path))}}, origin=origin
    )
    item.part_count = min(file.version.size // _BYTES_A_PART[modality], _MOST_EXPECTED_PARTS)
    return placed(item, folder, file)
