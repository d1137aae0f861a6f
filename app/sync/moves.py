"""Tells which files have moved, by their inodes, and orders the moves so that none overwrites another."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from index.records.watched_files import File

T = TypeVar("T", bound=Hashable)


class Arrival(NamedTuple):
    """A file that is new at its path, or has changed."""

    file: File
    stored: File | None  # The record stored for that path, if any.

    @property
    def displaces(self) -> bool:
        return self.stored is not None and self.stored.version.inode != self.file.version.inode


class Move(NamedTuple):
    source: File
    arrival: Arrival


def _fingerprint(file: File) -> tuple[int, int, int]:
    """Returns the attributes that a rename does not change."""
    return file.version.inode, file.version.size, file.version.modified


def candidates(arrivals: list[Arrival], gone: Iterable[File]) -> list[Move]:
    """Pairs arrivals with the gone or displaced files that have the same inode, size and modification time.

    Each source is used only once, although hard links share an inode.
    """
    sources: dict[tuple[int, int, int], list[File]] = {}
    displaced = [each.stored for each in arrivals if each.stored and each.displaces]
    # A rotated log has two records until the new log at its old path settles. The later record is the correct one.
    for file in (*sorted(displaced, key=lambda file: file.listed), *gone):
        sources.setdefault(_fingerprint(file), []).append(file)
    return [
        Move(alike.pop(), arrival)
        for arrival in arrivals
        if (arrival.displaces or not arrival.stored) and (alike := sources.get(_fingerprint(arrival.file)))
    ]


def postponed(moves: list[Move], unsettled: Container[str]) -> list[Move]:
    """Returns the moves that must wait: those to a path that has not settled, and all the moves chained to them."""
    by_source = {move.source.path: move for move in moves}
    by_target = {move.arrival.file.path: move for move in moves}
    found: dict[str, Move] = {}
    left = [move for target, move in by_target.items() if target in unsettled]
    while left:
        move = left.pop()
        if (target := move.arrival.file.path) not in found:
            found[target] = move
            left += filter(None, (by_source.get(target), by_target.get(move.source.path)))
    return list(found.values())


def without_backups(moves: list[Move], arrivals: Iterable[Arrival]) -> tuple[list[Move], list[Arrival]]:
    """Separates real moves from editors' backups, and returns both.

    An editor may rename a file and write a new one at the old path. That counts as an edit, and the renamed file as a copy.
    """
    targets = {move.arrival.file.path for move in moves}
    rewritten = {arrival.file.path for arrival in arrivals} - targets

    def is_backup(move: Move) -> bool:
        return move.source.path in rewritten and move.arrival.stored is None

    return [move for move in moves if not is_backup(move)], [
        move.arrival for move in moves if is_backup(move)
    ]


def in_safe_order(files: Iterable[T], overwritten_by: Mapping[T, T]) -> Iterator[list[T]]:
    """Orders moved files so that each comes before `overwritten_by[file]`, the file that takes its old path.

    Files that swapped names in a cycle have no such order. They are yielded as one group, to be stored together.
    """
    left = dict(overwritten_by)
    awaited = Counter(left.values())
    for file in [file for file in files if not awaited[file]]:
        yield [file]
        while file in left:
            awaited[file := left.pop(file)] -= 1
            if awaited[file]:
                break
            yield [file]
    for file in list(left):
        ring = []
        while file in left:
            ring.append(file := left.pop(file))
        if ring:
            yield ring
