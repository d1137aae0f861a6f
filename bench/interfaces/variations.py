"""Makes imports of new files from the export of real ones. An import costs a tenth of the time that reading the files would."""

import hashlib
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np

from app.maintenance.exporter import ExportedItem, Header
from bench.interfaces.household import FIRST_NAMES, SURNAMES, WORDS, words
from index.vectors import unit

ARCHIVE = "/archive"
_DRIVES = 8  # The top folders of the archive.
_VARIED = re.compile(r"\b[0-9a-f]{64}\b|-\d\dT\d\d:\d\d:\d\d|\b[A-Za-z][a-z]{2,6}\b")
_WORDS = frozenset(WORDS)


class Variations:
    """A variation of a file has another name, hash, day and vector, and other words and people. Copies stay copies."""

    def __init__(self, export: bytes, root: str) -> None:
        first, *lines = export.splitlines()
        self._header, self._root = msgspec.json.decode(first, type=Header), root
        self._items: dict[str | None, list[ExportedItem]] = defaultdict(list)
        vectors = defaultdict(list)
        for item in (msgspec.json.decode(line, type=ExportedItem) for line in lines):
            self._items[item.file].append(item)
            for part in item.parts:
                vectors[part.modality].append(np.frombuffer(part.vector or b"", "<f4"))
        self._vectors = {modality: np.stack(own) for modality, own in vectors.items()}
        self._chance = random.Random(1)
        drawn = words(self._chance, 500_000).split()
        # A word is replaced by another of its length, so that the passages' offsets stay right.
        self._words = {n: cycle([word for word in drawn if len(word) == n]) for n in set(map(len, WORDS))}

    def imports(self, count: int) -> Iterator[list[Any]]:
        """Yields the lines of each import, with `count` files in all."""
        files = self._header.files
        for number, start in enumerate(range(0, count, len(files))):
            changes: dict[str | None, Any] = defaultdict(lambda: cache(self._other))
            entries, items = [], []
            for file in files[: count - start]:
                entry, *own = self._varied([file, *self._items[file.id]], number, changes[file.sha256])
                entries.append(entry)
                items += own
            header = msgspec.structs.replace(self._header, count=len(items), folders=[], files=entries)
            yield [header, *items]

    def _varied(self, records: list[Any], number: int, other: Any) -> list[Any]:
        file, *items = records
        bare = [
            msgspec.to_builtins(item)
            | {"parts": [msgspec.structs.replace(p, vector=None) for p in item.parts]}
            for item in items
        ]
        text, path = msgspec.json.encode([file, *bare]).decode(), PurePath(file.id)
        text = text.replace(self._root, f"{ARCHIVE}/drive {number % _DRIVES}")
        text = text.replace(path.name, f"{path.stem}-{number}{path.suffix}")
        entry, *varied = msgspec.json.decode(_VARIED.sub(lambda found: other(found[0]), text))
        for item, old in zip(varied, items, strict=True):
            del item["source"]["folders"]  # Only a watched file has them.
            for part, old_part in zip(item["parts"], old.parts, strict=True):
                part["vector"] = other((old_part.modality, old_part.vector))
        return [entry, *varied]

    def _other(self, old: Any) -> Any:
        chance = self._chance
        if isinstance(old, tuple):
            a, b, c = (self._vectors[old[0]][chance.randrange(len(self._vectors[old[0]]))] for _ in range(3))
            return unit(0.6 * np.frombuffer(old[1], "<f4") + 0.4 * a + 0.45 * (b - c)).tobytes()
        if old in _WORDS:
            return next(self._words[len(old)])
        if len(old) == 64:
            return hashlib.sha256(chance.randbytes(16)).hexdigest()
        if old[0] == "-":
            return f"-{chance.randint(1, 28):02}T{chance.randrange(24):02}:{chance.randrange(60):02}:00"
        return next((chance.choice(names) for names in (FIRST_NAMES, SURNAMES) if old in names), old)
