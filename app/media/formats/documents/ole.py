"""Writes Microsoft's compound files, as [MS-CFB] describes them. olefile can only overwrite a stream with as many bytes."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_SECTOR, _SMALL_SECTOR = 4096, 64  # A stream that is shorter than a sector is stored in small sectors.
_TABLES_IN_HEADER = 109
_TABLE, _END, _FREE = 0xFFFFFFFD, 0xFFFFFFFE, 0xFFFFFFFF
_STORAGE, _STREAM, _ROOT = 1, 2, 5

Tree = Mapping[str, "bytes | Tree"]


@dataclass
class _Entry:
    name: str
    kind: int
    left: int = _FREE
    right: int = _FREE
    child: int = _FREE
    start: int = 0
    size: int = 0

    def packed(self) -> bytes:
        name = self.name.encode("utf-16-le")
        links = self.left, self.right, self.child
        return struct.pack("<64sHBB3I36xIQ", name, len(name) + 2, self.kind, 1, *links, self.start, self.size)


class _Sectors:
    def __init__(self, size: int) -> None:
        self.size, self.content = size, bytearray()
        self.table: list[int] = []  # For each sector, the next sector of its stream.

    def add(self, stream: bytes | bytearray) -> int:
        """Returns the stream's first sector."""
        if not stream:
            return _END
        start = len(self.table)
        self.content += stream
        self.content += bytes(-len(stream) % self.size)
        self.table += [*range(start + 1, len(self.content) // self.size), _END]
        return start


def tree_of(ole: Any, storage: Any, path: tuple[str, ...] = ()) -> Tree:
    """Reads a storage of a file that olefile has opened."""
    return {
        entry.name: ole.openstream([*path, entry.name]).read()
        if entry.entry_type == _STREAM
        else tree_of(ole, entry, (*path, entry.name))
        for entry in storage.kids
    }


def written(tree: Tree) -> bytes:
    large, small, entries = _Sectors(_SECTOR), _Sectors(_SMALL_SECTOR), [_Entry("Root Entry", _ROOT)]

    def enter(storage: Tree, names: list[str]) -> int:
        """Adds a storage's entries as a binary search tree, and returns the number of the topmost."""
        if not names:
            return _FREE
        number, middle = len(entries), len(names) // 2
        entries.append(entry := _Entry(names[middle], _STORAGE))
        if isinstance(value := storage[entry.name], bytes):
            entry.kind, entry.size = _STREAM, len(value)
            entry.start = (small if len(value) < _SECTOR else large).add(value)
        else:
            entry.child = enter(value, _in_order(value))
        entry.left, entry.right = enter(storage, names[:middle]), enter(storage, names[middle + 1 :])
        return number

    root = entries[0]
    root.child = enter(tree, _in_order(tree))
    root.start, root.size = large.add(small.content), len(small.content)
    small_table = _packed(small.table, _SECTOR)
    small_start = large.add(small_table)
    entries += [_Entry("", 0)] * (-len(entries) % (_SECTOR // 128))
    directory = large.add(b"".join(entry.packed() for entry in entries))
    tables = list(range(len(large.table), len(large.table) + len(large.table) // (_SECTOR // 4 - 1) + 1))
    if len(tables) > _TABLES_IN_HEADER:
        raise ValueError("its streams are too large")
    counts = len(entries) * 128 // _SECTOR, len(tables), directory, 0, _SECTOR
    header = struct.pack("<8s16x5H6x5I", SIGNATURE, 0x3E, 4, 0xFFFE, 12, 6, *counts)
    header += struct.pack("<4I", small_start, len(small_table) // _SECTOR, _END, 0)
    header += _packed(tables, 4 * _TABLES_IN_HEADER)
    table = _packed(large.table + [_TABLE] * len(tables), _SECTOR * len(tables))
    return b"".join((header.ljust(_SECTOR, b"\0"), large.content, table))


def _in_order(storage: Tree) -> list[str]:
    return sorted(storage, key=lambda name: (len(name), name.upper()))


def _packed(numbers: list[int], multiple: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers) + b"\xff" * (-4 * len(numbers) % multiple)
