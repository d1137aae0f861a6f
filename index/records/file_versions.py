"""Tells one version of a file on disk from the next. Commands use this too, so it imports nothing heavy."""

import os
from typing import NamedTuple

_LARGEST = 2**63 - 1  # Of SQLite's integers.


class Version(NamedTuple):
    """Times are in nanoseconds. `changed` is the ctime, which changes with every write, even if `modified` is reset."""

    size: int
    modified: int
    changed: int
    inode: int

    def is_like(self, other: "Version") -> bool:
        """Compares the versions without their inodes, because some file systems assign new inodes at each mount."""
        return self[:3] == other[:3]


def version_of(status: os.stat_result) -> Version:
    modified, changed = (max(-_LARGEST, min(ns, _LARGEST)) for ns in (status.st_mtime_ns, status.st_ctime_ns))
    return Version(status.st_size, modified, changed, status.st_ino & _LARGEST)
