"""Waits until files are no longer being written, or being deleted."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

from index.records.file_versions import Version
from index.records.watched_files import File

# Also the resolution of FAT's timestamps: a second write within this time might not change them.
SECONDS = 2.0
_LONGEST_WAIT_FOR_QUIET = 30.0


class _Sighting(NamedTuple):
    """What a scan saw of one file. Times are from `time.monotonic`."""

    version: Version
    since: float  # When this version was first seen.
    first_seen: float  # When any version was first seen.
    has_settled: bool


class Settling:
    """Decides whether a file has settled, which means that it is no longer being written.

    A file's times come from its file server's clock, which may be behind or ahead of ours by any amount. So a file has
    settled once we have seen it unchanged for `SECONDS`. To spare old files that wait, a file has also settled if it is
    `SECONDS` older than another file on its mount, since the server's clock must have reached the later time.
    """

    def __init__(self) -> None:
        self._seen: dict[str, _Sighting] = {}  # By path, in this scan.
        self._before: dict[str, _Sighting] = {}  # By path, in the previous scan.
        # By mount: a lower bound on its clock's time when this scan began.
        self._clocks: dict[str, float] = {}
        self._began = 0.0
        self._gone: set[int | None] = set()
        self.gone_since = self._quiet_since = 0.0

    def begin(self) -> None:
        """Starts a new scan. Only the previous scan's sightings are kept, since each scan revisits every path left waiting."""
        self._before, self._seen, self._clocks, self._began = self._seen, {}, {}, time.monotonic()

    def has_settled(self, file: File) -> bool:
        """Whether the file has settled. It may be called again at the end of a scan, when more is known of the mount's clock."""
        now, changed, mount = time.monotonic(), file.version.changed / 1e9, file.path[: file.mount]
        clock = self._clocks[mount] = max(self._clocks.get(mount, -math.inf), changed - (now - self._began))
        before = self._before.get(file.path)
        # Our own clock must agree, since some mounts let a program set a file's times in the future.
        if not before and min(clock, time.time()) - changed >= SECONDS:
            self._seen.pop(file.path, None)
            return True
        last = self._seen.get(file.path, before)
        since = last.since if last and last.version == file.version else now
        has_settled = self._began - since >= SECONDS
        self._seen[file.path] = _Sighting(file.version, since, last.first_seen if last else now, has_settled)
        return has_settled

    @property
    def is_brief(self) -> bool:
        """Whether some file will probably settle soon, unlike a log that is written all day."""
        recent = time.monotonic() - 3 * SECONDS
        # However long the scan took, a file that has not been seen to change will settle in the next one.
        return any(
            (each.first_seen > recent or each.since == each.first_seen) and not each.has_settled
            for each in self._seen.values()
        )

    def stay_gone(self, gone: Iterable[File]) -> bool:
        """Whether the `gone` files may be removed yet.

        False while more files keep disappearing, up to a time limit, so that a mass removal is judged as a whole.
        """
        now, keys = time.monotonic(), {file.key for file in gone}
        if keys.isdisjoint(self._gone):
            self.gone_since = now
        if not keys <= self._gone:
            self._quiet_since = now
        self._gone = keys
        return now - self._quiet_since >= SECONDS or now - self.gone_since >= _LONGEST_WAIT_FOR_QUIET
