"""Changes one collection's parts, vectors and keywords, inside a transaction."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from index.keywords import fts
from index.ranking.part_table import PartTable
from index.records import annotations, catalog, inputs, reuse, subtitles
from index.records.catalog import as_json
from index.records.snapshot import PART_TEXT, View
from index.records.types import MODALITIES, Item, Part, Stage
from index.storage.database import LISTED, Connection, insert, integers, listed, scalar
from index.vectors import Floats, from_bytes, to_bytes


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
    """Returns the table's next unused key. Parts and vectors share the counter of `parts`."""
    return int(scalar(db, "SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0) + 1


def _numbered(item: Item) -> Iterable[tuple[int, Part]]:
    return enumerate(item.parts) if item.parts else [(-1, Part(item.modality))]


class PartWriter:
    def __init__(self, view: View, effects: Effects) -> None:
        self.view = view
        self.db = view.db
        self.added_vectors = 0
        self._collection = view.collection
        self._effects = effects
        self._changed = array("q")

    def add(self, items: Mapping[int, Item], job: int) -> None:
        """Stores the parts of `items`, and queues those without vectors. An unread item gets a placeholder."""
        self._insert(
            ((key, item, *numbered) for key, item in items.items() for numbered in _numbered(item)), job
        )
        self._effects.touched_items.extend(items)
        if catalog.public_name(self._collection) == self._collection.name:
            for key, item in items.items():
                if item.origin.media and item.parts:
                    annotations.queue(self.db, self._collection, key, item)
                    subtitles.follow(self.db, self._collection.key, key, item)

    def replace(self, items: Mapping[int, Item], job: int) -> None:
        self.remove(list(items), replaced=True)
        self.add(items, job)

    def revise(self, key: int, item: Item, *, is_renamed: bool) -> None:
        """As `replace`, but a part whose input is unchanged keeps its job and its vector's key, so the graphs need no update."""
        sql = f"""SELECT number, parts.key, input, {PART_TEXT}, span, text_source, job
            FROM parts INDEXED BY parts_by_item JOIN items ON items.key = item WHERE item = ? AND parts.collection = ?"""
        stored = {number: rest for number, *rest in self.db.execute(sql, (key, self._collection.key))}
        new, reworded, job = [], [], 0
        for number, part in _numbered(item):
            part_key, input_hash, *words, job = stored.get(number, (None, None, None, job))
            if part_key is None or input_hash != part.input or part.vector is not None:
                new.append((key, item, number, part))
                continue
            del stored[number]
            span = part.span and as_json(part.span)
            if is_renamed or number < 0 or words != [part.text, span, part.text_source]:
                sql = "UPDATE parts SET text = ?, span = ?, text_source = ? WHERE key = ?"
                self.db.execute(sql, (part.text, span, part.text_source, part_key))
                reworded.append((part_key, None if part.is_repeat else part.text or ""))
        self._delete([part_key for part_key, *_ in stored.values()], replaced=True)
        self._reword(item, reworded)
        self._insert(new, max(job, 0))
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

    def _insert(self, new: Iterable[tuple[int, Item, int, Part]], job: int) -> None:
        """Inserts parts, each given as (item key, item, part number, part)."""
        parts: list[tuple[Any, ...]] = []
        vectors, searchable, heading = [], [], (0, "")
        key = next_key(self.db, "parts")
        for item_key, item, number, part in new:
            vector = self._known_vector(part)
            stage, tokens = (Stage.DONE, 0) if vector is not None else self._work(item, part)
            owner = key, self._collection.key, item_key, number, MODALITIES.index(part.modality)
            state = int(stage), job, tokens, part.input, None if vector is None else key
            is_whole_text = part.modality == "text" and part.text == item.text
            content = part.medium, part.span and as_json(part.span), None if is_whole_text else part.text
            parts.append((*owner, *state, *content, part.text_source, part.is_repeat))
            if vector is not None:
                vectors.append((key, to_bytes(vector)))
            if not part.is_repeat:
                heading = heading if heading[0] == item_key else (item_key, item.heading)
                searchable.append((key, heading[1], part.text or ""))
            key += 1
        insert(self.db, "INSERT INTO parts", parts)
        self.db.executemany("INSERT INTO vectors VALUES (?, ?)", vectors)
        fts.add(self.db, self._collection.key, searchable)
        self._changed.extend(range(key - len(parts), key))
        self._effects.parts_done[job] += len(vectors)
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
        self._changed.extend(keys)

    def _reword(self, item: Item, parts: Sequence[tuple[int, str | None]]) -> None:
        """Indexes the parts' keywords again under new part keys, because caches rely on a key's words never changing.

        `parts` has each part's key and text. The text is None for a derived passage (`is_repeat`), which has no keywords.
        """
        if not parts:
            return
        old, first = [key for key, _ in parts], next_key(self.db, "parts")
        new, heading = range(first, first + len(parts)), item.heading
        self.db.executemany("UPDATE parts SET key = ? WHERE key = ?", zip(new, old, strict=True))
        self.db.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'parts'", (new[-1],))
        fts.remove(self.db, self._collection.key, old)
        rows = ((key, heading, text) for key, (_, text) in zip(new, parts, strict=True) if text is not None)
        fts.add(self.db, self._collection.key, rows)
        self._changed.extend([*old, *new])

    def set_vector(self, part: int, item: int, job: int, vector: Floats) -> None:
        key = next_key(self.db, "parts")
        self.db.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'parts'", (key,))
        self.db.execute("INSERT INTO vectors VALUES (?, ?)", (key, to_bytes(vector)))
        self.db.execute(f"UPDATE parts SET vector = ?, stage = {Stage.DONE:d} WHERE key = ?", (key, part))
        self._changed.append(part)
        self._effects.touched_items.append(item)
        self._effects.parts_done[job] += 1
        self.added_vectors += 1

    def finish(self) -> PartTable | None:
        """Returns the part table for the collection's next version, or None if no part changed."""
        if not self._changed:
            return None
        table = self.view.parts.refreshed(self.db, np.array(self._changed, np.int64))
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

    def _work(self, item: Item, part: Part) -> tuple[int, int]:
        if item.parts:
            return Stage.EMBED, inputs.expected_tokens(self._collection.settings, item, part)
        if item.origin.refusal:
            return -Stage.READ, inputs.USUAL_TOKENS["text"]
        if item.origin.name_only and not item.origin.unopened:
            return Stage.DONE, 0
        stage = Stage.OPEN if item.origin.unopened else Stage.READ
        return stage, max(1, item.part_count) * inputs.USUAL_TOKENS[part.modality]
