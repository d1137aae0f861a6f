"""Chooses and orders a collection's items, for listing and for deletion."""

import heapq
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from index.filters.conditions import Filter
from index.queue import work_queue
from index.records import sources
from index.records.item_columns import Column, column, select
from index.records.snapshot import View
from index.records.types import ItemStatus, is_default_id
from index.storage.database import Connection
from index.vectors import Ints

Order = Literal["oldest", "newest", "name"]

_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Selection:
    """Selects the items that meet every criterion that is set."""

    ids: Sequence[str] | None = None
    filter: Filter | None = None
    status: ItemStatus | None = None
    name: str | None = None  # Part of the title, file name or id, in any case.
    files: Sequence[str] | None = None  # The ids of sources.

    def keys(self, view: View) -> Ints:
        """Returns the keys of the selected items, in the order of `ids` if given, and otherwise ascending."""
        keys = self._named_keys(view)
        if keys is None:
            keys = view.matching_items(self.filter)
        elif self.filter is not None:
            keys = keys[np.isin(keys, view.matching_items(self.filter))]
        if self.status:
            failed = np.isin(keys, work_queue.unfinished_items(view.db, view.collection.key, failed=True))
            pending = np.isin(keys, work_queue.unfinished_items(view.db, view.collection.key, failed=False))
            keys = keys[
                {"failed": failed, "pending": pending & ~failed, "ready": ~pending & ~failed}[self.status]
            ]
        if self.name:
            wanted = folded(self.name)
            keys = keys[np.isin(keys, _names(view, keys).where(lambda names: wanted in names).items)]
        return keys

    def _named_keys(self, view: View) -> Ints | None:
        keys: Ints | None = None
        if self.files is not None:
            owners = filter(
                None, (sources.find(view.db, view.collection.name, each) for each in {*self.files})
            )
            owned = [key for each in owners for key in sources.item_keys(view.db, each.key)]
            keys = view.reached(np.sort(np.array(owned, np.int64)))
        if self.ids is None:
            return keys
        found = view.keys(self.ids)
        named = np.array(
            [found[item_id] for item_id in dict.fromkeys(self.ids) if item_id in found], np.int64
        )
        return named if keys is None else named[np.isin(named, keys)]


def page(
    view: View, keys: Ints, order: Order, cursor: int | None, limit: int
) -> tuple[list[int], int | None]:
    """Returns one page of the ascending `keys` in the given order, and the cursor of the next page if there is one."""
    if order == "name":
        start = cursor or 0
        ordered = keys[first_in_order(_names(view, keys).at(keys), start + limit)]
    elif order == "newest":
        ordered, start = keys[::-1], len(keys) - int(np.searchsorted(keys, cursor)) if cursor else 0
    else:
        ordered, start = keys, int(np.searchsorted(keys, cursor or 0, "right"))
    chosen: list[int] = ordered[start : start + limit].tolist()
    if start + limit >= len(keys):
        return chosen, None
    return chosen, start + limit if order == "name" else chosen[-1]


def folded(text: str) -> str:
    """Case-folds and decomposes the text, so that an accented letter sorts beside the plain letter."""
    return unicodedata.normalize("NFD", text.casefold())


def unaccented(text: str) -> str:
    """Case-folds the text and removes its accents, so that "resume" is found in "Résumé"."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", folded(text))


def first_in_order(values: list[Any], count: int, *, descending: bool = False) -> list[int]:
    """Returns the positions of the first `count` values in sorted order. Equal values keep their order."""
    return (heapq.nlargest if descending else heapq.nsmallest)(count, range(len(values)), values.__getitem__)


def _names(view: View, keys: Ints) -> Column:
    return column(view, "names", _read_names, keys)


def _read_names(db: Connection, collection: int, keys: Ints | None) -> Column:
    """Each item's folded names, with NULs between them: the title, the file name, and the id unless it is a default one."""
    rows = select(db, collection, keys, "key, title, json_extract(origin, '$.filename'), id")
    return Column.of(
        (key, folded("\0".join(filter(None, (title, filename, None if is_default_id(own) else own)))))
        for key, title, filename, own in rows
    )
