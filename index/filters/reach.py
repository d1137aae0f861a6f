"""The filter of a scoped key, which limits the items that the key reaches."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from index.errors import NotAllowed
from index.filters import conditions
from index.filters.conditions import Filter
from index.storage.database import Connection
from index.vectors import Ints, Mask

_MOST_TESTED = 2000  # For more items than this, listing all the filter's matches is quicker.
_OUTSIDE = (
    "This key may add and change only the items that match its filter, both before and after the change. "
    "GET /access shows the filter."
)


@dataclass(frozen=True)
class Reach:
    key_id: str
    filter: Filter

    def allows(self, db: Connection, collection: int, items: Ints) -> Mask:
        return conditions.matches(db, collection, self.filter, items, are_few=len(items) <= _MOST_TESTED)

    def refusal(self, message: str = _OUTSIDE) -> NotAllowed:
        return NotAllowed(message, code="key_filter")


def in_folders(folders: Sequence[str]) -> dict[str, Any]:
    """Returns a filter for the files in or below any of the folders. A client may have sent a file's path and no folder."""
    tests: list[dict[str, Any]] = []
    for folder in folders:
        # A stored folder has composed accents, but a stored path is spelled as on the disk.
        for path in dict.fromkeys(unicodedata.normalize(form, folder.rstrip("/")) for form in ("NFC", "NFD")):
            below = {"$starts_with": f"{path}/"}
            tests += [{"_file.folder": path or "/"}, {"_file.folder": below}, {"_file.path": below}]
    return {"$or": tests}
