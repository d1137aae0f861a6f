"""`add --sync`: removes the files that have gone, unless it looks as if a drive is not mounted."""

from collections.abc import Collection, Iterable
from pathlib import PurePath

from app.cli.file_walk import Walk
from app.cli.inventory import Inventory, StoredFile
from app.cli.remote import counted
from app.sync.deletion_guard import count_by_folder, doubts
from index.records.watched_files import id_of


def mass_removals(found: Walk, stored_ids: Iterable[str], lost_ids: Collection[str]) -> list[str]:
    """Describes each outermost folder that has lost so many files that its drive may be unmounted."""
    had, named = count_by_folder(stored_ids if lost_ids else ()), set(map(id_of, found.folders))
    return [
        f"{folder} is empty, but had {counted(doubt.had, 'file')}."
        if doubt.is_empty
        else f"{doubt.lost:,} of the {doubt.had:,} files in {folder} have gone."
        for folder, doubt in doubts(named, lost_ids, had.__getitem__, found.empty, "unknown").items()
    ]


class Removal:
    """Removes the stored files that have gone.

    Create it after the uploads are stored, so that moved files have already reused their old vectors.
    """

    def __init__(
        self,
        inventory: Inventory,
        gone: dict[str, StoredFile],
        moved_ids: set[str | None],
        unhashed: dict[str, int | None],
    ) -> None:
        """`moved_ids` are the old ids of this run's uploads, whether or not those were stored."""
        self._inventory = inventory
        self._gone = gone
        self._moved = (moved_ids & gone.keys()) | self._successors(gone).keys()
        self.lost = [file_id for file_id in gone if file_id not in self._moved]
        # A local file that could not be hashed may be a moved file. So a missing file with the same name or size is not
        # removed.
        names, sizes = {PurePath(file_id).name for file_id in unhashed}, set(unhashed.values()) - {None}
        self._left = [
            file_id
            for file_id, file in gone.items()
            if file_id in self._moved or not (file_id.rpartition("/")[2] in names or file.size in sizes)
        ]

    def remove(self, *, while_pending: bool) -> int:
        """Removes the files that can go, and returns their number.

        A moved file's old item stays until the new item is ready or, with `while_pending`, until the new item is at least
        stored.
        """
        successors = self._successors(file_id for file_id in self._gone if file_id in self._moved)

        def may_go(file_id: str) -> bool:
            if not (new := successors.get(file_id)):
                return file_id not in self._moved
            return new.failed <= self._gone[file_id].failed and (while_pending or not new.pending)

        going = list(filter(may_go, self._left))
        self._left = [file_id for file_id in self._left if not may_go(file_id)]
        whole = [file_id for file_id in going if self._gone[file_id].size is not None]
        self._inventory.delete_files(whole)
        # With --id-field, a moved table has taken over its old rows. So a table is counted only if some rows were deleted.
        tables = (file_id for file_id in going if self._gone[file_id].size is None)
        return len(whole) + sum(bool(self._inventory.delete_files([file_id])) for file_id in tables)

    def _successors(self, old_ids: Iterable[str]) -> dict[str, StoredFile]:
        """Maps each old id to the completely stored file that it has become, through any number of moves."""
        moved = self._inventory.having("moved_from", old_ids)
        successors: dict[str, StoredFile] = {}
        for new in (file for file_id, file in moved.items() if file_id not in self._gone):
            hashes = {version.sha256 for version in new.absent_rows if new.holds(version)}
            old_id = new.moved_from
            while old_id in self._gone and old_id not in successors and self._gone[old_id].hashes & hashes:
                successors[old_id] = new
                old_id = self._gone[old_id].moved_from
        return successors
