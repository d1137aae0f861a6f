"""Files uploaded through OpenAI's Files API, to be put into vector stores. Each keeps its bytes as an original."""

from typing import NamedTuple

from index.change import Change
from index.errors import NotFound, shown
from index.records.catalog import as_json
from index.records.keys import Key
from index.storage.database import Connection

_SELECT = "SELECT id, filename, purpose, size, sha256, uploader, created, expires_at FROM openai_files"
# A scoped key sees its own uploads, and the files that are in its collections. A key with a filter sees only its uploads.
_SEEN = f"""{_SELECT}
    WHERE (?1 IS NULL OR uploader = ?1 OR EXISTS (
        SELECT 1 FROM store_files WHERE file = id AND collection IN (SELECT value FROM json_each(?2))))"""


class File(NamedTuple):
    id: str
    filename: str
    purpose: str
    size: int
    sha256: str
    uploader: str | None  # A scoped key's id.
    created: float
    expires_at: float | None = None


def _viewer(key: Key | None) -> tuple[str | None, str]:
    return (key.id, as_json(() if key.filter else key.collections)) if key else (None, "[]")


def add(change: Change, file: File) -> None:
    change.db.execute("INSERT INTO openai_files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", file)
    change.effects.wanted_originals.add(file.sha256)


def get(db: Connection, file_id: str, key: Key | None, param: str = "file_id") -> File:
    if row := db.execute(f"{_SEEN} AND id = ?3", (*_viewer(key), file_id)).fetchone():
        return File(*row)
    raise NotFound(f"There is no file {shown(file_id)}. GET /v1/files lists them.", param)


def every(db: Connection, key: Key | None) -> list[File]:
    return [File(*row) for row in db.execute(_SEEN, _viewer(key))]


def expired(db: Connection, now: float) -> list[File]:
    return [File(*row) for row in db.execute(f"{_SELECT} WHERE expires_at <= ?", (now,))]


def stores_with(db: Connection, file_id: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT collection FROM store_files WHERE file = ?", (file_id,))]


def remove(change: Change, file: File) -> None:
    change.db.execute("DELETE FROM openai_files WHERE id = ?", (file.id,))
    change.effects.released_originals.add(file.sha256)
