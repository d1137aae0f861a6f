"""Tracks which watched folders may be read, and which of them can be reached at the moment."""

import errno
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from app.media.in_place import (
    NO_ANSWER,
    PATIENCE_SECONDS,
    Allowed,
    Impatient,
    InPlaceFile,
    Unavailable,
    file_changed,
    in_place,
)
from index.records.watched_files import File, State

T = TypeVar("T")


class Mount:
    """The file system under one watched folder."""

    def __init__(self) -> None:
        self.impatiently = Impatient()
        self.absence: str | None = None  # Why the folder's watcher last found it unavailable.
        self._waiting_since: float | None = None

    @property
    def cause(self) -> str | None:
        """Why the folder is unavailable, or None if it is available."""
        since = self._waiting_since
        is_hung = self.impatiently.is_hung or (since and time.monotonic() - since > PATIENCE_SECONDS)
        return NO_ANSWER if is_hung else self.absence

    def patiently(self, function: Callable[..., T], /, *arguments: Any) -> T:
        """Calls `function` with no timeout, and records how long it is taking.

        Only for the folder's watcher, whose thread may hang.
        """
        self._waiting_since = time.monotonic()
        try:
            return function(*arguments)
        finally:
            self._waiting_since = None


class Mounts:
    def __init__(self) -> None:
        self.allowed = Allowed((), "")
        self.by_folder: dict[int, Mount] = defaultdict(Mount)
        self.on_changed_file: Callable[[File], None] = lambda _: None

    def cause(self, folder: int | None) -> str | None:
        mount = self.by_folder.get(folder or 0)
        return mount.cause if mount else None

    def absent(self) -> frozenset[int]:
        return frozenset(filter(self.cause, list(self.by_folder)))

    def reach(self, copies: Sequence[File]) -> InPlaceFile:
        """The first of these files that is there and unchanged."""
        fault: Unavailable = file_changed()
        for copy in copies:
            if cause := self.cause(copy.folder):
                fault = Unavailable(errno.EHOSTDOWN, cause)
            elif copy.state is State.STORED:
                file = in_place(
                    copy.path, copy.version, self.allowed, self.by_folder[copy.folder].impatiently
                )
                try:
                    file.open().close()
                    return file
                except Unavailable as error:
                    fault = error
                    self.on_changed_file(copy)
        raise fault
