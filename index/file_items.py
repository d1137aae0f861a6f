"""Finds the items that were made from a file. They name it in their id, or in `_file.path`."""

from collections.abc import Iterator

from index.filters import conditions
from index.filters.metadata import Kind, path_key
from index.reading import item_keys, read_items
from index.records import Item, Stage
from index.storage.database import Connection, scalar

_BY_PATH = f"fields WHERE (collection, path, kind) = (?, {path_key('_file.path')}, {Kind.STRING:d}) AND value"


def keys_of(db: Connection, collection: int, file_id: str) -> list[int]:
    """One, or a table's rows."""
    marked = db.execute(f"SELECT item FROM {_BY_PATH} = ?", (collection, file_id.encode()))
    return sorted({*item_keys(db, collection, [file_id]).values(), *(key for (key,) in marked)})


def inside(db: Connection, collection: int, file_id: str) -> set[int]:
    """The members and the rows of the file that was added under this id."""
    member, sheet, row = (f"json_extract(metadata, '$._file.{name}')" for name in ("member", "sheet", "row"))
    sql = f"""SELECT key FROM items WHERE collection = ?1 AND id > ?2 || '#' AND id < ?2 || '$'
        AND (instr(id, ?2 || '#' || coalesce({member}, {sheet} || '!')) = 1 OR id = ?2 || '#' || {row})"""
    return {key for (key,) in db.execute(sql, (collection, file_id))}


def uploaded_rows(db: Connection, collection: int, name: str, folder: object) -> set[int]:
    """Of the table that was uploaded under this name, whatever their ids."""
    where = {"_file.name": name, "_file.folder": folder, "_file.path": None, "_file.archive": None}
    condition = conditions.parse(where | {"_file.row": {"$exists": True}})
    rows = conditions.holders(db, collection, "_file.row")
    return set(rows[conditions.matches(db, collection, condition, rows)].tolist())


def with_bytes(db: Connection, collection: int, sha256: str) -> Item | None:
    """A file that was uploaded by itself, and has just these."""
    sql = "SELECT item FROM originals JOIN items ON items.key = item WHERE sha256 = ? AND collection = ? LIMIT 100"
    found = read_items(db, [key for (key,) in db.execute(sql, (sha256, collection))], text=False).values()
    return next((item for item in found if item.source.is_file and not item.source.inside), None)


def first_of(db: Connection, collection: int, file_id: str) -> Item | None:
    """Without its text."""
    key = item_keys(db, collection, [file_id]).get(file_id) or scalar(
        db, f"SELECT item FROM {_BY_PATH} = ?", collection, file_id.encode()
    )
    return read_items(db, [key], text=False)[key] if key else None


def file_ids_under(db: Connection, collection: int, folder_id: str) -> Iterator[str]:
    prefix = folder_id.rstrip("/").encode()
    sql = f"SELECT DISTINCT value FROM {_BY_PATH} BETWEEN ? AND ?"
    return (value.decode() for (value,) in db.execute(sql, (collection, prefix + b"/", prefix + b"/\xff")))


def failed_after_opening(db: Connection, collection: int, folder_id: str) -> int:
    """The files under a folder that have an item that could not be read or embedded."""
    sql = f"""SELECT count(DISTINCT coalesce(json_extract(metadata, '$._file.path'), id))
        FROM parts INDEXED BY unfinished_parts JOIN items ON items.key = item
        WHERE parts.collection = ?1 AND stage != 0 AND stage BETWEEN {-Stage.EMBED:d} AND {-Stage.READ:d}
        AND id > ?2 || '/' AND id < ?2 || '0'"""
    return int(scalar(db, sql, collection, folder_id.rstrip("/")))
