"""Changes one collection's parts, vectors and keywords, inside a transaction."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from index.contract import MODALITIES
from index.keywords import fts
from index.queue import work_queue
from index.queue.work_queue import Requester
from index.ranking.part_table import PartTable
from index.records import annotations, inputs, reuse, subtitles
from index.records.catalog import as_json
from index.records.snapshot import PART_TEXT, View
from index.records.types import Item, Part, Stage
from index.storage.database import LISTED, Connection, insert, integers, listed, scalar
from index.vectors import Floats, Ints, from_bytes, to_bytes


@dataclass
class Effects:
    """What a transaction's writers leave to be done at its end."""

    touched_items: "array[int]" = field(default_factory=lambda: array("q"))  # Items that may have finished.
    touched_jobs: set[int] = field(default_factory=set)  # Jobs that may have nothing left to wait for.
    touched_sources: set[int] = field(default_factory=set)  # Sources that may have no item left.
    parts_done: Counter[int] = field(default_factory=Counter)  # By job.
    # The keys of replaced vectors, by input hash. They are deleted only at the end of the transaction, so that content that
    # moves to another id can reuse them.
    replaced_vectors: dict[bytes, int] = field(default_factory=dict)
    wanted_originals: set[str] = field(default_factory=set)
    released_originals: set[str] = field(default_factory=set)
    # The hashes of the watched files whose items were removed.
    released_in_place: set[str] = field(default_factory=set)
    erased: bool = False  # Whether data was removed that a scrub must also erase from the files on disk.


