"""Compares a client's list of files with a collection, for `crossfind add`. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct, structs

from app.sync import deletion_guard, moves
from app.sync.deletion_guard import first_among
from app.sync.moves import Departure

if TYPE_CHECKING:  # The command imports this module for its messages, and has no use for the database.
    from index.records.stored_files import StoredFile, StoredFiles

AbsolutePath = Annotated[str, Meta(pattern="^/")]
Removal = Literal["now", "when_ready", "not_yet"]

_STORED_EARLIER = "It is a secret, and was not uploaded again. The copy that was uploaded earlier stays until you delete it."


class LocalFile(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A file with no `sha256` exists, but cannot be uploaded. `withheld` is the kind of secret that the file is."""

    id: AbsolutePath
    size: int | None = None
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)] | None = None
    text_field: str | None = None
    id_field: str | None = None
    withheld: str | None = None


class LocalFiles(Struct, forbid_unknown_fields=True):
    """What a client found on its disk."""

    files: list[LocalFile] = []
    folders: list[AbsolutePath] = []  # The folders that were walked.
    empty: list[AbsolutePath] = []  # The folders that have no visible file at any depth.
    unseen: list[AbsolutePath] = []  # Hidden, excluded and unreadable paths, under which nothing has gone.
    missing: list[AbsolutePath] = []  # The paths in an earlier reply's `elsewhere` that do not exist.
    respelled: list[tuple[AbsolutePath, AbsolutePath]] = []  # The old and new spellings of walked paths.


class Upload(LocalFile):
    """`stored` is the version of the file that the collection has. A version that failed entirely counts as none."""

    stored: Literal["none", "other", "same"] = "none"
    moved_from: str | None = None
    keep_metadata_from: str | None = None
    include_secrets: bool = False


class Differences(Struct):
    """What a client must upload and remove, and the state of its stored files."""

    uploads: list[list[Upload]]  # In the order of sending. The files of one group must go in one request.
    gone: dict[str, Removal]  # When each stored file that has gone may be removed.
    doubts: list[str]  # Why the user should confirm those removals.
    elsewhere: list[str]  # Stored paths outside the folders, from which files may have moved.
    pending: list[str]
    failed: dict[str, tuple[int, tuple[str, ...]]]  # A file's number of failed items, and the first errors.
    withheld: dict[str, str]  # Why each secret file or member is not read.
    unlisted: list[str]  # The files of which not even the name is stored.


def compare(local: LocalFiles, index: StoredFiles, *, force: bool, include_secrets: bool) -> Differences:
    files, unseen, stored = {file.id: file for file in local.files}, set(local.unseen), index.loaded
    # Maps each stored id in the folders to that path's present spelling.
    walked = {file_id: file_id for folder in local.folders for file_id in index.load_under(folder)}
    index.load_ids(files.keys() - stored.keys())
    unlisted = [file_id for file_id in files if file_id not in stored]
    for old, new in local.respelled:
        walked |= {
            old_id: new + old_id[len(old) :] for old_id in index.load_under(old) + index.load_ids([old])
        }
    # A watched file is removed only by its watcher, which keeps the file's edits. An upload that another program sent
    # may have an id that only looks like a path on this machine.
    gone = {
        old_id: stored[old_id]
        for old_id, path in walked.items()
        if old_id not in files
        and not stored[old_id].is_watched
        and stored[old_id].path == old_id
        and not first_among(path, "/", unseen)
    }

    # A file that is stored by its name alone is tried again like a new one.
    skipped = {file_id for file_id in files.keys() & stored.keys() if stored[file_id].is_skipped}
    reply, uploads = Differences([], {}, [], [], [], {}, {}, unlisted), []
    for file in (file for file in files.values() if file.sha256):
        before = None if file.id in skipped else stored.get(file.id)
        if before and file.withheld and file.id not in dict(before.withheld):
            reply.withheld[file.id] = _STORED_EARLIER
            continue
        if force or not before or _needs_upload(file, before, include_secrets, index.keeps_originals):
            uploads.append(_upload(file, before, include_secrets))
        if before:
            reply.withheld.update(before.withheld)
            reply.pending += [file.id] * before.is_pending
            reply.failed |= {file.id: (before.failed, before.errors)} if before.failed else {}

    # A file may have moved from outside the folders, as when a folder was itself renamed, or to a place outside them.
    arrived = {file.id: file.sha256 for file in uploads if not _has_bytes(stored.get(file.id), file)}
    old_ids = {file.moved_from for file in stored.values() if file.moved_from}
    hashes = {*filter(None, [*arrived.values(), *(file.sha256 for file in gone.values())])}
    reply.elsewhere = index.load_uploads_with(hashes) + index.load_ids(old_ids)
    missing = set(local.missing).intersection(reply.elsewhere)

    stored = {file_id: file for file_id, file in stored.items() if file_id not in skipped}
    origins = _origins(arrived, stored, gone, missing, {file.sha256 for file in files.values()})
    reply.uploads = _in_order(uploads, origins, stored)
    successors = _successors(gone, stored)
    moved = {upload.moved_from for upload in uploads} | successors.keys()
    reply.gone = _removals(gone, moved, successors, [file for file in files.values() if not file.sha256])
    lost = {walked[old_id] for old_id in gone if old_id not in moved}
    reply.doubts = _doubts(local, set(walked.values()), lost) if lost else []
    return reply


