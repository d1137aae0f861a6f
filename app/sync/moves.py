"""Tells which files have moved, and orders the moves so that none overwrites another. These are pure functions.

The watcher knows a file by its inode, and `crossfind add` by its hash. Both use `pair` and `in_safe_order`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:  # `crossfind add` has no use for the database.
    from index.records.watched_files import File

T = TypeVar("T", bound=Hashable)


# Ways to choose among old paths with the same content, best first, as slices of a path's names: the same last three, two or
# one names, then the same folder, then any path.
_LIKENESSES = (slice(-3, None), slice(-2, None), slice(-1, None), slice(-1), slice(0))


class Departure(NamedTuple):
    """A stored file that is no longer at its path."""

    path: str
    content: Hashable
    rank: float = 0  # Among files with the same content, those of the lowest rank are paired first.


def pair(arrived: Mapping[str, Hashable], departures: Iterable[Departure]) -> dict[str, str]:
    """Maps arrived paths to old paths with the same content. `arrived` has each path's content. No old path is used twice."""
    old_paths: dict[tuple[float, Hashable], list[str]] = defaultdict(list)
    for path, content, rank in departures:
        old_paths[rank, content].append(path)
    new_paths: dict[Hashable, list[str]] = defaultdict(list)
    for path, content in arrived.items() if old_paths else ():
        new_paths[content].append(path)
    origins: dict[str, str] = {}
    for rank, content in sorted(old_paths, key=lambda group: group[0]):
        left = old_paths[rank, content]
        for likeness in _LIKENESSES:
            if not (left and new_paths[content]):
                break
            alike = defaultdict(list)
            for old in sorted(left, reverse=True):
                alike[*old.split("/")[likeness]].append(old)
            for new in new_paths[content]:
                if choices := alike.get((*new.split("/")[likeness],)):
                    origins[new] = choices.pop()
            left = [old for choices in alike.values() for old in choices]
            new_paths[content] = [new for new in new_paths[content] if new not in origins]
    return origins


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


def candidates(arrivals: list[Arrival], gone: list[File]) -> list[Move]:
    """Pairs arrivals with the gone or displaced files that have the same inode, size and modification time."""
    displaced = [each.stored for each in arrivals if each.stored and each.displaces]
    departures = [Departure(file.path, _fingerprint(file), float("-inf")) for file in gone]
    # A rotated log has two records until the new log at its old path settles. The later record is the correct one.
    departures += [Departure(file.path, _fingerprint(file), -file.listed) for file in displaced]
    fresh = {each.file.path: each for each in arrivals if each.displaces or not each.stored}
    origins = pair({path: _fingerprint(each.file) for path, each in fresh.items()}, departures)
    sources = {file.path: file for file in (*displaced, *gone)}
    return [Move(sources[origins[path]], each) for path, each in fresh.items() if path in origins]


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
