"""Carries the user's metadata over to a file's new version, for `keep_metadata_from`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from app.ingest.accept import RequestItem
from index import annotations, browsing
from index.filters import metadata
from index.reading import View, items_by_id
from index.records import Annotations, Edits, Item, Metadata
from index.storage.database import Connection


def own_metadata(item: Item) -> Metadata:
    return {name: value for name, value in item.metadata.items() if name != "_file"}


def _table_of(row: Item) -> str | None:
    """The id that its table was sent with. None if the row has an id of its own."""
    return row.id.removesuffix(ending) if row.id.endswith(ending := _ending(row)) else None


def _ending(row: Item) -> str:
    sheet = row.about.get("sheet")
    return f"#{sheet}!{row.row_number}" if sheet else f"#{row.row_number}"


def _former_id(item: Item, former_file: str) -> str:
    """Of the same member, or of its table."""
    return "#".join((former_file, *item.source.inside))


def with_former_edits(db: Connection, collection: int, item: Item, former_file: str) -> Item:
    """For an unread item. A document's corrected text would hide its new one, and stays only for the same bytes."""
    if not (item.source.media or item.source.withheld) or item.has_own_text:
        return item
    for key, former in items_by_id(db, collection, [_former_id(item, former_file)]).values():
        edits = annotations.read(db, key).edits
        if item.source.withheld:  # A corrected text is still the text of the secret.
            title = item.title if edits.title is None else edits.title or None
            return replace(item, title=title, annotations=Annotations(edits=Edits(edits.title)))
        if item.modality == "text" and former.source.media != item.source.media:
            edits = Edits(edits.title)
        if former.modality == item.modality:
            return replace(item, annotations=Annotations(edits=edits))
    return item


class KeptMetadata:
    """Looks before anything is written, since one request may replace the items that it takes from."""

    def __init__(
        self, view: View, former_ids: Mapping[int, str], batches: Iterable[list[RequestItem]]
    ) -> None:
        self._defaults: dict[str, Metadata] = {}  # By the new item's id, as are the patches.
        self._patches: dict[str, Metadata] = {}
        if not former_ids:
            return
        rows = _PatchedRows(browsing.patched_items(view.db, view.collection.key))
        for index, item in (each for batch in batches for each in batch if each.request_index in former_ids):
            if item.row_number is not None:
                rows.offer(item, _former_id(item, former_ids[index]))
                continue
            for _, former in items_by_id(
                view.db, view.collection.key, [_former_id(item, former_ids[index])]
            ).values():
                if own := own_metadata(former):
                    self._defaults[item.id] = own
        self._patches = rows.patches()

    def applied(self, item: Item) -> Item:
        if patch := self._patches.get(item.id):
            return replace(item, metadata=metadata.merged(item.metadata, patch), patch=patch)
        if defaults := self._defaults.get(item.id):
            return replace(item, metadata=defaults | item.metadata)
        return item


class _PatchedRows:
    """Finds the new row for each patched one. Rows shift, so content counts for more than number."""

    _SAME_ROW, _SAME_CONTENT, _SAME_NUMBER = 3, 2, 1

    def __init__(self, patched: Iterable[Item]) -> None:
        self._by_id = {row.id: row for row in patched if row.row_number is not None}
        self._by_content: dict[tuple[str | None, str], list[Item]] = defaultdict(list)
        for row in self._by_id.values():
            self._by_content[_table_of(row), row.digest].append(row)
        self._best: dict[str, tuple[int, str]] = {}  # By the old row's id: how well which new row fits.
        self._taken: set[str] = set()

    def offer(self, row: Item, former_table: str) -> None:
        if _table_of(row) is None:
            if row.id in self._by_id:
                self._best[row.id] = self._SAME_ROW, row.id
            return
        for old in self._by_content.get((former_table, row.digest), ()):
            if own_metadata(
                replace(row, metadata=metadata.merged(row.metadata, old.patch or {}))
            ) == own_metadata(old):
                self._match(
                    old, row, self._SAME_ROW if old.row_number == row.row_number else self._SAME_CONTENT
                )
        same_number = self._by_id.get(former_table + _ending(row))
        # In a table that has kept its length, a row that is found nowhere else was edited where it stood.
        if same_number and same_number.metadata["_file"].get("rows") == row.metadata["_file"]["rows"]:
            self._match(same_number, row, self._SAME_NUMBER)

    def patches(self) -> dict[str, Metadata]:
        """By the new row's id. Where two old rows found the same, the better fit has it."""
        ranked = sorted(self._best.items(), key=lambda pair: pair[1][0])
        return {new_id: self._by_id[old_id].patch or {} for old_id, (_, new_id) in ranked}

    def _match(self, old: Item, row: Item, fit: int) -> None:
        is_free = fit != self._SAME_CONTENT or row.id not in self._taken  # Equal rows each find their own.
        if is_free and fit > self._best.get(old.id, (0, ""))[0]:
            self._best[old.id] = fit, row.id
            if fit != self._SAME_NUMBER:
                self._taken.add(row.id)
