"""Finds out which local files a collection holds. `crossfind add` marks its items with `_file.path` for this purpose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from app.cli.remote import Remote, route
from index.records.watched_files import id_of

_VALUES_IN_A_FILTER = 500
_PAGES_OF_A_LONG_TABLE = 2
ERRORS_KEPT = 20


class Version(NamedTuple):
    """The fields of `_file` that decide what items a file becomes."""

    sha256: str | None
    text_field: str | None = None
    id_field: str | None = None


@dataclass(slots=True)
class StoredFile:
    """A summary of one file's items. Its size does not grow with a table's number of rows."""

    # For each stored version, how many of its rows are missing. An earlier release could leave a table with rows of two
    # versions.
    absent_rows: dict[Version, int] = field(default_factory=dict)
    size: int | None = None  # None for a table.
    moved_from: str | None = None
    lacks_original: bool = False
    items: int = 0
    members: int = 0
    pending: int = 0
    failed: int = 0
    errors: tuple[str, ...] = ()  # The errors of the first few failed items.
    # The ids of the file's items that are secrets, and are stored by name only.
    withheld: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()  # Why each item in `withheld` was withheld.

    @property
    def hashes(self) -> set[str | None]:
        return {version.sha256 for version in self.absent_rows}

    def holds(self, version: Version) -> bool:
        """Whether every item of this version is stored."""
        return self.absent_rows == {version: 0}

    def include(self, item: dict[str, Any]) -> None:
        facts = item["metadata"]["_file"]
        version = _version(facts)
        # An archive is stored whole or not at all, so its members are not counted.
        absent = self.absent_rows.get(version, _rows(facts))
        self.absent_rows[version] = 0 if "member" in facts else max(0, absent - 1)
        self.moved_from = _string(facts, "moved_from") or self.moved_from
        if item["media"] and "member" not in facts:
            self.size, self.lacks_original = item["media"][0]["size"], item["media_url"] is None
        if _string(facts, "withheld"):
            self.withheld += (item["id"],)
            self.reasons += (_string(facts, "skipped") or "",)
        self.items += 1
        self.members += "member" in facts
        self.pending += item["status"] == "pending"
        if item["status"] == "failed":
            self.failed += 1
            if self.failed <= ERRORS_KEPT:
                self.errors += (_error(item),)


def _string(facts: dict[str, Any], name: str) -> str | None:
    """Returns a field of `_file` if it is a string. Any client may have written `_file`, so its types cannot be trusted."""
    return value if isinstance(value := facts.get(name), str) else None


def _version(facts: dict[str, Any]) -> Version:
    return Version(*(_string(facts, name) for name in Version._fields))


def _rows(facts: dict[str, Any]) -> int:
    return rows if isinstance(rows := facts.get("rows"), int) and "member" not in facts else 1


def _error(item: dict[str, Any]) -> str:
    row = item["metadata"]["_file"].get("row")
    return f"row {row}: {item['error']}" if row else str(item["error"])


def in_groups(values: Iterable[str]) -> Iterator[list[str]]:
    """Splits the values into groups that are each short enough for one `$in` filter."""
    left = iter(values)
    while group := list(islice(left, _VALUES_IN_A_FILTER)):
        yield group


class Inventory:
    """Looks up a collection's files, and returns them keyed by file id. A collection that does not exist has no files."""

    def __init__(self, remote: Remote, name: str, page_size: int) -> None:
        self._remote = remote
        self._name = name
        self._page_size = page_size

    def having(self, fact: str, values: Iterable[str]) -> dict[str, StoredFile]:
        """The files whose `_file` has one of these values for `fact`."""
        return self._files({f"_file.{fact}": {"$in": group}} for group in in_groups(values))

    def under(self, folder: Path) -> dict[str, StoredFile]:
        prefix = id_of(folder).rstrip("/")
        # "0" is the character after "/".
        return self._files([{"_file.path": {"$gt": f"{prefix}/", "$lt": f"{prefix}0"}}])

    def any_pending(self, file_ids: list[str]) -> bool:
        return bool(self._page({}, files=file_ids, limit=1, status="pending")["items"])

    def delete_files(self, file_ids: list[str]) -> int:
        """Deletes the files, and returns the number of items deleted."""
        path = route(self._name, "delete")
        return sum(
            self._remote.call("POST", path, {"files": group})["deleted"] for group in in_groups(file_ids)
        )

    def _files(self, conditions: Iterable[dict[str, Any]]) -> dict[str, StoredFile]:
        files: dict[str, StoredFile] = {}
        for condition in conditions:
            long_tables: list[str] = []
            for item in self._items(condition, long_tables):
                facts = item["metadata"].get("_file")
                file_id = _string(facts, "path") if isinstance(facts, dict) else None
                # A note may have been given a copy of a file's metadata.
                if not file_id or file_id != item["file"] or file_id in long_tables:
                    continue
                if _rows(facts) > _PAGES_OF_A_LONG_TABLE * self._page_size:
                    files[file_id] = self._long_table(file_id)
                    long_tables.append(file_id)
                else:
                    files.setdefault(file_id, StoredFile()).include(item)
        return files

    def _long_table(self, file_id: str) -> StoredFile:
        """Summarises a long table from the server's row counts, which takes fewer requests than listing the rows."""
        table, first = StoredFile(), self._page({}, files=[file_id], limit=1)
        facts = first["items"][0]["metadata"].get("_file") or {}
        table.items, table.moved_from = first["total"], _string(facts, "moved_from")
        table.absent_rows[_version(facts)] = _rows(facts) - table.items
        table.pending = self._page({}, files=[file_id], limit=1, status="pending")["total"]
        failed = self._page({}, files=[file_id], limit=min(ERRORS_KEPT, self._page_size), status="failed")
        table.failed, table.errors = failed["total"], tuple(map(_error, failed["items"]))
        return table

    def _items(
        self, condition: dict[str, Any], skipped_files: Sequence[str] = ()
    ) -> Iterator[dict[str, Any]]:
        """Yields the items that match the condition.

        The caller may add to `skipped_files`, to leave those files out of later pages.
        """
        cursor = None
        while True:
            skipping = {"$not": {"_file.path": {"$in": skipped_files[-_VALUES_IN_A_FILTER:]}}}
            page = self._page(
                condition | (skipping if skipped_files else {}), limit=self._page_size, cursor=cursor
            )
            yield from page["items"]
            if not (cursor := page["next_cursor"]):
                return

    def _page(self, condition: dict[str, Any], **fields: Any) -> dict[str, Any]:
        request = {"filter": condition, "include_text": False, **fields}
        page = self._remote.find("POST", route(self._name, "get"), request)
        return page or {"items": [], "total": 0, "next_cursor": None}
