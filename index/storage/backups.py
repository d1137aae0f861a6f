"""A backup is a tar file of the database, the media that it refers to, and finally a manifest. Graphs are rebuilt instead."""

import hashlib
import re
import secrets
import shutil
import sqlite3
import tarfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import IO

import msgspec

from index.contract import id_of
from index.errors import Conflict, SetupError, shown
from index.records import catalog, folders, keys
from index.storage import durable
from index.storage.database import Connection, Database, needing_space, scalar
from index.storage.originals import Originals, holders, wanted_hashes
from index.store import DATABASE_NAME, Store, claim

FORMAT_VERSION = 3
_MANIFEST = "manifest.json"
_MEDIUM = re.compile(r"media/(?P<start>[0-9a-f]{2})/(?P<sha256>(?P=start)[0-9a-f]{62})")
_BLOCK = 1 << 20
# A restore moves the old database out first and the new one in last, so that no server starts on a mix of old and new data.
_STORED = (
    DATABASE_NAME,
    f"{DATABASE_NAME}-wal",
    f"{DATABASE_NAME}-shm",
    "graphs",
    "media",
    "thumbnails",
    "tiles",
)


class Manifest(msgspec.Struct):
    crossfind_backup: int
    database_sha256: str
    media: int
    collections: dict[str, int]  # Items in each.
    folders: list[str] = []  # The watched folders. Their files are not in the backup.


def backup_blocks(store: Store, *, check: bool = False) -> Generator[bytes, None, None]:
    """Yields the bytes of a backup, taken from one snapshot while writes continue.

    With `check`, a damaged database is refused, because a restore would refuse it.
    """
    snapshot = store.staging / secrets.token_hex(8)
    try:
        with store.originals.pinned():
            with store.database.read() as db, closing(sqlite3.connect(snapshot)) as copy, needing_space():
                counts = {collection.name: collection.item_count for collection in catalog.every(db)}
                media = [store.originals.path(sha256) for sha256 in sorted(wanted_hashes(db))]
                watched = [id_of(folder.path) for folder in folders.every(db)]
                _check_present(db, media)
                db.backup(copy)
            if check:
                _check_snapshot(snapshot)
            manifest = Manifest(FORMAT_VERSION, durable.sha256_of(snapshot), len(media), counts, watched)
            yield from _file_entry(DATABASE_NAME, snapshot)
            for path in media:
                yield from _file_entry(path.relative_to(store.folder).as_posix(), path)
    finally:
        snapshot.unlink(missing_ok=True)
    content = msgspec.json.encode(manifest)
    yield from _entry(_MANIFEST, len(content), iter([content]))
    yield bytes(2 * tarfile.BLOCKSIZE)


def _check_snapshot(snapshot: Path) -> None:
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(snapshot)) as db:
        if scalar(db, "PRAGMA integrity_check") == "ok":
            return
    raise Conflict("The database is damaged. Stop the server, and run `crossfind check`.")


def _check_present(db: Connection, media: list[Path]) -> None:
    if missing := [path.name for path in media if not path.exists()]:
        named = [
            f"{shown(item_id)} in {name!r}" for sha256 in missing[:5] for name, item_id in holders(db, sha256)
        ]
        raise Conflict(
            f"{len(missing)} media files are missing from the data folder, among them those of "
            f"{', '.join(named[:5])}. Add them again, or delete their items; `crossfind check` lists them all."
        )


def _file_entry(name: str, path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from _entry(name, path.stat().st_size, iter(lambda: file.read(_BLOCK), b""))


def _entry(name: str, size: int, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yields one tar entry in blocks. tarfile cannot do that, as it only writes a whole file in one call."""
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.mtime = size, 0o600, int(time.time())
    yield header.tobuf()
    yield from blocks
    yield bytes(-size % tarfile.BLOCKSIZE)


def verify(backup: Path, into: Path | None = None) -> Manifest:
    """Checks every byte of a backup, and unpacks it if `into` is given.

    Any entry other than the database, a media file or the manifest is refused, and is never written.
    """
    manifest, database, media = None, None, set()
    try:
        with tarfile.open(backup, "r|*") as archive:
            for entry in archive:
                medium = _MEDIUM.fullmatch(entry.name)
                known = medium or entry.name in (DATABASE_NAME, _MANIFEST)
                if (
                    not known
                    or not entry.isreg()
                    or entry.issparse()
                    or not (content := archive.extractfile(entry))
                ):
                    raise ValueError(f"it has the entry {shown(entry.name)}")
                if entry.name == _MANIFEST:
                    manifest = _manifest(content.read(16 * _BLOCK))
                    continue
                sha256 = _copy(content, into / entry.name if into else None)
                if not medium:
                    database = sha256
                elif sha256 == medium["sha256"]:
                    media.add(sha256)
                else:
                    raise ValueError(f"{entry.name} does not match its checksum")
        if manifest is None:
            raise ValueError("it is cut off before its manifest")
        if (database, len(media)) != (manifest.database_sha256, manifest.media):
            raise ValueError("its database or media do not match its manifest")
    except (tarfile.TarError, EOFError, ValueError, KeyError) as error:
        raise SetupError(
            f"The backup is damaged, or the file is not a crossfind backup: {error}. Nothing was changed."
        ) from error
    return manifest


def _manifest(content: bytes) -> Manifest:
    version = msgspec.json.decode(content, type=dict[str, msgspec.Raw])["crossfind_backup"]
    if msgspec.json.decode(version, type=int) > FORMAT_VERSION:
        raise SetupError("The backup was made by a newer crossfind. Upgrade crossfind.")
    return msgspec.json.decode(content, type=Manifest)


def _copy(content: IO[bytes], target: Path | None) -> str:
    digest = hashlib.sha256()
    if target:
        durable.make_folder(target.parent)
    with target.open("wb") if target else nullcontext() as file:
        while block := content.read(_BLOCK):
            digest.update(block)
            if file:
                file.write(block)
    return digest.hexdigest()


def restore(backup: Path, folder: Path, *, force: bool) -> tuple[Manifest, Path | None, int]:
    """Restores a backup.

    Returns the manifest, the folder that any earlier data was moved to, and the number of suspended keys.
    """
    lock, unpacked = claim(folder), folder / "staging" / "restore"
    try:
        present = [folder / name for name in _STORED if (folder / name).exists()]
        if present and not force:
            raise SetupError(f"{folder} already holds data. Choose another --data, or give --force.")
        shutil.rmtree(unpacked, ignore_errors=True)
        manifest = verify(backup, unpacked)
        with closing(Database(unpacked / DATABASE_NAME)) as database, database.write() as db:
            _check_unpacked(db, Originals(unpacked / "media"))
            suspended = keys.suspend_all(db)  # The backup cannot know which of them have been revoked since.
        aside = None
        if present:
            aside = folder / f"before-restore-{time.strftime('%Y%m%d')}-{secrets.token_hex(3)}"
            for path in present:
                durable.publish(path, aside / path.name)
        for path in unpacked.rglob("*"):
            durable.sync(path)
        for name in reversed(_STORED):
            if (unpacked / name).exists():
                durable.publish(unpacked / name, folder / name)
        return manifest, aside, suspended
    finally:
        shutil.rmtree(unpacked, ignore_errors=True)
        lock.release()


def _check_unpacked(db: Connection, originals: Originals) -> None:
    sound = scalar(db, "PRAGMA integrity_check") == "ok"
    if not sound or not all(originals.path(sha256).exists() for sha256 in wanted_hashes(db)):
        raise SetupError("The backup's database is damaged, or lacks its media. Nothing was changed.")
