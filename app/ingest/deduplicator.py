"""Skips duplicates among files that a person uploads with no ids, so that a file is stored once, whatever its name."""

from dataclasses import dataclass, field, replace

from app.ingest.submitted import Submitted
from app.runtime.staging import StagedFile
from app.service import Service
from index.records import sources
from index.records.types import Item


@dataclass
class Deduplicator:
    service: Service
    collection: str
    duplicates: list[int] = field(default_factory=list)  # The request indexes of the skipped files.
    _seen: set[str] = field(default_factory=set)

    def settled(self, index: int, submitted: Submitted) -> Submitted | None:
        """Returns the submission to add, or None if the file is a duplicate. A stored copy that has failed is replaced."""
        if submitted.id is not None or not isinstance(file := submitted.file, StagedFile):
            return submitted
        stored = self._stored(file.sha256)
        # Copies of a withheld file are all added, so that each can be found by its name.
        if submitted.withheld and not stored:
            return submitted
        if stored and stored.status == "failed" and not submitted.withheld:
            return replace(submitted, id=stored.source_id, keep_metadata_from=stored.source_id)
        if stored or file.sha256 in self._seen:
            self.duplicates.append(index)
            return None
        self._seen.add(file.sha256)
        return submitted

    def _stored(self, sha256: str) -> Item | None:
        """Returns an item of the uploaded file that has this hash. Returns None if there is none, or its original was not
        kept.
        """
        with self.service.store.database.read() as db:
            source = sources.upload_with(db, self.collection, sha256)
            item = sources.first_item(db, source.key) if source else None
        return item if item and item.origin.kept else None
