"""What a collection holds of local files. `crossfind add` marks its items with `_file.path` for this."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from app.cli.folders import id_of
from app.cli.remote import Refused, Remote, route

Mark = dict[str, Any]
Held = dict[str, Mark]  # The items of one file, by id: itself, or a table's rows.

_AT_ONCE = 500


def is_current(held: Held, mark: Mark) -> bool:
    """Whether all of this version of the file is stored, and nothing of another."""
    return bool(held) and all(
        stored.items() >= mark.items() and stored.get("rows", 1) == len(held) for stored in held.values()
    )


class Inventory:
    def __init__(self, remote: Remote, name: str, limits: dict[str, int]) -> None:
        self._remote = remote
        self._name = name
        self._limits = limits

    def of_files(self, file_ids: Sequence[str]) -> dict[str, Held]:
        found: dict[str, Held] = {}
        for start in range(0, len(file_ids), _AT_ONCE):
            found |= self._matching({"$in": file_ids[start : start + _AT_ONCE]})
        return found

    def under(self, folder: Path) -> dict[str, Held]:
        prefix = id_of(folder).rstrip("/")
        return self._matching({"$gt": f"{prefix}/", "$lt": f"{prefix}0"})  # "0" follows "/".

    def delete(self, ids: Sequence[str]) -> int:
        step, path = self._limits["items"], route(self._name, "delete")
        return sum(
            self._remote.call("POST", path, {"ids": ids[start : start + step]})["deleted"]
            for start in range(0, len(ids), step)
        )

    def _matching(self, condition: dict[str, Any]) -> dict[str, Held]:
        found: dict[str, Held] = defaultdict(dict)
        request = {
            "filter": {"_file.path": condition},
            "limit": self._limits["results"],
            "include_text": False,
        }
        while True:
            try:
                page = self._remote.call("POST", route(self._name, "get"), request)
            except Refused as refusal:
                if refusal.status == 404:
                    return {}
                raise
            for item in page["items"]:
                mark = item["metadata"]["_file"]
                found[mark["path"]][item["id"]] = mark
            if not (cursor := page["next_cursor"]):
                return dict(found)
            request["cursor"] = cursor
