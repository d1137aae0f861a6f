"""Opens the files that scans have found, and makes their items. Unlike an upload, it keeps no copy of the bytes."""

import hashlib
import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import groupby, islice, takewhile

from app.ingest import locations
from app.ingest.faults import UNEXPECTED, is_shortage, killed_the_server
from app.ingest.items import Submitted, items_of
from app.ingest.pipeline import Preparer
from app.ingest.read import ItemReader
from app.ingest.unpacker import has_members, is_skipped
from app.ingest.versions import NewVersion
from app.media import formats, secret_files
from app.media.in_place import FileChanged, InPlaceFile, Unavailable, in_place
from app.models.embedder.interface import Abandoned, Embedder
from app.runtime.spool import Spool
from app.runtime.staging import StagedFile, Staging
from app.sync.apply_scan import RECENT
from app.sync.context import FolderContext
from app.sync.opened_files import OpenedFile, store_opened
from app.sync.secret_review import SecretReview
from index.contract import id_of
from index.errors import CrossfindError, InvalidInput
from index.queue.tries import SECONDS_BETWEEN_ASKING
from index.records import edits, outdated_files, sources, watched_files
from index.records.file_facts import UnchangedItems, items_of_member
from index.records.snapshot import items_by_id
from index.records.types import Collection, Item, Metadata
from index.records.watched_files import File, Secrets, State

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.5  # After this long, the opened files are stored, and the watcher looks for changes.
_FILES_AT_ONCE = 256
_ITEMS_AT_ONCE = 1000
_BLOCK = 1 << 20  # A file no larger than one block is kept in memory, so that it is read only once.
_MOST_PARTS_READ_AT_ONCE = 50

# Tests whether an archive's member is stored already; see `Unpacker`.
_IsStored = Callable[[str, str, Metadata], bool]


def files_to_open(context: FolderContext, most: int, *, only_urgent: bool) -> list[File]:
    """Returns the files to open next.

    The urgent files are those that may hold a searchable secret, and those that a missing file may have moved to. The missing
    file cannot leave search until they are open, so they are opened even while indexing is paused.
    """
    folder, include_secrets = context.folder.key, context.service.include_secrets
    with context.read() as db:
        if doubtful := watched_files.to_review(db, folder, most, include_secrets=include_secrets):
            return doubtful
        unopened = watched_files.in_state(db, folder, State.UNOPENED, most)
    return [file for file in unopened if file.rank < RECENT or not only_urgent]


