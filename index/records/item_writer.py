"""Changes one collection's items, inside a transaction."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from msgspec import structs

from index.errors import Stale
from index.queue import jobs, work_queue
from index.queue.work_queue import Requester
from index.records import annotations, edits, sources, subtitles
from index.records.catalog import as_json
from index.records.fact_writer import FactWriter, mark_metadata_changed
from index.records.file_facts import UnchangedItems, is_unchanged
from index.records.part_writer import Effects, PartWriter, next_key
from index.records.snapshot import item_keys, items_by_id, read_items
from index.records.types import Annotations, Corrections, Item, Metadata, has_same_corrections, same_metadata
from index.storage.database import LISTED, insert, listed
from index.storage.originals import hashes_in_place

WriteOutcome = Literal["added", "updated", "unchanged"]


class Written(NamedTuple):
    key: int
    outcome: WriteOutcome


@dataclass(eq=False)
class Draft:
    """A file's new version while it is stored but hidden. index/records/hidden_versions.py begins and publishes it."""

    key: int
    shared: list[int] = field(
        default_factory=list
    )  # The keys of the stored items that the new version leaves in place.
    unchanged: UnchangedItems = field(
        default_factory=UnchangedItems
    )  # The changes that those items will get.
    # The number of stored items that it replaces or shares, and the sum of their keys and revisions.
    compared: int = 0
    checksum: int = 0


def _same_content(stored: Item, item: Item) -> bool:
    held_as = {"kept": item.origin.kept, "archive": item.origin.archive}
    if stored.digest != item.digest or structs.replace(stored.origin, **held_as) != item.origin:
        return False
    # A watched file that gains corrections is revised in the background, which keeps its vectors and its transcript.
    is_revisable = item.origin.in_place and item.origin.is_file and stored.annotations.edits == Corrections()
    return is_revisable or has_same_corrections(stored, item)