def next_key(db: Connection, table: str) -> int:
    """Returns the table's next unused key."""
    return int(scalar(db, "SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0) + 1


def _names(part: Part) -> str | None:
    return None if part.heading is None else as_json(part.heading)


def _numbered(item: Item) -> Iterable[tuple[int | None, Part]]:
    return enumerate(item.parts) if item.parts else [(None, Part(item.modality))]


class PartWriter:
    def __init__(self, view: View, effects: Effects) -> None:
        self.view = view
        self.db = view.db
        self.added_vectors = 0
        self._collection = view.collection
        self._effects = effects
        self._changed = array("q")
        self._hidden_items = view.parts.hidden_items

    def add(self, items: Mapping[int, Item], requester: Requester) -> None:
        """Stores the parts of `items`, and queues those without vectors. An unread item gets a placeholder."""
        self._insert(
            ((key, item, *numbered) for key, item in items.items() for numbered in _numbered(item)), requester
        )
        self._effects.touched_items.extend(items)
        if not self._collection.is_shadow:
            for key, item in items.items():
                if item.origin.media and item.parts:
                    work_queue.queue_annotation(self.db, self._collection, key, item, requester)
                    subtitles.follow(self.db, self._collection.key, key, item)

    def replace(self, items: Mapping[int, Item], requester: Requester) -> None:
        self.remove(list(items), replaced=True)
        self.add(items, requester)

    def store_read(self, key: int, item: Item, requester: Requester) -> None:
        """Stores all that reading an item has given: its parts and, from its file, its title, text and annotations."""
        if item.origin.is_file:
            self.db.execute(
                "UPDATE items SET title = ?, text = ? WHERE key = ?", (item.title, item.text, key)
            )
        if item.origin.media:
            annotations.write(self.db, key, item.annotations)
        self.replace({key: item}, requester)

    def revise(self, key: int, item: Item, *, is_renamed: bool) -> None:
        """As `replace`, but a part whose input is unchanged keeps its work and its vector's key, so the graphs need no update."""
        sql = f"""SELECT number, parts.key, input, {PART_TEXT}, span, text_source
            FROM parts INDEXED BY parts_by_item JOIN items ON items.key = item WHERE item = ? AND parts.collection = ?"""
        stored = {number: rest for number, *rest in self.db.execute(sql, (key, self._collection.key))}
        job = scalar(
            self.db, "SELECT max(job) FROM queue WHERE item = ? AND collection = ?", key, self._collection.key
        )
        new, reworded = [], []
        for number, part in _numbered(item):
            part_key, input_hash, *words = stored.get(number, (None, None))
            if part_key is None or input_hash != part.input or part.vector is not None:
                new.append((key, item, number, part))
                continue
            del stored[number]
            span = part.span and as_json(part.span)
            if is_renamed or number is None or words != [part.text, span, part.text_source]:
                sql = "UPDATE parts SET text = ?, span = ?, text_source = ? WHERE key = ?"
                self.db.execute(sql, (part.text, span, part.text_source, part_key))
                reworded.append((part_key, None if part.is_repeat else part.text or ""))
        self._delete([part_key for part_key, *_ in stored.values()], replaced=True)
        self._reword(item, reworded)
        self._insert(new, Requester(job or 0))
        self._effects.touched_items.append(key)

    def rename(self, key: int, item: Item) -> None:
        """Indexes the keywords of an item's parts again, after the item's heading has changed."""
        sql = f"""SELECT parts.key, CASE WHEN NOT is_repeat THEN coalesce({PART_TEXT}, '') END
            FROM parts INDEXED BY parts_by_item JOIN items ON items.key = item
            WHERE item = ? AND parts.collection = ? ORDER BY number"""
        self._reword(item, self.db.execute(sql, (key, self._collection.key)).fetchall())

    def remove(self, items: Sequence[int], *, replaced: bool = False) -> None:
        sql = f"SELECT group_concat(key) FROM parts INDEXED BY parts_by_item WHERE item IN {LISTED} AND collection = ?"
        self._delete(
            integers(scalar(self.db, sql, listed(items), self._collection.key)).tolist(), replaced=replaced
        )

    def _insert(self, new: Iterable[tuple[int, Item, int | None, Part]], requester: Requester) -> None:
        """Inserts parts, each given as (item key, item, part number, part)."""
        parts: list[tuple[Any, ...]] = []
        vectors, work, searchable, heading = [], [], [], (0, "")
        key = next_key(self.db, "parts")
        for item_key, item, number, part in new:
            vector = self._known_vector(part)
            collection, modality = self._collection.key, MODALITIES.index(part.modality)
            is_whole_text = part.modality == "text" and part.text == item.text
            place = part.medium, part.span and as_json(part.span)
            words = part.text_source, part.is_repeat, None if is_whole_text else part.text
            embedding = part.input, None if vector is None else key
            parts.append(
                (key, collection, item_key, number, modality, *embedding, *place, *words, _names(part))
            )
            if vector is not None:
                vectors.append((key, to_bytes(vector)))
            elif needed := self._work(item, part):
                stage, tokens = needed
                work.append(
                    (key, collection, stage, *requester, modality, item_key, 1, tokens, item.origin.refusal)
                )
            if not part.is_repeat:
                heading = heading if heading[0] == item_key else (item_key, item.heading)
                searchable.append((key, heading[1], part.text or ""))
            key += 1
        insert(self.db, "INSERT INTO parts", parts)
        insert(self.db, "INSERT INTO queue", work)
        self.db.executemany("INSERT INTO vectors VALUES (?, ?)", vectors)
        fts.add(self.db, self._collection.key, searchable)
        self._changed.extend(range(key - len(parts), key))
        self._effects.parts_done[requester.job] += len(vectors)
        self.added_vectors += len(vectors)

    def _delete(self, keys: list[int], *, replaced: bool) -> None:
        if not keys:
            return
        these, kept = f"parts WHERE key IN {LISTED}", self._effects.replaced_vectors
        doomed = [
            (vector,)
            for input_hash, vector in self.db.execute(f"SELECT input, vector FROM {these}", (listed(keys),))
            if vector and not (replaced and input_hash and kept.setdefault(input_hash, vector) == vector)
        ]
        self.db.executemany("DELETE FROM vectors WHERE key = ?", doomed)
        fts.remove(self.db, self._collection.key, keys)
        self.db.execute(f"DELETE FROM {these}", (listed(keys),))
        work_queue.remove(self.db, keys)
        self._changed.extend(keys)

    def _reword(self, item: Item, parts: Sequence[tuple[int, str | None]]) -> None:
        """Indexes the parts' keywords again under new part keys, because caches rely on a key's words never changing.

        `parts` has each part's key and text. The text is None for a derived passage (`is_repeat`), which has no keywords.
        """
        if not parts:
            return
        old, new, heading = [key for key, _ in parts], work_queue.take_keys(self.db, len(parts)), item.heading
        for table in ("parts", "queue"):
            self.db.executemany(f"UPDATE {table} SET key = ? WHERE key = ?", zip(new, old, strict=True))
        fts.remove(self.db, self._collection.key, old)
        rows = ((key, heading, text) for key, (_, text) in zip(new, parts, strict=True) if text is not None)
        fts.add(self.db, self._collection.key, rows)
        self._changed.extend([*old, *new])

    def set_vector(self, part: int, item: int, job: int, vector: Floats) -> None:
        (key,) = work_queue.take_keys(self.db, 1)
        self.db.execute("INSERT INTO vectors VALUES (?, ?)", (key, to_bytes(vector)))
        self.db.execute("UPDATE parts SET vector = ? WHERE key = ?", (key, part))
        self.db.execute("DELETE FROM queue WHERE key = ?", (part,))
        self._changed.append(part)
        self._effects.touched_items.append(item)
        self._effects.parts_done[job] += 1
        self.added_vectors += 1

    def set_hidden(self, items: Sequence[int] | Ints, is_hidden: bool) -> None:
        """Records which items are hidden, for the next part table."""
        if len(items) and is_hidden:
            self._hidden_items = np.concatenate([self._hidden_items, items])
        elif len(items) and len(self._hidden_items):
            self._hidden_items = self._hidden_items[~np.isin(self._hidden_items, items)]

    def finish(self) -> PartTable | None:
        """Returns the part table for the collection's next version, or None if no part changed."""
        table = self.view.parts
        if not self._changed and self._hidden_items is table.hidden_items:
            return None
        table = table.refreshed(self.db, np.array(self._changed, np.int64)) if self._changed else table
        table = replace(table, hidden_items=self._hidden_items)
        self.db.execute(
            "UPDATE collections SET vector_count = ?, version = version + 1 WHERE key = ?",
            (len(table) - table.first_embedded, self._collection.key),
        )
        return table

    def _known_vector(self, part: Part) -> Floats | None:
        if part.vector is not None or part.input is None:
            return part.vector
        width = self._collection.space.width
        if replaced := self._effects.replaced_vectors.get(part.input):
            return from_bytes(scalar(self.db, "SELECT vector FROM vectors WHERE key = ?", replaced), width)
        return reuse.stored_vector(self.db, part.input, width)

    def _work(self, item: Item, part: Part) -> tuple[Stage, int] | None:
        """Returns the stage that a part with no vector waits for, and a guess at its tokens."""
        if item.parts:
            return Stage.EMBED, inputs.expected_tokens(self._collection.settings, item, part)
        if item.origin.name_only and not (item.origin.unopened or item.origin.refusal):
            return None
        stage = Stage.OPEN if item.origin.unopened else Stage.READ
        return stage, max(1, item.part_count) * inputs.USUAL_TOKENS[part.modality]
