"""Changes one collection's items, inside a transaction."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from index.catalog import as_json
from index.filters import metadata
from index.keywords import fts
from index.reading import View, read_items
from index.records import MODALITIES, Item, Metadata
from index.roster import Roster
from index.storage.database import LISTED, Connection, integers, listed, scalar

Outcome = Literal["added", "updated", "unchanged"]

_INSERTS = {
    "items": "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "parts": "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    "vectors": "INSERT INTO vectors VALUES (?, ?)",
    "fields": "INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?, ?, ?)",
    "originals": "INSERT OR IGNORE INTO originals VALUES (?, ?)",
}


class Stale(Exception):
    """What a write was prepared against has changed since. Prepare it again."""


def same_metadata(one: Metadata, other: Metadata) -> bool:
    """Stricter than ==, for which true is 1."""
    return msgspec.json.encode(one, order="sorted") == msgspec.json.encode(other, order="sorted")


def _next_key(db: Connection, table: str) -> int:
    return int(scalar(db, "SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0) + 1


class Edit:
    def __init__(self, view: View) -> None:
        self.view = view
        self.db = view.db
        self.outcomes: Counter[Outcome] = Counter()
        self.wanted_originals: set[str] = set()
        self.released_originals: set[str] = set()
        self.erased = False  # Whether something is gone that must leave the files too.
        self.added_parts: list[tuple[int, int, int]] = []
        self._collection = view.collection.key
        self._added_items = 0
        self._removed_items: list[int] = []

    def put(self, items: Sequence[Item]) -> None:
        """An id may appear once in a call."""
        keys = self.view.keys([item.id for item in items])
        stored = read_items(self.db, list(keys.values()), text=False)
        new, replaced = [], []
        for item in items:
            before = stored.get(keys.get(item.id, 0))
            if (
                before
                and before.digest == item.digest
                and (item.parts is None or before.source == item.source)
            ):
                # So that adding a file again brings back an original that was lost.
                self.wanted_originals.update(m.sha256 for m in before.source.media if before.source.kept)
                unchanged = same_metadata(before.metadata, item.metadata)
                if not unchanged:
                    self.set_metadata(keys[item.id], item.metadata)
                self.outcomes["unchanged" if unchanged else "updated"] += 1
            elif item.parts is None:
                raise Stale
            else:
                new.append(item)
                replaced += [keys[item.id]] if before else []
                self.outcomes["updated" if before else "added"] += 1
        self.remove(replaced)
        self._insert(new)

    def set_metadata(self, key: int, values: Metadata) -> None:
        self.erased = True
        self.db.execute("UPDATE items SET metadata = ? WHERE key = ?", (as_json(values), key))
        self.db.execute("DELETE FROM fields WHERE item = ?", (key,))
        self.db.executemany(_INSERTS["fields"], self._field_rows(key, values))

    def remove(self, keys: Sequence[int]) -> None:
        # The item count must not follow keys that are repeated, or already gone.
        present = f"SELECT key FROM items WHERE key IN {LISTED} AND +collection = ?"
        keys = [key for (key,) in self.db.execute(present, (listed(keys), self._collection))]
        if not keys:
            return
        self.erased = True
        self._removed_items += keys
        these = listed(keys)
        labels = integers(
            scalar(self.db, f"SELECT group_concat(label) FROM parts WHERE item IN {LISTED}", these)
        )
        held = self.db.execute(f"SELECT sha256 FROM originals WHERE item IN {LISTED}", (these,))
        self.released_originals.update(sha256 for (sha256,) in held)
        fts.remove(self.db, self._collection, labels)
        self.db.execute(f"DELETE FROM vectors WHERE label IN {LISTED}", (listed(labels),))
        for table, column in (("parts", "item"), ("fields", "item"), ("originals", "item"), ("items", "key")):
            self.db.execute(f"DELETE FROM {table} WHERE {column} IN {LISTED}", (these,))

    def finish(self) -> Roster | None:
        """Records the new counts. Returns the next version's roster, if the parts changed."""
        if not self.added_parts and not self._removed_items:
            return None
        added = Roster.of(*([part[column] for part in self.added_parts] for column in range(3)))
        roster = self.view.roster.changed(self._removed_items, added)
        self.db.execute(
            "UPDATE collections SET item_count = item_count + ?, part_count = ?, version = version + 1,"
            " needs_scrub = max(needs_scrub, ?) WHERE key = ?",
            (
                self._added_items - len(self._removed_items),
                len(roster),
                bool(self._removed_items),
                self._collection,
            ),
        )
        return roster

    def _field_rows(self, key: int, values: Metadata) -> list[tuple[Any, ...]]:
        return [(self._collection, *row, key) for row in metadata.rows(values)]

    def _insert(self, items: Sequence[Item]) -> None:
        rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        searchable = []
        label = _next_key(self.db, "parts")
        for key, item in enumerate(items, _next_key(self.db, "items")):
            assert item.parts
            source = item.source
            described = (item.title, as_json(item.metadata), as_json(source), item.text)
            rows["items"].append((key, self._collection, item.id, item.digest, len(item.parts), *described))
            rows["fields"] += self._field_rows(key, item.metadata)
            rows["originals"] += [(medium.sha256, key) for medium in source.media if source.kept]
            for number, part in enumerate(item.parts):
                modality = MODALITIES.index(part.modality)
                is_whole_text = len(item.parts) == 1 and part.span is None and part.text == item.text
                located = (
                    part.medium,
                    as_json(part.span) if part.span else None,
                    None if is_whole_text else part.text,
                )
                rows["parts"].append((label, self._collection, key, number, modality, *located))
                rows["vectors"].append((label, part.vector.astype("<f4", copy=False).tobytes()))
                searchable.append((label, item.heading, part.text or ""))
                self.added_parts.append((label, key, modality))
                label += 1
        for table, values in rows.items():
            self.db.executemany(_INSERTS[table], values)
        fts.add(self.db, self._collection, searchable)
        self.wanted_originals.update(sha256 for sha256, _ in rows["originals"])
        self._added_items += len(items)
