"""Waits until files are no longer being written, or being deleted."""

import time
from collections.abc import Iterable

from index.files import File, Version

SECONDS = 2.0  # Also the step of FAT's clock, within which a second write would not show.
_LONGEST_WAIT_FOR_QUIET = 30.0


class Settling:
    def __init__(self) -> None:
        # By path: a version, since when the file has it, and since when it has been waiting.
        self._writing: dict[str, tuple[Version, float, float]] = {}
        self._before: dict[str, tuple[Version, float, float]] = {}
        self._gone: set[int | None] = set()
        self.gone_since = self._quiet_since = 0.0

    def begin(self) -> None:
        """Each scan looks at every path that the last one left waiting."""
        self._before, self._writing = self._writing, {}

    def has_settled(self, file: File) -> bool:
        if time.time() - file.version.changed / 1e9 >= SECONDS and file.path not in self._before:
            return True
        # A server's clock may differ from ours, so its times alone prove nothing.
        now = time.monotonic()
        version, since, first_seen = self._before.get(file.path, (None, now, now))
        since = since if version == file.version else now
        if now - since >= SECONDS:
            return True
        self._writing[file.path] = file.version, since, first_seen
        return False

    @property
    def is_brief(self) -> bool:
        """Whether some file will probably settle soon, unlike a log that is written all day."""
        return any(time.monotonic() - first_seen < 3 * SECONDS for _, _, first_seen in self._writing.values())

    def stay_gone(self, gone: Iterable[File]) -> bool:
        """False while files are still going, so that a mass removal is judged as a whole."""
        now, keys = time.monotonic(), {file.key for file in gone}
        if keys.isdisjoint(self._gone):
            self.gone_since = now
        if not keys <= self._gone:
            self._quiet_since = now
        self._gone = keys
        return now - self._quiet_since >= SECONDS or now - self.gone_since >= _LONGEST_WAIT_FOR_QUIET