def _has_bytes(stored: StoredFile | None, file: LocalFile) -> bool:
    return stored is not None and stored.sha256 == file.sha256


def _holds(stored: StoredFile, file: LocalFile) -> bool:
    return _has_bytes(stored, file) and stored.is_whole and stored.columns == (file.text_field, file.id_field)


def _needs_upload(file: LocalFile, stored: StoredFile, include_secrets: bool, keeps_originals: bool) -> bool:
    if stored.failed or not _holds(stored, file):
        return True
    if stored.withheld:  # A message with a withheld attachment has no original on purpose.
        return not file.withheld and (include_secrets or file.id in dict(stored.withheld))
    return keeps_originals and stored.lacks_original


def _upload(file: LocalFile, stored: StoredFile | None, include_secrets: bool) -> Upload:
    upload = Upload(**structs.asdict(file), include_secrets=include_secrets)
    if stored and stored.failed < stored.items:
        upload.stored = "same" if _holds(stored, file) else "other"
    if stored and _has_bytes(stored, file):
        upload.moved_from = stored.moved_from
        # Sending the same archive again must not take away the members that it was stored with.
        upload.include_secrets |= stored.has_members and not stored.withheld
    return upload


def _origins(
    arrived: dict[str, str | None],
    stored: dict[str, StoredFile],
    gone: Iterable[str],
    missing: set[str],
    present: set[str | None],
) -> dict[str, str]:
    """Maps each path with new bytes to the stored file that it was moved from, if any. `present` has all local hashes."""
    replaced = {path: stored[path].sha256 for path in arrived if path in stored}
    # Without --sync, a moved file's old item stays. Its newer item has the later edits, so newer items are paired first.
    outdated = {file.moved_from for file in stored.values()}
    left = [
        Departure(path, stored[path].sha256, 2 * (path in missing) + (path in outdated))
        for path in (*gone, *missing)
    ]
    # When files are renumbered or swapped, an old path is still there, with another stored file's bytes.
    leaving = {each.content for each in left} | set(replaced.values())
    left += [Departure(path, old, 4) for path, old in replaced.items() if arrived[path] in leaving]
    origins = moves.pair(arrived, left)
    # New bytes at an old path normally count as an edit, and the old bytes at another path as a copy. The exception is when
    # the old bytes have replaced another stored file whose bytes are still present: that is a chain of moves.
    pushed_on = {
        path: arrived[path] for path, old in replaced.items() if old in present and path not in origins
    }
    rewritten = (Departure(path, old) for path, old in replaced.items() if arrived[path] not in leaving)
    return origins | moves.pair(pushed_on, rewritten)


def _in_order(
    uploads: list[Upload], origins: dict[str, str], stored: dict[str, StoredFile]
) -> list[list[Upload]]:
    """Says whose edits each upload keeps, and puts it before the upload that overwrites the edits or vectors that it needs."""
    by_id, moved_away = {upload.id: upload for upload in uploads}, set(origins.values())
    replaced = {file.id for file in uploads if file.id in stored and not _has_bytes(stored[file.id], file)}
    holders, overwritten_by = {stored[path].sha256: path for path in sorted(replaced)}, {}
    for file in uploads:
        origin = origins.get(file.id)
        file.moved_from = origin or file.moved_from
        file.keep_metadata_from = origin or (None if file.id in moved_away else file.id)
        if (needed := origin or holders.get(file.sha256)) in replaced:
            overwritten_by[file.id] = needed
    return [[by_id[path] for path in group] for group in moves.in_safe_order(by_id, overwritten_by)]


def _successors(gone: dict[str, StoredFile], stored: dict[str, StoredFile]) -> dict[str, StoredFile]:
    """Maps each old id to the completely stored file that it has become, through any number of moves."""
    successors: dict[str, StoredFile] = {}
    for new in (file for file_id, file in stored.items() if file_id not in gone and file.is_whole):
        old_id = new.moved_from
        while old_id in gone and old_id not in successors and gone[old_id].sha256 == new.sha256:
            successors[old_id], old_id = new, gone[old_id].moved_from
    return successors


def _removals(
    gone: dict[str, StoredFile],
    moved: set[str | None],
    successors: dict[str, StoredFile],
    unhashed: list[LocalFile],
) -> dict[str, Removal]:
    names, sizes = {f.id.rpartition("/")[2] for f in unhashed}, {f.size for f in unhashed} - {None}

    def removal(old_id: str, old: StoredFile) -> Removal:
        if new := successors.get(old_id):
            return "not_yet" if new.failed > old.failed else "when_ready" if new.is_pending else "now"
        # A file that could not be hashed may be a missing file of the same name or size.
        return (
            "not_yet" if old_id in moved or old_id.rpartition("/")[2] in names or old.size in sizes else "now"
        )

    return {old_id: removal(old_id, old) for old_id, old in gone.items()}


def _doubts(local: LocalFiles, stored_ids: set[str], lost: set[str]) -> list[str]:
    had = deletion_guard.count_by_folder(stored_ids)
    found = deletion_guard.doubts(set(local.folders), lost, had.__getitem__, set(local.empty), "unknown")
    return [
        f"{folder} is empty, but had {doubt.had:,} file{'s' * (doubt.had != 1)}."
        if doubt.is_empty
        else f"{doubt.lost:,} of the {doubt.had:,} files in {folder} have gone."
        for folder, doubt in found.items()
    ]
