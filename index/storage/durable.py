"""Writes files whole or not at all. Except for `write_cached`, the writes also survive a power cut."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync(path.parent)


def publish(finished: Path, target: Path) -> None:
    """Give a finished file its name. After a crash, `target` is the old file or the whole new one."""
    sync(finished)
    make_folder(target.parent)
    finished.replace(target)
    sync(target.parent)


def write_cached(target: Path, content: bytes) -> bool:
    """Writes a file that can be made again, and returns whether that worked. Readers never see it half written.

    The file is not flushed, so a power cut may truncate it, and its reader must check that it is whole.
    """
    unfinished = target.with_name(secrets.token_hex(8))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(content)
        unfinished.replace(target)
    except OSError:
        with suppress(OSError):
            unfinished.unlink()
        return False
    return True


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a private temporary file to write, which replaces `target` only if the block raises no exception."""
    unfinished = target.with_name(f".crossfind-{secrets.token_hex(4)}.unfinished")
    try:
        unfinished.touch(0o600)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    try:
        yield unfinished
        publish(unfinished, target)
    finally:
        unfinished.unlink(missing_ok=True)
