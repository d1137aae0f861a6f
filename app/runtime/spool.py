"""A list that moves to the disk once it is long."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from app.runtime.staging import Staging
from index.storage.database import needing_space

T = TypeVar("T")

_HELD_IN_MEMORY = 10_000  # As many items as a request may list by default. Only a table's rows exceed that.


class Spool(Generic[T]):
    """A list that is filled and read in batches. Its file is deleted with the staging folder."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._held: list[list[T]] = []
        self._count = 0
        self._path: Path | None = None

    def __len__(self) -> int:
        return self._count

    def append(self, batch: list[T]) -> None:
        self._count += len(batch)
        if self._count <= _HELD_IN_MEMORY:
            self._held.append(batch)
            return
        self._path = self._path or self._staging.new_path()
        with needing_space(), self._path.open("ab") as file:
            pickle.dump(batch, file)

    def __iter__(self) -> Iterator[list[T]]:
        yield from self._held
        if self._path:
            with self._path.open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)
