"""A watcher's folder, and its access to the store. The access is closed when the watcher stops."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app.models.embedder.interface import Abandoned
from app.service import Service
from index.change import Change
from index.records import catalog, folders
from index.records.folders import Folder
from index.records.item_writer import ItemWriter
from index.records.types import Collection, Space
from index.storage.database import Connection


class FolderContext:
    """Gives a watcher's thread access to the store.

    A thread that hangs on a mount cannot be joined, so `shut` waits only for the `read` and `change` blocks to end. Code
    inside those blocks must therefore never touch a watched file.
    """

    def __init__(self, service: Service, folder: Folder) -> None:
        self.service = service
        self.folder = folder
        self.stopping = threading.Event()
        self.changes = 0
        self._in_use = threading.RLock()

    def shut(self) -> None:
        """Closes the watcher's access to the store, after waiting for any block that is using it."""
        self.stopping.set()
        with self._in_use:
            pass

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self._in_use:
            if self.stopping.is_set():
                raise Abandoned
            yield

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._using(), self.service.store.database.read() as db:
            yield db

    @contextmanager
    def change(self, *, grows: bool = True) -> Iterator[Change]:
        with self._using(), self.service.store.change(grows=grows) as change:
            folders.get(change.db, self.folder.collection, self.folder.id)
            self.changes += 1
            yield change

    def collection(self, space: Space) -> Collection:
        """Returns the folder's collection, creating it if need be. Raises if the collection was built with another model."""
        with self._using():
            found = self.service.store.find(self.folder.collection)
            if found and found.space == space:
                return found
            with self.change() as change:
                return change.ensure(self.folder.collection, space)

    def writer(self, change: Change) -> ItemWriter:
        return change.items(catalog.get(change.db, self.folder.collection))
