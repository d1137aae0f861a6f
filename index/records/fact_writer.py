"""Keeps the table `facts` in step with one collection's items, and with it the indexes of the metadata that they show."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from index.contract import about_of
from index.facts import companions, item_facts
from index.facts.file_date import date_in_cells, when_modified
from index.facts.item_facts import OPENING_PARTS, Derived
from index.filters import metadata
from index.keywords import metadata_words
from index.records.catalog import as_json
from index.records.item_columns import mark_changed
from index.records.snapshot import corrections_of, read_items, read_parts
from index.records.types import FILE_KINDS, Annotations, Item, Metadata, Part
from index.storage.database import LISTED, Connection, insert, integers, listed, scalar

_INSERT_FACTS = """INSERT OR REPLACE INTO facts
    (item, collection, first_day, last_day, second, date_source, kind, companion_of, facts)"""
_INSERT_FIELDS = "INSERT OR IGNORE INTO fields"
_MOST_NAMESAKES = 200


def mark_metadata_changed(db: Connection, collection: int) -> None:
    """Makes the cached matches of filters stale."""
    sql = "INSERT INTO metadata_versions VALUES (?, 1) ON CONFLICT DO UPDATE SET version = version + 1"
    db.execute(sql, (collection,))


class FactWriter:
    def __init__(self, db: Connection, collection: int, rename: Callable[[int, Item], None]) -> None:
        """`rename` is called with an item whose heading has changed."""
        self.db, self._collection, self._rename = db, collection, rename
        self._unsettled: set[int] = set()  # The names in `namesakes` whose items must be paired again.

    def add(self, items: Mapping[int, Item], *, is_draft: bool) -> None:
        """Gives new items their own facts, and indexes their metadata. What companions lend follows in `settle`."""
        rows, known = [], dict[object, tuple[Metadata, tuple[Any, ...]]]()
        for key, item in items.items():
            # A draft's items are given their source only when it is published.
            is_of_file = is_draft or item.source is not None or item.origin.filename
            # The rows of a table differ only in their dates, so each date's facts are derived once.
            is_row = is_of_file and item.row_number is not None
            like = (as_json(item.about | {"row": 0}), date_in_cells(item.metadata)) if is_row else key
            if like not in known:
                found = item_facts.derived(item, item.parts or ()) if is_of_file else item_facts.of_note(item)
                known[like] = (found.shown, self._row(key, found, None)[1:]) if found else ({}, ())
            item.facts, columns = known[like]
            if columns:
                rows.append((key, *columns))
        insert(self.db, _INSERT_FACTS, rows)
        shown = [(key, item.id, item.shown_metadata) for key, item in items.items()]
        self._add_fields({key: values for key, _, values in shown})
        metadata_words.add(self.db, self._collection, shown)
        names = self._list_namesakes({key: item for key, item in items.items() if item.origin.media})
        self._unsettled |= set() if is_draft else self._with_companions(names)

    def remove(self, keys: Sequence[int]) -> None:
        self.follow(keys)
        metadata_words.remove(self.db, self._collection, keys)
        for table in ("fields", "facts", "namesakes"):
            self.db.execute(f"DELETE FROM {table} WHERE item IN {LISTED}", (listed(keys),))

    def follow(self, keys: Sequence[int]) -> None:
        """Has the namesakes of these items paired again, because the items are about to go or have appeared."""
        sql = f"SELECT name FROM namesakes INDEXED BY namesakes_by_item WHERE item IN {LISTED}"
        self._unsettled.update(name for (name,) in self.db.execute(sql, (listed(keys),)))

    def refresh(self, keys: Sequence[int]) -> None:
        """Derives the facts of stored items again. Those that may have companions get them in `settle`."""
        items = read_items(self.db, keys, text=False)
        if any(item.origin.media or "sidecar" in item.about for item in items.values()):
            self.follow(paired := [key for key, item in items.items() if _is_paired(item)])
            sql = f"DELETE FROM namesakes INDEXED BY namesakes_by_item WHERE item IN {LISTED}"
            self.db.execute(sql, (listed(keys),))
            self._unsettled |= self._with_companions(self._list_namesakes(items))
            self.follow(paired)  # Their names may have changed.
        for key, item in items.items():
            if "companions" not in item.facts or not companions.role_of(item):
                self._store(key, item, (), None)

    def settle(self) -> None:
        """Pairs the items whose namesakes have changed, and stores what they lend to each other."""
        while self._unsettled:
            items = read_items(self.db, self._group(self._unsettled.pop()), text=False)
            for key, words in corrections_of(self.db, list(items)).items():
                items[key].annotations = Annotations(edits=words)
            members = {key: each for key, item in items.items() if (each := companions.member(item))}
            pairs = companions.paired(members)
            for key, item in items.items():
                lenders = [items[lender] for lender in pairs.lenders.get(key, ())]
                owner = pairs.companion_of.get(key)
                self._store(key, item, lenders, None if owner is None else (owner, items[owner].id))

    def follow_modification(self, keys: Sequence[int], modified_at: object) -> None:
        """Updates the items that are dated by their file's time of modification, which has changed."""
        day = when_modified(modified_at, is_whole_file=False)
        sql = f"""SELECT json_extract(facts, '$.date'), group_concat(item) FROM facts WHERE item IN {LISTED}
            AND (date_source = 'modified' OR date_source IS NULL) GROUP BY 1"""
        for old, joined in self.db.execute(sql, (listed(keys),)).fetchall():
            if not (day and old and len(old) == len(day.text)):
                self.refresh(integers(joined).tolist())
            elif old != day.text:  # These are rows and members, of which there may be very many.
                self.db.execute(
                    f"""{_INSERT_FACTS} SELECT item, collection, ?1, ?1, 0, date_source, kind, companion_of,
                    json_set(facts, '$.date', ?2) FROM facts WHERE item IN {LISTED}""",
                    (day.first_day, day.text, these := f"[{joined}]"),
                )
                self.replace_fields(these, {"date": old}, {"date": day.text})

    def replace_fields(self, items: str, old: Metadata, new: Metadata) -> None:
        """Replaces fields of `_file` in the filter index of the listed items, which all have the `old` values."""
        before, after = metadata.rows({"_file": old}), metadata.rows({"_file": new})
        self.db.executemany(
            f"DELETE FROM fields WHERE (collection, path, kind, value, in_array) = (?, ?, ?, ?, ?) AND item IN {LISTED}",
            [(self._collection, *row, items) for row in before - after],
        )
        self.db.executemany(
            f"{_INSERT_FIELDS} SELECT ?, ?, ?, ?, ?, key FROM items WHERE key IN {LISTED}",
            [(self._collection, *row, items) for row in after - before],
        )

    def index_again(self, key: int, before: Item, after: Item) -> None:
        """Updates the indexes of an item whose metadata or facts have changed."""
        db, old, new = self.db, before.shown_metadata, after.shown_metadata
        if after.heading != before.heading:
            self._rename(key, after)
        stored = set(db.execute("SELECT path, kind, value, in_array FROM fields WHERE item = ?", (key,)))
        wanted = metadata.rows(new)
        sql = "DELETE FROM fields WHERE (collection, path, kind, value, in_array, item) = (?, ?, ?, ?, ?, ?)"
        db.executemany(sql, [(self._collection, *row, key) for row in stored - wanted])
        insert(db, _INSERT_FIELDS, [(self._collection, *row, key) for row in wanted - stored])
        if metadata_words.texts(after.id, new) != metadata_words.texts(before.id, old):
            db.execute("UPDATE collections SET needs_scrub = 1 WHERE key = ?", (self._collection,))
            metadata_words.remove(db, self._collection, [key])
            metadata_words.add(db, self._collection, [(key, after.id, new)])

    def _add_fields(self, items: Mapping[int, Metadata]) -> None:
        """A table's rows have nearly the same `_file`, so what they share is indexed for all of them at once."""
        rows, alike = list[tuple[Any, ...]](), defaultdict[str, list[int]](list)
        for key, values in items.items():
            if "rows" in (about := about_of(values)):
                shared = dict(about)
                values = values | {"_file": {name: shared.pop(name, None) for name in ("row", "date")}}
                alike[as_json(shared)].append(key)
            rows += [(self._collection, *row, key) for row in metadata.rows(values)]
        insert(self.db, _INSERT_FIELDS, rows)
        for encoded, keys in alike.items():
            self.replace_fields(listed(keys), {}, msgspec.json.decode(encoded))

    def _opening(self, key: int, item: Item) -> list[Part]:
        if not (item.origin.is_file and item.part_count):
            return []
        return read_parts(self.db, self._collection, key, 0, OPENING_PARTS - 1, vectors=False)

    def _store(
        self,
        key: int,
        item: Item,
        lenders: Sequence[Item],
        owner: tuple[int, str] | None,
    ) -> None:
        """`owner` is the key and the id of the item that this item is a companion of."""
        is_of_file = item.source is not None or item.origin.filename or "kind" in item.facts
        found = (
            item_facts.derived(item, self._opening(key, item), lenders)
            if is_of_file
            else item_facts.of_note(item)
        )
        if found and owner:
            found.shown["companion_of"] = owner[1]
        shown = found.shown if found else {}
        sql = "SELECT companion_of FROM facts WHERE item = ?"
        if shown == item.facts and (not owner or owner[0] == scalar(self.db, sql, key)):
            return
        if found:
            insert(self.db, _INSERT_FACTS, [self._row(key, found, owner[0] if owner else None)])
        else:
            self.db.execute("DELETE FROM facts WHERE item = ?", (key,))
        self.index_again(key, item, replace(item, facts=shown))
        mark_changed(self.db, key)
        mark_metadata_changed(self.db, self._collection)

    def _row(self, key: int, found: Derived, owner: int | None) -> tuple[Any, ...]:
        moment, source = found.date or (None, None)
        days = (moment.first_day, moment.last_day, moment.second) if moment else (None, None, 0)
        return key, self._collection, *days, source, FILE_KINDS.index(found.kind), owner, as_json(found.shown)

    def _list_namesakes(self, items: Mapping[int, Item]) -> set[int]:
        rows = [
            (self._collection, _hashed(name), each.role != "picture", key)
            for key, item in items.items()
            if (each := companions.member(item))
            for name in companions.group_names(each)
        ]
        insert(self.db, "INSERT OR IGNORE INTO namesakes", rows)
        return {name for _, name, _, _ in rows}

    def _with_companions(self, names: Iterable[int]) -> set[int]:
        """Returns those of the names that several items share, one of which may be a companion."""
        these = "SELECT 1 FROM namesakes WHERE collection = ?1 AND name = value"
        sql = f"""SELECT value FROM json_each(?2)
            WHERE EXISTS ({these} AND may_accompany = 1) AND ({these} LIMIT 1 OFFSET 1)"""
        return (
            {name for (name,) in self.db.execute(sql, (self._collection, listed(names)))} if names else set()
        )

    def _group(self, name: int) -> list[int]:
        """Returns the items that have this name, and those that share another name with them. Hidden items are left out."""
        sql = """SELECT one.item, other.name FROM namesakes AS one CROSS JOIN items ON items.key = one.item
            CROSS JOIN namesakes AS other INDEXED BY namesakes_by_item ON other.item = one.item
            WHERE one.collection = ? AND one.name = ? AND hidden = 0 ORDER BY one.may_accompany DESC LIMIT ?"""
        keys, seen, left = set[int](), {name}, [name]
        while left and len(keys) < _MOST_NAMESAKES:
            for key, other in self.db.execute(sql, (self._collection, left.pop(), _MOST_NAMESAKES)):
                keys.add(key)
                left += [other] * (other not in seen)
                seen.add(other)
        self._unsettled -= seen.difference(left)
        return list(keys)


def _is_paired(item: Item) -> bool:
    return "companions" in item.facts or "companion_of" in item.facts


def _hashed(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)
