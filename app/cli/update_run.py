"""One run of `crossfind add` over local files: hash, ask the server what differs, upload, remove, wait, and count."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from app.cli import job_watch
from app.cli.add_report import Report, files_bar
from app.cli.file_walk import Walk
from app.cli.remote import Remote, in_groups, route
from app.cli.uploader import Uploader, is_table
from app.media.formats import supported_type
from app.media.secret_files import secret_in
from app.sync.comparison import Differences, LocalFile, LocalFiles
from app.sync.true_names import has_gone, respellings
from index.contract import id_of
from index.errors import InvalidInput
from index.storage.durable import sha256_of

_NOT_KEPT = "The server did not keep this version, or it was deleted. Run this again."


def _pages(local: LocalFiles) -> Iterator[bytes]:
    for name, values in msgspec.structs.asdict(local).items():
        for group in in_groups(values):
            yield msgspec.json.encode({name: group}) + b"\n"


class Update:
    """Call the public methods in their order here. `sync` and `wait` are optional."""

    def __init__(
        self,
        remote: Remote,
        name: str,
        limits: dict[str, int],
        found: Walk,
        report: Report,
        *,
        include_secrets: bool,
    ) -> None:
        self._remote, self._name, self._limits = remote, name, limits
        self._found, self._report, self._include_secrets = found, report, include_secrets
        self._local = LocalFiles()
        self._uploader = Uploader(remote, name, found.files, lambda: self._bar.update())
        # Comparing no files fails at once if the key is wrong, and not after hours of hashing.
        self._first = self._latest = self._ask()
        self._is_outdated = False  # Whether the stored files have changed since `_latest`.
        self._to_remove: list[str] = []

    @property
    def has_work_left(self) -> bool:
        return bool(self._uploader.open_jobs or self._first.pending)

    def compare(self, text_field: str | None, id_field: str | None, *, force: bool) -> None:
        found, local = self._found, self._local
        with files_bar("Comparing", len(found.files)) as bar:
            for file_id, path in found.files.items():
                local.files.append(file := self._hashed(file_id, Path(path)))
                if is_table(file_id):
                    file.text_field, file.id_field = text_field, id_field
                bar.update()
        local.folders, local.empty = list(map(id_of, found.folders)), list(found.empty)
        local.unseen = list(map(id_of, (*found.hidden, *found.unreadable)))
        reply = self._ask(force=force)
        # Only this machine can tell what has become of the stored paths that were not walked.
        local.respelled = list(respellings([*local.folders, *found.named_files], reply.elsewhere).items())
        local.missing = list(filter(has_gone, reply.elsewhere)) if reply.uploads else []
        self._first = self._latest = self._ask(force=force) if local.missing or local.respelled else reply

    def _hashed(self, file_id: str, path: Path) -> LocalFile:
        """Reports a file that is too large, unsupported or unreadable, and returns that file without a hash."""
        file, largest = LocalFile(file_id), self._limits["file_bytes"]
        try:
            file.size = path.stat().st_size
            if file.size > largest:
                raise InvalidInput(
                    f"It has {file.size:,} bytes, over the limit of {largest:,} (--max-file-bytes)."
                )
            if not (self._include_secrets or file_id in self._found.named_files):
                file.withheld = secret_in(path, file_id)
            if not file.withheld:
                supported_type(path, file_id)
            file.sha256 = sha256_of(path)
        except OSError as error:
            self._report.fail(file_id, f"{error.strerror}.")
        except InvalidInput as error:
            self._report.fail(file_id, error.message)
        return file

    def _ask(self, *, force: bool = False) -> Differences:
        path = route(self._name, f"compare?force={force}&include_secrets={self._include_secrets}")
        headers = {"Content-Type": "application/x-ndjson"}
        reply = self._remote.call("POST", path, content=_pages(self._local), headers=headers)
        return msgspec.convert(reply, Differences)

    def _current(self) -> Differences:
        if self._is_outdated:
            self._latest, self._is_outdated = self._ask(), False
        return self._latest

    def upload(self) -> None:
        with files_bar("Uploading", sum(map(len, self._first.uploads))) as self._bar:
            self._uploader.send(self._first.uploads, self._limits["items"])
        self._is_outdated = bool(self._first.uploads)
        reasons = {failure["path"]: failure["message"] for failure in self._report.failed}
        reasons |= {file_id: messages[0] for file_id, messages in self._uploader.errors.items() if messages}
        if reasons:
            unlisted = reasons.keys() & self._current().unlisted
            self._uploader.send_names(
                {file_id: reasons[file_id] for file_id in unlisted}, self._limits["items"]
            )

    def sync(self, *, confirmed: bool, will_wait: bool) -> None:
        """Removes the files that have gone. This comes after the uploads, which reuse the moved files' vectors and edits.

        The first comparison counts, since a later one would weigh the losses against this run's uploads, and would list as
        gone the files that another run has added since the walk.
        """
        self._report.not_removed = [] if confirmed else self._first.doubts
        self._to_remove = [] if self._report.not_removed else list(self._first.gone)
        self._remove({"now"} if will_wait else {"now", "when_ready"})

    def _remove(self, allowed: set[str]) -> None:
        gone = self._current().gone if self._to_remove else {}
        going = [file_id for file_id in self._to_remove if gone.get(file_id) in allowed]
        self._to_remove = [file_id for file_id in self._to_remove if gone.get(file_id) not in allowed]
        for group in in_groups(going):
            self._remote.call("POST", route(self._name, "delete"), {"files": group})
        self._report.removed += len(going)

    def wait(self) -> None:
        self._is_outdated |= self.has_work_left
        self._report.paused = job_watch.wait(self._remote, self._name, self._uploader, self._first.pending)
        self._remove({"now"})

    def count(self) -> None:
        """Fills in the report from the stored files rather than from the jobs, because the server forgets finished jobs."""
        report, now, errors = self._report, self._current(), self._uploader.errors
        report.withheld = [{"path": path, "message": reason} for path, reason in now.withheld.items()]
        for file_id, (count, messages) in now.failed.items():
            if len(errors.get(file_id, ())) < count:
                self._uploader.set_errors(file_id, messages, count)
        for upload in (each for group in now.uploads for each in group if each.stored != "same"):
            errors.setdefault(upload.id, [_NOT_KEPT])
        sent, pending = {each.id: each for group in self._first.uploads for each in group}, set(now.pending)
        for file in self._local.files:
            for message in errors.get(file.id, ()):
                report.fail(file.id, message)
            if file.sha256 and not file.withheld and file.id not in errors:
                report.pending += file.id in pending
                if file.id not in sent:
                    report.unchanged += 1
                elif sent[file.id].stored == "none":
                    report.added += 1
                else:
                    report.updated += 1
