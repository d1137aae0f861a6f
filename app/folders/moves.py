"""Tells which files have moved, by their inodes, and orders the moves so that none overwrites another."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from index.files import File


class Arrival(NamedTuple):
    """A file that is new at its path, or has changed."""

    file: File
    stored: File | None  # What was at that path.

    @property
    def displaces(self) -> bool:
        return self.stored is not None and self.stored.version.inode != self.file.version.inode


class Move(NamedTuple):
    source: File
    arrival: Arrival


def _fingerprint(file: File) -> tuple[int, int, int]:
    """What a rename leaves as it was."""
    return file.version.inode, file.version.size, file.version.modified


def candidates(arrivals: Iterable[Arrival], gone: Iterable[File], displaced: Iterable[Arrival]) -> list[Move]:
    """Each source is used once, although hard links share their inode."""
    sources: dict[tuple[int, int, int], list[File]] = {}
    for file in (*(each.stored for each in displaced if each.stored and each.displaces), *gone):
        sources.setdefault(_fingerprint(file), []).append(file)
    return [
        Move(alike.pop(), arrival)
        for arrival in arrivals
        if (arrival.displaces or not arrival.stored) and (alike := sources.get(_fingerprint(arrival.file)))
    ]


def without_backups(moves: list[Move], arrivals: Iterable[Arrival]) -> tuple[list[Move], list[Arrival]]:
    """An editor may rename a file and write a new one in its stead. That is an edit, and the renamed file a copy."""
    targets = {move.arrival.file.path for move in moves}
    rewritten = {arrival.file.path for arrival in arrivals} - targets

    def is_backup(move: Move) -> bool:
        return move.source.path in rewritten and move.arrival.stored is None

    return [move for move in moves if not is_backup(move)], [
        move.arrival for move in moves if is_backup(move)
    ]


def in_safe_order(moves: list[Move]) -> Iterator[list[Move]]:
    """A file leaves its path before another takes it. Files that changed names in a ring come as one group."""
    by_target = {move.arrival.file.path: move for move in moves}
    sources = {move.source.path for move in moves}
    for path in [target for target in by_target if target not in sources]:
        while move := by_target.pop(path, None):
            yield [move]
            path = move.source.path
    for path in list(by_target):
        ring = []
        while move := by_target.pop(path, None):
            ring.append(move)
            path = move.source.path
        if ring:
            yield ring
