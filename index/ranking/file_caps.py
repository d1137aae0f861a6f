"""Limits the hits from one file: by `per_file`, or in `auto` by making a table's rows wait for other files."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from index.filters.conditions import holders
from index.ranking.query import Candidate, Hit, Query
from index.recent import Recent
from index.records.snapshot import View
from index.storage.database import LISTED, integers, listed, scalar
from index.vectors import Ints, Mask

_ROWS_BEFORE_OTHERS = 3
_LARGE_FILE, _LARGE_FILES_KEPT = 1000, 16  # In parts; and how many such files' part rows are cached.

_large_files = Recent[Ints](_LARGE_FILES_KEPT)


class FileCaps:
    """A file is known by its source's key. A note is a file by itself, and is known by its item's key, negated."""

    def __init__(self, query: Query) -> None:
        self._holds_rows = query.per_file is None and query.mode == "auto" and not query.sort
        self._most = _ROWS_BEFORE_OTHERS if self._holds_rows else query.per_file
        self._counts: Counter[int] = Counter()
        self._full: dict[int, View] = {}
        self._archives: set[int] = set()  # The full files that may have other items besides rows.
        self._run: Sequence[Candidate] = ()
        self._file_of: dict[int, int] | None = None  # For the items of `_run` that count towards a cap.

    @property
    def has_waiting_rows(self) -> bool:
        return self._holds_rows and bool(self._full)

    def release_rows(self) -> None:
        if self._holds_rows:
            self._most, self._full = None, {}

    def begin(self, run: Sequence[Candidate]) -> None:
        """Sets the candidates that `is_full` will be asked about."""
        self._run, self._file_of = run, None

    def count(self, hit: Hit) -> None:
        item = hit.item
        if self._most is None or (self._holds_rows and (item.row_number is None or not item.source)):
            return
        file = item.source or -hit.candidate.item
        self._counts[file] += 1
        if self._counts[file] == self._most:
            self._full[file] = hit.candidate.view
            if self._holds_rows and item.origin.inside:
                self._archives.add(file)

    def is_full(self, candidate: Candidate) -> bool:
        if not self._full:
            return False
        if self._file_of is None:
            rows_only = "AND json_type(metadata, '$._file.row') = 'integer'" * self._holds_rows
            sql = f"SELECT key, coalesce(source, -key) FROM items WHERE key IN {LISTED} {rows_only}"
            self._file_of = dict(candidate.view.db.execute(sql, (listed(each.item for each in self._run),)))
        return self._file_of.get(candidate.item) in self._full

    def room(self, view: View) -> Mask | None:
        """Returns the mask of the parts that no full file owns, or None if that is all of them."""
        if not (files := [file for file, owner in self._full.items() if owner is view]):
            return None
        mask = np.ones(len(view.parts), bool)
        mask[_part_rows(view, tuple(files), tuple(self._archives))] = False
        return mask


def _part_rows(view: View, files: tuple[int, ...], archives: tuple[int, ...]) -> Ints:
    """Returns the part rows of the files. Of the files in `archives`, only the parts of tables count."""
    name = view.collection.generation, view.collection.version, files, archives
    if (rows := _large_files.get(name)) is not None:
        return rows
    sql = f"SELECT group_concat(key) FROM items WHERE source IN {LISTED}"
    whole = integers(scalar(view.db, sql, listed(set(files) - set(archives))))
    members = integers(scalar(view.db, sql, listed(archives)))
    if len(members):
        members = members[np.isin(members, holders(view.db, view.collection.key, "_file.row"))]
    notes = np.array([-file for file in files if file < 0], np.int64)
    rows = view.parts.rows_of_items(np.concatenate([whole, members, notes]))
    return _large_files.put(name, rows) if len(rows) >= _LARGE_FILE else rows