class ItemWriter:
    def __init__(
        self,
        parts: PartWriter,
        reindex: tuple[PartWriter, Requester] | None,
        effects: Effects,
        has_bytes: Callable[[str], bool],
    ) -> None:
        """`reindex` is the writer of the shadow collection, and the job that fills it."""
        self.view = parts.view
        self.db = parts.db
        self.outcomes: Counter[WriteOutcome] = Counter()
        self._parts = parts
        self._reindex = reindex
        self.effects = effects
        self._has_bytes = has_bytes
        self._collection = parts.view.collection.key
        self.facts = FactWriter(self.db, self._collection, self._rename)

    def put(
        self,
        items: Sequence[Item],
        requester: Requester | None = None,
        *,
        unread_replaces: bool = False,
        draft: Draft | None = None,
        are_read_again: bool = False,
    ) -> dict[str, Written]:
        """Adds or replaces items, and queues their remaining work for `requester`. An id may appear only once in a call.

        With a `draft`, the new items are hidden in it, and nothing that can be found changes yet. Items that
        `are_read_again` replace the stored ones even if their content is the same.

        Raises Stale if an unread item would replace different content, unless `unread_replaces` is set. With no `requester`,
        it also raises Stale unless each unread item is already stored and ready.
        """
        ids = [item.id for item in items]
        stored = items_by_id(self.db, self._collection, ids)
        # The ids that a table repeats. The later row wins.
        repeated = item_keys(self.db, self._collection, ids, draft.key) if draft else {}
        written, new, unchanged = {}, [], draft.unchanged if draft else UnchangedItems()
        for item in items:
            key, before = stored.get(item.id, (0, None))
            if item.expected_version not in (None, before.version if before else ""):
                raise Stale
            is_same = before is not None and not are_read_again and _same_content(before, item)
            if item.parts is None and not item.origin.name_only:
                is_ready = before is not None and is_same and before.status == "ready"
                if (before and not is_same and not unread_replaces) or (requester is None and not is_ready):
                    raise Stale
            if draft and before and item.id not in repeated:
                draft.compared += 1
                draft.checksum += sum(map(int, before.version.split(".")))
            if before and is_same and (not draft or (is_unchanged(before, item) and item.id not in repeated)):
                outcome = self._refresh(key, before, item, requester or Requester(), unchanged)
                written[item.id] = Written(key, outcome)
                if draft:
                    draft.shared.append(key)
            elif before and is_same and item.parts is None and has_same_corrections(before, item):
                copy = self.view.whole_item(key)
                new.append(
                    replace(
                        item,
                        title=copy.title,
                        text=copy.text,
                        annotations=copy.annotations,
                        parts=copy.parts or None,
                    )
                )
            else:
                new.append(item)
        if draft:
            self.remove(list(repeated.values()))
        else:
            unchanged.store(self.facts, self.effects)
            self.remove([stored[item.id][0] for item in new if item.id in stored], replaced=True)
        for key, item in self._insert(new, requester or Requester(), draft.key if draft else 0).items():
            written[item.id] = Written(key, "updated" if item.id in stored else "added")
        self.outcomes.update(outcome for _, outcome in written.values())
        return written

    def hide(self, keys: Sequence[int], version: int) -> None:
        """Moves items into a hidden version, and takes them out of the jobs that wait for them."""
        sources.discard_kept_versions(self.db, sources.of_items(self.db, keys))
        subtitles.follow_items(self.db, self._collection, keys)
        self.facts.follow(keys)
        sql = f"UPDATE items SET hidden = ? WHERE key IN {LISTED} AND +hidden = 0 RETURNING key"
        keys = [key for (key,) in self.db.execute(sql, (version, listed(keys)))]
        self.effects.touched_jobs |= jobs.leave(self.db, keys)
        self._parts.set_hidden(keys, True)
        self._count(-len(keys))

    def show(self, version: int, source: int | None = None) -> list[int]:
        """Lets a hidden version's items be found, unless their ids are taken. Returns their keys."""
        sql = """UPDATE OR IGNORE items SET hidden = 0, source = coalesce(?, source)
            WHERE collection = ? AND hidden = ? RETURNING key"""
        keys = [key for (key,) in self.db.execute(sql, (source, self._collection, version))]
        # Cached filter matches assume that an item appears only with a higher key than all before it.
        mark_metadata_changed(self.db, self._collection)
        self.facts.follow(keys)
        subtitles.follow_items(self.db, self._collection, keys)
        self._parts.set_hidden(keys, False)
        self._count(len(keys))
        return keys

    def set_metadata(self, key: int, values: Metadata, *, keeps_version: bool = False) -> None:
        self.effects.erased |= not keeps_version
        before = read_items(self.db, [key], text=False)[key]
        sql = "UPDATE items SET metadata = ?, revision = revision + ? WHERE key = ?"
        self.db.execute(sql, (as_json(values), not keeps_version, key))
        self.facts.index_again(key, before, replace(before, metadata=values))
        self.facts.refresh([key])

    def _rename(self, key: int, item: Item) -> None:
        self.effects.erased = True
        for writer in self._writers():
            writer.rename(key, item)

    def store_read(self, key: int, item: Item, requester: Requester) -> None:
        """Stores what reading a stored item has given, and the facts that follow from it."""
        self._parts.store_read(key, item, requester)
        if item.origin.is_file:
            self.facts.refresh([key])

    def set_source(self, key: int, stored: Item, source: int | None) -> None:
        self.db.execute("UPDATE items SET source = ? WHERE key = ?", (source, key))
        self.effects.touched_sources.update(filter(None, [stored.source]))
        self.facts.refresh([key])

    def revise(self, key: int, item: Item, *, is_new_content: bool = False) -> None:
        """Stores an item's new title, text and annotations.

        If `item` has no parts, the stored parts are kept, unless `is_new_content` is set.
        """
        before, collection = read_items(self.db, [key])[key], self.view.collection
        annotations.write(self.db, key, item.annotations)
        if item.parts or is_new_content or not before.part_count:
            if item.text != before.text:  # A part may use its item's text instead of storing a copy.
                self._parts.remove([key], replaced=True)
            sql = "UPDATE items SET digest = ?, title = ?, text = ?, origin = ? WHERE key = ?"
            self.db.execute(sql, (item.digest, item.title, item.text, as_json(item.origin), key))
            self._parts.revise(key, item, is_renamed=item.heading != before.heading)
        if item.parts:
            work_queue.queue_annotation(self.db, collection, key, item)
        if self._reindex:
            self._reindex[0].replace({key: replace(item, parts=None)}, self._reindex[1])
        if is_new_content or item.annotations.edits != before.annotations.edits:
            self.db.execute("UPDATE items SET revision = revision + 1 WHERE key = ?", (key,))
            self.effects.erased = True
            self._writers()
        if item.origin.is_file:
            self.facts.refresh([key])
        self.effects.touched_items.append(key)

    def _writers(self) -> list[PartWriter]:
        """Returns the part writers of the collection and of its shadow collection, and marks both as needing a scrub."""
        writers = [self._parts, *(self._reindex or ())[:1]]
        keys = [(writer.view.collection.key,) for writer in writers]
        self.db.executemany("UPDATE collections SET needs_scrub = 1 WHERE key = ?", keys)
        return writers

    def delete(self, keys: Sequence[int]) -> None:
        """Removes items that the user has deleted, and erases their edits too."""
        owners = sources.of_items(self.db, keys)
        edits.erase(self.db, keys)
        self.remove(keys)
        sources.erase_edits_if_empty(self.db, owners)

    def remove(self, keys: Sequence[int], *, replaced: bool = False) -> None:
        """Removes the items and their pending work, and takes them out of the jobs that wait for them."""
        # Drop keys that are repeated or already gone, which would make the item count wrong.
        sql = f"SELECT key, hidden FROM items WHERE key IN {LISTED} AND +collection = ?"
        hidden = dict(self.db.execute(sql, (listed(keys), self._collection))) if keys else {}
        if not (keys := list(hidden)):
            return
        visible = [key for key in keys if not hidden[key]]
        self.effects.erased = True
        self.effects.touched_sources.update(owners := sources.of_items(self.db, keys))
        if visible:
            sources.discard_kept_versions(self.db, owners)
        self._parts.set_hidden([key for key in keys if hidden[key]], False)
        these = (listed(keys),)
        held = self.db.execute(f"SELECT sha256 FROM originals WHERE item IN {LISTED}", these)
        self.effects.released_originals.update(sha256 for (sha256,) in held)
        self.effects.released_in_place.update(hashes_in_place(self.db, f"key IN {LISTED}", *these))
        subtitles.follow_items(self.db, self._collection, visible)
        self.facts.remove(keys)
        for writer in self._writers():
            writer.remove(keys, replaced=replaced)
        self.effects.touched_jobs |= jobs.leave(self.db, keys)
        for table in ("originals", "annotations", "queue"):
            self.db.execute(f"DELETE FROM {table} WHERE item IN {LISTED}", these)
        self.db.execute(f"DELETE FROM items WHERE key IN {LISTED}", these)
        self._count(-len(visible))

    def _refresh(
        self, key: int, before: Item, item: Item, requester: Requester, unchanged: UnchangedItems
    ) -> WriteOutcome:
        """Updates an item that is added again with the same content.

        This restores an original that was lost or not kept, and retries the item if it had failed.
        """
        is_same = same_metadata(before.metadata, item.metadata)
        if not is_same and not unchanged.take(key, before, item):
            self.set_metadata(key, item.metadata)
        if before.source != item.source:
            self.set_source(key, before, item.source)
        if not has_same_corrections(before, item):
            annotations.write(
                self.db, key, structs.replace(annotations.read(self.db, key), edits=item.annotations.edits)
            )
            work_queue.queue_revision(self.db, self._collection, key)
        if (item.origin.kept and not before.origin.kept) or item.origin.archive != before.origin.archive:
            self.db.execute("UPDATE items SET origin = ? WHERE key = ?", (as_json(item.origin), key))
        self._hold_originals({key: item}, is_needed=before.origin.kept or before.status != "ready")
        if (
            before.status != "ready"
            and item.parts
            and annotations.read(self.db, key) in (Annotations(), item.annotations)
        ):
            facts = read_items(self.db, [key], text=False)[key].facts
            self.store_read(key, replace(item, facts=facts), requester)
        else:
            if before.origin.refusal:  # A retry would only fail again.
                self.effects.touched_items.append(key)
                return "unchanged" if is_same else "updated"
            self.effects.parts_done[requester.job] += work_queue.take_over(
                self.db, self._collection, key, requester
            )
            self.effects.touched_items.append(key)
        return "unchanged" if is_same else "updated"

    def _insert(self, new: Sequence[Item], requester: Requester, hidden: int) -> dict[int, Item]:
        if not new:
            return {}
        items = dict(enumerate(new, next_key(self.db, "items")))
        insert(
            self.db,
            "INSERT INTO items",
            (
                (
                    key,
                    self._collection,
                    item.id,
                    hidden,
                    item.source,
                    0,
                    item.digest,
                    item.title,
                    as_json(item.metadata),
                    as_json(item.origin),
                    item.text,
                )
                for key, item in items.items()
            ),
        )
        self.facts.add(items, is_draft=bool(hidden))
        self._hold_originals(items, is_needed=self._reindex is not None)
        for key, item in items.items():
            if item.annotations != Annotations():
                annotations.write(self.db, key, item.annotations)
        self._parts.add(items, requester)
        if self._reindex:
            shadow, reindex_job = self._reindex
            shadow.add({key: replace(item, parts=None) for key, item in items.items()}, reindex_job)
        if hidden:
            self._parts.set_hidden(list(items), True)
        else:
            self._count(len(items))
        return items

    def _hold_originals(self, items: Mapping[int, Item], *, is_needed: bool) -> None:
        """Records the items' references to their originals.

        An original that is not to be kept permanently is still held until its item's processing no longer needs it.
        """
        rows = [
            (medium.sha256, key)
            for key, item in items.items()
            for medium in item.origin.media
            if item.origin.kept or ((is_needed or self._has_work(item)) and self._has_bytes(medium.sha256))
        ]
        self.db.executemany("INSERT OR IGNORE INTO originals VALUES (?, ?)", rows)
        self.effects.wanted_originals.update(sha256 for sha256, _ in rows)

    def _has_work(self, item: Item) -> bool:
        settings = self.view.collection.settings
        return not item.is_embedded or any(
            annotations.lacking(item, settings, stage) for stage in annotations.MODALITY_OF
        )

    def _count(self, added: int) -> None:
        sql = "UPDATE collections SET item_count = item_count + ? WHERE key = ?"
        self.db.execute(sql, (added, self._collection))
