"""Brings the items of an unchanged file in line with the rule on secrets, after that rule has changed."""

from collections.abc import Iterator
from functools import cached_property

from app.ingest.versions import holders_of
from app.media import secret_files
from app.sync.context import FolderContext
from index.records import edits, sources
from index.records.snapshot import items_by_id
from index.records.types import Collection, Item
from index.records.watched_files import File, Secrets
from index.storage.database import Connection

_Place = tuple[str, ...]  # A member's path, as in `Origin.inside`. It is empty for the whole file.


def _lies_in(item: Item, places: set[_Place]) -> bool:
    return not places.isdisjoint(holders_of(item.origin.inside))


class SecretReview:
    """Picks out the items that the rule on secrets affects.

    Only those items change, so nothing else is embedded again, and items that the user deleted stay deleted.
    """

    def __init__(self, context: FolderContext, collection: Collection, file: File) -> None:
        self._context, self._collection, self._file = context, collection, file
        self._changed: set[_Place] = set()

    def concerns(self, first: Item) -> bool:
        """Whether the file must be opened, judging by one of its items."""
        media_type = first.origin.media[0].type if first.origin.media else str(first.about.get("type"))
        return bool(
            first.origin.inside or first.origin.withheld or first.origin.has_secret
        ) or secret_files.can_be_secret(media_type)

    def changes(self, item: Item) -> bool:
        """Whether this item, newly made from the file, must be stored."""
        with self._context.read() as db:
            _, stored = items_by_id(db, self._collection.key, [item.id]).get(item.id, (0, None))
        if item.origin.withheld:
            self._changed.add(item.origin.inside)
            return True
        is_other = stored is not None and stored.origin.has_secret != item.origin.has_secret
        return is_other or _lies_in(item, self._withheld_so_far)

    def replaced_keys(self, db: Connection) -> list[int]:
        """Returns the keys of the stored items that are to be removed, unless they are stored again."""
        places = self._changed | self._withheld_so_far
        return [key for key, item in self._stored(db) if _lies_in(item, places)] if places else []

    @cached_property
    def _withheld_so_far(self) -> set[_Place]:
        if self._file.secrets is not Secrets.WITHHELD:
            return set()
        with self._context.read() as db:
            return {item.origin.inside for _, item in self._stored(db) if item.origin.withheld}

    def _stored(self, db: Connection) -> Iterator[tuple[int, Item]]:
        keys = sources.item_keys(db, self._file.key or 0)
        return zip(keys, edits.items_of(db, keys, text=False), strict=True)