class Opener:
    def __init__(self, context: FolderContext, embedder: Embedder, collection: Collection) -> None:
        self._context, self._service = context, context.service
        self._embedder, self._collection = embedder, collection
        self._include_secrets = self._service.include_secrets

    def _path_of(self, file: File) -> InPlaceFile:
        mounts = self._service.mounts
        return in_place(file.path, file.version, mounts.allowed, mounts.by_folder[file.folder].patiently)

    def sha256_of(self, file: File) -> str | None:
        with suppress(Unavailable), self._path_of(file).open() as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
        return None

    def slices(self, check_folder: Callable[[], object], *, only_urgent: bool) -> Generator[None, None, None]:
        """Opens and stores the waiting files a slice at a time.

        Yields between slices and within a large file, so that the watcher can scan. `check_folder` raises if the whole folder
        has gone.
        """
        tries = self._service.store.tries
        while unopened := files_to_open(self._context, _FILES_AT_ONCE, only_urgent=only_urgent):
            # A file that was being opened when the server died is opened in a slice of its own.
            unopened = (
                list(takewhile(lambda file: file.key not in tries.suspects("open"), unopened)) or unopened[:1]
            )
            if not (attempt := tries.begin("open", (file.key or 0 for file in unopened))):
                self._context.stopping.wait(SECONDS_BETWEEN_ASKING)
                yield
                continue
            is_done = False
            try:
                opened = yield from self._slice(unopened, check_folder, is_hopeless=attempt.is_hopeless)
                is_done = True
            finally:
                tries.end(attempt, is_done=is_done)
            for each in opened:
                if each.file.state is State.UNREADABLE and not each.file.error:
                    self._service.mounts.on_changed_file(each.file)
            yield

    def _slice(
        self, unopened: list[File], check_folder: Callable[[], object], *, is_hopeless: bool
    ) -> Generator[None, None, list[OpenedFile]]:
        """Opens and stores as many of the `unopened` files as fit in one slice of time, and returns them."""
        with self._service.staging() as staging:
            opened, deadline = list[OpenedFile](), time.monotonic() + _SLICE_SECONDS
            for file in unopened:
                # A large file starts a new slice, so that the files already opened are stored without waiting for it.
                is_large = file.state is State.UNOPENED and file.version.size > 32 * _BLOCK
                if opened and (time.monotonic() > deadline or is_large):
                    break
                try:
                    opened.append((yield from self._open(file, staging, is_hopeless=is_hopeless)))
                except Unavailable as error:
                    check_folder()
                    opened.append(_unreadable(file, error))
            store_opened(self._context, self._collection, opened)
        return opened

    def _open(self, file: File, staging: Staging, *, is_hopeless: bool) -> Generator[None, None, OpenedFile]:
        path, name = self._path_of(file), locations.name_of(file.path)
        with self._context.read() as db:
            former = sources.first_item(db, file.key or 0)
            # Bytes that an earlier reader has read are left to the rereader, which carries their edits over.
            outdated_sha256 = file.sha256 if outdated_files.state_of(db, file.key) else None
        if former is None and file.state is State.UNOPENED:  # The user has deleted the file's item.
            return OpenedFile(file._replace(state=State.SKIPPED, sha256=None))
        is_new = file.sha256 is None
        review = SecretReview(self._context, self._collection, file) if file.state is State.STORED else None
        unless_withheld = Secrets.UNKNOWN if self._include_secrets else Secrets.NONE
        if former is None or (review and not review.concerns(former)):
            return OpenedFile(file._replace(secrets=unless_withheld), review=review)
        items = Spool[Item](staging)
        try:
            if is_hopeless:
                raise killed_the_server(name, "reading")
            if file.version.size <= _BLOCK:
                with path.open() as content:
                    path.content = content.read()
            secret, media_type = self._secret_or_type(path, name)
            is_plain = not (secret or former.origin.withheld or has_members(media_type))
            if review and is_plain:
                return OpenedFile(file._replace(secrets=unless_withheld), review=review)
            if not review:
                file = file._replace(state=State.STORED, sha256=(yield from self._hashed(path)))
            version = self._version(file, is_new=is_new)
            is_unchanged = file.sha256 == outdated_sha256 or _has_same_items(former, file, media_type)
            if is_unchanged and not (review or secret or version.has_waiting_edits):
                # An unchanged archive keeps its `secrets` state, so that its members are still reviewed if they need it.
                return OpenedFile(file._replace(secrets=unless_withheld) if is_plain else file)
            unchanged, is_first = UnchangedItems(), former.origin.name_only and not former.origin.inside
            is_stored = None if review or is_first else self._stored_members(file, version, unchanged)
            file = file._replace(secrets=unless_withheld)
            preparer = self._preparer(file, path, staging)
            batch, deadline = [], time.monotonic() + _SLICE_SECONDS
            unread = version.edited(
                self._unread_items(file, path, former, staging, secret, is_stored), staging
            )
            for item, is_same in self._compared(unread, file, None if review or is_first else unchanged):
                file = file._replace(secrets=Secrets.WITHHELD) if item.origin.withheld else file
                if not is_same and (not review or review.changes(item)):
                    batch.append(self._prepared(preparer, item, file, former))
                if len(batch) == _ITEMS_AT_ONCE:
                    items.append(batch)
                    batch = []
                if item.origin.inside and time.monotonic() > deadline:
                    yield
                    deadline = time.monotonic() + _SLICE_SECONDS
            items.append(batch)
            if review:  # The stored items stay, even if an improved reader gives other members.
                version.keep_edits()
            return OpenedFile(file, items, review, version, unchanged)
        except (Abandoned, OSError):
            raise
        except InvalidInput as error:
            cause = (
                None
                if is_skipped(error, name, file.version.size)
                else error.message.removeprefix(f"{name}: ")
            )
        except CrossfindError:
            raise
        except Exception:
            log.exception("A watched file could not be read")
            cause = UNEXPECTED
        file = file._replace(state=State.FAILED if cause else State.SKIPPED, sha256=None, error=cause)
        items = Spool[Item](staging)
        version = self._version(file, is_new=False)
        named = [locations.name_only(self._context.folder, file, unopened=bool(cause))]
        items.append(list(version.edited(named, staging)))
        return OpenedFile(file, items, None, version)

    def _stored_members(self, file: File, version: NewVersion, unchanged: UnchangedItems) -> _IsStored | None:
        """Returns a test of whether an archive's member is stored unchanged, or None if every member must be read.

        The test adds the items of each unchanged member to `unchanged`.
        """
        with self._context.read() as db:
            own = edits.load(db, file.key or 0)
        # Edited members are always read, since an edit stays in force only if its items pass through `NewVersion.edited`.
        edited = {edit.member[:1] for edit in own.edits}
        is_unjudged = file.secrets is Secrets.UNKNOWN and not self._include_secrets
        if is_unjudged or version.former or () in edited or not own.sent.is_empty:
            return None
        deadline = time.monotonic() + _SLICE_SECONDS

        def is_stored(name: str, sha256: str, about: Metadata) -> bool:
            nonlocal deadline
            # Read a member now and then, because the opener yields to the watcher only after a member that is read.
            if time.monotonic() > deadline:
                deadline = time.monotonic() + _SLICE_SECONDS
                return False
            with self._context.read() as db:
                stored = items_of_member(db, self._collection.key, id_of(file.path), name)
            first = next(
                (i for i in stored.values() if i.origin.inside == (name,) and i.origin.is_file), None
            )
            if not first or (name,) in edited or any(item.origin.withheld for item in stored.values()):
                return False
            is_same = first.origin.media[0].sha256 == sha256 and first.about | about == first.about
            return is_same and unchanged.take_together(
                {
                    key: (item, locations.placed(item, self._context.folder, file))
                    for key, item in stored.items()
                }
            )

        return is_stored

    def _compared(
        self, items: Iterator[Item], file: File, unchanged: UnchangedItems | None
    ) -> Iterator[tuple[Item, bool]]:
        """Yields each item, and whether it is a row or a member that is stored unchanged. Those are added to `unchanged`."""
        if unchanged is None:
            yield from ((item, False) for item in items)
            return
        for are_rows, some in groupby(items, lambda item: item.row_number is not None):
            # Members are compared one at a time, because a member's bytes are deleted when the next member is asked for.
            while batch := list(islice(some, _ITEMS_AT_ONCE if are_rows else 1)):
                ids = [item.id for item in batch if are_rows or item.origin.inside]
                with self._context.read() as db:
                    stored = items_by_id(db, self._collection.key, ids)
                for item in batch:
                    found, folder = stored.get(item.id), self._context.folder
                    yield item, bool(found and unchanged.take(*found, locations.placed(item, folder, file)))

    def _version(self, file: File, *, is_new: bool) -> NewVersion:
        with self._context.read() as db:
            return NewVersion.of_watched(db, self._collection.name, file, is_new=is_new)

    def _secret_or_type(self, path: InPlaceFile, name: str) -> tuple[str | None, str]:
        """Returns the kind of secret that the file is, or else None and its media type.

        A large file's type is detected first, so that a picture or a recording is not read again to look for secrets.
        """
        media_type = formats.supported_type(path, name) if path.content is None else ""
        is_judged = not self._include_secrets and secret_files.can_be_secret(media_type)
        if secret := secret_files.secret_in(path, name) if is_judged else None:
            return secret, ""
        return None, media_type or formats.supported_type(path, name)

    def _hashed(self, path: InPlaceFile) -> Generator[None, None, str]:
        digest, deadline = hashlib.sha256(), time.monotonic() + _SLICE_SECONDS
        with path.open() as content:
            while block := content.read(_BLOCK):
                digest.update(block)
                if time.monotonic() > deadline:
                    yield
                    deadline = time.monotonic() + _SLICE_SECONDS
        return digest.hexdigest()

    def _unread_items(
        self,
        file: File,
        path: InPlaceFile,
        former: Item,
        staging: Staging,
        secret: str | None,
        is_stored: _IsStored | None,
    ) -> Iterator[Item]:
        about = former.about
        # A table that `crossfind add` has stored keeps its choice of columns.
        columns = {
            name: about[name] for name in ("text_field", "id_field") if isinstance(about.get(name), str)
        }
        submitted = Submitted(
            id_of(file.path),
            metadata={"_file": columns},
            file=StagedFile(path, file.sha256 or "", file.version.size),
            filename=locations.name_of(file.path),
            text_field=columns.get("text_field"),
            id_field=columns.get("id_field"),
            withheld=secret,
            include_secrets=self._include_secrets,
            is_stored=is_stored,
        )
        return items_of(submitted, staging, self._service.limits, keeps_members=False)

    def _preparer(self, file: File, path: InPlaceFile, staging: Staging) -> Preparer:
        collection = self._collection
        reader = ItemReader(
            self._embedder,
            collection.space,
            collection.settings,
            self._service.limits,
            lambda sha256: path if sha256 == file.sha256 else staging.locate(sha256),
            self._context.stopping,
            self._embedder.info.text_only,
        )
        return Preparer(reader, self._context.read)

    def _prepared(self, preparer: Preparer, item: Item, file: File, former: Item) -> Item:
        # A changed document is read here, so that its unchanged passages keep their vectors. Recordings and long new files
        # are left for the worker to read.
        is_new_and_long = item.part_count > _MOST_PARTS_READ_AT_ONCE and not former.part_count
        is_long = item.origin.is_file and (item.modality in ("audio", "video") or is_new_and_long)
        return locations.placed(preparer.prepare(item, is_urgent=not is_long), self._context.folder, file)


def _has_same_items(former: Item, file: File, media_type: str) -> bool:
    """Whether the file would give the same items as are stored. A text file's type must match too, as it depends on the name."""
    if former.origin.archive:
        return former.origin.archive == file.sha256
    if not former.origin.is_file or former.id != id_of(file.path):
        return False
    medium = former.origin.media[0]
    return medium.sha256 == file.sha256 and (medium.modality != "text" or medium.type == media_type)


def _unreadable(file: File, error: Unavailable) -> OpenedFile:
    if is_shortage(error):
        raise error
    # With its change time zeroed, the next scan is sure to see the file as changed.
    if isinstance(error, FileChanged):
        return OpenedFile(file._replace(state=State.UNREADABLE, version=file.version._replace(changed=0)))
    return OpenedFile(file._replace(state=State.UNREADABLE, error=error.strerror))
