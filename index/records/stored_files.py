"""Summarises the stored files whose ids are paths, which is how `crossfind add` names them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from index.contract import ERRORS_KEPT
from index.filters.reach import Reach
from index.queue import work_queue
from index.records import catalog, confinement, sources
from index.records.snapshot import read_items
from index.records.types import Item
from index.storage.database import LISTED, Connection

_AT_ONCE = 1000


@dataclass(slots=True)
class StoredFile:
    sha256: str | None
    is_watched: bool
    path: str | None  # What the client gave as `_file.path`, which `crossfind add` always sends.
    columns: tuple[str | None, str | None]  # A table's `text_field` and `id_field`.
    moved_from: str | None
    items: int
    is_pending: bool
    failed: int
    errors: tuple[str, ...]  # Those of the first few failed items.
    is_whole: bool = True  # False for a table that lacks some of its rows.
    size: int | None = None  # None for a table or an archive.
    lacks_original: bool = False
    has_members: bool = False
    is_skipped: bool = False  # Whether only its name is stored, because it could not be read.
    withheld: tuple[tuple[str, str], ...] = ()  # The id of each item that is a secret, and the reason.


def _fact(item: Item, name: str) -> str | None:
    """Returns a field of `_file` if it is a string. Any client may have written `_file`."""
    return value if isinstance(value := item.about.get(name), str) else None


class StoredFiles:
    """Each method adds files to `loaded`, and returns the ids that are new there. A missing collection has no files."""

    def __init__(self, db: Connection, collection: str, reach: Reach | None = None) -> None:
        self._db, self._collection, stored = db, collection, catalog.find(db, collection)
        self._stored, self._reach = stored, reach
        self.loaded: dict[str, StoredFile] = {}
        self.keeps_originals = bool(stored and stored.settings.keep_originals)
        self._pending, self._failed = (
            set(work_queue.unfinished_items(db, stored.key, failed=failed).tolist() if stored else ())
            for failed in (False, True)
        )
        self._pending -= self._failed

    def load_under(self, folder: str) -> list[str]:
        # "0" is the character after "/".
        return self._select("collection = ?1 AND id > ?2 || '/' AND id < ?2 || '0'", folder.rstrip("/"))

    def load_ids(self, ids: Iterable[str]) -> list[str]:
        return self._select(f"collection = ? AND id IN {LISTED}", catalog.as_json(list(ids)))

    def load_uploads_with(self, hashes: set[str]) -> list[str]:
        """Also loads the uploads whose sources have no hash, which are those of withheld secrets."""
        paths = "id > '/' AND id < '0' AND +folder IS NULL"
        found = self._select(f"collection = ? AND {paths} AND +sha256 IS NULL") if hashes else []
        left = map(bytes.fromhex, hashes)
        while some := list(islice(left, _AT_ONCE)):
            marks = ",".join("?" * len(some))
            found += self._select(f"+collection = ? AND {paths} AND sha256 IN ({marks})", *some)
        return found

    def _select(self, condition: str, *values: object) -> list[str]:
        sql = f"SELECT key, id, sha256, folder IS NOT NULL FROM sources WHERE {condition}"
        rows = (
            row for row in self._db.execute(sql, (self._collection, *values)) if row[1] not in self.loaded
        )
        found = []
        while batch := list(islice(rows, _AT_ONCE)):
            owned = [(keys, row) for row in batch if (keys := sources.item_keys(self._db, row[0]))]
            if self._reach and self._stored:
                within = partial(confinement.are_within, self._db, self._stored, self._reach)
                owned = [(keys, row) for keys, row in owned if within(keys)]
            ends = read_items(self._db, [keys[n] for keys, _ in owned for n in (0, -1)], text=False)
            for keys, (_, file_id, digest, is_watched) in owned:
                self.loaded[file_id] = self._summary(keys, ends[keys[0]], ends[keys[-1]], digest, is_watched)
                found.append(file_id)
        return found

    def _summary(
        self, keys: list[int], first: Item, last: Item, digest: bytes | None, is_watched: bool
    ) -> StoredFile:
        failed = sorted(self._failed.intersection(keys))
        file = StoredFile(
            # A withheld secret's source has no hash, and a watched file's source ignores uploads to its id.
            digest.hex() if digest and not is_watched else _fact(first, "sha256"),
            is_watched,
            _fact(first, "path"),
            (_fact(first, "text_field"), _fact(first, "id_field")),
            _fact(first, "moved_from"),
            len(keys),
            not self._pending.isdisjoint(keys),
            len(failed),
            tuple(
                f"row {item.row_number}: " * bool(item.row_number) + str(item.error)
                for item in self._items(failed[:ERRORS_KEPT])
            ),
        )
        file.is_skipped = first.origin.name_only and not (
            first.origin.inside or first.origin.withheld or is_watched
        )
        if first.row_number is not None and not first.origin.inside:
            # Earlier releases replaced rows in steps, so an interrupted table may begin and end with different versions.
            is_one_version = _fact(first, "sha256") == _fact(last, "sha256")
            file.is_whole = is_one_version and first.about.get("rows") == len(keys)
            return file
        for item in [first] if first is last else self._items(keys):
            origin = item.origin
            file.has_members |= bool(origin.inside)
            if origin.media and not origin.inside:
                file.size, file.lacks_original = origin.media[0].size, not origin.is_served
            if origin.withheld:
                file.withheld += ((item.id, _fact(item, "skipped") or ""),)
        return file

    def _items(self, keys: list[int]) -> Iterator[Item]:
        for start in range(0, len(keys), _AT_ONCE):
            yield from read_items(self._db, keys[start : start + _AT_ONCE], text=False).values()
