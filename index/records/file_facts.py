"""Finds the rows and members that a file's new version leaves as they are, and updates them in bulk.

Each item repeats its whole file's size, time and hash, so even one appended row changes the metadata of them all.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Self

from msgspec import structs

from index.records.fact_writer import FactWriter
from index.records.part_writer import Effects
from index.records.snapshot import read_items
from index.records.types import Item, has_same_corrections, same_metadata
from index.storage.database import LISTED, Connection, listed

# The `_file` fields that describe the whole file. No heading or keyword uses them, so only the filter index is affected.
_FACTS = ("size", "modified_at", "sha256", "rows")

_Changes = tuple[tuple[str, int | str, int | str], ...]  # Each fact's name, old value and new value.
# Groups of items, each with the changes to its facts.
FactChanges = list[tuple[_Changes, list[int]]]


def _changes(stored: Item, item: Item) -> _Changes | None:
    """Returns the whole-file facts that differ between the two items, or None if anything else differs too."""
    before, after = stored.about, item.about
    facts = {name: after[name] for name in _FACTS if name in before and name in after}
    if not (
        (stored.digest, stored.source) == (item.digest, item.source)
        and stored.status != "failed"  # A new version of the file retries a failed item.
        and structs.replace(stored.origin, archive=item.origin.archive) == item.origin
        and has_same_corrections(stored, item)
        and same_metadata(stored.metadata | {"_file": before | facts}, item.metadata)
    ):
        return None
    changes = tuple((name, before[name], new) for name, new in facts.items() if before[name] != new)
    # A client may have sent `_file` with values of any kind.
    is_plain = all(type(old) is type(new) and type(new) in (int, str) for _, old, new in changes)
    return changes if is_plain else None


def is_unchanged(stored: Item, item: Item) -> bool:
    """Whether the two items differ in whole-file facts at most."""
    return _changes(stored, item) is not None


def items_of_member(db: Connection, collection: int, file_id: str, name: str) -> dict[int, Item]:
    """Returns a member's own item and the items nested inside the member, by key and without their text."""
    sql = "SELECT key FROM items WHERE collection = ?1 AND hidden = 0 AND id >= ?2 AND id < ?2 || '$'"  # "$" follows "#".
    keys = [key for (key,) in db.execute(sql, (collection, f"{file_id}#{name}"))]
    found = read_items(db, keys, text=False).items()
    return {key: item for key, item in found if item.origin.inside[:1] == (name,)}


class UnchangedItems:
    def __init__(self) -> None:
        # Item keys, grouped by the changes to their `_file` and by their new `Origin.archive`.
        self._keys: dict[tuple[_Changes, str | None], list[int]] = defaultdict(list)

    @classmethod
    def undoing(cls, facts: FactChanges) -> Self:
        undone = cls()
        for changes, keys in facts:
            undone._keys[tuple((name, new, old) for name, old, new in changes), None] += keys
        return undone

    def changes(self) -> FactChanges:
        return [(changes, keys) for (changes, _), keys in self._keys.items()]

    def __iter__(self) -> Iterator[int]:
        return (key for keys in self._keys.values() for key in keys)

    def take(self, key: int, stored: Item, item: Item) -> bool:
        """Records the item for a bulk update if it differs from the stored item only in whole-file facts.

        Returns whether it did.
        """
        return self.take_together({key: (stored, item)})

    def take_together(self, pairs: Mapping[int, tuple[Item, Item]]) -> bool:
        """As `take`, but records either all of the items or none of them."""
        found = {key: each for key, pair in pairs.items() if (each := _changes(*pair)) is not None}
        if len(found) < len(pairs):
            return False
        for key, changes in found.items():
            self._keys[changes, pairs[key][1].origin.archive].append(key)
        return True

    def store(self, facts: FactWriter, effects: Effects) -> None:
        """Writes the recorded changes. An item that has been deleted in the meantime stays deleted."""
        db = facts.db
        for (changes, archive), keys in self._keys.items():
            these = listed(keys)
            if archive:
                sql = f"UPDATE items SET origin = json_set(origin, '$.archive', ?) WHERE key IN {LISTED}"
                db.execute(sql, (archive, these))
            if not changes:
                continue
            effects.erased = True
            paths = ", ".join(f"'$._file.{name}', ?" for name, _, _ in changes)
            db.execute(
                f"UPDATE items SET metadata = json_set(metadata, {paths}), revision = revision + 1 WHERE key IN {LISTED}",
                (*(new for _, _, new in changes), these),
            )
            after = {name: new for name, _, new in changes}
            facts.replace_fields(these, {name: old for name, old, _ in changes}, after)
            if "modified_at" in after:
                facts.follow_modification(keys, after["modified_at"])
