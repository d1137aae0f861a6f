"""Unpacks the members of watched archives when they are needed, and keeps them for a while."""

import hashlib
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PosixPath
from typing import Any
from weakref import WeakValueDictionary

from app.media import formats
from app.media.in_place import file_changed
from app.media.reader import Member
from app.runtime.limits import Limits
from index.errors import InvalidInput
from index.storage.database import needing_space

_KEPT_SECONDS = 120
_MOST_AHEAD_BYTES = 512 << 20


class _InUse(PosixPath):
    """The path of an unpacked member. The file is not deleted while anything refers to this object."""

    def __reduce__(self) -> Any:
        return Path, (str(self),)


class MemberCache:
    def __init__(self, folder: Path, limits: Limits) -> None:
        self._folder, self._limits = folder, limits
        self._lock = threading.Lock()
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()  # By archive.
        self._in_use: WeakValueDictionary[str, _InUse] = WeakValueDictionary()
        self._used_at: dict[str, float] = {}
        self._timer: threading.Timer | None = None

    def reach(self, archive: Path, sha256: str, inside: Sequence[str]) -> Path:
        """Returns the path of a member, unpacked if need be.

        `inside` names one member for each level of nesting, and `sha256` is the outer archive's hash.
        """
        with self._lock:
            lock = self._locks.setdefault(sha256, threading.RLock())
        with lock:
            path, place, filename = archive, sha256, archive.name
            for name in inside:
                if not (inner := self._use(_file_name(place, name))).exists():
                    self._unpack(path, place, filename, name)
                path, place, filename = inner, inner.name, name
            return path

    def _unpack(self, archive: Path, place: str, filename: str, wanted: str) -> None:
        """Unpacks the wanted member, and then unpacks later members for as long as it took to reach the wanted one.

        Otherwise a tar file would be read from its start once for each member.
        """
        started, deadline, ahead = time.monotonic(), None, 0
        media_type = formats.supported_type(archive, filename)
        # A lone compressed file is named after its archive, which may have been renamed. So the archive's name is derived
        # from the wanted name.
        for member in formats.members(archive, media_type, f"{wanted}.gz", self._limits, first=wanted):
            if deadline is None and member.name == wanted:
                deadline = 2 * time.monotonic() - started
                self._store(_file_name(place, wanted), member, self._limits.file_bytes)
            elif deadline is not None:
                if time.monotonic() > deadline or ahead >= _MOST_AHEAD_BYTES:
                    return
                with suppress(InvalidInput):
                    ahead += self._store(_file_name(place, member.name), member, _MOST_AHEAD_BYTES - ahead)
        if deadline is None:
            raise file_changed()

    def _store(self, name: str, member: Member, most_bytes: int) -> int:
        path, size = self._use(name), 0
        unfinished = Path(f"{path}.part")
        try:
            with needing_space():
                self._folder.mkdir(exist_ok=True)
                with unfinished.open("wb") as file:
                    for block in member.blocks():
                        if (size := size + file.write(block)) > most_bytes:
                            return size
                unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
        return size

    def _use(self, name: str) -> Path:
        with self._lock:
            self._used_at[name] = time.monotonic()
            self._expire_later()
            return self._in_use.setdefault(name, _InUse(self._folder / name))

    def _expire_later(self) -> None:
        if self._used_at and not self._timer:
            self._timer = threading.Timer(_KEPT_SECONDS / 4, self._expire)
            self._timer.daemon = True
            self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            # If disk space is short, only the files in use are kept.
            has_room = self._folder.exists() and shutil.disk_usage(self._folder).free > 4 * _MOST_AHEAD_BYTES
            oldest = time.monotonic() - _KEPT_SECONDS * has_room
            for name in [n for n, used in self._used_at.items() if used < oldest and n not in self._in_use]:
                del self._used_at[name]
                (self._folder / name).unlink(missing_ok=True)
            self._timer = None
            self._expire_later()


def _file_name(place: str, member: str) -> str:
    return hashlib.sha256(f"{place}#{member}".encode()).hexdigest()
