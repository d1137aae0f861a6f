"""What other threads have asked of a folder's watcher."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

_MOST_PATHS = 5000  # With more paths than this, a scan of the whole folder is as quick.


@dataclass
class Request:
    paths: set[str] = field(default_factory=set)
    # Whether a user waits for it. The folder's status is then `scanning` until it is done.
    is_awaited: bool = False
    confirms_removals: bool = False


class Requests:
    def __init__(self, root: str, wake: Callable[[], None]) -> None:
        self._root, self._wake = root, wake
        self._lock = threading.Lock()
        self.waiting: Request | None = Request({root}, is_awaited=True)
        self._taken: Request | None = None

    @property
    def is_awaited(self) -> bool:
        with self._lock:
            return any(each and each.is_awaited for each in (self.waiting, self._taken))

    def add(self, paths: Iterable[str], *, is_awaited: bool = False, confirms_removals: bool = False) -> None:
        with self._lock:
            request = self.waiting = self.waiting or Request()
            request.paths.update(paths)
            if self._root in request.paths or len(request.paths) > _MOST_PATHS:
                request.paths = {self._root}
            request.is_awaited |= is_awaited
            request.confirms_removals |= confirms_removals
        self._wake()

    def take(self) -> Request:
        with self._lock:
            self._taken, self.waiting = self.waiting or Request(), None
            return self._taken

    def finish(self) -> None:
        self._taken = None
