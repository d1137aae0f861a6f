"""What a collection holds of local files. `crossfind add` marks its items with `_file.path` for this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from app.cli.folders import id_of
from app.cli.remote import Remote, route

_VALUES_IN_A_FILTER = 500
ERRORS_KEPT = 20


class Version(NamedTuple):
    """The fields of `_file` that decide what items a file becomes."""

    sha256: str | None
    text_field: str | None = None
    id_field: str | None = None

    def as_filter(self) -> dict[str, str | None]:
        return {f"_file.{name}": value for name, value in self._asdict().items()}


@dataclass(slots=True)
class StoredFile:
    """A summary of one file's items, which is as small for a table of any length."""

    # A table has rows of two versions between an upload and the removal of the rows that it lost.
    absent_rows: dict[Version, int] = field(default_factory=dict)
    size: int | None = None  # None for a table.
    moved_from: str | None = None
    lacks_original: bool = False
    items: int = 0
    pending: int = 0
    failed: int = 0
    errors: tuple[str, ...] = ()  # Of the first failed items.

    @property
    def hashes(self) -> set[str | None]:
        return {version.sha256 for version in self.absent_rows}

    def holds(self, version: Version) -> bool:
        """Whether every item of this version is stored."""
        return self.absent_rows.get(version) == 0

    def include(self, item: dict[str, Any]) -> None:
        facts = item["metadata"]["_file"]
        version = Version(*(_string(facts, name) for name in Version._fields))
        rows = facts["rows"] if isinstance(facts.get("rows"), int) else 1
        self.absent_rows[version] = self.absent_rows.get(version, rows) - 1
        self.moved_from = _string(facts, "moved_from") or self.moved_from
        if item["media"]:
            self.size, self.lacks_original = item["media"][0]["size"], item["media_url"] is None
        self.items += 1
        self.pending += item["status"] == "pending"
        if item["status"] == "failed":
            self.failed += 1
            if self.failed <= ERRORS_KEPT:
                self.errors += (f"row {facts['row']}: {item['error']}" if "row" in facts else item["error"],)


def _string(facts: dict[str, Any], name: str) -> str | None:
    """Any client may have written `_file`."""
    return value if isinstance(value := facts.get(name), str) else None


def in_groups(values: Iterable[str]) -> Iterator[list[str]]:
    """Each is short enough for one `$in`."""
    left = iter(values)
    while group := list(islice(left, _VALUES_IN_A_FILTER)):
        yield group


class Inventory:
    """Files are by id. A collection that does not exist has none."""

    def __init__(self, remote: Remote, name: str, page_size: int) -> None:
        self._remote = remote
        self._name = name
        self._page_size = page_size

    def keeps_originals(self) -> bool:
        collection = self._remote.find("GET", route(self._name))
        return collection is None or bool(collection["keep_originals"])

    def having(self, fact: str, values: Iterable[str]) -> dict[str, StoredFile]:
        """The files whose `_file` has one of these values for `fact`."""
        return self._files({f"_file.{fact}": {"$in": group}} for group in in_groups(values))

    def under(self, folder: Path) -> dict[str, StoredFile]:
        prefix = id_of(folder).rstrip("/")
        return self._files([{"_file.path": {"$gt": f"{prefix}/", "$lt": f"{prefix}0"}}])  # "0" follows "/".

    def item_ids(self, file_id: str) -> Iterator[str]:
        return (item["id"] for item in self._items({"_file.path": file_id}))

    def any_pending(self, file_ids: list[str]) -> bool:
        page = self._page({"_file.path": {"$in": file_ids}}, limit=1, status="pending")
        return bool(page["items"])

    def holds(self, file_id: str, version: Version) -> bool:
        """As `StoredFile.holds`, in one request."""
        page = self._page({"_file.path": file_id, **version.as_filter()}, limit=1)
        return any(item["metadata"]["_file"].get("rows", 1) == page["total"] for item in page["items"])

    def delete_files(self, file_ids: list[str]) -> int:
        """Returns the number of items."""
        return sum(self._delete({"_file.path": {"$in": group}}) for group in in_groups(file_ids))

    def delete_other_versions(self, file_id: str, version: Version) -> None:
        self._delete({"_file.path": file_id, "$not": version.as_filter()})

    def _delete(self, condition: dict[str, Any]) -> int:
        return int(self._remote.call("POST", route(self._name, "delete"), {"filter": condition})["deleted"])

    def _files(self, conditions: Iterable[dict[str, Any]]) -> dict[str, StoredFile]:
        files: dict[str, StoredFile] = {}
        for condition in conditions:
            for item in self._items(condition):
                facts = item["metadata"].get("_file")
                if isinstance(facts, dict) and (file_id := _string(facts, "path")):
                    files.setdefault(file_id, StoredFile()).include(item)
        return files

    def _items(self, condition: dict[str, Any]) -> Iterator[dict[str, Any]]:
        cursor = None
        while True:
            page = self._page(condition, limit=self._page_size, cursor=cursor)
            yield from page["items"]
            if not (cursor := page["next_cursor"]):
                return

    def _page(self, condition: dict[str, Any], **fields: Any) -> dict[str, Any]:
        request = {"filter": condition, "include_text": False, **fields}
        page = self._remote.find("POST", route(self._name, "get"), request)
        return page or {"items": [], "total": 0, "next_cursor": None}
