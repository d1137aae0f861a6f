"""Groups a collection's identical and nearly identical files, by the rule that searches use."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from index.contract import MODALITIES
from index.filters.conditions import Filter
from index.ranking.near_duplicates import LEAST_COSINE, TEXT_STEPS, File, are_alike
from index.ranking.near_pairs import near_pairs
from index.records.snapshot import View, read_items, read_vectors
from index.storage.database import LISTED, listed
from index.vectors import Ints, unit

_BATCH = 1024  # Files that are read at a time.
_MOST_COMPARED = (
    24  # The most groups that a document is compared with, among documents that have the same text.
)

# Pictures are first compared by the start of their vectors, which takes a twelfth of the memory.
_SKETCH_WIDTH, _LEAST_SKETCH_COSINE = 128, 0.92

# One row for each file. With min(), SQLite takes the other columns from the first item: a table's first row, an archive's
# first member, or the file's own item.
_FILES = f"""SELECT min(items.key), json_extract(origin, '$.inside') IS NULL AND instr(origin, '"media":'),
        json_extract(origin, '$.media[0].sha256'), json_extract(origin, '$.media[0].size'),
        lower(hex(sources.sha256)), coalesce(sources.size, json_extract(metadata, '$._file.size'))
    FROM items LEFT JOIN sources ON sources.key = items.source
    WHERE items.key IN {LISTED} AND (source IS NOT NULL OR json_array_length(origin, '$.media') = 1)
        AND NOT EXISTS (SELECT 1 FROM facts WHERE item = items.key AND companion_of IS NOT NULL)
    GROUP BY coalesce(source, -items.key)"""


class Copy(NamedTuple):
    key: int  # The key of the file's item, or of its first row or member.
    sha256: str
    size: int | None  # An uploaded table's or archive's size is known only if its client sent it.
    is_whole: bool  # Whether the item is the file itself, and not a row or a member.


@dataclass(frozen=True)
class Group:
    copies: list[Copy]  # The best copy is first.

    @property
    def is_identical(self) -> bool:
        return len({copy.sha256 for copy in self.copies}) == 1

    @property
    def saving(self) -> int:
        """The bytes that keeping only the best copy would free."""
        return sum(copy.size or 0 for copy in self.copies[1:])


def duplicate_groups(view: View, condition: Filter | None) -> list[Group]:
    """Returns the groups among the files that match the filter, with the largest saving first."""
    by_hash: dict[str, list[Copy]] = defaultdict(list)
    for key, is_whole, *facts in view.db.execute(_FILES, (listed(view.matching_items(condition)),)):
        sha256, size = facts[:2] if is_whole else facts[2:]
        if sha256 and size != 0:
            by_hash[sha256].append(Copy(key, sha256, size if type(size) is int else None, bool(is_whole)))
    # The first of a file's exact copies stands for them all.
    firsts = {copies[0].key: copies for copies in by_hash.values()}
    wholes = sorted(
        (key for key in firsts if firsts[key][0].is_whole), key=lambda key: -(firsts[key][0].size or 0)
    )
    finder = _Finder(view)
    near = finder.groups(wholes)
    joined = [[copy for key in keys for copy in firsts.pop(key)] for keys in near]
    groups = [Group(finder.best_first(copies)) for copies in (*joined, *firsts.values()) if len(copies) > 1]
    return sorted(groups, key=lambda group: (-group.saving, group.copies[0].key))


class _Finder:
    def __init__(self, view: View) -> None:
        self._view = view
        self._file = lru_cache(maxsize=_BATCH)(lambda key: next(self._files([key])))

    def groups(self, keys: list[int]) -> list[list[int]]:
        """Returns the groups of near-duplicates. Each file of a group is like the group's first file in `keys`."""
        parts = self._view.parts
        with_text = set(np.unique(parts.items[parts.modalities == MODALITIES.index("text")]).tolist())
        documents = self._by_text([key for key in keys if key in with_text], TEXT_STEPS)
        groups = [group for same in documents for group in self._split(same)]
        grouped = {key for group in groups for key in group}
        return groups + list(self._by_picture([key for key in keys if key not in grouped]))

    def best_first(self, copies: list[Copy]) -> list[Copy]:
        return sorted(copies, key=lambda copy: self._file(copy.key).quality, reverse=True)

    def _files(self, keys: list[int]) -> Iterator[File]:
        for start in range(0, len(keys), _BATCH):
            some = keys[start : start + _BATCH]
            items = read_items(self._view.db, some, text=False)
            yield from (File(self._view, key, items[key]) for key in some)

    def _by_text(self, keys: list[int], steps: tuple[int | None, ...]) -> Iterator[list[int]]:
        """Yields the sets of documents that have the same text."""
        if not steps:
            yield keys
            return
        same: dict[Hashable, list[int]] = defaultdict(list)
        for file in self._files(keys):
            if file.is_comparable and (text := file.text_key(steps[0])):
                same[text, file.identity].append(file.key)
        for own in same.values():
            if len(own) > 1:
                yield from self._by_text(own, steps[1:])

    def _split(self, keys: list[int]) -> Iterable[list[int]]:
        groups: list[list[int]] = []
        for key in keys:
            alike = (
                each for each in groups[-_MOST_COMPARED:] if are_alike(self._file(each[0]), self._file(key))
            )
            if group := next(alike, None):
                group.append(key)
            else:
                groups.append([key])
        return (group for group in groups if len(group) > 1)

    def _by_picture(self, keys: list[int]) -> Iterator[list[int]]:
        keys, vectors = self._first_pictures(keys)
        pairs = self._near_pairs(vectors)
        starts = pairs[:, 0].searchsorted(np.arange(len(keys) + 1))
        is_grouped = np.zeros(len(keys), bool)
        for first in np.unique(pairs[:, 0]).tolist():
            if is_grouped[first]:
                continue
            is_grouped[first], group, tried = True, [first], {first}
            # The neighbours of members are tried too, because a long burst has more pictures than one picture has neighbours.
            for member in group:
                for other in pairs[starts[member] : starts[member + 1], 1].tolist():
                    if other not in tried and not is_grouped[other]:
                        tried.add(other)
                        if are_alike(self._file(keys[first]), self._file(keys[other])):
                            is_grouped[other] = True
                            group.append(other)
            if len(group) > 1:
                yield [keys[member] for member in group]

    def _first_pictures(self, keys: list[int]) -> tuple[list[int], Ints]:
        """Returns the keys of the files that have an embedded picture, and the key of each file's first picture's vector."""
        parts = self._view.parts
        rows = parts.embedded_rows[MODALITIES.index("image")]
        rows = rows[np.argsort(-parts.keys[rows])]
        first_vectors = dict(zip(parts.items[rows].tolist(), parts.vectors[rows].tolist(), strict=True))
        keys = [key for key in keys if key in first_vectors]
        return keys, np.array([first_vectors[key] for key in keys], np.int64)

    def _near_pairs(self, vectors: Ints) -> Ints:
        """Returns the sorted pairs of positions in `vectors` whose pictures lie near enough to be duplicates."""
        db, width = self._view.db, min(_SKETCH_WIDTH, self._view.collection.space.width)
        sketches = np.zeros((len(vectors), width), np.float16)
        for start in range(0, len(vectors), _BATCH):
            sketches[start : start + _BATCH] = unit(read_vectors(db, vectors[start : start + _BATCH]), width)
        pairs = near_pairs(sketches, _LEAST_SKETCH_COSINE)
        is_near = np.zeros(len(pairs), bool)
        for start in range(0, len(pairs), _BATCH):
            ones, others = (read_vectors(db, keys) for keys in vectors[pairs[start : start + _BATCH]].T)
            is_near[start : start + _BATCH] = np.einsum("ij,ij->i", ones, others) >= LEAST_COSINE
        return pairs[is_near]
