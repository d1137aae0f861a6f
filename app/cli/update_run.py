"""One run of `crossfind add` over local files: compare, upload, remove, wait, and count."""

from pathlib import Path

from app.cli import job_watch, moves
from app.cli.add_report import Report, files_bar
from app.cli.comparison import LocalFile, hash_files
from app.cli.file_walk import Walk
from app.cli.inventory import Inventory, StoredFile, in_groups
from app.cli.remote import Remote, route
from app.cli.removals import Removal, mass_removals
from app.cli.uploader import Uploader, set_errors
from app.sync.moves import in_safe_order
from index.records.watched_files import id_of

_STORED_EARLIER = (
    "It is a secret, and was not uploaded again. Its earlier upload stays until you delete that."
)


class Update:
    """Call the public methods in their order here. `sync` and `wait` are optional."""

    def __init__(
        self, remote: Remote, name: str, limits: dict[str, int], found: Walk, report: Report
    ) -> None:
        self._remote, self._name, self._limits = remote, name, limits
        self._found, self._report = found, report
        self._inventory = Inventory(remote, name, limits["results"])
        self._uploader = Uploader(remote, name, lambda: self._bar.update())
        self._stored: dict[str, StoredFile] = {}  # The files that were stored before this run.
        for folder in found.folders:
            self._stored |= self._inventory.under(folder)
        self._in_folders = list(self._stored)
        self._gone = found.gone(self._in_folders)
        prefixes = tuple(f"{str(folder).rstrip('/')}/" for folder in found.folders)
        named_files = (file_id for file_id, path in found.files.items() if not path.startswith(prefixes))
        self._stored |= self._inventory.having("path", named_files)
        self._respelled: dict[str, str] = {}  # Maps a stored id to its spelling under the named path.
        self._uploads: list[LocalFile] = []
        self._pending: list[LocalFile] = []  # Files that an earlier run uploaded, and that are still pending.
        self._unhashed: dict[str, int | None] = {}
        self._removal: Removal | None = None

    @property
    def has_work_left(self) -> bool:
        return bool(self._uploader.open_jobs or self._pending)

    def compare(
        self, text_field: str | None, id_field: str | None, *, force: bool, include_secrets: bool
    ) -> None:
        largest, collection = self._limits["file_bytes"], self._remote.find("GET", route(self._name))
        keeps_originals = bool(collection and collection["keep_originals"])
        local, self._unhashed = hash_files(
            self._found, text_field, id_field, largest, self._report, include_secrets=include_secrets
        )
        for file in local.values():
            stored = self._stored.get(file.id)
            if file.withheld and stored and file.id not in stored.withheld:
                self._report.withheld.append({"path": file.id, "message": _STORED_EARLIER})
                continue
            if force or not stored or file.needs_upload(stored, keeps_originals):
                # Sending the same archive again must not take away the members that it was stored with.
                if stored and file.has_bytes_of(stored) and stored.members and not stored.withheld:
                    file.include_secrets = True
                self._uploads.append(file)
                continue
            if stored.pending:
                self._pending.append(file)
            elif not self._report_secrets(file, stored):
                self._report.unchanged += 1
        # A file may have moved from outside the named folders, as when a named folder was itself renamed. So its hash is
        # looked up in the whole collection.
        known = {sha256 for file_id in self._gone for sha256 in self._stored[file_id].hashes}
        changed = (file for file in self._uploads if not file.has_bytes_of(self._stored.get(file.id)))
        hashes = {file.sha256 for file in changed} - known
        elsewhere = self._inventory.having("sha256", hashes) if collection else {}
        self._include_respelled(
            [*elsewhere, *filter(None, (file.moved_from for file in self._stored.values()))]
        )
        gone = self._gone + list(filter(moves.has_gone, elsewhere.keys() - self._stored.keys()))
        moves.trace_moves(self._uploads, local, elsewhere | self._stored, gone)

    def _include_respelled(self, old_ids: list[str]) -> None:
        """Counts files that were stored under another spelling of a named path, such as `photos` for `Photos`, as gone from
        there.
        """
        named = [*map(id_of, self._found.folders), *self._found.named_files]
        for old, new in moves.respellings(named, old_ids).items():
            stored = self._inventory.under(Path(old)) | self._inventory.having("path", [old])
            ids = {old_id: new + old_id[len(old) :] for old_id in stored if old_id not in self._stored}
            looked_for = self._found.files.keys() | self._found.gone(ids.values())
            self._gone += [old_id for old_id, new_id in ids.items() if new_id in looked_for]
            self._stored |= stored
            self._respelled |= ids

    def upload(self) -> None:
        groups = in_safe_order(self._uploads, moves.overwritten_by(self._uploads, self._stored))
        with files_bar("Uploading", len(self._uploads)) as self._bar:
            self._uploader.send(groups, self._limits["items"])

    def sync(self, *, confirmed: bool, will_wait: bool) -> None:
        gone = {file_id: self._stored[file_id] for file_id in self._gone}
        removal = Removal(self._inventory, gone, {file.moved_from for file in self._uploads}, self._unhashed)
        if not confirmed:
            had = {*self._in_folders, *self._respelled.values()}
            lost = {self._respelled.get(file_id, file_id) for file_id in removal.lost}
            self._report.not_removed = mass_removals(self._found, had, lost)
        if not self._report.not_removed:
            self._report.removed += removal.remove(while_pending=not will_wait)
            self._removal = removal

    def wait(self) -> None:
        pending_ids = (file.id for file in self._pending)
        paused = job_watch.wait(self._remote, self._name, self._uploader, self._inventory, pending_ids)
        self._report.paused = paused
        if self._removal:
            self._report.removed += self._removal.remove(while_pending=False)

    def count(self) -> None:
        """Fills in the report from the stored items rather than from the jobs, because the server forgets finished jobs."""
        for files, uploaded in ((self._uploads, True), (self._pending, False)):
            by_id = {file.id: file for file in files}
            for group in in_groups(by_id):
                stored = self._inventory.having("path", group)
                for file_id in group:
                    self._count(by_id[file_id], stored.get(file_id, StoredFile()), uploaded)

    def _count(self, file: LocalFile, stored: StoredFile, uploaded: bool) -> None:
        if stored.failed and len(file.errors) < stored.failed:
            set_errors(file, stored.errors, stored.failed)
        if not (file.errors or stored.holds(file.version)):
            file.errors = ("The server did not keep this version, or it was deleted. Run this again.",)
        for message in file.errors:
            self._report.fail(file.id, message)
        if self._report_secrets(file, stored) or file.errors:
            return
        self._report.pending += bool(stored.pending)
        before = self._stored.get(file.id)
        if not uploaded:
            self._report.unchanged += 1
        elif before and before.failed < before.items:
            self._report.updated += 1
        else:
            self._report.added += 1

    def _report_secrets(self, file: LocalFile, stored: StoredFile) -> bool:
        """Adds the file's withheld secrets to the report.

        Returns whether the file itself is withheld, and so is in no other count.
        """
        listed = zip(stored.withheld, stored.reasons, strict=True)
        self._report.withheld += [{"path": item_id, "message": reason} for item_id, reason in listed]
        return bool(file.withheld)
